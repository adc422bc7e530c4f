#include "engine/bridge/translator.h"

#include "base/arithmetic.h"

#include <string.h>

void ipu_vendor_refuse(ipu_translator *t, const char *format, ...) {
    if (t->error)
        return;
    va_list args;
    va_start(args, format);
    ipu_status *reason = ipu_error_v(IPU_UNSUPPORTED, format, args);
    va_end(args);
    t->error = ipu_annotate(reason, "%s cannot go to real IPUs through %s",
                            t->node ? ipu_origin_label(t->node->site.origin).chars : "the program",
                            t->package->api == IPU_POPART ? "PopART" : "PopXL");
}

void ipu_vendor_expect_popxl(ipu_translator *t, const char *what) {
    if (t->package->api == IPU_POPXL || t->error)
        return;
    t->package->needs_popxl = true;
    ipu_vendor_refuse(t, "it needs %s, which is not written as ONNX", what);
}

static void expect_memory(ipu_translator *t, bool succeeded) {
    if (!succeeded && !t->error)
        t->error = ipu_no_memory();
}

void ipu_vendor_put(ipu_translator *t, json_t *object, const char *key, json_t *item) {
    expect_memory(t, json_object_set_new(object, key, item) == 0);
}

void ipu_vendor_push(ipu_translator *t, json_t *array, json_t *item) {
    expect_memory(t, json_array_append_new(array, item) == 0);
}

json_t *ipu_json_ints(size_t count, const int64_t *items) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) {
        if (json_array_append_new(array, json_integer(items[i])) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

json_t *ipu_json_text(const char *text) {
    json_t *string = json_string(text);
    if (string)
        return string;
    ipu_text spelt = {0};
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
        ipu_text_append(&spelt, *byte < 0x80 ? "%c" : "\\x%02x", *byte);
    string = spelt.failed ? NULL : json_string(spelt.chars);
    ipu_text_release(&spelt);
    return string;
}

json_t *ipu_json_type(const ipu_type *type) {
    return json_pack("{ss so}", "dtype", ipu_dtype_name(type->dtype), "shape",
                     ipu_json_ints((size_t)type->rank, type->dims));
}

void ipu_vendor_begin(ipu_translator *t, const char *op, size_t count, const ipu_vendor_tensor *inputs) {
    t->last = NULL;
    if (t->error)
        return;
    int ipu = (int)ipu_max64(t->site.ipu, 0);
    int stage = (int)ipu_max64(t->site.stage, 0);
    t->package->ipus = (int)ipu_max64(t->package->ipus, ipu + 1);
    t->package->stages = (int)ipu_max64(t->package->stages, stage + 1);
    json_t *node = json_pack("{ss so s[] s{} si si so}", "op", op, "in", ipu_json_ints(count, inputs), "out",
                             "attrs", "ipu", ipu, "stage", stage, "source",
                             ipu_json_text(t->site.origin ? ipu_origin_label(t->site.origin).chars : op));
    ipu_vendor_push(t, t->nodes, node);
    t->last = t->error ? NULL : node;
}

ipu_vendor_tensor ipu_vendor_result(ipu_translator *t) {
    ipu_vendor_push(t, json_object_get(t->last, "out"), json_integer(++t->tensor_count));
    return t->tensor_count;
}

void ipu_vendor_attr(ipu_translator *t, const char *name, json_t *value) {
    ipu_vendor_put(t, json_object_get(t->last, "attrs"), name, value);
}

ipu_vendor_tensor ipu_vendor_node(ipu_translator *t, const char *op, size_t count,
                                  const ipu_vendor_tensor *inputs) {
    ipu_vendor_begin(t, op, count, inputs);
    return ipu_vendor_result(t);
}

ipu_vendor_tensor ipu_vendor_constant(ipu_translator *t, const ipu_type *type, const ipu_contents *contents) {
    ipu_bytes *payload = &t->package->payload;
    size_t offset_bytes = payload->size_bytes;
    char *room = t->error ? NULL : ipu_bytes_extend(payload, (size_t)ipu_type_bytes(type));
    expect_memory(t, room);
    if (room)
        ipu_contents_write(contents, type, room);
    ipu_vendor_tensor constant = ipu_vendor_node(t, "Constant", 0, NULL);
    ipu_vendor_attr(t, "type", ipu_json_type(type));
    ipu_vendor_attr(t, "offset", json_integer((json_int_t)offset_bytes));
    ipu_vendor_attr(t, "bytes", json_integer(ipu_type_bytes(type)));
    return constant;
}

ipu_vendor_tensor ipu_vendor_scalar(ipu_translator *t, ipu_dtype dtype, double value) {
    return ipu_vendor_constant(t, &(ipu_type){.dtype = dtype},
                               &(ipu_contents){.is_splat = true, .splat = value});
}

ipu_vendor_tensor ipu_vendor_list(ipu_translator *t, size_t count, const int64_t *items) {
    return ipu_vendor_constant(t, &(ipu_type){IPU_INT64, 1, {(int64_t)count}},
                               &(ipu_contents){.data = items});
}

ipu_vendor_tensor ipu_vendor_cast(ipu_translator *t, ipu_vendor_tensor x, ipu_dtype dtype) {
    ipu_vendor_tensor y = IPU_VENDOR_NODE(t, "Cast", x);
    ipu_vendor_attr(t, "to", json_string(ipu_dtype_name(dtype)));
    return y;
}

ipu_vendor_tensor ipu_vendor_reshape(ipu_translator *t, ipu_vendor_tensor x, const ipu_type *type) {
    return IPU_VENDOR_NODE(t, "Reshape", x, ipu_vendor_list(t, (size_t)type->rank, type->dims));
}

static ipu_vendor_tensor read_floating(ipu_translator *t, const ipu_value *value) {
    const int64_t key[] = {(int64_t)value->id, t->site.ipu,
                           t->package->api == IPU_POPART ? t->site.stage : 0};
    const ipu_vendor_tensor *known = ipu_map_get(&t->floating_tensors, key, sizeof key);
    if (known)
        return *known;
    if (value->producer->op == &ipu_op_constant)
        t->tensors[value->id] = ipu_vendor_constant(t, &value->type, value->contents);
    else
        ipu_translate_op(t, value->producer);
    ipu_vendor_tensor *kept = ipu_arena_copy(&t->scratch, &t->tensors[value->id], 1, sizeof *kept);
    expect_memory(t, kept && ipu_map_put(&t->scratch, &t->floating_tensors, key, sizeof key, kept));
    return t->tensors[value->id];
}

ipu_vendor_tensor ipu_vendor_read(ipu_translator *t, const ipu_value *value) {
    if (ipu_dtype_is_float8(value->type.dtype))
        ipu_vendor_refuse(t, "float8 is not translated");
    if (ipu_type_elems(&value->type) == 0)
        ipu_vendor_refuse(t, "the SDK has no tensors without elements");
    if (t->error)
        return 0;
    if (ipu_value_is_floating(value))
        return read_floating(t, value);
    if (!t->tensors[value->id] && t->wide_tensors[value->id]) {
        ipu_site site = t->site;
        t->site = value->producer->site;
        t->tensors[value->id] = ipu_vendor_cast(t, t->wide_tensors[value->id], value->type.dtype);
        t->site = site;
    }
    if (!t->tensors[value->id] && !t->error)
        t->error = ipu_error(IPU_INTERNAL, "%s was not translated", ipu_value_label(value).chars);
    return t->tensors[value->id];
}

void ipu_vendor_bind(ipu_translator *t, const ipu_value *value, ipu_vendor_tensor tensor) {
    t->tensors[value->id] = tensor;
}
