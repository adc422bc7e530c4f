/* Checks on cuts and sweeps, and which vertices have a short block. */
#ifndef IPU_SIM_KERNELS_CUT_H
#define IPU_SIM_KERNELS_CUT_H

#include "sim/kernels/kernels.h"

/* These also multiply *elems by what the axis contributes to a slot, and fail before that could overflow. */
ipu_status *ipu_cut_check(const ipu_cut *cut, int64_t *elems);
ipu_status *ipu_sweep_check(const ipu_sweep *sweep, int64_t *elems);

static inline bool ipu_cut_is_ragged(const ipu_cut *cut) {
    return cut->extent % cut->block != 0;
}

/* The vertices with an axis's short block, in a form that takes one division to ask. {0} is none. */
typedef struct ipu_short_block {
    int64_t period, first_vertex;
} ipu_short_block;

ipu_short_block ipu_cut_short_block(const ipu_cut *cut);

static inline bool ipu_has_short_block(const ipu_short_block *block, int64_t vertex) {
    return block->period && vertex % block->period >= block->first_vertex;
}

#endif
