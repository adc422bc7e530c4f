/* The parts that optimizers are made of. Each gives a new value with its first input's shape. The operands
 * may have any numeric dtypes: the formula is worked out in float32, and mostly rounded once. */
#include "engine/ops/formula.h"

#include <math.h>

/* A shard is flat, so a vector may stand for any shape with as many elements. */
static bool is_regrouped(const ipu_type *x, const ipu_type *like) {
    return ipu_type_elems(x) == ipu_type_elems(like) && (x->rank == 1 || like->rank == 1);
}

static ipu_status *check_operand(const ipu_value *x, const ipu_type *like) {
    IPU_TRY(ipu_expect_number(x));
    if (ipu_type_elems(&x->type) == 1 || is_regrouped(&x->type, like))
        return NULL;
    ipu_type both = *like;
    IPU_TRY(ipu_type_broadcast(&both, &x->type));
    if (ipu_type_equal(&both, like))
        return NULL;
    return ipu_error(IPU_INVALID, "%s is %s, which does not broadcast to %s", ipu_value_label(x).chars,
                     ipu_type_label(&x->type).chars, ipu_type_label(like).chars);
}

static ipu_status *shape(const ipu_node *n, ipu_type *out_type) {
    *out_type = n->in[0]->type;
    for (size_t i = 0; i < n->input_count; i++)
        IPU_TRY(check_operand(n->in[i], out_type));
    return NULL;
}

static bool is_known_to_be(const ipu_value *x, double value) {
    double scalar;
    return ipu_value_scalar(x, &scalar) && scalar == value;
}

/* A counter stays exact as long as every operand is a whole number. */
static ipu_dtype working_dtype(const ipu_node *n) {
    ipu_dtype dtype = n->in[0]->type.dtype;
    for (size_t i = 0; i < n->input_count; i++) {
        double x;
        bool is_whole = i > 0 && ipu_value_scalar(n->in[i], &x) && x == floor(x) &&
                        (x >= 0 || ipu_dtype_is_signed(dtype));
        if (ipu_dtype_is_float(n->in[i]->type.dtype) && !is_whole)
            return IPU_FLOAT32;
    }
    return dtype;
}

static ipu_value *fitted(ipu_graph *g, ipu_value *x, const ipu_type *like, ipu_dtype dtype) {
    double scalar;
    if (ipu_value_scalar(x, &scalar) && ipu_type_elems(&x->type) == 1)
        return ipu_splat(g, &(ipu_type){.dtype = dtype}, scalar);
    if (ipu_type_elems(&x->type) == 1)
        x = ipu_reshape(g, x, 0, NULL);
    else if (is_regrouped(&x->type, like))
        x = ipu_reshape(g, x, like->rank, like->dims);
    return ipu_cast(g, x, dtype);
}

static ipu_value *operand(ipu_graph *g, const ipu_node *n, size_t i, ipu_dtype dtype) {
    return fitted(g, n->in[i], &n->in[0]->type, dtype);
}

static ipu_value *real(ipu_graph *g, const ipu_node *n, size_t i) {
    return operand(g, n, i, IPU_FLOAT32);
}

static ipu_value *times_input(ipu_graph *g, const ipu_node *n, ipu_value *x, size_t i) {
    if (!x || i >= n->input_count || is_known_to_be(n->in[i], 1))
        return x;
    return ipu_mul(g, x, operand(g, n, i, x->type.dtype));
}

static ipu_value *one_less(ipu_graph *g, ipu_value *x) {
    return ipu_sub(g, ipu_scalar(g, x, 1), x);
}

static ipu_value *sample(ipu_graph *g, const ipu_node *n, ipu_dtype dtype) {
    ipu_value *x = operand(g, n, 1, dtype);
    return ipu_node_int(n, "square", 0) ? ipu_mul(g, x, x) : x;
}

static ipu_value *scale(ipu_graph *g, const ipu_node *n) {
    if (is_known_to_be(n->in[1], 0))
        return ipu_filled(g, &n->out[0]->type, 0);
    return ipu_as_result(g, n, times_input(g, n, operand(g, n, 0, working_dtype(n)), 1));
}

