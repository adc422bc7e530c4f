/* ONNX's own losses, whose classes lie along axis 1. */
#include "engine/onnx/convert.h"

enum {
    MEAN,
    SUM,
    EACH
};

static ipu_value *total(ipu_graph *g, ipu_value *x) {
    return ipu_emit(g, &ipu_op_reduce_sum, IPU_INPUTS(x), IPU_NO_ATTRS);
}

static ipu_value *loss_of(const ipu_onnx_node *n, ipu_value *logarithms) {
    ipu_graph *g = n->g;
    const ipu_type *type = &n->in[0]->type;
    if (type->rank < 2)
        return ipu_onnx_invalid(n, "its input is %s, but needs an axis of classes",
                                ipu_type_label(type).chars);
    ipu_type each = {IPU_FLOAT32, type->rank - 1, {type->dims[0]}};
    for (int axis = 1; axis < each.rank; axis++)
        each.dims[axis] = type->dims[axis + 1];
    if (!ipu_onnx_expect_shape(n, 1, each.rank, each.dims) ||
        (n->in[2] && !ipu_onnx_expect_shape(n, 2, IPU_DIMS(type->dims[1]))))
        return NULL;
    ipu_value *is_ignored =
        ipu_onnx_find_attribute(n, "ignore_index")
            ? ipu_with_scalar(g, IPU_EQUAL, n->in[1], (double)ipu_onnx_int(n, "ignore_index", 0))
            : ipu_cast(g, ipu_filled(g, &each, 0), IPU_BOOL);
    ipu_value *labels = ipu_where(g, is_ignored, ipu_scalar(g, n->in[1], 0), n->in[1]);
    ipu_value *picked = ipu_emit(g, &ipu_op_gather_elements,
                                 IPU_INPUTS(logarithms, ipu_regroup(g, labels, 1, 0, IPU_DIMS(1))),
                                 IPU_ATTRS(IPU_INT("axis", 1)));
    picked = ipu_widen(g, ipu_reshape(g, picked, each.rank, each.dims));
    ipu_value *zero = ipu_scalar(g, picked, 0);
    ipu_value *weights =
        n->in[2] ? ipu_widen(g, ipu_gather(g, n->in[2], labels, 0)) : ipu_scalar(g, picked, 1);
    ipu_value *loss = ipu_where(g, is_ignored, zero, ipu_unary(g, IPU_NEG, ipu_mul(g, picked, weights)));
    int reduction = ipu_onnx_choice(n, "reduction", "mean sum none");
    if (reduction != EACH)
        loss = total(g, loss);
    if (reduction == MEAN)
        loss = ipu_div(g, loss, total(g, ipu_where(g, is_ignored, zero, weights)));
    return ipu_cast(g, loss, type->dtype);
}

static ipu_value *convert_negative_log_likelihood(ipu_onnx_node *n) {
    return ipu_succeeds(n->g, ipu_expect_float(n->in[0])) ? loss_of(n, n->in[0]) : NULL;
}

static ipu_value *convert_cross_entropy(ipu_onnx_node *n) {
    ipu_value *logarithms = ipu_emit(n->g, &ipu_op_log_softmax, 1, n->in, IPU_ATTRS(IPU_INT("axes", 1)));
    if (n->output_count > 1)
        n->outputs[1].value = logarithms;
    return loss_of(n, logarithms);
}

const ipu_onnx_converter ipu_onnx_class_losses[] = {
    {"NegativeLogLikelihoodLoss", convert_negative_log_likelihood, 2, 3,
     .attributes = "ignore_index reduction", .untrained_inputs = IPU_ONNX_BIT(2)},
    {"SoftmaxCrossEntropyLoss", convert_cross_entropy, 2, 3, .attributes = "ignore_index reduction",
     .untrained_inputs = IPU_ONNX_BIT(2)},
    {0},
};
