/* Plain gradient descent, on the sum of the gradients of all micro-batches and replicas. */
#include "engine/schedule/update.h"

#include "engine/ops/formula.h"

struct ipu_weight_update {
    ipu_kept *accumulator;
};

void ipu_update_start(ipu_scheduler *s) {
    for (ipu_weight *w = s->weights.items; w < s->weights.items + s->weights.count; w++) {
        w->update = IPU_NEW(&s->scratch, struct ipu_weight_update, 1);
        if (w->update && w->gradient && s->accumulation > 1)
            w->update->accumulator =
                ipu_keep(s, (ipu_kept_spec){.name = ipu_arena_format(&s->scratch, "Accum___%s", w->name),
                                            .type = w->kept->type,
                                            .ipu = w->kept->ipu,
                                            .role = IPU_ROLE_ACCUMULATOR,
                                            .weight = w->name});
    }
}

ipu_value *ipu_update_loss_scale(ipu_scheduler *s, const ipu_type *type) {
    return ipu_filled(s->g, type, 1);
}

static void descend(ipu_scheduler *s, ipu_weight *w, ipu_value *gradient) {
    gradient = ipu_all_reduce(s->g, gradient, w->kept->groups, IPU_OPERATOR_ADD);
    ipu_value *step = ipu_times(s->g, gradient, ipu_setting_real(s->schedule, w->name, "learning-rate", 0.1));
    ipu_kept_write_whole(s, w->kept, ipu_sub(s->g, ipu_kept_read_whole(s, w->kept), step));
}

void ipu_update_weight(ipu_scheduler *s, ipu_weight *weight) {
    ipu_kept *sum = weight->update->accumulator;
    ipu_scheduler_begin_op(s, "update", weight->name, weight->kept->ipu);
    if (sum)
        ipu_kept_write(s, sum, ipu_add(s->g, ipu_kept_read(s, sum), weight->gradient));
    else
        descend(s, weight, weight->gradient);
}

void ipu_update_end_micro_batch(ipu_scheduler *s) {
    (void)s;
}

void ipu_update_end_batch(ipu_scheduler *s) {
    for (ipu_weight *w = s->weights.items; w < s->weights.items + s->weights.count; w++) {
        ipu_kept *sum = w->update->accumulator;
        if (!sum)
            continue;
        ipu_scheduler_begin_op(s, "update", w->name, w->kept->ipu);
        descend(s, w, ipu_kept_read(s, sum));
        ipu_kept_write(s, sum, ipu_filled(s->g, &sum->type, 0));
    }
}
