/* Normalisations. */
#include "engine/onnx/convert.h"

static ipu_attr epsilon_of(const ipu_onnx_node *n) {
    return (ipu_attr)IPU_REAL("epsilon", ipu_onnx_real(n, "epsilon", 1e-5));
}

static bool has_later_outputs(const ipu_onnx_node *n) {
    for (size_t i = 1; i < n->output_count; i++)
        if (*n->proto->output[i])
            return true;
    return false;
}

static ipu_value *convert_instance_norm(ipu_onnx_node *n) {
    return ipu_emit(n->g, &ipu_op_instance_norm, 3, n->in, IPU_ATTRS(epsilon_of(n)));
}

/* Before opset 21 there is one scale and one bias for each group. */
static ipu_value *per_channel(const ipu_onnx_node *n, ipu_value *x, int64_t groups) {
    enum {
        PER_CHANNEL_OPSET = 21
    };
    const ipu_type *type = &n->in[0]->type;
    if (n->opset >= PER_CHANNEL_OPSET || type->rank < 2 || groups < 1)
        return x;
    x = ipu_broadcast(n->g, ipu_reshape(n->g, x, IPU_DIMS(groups, 1)),
                      IPU_DIMS(groups, type->dims[1] / groups));
    return ipu_reshape(n->g, x, IPU_DIMS(type->dims[1]));
}

static ipu_value *convert_group_norm(ipu_onnx_node *n) {
    ipu_onnx_check_stash_type(n);
    int64_t groups = ipu_onnx_required_int(n, "num_groups");
    ipu_value *scale = per_channel(n, n->in[1], groups);
    ipu_value *bias = per_channel(n, n->in[2], groups);
    return ipu_emit(n->g, &ipu_op_group_norm, IPU_INPUTS(n->in[0], scale, bias),
                    IPU_ATTRS(IPU_INT("groups", groups), epsilon_of(n)));
}

static ipu_value *mean_over(ipu_graph *g, ipu_value *x, const ipu_onnx_axes *axes) {
    return ipu_emit(g, &ipu_op_reduce_mean, IPU_INPUTS(x),
                    IPU_ATTRS(IPU_ONNX_AXES_ATTR(*axes), IPU_INT("keepdims", 1)));
}

static void add_statistics(ipu_onnx_node *n, const ipu_onnx_axes *axes) {
    ipu_graph *g = n->g;
    ipu_value *x = ipu_widen(g, n->in[0]);
    ipu_value *mean = mean_over(g, x, axes);
    ipu_value *centred = ipu_sub(g, x, mean);
    ipu_value *variance = ipu_plus(g, mean_over(g, ipu_mul(g, centred, centred), axes), epsilon_of(n).real);
    ipu_dtype dtype = ipu_onnx_dtype_attribute(n, "stash_type", IPU_FLOAT32);
    n->outputs[1] = (ipu_onnx_binding){.value = mean, .dtype = dtype};
    if (n->output_count > 2)
        n->outputs[2] =
            (ipu_onnx_binding){.value = ipu_inverse(g, ipu_unary(g, IPU_SQRT, variance)), .dtype = dtype};
}

static ipu_value *normalise_last_axes(const ipu_onnx_node *n, ipu_onnx_axes *out_axes) {
    ipu_onnx_check_stash_type(n);
    int rank = n->in[0]->type.rank;
    *out_axes = ipu_onnx_axis_range(ipu_onnx_axis(n, rank, -1), rank);
    size_t input_count = n->in[n->input_count - 1] ? n->input_count : n->input_count - 1;
    return ipu_emit(n->g, n->converter->op, input_count, n->in,
                    IPU_ATTRS(IPU_ONNX_AXES_ATTR(*out_axes), epsilon_of(n)));
}