static ipu_value *scaled_add(ipu_graph *g, const ipu_node *n) {
    ipu_dtype dtype = working_dtype(n);
    ipu_value *x = times_input(g, n, operand(g, n, 0, dtype), 2);
    return ipu_as_result(g, n, ipu_add(g, x, times_input(g, n, operand(g, n, 1, dtype), 3)));
}

static ipu_value *accumulate(ipu_graph *g, const ipu_node *n) {
    ipu_dtype dtype = working_dtype(n);
    ipu_value *total = operand(g, n, 0, dtype);
    return ipu_as_result(g, n, ipu_add(g, total, times_input(g, n, sample(g, n, dtype), 2)));
}

static ipu_value *blend(ipu_graph *g, const ipu_node *n, ipu_value *old_share, ipu_value *new_share) {
    ipu_value *old = ipu_mul(g, real(g, n, 0), old_share);
    return ipu_as_result(g, n, ipu_add(g, old, ipu_mul(g, sample(g, n, IPU_FLOAT32), new_share)));
}

/* PopART updates a float16 moment, and corrects its bias, in float16. The roundings of the two largely cancel
 * in Adam's step, but only if both are made. */
static ipu_value *to_half(ipu_graph *g, ipu_value *x) {
    return ipu_cast(g, ipu_cast(g, x, IPU_FLOAT16), IPU_FLOAT32);
}

static ipu_value *moving_average(ipu_graph *g, const ipu_node *n) {
    ipu_value *decay = real(g, n, 2);
    if (n->in[0]->type.dtype != IPU_FLOAT16)
        return blend(g, n, decay, one_less(g, decay));
    ipu_value *x = to_half(g, real(g, n, 1));
    ipu_value *added = ipu_mul(g, x, to_half(g, one_less(g, decay)));
    if (ipu_node_int(n, "square", 0))
        added = ipu_mul(g, added, x);
    return ipu_as_result(g, n, ipu_add(g, ipu_mul(g, real(g, n, 0), to_half(g, decay)), added));
}

static ipu_value *running_mean(ipu_graph *g, const ipu_node *n) {
    ipu_value *count = real(g, n, 2);
    ipu_value *next = ipu_plus(g, count, 1);
    return blend(g, n, ipu_div(g, count, next), ipu_inverse(g, next));
}

static ipu_value *moving_max(ipu_graph *g, const ipu_node *n) {
    ipu_value *old = times_input(g, n, real(g, n, 0), 2);
    return ipu_as_result(g, n, ipu_binary(g, IPU_MAXIMUM, old, ipu_unary(g, IPU_ABS, real(g, n, 1))));
}

static ipu_status *sparse_shape(const ipu_node *n, ipu_type *out_type) {
    ipu_type rows;
    IPU_TRY(ipu_op_gather.shape(n, &rows));
    *out_type = n->in[0]->type;
    IPU_TRY(ipu_expect_number(n->in[0]));
    IPU_TRY(ipu_expect_number(n->in[2]));
    if (ipu_type_elems(&n->in[2]->type) != ipu_type_elems(&rows))
        return ipu_error(IPU_INVALID, "the updates are %s, but the indices name %s",
                         ipu_type_label(&n->in[2]->type).chars, ipu_type_label(&rows).chars);
    return n->input_count > 3 ? check_operand(n->in[3], &n->in[2]->type) : NULL;
}

static ipu_value *sparse_accumulate(ipu_graph *g, const ipu_node *n) {
    ipu_type rows;
    if (!ipu_succeeds(g, ipu_op_gather.shape(n, &rows)))
        return NULL;
    ipu_value *updates = n->in[2];
    if (n->input_count > 3)
        updates =
            ipu_mul(g, ipu_cast(g, updates, IPU_FLOAT32), fitted(g, n->in[3], &updates->type, IPU_FLOAT32));
    updates = ipu_reshape(g, ipu_cast(g, updates, rows.dtype), rows.rank, rows.dims);
    return ipu_scatter(g, n->in[0], n->in[1], updates, ipu_node_axis(n, n->in[0]->type.rank),
                       IPU_SCATTER_ADD);
}

