/* The pool primitive: a sum or maximum over each window. */
#include "engine/ops/backward.h"

static ipu_status *shape(const ipu_node *node, ipu_type *out) {
    *out = node->in[0]->type;
    if (!ipu_dtype_is_float(out->dtype))
        return ipu_error(IPU_UNSUPPORTED, "pooling takes floats, not %s", ipu_dtype_name(out->dtype));
    ipu_filter filter;
    IPU_TRY(ipu_node_filter(node, &filter));
    IPU_TRY(ipu_filter_apply(&filter, out));
    if (ipu_type_elems(&node->in[0]->type) == 0 && ipu_type_elems(out) > 0)
        return ipu_error(IPU_INVALID, "there is only padding to pool");
    return NULL;
}

/* Windows that are large, and follow each other with no overlap, gap or padding. */
static bool has_large_abutting_windows(const ipu_filter *filter) {
    enum {
        LARGE_WINDOW_ELEMS = 1 << 14 /* a tenth of a tile */
    };
    double elems = 1;
    for (int a = 0; a < filter->rank; a++) {
        if (filter->strides[a] != filter->taps[a] || filter->dilations[a] != 1 || filter->before[a] ||
            filter->after[a])
            return false;
        elems *= (double)filter->taps[a];
    }
    return elems >= LARGE_WINDOW_ELEMS;
}

/* Gives each window axes of its own, and reduces those. */
static ipu_value *reduce_windows(ipu_graph *g, const ipu_node *node, const ipu_filter *filter) {
    const ipu_type *result = &node->out[0]->type;
    ipu_value *x = node->in[0];
    int64_t dims[IPU_MAX_RANK];
    int rank = 0;
    unsigned axes = 0;
    for (int a = 0, f = filter->rank - result->rank; a < result->rank; a++, f++) {
        dims[rank++] = result->dims[a];
        if (f < 0)
            continue;
        x = ipu_slice(g, x, a, 0, result->dims[a] * filter->taps[f], 1);
        axes |= 1U << rank;
        dims[rank++] = filter->taps[f];
    }
    x = ipu_reduce(g, (ipu_reduction)ipu_node_int(node, "reduction", 0), ipu_reshape(g, x, rank, dims), axes,
                   ipu_node_real(node, "scale", 1));
    return ipu_reshape(g, x, result->rank, result->dims);
}

/* A window over the whole of its axes is a reduction, which can share one window among many tiles. */
static ipu_value *expand(ipu_graph *g, const ipu_node *node) {
    ipu_value *x = node->in[0];
    ipu_filter filter;
    ipu_status *status = ipu_node_filter(node, &filter);
    if (status)
        return ipu_module_fail(g->module, status);
    int first = x->type.rank - filter.rank;
    unsigned axes = 0;
    for (int a = 0; a < filter.rank; a++) {
        if (filter.taps[a] != x->type.dims[first + a] || filter.before[a] || filter.after[a])
            return has_large_abutting_windows(&filter) && x->type.rank + filter.rank <= IPU_MAX_RANK
                       ? reduce_windows(g, node, &filter)
                       : NULL;
        axes |= 1U << (first + a);
    }
    return ipu_reduce(g, (ipu_reduction)ipu_node_int(node, "reduction", 0), x, axes,
                      ipu_node_real(node, "scale", 1));
}

const ipu_op ipu_op_pool = {.name = "pool",
                            .min_inputs = 1,
                            .max_inputs = 1,
                            .attrs = "reduction scale taps strides dilations before after",
                            .flags = IPU_OP_PAYLOAD,
                            .shape = shape,
                            .expand = expand,
                            .grad = ipu_pool_gradient};

ipu_value *ipu_pool(ipu_graph *g, ipu_reduction reduction, ipu_value *x, const ipu_filter *filter,
                    double scale) {
    return ipu_emit(g, &ipu_op_pool, IPU_INPUTS(x),
                    IPU_ATTRS(IPU_INT("reduction", reduction), IPU_REAL("scale", scale),
                              IPU_INTS("taps", filter->rank, filter->taps), IPU_FILTER_ATTRS(filter)));
}
