/* Branches that can be chosen at import, and calls to the model's own functions. Both are inlined. */
#include "engine/onnx/convert.h"

static ipu_onnx_scope inner_scope(const ipu_onnx_node *n) {
    ipu_onnx_scope scope = *n->scope;
    scope.bindings = (ipu_map){0};
    scope.depth++;
    scope.site = n->g->module->site;
    return scope;
}

static ipu_value *convert_if(ipu_onnx_node *n) {
    const char *name = ipu_onnx_read_scalar(n, "condition", 0, 0) != 0 ? "then_branch" : "else_branch";
    const ipu_pb_attribute *attribute = ipu_onnx_attribute(n, name, IPU_ONNX_KIND(GRAPH));
    if (!attribute)
        return ipu_onnx_invalid(n, "attribute '%s' is missing", name);
    const ipu_pb_graph *branch = attribute->g;
    if (branch->n_output != n->output_count)
        return ipu_onnx_invalid(n, "it has %zu outputs, but its %s has %zu", n->output_count, name,
                                branch->n_output);
    ipu_onnx_scope scope = inner_scope(n);
    scope.outer = n->scope;
    ipu_onnx_bind_initializers(&scope, branch);
    ipu_onnx_convert_nodes(&scope, branch->node, branch->n_node);
    n->g->module->site = scope.site;
    for (size_t i = 0; i < n->output_count; i++)
        n->outputs[i] = ipu_onnx_look_up(&scope, branch->output[i]->name);
    return n->outputs[0].value;
}

void ipu_onnx_convert_call(ipu_onnx_node *n, const ipu_pb_function *function) {
    ipu_onnx_scope scope = inner_scope(n);
    scope.prefix =
        ipu_arena_format(&scope.importer->scratch, "%s%s/", scope.prefix, ipu_onnx_node_name(n->proto));
    if (!function || !scope.prefix) { /* the survey found the function, so only memory can be missing */
        ipu_module_fail(n->g->module, ipu_no_memory());
        return;
    }
    if (n->input_count > function->n_input || n->output_count > function->n_output) {
        ipu_onnx_invalid(n, "the function has only %zu inputs and %zu outputs", function->n_input,
                         function->n_output);
        return;
    }
    scope.outer = NULL;
    scope.function = function;
    scope.call = n;
    scope.opset = ipu_onnx_opset_of(function->opset_import, function->n_opset_import, n->opset);
    for (size_t i = 0; i < function->n_input; i++)
        ipu_onnx_bind(&scope, function->input[i], i < n->input_count ? n->inputs[i] : (ipu_onnx_binding){0});
    ipu_onnx_convert_nodes(&scope, function->node, function->n_node);
    n->g->module->site = scope.site;
    for (size_t i = 0; i < n->output_count; i++)
        if (*n->proto->output[i])
            n->outputs[i] = ipu_onnx_look_up(&scope, function->output[i]);
}

const ipu_onnx_converter ipu_onnx_control[] = {
    {"If", convert_if, 1, 1, .attributes = "then_branch else_branch", .static_inputs = IPU_ONNX_BIT(0)},
    {0},
};