enum {
    EPSILON = 2,
    STEP,
    BETAS,
    WEIGHT = BETAS + 2,
    WEIGHT_DECAY
};

static ipu_status *adam_shape(const ipu_node *n, ipu_type *out_type) {
    if (n->input_count == WEIGHT_DECAY)
        return ipu_error(IPU_INVALID, "the weight needs a rate of decay after it");
    IPU_TRY(shape(n, out_type));
    if (n->input_count > WEIGHT)
        out_type->dtype = n->in[WEIGHT]->type.dtype;
    return NULL;
}

static ipu_value *unbiased_moment(ipu_graph *g, const ipu_node *n, size_t i) {
    if (is_known_to_be(n->in[BETAS + i], 0))
        return real(g, n, i);
    ipu_value *bias = ipu_binary(g, IPU_POW, real(g, n, BETAS + i), real(g, n, STEP));
    if (n->in[i]->type.dtype == IPU_FLOAT16)
        return to_half(g, ipu_div(g, real(g, n, i), to_half(g, one_less(g, bias))));
    return ipu_mul(g, real(g, n, i), ipu_inverse(g, one_less(g, bias)));
}

static ipu_value *adam_direction(ipu_graph *g, const ipu_node *n) {
    ipu_value *size = unbiased_moment(g, n, 1);
    if (!ipu_node_int(n, "no_root", 0))
        size = ipu_unary(g, IPU_SQRT, size);
    size = ipu_add(g, size, real(g, n, EPSILON));
    ipu_value *direction = ipu_div(g, unbiased_moment(g, n, 0), size);
    if (n->input_count > WEIGHT)
        direction = ipu_add(g, direction, times_input(g, n, real(g, n, WEIGHT), WEIGHT_DECAY));
    return ipu_as_result(g, n, direction);
}

static ipu_value *lamb_step(ipu_graph *g, const ipu_node *n) {
    ipu_value *weight_norm = ipu_unary(g, IPU_SQRT, real(g, n, 3));
    weight_norm = ipu_binary(g, IPU_MINIMUM, weight_norm, real(g, n, 5));
    ipu_value *step_norm = ipu_unary(g, IPU_SQRT, real(g, n, 4));
    ipu_value *has_no_ratio =
        ipu_with_scalar(g, IPU_EQUAL, ipu_binary(g, IPU_MINIMUM, weight_norm, step_norm), 0);
    ipu_value *ratio = ipu_div(g, weight_norm, step_norm);
    ipu_value *rate = times_input(g, n, ipu_where(g, has_no_ratio, ipu_scalar(g, ratio, 1), ratio), 2);
    ipu_value *step = ipu_mul(g, real(g, n, 1), rate);
    return ipu_as_result(g, n, ipu_sub(g, real(g, n, 0), step));
}

const ipu_op ipu_op_scale = IPU_COMPOSITE("scale", 2, 2, NULL, shape, scale);
const ipu_op ipu_op_scaled_add = IPU_COMPOSITE("scaled_add", 4, 4, NULL, shape, scaled_add);
const ipu_op ipu_op_accumulate = IPU_COMPOSITE("accumulate", 2, 3, "square", shape, accumulate);
const ipu_op ipu_op_moving_average = IPU_COMPOSITE("moving_average", 3, 3, "square", shape, moving_average);
const ipu_op ipu_op_running_mean = IPU_COMPOSITE("running_mean", 3, 3, NULL, shape, running_mean);
const ipu_op ipu_op_moving_max = IPU_COMPOSITE("moving_max", 3, 3, NULL, shape, moving_max);
const ipu_op ipu_op_sparse_accumulate =
    IPU_COMPOSITE("sparse_accumulate", 3, 4, "axis", sparse_shape, sparse_accumulate);
const ipu_op ipu_op_adam_direction =
    IPU_COMPOSITE("adam_direction", WEIGHT, WEIGHT_DECAY + 1, "no_root", adam_shape, adam_direction);
const ipu_op ipu_op_lamb_step = IPU_COMPOSITE("lamb_step", 6, 6, NULL, shape, lamb_step);
