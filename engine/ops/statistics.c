/* Variances, and norms of any order. */
#include "engine/ops/backward.h"
#include "engine/ops/storage.h"

#include <math.h>

static ipu_status *shape(const ipu_node *n, ipu_type *out_type) {
    IPU_TRY(ipu_expect_float(n->in[0]));
    return ipu_op_reduce_sum.shape(n, out_type);
}

static ipu_value *total(ipu_graph *g, ipu_value *x, unsigned axes) {
    return axes ? ipu_reduce(g, IPU_REDUCE_SUM, x, axes, 1) : x;
}

static ipu_value *reduced_by(ipu_graph *g, const ipu_op *op, ipu_value *x, const ipu_node *n) {
    const ipu_attr *axes = ipu_node_attr(n, "axes");
    return ipu_emit(g, op, IPU_INPUTS(x), axes ? 1 : 0, axes);
}

/* x^exponent, with a gradient of 0 where x is 0, in place of an infinite one. */
static ipu_value *guarded_power(ipu_graph *g, ipu_value *x, double exponent) {
    ipu_value *is_zero = ipu_with_scalar(g, IPU_EQUAL, x, 0);
    ipu_value *base = ipu_where(g, is_zero, ipu_scalar(g, x, 1), x);
    ipu_value *y =
        exponent == 0.5 ? ipu_unary(g, IPU_SQRT, base) : ipu_with_scalar(g, IPU_POW, base, exponent);
    return ipu_where(g, is_zero, ipu_scalar(g, x, pow(0, exponent)), y);
}

static ipu_value *spread(ipu_graph *g, const ipu_node *n) {
    unsigned axes;
    if (!ipu_succeeds(g, ipu_node_axes(n, n->in[0]->type.rank, &axes)))
        return NULL;
    ipu_value *x = ipu_widen(g, n->in[0]);
    /* The deviations sum to 0, so nothing would flow through the mean. */
    ipu_value *mean = ipu_emit(g, &ipu_op_detach, IPU_INPUTS(ipu_mean(g, x, axes)), IPU_NO_ATTRS);
    ipu_value *deviations = ipu_sub(g, x, mean);
    double freedom = (double)ipu_elems_along(&n->in[0]->type, axes) - ipu_node_real(n, "correction", 0);
    ipu_value *y =
        ipu_with_scalar(g, IPU_DIV, total(g, ipu_mul(g, deviations, deviations), axes), fmax(freedom, 0));
    return ipu_as_result(g, n, n->op == &ipu_op_reduce_deviation ? guarded_power(g, y, 0.5) : y);
}

static ipu_value *norm(ipu_graph *g, const ipu_node *n) {
    double p = ipu_node_real(n, "p", 2);
    if (p == 1 || p == 2)
        return ipu_as_result(g, n,
                             reduced_by(g, p == 1 ? &ipu_op_reduce_l1 : &ipu_op_reduce_l2, n->in[0], n));
    ipu_value *size = ipu_unary(g, IPU_ABS, ipu_widen(g, n->in[0]));
    if (isinf(p))
        return ipu_as_result(g, n, reduced_by(g, p > 0 ? &ipu_op_reduce_max : &ipu_op_reduce_min, size, n));
    ipu_value *terms =
        p == 0 ? ipu_cast(g, ipu_cast(g, size, IPU_BOOL), IPU_FLOAT32) : guarded_power(g, size, p);
    ipu_value *sum = reduced_by(g, &ipu_op_reduce_sum, terms, n);
    return ipu_as_result(g, n, p == 0 ? sum : guarded_power(g, sum, 1 / p));
}

const ipu_op ipu_op_reduce_variance =
    IPU_COMPOSITE("reduce_variance", 1, 1, "axes keepdims correction", shape, spread);
const ipu_op ipu_op_reduce_deviation =
    IPU_COMPOSITE("reduce_deviation", 1, 1, "axes keepdims correction", shape, spread);
const ipu_op ipu_op_reduce_norm = IPU_COMPOSITE("reduce_norm", 1, 1, "axes keepdims p", shape, norm);
