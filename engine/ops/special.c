/* The error function's relatives, and the gamma function's. */
#include "engine/ops/backward.h"

#include <math.h>

#define HIGHEST_ORDER 12 /* of polygamma, before its terms leave float32's range */
#define STIRLING_FROM 4  /* where three terms of the series for log gamma are enough */

/* The highest power's coefficient comes first. */
static ipu_value *polynomial(ipu_graph *g, ipu_value *x, size_t count, const double *coefficients) {
    ipu_value *y = ipu_scalar(g, x, coefficients[0]);
    for (size_t i = 1; i < count; i++)
        y = ipu_plus(g, ipu_mul(g, y, x), coefficients[i]);
    return y;
}
#define POLYNOMIAL(g, x, ...) polynomial(g, x, IPU_LIST(const double, __VA_ARGS__))

static ipu_value *from(ipu_graph *g, double minuend, ipu_value *x) {
    return ipu_sub(g, ipu_scalar(g, x, minuend), x);
}

static ipu_value *exp_of_square(ipu_graph *g, ipu_value *x, double sign) {
    return ipu_unary(g, IPU_EXP, ipu_times(g, ipu_mul(g, x, x), sign));
}

/* exp(x²) erfc(|x|). This and erfinv's polynomials are Chebyshev interpolants, good to 1e-7. */
static ipu_value *scaled_tail(ipu_graph *g, ipu_value *x) {
    ipu_value *t = ipu_inverse(g, ipu_plus(g, ipu_times(g, ipu_unary(g, IPU_ABS, x), 0.5), 1));
    return ipu_mul(g, t,
                   POLYNOMIAL(g, ipu_plus(g, t, -0.5), -0.00404958101, 0.0430979833, -0.0159479995,
                              -0.0765951152, 0.0544252296, 0.0978558286, -0.10371347, -0.172025108,
                              0.145769896, 0.558942906, 0.687160681, 0.510791357));
}

static ipu_value *expand_erfc(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_widen(g, n->in[0]);
    ipu_value *tail = ipu_mul(g, exp_of_square(g, x, -1), scaled_tail(g, x));
    return ipu_as_result(g, n, ipu_where(g, ipu_is_negative(g, x), from(g, 2, tail), tail));
}

static ipu_value *expand_erfcx(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_widen(g, n->in[0]);
    ipu_value *tail = scaled_tail(g, x);
    ipu_value *mirrored = ipu_sub(g, ipu_times(g, exp_of_square(g, x, 1), 2), tail);
    return ipu_as_result(g, n, ipu_where(g, ipu_is_negative(g, x), mirrored, tail));
}

static ipu_value *expand_erfinv(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_widen(g, n->in[0]);
    ipu_value *w = ipu_times(g, ipu_unary(g, IPU_LOG, ipu_mul(g, from(g, 1, x), ipu_plus(g, x, 1))), -1);
    ipu_value *middle =
        POLYNOMIAL(g, ipu_plus(g, w, -2.5), -8.93192595e-09, 2.33359673e-08, 4.68131348e-07, -3.46398527e-06,
                   -4.97241969e-06, 0.000218349386, -0.00125272639, -0.00417739288, 0.246640279, 1.50140936);
    ipu_value *ends = POLYNOMIAL(g, ipu_plus(g, ipu_unary(g, IPU_SQRT, w), -3), -0.000176284497,
                                 7.97338775e-05, 0.00132036418, -0.00365070987, 0.00575111637, -0.00762936555,
                                 0.00943724981, 1.00167461, 2.83297696);
    ends = ipu_where(g, ipu_with_scalar(g, IPU_EQUAL, w, INFINITY), w, ends);
    return ipu_as_result(g, n, ipu_mul(g, x, ipu_where(g, ipu_with_scalar(g, IPU_LESS, w, 5), middle, ends)));
}

/* π times the distance from the nearest integer, which is exact where π x is not. */
static ipu_value *phase(ipu_graph *g, ipu_value *x) {
    return ipu_times(g, ipu_sub(g, x, ipu_unary(g, IPU_ROUND, x)), M_PI);
}

