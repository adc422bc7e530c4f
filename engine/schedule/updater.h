/* What the files that write the optimizer's part of the program share. */
#ifndef IPU_ENGINE_SCHEDULE_UPDATER_H
#define IPU_ENGINE_SCHEDULE_UPDATER_H

#include "engine/ops/formula.h"
#include "engine/schedule/optimizer.h"
#include "engine/schedule/update.h"

/* Values of the setting `mean`. */
typedef enum ipu_mean_strategy {
    IPU_MEAN_NONE,
    IPU_MEAN_POST,
    IPU_MEAN_RUNNING
} ipu_mean_strategy;

/* One trained weight. Its update works on this replica's part of everything, in float32. */
typedef struct ipu_weight_update {
    ipu_scheduler *s;
    ipu_graph *g;
    ipu_weight *weight;
    ipu_knobs knobs;
    ipu_kept *layout; /* the weight, or its state if only that is sharded */
    ipu_kept *state[3], *step, *last_loss_scale;
    ipu_kept *accumulator;     /* NULL without accumulation, and if the state serves as one */
    bool accumulates_in_state; /* the rule's `accumulate` does it, and its `apply` has no gradient */
    bool is_done;
    const ipu_clip_group *clip_group;
    /* While it is being updated. The gradient is that of the whole batch, with the loss scale still in it. */
    ipu_value *part, *gradient;
    ipu_value *correction; /* a factor for the gradient that only the IPU knows; may be NULL */
} ipu_weight_update;

typedef struct ipu_update_rule {
    /* Keeps the state, and each factor that the others will read. */
    void (*start)(ipu_weight_update *u);
    void (*accumulate)(ipu_weight_update *u, ipu_value *gradient); /* may be NULL */
    /* Writes the new state, and gives the new part of the weight, in the weight's dtype. */
    ipu_value *(*apply)(ipu_weight_update *u);
} ipu_update_rule;

extern const ipu_update_rule ipu_sgd_rule, ipu_adam_rule, ipu_adaptive_rule;

typedef struct ipu_updater {
    ipu_mean_strategy mean;
    ipu_map counts;                 /* the shares of a running mean, by IPU and turn */
    struct ipu_loss_scaler *scaler; /* NULL unless the loss scale is automatic */
} ipu_updater;

/* update_state.c */
/* Each element starts as `initial`, times that of the weight if one is given. */
ipu_kept *ipu_keep_state(ipu_scheduler *s, ipu_kept_spec spec, double initial, const ipu_kept *weight);
ipu_dtype ipu_dtype_by_knob(const ipu_weight_update *u, ipu_knob bits);
/* Accl1, Accl2 or Accl3 of the weight, for `index` 0, 1 or 2. */
void ipu_keep_moment(ipu_weight_update *u, int index, double initial);
ipu_kept_spec ipu_state_spec(const ipu_weight_update *u, const char *prefix, ipu_dtype dtype);
ipu_kept *ipu_keep_scalar_state(const ipu_weight_update *u, const char *prefix, double initial);
/* Rounds it, writes it, and gives what was written. */
ipu_value *ipu_store_state(ipu_scheduler *s, ipu_kept *kept, ipu_value *part);
/* NULL if it is constant. The name is the factor's with this suffix. */
ipu_kept *ipu_keep_factor(ipu_scheduler *s, const ipu_factor *factor, const char *weight, const char *suffix,
                          int ipu);
ipu_value *ipu_read_factor(ipu_scheduler *s, const ipu_factor *factor, const char *weight, ipu_kept *kept);
/* The same, for a weight. `factors` ends with NULL. */
void ipu_keep_factors(const ipu_weight_update *u, const ipu_factor *const *factors);
ipu_value *ipu_factor_for(const ipu_weight_update *u, const ipu_factor *factor);
/* x times the factor, in float32. */
ipu_value *ipu_times_factor(const ipu_weight_update *u, ipu_value *x, const ipu_factor *factor);
/* The corrected gradient times the factor. Each use makes it again, so that it is never stored. */
ipu_value *ipu_gradient_times(const ipu_weight_update *u, const ipu_factor *factor);
/* x, plus the weight times the factor if there is any weight decay. */
ipu_value *ipu_plus_decay(const ipu_weight_update *u, ipu_value *x, const ipu_factor *factor);

/* update_replicas.c */
int ipu_replicas_sharing(const ipu_kept *kept);
/* Reduces a whole over the replicas that share its shards, giving a part. */
ipu_value *ipu_scatter_as(ipu_scheduler *s, const ipu_kept *kept, ipu_value *whole, ipu_operator reduction);
/* Reduces a part over the replicas that hold the same one. */
ipu_value *ipu_reduce_twins(ipu_scheduler *s, const ipu_kept *kept, ipu_value *part, ipu_operator reduction);
ipu_value *ipu_reshard(ipu_scheduler *s, ipu_value *part, const ipu_kept *from, const ipu_kept *to);
/* Of the whole of which this is a part: a float32 of rank 0. */
ipu_value *ipu_squared_norm(const ipu_weight_update *u, ipu_value *part);
ipu_value *ipu_move_to(ipu_scheduler *s, ipu_value *x, int ipu);

/* update_clip.c */
void ipu_find_clip_groups(ipu_scheduler *s);
void ipu_start_clipping(const ipu_weight_update *u);
/* Adds the weight's share to `sum`, which is NULL at first. */
ipu_value *ipu_add_to_norm(const ipu_weight_update *u, ipu_value *sum);
ipu_value *ipu_clip_factor(ipu_scheduler *s, const ipu_clip_group *group, ipu_value *sum);

/* loss_scale.c */
void ipu_prepare_loss_scale(ipu_scheduler *s);
void ipu_start_loss_scale(ipu_scheduler *s);
/* What turns the scale in use into the one that the host knows, on that IPU. NULL if they are the same. */
ipu_value *ipu_loss_scale_correction(ipu_scheduler *s, int ipu);
void ipu_adjust_loss_scale(ipu_scheduler *s);

#endif
