/* A pool over several axes is one pool over each, so its gradient goes back through one axis at a time. Of
 * the elements that tie for a window's maximum, the first gets the gradient. */
#include "engine/ops/backward.h"

#include <math.h>

/* The windows along one axis. */
typedef struct windows {
    int axis;
    int64_t count, taps, stride, dilation, before, after;
    int64_t padded; /* the extent of the input with its padding */
} windows;

static windows windows_along(const ipu_node *node, const ipu_filter *f, int i) {
    int axis = node->in[0]->type.rank - f->rank + i;
    return (windows){axis,
                     node->out[0]->type.dims[axis],
                     f->taps[i],
                     f->strides[i],
                     f->dilations[i],
                     f->before[i],
                     f->after[i],
                     f->before[i] + node->in[0]->type.dims[axis] + f->after[i]};
}

static bool abut(const windows *w) {
    return w->dilation == 1 && (w->stride == w->taps || w->count == 1);
}

/* Replaces the axis by [windows, taps]. */
static ipu_value *unfold(ipu_graph *g, ipu_value *x, const windows *w) {
    x = ipu_pad_axis(g, x, w->axis, w->before, w->after, -INFINITY);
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

/* `unfolded` is the input of a maximum, or NULL for a sum. */
static ipu_value *spread(ipu_graph *g, ipu_value *dy, ipu_value *unfolded, const windows *w) {
    dy = ipu_regroup(g, dy, w->axis, 1, IPU_DIMS(w->count, 1));
    if (!dy)
        return NULL;
    ipu_type type = dy->type;
    type.dims[w->axis + 1] = w->taps;
    if (!unfolded)
        return fold(g, ipu_broadcast(g, dy, type.rank, type.dims), w);
    ipu_value *winner = ipu_emit(g, &ipu_op_argmax, IPU_INPUTS(unfolded),
                                 IPU_ATTRS(IPU_INT("axis", w->axis + 1), IPU_INT("keepdims", 1)));
    return fold(g, ipu_masked(g, ipu_binary(g, IPU_EQUAL, winner, ipu_positions(g, &type, w->axis + 1)), dy),
                w);
}

void ipu_pool_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    ipu_filter filter;
    if (!ipu_succeeds(g, ipu_node_filter(node, &filter)))
        return;
    ipu_value *unfolded[IPU_MAX_RANK] = {0};
    if (ipu_node_int(node, "reduction", 0) == IPU_REDUCE_MAX) {
        ipu_value *x = ipu_recall(b, node->in[0]);
        for (int i = filter.rank - 1; i >= 0; i--) {
            windows w = windows_along(node, &filter, i);
            unfolded[i] = unfold(g, x, &w);
            x = ipu_reduce(g, IPU_REDUCE_MAX, unfolded[i], 1U << (w.axis + 1), 1);
            x = ipu_regroup(g, x, w.axis, 2, IPU_DIMS(w.count));
        }
    }
    out_dx[0] = ipu_times(g, b->dy[0], ipu_node_real(node, "scale", 1));
    for (int i = 0; i < filter.rank; i++) {
        windows w = windows_along(node, &filter, i);
        out_dx[0] = spread(g, out_dx[0], unfolded[i], &w);
    }
}
