/* Tensors stored in the model. */
#include "base/arithmetic.h"
#include "engine/onnx/model.h"
#include "engine/ops/primitives.h"

#include <inttypes.h>
#include <string.h>

enum {
    LOCATION_EXTERNAL = 1
};

/* By ONNX's number. Those that we lack have only a name. */
static const struct {
    ipu_dtype dtype;
    const char *missing;
} data_types[] = {{.missing = "undefined"},      {.dtype = IPU_FLOAT32},    {.dtype = IPU_UINT8},
                  {.dtype = IPU_INT8},           {.dtype = IPU_UINT16},     {.dtype = IPU_INT16},
                  {.dtype = IPU_INT32},          {.dtype = IPU_INT64},      {.missing = "string"},
                  {.dtype = IPU_BOOL},           {.dtype = IPU_FLOAT16},    {.dtype = IPU_FLOAT64},
                  {.dtype = IPU_UINT32},         {.dtype = IPU_UINT64},     {.missing = "complex64"},
                  {.missing = "complex128"},     {.missing = "bfloat16"},   {.missing = "float8e4m3fn"},
                  {.missing = "float8e4m3fnuz"}, {.missing = "float8e5m2"}, {.missing = "float8e5m2fnuz"},
                  {.missing = "uint4"},          {.missing = "int4"},       {.missing = "float4e2m1"},
                  {.missing = "float8e8m0"},     {.missing = "uint2"},      {.missing = "int2"}};

ipu_status *ipu_onnx_dtype(int64_t data_type, ipu_dtype *out_dtype) {
    if (data_type < 0 || data_type >= (int64_t)IPU_COUNT(data_types))
        return ipu_error(IPU_UNSUPPORTED, "element type number %" PRId64 " is not supported", data_type);
    if (data_types[data_type].missing)
        return ipu_error(IPU_UNSUPPORTED, "element type %s is not supported", data_types[data_type].missing);
    *out_dtype = data_types[data_type].dtype;
    return NULL;
}

ipu_status *ipu_onnx_host_type(ipu_dtype dtype, size_t rank, const int64_t *dims, ipu_type *out_type) {
    if (rank > IPU_MAX_RANK)
        return ipu_error(IPU_UNSUPPORTED, "a tensor can have at most %d axes, not %zu", IPU_MAX_RANK, rank);
    IPU_TRY(ipu_type_make(ipu_dtype_narrowed(dtype), (int)rank, dims, out_type));
    out_type->dtype = dtype;
    return NULL;
}

/* The repeated field that holds a dtype. Its items may be wider than the elements. */
typedef struct field {
    const void *items;
    size_t count, item_bytes;
} field;

static field field_of(const ipu_pb_tensor *tensor, ipu_dtype dtype) {
    switch (dtype) {
    case IPU_FLOAT32:
        return (field){tensor->float_data, tensor->n_float_data, sizeof(float)};
    case IPU_FLOAT64:
        return (field){tensor->double_data, tensor->n_double_data, sizeof(double)};
    case IPU_INT64:
        return (field){tensor->int64_data, tensor->n_int64_data, sizeof(int64_t)};
    case IPU_UINT32:
    case IPU_UINT64:
        return (field){tensor->uint64_data, tensor->n_uint64_data, sizeof(uint64_t)};
    default:
        return (field){tensor->int32_data, tensor->n_int32_data, sizeof(int32_t)};
    }
}

static ipu_status *read_field(ipu_arena *arena, field source, ipu_onnx_array *array) {
    size_t elems = (size_t)ipu_type_elems(&array->type);
    size_t element_bytes = ipu_dtype_bytes(array->type.dtype);
    if (source.count != elems)
        return ipu_error(IPU_INVALID, "it has %zu elements, but its shape %s needs %zu", source.count,
                         ipu_dims_label(array->type.rank, array->type.dims).chars, elems);
    array->data = source.items;
    if (source.item_bytes == element_bytes)
        return NULL;
    char *packed = ipu_arena_alloc(arena, elems, element_bytes);
    if (!packed)
        return ipu_no_memory();
    for (size_t i = 0; i < elems; i++) /* little-endian: the low bytes come first */
        memcpy(packed + i * element_bytes, (const char *)source.items + i * source.item_bytes, element_bytes);
    array->data = packed;
    return NULL;
}

ipu_status *ipu_onnx_read_tensor(ipu_onnx *model, ipu_arena *arena, const ipu_pb_tensor *tensor,
                                 ipu_onnx_array *out_array) {
    ipu_dtype dtype = IPU_FLOAT32;
    IPU_TRY(ipu_onnx_dtype(tensor->data_type, &dtype));
    IPU_TRY(ipu_onnx_host_type(dtype, tensor->n_dims, tensor->dims, &out_array->type));
    size_t size_bytes = (size_t)ipu_type_elems(&out_array->type) * ipu_dtype_bytes(dtype);
    if (tensor->data_location == LOCATION_EXTERNAL)
        return ipu_onnx_external_data(model, tensor, size_bytes, &out_array->data);
    if (tensor->raw_data.len == 0)
        return read_field(arena, field_of(tensor, dtype), out_array);
    if (tensor->raw_data.len != size_bytes)
        return ipu_error(IPU_INVALID, "it has %zu bytes, but %s needs %zu", tensor->raw_data.len,
                         ipu_type_label(&out_array->type).chars, size_bytes);
    out_array->data = tensor->raw_data.data;
    return NULL;
}

ipu_status *ipu_onnx_parse_tensor(ipu_onnx *model, const void *bytes, size_t size_bytes, ipu_dtype *out_dtype,
                                  int *out_rank, const int64_t **out_dims, const void **out_data) {
    ipu_pb_tensor *tensor = NULL;
    ipu_onnx_array *array = IPU_NEW(&model->arena, ipu_onnx_array, 1);
    if (!array)
        return ipu_no_memory();
    IPU_TRY(ipu_onnx_decode_tensor(&model->arena, bytes, size_bytes, &tensor));
    IPU_TRY(ipu_onnx_read_tensor(model, &model->arena, tensor, array));
    *out_dtype = array->type.dtype;
    *out_rank = array->type.rank;
    *out_dims = array->type.dims;
    *out_data = array->data;
    return NULL;
}

ipu_value *ipu_onnx_constant(ipu_graph *g, const ipu_onnx_array *array, bool *out_is_clamped) {
    ipu_type type = array->type;
    type.dtype = ipu_dtype_narrowed(type.dtype);
    int64_t elems = ipu_type_elems(&type);
    /* A file's bool may be any byte, but ours are 0 or 1. */
    if (elems && type.dtype == array->type.dtype && type.dtype != IPU_BOOL)
        return ipu_constant_borrowed(g, &type, array->data);
    void *narrow = ipu_arena_alloc(&g->module->arena, (size_t)elems, ipu_dtype_bytes(type.dtype));
    if (!narrow)
        return ipu_module_fail(g->module, ipu_no_memory());
    for (int64_t i = 0; i < elems; i++) {
        double element = ipu_element_load(array->type.dtype, array->data, i);
        ipu_element_store(type.dtype, narrow, i, element);
        if (!ipu_dtype_is_float(type.dtype) && ipu_element_load(type.dtype, narrow, i) != element)
            *out_is_clamped = true;
    }
    return ipu_constant_borrowed(g, &type, narrow);
}
