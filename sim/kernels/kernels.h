/* The built-in vertices. Each `prepare` resolves a specification once, into a kernel whose parameters live
 * in `arena`. Operands are the inputs in order, then the output.
 *
 * A slot is always laid out for a full block. In a short last block, the elements beyond the tensor's end
 * may hold anything, must not affect the result, and need not be written. The output's may be overwritten
 * with anything, so they do not serve as padding. A map that reduces nothing may write over an input of the
 * output's shape and dtype; no other operands may overlap the output. */
#ifndef IPU_SIM_KERNELS_KERNELS_H
#define IPU_SIM_KERNELS_KERNELS_H

#include "base/arena.h"
#include "sim/kernels/expression.h"
#include "sim/layout.h"
#include "sim/vertex.h"

/* Vertex v has block number (v / slot_stride) % ceil(extent / block) of this axis. slot_stride >= 1. */
typedef struct ipu_cut {
    int64_t extent, block, slot_stride;
} ipu_cut;

/* An expression over a box of elements, optionally reduced along some of its axes. */
typedef struct ipu_map_spec {
    int rank;                   /* may be 0 */
    ipu_cut cuts[IPU_MAX_AXES]; /* outermost first */
    ipu_expression expression;
    int input_count; /* may be 0 */
    /* Inputs and the output are dense in the order of `cuts`, without the axes in their mask (bit per axis):
     * an input is broadcast along those, and the output is reduced along them. */
    unsigned broadcast_axes[IPU_MAX_EXPRESSION_INPUTS];
    unsigned reduced_axes;
    ipu_reduction reduction;
    double scale;                           /* multiplies a float result before it is stored; 1 for none */
    ipu_dtype output_dtype;                 /* the expression's own, or the other float type */
    ipu_narrowing narrowing;                /* the result of a reduction is always rounded to nearest */
    int64_t position_strides[IPU_MAX_AXES]; /* what one index along each cut adds to IPU_POSITION */
} ipu_map_spec;

ipu_status *ipu_map_prepare(ipu_arena *arena, const ipu_map_spec *spec, ipu_kernel *out_kernel);

/* An output axis under a sliding window. The input holds ipu_sweep_span() positions along it, with any
 * padding already in place. All three figures are 1 for an axis without a window. */
typedef struct ipu_sweep {
    ipu_cut cut;
    int64_t taps, stride, dilation;
} ipu_sweep;

static inline int64_t ipu_sweep_span(const ipu_sweep *sweep) {
    return (sweep->cut.block - 1) * sweep->stride + (sweep->taps - 1) * sweep->dilation + 1;
}

/* Matrix products and convolutions. Slots are dense, outermost first:
 *     left    [span of each row axis][each group axis][depth]
 *     right   [each group axis][taps of each row axis][depth][columns]
 *     output  [each row axis][each group axis][columns]
 * Where depth is cut, the output is that vertex's partial sum. Sums are accumulated in float32 or better.
 * Float8 operands are followed by a third input: one float32, a power of two that multiplies the sums. */
typedef struct ipu_product_spec {
    int row_rank, group_rank; /* at least 1, at least 0 */
    ipu_sweep rows[IPU_MAX_RANK];
    ipu_cut groups[IPU_MAX_RANK];
    ipu_cut depth, columns;
    ipu_dtype input_dtype, output_dtype; /* float32 or float16; the input may be float8 */
    ipu_dtype right_float8_dtype;        /* in which case the right operand may have the other format */
    int64_t half_partial_depth; /* the sum so far is rounded to float16 after this many terms; 0 for never */
    bool overflows_to_nan;
} ipu_product_spec;

ipu_status *ipu_product_prepare(ipu_arena *arena, const ipu_product_spec *spec, ipu_kernel *out_kernel);

/* Operands: x [rows][depth]; for each column, the int32 rows in which it has values [columns][width], ended
 * early by -1; those values, likewise; and the output [rows][columns]. */
typedef struct ipu_sparse_spec {
    int64_t rows, depth, columns, width;
    ipu_dtype dtype; /* float32 or float16 */
    bool overflows_to_nan;
} ipu_sparse_spec;

ipu_status *ipu_sparse_prepare(ipu_arena *arena, const ipu_sparse_spec *spec, ipu_kernel *out_kernel);

/* Turns an int32 exponent into the float32 power of two. One outside [-32, 32) is an error, or else wraps. */
ipu_kernel ipu_float8_factor_kernel(bool checks_range);

/* A sum or maximum over each window. Input and output are dense, in the order of `axes`. */
typedef struct ipu_pool_spec {
    int rank;
    ipu_sweep axes[IPU_MAX_AXES];
    ipu_reduction reduction; /* sum or max */
    double scale;            /* multiplies the result, in float32 */
    ipu_dtype dtype;         /* float32 or float16 */
} ipu_pool_spec;

ipu_status *ipu_pool_check(const ipu_pool_spec *spec);
ipu_status *ipu_pool_prepare(ipu_arena *arena, const ipu_pool_spec *spec, ipu_kernel *out_kernel);

/* Positions of a pool's input that hold both a block of it, and all the windows that touch the block. */
typedef struct ipu_box_axis {
    int64_t length, block, block_start, window_start;
} ipu_box_axis;

/* The gradient of that block. The inputs are the gradients of the windows and, for a maximum, the pool's
 * input over the box. */
typedef struct ipu_unpool_spec {
    ipu_pool_spec pool;
    ipu_box_axis box[IPU_MAX_AXES];
} ipu_unpool_spec;

ipu_status *ipu_unpool_prepare(ipu_arena *arena, const ipu_unpool_spec *spec, ipu_kernel *out_kernel);

#endif
