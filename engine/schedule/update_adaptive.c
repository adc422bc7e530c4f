/* AdaGrad, RMSProp and AdaDelta. Accl1 follows the gradient's square. Accl2 follows the gradient if it is
 * centered, and the step's square in AdaDelta. Accl3 is the momentum. */
#include "engine/schedule/updater.h"

static double gradient_scale_of(const double *k, double unscale) {
    (void)k;
    return unscale;
}

static const ipu_factor rate = {"learningRate", IPU_KNOB(RATE), NULL};
static const ipu_factor decay = {"weightDecay", IPU_KNOB(DECAY), NULL};
static const ipu_factor alpha = {"adaptiveAlpha", IPU_KNOB(ALPHA), NULL};
static const ipu_factor momentum = {"adaptiveMomentum", IPU_KNOB(MOMENTUM), NULL};
static const ipu_factor epsilon = {"adaptiveEps", IPU_KNOB(EPSILON), NULL};
static const ipu_factor gradient_scale = {"adaptiveGradientScaling", IPU_KNOB(LOSS_SCALE), gradient_scale_of};

static ipu_optimizer_kind kind_of(const ipu_weight_update *u) {
    return u->s->schedule->optimizer->settings.kind;
}

static bool is_tensorflow(const ipu_weight_update *u) {
    return u->knobs.values[IPU_KNOB_TENSORFLOW] != 0;
}

static void start(ipu_weight_update *u) {
    ipu_keep_factors(
        u, (const ipu_factor *[]){&rate, &decay, &alpha, &momentum, &epsilon, &gradient_scale, NULL});
    ipu_keep_moment(u, 0, is_tensorflow(u));
    if (kind_of(u) == IPU_CENTERED_RMSPROP || kind_of(u) == IPU_ADADELTA)
        ipu_keep_moment(u, 1, 0);
    if (ipu_knob_is_used(&u->knobs, IPU_KNOB_MOMENTUM))
        ipu_keep_moment(u, 2, 0);
}

static ipu_value *sample(const ipu_weight_update *u) {
    ipu_value *gradient = ipu_gradient_times(u, &gradient_scale);
    return u->knobs.values[IPU_KNOB_L2] != 0 ? ipu_plus_decay(u, gradient, &decay) : gradient;
}

static ipu_value *follow(const ipu_weight_update *u, ipu_kept *kept, ipu_value *x, bool is_squared) {
    const ipu_op *op = kind_of(u) == IPU_ADAGRAD ? &ipu_op_accumulate : &ipu_op_moving_average;
    ipu_value *old = ipu_kept_read(u->s, kept);
    ipu_value *inputs[] = {old, x, ipu_factor_for(u, &alpha)};
    ipu_value *next = ipu_emit(u->g, op, op == &ipu_op_accumulate ? 2 : 3, inputs,
                               IPU_ATTRS(IPU_INT("square", is_squared)));
    return ipu_widen(u->g, ipu_store_state(u->s, kept, next));
}

static ipu_value *padded_root(const ipu_weight_update *u, ipu_value *x) {
    return ipu_unary(u->g, IPU_SQRT, ipu_add(u->g, x, ipu_factor_for(u, &epsilon)));
}

static ipu_value *direction(const ipu_weight_update *u) {
    ipu_graph *g = u->g;
    ipu_value *square = follow(u, u->state[0], sample(u), true);
    if (kind_of(u) == IPU_ADADELTA) {
        ipu_value *last_size = padded_root(u, ipu_widen(g, ipu_kept_read(u->s, u->state[1])));
        ipu_value *ratio = ipu_div(g, last_size, padded_root(u, square));
        ipu_value *step = ipu_mul(g, ratio, sample(u));
        follow(u, u->state[1], step, true);
        return step;
    }
    if (kind_of(u) == IPU_CENTERED_RMSPROP) {
        ipu_value *mean = follow(u, u->state[1], sample(u), false);
        /* Rounding could take it below 0. */
        square = ipu_with_scalar(g, IPU_MAXIMUM, ipu_sub(g, square, ipu_mul(g, mean, mean)), 0);
    }
    ipu_value *size = is_tensorflow(u) ? padded_root(u, square) : ipu_unary(g, IPU_SQRT, square);
    if (!is_tensorflow(u))
        size = ipu_add(g, size, ipu_factor_for(u, &epsilon));
    return ipu_div(g, sample(u), size);
}

/* TensorFlow's momentum has the rate in it, and its weight decay then has none. */
static ipu_value *apply(ipu_weight_update *u) {
    ipu_graph *g = u->g;
    bool is_rated_early = u->state[2] && is_tensorflow(u);
    ipu_value *step = direction(u);
    if (is_rated_early)
        step = ipu_times_factor(u, step, &rate);
    if (u->state[2]) {
        step = ipu_add(g, ipu_times_factor(u, ipu_kept_read(u->s, u->state[2]), &momentum), step);
        step = ipu_widen(g, ipu_store_state(u->s, u->state[2], step));
    }
    if (u->knobs.values[IPU_KNOB_L2] == 0)
        step = ipu_plus_decay(u, step, &decay);
    if (!is_rated_early)
        step = ipu_times_factor(u, step, &rate);
    return ipu_cast(g, ipu_sub(g, ipu_widen(g, u->part), step), u->weight->kept->type.dtype);
}

const ipu_update_rule ipu_adaptive_rule = {start, NULL, apply};
