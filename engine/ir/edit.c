/* What an editable module keeps up to date while its graphs change. */
#include "engine/ir/edit.h"

#include <ipusim/model.h>
#include <string.h>

ipu_status *ipu_module_create_editable(ipu_module **out_module) {
    IPU_TRY(ipu_module_create(out_module));
    (*out_module)->is_editable = true;
    return NULL;
}

ipu_status *ipu_module_create_model(ipu_module **out_module) {
    IPU_TRY(ipu_module_create_editable(out_module));
    (*out_module)->is_implicit = true;
    (*out_module)->site.ipu = IPU_UNPLACED;
    return NULL;
}

void ipu_module_set_phase(ipu_module *module, int phase) {
    if (!ipu_graph_begin_op(ipu_module_main(module), "placement"))
        return;
    if (phase < IPU_UNPLACED || phase >= IPU_MAX_STAGES)
        ipu_module_fail(module,
                        ipu_error(IPU_INVALID, "phase %d is not in -1 to %d", phase, IPU_MAX_STAGES - 1));
    module->site.phase = phase;
}

void ipu_module_make_editable(ipu_module *module) {
    module->is_editable = true;
    module->is_implicit = false;
    for (size_t g = 0; g < module->graphs.count; g++) {
        ipu_graph *graph = module->graphs.items[g];
        graph->is_sealed = false;
        for (size_t n = 0; n < graph->nodes.count; n++)
            for (int side = 0; side < 2 && graph->nodes.items[n]->payload.graphs[side]; side++)
                (void)IPU_PUSH(&module->arena, graph->nodes.items[n]->payload.graphs[side]->callers,
                               graph->nodes.items[n]);
    }
}

ipu_status *ipu_module_take_error(ipu_module *module) {
    if (!module || module->arena.failed)
        return ipu_module_check(module);
    ipu_status *error = module->error;
    module->error = NULL;
    return error;
}

bool ipu_graph_begin_edit(ipu_graph *graph, const char *kind) {
    if (!ipu_graph_begin_op(graph, kind))
        return false;
    if (!graph->module->is_editable)
        ipu_module_fail(graph->module, ipu_error(IPU_INVALID, "it needs an editable module"));
    return graph->module->is_editable;
}

void ipu_module_open_op(ipu_module *module, const char *kind) {
    if (module && module->open_ops++ == 0)
        ipu_module_begin_op(module, kind, module->source.name, module->source.file, module->source.line);
}

void ipu_module_close_op(ipu_module *module) {
    if (module && module->open_ops > 0)
        module->open_ops--;
}

void ipu_module_note_unportable(ipu_module *module, const char *reason) {
    if (!module || !reason || !module->site.origin)
        return;
    for (size_t i = 0; i < module->unportable.count; i++)
        if (strcmp(module->unportable.items[i].reason, reason) == 0)
            return;
    ipu_unportable note = {module->site.origin, ipu_arena_string(&module->arena, reason)};
    if (note.reason)
        (void)IPU_PUSH(&module->arena, module->unportable, note);
}

void ipu_module_use_io_tiles(ipu_module *module, bool is_io) {
    if (module)
        module->site.on_io_tiles = is_io;
}

void ipu_module_open_group(ipu_module *module, bool in_sequence) {
    if (!module)
        return;
    const ipu_group *outer = module->site.group;
    ipu_group group = {outer, outer ? outer->depth + 1 : 1, module->group_count++, in_sequence};
    module->site.group = ipu_arena_copy(&module->arena, &group, 1, sizeof group);
}

void ipu_module_close_group(ipu_module *module) {
    if (module && module->site.group)
        module->site.group = module->site.group->outer;
}

size_t ipu_node_first_argument(const ipu_node *node) {
    return node->payload.graphs[1] ? 1 : 0;
}

