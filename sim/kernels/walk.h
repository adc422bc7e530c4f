/* Nested loops over strided elements, with neighbouring loops merged where they can be. */
#ifndef IPU_SIM_KERNELS_WALK_H
#define IPU_SIM_KERNELS_WALK_H

#include "sim/kernels/kernels.h"

/* Start from {0}, which visits offset 0 once. */
typedef struct ipu_walk {
    int rank;
    int64_t counts[IPU_MAX_AXES], strides[IPU_MAX_AXES]; /* innermost first */
} ipu_walk;

void ipu_walk_add_outer(ipu_walk *walk, int64_t count, int64_t stride);
/* Adds loops over the windows of `sweeps` and over their taps, in a dense input with `inner_elems` elements
 * at each position. */
void ipu_walk_add_sweeps(ipu_walk *windows, ipu_walk *taps, int rank, const ipu_sweep *sweeps,
                         int64_t inner_elems);
/* Removes the innermost loop if its elements are contiguous, and returns how many they are; otherwise 1. */
int64_t ipu_walk_take_run(ipu_walk *walk);

int64_t ipu_walk_length(const ipu_walk *walk);
/* The offsets of `count` visits, starting with visit number `first`. */
void ipu_walk_offsets(const ipu_walk *walk, int64_t first, int64_t count, int64_t *out_offsets);
/* All of them; NULL if memory ran out. */
const int64_t *ipu_walk_table(ipu_arena *arena, const ipu_walk *walk);

#endif
