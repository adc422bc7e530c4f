#include "engine/ops/backward.h"

void ipu_no_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    (void)b;
    (void)node;
    (void)out_dx;
}

ipu_value *ipu_recall_wide(const ipu_backward *b, const ipu_value *forward) {
    return ipu_widen(b->graph, ipu_recall(b, forward));
}

ipu_value *ipu_reshape_like(ipu_graph *g, ipu_value *dy, const ipu_value *x) {
    return x ? ipu_reshape(g, dy, x->type.rank, x->type.dims) : NULL;
}

ipu_value *ipu_sum_like(ipu_graph *g, ipu_value *dy, const ipu_value *x) {
    if (!dy || !x)
        return NULL;
    int added = dy->type.rank - x->type.rank;
    unsigned axes = 0;
    for (int a = 0; a < dy->type.rank; a++)
        if (dy->type.dims[a] != (a < added ? 1 : x->type.dims[a - added]))
            axes |= 1U << a;
    if (axes)
        dy = ipu_reduce(g, IPU_REDUCE_SUM, dy, axes, 1);
    return ipu_reshape_like(g, ipu_cast(g, dy, x->type.dtype), x);
}

ipu_value *ipu_masked(ipu_graph *g, ipu_value *passes, ipu_value *dy) {
    return ipu_where(g, passes, dy, ipu_scalar(g, dy, 0));
}

ipu_value *ipu_unslice(ipu_graph *g, ipu_value *dy, int axis, int64_t start, int64_t step, int64_t extent) {
    if (!dy)
        return NULL;
    int64_t count = dy->type.dims[axis];
    if (count == 0)
        return ipu_pad_axis(g, dy, axis, 0, extent, 0);
    if (count == 1)
        step = 1;
    if (step < 0)
        return ipu_unslice(g, ipu_flip(g, dy, axis), axis, start + (count - 1) * step, -step, extent);
    if (step > 1) {
        dy = ipu_pad_axis(g, ipu_regroup(g, dy, axis, 1, IPU_DIMS(count, 1)), axis + 1, 0, step - 1, 0);
        dy = ipu_regroup(g, dy, axis, 2, IPU_DIMS(count * step));
    }
    return ipu_pad_axis(g, dy, axis, start, extent - start - count * step, 0);
}