static ipu_value *convert_layer_norm(ipu_onnx_node *n) {
    ipu_onnx_axes axes;
    ipu_value *y = normalise_last_axes(n, &axes);
    if (has_later_outputs(n))
        add_statistics(n, &axes);
    return y;
}

static ipu_value *convert_rms_norm(ipu_onnx_node *n) {
    ipu_onnx_axes axes;
    n->outputs[0].dtype = n->inputs[1].dtype;
    return ipu_cast(n->g, normalise_last_axes(n, &axes), n->in[1]->type.dtype);
}

static ipu_value *convert_lrn(ipu_onnx_node *n) {
    return ipu_emit(n->g, &ipu_op_lrn, 1, n->in,
                    IPU_ATTRS(IPU_INT("size", ipu_onnx_required_int(n, "size")),
                              IPU_REAL("alpha", ipu_onnx_real(n, "alpha", 1e-4)),
                              IPU_REAL("beta", ipu_onnx_real(n, "beta", 0.75)),
                              IPU_REAL("bias", ipu_onnx_real(n, "bias", 1))));
}

static ipu_value *convert_lp_norm(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    int64_t p = ipu_onnx_int(n, "p", 2);
    if (p != 1 && p != 2)
        return ipu_onnx_invalid(n, "attribute 'p' must be 1 or 2");
    ipu_succeeds(g, ipu_expect_float(n->in[0]));
    ipu_value *x = ipu_widen(g, n->in[0]);
    ipu_value *norm =
        ipu_emit(g, p == 1 ? &ipu_op_reduce_l1 : &ipu_op_reduce_l2, IPU_INPUTS(x),
                 IPU_ATTRS(IPU_INT("axes", ipu_onnx_int(n, "axis", -1)), IPU_INT("keepdims", 1)));
    ipu_value *y = ipu_where(g, ipu_with_scalar(g, IPU_EQUAL, norm, 0), norm, ipu_div(g, x, norm));
    return ipu_cast(g, y, n->in[0]->type.dtype);
}

static ipu_value *convert_mean_variance_norm(ipu_onnx_node *n) {
    static const int64_t all_but_channels[] = {0, 2, 3};
    ipu_graph *g = n->g;
    int rank = n->in[0]->type.rank;
    ipu_onnx_ints list = ipu_onnx_read_ints(n, "axes", IPU_ONNX_NO_INPUT);
    ipu_onnx_axes axes =
        ipu_onnx_resolve_axes(n, list.items ? list : (ipu_onnx_ints){3, all_but_channels}, rank);
    if (axes.count == 0)
        axes = ipu_onnx_axis_range(0, rank);
    ipu_value *x = ipu_widen(g, n->in[0]);
    ipu_value *centred = ipu_sub(g, x, mean_over(g, x, &axes));
    ipu_value *deviation = ipu_unary(g, IPU_SQRT, mean_over(g, ipu_mul(g, centred, centred), &axes));
    return ipu_cast(g, ipu_div(g, centred, ipu_plus(g, deviation, ipu_onnx_real(n, "epsilon", 1e-9))),
                    n->in[0]->type.dtype);
}

const ipu_onnx_converter ipu_onnx_norms[] = {
    {"GroupNormalization", convert_group_norm, 3, 3, .attributes = "epsilon num_groups stash_type"},
    {"InstanceNormalization", convert_instance_norm, 3, 3, .attributes = "epsilon"},
    {"LRN", convert_lrn, 1, 1, .attributes = "size alpha beta bias"},
    {"LayerNormalization", convert_layer_norm, 2, 3, "axis epsilon stash_type", .op = &ipu_op_layer_norm},
    {"LpNormalization", convert_lp_norm, 1, 1, .attributes = "axis p"},
    {"MeanVarianceNormalization", convert_mean_variance_norm, 1, 1, .attributes = "axes epsilon"},
    {"RMSNormalization", convert_rms_norm, 2, 2, "axis epsilon stash_type", .op = &ipu_op_rms_norm},
    {0},
};
