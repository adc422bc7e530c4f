#include "base/half.h"

#include <math.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

enum {
    HALF_SIGN = 0x8000,
    HALF_INFINITY = 0x7C00,
    HALF_LARGEST = 0x7BFF,
    HALF_QUIET_NAN = 0x7E00,
    HALF_FRACTION = 0x3FF
};
enum {
    DROPPED_BITS = 13,
    EXPONENT_SHIFT = (127 - 15) << 23
};

#define LARGEST_HALF 65504.0F

/* A NaN keeps its payload and becomes quiet, as it does in the processors' own conversions. */
uint16_t ipu_half_from_float(float value) {
    unsigned sign = signbit(value) ? HALF_SIGN : 0;
    float size = fabsf(value);
    uint32_t bits;
    memcpy(&bits, &size, sizeof bits);
    if (isnan(value))
        return (uint16_t)(sign | HALF_QUIET_NAN | ((bits >> DROPPED_BITS) & HALF_FRACTION));
    if (size >= LARGEST_HALF)
        return (uint16_t)(sign | (isinf(value) ? HALF_INFINITY : HALF_LARGEST));
    if (size < 0x1p-14F)
        return (uint16_t)(sign | (unsigned)rintf(size * 0x1p24F));
    bits += (1U << (DROPPED_BITS - 1)) - 1 + ((bits >> DROPPED_BITS) & 1);
    return (uint16_t)(sign | (bits - EXPONENT_SHIFT) >> DROPPED_BITS);
}

float ipu_half_to_float(uint16_t half) {
    uint32_t magnitude = half & (HALF_SIGN - 1U);
    if (magnitude > HALF_INFINITY)
        magnitude |= HALF_QUIET_NAN;
    uint32_t bits = (magnitude << DROPPED_BITS) + EXPONENT_SHIFT * (magnitude >= HALF_INFINITY ? 2U : 1U);
    float size;
    memcpy(&size, &bits, sizeof size);
    if (magnitude < 0x400)
        size = (float)magnitude * 0x1p-24F;
    return half & HALF_SIGN ? -size : size;
}

/* narrow_vectors and widen_vectors convert as many whole vectors as they can, and return the count done. */
#if defined(__x86_64__)

static int has_vectors(void) {
    return __builtin_cpu_supports("avx2"); /* which implies F16C; not every compiler can ask for that */
}

__attribute__((target("avx,f16c"))) static size_t narrow_vectors(uint16_t *dest, const float *source,
                                                                 size_t count) {
    size_t done = 0;
    for (; done + 8 <= count; done += 8) {
        __m256 value = _mm256_loadu_ps(source + done);
        __m256 size = _mm256_andnot_ps(_mm256_set1_ps(-0.0F), value);
        __m256 finite = _mm256_cmp_ps(size, _mm256_set1_ps(INFINITY), _CMP_LT_OQ);
        __m256 clamped =
            _mm256_max_ps(_mm256_min_ps(value, _mm256_set1_ps(LARGEST_HALF)), _mm256_set1_ps(-LARGEST_HALF));
        value = _mm256_or_ps(_mm256_and_ps(finite, clamped), _mm256_andnot_ps(finite, value));
        _mm_storeu_si128((void *)(dest + done), _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
    }
    return done;
}

__attribute__((target("avx,f16c"))) static size_t widen_vectors(float *dest, const uint16_t *source,
                                                                size_t count) {
    size_t done = 0;
    for (; done + 8 <= count; done += 8)
        _mm256_storeu_ps(dest + done, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(source + done))));
    return done;
}

#elif defined(__aarch64__)

static int has_vectors(void) {
    return 1;
}

static size_t narrow_vectors(uint16_t *dest, const float *source, size_t count) {
    size_t done = 0;
    for (; done + 4 <= count; done += 4) {
        float32x4_t value = vld1q_f32(source + done);
        uint32x4_t finite = vcaltq_f32(value, vdupq_n_f32(INFINITY));
        float32x4_t clamped =
            vmaxq_f32(vminq_f32(value, vdupq_n_f32(LARGEST_HALF)), vdupq_n_f32(-LARGEST_HALF));
        vst1_u16(dest + done, vreinterpret_u16_f16(vcvt_f16_f32(vbslq_f32(finite, clamped, value))));
    }
    return done;
}

static size_t widen_vectors(float *dest, const uint16_t *source, size_t count) {
    size_t done = 0;
    for (; done + 4 <= count; done += 4)
        vst1q_f32(dest + done, vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(source + done))));
    return done;
}

#else
#define has_vectors() 0
#define narrow_vectors(dest, source, count) 0
#define widen_vectors(dest, source, count) 0
#endif

void ipu_halves_from_floats(uint16_t *dest, const float *source, size_t count) {
    for (size_t i = has_vectors() ? narrow_vectors(dest, source, count) : 0; i < count; i++)
        dest[i] = ipu_half_from_float(source[i]);
}

void ipu_floats_from_halves(float *dest, const uint16_t *source, size_t count) {
    for (size_t i = has_vectors() ? widen_vectors(dest, source, count) : 0; i < count; i++)
        dest[i] = ipu_half_to_float(source[i]);
}

void ipu_half_overflows_to_nan(float *values, size_t count) {
    const uint32_t nan_bits = IPU_NAN_BITS;
    for (size_t i = 0; i < count; i++)
        if (fabsf(values[i]) >= (float)IPU_HALF_OVERFLOW && isfinite(values[i]))
            memcpy(&values[i], &nan_bits, sizeof nan_bits);
}
