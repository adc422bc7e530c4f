/* Normalisations. Scales, biases and statistics may be of either float type. */
#include "base/arithmetic.h"
#include "engine/ops/backward.h"
#include "engine/ops/collectives.h"

#include <inttypes.h>

static ipu_value *deviation(ipu_graph *g, const ipu_node *n, ipu_value *variance) {
    return ipu_unary(g, IPU_SQRT, ipu_plus(g, variance, ipu_node_real(n, "epsilon", 1e-5)));
}

ipu_value *ipu_norm_mean(ipu_graph *g, const ipu_node *norm, ipu_value *x, unsigned axes) {
    ipu_value *mean = ipu_mean(g, x, axes);
    return norm->op == &ipu_op_sharded_layer_norm
               ? ipu_all_reduce(g, mean, ipu_node_groups(norm), IPU_OPERATOR_MEAN)
               : mean;
}

static ipu_value *unit_rms(ipu_graph *g, const ipu_node *n, ipu_value *x, unsigned axes) {
    return ipu_div(g, x, deviation(g, n, ipu_norm_mean(g, n, ipu_mul(g, x, x), axes)));
}

/* Two passes: the mean of squares less the squared mean would cancel badly. */
static ipu_value *standardise(ipu_graph *g, const ipu_node *n, ipu_value *x, unsigned axes) {
    x = ipu_widen(g, x);
    return unit_rms(g, n, ipu_sub(g, x, ipu_norm_mean(g, n, x, axes)), axes);
}

static ipu_status *layer_shape(const ipu_node *n, ipu_type *out_type) {
    unsigned axes;
    IPU_TRY(ipu_axes_or_last(n, &axes));
    *out_type = n->in[0]->type;
    for (size_t i = 0; i < n->input_count; i++) {
        IPU_TRY(ipu_expect_float(n->in[i]));
        IPU_TRY(ipu_type_broadcast(out_type, &n->in[i]->type));
        if (!ipu_type_equal(out_type, &n->in[0]->type))
            return ipu_error(IPU_INVALID, "%s is %s, which does not broadcast to %s",
                             ipu_value_label(n->in[i]).chars, ipu_type_label(&n->in[i]->type).chars,
                             ipu_type_label(&n->in[0]->type).chars);
    }
    return NULL;
}

static ipu_status *sharded_shape(const ipu_node *n, ipu_type *out_type) {
    int size;
    IPU_TRY(ipu_node_check_groups(n, &size));
    return layer_shape(n, out_type);
}

static ipu_value *layer_norm(ipu_graph *g, const ipu_node *n) {
    unsigned axes;
    if (!ipu_succeeds(g, ipu_axes_or_last(n, &axes)))
        return NULL;
    ipu_value *y = n->op == &ipu_op_rms_norm ? unit_rms(g, n, ipu_widen(g, n->in[0]), axes)
                                             : standardise(g, n, n->in[0], axes);
    if (n->input_count > 1)
        y = ipu_mul(g, y, ipu_widen(g, n->in[1]));
    if (n->input_count > 2)
        y = ipu_add(g, y, ipu_widen(g, n->in[2]));
    return ipu_as_result(g, n, y);
}

/* The first input is [batch, channels, ...], and the others have one element for each channel. */
static ipu_status *channel_shape(const ipu_node *n, ipu_type *out_type) {
    *out_type = n->in[0]->type;
    if (out_type->rank < 2)
        return ipu_error(IPU_INVALID, "%s is %s, but needs a batch axis and a channel axis",
                         ipu_value_label(n->in[0]).chars, ipu_type_label(out_type).chars);
    for (size_t i = 0; i < n->input_count; i++) {
        const ipu_type *type = &n->in[i]->type;
        IPU_TRY(ipu_expect_float(n->in[i]));
        if (i > 0 && (type->rank != 1 || type->dims[0] != out_type->dims[1]))
            return ipu_error(IPU_INVALID, "%s is %s, but there are %" PRId64 " channels",
                             ipu_value_label(n->in[i]).chars, ipu_type_label(type).chars, out_type->dims[1]);
    }
    return NULL;
}

