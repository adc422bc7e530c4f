/* Branches and calls. Calls are inlined, as is a branch that can be chosen at import. */
#include "engine/onnx/body.h"

static ipu_value *take_outputs(ipu_onnx_node *n, const ipu_onnx_binding *results) {
    for (size_t i = 0; results && i < n->output_count; i++)
        n->outputs[i] = results[i];
    return results && n->output_count ? results[0].value : NULL;
}

static ipu_onnx_binding *import_side(const ipu_onnx_node *n, bool condition, ipu_inner *side) {
    const char *name = condition ? "then_branch" : "else_branch";
    const ipu_pb_graph *branch = ipu_onnx_body(n, name);
    if (branch && branch->n_output != n->output_count)
        return ipu_onnx_invalid(n, "it has %zu outputs, but its %s has %zu", n->output_count, name,
                                branch->n_output);
    if (!ipu_onnx_expect_signature(n, branch, 0, n->output_count) ||
        (side && !ipu_inner_begin(side, n->g, n->scope->importer->inner, name)))
        return NULL;
    ipu_onnx_binding *results = ipu_onnx_import_body(n, branch, side, 0, NULL);
    for (size_t i = 0; side && results && i < n->output_count; i++)
        ipu_inner_give(side, results[i].value);
    return results;
}

static ipu_value *convert_if(ipu_onnx_node *n) {
    if (n->in[0]->is_static)
        return take_outputs(n, import_side(n, ipu_onnx_read_scalar(n, "condition", 0, 0) != 0, NULL));
    ipu_inner taken, other;
    ipu_onnx_binding *results = import_side(n, true, &taken);
    const ipu_onnx_binding *others = import_side(n, false, &other);
    if (!results || !others)
        return NULL;
    for (size_t i = 0; i < n->output_count; i++)
        if (!ipu_type_equal(&results[i].value->type, &others[i].value->type))
            return ipu_onnx_unsupported(
                n, "output %zu is %s or %s, so the condition must be known when the model is compiled", i,
                ipu_type_label(&results[i].value->type).chars, ipu_type_label(&others[i].value->type).chars);
    const ipu_node *branch = ipu_branch_end(&taken, &other, n->in[0]);
    for (size_t i = 0; branch && i < n->output_count; i++)
        results[i].value = branch->out[i];
    return branch ? take_outputs(n, results) : NULL;
}

static void check_count(const ipu_onnx_node *n, const char *what, size_t own, size_t callees) {
    if (own != callees)
        ipu_onnx_refuse_verbatim(
            n,
            ipu_error(IPU_INVALID,
                      "For CallOp '%s', number of %s (%zu) does not match that of the callee subgraph (%zu)",
                      n->proto->name, what, own, callees));
}

static ipu_value *convert_graphcore_call(ipu_onnx_node *n) {
    const ipu_pb_graph *callee = ipu_onnx_body(n, "callee");
    if (!callee)
        return NULL;
    check_count(n, "inputs", n->input_count, callee->n_input);
    check_count(n, "outputs", n->output_count, callee->n_output);
    return take_outputs(n, ipu_onnx_import_body(n, callee, NULL, n->input_count, n->inputs));
}

void ipu_onnx_convert_call(ipu_onnx_node *n, const ipu_pb_function *function) {
    ipu_onnx_scope scope = ipu_onnx_scope_within(n);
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
    {"If", convert_if, 1, 1, .attributes = "then_branch else_branch"},
    {IPU_GRAPHCORE("Call"), convert_graphcore_call, 0, IPU_ANY_COUNT, "callee num_outputs",
     .bound_inputs = IPU_ONNX_ALL_INPUTS},
    {0},
};
