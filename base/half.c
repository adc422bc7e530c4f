#include "base/half.h"

#include <math.h>
#include <string.h>

enum {
    HALF_SIGN = 0x8000,
    HALF_INFINITY = 0x7C00,
    HALF_LARGEST = 0x7BFF,
    HALF_QUIET_NAN = 0x7E00
};
enum {
    DROPPED_BITS = 13,
    EXPONENT_SHIFT = (127 - 15) << 23
};

uint16_t ipu_half_from_float(float value) {
    unsigned sign = signbit(value) ? HALF_SIGN : 0;
    float size = fabsf(value);
    if (isnan(value))
        return (uint16_t)(sign | HALF_QUIET_NAN);
    if (size >= 65504.0F)
        return (uint16_t)(sign | (isinf(value) ? HALF_INFINITY : HALF_LARGEST));
    if (size < 0x1p-14F)
        return (uint16_t)(sign | (unsigned)rintf(size * 0x1p24F));
    uint32_t bits;
    memcpy(&bits, &size, sizeof bits);
    bits += (1U << (DROPPED_BITS - 1)) - 1 + ((bits >> DROPPED_BITS) & 1);
    return (uint16_t)(sign | (bits - EXPONENT_SHIFT) >> DROPPED_BITS);
}

float ipu_half_to_float(uint16_t half) {
    uint32_t magnitude = half & (HALF_SIGN - 1U);
    uint32_t bits = (magnitude << DROPPED_BITS) + EXPONENT_SHIFT * (magnitude >= HALF_INFINITY ? 2U : 1U);
    float size;
    memcpy(&size, &bits, sizeof size);
    if (magnitude < 0x400)
        size = (float)magnitude * 0x1p-24F;
    return half & HALF_SIGN ? -size : size;
}

void ipu_halves_from_floats(uint16_t *dest, const float *source, size_t count) {
    for (size_t i = 0; i < count; i++)
        dest[i] = ipu_half_from_float(source[i]);
}

void ipu_floats_from_halves(float *dest, const uint16_t *source, size_t count) {
    for (size_t i = 0; i < count; i++)
        dest[i] = ipu_half_to_float(source[i]);
}