static ipu_value *scale_channels(ipu_graph *g, const ipu_node *n, ipu_value *x, ipu_value *scale,
                                 ipu_value *bias) {
    int rank = n->in[0]->type.rank;
    ipu_value *scaled = ipu_mul(g, x, ipu_widen(g, ipu_along_axis(g, scale, 1, rank)));
    return ipu_as_result(g, n, ipu_add(g, scaled, ipu_widen(g, ipu_along_axis(g, bias, 1, rank))));
}

static unsigned axes_after_second(int rank) {
    return ((1U << rank) - 1) & ~3U;
}

static ipu_value *instance_norm(ipu_graph *g, const ipu_node *n) {
    ipu_value *y = standardise(g, n, n->in[0], axes_after_second(n->in[0]->type.rank));
    return scale_channels(g, n, y, n->in[1], n->in[2]);
}

static ipu_status *group_shape(const ipu_node *n, ipu_type *out_type) {
    IPU_TRY(channel_shape(n, out_type));
    int64_t groups = ipu_node_int(n, "groups", 1);
    if (groups < 1 || out_type->dims[1] % groups)
        return ipu_error(IPU_INVALID, "%" PRId64 " channels do not make %" PRId64 " groups",
                         out_type->dims[1], groups);
    return NULL;
}

/* A channel vector as [groups, channels in a group, 1...]. */
static ipu_value *by_group(ipu_graph *g, const ipu_node *n, ipu_value *vector, const int64_t *split) {
    return ipu_widen(g, ipu_regroup(g, ipu_along_axis(g, vector, 1, n->in[0]->type.rank), 0, 1, 2, split));
}

static ipu_value *group_norm(ipu_graph *g, const ipu_node *n) {
    const ipu_type *type = &n->in[0]->type;
    int64_t groups = ipu_node_int(n, "groups", 1);
    const int64_t split[] = {groups, type->dims[1] / groups};
    ipu_value *y =
        standardise(g, n, ipu_regroup(g, n->in[0], 1, 1, 2, split), axes_after_second(type->rank + 1));
    y = ipu_mul(g, y, by_group(g, n, n->in[1], split));
    return ipu_as_result(g, n, ipu_add(g, y, by_group(g, n, n->in[2], split)));
}

/* With constant statistics, all but the last multiply and add folds away. */
static ipu_value *batch_norm(ipu_graph *g, const ipu_node *n) {
    ipu_value *scale = ipu_div(g, ipu_widen(g, n->in[1]), deviation(g, n, ipu_widen(g, n->in[4])));
    ipu_value *bias = ipu_sub(g, ipu_widen(g, n->in[2]), ipu_mul(g, ipu_widen(g, n->in[3]), scale));
    return scale_channels(g, n, ipu_widen(g, n->in[0]), scale, bias);
}

/* The results are y, the running mean and variance, and the batch's own. */
static size_t five_outputs(const ipu_node *n) {
    (void)n;
    return 5;
}

static ipu_status *training_shape(const ipu_node *n, ipu_type *out_types) {
    out_types[1] = out_types[3] = n->in[3]->type;
    out_types[2] = out_types[4] = n->in[4]->type;
    return channel_shape(n, out_types);
}

static void batch_norm_training(ipu_graph *g, const ipu_node *n, ipu_value **out) {
    const ipu_type *type = &n->in[0]->type;
    unsigned axes = axes_after_second(type->rank) | 1U;
    ipu_value *mean = ipu_mean(g, ipu_widen(g, n->in[0]), axes);
    ipu_value *offset = ipu_sub(g, ipu_widen(g, n->in[0]), mean);
    ipu_value *variance = ipu_mean(g, ipu_mul(g, offset, offset), axes);
    offset = ipu_sub(g, ipu_widen(g, n->in[0]), mean); /* afresh, so that it fuses and is never stored */
    out[0] = scale_channels(g, n, ipu_div(g, offset, deviation(g, n, variance)), n->in[1], n->in[2]);
    double count = (double)ipu_elems_along(type, axes);
    if (ipu_node_int(n, "unbiased", 0) && count > 1)
        variance = ipu_times(g, variance, count / (count - 1));
    double momentum = ipu_node_real(n, "momentum", 0.9);
    for (int i = 0; i < 2; i++) {
        ipu_value *old = n->in[3 + i];
        ipu_value *own = ipu_reshape_like(g, i ? variance : mean, old);
        ipu_value *kept = ipu_times(g, ipu_widen(g, old), momentum);
        out[1 + i] = ipu_cast(g, ipu_add(g, kept, ipu_times(g, own, 1 - momentum)), old->type.dtype);
        out[3 + i] = ipu_cast(g, own, old->type.dtype);
    }
}

