/* Activation functions. */
#include "engine/ops/backward.h"

#include <math.h>

#define SELU_ALPHA 1.6732632423543772
#define SELU_GAMMA 1.0507009873554805
#define GELU_CUBIC 0.044715

static ipu_value *positive_part(ipu_graph *g, ipu_value *x) {
    return ipu_with_scalar(g, IPU_MAXIMUM, x, 0);
}

static ipu_value *if_negative(ipu_graph *g, ipu_value *x, ipu_value *replacement) {
    return ipu_where(g, ipu_is_negative(g, x), replacement, x);
}

static ipu_value *exponential_unit(ipu_graph *g, ipu_value *x, double alpha, double rate) {
    return if_negative(g, x, ipu_times(g, ipu_unary(g, IPU_EXPM1, ipu_times(g, x, rate)), alpha));
}

static ipu_value *ramp(ipu_graph *g, ipu_value *x, double slope, double offset) {
    ipu_value *line = ipu_plus(g, ipu_times(g, x, slope), offset);
    return ipu_emit(g, &ipu_op_clip, IPU_INPUTS(line, ipu_scalar(g, x, 0), ipu_scalar(g, x, 1)),
                    IPU_ATTRS(IPU_INT("strict", 1)));
}

/* Not log(1 + exp(x)), which overflows. */
static ipu_value *smooth_positive_part(ipu_graph *g, ipu_value *x) {
    ipu_value *decay = ipu_unary(g, IPU_EXP, ipu_unary(g, IPU_NEG, ipu_unary(g, IPU_ABS, x)));
    return ipu_add(g, positive_part(g, x), ipu_unary(g, IPU_LOG1P, decay));
}

static ipu_value *relu(ipu_graph *g, const ipu_node *n) {
    return positive_part(g, n->in[0]);
}

static ipu_value *leaky_relu(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_widen(g, n->in[0]);
    return ipu_as_result(g, n, if_negative(g, x, ipu_times(g, x, ipu_node_real(n, "alpha", 0.01))));
}

static ipu_value *prelu(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = n->in[0]; /* at 0 its gradient is the slope, as in PyTorch */
    return ipu_where(g, ipu_with_scalar(g, IPU_LESS_EQUAL, x, 0), ipu_mul(g, x, n->in[1]), x);
}

static ipu_value *thresholded_relu(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_widen(g, n->in[0]);
    ipu_value *passes = ipu_binary(g, IPU_LESS, ipu_scalar(g, x, ipu_node_real(n, "alpha", 1)), x);
    return ipu_as_result(g, n, ipu_where(g, passes, x, ipu_scalar(g, x, 0)));
}

static ipu_value *elu(ipu_graph *g, const ipu_node *n) {
    return ipu_as_result(g, n, exponential_unit(g, ipu_widen(g, n->in[0]), ipu_node_real(n, "alpha", 1), 1));
}

static ipu_value *selu(ipu_graph *g, const ipu_node *n) {
    ipu_value *y = exponential_unit(g, ipu_widen(g, n->in[0]), ipu_node_real(n, "alpha", SELU_ALPHA), 1);
    return ipu_as_result(g, n, ipu_times(g, y, ipu_node_real(n, "gamma", SELU_GAMMA)));
}

static ipu_value *celu(ipu_graph *g, const ipu_node *n) {
    double alpha = ipu_node_real(n, "alpha", 1);
    return ipu_as_result(g, n, exponential_unit(g, ipu_widen(g, n->in[0]), alpha, 1 / alpha));
}

/* From -1 to 1. */
static ipu_value *gelu_step(ipu_graph *g, const ipu_node *n, ipu_value *x) {
    if (!ipu_node_int(n, "approximate", 0))
        return ipu_unary(g, IPU_ERF, ipu_times(g, x, M_SQRT1_2));
    ipu_value *cubic = ipu_mul(g, x, ipu_plus(g, ipu_times(g, ipu_mul(g, x, x), GELU_CUBIC), 1));
    return ipu_unary(g, IPU_TANH, ipu_times(g, cubic, sqrt(2 / M_PI)));
}

static ipu_value *gelu(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_widen(g, n->in[0]);
    return ipu_as_result(g, n, ipu_mul(g, x, ipu_times(g, ipu_plus(g, gelu_step(g, n, x), 1), 0.5)));
}

static ipu_value *softplus(ipu_graph *g, const ipu_node *n) {
    return ipu_as_result(g, n, smooth_positive_part(g, ipu_widen(g, n->in[0])));
}

static ipu_value *softsign(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_widen(g, n->in[0]);
    return ipu_as_result(g, n, ipu_div(g, x, ipu_plus(g, ipu_unary(g, IPU_ABS, x), 1)));
}

