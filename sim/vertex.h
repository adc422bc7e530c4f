/* What runs on a tile. */
#ifndef IPU_SIM_VERTEX_H
#define IPU_SIM_VERTEX_H

#include "base/status.h"

#include <stdatomic.h>
#include <stdint.h>

enum {
    IPU_MAX_OPERANDS = 12
};

typedef struct ipu_vertex {
    int64_t index; /* which vertex of its step this is, and which slot of each operand it has */
    int replica, ipu, tile;
    uint64_t execution;           /* how many times this replica has run the step before */
    char *data[IPU_MAX_OPERANDS]; /* aligned to 8 bytes; only operands marked as written may be written */
    const void *params;
    void *scratch; /* host memory that stands in for registers: 64-byte aligned, contents undefined */
    const atomic_bool *is_stopping; /* the run's; may be NULL */
} ipu_vertex;

/* A kernel whose time can outgrow its operands asks this now and then, and leaves its results unfinished. */
static inline bool ipu_vertex_is_stopping(const ipu_vertex *vertex) {
    return vertex->is_stopping && atomic_load_explicit(vertex->is_stopping, memory_order_relaxed);
}

typedef struct ipu_kernel {
    const char *kind; /* kernels of one kind share their code on a tile; a string that outlives the step */
    ipu_status *(*run)(const ipu_vertex *vertex); /* called from many threads at once */
    const void *params;
    size_t scratch_bytes;
} ipu_kernel;

#endif
