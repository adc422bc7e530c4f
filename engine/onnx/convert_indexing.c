/* Ops that select elements, or pad. */
#include "base/arithmetic.h"
#include "engine/onnx/convert.h"

#include <inttypes.h>
#include <math.h>

static int64_t clamp_position(int64_t position, int64_t extent, int64_t lowest, int64_t highest) {
    /* These stand for the ends even of an axis that is longer. */
    if (position == INT32_MAX || position == INT32_MIN)
        return position > 0 ? highest : lowest;
    return ipu_min64(ipu_max64(position < 0 ? position + extent : position, lowest), highest);
}

static ipu_value *slice_axis(ipu_graph *g, ipu_value *x, int axis, int64_t start, int64_t end, int64_t step) {
    int64_t extent = x->type.dims[axis];
    start = clamp_position(start, extent, 0, step > 0 ? extent : extent - 1);
    end = step > 0 ? clamp_position(end, extent, 0, extent) : clamp_position(end, extent, -1, extent - 1);
    int64_t distance = extent ? ipu_max64(step > 0 ? end - start : start - end, 0) : 0;
    int64_t count = ipu_ceil_div(distance, step > 0 ? step : -step);
    return ipu_slice(g, x, axis, count ? start : 0, count, count > 1 ? step : 1);
}

ipu_value *ipu_onnx_convert_slice(ipu_onnx_node *n) {
    int rank = n->in[0]->type.rank;
    ipu_onnx_ints starts = ipu_onnx_read_ints(n, "starts", 1);
    ipu_onnx_ints ends = ipu_onnx_read_ints(n, "ends", 2);
    ipu_onnx_ints list = ipu_onnx_read_ints(n, "axes", 3);
    if (!starts.items || ends.count != starts.count || starts.count > (size_t)rank ||
        (list.items && list.count != starts.count))
        return ipu_onnx_invalid(n, "it needs one start and one end for each axis that it slices");
    ipu_onnx_axes axes =
        list.items ? ipu_onnx_resolve_axes(n, list, rank) : ipu_onnx_axis_range(0, (int)starts.count);
    int64_t steps[IPU_MAX_RANK];
    ipu_onnx_fill_ints(n, "steps", 4, starts.count, 1, steps);
    ipu_value *y = n->in[0];
    for (int i = 0; y && i < axes.count; i++) {
        if (steps[i] == 0)
            return ipu_onnx_invalid(n, "a step cannot be 0");
        y = slice_axis(n->g, y, (int)axes.items[i], starts.items[i], ends.items[i], steps[i]);
    }
    return y;
}

static ipu_value *convert_gather(ipu_onnx_node *n) {
    ipu_value *table = n->in[0];
    const ipu_type *indices = &n->in[1]->type;
    int axis = ipu_onnx_axis(n, table->type.rank, 0);
    if (!n->in[1]->is_static || ipu_type_elems(indices) != 1)
        return ipu_gather(n->g, table, n->in[1], axis);
    /* One known index is only a view. */
    int64_t extent = table->type.dims[axis];
    int64_t index;
    ipu_onnx_fill_ints(n, "indices", 1, 1, 0, &index);
    if (index < -extent || index >= extent)
        return ipu_onnx_invalid(n, "index %" PRId64 " is out of range for axis %d of %s", index, axis,
                                ipu_type_label(&table->type).chars);
    ipu_value *row = ipu_slice(n->g, table, axis, index < 0 ? index + extent : index, 1, 1);
    return ipu_regroup(n->g, row, axis, 1, (size_t)indices->rank, indices->dims);
}

static ipu_value *convert_gather_elements(ipu_onnx_node *n) {
    return ipu_emit(n->g, &ipu_op_gather_elements, 2, n->in,
                    IPU_ATTRS(IPU_INT("axis", ipu_onnx_int(n, "axis", 0))));
}

static ipu_value *convert_gather_nd(ipu_onnx_node *n) {
    return ipu_emit(n->g, &ipu_op_gather_nd, 2, n->in,
                    IPU_ATTRS(IPU_INT("batch_dims", ipu_onnx_int(n, "batch_dims", 0))));
}

