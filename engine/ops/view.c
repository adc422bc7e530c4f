/* Ops that only renumber their input's elements. */
#include "engine/ops/backward.h"

#include <inttypes.h>
#include <string.h>

static ipu_status *requested_type(const ipu_node *node, ipu_type *out) {
    const ipu_attr *shape = ipu_node_attr(node, "shape");
    if (!shape || !shape->ints)
        return ipu_error(IPU_INVALID, "%s needs the attribute 'shape'", node->op->name);
    return ipu_type_make(node->in[0]->type.dtype, shape->count > INT16_MAX ? INT16_MAX : (int)shape->count,
                         shape->ints, out);
}

static ipu_status *cannot_become(const ipu_node *node, const ipu_type *to) {
    return ipu_error(IPU_INVALID, "cannot %s %s from %s to %s", node->op->name,
                     ipu_value_label(node->in[0]).chars, ipu_type_label(&node->in[0]->type).chars,
                     ipu_type_label(to).chars);
}

static ipu_status *reshape_shape(const ipu_node *node, ipu_type *out) {
    IPU_TRY(requested_type(node, out));
    return ipu_type_elems(out) == ipu_type_elems(&node->in[0]->type) ? NULL : cannot_become(node, out);
}

static ipu_status *broadcast_shape(const ipu_node *node, ipu_type *out) {
    IPU_TRY(requested_type(node, out));
    ipu_type widened = *out;
    IPU_TRY(ipu_type_broadcast(&widened, &node->in[0]->type));
    return ipu_type_equal(&widened, out) ? NULL : cannot_become(node, out);
}

static ipu_status *transpose_shape(const ipu_node *node, ipu_type *out) {
    const ipu_type *x = &node->in[0]->type;
    int64_t perm[IPU_MAX_RANK];
    IPU_TRY(ipu_node_ints(node, "perm", (size_t)x->rank, -1, perm));
    *out = *x;
    unsigned seen = 0;
    for (int a = 0; a < x->rank; a++) {
        if (perm[a] < 0 || perm[a] >= x->rank || seen & (1U << perm[a]))
            return ipu_error(IPU_INVALID, "'perm' must list each of the %d axes once, not %s", x->rank,
                             ipu_dims_label(x->rank, perm).chars);
        seen |= 1U << perm[a];
        out->dims[a] = x->dims[perm[a]];
    }
    return NULL;
}

static ipu_status *slice_shape(const ipu_node *node, ipu_type *out) {
    *out = node->in[0]->type;
    int axis;
    IPU_TRY(ipu_axis_resolve(ipu_node_int(node, "axis", 0), out->rank, &axis));
    int64_t extent = out->dims[axis];
    int64_t start = ipu_node_int(node, "start", 0);
    int64_t count = ipu_node_int(node, "count", -1);
    int64_t step = ipu_node_int(node, "step", 1);
    int64_t last = 0;
    if (count < 0 || step == 0 ||
        (count > 0 && (start < 0 || start >= extent || __builtin_mul_overflow(count - 1, step, &last) ||
                       __builtin_add_overflow(last, start, &last) || last < 0 || last >= extent)))
        return ipu_error(IPU_INVALID,
                         "cannot take %" PRId64 " indices from %" PRId64 " in steps of %" PRId64
                         " along axis %d of %s",
                         count, start, step, axis, ipu_type_label(out).chars);
    out->dims[axis] = count;
    return NULL;
}

static void reshape_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    out_dx[0] = ipu_reshape_like(b->graph, b->dy[0], node->in[0]);
}

static void broadcast_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    out_dx[0] = ipu_sum_like(b->graph, b->dy[0], node->in[0]);
}

static void transpose_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    int64_t inverse[IPU_MAX_RANK] = {0};
    for (int a = 0; a < node->in[0]->type.rank; a++)
        inverse[ipu_node_attr(node, "perm")->ints[a]] = a;
    out_dx[0] = ipu_transpose(b->graph, b->dy[0], inverse);
}

static void slice_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    const ipu_type *x = &node->in[0]->type;
    int axis = ipu_node_axis(node, x->rank);
    out_dx[0] = ipu_unslice(b->graph, b->dy[0], axis, ipu_node_int(node, "start", 0),
                            ipu_node_int(node, "step", 1), x->dims[axis]);
}

#define VIEW .min_inputs = 1, .max_inputs = 1, .flags = IPU_OP_VIEW
const ipu_op ipu_op_reshape = {
    .name = "reshape", VIEW, .attrs = "shape", .shape = reshape_shape, .grad = reshape_gradient};
const ipu_op ipu_op_broadcast = {
    .name = "broadcast", VIEW, .attrs = "shape", .shape = broadcast_shape, .grad = broadcast_gradient};
const ipu_op ipu_op_transpose = {
    .name = "transpose", VIEW, .attrs = "perm", .shape = transpose_shape, .grad = transpose_gradient};
const ipu_op ipu_op_slice = {
    .name = "slice", VIEW, .attrs = "axis start count step", .shape = slice_shape, .grad = slice_gradient};

static ipu_value *to_shape(ipu_graph *g, const ipu_op *op, ipu_value *x, int rank, const int64_t *dims) {
    static const int64_t no_dims[1];
    if (!x ||
        (rank == x->type.rank && (!rank || memcmp(dims, x->type.dims, (size_t)rank * sizeof *dims) == 0)))
        return x;
    return ipu_emit(g, op, IPU_INPUTS(x), IPU_ATTRS(IPU_INTS("shape", rank, rank ? dims : no_dims)));
}

ipu_value *ipu_reshape(ipu_graph *g, ipu_value *x, int rank, const int64_t *dims) {
    return to_shape(g, &ipu_op_reshape, x, rank, dims);
}

ipu_value *ipu_broadcast(ipu_graph *g, ipu_value *x, int rank, const int64_t *dims) {
    return to_shape(g, &ipu_op_broadcast, x, rank, dims);
}

ipu_value *ipu_transpose(ipu_graph *g, ipu_value *x, const int64_t *perm) {
    for (int a = 0; x && a < x->type.rank; a++)
        if (perm[a] != a)
            return ipu_emit(g, &ipu_op_transpose, IPU_INPUTS(x),
                            IPU_ATTRS(IPU_INTS("perm", x->type.rank, perm)));
    return x;
}

ipu_value *ipu_slice(ipu_graph *g, ipu_value *x, int axis, int64_t start, int64_t count, int64_t step) {
    if (x && axis >= 0 && axis < x->type.rank && start == 0 && step == 1 && count == x->type.dims[axis])
        return x;
    return ipu_emit(g, &ipu_op_slice, IPU_INPUTS(x),
                    IPU_ATTRS(IPU_INT("axis", axis), IPU_INT("start", start), IPU_INT("count", count),
                              IPU_INT("step", step)));
}