static ipu_value *log_gamma_of_positive(ipu_graph *g, ipu_value *x) {
    ipu_value *is_small = ipu_with_scalar(g, IPU_LESS, x, STIRLING_FROM);
    ipu_value *rising = x;
    for (int i = 1; i < STIRLING_FROM; i++)
        rising = ipu_mul(g, rising, ipu_plus(g, x, i));
    ipu_value *z = ipu_where(g, is_small, ipu_plus(g, x, STIRLING_FROM), x);
    ipu_value *r = ipu_inverse(g, z);
    ipu_value *series = ipu_mul(g, r, POLYNOMIAL(g, ipu_mul(g, r, r), 1.0 / 1260, -1.0 / 360, 1.0 / 12));
    ipu_value *leading = ipu_mul(g, ipu_plus(g, z, -0.5), ipu_plus(g, ipu_unary(g, IPU_LOG, z), -1));
    ipu_value *y = ipu_sub(g, leading, ipu_masked(g, is_small, ipu_unary(g, IPU_LOG, rising)));
    y = ipu_add(g, y, ipu_plus(g, series, (log(2 * M_PI) - 1) / 2));
    ipu_value *is_root = ipu_with_scalar(g, IPU_EQUAL, ipu_unary(g, IPU_ABS, ipu_plus(g, x, -1.5)), 0.5);
    return ipu_where(g, is_root, ipu_scalar(g, y, 0), y);
}

static ipu_value *expand_lgamma(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = ipu_widen(g, n->in[0]);
    ipu_value *is_reflected = ipu_is_negative(g, x);
    ipu_value *y = log_gamma_of_positive(g, ipu_where(g, is_reflected, from(g, 1, x), x));
    ipu_value *sine = ipu_unary(g, IPU_ABS, ipu_unary(g, IPU_SIN, phase(g, x)));
    y = ipu_where(g, is_reflected, from(g, log(M_PI), ipu_add(g, ipu_unary(g, IPU_LOG, sine), y)), y);
    ipu_value *size = ipu_unary(g, IPU_ABS, x);
    return ipu_as_result(g, n, ipu_where(g, ipu_with_scalar(g, IPU_EQUAL, size, INFINITY), size, y));
}

static ipu_value *inverse_power(ipu_graph *g, ipu_value *x, int exponent) {
    return exponent == 1 ? ipu_inverse(g, x) : ipu_with_scalar(g, IPU_POW, x, -exponent);
}

/* The first terms of the sum of (x + k)^-(order + 1), and Euler and Maclaurin's formula for the rest. */
static ipu_value *polygamma_of_positive(ipu_graph *g, ipu_value *x, int order) {
    static const double bernoulli_over_factorial[] = {1.0 / 12, -1.0 / 720, 1.0 / 30240};
    int terms = 5 + order;
    double coefficients[3], rising = order + 1;
    for (int i = 0; i < 3; i++) {
        coefficients[2 - i] = bernoulli_over_factorial[i] * rising;
        rising *= (order + 2 * i + 2) * (order + 2 * i + 3);
    }
    ipu_value *z = ipu_plus(g, x, terms);
    ipu_value *r = ipu_inverse(g, z);
    ipu_value *series = ipu_plus(g, ipu_mul(g, r, polynomial(g, ipu_mul(g, r, r), 3, coefficients)), 0.5);
    ipu_value *integral = order ? ipu_times(g, inverse_power(g, z, order), 1.0 / order)
                                : ipu_times(g, ipu_unary(g, IPU_LOG, z), -1);
    ipu_value *sum = ipu_add(g, integral, ipu_mul(g, series, inverse_power(g, z, order + 1)));
    for (int k = terms - 1; k >= 0; k--)
        sum = ipu_add(g, sum, inverse_power(g, k ? ipu_plus(g, x, k) : x, order + 1));
    return ipu_times(g, sum, (order % 2 ? 1 : -1) * tgamma(order + 1));
}

