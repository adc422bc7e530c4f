/* The ops of the domain ai.graphcore that select, move or replace elements. */
#include "base/arithmetic.h"
#include "engine/onnx/convert.h"

#include <inttypes.h>

static ipu_value *convert_subsample(ipu_onnx_node *n) {
    ipu_value *y = n->in[0];
    int rank = y->type.rank;
    int64_t strides[IPU_MAX_RANK];
    ipu_onnx_fill_ints(n, "strides", IPU_ONNX_NO_INPUT, (size_t)rank, 1, strides);
    for (int axis = 0; y && axis < rank; axis++) {
        if (strides[axis] < 1)
            return ipu_onnx_invalid(n, "Strides invalid. %" PRId64 " stride at index %d", strides[axis],
                                    axis);
        y = ipu_slice(n->g, y, axis, 0, ipu_ceil_div(y->type.dims[axis], strides[axis]), strides[axis]);
    }
    return y;
}

static ipu_value *convert_reverse(ipu_onnx_node *n) {
    ipu_value *y = n->in[0];
    int rank = y->type.rank;
    ipu_onnx_ints axes = ipu_onnx_read_ints(n, "dimensions", IPU_ONNX_NO_INPUT);
    unsigned seen = 0;
    for (size_t i = 0; i < axes.count; i++) {
        int64_t axis = axes.items[i];
        if (axis < 0)
            return ipu_onnx_invalid(
                n, "invalid dimension '%" PRId64 "'. Only positive dimensions are supported", axis);
        if (axis >= rank)
            return ipu_onnx_invalid(n, "invalid dimension '%" PRId64 "' for input tensor of rank %d", axis,
                                    rank);
        if (seen >> axis & 1U)
            return ipu_onnx_invalid(n, "Dimension %" PRId64 " appears multiple times", axis);
        seen |= 1U << axis;
        y = ipu_flip(n->g, y, (int)axis);
    }
    return y;
}

/* The slice of the first input or, given `update`, that input with the slice replaced. */
static ipu_value *dynamic(const ipu_onnx_node *n, const ipu_op *op, ipu_value *update) {
    ipu_onnx_ints axes = ipu_onnx_read_ints(n, "axes", IPU_ONNX_NO_INPUT);
    ipu_onnx_ints sizes = ipu_onnx_read_ints(n, "sizes", IPU_ONNX_NO_INPUT);
    const ipu_attr attrs[] = {IPU_INTS("axes", axes.count, axes.items),
                              IPU_INTS("sizes", sizes.count, sizes.items), IPU_INT("no_overlap", 1)};
    bool is_disjoint = n->converter->op == op && ipu_onnx_int(n, "noOverlap", 0);
    return ipu_emit(n->g, op, (size_t)op->min_inputs, (ipu_value *[]){n->in[0], n->in[1], update},
                    IPU_COUNT(attrs) - !is_disjoint, attrs);
}

/* A third input only lends its shape. `noOverlap` allows a cheaper gradient, and ours is right either way. */
static ipu_value *convert_dynamic_slice(ipu_onnx_node *n) {
    ipu_value *y = dynamic(n, &ipu_op_dynamic_slice, NULL);
    return n->in[2] ? ipu_reshape(n->g, y, n->in[2]->type.rank, n->in[2]->type.dims) : y;
}

static ipu_value *convert_dynamic_update(ipu_onnx_node *n) {
    return dynamic(n, &ipu_op_dynamic_update, n->in[2]);
}

static ipu_value *convert_dynamic_zero(ipu_onnx_node *n) {
    const ipu_value *old = dynamic(n, &ipu_op_dynamic_slice, NULL);
    return old ? dynamic(n, &ipu_op_dynamic_update, ipu_filled(n->g, &old->type, 0)) : NULL;
}

static ipu_value *convert_dynamic_add(ipu_onnx_node *n) {
    ipu_value *old = dynamic(n, &ipu_op_dynamic_slice, NULL);
    ipu_value *added = n->in[2];
    if (old && added->type.rank != old->type.rank)
        added = ipu_reshape(n->g, added, old->type.rank, old->type.dims);
    return dynamic(n, &ipu_op_dynamic_update, ipu_add(n->g, old, added));
}

static ipu_value *convert_sequence_slice(ipu_onnx_node *n) {
    return ipu_emit(n->g, &ipu_op_sequence_slice, 5, n->in,
                    IPU_ATTRS(IPU_INT("zero_unused", ipu_onnx_int(n, "zeroUnused", 0))));
}

/* How many leading axes count the groups: 0 or 1. */
static int group_rank(const ipu_onnx_node *n) {
    int64_t groups = ipu_onnx_int(n, "group_size", 1);
    if (groups < 1)
        ipu_onnx_invalid(n, "group_size = %" PRId64 " is not valid: it must be positive", groups);
    for (size_t i = 0; groups > 1 && i < 2; i++)
        if (n->in[i]->type.rank == 0 || n->in[i]->type.dims[0] != groups)
            ipu_onnx_invalid(n, "%s is %s, but must start with an axis for the %" PRId64 " groups",
                             ipu_value_label(n->in[i]).chars, ipu_type_label(&n->in[i]->type).chars, groups);
    return groups > 1;
}

