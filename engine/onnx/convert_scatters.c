/* Ops that write elements at given positions. */
#include "engine/onnx/windows.h"

#include <string.h>

#define SPACE IPU_ONNX_FIRST_SPACE_AXIS

static ipu_value *ones_like(ipu_graph *g, const ipu_value *x) {
    return x ? ipu_filled(g, &x->type, 1) : NULL;
}

/* With the node's `reduction`. A mean counts the table's own element, and rounds integers down. */
static ipu_value *scatter(const ipu_onnx_node *n, const ipu_op *op, ipu_value *table, ipu_value *indices,
                          int64_t axis) {
    ipu_graph *g = n->g;
    int mode = ipu_onnx_choice(n, "reduction", "none add mul max min mean"); /* as ipu_scatter_mode */
    bool is_mean = mode > IPU_SCATTER_MIN;
    const ipu_attr *attrs =
        (ipu_attr[]){IPU_INT("axis", axis), IPU_INT("mode", is_mean ? IPU_SCATTER_ADD : mode)};
    if (!is_mean)
        return ipu_emit(g, op, IPU_INPUTS(table, indices, n->in[2]), 2, attrs);
    ipu_dtype dtype = n->in[0]->type.dtype;
    ipu_dtype wide = ipu_dtype_is_float(dtype) ? IPU_FLOAT32 : dtype == IPU_UINT32 ? dtype : IPU_INT32;
    table = ipu_cast(g, table, wide);
    ipu_value *updates = ipu_cast(g, n->in[2], wide);
    ipu_value *counts =
        ipu_emit(g, op, IPU_INPUTS(ones_like(g, table), indices, ones_like(g, updates)), 2, attrs);
    ipu_value *sums = ipu_emit(g, op, IPU_INPUTS(table, indices, updates), 2, attrs);
    return ipu_cast(g,
                    ipu_emit(g, wide == IPU_FLOAT32 ? &ipu_elementwise_ops[IPU_DIV] : &ipu_op_floor_div,
                             IPU_INPUTS(sums, counts), IPU_NO_ATTRS),
                    dtype);
}

static ipu_value *convert_scatter_elements(ipu_onnx_node *n) {
    return scatter(n, &ipu_op_scatter_elements, n->in[0], n->in[1], ipu_onnx_int(n, "axis", 0));
}

static ipu_value *convert_scatter_nd(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    const ipu_type *type = &n->in[0]->type;
    ipu_type each = n->in[1]->type;
    if (each.rank < 1 || each.dims[each.rank - 1] > type->rank)
        return ipu_onnx_invalid(n, "the indices %s do not suit the data %s", ipu_type_label(&each).chars,
                                ipu_type_label(type).chars);
    int axes = (int)each.dims[--each.rank];
    ipu_value *coordinates[IPU_MAX_RANK];
    for (int a = 0; a < axes; a++)
        coordinates[a] = ipu_reshape(g, ipu_slice(g, n->in[1], each.rank, a, 1, 1), each.rank, each.dims);
    ipu_value *rows = axes ? ipu_emit(g, &ipu_op_flat_index, (size_t)axes, coordinates,
                                      IPU_ATTRS(IPU_INTS("dims", axes, type->dims)))
                           : ipu_filled(g, &each, 0);
    ipu_value *table = ipu_regroup(g, n->in[0], 0, axes, IPU_DIMS(ipu_elems_along(type, (1U << axes) - 1)));
    return ipu_reshape(g, scatter(n, &ipu_op_scatter, table, rows, 0), type->rank, type->dims);
}

static ipu_value *convert_tensor_scatter(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    const ipu_type *cache = &n->in[0]->type;
    int axis = ipu_onnx_axis(n, cache->rank, -2);
    ipu_type update = *cache;
    update.dims[axis] = -1;
    if (axis == 0)
        return ipu_onnx_invalid(n, "its axis cannot be that of the batch");
    if (!ipu_onnx_expect_shape(n, 1, update.rank, update.dims) ||
        (n->in[2] && !ipu_onnx_expect_shape(n, 2, 1, cache->dims)))
        return NULL;
    int64_t count = n->in[1]->type.dims[axis];
    ipu_value *rows = ipu_broadcast(g, ipu_iota(g, count), IPU_DIMS(cache->dims[0], count));
    if (n->in[2])
        rows = ipu_add(g, rows, ipu_along_axis(g, n->in[2], 0, 2));
    if (ipu_onnx_choice(n, "mode", "linear circular"))
        rows = ipu_with_scalar(g, IPU_FMOD, rows, (double)cache->dims[axis]);
    return ipu_emit(g, &ipu_op_scatter, IPU_INPUTS(n->in[0], rows, n->in[1]),
                    IPU_ATTRS(IPU_INT("axis", axis), IPU_INT("batch_dims", 1)));
}

