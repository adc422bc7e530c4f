/* Extending a tensor with copies of its own elements. */
#include "base/arithmetic.h"
#include "engine/ops/formula.h"

static ipu_status *read_amounts(const ipu_node *n, const char *name, int64_t otherwise,
                                int64_t *out_amounts) {
    int rank = n->in[0]->type.rank;
    IPU_TRY(ipu_node_ints(n, name, (size_t)rank, otherwise, out_amounts));
    for (int axis = 0; axis < rank; axis++)
        if (out_amounts[axis] < 0 || out_amounts[axis] > INT32_MAX)
            return ipu_error(IPU_INVALID, "'%s' cannot be %s", name, ipu_dims_label(rank, out_amounts).chars);
    return NULL;
}

static ipu_value *repeat(ipu_graph *g, ipu_value *x, int axis, int64_t copies) {
    if (!x || copies == 1)
        return x;
    ipu_type type = x->type;
    if (type.dims[axis] == 1) {
        type.dims[axis] = copies;
        return ipu_broadcast(g, x, type.rank, type.dims);
    }
    ipu_value *stack = repeat(g, ipu_regroup(g, x, axis, 0, IPU_DIMS(1)), axis, copies);
    return ipu_regroup(g, stack, axis, 2, IPU_DIMS(copies * type.dims[axis]));
}

static ipu_status *tile_shape(const ipu_node *n, ipu_type *out_type) {
    int64_t repeats[IPU_MAX_RANK] = {0};
    IPU_TRY(read_amounts(n, "repeats", 1, repeats));
    ipu_type type = n->in[0]->type;
    for (int axis = 0; axis < type.rank; axis++)
        if (__builtin_mul_overflow(type.dims[axis], repeats[axis], &type.dims[axis]))
            type.dims[axis] = INT64_MAX;
    return ipu_type_make(type.dtype, type.rank, type.dims, out_type);
}

static ipu_value *tile(ipu_graph *g, const ipu_node *n) {
    int64_t repeats[IPU_MAX_RANK] = {0};
    if (!ipu_succeeds(g, read_amounts(n, "repeats", 1, repeats)))
        return NULL;
    ipu_value *y = n->in[0];
    for (int axis = 0; axis < n->in[0]->type.rank; axis++)
        y = repeat(g, y, axis, repeats[axis]);
    return y;
}

static ipu_status *read_padding(const ipu_node *n, int64_t *out_before, int64_t *out_after) {
    IPU_TRY(read_amounts(n, "before", 0, out_before));
    return read_amounts(n, "after", 0, out_after);
}

static ipu_status *pad_shape(const ipu_node *n, ipu_type *out_type) {
    int64_t before[IPU_MAX_RANK] = {0};
    int64_t after[IPU_MAX_RANK] = {0};
    IPU_TRY(read_padding(n, before, after));
    ipu_type type = n->in[0]->type;
    for (int axis = 0; axis < type.rank; axis++) {
        if (type.dims[axis] == 0 && before[axis] + after[axis] > 0)
            return ipu_error(IPU_INVALID, "axis %d of %s has no elements to pad with", axis,
                             ipu_value_label(n->in[0]).chars);
        type.dims[axis] += before[axis] + after[axis];
    }
    return ipu_type_make(type.dtype, type.rank, type.dims, out_type);
}

/* The `amount` elements that follow x. Those that precede it are the same, seen from the other end. */
static ipu_value *continuation(ipu_graph *g, const ipu_op *mode, ipu_value *x, int axis, int64_t amount) {
    if (!x)
        return NULL;
    int64_t extent = x->type.dims[axis];
    ipu_value *period = x;
    if (mode == &ipu_op_pad_edge || extent == 1) {
        period = ipu_slice(g, x, axis, extent - 1, 1, 1);
    } else if (mode == &ipu_op_pad_reflect) {
        period = ipu_slice(g, x, axis, extent - 2, extent - 1, -1);
        if (amount >= extent)
            period = ipu_concat(g, IPU_INPUTS(period, ipu_slice(g, x, axis, 1, extent - 1, 1)), axis);
    }
    if (!period)
        return NULL;
    return ipu_slice(g, repeat(g, period, axis, ipu_ceil_div(amount, period->type.dims[axis])), axis, 0,
                     amount, 1);
}

static ipu_value *pad(ipu_graph *g, const ipu_node *n) {
    int64_t before[IPU_MAX_RANK] = {0};
    int64_t after[IPU_MAX_RANK] = {0};
    if (!ipu_succeeds(g, read_padding(n, before, after)))
        return NULL;
    ipu_value *y = n->in[0];
    for (int axis = 0; axis < n->in[0]->type.rank; axis++) {
        ipu_value *parts[3];
        size_t count = 0;
        if (before[axis])
            parts[count++] =
                ipu_flip(g, continuation(g, n->op, ipu_flip(g, y, axis), axis, before[axis]), axis);
        parts[count++] = y;
        if (after[axis])
            parts[count++] = continuation(g, n->op, y, axis, after[axis]);
        if (count > 1)
            y = ipu_concat(g, count, parts, axis);
    }
    return y;
}

const ipu_op ipu_op_tile = IPU_COMPOSITE("tile", 1, 1, "repeats", tile_shape, tile);
const ipu_op ipu_op_pad_edge = IPU_COMPOSITE("pad_edge", 1, 1, "before after", pad_shape, pad);
const ipu_op ipu_op_pad_reflect = IPU_COMPOSITE("pad_reflect", 1, 1, "before after", pad_shape, pad);
const ipu_op ipu_op_pad_wrap = IPU_COMPOSITE("pad_wrap", 1, 1, "before after", pad_shape, pad);
