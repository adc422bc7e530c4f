/* Gradient descent: v = momentum v + (1 - dampening) (g + decay w), and w -= rate v.
 * The velocity v is kept times its scaling. A combined one is kept with all of that but g already done. */
#include "engine/schedule/updater.h"

static double plain_rate_of(const double *k, double unscale) {
    return k[IPU_KNOB_RATE] * (1 - k[IPU_KNOB_DAMPENING]) * unscale;
}

static double plain_retention_of(const double *k, double unscale) {
    (void)unscale;
    return 1 - k[IPU_KNOB_RATE] * (1 - k[IPU_KNOB_DAMPENING]) * k[IPU_KNOB_DECAY];
}

static double gradient_share_of(const double *k, double unscale) {
    return (1 - k[IPU_KNOB_DAMPENING]) * k[IPU_KNOB_VELOCITY_SCALE] * unscale;
}

static double decay_share_of(const double *k, double unscale) {
    (void)unscale;
    return gradient_share_of(k, k[IPU_KNOB_DECAY]);
}

/* What the dampening takes away, which PyTorch's first step keeps. */
static double damped_gradient_of(const double *k, double unscale) {
    return k[IPU_KNOB_DAMPENING] * k[IPU_KNOB_VELOCITY_SCALE] * unscale;
}

/* With `pytorch` a combined velocity starts at 0, since the weights may be set after it is built. */
static double first_decay_of(const double *k, double unscale) {
    (void)unscale;
    double missing = k[IPU_KNOB_COMBINED] != 0 ? 1 : k[IPU_KNOB_DAMPENING];
    return missing * k[IPU_KNOB_VELOCITY_SCALE] * k[IPU_KNOB_DECAY];
}

/* Nesterov's step is a plain one, and then one along momentum v. */
static double velocity_rate_of(const double *k, double unscale) {
    (void)unscale;
    return k[IPU_KNOB_RATE] / k[IPU_KNOB_VELOCITY_SCALE] *
           (k[IPU_KNOB_NESTEROV] != 0 ? k[IPU_KNOB_MOMENTUM] : 1);
}

static double nesterov_rate_of(const double *k, double unscale) {
    return k[IPU_KNOB_NESTEROV] * plain_rate_of(k, unscale);
}

static double nesterov_retention_of(const double *k, double unscale) {
    return k[IPU_KNOB_NESTEROV] != 0 ? plain_retention_of(k, unscale) : 1;
}

enum {
    RATE = IPU_KNOB(RATE) | IPU_KNOB(DAMPENING) | IPU_KNOB(LOSS_SCALE),
    RETENTION = IPU_KNOB(RATE) | IPU_KNOB(DAMPENING) | IPU_KNOB(DECAY),
    SHARE = IPU_KNOB(DAMPENING) | IPU_KNOB(VELOCITY_SCALE),
    VELOCITY_RATE = IPU_KNOB(RATE) | IPU_KNOB(VELOCITY_SCALE) | IPU_KNOB(NESTEROV) | IPU_KNOB(MOMENTUM)
};

static const ipu_factor plain_rate = {"scaledLearningRate0", RATE, plain_rate_of};
static const ipu_factor plain_retention = {"weightDecayScaleFactor0", RETENTION, plain_retention_of};
static const ipu_factor nesterov_rate = {"nesterovLearningRate", RATE | IPU_KNOB(NESTEROV), nesterov_rate_of};
static const ipu_factor nesterov_retention = {"nesterovWeightDecayScaleFactor",
                                              RETENTION | IPU_KNOB(NESTEROV), nesterov_retention_of};
static const ipu_factor decay_share = {"scaledWeightDecay1", SHARE | IPU_KNOB(DECAY), decay_share_of};
static const ipu_factor damped_gradient = {"firstGradientShare", SHARE | IPU_KNOB(LOSS_SCALE),
                                           damped_gradient_of};
static const ipu_factor first_decay = {"firstWeightDecayShare", SHARE | IPU_KNOB(DECAY), first_decay_of};

/* The combined and the separate form differ only in their names. */
static const struct velocity_factors {
    ipu_factor rate, momentum, gradient_share;
} combined = {{"scaledLearningRate1", VELOCITY_RATE, velocity_rate_of},
              {"scaledMomentum1", IPU_KNOB(MOMENTUM), NULL},
              {"dampeningScaleFactor1", SHARE | IPU_KNOB(LOSS_SCALE), gradient_share_of}},
  separate = {{"scaledLearningRate2", VELOCITY_RATE, velocity_rate_of},
              {"scaledMomentum2", IPU_KNOB(MOMENTUM), NULL},
              {"dampeningScaleFactor2", SHARE | IPU_KNOB(LOSS_SCALE), gradient_share_of}};

static const struct velocity_factors *factors_of(const ipu_weight_update *u) {
    return u->knobs.values[IPU_KNOB_COMBINED] != 0 ? &combined : &separate;
}