/* No gradient passes through the statistics that it gives. */
static void training_gradient(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    if (b->dy[0])
        ipu_norm_gradient(b, n, out_dx);
}

static ipu_status *lrn_shape(const ipu_node *n, ipu_type *out_type) {
    int64_t size = ipu_node_int(n, "size", 0);
    if (size < 1 || size > INT32_MAX)
        return ipu_error(IPU_INVALID, "'size' is %" PRId64 ", but must be a number of channels", size);
    return channel_shape(n, out_type);
}

static ipu_value *lrn(ipu_graph *g, const ipu_node *n) {
    int64_t size = ipu_node_int(n, "size", 0);
    int64_t others = n->in[0]->type.dims[1] - 1; /* a window that reaches further adds only padding */
    ipu_filter filter = {.rank = n->in[0]->type.rank - 1,
                         .before = {ipu_min64((size - 1) / 2, others)},
                         .after = {ipu_min64(size / 2, others)}};
    for (int i = 0; i < filter.rank; i++)
        filter.taps[i] = filter.strides[i] = filter.dilations[i] = 1;
    filter.taps[0] += filter.before[0] + filter.after[0];
    ipu_value *x = ipu_widen(g, n->in[0]);
    ipu_value *energy = ipu_pool(g, IPU_REDUCE_SUM, ipu_mul(g, x, x), &filter,
                                 ipu_node_real(n, "alpha", 1e-4) / (double)size);
    ipu_value *gain = ipu_with_scalar(g, IPU_POW, ipu_plus(g, energy, ipu_node_real(n, "bias", 1)),
                                      -ipu_node_real(n, "beta", 0.75));
    return ipu_as_result(g, n, ipu_mul(g, x, gain));
}

const ipu_op ipu_op_layer_norm =
    IPU_DIFFERENTIABLE("layer_norm", 1, 3, "axes epsilon", layer_shape, layer_norm, ipu_norm_gradient);
const ipu_op ipu_op_sharded_layer_norm = {.name = "sharded_layer_norm",
                                          .min_inputs = 1,
                                          .max_inputs = 3,
                                          .attrs = "axes epsilon groups",
                                          .flags = IPU_OP_UNFOLDED,
                                          .shape = sharded_shape,
                                          .expand = layer_norm,
                                          .grad = ipu_norm_gradient};
const ipu_op ipu_op_rms_norm =
    IPU_DIFFERENTIABLE("rms_norm", 1, 2, "axes epsilon", layer_shape, layer_norm, ipu_norm_gradient);
const ipu_op ipu_op_instance_norm =
    IPU_DIFFERENTIABLE("instance_norm", 3, 3, "epsilon", channel_shape, instance_norm, ipu_norm_gradient);
const ipu_op ipu_op_group_norm =
    IPU_DIFFERENTIABLE("group_norm", 3, 3, "groups epsilon", group_shape, group_norm, ipu_norm_gradient);
const ipu_op ipu_op_batch_norm = IPU_COMPOSITE("batch_norm", 5, 5, "epsilon", channel_shape, batch_norm);
const ipu_op ipu_op_batch_norm_training = {.name = "batch_norm_training",
                                           .min_inputs = 5,
                                           .max_inputs = 5,
                                           .attrs = "epsilon momentum unbiased",
                                           .count_outputs = five_outputs,
                                           .shape = training_shape,
                                           .expand_all = batch_norm_training,
                                           .grad = training_gradient};
const ipu_op ipu_op_lrn = IPU_COMPOSITE("lrn", 1, 1, "size alpha beta bias", lrn_shape, lrn);
