/* Collecting an optimizer's settings. */
#include "engine/schedule/optimizer.h"

#include "base/arithmetic.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const kinds[] = {"sgd",     "adam",    "adamax",           "lamb",
                                    "adagrad", "rmsprop", "centered-rmsprop", "adadelta"};

enum {
    SGD = 1U << IPU_SGD,
    ADAMS = 1U << IPU_ADAM | 1U << IPU_ADAMAX | 1U << IPU_LAMB,
    RMSPROPS = 1U << IPU_RMSPROP | 1U << IPU_CENTERED_RMSPROP,
    ADAPTIVE = RMSPROPS | 1U << IPU_ADAGRAD | 1U << IPU_ADADELTA,
    ALL = SGD | ADAMS | ADAPTIVE
};

typedef struct knob {
    const char *name, *words;
    unsigned kinds;
    enum {
        NOT_NEGATIVE,
        POSITIVE,
        NOT_ZERO,
        SWITCH,
        BITS
    } range;
    float initial;
} knob;

static const knob knobs[IPU_KNOB_COUNT] = {
    {"learning-rate", "learning rate", ALL, NOT_NEGATIVE, 0.1F},
    {"weight-decay", "weight decay", ALL, NOT_NEGATIVE, 0},
    {"momentum", "momentum", SGD | ADAPTIVE, NOT_NEGATIVE, 0},
    {"dampening", "dampening", SGD, NOT_NEGATIVE, 0},
    {"velocity-scaling", "velocity scaling", SGD, POSITIVE, 1},
    {"nesterov", NULL, SGD, SWITCH, 0},
    {"beta1", "beta1", ADAMS, NOT_NEGATIVE, 0.9F},
    {"beta2", "beta2", ADAMS, NOT_NEGATIVE, 0.999F},
    {"alpha", "alpha", ADAPTIVE, NOT_NEGATIVE, 0.99F},
    {"epsilon", "eps", ADAMS | ADAPTIVE, POSITIVE, 1e-6F},
    {"max-weight-norm", "max weight norm", ADAMS, NOT_NEGATIVE, 10},
    {"loss-scaling", "Loss scaling", ALL, NOT_ZERO, 1},
    {"combined", NULL, SGD, SWITCH, 0},
    {"l2", NULL, ADAMS | ADAPTIVE, SWITCH, 0},
    {"bias-correction", NULL, ADAMS, SWITCH, 1},
    {"scaled-state", NULL, ADAMS, SWITCH, 0},
    {"tensorflow", NULL, RMSPROPS, SWITCH, 0},
    {"pytorch", NULL, SGD, SWITCH, 0},
    {"maximize", NULL, ALL, SWITCH, 0},
    {"accumulator-bits", NULL, ALL, BITS, 0},
    {"state1-bits", NULL, ALL, BITS, 32},
    {"state2-bits", NULL, ADAMS | ADAPTIVE, BITS, 32},
    {"state3-bits", NULL, ADAPTIVE, BITS, 32},
};

const char *ipu_knob_name(ipu_knob which) {
    return knobs[which].name;
}

const char *ipu_optimizer_name(const ipu_optimizer *optimizer) {
    return kinds[optimizer->kind];
}

ipu_status *ipu_optimizer_create(const char *kind, ipu_optimizer **out_optimizer) {
    *out_optimizer = NULL;
    size_t index = 0;
    while (index < IPU_COUNT(kinds) && !(kind && strcmp(kind, kinds[index]) == 0))
        index++;
    if (index == IPU_COUNT(kinds))
        return ipu_error(IPU_INVALID, "there is no optimizer '%s'", kind ? kind : "");
    ipu_optimizer *optimizer = calloc(1, sizeof *optimizer);
    if (!optimizer)
        return ipu_no_memory();
    optimizer->kind = (ipu_optimizer_kind)index;
    for (size_t k = 0; k < IPU_KNOB_COUNT; k++)
        optimizer->defaults.values[k] = knobs[k].initial;
    *out_optimizer = optimizer;
    return NULL;
}

void ipu_optimizer_destroy(ipu_optimizer *optimizer) {
    if (optimizer)
        ipu_arena_release(&optimizer->arena);
    free(optimizer);
}

static const char *family(const ipu_optimizer *optimizer) {
    if (optimizer->kind == IPU_SGD)
        return "SGD";
    return ADAMS >> optimizer->kind & 1U ? "Adam" : "Adaptive";
}

static ipu_status *check_value(const ipu_optimizer *optimizer, const knob *k, double value,
                               bool is_constant) {
    if (k->range == SWITCH && value != 0 && value != 1)
        return ipu_error(IPU_INVALID, "'%s' must be 0 or 1, not %g", k->name, value);
    if (k->range == BITS && value != 0 && value != 16 && value != 32)
        return ipu_error(IPU_INVALID, "'%s' must be 16, 32, or 0 for the weight's, not %g", k->name, value);
    if (isnan(value) || (isinf(value) && k != &knobs[IPU_KNOB_MAX_WEIGHT_NORM]))
        return ipu_error(IPU_INVALID, "%s in %s must be a finite float32", k->words, family(optimizer));
    if (k->range == NOT_NEGATIVE && value < 0)
        return ipu_error(IPU_INVALID, "Negative %s (%g) in %s", k->words, value, family(optimizer));
    if (k->range == POSITIVE && value <= 0)
        return ipu_error(IPU_INVALID, "Non-positive %s (%g) in %s", k->words, value, family(optimizer));
    if (k->range == NOT_ZERO && value == 0)
        return ipu_error(IPU_INVALID, "%s cannot be 0", k->words);
    if (k == &knobs[IPU_KNOB_RATE] && value == 0 && is_constant)
        return ipu_error(IPU_INVALID, "Constant, zero learning rate in %s: nothing could ever be learnt",
                         family(optimizer));
    if (k >= &knobs[IPU_KNOB_COMBINED] && !is_constant)
        return ipu_error(IPU_INVALID, "'%s' must be constant", k->name);
    return NULL;
}

