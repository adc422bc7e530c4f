/* The shapes and values that the user gives to inputs. */
#include "engine/onnx/model.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    UNKNOWN = -1
};

static const ipu_pb_shape *declared_shape(const ipu_onnx_input *input) {
    const IpuPb__Type *type = input->info->type;
    return type && type->tensor_type ? type->tensor_type->shape : NULL;
}

static ipu_status *declared_dtype(const ipu_onnx_input *input, ipu_dtype *out_dtype) {
    const IpuPb__Type *type = input->info->type;
    if (!type || !type->tensor_type)
        return ipu_error(IPU_UNSUPPORTED,
                         "it is not a tensor: sequences, maps and optionals are not supported");
    return ipu_onnx_dtype(type->tensor_type->elem_type, out_dtype);
}

static int64_t declared_extent(const ipu_pb_dimension *dimension) {
    return dimension->has_dim_value && dimension->dim_value >= 0 ? dimension->dim_value : UNKNOWN;
}

/* The first input that has been given an extent for this symbol, or NULL. */
static const ipu_onnx_input *find_binding(const ipu_onnx *model, const char *symbol, int64_t *out_extent) {
    if (!*symbol || !strcmp(symbol, "?"))
        return NULL;
    for (size_t i = 0; i < model->inputs.count; i++) {
        const ipu_onnx_input *input = &model->inputs.items[i];
        const ipu_pb_shape *shape = input->has_shape ? declared_shape(input) : NULL;
        for (size_t axis = 0; shape && axis < shape->n_dim; axis++) {
            if (!strcmp(shape->dim[axis]->dim_param, symbol)) {
                *out_extent = input->given.type.dims[axis];
                return input;
            }
        }
    }
    return NULL;
}

static int64_t known_extent(const ipu_onnx *model, const ipu_pb_dimension *dimension) {
    int64_t extent = declared_extent(dimension);
    if (extent == UNKNOWN)
        find_binding(model, dimension->dim_param, &extent);
    return extent;
}

/* "[batch,3,?]" */
static ipu_label shape_label(const ipu_pb_shape *shape) {
    ipu_label label = {"["};
    for (size_t axis = 0; axis <= shape->n_dim; axis++) {
        char *end = label.chars + strlen(label.chars);
        size_t room = sizeof label.chars - (size_t)(end - label.chars);
        if (axis == shape->n_dim)
            snprintf(end, room, "]");
        else if (declared_extent(shape->dim[axis]) != UNKNOWN)
            snprintf(end, room, "%s%" PRId64, axis ? "," : "", shape->dim[axis]->dim_value);
        else
            snprintf(end, room, "%s%s", axis ? "," : "",
                     *shape->dim[axis]->dim_param ? shape->dim[axis]->dim_param : "?");
    }
    return label;
}

const char *ipu_onnx_describe_input(ipu_arena *arena, const ipu_onnx_input *input) {
    ipu_dtype dtype = IPU_FLOAT32;
    ipu_status *unsupported = declared_dtype(input, &dtype);
    const char *name = unsupported ? "an unsupported type" : ipu_dtype_name(dtype);
    ipu_status_free(unsupported);
    const ipu_pb_shape *shape = declared_shape(input);
    return ipu_arena_format(arena, "%s %s", name, shape ? shape_label(shape).chars : "of any shape");
}

static ipu_status *unknown_input(const ipu_onnx *model, const char *name) {
    ipu_text names = {0};
    const char *nearest = NULL;
    name = name ? name : "";
    for (size_t i = 0; i < model->inputs.count; i++) {
        ipu_text_append(&names, "%s'%s'", i ? ", " : "", model->inputs.items[i].info->name);
        nearest = ipu_nearer_word(name, strlen(name), nearest, model->inputs.items[i].info->name);
    }
    ipu_status *status =
        names.failed ? ipu_no_memory()
                     : ipu_error(IPU_INVALID, "the model has no input '%s'%s: it has %s", name,
                                 ipu_suggestion_label(nearest).chars, names.chars ? names.chars : "none");
    ipu_text_release(&names);
    return status;
}

static ipu_onnx_input *find_input(const ipu_onnx *model, const char *name) {
    return name ? ipu_names_find(&model->inputs_by_name, name) : NULL;
}

