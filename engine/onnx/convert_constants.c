/* Ops whose results are known at import. */
#include "base/arithmetic.h"
#include "engine/onnx/convert.h"

#include <math.h>

static ipu_value *constant_output(ipu_onnx_node *n, const ipu_onnx_array *array) {
    n->outputs[0].dtype = array->type.dtype;
    return ipu_onnx_constant(n->g, array, &n->outputs[0].is_clamped);
}

static bool read_value(const ipu_onnx_node *n, ipu_onnx_array *out_array) {
    const ipu_pb_attribute *value = ipu_onnx_attribute(n, "value", IPU_ONNX_KIND(TENSOR));
    return value && ipu_succeeds(n->g, ipu_onnx_read_tensor(n->scope->importer->model, &n->g->module->arena,
                                                            value->t, out_array));
}

static ipu_value *convert_constant(ipu_onnx_node *n) {
    ipu_onnx_array array;
    const ipu_pb_attribute *real = ipu_onnx_attribute(n, "value_float", IPU_ONNX_KIND(FLOAT));
    const ipu_pb_attribute *reals = ipu_onnx_attribute(n, "value_floats", IPU_ONNX_KIND(FLOATS));
    const ipu_pb_attribute *integer = ipu_onnx_attribute(n, "value_int", IPU_ONNX_KIND(INT));
    const ipu_pb_attribute *integers = ipu_onnx_attribute(n, "value_ints", IPU_ONNX_KIND(INTS));
    if (real) /* the attribute itself may be a short-lived copy */
        array = (ipu_onnx_array){{.dtype = IPU_FLOAT32},
                                 ipu_arena_copy(&n->g->module->arena, &real->f, 1, sizeof real->f)};
    else if (reals)
        array = (ipu_onnx_array){{IPU_FLOAT32, 1, {(int64_t)reals->n_floats}}, reals->floats};
    else if (integer)
        array = (ipu_onnx_array){{.dtype = IPU_INT64}, &integer->i};
    else if (integers)
        array = (ipu_onnx_array){{IPU_INT64, 1, {(int64_t)integers->n_ints}}, integers->ints};
    else if (!read_value(n, &array))
        return ipu_onnx_invalid(n, "it has no value");
    return constant_output(n, &array);
}

static ipu_value *convert_constant_of_shape(ipu_onnx_node *n) {
    ipu_onnx_array fill = {{.dtype = IPU_FLOAT32}, &(const float){0}};
    read_value(n, &fill);
    ipu_onnx_ints shape = ipu_onnx_read_ints(n, "shape", 0);
    if (ipu_onnx_failed(n) || ipu_type_elems(&fill.type) != 1)
        return ipu_onnx_invalid(n, "attribute 'value' must have one element");
    ipu_type type;
    if (!ipu_succeeds(
            n->g, ipu_onnx_host_type(ipu_dtype_narrowed(fill.type.dtype), shape.count, shape.items, &type)))
        return NULL;
    double given = ipu_element_load(fill.type.dtype, fill.data, 0);
    uint32_t element;
    ipu_element_store(type.dtype, &element, 0, given);
    double narrowed = ipu_element_load(type.dtype, &element, 0);
    n->outputs[0].dtype = fill.type.dtype;
    n->outputs[0].is_clamped = !ipu_dtype_is_float(type.dtype) && narrowed != given;
    return ipu_splat(n->g, &type, narrowed);
}

static int64_t clamp_axis(int64_t axis, int rank) {
    return ipu_min64(ipu_max64(axis < 0 ? axis + rank : axis, 0), rank);
}

static ipu_value *convert_shape(ipu_onnx_node *n) {
    const ipu_type *type = &n->in[0]->type;
    int64_t start = clamp_axis(ipu_onnx_int(n, "start", 0), type->rank);
    int64_t end = clamp_axis(ipu_onnx_int(n, "end", type->rank), type->rank);
    return constant_output(
        n, &(ipu_onnx_array){{IPU_INT64, 1, {ipu_max64(end - start, 0)}}, type->dims + start});
}

