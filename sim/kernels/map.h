/* A prepared map: map_plan.c makes it, and map.c runs it.
 *
 * The block is covered in patches, which span its two innermost axes. The loops over the patches of one piece
 * of output are innermost, so that only that piece needs accumulators. Short blocks matter only on reduced
 * axes: along the others, elements past the tensor's end are computed, and nothing reads them. */
#ifndef IPU_SIM_KERNELS_MAP_H
#define IPU_SIM_KERNELS_MAP_H

#include "sim/kernels/cut.h"
#include "sim/kernels/formula.h"
#include "sim/kernels/walk.h"

enum {
    IPU_MAP_PATCH_ELEMS = 1024
};

typedef struct ipu_map_loop {
    int64_t count, step; /* in elements */
    unsigned along;      /* the axis of the patch that it moves along, or 0 */
    ipu_short_block short_block;
    int64_t short_count;
    int64_t stride_bytes[IPU_BASE_OUTPUT + 1]; /* for one element */
    int64_t stride_elems;                      /* in the whole block */
} ipu_map_loop;

/* How the values of a patch are reduced. */
typedef struct ipu_map_fold {
    ipu_fold_loop *each_row, *each_column; /* NULL for an axis that is kept */
    const ipu_fold_loops *loops;
    ipu_element_loop *merge; /* of two patches' results; NULL for a float sum, which is kept in doubles */
    ipu_element_loop *multiply, *overflow, *store; /* NULL if not needed */
    float scale;
    int64_t row_stride;           /* of the values, in elements */
    size_t partial_at, totals_at; /* bytes into scratch */
} ipu_map_fold;

/* What a map needs to number its elements, and to round them at random. */
typedef struct ipu_map_positions {
    int rank;
    ipu_cut cuts[IPU_MAX_AXES];
    int64_t strides[IPU_MAX_AXES];
    ipu_walk block;
    ipu_element_loop *random_bits;
    uint32_t key[2]; /* of the seed and the op */
    bool ignores_replica;
    size_t scratch_at; /* bytes */
} ipu_map_positions;

typedef struct ipu_map_counters {
    uint32_t positions[IPU_MAP_PATCH_ELEMS], key[2];
    int64_t first_position, offsets[IPU_MAP_PATCH_ELEMS];
} ipu_map_counters;

/* NULL if memory ran out. Adds ipu_map_counters to the scratch. */
const ipu_map_positions *ipu_map_positions_prepare(ipu_arena *arena, const ipu_map_spec *spec,
                                                   size_t *scratch_bytes);
ipu_map_counters *ipu_map_counters_start(const ipu_map_positions *positions, const ipu_vertex *vertex,
                                         bool needs_key);
/* Numbers `count` elements of the block, from its element `first` on. */
void ipu_map_counters_fill(const ipu_map_positions *positions, ipu_map_counters *counters, int64_t first,
                           int64_t count);

typedef struct ipu_map {
    ipu_formula formula;
    int input_count;
    const ipu_map_loop *loops; /* outermost first: the kept axes, then the reduced ones */
    int kept_count, loop_count;
    int64_t rows, width; /* of the patch, unless a loop cuts it short */
    bool reduces;
    ipu_map_fold fold;
    const ipu_map_positions *positions; /* NULL if the formula reads none */
} ipu_map;

ipu_status *ipu_map_run(const ipu_vertex *vertex);

#endif