static ipu_status *make_shape(int rank, const int64_t *dims, ipu_type *out_type) {
    if (rank < 0 || (rank > 0 && !dims))
        return ipu_error(IPU_INVALID, "a shape of rank %d needs that many extents", rank);
    return ipu_onnx_host_type(IPU_FLOAT32, (size_t)rank, dims, out_type);
}

static bool suits_model(const ipu_onnx_input *input, const ipu_type *type) {
    const ipu_pb_shape *shape = declared_shape(input);
    if (!shape)
        return true;
    bool suits = shape->n_dim == (size_t)type->rank;
    for (int axis = 0; suits && axis < type->rank; axis++)
        suits =
            declared_extent(shape->dim[axis]) == UNKNOWN || shape->dim[axis]->dim_value == type->dims[axis];
    return suits;
}

static ipu_status *set_shape(ipu_onnx_input *input, int rank, const int64_t *dims) {
    ipu_type type = {0};
    IPU_TRY(make_shape(rank, dims, &type));
    if (!suits_model(input, &type))
        return ipu_error(IPU_INVALID, "the shape is %s, but the model expects %s",
                         ipu_dims_label(rank, dims).chars, shape_label(declared_shape(input)).chars);
    input->given = (ipu_onnx_array){.type = type};
    input->has_shape = true;
    return NULL;
}

ipu_status *ipu_onnx_set_shape(ipu_onnx *model, const char *input, int rank, const int64_t *dims) {
    ipu_onnx_input *found = find_input(model, input);
    return found ? ipu_annotate(set_shape(found, rank, dims), "input '%s'", input)
                 : unknown_input(model, input);
}

/* The shape of one batch of an array, as far as what is known of the input tells. */
static ipu_status *batch_shape(const ipu_onnx *model, const ipu_onnx_input *input, int64_t batches, int rank,
                               const int64_t *dims, ipu_type *out_type) {
    const ipu_pb_shape *shape = declared_shape(input);
    int64_t known_rank = input->has_shape ? input->given.type.rank : shape ? (int64_t)shape->n_dim : rank;
    if (rank > 0 && dims && rank == known_rank + 1 && dims[0] == batches)
        return make_shape(rank - 1, dims + 1, out_type);
    IPU_TRY(make_shape(rank, dims, out_type));
    if (rank == 0 || rank != known_rank || (!shape && !input->has_shape))
        return NULL;
    int64_t first = input->has_shape ? input->given.type.dims[0] : known_extent(model, shape->dim[0]);
    if (out_type->dims[0] % batches == 0 && out_type->dims[0] / batches == first)
        out_type->dims[0] = first;
    return NULL;
}

static ipu_status *match_array(const ipu_onnx *model, ipu_onnx_input *input, int64_t batches, int rank,
                               const int64_t *dims) {
    if (batches < 1)
        return ipu_error(IPU_INVALID, "there cannot be %" PRId64 " batches", batches);
    ipu_type type = {0};
    IPU_TRY(batch_shape(model, input, batches, rank, dims, &type));
    const ipu_type *given = &input->given.type;
    type.dtype = given->dtype;
    if (input->has_shape && ipu_type_equal(&type, given))
        return NULL;
    if (!input->has_shape && suits_model(input, &type))
        return set_shape(input, type.rank, type.dims);
    ipu_label expected =
        input->has_shape ? ipu_dims_label(given->rank, given->dims) : shape_label(declared_shape(input));
    if (batches == 1)
        return ipu_error(IPU_INVALID, "the shape is %s, but the model expects %s",
                         ipu_dims_label(rank, dims).chars, expected.chars);
    return ipu_error(IPU_INVALID, "the shape is %s, but the model expects %s, or %" PRId64 " batches of that",
                     ipu_dims_label(rank, dims).chars, expected.chars, batches);
}

ipu_status *ipu_onnx_match_array(ipu_onnx *model, const char *input, int64_t batches, int rank,
                                 const int64_t *dims) {
    ipu_onnx_input *found = find_input(model, input);
    return found ? ipu_annotate(match_array(model, found, batches, rank, dims), "input '%s'", input)
                 : unknown_input(model, input);
}

