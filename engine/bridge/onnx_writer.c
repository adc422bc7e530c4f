/* A translated main graph as an ONNX file of opset 11, the last that PopART reads. */
#include "base/arithmetic.h"
#include "engine/bridge/package.h"

#include <stdio.h>
#include <string.h>

/* The numbers of ONNX's fields and enums. */
enum {
    IR_VERSION = 6,
    OPSET = 11,
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER = 2,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    OPSET_DOMAIN = 1,
    OPSET_VERSION = 2,
    GRAPH_NODE = 1,
    GRAPH_NAME = 2,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OP = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7,
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_FLOAT = 2,
    ATTRIBUTE_INT = 3,
    ATTRIBUTE_STRING = 4,
    ATTRIBUTE_INTS = 8,
    ATTRIBUTE_KIND = 20,
    KIND_FLOAT = 1,
    KIND_INT = 2,
    KIND_STRING = 3,
    KIND_INTS = 7,
    TENSOR_DIMS = 1,
    TENSOR_DTYPE = 2,
    TENSOR_NAME = 8,
    TENSOR_DATA = 9,
    VALUE_NAME = 1,
    VALUE_TYPE = 2,
    TYPE_TENSOR = 1,
    TYPE_DTYPE = 1,
    TYPE_SHAPE = 2,
    SHAPE_DIM = 1,
    DIM_VALUE = 1
};

enum {
    WIRE_VARINT = 0,
    WIRE_SIZED = 2,
    WIRE_FIXED32 = 5
};

