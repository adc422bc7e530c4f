/* Importing a graph piece by piece, only to learn its tensors' types. */
#include "engine/onnx/scope.h"

#include <stdlib.h>

struct ipu_onnx_draft {
    ipu_onnx_scope scope;
    /* Only the outermost draft's are used. */
    ipu_onnx model;
    ipu_onnx_importer importer;
    ipu_module *module;
};

static ipu_status *start(ipu_onnx_draft *draft, const ipu_onnx_draft *outer) {
    draft->scope =
        (ipu_onnx_scope){.importer = outer ? outer->scope.importer : &draft->importer,
                         .outer = outer ? &outer->scope : NULL,
                         .prefix = "",
                         .site = {.ipu = IPU_UNPLACED, .stage = IPU_UNPLACED, .phase = IPU_UNPLACED}};
    if (outer)
        return NULL;
    IPU_TRY(ipu_module_create(&draft->module));
    draft->module->is_implicit = true;
    draft->importer = (ipu_onnx_importer){
        .model = &draft->model, .g = ipu_module_main(draft->module), .is_forward = true, .is_draft = true};
    ipu_onnx_index_converters(&draft->model);
    return draft->model.arena.failed ? ipu_no_memory() : NULL;
}

ipu_status *ipu_onnx_draft_create(ipu_onnx_draft *outer, ipu_onnx_draft **out_draft) {
    *out_draft = NULL;
    ipu_onnx_draft *draft = calloc(1, sizeof *draft);
    ipu_status *status = draft ? start(draft, outer) : ipu_no_memory();
    if (status)
        ipu_onnx_draft_destroy(draft);
    else
        *out_draft = draft;
    return status;
}

void ipu_onnx_draft_destroy(ipu_onnx_draft *draft) {
    if (!draft)
        return;
    ipu_module_destroy(draft->module);
    ipu_arena_release(&draft->importer.scratch);
    ipu_arena_release(&draft->model.arena);
    free(draft);
}

/* Sibling graphs may have inputs of one name, so the streams are numbered. */
static ipu_status *add_input(ipu_onnx_scope *scope, const ipu_pb_value_info *info) {
    ipu_onnx_importer *importer = scope->importer;
    ipu_type type;
    IPU_TRY(ipu_onnx_input_type(importer->model, &(ipu_onnx_input){.info = info}, &type));
    const char *stream = ipu_arena_format(&importer->scratch, "%zu", importer->g->module->streams.count);
    if (!stream)
        return ipu_no_memory();
    ipu_value *value =
        ipu_host_load(importer->g, stream, ipu_dtype_narrowed(type.dtype), type.rank, type.dims);
    ipu_onnx_bind(scope, info->name, (ipu_onnx_binding){.value = value, .dtype = type.dtype});
    return NULL;
}

static ipu_status *add(ipu_onnx_scope *scope, const void *bytes, size_t size_bytes) {
    ipu_onnx *model = scope->importer->model;
    IPU_TRY(ipu_onnx_decode(&model->arena, bytes, size_bytes, &model->proto));
    IPU_TRY(ipu_onnx_check_support(model));
    const ipu_pb_graph *graph = model->proto->graph;
    scope->opset = ipu_onnx_opset_of(model->proto->opset_import, model->proto->n_opset_import, 0);
    ipu_onnx_bind_weights(scope, graph, true);
    for (size_t i = 0; i < graph->n_input; i++)
        IPU_TRY(add_input(scope, graph->input[i]));
    ipu_onnx_convert_nodes(scope, graph->node, graph->n_node);
    return scope->importer->scratch.failed ? ipu_no_memory() : NULL;
}

ipu_status *ipu_onnx_draft_add(ipu_onnx_draft *draft, const void *bytes, size_t size_bytes) {
    ipu_module *module = draft->scope.importer->g->module;
    ipu_status *status = add(&draft->scope, bytes, bytes ? size_bytes : 0);
    if (status)
        ipu_module_fail(module, status);
    module->site = draft->scope.site;
    return ipu_module_take_error(module);
}

bool ipu_onnx_draft_tensor(const ipu_onnx_draft *draft, const char *name, ipu_dtype *out_dtype, int *out_rank,
                           const int64_t **out_dims) {
    const ipu_onnx_binding *binding = name ? ipu_names_find(&draft->scope.bindings, name) : NULL;
    if (!binding || !binding->value)
        return false;
    *out_dtype = binding->dtype;
    *out_rank = binding->value->type.rank;
    *out_dims = binding->value->type.dims;
    return true;
}
