/* A schedule's insides: what was asked for, and what building it has left. */
#ifndef IPU_ENGINE_SCHEDULE_SCHEDULE_H
#define IPU_ENGINE_SCHEDULE_SCHEDULE_H

#include "engine/ops/collectives.h"
#include "sim/pages.h"

#include <ipusim/schedule.h>

/* Values of the settings `sharding` and `recompute`. */
typedef enum ipu_sharding {
    IPU_SHARDING_OFF,
    IPU_SHARDING_MANUAL,
    IPU_SHARDING_AUTO,
    IPU_SHARDING_PHASES
} ipu_sharding;

typedef enum ipu_recomputation {
    IPU_RECOMPUTE_NONE,
    IPU_RECOMPUTE_STANDARD,
    IPU_RECOMPUTE_NORMS,
    IPU_RECOMPUTE_STAGES,
    IPU_RECOMPUTE_ALL
} ipu_recomputation;

typedef struct ipu_anchor {
    const char *name;
    ipu_anchor_kind kind;
    int64_t period;
    /* While building. */
    ipu_value *value;     /* in the flat graph; NULL for one that only assembly makes */
    bool is_restored;     /* it is wanted as the backward pass sees it */
    bool awaits_gradient; /* until the backward pass, `value` is the tensor whose gradient it is */
    bool is_stored;
    struct ipu_kept *result; /* stored when the loops are over */
} ipu_anchor;

/* A tensor that lasts from one micro-batch to the next: a variable, or else a remote buffer of one entry. */
typedef struct ipu_kept {
    ipu_kept_info info; /* `data` is NULL for what the host never sees */
    ipu_pages home;     /* of that data; an estimate never touches it */
    ipu_type type;      /* of the whole */
    int ipu;
    ipu_groups groups; /* replicas in one group have the same value */
    /* Replicas in one of these groups each hold a flat part of it. `shards` is their size, 1 if it is whole.
     */
    ipu_groups shard_groups;
    int shards;
    const int32_t *pieces;
    ipu_value *variable;
    ipu_remote_buffer *buffer;
    /* What has been loaded or gathered in that segment. */
    size_t segment;
    ipu_value *loaded, *whole;
    int last_stage;
} ipu_kept;

struct ipu_schedule {
    ipu_arena arena;
    const ipu_schedule *base; /* has the settings that this one lacks; may be NULL */
    ipu_map settings;         /* by name and tensor */
    const char *loss;         /* NULL for inference, and "" for the one that the model marks */
    IPU_VECTOR(ipu_anchor *) anchors;
    ipu_map anchors_by_name;
    struct ipu_optimizer_plan *optimizer;

    ipu_module *program;
    IPU_VECTOR(ipu_kept *) kept; /* those that have a home on the host */
    ipu_map kept_by_name, types_by_name;
    IPU_VECTOR(const char *) tensor_names;
    IPU_VECTOR(const char *) tallies; /* the kept tensors that only a run in progress needs */
};

/* An unbuilt schedule that asks for all that `base` does, but only for shapes. `base` must outlive it. */
ipu_status *ipu_schedule_derive(const ipu_schedule *base, ipu_schedule **out_schedule);
ipu_status *ipu_schedule_set_int(ipu_schedule *schedule, const char *name, int64_t value);

/* The tensor's own setting, or else the one for all, or else NULL or `otherwise`. `tensor` may be NULL. */
const ipu_attr *ipu_setting(const ipu_schedule *schedule, const char *tensor, const char *name);
int64_t ipu_setting_int(const ipu_schedule *schedule, const char *tensor, const char *name,
                        int64_t otherwise);
double ipu_setting_real(const ipu_schedule *schedule, const char *tensor, const char *name, double otherwise);

#endif
