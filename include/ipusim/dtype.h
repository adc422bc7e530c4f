/* Element types. */
#ifndef IPUSIM_DTYPE_H
#define IPUSIM_DTYPE_H

#include <ipusim/status.h>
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

#ifdef __cplusplus
}
#endif
#endif
