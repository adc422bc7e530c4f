/* The initializers of a model that is imported for a schedule. */
#include "engine/onnx/scope.h"
#include "engine/ops/primitives.h"

#include <inttypes.h>

ipu_status *ipu_onnx_group_initializer(ipu_onnx *model, const char *initializer, int64_t groups) {
    const ipu_pb_tensor *tensor =
        initializer ? ipu_names_find(&model->initializers_by_name, initializer) : NULL;
    if (!tensor)
        return ipu_error(IPU_INVALID, "the model has no initializer '%s'", initializer ? initializer : "");
    if (groups < 1 || tensor->n_dims == 0 || tensor->dims[0] != groups)
        return ipu_error(IPU_INVALID,
                         "initializer '%s' needs a first axis of %" PRId64
                         ": one value for each group of replicas",
                         initializer, groups);
    return ipu_names_put(&model->arena, &model->grouped_initializers, initializer, tensor) ? NULL
                                                                                           : ipu_no_memory();
}

/* Takes the place of `constant`, which is the last node. */
static ipu_value *make_variable(ipu_graph *g, const char *name, const ipu_value *constant, bool is_grouped) {
    ipu_payload payload = {.name = ipu_arena_string(&g->module->arena, name),
                           .type = constant->type,
                           .contents = constant->contents};
    if (is_grouped) {
        payload.groups = payload.type.dims[0];
        payload.type.rank--;
        memmove(payload.type.dims, payload.type.dims + 1, (size_t)payload.type.rank * sizeof(int64_t));
    }
    ipu_status *status = ipu_module_claim_name(g->module, name);
    if (status)
        return ipu_module_fail(g->module, status);
    g->nodes.count--;
    return ipu_node_result(ipu_emit_node(g, &ipu_op_variable, 0, NULL, IPU_NO_ATTRS, &payload));
}

static void bind_weight(ipu_onnx_scope *scope, const ipu_pb_tensor *tensor, bool is_frozen) {
    ipu_graph *g = scope->importer->g;
    ipu_onnx *model = scope->importer->model;
    g->module->site = scope->site;
    ipu_module_begin_op(g->module, "initializer", tensor->name, NULL, 0);
    ipu_onnx_array array;
    ipu_status *status = ipu_onnx_read_tensor(model, &g->module->arena, tensor, &array);
    if (status) {
        ipu_module_fail(g->module, status);
        return;
    }
    ipu_onnx_binding binding = {.dtype = array.type.dtype};
    binding.value = ipu_onnx_constant(g, &array, &binding.is_clamped);
    bool is_grouped = ipu_names_find(&model->grouped_initializers, tensor->name);
    bool is_constant =
        is_frozen || binding.is_clamped || ipu_names_find(&model->deciding_initializers, tensor->name);
    if (binding.value && (is_grouped || !is_constant))
        binding.value = make_variable(g, tensor->name, binding.value, is_grouped);
    ipu_onnx_bind(scope, tensor->name, binding);
}

void ipu_onnx_bind_weights(ipu_onnx_scope *scope, const ipu_pb_graph *graph, bool are_frozen) {
    ipu_module *module = scope->importer->g->module;
    if (graph->n_sparse_initializer)
        ipu_module_fail(module, ipu_error(IPU_UNSUPPORTED, "sparse initializers are not supported"));
    for (size_t i = 0; i < graph->n_initializer && !ipu_module_failed(module); i++)
        bind_weight(scope, graph->initializer[i], are_frozen);
}
