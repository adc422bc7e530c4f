/* Adam, AdaMax and LAMB. Scaled state leaves the loss scale in the gradient, so epsilon and an L2 term take
 * it too. */
#include "engine/schedule/updater.h"

static double state_scale(const double *k) {
    return k[IPU_KNOB_SCALED_STATE] != 0 ? k[IPU_KNOB_LOSS_SCALE] : 1;
}

static double gradient_scale_of(const double *k, double unscale) {
    return unscale * state_scale(k);
}

static double decay_of(const double *k, double unscale) {
    (void)unscale;
    return k[IPU_KNOB_DECAY] * (k[IPU_KNOB_L2] != 0 ? state_scale(k) : 1);
}

static double retention_of(const double *k, double unscale) {
    (void)unscale;
    return 1 - k[IPU_KNOB_RATE] * k[IPU_KNOB_DECAY];
}

static double epsilon_of(const double *k, double unscale) {
    (void)unscale;
    return k[IPU_KNOB_EPSILON] * state_scale(k);
}

static const ipu_factor rate = {"learningRate", IPU_KNOB(RATE), NULL};
static const ipu_factor beta1 = {"adamBeta1", IPU_KNOB(BETA1), NULL};
static const ipu_factor beta2 = {"adamBeta2", IPU_KNOB(BETA2), NULL};
static const ipu_factor max_weight_norm = {"maxWeightNorm", IPU_KNOB(MAX_WEIGHT_NORM), NULL};
static const ipu_factor loss_scale = {"lossScaling", IPU_KNOB(LOSS_SCALE), NULL};
static const ipu_factor gradient_scale = {"adamGradientScaling", IPU_KNOB(LOSS_SCALE), gradient_scale_of};
static const ipu_factor decay = {"weightDecay", IPU_KNOB(DECAY) | IPU_KNOB(LOSS_SCALE), decay_of};
static const ipu_factor retention = {"adamWeightDecayScaleFactor", IPU_KNOB(RATE) | IPU_KNOB(DECAY),
                                     retention_of};
static const ipu_factor epsilon = {"adamEps", IPU_KNOB(EPSILON) | IPU_KNOB(LOSS_SCALE), epsilon_of};

static ipu_optimizer_kind kind_of(const ipu_weight_update *u) {
    return u->s->schedule->optimizer->settings.kind;
}

static void start(ipu_weight_update *u) {
    ipu_keep_factors(u, (const ipu_factor *[]){&rate, &beta1, &beta2, &max_weight_norm, &gradient_scale,
                                               &decay, &retention, &epsilon, NULL});
    ipu_keep_moment(u, 0, 0);
    ipu_keep_moment(u, 1, 0);
    if (u->knobs.values[IPU_KNOB_BIAS_CORRECTION] != 0)
        u->step = ipu_keep_scalar_state(u, "Step___", 0);
    if (u->knobs.values[IPU_KNOB_SCALED_STATE] != 0 && (u->knobs.varying & IPU_KNOB(LOSS_SCALE))) {
        ipu_keep_factors(u, (const ipu_factor *[]){&loss_scale, NULL});
        u->last_loss_scale = ipu_keep_scalar_state(
            u, "PreviousLossScaling_", ipu_factor_value(u->s->schedule->optimizer, &loss_scale, NULL));
    }
}

static ipu_value *sample(const ipu_weight_update *u) {
    ipu_value *gradient = ipu_gradient_times(u, &gradient_scale);
    return u->knobs.values[IPU_KNOB_L2] != 0 ? ipu_plus_decay(u, gradient, &decay) : gradient;
}

