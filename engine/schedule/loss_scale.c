/* The loss's gradient. If its scale is automatic, each IPU counts the small and the large elements of its
 * float16 gradients, and a factor on the loss's IPU is halved if too many are large, and doubled if not. */
#include "engine/ops/scheduled.h"
#include "engine/schedule/updater.h"

#include <float.h>
#include <string.h>

enum {
    LARGEST_HALF = 65504
};

/* Values of the setting `loss-scale-tracking`. */
typedef enum tracking {
    TRACK_ALL,
    TRACK_PRODUCTS,
    TRACK_CHOSEN
} tracking;

typedef struct ipu_loss_scaler {
    int64_t period;
    tracking tracking;
    double edge, threshold;
    size_t chosen_count; /* these follow the backward pass as the last anchors */
    bool *is_tracked;    /* by the id of a flat value */
    ipu_kept *factor, *batch, *counts[IPU_MAX_IPUS];
} ipu_loss_scaler;

static const ipu_factor loss_scale = {"lossScaling_", IPU_KNOB(LOSS_SCALE), NULL};

static ipu_status *refuse(const char *reason) {
    return ipu_error(IPU_INVALID, "[AutomaticLossScale transform] %s", reason);
}

static ipu_status *check_scaler(const ipu_scheduler *s, const ipu_loss_scaler *scaler) {
    if (!s->loss)
        return refuse("Only compatible when doing training");
    const ipu_knobs *knobs = &s->schedule->optimizer->settings.defaults;
    if (!(knobs->varying & IPU_KNOB(LOSS_SCALE)))
        return refuse("The optimizer must have non-const loss scaling");
    if (knobs->values[IPU_KNOB_SCALED_STATE] != 0)
        return refuse("scaledOptimizerState and automaticLossScaling are not compatible.");
    if (s->is_pipelined && s->accumulation == 1)
        return refuse("Automatic loss scaling is not currently supported when the 'enablePipelining' "
                      "SessionOption is set to 'true', but the 'enableGradientAccumulation' SessionOption is "
                      "set to 'false'");
    if (!(scaler->edge >= 0 && scaler->edge <= 1))
        return refuse("Out of range value for 'binEdgeLocation'. It must be from 0 to 1");
    if (!(scaler->threshold >= 0 && scaler->threshold <= 1))
        return ipu_error(IPU_INVALID,
                         "Out of range value for 'thresholdUpperCountProportion'. It must be from 0 to 1");
    return NULL;
}

static void choose(ipu_scheduler *s, ipu_loss_scaler *scaler, ipu_value *value) {
    if (!value->name || !ipu_setting_int(s->schedule, value->name, "loss-scale-tracked", 0))
        return;
    ipu_anchor anchor = {.name = value->name, .value = value, .awaits_gradient = true};
    ipu_anchor *copy = ipu_arena_copy(&s->schedule->arena, &anchor, 1, sizeof anchor);
    scaler->chosen_count += copy && IPU_PUSH(&s->schedule->arena, s->schedule->anchors, copy);
}

static double largest_scale(const ipu_scheduler *s) {
    return s->loss->type.dtype == IPU_FLOAT16 ? LARGEST_HALF : FLT_MAX;
}

void ipu_prepare_loss_scale(ipu_scheduler *s) {
    ipu_loss_scaler scaler = {.period = ipu_setting_int(s->schedule, NULL, "loss-scale-period", 0),
                              .tracking =
                                  (tracking)ipu_setting_int(s->schedule, NULL, "loss-scale-tracking", 0),
                              .edge = ipu_setting_real(s->schedule, NULL, "loss-scale-edge", 0.125),
                              .threshold = ipu_setting_real(s->schedule, NULL, "loss-scale-threshold", 1e-7)};
    if (s->loss)
        s->schedule->optimizer->max_loss_scale = scaler.period ? FLT_MAX : largest_scale(s);
    if (!scaler.period || !ipu_succeeds(s->g, check_scaler(s, &scaler)))
        return;
    for (size_t n = 0; scaler.tracking == TRACK_CHOSEN && n < s->g->nodes.count; n++)
        for (size_t i = 0; i < s->g->nodes.items[n]->output_count; i++)
            choose(s, &scaler, s->g->nodes.items[n]->out[i]);
    s->updater->scaler = ipu_arena_copy(&s->scratch, &scaler, 1, sizeof scaler);
}

/* Returns whether it can be tracked. A view or a copy stands for its source. */
static bool track(const ipu_loss_scaler *scaler, const ipu_value *value) {
    while ((value->producer->op->flags & IPU_OP_VIEW) || value->producer->op == &ipu_op_identity ||
           value->producer->op == &ipu_op_copy)
        value = value->producer->in[0];
    if (value->type.dtype != IPU_FLOAT16 || value->is_static)
        return false;
    return scaler->is_tracked[value->id] = true;
}

