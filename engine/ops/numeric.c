/* Small elementwise ops that have no opcode of their own. */
#include "engine/ops/backward.h"

#include <math.h>

static ipu_value *clip(ipu_graph *g, const ipu_node *n) {
    return ipu_binary(g, IPU_MINIMUM, ipu_binary(g, IPU_MAXIMUM, n->in[0], n->in[1]), n->in[2]);
}

/* An input that equals a bound keeps its gradient, unless the op is strict. */
static void clip_gradient(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    ipu_value *x = ipu_recall(b, n->in[0]);
    ipu_value *low = ipu_recall(b, n->in[1]);
    ipu_value *high = ipu_recall(b, n->in[2]);
    bool is_strict = ipu_node_int(n, "strict", 0);
    ipu_opcode outside = is_strict ? IPU_LESS_EQUAL : IPU_LESS;
    for (size_t i = 0; i < 3; i++) {
        ipu_value *is_capped = ipu_binary(g, outside, high, ipu_binary(g, IPU_MAXIMUM, x, low));
        ipu_value *is_larger = i == 0 ? ipu_binary(g, is_strict ? IPU_LESS : IPU_LESS_EQUAL, low, x)
                                      : ipu_binary(g, outside, x, low);
        ipu_value *wins =
            i == 2 ? is_capped : ipu_binary(g, IPU_AND, is_larger, ipu_unary(g, IPU_NOT, is_capped));
        out_dx[i] = ipu_sum_like(g, ipu_masked(g, wins, b->dy[0]), n->in[i]);
    }
}

static ipu_value *reciprocal(ipu_graph *g, const ipu_node *n) {
    return ipu_inverse(g, n->in[0]);
}

static ipu_value *mod(ipu_graph *g, const ipu_node *n) {
    ipu_value *divisor = n->in[1];
    ipu_value *rest = ipu_binary(g, IPU_FMOD, n->in[0], divisor);
    ipu_value *wrong_sign = ipu_binary(g, IPU_XOR, ipu_is_negative(g, rest), ipu_is_negative(g, divisor));
    ipu_value *y = ipu_where(g, wrong_sign, ipu_add(g, rest, divisor), rest);
    /* Even a zero has the divisor's sign. */
    ipu_value *zero = ipu_times(g, ipu_unary(g, IPU_SIGN, divisor), 0);
    return ipu_where(g, ipu_with_scalar(g, IPU_EQUAL, rest, 0), zero, y);
}

static void mod_gradient(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    ipu_value *x = ipu_recall_wide(b, n->in[0]);
    ipu_value *divisor = ipu_recall_wide(b, n->in[1]);
    ipu_value *rest = ipu_emit(g, n->op, IPU_INPUTS(x, divisor), IPU_NO_ATTRS);
    ipu_value *slope = ipu_div(g, ipu_sub(g, rest, x), divisor);
    out_dx[0] = ipu_sum_like(g, b->dy[0], n->in[0]);
    out_dx[1] = ipu_sum_like(g, ipu_mul(g, ipu_widen(g, b->dy[0]), slope), n->in[1]);
}

/* Not the floor of x + 0.5, since that sum is rounded too. */
static ipu_value *round_away(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_widen(g, n->in[0]);
    ipu_value *nearest = ipu_unary(g, IPU_ROUND, x);
    ipu_value *is_tie = ipu_with_scalar(g, IPU_EQUAL, ipu_unary(g, IPU_ABS, ipu_sub(g, x, nearest)), 0.5);
    ipu_value *outer = ipu_add(g, x, ipu_times(g, ipu_unary(g, IPU_SIGN, x), 0.5));
    return ipu_as_result(g, n, ipu_where(g, is_tie, outer, nearest));
}

static ipu_value *toward_zero(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = n->in[0];
    return ipu_where(g, ipu_is_negative(g, x), ipu_unary(g, IPU_CEIL, x), ipu_unary(g, IPU_FLOOR, x));
}

