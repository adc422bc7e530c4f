/* What host functions gave a program, kept for its reference: they may have effects, so they run only once.
 */
#ifndef IPU_ENGINE_DEVICE_REPLAY_H
#define IPU_ENGINE_DEVICE_REPLAY_H

#include "base/map.h"
#include "sim/host_work.h"

/* Start from {0}. */
typedef struct ipu_replay {
    ipu_arena arena;
    ipu_map queues; /* by call and replica */
} ipu_replay;

/* Both are an ipu_host_runner. */
ipu_status *ipu_replay_record(void *replay, const ipu_host_work *work, int replica, char *const *data);
ipu_status *ipu_replay_repeat(void *replay, const ipu_host_work *work, int replica, char *const *data);
void ipu_replay_clear(ipu_replay *replay);

#endif
