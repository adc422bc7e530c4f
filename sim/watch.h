/* Looking at tensors between steps. It takes no cycles and no tile memory, and changes no result. */
#ifndef IPU_SIM_WATCH_H
#define IPU_SIM_WATCH_H

#include "sim/buffer.h"

/* A point in a sequence at which one IPU stops for the machine's observer. */
typedef struct ipu_watch {
    size_t position; /* how many of the sequence's steps have run */
    int ipu;
    bool is_early; /* this and `subject` are the caller's own */
    const void *subject;
} ipu_watch;

/* The calls that are under way, innermost first. */
typedef struct ipu_trail {
    const struct ipu_step *call;
    const struct ipu_trail *outer;
} ipu_trail;

typedef struct ipu_sight {
    const struct ipu_actor *actor;
    int replica;
    int64_t time; /* steps passed in this run, those of other IPUs included: an order for all the IPUs */
    const ipu_trail *trail;
} ipu_sight;

/* Called on the thread of the watch's IPU, so from several at once. An error stops the run. */
typedef ipu_status *(*ipu_observer)(void *context, const ipu_watch *watch, const ipu_sight *sight);

typedef struct ipu_range {
    float lowest, highest; /* of the finite elements; lowest > highest if there is none */
    int64_t elems, nans, infinities, zeros, subnormals;
} ipu_range;

/* For a float or float8 tensor on the watch's IPU. An element that is broadcast counts once. */
ipu_range ipu_sight_range(const ipu_sight *sight, const ipu_tensor *tensor);
/* `count` elements of a float tensor, which has at least as many. Which ones depends only on its size. */
void ipu_sight_sample(const ipu_sight *sight, const ipu_tensor *tensor, int64_t count, float *out_values);

#endif
