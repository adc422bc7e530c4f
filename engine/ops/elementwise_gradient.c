/* The gradients of the elementwise primitives. Each reads the result in place of the input where it can,
 * because the next op often keeps that anyway. */
#include "engine/ops/backward.h"

#include <math.h>

static ipu_value *square(ipu_graph *g, ipu_value *x) {
    return ipu_mul(g, x, x);
}

static ipu_value *one_minus(ipu_graph *g, ipu_value *x) {
    return ipu_sub(g, ipu_scalar(g, x, 1), x);
}

static ipu_value *negated(ipu_graph *g, ipu_value *x) {
    return ipu_unary(g, IPU_NEG, x);
}

/* 1 - x², without the cancellation near 1. */
static ipu_value *one_minus_square(ipu_graph *g, ipu_value *x) {
    return ipu_mul(g, one_minus(g, x), ipu_plus(g, x, 1));
}

static ipu_value *from_result(ipu_graph *g, ipu_opcode opcode, ipu_value *dy, ipu_value *y) {
    switch (opcode) {
    case IPU_SQRT:
        return ipu_div(g, dy, ipu_times(g, y, 2));
    case IPU_EXP:
        return ipu_mul(g, dy, y);
    case IPU_TANH:
        return ipu_mul(g, dy, one_minus_square(g, y));
    case IPU_SIGMOID:
        return ipu_mul(g, dy, ipu_mul(g, y, one_minus(g, y)));
    default: /* IPU_TAN */
        return ipu_mul(g, dy, ipu_plus(g, square(g, y), 1));
    }
}

static ipu_value *from_input(ipu_graph *g, ipu_opcode opcode, ipu_value *dy, ipu_value *x) {
    switch (opcode) {
    case IPU_ABS:
        return ipu_mul(g, dy, ipu_unary(g, IPU_SIGN, x));
    case IPU_EXPM1:
        return ipu_mul(g, dy, ipu_unary(g, IPU_EXP, x));
    case IPU_LOG:
        return ipu_div(g, dy, x);
    case IPU_LOG1P:
        return ipu_div(g, dy, ipu_plus(g, x, 1));
    case IPU_ERF:
        return ipu_mul(g, dy, ipu_times(g, ipu_unary(g, IPU_EXP, negated(g, square(g, x))), M_2_SQRTPI));
    case IPU_SIN:
        return ipu_mul(g, dy, ipu_unary(g, IPU_COS, x));
    case IPU_COS:
        return negated(g, ipu_mul(g, dy, ipu_unary(g, IPU_SIN, x)));
    case IPU_ASIN:
        return ipu_div(g, dy, ipu_unary(g, IPU_SQRT, one_minus_square(g, x)));
    case IPU_ACOS:
        return negated(g, from_input(g, IPU_ASIN, dy, x));
    default: /* IPU_ATAN */
        return ipu_div(g, dy, ipu_plus(g, square(g, x), 1));
    }
}

static ipu_value *of_quotient(const ipu_backward *b, const ipu_node *n, size_t input) {
    ipu_graph *g = b->graph;
    ipu_value *divisor = ipu_recall(b, n->in[1]);
    ipu_value *share = ipu_div(g, b->dy[0], divisor);
    return input == 0 ? share : negated(g, ipu_mul(g, share, ipu_div(g, ipu_recall(b, n->in[0]), divisor)));
}

static ipu_value *of_divisor_of_remainder(const ipu_backward *b, const ipu_node *n) {
    ipu_graph *g = b->graph;
    ipu_value *x = ipu_recall_wide(b, n->in[0]);
    ipu_value *divisor = ipu_recall_wide(b, n->in[1]);
    ipu_value *times = ipu_div(g, ipu_sub(g, ipu_binary(g, IPU_FMOD, x, divisor), x), divisor);
    return ipu_mul(g, ipu_widen(g, b->dy[0]), times);
}

