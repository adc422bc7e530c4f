/* Clipping by the joint norm of a group's gradients: those of the whole batch, without the loss scale. */
#include "engine/schedule/updater.h"

#include <string.h>

static double unscale_of(const double *k, double unscale) {
    (void)k;
    return unscale;
}

static const ipu_factor unscale = {"gradientUnscaling", IPU_KNOB(LOSS_SCALE), unscale_of};

static ipu_status *join(const ipu_scheduler *s, const ipu_clip_group *group, const char *name) {
    for (const ipu_weight *w = s->weights.items; w < s->weights.items + s->weights.count; w++) {
        if (!w->update || (name && strcmp(w->name, name) != 0))
            continue;
        if (w->update->clip_group && w->update->clip_group != group)
            return ipu_error(IPU_INVALID, "'%s' is in two groups of weights to clip", w->name);
        w->update->clip_group = group;
        if (name)
            return NULL;
    }
    return name ? ipu_error(IPU_INVALID,
                            "the gradient of '%s' cannot be clipped: it is not a weight that is trained%s",
                            name, ipu_tensor_suggestion(s->schedule, name).chars)
                : NULL;
}

static ipu_status *find_groups(const ipu_scheduler *s, const ipu_optimizer *optimizer) {
    if (optimizer->clip_groups.count && s->is_pipelined && s->stages > 1 && s->accumulation == 1)
        return ipu_error(IPU_INVALID,
                         "clipping gradients in a pipeline needs gradient accumulation, since without "
                         "it each stage updates its weights before the others have their gradients");
    for (size_t i = 0; i < optimizer->clip_groups.count; i++) {
        const ipu_clip_group *group = &optimizer->clip_groups.items[i];
        if (!group->weights)
            return join(s, group, NULL);
        for (size_t w = 0; w < group->count; w++)
            IPU_TRY(join(s, group, group->weights[w]));
    }
    return NULL;
}

void ipu_find_clip_groups(ipu_scheduler *s) {
    ipu_succeeds(s->g, find_groups(s, &s->schedule->optimizer->settings));
}

void ipu_start_clipping(const ipu_weight_update *u) {
    ipu_keep_factors(u, (const ipu_factor *[]){&unscale, NULL});
}

ipu_value *ipu_add_to_norm(const ipu_weight_update *u, ipu_value *sum) {
    ipu_value *own = ipu_squared_norm(u, ipu_gradient_times(u, &unscale));
    return sum ? ipu_add(u->g, ipu_move_to(u->s, sum, u->weight->kept->ipu), own) : own;
}

ipu_value *ipu_clip_factor(ipu_scheduler *s, const ipu_clip_group *group, ipu_value *sum) {
    ipu_value *norm = ipu_unary(s->g, IPU_SQRT, sum);
    int index = (int)(group - s->schedule->optimizer->settings.clip_groups.items);
    if (s->accumulation == 1)
        ipu_offer_tensor(s, ipu_arena_format(&s->scratch, "GlobalNorm___%d", index), norm);
    ipu_value *limit = ipu_scalar(s->g, norm, group->max_norm);
    return ipu_div(s->g, limit, ipu_binary(s->g, IPU_MAXIMUM, norm, limit));
}
