/* A prepared map: map_plan.c makes it, and map.c runs it.
 *
 * The block is covered in patches, which span its two innermost axes. The loops over the patches of one piece
 * of output are innermost, so that only that piece needs accumulators. Short blocks matter only on reduced
 * axes: along the others, elements past the tensor's end are computed, and nothing reads them. */
#ifndef IPU_SIM_KERNELS_MAP_H
#define IPU_SIM_KERNELS_MAP_H

#include "sim/kernels/cut.h"
#include "sim/kernels/formula.h"

typedef struct ipu_map_loop {
    int64_t count, step; /* in elements */
    unsigned along;      /* the axis of the patch that it moves along, or 0 */
    ipu_short_block short_block;
    int64_t short_count;
    int64_t stride_bytes[IPU_BASE_OUTPUT + 1]; /* for one element */
} ipu_map_loop;

/* How the values of a patch are reduced. */
typedef struct ipu_map_fold {
    ipu_fold_loop *each_row, *each_column; /* NULL for an axis that is kept */
    const ipu_fold_loops *loops;
    ipu_element_loop *merge; /* of two patches' results; NULL for a float sum, which is kept in doubles */
    ipu_element_loop *multiply, *store; /* NULL if not needed */
    float scale;
    int64_t row_stride;           /* of the values, in elements */
    size_t partial_at, totals_at; /* bytes into scratch */
} ipu_map_fold;

typedef struct ipu_map {
    ipu_formula formula;
    int input_count;
    const ipu_map_loop *loops; /* outermost first: the kept axes, then the reduced ones */
    int kept_count, loop_count;
    int64_t rows, width; /* of the patch, unless a loop cuts it short */
    bool reduces;
    ipu_map_fold fold;
} ipu_map;

ipu_status *ipu_map_run(const ipu_vertex *vertex);

#endif
