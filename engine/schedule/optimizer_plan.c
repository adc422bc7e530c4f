/* Giving a schedule its optimizer, and new values for it once it is built. */
#include "engine/schedule/optimizer.h"

#include <math.h>
#include <string.h>

float ipu_factor_value(const ipu_optimizer_plan *plan, const ipu_factor *factor, const char *weight) {
    ipu_knobs knobs = ipu_knobs_for(&plan->settings, weight);
    double *loss_scale = &knobs.values[IPU_KNOB_LOSS_SCALE];
    *loss_scale = copysign(fmin(fabs(*loss_scale), plan->max_loss_scale), *loss_scale);
    double sign = knobs.values[IPU_KNOB_MAXIMIZE] != 0 ? -1 : 1;
    if (factor->of)
        return (float)factor->of(knobs.values, sign / (*loss_scale * plan->sum_of));
    unsigned k = 0;
    while (factor->knobs >> (k + 1))
        k++;
    return (float)knobs.values[k];
}

static ipu_status *check_nesterov(const ipu_optimizer *optimizer, const char *weight) {
    ipu_knobs knobs = ipu_knobs_for(optimizer, weight);
    if (knobs.values[IPU_KNOB_NESTEROV] != 0 && knobs.values[IPU_KNOB_DAMPENING] != 0)
        return ipu_error(IPU_INVALID, "Nesterov momentum needs a dampening of 0, not %g",
                         knobs.values[IPU_KNOB_DAMPENING]);
    return NULL;
}

static ipu_status *compare_knobs(const ipu_optimizer *old, const ipu_optimizer *next, const char *weight) {
    ipu_knobs was = ipu_knobs_for(old, weight);
    ipu_knobs is = ipu_knobs_for(next, weight);
    if (weight && !is.weight)
        return ipu_error(IPU_INVALID, "it must have settings of its own, as it had");
    for (unsigned k = 0; k < IPU_KNOB_COUNT; k++) {
        bool varies = was.varying >> k & 1U;
        if (varies != (is.varying >> k & 1U))
            return ipu_error(IPU_INVALID, "'%s' must %s constant, as it was", ipu_knob_name((ipu_knob)k),
                             varies ? "not be" : "be");
        if (!varies && was.values[k] != is.values[k])
            return ipu_error(IPU_INVALID, "'%s' is the constant %g, and cannot become %g",
                             ipu_knob_name((ipu_knob)k), was.values[k], is.values[k]);
    }
    return NULL;
}

static bool clip_alike(const ipu_optimizer *old, const ipu_optimizer *next) {
    bool is_alike = old->clip_groups.count == next->clip_groups.count;
    for (size_t i = 0; is_alike && i < old->clip_groups.count; i++) {
        const ipu_clip_group *was = &old->clip_groups.items[i];
        const ipu_clip_group *is = &next->clip_groups.items[i];
        is_alike = was->max_norm == is->max_norm && was->count == is->count && !was->weights == !is->weights;
        for (size_t w = 0; is_alike && was->weights && w < was->count; w++)
            is_alike = strcmp(was->weights[w], is->weights[w]) == 0;
    }
    return is_alike;
}

static ipu_status *compare(const ipu_optimizer *old, const ipu_optimizer *next) {
    if (old->kind != next->kind)
        return ipu_error(IPU_INVALID, "It is '%s', but the program was built for '%s'",
                         ipu_optimizer_name(next), ipu_optimizer_name(old));
    if (!clip_alike(old, next))
        return ipu_error(IPU_INVALID, "Clip norm settings do not match.");
    if (old->specifics.count != next->specifics.count)
        return ipu_error(IPU_INVALID, "It has settings for %zu particular weights, instead of %zu",
                         next->specifics.count, old->specifics.count);
    IPU_TRY(compare_knobs(old, next, NULL));
    for (size_t i = 0; i < old->specifics.count; i++) {
        const char *weight = old->specifics.items[i]->weight;
        ipu_status *status = compare_knobs(old, next, weight);
        if (status)
            return ipu_annotate(status, "Weight '%s'", weight);
    }
    return NULL;
}

static ipu_status *replace(ipu_optimizer_plan *plan, const ipu_optimizer *next) {
    ipu_status *reason = compare(&plan->settings, next);
    if (reason) {
        ipu_status *status = ipu_error(IPU_INVALID, "New optimizer is not a valid replacement. %s",
                                       ipu_status_message(reason));
        ipu_status_free(reason);
        return status;
    }
    plan->settings.defaults = next->defaults;
    for (size_t i = 0; i < plan->settings.specifics.count; i++) {
        ipu_knobs *own = plan->settings.specifics.items[i];
        const char *weight = own->weight;
        *own = *(const ipu_knobs *)ipu_map_get(&next->specifics_by_name, weight, strlen(weight));
        own->weight = weight;
    }
    for (size_t i = 0; i < plan->factors.count; i++) {
        const ipu_kept_factor *f = &plan->factors.items[i];
        *(float *)f->kept->info.data = ipu_factor_value(plan, f->factor, f->weight);
    }
    return NULL;
}

ipu_status *ipu_schedule_set_optimizer(ipu_schedule *schedule, const ipu_optimizer *optimizer) {
    if (!optimizer)
        return ipu_error(IPU_INVALID, "the optimizer is NULL");
    IPU_TRY(check_nesterov(optimizer, NULL));
    for (size_t i = 0; i < optimizer->specifics.count; i++)
        IPU_TRY(check_nesterov(optimizer, optimizer->specifics.items[i]->weight));
    if (schedule->program && schedule->optimizer)
        return replace(schedule->optimizer, optimizer);
    if (schedule->program && !schedule->loss)
        return ipu_error(IPU_INVALID, "the schedule was built without a loss, so it has no optimizer");
    ipu_optimizer_plan *plan = IPU_NEW(&schedule->arena, ipu_optimizer_plan, 1);
    if (!plan || !ipu_optimizer_copy(&schedule->arena, optimizer, &plan->settings))
        return ipu_no_memory();
    schedule->optimizer = plan;
    return NULL;
}
