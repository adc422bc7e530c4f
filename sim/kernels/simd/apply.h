/* Making an element loop from a formula on vectors. */
#ifndef IPU_SIM_KERNELS_SIMD_APPLY_H
#define IPU_SIM_KERNELS_SIMD_APPLY_H

#include "sim/kernels/simd/vector.h"

typedef words lanes_function(words a, words b, words c);

/* A scalar operand is read again and again from a vector of copies. */
typedef struct stream {
    const uint32_t *first;
    int64_t index_mask;
} stream;

static inline stream open_stream(const void *operand, bool is_scalar, words *copies) {
    if (!is_scalar)
        return (stream){operand, -1};
    uint32_t value;
    memcpy(&value, operand, sizeof value);
    *copies = splat_word(value);
    return (stream){(const uint32_t *)copies, 0};
}

static inline words read_stream(stream source, int64_t at, int64_t count) {
    return load_words(source.first + (at & source.index_mask), count);
}

static inline void apply(lanes_function *function, int arity, uint32_t *out, const void *a, const void *b,
                         const void *c, int64_t total, unsigned scalars) {
    words copies[3];
    stream x = open_stream(a, arity > 1 && scalars & 1, &copies[0]);
    stream y = arity > 1 ? open_stream(b, scalars & 2, &copies[1]) : x;
    stream z = arity > 2 ? open_stream(c, scalars & 4, &copies[2]) : x;
    EACH_VECTOR(total, store_words(out + at,
                                   function(read_stream(x, at, count), read_stream(y, at, count),
                                            read_stream(z, at, count)),
                                   count));
}

/* Defines a loop from a formula in a, b and c, which are vectors of `type`. */
#define LOOP(name, arity, type, formula)                                                                     \
    static inline words name##_lanes(words x, words y, words z) {                                            \
        __attribute__((unused)) const type a = (type)x, b = (type)y, c = (type)z;                            \
        return (words)(formula);                                                                             \
    }                                                                                                        \
    static SPECIALISED void name(void *out, const void *a, const void *b, const void *c, int64_t count,      \
                                 unsigned scalars) {                                                         \
        apply(name##_lanes, arity, out, a, b, c, count, scalars);                                            \
    }

#endif
