/* The angle and the distance of a point, and the signs of zeros. */
#include "engine/ops/backward.h"

#include <math.h>

/* True for -0 too. */
static ipu_value *has_minus_sign(ipu_graph *g, ipu_value *x) {
    return ipu_is_negative(g, ipu_add(g, x, ipu_inverse(g, x)));
}

static ipu_value *angle(ipu_graph *g, const ipu_node *n) {
    ipu_value *y = ipu_widen(g, n->in[0]);
    ipu_value *x = ipu_widen(g, n->in[1]);
    /* Two zeros, or two infinities, have no quotient. */
    ipu_value *is_diagonal = ipu_binary(g, IPU_EQUAL, ipu_unary(g, IPU_ABS, y), ipu_unary(g, IPU_ABS, x));
    ipu_value *signs = ipu_mul(g, ipu_unary(g, IPU_SIGN, y), ipu_unary(g, IPU_SIGN, x));
    ipu_value *acute = ipu_unary(g, IPU_ATAN, ipu_where(g, is_diagonal, signs, ipu_div(g, y, x)));
    ipu_value *turn = ipu_where(g, has_minus_sign(g, y), ipu_scalar(g, y, -M_PI), ipu_scalar(g, y, M_PI));
    return ipu_as_result(g, n, ipu_where(g, has_minus_sign(g, x), ipu_add(g, acute, turn), acute));
}

static void angle_gradient(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    ipu_value *y = ipu_recall_wide(b, n->in[0]);
    ipu_value *x = ipu_recall_wide(b, n->in[1]);
    ipu_value *square = ipu_add(g, ipu_mul(g, x, x), ipu_mul(g, y, y));
    /* As in PyTorch, the origin gets 0. */
    ipu_value *share = ipu_masked(g, ipu_differs(g, square, ipu_scalar(g, x, 0)),
                                  ipu_div(g, ipu_widen(g, b->dy[0]), square));
    if (b->is_wanted[0])
        out_dx[0] = ipu_sum_like(g, ipu_mul(g, share, x), n->in[0]);
    if (b->is_wanted[1])
        out_dx[1] = ipu_sum_like(g, ipu_mul(g, share, ipu_unary(g, IPU_NEG, y)), n->in[1]);
}

/* In units of the longer side, so that no square overflows. */
static ipu_value *distance(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_unary(g, IPU_ABS, ipu_widen(g, n->in[0]));
    ipu_value *y = ipu_unary(g, IPU_ABS, ipu_widen(g, n->in[1]));
    ipu_value *longer = ipu_binary(g, IPU_MAXIMUM, x, y);
    ipu_value *ratio = ipu_where(g, ipu_binary(g, IPU_EQUAL, x, y), ipu_scalar(g, x, 1),
                                 ipu_div(g, ipu_binary(g, IPU_MINIMUM, x, y), longer));
    return ipu_as_result(
        g, n, ipu_mul(g, longer, ipu_unary(g, IPU_SQRT, ipu_plus(g, ipu_mul(g, ratio, ratio), 1))));
}

static void distance_gradient(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    for (size_t i = 0; i < 2; i++) {
        if (!b->is_wanted[i])
            continue;
        ipu_value *slope = ipu_div(g, ipu_recall_wide(b, n->in[i]), ipu_recall_wide(b, n->out[0]));
        out_dx[i] = ipu_sum_like(g, ipu_mul(g, ipu_widen(g, b->dy[0]), slope), n->in[i]);
    }
}

static ipu_value *copy_sign(ipu_graph *g, const ipu_node *n) {
    ipu_value *size = ipu_unary(g, IPU_ABS, n->in[0]);
    return ipu_where(g, has_minus_sign(g, ipu_widen(g, n->in[1])), ipu_unary(g, IPU_NEG, size), size);
}

const ipu_op ipu_op_hypot =
    IPU_DIFFERENTIABLE("hypot", 2, 2, NULL, ipu_shape_of_floats, distance, distance_gradient);
const ipu_op ipu_op_copy_sign = IPU_COMPOSITE("copy_sign", 2, 2, NULL, ipu_shape_of_floats, copy_sign);
const ipu_op ipu_op_atan2 =
    IPU_DIFFERENTIABLE("atan2", 2, 2, NULL, ipu_shape_of_floats, angle, angle_gradient);
