/* Ops that work along axes: reductions, running totals and the softmax family. */
#include "engine/onnx/convert.h"

static ipu_value *reduce(const ipu_onnx_node *n, const ipu_onnx_axes *axes, int64_t keepdims) {
    return ipu_emit(n->g, n->converter->op, 1, n->in,
                    IPU_ATTRS(IPU_ONNX_AXES_ATTR(*axes), IPU_INT("keepdims", keepdims)));
}

static ipu_value *convert_reduce(ipu_onnx_node *n) {
    int rank = n->in[0]->type.rank;
    ipu_onnx_axes axes = ipu_onnx_resolve_axes(n, ipu_onnx_read_ints(n, "axes", 1), rank);
    /* To PopART, an empty attribute means no axes. */
    bool means_none = n->scope->importer->is_forward && ipu_onnx_find_attribute(n, "axes");
    if (axes.count == 0 && !ipu_onnx_int(n, "noop_with_empty_axes", means_none))
        axes = ipu_onnx_axis_range(0, rank);
    return reduce(n, &axes, ipu_onnx_int(n, "keepdims", 1));
}

static ipu_value *convert_global_pool(ipu_onnx_node *n) {
    ipu_onnx_axes axes = ipu_onnx_axis_range(2, n->in[0]->type.rank);
    return reduce(n, &axes, 1);
}

static ipu_value *convert_global_lp_pool(ipu_onnx_node *n) {
    ipu_onnx_axes axes = ipu_onnx_axis_range(2, n->in[0]->type.rank);
    return ipu_emit(n->g, &ipu_op_reduce_norm, 1, n->in,
                    IPU_ATTRS(IPU_ONNX_AXES_ATTR(axes), IPU_INT("keepdims", 1),
                              IPU_REAL("p", (double)ipu_onnx_int(n, "p", 2))));
}

static ipu_value *convert_position(ipu_onnx_node *n) {
    n->outputs[0].dtype = IPU_INT64;
    return ipu_emit(n->g, n->converter->op, 1, n->in,
                    IPU_ATTRS(IPU_INT("axis", ipu_onnx_int(n, "axis", 0)),
                              IPU_INT("keepdims", ipu_onnx_int(n, "keepdims", 1)),
                              IPU_INT("last", ipu_onnx_int(n, "select_last_index", 0))));
}

ipu_value *ipu_onnx_with_indices(ipu_onnx_node *n, const ipu_op *op, size_t input_count, ipu_dtype dtype,
                                 size_t attr_count, const ipu_attr *attrs) {
    const ipu_node *node = ipu_emit_node(n->g, op, input_count, n->in, attr_count, attrs, NULL);
    if (node && n->output_count > 1)
        n->outputs[1] = (ipu_onnx_binding){.value = node->out[1], .dtype = dtype};
    return ipu_node_result(node);
}

/* The results are in order whatever `sorted` says. */
static ipu_value *convert_top_k(ipu_onnx_node *n) {
    int64_t k;
    if (n->in[1])
        ipu_onnx_fill_ints(n, "k", 1, 1, 0, &k);
    else
        k = ipu_onnx_required_int(n, "k");
    return ipu_onnx_with_indices(n, &ipu_op_top_k, 1, IPU_INT64,
                                 IPU_ATTRS(IPU_INT("k", k), IPU_INT("axis", ipu_onnx_int(n, "axis", -1)),
                                           IPU_INT("smallest", !ipu_onnx_int(n, "largest", 1))));
}

static ipu_value *convert_cumulative(ipu_onnx_node *n) {
    int64_t axis = ipu_onnx_int(n, "axis", 0);
    if (n->input_count > 1)
        ipu_onnx_fill_ints(n, "axis", 1, 1, 0, &axis);
    return ipu_emit(n->g, n->converter->op, 1, n->in,
                    IPU_ATTRS(IPU_INT("axis", axis), IPU_INT("exclusive", ipu_onnx_int(n, "exclusive", 0)),
                              IPU_INT("reverse", ipu_onnx_int(n, "reverse", 0))));
}

