/* Sliding windows, as convolutions and pools share them. */
#include "base/arithmetic.h"
#include "engine/ops/primitives.h"

#include <inttypes.h>

static ipu_status *read_taps(const ipu_node *node, ipu_filter *filter) {
    if (node->op != &ipu_op_conv && node->op != &ipu_op_product) {
        const ipu_attr *taps = ipu_node_attr(node, "taps");
        if (!taps || taps->count > (size_t)node->in[0]->type.rank)
            return ipu_error(IPU_INVALID, "'taps' must give the window's extent along the last axes of %s",
                             ipu_type_label(&node->in[0]->type).chars);
        filter->rank = (int)taps->count;
        return ipu_node_ints(node, "taps", taps->count, 1, filter->taps);
    }
    const ipu_type *weights = &node->in[1]->type;
    int groups = node->op == &ipu_op_product ? (int)ipu_node_int(node, "group_rank", 0) : 0;
    int first = node->op == &ipu_op_product ? groups : 2;
    filter->rank = weights->rank - groups - 2;
    for (int a = 0; a < filter->rank; a++)
        filter->taps[a] = weights->dims[first + a];
    return NULL;
}

static ipu_status *check_range(const char *name, const int64_t *values, int count, int64_t lowest) {
    for (int a = 0; a < count; a++)
        if (values[a] < lowest || values[a] > INT32_MAX)
            return ipu_error(IPU_INVALID, "'%s' is %s, but each must be from %" PRId64 " to %d", name,
                             ipu_dims_label(count, values).chars, lowest, INT32_MAX);
    return NULL;
}

static ipu_status *read_list(const ipu_node *node, const char *name, int count, int64_t lowest,
                             int64_t *out) {
    IPU_TRY(ipu_node_ints(node, name, (size_t)count, lowest, out));
    return check_range(name, out, count, lowest);
}

ipu_status *ipu_node_same_padding(const ipu_node *node, ipu_same_padding *out_same) {
    int64_t same = ipu_node_int(node, "same_padding", IPU_GIVEN_PADDING);
    if (same < IPU_GIVEN_PADDING || same > IPU_SAME_LOWER)
        return ipu_error(IPU_INVALID, "'same_padding' must be from 0 to 2");
    *out_same = (ipu_same_padding)same;
    return NULL;
}

void ipu_filter_share_padding(ipu_filter *filter, int axis, int64_t total, ipu_same_padding same) {
    filter->before[axis] = ipu_max64(same == IPU_SAME_UPPER ? total / 2 : total - total / 2, 0);
    filter->after[axis] = total - filter->before[axis];
}

/* Pads so that there is a window for each stride of the input. */
static ipu_status *pad_the_same(const ipu_node *node, ipu_filter *filter) {
    const ipu_type *x = &node->in[0]->type;
    ipu_same_padding same = IPU_GIVEN_PADDING;
    IPU_TRY(ipu_node_same_padding(node, &same));
    for (int a = 0; same && a < filter->rank; a++) {
        int64_t extent = x->dims[x->rank - filter->rank + a];
        int64_t last_start = ipu_round_up(extent, filter->strides[a]) - filter->strides[a];
        ipu_filter_share_padding(filter, a, ipu_max64(last_start + ipu_filter_span(filter, a) - extent, 0),
                                 same);
    }
    return check_range("before", filter->before, filter->rank, 0);
}

ipu_status *ipu_node_filter(const ipu_node *node, ipu_filter *out_filter) {
    *out_filter = (ipu_filter){0};
    IPU_TRY(read_taps(node, out_filter));
    int rank = out_filter->rank;
    IPU_TRY(check_range("taps", out_filter->taps, rank, 1));
    IPU_TRY(read_list(node, "strides", rank, 1, out_filter->strides));
    IPU_TRY(read_list(node, "dilations", rank, 1, out_filter->dilations));
    IPU_TRY(read_list(node, "before", rank, 0, out_filter->before));
    IPU_TRY(read_list(node, "after", rank, 0, out_filter->after));
    return pad_the_same(node, out_filter);
}

int64_t ipu_filter_span(const ipu_filter *filter, int axis) {
    return (filter->taps[axis] - 1) * filter->dilations[axis] + 1;
}

ipu_status *ipu_filter_apply(const ipu_filter *filter, ipu_type *type) {
    for (int a = 0; a < filter->rank; a++) {
        int64_t *extent = &type->dims[type->rank - filter->rank + a];
        int64_t padded = *extent + filter->before[a] + filter->after[a];
        int64_t span = ipu_filter_span(filter, a);
        if (span > padded)
            return ipu_error(IPU_INVALID,
                             "the window spans %" PRId64 " positions, but the padded input has only %" PRId64,
                             span, padded);
        *extent = (padded - span) / filter->strides[a] + 1;
    }
    return NULL;
}
