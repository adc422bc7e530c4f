/* float16 conversions. Narrowing rounds to nearest even, and a finite value beyond the range saturates at
 * +-65504 as on the IPU. Infinities and NaN are kept. */
#ifndef IPU_BASE_HALF_H
#define IPU_BASE_HALF_H

#include <stddef.h>
#include <stdint.h>

uint16_t ipu_half_from_float(float value);
float ipu_half_to_float(uint16_t half);

void ipu_halves_from_floats(uint16_t *dest, const float *source, size_t count);
void ipu_floats_from_halves(float *dest, const uint16_t *source, size_t count);

#endif