static ipu_status *fix_input(ipu_onnx *model, ipu_onnx_input *input, ipu_dtype dtype, int rank,
                             const int64_t *dims, const void *data) {
    ipu_dtype wanted = dtype;
    IPU_TRY(declared_dtype(input, &wanted));
    if (!ipu_dtype_name(dtype))
        return ipu_error(IPU_INVALID, "%d is not a dtype", (int)dtype);
    if (ipu_dtype_is_float(dtype) && !ipu_dtype_is_float(wanted))
        return ipu_error(IPU_INVALID, "the data is %s, but the model expects %s", ipu_dtype_name(dtype),
                         ipu_dtype_name(wanted));
    ipu_onnx_input fixed = *input;
    IPU_TRY(set_shape(&fixed, rank, dims));
    int64_t elems = ipu_type_elems(&fixed.given.type);
    if (elems && !data)
        return ipu_error(IPU_INVALID, "the data is NULL");
    void *copy = ipu_arena_alloc(&model->arena, (size_t)elems, ipu_dtype_bytes(wanted));
    if (!copy)
        return ipu_no_memory();
    IPU_TRY(ipu_convert(dtype, data, wanted, copy, elems));
    fixed.given.type.dtype = wanted;
    fixed.given.data = copy;
    *input = fixed;
    return NULL;
}

ipu_status *ipu_onnx_fix_input(ipu_onnx *model, const char *input, ipu_dtype dtype, int rank,
                               const int64_t *dims, const void *data) {
    ipu_onnx_input *found = find_input(model, input);
    return found ? ipu_annotate(fix_input(model, found, dtype, rank, dims, data), "input '%s'", input)
                 : unknown_input(model, input);
}

bool ipu_onnx_input_needs_shape(const ipu_onnx *model, size_t index) {
    if (index >= model->inputs.count || model->inputs.items[index].has_shape)
        return false;
    const ipu_pb_shape *shape = declared_shape(&model->inputs.items[index]);
    for (size_t axis = 0; shape && axis < shape->n_dim; axis++)
        if (known_extent(model, shape->dim[axis]) == UNKNOWN)
            return true;
    return !shape;
}

ipu_status *ipu_onnx_input_type(const ipu_onnx *model, const ipu_onnx_input *input, ipu_type *out_type) {
    ipu_dtype dtype = IPU_FLOAT32;
    IPU_TRY(declared_dtype(input, &dtype));
    if (input->has_shape)
        return ipu_onnx_host_type(dtype, (size_t)input->given.type.rank, input->given.type.dims, out_type);
    const ipu_pb_shape *shape = declared_shape(input);
    if (!shape)
        return ipu_error(IPU_INVALID, "the model does not say its shape, so it must be given one");
    int64_t dims[IPU_MAX_RANK];
    for (size_t axis = 0; axis < shape->n_dim && axis < IPU_MAX_RANK; axis++) {
        const char *symbol = shape->dim[axis]->dim_param;
        dims[axis] = known_extent(model, shape->dim[axis]);
        if (dims[axis] == UNKNOWN)
            return ipu_error(
                IPU_INVALID,
                "dimension '%s' (axis %zu of %s) is not fixed, so the input must be given a shape",
                *symbol ? symbol : "?", axis, shape_label(shape).chars);
    }
    return ipu_onnx_host_type(dtype, shape->n_dim, dims, out_type);
}

/* This is not an error in itself: exporters often give one symbol to axes that are free to differ. */
ipu_status *ipu_onnx_note_disagreement(const ipu_onnx *model, ipu_status *status) {
    for (size_t i = 0; i < model->inputs.count; i++) {
        const ipu_onnx_input *input = &model->inputs.items[i];
        const ipu_pb_shape *shape = input->has_shape ? declared_shape(input) : NULL;
        for (size_t axis = 0; shape && axis < shape->n_dim; axis++) {
            int64_t extent = 0;
            const ipu_onnx_input *first = find_binding(model, shape->dim[axis]->dim_param, &extent);
            if (first && extent != input->given.type.dims[axis])
                return ipu_annotate(status,
                                    "dimension '%s' is %" PRId64 " in input '%s', but %" PRId64 " in '%s'",
                                    shape->dim[axis]->dim_param, extent, first->info->name,
                                    input->given.type.dims[axis], input->info->name);
        }
    }
    return status;
}
