/* The vertices that read or update the rows of a table that indices name. */
#ifndef IPU_SIM_KERNELS_LOOKUP_H
#define IPU_SIM_KERNELS_LOOKUP_H

#include "sim/kernels/kernels.h"

/* How an update combines with what its row holds. Max and min pass NaN on. */
typedef enum ipu_scatter_mode {
    IPU_SCATTER_REPLACE,
    IPU_SCATTER_ADD,
    IPU_SCATTER_MUL,
    IPU_SCATTER_MAX,
    IPU_SCATTER_MIN
} ipu_scatter_mode;

/* Some axes of the table's slot, outermost first. */
typedef struct ipu_strides {
    int rank;
    int64_t counts[IPU_MAX_RANK], strides_elems[IPU_MAX_RANK];
} ipu_strides;

/* The table's slot holds one block of its rows, in any order. The other slots are dense:
 *     indices [batches][lookups], values [batches][lookups][columns]
 * A negative index counts from the end, and one out of range is an error that gives it and the range. */
typedef struct ipu_lookup_spec {
    ipu_cut rows;
    int64_t row_stride_elems, lookups;
    ipu_strides batches, columns;
    ipu_dtype dtype, index_dtype; /* indices are int32 or uint32 */
    bool ignores_outside;         /* instead, an index below 0 or past the end names no row */
    bool refuses_negative;        /* instead, a negative index is out of range */
    bool half_overflows_to_nan;   /* in a scatter */
} ipu_lookup_spec;

/* Appends an axis, or lengthens the last one if it continues that. */
void ipu_strides_append(ipu_strides *strides, int64_t count, int64_t stride_elems);
int64_t ipu_strides_elems(const ipu_strides *strides);
/* How many elements at a time lie side by side. */
int64_t ipu_strides_run_elems(const ipu_strides *strides);

/* Operands: the table, the indices, and the values, which get zeros for a row that this vertex lacks. */
ipu_status *ipu_gather_prepare(ipu_arena *arena, const ipu_lookup_spec *spec, ipu_kernel *out_kernel);
/* Operands: the values, the indices, and the table. Updates are applied in the order of the indices. */
ipu_status *ipu_scatter_prepare(ipu_arena *arena, const ipu_lookup_spec *spec, ipu_scatter_mode mode,
                                ipu_kernel *out_kernel);

#endif
