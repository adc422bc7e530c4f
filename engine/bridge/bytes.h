/* A growing array of bytes. Start from {0}; check `failed` once, at the end. */
#ifndef IPU_ENGINE_BRIDGE_BYTES_H
#define IPU_ENGINE_BRIDGE_BYTES_H

#include <stdbool.h>
#include <stddef.h>

typedef struct ipu_bytes {
    char *data;
    size_t size_bytes, capacity;
    bool failed;
} ipu_bytes;

/* Room for that many more, which is not cleared. NULL on failure. */
char *ipu_bytes_extend(ipu_bytes *bytes, size_t size_bytes);
void ipu_bytes_append(ipu_bytes *bytes, const void *data, size_t size_bytes);
void ipu_bytes_release(ipu_bytes *bytes);

#endif
