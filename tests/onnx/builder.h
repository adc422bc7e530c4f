/* Small ONNX models, made from the generated structs. */
#ifndef IPU_TESTS_ONNX_BUILDER_H
#define IPU_TESTS_ONNX_BUILDER_H

#include "engine/onnx/model.h"
#include "tests/support/check.h"

enum {
    ONNX_FLOAT = 1,
    ONNX_INT64 = 7,
    ONNX_BOOL = 9,
    ONNX_FLOAT16 = 10,
    LIST_ROOM = 16
};

typedef struct builder {
    ipu_arena arena;
    ipu_pb_model *model;
    ipu_pb_graph *graph;
} builder;

static inline void *allocate(builder *b, size_t count, size_t item_bytes) {
    void *items = ipu_arena_alloc(&b->arena, count, item_bytes);
    assert_non_null(items);
    return items;
}

static inline void *make_message(builder *b, const ProtobufCMessageDescriptor *descriptor) {
    void *message = allocate(b, 1, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

#define MESSAGE(b, kind) make_message(b, &ipu_pb__##kind##__descriptor)
/* Adds to a repeated field, and gives the new item. */
#define APPEND(b, message, field, item)                                                                      \
    ((message)->field =                                                                                      \
         (message)->field ? (message)->field : allocate(b, LIST_ROOM, sizeof *(message)->field),             \
     (message)->field[(message)->n_##field++] = (item))

static inline char *copy_name(builder *b, const char *name) {
    return (char *)ipu_arena_string(&b->arena, name);
}

static inline builder begin_model(int64_t opset) {
    builder b = {0};
    b.model = MESSAGE(&b, model);
    b.graph = b.model->graph = MESSAGE(&b, graph);
    b.model->has_ir_version = true;
    b.model->ir_version = 10;
    ipu_pb_opset *import = APPEND(&b, b.model, opset_import, MESSAGE(&b, opset));
    import->has_version = true;
    import->version = opset;
    return b;
}

/* An extent of -1 is the symbol "batch". */
static inline void add_input(builder *b, const char *name, int data_type, size_t rank, const int64_t *dims) {
    ipu_pb_value_info *input = APPEND(b, b->graph, input, MESSAGE(b, value_info));
    input->name = copy_name(b, name);
    input->type = MESSAGE(b, type);
    IpuPb__TensorType *type = input->type->tensor_type = MESSAGE(b, tensor_type);
    type->has_elem_type = true;
    type->elem_type = data_type;
    type->shape = MESSAGE(b, shape);
    for (size_t axis = 0; axis < rank; axis++) {
        ipu_pb_dimension *dimension = APPEND(b, type->shape, dim, MESSAGE(b, dimension));
        dimension->has_dim_value = dims[axis] >= 0;
        dimension->dim_value = dims[axis];
        if (dims[axis] < 0)
            dimension->dim_param = copy_name(b, "batch");
    }
}

static inline void add_output(builder *b, const char *name) {
    ipu_pb_value_info *output = APPEND(b, b->graph, output, MESSAGE(b, value_info));
    output->name = copy_name(b, name);
}

/* A vector with no elements yet. */
static inline ipu_pb_tensor *add_initializer(builder *b, const char *name, int data_type, int64_t length) {
    ipu_pb_tensor *tensor = APPEND(b, b->graph, initializer, MESSAGE(b, tensor));
    tensor->name = copy_name(b, name);
    tensor->has_data_type = true;
    tensor->data_type = data_type;
    APPEND(b, tensor, dims, length);
    return tensor;
}

/* Each character of `inputs` and `outputs` names a tensor, and a space leaves one out. */
static inline ipu_pb_node *add_node(builder *b, const char *op_type, const char *inputs,
                                    const char *outputs) {
    ipu_pb_node *node = APPEND(b, b->graph, node, MESSAGE(b, node));
    node->op_type = copy_name(b, op_type);
    for (; *inputs; inputs++)
        APPEND(b, node, input, (char *)ipu_arena_format(&b->arena, "%.*s", *inputs != ' ', inputs));
    for (; *outputs; outputs++)
        APPEND(b, node, output, (char *)ipu_arena_format(&b->arena, "%c", *outputs));
    return node;
}

static inline ipu_pb_attribute *add_attribute(builder *b, ipu_pb_node *node, const char *name, int kind) {
    ipu_pb_attribute *attribute = APPEND(b, node, attribute, MESSAGE(b, attribute));
    attribute->name = copy_name(b, name);
    attribute->has_type = attribute->has_i = attribute->has_f = true;
    attribute->type = kind;
    return attribute;
}

static inline uint8_t *serialise(builder *b, size_t *out_size_bytes) {
    uint8_t *bytes = allocate(b, ipu_pb__model__get_packed_size(b->model), 1);
    *out_size_bytes = ipu_pb__model__pack(b->model, bytes);
    return bytes;
}

/* Releases the builder. */
static inline ipu_onnx *finish_model(builder *b, const char *folder) {
    size_t size_bytes;
    const uint8_t *bytes = serialise(b, &size_bytes);
    ipu_onnx *model;
    assert_ok(ipu_onnx_parse(bytes, size_bytes, folder, &model));
    ipu_arena_release(&b->arena);
    return model;
}

/* Imports a model only to see whether that gives a sound module. */
static inline ipu_status *try_import(ipu_onnx *model) {
    ipu_module *module;
    IPU_TRY(ipu_onnx_import(model, &module));
    assert_ok(ipu_module_verify(module));
    ipu_module_destroy(module);
    return NULL;
}

#endif
