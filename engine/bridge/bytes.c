#include "engine/bridge/bytes.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

char *ipu_bytes_extend(ipu_bytes *bytes, size_t size_bytes) {
    bytes->failed |= size_bytes > SIZE_MAX / 2 - bytes->size_bytes;
    if (bytes->failed)
        return NULL;
    size_t needed = bytes->size_bytes + size_bytes;
    if (!bytes->data || needed > bytes->capacity) {
        size_t capacity = needed + bytes->size_bytes / 2 + 64;
        char *data = realloc(bytes->data, capacity);
        bytes->failed = !data;
        if (!data)
            return NULL;
        bytes->data = data;
        bytes->capacity = capacity;
    }
    bytes->size_bytes = needed;
    return bytes->data + needed - size_bytes;
}

void ipu_bytes_append(ipu_bytes *bytes, const void *data, size_t size_bytes) {
    char *room = ipu_bytes_extend(bytes, size_bytes);
    if (room && size_bytes)
        memcpy(room, data, size_bytes);
}

void ipu_bytes_release(ipu_bytes *bytes) {
    free(bytes->data);
    *bytes = (ipu_bytes){0};
}
