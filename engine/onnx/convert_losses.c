/* The losses of the domain ai.graphcore. */
#include "base/arithmetic.h"
#include "engine/onnx/convert.h"

/* In the order of nll_loss's attribute. */
enum {
    EACH,
    SUM,
    MEAN
};

static int reduction_of(const ipu_onnx_node *n) {
    return MEAN - ipu_onnx_choice(n, "reduction", "Mean Sum None");
}

static ipu_value *reduced(const ipu_onnx_node *n, ipu_value *x) {
    int reduction = reduction_of(n);
    if (reduction == EACH)
        return x;
    return ipu_emit(n->g, reduction == SUM ? &ipu_op_reduce_sum : &ipu_op_reduce_mean, IPU_INPUTS(x),
                    IPU_NO_ATTRS);
}

static ipu_value *convert_identity_loss(ipu_onnx_node *n) {
    return reduced(n, n->in[0]);
}

static ipu_value *convert_l1_loss(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    ipu_value *total = reduced(n, ipu_unary(g, IPU_ABS, n->in[0]));
    return ipu_times(g, total, ipu_onnx_real(n, "lambda", 1));
}

static ipu_value *convert_nll_loss(ipu_onnx_node *n) {
    if (ipu_dtype_is_float(n->in[1]->type.dtype))
        return ipu_onnx_invalid(n, "the labels are %s, but must be integers",
                                ipu_type_label(&n->in[1]->type).chars);
    const ipu_attr attrs[] = {IPU_INT("reduction", reduction_of(n)),
                              IPU_INT("logarithms", ipu_onnx_int(n, "inputIsLogProbability", 0)),
                              IPU_INT("any_labels", 1),
                              IPU_INT("ignore_index", ipu_onnx_int(n, "ignoreIndex", 0))};
    return ipu_emit(n->g, &ipu_op_nll_loss, 2, n->in,
                    IPU_COUNT(attrs) - !ipu_onnx_find_attribute(n, "ignoreIndex"), attrs);
}

const ipu_onnx_converter ipu_onnx_graphcore_losses[] = {
    {IPU_GRAPHCORE("IdentityLoss"), convert_identity_loss, 1, 1, .attributes = "reduction"},
    {IPU_GRAPHCORE("L1"), convert_l1_loss, 1, 1, .attributes = "lambda reduction"},
    {IPU_GRAPHCORE("Nll"), convert_nll_loss, 2, 2,
     .attributes = "ignoreIndex inputIsLogProbability reduction"},
    {0},
};
