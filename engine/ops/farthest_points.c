/* Sampling of points [points, features]: each is the one that lies farthest from all those before it. */
#include "engine/ops/backward.h"
#include "engine/ops/inner.h"

#include <inttypes.h>
#include <math.h>

static ipu_status *shape(const ipu_node *n, ipu_type *out_type) {
    const ipu_type *points = &n->in[0]->type;
    IPU_TRY(ipu_expect_float(n->in[0]));
    if (points->rank != 2 || !ipu_type_equal(&n->in[1]->type, &(ipu_type){.dtype = IPU_INT32}))
        return ipu_error(IPU_INVALID, "it needs [points, features] and one int32 index, not %s and %s",
                         ipu_type_label(points).chars, ipu_type_label(&n->in[1]->type).chars);
    int64_t count = ipu_node_int(n, "count", 1);
    if (count < 1 || count > points->dims[0])
        return ipu_error(IPU_INVALID, "%" PRId64 " of %" PRId64 " points cannot be chosen", count,
                         points->dims[0]);
    *out_type = (ipu_type){IPU_INT32, 1, {count}};
    return NULL;
}

static ipu_value *squared_distances(ipu_graph *g, ipu_value *points, ipu_value *index) {
    ipu_value *offsets = ipu_sub(g, ipu_widen(g, points), ipu_widen(g, ipu_gather(g, points, index, 0)));
    return ipu_emit(g, &ipu_op_reduce_sum_square, IPU_INPUTS(offsets), IPU_ATTRS(IPU_INT("axes", 1)));
}

static ipu_value *expand(ipu_graph *g, const ipu_node *n) {
    ipu_value *unreached = ipu_filled(g, &(ipu_type){IPU_FLOAT32, 1, {n->in[0]->type.dims[0]}}, INFINITY);
    ipu_inner loop;
    if (!ipu_loop_begin(&loop, g, NULL, n->op->name, n->out[0]->type.dims[0]))
        return NULL;
    g = loop.g;
    ipu_value *latest = ipu_loop_carry(&loop, n->in[1]);
    ipu_value *before = ipu_loop_carry(&loop, unreached);
    ipu_value *chosen = ipu_loop_collect(&loop, latest, loop.pass);
    ipu_value *after =
        ipu_binary(g, IPU_MINIMUM, before, squared_distances(g, ipu_inner_read(&loop, n->in[0]), latest));
    ipu_loop_set(&loop, before, after);
    ipu_loop_set(&loop, latest, ipu_emit(g, &ipu_op_argmax, IPU_INPUTS(after), IPU_NO_ATTRS));
    ipu_loop_end(&loop);
    return ipu_loop_final(&loop, chosen);
}

const ipu_op ipu_op_farthest_points =
    IPU_DIFFERENTIABLE("farthest_points", 2, 2, "count", shape, expand, ipu_no_gradient);
