/* Modules, their graphs and values, and the error that a module keeps. */
#include "engine/ir/edit.h"

#include "sim/program.h"

#include <stdlib.h>
#include <string.h>

ipu_status *ipu_module_create(ipu_module **out_module) {
    *out_module = NULL;
    ipu_module *module = calloc(1, sizeof *module);
    if (!module)
        return ipu_no_memory();
    module->site = (ipu_site){.ipu = 0, .stage = IPU_UNPLACED, .phase = IPU_UNPLACED};
    if (!ipu_module_add_graph(module, "main")) {
        ipu_module_destroy(module);
        return ipu_no_memory();
    }
    *out_module = module;
    return NULL;
}

void ipu_module_destroy(ipu_module *module) {
    if (!module)
        return;
    ipu_status_free(module->error);
    ipu_text_release(&module->dump);
    ipu_arena_release(&module->arena);
    free(module);
}

ipu_graph *ipu_module_main(ipu_module *module) {
    return module ? module->graphs.items[0] : NULL;
}

ipu_module *ipu_graph_module(ipu_graph *graph) {
    return graph ? graph->module : NULL;
}

bool ipu_module_failed(const ipu_module *module) {
    return module->error || module->arena.failed;
}

ipu_status *ipu_module_check(const ipu_module *module) {
    if (!module)
        return ipu_error(IPU_INVALID, "the module is NULL");
    return module->arena.failed ? ipu_no_memory() : ipu_status_copy(module->error);
}

void *ipu_module_fail(ipu_module *module, ipu_status *status) {
    if (module->error)
        ipu_status_free(status);
    else if (module->site.origin)
        module->error = ipu_annotate(status, "%s", ipu_origin_label(module->site.origin).chars);
    else
        module->error = status;
    return NULL;
}

ipu_status *ipu_module_claim_name(ipu_module *module, const char *name) {
    if (!name)
        return ipu_error(IPU_INVALID, "it needs a name");
    if (ipu_map_get(&module->state_names, name, strlen(name)))
        return ipu_error(IPU_INVALID, "there is already a variable or remote buffer named '%s'", name);
    return ipu_map_put(&module->arena, &module->state_names, name, strlen(name), module) ? NULL
                                                                                         : ipu_no_memory();
}

/* Most ops have the file of the one before. */
static const char *keep_string(ipu_module *module, const char *text, const char *last) {
    return text && last && strcmp(text, last) == 0 ? last : ipu_arena_string(&module->arena, text);
}

void ipu_module_begin_op(ipu_module *module, const char *kind, const char *name, const char *file, int line) {
    ipu_arena *arena = &module->arena;
    ipu_origin origin = {ipu_arena_string(arena, kind),
                         keep_string(module, name, module->source.name),
                         keep_string(module, file, module->source.file),
                         line,
                         NULL,
                         false};
    module->site.origin = ipu_arena_copy(arena, &origin, 1, sizeof origin);
}

bool ipu_graph_begin_op(ipu_graph *graph, const char *kind) {
    if (!graph || ipu_module_failed(graph->module))
        return false;
    const ipu_origin *source = &graph->module->source;
    if (!graph->module->open_ops)
        ipu_module_begin_op(graph->module, kind, source->name, source->file, source->line);
    if (graph->is_sealed)
        ipu_module_fail(graph->module,
                        ipu_error(IPU_INVALID, "graph '%s' is in use, and cannot be changed", graph->name));
    return !ipu_module_failed(graph->module);
}

void ipu_module_set_placement(ipu_module *module, int ipu, int stage) {
    if (!ipu_graph_begin_op(ipu_module_main(module), "placement"))
        return;
    if (ipu < (module->is_implicit ? IPU_UNPLACED : 0) || ipu >= IPU_MAX_IPUS)
        ipu_module_fail(module, ipu_error(IPU_INVALID, "IPU %d is not in 0 to %d", ipu, IPU_MAX_IPUS - 1));
    if (stage < IPU_UNPLACED || stage >= IPU_MAX_STAGES)
        ipu_module_fail(module,
                        ipu_error(IPU_INVALID, "stage %d is not in -1 to %d", stage, IPU_MAX_STAGES - 1));
    module->site.ipu = ipu;
    module->site.stage = stage;
}