static void place(ipu_value *value, int ipu, bool on_io_tiles) {
    if (value->ipu != IPU_UNPLACED || ipu == IPU_UNPLACED)
        return;
    value->ipu = ipu;
    value->on_io_tiles = on_io_tiles;
    const ipu_graph *graph = value->graph;
    size_t index = value->producer ? 0 : ipu_parameter_index(value);
    for (size_t i = 0; !value->producer && i < graph->callers.count; i++) {
        const ipu_node *caller = graph->callers.items[i];
        if (ipu_node_first_argument(caller) + index < caller->input_count)
            place(caller->in[ipu_node_first_argument(caller) + index], ipu, on_io_tiles);
    }
}

size_t ipu_parameter_index(const ipu_value *parameter) {
    size_t index = 0;
    while (index < parameter->graph->parameters.count &&
           parameter->graph->parameters.items[index] != parameter)
        index++;
    return index;
}

static void inform_callers(const ipu_graph *graph) {
    for (size_t i = 0; i < graph->callers.count; i++) {
        ipu_graph *outer = graph->callers.items[i]->graph;
        if (outer->nesting > graph->nesting && outer->has_effects >= graph->has_effects)
            continue;
        outer->nesting = outer->nesting > graph->nesting ? outer->nesting : graph->nesting + 1;
        outer->has_effects |= graph->has_effects;
        inform_callers(outer);
    }
}

void ipu_edit_note_node(ipu_node *node) {
    ipu_graph *const *inner = node->payload.graphs;
    size_t first = ipu_node_first_argument(node);
    for (int side = 0; side < 2 && inner[side]; side++) {
        (void)IPU_PUSH(&node->graph->module->arena, inner[side]->callers, node);
        for (size_t i = first; i < node->input_count; i++) {
            const ipu_value *parameter = inner[side]->parameters.items[i - first];
            place(node->in[i], parameter->ipu, parameter->on_io_tiles);
            if (inner[!side]) /* the other side of a branch may not use it */
                place(inner[!side]->parameters.items[i - first], parameter->ipu, parameter->on_io_tiles);
        }
    }
    bool reads_io_tiles = node->site.on_io_tiles != ((node->op->flags & IPU_OP_CROSSES_TILE_SETS) != 0);
    for (size_t i = 0; !inner[0] && i < node->input_count; i++)
        place(node->in[i], ipu_node_input_ipu(node, i), reads_io_tiles);
    if (node->payload.contents)
        node->out[0]->ipu = IPU_UNPLACED;
    inform_callers(node->graph);
}

/* A graph is nested deeper than any that it runs, which bounds the search. */
static bool is_run_by(ipu_graph *graph, const ipu_graph *outer, size_t search) {
    if (graph == outer)
        return true;
    if (graph->last_search == search || graph->nesting >= outer->nesting)
        return false;
    graph->last_search = search;
    for (size_t i = 0; i < graph->callers.count; i++)
        if (is_run_by(graph->callers.items[i]->graph, outer, search))
            return true;
    return false;
}

bool ipu_graph_is_run_by(ipu_graph *graph, const ipu_graph *outer) {
    return is_run_by(graph, outer, ++graph->module->search_count);
}

static bool is_call(const ipu_node *node) {
    return !node->payload.graphs[1] && !ipu_node_attr(node, "count");
}

static bool append(ipu_arena *arena, ipu_value ***items, size_t *count, size_t *capacity, ipu_value *value) {
    if (*capacity < *count)
        *capacity = *count;
    if (!value || !ipu_arena_grow(arena, (void *)items, *count, capacity, sizeof(ipu_value *)))
        return false;
    (*items)[(*count)++] = value;
    return true;
}

void ipu_edit_note_result(ipu_graph *graph) {
    const ipu_value *result = graph->results.items[graph->results.count - 1];
    for (size_t i = 0; i < graph->callers.count; i++) {
        ipu_node *call = graph->callers.items[i];
        ipu_value *output = is_call(call) && call->output_count < graph->results.count
                                ? ipu_value_create(call->graph, &result->type)
                                : NULL;
        if (!append(&graph->module->arena, &call->out, &call->output_count, &call->output_capacity, output))
            continue;
        output->producer = call;
        output->ipu = result->ipu;
        output->on_io_tiles = result->on_io_tiles;
    }
}