static ipu_value *convert_reverse_sequence(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    const ipu_type *type = &n->in[0]->type;
    int64_t batch = ipu_onnx_int(n, "batch_axis", 1);
    if (type->rank < 2 || batch < 0 || batch > 1 || ipu_onnx_int(n, "time_axis", 0) != 1 - batch)
        return ipu_onnx_invalid(n, "the batch and time must be the first two axes of its input");
    if (!ipu_onnx_expect_shape(n, 1, IPU_DIMS(type->dims[batch])))
        return NULL;
    ipu_value *steps = ipu_iota(g, type->dims[1 - batch]);
    ipu_value *mirrored = ipu_sub(g, ipu_plus(g, ipu_along_axis(g, n->in[1], 0, 2), -1), steps);
    ipu_value *sources = ipu_where(g, ipu_is_negative(g, mirrored), steps, mirrored);
    ipu_value *y = ipu_emit(g, &ipu_op_gather, IPU_INPUTS(ipu_move_axis(g, n->in[0], (int)batch, 0), sources),
                            IPU_ATTRS(IPU_INT("axis", 1), IPU_INT("batch_dims", 1)));
    return ipu_move_axis(g, y, 0, (int)batch);
}

static ipu_value *convert_one_hot(ipu_onnx_node *n) {
    enum {
        NEGATIVE_INDEX_OPSET = 11
    };
    ipu_graph *g = n->g;
    ipu_value *values = n->in[2];
    if (values->type.rank != 1 || values->type.dims[0] != 2)
        return ipu_onnx_invalid(n, "'values' is %s, but must hold an off value and an on value",
                                ipu_type_label(&values->type).chars);
    int64_t depth = (int64_t)fmin(fmax(ipu_onnx_read_scalar(n, "depth", 1, 1), INT32_MIN), INT32_MAX);
    ipu_value *indices = ipu_cast(g, n->in[0], IPU_INT32);
    if (n->opset < NEGATIVE_INDEX_OPSET)
        indices = ipu_where(g, ipu_is_negative(g, indices), ipu_scalar(g, indices, (double)depth), indices);
    ipu_value *is_hot =
        ipu_emit(g, &ipu_op_one_hot, IPU_INPUTS(indices),
                 IPU_ATTRS(IPU_INT("axis", ipu_onnx_int(n, "axis", -1)), IPU_INT("depth", depth)));
    n->outputs[0].dtype = n->inputs[2].dtype;
    return ipu_where(g, is_hot, ipu_slice(g, values, 0, 1, 1, 1), ipu_slice(g, values, 0, 0, 1, 1));
}

static ipu_value *convert_trilu(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    ipu_value *x = n->in[0];
    if (x->type.rank < 2)
        return ipu_onnx_invalid(n, "its input is %s, but needs two axes", ipu_type_label(&x->type).chars);
    ipu_value *diagonal = ipu_sub(g, ipu_positions(g, &x->type, x->type.rank - 1),
                                  ipu_positions(g, &x->type, x->type.rank - 2));
    ipu_value *k = n->in[1] ? ipu_onnx_scalar_input(n, 1) : ipu_scalar(g, diagonal, 0);
    ipu_value *is_kept = ipu_onnx_int(n, "upper", 1) ? ipu_binary(g, IPU_LESS_EQUAL, k, diagonal)
                                                     : ipu_binary(g, IPU_LESS_EQUAL, diagonal, k);
    return ipu_where(g, is_kept, x, ipu_scalar(g, x, 0));
}

/* Amounts for each axis. A negative one crops. */
typedef struct padding {
    int64_t before[IPU_MAX_RANK], after[IPU_MAX_RANK];
} padding;

static ipu_value *pad_with(ipu_graph *g, ipu_value *x, const padding *pads, double value) {
    padding added;
    for (int axis = 0; axis < IPU_MAX_RANK; axis++) {
        added.before[axis] = ipu_max64(pads->before[axis], 0);
        added.after[axis] = ipu_max64(pads->after[axis], 0);
    }
    x = ipu_pad(g, x, added.before, added.after, value);
    for (int axis = 0; x && axis < x->type.rank; axis++)
        x = ipu_pad_axis(g, x, axis, ipu_min64(pads->before[axis], 0), ipu_min64(pads->after[axis], 0), 0);
    return x;
}

static ipu_value *pad_with_constant(const ipu_onnx_node *n, const padding *pads) {
    ipu_graph *g = n->g;
    if (!n->in[2] || ipu_type_elems(&n->in[2]->type) == 0)
        return pad_with(g, n->in[0], pads, ipu_onnx_real(n, "value", 0));
    if (n->in[2]->is_static)
        return pad_with(g, n->in[0], pads, ipu_onnx_read_scalar(n, "value", 2, 0));
    ipu_type mask = n->in[0]->type;
    mask.dtype = IPU_BOOL;
    ipu_value *is_inside = pad_with(g, ipu_filled(g, &mask, 1), pads, 0);
    ipu_value *padded = pad_with(g, n->in[0], pads, 0);
    return ipu_where(g, is_inside, padded, ipu_onnx_scalar_input(n, 2));
}

