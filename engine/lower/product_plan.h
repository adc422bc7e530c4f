/* The planner for matrix products and convolutions. */
#ifndef IPU_ENGINE_LOWER_PRODUCT_PLAN_H
#define IPU_ENGINE_LOWER_PRODUCT_PLAN_H

#include "engine/lower/split.h"
#include "sim/target.h"

/* Only 64-bit fields, so that it has no padding and can be a cache key. */
typedef struct ipu_product_problem {
    int64_t group_rank, rank;          /* of the result: groups, then rows, then the one axis of columns */
    ipu_split_axis axes[IPU_MAX_RANK]; /* the result's; the planner sets their grains */
    int64_t depth;
    int64_t dtype, partials; /* the first is that of the left operand */
    int64_t right_is_free_to_place;
    int64_t limit_bytes; /* of temporaries on a tile */
} ipu_product_problem;

typedef struct ipu_product_plan {
    /* The result is made in slices of this extent along one of its axes, one after the other. */
    int sliced_axis;
    int64_t slice_extent;
    int64_t blocks[IPU_MAX_RANK], depth_block;
    int64_t tap_blocks[IPU_MAX_RANK]; /* an axis whose taps are cut is whole in `blocks` */
    /* Neighbouring tiles differ in their rows, and so share the right operand; otherwise the left. */
    bool rows_vary_fastest;
    int64_t cycles, temporary_bytes;
} ipu_product_plan;

/* The fewest cycles within the limit on temporaries, or else the fewest bytes. */
ipu_status *ipu_plan_product(const ipu_target *target, const ipu_product_problem *problem,
                             ipu_product_plan *out_plan);

#endif
