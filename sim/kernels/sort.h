/* The vertex that puts rows in order. */
#ifndef IPU_SIM_KERNELS_SORT_H
#define IPU_SIM_KERNELS_SORT_H

#include "sim/kernels/kernels.h"

/* Operands: the keys [rows][length], int32 ranks of that shape if `has_ranks`, and the output [rows][kept]:
 * the int32 positions of the first keys in order. NaN is the largest key. Of equal keys, that with the lower
 * rank goes first, and then the earlier. */
typedef struct ipu_sort_spec {
    int64_t rows, length, kept;
    ipu_dtype dtype;
    bool descending, has_ranks;
} ipu_sort_spec;

ipu_status *ipu_sort_prepare(ipu_arena *arena, const ipu_sort_spec *spec, ipu_kernel *out_kernel);

#endif
