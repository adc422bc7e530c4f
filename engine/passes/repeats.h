/* The sequences of nodes that a module has more than once, and which of them to outline. */
#ifndef IPU_ENGINE_PASSES_REPEATS_H
#define IPU_ENGINE_PASSES_REPEATS_H

#include "engine/passes/passes.h"

typedef IPU_VECTOR(ipu_value *) ipu_operands;
typedef struct ipu_stretch ipu_stretch;

/* What stretches have in common if they differ only in the values that they read from outside. */
typedef struct ipu_pattern {
    size_t number;
    const ipu_stretch *example; /* NULL if it was only a candidate */
    size_t count;               /* its stretches; while it is a candidate, the pairs that could become one */
    /* From ipu_choose_patterns. */
    bool is_chosen;
    IPU_VECTOR(const ipu_stretch *) uses; /* in order; those that no other chosen stretch contains */
} ipu_pattern;

/* Consecutive nodes of one graph and IPU: one node, or two shorter stretches. */
struct ipu_stretch {
    ipu_pattern *pattern;
    size_t first, end; /* positions */
    const ipu_stretch *parts[2];
    ipu_operands inputs; /* from outside it, once each, in the order in which they are read */
};

typedef struct ipu_value_span {
    size_t made, last_read; /* positions; made is 0 for what no stretch makes */
    size_t output;          /* of its node */
} ipu_value_span;

typedef struct ipu_repeats {
    ipu_arena *scratch;
    /* By position, over all graphs. Variables and constants, which take no steps, have none. */
    IPU_VECTOR(ipu_node *) nodes;
    ipu_value_span *spans;                   /* by value id */
    IPU_VECTOR(ipu_pattern *) patterns;      /* that have stretches, each after those of its parts */
    IPU_VECTOR(const ipu_stretch *) longest; /* those that are no part of another */
} ipu_repeats;

/* Both leave their failure in the arena. */
void ipu_find_repeats(ipu_repeats *r, const ipu_module *module, bool includes_transfers);
void ipu_choose_patterns(ipu_repeats *r, const ipu_compile_options *options);

static inline bool ipu_escapes(const ipu_repeats *r, const ipu_stretch *stretch, const ipu_value *value) {
    return r->spans[value->id].last_read >= stretch->end;
}

/* signature.c: lists of numbers that are equal only for things that are alike. */
typedef IPU_VECTOR(int64_t) ipu_signature;

/* Appends what the node does, and the types that it does it to. */
void ipu_sign_node(ipu_arena *arena, ipu_signature *signature, const ipu_node *node);
/* Whether two values are the same view of the same constant. */
bool ipu_same_floating(ipu_arena *arena, const ipu_value *a, const ipu_value *b);

#endif
