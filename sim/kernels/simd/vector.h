/* Vectors as wide as the instruction set that this file is compiled for. All intrinsics are here.
 * A cast between two of these types keeps the bits, and a comparison gives all ones where it holds. */
#ifndef IPU_SIM_KERNELS_SIMD_VECTOR_H
#define IPU_SIM_KERNELS_SIMD_VECTOR_H

#include "base/half.h"
#include "sim/kernels/loops.h"

#include <math.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if defined(IPU_FOR_AVX512)
#define LANES 16
#define VERSIONED(name) name##_avx512
#elif defined(IPU_FOR_AVX2)
#define LANES 8
#define VERSIONED(name) name##_avx2
#else
#define LANES 4
#define VERSIONED(name) name##_baseline
#endif

/* Inlines all that a function calls, so that loops written once are specialised for their arguments. */
#define SPECIALISED __attribute__((flatten))

#define VECTOR_OF(type) type __attribute__((vector_size(LANES * sizeof(type))))
typedef VECTOR_OF(float) floats;
typedef VECTOR_OF(int32_t) ints;
typedef VECTOR_OF(uint32_t) words;
typedef VECTOR_OF(uint16_t) shorts;
typedef VECTOR_OF(uint8_t) bytes;
typedef VECTOR_OF(double) doubles;

#define SIGN_BIT 0x80000000U

static inline words splat_word(uint32_t value) {
    return (words){0} + value;
}

static inline floats splat(float value) {
    return value - (floats){0}; /* adding would lose the sign of a zero */
}

static inline ints lane_numbers(void) {
    static const int32_t numbers[IPU_MAX_LANES] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    ints result;
    memcpy(&result, numbers, sizeof result);
    return result;
}

static inline words choose_words(ints mask, words if_true, words if_false) {
    return ((words)mask & if_true) | (~(words)mask & if_false);
}

static inline floats choose(ints mask, floats if_true, floats if_false) {
    return (floats)choose_words(mask, (words)if_true, (words)if_false);
}

static inline floats magnitude(floats x) {
    return (floats)((words)x & ~SIGN_BIT);
}

static inline floats with_sign_of(floats size, floats x) {
    return (floats)((words)size | ((words)x & SIGN_BIT));
}

/* These two give x if either is NaN. */
static inline floats at_least(floats x, floats limit) {
#if LANES == 16
    return _mm512_max_ps(limit, x);
#elif LANES == 8
    return _mm256_max_ps(limit, x);
#elif defined(__x86_64__)
    return _mm_max_ps(limit, x);
#else
    return choose(limit > x, limit, x);
#endif
}

static inline floats at_most(floats x, floats limit) {
#if LANES == 16
    return _mm512_min_ps(limit, x);
#elif LANES == 8
    return _mm256_min_ps(limit, x);
#elif defined(__x86_64__)
    return _mm_min_ps(limit, x);
#else
    return choose(limit < x, limit, x);
#endif
}

static inline floats nan_or(floats maybe_nan, floats otherwise) {
#if LANES == 16
    return _mm512_mask_mov_ps(otherwise, _mm512_cmp_ps_mask(maybe_nan, maybe_nan, _CMP_UNORD_Q), maybe_nan);
#else
    return choose(maybe_nan != maybe_nan, maybe_nan, otherwise); // NOLINT(misc-redundant-expression)
#endif
}

/* These two pass NaN on. A running result goes first, where it waits least. */
static inline floats maximum(floats a, floats b) {
    return nan_or(b, at_least(a, b));
}

static inline floats minimum(floats a, floats b) {
    return nan_or(b, at_most(a, b));
}

