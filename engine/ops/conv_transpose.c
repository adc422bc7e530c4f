/* Transposed convolution. Outputs whose positions agree modulo the stride (a phase) use the same taps, so it
 * is one plain convolution with a set of channels for each phase. That multiplies no inserted zeros. */
#include "base/arithmetic.h"
#include "engine/ops/backward.h"

#include <inttypes.h>

enum {
    FIRST_SPACE_AXIS = 2,
    MAX_SPACE_RANK = 3
};

static ipu_status *read_figures(const ipu_node *n, const char *name, int64_t otherwise, int64_t lowest,
                                int64_t *out_values) {
    int rank = n->in[0]->type.rank - FIRST_SPACE_AXIS;
    IPU_TRY(ipu_node_ints(n, name, (size_t)rank, otherwise, out_values));
    for (int i = 0; i < rank; i++)
        if (out_values[i] < lowest || out_values[i] > 1 << 20)
            return ipu_error(IPU_INVALID, "'%s' cannot be %s", name, ipu_dims_label(rank, out_values).chars);
    return NULL;
}

static ipu_status *crop_to_size(const ipu_node *n, ipu_filter *filter) {
    int64_t extra[IPU_MAX_RANK];
    int64_t wanted[IPU_MAX_RANK];
    ipu_same_padding same = IPU_GIVEN_PADDING;
    IPU_TRY(ipu_node_same_padding(n, &same));
    IPU_TRY(read_figures(n, "output_padding", 0, INT32_MIN, extra));
    IPU_TRY(ipu_node_ints(n, "output_shape", (size_t)filter->rank, 0, wanted));
    for (int i = 0; i < filter->rank; i++) {
        int64_t extent = n->in[0]->type.dims[FIRST_SPACE_AXIS + i];
        int64_t whole = (extent - 1) * filter->strides[i] + ipu_filter_span(filter, i) + extra[i];
        if (wanted[i] < 0 || wanted[i] > INT32_MAX)
            return ipu_error(IPU_INVALID, "'output_shape' cannot be %s",
                             ipu_dims_label(filter->rank, wanted).chars);
        if (ipu_node_attr(n, "output_shape"))
            ipu_filter_share_padding(filter, i, whole - wanted[i], same);
        else if (same)
            ipu_filter_share_padding(filter, i, whole - extent * filter->strides[i], same);
        filter->after[i] -= extra[i];
    }
    return NULL;
}

ipu_status *ipu_transposed_filter(const ipu_node *n, ipu_filter *out_filter) {
    *out_filter = (ipu_filter){.rank = n->in[0]->type.rank - FIRST_SPACE_AXIS};
    for (int i = 0; i < out_filter->rank; i++)
        out_filter->taps[i] = n->in[1]->type.dims[FIRST_SPACE_AXIS + i];
    IPU_TRY(read_figures(n, "strides", 1, 1, out_filter->strides));
    IPU_TRY(read_figures(n, "dilations", 1, 1, out_filter->dilations));
    IPU_TRY(read_figures(n, "before", 0, INT32_MIN, out_filter->before));
    IPU_TRY(read_figures(n, "after", 0, INT32_MIN, out_filter->after));
    return crop_to_size(n, out_filter);
}

