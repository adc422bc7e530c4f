/* Sequences, which exporters make for lists of tensors. They exist only at import, as lists of values. */
#include "base/arithmetic.h"
#include "engine/onnx/convert.h"

#include <inttypes.h>

/* Makes the node's output a sequence, and returns its items to be filled in. NULL on failure. */
static ipu_value **give_sequence(ipu_onnx_node *n, size_t count, ipu_dtype dtype) {
    if (!ipu_onnx_count_nodes(n, count))
        return NULL;
    ipu_value **items = ipu_onnx_alloc(n, count, sizeof(ipu_value *));
    if (items)
        n->outputs[0] = (ipu_onnx_binding){.items = items, .item_count = count, .dtype = dtype};
    return items;
}

static bool takes_sequence(const ipu_onnx_node *n) {
    if (!n->inputs[0].items)
        ipu_onnx_invalid(n, "'%s' is a tensor, but must be a sequence", n->proto->input[0]);
    return n->inputs[0].items;
}

/* Below `end`, or else 0 with an error. */
static size_t read_position(const ipu_onnx_node *n, size_t input, int64_t end) {
    int64_t count = (int64_t)n->inputs[0].item_count;
    int64_t given;
    ipu_onnx_fill_ints(n, "position", input, 1, end - 1, &given);
    int64_t position = given < 0 ? given + count : given;
    if (position >= 0 && position < end)
        return (size_t)position;
    ipu_onnx_invalid(n, "there is no position %" PRId64 " in a sequence of %" PRId64, given, count);
    return 0;
}

static ipu_value *convert_construct(ipu_onnx_node *n) {
    ipu_dtype dtype = n->input_count ? n->inputs[0].dtype : ipu_onnx_dtype_attribute(n, "dtype", IPU_FLOAT32);
    ipu_value **items = give_sequence(n, n->input_count, dtype);
    for (size_t i = 0; items && i < n->input_count; i++)
        items[i] = n->in[i];
    return NULL;
}

static ipu_value *convert_split(ipu_onnx_node *n) {
    const ipu_type *type = &n->in[0]->type;
    int axis = ipu_onnx_axis(n, type->rank, 0);
    ipu_onnx_ints sizes = ipu_onnx_read_ints(n, "split", 1);
    if (ipu_onnx_failed(n))
        return NULL;
    bool is_listed = n->in[1] && n->in[1]->type.rank > 0;
    int64_t extent = type->dims[axis];
    int64_t each = !is_listed && sizes.count ? sizes.items[0] : 1;
    if (each < 1)
        return ipu_onnx_invalid(n, "its parts cannot have extent %" PRId64, each);
    size_t count = is_listed ? sizes.count : (size_t)ipu_ceil_div(extent, each);
    ipu_value **items = give_sequence(n, count, n->inputs[0].dtype);
    int64_t start = 0;
    size_t made = 0;
    for (; items && made < count; made++) {
        int64_t size = is_listed ? sizes.items[made] : ipu_min64(each, extent - start);
        if (size < 0 || size > extent - start)
            break;
        items[made] = ipu_slice(n->g, n->in[0], axis, size ? start : 0, size, 1);
        if (!n->in[1] && !ipu_onnx_int(n, "keepdims", 1))
            items[made] = ipu_regroup(n->g, items[made], axis, 1, 0, type->dims);
        start += size;
    }
    if (made < count || start != extent)
        ipu_onnx_invalid(n, "the parts do not add up to the extent, %" PRId64, extent);
    return NULL;
}

static ipu_value *convert_insert(ipu_onnx_node *n) {
    const ipu_onnx_binding *old = &n->inputs[0];
    if (!takes_sequence(n))
        return NULL;
    size_t position = read_position(n, 2, (int64_t)old->item_count + 1);
    ipu_value **items = give_sequence(n, old->item_count + 1, n->inputs[1].dtype);
    for (size_t i = 0; items && i <= old->item_count; i++)
        items[i] = i == position ? n->in[1] : old->items[i - (i > position)];
    return NULL;
}

