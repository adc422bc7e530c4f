/* What an op's gradient rule works with. */
#ifndef IPU_ENGINE_OPS_BACKWARD_H
#define IPU_ENGINE_OPS_BACKWARD_H

#include "engine/ops/formula.h"

struct ipu_backward {
    ipu_graph *graph;      /* where the rule appends its ops */
    ipu_value *const *dy;  /* for each result of the node; NULL where none reaches it, but never all */
    const bool *is_wanted; /* for each input of the node */
    ipu_value *(*recall)(void *context, const ipu_value *forward);
    void *context;
};

/* An input or a result of the node, as a value of the backward graph. It must be kept from the forward pass
 * until then, so recall only what the wanted gradients need. */
static inline ipu_value *ipu_recall(const ipu_backward *b, const ipu_value *forward) {
    return b->recall(b->context, forward);
}

/* IPU_COMPOSITE, with a gradient rule of its own. */
#define IPU_DIFFERENTIABLE(op_name, fewest_inputs, most_inputs, attributes, shape_rule, expansion, rule)     \
    {                                                                                                        \
        .name = (op_name), .min_inputs = (fewest_inputs), .max_inputs = (most_inputs),                       \
        .attrs = (attributes), .shape = (shape_rule), .expand = (expansion), .grad = (rule)                  \
    }

/* The rule of an op through which no gradient flows. Nothing is kept for what comes before it. */
void ipu_no_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx);
/* The rule of all ipu_elementwise_ops. */
void ipu_elementwise_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx);

/* Steps that rules share. They accept NULL, as ipu_emit does. */

/* ipu_recall, then ipu_widen. */
ipu_value *ipu_recall_wide(const ipu_backward *b, const ipu_value *forward);
/* The gradient of an operand `x` that was broadcast or widened: `dy`, summed and cast to the type of x. */
ipu_value *ipu_sum_like(ipu_graph *g, ipu_value *dy, const ipu_value *x);
ipu_value *ipu_reshape_like(ipu_graph *g, ipu_value *dy, const ipu_value *x);
/* `dy` where `passes`, and 0 elsewhere. */
ipu_value *ipu_masked(ipu_graph *g, ipu_value *passes, ipu_value *dy);
/* The opposite of ipu_slice: zeros of this extent, with `dy` at start, start + step... */
ipu_value *ipu_unslice(ipu_graph *g, ipu_value *dy, int axis, int64_t start, int64_t step, int64_t extent);

/* Rules that have files of their own. */
void ipu_matmul_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx);
void ipu_pool_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx);
/* Of the norms that take statistics of their input, with ipu_norm_mean. */
void ipu_norm_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx);
void ipu_conv_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx);
void ipu_conv_transpose_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx);

#endif
