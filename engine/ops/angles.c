/* The angle of a point. */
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

const ipu_op ipu_op_atan2 =
    IPU_DIFFERENTIABLE("atan2", 2, 2, NULL, ipu_shape_of_floats, angle, angle_gradient);
