/* Reductions, and the positions of extremes. */
#include "engine/ops/backward.h"

#include <math.h>

static void reduce_type(const ipu_node *n, unsigned axes, ipu_type *out_type) {
    const ipu_type *type = &n->in[0]->type;
    bool keeps_axes = ipu_node_int(n, "keepdims", 0);
    *out_type = (ipu_type){.dtype = type->dtype};
    for (int axis = 0; axis < type->rank; axis++)
        if (!(axes >> axis & 1))
            out_type->dims[out_type->rank++] = type->dims[axis];
        else if (keeps_axes)
            out_type->dims[out_type->rank++] = 1;
}

static ipu_status *shape(const ipu_node *n, ipu_type *out_type) {
    IPU_TRY(ipu_refuse_float8(n->in[0]));
    if (n->op != &ipu_op_reduce_max && n->op != &ipu_op_reduce_min)
        IPU_TRY(ipu_expect_number(n->in[0]));
    unsigned axes;
    IPU_TRY(ipu_node_axes(n, n->in[0]->type.rank, &axes));
    reduce_type(n, axes, out_type);
    return NULL;
}

static unsigned axes_of(ipu_graph *g, const ipu_node *n) {
    unsigned axes = 0;
    ipu_succeeds(g, ipu_node_axes(n, n->in[0]->type.rank, &axes));
    return axes;
}

static ipu_value *reduce(ipu_graph *g, const ipu_node *n, ipu_reduction reduction, ipu_value *x) {
    unsigned axes = axes_of(g, n);
    return axes ? ipu_reduce(g, reduction, x, axes, 1) : x;
}

static ipu_value *reduce_sum(ipu_graph *g, const ipu_node *n) {
    return ipu_as_result(g, n, reduce(g, n, IPU_REDUCE_SUM, n->in[0]));
}

static ipu_value *reduce_prod(ipu_graph *g, const ipu_node *n) {
    return ipu_as_result(g, n, reduce(g, n, IPU_REDUCE_PROD, n->in[0]));
}

static ipu_value *reduce_max(ipu_graph *g, const ipu_node *n) {
    return ipu_as_result(g, n, reduce(g, n, IPU_REDUCE_MAX, n->in[0]));
}

static ipu_value *reduce_min(ipu_graph *g, const ipu_node *n) {
    return ipu_as_result(g, n, reduce(g, n, IPU_REDUCE_MIN, n->in[0]));
}

static ipu_value *reduce_mean(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = n->in[0];
    if (ipu_dtype_is_float(x->type.dtype))
        return ipu_as_result(g, n, ipu_mean(g, x, axes_of(g, n)));
    ipu_value *wide = ipu_dtype_bytes(x->type.dtype) < 4 ? ipu_cast(g, x, IPU_INT32) : x;
    double count = (double)ipu_elems_along(&x->type, axes_of(g, n));
    return ipu_as_result(g, n, ipu_with_scalar(g, IPU_DIV, reduce(g, n, IPU_REDUCE_SUM, wide), count));
}

static ipu_value *reduce_l1(ipu_graph *g, const ipu_node *n) {
    return ipu_as_result(g, n, reduce(g, n, IPU_REDUCE_SUM, ipu_unary(g, IPU_ABS, n->in[0])));
}

static ipu_value *reduce_sum_square(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_widen(g, n->in[0]);
    return ipu_as_result(g, n, reduce(g, n, IPU_REDUCE_SUM, ipu_mul(g, x, x)));
}

static ipu_value *reduce_l2(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_cast(g, n->in[0], IPU_FLOAT32);
    return ipu_as_result(g, n, ipu_unary(g, IPU_SQRT, reduce(g, n, IPU_REDUCE_SUM, ipu_mul(g, x, x))));
}

static ipu_value *reduce_log_sum(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_cast(g, n->in[0], IPU_FLOAT32);
    return ipu_as_result(g, n, ipu_unary(g, IPU_LOG, reduce(g, n, IPU_REDUCE_SUM, x)));
}

