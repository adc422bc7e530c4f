/* The kernels' inner loops, which simd/ implements once for each instruction set.
 *
 * They compute on 32-bit words: a float32, an integer extended to 32 bits, or a bool as 0 or 1. Counts,
 * strides and offsets are in elements, and counts are at least 1. */
#ifndef IPU_SIM_KERNELS_LOOPS_H
#define IPU_SIM_KERNELS_LOOPS_H

#include "sim/kernels/expression.h"
#include "sim/kernels/survey.h"

enum {
    IPU_WORD_BYTES = 4,
    IPU_MAX_LANES = 16,
    IPU_DTYPE_COUNT = IPU_FLOAT8_152 + 1,
    IPU_REDUCTION_COUNT = IPU_REDUCE_MIN + 1,
    IPU_MAX_ROW_WIDTH = 1024
};

typedef enum ipu_word_kind {
    IPU_WORD_FLOAT,
    IPU_WORD_SIGNED,
    IPU_WORD_UNSIGNED,
    IPU_WORD_KIND_COUNT
} ipu_word_kind;

/* out[i] = f(a[i], b[i], c[i]). An operand whose bit is set in `scalars` has one element, used for every i.
 * `out` may be one of the others. */
typedef void ipu_element_loop(void *out, const void *a, const void *b, const void *c, int64_t count,
                              unsigned scalars);

typedef struct ipu_elementwise_loops {
    ipu_element_loop *by_opcode[IPU_OPCODE_COUNT][IPU_WORD_KIND_COUNT]; /* NULL where it has no meaning */
    ipu_element_loop *to_float[IPU_WORD_KIND_COUNT], *from_float[IPU_WORD_KIND_COUNT];
    ipu_element_loop *is_nonzero[IPU_WORD_KIND_COUNT];
    /* Rounds or wraps words to values that a dtype holds. NULL for the 32-bit types. */
    ipu_element_loop *confine[IPU_DTYPE_COUNT];
} ipu_elementwise_loops;

/* Fills a dense matrix of words, and may write IPU_MAX_LANES more. */
typedef void ipu_repeat_loop(void *out, const void *source, int64_t rows, int64_t width);
/* Row r of `out` gets `width` floats from source + offsets[r]. */
typedef void ipu_pack_loop(float *out, int64_t out_stride, const void *source, const int64_t *offsets,
                           int64_t rows, int64_t width);

typedef struct ipu_convert_loops {
    /* From a dtype to words, and back. These have no scalar operands. */
    ipu_element_loop *load[IPU_DTYPE_COUNT], *store[IPU_DTYPE_COUNT];
    ipu_repeat_loop *repeat_row, *repeat_column;
    ipu_pack_loop *pack_floats, *pack_halves;
} ipu_convert_loops;

typedef struct ipu_float8_loops {
    ipu_element_loop *encode[2]; /* floats to bytes in words, by whether overflow gives NaN */
    ipu_element_loop *decode;
    ipu_pack_loop *pack;
} ipu_float8_loops;

typedef struct ipu_number_loops {
    ipu_float8_loops float8[IPU_DTYPE_COUNT];
    /* Rounds floats a to a narrow type's precision, up or down as the random words b decide. */
    ipu_element_loop *round_at_random[IPU_DTYPE_COUNT];
    ipu_element_loop *overflow_to_nan; /* for the finite floats that float16 cannot hold */
    /* Where a result a is infinite although its operands b and c are not, gives one that overflows float16.
     */
    ipu_element_loop *keep_finite;
    ipu_element_loop *random_bits, *random_normal;
    ipu_survey_loop *survey[IPU_DTYPE_COUNT];
} ipu_number_loops;

/* Reduces a matrix of words along one axis. `out` may be `source`. */
typedef void ipu_fold_loop(void *out, const void *source, int64_t rows, int64_t width, int64_t stride);

typedef struct ipu_fold_loops {
    ipu_fold_loop *each_row[IPU_REDUCTION_COUNT][IPU_WORD_KIND_COUNT];
    ipu_fold_loop *each_column[IPU_REDUCTION_COUNT][IPU_WORD_KIND_COUNT];
    /* These two touch `totals` up to the next multiple of IPU_MAX_LANES. */
    void (*add_to_totals)(double *totals, const float *source, int64_t count, bool is_first);
    void (*round_totals)(float *out, const double *totals, int64_t count);
} ipu_fold_loops;

/* out[r * out_stride + i] = scale * (the fold over t of source[row_offsets[r] + tap_offsets[t] + i]) */
typedef struct ipu_windows {
    void *out;
    const void *source;
    const int64_t *row_offsets, *tap_offsets;
    int64_t rows, taps, width, out_stride;
    const float *weights; /* of a weighted sum: [taps][weight_stride], readable in whole vectors */
    int64_t weight_stride;
    float scale;
    bool half_source, half_out;
} ipu_windows;

typedef void ipu_window_loop(const ipu_windows *windows);

typedef struct ipu_window_loops {
    ipu_window_loop *sum, *max, *weighted_sum;
} ipu_window_loops;

/* Row-major: out [rows][columns] = left [rows][depth] x right [depth][columns], plus `out` if it accumulates.
 */
typedef struct ipu_gemm {
    int rows, depth, columns;
    int left_stride, right_stride, out_stride;
    bool accumulates;
} ipu_gemm;

typedef void ipu_gemm_loop(const ipu_gemm *gemm, const float *left, const float *right, float *out);

/* The same, where row r and term k of the left matrix are at left[row_offsets[r] + depth_offsets[k]]. */
typedef void ipu_windowed_gemm_loop(const ipu_gemm *gemm, const float *left, const int64_t *row_offsets,
                                    const int64_t *depth_offsets, const float *right, float *out);

typedef struct ipu_linear_loops {
    ipu_windowed_gemm_loop *windowed;
    ipu_gemm_loop *row_by_row; /* at most IPU_MAX_ROW_WIDTH columns */
    ipu_gemm_loop *one_column; /* which is dense in `right` */
} ipu_linear_loops;

typedef struct ipu_loops {
    const ipu_elementwise_loops *elementwise;
    const ipu_convert_loops *convert;
    const ipu_number_loops *number;
    const ipu_fold_loops *fold;
    const ipu_window_loops *window;
    const ipu_linear_loops *linear;
} ipu_loops;

typedef enum ipu_isa {
    IPU_ISA_BASELINE,
    IPU_ISA_AVX2,
    IPU_ISA_AVX512
} ipu_isa;

/* The widest that this processor runs. */
const ipu_loops *ipu_best_loops(void);
/* Makes kernels prepared from now on use nothing wider, so that tests reach every version. False if this
 * processor lacks `isa`. Not thread-safe. */
bool ipu_limit_loops(ipu_isa isa);

static inline ipu_word_kind ipu_word_kind_of(ipu_dtype dtype) {
    if (dtype == IPU_FLOAT32 || dtype == IPU_FLOAT16)
        return IPU_WORD_FLOAT;
    return ipu_dtype_is_signed(dtype) ? IPU_WORD_SIGNED : IPU_WORD_UNSIGNED;
}

#endif
