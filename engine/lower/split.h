/* The worthwhile ways to cut a box of outputs into blocks, for the planners to choose from. */
#ifndef IPU_ENGINE_LOWER_SPLIT_H
#define IPU_ENGINE_LOWER_SPLIT_H

#include "sim/kernels/kernels.h"

typedef struct ipu_split_axis {
    int64_t extent;
    int64_t grain; /* blocks are multiples of this, or the whole extent */
    int64_t taps, stride, dilation;
} ipu_split_axis;

typedef struct ipu_split {
    int64_t parts;
    int64_t elems, span_elems; /* of one block, and of the input that its windows cover */
    int64_t blocks[IPU_MAX_RANK];
} ipu_split;

/* By rising number of parts; each has smaller blocks than the one before. The first is the uncut box. */
typedef IPU_VECTOR(ipu_split) ipu_splits;

ipu_split_axis ipu_plain_axis(int64_t extent, int64_t grain);
ipu_sweep ipu_sweep_of(const ipu_split_axis *axis, int64_t block, int64_t slot_stride);

/* Empty if the arena fails. */
ipu_splits ipu_find_splits(ipu_arena *arena, int rank, const ipu_split_axis *axes, int64_t max_parts);
/* The one with the smallest blocks among those with at most `max_parts` parts. */
const ipu_split *ipu_finest_split(const ipu_splits *splits, int64_t max_parts);

#endif
