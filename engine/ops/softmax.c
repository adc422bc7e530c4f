#include "engine/ops/formula.h"

static ipu_status *shape(const ipu_node *n, ipu_type *out_type) {
    unsigned axes;
    IPU_TRY(ipu_axes_or_last(n, &axes));
    return ipu_shape_of_floats(n, out_type);
}

static ipu_value *expand(ipu_graph *g, const ipu_node *n) {
    unsigned axes;
    if (!ipu_succeeds(g, ipu_axes_or_last(n, &axes)))
        return NULL;
    /* With the largest at zero, no power overflows. */
    ipu_value *largest = ipu_reduce(g, IPU_REDUCE_MAX, n->in[0], axes, 1);
    ipu_value *shifted = ipu_sub(g, ipu_widen(g, n->in[0]), ipu_widen(g, largest));
    ipu_value *powers = ipu_unary(g, IPU_EXP, shifted);
    ipu_value *total = ipu_reduce(g, IPU_REDUCE_SUM, powers, axes, 1);
    if (n->op == &ipu_op_log_softmax)
        return ipu_as_result(g, n, ipu_sub(g, shifted, ipu_unary(g, IPU_LOG, total)));
    return ipu_as_result(g, n, ipu_div(g, powers, total));
}

const ipu_op ipu_op_softmax = IPU_COMPOSITE("softmax", 1, 1, "axes", shape, expand);
const ipu_op ipu_op_log_softmax = IPU_COMPOSITE("log_softmax", 1, 1, "axes", shape, expand);