static ipu_value *hard_sigmoid(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_widen(g, n->in[0]);
    return ipu_as_result(g, n, ramp(g, x, ipu_node_real(n, "alpha", 0.2), ipu_node_real(n, "beta", 0.5)));
}

static ipu_value *hard_swish(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_widen(g, n->in[0]);
    return ipu_as_result(g, n, ipu_mul(g, x, ramp(g, x, 1.0 / 6, 0.5)));
}

static ipu_value *swish(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_widen(g, n->in[0]);
    ipu_value *gate = ipu_unary(g, IPU_SIGMOID, ipu_times(g, x, ipu_node_real(n, "alpha", 1)));
    return ipu_as_result(g, n, ipu_mul(g, x, gate));
}

static ipu_value *mish(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_widen(g, n->in[0]);
    return ipu_as_result(g, n, ipu_mul(g, x, ipu_unary(g, IPU_TANH, smooth_positive_part(g, x))));
}

static ipu_value *shrink(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_widen(g, n->in[0]);
    double bias = ipu_node_real(n, "bias", 0);
    double lambd = ipu_node_real(n, "lambd", 0.5);
    ipu_value *is_high = ipu_binary(g, IPU_LESS, ipu_scalar(g, x, lambd), x);
    ipu_value *y = ipu_where(g, is_high, ipu_plus(g, x, -bias), ipu_scalar(g, x, 0));
    return ipu_as_result(g, n,
                         ipu_where(g, ipu_with_scalar(g, IPU_LESS, x, -lambd), ipu_plus(g, x, bias), y));
}

/* Gradients. Those of ops that are not listed here follow from their expansions. */

static ipu_value *is_positive(ipu_graph *g, ipu_value *x) {
    return ipu_binary(g, IPU_LESS, ipu_scalar(g, x, 0), x);
}

static void relu_gradient(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    out_dx[0] = ipu_masked(b->graph, is_positive(b->graph, ipu_recall(b, n->out[0])), b->dy[0]);
}

static ipu_value *leaky_relu_slope(ipu_graph *g, const ipu_node *n, ipu_value *x) {
    return ipu_where(g, is_positive(g, x), ipu_scalar(g, x, 1),
                     ipu_scalar(g, x, ipu_node_real(n, "alpha", 0.01)));
}

static ipu_value *exponential_slope(ipu_graph *g, ipu_value *x, double alpha, double rate) {
    ipu_value *below = ipu_times(g, ipu_unary(g, IPU_EXP, ipu_times(g, x, rate)), alpha * rate);
    return ipu_where(g, is_positive(g, x), ipu_scalar(g, x, 1), below);
}

static ipu_value *elu_slope(ipu_graph *g, const ipu_node *n, ipu_value *x) {
    return exponential_slope(g, x, ipu_node_real(n, "alpha", 1), 1);
}

static ipu_value *selu_slope(ipu_graph *g, const ipu_node *n, ipu_value *x) {
    return ipu_times(g, exponential_slope(g, x, ipu_node_real(n, "alpha", SELU_ALPHA), 1),
                     ipu_node_real(n, "gamma", SELU_GAMMA));
}

static ipu_value *celu_slope(ipu_graph *g, const ipu_node *n, ipu_value *x) {
    double alpha = ipu_node_real(n, "alpha", 1);
    return exponential_slope(g, x, alpha, 1 / alpha);
}

/* Of x * gate, given the gate's slope. */
static ipu_value *gated_slope(ipu_graph *g, ipu_value *x, ipu_value *gate, ipu_value *gate_slope) {
    return ipu_add(g, gate, ipu_mul(g, x, gate_slope));
}

static ipu_value *tanh_slope(ipu_graph *g, ipu_value *y) {
    return ipu_sub(g, ipu_scalar(g, y, 1), ipu_mul(g, y, y));
}

static ipu_value *gelu_slope(ipu_graph *g, const ipu_node *n, ipu_value *x) {
    ipu_value *step = gelu_step(g, n, x);
    ipu_value *square = ipu_mul(g, x, x);
    ipu_value *bell =
        ipu_node_int(n, "approximate", 0)
            ? ipu_mul(g, tanh_slope(g, step), ipu_plus(g, ipu_times(g, square, 3 * GELU_CUBIC), 1))
            : ipu_unary(g, IPU_EXP, ipu_times(g, square, -0.5));
    return ipu_times(g, gated_slope(g, x, ipu_plus(g, step, 1), ipu_times(g, bell, sqrt(2 / M_PI))), 0.5);
}

static ipu_value *softplus_slope(ipu_graph *g, const ipu_node *n, ipu_value *x) {
    (void)n;
    return ipu_unary(g, IPU_SIGMOID, x);
}

