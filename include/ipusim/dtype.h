/* Element types. */
#ifndef IPUSIM_DTYPE_H
#define IPUSIM_DTYPE_H

#include <ipusim/status.h>
#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum ipu_dtype {
    IPU_FLOAT32 = 0,
    IPU_FLOAT16 = 1,
    IPU_BOOL = 2,
    IPU_INT8 = 3,
    IPU_UINT8 = 4,
    IPU_INT16 = 5,
    IPU_UINT16 = 6,
    IPU_INT32 = 7,
    IPU_UINT32 = 8,
    /* An IPU has no 64-bit types. These describe host data, which is narrowed on its way in. */
    IPU_INT64 = 9,
    IPU_UINT64 = 10,
    IPU_FLOAT64 = 11,
    /* One byte: a sign, 4 or 5 bits of exponent, and 3 or 2 of fraction. See docs/numbers.md. */
    IPU_FLOAT8_143 = 12,
    IPU_FLOAT8_152 = 13
} ipu_dtype;

IPU_API size_t ipu_dtype_bytes(ipu_dtype dtype);     /* 0 for a value outside the enum */
IPU_API const char *ipu_dtype_name(ipu_dtype dtype); /* NumPy's, if any; NULL outside the enum */

/* Multiplies `count` aligned host elements by 2^log2_scale, which is in [-32, 32), and converts them from a
 * float type to a float8 type or back. What overflows becomes NaN, or else the largest number. */
IPU_API ipu_status *ipu_float8_convert(ipu_dtype from, const void *source, ipu_dtype to, void *dest,
                                       size_t count, int log2_scale, bool nan_on_overflow);
/* The log2 scale that leaves least of the data's energy outside the range of the float8 type `to`, as the op
 * float8_mse_scale finds it, and an estimate of the mean squared error of converting with it. */
IPU_API ipu_status *ipu_float8_find_scale(ipu_dtype from, const void *source, ipu_dtype to, size_t count,
                                          int *out_log2_scale, double *out_error);

#ifdef __cplusplus
}
#endif
#endif