bool ipu_node_add_argument(ipu_node *node, ipu_value *value) {
    return append(&node->graph->module->arena, &node->in, &node->input_count, &node->input_capacity, value);
}

void ipu_graph_remove_result(ipu_graph *graph, size_t index) {
    if (!ipu_graph_begin_edit(graph, "removing a result"))
        return;
    if (index >= graph->results.count) {
        ipu_module_fail(graph->module,
                        ipu_error(IPU_INVALID, "graph '%s' has no result %zu", graph->name, index));
    } else if (graph->callers.count) {
        ipu_module_fail(graph->module, ipu_error(IPU_INVALID, "graph '%s' is already called", graph->name));
    } else {
        for (graph->results.count--; index < graph->results.count; index++)
            graph->results.items[index] = graph->results.items[index + 1];
    }
}

void ipu_parameter_set_by_reference(ipu_value *parameter) {
    if (!parameter || !ipu_graph_begin_edit(parameter->graph, "passing by reference"))
        return;
    if (parameter->producer)
        ipu_module_fail(parameter->graph->module,
                        ipu_error(IPU_INVALID, "%s is not a parameter", ipu_value_label(parameter).chars));
    else
        parameter->is_by_reference = true;
}

void ipu_node_set_by_reference(ipu_node *node, size_t input) {
    if (!node || !ipu_graph_begin_edit(node->graph, "passing by reference"))
        return;
    ipu_module *module = node->graph->module;
    if (!node->payload.graphs[0] || input < ipu_node_first_argument(node) || input >= node->input_count)
        ipu_module_fail(module, ipu_error(IPU_INVALID, "input %zu of %s is not an argument of a graph", input,
                                          ipu_origin_label(node->site.origin).chars));
    else
        (void)IPU_PUSH(&module->arena, node->by_reference, input);
}

static ipu_status *replace_attrs(ipu_node *trial, const ipu_attr *attr, ipu_arena *scratch) {
    ipu_attr *attrs = IPU_NEW(scratch, ipu_attr, trial->attr_count + 1);
    ipu_type *types = IPU_NEW(scratch, ipu_type, trial->output_count);
    if (!attrs || !types)
        return ipu_no_memory();
    if (!attr || !attr->name || (trial->op->flags & IPU_OP_PAYLOAD))
        return ipu_error(IPU_INVALID, "that attribute of %s cannot be set", trial->op->name);
    size_t count = 0;
    for (size_t i = 0; i < trial->attr_count; i++)
        if (strcmp(trial->attrs[i].name, attr->name) != 0)
            attrs[count++] = trial->attrs[i];
    attrs[count] = *attr;
    trial->attr_count = count + 1;
    IPU_TRY(ipu_node_take_attrs(trial, attrs));
    bool is_same = !trial->op->count_outputs || trial->op->count_outputs(trial) == trial->output_count;
    if (is_same)
        IPU_TRY(ipu_node_infer(trial, types));
    for (size_t i = 0; is_same && i < trial->output_count; i++)
        is_same = ipu_type_equal(&types[i], &trial->out[i]->type);
    return is_same
               ? NULL
               : ipu_error(IPU_INVALID, "'%s' would change the results of %s", attr->name, trial->op->name);
}

void ipu_node_set_attr(ipu_node *node, const ipu_attr *attr) {
    if (!node || !ipu_graph_begin_edit(node->graph, "setting an attribute"))
        return;
    ipu_node trial = *node;
    ipu_arena scratch = {0};
    ipu_status *status = replace_attrs(&trial, attr, &scratch);
    ipu_arena_release(&scratch);
    if (status)
        ipu_module_fail(node->graph->module, status);
    else
        *node = trial;
}
