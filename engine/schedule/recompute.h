/* What the two halves of recomputation share. */
#ifndef IPU_ENGINE_SCHEDULE_RECOMPUTE_H
#define IPU_ENGINE_SCHEDULE_RECOMPUTE_H

#include "engine/schedule/scheduler.h"

/* `is_repeated` has a flag for each node, under the id of its first result. A view has none of its own: it
 * goes with what it shows. */
static inline bool *ipu_repeat_flag(bool *is_repeated, const ipu_value *value) {
    return &is_repeated[ipu_viewed_value(value)->producer->out[0]->id];
}

/* checkpoints.c: clears the flags of the nodes that are best kept, for the least peak memory. */
void ipu_choose_checkpoints(ipu_scheduler *s, bool *is_repeated);

#endif
