/* Reading a .npy file, from start to end, so that a pipe will do. */
#include "tools/npy.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAGIC_BYTES = sizeof NPY_MAGIC - 1,
    MAX_HEADER_BYTES = 1 << 20
};

static bool refuse_unreadable(npy_fault *fault) {
    return NPY_REFUSE(fault, "cannot be read: %s", strerror(errno));
}

static bool read_header_bytes(FILE *file, void *out_bytes, size_t count, npy_fault *fault) {
    if (fread(out_bytes, 1, count, file) == count)
        return true;
    return ferror(file) ? refuse_unreadable(fault) : NPY_REFUSE(fault, "is truncated inside its header");
}

static bool read_magic(FILE *file, npy_fault *fault) {
    char magic[MAGIC_BYTES] = "";
    size_t count = fread(magic, 1, sizeof magic, file);
    if (ferror(file))
        return refuse_unreadable(fault);
    if (count == 0)
        return NPY_REFUSE(fault, "is empty");
    if (memcmp(magic, "PK\3\4", 4) == 0)
        return NPY_REFUSE(fault, "is a zip archive, such as .npz: save the one array with numpy.save");
    if (memcmp(magic, "version https://git-lfs", sizeof magic) == 0)
        return NPY_REFUSE(fault, "looks like a Git LFS pointer: fetch the real file with 'git lfs pull'");
    return memcmp(magic, NPY_MAGIC, count) == 0 || NPY_REFUSE(fault, "is not a .npy file");
}

static bool read_header(FILE *file, npy_header *out_header, npy_fault *fault) {
    unsigned char version[2];
    unsigned char length[4] = {0};
    if (!read_magic(file, fault) || !read_header_bytes(file, version, sizeof version, fault))
        return false;
    if (version[0] < 1 || version[0] > 3 || version[1] != 0)
        return NPY_REFUSE(fault, "is in version %d.%d of the .npy format, and ipusim reads versions 1 to 3",
                          version[0], version[1]);
    if (!read_header_bytes(file, length, version[0] == 1 ? 2 : 4, fault))
        return false;
    size_t text_bytes =
        length[0] | (size_t)length[1] << 8 | (size_t)length[2] << 16 | (size_t)length[3] << 24;
    if (text_bytes > MAX_HEADER_BYTES)
        return NPY_REFUSE(fault, "has a damaged .npy header, which claims %zu bytes", text_bytes);
    char *text = calloc(text_bytes + 1, 1);
    if (!text)
        return refuse_unreadable(fault);
    bool is_read =
        read_header_bytes(file, text, text_bytes, fault) && npy_parse_header(text, out_header, fault);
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

static bool refuse_truncated(const npy_header *header, size_t bytes, size_t found_bytes, npy_fault *fault) {
    return NPY_REFUSE(fault, "is truncated: its %s needs %zu bytes of data, but it has %zu",
                      header_label(header).chars, bytes, found_bytes);
}

/* Before any memory is spent on what the header claims. */
static bool check_file_size(FILE *file, const npy_header *header, size_t bytes, npy_fault *fault) {
    struct stat info;
    if (fstat(fileno(file), &info) != 0 || !S_ISREG(info.st_mode))
        return true;
    size_t found_bytes = (size_t)(info.st_size - ftello(file));
    return found_bytes >= bytes || refuse_truncated(header, bytes, found_bytes, fault);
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

/* Consumes `data`. NULL if memory ran out. */
static char *to_row_major(char *data, size_t bytes, const npy_header *header) {
    const shape *s = &header->shape;
    size_t elem_bytes = ipu_dtype_bytes(header->dtype);
    size_t stride_bytes[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < s->rank; axis++)
        stride_bytes[axis] = axis ? stride_bytes[axis - 1] * (size_t)s->dims[axis - 1] : elem_bytes;
    int64_t index[SHAPE_MAX_RANK] = {0};
    char *rows = malloc(bytes);
    for (size_t to = 0, from = 0; rows && to < bytes; to += elem_bytes) {
        memcpy(rows + to, data + from, elem_bytes);
        for (int axis = s->rank - 1; axis >= 0; axis--) {
            from += stride_bytes[axis];
            if (++index[axis] < s->dims[axis])
                break;
            from -= stride_bytes[axis] * (size_t)s->dims[axis];
            index[axis] = 0;
        }
    }
    free(data);
    return rows;
}

static bool read_data(FILE *file, const npy_header *header, size_t bytes, void **out_data, npy_fault *fault) {
    char *data = malloc(bytes ? bytes : 1);
    if (!data)
        return refuse_unreadable(fault);
    size_t found_bytes = fread(data, 1, bytes, file);
    if (found_bytes < bytes) {
        bool is_read =
            ferror(file) ? refuse_unreadable(fault) : refuse_truncated(header, bytes, found_bytes, fault);
        free(data);
        return is_read;
    }
    if (header->is_byte_swapped)
        swap_bytes(data, bytes, ipu_dtype_bytes(header->dtype));
    *out_data = header->is_fortran_order && bytes > 0 ? to_row_major(data, bytes, header) : data;
    return *out_data || refuse_unreadable(fault);
}

bool npy_read(const char *path, npy_header *out_header, void **out_data, npy_fault *fault) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return refuse_unreadable(fault);
    size_t bytes = 0;
    bool is_read = read_header(file, out_header, fault) && count_data_bytes(out_header, &bytes, fault) &&
                   check_file_size(file, out_header, bytes, fault) &&
                   (!out_data || read_data(file, out_header, bytes, out_data, fault));
    fclose(file);
    return is_read;
}
