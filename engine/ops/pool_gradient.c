/* The gradient of a pool is the primitive `unpool`, if the windows are small enough for a tile. Otherwise it
 * goes back through one axis at a time, as a pool over several axes is one pool over each. Of the elements
 * that tie for a window's maximum, the first gets the gradient. */
#include "base/arithmetic.h"
#include "engine/ops/backward.h"

#include <math.h>

/* The windows along one axis. */
typedef struct windows {
    int axis;
    int64_t count, taps, stride, dilation, before, after;
    int64_t padded; /* the extent of the input with its padding */
} windows;

static windows windows_along(const ipu_type *x, const ipu_type *y, const ipu_filter *f, int i) {
    int axis = x->rank - f->rank + i;
    return (windows){axis,
                     y->dims[axis],
                     f->taps[i],
                     f->strides[i],
                     f->dilations[i],
                     f->before[i],
                     f->after[i],
                     f->before[i] + x->dims[axis] + f->after[i]};
}

static bool abut(const windows *w) {
    return w->dilation == 1 && (w->stride == w->taps || w->count == 1);
}

/* Replaces the axis by [windows, taps]. */
static ipu_value *unfold(ipu_graph *g, ipu_value *x, const windows *w, double padding) {
    x = ipu_pad_axis(g, x, w->axis, w->before, w->after, padding);
    if (abut(w))
        return ipu_regroup(g, ipu_slice(g, x, w->axis, 0, w->count * w->taps, 1), w->axis, 1,
                           IPU_DIMS(w->count, w->taps));
    ipu_value **taps = IPU_NEW(&g->module->arena, ipu_value *, w->taps);
    if (!taps)
        return NULL;
    for (int64_t t = 0; t < w->taps; t++)
        taps[t] = ipu_regroup(g, ipu_slice(g, x, w->axis, t * w->dilation, w->count, w->stride), w->axis, 1,
                              IPU_DIMS(w->count, 1));
    return ipu_concat(g, (size_t)w->taps, taps, w->axis + 1);
}

/* Adds each tap of each window to the element that it came from. */
static ipu_value *fold(ipu_graph *g, ipu_value *unfolded, const windows *w) {
    ipu_value *sum = NULL;
    if (abut(w))
        sum = ipu_unslice(g, ipu_regroup(g, unfolded, w->axis, 2, IPU_DIMS(w->count * w->taps)), w->axis, 0,
                          1, w->padded);
    for (int64_t t = 0; !abut(w) && t < w->taps; t++) {
        ipu_value *tap =
            ipu_regroup(g, ipu_slice(g, unfolded, w->axis + 1, t, 1, 1), w->axis, 2, IPU_DIMS(w->count));
        tap = ipu_unslice(g, tap, w->axis, t * w->dilation, w->stride, w->padded);
        sum = t ? ipu_add(g, sum, tap) : tap;
    }
    return ipu_pad_axis(g, sum, w->axis, -w->before, -w->after, 0);
}

/* For each axis of the filter, which tap of each window has the maximum of `x`. */
static void find_winners(ipu_graph *g, ipu_value *x, const windows *axes, int rank, ipu_value **out_masks) {
    for (int i = rank - 1; i >= 0; i--) {
        const windows *w = &axes[i];
        ipu_value *unfolded = unfold(g, x, w, -INFINITY);
        if (!unfolded)
            return;
        ipu_value *winner = ipu_emit(g, &ipu_op_argmax, IPU_INPUTS(unfolded),
                                     IPU_ATTRS(IPU_INT("axis", w->axis + 1), IPU_INT("keepdims", 1)));
        out_masks[i] = ipu_binary(g, IPU_EQUAL, winner, ipu_positions(g, &unfolded->type, w->axis + 1));
        x = ipu_reduce(g, IPU_REDUCE_MAX, unfolded, 1U << (w->axis + 1), 1);
        x = ipu_regroup(g, x, w->axis, 2, IPU_DIMS(w->count));
    }
}

/* A sum has no mask. */
static ipu_value *spread(ipu_graph *g, ipu_value *dy, ipu_value *mask, const windows *w) {
    dy = ipu_regroup(g, dy, w->axis, 1, IPU_DIMS(w->count, 1));
    if (!dy)
        return NULL;
    ipu_type type = dy->type;
    type.dims[w->axis + 1] = w->taps;
    return fold(g, mask ? ipu_masked(g, mask, dy) : ipu_broadcast(g, dy, type.rank, type.dims), w);
}

/* `x` is NULL for a sum. */
static ipu_value *unpool_by_axes(ipu_graph *g, ipu_value *dy, ipu_value *x, const ipu_type *type,
                                 const ipu_filter *filter, double scale) {
    if (!dy)
        return NULL;
    windows axes[IPU_MAX_RANK] = {0};
    ipu_value *masks[IPU_MAX_RANK] = {0};
    for (int i = 0; i < filter->rank; i++)
        axes[i] = windows_along(type, &dy->type, filter, i);
    if (x)
        find_winners(g, x, axes, filter->rank, masks);
    ipu_value *dx = ipu_times(g, dy, scale);
    for (int i = 0; i < filter->rank; i++)
        dx = spread(g, dx, masks[i], &axes[i]);
    return dx;
}

