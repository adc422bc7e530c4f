/* Decoding a .npy file. */
#include "tools/npy.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAGIC_BYTES = sizeof NPY_MAGIC - 1,
    VERSION_BYTES = 2
};

uint64_t little_endian(const uint8_t *bytes, int count) {
    uint64_t value = 0;
    while (count-- > 0)
        value = value << 8 | bytes[count];
    return value;
}

bool npy_refuse_unreadable(npy_fault *fault) {
    return NPY_REFUSE(fault, "cannot be read: %s", strerror(errno));
}

static bool check_header_reaches(byte_span file, size_t end_bytes, npy_fault *fault) {
    return file.size_bytes >= end_bytes || NPY_REFUSE(fault, "is truncated inside its header");
}

static bool read_header(byte_span file, npy_header *out_header, size_t *out_header_bytes, npy_fault *fault) {
    size_t start = MAGIC_BYTES + VERSION_BYTES;
    if (!check_header_reaches(file, start, fault))
        return false;
    if (memcmp(file.bytes, NPY_MAGIC, MAGIC_BYTES) != 0)
        return NPY_REFUSE(fault, "is not a .npy file");
    const uint8_t *version = file.bytes + MAGIC_BYTES;
    if (version[0] < 1 || version[0] > 3 || version[1] != 0)
        return NPY_REFUSE(fault, "is in version %d.%d of the .npy format, and ipusim reads versions 1 to 3",
                          version[0], version[1]);
    int length_bytes = version[0] == 1 ? 2 : 4;
    start += (size_t)length_bytes;
    if (!check_header_reaches(file, start, fault))
        return false;
    size_t text_bytes = little_endian(version + VERSION_BYTES, length_bytes);
    *out_header_bytes = start + text_bytes;
    if (*out_header_bytes > NPY_MAX_HEADER_BYTES)
        return NPY_REFUSE(fault, "has a damaged .npy header, which claims %zu bytes", text_bytes);
    if (!check_header_reaches(file, *out_header_bytes, fault))
        return false;
    char *text = strndup((const char *)file.bytes + start, text_bytes);
    if (!text)
        return npy_refuse_unreadable(fault);
    bool is_read = npy_parse_header(text, out_header, fault);
    free(text);
    return is_read;
}

static label header_label(const npy_header *header) {
    return array_label(header->dtype, header->shape.rank, header->shape.dims);
}

static bool count_data_bytes(const npy_header *header, size_t *out_bytes, npy_fault *fault) {
    size_t bytes = ipu_dtype_bytes(header->dtype);
    for (int axis = 0; axis < header->shape.rank; axis++)
        if (__builtin_mul_overflow(bytes, header->shape.dims[axis], &bytes))
            return NPY_REFUSE(fault, "claims an impossible size, %s", header_label(header).chars);
    *out_bytes = bytes;
    return true;
}

static void swap_bytes(char *data, size_t bytes, size_t elem_bytes) {
    for (char *elem = data; elem < data + bytes; elem += elem_bytes) {
        for (size_t i = 0; i < elem_bytes / 2; i++) {
            char low = elem[i];
            elem[i] = elem[elem_bytes - 1 - i];
            elem[elem_bytes - 1 - i] = low;
        }
    }
}

static void copy_to_row_major(char *rows, const char *data, size_t bytes, const npy_header *header) {
    const shape *s = &header->shape;
    size_t elem_bytes = ipu_dtype_bytes(header->dtype);
    size_t stride_bytes[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < s->rank; axis++)
        stride_bytes[axis] = axis ? stride_bytes[axis - 1] * (size_t)s->dims[axis - 1] : elem_bytes;
    int64_t index[SHAPE_MAX_RANK] = {0};
    for (size_t to = 0, from = 0; to < bytes; to += elem_bytes) {
        memcpy(rows + to, data + from, elem_bytes);
        for (int axis = s->rank - 1; axis >= 0; axis--) {
            from += stride_bytes[axis];
            if (++index[axis] < s->dims[axis])
                break;
            from -= stride_bytes[axis] * (size_t)s->dims[axis];
            index[axis] = 0;
        }
    }
}

bool npy_copy_data(const npy_header *header, const void *data, void **out_data, npy_fault *fault) {
    size_t bytes = 0;
    if (!count_data_bytes(header, &bytes, fault))
        return false;
    char *rows = *out_data = malloc(bytes ? bytes : 1);
    if (!rows)
        return npy_refuse_unreadable(fault);
    if (bytes == 0)
        return true;
    if (header->is_fortran_order)
        copy_to_row_major(rows, data, bytes, header);
    else
        memcpy(rows, data, bytes);
    if (header->is_byte_swapped)
        swap_bytes(rows, bytes, ipu_dtype_bytes(header->dtype));
    return true;
}

bool npy_decode(byte_span file, size_t whole_bytes, npy_header *out_header, void **out_data,
                npy_fault *fault) {
    size_t header_bytes = 0;
    size_t data_bytes = 0;
    if (!read_header(file, out_header, &header_bytes, fault) ||
        !count_data_bytes(out_header, &data_bytes, fault))
        return false;
    if (whole_bytes - header_bytes < data_bytes)
        return NPY_REFUSE(fault, "is truncated: its %s needs %zu bytes of data, but it has %zu",
                          header_label(out_header).chars, data_bytes, whole_bytes - header_bytes);
    return !out_data || npy_copy_data(out_header, file.bytes + header_bytes, out_data, fault);
}
