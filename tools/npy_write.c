/* Writing a .npy file, in version 1.0. */
#include "tools/npy.h"

#include <inttypes.h>

enum {
    PREAMBLE_BYTES = 10, /* the magic, the version and the header's length */
    ALIGN_BYTES = 64,
    EXTENT_CHARS = 21
};

bool npy_write(FILE *file, ipu_dtype dtype, int rank, const int64_t *dims, const void *data) {
    char text[ALIGN_BYTES + SHAPE_MAX_RANK * EXTENT_CHARS];
    size_t data_bytes = ipu_dtype_bytes(dtype);
    int length = snprintf(text, sizeof text, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
                          data_bytes == 1 ? '|' : NPY_HOST_ORDER, npy_kind(dtype), data_bytes);
    for (int axis = 0; axis < rank; axis++) {
        length +=
            snprintf(text + length, sizeof text - (size_t)length, "%s%" PRId64, axis ? ", " : "", dims[axis]);
        data_bytes *= (size_t)dims[axis];
    }
    length += snprintf(text + length, sizeof text - (size_t)length, "%s), }", rank == 1 ? "," : "");

    /* Spaces and a newline pad the header, so that the data is aligned. */
    int padded = ((PREAMBLE_BYTES + length) / ALIGN_BYTES + 1) * ALIGN_BYTES - PREAMBLE_BYTES;
    return fprintf(file, NPY_MAGIC "%c%c%c%c%-*s\n", 1, 0, padded & 0xff, padded >> 8, padded - 1, text) >
               0 &&
           fwrite(data, 1, data_bytes, file) == data_bytes;
}