ipu_value *ipu_pool_by_axes(const ipu_node *node) {
    ipu_graph *g = node->graph;
    ipu_filter filter;
    if (!ipu_succeeds(g, ipu_node_filter(node, &filter)))
        return NULL;
    const double scale = ipu_node_real(node, "scale", 1);
    ipu_value *y = node->in[0];
    if (node->op == &ipu_op_unpool)
        return unpool_by_axes(g, y, node->input_count > 1 ? node->in[1] : NULL, &node->out[0]->type, &filter,
                              scale);
    const ipu_reduction reduction = (ipu_reduction)ipu_node_int(node, "reduction", 0);
    for (int i = 0; i < filter.rank; i++) {
        const windows w = windows_along(&node->in[0]->type, &node->out[0]->type, &filter, i);
        y = unfold(g, y, &w, reduction == IPU_REDUCE_MAX ? -INFINITY : 0);
        y = ipu_reduce(g, reduction, y, 1U << (w.axis + 1), i ? 1 : scale);
        y = ipu_regroup(g, y, w.axis, 2, IPU_DIMS(w.count));
    }
    return y;
}

static bool suits_unpool(const ipu_node *pool, const ipu_filter *filter) {
    const double most_window_elems = 256;
    double elems = 1;
    for (int i = 0; i < filter->rank; i++)
        elems *= (double)ipu_max64(ipu_filter_span(filter, i), filter->strides[i]);
    return elems <= most_window_elems && ipu_type_elems(&pool->out[0]->type) > 0;
}

void ipu_pool_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    ipu_filter filter;
    if (!ipu_succeeds(g, ipu_node_filter(node, &filter)))
        return;
    const ipu_type *type = &node->in[0]->type;
    const double scale = ipu_node_real(node, "scale", 1);
    const bool is_max = ipu_node_int(node, "reduction", 0) == IPU_REDUCE_MAX;
    ipu_value *inputs[] = {b->dy[0], is_max ? ipu_recall(b, node->in[0]) : NULL};
    if (suits_unpool(node, &filter)) {
        out_dx[0] =
            ipu_emit(g, &ipu_op_unpool, 1 + (size_t)is_max, inputs,
                     IPU_ATTRS(IPU_INTS("shape", type->rank, type->dims), IPU_REAL("scale", scale),
                               IPU_INTS("taps", filter.rank, filter.taps), IPU_FILTER_ATTRS(&filter)));
        return;
    }
    out_dx[0] = unpool_by_axes(g, b->dy[0], inputs[1], type, &filter, scale);
}

static ipu_status *unpool_shape(const ipu_node *node, ipu_type *out) {
    *out = node->in[0]->type;
    return ipu_node_ints(node, "shape", (size_t)out->rank, 1, out->dims);
}

/* It is linear in its first input, and flat in its second. */
static void unpool_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    ipu_filter filter;
    if (!b->is_wanted[0] || !ipu_succeeds(g, ipu_node_filter(node, &filter)))
        return;
    const double scale = ipu_node_real(node, "scale", 1);
    if (node->input_count == 1) {
        out_dx[0] = ipu_pool(g, IPU_REDUCE_SUM, b->dy[0], &filter, scale);
        return;
    }
    windows axes[IPU_MAX_RANK] = {0};
    ipu_value *masks[IPU_MAX_RANK] = {0};
    for (int i = 0; i < filter.rank; i++)
        axes[i] = windows_along(&node->out[0]->type, &node->in[0]->type, &filter, i);
    find_winners(g, ipu_recall(b, node->in[1]), axes, filter.rank, masks);
    out_dx[0] = ipu_times(g, b->dy[0], scale);
    for (int i = filter.rank - 1; i >= 0; i--) {
        const windows *w = &axes[i];
        ipu_value *picked = ipu_masked(g, masks[i], unfold(g, out_dx[0], w, 0));
        picked = ipu_reduce(g, IPU_REDUCE_SUM, picked, 1U << (w->axis + 1), 1);
        out_dx[0] = ipu_regroup(g, picked, w->axis, 2, IPU_DIMS(w->count));
    }
}

/* Takes the gradient of a pool's result and, for a maximum, the pool's input, which has this `shape`. */
const ipu_op ipu_op_unpool = {.name = "unpool",
                              .min_inputs = 1,
                              .max_inputs = 2,
                              .attrs = "shape scale taps strides dilations before after",
                              .flags = IPU_OP_PAYLOAD,
                              .shape = unpool_shape,
                              .grad = unpool_gradient};
