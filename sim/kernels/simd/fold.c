/* Reductions of a matrix along one axis, in an order that depends only on its shape. */
#include "sim/kernels/simd/vector.h"

typedef words combiner(words a, words b);

/* Combines `length` vectors that lie `stride` apart, in four chains. */
static inline words fold_vectors(combiner *combine, words identity, const uint32_t *source, int64_t length,
                                 int64_t stride, int64_t count) {
    words a = identity, b = identity, c = identity, d = identity;
    int64_t i = 0;
    for (; i + 4 <= length; i += 4) {
        a = combine(a, load_words(source + i * stride, count));
        b = combine(b, load_words(source + (i + 1) * stride, count));
        c = combine(c, load_words(source + (i + 2) * stride, count));
        d = combine(d, load_words(source + (i + 3) * stride, count));
    }
    if (i)
        a = combine(combine(a, b), combine(c, d));
    for (; i < length; i++)
        a = combine(a, load_words(source + i * stride, count));
    return a;
}

static inline void fold_each_column(combiner *combine, words identity, uint32_t *out, const uint32_t *source,
                                    int64_t rows, int64_t width, int64_t stride) {
    EACH_VECTOR(width, store_words(out + at,
                                   fold_vectors(combine, identity, source + at, rows, stride, count), count));
}

static inline void fold_each_row(combiner *combine, words identity, uint32_t *out, const uint32_t *source,
                                 int64_t rows, int64_t width, int64_t stride) {
    int64_t rest = width & (LANES - 1);
    ints in_tail = lane_numbers() < (int32_t)rest;
    for (int64_t row = 0; row < rows; row++) {
        const uint32_t *first = source + row * stride;
        words lanes = fold_vectors(combine, identity, first, width / LANES, LANES, LANES);
        if (rest)
            lanes = combine(lanes, choose_words(in_tail, load_words(first + width - rest, rest), identity));
#pragma GCC unroll 4
        for (int distance = LANES / 2; distance; distance /= 2)
            lanes = combine(lanes, swap_lanes(lanes, distance));
        uint32_t result = lanes[0];
        memcpy(out + row, &result, sizeof result);
    }
}

/* Defines both loops from an identity and a formula in a and b, which are vectors of `type`. */
#define FOLD(name, type, identity, formula)                                                                  \
    static inline words name(words x, words y) {                                                             \
        const type a = (type)x, b = (type)y;                                                                 \
        return (words)(formula);                                                                             \
    }                                                                                                        \
    static SPECIALISED void name##_rows(void *out, const void *source, int64_t rows, int64_t width,          \
                                        int64_t stride) {                                                    \
        fold_each_row(name, (words)(identity), out, source, rows, width, stride);                            \
    }                                                                                                        \
    static SPECIALISED void name##_columns(void *out, const void *source, int64_t rows, int64_t width,       \
                                           int64_t stride) {                                                 \
        fold_each_column(name, (words)(identity), out, source, rows, width, stride);                         \
    }

FOLD(float_sum, floats, splat(0), a + b)
FOLD(float_prod, floats, splat(1), (a * b))
FOLD(float_max, floats, splat(-INFINITY), maximum(a, b))
FOLD(float_min, floats, splat(INFINITY), minimum(a, b))
FOLD(word_sum, words, splat_word(0), a + b)
FOLD(word_prod, words, splat_word(1), (a * b))
FOLD(signed_max, ints, splat_word(SIGN_BIT), choose_words(a > b, x, y))
FOLD(signed_min, ints, splat_word(INT32_MAX), choose_words(a < b, x, y))
FOLD(unsigned_max, words, splat_word(0), choose_words(a > b, x, y))
FOLD(unsigned_min, words, splat_word(UINT32_MAX), choose_words(a < b, x, y))

static inline void add_vector(double *totals, floats value, bool is_first) {
    doubles sum = __builtin_convertvector(value, doubles), before;
    if (!is_first) {
        memcpy(&before, totals, sizeof before);
        sum += before;
    }
    memcpy(totals, &sum, sizeof sum);
}

static SPECIALISED void add_to_totals(double *totals, const float *source, int64_t total, bool is_first) {
    EACH_VECTOR(total, add_vector(totals + at, load_floats(source, at, count, false), is_first));
}

static inline floats round_vector(const double *totals) {
    doubles sum;
    memcpy(&sum, totals, sizeof sum);
    return __builtin_convertvector(sum, floats);
}

static SPECIALISED void round_totals(float *out, const double *totals, int64_t total) {
    EACH_VECTOR(total, store_floats(out, at, round_vector(totals + at), count, false));
}

const ipu_fold_loops VERSIONED(ipu_fold) = {
    .each_row =
        {
            [IPU_REDUCE_SUM] = {float_sum_rows, word_sum_rows, word_sum_rows},
            [IPU_REDUCE_PROD] = {float_prod_rows, word_prod_rows, word_prod_rows},
            [IPU_REDUCE_MAX] = {float_max_rows, signed_max_rows, unsigned_max_rows},
            [IPU_REDUCE_MIN] = {float_min_rows, signed_min_rows, unsigned_min_rows},
        },
    .each_column =
        {
            [IPU_REDUCE_SUM] = {float_sum_columns, word_sum_columns, word_sum_columns},
            [IPU_REDUCE_PROD] = {float_prod_columns, word_prod_columns, word_prod_columns},
            [IPU_REDUCE_MAX] = {float_max_columns, signed_max_columns, unsigned_max_columns},
            [IPU_REDUCE_MIN] = {float_min_columns, signed_min_columns, unsigned_min_columns},
        },
    .add_to_totals = add_to_totals,
    .round_totals = round_totals,
};