static ipu_value *convert_size(ipu_onnx_node *n) {
    int64_t elems = ipu_type_elems(&n->in[0]->type);
    return constant_output(n, &(ipu_onnx_array){{.dtype = IPU_INT64}, &elems});
}

static ipu_value *convert_range(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    ipu_dtype dtype = n->in[0]->type.dtype;
    ipu_onnx_check_stash_type(n);
    double start = ipu_onnx_read_scalar(n, "start", 0, 0);
    double limit = ipu_onnx_read_scalar(n, "limit", 1, 0);
    double delta = ipu_onnx_read_scalar(n, "delta", 2, 1);
    double count = ceil((limit - start) / delta);
    if (delta == 0 || !(count <= INT32_MAX))
        return ipu_onnx_invalid(n, "there is no range from %g to %g in steps of %g", start, limit, delta);
    ipu_value *steps = ipu_iota(g, (int64_t)fmax(count, 0));
    steps = ipu_cast(g, steps, ipu_dtype_is_float(dtype) ? IPU_FLOAT32 : IPU_INT32);
    return ipu_cast(g, ipu_plus(g, ipu_times(g, steps, delta), start), dtype);
}

static ipu_value *convert_eye_like(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    const ipu_type *type = &n->in[0]->type;
    if (type->rank != 2)
        return ipu_onnx_invalid(n, "its input is %s, but must be a matrix", ipu_type_label(type).chars);
    ipu_value *offset = ipu_sub(g, ipu_positions(g, type, 1), ipu_positions(g, type, 0));
    n->outputs[0].dtype = ipu_onnx_dtype_attribute(n, "dtype", n->inputs[0].dtype);
    return ipu_cast(g, ipu_with_scalar(g, IPU_EQUAL, offset, (double)ipu_onnx_int(n, "k", 0)),
                    ipu_dtype_narrowed(n->outputs[0].dtype));
}

/* The table does not ask for its input's values: that would compile a model's data in, and cost nothing. */
static ipu_value *convert_non_zero(ipu_onnx_node *n) {
    const ipu_type *type = &n->in[0]->type;
    if (!n->in[0]->is_static)
        return ipu_onnx_unsupported(n,
                                    "shapes cannot depend on data, as %s does. Exporters make this op for "
                                    "x[mask] and masked_scatter: use where or masked_fill",
                                    ipu_value_label(n->in[0]).chars);
    ipu_onnx_reals elements = ipu_onnx_read_reals(n, "input", 0);
    size_t count = 0;
    for (size_t i = 0; i < elements.count; i++)
        count += elements.items[i] != 0;
    int64_t *indices = ipu_onnx_alloc(n, count * (size_t)type->rank, sizeof *indices);
    if (!indices || ipu_onnx_failed(n))
        return NULL;
    for (size_t i = 0, column = 0; i < elements.count; i++) {
        if (elements.items[i] == 0)
            continue;
        int64_t rest = (int64_t)i;
        for (int axis = type->rank - 1; axis >= 0; axis--) {
            indices[(size_t)axis * count + column] = rest % type->dims[axis];
            rest /= type->dims[axis];
        }
        column++;
    }
    return constant_output(n, &(ipu_onnx_array){{IPU_INT64, 2, {type->rank, (int64_t)count}}, indices});
}

const ipu_onnx_converter ipu_onnx_constants[] = {
    {"Constant", convert_constant, 0, 0, .attributes = "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", convert_constant_of_shape, 1, 1, "value", .static_inputs = IPU_ONNX_BIT(0)},
    {"EyeLike", convert_eye_like, 1, 1, "dtype k", .type_inputs = IPU_ONNX_BIT(0)},
    {"NonZero", convert_non_zero, 1, 1, .attributes = NULL},
    {"Range", convert_range, 3, 3, "stash_type", .static_inputs = IPU_ONNX_ALL_INPUTS},
    {"Shape", convert_shape, 1, 1, "start end", .type_inputs = IPU_ONNX_BIT(0)},
    {"Size", convert_size, 1, 1, .type_inputs = IPU_ONNX_BIT(0)},
    {0},
};