static void update_moments(const ipu_weight_update *u, ipu_value **out_moments) {
    ipu_graph *g = u->g;
    bool is_max = kind_of(u) == IPU_ADAMAX;
    ipu_value *mean = ipu_kept_read(u->s, u->state[0]);
    ipu_value *size = ipu_kept_read(u->s, u->state[1]);
    if (u->last_loss_scale) {
        ipu_value *now = ipu_factor_for(u, &loss_scale);
        ipu_value *ratio = ipu_div(g, now, ipu_kept_read(u->s, u->last_loss_scale));
        ipu_kept_write(u->s, u->last_loss_scale, now);
        mean = ipu_emit(g, &ipu_op_scale, IPU_INPUTS(mean, ratio), IPU_NO_ATTRS);
        ratio = is_max ? ratio : ipu_mul(g, ratio, ratio);
        size = ipu_emit(g, &ipu_op_scale, IPU_INPUTS(size, ratio), IPU_NO_ATTRS);
    }
    ipu_value *x = sample(u);
    mean = ipu_emit(g, &ipu_op_moving_average, IPU_INPUTS(mean, x, ipu_factor_for(u, &beta1)), IPU_NO_ATTRS);
    mean = ipu_cast(g, mean, u->state[0]->type.dtype);
    x = sample(u);
    ipu_value *inputs[] = {size, x, ipu_factor_for(u, &beta2)};
    size = is_max ? ipu_emit(g, &ipu_op_moving_max, 3, inputs, IPU_NO_ATTRS)
                  : ipu_emit(g, &ipu_op_moving_average, 3, inputs, IPU_ATTRS(IPU_INT("square", 1)));
    size = ipu_cast(g, size, u->state[1]->type.dtype);
    /* Together, so that state that is off the chip leaves in one transfer. */
    out_moments[0] = ipu_store_state(u->s, u->state[0], mean);
    out_moments[1] = ipu_store_state(u->s, u->state[1], size);
}

/* To adam_direction, a beta of 0 means that there is no bias to correct. */
static ipu_value *direction(const ipu_weight_update *u) {
    bool is_max = kind_of(u) == IPU_ADAMAX;
    ipu_value *zero = ipu_splat(u->g, &(ipu_type){.dtype = IPU_FLOAT32}, 0);
    ipu_value *inputs[] = {NULL, NULL, ipu_factor_for(u, &epsilon), zero, zero, zero};
    update_moments(u, inputs);
    if (u->step) {
        inputs[3] = ipu_store_state(u->s, u->step, ipu_plus(u->g, ipu_kept_read(u->s, u->step), 1));
        inputs[4] = ipu_factor_for(u, &beta1);
        inputs[5] = is_max ? zero : ipu_factor_for(u, &beta2);
    }
    ipu_value *result =
        ipu_emit(u->g, &ipu_op_adam_direction, 6, inputs, IPU_ATTRS(IPU_INT("no_root", is_max)));
    return ipu_widen(u->g, result);
}

static ipu_value *apply(ipu_weight_update *u) {
    ipu_value *step = direction(u);
    bool decays = u->knobs.values[IPU_KNOB_L2] == 0 && ipu_knob_is_used(&u->knobs, IPU_KNOB_DECAY);
    if (kind_of(u) != IPU_LAMB || !ipu_knob_is_used(&u->knobs, IPU_KNOB_MAX_WEIGHT_NORM)) {
        /* Reading the weight once leaves few enough inputs for one step. */
        ipu_value *retained = decays ? ipu_times_factor(u, u->part, &retention) : ipu_widen(u->g, u->part);
        step = ipu_times_factor(u, step, &rate);
        return ipu_cast(u->g, ipu_sub(u->g, retained, step), u->weight->kept->type.dtype);
    }
    if (decays)
        step = ipu_plus_decay(u, step, &decay);
    ipu_value *weight_norm = ipu_squared_norm(u, u->part);
    ipu_value *step_norm = ipu_squared_norm(u, step);
    ipu_value *limit = ipu_factor_for(u, &max_weight_norm);
    return ipu_emit(u->g, &ipu_op_lamb_step,
                    IPU_INPUTS(u->part, step, ipu_factor_for(u, &rate), weight_norm, step_norm, limit),
                    IPU_NO_ATTRS);
}

const ipu_update_rule ipu_adam_rule = {start, NULL, apply};
