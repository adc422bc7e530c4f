#include "engine/ops/backward.h"

static ipu_status *shape(const ipu_node *n, ipu_type *out_type) {
    unsigned axes;
    IPU_TRY(ipu_axes_or_last(n, &axes));
    return ipu_shape_of_floats(n, out_type);
}

/* log(sum of powers). One power is exactly 1, and adding the rest to it would round small ones away. */
static ipu_value *log_of_total(ipu_graph *g, ipu_value *shifted, ipu_value *powers, unsigned axes) {
    ipu_value *is_largest = ipu_cast(g, ipu_with_scalar(g, IPU_EQUAL, shifted, 0), IPU_FLOAT32);
    ipu_value *ties = ipu_plus(g, ipu_reduce(g, IPU_REDUCE_SUM, is_largest, axes, 1), -1);
    ipu_value *rest = ipu_reduce(g, IPU_REDUCE_SUM, ipu_sub(g, powers, is_largest), axes, 1);
    return ipu_unary(g, IPU_LOG1P, ipu_add(g, ties, rest));
}

static ipu_value *expand(ipu_graph *g, const ipu_node *n) {
    unsigned axes;
    if (!ipu_succeeds(g, ipu_axes_or_last(n, &axes)))
        return NULL;
    /* With the largest at zero, no power overflows. */
    ipu_value *largest = ipu_reduce(g, IPU_REDUCE_MAX, n->in[0], axes, 1);
    ipu_value *shifted = ipu_sub(g, ipu_widen(g, n->in[0]), ipu_widen(g, largest));
    ipu_value *powers = ipu_unary(g, IPU_EXP, shifted);
    if (n->op == &ipu_op_log_softmax)
        return ipu_as_result(g, n, ipu_sub(g, shifted, log_of_total(g, shifted, powers, axes)));
    return ipu_as_result(g, n, ipu_div(g, powers, ipu_reduce(g, IPU_REDUCE_SUM, powers, axes, 1)));
}

static void grad(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    unsigned axes;
    if (!ipu_succeeds(g, ipu_axes_or_last(n, &axes)))
        return;
    ipu_value *dy = ipu_widen(g, b->dy[0]);
    ipu_value *y = ipu_recall_wide(b, n->out[0]);
    ipu_value *dx;
    if (n->op == &ipu_op_log_softmax)
        dx = ipu_sub(g, dy, ipu_mul(g, ipu_unary(g, IPU_EXP, y), ipu_reduce(g, IPU_REDUCE_SUM, dy, axes, 1)));
    else
        dx = ipu_mul(g, y, ipu_sub(g, dy, ipu_reduce(g, IPU_REDUCE_SUM, ipu_mul(g, dy, y), axes, 1)));
    out_dx[0] = ipu_as_result(g, n, dx);
}

const ipu_op ipu_op_softmax = IPU_DIFFERENTIABLE("softmax", 1, 1, "axes", shape, expand, grad);
const ipu_op ipu_op_log_softmax = IPU_DIFFERENTIABLE("log_softmax", 1, 1, "axes", shape, expand, grad);