static ipu_value *softsign_slope(ipu_graph *g, const ipu_node *n, ipu_value *x) {
    (void)n;
    ipu_value *divisor = ipu_plus(g, ipu_unary(g, IPU_ABS, x), 1);
    return ipu_inverse(g, ipu_mul(g, divisor, divisor));
}

static ipu_value *swish_slope(ipu_graph *g, const ipu_node *n, ipu_value *x) {
    x = ipu_times(g, x, ipu_node_real(n, "alpha", 1));
    ipu_value *gate = ipu_unary(g, IPU_SIGMOID, x);
    return gated_slope(g, x, gate, ipu_mul(g, gate, ipu_sub(g, ipu_scalar(g, x, 1), gate)));
}

static ipu_value *mish_slope(ipu_graph *g, const ipu_node *n, ipu_value *x) {
    ipu_value *gate = ipu_unary(g, IPU_TANH, smooth_positive_part(g, x));
    return gated_slope(g, x, gate, ipu_mul(g, tanh_slope(g, gate), softplus_slope(g, n, x)));
}

#define GRADIENT_FROM_SLOPE(op)                                                                              \
    static void op##_gradient(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {                \
        ipu_value *slope = op##_slope(b->graph, n, ipu_recall_wide(b, n->in[0]));                            \
        out_dx[0] = ipu_as_result(b->graph, n, ipu_mul(b->graph, ipu_widen(b->graph, b->dy[0]), slope));     \
    }
GRADIENT_FROM_SLOPE(leaky_relu)
GRADIENT_FROM_SLOPE(elu)
GRADIENT_FROM_SLOPE(selu)
GRADIENT_FROM_SLOPE(celu)
GRADIENT_FROM_SLOPE(gelu)
GRADIENT_FROM_SLOPE(softplus)
GRADIENT_FROM_SLOPE(softsign)
GRADIENT_FROM_SLOPE(swish)
GRADIENT_FROM_SLOPE(mish)

const ipu_op ipu_op_relu = IPU_DIFFERENTIABLE("relu", 1, 1, NULL, ipu_shape_of_numbers, relu, relu_gradient);
const ipu_op ipu_op_leaky_relu =
    IPU_DIFFERENTIABLE("leaky_relu", 1, 1, "alpha", ipu_shape_of_floats, leaky_relu, leaky_relu_gradient);
const ipu_op ipu_op_prelu = IPU_COMPOSITE("prelu", 2, 2, NULL, ipu_shape_of_numbers, prelu);
const ipu_op ipu_op_thresholded_relu =
    IPU_COMPOSITE("thresholded_relu", 1, 1, "alpha", ipu_shape_of_floats, thresholded_relu);
const ipu_op ipu_op_elu = IPU_DIFFERENTIABLE("elu", 1, 1, "alpha", ipu_shape_of_floats, elu, elu_gradient);
const ipu_op ipu_op_selu =
    IPU_DIFFERENTIABLE("selu", 1, 1, "alpha gamma", ipu_shape_of_floats, selu, selu_gradient);
const ipu_op ipu_op_celu =
    IPU_DIFFERENTIABLE("celu", 1, 1, "alpha", ipu_shape_of_floats, celu, celu_gradient);
const ipu_op ipu_op_gelu =
    IPU_DIFFERENTIABLE("gelu", 1, 1, "approximate", ipu_shape_of_floats, gelu, gelu_gradient);
const ipu_op ipu_op_softplus =
    IPU_DIFFERENTIABLE("softplus", 1, 1, NULL, ipu_shape_of_floats, softplus, softplus_gradient);
const ipu_op ipu_op_softsign =
    IPU_DIFFERENTIABLE("softsign", 1, 1, NULL, ipu_shape_of_floats, softsign, softsign_gradient);
const ipu_op ipu_op_hard_sigmoid =
    IPU_COMPOSITE("hard_sigmoid", 1, 1, "alpha beta", ipu_shape_of_floats, hard_sigmoid);
const ipu_op ipu_op_hard_swish = IPU_COMPOSITE("hard_swish", 1, 1, NULL, ipu_shape_of_floats, hard_swish);
const ipu_op ipu_op_swish =
    IPU_DIFFERENTIABLE("swish", 1, 1, "alpha", ipu_shape_of_floats, swish, swish_gradient);
const ipu_op ipu_op_mish = IPU_DIFFERENTIABLE("mish", 1, 1, NULL, ipu_shape_of_floats, mish, mish_gradient);
const ipu_op ipu_op_shrink = IPU_COMPOSITE("shrink", 1, 1, "bias lambd", ipu_shape_of_floats, shrink);
