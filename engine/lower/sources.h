/* Which of the user's ops each step and buffer was made for. Profiles read this once the module is gone. */
#ifndef IPU_ENGINE_LOWER_SOURCES_H
#define IPU_ENGINE_LOWER_SOURCES_H

#include "base/map.h"
#include "engine/lower/executable.h"

/* It covers the program's steps and buffers from these positions up to those of the next source. */
typedef struct ipu_source {
    size_t first_step, first_buffer;
    size_t op;
    int stage; /* may be IPU_UNPLACED */
    bool is_variable;
    /* Of a product: its arithmetic, and how long that would take all the IPU's tiles at their peak rate. */
    double flops, ideal_cycles;
} ipu_source;

typedef struct ipu_sources {
    IPU_VECTOR(ipu_origin) ops; /* no two read alike; they have no hints */
    ipu_map op_numbers;
    IPU_VECTOR(ipu_source) list;
} ipu_sources;

struct ipu_lowering;

/* What is made from now on is for `node`, for work of the compiler's own, or for an earlier source again. */
void ipu_begin_source(struct ipu_lowering *l, const ipu_node *node);
void ipu_begin_own_source(struct ipu_lowering *l, const char *kind);
void ipu_resume_source(struct ipu_lowering *l, ipu_source earlier);
ipu_source ipu_current_source(const struct ipu_lowering *l);

const ipu_source *ipu_source_of_step(const ipu_executable *executable, const ipu_step *step);
const ipu_source *ipu_source_of_buffer(const ipu_executable *executable, const ipu_buffer *buffer);

#endif
