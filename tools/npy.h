/* NumPy's .npy and .npz files. */
#ifndef IPU_TOOLS_NPY_H
#define IPU_TOOLS_NPY_H

#include "tools/shape.h"

#include <stdio.h>

#define NPY_MAGIC "\x93NUMPY"
#define NPY_HOST_ORDER (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<')

enum {
    NPY_MAX_HEADER_BYTES = 1 << 20
};

typedef struct npy_header {
    ipu_dtype dtype;
    shape shape;
    bool is_fortran_order, is_byte_swapped;
} npy_header;

/* What is wrong with a file, worded to follow its name. */
typedef struct npy_fault {
    char chars[1024];
} npy_fault;

/* Words the fault, and is false. */
#define NPY_REFUSE(fault, ...) (snprintf((fault)->chars, sizeof(fault)->chars, __VA_ARGS__), false)

/* From the header's text, which is a Python dict. */
bool npy_parse_header(const char *text, npy_header *out_header, npy_fault *fault);
char npy_kind(ipu_dtype dtype); /* as in "<f4" */

typedef struct byte_span {
    const uint8_t *bytes;
    size_t size_bytes;
} byte_span;

uint64_t little_endian(const uint8_t *bytes, int count);
bool npy_refuse_unreadable(npy_fault *fault); /* for the reason in errno */

/* The caller frees *out_data, which is row-major and in the host's byte order. With `out_data` NULL, only the
 * header is read, and `file` need be only the first NPY_MAX_HEADER_BYTES of its `whole_bytes`. */
bool npy_decode(byte_span file, size_t whole_bytes, npy_header *out_header, void **out_data,
                npy_fault *fault);
/* Its last step, from data that is all there. */
bool npy_copy_data(const npy_header *header, const void *data, void **out_data, npy_fault *fault);

typedef struct npz_choice {
    const char *name;
    bool takes_only_array; /* whatever its name */
} npz_choice;

bool npz_decode(byte_span file, npz_choice choice, npy_header *out_header, void **out_data, npy_fault *fault);

/* False, with errno set, if the file would not take it. */
bool npy_write(FILE *file, ipu_dtype dtype, int rank, const int64_t *dims, const void *data);

#endif