/* The masks keep 0 * infinity out, where the base is 0. */
static ipu_value *of_power(const ipu_backward *b, const ipu_node *n, size_t input) {
    ipu_graph *g = b->graph;
    if (input == 1 && !ipu_dtype_is_float(n->in[1]->type.dtype))
        return NULL;
    ipu_value *x = ipu_recall(b, n->in[0]);
    ipu_value *power = ipu_recall(b, n->in[1]);
    ipu_value *slope;
    if (input == 0)
        slope = ipu_mul(g, power, ipu_binary(g, IPU_POW, x, ipu_sub(g, power, ipu_scalar(g, x, 1))));
    else
        slope = ipu_mul(g, ipu_binary(g, IPU_POW, x, power), ipu_unary(g, IPU_LOG, x));
    ipu_value *is_flat = ipu_with_scalar(g, IPU_EQUAL, input == 0 ? power : x, 0);
    if (input == 1)
        is_flat = ipu_binary(g, IPU_AND, is_flat, ipu_binary(g, IPU_LESS_EQUAL, x, power));
    return ipu_where(g, is_flat, ipu_scalar(g, x, 0), ipu_mul(g, b->dy[0], slope));
}

/* Floats that tie get half each. */
static ipu_value *of_extreme(const ipu_backward *b, const ipu_node *n, size_t input) {
    ipu_graph *g = b->graph;
    ipu_value *own = ipu_recall(b, n->in[input]);
    ipu_value *other = ipu_recall(b, n->in[1 - input]);
    ipu_value *dy = b->dy[0];
    ipu_value *loses = n->op->opcode == IPU_MAXIMUM ? ipu_binary(g, IPU_LESS, own, other)
                                                    : ipu_binary(g, IPU_LESS, other, own);
    if (ipu_dtype_is_float(dy->type.dtype))
        dy = ipu_where(g, ipu_binary(g, IPU_EQUAL, own, other), ipu_times(g, dy, 0.5), dy);
    return ipu_where(g, loses, ipu_scalar(g, dy, 0), dy);
}

static ipu_value *of_choice(const ipu_backward *b, const ipu_node *n, size_t input) {
    ipu_value *zero = ipu_scalar(b->graph, b->dy[0], 0);
    return ipu_where(b->graph, ipu_recall(b, n->in[0]), input == 1 ? b->dy[0] : zero,
                     input == 1 ? zero : b->dy[0]);
}

/* It has the result's shape. */
static ipu_value *of_input(const ipu_backward *b, const ipu_node *n, size_t input) {
    ipu_graph *g = b->graph;
    ipu_value *dy = b->dy[0];
    ipu_opcode opcode = n->op->opcode;
    switch (opcode) {
    case IPU_CAST:
    case IPU_ADD:
        return dy;
    case IPU_NEG:
        return negated(g, dy);
    case IPU_SQRT:
    case IPU_EXP:
    case IPU_TANH:
    case IPU_SIGMOID:
    case IPU_TAN:
        return from_result(g, opcode, dy, ipu_recall(b, n->out[0]));
    case IPU_ABS:
    case IPU_EXPM1:
    case IPU_LOG:
    case IPU_LOG1P:
    case IPU_ERF:
    case IPU_SIN:
    case IPU_COS:
    case IPU_ASIN:
    case IPU_ACOS:
    case IPU_ATAN:
        return from_input(g, opcode, dy, ipu_recall(b, n->in[0]));
    case IPU_SUB:
        return input == 0 ? dy : negated(g, dy);
    case IPU_MUL:
        return ipu_mul(g, dy, ipu_recall(b, n->in[1 - input]));
    case IPU_DIV:
        return of_quotient(b, n, input);
    case IPU_FMOD:
        return input == 0 ? dy : of_divisor_of_remainder(b, n);
    case IPU_POW:
        return of_power(b, n, input);
    case IPU_MAXIMUM:
    case IPU_MINIMUM:
        return of_extreme(b, n, input);
    case IPU_WHERE:
        return of_choice(b, n, input);
    default:
        return NULL;
    }
}

void ipu_elementwise_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    for (size_t i = 0; i < node->input_count; i++)
        if (b->is_wanted[i])
            out_dx[i] = ipu_sum_like(b->graph, of_input(b, node, i), node->in[i]);
}
