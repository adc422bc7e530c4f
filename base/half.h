/* float16 conversions. Narrowing rounds to nearest even, and a finite value beyond the range saturates at
 * +-65504 as on the IPU. Infinities and NaN are kept. */
#ifndef IPU_BASE_HALF_H
#define IPU_BASE_HALF_H

#include <stddef.h>
#include <stdint.h>

enum {
    IPU_HALF_OVERFLOW = 65520, /* the least that rounds beyond the largest float16 */
    IPU_NAN_BITS = 0x7FD9C000  /* of the float32 that narrows to 0x7ECE, the only NaN that an IPU makes */
};

uint16_t ipu_half_from_float(float value);
float ipu_half_to_float(uint16_t half);

void ipu_halves_from_floats(uint16_t *dest, const float *source, size_t count);
void ipu_floats_from_halves(float *dest, const uint16_t *source, size_t count);
/* Makes NaN of the finite values that would saturate. */
void ipu_half_overflows_to_nan(float *values, size_t count);

#endif
