/* Hyperbolic functions, in forms that keep their precision near zero and do not overflow early. */
#include "engine/ops/backward.h"

#include <math.h>

static ipu_value *magnitude(ipu_graph *g, const ipu_node *n) {
    return ipu_unary(g, IPU_ABS, ipu_widen(g, n->in[0]));
}

static ipu_value *with_sign_of_input(ipu_graph *g, const ipu_node *n, ipu_value *y) {
    return ipu_as_result(g, n, ipu_where(g, ipu_is_negative(g, n->in[0]), ipu_unary(g, IPU_NEG, y), y));
}

/* exp(a) / 2, which is finite a little beyond where exp(a) is. */
static ipu_value *half_exp(ipu_graph *g, ipu_value *a) {
    ipu_value *root = ipu_unary(g, IPU_EXP, ipu_times(g, a, 0.5));
    return ipu_mul(g, ipu_times(g, root, 0.5), root);
}

/* log(1 + excess), which is log(2a) for an `a` so large that `excess` may have overflowed. */
static ipu_value *log_of_sum(ipu_graph *g, ipu_value *a, ipu_value *excess) {
    return ipu_where(g, ipu_with_scalar(g, IPU_LESS, a, 1e9), ipu_unary(g, IPU_LOG1P, excess),
                     ipu_plus(g, ipu_unary(g, IPU_LOG, a), M_LN2));
}

static ipu_value *expand_sinh(ipu_graph *g, const ipu_node *n) {
    ipu_value *a = magnitude(g, n);
    ipu_value *shortfall = ipu_unary(g, IPU_NEG, ipu_unary(g, IPU_EXPM1, ipu_times(g, a, -2)));
    return with_sign_of_input(g, n, ipu_mul(g, half_exp(g, a), shortfall));
}

static ipu_value *expand_cosh(ipu_graph *g, const ipu_node *n) {
    ipu_value *rising = half_exp(g, magnitude(g, n));
    return ipu_as_result(g, n, ipu_add(g, rising, ipu_div(g, ipu_scalar(g, rising, 0.25), rising)));
}

static ipu_value *expand_asinh(ipu_graph *g, const ipu_node *n) {
    ipu_value *a = magnitude(g, n);
    ipu_value *square = ipu_mul(g, a, a);
    ipu_value *root = ipu_unary(g, IPU_SQRT, ipu_plus(g, square, 1));
    return with_sign_of_input(g, n,
                              log_of_sum(g, a, ipu_add(g, a, ipu_div(g, square, ipu_plus(g, root, 1)))));
}

static ipu_value *expand_acosh(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_widen(g, n->in[0]);
    ipu_value *above = ipu_plus(g, x, -1);
    ipu_value *root = ipu_mul(g, ipu_unary(g, IPU_SQRT, above), ipu_unary(g, IPU_SQRT, ipu_plus(g, x, 1)));
    return ipu_as_result(g, n, log_of_sum(g, x, ipu_add(g, above, root)));
}

static ipu_value *expand_atanh(ipu_graph *g, const ipu_node *n) {
    ipu_value *a = magnitude(g, n);
    ipu_value *excess = ipu_div(g, ipu_times(g, a, 2), ipu_sub(g, ipu_scalar(g, a, 1), a));
    return with_sign_of_input(g, n, ipu_times(g, ipu_unary(g, IPU_LOG1P, excess), 0.5));
}

static ipu_value *slope(ipu_graph *g, const ipu_op *op, ipu_value *x) {
    if (op == &ipu_op_sinh || op == &ipu_op_cosh)
        return ipu_emit(g, op == &ipu_op_sinh ? &ipu_op_cosh : &ipu_op_sinh, IPU_INPUTS(x), IPU_NO_ATTRS);
    if (op == &ipu_op_asinh)
        return ipu_inverse(g, ipu_unary(g, IPU_SQRT, ipu_plus(g, ipu_mul(g, x, x), 1)));
    ipu_value *square_less_one = ipu_mul(g, ipu_plus(g, x, -1), ipu_plus(g, x, 1));
    return ipu_inverse(g, ipu_unary(g, op == &ipu_op_acosh ? IPU_SQRT : IPU_NEG, square_less_one));
}

/* The expansions go through |x|, whose gradient at 0 is 0. */
static void grad(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    ipu_value *dx = ipu_mul(g, ipu_widen(g, b->dy[0]), slope(g, n->op, ipu_recall_wide(b, n->in[0])));
    out_dx[0] = ipu_as_result(g, n, dx);
}

const ipu_op ipu_op_sinh = IPU_DIFFERENTIABLE("sinh", 1, 1, NULL, ipu_shape_of_floats, expand_sinh, grad);
const ipu_op ipu_op_cosh = IPU_DIFFERENTIABLE("cosh", 1, 1, NULL, ipu_shape_of_floats, expand_cosh, grad);
const ipu_op ipu_op_asinh = IPU_DIFFERENTIABLE("asinh", 1, 1, NULL, ipu_shape_of_floats, expand_asinh, grad);
const ipu_op ipu_op_acosh = IPU_DIFFERENTIABLE("acosh", 1, 1, NULL, ipu_shape_of_floats, expand_acosh, grad);
const ipu_op ipu_op_atanh = IPU_DIFFERENTIABLE("atanh", 1, 1, NULL, ipu_shape_of_floats, expand_atanh, grad);
