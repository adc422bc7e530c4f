/* Changed bytes seldom leave a message whole, so most mutations change a field of the decoded model. */
#include "engine/onnx/convert.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

typedef struct mutation {
    uint64_t seed;
    ipu_arena arena;
    IPU_VECTOR(int64_t *) longs;
    IPU_VECTOR(int32_t *) ints;
    IPU_VECTOR(float *) reals;
    IPU_VECTOR(const char **) words;
    IPU_VECTOR(size_t *) counts;
    IPU_VECTOR(ipu_pb_node *) nodes;
} mutation;

static void collect(mutation *m, ProtobufCMessage *message);

static void collect_item(mutation *m, ProtobufCType type, void *items, size_t index) {
    if (type == PROTOBUF_C_TYPE_INT64)
        (void)IPU_PUSH(&m->arena, m->longs, (int64_t *)items + index);
    else if (type == PROTOBUF_C_TYPE_INT32)
        (void)IPU_PUSH(&m->arena, m->ints, (int32_t *)items + index);
    else if (type == PROTOBUF_C_TYPE_FLOAT)
        (void)IPU_PUSH(&m->arena, m->reals, (float *)items + index);
    else if (type == PROTOBUF_C_TYPE_STRING && *((const char **)items)[index])
        (void)IPU_PUSH(&m->arena, m->words, (const char **)items + index);
    else if (type == PROTOBUF_C_TYPE_MESSAGE && ((ProtobufCMessage **)items)[index])
        collect(m, ((ProtobufCMessage **)items)[index]);
}

static void collect(mutation *m, ProtobufCMessage *message) {
    const size_t most_numbers = 8; /* of a list, so that weights do not crowd out shapes */
    if (message->descriptor == &ipu_pb__node__descriptor)
        (void)IPU_PUSH(&m->arena, m->nodes, (ipu_pb_node *)message);
    for (unsigned f = 0; f < message->descriptor->n_fields; f++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[f];
        void *member = (char *)message + field->offset;
        void *quantifier = (char *)message + field->quantifier_offset;
        if (field->label != PROTOBUF_C_LABEL_REPEATED) {
            if (!field->quantifier_offset || *(protobuf_c_boolean *)quantifier)
                collect_item(m, field->type, member, 0);
            continue;
        }
        size_t *count = quantifier;
        if (*count)
            (void)IPU_PUSH(&m->arena, m->counts, count);
        for (size_t i = 0; i < *count && (i < most_numbers || field->type == PROTOBUF_C_TYPE_MESSAGE); i++)
            collect_item(m, field->type, *(void **)member, i);
    }
}

static void change_op(mutation *m, ipu_pb_node *node) {
    size_t count = 1;
    while (ipu_onnx_supported_op(count))
        count++;
    const char *name = ipu_onnx_supported_op(pick(&m->seed, count));
    const char *dot = strrchr(name, '.');
    node->op_type = (char *)(dot ? dot + 1 : name);
    node->domain = !dot ? "" : strstr(name, IPU_GRAPHCORE("")) ? "ai.graphcore" : IPU_ONNX_RUNTIME_DOMAIN;
    node->n_attribute = 0;
}

/* One of those that the op takes, of any kind. */
static void add_attribute(mutation *m, ipu_pb_node *node) {
    static const int32_t kinds[] = {IPU_ONNX_KIND(FLOAT), IPU_ONNX_KIND(INT), IPU_ONNX_KIND(INTS)};
    ipu_onnx model = {0};
    ipu_onnx_index_converters(&model);
    const ipu_onnx_converter *converter = ipu_onnx_converter_of(&model, node);
    ipu_arena_release(&model.arena);
    const char *names = converter ? converter->attributes : NULL;
    if (!names || !*names)
        return;
    const char *name = names + pick(&m->seed, strlen(names));
    while (name > names && name[-1] != ' ')
        name--;
    ipu_pb_attribute *added = IPU_NEW(&m->arena, ipu_pb_attribute, 1);
    ipu_pb__attribute__init(added);
    added->name = (char *)ipu_arena_format(&m->arena, "%.*s", (int)strcspn(name, " "), name);
    added->has_type = added->has_i = added->has_f = true;
    added->type = kinds[pick(&m->seed, IPU_COUNT(kinds))];
    added->i = awkward_number(&m->seed);
    added->f = (float)added->i;
    added->n_ints = added->type == IPU_ONNX_KIND(INTS) ? pick(&m->seed, 5) : 0;
    added->ints = IPU_NEW(&m->arena, int64_t, added->n_ints);
    for (size_t i = 0; i < added->n_ints; i++)
        added->ints[i] = pick(&m->seed, 2) ? 1 : awkward_number(&m->seed);
    size_t capacity = node->n_attribute;
    if (ipu_arena_grow(&m->arena, &node->attribute, node->n_attribute, &capacity, sizeof added))
        node->attribute[node->n_attribute++] = added;
}

#define ANY(m, list) ((m)->list.items[pick(&(m)->seed, (m)->list.count)])

static void change_field(mutation *m) {
    size_t kind = pick(&m->seed, 12);
    if (kind == 0 && m->ints.count)
        *ANY(m, ints) = (int32_t)awkward_number(&m->seed);
    else if (kind == 1 && m->reals.count)
        *ANY(m, reals) = (float)awkward_number(&m->seed) / (float)pick(&m->seed, 4);
    else if (kind == 2 && m->words.count) {
        const char *word = pick(&m->seed, 4) ? *ANY(m, words) : "";
        *ANY(m, words) = word;
    } else if (kind == 3 && m->counts.count)
        --*ANY(m, counts);
    else if (kind == 4 && m->nodes.count)
        change_op(m, ANY(m, nodes));
    else if (kind <= 6 && m->nodes.count)
        add_attribute(m, ANY(m, nodes));
    else if (m->longs.count)
        *ANY(m, longs) = awkward_number(&m->seed);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size_bytes, size_t most_bytes, unsigned seed) {
    mutation m = {.seed = seed};
    ipu_pb_model *proto = NULL;
    size_t packed_bytes = 0;
    if (pick(&m.seed, 4) && succeeds(ipu_onnx_decode(&m.arena, data, size_bytes, &proto))) {
        collect(&m, &proto->base);
        change_field(&m);
        if (ipu_pb__model__get_packed_size(proto) <= most_bytes)
            packed_bytes = ipu_pb__model__pack(proto, data);
    }
    ipu_arena_release(&m.arena);
    return packed_bytes ? packed_bytes : LLVMFuzzerMutate(data, size_bytes, most_bytes);
}
