/* Element types, and conversions between them on the host. */
#ifndef IPU_BASE_DTYPE_H
#define IPU_BASE_DTYPE_H

#include "base/status.h"

#include <ipusim/dtype.h>
#include <stdbool.h>
#include <stdint.h>

/* float8 means nothing without its scale, so it does not count as a float: here it is a byte to be moved. */
bool ipu_dtype_is_float(ipu_dtype dtype);
bool ipu_dtype_is_float8(ipu_dtype dtype);
bool ipu_dtype_is_signed(ipu_dtype dtype);         /* floats and signed integers */
bool ipu_dtype_is_native(ipu_dtype dtype);         /* valid, and an IPU can hold it */
ipu_dtype ipu_dtype_narrowed(ipu_dtype dtype);     /* what an IPU holds it as */
const char *ipu_dtype_short_name(ipu_dtype dtype); /* "f32", as in the IR's dump */

/* The range of a float8 scale's exponent is [-IPU_FLOAT8_SCALE_LIMIT, IPU_FLOAT8_SCALE_LIMIT). */
enum {
    IPU_FLOAT8_SCALE_LIMIT = 32
};

/* The exponents are those of the smallest and of the largest positive number. */
typedef struct ipu_float8_format {
    int fraction_bits, lowest_exponent, highest_exponent;
    float largest;
} ipu_float8_format;

static inline ipu_float8_format ipu_float8_format_of(ipu_dtype dtype) {
    return dtype == IPU_FLOAT8_143 ? (ipu_float8_format){3, -10, 7, 240}
                                   : (ipu_float8_format){2, -17, 15, 57344};
}

/* One element, at any alignment. Storing saturates at the type's range; NaN becomes integer 0. */
double ipu_element_load(ipu_dtype dtype, const void *items, int64_t index);
void ipu_element_store(ipu_dtype dtype, void *items, int64_t index, double value);

/* Converts `count` elements, at any alignment. An integer that does not fit `to` is an error naming it. */
ipu_status *ipu_convert(ipu_dtype from, const void *source, ipu_dtype to, void *dest, int64_t count);

#endif