static inline floats multiply_add(floats a, floats b, floats c) {
#if LANES == 16
    return _mm512_fmadd_ps(a, b, c);
#elif LANES == 8
    return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

static inline floats square_root(floats x) {
#if LANES == 16
    return _mm512_sqrt_ps(x);
#elif LANES == 8
    return _mm256_sqrt_ps(x);
#elif defined(__x86_64__)
    return _mm_sqrt_ps(x);
#elif defined(__aarch64__)
    return vsqrtq_f32(x);
#else
    return (floats){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
#endif
}

static inline floats widen_halves(shorts halves) {
#if LANES == 16
    return _mm512_cvtph_ps((__m256i)halves);
#elif LANES == 8
    return _mm256_cvtph_ps((__m128i)halves);
#elif defined(__aarch64__)
    return vcvt_f32_f16((float16x4_t)halves);
#else
    return (floats){ipu_half_to_float(halves[0]), ipu_half_to_float(halves[1]), ipu_half_to_float(halves[2]),
                    ipu_half_to_float(halves[3])};
#endif
}

/* As ipu_half_from_float. */
static inline shorts narrow_to_halves(floats x) {
    x = choose(magnitude(x) == INFINITY, x, at_most(at_least(x, splat(-65504)), splat(65504)));
#if LANES == 16
    return (shorts)_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
#elif LANES == 8
    return (shorts)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__aarch64__)
    return (shorts)vcvt_f16_f32(x);
#else
    return (shorts){ipu_half_from_float(x[0]), ipu_half_from_float(x[1]), ipu_half_from_float(x[2]),
                    ipu_half_from_float(x[3])};
#endif
}

/* Loads and stores touch only `count` elements, or LANES if that is less. Other lanes load as zero. */

/* For less than 32 bytes, in pieces of fixed sizes, which need no call. */
static inline void copy_few(void *dest, const void *source, size_t size_bytes) {
    size_t done = 0;
#pragma GCC unroll 5
    for (size_t piece = 16; piece; piece /= 2) {
        if (size_bytes & piece) {
            memcpy((char *)dest + done, (const char *)source + done, piece);
            done += piece;
        }
    }
}

static inline unsigned first_lanes(int64_t count) {
    return (1U << count) - 1;
}

static inline words load_words(const void *source, int64_t count) {
    words result = {0};
    if (count >= LANES)
        memcpy(&result, source, sizeof result);
    else
#if LANES == 16
        result = (words)_mm512_maskz_loadu_epi32(first_lanes(count), source);
#elif LANES == 8
        result = (words)_mm256_maskload_epi32(source, (__m256i)(lane_numbers() < (int32_t)count));
#else
        copy_few(&result, source, (size_t)count % LANES * sizeof(uint32_t));
#endif
    return result;
}

static inline void store_words(void *dest, words value, int64_t count) {
    if (count >= LANES)
        memcpy(dest, &value, sizeof value);
    else
#if LANES == 16
        _mm512_mask_storeu_epi32(dest, first_lanes(count), (__m512i)value);
#else
        copy_few(dest, &value, (size_t)count % LANES * sizeof(uint32_t));
#endif
}

static inline shorts load_shorts(const void *source, int64_t count) {
    shorts result = {0};
    if (count >= LANES)
        memcpy(&result, source, sizeof result);
    else
#if LANES == 16
        result = (shorts)_mm256_maskz_loadu_epi16(first_lanes(count), source);
#else
        copy_few(&result, source, (size_t)count % LANES * sizeof(uint16_t));
#endif
    return result;
}

static inline void store_shorts(void *dest, shorts value, int64_t count) {
    if (count >= LANES)
        memcpy(dest, &value, sizeof value);
    else
#if LANES == 16
        _mm256_mask_storeu_epi16(dest, first_lanes(count), (__m256i)value);
#else
        copy_few(dest, &value, (size_t)count % LANES * sizeof(uint16_t));
#endif
}

static inline words load_bytes(const void *source, int64_t count) {
    bytes result = {0};
    if (count >= LANES)
        memcpy(&result, source, sizeof result);
    else
        copy_few(&result, source, (size_t)count % LANES);
#if LANES == 16
    return (words)_mm512_cvtepu8_epi32((__m128i)result);
#elif LANES == 8
    return (words)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)result));
#else
    return __builtin_convertvector(__builtin_convertvector(result, shorts), words);
#endif
}

static inline void store_bytes(void *dest, words value, int64_t count) {
    bytes narrow = __builtin_convertvector(__builtin_convertvector(value, shorts), bytes);
    if (count >= LANES)
        memcpy(dest, &narrow, sizeof narrow);
    else
        copy_few(dest, &narrow, (size_t)count % LANES);
}

/* From and to element `index` of an array of float32 or float16. */
static inline floats load_floats(const void *source, int64_t index, int64_t count, bool is_half) {
    if (is_half)
        return widen_halves(load_shorts((const uint16_t *)source + index, count));
    return (floats)load_words((const float *)source + index, count);
}

static inline void store_floats(void *dest, int64_t index, floats value, int64_t count, bool is_half) {
    if (is_half)
        store_shorts((uint16_t *)dest + index, narrow_to_halves(value), count);
    else
        store_words((float *)dest + index, (words)value, count);
}

/* Lane i gets lane i ^ distance, for a power of two. */
static inline words swap_lanes(words x, int distance) {
#if LANES == 16
    return (words)_mm512_permutexvar_epi32((__m512i)(lane_numbers() ^ distance), (__m512i)x);
#elif LANES == 8
    return (words)_mm256_permutevar8x32_epi32((__m256i)x, (__m256i)(lane_numbers() ^ distance));
#else
    return (words){x[distance], x[1 ^ distance], x[2 ^ distance], x[3 ^ distance]};
#endif
}

/* Runs a statement for each vector of `total` elements, with `at` its first element and `count` its length.
 * The statement is compiled twice, so that the body has no masks and the tail computes the same bits. */
#define EACH_VECTOR(total, ...)                                                                              \
    do {                                                                                                     \
        int64_t at = 0;                                                                                      \
        for (const int64_t count = LANES; at + count <= (total); at += count)                                \
            __VA_ARGS__;                                                                                     \
        const int64_t count = (total) & (LANES - 1);                                                         \
        if (count)                                                                                           \
            __VA_ARGS__;                                                                                     \
    } while (0)

#endif
