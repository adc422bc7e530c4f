/* A ring that keeps the last few cycles' versions of a value for a later stage of a pipeline. */
#ifndef IPU_ENGINE_PASSES_STASH_H
#define IPU_ENGINE_PASSES_STASH_H

#include "engine/ops/primitives.h"

/* The place in the ring that this cycle's version will take. Rings of one depth on one IPU share it. */
typedef struct ipu_cursor {
    ipu_site site;
    int depth;
    ipu_value *position;
} ipu_cursor;

typedef struct ipu_stash {
    const ipu_value *original;
    ipu_cursor *cursor;
    ipu_value *ring;
} ipu_stash;

/* Otherwise the versions are few or small, and it is cheaper to move each along every cycle. */
bool ipu_deserves_stash(const ipu_value *value, int depth);

ipu_cursor ipu_cursor_start(ipu_graph *g, const ipu_value *original, int depth);
void ipu_cursor_advance(ipu_graph *g, ipu_cursor *cursor);

ipu_stash ipu_stash_start(ipu_graph *g, const ipu_value *original, ipu_cursor *cursor);
void ipu_stash_write(ipu_graph *g, ipu_stash *stash, ipu_value *version);
/* The version of `age` cycles ago, from 1 to the depth. */
ipu_value *ipu_stash_read(ipu_graph *g, const ipu_stash *stash, int age);

#endif