static ipu_value *convert_erase(ipu_onnx_node *n) {
    const ipu_onnx_binding *old = &n->inputs[0];
    size_t position = takes_sequence(n) ? read_position(n, 1, (int64_t)old->item_count) : 0;
    ipu_value **items = ipu_onnx_failed(n) ? NULL : give_sequence(n, old->item_count - 1, old->dtype);
    for (size_t i = 0; items && i + 1 < old->item_count; i++)
        items[i] = old->items[i + (i >= position)];
    return NULL;
}

static ipu_value *convert_length(ipu_onnx_node *n) {
    n->outputs[0].dtype = IPU_INT64;
    return takes_sequence(n)
               ? ipu_splat(n->g, &(ipu_type){.dtype = IPU_INT32}, (double)n->inputs[0].item_count)
               : NULL;
}

static ipu_value *joined(ipu_onnx_node *n, bool adds_axis) {
    const ipu_onnx_binding *sequence = &n->inputs[0];
    if (!sequence->item_count)
        return ipu_onnx_invalid(n, "its sequence is empty");
    int rank = sequence->items[0]->type.rank;
    int axis = ipu_onnx_axis(n, rank + adds_axis, 0);
    ipu_value **parts = ipu_onnx_alloc(n, sequence->item_count, sizeof(ipu_value *));
    if (!parts || !ipu_onnx_count_nodes(n, sequence->item_count))
        return NULL;
    for (size_t i = 0; i < sequence->item_count; i++) {
        ipu_value *item = sequence->items[i];
        if (item->type.rank != rank)
            return ipu_onnx_invalid(n, "the tensors of its sequence differ in rank");
        parts[i] = adds_axis ? ipu_regroup(n->g, item, axis, 0, IPU_DIMS(1)) : item;
    }
    n->outputs[0].dtype = sequence->dtype;
    return ipu_concat(n->g, sequence->item_count, parts, axis);
}

static ipu_value *convert_concat(ipu_onnx_node *n) {
    ipu_onnx_required_int(n, "axis");
    return takes_sequence(n) ? joined(n, ipu_onnx_int(n, "new_axis", 0)) : NULL;
}

static bool has_one_shape(const ipu_onnx_binding *sequence) {
    for (size_t i = 1; i < sequence->item_count; i++)
        if (!ipu_type_equal(&sequence->items[i]->type, &sequence->items[0]->type))
            return false;
    return true;
}

static ipu_value *convert_at(ipu_onnx_node *n) {
    const ipu_onnx_binding *sequence = &n->inputs[0];
    if (!takes_sequence(n))
        return NULL;
    if (!n->in[1]->is_static && has_one_shape(sequence)) {
        ipu_value *stack = joined(n, true);
        return ipu_gather(n->g, stack, ipu_onnx_scalar_input(n, 1), 0);
    }
    size_t position = read_position(n, 1, (int64_t)sequence->item_count);
    n->outputs[0].dtype = sequence->dtype;
    return ipu_onnx_failed(n) ? NULL : sequence->items[position];
}

#define FIRST IPU_ONNX_BIT(0)

const ipu_onnx_converter ipu_onnx_sequences[] = {
    {"ConcatFromSequence", convert_concat, 1, 1, "axis new_axis", .sequence_inputs = FIRST},
    {"SequenceAt", convert_at, 2, 2, .sequence_inputs = FIRST},
    {"SequenceConstruct", convert_construct, 1, IPU_ANY_COUNT, .attributes = NULL},
    {"SequenceEmpty", convert_construct, 0, 0, .attributes = "dtype"},
    {"SequenceErase", convert_erase, 1, 2, .static_inputs = IPU_ONNX_BIT(1), .sequence_inputs = FIRST},
    {"SequenceInsert", convert_insert, 2, 3, .static_inputs = IPU_ONNX_BIT(2), .sequence_inputs = FIRST},
    {"SequenceLength", convert_length, 1, 1, .type_inputs = FIRST, .sequence_inputs = FIRST},
    {"SplitToSequence", convert_split, 1, 2, "axis keepdims", .static_inputs = IPU_ONNX_BIT(1)},
    {0},
};
