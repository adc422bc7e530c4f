/* Small integer helpers. */
#ifndef IPU_BASE_ARITHMETIC_H
#define IPU_BASE_ARITHMETIC_H

#include <stdint.h>

#define IPU_COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline int64_t ipu_min64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t ipu_max64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* For a >= 0 and b > 0. */
static inline int64_t ipu_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static inline int64_t ipu_round_up(int64_t a, int64_t multiple) {
    return ipu_ceil_div(a, multiple) * multiple;
}

/* For counts that are not negative. These stop at INT64_MAX, which a size check then refuses. */
static inline int64_t ipu_count_sum(int64_t a, int64_t b) {
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

static inline int64_t ipu_count_product(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

#endif