static ipu_value *reduce_log_sum_exp(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_cast(g, n->in[0], IPU_FLOAT32);
    /* Shifting by the largest avoids overflow, but an infinite shift would give NaN. */
    ipu_value *largest = reduce(g, n, IPU_REDUCE_MAX, x);
    ipu_value *is_finite = ipu_with_scalar(g, IPU_LESS, ipu_unary(g, IPU_ABS, largest), INFINITY);
    ipu_value *shift = ipu_where(g, is_finite, largest, ipu_scalar(g, x, 0));
    ipu_value *total = reduce(g, n, IPU_REDUCE_SUM, ipu_unary(g, IPU_EXP, ipu_sub(g, x, shift)));
    return ipu_as_result(g, n, ipu_add(g, ipu_unary(g, IPU_LOG, total), shift));
}

/* The result's gradient, with the reduced axes put back. */
static ipu_value *unreduced_gradient(const ipu_backward *b, const ipu_node *n) {
    ipu_type type = n->in[0]->type;
    unsigned axes = axes_of(b->graph, n);
    for (int axis = 0; axis < type.rank; axis++)
        if (axes >> axis & 1)
            type.dims[axis] = 1;
    return ipu_cast(b->graph, ipu_reshape(b->graph, b->dy[0], type.rank, type.dims), IPU_FLOAT32);
}

/* The chain rule would divide by zero where the norm is zero. */
static void l2_gradient(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    ipu_value *x = ipu_cast(g, ipu_recall(b, n->in[0]), IPU_FLOAT32);
    ipu_value *norm = ipu_unary(g, IPU_SQRT, reduce(g, n, IPU_REDUCE_SUM, ipu_mul(g, x, x)));
    ipu_value *gain = ipu_masked(g, ipu_differs(g, norm, ipu_scalar(g, norm, 0)),
                                 ipu_div(g, unreduced_gradient(b, n), norm));
    out_dx[0] = ipu_sum_like(g, ipu_mul(g, x, gain), n->in[0]);
}

static void log_sum_exp_gradient(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    ipu_value *x = ipu_cast(g, ipu_recall(b, n->in[0]), IPU_FLOAT32);
    ipu_value *powers = ipu_unary(g, IPU_EXP, ipu_sub(g, x, reduce(g, n, IPU_REDUCE_MAX, x)));
    ipu_value *gain = ipu_div(g, unreduced_gradient(b, n), reduce(g, n, IPU_REDUCE_SUM, powers));
    out_dx[0] = ipu_sum_like(g, ipu_mul(g, powers, gain), n->in[0]);
}

static ipu_status *position_shape(const ipu_node *n, ipu_type *out_type) {
    int axis;
    IPU_TRY(ipu_refuse_float8(n->in[0]));
    IPU_TRY(ipu_formula_axis(n, n->in[0]->type.rank, -1, &axis));
    if (n->in[0]->type.dims[axis] == 0)
        return ipu_error(IPU_INVALID, "axis %d of %s is empty", axis, ipu_value_label(n->in[0]).chars);
    reduce_type(n, 1U << axis, out_type);
    out_type->dtype = IPU_INT32;
    return NULL;
}

static ipu_value *extreme_of(ipu_graph *g, const ipu_node *n) {
    bool is_max = n->op == &ipu_op_argmax || n->op == &ipu_op_find_max;
    return ipu_reduce(g, is_max ? IPU_REDUCE_MAX : IPU_REDUCE_MIN, n->in[0], 1U << ipu_axis_or_last(g, n), 1);
}

static ipu_value *position_of(ipu_graph *g, const ipu_node *n, ipu_value *extreme) {
    ipu_value *x = n->in[0];
    int axis = ipu_axis_or_last(g, n);
    ipu_value *wins = ipu_binary(g, IPU_EQUAL, x, extreme);
    if (ipu_dtype_is_float(x->type.dtype)) /* NaN wins, as in NumPy */
        wins = ipu_binary(g, IPU_OR, wins, ipu_differs(g, x, x));
    bool last = ipu_node_int(n, "last", 0);
    ipu_value *places = ipu_positions(g, &x->type, axis);
    places = ipu_where(g, wins, places, ipu_scalar(g, places, last ? 0 : INT32_MAX));
    places = ipu_reduce(g, last ? IPU_REDUCE_MAX : IPU_REDUCE_MIN, places, 1U << axis, 1);
    return ipu_reshape_like(g, places, n->out[0]);
}

