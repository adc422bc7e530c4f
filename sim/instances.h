/* What the instances of a job do together. Each such thing starts with a meeting, at which all say what they
 * have come for. So instances that are out of step get an error, and never wait for bytes that will not come.
 */
#ifndef IPU_SIM_INSTANCES_H
#define IPU_SIM_INSTANCES_H

#include "sim/mpi.h"

#include <stdint.h>

/* Some of a program's replicas. Instances have equal shares, in order. */
typedef struct ipu_share {
    int first, count;
} ipu_share;

static inline ipu_share ipu_share_of(ipu_instance instance, int replicas) {
    int count = instance.count > 1 && replicas >= instance.count ? replicas / instance.count : replicas;
    return (ipu_share){instance.index * count, count};
}

static inline bool ipu_share_has(ipu_share share, int replica) {
    return replica >= share.first && replica < share.first + share.count;
}

/* `self` is what the caller takes this process to be. `purpose` completes "instance 1 is ...", and `key`
 * stands for all else that must agree, such as sizes. */
ipu_status *ipu_instances_meet(ipu_instance self, const char *purpose, uint64_t key);

/* These two are for after a meeting. Here each instance fills its own row, and gets the others. */
ipu_status *ipu_instances_pool(ipu_instance self, void *rows, size_t row_bytes);
ipu_status *ipu_instances_spread(ipu_instance self, int root, void *data, size_t size_bytes);

static inline uint64_t ipu_key_with(uint64_t key, int64_t number) {
    key = (key ^ (uint64_t)number) * 0x9E3779B97F4A7C15U;
    return key ^ key >> 32;
}

#endif
