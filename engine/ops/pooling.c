/* Max and average pooling. */
#include "base/arithmetic.h"
#include "engine/ops/formula.h"

/* The node's filter, padded further where ceil_mode lets a last window hang over the end. */
static ipu_status *whole_filter(const ipu_node *n, ipu_filter *out_filter) {
    const ipu_type *type = &n->in[0]->type;
    IPU_TRY(ipu_node_filter(n, out_filter));
    if (!ipu_node_int(n, "ceil_mode", 0) || out_filter->rank > type->rank)
        return NULL;
    for (int i = 0; i < out_filter->rank; i++) {
        int64_t stride = out_filter->strides[i];
        int64_t end = out_filter->before[i] + type->dims[type->rank - out_filter->rank + i];
        int64_t span = ipu_filter_span(out_filter, i);
        if (end + out_filter->after[i] - span <= -stride) /* not even one window, which is an error */
            continue;
        int64_t last_start = ipu_round_up(ipu_max64(end + out_filter->after[i] - span, 0), stride);
        if (last_start >= end && last_start > 0) /* it would hold only padding */
            last_start -= stride;
        out_filter->after[i] = ipu_max64(last_start + span - end, 0);
    }
    return NULL;
}

static ipu_status *shape(const ipu_node *n, ipu_type *out_type) {
    *out_type = n->in[0]->type;
    /* The primitive takes floats, and float32 holds any narrow integer. */
    if (n->op != &ipu_op_max_pool || ipu_dtype_bytes(out_type->dtype) > 2)
        IPU_TRY(ipu_expect_float(n->in[0]));
    ipu_filter filter;
    IPU_TRY(whole_filter(n, &filter));
    return ipu_filter_apply(&filter, out_type);
}

static ipu_value *max_pool(ipu_graph *g, const ipu_node *n) {
    ipu_filter filter;
    if (!ipu_succeeds(g, whole_filter(n, &filter)))
        return NULL;
    ipu_value *x = ipu_dtype_is_float(n->in[0]->type.dtype) ? n->in[0] : ipu_cast(g, n->in[0], IPU_FLOAT32);
    return ipu_as_result(g, n, ipu_pool(g, IPU_REDUCE_MAX, x, &filter, 1));
}

static ipu_value *average_pool(ipu_graph *g, const ipu_node *n) {
    ipu_filter given;
    ipu_filter filter;
    if (!ipu_succeeds(g, ipu_node_filter(n, &given)) || !ipu_succeeds(g, whole_filter(n, &filter)))
        return NULL;
    /* Pooling ones over the part that counts gives the share of each window that is not left out. */
    const ipu_type *type = &n->in[0]->type;
    ipu_type counted = {.dtype = IPU_FLOAT32, .rank = filter.rank};
    ipu_filter left_out = filter;
    bool is_partial = false;
    double scale = 1;
    for (int i = 0; i < filter.rank; i++) {
        counted.dims[i] = type->dims[type->rank - filter.rank + i];
        if (ipu_node_int(n, "count_include_pad", 0)) {
            int64_t after = ipu_min64(given.after[i], filter.after[i]);
            counted.dims[i] += given.before[i] + after;
            left_out.before[i] = 0;
            left_out.after[i] -= after;
        }
        is_partial |= left_out.before[i] || left_out.after[i];
        scale /= (double)filter.taps[i];
    }
    ipu_value *y = ipu_pool(g, IPU_REDUCE_SUM, n->in[0], &filter, scale);
    if (!is_partial)
        return y;
    ipu_value *share = ipu_pool(g, IPU_REDUCE_SUM, ipu_filled(g, &counted, 1), &left_out, scale);
    share = ipu_with_scalar(g, IPU_MAXIMUM, share, scale); /* a window of only padding gives 0 */
    return ipu_as_result(g, n, ipu_mul(g, ipu_widen(g, y), ipu_inverse(g, share)));
}

const ipu_op ipu_op_max_pool = IPU_COMPOSITE(
    "max_pool", 1, 1, "taps strides dilations before after same_padding ceil_mode", shape, max_pool);
const ipu_op ipu_op_average_pool = IPU_COMPOSITE(
    "average_pool", 1, 1, "taps strides dilations before after same_padding ceil_mode count_include_pad",
    shape, average_pool);