/* Each derivative of π cot(π x) is a polynomial in the cotangent. */
static ipu_value *cotangent_derivative(ipu_graph *g, ipu_value *x, int order) {
    double coefficients[HIGHEST_ORDER + 3] = {M_PI};
    for (int degree = 1; degree <= order; degree++)
        for (int i = degree; i >= 0; i--) {
            coefficients[i] *= -M_PI * (degree - i);
            coefficients[i + 2] += coefficients[i];
        }
    return polynomial(g, ipu_inverse(g, ipu_unary(g, IPU_TAN, phase(g, x))), (size_t)order + 2, coefficients);
}

static ipu_value *expand_polygamma(ipu_graph *g, const ipu_node *n) {
    int order = (int)ipu_node_int(n, "order", 0);
    ipu_value *x = ipu_widen(g, n->in[0]);
    ipu_value *is_reflected = ipu_is_negative(g, x);
    ipu_value *y = polygamma_of_positive(g, ipu_where(g, is_reflected, from(g, 1, x), x), order);
    ipu_value *mirrored = ipu_sub(g, ipu_times(g, y, order % 2 ? -1 : 1), cotangent_derivative(g, x, order));
    if (order == 0) /* the two sides of a pole disagree */
        mirrored =
            ipu_where(g, ipu_with_scalar(g, IPU_EQUAL, phase(g, x), 0), ipu_scalar(g, x, NAN), mirrored);
    return ipu_as_result(g, n, ipu_where(g, is_reflected, mirrored, y));
}

static ipu_status *polygamma_shape(const ipu_node *n, ipu_type *out_type) {
    int64_t order = ipu_node_int(n, "order", 0);
    if (order < 0 || order > HIGHEST_ORDER)
        return ipu_error(IPU_UNSUPPORTED, "the order of polygamma must be from 0 to %d, not %lld",
                         HIGHEST_ORDER, (long long)order);
    return ipu_shape_of_floats(n, out_type);
}

static ipu_value *slope(const ipu_backward *b, const ipu_node *n) {
    ipu_graph *g = b->graph;
    if (n->op == &ipu_op_erfinv)
        return ipu_times(g, exp_of_square(g, ipu_recall_wide(b, n->out[0]), 1), 1 / M_2_SQRTPI);
    ipu_value *x = ipu_recall_wide(b, n->in[0]);
    if (n->op == &ipu_op_erfc)
        return ipu_times(g, exp_of_square(g, x, -1), -M_2_SQRTPI);
    if (n->op == &ipu_op_erfcx)
        return ipu_plus(g, ipu_times(g, ipu_mul(g, x, ipu_recall_wide(b, n->out[0])), 2), -M_2_SQRTPI);
    int64_t order = n->op == &ipu_op_lgamma ? 0 : ipu_node_int(n, "order", 0) + 1;
    return ipu_emit(g, &ipu_op_polygamma, IPU_INPUTS(x), IPU_ATTRS(IPU_INT("order", order)));
}

static void grad(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    out_dx[0] = ipu_as_result(b->graph, n, ipu_mul(b->graph, ipu_widen(b->graph, b->dy[0]), slope(b, n)));
}

const ipu_op ipu_op_erfc = IPU_DIFFERENTIABLE("erfc", 1, 1, NULL, ipu_shape_of_floats, expand_erfc, grad);
const ipu_op ipu_op_erfcx = IPU_DIFFERENTIABLE("erfcx", 1, 1, NULL, ipu_shape_of_floats, expand_erfcx, grad);
const ipu_op ipu_op_erfinv =
    IPU_DIFFERENTIABLE("erfinv", 1, 1, NULL, ipu_shape_of_floats, expand_erfinv, grad);
const ipu_op ipu_op_lgamma =
    IPU_DIFFERENTIABLE("lgamma", 1, 1, NULL, ipu_shape_of_floats, expand_lgamma, grad);
const ipu_op ipu_op_polygamma =
    IPU_DIFFERENTIABLE("polygamma", 1, 1, "order", polygamma_shape, expand_polygamma, grad);