static ipu_value *position(ipu_graph *g, const ipu_node *n) {
    return position_of(g, n, extreme_of(g, n));
}

static ipu_status *find_shape(const ipu_node *n, ipu_type *out_types) {
    IPU_TRY(position_shape(n, &out_types[1]));
    out_types[0] = out_types[1];
    out_types[0].dtype = n->in[0]->type.dtype;
    return NULL;
}

static void find(ipu_graph *g, const ipu_node *n, ipu_value **out_results) {
    ipu_value *extreme = extreme_of(g, n);
    out_results[0] = ipu_as_result(g, n, extreme);
    out_results[1] = position_of(g, n, extreme);
}

static void find_gradient(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    if (!b->dy[0])
        return;
    int axis = ipu_axis_or_last(g, n);
    ipu_type kept = n->in[0]->type;
    kept.dims[axis] = 1;
    ipu_value *winner = ipu_reshape(g, ipu_recall(b, n->out[1]), kept.rank, kept.dims);
    ipu_value *wins = ipu_binary(g, IPU_EQUAL, ipu_positions(g, &n->in[0]->type, axis), winner);
    out_dx[0] = ipu_masked(g, wins, ipu_reshape(g, b->dy[0], kept.rank, kept.dims));
}

#define FIND(op_name)                                                                                        \
    {                                                                                                        \
        .name = (op_name), .min_inputs = 1, .max_inputs = 1, .attrs = "axis keepdims",                       \
        .count_outputs = ipu_two_outputs, .shape = find_shape, .expand_all = find, .grad = find_gradient     \
    }

const ipu_op ipu_op_reduce_sum = IPU_COMPOSITE("reduce_sum", 1, 1, "axes keepdims", shape, reduce_sum);
const ipu_op ipu_op_reduce_prod = IPU_COMPOSITE("reduce_prod", 1, 1, "axes keepdims", shape, reduce_prod);
const ipu_op ipu_op_reduce_max = IPU_COMPOSITE("reduce_max", 1, 1, "axes keepdims", shape, reduce_max);
const ipu_op ipu_op_reduce_min = IPU_COMPOSITE("reduce_min", 1, 1, "axes keepdims", shape, reduce_min);
const ipu_op ipu_op_reduce_mean = IPU_COMPOSITE("reduce_mean", 1, 1, "axes keepdims", shape, reduce_mean);
const ipu_op ipu_op_reduce_l1 = IPU_COMPOSITE("reduce_l1", 1, 1, "axes keepdims", shape, reduce_l1);
const ipu_op ipu_op_reduce_l2 =
    IPU_DIFFERENTIABLE("reduce_l2", 1, 1, "axes keepdims", shape, reduce_l2, l2_gradient);
const ipu_op ipu_op_reduce_sum_square =
    IPU_COMPOSITE("reduce_sum_square", 1, 1, "axes keepdims", shape, reduce_sum_square);
const ipu_op ipu_op_reduce_log_sum =
    IPU_COMPOSITE("reduce_log_sum", 1, 1, "axes keepdims", shape, reduce_log_sum);
const ipu_op ipu_op_reduce_log_sum_exp = IPU_DIFFERENTIABLE("reduce_log_sum_exp", 1, 1, "axes keepdims",
                                                            shape, reduce_log_sum_exp, log_sum_exp_gradient);
const ipu_op ipu_op_argmax =
    IPU_DIFFERENTIABLE("argmax", 1, 1, "axis keepdims last", position_shape, position, ipu_no_gradient);
const ipu_op ipu_op_argmin =
    IPU_DIFFERENTIABLE("argmin", 1, 1, "axis keepdims last", position_shape, position, ipu_no_gradient);
const ipu_op ipu_op_find_max = FIND("find_max");
const ipu_op ipu_op_find_min = FIND("find_min");
