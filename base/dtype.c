#include "base/dtype.h"

#include "base/arithmetic.h"
#include "base/half.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const struct {
    const char *name, *short_name;
    size_t bytes;
    bool is_float;
    double lowest, highest;
} dtypes[] = {
    [IPU_FLOAT32] = {"float32", "f32", 4, true, -INFINITY, INFINITY},
    [IPU_FLOAT16] = {"float16", "f16", 2, true, -INFINITY, INFINITY},
    [IPU_BOOL] = {"bool", "bool", 1, false, 0, 1},
    [IPU_INT8] = {"int8", "i8", 1, false, INT8_MIN, INT8_MAX},
    [IPU_UINT8] = {"uint8", "u8", 1, false, 0, UINT8_MAX},
    [IPU_INT16] = {"int16", "i16", 2, false, INT16_MIN, INT16_MAX},
    [IPU_UINT16] = {"uint16", "u16", 2, false, 0, UINT16_MAX},
    [IPU_INT32] = {"int32", "i32", 4, false, INT32_MIN, INT32_MAX},
    [IPU_UINT32] = {"uint32", "u32", 4, false, 0, UINT32_MAX},
    /* The largest doubles that these types hold. */
    [IPU_INT64] = {"int64", "i64", 8, false, -0x1p63, 0x1.fffffffffffffp62},
    [IPU_UINT64] = {"uint64", "u64", 8, false, 0, 0x1.fffffffffffffp63},
    [IPU_FLOAT64] = {"float64", "f64", 8, true, -INFINITY, INFINITY},
    [IPU_FLOAT8_143] = {"float8_143", "f8_143", 1, false, 0, UINT8_MAX},
    [IPU_FLOAT8_152] = {"float8_152", "f8_152", 1, false, 0, UINT8_MAX},
};

typedef union element {
    float f32;
    double f64;
    int8_t i8;
    uint8_t u8;
    int16_t i16;
    uint16_t u16;
    int32_t i32;
    uint32_t u32;
    int64_t i64;
    uint64_t u64;
} element;

static bool is_valid(ipu_dtype dtype) {
    return (size_t)dtype < IPU_COUNT(dtypes);
}

size_t ipu_dtype_bytes(ipu_dtype dtype) {
    return is_valid(dtype) ? dtypes[dtype].bytes : 0;
}

const char *ipu_dtype_name(ipu_dtype dtype) {
    return is_valid(dtype) ? dtypes[dtype].name : NULL;
}

const char *ipu_dtype_short_name(ipu_dtype dtype) {
    return is_valid(dtype) ? dtypes[dtype].short_name : "?";
}

bool ipu_dtype_is_float(ipu_dtype dtype) {
    return is_valid(dtype) && dtypes[dtype].is_float;
}

bool ipu_dtype_is_float8(ipu_dtype dtype) {
    return dtype == IPU_FLOAT8_143 || dtype == IPU_FLOAT8_152;
}

bool ipu_dtype_is_signed(ipu_dtype dtype) {
    return is_valid(dtype) && dtypes[dtype].lowest < 0;
}

bool ipu_dtype_is_native(ipu_dtype dtype) {
    return is_valid(dtype) && dtypes[dtype].bytes <= 4;
}

ipu_dtype ipu_dtype_narrowed(ipu_dtype dtype) {
    switch (dtype) {
    case IPU_INT64:
        return IPU_INT32;
    case IPU_UINT64:
        return IPU_UINT32;
    case IPU_FLOAT64:
        return IPU_FLOAT32;
    default:
        return dtype;
    }
}

double ipu_element_load(ipu_dtype dtype, const void *items, int64_t index) {
    element e = {.u64 = 0};
    memcpy(&e, (const char *)items + (size_t)index * dtypes[dtype].bytes, dtypes[dtype].bytes);
    switch (dtype) {
    case IPU_FLOAT32:
        return e.f32;
    case IPU_FLOAT16:
        return ipu_half_to_float(e.u16);
    case IPU_BOOL:
        return e.u8 != 0;
    case IPU_INT8:
        return e.i8;
    case IPU_UINT8:
    case IPU_FLOAT8_143:
    case IPU_FLOAT8_152:
        return e.u8;
    case IPU_INT16:
        return e.i16;
    case IPU_UINT16:
        return e.u16;
    case IPU_INT32:
        return e.i32;
    case IPU_UINT32:
        return e.u32;
    case IPU_INT64:
        return (double)e.i64;
    case IPU_UINT64:
        return (double)e.u64;
    default:
        return e.f64;
    }
}

void ipu_element_store(ipu_dtype dtype, void *items, int64_t index, double value) {
    element e = {.u64 = 0};
    double whole = isnan(value) ? 0 : fmin(fmax(value, dtypes[dtype].lowest), dtypes[dtype].highest);
    if (dtype == IPU_FLOAT64)
        e.f64 = value;
    else if (dtype == IPU_FLOAT32)
        e.f32 = (float)value;
    else if (dtype == IPU_FLOAT16)
        e.u16 = ipu_half_from_float((float)value);
    else if (dtype == IPU_BOOL)
        e.u8 = value != 0;
    else if (whole < 0) /* little-endian, as the IPU is: the low bytes are the narrow value */
        e.i64 = (int64_t)whole;
    else
        e.u64 = (uint64_t)whole;
    memcpy((char *)items + (size_t)index * dtypes[dtype].bytes, &e, dtypes[dtype].bytes);
}

static bool is_aligned(const void *source, const void *dest) {
    return ((uintptr_t)source | (uintptr_t)dest) % sizeof(float) == 0;
}

ipu_status *ipu_convert(ipu_dtype from, const void *source, ipu_dtype to, void *dest, int64_t count) {
    if (count == 0)
        return NULL;
    if (from == to && from != IPU_BOOL) {
        memcpy(dest, source, (size_t)count * dtypes[to].bytes);
    } else if (from == IPU_FLOAT32 && to == IPU_FLOAT16 && is_aligned(source, dest)) {
        ipu_halves_from_floats(dest, source, (size_t)count);
    } else if (from == IPU_FLOAT16 && to == IPU_FLOAT32 && is_aligned(source, dest)) {
        ipu_floats_from_halves(dest, source, (size_t)count);
    } else {
        for (int64_t i = 0; i < count; i++) {
            double value = ipu_element_load(from, source, i);
            if (value < dtypes[to].lowest || value > dtypes[to].highest)
                return ipu_error(IPU_INVALID, "element %" PRId64 " is %.0f, which does not fit %s", i, value,
                                 dtypes[to].name);
            ipu_element_store(to, dest, i, value);
        }
    }
    return NULL;
}