static bool is_product(const ipu_node *node) {
    return strstr(node->op->name, "matmul") || strstr(node->op->name, "conv");
}

/* The gradients that leave one of the user's ops are stored anyway, so counting them breaks no fusion. */
static bool track_by_rule(ipu_scheduler *s, const ipu_loss_scaler *scaler) {
    bool *is_scaled = IPU_NEW(&s->scratch, bool, s->module->value_count);
    bool is_found = false;
    for (size_t n = 0; is_scaled && n < s->g->nodes.count; n++) {
        const ipu_node *node = s->g->nodes.items[n];
        bool reads_scaled = node->op == &ipu_op_loss_scale;
        for (size_t i = 0; i < node->input_count; i++) {
            const ipu_value *x = node->in[i];
            reads_scaled |= is_scaled[x->id];
            if (scaler->tracking == TRACK_ALL && is_scaled[x->id] && x->producer->op != &ipu_op_loss_scale &&
                x->producer->site.origin != node->site.origin)
                is_found |= track(scaler, x);
        }
        for (size_t i = 0; reads_scaled && i < node->output_count; i++) {
            is_scaled[node->out[i]->id] = true;
            if (scaler->tracking == TRACK_PRODUCTS && is_product(node))
                is_found |= track(scaler, node->out[i]);
        }
    }
    for (size_t i = 0; scaler->tracking == TRACK_ALL && i < s->weights.count; i++)
        if (s->weights.items[i].gradient)
            is_found |= track(scaler, s->weights.items[i].gradient);
    return is_found;
}

void ipu_choose_tracked_gradients(ipu_scheduler *s) {
    ipu_loss_scaler *scaler = s->updater->scaler;
    if (!scaler)
        return;
    scaler->is_tracked = IPU_NEW(&s->scratch, bool, s->module->value_count);
    if (ipu_scheduler_failed(s))
        return;
    bool is_found = scaler->tracking != TRACK_CHOSEN && track_by_rule(s, scaler);
    for (size_t i = 0; i < scaler->chosen_count; i++) {
        const ipu_anchor *anchor = s->schedule->anchors.items[--s->schedule->anchors.count];
        is_found |= anchor->value && track(scaler, anchor->value);
    }
    if (!is_found)
        ipu_module_fail(s->module, refuse("No tracked gradient tensors of type fp16 were found."));
}

/* The host's scale, on the loss's IPU. */
static ipu_kept *keep_scale(ipu_scheduler *s) {
    return ipu_keep_factor(s, &loss_scale, NULL, s->loss->type.dtype == IPU_FLOAT16 ? "FLOAT16" : "FLOAT",
                           s->loss->ipu);
}

static ipu_value *host_scale(ipu_scheduler *s) {
    return ipu_read_factor(s, &loss_scale, NULL, keep_scale(s));
}

static ipu_kept *counts_on(ipu_scheduler *s, int ipu) {
    ipu_kept **kept = &s->updater->scaler->counts[ipu];
    const char *name = "Accum___autoLossScaleStats";
    if (!*kept && ipu != s->loss->ipu)
        name = ipu_arena_format(&s->scratch, "%s___ipu%d", name, ipu);
    if (!*kept)
        *kept = ipu_keep(
            s, (ipu_kept_spec){.name = name, .type = {IPU_FLOAT32, 1, {2}}, .ipu = ipu, .is_private = true});
    return *kept;
}

void ipu_start_loss_scale(ipu_scheduler *s) {
    ipu_loss_scaler *scaler = s->updater->scaler;
    keep_scale(s);
    if (!scaler)
        return;
    ipu_kept_spec spec = {
        .name = "lossScaleUpdateFactor", .type = {.dtype = IPU_FLOAT32}, .ipu = s->loss->ipu};
    scaler->factor = ipu_keep_state(s, spec, 1, NULL);
    counts_on(s, s->loss->ipu);
    spec.name = "Histogram_counter";
    spec.type.dtype = IPU_INT32;
    if (scaler->period > 1)
        scaler->batch = ipu_keep_state(s, spec, -1, NULL);
}

static ipu_value *automatic_scale(ipu_scheduler *s) {
    ipu_value *factor = ipu_kept_read(s, s->updater->scaler->factor);
    return ipu_mul(s->g, host_scale(s), factor);
}

static ipu_value *within_range(ipu_scheduler *s, ipu_value *scale) {
    return ipu_with_scalar(s->g, IPU_MINIMUM, scale, largest_scale(s));
}

ipu_value *ipu_update_loss_scale(ipu_scheduler *s, const ipu_type *type) {
    if (!s->updater->scaler && !keep_scale(s))
        return ipu_filled(s->g, type, ipu_factor_value(s->schedule->optimizer, &loss_scale, NULL));
    ipu_value *scale = s->updater->scaler ? automatic_scale(s) : host_scale(s);
    if (s->updater->scaler)
        ipu_offer_tensor(s, "finalLossScale", scale);
    return ipu_reshape(s->g, ipu_cast(s->g, within_range(s, scale), type->dtype), type->rank, type->dims);
}

