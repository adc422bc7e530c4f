/* What the parts of reverse-mode differentiation share. Errors go to the module, and running out of scratch
 * memory becomes one, so `ipu_autodiff_failed` is the only check. */
#ifndef IPU_ENGINE_AUTODIFF_AUTODIFF_H
#define IPU_ENGINE_AUTODIFF_AUTODIFF_H

#include "engine/ir/edit.h"
#include "engine/ops/backward.h"
#include "engine/ops/storage.h"

#include <ipusim/gradient.h>

struct ipu_gradient {
    ipu_graph *forward, *backward;
    size_t input_count, output_count;
    ipu_value **inputs, **outputs;
    bool *is_gradient; /* for each input */
    bool *is_zero;     /* for each output */
    IPU_VECTOR(ipu_gradient *) inner;
};

/* One call of ipu_differentiate. */
typedef struct ipu_autodiff {
    ipu_module *module;
    ipu_arena scratch;
    size_t known_count;
    ipu_gradient *const *known;
    ipu_map gradients, reaches; /* by graph, and flags for its parameters and results */
    ipu_map origins;            /* from forward to backward */
    ipu_map isolated, replayed; /* sets of graphs, and of nodes */
} ipu_autodiff;

/* A graph that is being written. */
typedef struct ipu_draft {
    ipu_autodiff *autodiff;
    ipu_gradient *owner; /* which it is part of */
    ipu_graph *graph;
    IPU_VECTOR(ipu_value *) sources; /* for each parameter, the value of another graph that it stands for */
    ipu_map recalled, read;          /* from forward values to this graph's; what pruning found in use */
} ipu_draft;

/* One backward pass over a list of nodes: a forward graph's, or some that are in the draft itself. */
typedef struct ipu_chain {
    ipu_draft *draft;
    ipu_map active;    /* the values that depend on one whose gradient is wanted */
    ipu_map gradients; /* by value: the sum so far */
} ipu_chain;

/* Tables that are keyed by an address. */
static inline void *ipu_lookup(const ipu_map *map, const void *key) {
    return ipu_map_get(map, (const void *)&key, sizeof key);
}

static inline void ipu_record(ipu_autodiff *ad, ipu_map *map, const void *key, void *value) {
    ipu_map_put(&ad->scratch, map, (const void *)&key, sizeof key, value);
}

/* gradient.c */
bool ipu_autodiff_failed(ipu_autodiff *ad);
ipu_gradient *ipu_known_gradient(const ipu_autodiff *ad, const ipu_graph *graph);
/* True if only a known gradient may be used for the graph. */
bool ipu_is_opaque(const ipu_autodiff *ad, const ipu_graph *graph);
void ipu_isolate_once(ipu_autodiff *ad, ipu_graph *graph);
size_t ipu_index_of(size_t count, ipu_value *const *values, const ipu_value *value); /* `count` if absent */
/* Makes the value a result of its graph, unless it is a parameter or a result. */
void ipu_expose(ipu_value *value);

/* activity.c */
/* A key for the tables of ipu_autodiff. `results` may be NULL. */
void *ipu_graph_key(ipu_autodiff *ad, const ipu_graph *graph, const bool *parameters, const bool *results,
                    size_t *out_bytes);
/* True if a gradient can pass from some result of the node to this input, going by their dtypes. */
bool ipu_can_flow(const ipu_node *node, size_t input);
/* Adds the results that depend on what is in `active` already. */
void ipu_spread_activity(ipu_autodiff *ad, ipu_map *active, size_t count, ipu_node *const *nodes);
/* Widens the flags of a loop's arguments to all the parameters that are active in some pass. */
void ipu_settle_activity(ipu_autodiff *ad, const ipu_node *loop, bool *is_active);

/* draft.c */
bool ipu_draft_start(ipu_draft *draft, ipu_autodiff *ad, ipu_gradient *owner, const ipu_graph *forward,
                     const char *suffix);
/* A parameter with the type and the place of `like`. */
ipu_value *ipu_draft_parameter(ipu_draft *draft, const ipu_value *like, ipu_value *source);
void ipu_draft_result(ipu_draft *draft, ipu_value *value);
/* Makes the forward graph's static values again, so that none of them is kept. */
void ipu_draft_remake_statics(ipu_draft *draft, const ipu_graph *forward);
ipu_value *ipu_draft_recall(ipu_draft *draft, const ipu_value *forward);
/* Appends a copy of `node` that reads the values that `copies` gives, and adds its results to those. */
void ipu_draft_copy_node(ipu_draft *draft, const ipu_node *node, ipu_map *copies);
/* Drops the nodes that nothing needs, and fills `read`. */
void ipu_draft_prune(ipu_draft *draft);
/* Then drops the parameters, from this one on, that are not in `read`. */
void ipu_draft_drop_unread(ipu_draft *draft, size_t first);
/* Ops added from now on run where the value lies, if it has a place. */
void ipu_work_beside(const ipu_value *value);

/* chain.c */
void ipu_chain_want(ipu_chain *chain, ipu_value *value);
void ipu_chain_add(ipu_chain *chain, ipu_value *value, ipu_value *gradient); /* NULL adds nothing */
void ipu_chain_run(ipu_chain *chain, size_t count, ipu_node *const *nodes);
/* Differentiates the nodes that the draft has gained since `first_node`, which make `results` from `inputs`.
 * Of inputs that are the same value, the first gets the gradient. */
void ipu_chain_tail(ipu_draft *draft, size_t first_node, size_t input_count, ipu_value *const *inputs,
                    size_t result_count, ipu_value *const *results, const ipu_backward *b,
                    ipu_value **out_dx);
/* The gradient, or zeros like `value` in place of NULL. */
ipu_value *ipu_or_zeros(ipu_graph *g, ipu_value *gradient, const ipu_value *value);
const char *ipu_gradient_name(const ipu_value *value);

/* sum.c */
ipu_value *ipu_sum_gradients(ipu_graph *g, ipu_value *a, ipu_value *b);

/* differentiate.c. The graph has been isolated. */
ipu_gradient *ipu_differentiate_graph(ipu_autodiff *ad, ipu_graph *forward, size_t provided_count,
                                      ipu_value *const *provided, size_t required_count,
                                      ipu_value *const *required);

/* replay.c. Appends what `inner` computes, and returns its results. Its effects are not repeated: it is an
 * error if a gradient needs what one of them gave. */
ipu_value **ipu_replay(ipu_draft *draft, ipu_graph *inner, ipu_value *const *arguments);
/* Replays `inner`, and differentiates that. `b` describes the first `result_count` of its results. */
void ipu_replay_backward(ipu_draft *draft, ipu_graph *inner, ipu_value *const *arguments, size_t result_count,
                         const ipu_backward *b, ipu_value **out_dx);

/* The rules of ops that run graphs. The context of `b` is the draft. */
void ipu_call_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx);
void ipu_repeat_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx);
void ipu_branch_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx);
/* The node's inputs, recalled. */
ipu_value **ipu_recall_inputs(const ipu_backward *b, const ipu_node *node);

#endif