static ipu_knobs *own_knobs(ipu_arena *arena, ipu_optimizer *optimizer, const char *weight) {
    ipu_knobs *own = ipu_map_get(&optimizer->specifics_by_name, weight, strlen(weight));
    if (own)
        return own;
    own = ipu_arena_copy(arena, &(ipu_knobs){.weight = ipu_arena_string(arena, weight)}, 1, sizeof *own);
    bool is_added = !arena->failed && IPU_PUSH(arena, optimizer->specifics, own) &&
                    ipu_map_put(arena, &optimizer->specifics_by_name, weight, strlen(weight), own);
    return is_added ? own : NULL;
}

ipu_status *ipu_optimizer_set(ipu_optimizer *optimizer, const char *weight, const char *name, double value,
                              bool is_constant) {
    unsigned k = 0;
    while (k < IPU_KNOB_COUNT && !(name && strcmp(name, knobs[k].name) == 0))
        k++;
    if (k == IPU_KNOB_COUNT || !(knobs[k].kinds >> optimizer->kind & 1U))
        return ipu_error(IPU_INVALID, "the optimizer '%s' has no setting '%s'", kinds[optimizer->kind],
                         name ? name : "");
    if (weight && k == IPU_KNOB_LOSS_SCALE)
        return ipu_error(IPU_INVALID, "there is one loss scale for all weights");
    value = fabs(value) > FLT_MAX ? copysign(INFINITY, value) : (float)value;
    IPU_TRY(check_value(optimizer, &knobs[k], value, is_constant));
    ipu_knobs *own = weight ? own_knobs(&optimizer->arena, optimizer, weight) : &optimizer->defaults;
    if (!own)
        return ipu_no_memory();
    own->values[k] = value;
    own->given |= 1U << k;
    own->varying = (own->varying & ~(1U << k)) | (unsigned)!is_constant << k;
    return NULL;
}

/* PyTorch dampens only if there is momentum, so a dampening varies if the momentum does. */
static ipu_knobs dampened_as_asked(ipu_knobs own) {
    if (own.values[IPU_KNOB_PYTORCH] == 0 || !ipu_knob_is_used(&own, IPU_KNOB_DAMPENING))
        return own;
    if (own.varying & IPU_KNOB(MOMENTUM))
        own.varying |= IPU_KNOB(DAMPENING);
    if (own.values[IPU_KNOB_MOMENTUM] == 0)
        own.values[IPU_KNOB_DAMPENING] = 0;
    return own;
}

ipu_knobs ipu_knobs_for(const ipu_optimizer *optimizer, const char *weight) {
    ipu_knobs result = optimizer->defaults;
    const ipu_knobs *own = weight ? ipu_map_get(&optimizer->specifics_by_name, weight, strlen(weight)) : NULL;
    if (!own)
        return dampened_as_asked(result);
    result.weight = own->weight;
    result.varying = (result.varying & ~own->given) | own->varying;
    for (unsigned k = 0; k < IPU_KNOB_COUNT; k++)
        if (own->given >> k & 1U)
            result.values[k] = own->values[k];
    return dampened_as_asked(result);
}

static bool add_clip_group(ipu_arena *arena, ipu_optimizer *optimizer, size_t count,
                           const char *const *weights, double max_norm) {
    ipu_clip_group group = {weights ? count : 0, weights ? IPU_NEW(arena, const char *, count) : NULL,
                            max_norm};
    for (size_t i = 0; group.weights && i < count; i++)
        group.weights[i] = ipu_arena_string(arena, weights[i]);
    return !arena->failed && IPU_PUSH(arena, optimizer->clip_groups, group);
}

ipu_status *ipu_optimizer_clip(ipu_optimizer *optimizer, size_t count, const char *const *weights,
                               double max_norm) {
    if (!(max_norm > 0 && max_norm <= FLT_MAX))
        return ipu_error(IPU_INVALID, "gradients cannot be clipped to a norm of %g", max_norm);
    for (size_t i = 0; weights && i < count; i++)
        if (!weights[i])
            return ipu_error(IPU_INVALID, "weight %zu of those to clip has no name", i);
    if (optimizer->clip_groups.count && !(weights && optimizer->clip_groups.items[0].weights))
        return ipu_error(IPU_INVALID,
                         "Multiple clip groups specified, but one of them is of all the weights");
    return add_clip_group(&optimizer->arena, optimizer, count, weights, max_norm) ? NULL : ipu_no_memory();
}

bool ipu_optimizer_copy(ipu_arena *arena, const ipu_optimizer *source, ipu_optimizer *out_copy) {
    *out_copy = (ipu_optimizer){.kind = source->kind, .defaults = source->defaults};
    for (size_t i = 0; i < source->specifics.count; i++) {
        ipu_knobs *own = own_knobs(arena, out_copy, source->specifics.items[i]->weight);
        if (!own)
            return false;
        const char *weight = own->weight;
        *own = *source->specifics.items[i];
        own->weight = weight;
    }
    for (size_t i = 0; i < source->clip_groups.count; i++) {
        const ipu_clip_group *group = &source->clip_groups.items[i];
        add_clip_group(arena, out_copy, group->count, group->weights, group->max_norm);
    }
    return !arena->failed;
}
