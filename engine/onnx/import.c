/* From a model's main graph to a module. */
#include "engine/onnx/scope.h"
#include "engine/ops/primitives.h"

enum {
    POPART_DEFAULT_OPSET = 10
};

static void begin_unplaced(const ipu_onnx_scope *scope, const char *kind, const char *name) {
    ipu_module *module = scope->importer->g->module;
    module->site = scope->site;
    ipu_module_begin_op(module, kind, name, NULL, 0);
}

static void load_input(ipu_onnx_scope *scope, const ipu_onnx_input *input) {
    ipu_graph *g = scope->importer->g;
    begin_unplaced(scope, "input", input->info->name);
    ipu_type type;
    ipu_status *status = ipu_onnx_input_type(scope->importer->model, input, &type);
    if (status) {
        ipu_module_fail(g->module, status);
        return;
    }
    ipu_onnx_binding binding = {.dtype = type.dtype};
    type.dtype = ipu_dtype_narrowed(type.dtype);
    binding.value = input->given.data ? ipu_onnx_constant(g, &input->given, &binding.is_clamped)
                                      : ipu_host_load_as(g, input->info->name, &type, binding.dtype);
    ipu_onnx_bind(scope, input->info->name, binding);
}

static ipu_status *check_declared_dtype(const ipu_pb_value_info *output, ipu_dtype *dtype) {
    if (!output->type || !output->type->tensor_type || !output->type->tensor_type->elem_type)
        return NULL;
    ipu_dtype declared = *dtype;
    IPU_TRY(ipu_onnx_dtype(output->type->tensor_type->elem_type, &declared));
    if (ipu_dtype_narrowed(declared) != ipu_dtype_narrowed(*dtype))
        return ipu_error(IPU_INVALID, "it is declared as %s, but computed as %s", ipu_dtype_name(declared),
                         ipu_dtype_name(*dtype));
    *dtype = declared;
    return NULL;
}

static void store_output(const ipu_onnx_scope *scope, const ipu_pb_value_info *output) {
    ipu_graph *g = scope->importer->g;
    begin_unplaced(scope, "output", output->name);
    ipu_onnx_binding binding = ipu_onnx_look_up(scope, output->name);
    ipu_onnx_expect_exact(scope, &binding);
    ipu_status *status = check_declared_dtype(output, &binding.dtype);
    if (!status && binding.items)
        status = ipu_error(IPU_UNSUPPORTED, "it is not a tensor: a sequence cannot leave the model");
    if (!status && !binding.value)
        status = ipu_error(IPU_INVALID, "nothing computes it");
    if (status)
        ipu_module_fail(g->module, status);
    ipu_host_store_as(g, output->name, binding.value, binding.dtype);
}

static void store_outputs(const ipu_onnx_scope *scope, const ipu_pb_graph *graph) {
    ipu_onnx_importer *importer = scope->importer;
    ipu_map stored = {0};
    for (size_t i = 0; i < graph->n_output; i++) {
        if (!ipu_names_find(&stored, graph->output[i]->name))
            store_output(scope, graph->output[i]);
        ipu_names_put(&importer->scratch, &stored, graph->output[i]->name, graph);
    }
}

/* `purpose` is NULL unless the module is for a schedule. */
static ipu_status *build(ipu_onnx *model, const ipu_onnx_purpose *purpose, ipu_module *module) {
    const ipu_pb_graph *graph = model->proto->graph;
    ipu_onnx_importer importer = {.model = model,
                                  .g = ipu_module_main(module),
                                  .is_forward = purpose,
                                  .is_training = purpose && *purpose == IPU_ONNX_TRAINING};
    ipu_onnx_scope scope = {.importer = &importer,
                            .opset = purpose && !model->opset ? POPART_DEFAULT_OPSET : model->opset,
                            .prefix = "",
                            .site = {.origin = module->site.origin,
                                     .ipu = IPU_UNPLACED,
                                     .stage = IPU_UNPLACED,
                                     .phase = IPU_UNPLACED}};
    module->is_implicit = true;
    if (purpose)
        ipu_onnx_bind_weights(&scope, graph, *purpose == IPU_ONNX_FROZEN);
    else
        ipu_onnx_bind_initializers(&scope, graph);
    for (size_t i = 0; i < model->inputs.count; i++)
        load_input(&scope, &model->inputs.items[i]);
    ipu_onnx_convert_nodes(&scope, graph->node, graph->n_node);
    if (!purpose)
        store_outputs(&scope, graph);
    ipu_status *status = importer.scratch.failed ? ipu_no_memory() : ipu_module_check(module);
    ipu_arena_release(&importer.scratch);
    return ipu_status_code(status) == IPU_INVALID ? ipu_onnx_note_disagreement(model, status) : status;
}

static ipu_status *import(ipu_onnx *model, const ipu_onnx_purpose *purpose, ipu_module **out_module) {
    *out_module = NULL;
    IPU_TRY(ipu_onnx_check_support(model));
    ipu_module *module;
    IPU_TRY(ipu_module_create(&module));
    ipu_status *status = build(model, purpose, module);
    if (status)
        ipu_module_destroy(module);
    else
        *out_module = module;
    return status;
}

ipu_status *ipu_onnx_import(ipu_onnx *model, ipu_module **out_module) {
    return import(model, NULL, out_module);
}

ipu_status *ipu_onnx_import_forward(ipu_onnx *model, ipu_onnx_purpose purpose, ipu_module **out_module) {
    *out_module = NULL;
    if ((unsigned)purpose > IPU_ONNX_FROZEN)
        return ipu_error(IPU_INVALID, "%d is not a purpose", (int)purpose);
    return import(model, &purpose, out_module);
}
