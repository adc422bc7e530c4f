#include "tools/array_file.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FIRST_READ_BYTES = 1 << 16,
    DIMS_TAG = 0x08, /* an ONNX tensor starts with one of these */
    DATA_TYPE_TAG = 0x10
};

typedef enum format {
    UNKNOWN,
    NPY,
    NPZ,
    TENSOR
} format;

typedef struct contents {
    uint8_t *bytes;
    size_t size_bytes;
    bool is_mapped;
} contents;

bool has_ending(const char *path, const char *ending) {
    size_t length = strlen(path);
    return length >= strlen(ending) && strcasecmp(path + length - strlen(ending), ending) == 0;
}

static bool starts_with(const contents *c, const char *text) {
    return c->size_bytes >= strlen(text) && memcmp(c->bytes, text, strlen(text)) == 0;
}

static format format_of(const char *path, const contents *c) {
    if (starts_with(c, "\x93"))
        return NPY;
    if (starts_with(c, "PK\3\4") || starts_with(c, "PK\5\6"))
        return NPZ;
    bool has_tag = c->size_bytes && (c->bytes[0] == DIMS_TAG || c->bytes[0] == DATA_TYPE_TAG);
    return has_tag || has_ending(path, ".pb") ? TENSOR : UNKNOWN;
}

/* A device may never end, so reading goes on only in a format that we know. */
static bool read_stream(FILE *file, const char *path, contents *c) {
    for (size_t capacity = FIRST_READ_BYTES;; capacity *= 2) {
        uint8_t *grown = realloc(c->bytes, capacity);
        if (!grown)
            return false;
        c->bytes = grown;
        c->size_bytes += fread(grown + c->size_bytes, 1, capacity - c->size_bytes, file);
        if (c->size_bytes < capacity || format_of(path, c) == UNKNOWN)
            return !ferror(file);
    }
}

/* Mapped, so that an estimate touches only the header. */
static bool load(const char *path, contents *c, npy_fault *fault) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return npy_refuse_unreadable(fault);
    struct stat info;
    if (fstat(fileno(file), &info) == 0 && S_ISREG(info.st_mode) && info.st_size > 0) {
        void *bytes = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fileno(file), 0);
        if (bytes != MAP_FAILED)
            *c = (contents){bytes, (size_t)info.st_size, true};
    }
    bool is_loaded = c->is_mapped || read_stream(file, path, c) || npy_refuse_unreadable(fault);
    fclose(file);
    return is_loaded;
}

static bool decode_tensor(ipu_onnx *model, byte_span file, npy_header *out_header, void **out_data,
                          npy_fault *fault) {
    npy_header header = {0};
    const int64_t *dims;
    const void *data;
    ipu_status *status = ipu_onnx_parse_tensor(model, file.bytes, file.size_bytes, &header.dtype,
                                               &header.shape.rank, &dims, &data);
    if (status) {
        (void)NPY_REFUSE(fault, "cannot be read as an ONNX tensor: %s", ipu_status_message(status));
        ipu_status_free(status);
        return false;
    }
    memcpy(header.shape.dims, dims, (size_t)header.shape.rank * sizeof *dims);
    *out_header = header;
    return !out_data || npy_copy_data(&header, data, out_data, fault);
}

/* The NAME of "FILE.npz:NAME", which it cuts off; or NULL. */
static const char *cut_member(char *path) {
    char *ending = access(path, F_OK) == 0 ? NULL : strcasestr(path, ".npz:");
    if (!ending)
        return NULL;
    ending[strlen(".npz")] = '\0';
    return ending + strlen(".npz:");
}

static bool decode(ipu_onnx *model, const char *path, const contents *c, npz_choice choice,
                   npy_header *out_header, void **out_data, npy_fault *fault) {
    byte_span file = {c->bytes, c->size_bytes};
    if (c->size_bytes == 0)
        return NPY_REFUSE(fault, "is empty");
    if (starts_with(c, "version https://git-lfs"))
        return NPY_REFUSE(fault, "is a Git LFS pointer: fetch the real file with 'git lfs pull'");
    switch (format_of(path, c)) {
    case NPY:
        return npy_decode(file, file.size_bytes, out_header, out_data, fault);
    case NPZ:
        return npz_decode(file, choice, out_header, out_data, fault);
    case TENSOR:
        return decode_tensor(model, file, out_header, out_data, fault);
    default:
        return NPY_REFUSE(fault, "is not a .npy, .npz or .pb file");
    }
}

bool array_file_read(ipu_onnx *model, const char *path, const char *input, npy_header *out_header,
                     void **out_data, npy_fault *fault) {
    char file_path[PATH_MAX];
    if (snprintf(file_path, sizeof file_path, "%s", path) >= PATH_MAX)
        return NPY_REFUSE(fault, "cannot be read: %s", strerror(ENAMETOOLONG));
    const char *member = cut_member(file_path);
    npz_choice choice = {.name = member ? member : input, .takes_only_array = !member};
    contents c = {0};
    bool is_read =
        load(file_path, &c, fault) && decode(model, file_path, &c, choice, out_header, out_data, fault);
    if (c.is_mapped)
        munmap(c.bytes, c.size_bytes);
    else
        free(c.bytes);
    return is_read;
}
