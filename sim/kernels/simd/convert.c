/* Loops that move elements: between dtypes and words, along a broadcast axis, and into dense panels. */
#include "sim/kernels/simd/vector.h"

static inline words load_as_words(ipu_dtype dtype, const void *source, int64_t at, int64_t count) {
    const char *first = source;
    switch (dtype) {
    case IPU_FLOAT16:
        return (words)load_floats(source, at, count, true);
    case IPU_BOOL:
        return (words)(load_bytes(first + at, count) != 0) & 1;
    case IPU_INT8:
        return (load_bytes(first + at, count) ^ 0x80) - 0x80;
    case IPU_UINT8:
        return load_bytes(first + at, count);
    case IPU_INT16:
        return (__builtin_convertvector(load_shorts(first + 2 * at, count), words) ^ 0x8000) - 0x8000;
    case IPU_UINT16:
        return __builtin_convertvector(load_shorts(first + 2 * at, count), words);
    default:
        return load_words(first + 4 * at, count);
    }
}

static inline void store_from_words(ipu_dtype dtype, void *dest, int64_t at, words value, int64_t count) {
    char *first = dest;
    if (dtype == IPU_FLOAT16)
        store_floats(dest, at, (floats)value, count, true);
    else if (dtype == IPU_UINT8)
        store_bytes(first + at, value, count);
    else if (dtype == IPU_UINT16)
        store_shorts(first + 2 * at, __builtin_convertvector(value, shorts), count);
    else
        store_words(first + 4 * at, value, count);
}

#define CONVERSION(name, from, to)                                                                           \
    static SPECIALISED void name(void *out, const void *a, const void *b, const void *c, int64_t total,      \
                                 unsigned scalars) {                                                         \
        (void)b, (void)c, (void)scalars;                                                                     \
        EACH_VECTOR(total, store_from_words(to, out, at, load_as_words(from, a, at, count), count));         \
    }

CONVERSION(copy_words, IPU_UINT32, IPU_UINT32)
CONVERSION(from_float16, IPU_FLOAT16, IPU_UINT32)
CONVERSION(from_bool, IPU_BOOL, IPU_UINT32)
CONVERSION(from_int8, IPU_INT8, IPU_UINT32)
CONVERSION(from_uint8, IPU_UINT8, IPU_UINT32)
CONVERSION(from_int16, IPU_INT16, IPU_UINT32)
CONVERSION(from_uint16, IPU_UINT16, IPU_UINT32)
CONVERSION(to_float16, IPU_UINT32, IPU_FLOAT16)
CONVERSION(to_8_bits, IPU_UINT32, IPU_UINT8)
CONVERSION(to_16_bits, IPU_UINT32, IPU_UINT16)

/* These two store whole vectors, in an order that overwrites whatever runs past the end of a row. */
static SPECIALISED void repeat_row(void *out, const void *source, int64_t rows, int64_t width) {
    for (int64_t at = (width - 1) & -LANES; at >= 0; at -= LANES) {
        words value = load_words((const uint32_t *)source + at, width - at);
        for (int64_t row = 0; row < rows; row++)
            store_words((uint32_t *)out + row * width + at, value, LANES);
    }
}

static SPECIALISED void repeat_column(void *out, const void *source, int64_t rows, int64_t width) {
    for (int64_t row = 0; row < rows; row++) {
        uint32_t value;
        memcpy(&value, (const uint32_t *)source + row, sizeof value);
        for (int64_t at = 0; at < width; at += LANES)
            store_words((uint32_t *)out + row * width + at, splat_word(value), LANES);
    }
}

static inline void pack(float *out, int64_t out_stride, const void *source, const int64_t *offsets,
                        int64_t rows, int64_t width, bool is_half) {
    for (int64_t row = 0; row < rows; row++, out += out_stride) {
        int64_t first = offsets[row];
        EACH_VECTOR(width,
                    store_floats(out, at, load_floats(source, first + at, count, is_half), count, false));
    }
}

static SPECIALISED void pack_floats(float *out, int64_t out_stride, const void *source,
                                    const int64_t *offsets, int64_t rows, int64_t width) {
    pack(out, out_stride, source, offsets, rows, width, false);
}

static SPECIALISED void pack_halves(float *out, int64_t out_stride, const void *source,
                                    const int64_t *offsets, int64_t rows, int64_t width) {
    pack(out, out_stride, source, offsets, rows, width, true);
}

const ipu_convert_loops VERSIONED(ipu_convert) = {
    .load =
        {
            [IPU_FLOAT32] = copy_words,
            [IPU_FLOAT16] = from_float16,
            [IPU_BOOL] = from_bool,
            [IPU_INT8] = from_int8,
            [IPU_UINT8] = from_uint8,
            [IPU_INT16] = from_int16,
            [IPU_UINT16] = from_uint16,
            [IPU_INT32] = copy_words,
            [IPU_UINT32] = copy_words,
            [IPU_FLOAT8_143] = from_uint8,
            [IPU_FLOAT8_152] = from_uint8,
        },
    .store =
        {
            [IPU_FLOAT32] = copy_words,
            [IPU_FLOAT16] = to_float16,
            [IPU_BOOL] = to_8_bits,
            [IPU_INT8] = to_8_bits,
            [IPU_UINT8] = to_8_bits,
            [IPU_INT16] = to_16_bits,
            [IPU_UINT16] = to_16_bits,
            [IPU_INT32] = copy_words,
            [IPU_UINT32] = copy_words,
            [IPU_FLOAT8_143] = to_8_bits,
            [IPU_FLOAT8_152] = to_8_bits,
        },
    .repeat_row = repeat_row,
    .repeat_column = repeat_column,
    .pack_floats = pack_floats,
    .pack_halves = pack_halves,
};