static ipu_status *shape(const ipu_node *n, ipu_type *out_type) {
    ipu_type type = n->in[0]->type;
    const ipu_type *weights = &n->in[1]->type;
    int64_t groups = ipu_node_int(n, "groups", 1);
    IPU_TRY(ipu_product_dtype(n, &type.dtype));
    if (!ipu_dtype_is_float(type.dtype))
        return ipu_expect_float(n->in[0]);
    if (type.rank <= FIRST_SPACE_AXIS || type.rank > FIRST_SPACE_AXIS + MAX_SPACE_RANK)
        return ipu_error(IPU_INVALID, "%s is %s, but needs a batch axis, a channel axis and 1 to 3 more",
                         ipu_value_label(n->in[0]).chars, ipu_type_label(&type).chars);
    if (weights->rank != type.rank || !ipu_type_elems(weights) || weights->dims[0] != type.dims[1] ||
        groups < 1 || type.dims[1] % groups)
        return ipu_error(IPU_INVALID, "weights %s in %" PRId64 " groups do not suit an input %s",
                         ipu_type_label(weights).chars, groups, ipu_type_label(&type).chars);
    IPU_TRY(ipu_check_tuning(n));
    ipu_filter filter;
    IPU_TRY(ipu_transposed_filter(n, &filter));
    type.dims[1] = weights->dims[1] * groups;
    for (int i = 0; i < filter.rank; i++) {
        int64_t *extent = &type.dims[FIRST_SPACE_AXIS + i];
        *extent = (*extent - 1) * filter.strides[i] + ipu_filter_span(&filter, i) - filter.before[i] -
                  filter.after[i];
    }
    return ipu_type_make(type.dtype, type.rank, type.dims, out_type);
}

/* A window that is shorter than the stride leaves the other phases at zero. */
static int64_t phases_of(const ipu_filter *filter, int i) {
    return ipu_min64(filter->strides[i], ipu_filter_span(filter, i));
}

/* Puts the zeros of a dilation between the taps of spatial axis i. */
static ipu_value *undilate(ipu_graph *g, ipu_value *weights, const ipu_filter *filter, int i) {
    int axis = FIRST_SPACE_AXIS + i;
    if (filter->dilations[i] == 1)
        return weights;
    weights = ipu_regroup(g, weights, axis, 1, IPU_DIMS(filter->taps[i], 1));
    weights = ipu_pad_axis(g, weights, axis + 1, 0, filter->dilations[i] - 1, 0);
    weights = ipu_regroup(g, weights, axis, 2, IPU_DIMS(filter->taps[i] * filter->dilations[i]));
    return ipu_slice(g, weights, axis, 0, ipu_filter_span(filter, i), 1);
}

/* Moves the phases into the weights' output channels. All axes go at once, as each step is an exchange. */
static ipu_value *split_phases(ipu_graph *g, ipu_value *weights, const ipu_filter *filter) {
    const int64_t *given = weights->type.dims;
    int64_t before[IPU_MAX_RANK] = {0}, after[IPU_MAX_RANK] = {0}, perm[IPU_MAX_RANK] = {0, 1};
    int64_t apart[IPU_MAX_RANK] = {given[0], given[1]}, dims[IPU_MAX_RANK] = {given[0], given[1]};
    for (int i = 0; i < filter->rank; i++) {
        int axis = FIRST_SPACE_AXIS + i, taps_axis = axis + i;
        int64_t phases = phases_of(filter, i), span = ipu_filter_span(filter, i);
        dims[1] *= apart[taps_axis + 1] = phases;
        dims[axis] = apart[taps_axis] = ipu_ceil_div(span, phases);
        after[axis] = dims[axis] * phases - span;
        perm[axis] = taps_axis + 1;
        perm[axis + filter->rank] = taps_axis;
        weights = undilate(g, weights, filter, i);
    }
    weights =
        ipu_reshape(g, ipu_pad(g, weights, before, after, 0), FIRST_SPACE_AXIS + 2 * filter->rank, apart);
    weights = ipu_reshape(g, ipu_transpose(g, weights, perm), FIRST_SPACE_AXIS + filter->rank, dims);
    for (int i = 0; i < filter->rank; i++)
        weights = ipu_flip(g, weights, FIRST_SPACE_AXIS + i);
    return weights;
}