/* Not the floor of the quotient, which may have been rounded up to a whole number. */
static ipu_value *floor_div(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_widen(g, n->in[0]);
    ipu_value *divisor = ipu_widen(g, n->in[1]);
    ipu_value *rest = ipu_binary(g, IPU_FMOD, x, divisor);
    ipu_value *wrong_sign = ipu_binary(g, IPU_XOR, ipu_is_negative(g, rest), ipu_is_negative(g, divisor));
    ipu_value *is_over = ipu_binary(g, IPU_AND, wrong_sign, ipu_differs(g, rest, ipu_scalar(g, x, 0)));
    ipu_value *y = ipu_div(g, ipu_sub(g, x, rest), divisor);
    y = ipu_where(g, is_over, ipu_with_scalar(g, IPU_SUB, y, 1), y);
    if (!ipu_dtype_is_float(n->in[0]->type.dtype))
        return y;
    ipu_value *is_by_zero = ipu_with_scalar(g, IPU_EQUAL, divisor, 0);
    return ipu_as_result(g, n, ipu_where(g, is_by_zero, ipu_div(g, x, divisor), ipu_unary(g, IPU_ROUND, y)));
}

/* x - y, but 0 for equal infinities. */
static ipu_value *gap(ipu_graph *g, ipu_value *x, ipu_value *y) {
    return ipu_masked(g, ipu_differs(g, x, y), ipu_sub(g, x, y));
}

static ipu_value *log_add_exp(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_widen(g, n->in[0]);
    ipu_value *y = ipu_widen(g, n->in[1]);
    ipu_value *ratio = ipu_unary(g, IPU_EXP, ipu_unary(g, IPU_NEG, ipu_unary(g, IPU_ABS, gap(g, x, y))));
    return ipu_as_result(g, n, ipu_add(g, ipu_binary(g, IPU_MAXIMUM, x, y), ipu_unary(g, IPU_LOG1P, ratio)));
}

static void log_add_exp_gradient(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    for (size_t i = 0; i < 2; i++) {
        ipu_value *lead = gap(g, ipu_recall_wide(b, n->in[i]), ipu_recall_wide(b, n->in[1 - i]));
        ipu_value *dx = ipu_mul(g, ipu_widen(g, b->dy[0]), ipu_unary(g, IPU_SIGMOID, lead));
        out_dx[i] = ipu_sum_like(g, dx, n->in[i]);
    }
}

static ipu_status *test_shape(const ipu_node *n, ipu_type *out_type) {
    IPU_TRY(ipu_shape_of_floats(n, out_type));
    out_type->dtype = IPU_BOOL;
    return NULL;
}

static ipu_value *is_nan(ipu_graph *g, const ipu_node *n) {
    return ipu_differs(g, n->in[0], n->in[0]);
}

static ipu_value *is_inf(ipu_graph *g, const ipu_node *n) {
    return ipu_with_scalar(g, IPU_EQUAL, ipu_unary(g, IPU_ABS, n->in[0]), INFINITY);
}

const ipu_op ipu_op_clip =
    IPU_DIFFERENTIABLE("clip", 3, 3, "strict", ipu_shape_of_numbers, clip, clip_gradient);
const ipu_op ipu_op_reciprocal = IPU_COMPOSITE("reciprocal", 1, 1, NULL, ipu_shape_of_floats, reciprocal);
const ipu_op ipu_op_mod = IPU_DIFFERENTIABLE("mod", 2, 2, NULL, ipu_shape_of_numbers, mod, mod_gradient);
const ipu_op ipu_op_round_away =
    IPU_DIFFERENTIABLE("round_away", 1, 1, NULL, ipu_shape_of_floats, round_away, ipu_no_gradient);
const ipu_op ipu_op_is_nan = IPU_COMPOSITE("is_nan", 1, 1, NULL, test_shape, is_nan);
const ipu_op ipu_op_is_inf = IPU_COMPOSITE("is_inf", 1, 1, NULL, test_shape, is_inf);
const ipu_op ipu_op_trunc =
    IPU_DIFFERENTIABLE("trunc", 1, 1, NULL, ipu_shape_of_floats, toward_zero, ipu_no_gradient);
const ipu_op ipu_op_floor_div =
    IPU_DIFFERENTIABLE("floor_div", 2, 2, NULL, ipu_shape_of_numbers, floor_div, ipu_no_gradient);
const ipu_op ipu_op_log_add_exp =
    IPU_DIFFERENTIABLE("log_add_exp", 2, 2, NULL, ipu_shape_of_floats, log_add_exp, log_add_exp_gradient);