static void start(ipu_weight_update *u) {
    if (!ipu_knob_is_used(&u->knobs, IPU_KNOB_MOMENTUM)) {
        ipu_keep_factors(u, (const ipu_factor *[]){&plain_rate, &plain_retention, NULL});
        return;
    }
    const struct velocity_factors *f = factors_of(u);
    ipu_keep_factors(u,
                     (const ipu_factor *[]){&f->rate, &f->momentum, &f->gradient_share, &decay_share, NULL});
    bool is_nesterov = ipu_knob_is_used(&u->knobs, IPU_KNOB_NESTEROV);
    if (is_nesterov)
        ipu_keep_factors(u, (const ipu_factor *[]){&nesterov_rate, &nesterov_retention, NULL});
    bool is_pytorch = u->knobs.values[IPU_KNOB_PYTORCH] != 0;
    if (is_pytorch && (ipu_knob_is_used(&u->knobs, IPU_KNOB_DAMPENING) ||
                       (f == &combined && ipu_knob_is_used(&u->knobs, IPU_KNOB_DECAY)))) {
        ipu_keep_factors(u, (const ipu_factor *[]){&damped_gradient, &first_decay, NULL});
        u->step = ipu_keep_scalar_state(u, "Step___", 0);
    }
    if (f == &separate) {
        ipu_keep_moment(u, 0, 0);
        return;
    }
    ipu_scheduler *s = u->s;
    const ipu_kept *weight = u->weight->kept;
    double initial = is_pytorch ? 0 : ipu_factor_value(s->schedule->optimizer, &decay_share, u->weight->name);
    u->state[0] = ipu_keep_state(s, ipu_state_spec(u, "Accl___", weight->type.dtype), initial, weight);
    /* The others need the batch's gradient by itself. */
    u->accumulates_in_state = s->accumulation > 1 && u->state[0] && u->state[0]->shards == 1 &&
                              !is_nesterov && !u->clip_group && !s->updater->scaler;
}

static ipu_value *plus_at_first(const ipu_weight_update *u, ipu_value *x, ipu_value *extra) {
    ipu_value *steps = ipu_with_scalar(u->g, IPU_MINIMUM, ipu_kept_read(u->s, u->step), 1);
    ipu_value *is_first = ipu_plus(u->g, ipu_times(u->g, steps, -1), 1);
    return ipu_add(u->g, ipu_widen(u->g, x), ipu_mul(u->g, extra, is_first));
}

static bool lacks_first_gradient(const ipu_weight_update *u) {
    return u->step && ipu_knob_is_used(&u->knobs, IPU_KNOB_DAMPENING);
}

/* Each replica adds as if it stood for its whole group, and the velocities are averaged afterwards. */
static void accumulate(ipu_weight_update *u, ipu_value *gradient) {
    ipu_scheduler *s = u->s;
    double share = s->updater->mean == IPU_MEAN_RUNNING ? 1 / (double)s->accumulation
                                                        : ipu_replicas_sharing(u->state[0]);
    ipu_value *added = ipu_times_factor(u, gradient, &combined.gradient_share);
    if (lacks_first_gradient(u))
        added = plus_at_first(u, added, ipu_times_factor(u, gradient, &damped_gradient));
    if (share != 1)
        added = ipu_times(u->g, added, share);
    ipu_store_state(s, u->state[0], ipu_add(u->g, ipu_widen(u->g, ipu_kept_read(s, u->state[0])), added));
}

static ipu_value *plain_step(const ipu_weight_update *u, const ipu_factor *retention,
                             const ipu_factor *rate) {
    ipu_value *retained = ipu_knob_is_used(&u->knobs, IPU_KNOB_DECAY)
                              ? ipu_times_factor(u, u->part, retention)
                              : ipu_widen(u->g, u->part);
    return ipu_sub(u->g, retained, ipu_gradient_times(u, rate));
}

static ipu_value *step_along(const ipu_weight_update *u, ipu_value *velocity) {
    ipu_value *from = ipu_knob_is_used(&u->knobs, IPU_KNOB_NESTEROV)
                          ? plain_step(u, &nesterov_retention, &nesterov_rate)
                          : ipu_widen(u->g, u->part);
    ipu_value *to = ipu_sub(u->g, from, ipu_times_factor(u, velocity, &factors_of(u)->rate));
    return ipu_cast(u->g, to, u->weight->kept->type.dtype);
}

static ipu_value *advanced(const ipu_weight_update *u, ipu_value *velocity) {
    return ipu_plus_decay(u, ipu_times_factor(u, velocity, &factors_of(u)->momentum), &decay_share);
}

static ipu_value *with_gradient(const ipu_weight_update *u, ipu_value *velocity) {
    if (u->accumulates_in_state)
        return velocity;
    if (lacks_first_gradient(u))
        velocity = plus_at_first(u, velocity, ipu_gradient_times(u, &damped_gradient));
    return ipu_add(u->g, ipu_widen(u->g, velocity), ipu_gradient_times(u, &factors_of(u)->gradient_share));
}

static ipu_value *with_first_decay(const ipu_weight_update *u, ipu_value *velocity) {
    if (!u->step || !ipu_knob_is_used(&u->knobs, IPU_KNOB_DECAY))
        return velocity;
    return plus_at_first(u, velocity, ipu_times_factor(u, u->part, &first_decay));
}

static ipu_value *momentum_step(ipu_weight_update *u) {
    ipu_kept *kept = u->state[0];
    ipu_value *old = ipu_kept_read(u->s, kept);
    if (factors_of(u) == &separate)
        return step_along(
            u, ipu_store_state(u->s, kept, with_gradient(u, with_first_decay(u, advanced(u, old)))));
    if (u->accumulates_in_state)
        old = ipu_reduce_twins(u->s, kept, old, IPU_OPERATOR_MEAN);
    old = with_first_decay(u, old);
    u->part = step_along(u, with_gradient(u, old));
    ipu_store_state(u->s, kept, advanced(u, with_gradient(u, old)));
    return u->part;
}

static ipu_value *apply(ipu_weight_update *u) {
    if (!u->state[0])
        return ipu_cast(u->g, plain_step(u, &plain_retention, &plain_rate), u->weight->kept->type.dtype);
    ipu_value *part = momentum_step(u);
    if (u->step)
        ipu_store_state(u->s, u->step, ipu_plus(u->g, ipu_kept_read(u->s, u->step), 1));
    return part;
}

const ipu_update_rule ipu_sgd_rule = {start, accumulate, apply};
