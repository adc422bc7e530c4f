/* Products that a matrix library serves badly. It would sum one row or one column in a single chain, which is
 * slow and loses accuracy with depth, and it would need a convolution's windows unrolled. */
#include "base/arithmetic.h"
#include "sim/kernels/simd/vector.h"

enum {
    BAND_ROWS = 16, /* of the right matrix: summed as floats, and few enough for the prefetcher to follow */
    /* Patches of the output that stay in 16 registers, with enough sums to hide a multiply-add's latency. */
    WIDE_PATCH_ROWS = 6,
    NARROW_PATCH_ROWS = 8,
    PAIR_COLUMNS = 2 * LANES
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

/* Two whole vectors of columns, or one with `count`. Rows past the end repeat the last. */
static inline void multiply_patch(const ipu_gemm *gemm, const float *left, const int64_t *row_offsets,
                                  int64_t rows, const int64_t *depth_offsets, const float *right, float *out,
                                  const int patch_rows, const int vectors, int64_t count) {
    const int64_t out_stride = gemm->out_stride, right_stride = gemm->right_stride;
    const float *windows[NARROW_PATCH_ROWS];
    floats sums[NARROW_PATCH_ROWS][2];
#pragma GCC unroll 8
    for (int r = 0; r < patch_rows; r++) {
        const int64_t row = ipu_min64(r, rows - 1);
        windows[r] = left + row_offsets[row];
#pragma GCC unroll 2
        for (int64_t v = 0; v < vectors; v++)
            sums[r][v] =
                gemm->accumulates ? load_floats(out, row * out_stride + v * LANES, count, false) : splat(0);
    }
    for (const int64_t *term = depth_offsets, *end = term + gemm->depth; term < end;
         term++, right += right_stride) {
        const floats weights[2] = {load_floats(right, 0, count, false),
                                   vectors > 1 ? load_floats(right, LANES, count, false) : splat(0)};
#pragma GCC unroll 8
        for (int r = 0; r < patch_rows; r++) {
            const floats x = splat(windows[r][*term]);
#pragma GCC unroll 2
            for (int64_t v = 0; v < vectors; v++)
                sums[r][v] = multiply_add(x, weights[v], sums[r][v]);
        }
    }
#pragma GCC unroll 8
    for (int r = 0; r < patch_rows; r++)
#pragma GCC unroll 2
        for (int64_t v = 0; v < vectors; v++)
            if (r < rows)
                store_floats(out, r * out_stride + v * LANES, sums[r][v], count, false);
}

static inline void multiply_strip(const ipu_gemm *gemm, const float *left, const int64_t *row_offsets,
                                  const int64_t *depth_offsets, const float *right, float *out,
                                  const int vectors, int64_t count) {
    const int patch_rows = vectors > 1 ? WIDE_PATCH_ROWS : NARROW_PATCH_ROWS;
    for (int64_t row = 0; row < gemm->rows; row += patch_rows)
        multiply_patch(gemm, left, row_offsets + row, gemm->rows - row, depth_offsets, right,
                       out + row * gemm->out_stride, patch_rows, vectors, count);
}

static SPECIALISED void windowed(const ipu_gemm *gemm, const float *left, const int64_t *row_offsets,
                                 const int64_t *depth_offsets, const float *right, float *out) {
    int64_t columns = gemm->columns;
    for (; columns >= PAIR_COLUMNS; columns -= PAIR_COLUMNS, right += PAIR_COLUMNS, out += PAIR_COLUMNS)
        multiply_strip(gemm, left, row_offsets, depth_offsets, right, out, 2, LANES);
    EACH_VECTOR(columns,
                multiply_strip(gemm, left, row_offsets, depth_offsets, right + at, out + at, 1, count));
}

const ipu_linear_loops VERSIONED(ipu_linear) = {
    .windowed = windowed, .row_by_row = row_by_row, .one_column = one_column};