/* Old opsets take all the axes from `axis` on as one. */
static ipu_onnx_axes softmax_axes(const ipu_onnx_node *n) {
    enum {
        ONE_AXIS_OPSET = 13
    };
    int rank = n->in[0]->type.rank;
    int axis = ipu_onnx_axis(n, rank, n->opset < ONE_AXIS_OPSET ? 1 : -1);
    return ipu_onnx_axis_range(axis, n->opset < ONE_AXIS_OPSET ? rank : axis + 1);
}

static ipu_value *convert_softmax(ipu_onnx_node *n) {
    ipu_onnx_axes axes = softmax_axes(n);
    return ipu_emit(n->g, n->converter->op, 1, n->in, IPU_ATTRS(IPU_ONNX_AXES_ATTR(axes)));
}

static ipu_value *convert_hardmax(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    const ipu_type *type = &n->in[0]->type;
    ipu_onnx_axes axes = softmax_axes(n);
    if (ipu_onnx_failed(n) || ipu_type_elems(type) == 0)
        return n->in[0];
    int axis = (int)axes.items[0];
    int64_t depth = ipu_elems_along(type, axes.bits);
    ipu_value *y = ipu_regroup(g, n->in[0], axis, axes.count, IPU_DIMS(depth));
    y = ipu_emit(g, &ipu_op_argmax, IPU_INPUTS(y), IPU_ATTRS(IPU_INT("axis", axis)));
    y = ipu_emit(g, &ipu_op_one_hot, IPU_INPUTS(y),
                 IPU_ATTRS(IPU_INT("axis", axis), IPU_INT("depth", depth)));
    return ipu_reshape(g, ipu_cast(g, y, type->dtype), type->rank, type->dims);
}

#define REDUCTION(op_type, name)                                                                             \
    {                                                                                                        \
        op_type, convert_reduce, 1, 2, "axes keepdims noop_with_empty_axes", &ipu_op_reduce_##name,          \
            .static_inputs = IPU_ONNX_BIT(1)                                                                 \
    }

const ipu_onnx_converter ipu_onnx_reductions[] = {
    REDUCTION("ReduceL1", l1),
    REDUCTION("ReduceL2", l2),
    REDUCTION("ReduceLogSum", log_sum),
    REDUCTION("ReduceLogSumExp", log_sum_exp),
    REDUCTION("ReduceMax", max),
    REDUCTION("ReduceMean", mean),
    REDUCTION("ReduceMin", min),
    REDUCTION("ReduceProd", prod),
    REDUCTION("ReduceSum", sum),
    REDUCTION("ReduceSumSquare", sum_square),
    {"ArgMax", convert_position, 1, 1, "axis keepdims select_last_index", .op = &ipu_op_argmax},
    {"ArgMin", convert_position, 1, 1, "axis keepdims select_last_index", .op = &ipu_op_argmin},
    {"CumProd", convert_cumulative, 2, 2, "exclusive reverse", &ipu_op_cumprod,
     .static_inputs = IPU_ONNX_BIT(1)},
    {"CumSum", convert_cumulative, 2, 2, "exclusive reverse", &ipu_op_cumsum,
     .static_inputs = IPU_ONNX_BIT(1)},
    {"GlobalAveragePool", convert_global_pool, 1, 1, .op = &ipu_op_reduce_mean},
    {"GlobalLpPool", convert_global_lp_pool, 1, 1, .attributes = "p"},
    {"GlobalMaxPool", convert_global_pool, 1, 1, .op = &ipu_op_reduce_max},
    {"Hardmax", convert_hardmax, 1, 1, .attributes = "axis"},
    {"LogCumSumExp", convert_cumulative, 1, 1, "axis", .op = &ipu_op_cum_log_sum_exp},
    {"LogSoftmax", convert_softmax, 1, 1, "axis", .op = &ipu_op_log_softmax},
    {"Softmax", convert_softmax, 1, 1, "axis", .op = &ipu_op_softmax},
    {"TopK", convert_top_k, 1, 2, "axis k largest sorted", .static_inputs = IPU_ONNX_BIT(1)},
    {0},
};
