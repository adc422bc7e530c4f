/* Casting to and from float8 with a scale, and choosing that scale. */
#include "engine/ops/formula.h"

#include <math.h>

enum {
    LIMIT = IPU_FLOAT8_SCALE_LIMIT,
    SCALE_COUNT = 2 * LIMIT - 1 /* that can be chosen: those that can be negated */
};

ipu_status *ipu_refuse_float8(const ipu_value *x) {
    if (!ipu_dtype_is_float8(x->type.dtype))
        return NULL;
    return ipu_error(
        IPU_INVALID,
        "%s is %s, which can only be moved, cast to a float, or used in a scaled matmul or convolution",
        ipu_value_label(x).chars, ipu_dtype_name(x->type.dtype));
}

ipu_status *ipu_expect_log2_scale(const ipu_value *scale) {
    if (scale->type.dtype == IPU_INT32 && scale->type.rank == 0)
        return NULL;
    return ipu_error(IPU_INVALID, "a log2 scale must be an int32 scalar, but %s is %s",
                     ipu_value_label(scale).chars, ipu_type_label(&scale->type).chars);
}

static ipu_status *factor_shape(const ipu_node *n, ipu_type *out) {
    *out = (ipu_type){.dtype = IPU_FLOAT32};
    return ipu_expect_log2_scale(n->in[0]);
}

/* A constant that is out of range is left for the run to refuse, as on an IPU. */
static ipu_value *expand_factor(ipu_graph *g, const ipu_node *n) {
    double scale;
    bool is_known = ipu_value_scalar(n->in[0], &scale) && scale >= -LIMIT && scale < LIMIT;
    return is_known ? ipu_scalar(g, n->out[0], ldexp(1, (int)scale)) : NULL;
}

const ipu_op ipu_op_float8_factor = {.name = "float8_factor",
                                     .min_inputs = 1,
                                     .max_inputs = 1,
                                     .flags = IPU_OP_PAYLOAD | IPU_OP_UNFOLDED,
                                     .shape = factor_shape,
                                     .expand = expand_factor};

ipu_value *ipu_float8_factor(ipu_graph *g, ipu_value *log2_scale) {
    return ipu_emit(g, &ipu_op_float8_factor, IPU_INPUTS(log2_scale), IPU_NO_ATTRS);
}

static bool is_float8(int64_t dtype) {
    return dtype == IPU_FLOAT8_143 || dtype == IPU_FLOAT8_152;
}

static ipu_status *cast_shape(const ipu_node *n, ipu_type *out) {
    int64_t to = ipu_node_int(n, "to", -1);
    IPU_TRY(ipu_expect_log2_scale(n->in[1]));
    *out = n->in[0]->type;
    if (is_float8(out->dtype) ? to != IPU_FLOAT32 && to != IPU_FLOAT16
                              : !is_float8(to) || !ipu_dtype_is_float(out->dtype))
        return ipu_error(IPU_INVALID,
                         "a scaled cast goes from float32 or float16 to float8, or back, but %s is %s",
                         ipu_value_label(n->in[0]).chars, ipu_dtype_name(out->dtype));
    out->dtype = (ipu_dtype)to;
    return NULL;
}

static ipu_value *expand_cast(ipu_graph *g, const ipu_node *n) {
    ipu_value *factor = ipu_float8_factor(g, n->in[1]);
    return ipu_as_result(g, n, ipu_mul(g, ipu_cast(g, n->in[0], IPU_FLOAT32), factor));
}

const ipu_op ipu_op_scaled_cast = IPU_COMPOSITE("scaled_cast", 2, 2, "to", cast_shape, expand_cast);

static ipu_status *scale_shape(const ipu_node *n, ipu_type *out) {
    IPU_TRY(ipu_expect_float(n->in[0]));
    if (!is_float8(ipu_node_int(n, "to", -1)))
        return ipu_error(IPU_INVALID, "%s needs a float8 dtype in the attribute 'to'", n->op->name);
    *out = (ipu_type){.dtype = IPU_INT32};
    return NULL;
}

/* The float32 vector first, first * 2^step, first * 4^step... */
static ipu_value *ladder(ipu_graph *g, float first, int step, int count) {
    float *rungs = IPU_NEW(&g->module->arena, float, count);
    for (int i = 0; rungs && i < count; i++)
        rungs[i] = ldexpf(first, i * step);
    return ipu_constant_borrowed(g, &(ipu_type){IPU_FLOAT32, 1, {count}}, rungs);
}

