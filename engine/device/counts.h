/* Arithmetic on counts that are not negative, which stops at INT64_MAX: a size check then refuses it. */
#ifndef IPU_ENGINE_DEVICE_COUNTS_H
#define IPU_ENGINE_DEVICE_COUNTS_H

#include <stdint.h>

static inline int64_t ipu_count_sum(int64_t a, int64_t b) {
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

static inline int64_t ipu_count_product(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

#endif