/* What is cropped is not copied. */
static ipu_value *pad_with_copies(const ipu_onnx_node *n, const ipu_op *mode, padding pads) {
    ipu_value *x = n->in[0];
    int rank = x->type.rank;
    for (int axis = 0; axis < rank; axis++) {
        x = ipu_pad_axis(n->g, x, axis, ipu_min64(pads.before[axis], 0), ipu_min64(pads.after[axis], 0), 0);
        pads.before[axis] = ipu_max64(pads.before[axis], 0);
        pads.after[axis] = ipu_max64(pads.after[axis], 0);
    }
    return ipu_emit(n->g, mode, IPU_INPUTS(x),
                    IPU_ATTRS(IPU_INTS("before", rank, pads.before), IPU_INTS("after", rank, pads.after)));
}

static ipu_value *convert_pad(ipu_onnx_node *n) {
    static const ipu_op *const modes[] = {NULL, &ipu_op_pad_reflect, &ipu_op_pad_edge, &ipu_op_pad_wrap};
    const ipu_op *mode = modes[ipu_onnx_choice(n, "mode", "constant reflect edge wrap")];
    int rank = n->in[0]->type.rank;
    ipu_onnx_axes axes = n->in[3] ? ipu_onnx_resolve_axes(n, ipu_onnx_read_ints(n, "axes", 3), rank)
                                  : ipu_onnx_axis_range(0, rank);
    if (!n->in[1] && !ipu_onnx_find_attribute(n, "pads"))
        return ipu_onnx_invalid(n, "it has no pads");
    int64_t amounts[2 * IPU_MAX_RANK];
    ipu_onnx_fill_ints(n, "pads", 1, 2 * (size_t)axes.count, 0, amounts);
    padding pads = {0};
    for (int i = 0; i < axes.count; i++) {
        pads.before[axes.items[i]] = amounts[i];
        pads.after[axes.items[i]] = amounts[axes.count + i];
    }
    return mode ? pad_with_copies(n, mode, pads) : pad_with_constant(n, &pads);
}

static ipu_value *convert_center_crop_pad(ipu_onnx_node *n) {
    const ipu_type *type = &n->in[0]->type;
    ipu_onnx_ints list = ipu_onnx_read_ints(n, "axes", IPU_ONNX_NO_INPUT);
    ipu_onnx_axes axes =
        list.items ? ipu_onnx_resolve_axes(n, list, type->rank) : ipu_onnx_axis_range(0, type->rank);
    int64_t extents[IPU_MAX_RANK];
    ipu_onnx_fill_ints(n, "shape", 1, (size_t)axes.count, 0, extents);
    padding pads = {0};
    for (int i = 0; i < axes.count; i++) {
        int64_t added = extents[i] - type->dims[axes.items[i]];
        pads.before[axes.items[i]] = added / 2;
        pads.after[axes.items[i]] = added - added / 2;
    }
    return pad_with(n->g, n->in[0], &pads, 0);
}

const ipu_onnx_converter ipu_onnx_indexing[] = {
    {"CenterCropPad", convert_center_crop_pad, 2, 2, "axes", .static_inputs = IPU_ONNX_BIT(1)},
    {"Gather", convert_gather, 2, 2, "axis", .moved_inputs = IPU_ONNX_BIT(0)},
    {"GatherElements", convert_gather_elements, 2, 2, "axis", .moved_inputs = IPU_ONNX_BIT(0)},
    {"GatherND", convert_gather_nd, 2, 2, "batch_dims", .moved_inputs = IPU_ONNX_BIT(0)},
    {"OneHot", convert_one_hot, 3, 3, "axis", .static_inputs = IPU_ONNX_BIT(1)},
    {"Pad", convert_pad, 1, 4, "mode pads value", .static_inputs = IPU_ONNX_BIT(1) | IPU_ONNX_BIT(3),
     .untrained_inputs = IPU_ONNX_BIT(2)},
    {"ReverseSequence", convert_reverse_sequence, 2, 2, "batch_axis time_axis",
     .moved_inputs = IPU_ONNX_BIT(0)},
    {"Slice", ipu_onnx_convert_slice, 1, 5, "starts ends axes", .static_inputs = ~IPU_ONNX_BIT(0),
     .bound_inputs = ~IPU_ONNX_BIT(0), .moved_inputs = IPU_ONNX_BIT(0)},
    {"Trilu", convert_trilu, 1, 2, "upper", .bound_inputs = IPU_ONNX_BIT(1)},
    {0},
};
