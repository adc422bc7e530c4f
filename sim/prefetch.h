/* A buffer's slots lie a tile apart in host memory, which defeats the processor's own prefetching. */
#ifndef IPU_SIM_PREFETCH_H
#define IPU_SIM_PREFETCH_H

#include <stdint.h>

/* The processor follows on from the start of anything longer. */
static inline void ipu_prefetch(const char *bytes, int64_t size_bytes) {
    enum {
        LINE_BYTES = 64,
        MOST_BYTES = 1024
    };
    const int64_t end = size_bytes < MOST_BYTES ? size_bytes : MOST_BYTES;
    for (int64_t at = 0; at < end; at += LINE_BYTES)
        __builtin_prefetch(bytes + at);
    __builtin_prefetch(bytes + end - 1);
}

#endif