ipu_value *ipu_loss_scale_correction(ipu_scheduler *s, int ipu) {
    if (!s->updater->scaler)
        return NULL;
    s->module->site.ipu = s->loss->ipu;
    ipu_value *used = within_range(s, automatic_scale(s));
    ipu_value *correction = ipu_div(s->g, host_scale(s), used);
    s->module->site.ipu = ipu;
    return ipu_move_to(s, correction, ipu);
}

/* NaN counts as large. */
void ipu_track_gradient(ipu_scheduler *s, const ipu_value *flat, ipu_value *made) {
    const ipu_loss_scaler *scaler = s->updater->scaler;
    if (!scaler || !scaler->is_tracked[flat->id] || !made)
        return;
    ipu_graph *g = s->g;
    ipu_site site = s->module->site;
    ipu_scheduler_begin_op(s, "loss scale", flat->name, flat->ipu);
    ipu_value *size = ipu_unary(g, IPU_ABS, ipu_widen(g, made));
    ipu_value *is_small = ipu_with_scalar(g, IPU_LESS, size, scaler->edge * LARGEST_HALF);
    ipu_value *is_large = ipu_where(g, is_small, ipu_scalar(g, size, 0), ipu_scalar(g, size, 1));
    ipu_value *large = ipu_reduce(g, IPU_REDUCE_SUM, is_large, (1U << made->type.rank) - 1, 1);
    large = ipu_reshape(g, large, 1, (int64_t[]){1});
    ipu_value *small = ipu_sub(g, ipu_scalar(g, large, (double)ipu_type_elems(&made->type)), large);
    ipu_value *both = ipu_concat(g, IPU_INPUTS(small, large), 0);
    ipu_kept *counts = counts_on(s, flat->ipu);
    ipu_kept_write(s, counts, ipu_add(g, ipu_kept_read(s, counts), both));
    s->module->site = site;
}

/* Over all IPUs and replicas. They start again from 0. */
static ipu_value *take_counts(ipu_scheduler *s, const ipu_loss_scaler *scaler) {
    ipu_value *total = NULL;
    for (int ipu = 0; ipu < IPU_MAX_IPUS; ipu++) {
        ipu_kept *kept = scaler->counts[ipu];
        if (!kept)
            continue;
        ipu_value *counts = ipu_move_to(s, ipu_kept_read(s, kept), s->loss->ipu);
        total = total ? ipu_add(s->g, total, counts) : counts;
        ipu_kept_write(s, kept, ipu_filled(s->g, &kept->type, 0));
    }
    return ipu_reduce_twins(s, scaler->factor, total, IPU_OPERATOR_ADD);
}

void ipu_adjust_loss_scale(ipu_scheduler *s) {
    const ipu_loss_scaler *scaler = s->updater->scaler;
    if (!scaler || ipu_scheduler_failed(s))
        return;
    ipu_graph *g = s->g;
    ipu_scheduler_begin_op(s, "loss scale", NULL, s->loss->ipu);
    ipu_value *counts = take_counts(s, scaler);
    ipu_value *allowed = ipu_times(g, ipu_slice(g, counts, 0, 0, 1, 1), scaler->threshold);
    ipu_value *large = ipu_times(g, ipu_slice(g, counts, 0, 1, 1, 1), 1 - scaler->threshold);
    ipu_value *is_too_high = ipu_reshape(g, ipu_binary(g, IPU_LESS, allowed, large), 0, NULL);
    ipu_value *has_room = ipu_with_scalar(g, IPU_LESS, automatic_scale(s), largest_scale(s) / 2);
    ipu_value *old = ipu_kept_read(s, scaler->factor);
    ipu_value *raised = ipu_where(g, has_room, ipu_times(g, old, 2), old);
    ipu_value *lowered = ipu_with_scalar(g, IPU_MAXIMUM, ipu_times(g, old, 0.5), FLT_MIN);
    ipu_value *fits = ipu_with_scalar(g, IPU_LESS, automatic_scale(s), largest_scale(s) + 1);
    ipu_value *next = ipu_where(g, is_too_high, lowered, ipu_where(g, fits, raised, lowered));
    if (scaler->batch) {
        ipu_value *batch = ipu_plus(g, ipu_kept_read(s, scaler->batch), 1);
        batch =
            ipu_store_state(s, scaler->batch, ipu_with_scalar(g, IPU_FMOD, batch, (double)scaler->period));
        next = ipu_where(g, ipu_with_scalar(g, IPU_EQUAL, batch, 0), next, old);
    }
    ipu_kept_write(s, scaler->factor, next);
}