void ipu_module_set_source(ipu_module *module, const char *name, const char *file, int line) {
    if (module)
        module->source = (ipu_origin){NULL,
                                      keep_string(module, name, module->source.name),
                                      keep_string(module, file, module->source.file),
                                      line,
                                      NULL,
                                      false};
}

ipu_graph *ipu_module_add_graph(ipu_module *module, const char *name) {
    if (!module || ipu_module_failed(module))
        return NULL;
    ipu_graph *graph = IPU_NEW(&module->arena, ipu_graph, 1);
    if (!graph)
        return NULL;
    graph->module = module;
    graph->name = ipu_arena_string(&module->arena, name ? name : "graph");
    graph->index = module->graphs.count;
    return graph->name && IPU_PUSH(&module->arena, module->graphs, graph) ? graph : NULL;
}

ipu_value *ipu_value_create(ipu_graph *graph, const ipu_type *type) {
    if (!graph)
        return NULL;
    ipu_value *value = IPU_NEW(&graph->module->arena, ipu_value, 1);
    if (value)
        *value = (ipu_value){.id = graph->module->value_count++, .type = *type, .graph = graph};
    return value;
}

ipu_value *ipu_parameter(ipu_graph *graph, const ipu_type *type, int ipu) {
    ipu_value *value = ipu_value_create(graph, type);
    if (!value || !IPU_PUSH(&graph->module->arena, graph->parameters, value))
        return NULL;
    value->ipu = ipu;
    return value;
}

ipu_value *ipu_parameter_like(ipu_graph *graph, const ipu_value *like) {
    ipu_value *parameter = ipu_parameter(graph, &like->type, like->ipu);
    if (parameter)
        parameter->on_io_tiles = like->on_io_tiles;
    return parameter;
}

ipu_value *ipu_graph_add_parameter(ipu_graph *graph, ipu_dtype dtype, int rank, const int64_t *dims) {
    if (!ipu_graph_begin_op(graph, "parameter"))
        return NULL;
    ipu_type type;
    ipu_status *status = graph->index == 0 ? ipu_error(IPU_INVALID, "the main graph takes streams instead")
                                           : ipu_type_make(dtype, rank, dims, &type);
    if (status)
        return ipu_module_fail(graph->module, status);
    const ipu_site *site = &graph->module->site;
    if (graph->module->is_editable)
        return ipu_parameter(graph, &type, IPU_UNPLACED);
    return ipu_parameter_like(graph,
                              &(ipu_value){.type = type, .ipu = site->ipu, .on_io_tiles = site->on_io_tiles});
}

void ipu_graph_add_result(ipu_graph *graph, ipu_value *value) {
    if (!ipu_graph_begin_op(graph, "result"))
        return;
    if (graph->index == 0)
        ipu_module_fail(graph->module, ipu_error(IPU_INVALID, "the main graph gives streams instead"));
    else if (!value || value->graph != graph)
        ipu_module_fail(graph->module, ipu_error(IPU_INVALID, "the value is not in graph '%s'", graph->name));
    else if (IPU_PUSH(&graph->module->arena, graph->results, value))
        ipu_edit_note_result(graph);
}

ipu_dtype ipu_value_dtype(const ipu_value *value) {
    return value ? value->type.dtype : IPU_FLOAT32;
}

int ipu_value_rank(const ipu_value *value) {
    return value ? value->type.rank : -1;
}

const int64_t *ipu_value_dims(const ipu_value *value) {
    return value ? value->type.dims : NULL;
}
