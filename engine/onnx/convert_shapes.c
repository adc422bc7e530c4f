/* Ops that rearrange elements. */
#include "base/arithmetic.h"
#include "engine/onnx/convert.h"

#include <inttypes.h>

ipu_value *ipu_onnx_convert_reshape(ipu_onnx_node *n) {
    const ipu_type *from = &n->in[0]->type;
    ipu_onnx_ints shape = ipu_onnx_read_ints(n, "shape", 1);
    if (!shape.items)
        return ipu_onnx_invalid(n, "it has no shape");
    if (shape.count > IPU_MAX_RANK)
        return ipu_onnx_unsupported(n, "a tensor can have at most %d axes, not %zu", IPU_MAX_RANK,
                                    shape.count);
    int rank = (int)shape.count;
    int64_t dims[IPU_MAX_RANK];
    int64_t known_elems = 1;
    int free_axis = -1;
    bool is_valid = true;
    for (int axis = 0; axis < rank; axis++) {
        dims[axis] = shape.items[axis];
        if (dims[axis] == 0 && !ipu_onnx_int(n, "allowzero", 0))
            dims[axis] = axis < from->rank ? from->dims[axis] : INT32_MIN;
        if (dims[axis] == -1 && free_axis < 0)
            free_axis = axis;
        else
            is_valid &= dims[axis] >= 0 && !__builtin_mul_overflow(known_elems, dims[axis], &known_elems);
    }
    int64_t elems = ipu_type_elems(from);
    if (!is_valid || (free_axis < 0 ? known_elems != elems : known_elems == 0 || elems % known_elems))
        return ipu_onnx_invalid(n, "%s is %s, which cannot be reshaped to %s",
                                ipu_value_label(n->in[0]).chars, ipu_type_label(from).chars,
                                ipu_dims_label(rank, shape.items).chars);
    if (free_axis >= 0)
        dims[free_axis] = elems / known_elems;
    return ipu_reshape(n->g, n->in[0], rank, dims);
}

static ipu_value *convert_flatten(ipu_onnx_node *n) {
    const ipu_type *type = &n->in[0]->type;
    int axis = ipu_onnx_int(n, "axis", 1) == type->rank ? type->rank : ipu_onnx_axis(n, type->rank, 1);
    unsigned outer = (1U << axis) - 1;
    return ipu_reshape(n->g, n->in[0], IPU_DIMS(ipu_elems_along(type, outer), ipu_elems_along(type, ~outer)));
}

static ipu_value *convert_squeeze(ipu_onnx_node *n) {
    const ipu_type *type = &n->in[0]->type;
    ipu_onnx_axes axes = ipu_onnx_resolve_axes(n, ipu_onnx_read_ints(n, "axes", 1), type->rank);
    int64_t dims[IPU_MAX_RANK];
    int rank = 0;
    for (int axis = 0; axis < type->rank; axis++)
        if (axes.count ? !(axes.bits >> axis & 1) : type->dims[axis] != 1)
            dims[rank++] = type->dims[axis];
        else if (type->dims[axis] != 1)
            return ipu_onnx_invalid(n, "axis %d of %s does not have extent 1", axis,
                                    ipu_type_label(type).chars);
    return ipu_reshape(n->g, n->in[0], rank, dims);
}

static ipu_value *convert_unsqueeze(ipu_onnx_node *n) {
    const ipu_type *type = &n->in[0]->type;
    ipu_onnx_ints list = ipu_onnx_read_ints(n, "axes", 1);
    if (!list.items)
        return ipu_onnx_invalid(n, "it has no axes");
    if (list.count > (size_t)(IPU_MAX_RANK - type->rank))
        return ipu_onnx_unsupported(n, "a tensor can have at most %d axes", IPU_MAX_RANK);
    ipu_onnx_axes axes = ipu_onnx_resolve_axes(n, list, type->rank + (int)list.count);
    if (ipu_onnx_failed(n))
        return NULL;
    int64_t dims[IPU_MAX_RANK];
    for (int axis = 0, next = 0; axis < type->rank + axes.count; axis++)
        dims[axis] = axes.bits >> axis & 1 ? 1 : type->dims[next++];
    return ipu_reshape(n->g, n->in[0], type->rank + axes.count, dims);
}

