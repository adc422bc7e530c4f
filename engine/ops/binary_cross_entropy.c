/* The cross entropy of each probability with its target. It and its gradient are finite at 0 and 1. */
#include "engine/ops/backward.h"

static ipu_value *floored(ipu_graph *g, ipu_value *logarithm) {
    return ipu_with_scalar(g, IPU_MAXIMUM, logarithm, -100);
}

static ipu_value *log_of(ipu_graph *g, ipu_value *p) {
    return floored(g, ipu_unary(g, IPU_LOG, p));
}

static ipu_value *log_of_complement(ipu_graph *g, ipu_value *p) {
    return floored(g, ipu_unary(g, IPU_LOG1P, ipu_unary(g, IPU_NEG, p)));
}

static ipu_value *expand(ipu_graph *g, const ipu_node *n) {
    ipu_value *p = ipu_widen(g, n->in[0]);
    ipu_value *target = ipu_widen(g, n->in[1]);
    ipu_value *misses = ipu_mul(g, ipu_plus(g, target, -1), log_of_complement(g, p));
    return ipu_as_result(g, n, ipu_sub(g, misses, ipu_mul(g, target, log_of(g, p))));
}

static void grad(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    ipu_value *dy = ipu_widen(g, b->dy[0]);
    ipu_value *p = ipu_recall_wide(b, n->in[0]);
    if (b->is_wanted[0]) {
        /* The floor of float32 is PyTorch's. That of float16 keeps the quotient in range. */
        double least = n->in[0]->type.dtype == IPU_FLOAT16 ? 6.104e-5 : 1e-12;
        ipu_value *spread = ipu_mul(g, p, ipu_plus(g, ipu_unary(g, IPU_NEG, p), 1));
        ipu_value *slope = ipu_div(g, ipu_sub(g, p, ipu_recall_wide(b, n->in[1])),
                                   ipu_with_scalar(g, IPU_MAXIMUM, spread, least));
        out_dx[0] = ipu_sum_like(g, ipu_mul(g, dy, slope), n->in[0]);
    }
    if (b->is_wanted[1]) {
        ipu_value *slope = ipu_sub(g, log_of_complement(g, p), log_of(g, p));
        out_dx[1] = ipu_sum_like(g, ipu_mul(g, dy, slope), n->in[1]);
    }
}

const ipu_op ipu_op_binary_cross_entropy =
    IPU_DIFFERENTIABLE("binary_cross_entropy", 2, 2, "", ipu_shape_of_floats, expand, grad);