/* Interleaves the phases in the channels along the spatial axes. */
static ipu_value *merge_phases(ipu_graph *g, ipu_value *y, const ipu_filter *filter) {
    const int64_t *given = y->type.dims;
    int64_t before[IPU_MAX_RANK] = {0}, after[IPU_MAX_RANK] = {0}, perm[IPU_MAX_RANK] = {0, 1};
    int64_t apart[IPU_MAX_RANK] = {given[0], given[1]}, dims[IPU_MAX_RANK] = {given[0]};
    for (int i = 0; i < filter->rank; i++) {
        int axis = FIRST_SPACE_AXIS + i;
        apart[1] /= apart[axis] = phases_of(filter, i);
        apart[axis + filter->rank] = given[axis];
        perm[axis + i] = axis + filter->rank;
        perm[axis + i + 1] = axis;
        after[axis + i + 1] = filter->strides[i] - phases_of(filter, i);
        dims[axis] = given[axis] * filter->strides[i];
    }
    dims[1] = apart[1];
    y = ipu_transpose(g, ipu_reshape(g, y, FIRST_SPACE_AXIS + 2 * filter->rank, apart), perm);
    return ipu_reshape(g, ipu_pad(g, y, before, after, 0), FIRST_SPACE_AXIS + filter->rank, dims);
}

/* Pads the plain convolution only as far as the result reaches, and leaves in `filter` what is still to crop.
 */
static void pad_for_result(const ipu_node *n, int i, ipu_filter *filter, ipu_filter *plain) {
    const int axis = FIRST_SPACE_AXIS + i;
    const int64_t stride = filter->strides[i], most = ipu_ceil_div(ipu_filter_span(filter, i), stride) - 1;
    int64_t skipped = ipu_min64(ipu_max64(filter->before[i], 0) / stride, most);
    int64_t end = ipu_ceil_div(ipu_max64(filter->before[i] + n->out[0]->type.dims[axis], 0), stride);
    plain->before[i] = most - skipped;
    plain->after[i] = ipu_min64(ipu_max64(ipu_max64(end, skipped + 1) - n->in[0]->type.dims[axis], 0), most);
    filter->before[i] -= skipped * stride;
}

static ipu_value *expand(ipu_graph *g, const ipu_node *n) {
    ipu_filter filter;
    if (!ipu_succeeds(g, ipu_transposed_filter(n, &filter)))
        return NULL;
    ipu_filter plain = {.rank = filter.rank};
    ipu_value *weights = split_phases(g, n->in[1], &filter);
    for (int i = 0; i < filter.rank; i++) {
        plain.strides[i] = plain.dilations[i] = 1;
        pad_for_result(n, i, &filter, &plain);
    }
    if (!weights)
        return NULL;
    int64_t groups = ipu_node_int(n, "groups", 1);
    int64_t outputs = weights->type.dims[1] * groups;
    weights = ipu_regroup(g, weights, 0, 1, IPU_DIMS(groups, weights->type.dims[0] / groups));
    weights = ipu_regroup(g, ipu_move_axis(g, weights, 2, 1), 0, 2, IPU_DIMS(outputs));
    ipu_value *inputs[] = {n->in[0], weights, n->in[n->input_count - 1]};
    ipu_value *y = ipu_tuned_like(ipu_emit(g, &ipu_op_conv, n->input_count, inputs,
                                           IPU_ATTRS(IPU_INT("groups", groups), IPU_FILTER_ATTRS(&plain))),
                                  n);
    y = y ? merge_phases(g, y, &filter) : NULL;
    for (int i = 0; y && i < filter.rank; i++) {
        int axis = FIRST_SPACE_AXIS + i;
        int64_t after = n->out[0]->type.dims[axis] + filter.before[i] - y->type.dims[axis];
        y = ipu_pad_axis(g, y, axis, -filter.before[i], after, 0);
    }
    return y;
}

const ipu_op ipu_op_conv_transpose = IPU_DIFFERENTIABLE(
    "conv_transpose", 2, 3,
    "strides dilations before after same_padding output_padding output_shape groups " IPU_TUNING_ATTRS, shape,
    expand, ipu_conv_transpose_gradient);