static ipu_value *convert_transpose(ipu_onnx_node *n) {
    int rank = n->in[0]->type.rank;
    int64_t perm[IPU_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        perm[axis] = rank - 1 - axis;
    if (ipu_onnx_find_attribute(n, "perm"))
        ipu_onnx_fill_ints(n, "perm", IPU_ONNX_NO_INPUT, (size_t)rank, 0, perm);
    return ipu_transpose(n->g, n->in[0], perm);
}

static ipu_value *convert_expand(ipu_onnx_node *n) {
    ipu_onnx_ints shape = ipu_onnx_read_ints(n, "shape", 1);
    ipu_type type;
    if (!ipu_succeeds(n->g, ipu_onnx_host_type(IPU_BOOL, shape.count, shape.items, &type)) ||
        !ipu_succeeds(n->g, ipu_type_broadcast(&type, &n->in[0]->type)))
        return NULL;
    return ipu_broadcast(n->g, n->in[0], type.rank, type.dims);
}

static ipu_value *convert_tile(ipu_onnx_node *n) {
    ipu_onnx_ints repeats = ipu_onnx_read_ints(n, "repeats", 1);
    return ipu_emit(n->g, &ipu_op_tile, 1, n->in,
                    IPU_ATTRS(IPU_INTS("repeats", repeats.count, repeats.items)));
}

static ipu_value *convert_concat(ipu_onnx_node *n) {
    enum {
        AXIS_REQUIRED_OPSET = 4
    };
    if (n->opset >= AXIS_REQUIRED_OPSET)
        ipu_onnx_required_int(n, "axis");
    return ipu_concat(n->g, n->input_count, n->in, ipu_onnx_axis(n, n->in[0]->type.rank, 1));
}

static ipu_value *convert_split(ipu_onnx_node *n) {
    int axis = ipu_onnx_axis(n, n->in[0]->type.rank, 0);
    int64_t extent = n->in[0]->type.dims[axis];
    int64_t parts = (int64_t)n->output_count;
    ipu_onnx_ints sizes = ipu_onnx_read_ints(n, "split", 1);
    if (ipu_onnx_int(n, "num_outputs", parts) != parts || (sizes.count && sizes.count != n->output_count))
        return ipu_onnx_invalid(n, "the number of parts differs from its %zu outputs", n->output_count);
    if (!sizes.count && !ipu_onnx_find_attribute(n, "num_outputs") && extent % parts)
        return ipu_onnx_invalid(n, "an extent of %" PRId64 " does not split into %" PRId64 " equal parts",
                                extent, parts);
    int64_t start = 0;
    for (size_t i = 0; i < n->output_count; i++) {
        int64_t size = sizes.count ? sizes.items[i] : ipu_min64(ipu_ceil_div(extent, parts), extent - start);
        if (size < 0 || size > extent - start || (i + 1 == n->output_count && size != extent - start))
            return ipu_onnx_invalid(n, "the parts do not add up to the extent, %" PRId64, extent);
        n->outputs[i].value = ipu_slice(n->g, n->in[0], axis, size ? start : 0, size, 1);
        start += size;
    }
    return n->outputs[0].value;
}

static int64_t read_block_size(const ipu_onnx_node *n) {
    int64_t block = ipu_onnx_required_int(n, "blocksize");
    if (n->in[0]->type.rank != 4 || block < 1 || block > UINT16_MAX)
        ipu_onnx_invalid(n, "%s does not have four axes with blocks of %" PRId64,
                         ipu_type_label(&n->in[0]->type).chars, block);
    return ipu_onnx_failed(n) ? 1 : block;
}

ipu_value *ipu_onnx_convert_depth_to_space(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    const int64_t *dims = n->in[0]->type.dims;
    int64_t block = read_block_size(n);
    int64_t channels = dims[1] / (block * block);
    ipu_value *y;
    if (ipu_onnx_choice(n, "mode", "DCR CRD") == 0)
        y = ipu_transpose(
            g, ipu_reshape(g, n->in[0], IPU_DIMS(dims[0], block, block, channels, dims[2], dims[3])),
            (int64_t[]){0, 3, 4, 1, 5, 2});
    else
        y = ipu_transpose(
            g, ipu_reshape(g, n->in[0], IPU_DIMS(dims[0], channels, block, block, dims[2], dims[3])),
            (int64_t[]){0, 1, 4, 2, 5, 3});
    return ipu_reshape(g, y, IPU_DIMS(dims[0], channels, dims[2] * block, dims[3] * block));
}

static ipu_value *convert_space_to_depth(ipu_onnx_node *n) {
    static const int64_t perms[][6] = {{0, 3, 5, 1, 2, 4}, {0, 1, 3, 5, 2, 4}};
    const int64_t *dims = n->in[0]->type.dims;
    int64_t block = read_block_size(n);
    ipu_value *y = ipu_reshape(n->g, n->in[0],
                               IPU_DIMS(dims[0], dims[1], dims[2] / block, block, dims[3] / block, block));
    y = ipu_transpose(n->g, y, perms[ipu_onnx_choice(n, "mode", "DCR CRD")]);
    return y ? ipu_regroup(n->g, y, 1, 3, IPU_DIMS(dims[1] * block * block)) : NULL;
}

/* The first input is rearranged as the second, if there is one, says. */
#define REARRANGEMENT(op_type, convert, fewest, most, attributes)                                            \
    {                                                                                                        \
        op_type, convert, fewest, most, attributes, .static_inputs = IPU_ONNX_BIT(1),                        \
                                                    .moved_inputs = IPU_ONNX_BIT(0)                          \
    }

const ipu_onnx_converter ipu_onnx_shapes[] = {
    {"Concat", convert_concat, 1, IPU_ANY_COUNT, "axis", .moved_inputs = IPU_ONNX_ALL_INPUTS},
    REARRANGEMENT("DepthToSpace", ipu_onnx_convert_depth_to_space, 1, 1, "blocksize mode"),
    REARRANGEMENT("Expand", convert_expand, 2, 2, NULL),
    REARRANGEMENT("Flatten", convert_flatten, 1, 1, "axis"),
    REARRANGEMENT("Reshape", ipu_onnx_convert_reshape, 1, 2, "shape allowzero"),
    REARRANGEMENT("SpaceToDepth", convert_space_to_depth, 1, 1, "blocksize mode"),
    REARRANGEMENT("Split", convert_split, 1, 2, "axis split num_outputs"),
    REARRANGEMENT("Squeeze", convert_squeeze, 1, 2, "axes"),
    REARRANGEMENT("Tile", convert_tile, 2, 2, NULL),
    REARRANGEMENT("Transpose", convert_transpose, 1, 1, "perm"),
    REARRANGEMENT("Unsqueeze", convert_unsqueeze, 1, 2, "axes"),
    {0},
};
