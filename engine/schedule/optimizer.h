/* An optimizer's settings, and the scalars that the host works out from them. */
#ifndef IPU_ENGINE_SCHEDULE_OPTIMIZER_H
#define IPU_ENGINE_SCHEDULE_OPTIMIZER_H

#include "engine/schedule/schedule.h"

#include <ipusim/optimizer.h>

typedef enum ipu_optimizer_kind {
    IPU_SGD,
    IPU_ADAM,
    IPU_ADAMAX,
    IPU_LAMB,
    IPU_ADAGRAD,
    IPU_RMSPROP,
    IPU_CENTERED_RMSPROP,
    IPU_ADADELTA
} ipu_optimizer_kind;

typedef enum ipu_knob {
    IPU_KNOB_RATE,
    IPU_KNOB_DECAY,
    IPU_KNOB_MOMENTUM,
    IPU_KNOB_DAMPENING,
    IPU_KNOB_VELOCITY_SCALE,
    IPU_KNOB_NESTEROV,
    IPU_KNOB_BETA1,
    IPU_KNOB_BETA2,
    IPU_KNOB_ALPHA,
    IPU_KNOB_EPSILON,
    IPU_KNOB_MAX_WEIGHT_NORM,
    IPU_KNOB_LOSS_SCALE,
    /* These shape the program, so they are constant. */
    IPU_KNOB_COMBINED,
    IPU_KNOB_L2,
    IPU_KNOB_BIAS_CORRECTION,
    IPU_KNOB_SCALED_STATE,
    IPU_KNOB_TENSORFLOW,
    IPU_KNOB_PYTORCH,
    IPU_KNOB_MAXIMIZE,
    IPU_KNOB_ACCUMULATOR_BITS,
    IPU_KNOB_STATE_BITS, /* of Accl1, then of Accl2 and Accl3 */
    IPU_KNOB_COUNT = IPU_KNOB_STATE_BITS + 3
} ipu_knob;

/* Sets of knobs are masks. */
#define IPU_KNOB(name) (1U << IPU_KNOB_##name)

typedef struct ipu_knobs {
    const char *weight; /* NULL for the defaults */
    double values[IPU_KNOB_COUNT];
    unsigned given, varying;
} ipu_knobs;

typedef struct ipu_clip_group {
    size_t count;
    const char **weights; /* NULL for all */
    double max_norm;
} ipu_clip_group;

struct ipu_optimizer {
    ipu_arena arena;
    ipu_optimizer_kind kind;
    ipu_knobs defaults;
    IPU_VECTOR(ipu_knobs *) specifics;
    ipu_map specifics_by_name;
    IPU_VECTOR(ipu_clip_group) clip_groups;
};

/* A factor in an update's formula. `unscale` undoes the loss scale, makes a mean of a sum if it must, and
 * is negative to maximize. */
typedef struct ipu_factor {
    const char *name;
    unsigned knobs;                                    /* that it depends on */
    double (*of)(const double *knobs, double unscale); /* NULL for the value of its one knob */
} ipu_factor;

typedef struct ipu_kept_factor {
    const ipu_factor *factor;
    const char *weight;
    ipu_kept *kept;
} ipu_kept_factor;

/* What a schedule keeps of its optimizer. */
typedef struct ipu_optimizer_plan {
    ipu_optimizer settings; /* in the schedule's arena */
    double sum_of;          /* how many gradients have to be divided out of a sum */
    double max_loss_scale;
    IPU_VECTOR(ipu_kept_factor) factors;
} ipu_optimizer_plan;

/* optimizer.c. The weight's own settings over the defaults; `weight` is NULL in the result if it has none. */
ipu_knobs ipu_knobs_for(const ipu_optimizer *optimizer, const char *weight);
const char *ipu_knob_name(ipu_knob which);
const char *ipu_optimizer_name(const ipu_optimizer *optimizer);
/* False if memory ran out. */
bool ipu_optimizer_copy(ipu_arena *arena, const ipu_optimizer *source, ipu_optimizer *out_copy);

/* optimizer_plan.c */
float ipu_factor_value(const ipu_optimizer_plan *plan, const ipu_factor *factor, const char *weight);

/* Whether the knob is not the constant 0. */
static inline bool ipu_knob_is_used(const ipu_knobs *knobs, ipu_knob knob) {
    return knobs->values[knob] != 0 || (knobs->varying >> knob & 1U);
}

#endif