static ipu_value *convert_max_unpool(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    ipu_type type = n->in[0]->type;
    ipu_filter f;
    if (!ipu_onnx_read_filter(n, NULL, &f) || !ipu_onnx_expect_shape(n, 1, type.rank, type.dims))
        return NULL;
    for (int a = 0; a < f.rank; a++)
        type.dims[SPACE + a] =
            (type.dims[SPACE + a] - 1) * f.strides[a] + f.taps[a] - f.before[a] - f.after[a];
    if (n->in[2])
        ipu_onnx_fill_ints(n, "output_shape", 2, (size_t)type.rank, 0, type.dims);
    ipu_value *table = ipu_filled(g, &type, 0);
    if (!table)
        return NULL;
    table = ipu_reshape(g, table, IPU_DIMS(ipu_type_elems(&type)));
    return ipu_reshape(g, ipu_scatter(g, table, n->in[1], n->in[0], 0, IPU_SCATTER_REPLACE), type.rank,
                       type.dims);
}

static ipu_value *convert_col2im(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    ipu_onnx_ints extents = ipu_onnx_read_ints(n, "image_shape", 1);
    if (extents.count < 1 || extents.count > IPU_MAX_RANK - SPACE)
        return ipu_onnx_invalid(n, "'image_shape' needs 1 to %d values", IPU_MAX_RANK - SPACE);
    ipu_filter filter = {.rank = (int)extents.count};
    ipu_type image = {n->in[0]->type.dtype, SPACE + filter.rank, {n->in[0]->type.dims[0], 1}};
    memcpy(image.dims + SPACE, extents.items, extents.count * sizeof *extents.items);
    ipu_onnx_fill_ints(n, "block_shape", 2, extents.count, 1, filter.taps);
    for (int a = 0; a < filter.rank; a++)
        if (filter.taps[a] < 1 || extents.items[a] < 0)
            return ipu_onnx_invalid(n, "the extents of the image and of a block must be positive");
    ipu_onnx_layout l;
    if (!ipu_onnx_read_steps(n, &filter) || !ipu_onnx_lay_windows(n, &filter, &image, NULL, &l))
        return NULL;
    int64_t channels = n->in[0]->type.dims[1] / l.taps;
    if (!ipu_onnx_expect_shape(n, 0, IPU_DIMS(-1, channels * l.taps, l.windows)))
        return NULL;
    ipu_value *sums = ipu_filled(g, &(ipu_type){image.dtype, 3, {image.dims[0], channels, l.pixels + 1}}, 0);
    ipu_value *blocks = ipu_regroup(g, n->in[0], 1, 1, IPU_DIMS(channels, l.taps));
    sums = ipu_scatter(g, sums, ipu_onnx_tap_pixels(g, &l), blocks, SPACE, IPU_SCATTER_ADD);
    return ipu_regroup(g, ipu_slice(g, sums, SPACE, 0, l.pixels, 1), SPACE, 1, extents.count, extents.items);
}

const ipu_onnx_converter ipu_onnx_scatters[] = {
    {"Col2Im", convert_col2im, 3, 3, "dilations pads strides", .static_inputs = ~IPU_ONNX_BIT(0)},
    {"MaxUnpool", convert_max_unpool, 2, 3, "kernel_shape pads strides", .static_inputs = IPU_ONNX_BIT(2)},
    {"Scatter", convert_scatter_elements, 3, 3, .attributes = "axis"},
    {"ScatterElements", convert_scatter_elements, 3, 3, .attributes = "axis reduction"},
    {"ScatterND", convert_scatter_nd, 3, 3, .attributes = "reduction"},
    {"TensorScatter", convert_tensor_scatter, 2, 3, .attributes = "axis mode"},
    {0},
};
