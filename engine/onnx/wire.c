/* Decoding. protobuf-c recurses without limit and gives no reason when it fails, so the bytes are walked
 * first. */
#include "engine/onnx/model.h"

#include "base/arithmetic.h"
#include "base/placeholder.h"

#include <string.h>

enum {
    MAX_MESSAGE_DEPTH = 100, /* the limit of Google's decoders */
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_SIZED = 2,
    WIRE_FIXED32 = 5,
    IR_VERSION_TAG = 1 << 3 | WIRE_VARINT
};

typedef enum verdict {
    SOUND,
    CUT_SHORT,
    GARBLED,
    TOO_DEEP
} verdict;

typedef struct reader {
    const uint8_t *next, *end;
} reader;

static verdict read_varint(reader *r, uint64_t *out_value) {
    *out_value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        if (r->next == r->end)
            return CUT_SHORT;
        uint8_t byte = *r->next++;
        *out_value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return SOUND;
    }
    return GARBLED;
}

/* How many bytes of the field remain after those that this reads. */
static verdict read_length(reader *r, unsigned wire_type, uint64_t *out_length) {
    uint64_t ignored;
    *out_length = wire_type == WIRE_FIXED64 ? 8 : wire_type == WIRE_FIXED32 ? 4 : 0;
    if (wire_type == WIRE_VARINT || wire_type == WIRE_SIZED)
        return read_varint(r, wire_type == WIRE_SIZED ? out_length : &ignored);
    return *out_length ? SOUND : GARBLED;
}

static verdict walk(reader r, const ProtobufCMessageDescriptor *message, int depth) {
    if (depth > MAX_MESSAGE_DEPTH)
        return TOO_DEEP;
    while (r.next < r.end) {
        uint64_t tag;
        uint64_t length = 0;
        verdict result = read_varint(&r, &tag);
        if (result == SOUND)
            result = tag < 8 || tag > UINT32_MAX ? GARBLED : read_length(&r, tag & 7, &length);
        if (result == SOUND && length > (uint64_t)(r.end - r.next))
            result = CUT_SHORT;
        if (result != SOUND)
            return depth == 0 ? result : GARBLED;
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(message, (unsigned)(tag >> 3));
        if (field && field->type == PROTOBUF_C_TYPE_MESSAGE)
            result = walk((reader){r.next, r.next + length}, field->descriptor, depth + 1);
        if (result != SOUND)
            return result;
        r.next += length;
    }
    return SOUND;
}

static void *allocate(void *arena, size_t size_bytes) {
    return ipu_arena_alloc(arena, size_bytes, 1);
}

static void keep(void *arena, void *pointer) {
    (void)arena;
    (void)pointer;
}

/* What people mistake for a model. */
static const char *other_kind(const uint8_t *bytes, size_t size_bytes) {
    static const struct {
        size_t offset;
        const char *mark, *remark;
    } kinds[] = {
        {0, "PK\3\4", ", but a zip archive: unpack it, or if PyTorch saved it, use torch.onnx.export"},
        {0, "\x1f\x8b", ", but a gzip archive: unpack it"},
        {0, "\x93NUMPY", ", but a NumPy array"},
        {0, "<!", ", but a web page: download the file itself"},
        {0, "GGUF", ", but a GGUF file"},
        {4, "ORTM", ", but one in ONNX Runtime's own format: use the file that it was converted from"},
        {8, "{\"", ": if it is safetensors, load the weights into their model and export that"},
    };
    for (size_t i = 0; i < IPU_COUNT(kinds); i++) {
        size_t length = strlen(kinds[i].mark);
        if (size_bytes >= kinds[i].offset + length && !memcmp(bytes + kinds[i].offset, kinds[i].mark, length))
            return kinds[i].remark;
    }
    return "";
}

/* Writers put the IR version first. Without it, a fault says only that this is some other kind of file. */
static ipu_status *explain(verdict result, const uint8_t *bytes, size_t size_bytes) {
    if (result == TOO_DEEP)
        return ipu_error(IPU_INVALID, "the model's graphs are nested too deeply");
    if (bytes[0] != IR_VERSION_TAG)
        return ipu_error(IPU_INVALID, "this is not an ONNX model%s", other_kind(bytes, size_bytes));
    if (result == CUT_SHORT)
        return ipu_error(IPU_INVALID, "the ONNX model is truncated: it stops after %zu bytes", size_bytes);
    return ipu_error(IPU_INVALID, "this is not an ONNX model, or it is corrupt");
}

ipu_status *ipu_onnx_decode(ipu_arena *arena, const uint8_t *bytes, size_t size_bytes,
                            ipu_pb_model **out_proto) {
    IPU_TRY(ipu_refuse_placeholder(bytes, size_bytes, "an ONNX model"));
    if (size_bytes > INT32_MAX)
        return ipu_error(
            IPU_INVALID,
            "this has %s, but an ONNX file must be under 2 GiB: keep its weights as external data",
            ipu_bytes_label((int64_t)size_bytes).chars);
    verdict result = walk((reader){bytes, bytes + size_bytes}, &ipu_pb__model__descriptor, 0);
    if (result != SOUND)
        return explain(result, bytes, size_bytes);
    ProtobufCAllocator allocator = {allocate, keep, arena};
    *out_proto = ipu_pb__model__unpack(&allocator, size_bytes, bytes);
    if (!*out_proto)
        return arena->failed ? ipu_no_memory() : explain(GARBLED, bytes, size_bytes);
    if (!(*out_proto)->graph)
        return ipu_error(IPU_INVALID, "this is not an ONNX model, or it is truncated: it has no graph");
    if ((*out_proto)->n_opset_import == 0 && (*out_proto)->ir_version >= 3)
        return ipu_error(IPU_INVALID, "the ONNX model names no opset: it may be truncated");
    return NULL;
}

ipu_status *ipu_onnx_decode_tensor(ipu_arena *arena, const uint8_t *bytes, size_t size_bytes,
                                   ipu_pb_tensor **out_tensor) {
    verdict result =
        size_bytes ? walk((reader){bytes, bytes + size_bytes}, &ipu_pb__tensor__descriptor, 0) : GARBLED;
    if (result == CUT_SHORT)
        return ipu_error(IPU_INVALID, "it is truncated, or is some other kind of file");
    ProtobufCAllocator allocator = {allocate, keep, arena};
    *out_tensor = result == SOUND ? ipu_pb__tensor__unpack(&allocator, size_bytes, bytes) : NULL;
    if (*out_tensor && (*out_tensor)->has_data_type)
        return NULL;
    return arena->failed ? ipu_no_memory()
                         : ipu_error(IPU_INVALID, "it is corrupt, or is some other kind of file");
}