static void put_varint(ipu_bytes *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        ipu_bytes_append(out, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    ipu_bytes_append(out, &(uint8_t){(uint8_t)value}, 1);
}

static void put_int(ipu_bytes *out, unsigned field, int64_t value) {
    put_varint(out, field << 3 | WIRE_VARINT);
    put_varint(out, (uint64_t)value);
}

static void put_sized(ipu_bytes *out, unsigned field, const void *data, size_t size_bytes) {
    put_varint(out, field << 3 | WIRE_SIZED);
    put_varint(out, size_bytes);
    ipu_bytes_append(out, data, size_bytes);
}

static void put_string(ipu_bytes *out, unsigned field, const char *text) {
    put_sized(out, field, text, strlen(text));
}

/* Consumes `message`. */
static void put_message(ipu_bytes *out, unsigned field, ipu_bytes *message) {
    out->failed |= message->failed;
    put_sized(out, field, message->data, message->size_bytes);
    ipu_bytes_release(message);
}

static void put_ints(ipu_bytes *out, unsigned field, const json_t *array) {
    for (size_t i = 0; i < json_array_size(array); i++)
        put_int(out, field, json_integer_value(json_array_get(array, i)));
}

static const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static int64_t int_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static int64_t dtype_number(const char *name) {
    static const char *const names[] = {"",      "float32", "uint8", "int8",    "uint16", "int16", "int32",
                                        "int64", "",        "bool",  "float16", "",       "uint32"};
    for (size_t i = 0; i < IPU_COUNT(names); i++)
        if (strcmp(names[i], name) == 0)
            return (int64_t)i;
    return 0;
}

typedef struct writer {
    const ipu_package *package;
    ipu_bytes graph;
    ipu_arena scratch;
    ipu_map input_names; /* by tensor */
    bool needs_graphcore;
} writer;

static void put_tensor_name(const writer *w, ipu_bytes *out, unsigned field, const json_t *tensor) {
    json_int_t number = json_integer_value(tensor);
    const char *name = ipu_map_get(&w->input_names, &number, sizeof number);
    char made[32];
    snprintf(made, sizeof made, "ipusim_%" JSON_INTEGER_FORMAT, number);
    put_string(out, field, name ? name : made);
}

static void put_attribute(ipu_bytes *node, const char *name, const json_t *value) {
    ipu_bytes a = {0};
    put_string(&a, ATTRIBUTE_NAME, name);
    if (json_is_real(value)) {
        put_varint(&a, ATTRIBUTE_FLOAT << 3 | WIRE_FIXED32);
        ipu_bytes_append(&a, &(float){(float)json_real_value(value)}, sizeof(float));
        put_int(&a, ATTRIBUTE_KIND, KIND_FLOAT);
    } else if (json_is_array(value)) {
        put_ints(&a, ATTRIBUTE_INTS, value);
        put_int(&a, ATTRIBUTE_KIND, KIND_INTS);
    } else if (json_is_string(value) && strcmp(name, "to") != 0) {
        put_string(&a, ATTRIBUTE_STRING, json_string_value(value));
        put_int(&a, ATTRIBUTE_KIND, KIND_STRING);
    } else {
        put_int(&a, ATTRIBUTE_INT,
                json_is_string(value) ? dtype_number(json_string_value(value)) : json_integer_value(value));
        put_int(&a, ATTRIBUTE_KIND, KIND_INT);
    }
    put_message(node, NODE_ATTRIBUTE, &a);
}

/* With an `output`, the node is an identity that gives its input that name. */
static void put_node(writer *w, const json_t *node, size_t position, const char *output) {
    const json_t *inputs = json_object_get(node, "in");
    const json_t *outputs = json_object_get(node, "out");
    ipu_bytes n = {0};
    for (size_t i = 0; i < json_array_size(inputs); i++)
        put_tensor_name(w, &n, NODE_INPUT, json_array_get(inputs, i));
    for (size_t i = 0; i < json_array_size(outputs); i++)
        put_tensor_name(w, &n, NODE_OUTPUT, json_array_get(outputs, i));
    if (output)
        put_string(&n, NODE_OUTPUT, output);
    const char *name = ipu_arena_format(&w->scratch, "%s #%zu", text_at(node, "source"), position);
    put_string(&n, NODE_NAME, name ? name : "");
    put_string(&n, NODE_OP, output ? "Identity" : text_at(node, "op"));
    json_t *attrs = output ? NULL : json_object_get(node, "attrs");
    for (void *at = json_object_iter(attrs); at; at = json_object_iter_next(attrs, at))
        put_attribute(&n, json_object_iter_key(at), json_object_iter_value(at));
    if (w->package->ipus > 1) {
        put_attribute(&n, "__ipu_number", json_object_get(node, "ipu"));
        put_attribute(&n, "__pipeline_stage", json_object_get(node, "stage"));
    }
    if (strcmp(text_at(node, "op"), "Fmod") == 0) {
        put_string(&n, NODE_DOMAIN, "ai.graphcore");
        w->needs_graphcore = true;
    }
    put_message(&w->graph, GRAPH_NODE, &n);
}

static void put_initializer(writer *w, const json_t *node) {
    const json_t *attrs = json_object_get(node, "attrs");
    const json_t *type = json_object_get(attrs, "type");
    ipu_bytes tensor = {0};
    put_ints(&tensor, TENSOR_DIMS, json_object_get(type, "shape"));
    put_int(&tensor, TENSOR_DTYPE, dtype_number(text_at(type, "dtype")));
    put_tensor_name(w, &tensor, TENSOR_NAME, json_array_get(json_object_get(node, "out"), 0));
    put_sized(&tensor, TENSOR_DATA, w->package->payload.data + int_at(attrs, "offset"),
              (size_t)int_at(attrs, "bytes"));
    put_message(&w->graph, GRAPH_INITIALIZER, &tensor);
}

/* Returns the stream's name. */
static const char *put_stream(writer *w, unsigned field, const json_t *node) {
    const json_t *stream =
        json_array_get(w->package->streams, (size_t)int_at(json_object_get(node, "attrs"), "stream"));
    const json_t *dims = json_object_get(stream, "shape");
    ipu_bytes shape = {0};
    for (size_t i = 0; i < json_array_size(dims); i++) {
        ipu_bytes dim = {0};
        put_int(&dim, DIM_VALUE, json_integer_value(json_array_get(dims, i)));
        put_message(&shape, SHAPE_DIM, &dim);
    }
    ipu_bytes tensor = {0};
    put_int(&tensor, TYPE_DTYPE, dtype_number(text_at(stream, "dtype")));
    put_message(&tensor, TYPE_SHAPE, &shape);
    ipu_bytes type = {0};
    put_message(&type, TYPE_TENSOR, &tensor);
    ipu_bytes value = {0};
    put_string(&value, VALUE_NAME, text_at(stream, "name"));
    put_message(&value, VALUE_TYPE, &type);
    put_message(&w->graph, field, &value);
    return text_at(stream, "name");
}

static void put_graph(writer *w) {
    const json_t *nodes = json_object_get(json_array_get(w->package->graphs, 0), "nodes");
    put_string(&w->graph, GRAPH_NAME, "main");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        const char *op = text_at(node, "op");
        if (strcmp(op, "Constant") == 0) {
            put_initializer(w, node);
        } else if (strcmp(op, "HostLoad") == 0) {
            json_int_t tensor = json_integer_value(json_array_get(json_object_get(node, "out"), 0));
            (void)ipu_map_put(&w->scratch, &w->input_names, &tensor, sizeof tensor,
                              (void *)put_stream(w, GRAPH_INPUT, node));
        } else {
            put_node(w, node, i, strcmp(op, "HostStore") == 0 ? put_stream(w, GRAPH_OUTPUT, node) : NULL);
        }
    }
}

static void put_opset(ipu_bytes *model, const char *domain, int version) {
    ipu_bytes opset = {0};
    put_string(&opset, OPSET_DOMAIN, domain);
    put_int(&opset, OPSET_VERSION, version);
    put_message(model, MODEL_OPSET, &opset);
}

ipu_status *ipu_package_write_onnx(ipu_package *package) {
    if (json_array_size(json_object_get(package->settings, "outputs")) == 0)
        return ipu_error(IPU_UNSUPPORTED, "PopART needs an output that has elements, but the model has none");
    writer w = {.package = package};
    put_graph(&w);
    ipu_bytes *model = &package->payload;
    ipu_bytes_release(model);
    put_int(model, MODEL_IR_VERSION, IR_VERSION);
    put_string(model, MODEL_PRODUCER, "ipusim");
    put_opset(model, "", OPSET);
    if (w.needs_graphcore)
        put_opset(model, "ai.graphcore", 1);
    put_message(model, MODEL_GRAPH, &w.graph);
    bool failed = model->failed || w.scratch.failed;
    ipu_arena_release(&w.scratch);
    json_array_clear(package->graphs);
    if (!failed && model->size_bytes > INT32_MAX)
        return ipu_error(IPU_UNSUPPORTED,
                         "the annotated model takes %s, but an ONNX file holds at most 2 GiB",
                         ipu_bytes_label((int64_t)model->size_bytes).chars);
    return failed ? ipu_no_memory() : NULL;
}
