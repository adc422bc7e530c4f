/* Products with one row or one column. A matrix library would sum these in a single chain, which is slow and
 * loses accuracy with depth. */
#include "base/arithmetic.h"
#include "sim/kernels/simd/vector.h"

enum {
    BAND_ROWS = 16 /* of the right matrix: summed as floats, and few enough for the prefetcher to follow */
};

static inline void add_band(doubles *total, const float *left, const float *right, int64_t depth,
                            int64_t stride, int64_t count) {
    floats even = {0}, odd = {0};
    int64_t k = 0;
    for (; k + 2 <= depth; k += 2) {
        even = multiply_add(splat(left[k]), load_floats(right, k * stride, count, false), even);
        odd = multiply_add(splat(left[k + 1]), load_floats(right, (k + 1) * stride, count, false), odd);
    }
    if (k < depth)
        even = multiply_add(splat(left[k]), load_floats(right, k * stride, count, false), even);
    *total += __builtin_convertvector(even + odd, doubles);
}

static inline void start_total(doubles *total, const float *out, int64_t count, bool accumulates) {
    *total = __builtin_convertvector(accumulates ? load_floats(out, 0, count, false) : splat(0), doubles);
}

static inline void multiply_row(const ipu_gemm *gemm, const float *left, const float *right, float *out) {
    doubles totals[IPU_MAX_ROW_WIDTH / LANES];
    int64_t width = gemm->columns, stride = gemm->right_stride;
    EACH_VECTOR(width, start_total(&totals[at / LANES], out + at, count, gemm->accumulates));
    for (int64_t k = 0; k < gemm->depth; k += BAND_ROWS) {
        int64_t depth = ipu_min64(BAND_ROWS, gemm->depth - k);
        EACH_VECTOR(width,
                    add_band(&totals[at / LANES], left + k, right + k * stride + at, depth, stride, count));
    }
    EACH_VECTOR(width,
                store_floats(out, at, __builtin_convertvector(totals[at / LANES], floats), count, false));
}

static SPECIALISED void row_by_row(const ipu_gemm *gemm, const float *left, const float *right, float *out) {
    for (int64_t row = 0; row < gemm->rows; row++)
        multiply_row(gemm, left + row * gemm->left_stride, right, out + row * gemm->out_stride);
}

static inline float dot(const float *left, const float *right, int64_t depth) {
    floats chain = {0}, other = {0}; /* they take turns */
    EACH_VECTOR(depth, {
        floats next =
            multiply_add(load_floats(left, at, count, false), load_floats(right, at, count, false), chain);
        chain = other;
        other = next;
    });
    chain += other;
#pragma GCC unroll 4
    for (int distance = LANES / 2; distance; distance /= 2)
        chain += (floats)swap_lanes((words)chain, distance);
    return chain[0];
}

static SPECIALISED void one_column(const ipu_gemm *gemm, const float *left, const float *right, float *out) {
    for (int64_t row = 0; row < gemm->rows; row++) {
        float sum = dot(left + row * gemm->left_stride, right, gemm->depth);
        float *result = out + row * gemm->out_stride;
        *result = gemm->accumulates ? *result + sum : sum;
    }
}

const ipu_linear_loops VERSIONED(ipu_linear) = {.row_by_row = row_by_row, .one_column = one_column};
