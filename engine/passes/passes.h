/* The passes, in the order in which ipu_compile runs them. */
#ifndef IPU_ENGINE_PASSES_PASSES_H
#define IPU_ENGINE_PASSES_PASSES_H

#include "engine/ir/rewrite.h"
#include "engine/lower/executable.h"
#include "engine/ops/primitives.h"

typedef struct ipu_compilation {
    ipu_module *module;
    ipu_compile_options options; /* placement settles `ipus` */
    ipu_arena scratch;           /* released after each pass */
    /* The share of a tile that an automatic split may plan to fill. At 0 it balances memory, not cycles. */
    double split_fill;
    bool was_split;
    int stages;
    bool (*keeps)(const ipu_node *node); /* whole, in place of its expansion; may be NULL */
} ipu_compilation;

typedef struct ipu_pass {
    const char *name;
    ipu_status *(*run)(ipu_compilation *c);
} ipu_pass;

/* Runs a list that ends with a NULL name, verifying the module after each pass. */
ipu_status *ipu_run_passes(ipu_compilation *c, const ipu_pass *passes);

/* Checks that each collective has a group for every replica. */
ipu_status *ipu_pass_check_replicas(ipu_compilation *c);
/* For check-against: gives values the numbers by which a program and its reference are matched. */
ipu_status *ipu_pass_number_values(ipu_compilation *c);
/* Once there are only primitives, keeps those of activations and gradients. */
ipu_status *ipu_pass_choose_compared(ipu_compilation *c);
/* In a reference, makes everything that is computed in float16 float32. */
ipu_status *ipu_pass_widen(ipu_compilation *c);
/* With the `half` option, makes everything that is computed in float32 float16. */
ipu_status *ipu_pass_half(ipu_compilation *c);
/* Leaves only primitives, none of which has an empty result. */
ipu_status *ipu_pass_expand(ipu_compilation *c);
/* Removes nodes and graphs that nothing needs, and lists each graph before those that it runs. */
ipu_status *ipu_pass_prune(ipu_compilation *c);
/* Makes static values constants, so that only free views of them remain. */
ipu_status *ipu_pass_fold(ipu_compilation *c);
/* Turns the elementwise nodes of each user op into as few maps, or prologues of reductions, as it can. */
ipu_status *ipu_pass_fuse(ipu_compilation *c);
/* Gives each node of an implicit module an IPU and a stage, and copies values between IPUs. */
ipu_status *ipu_pass_place(ipu_compilation *c);
/* Its first step when nothing is placed: cuts the main graph into one stage for each IPU. */
ipu_status *ipu_split_into_stages(ipu_compilation *c);
/* What a step weighs in a split: every pass of a loop, the slower side of a branch, and no transfers. */
int64_t ipu_step_work_cycles(const ipu_step *step);
/* Its last: places the rest beside what is placed, and adds the copies. */
ipu_status *ipu_complete_placement(ipu_compilation *c);
/* Wraps the main graph in a repeat or a pipeline of `iterations` passes. */
ipu_status *ipu_pass_iterate(ipu_compilation *c);
/* Writes each pipeline out as fill, steady state and drain. */
ipu_status *ipu_pass_pipeline(ipu_compilation *c);
/* With the `outline` option, makes repeated sequences of nodes calls of one graph. */
ipu_status *ipu_pass_outline(ipu_compilation *c);
/* Works out which values share a tensor, so that updates happen in place. It must come last. */
ipu_status *ipu_pass_reuse(ipu_compilation *c);

/* A node that makes a floating value: it takes no steps, and belongs to no IPU or stage. */
static inline bool ipu_node_is_floating(const ipu_node *node) {
    return node->output_count == 1 && ipu_value_is_floating(node->out[0]);
}

#endif