static ipu_value *convert_grouped_gather(ipu_onnx_node *n) {
    return ipu_emit(
        n->g, &ipu_op_gather, 2, n->in,
        IPU_ATTRS(IPU_INT("axis", ipu_onnx_int(n, "axis", 0)), IPU_INT("batch_dims", group_rank(n))));
}

/* With the data's rank. One list of indices for each group lies along the axis. */
static ipu_value *spread_indices(const ipu_onnx_node *n, int axis, bool broadcasts) {
    const ipu_type *data = &n->in[0]->type;
    const ipu_type *given = &n->in[1]->type;
    int groups = group_rank(n);
    if (given->rank > data->rank)
        return ipu_onnx_invalid(n, "Invalid rank for indices input. They are %s, and the data is %s",
                                ipu_type_label(given).chars, ipu_type_label(data).chars);
    int gap = given->rank == groups + 1 ? (int)ipu_max64(axis - groups, 0) : 0;
    int64_t dims[IPU_MAX_RANK];
    bool is_whole = true;
    bool is_list = true;
    for (int a = 0; a < data->rank; a++) {
        int from = a < groups ? a : a - gap;
        dims[a] = a < groups || (from >= groups && from < given->rank) ? given->dims[from] : 1;
        if (dims[a] > data->dims[a])
            return ipu_onnx_invalid(n, "Failed to expand 'indices' shape %s to that of the data, %s",
                                    ipu_type_label(given).chars, ipu_type_label(data).chars);
        is_whole &= dims[a] == data->dims[a];
        is_list &= a < groups || a == axis || dims[a] == 1;
    }
    if (broadcasts && !is_whole && !is_list)
        return ipu_onnx_unsupported(n, "Partial broadcasting of indices is not currently supported.");
    return ipu_reshape(n->g, n->in[1], data->rank, dims);
}

static ipu_value *convert_scatter_reduce(ipu_onnx_node *n) {
    static const int64_t modes[] = {IPU_SCATTER_ADD, IPU_SCATTER_MAX, IPU_SCATTER_MIN, IPU_SCATTER_MUL,
                                    IPU_SCATTER_REPLACE};
    int rank = n->in[0]->type.rank;
    int64_t axis = ipu_onnx_int(n, "axis", -1);
    int64_t size = ipu_onnx_required_int(n, "axis_size");
    bool broadcasts = ipu_onnx_int(n, "enable_index_broadcast", 1);
    if (size < 1)
        return ipu_onnx_invalid(n, "axis_size = %" PRId64 " is not valid: it must be positive", size);
    if (axis < -rank || axis >= rank)
        return ipu_onnx_invalid(n, "axis = %" PRId64 " is outside the acceptable range [%d, %d]", axis, -rank,
                                rank - 1);
    ipu_value *inputs[] = {n->in[0], spread_indices(n, (int)(axis + rank) % rank, broadcasts), n->in[2]};
    return ipu_emit(
        n->g, &ipu_op_scatter_reduce, n->in[2] ? 3 : 2, inputs,
        IPU_ATTRS(IPU_INT("axis", axis), IPU_INT("size", size), IPU_INT("crop", !broadcasts),
                  IPU_INT("mode", modes[ipu_onnx_choice(n, "reduction", "sum max min mul none")])));
}

const ipu_onnx_converter ipu_onnx_graphcore_indexing[] = {
    {IPU_GRAPHCORE("DepthToSpace"), ipu_onnx_convert_depth_to_space, 1, 1, .attributes = "blocksize mode"},
    {IPU_GRAPHCORE("DynamicAdd"), convert_dynamic_add, 3, 3, .attributes = "axes noOverlap sizes"},
    {IPU_GRAPHCORE("DynamicSlice"), convert_dynamic_slice, 2, 3, "axes noOverlap sizes",
     .type_inputs = IPU_ONNX_BIT(2)},
    {IPU_GRAPHCORE("DynamicUpdate"), convert_dynamic_update, 3, 3, "axes noOverlap sizes",
     .op = &ipu_op_dynamic_update},
    {IPU_GRAPHCORE("DynamicZero"), convert_dynamic_zero, 2, 2, .attributes = "axes noOverlap sizes"},
    {IPU_GRAPHCORE("GroupedGather"), convert_grouped_gather, 2, 2, .attributes = "axis group_size"},
    {IPU_GRAPHCORE("Reshape"), ipu_onnx_convert_reshape, 1, 1, .attributes = "shape"},
    {IPU_GRAPHCORE("Reverse"), convert_reverse, 1, 1, .attributes = "dimensions"},
    {IPU_GRAPHCORE("ScatterReduce"), convert_scatter_reduce, 2, 3,
     .attributes = "axis axis_size enable_index_broadcast group_size reduction"},
    {IPU_GRAPHCORE("SequenceSlice"), convert_sequence_slice, 5, 5, .attributes = "zeroUnused"},
    {IPU_GRAPHCORE("Slice"), ipu_onnx_convert_slice, 1, 1, .attributes = "axes ends starts"},
    {IPU_GRAPHCORE("Subsample"), convert_subsample, 1, 1, .attributes = "strides"},
    {0},
};
