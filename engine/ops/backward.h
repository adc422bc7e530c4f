/* What an op's gradient rule works with. */
#ifndef IPU_ENGINE_OPS_BACKWARD_H
#define IPU_ENGINE_OPS_BACKWARD_H

#include "engine/ir/op.h"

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

#endif