static ipu_value *count_true(ipu_graph *g, ipu_value *flags) {
    return ipu_reduce(g, IPU_REDUCE_SUM, ipu_cast(g, flags, IPU_INT32), 1U, 1);
}

/* Counting the scales that keep the greatest size in range is exact, where a logarithm would not be. */
static ipu_value *expand_amax_scale(ipu_graph *g, const ipu_node *n) {
    ipu_float8_format f = ipu_float8_format_of((ipu_dtype)ipu_node_int(n, "to", 0));
    ipu_value *greatest =
        ipu_reduce(g, IPU_REDUCE_MAX, ipu_unary(g, IPU_ABS, n->in[0]), (1U << n->in[0]->type.rank) - 1, 1);
    greatest = ipu_widen(g, ipu_reshape(g, greatest, IPU_DIMS(1)));
    ipu_value *limits = ladder(g, ldexpf(f.largest, 1 - LIMIT), 1, SCALE_COUNT - 1);
    return ipu_as_result(
        g, n, ipu_plus(g, count_true(g, ipu_binary(g, IPU_LESS_EQUAL, greatest, limits)), 1 - LIMIT));
}

/* How many elements have each of `bins` exponents, from `lowest` on. */
static ipu_value *count_exponents(ipu_graph *g, ipu_value *x, int lowest, int bins) {
    ipu_value *sizes =
        ipu_reshape(g, ipu_unary(g, IPU_ABS, ipu_widen(g, x)), IPU_DIMS(ipu_type_elems(&x->type), 1));
    ipu_value *edges = ladder(g, ldexpf(1, lowest), 1, bins + 1);
    ipu_value *reaching = count_true(g, ipu_binary(g, IPU_LESS_EQUAL, edges, sizes));
    ipu_value *from_here = ipu_slice(g, reaching, 1, 0, bins, 1);
    return ipu_sub(g, from_here, ipu_slice(g, reaching, 1, 1, bins, 1));
}

/* Row i, for the scale LIMIT - 1 - i, has the energy of each exponent that is then out of range. */
static ipu_value *loss_table(ipu_graph *g, int lowest, int bins) {
    int covered = bins - (SCALE_COUNT - 1);
    float *losses = IPU_NEW(&g->module->arena, float, (size_t)bins *SCALE_COUNT);
    for (int row = 0; losses && row < SCALE_COUNT; row++)
        for (int bin = 0; bin < bins; bin++)
            losses[row * bins + bin] = bin < row || bin >= row + covered ? ldexpf(1, 2 * (lowest + bin)) : 0;
    return ipu_constant_borrowed(g, &(ipu_type){IPU_FLOAT32, 2, {SCALE_COUNT, bins}}, losses);
}

/* The middle one of the scales that lose least, as in ipu_float8_find_scale. */
static ipu_value *expand_mse_scale(ipu_graph *g, const ipu_node *n) {
    ipu_float8_format f = ipu_float8_format_of((ipu_dtype)ipu_node_int(n, "to", 0));
    int lowest = f.lowest_exponent - (LIMIT - 1), bins = f.highest_exponent + LIMIT - lowest;
    ipu_value *counts = ipu_cast(g, count_exponents(g, n->in[0], lowest, bins), IPU_FLOAT32);
    ipu_value *losses = ipu_reduce(g, IPU_REDUCE_SUM, ipu_mul(g, counts, loss_table(g, lowest, bins)), 2U, 1);
    ipu_value *is_best = ipu_binary(g, IPU_EQUAL, losses, ipu_reduce(g, IPU_REDUCE_MIN, losses, 1U, 1));
    ipu_value *ties = ipu_emit(g, &ipu_op_cumsum, IPU_INPUTS(ipu_cast(g, is_best, IPU_INT32)),
                               IPU_ATTRS(IPU_INT("axis", 0)));
    ipu_value *half = ipu_with_scalar(g, IPU_DIV, count_true(g, is_best), 2);
    ipu_value *row = count_true(g, ipu_binary(g, IPU_LESS_EQUAL, ties, half));
    return ipu_as_result(g, n, ipu_sub(g, ipu_scalar(g, row, LIMIT - 1), row));
}

const ipu_op ipu_op_float8_amax_scale =
    IPU_COMPOSITE("float8_amax_scale", 1, 1, "to", scale_shape, expand_amax_scale);
const ipu_op ipu_op_float8_mse_scale =
    IPU_COMPOSITE("float8_mse_scale", 1, 1, "to", scale_shape, expand_mse_scale);
