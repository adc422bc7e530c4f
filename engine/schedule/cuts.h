/* Running an op in equal parts, each on a part of its operands. */
#ifndef IPU_ENGINE_SCHEDULE_CUTS_H
#define IPU_ENGINE_SCHEDULE_CUTS_H

#include "engine/ir/rewrite.h"

/* The axis is read as [outer, parts, rest], so that a cut survives when a reshape merges its axis into the
 * one before. Zeros mean that the value is whole. */
typedef struct ipu_axis_cut {
    int axis;
    int64_t outer, parts;
} ipu_axis_cut;

/* cut_rules.c. A node's operands are its inputs and then its results. */

/* Given the cut of one operand, gives those of all. False if the op mixes elements along that axis, or has no
 * rule. A result that is left whole is a sum or a mean over the axis. */
bool ipu_spread_cut(const ipu_node *node, size_t operand, ipu_axis_cut cut, ipu_axis_cut *out_cuts);
/* The axis of its first input that the op takes to be the batch, if that need not be the first; else -1. */
int ipu_implied_batch_axis(const ipu_node *node);

/* cuts.c. These accept NULL values, as ipu_emit does. */

ipu_value *ipu_take_part(ipu_graph *g, ipu_value *x, ipu_axis_cut cut, int64_t index);
ipu_value *ipu_join_parts(ipu_graph *g, ipu_value *const *parts, ipu_axis_cut cut);
/* One of the node's `parts` parts, at the current site. `cuts` are those of its operands. */
ipu_node *ipu_emit_part(const ipu_node *node, const ipu_axis_cut *cuts, ipu_value *const *inputs,
                        int64_t parts, int64_t index);
/* Adds a part's result to those before it, or to NULL. It is an op of its own, or fusion would keep every
 * term until the last. */
ipu_value *ipu_add_part(ipu_graph *g, ipu_value *sum, ipu_value *term, ipu_dtype dtype);
/* The node's result, from the sum of its parts' results. `labels` is the whole of its second input, which is
 * read only if ipu_counts_labels. */
ipu_value *ipu_finish_sum(const ipu_node *node, ipu_value *sum, int64_t parts, ipu_value *labels);
bool ipu_counts_labels(const ipu_node *node);

#endif
