/* PackedDataBlock: a loop that unpacks a batch of sequences, runs a graph on it, and packs the result. */
#include "engine/onnx/body.h"

#include <inttypes.h>

typedef struct block {
    const ipu_onnx_node *n;
    ipu_inner loop;
    int64_t batch;
} block;

/* This pass's part of a list of offsets or lengths, as [batch, 1]. */
static ipu_value *this_batch(block *b, size_t input) {
    ipu_graph *g = b->n->g;
    ipu_value *list =
        ipu_reshape(g, ipu_cast(g, b->n->in[input], IPU_INT32), IPU_DIMS(b->loop.count, b->batch, 1));
    return ipu_loop_row(&b->loop, list, b->loop.pass);
}

/* [batch, length]: where each token lies, by the offsets and lengths from input `first` on; -1 for padding.
 */
static ipu_value *token_rows(block *b, size_t first, int64_t length) {
    ipu_graph *g = b->loop.g;
    ipu_value *tokens = ipu_iota(g, length);
    ipu_value *is_token = ipu_binary(g, IPU_LESS, tokens, this_batch(b, first + 1));
    ipu_value *rows = ipu_add(g, this_batch(b, first), tokens);
    return ipu_where(g, is_token, rows, ipu_scalar(g, rows, -1));
}

static ipu_value *unpack(block *b, size_t input, int64_t length) {
    ipu_value *rows = token_rows(b, input + 1, length);
    return ipu_emit(b->loop.g, &ipu_op_gather, IPU_INPUTS(ipu_inner_read(&b->loop, b->n->in[input]), rows),
                    IPU_ATTRS(IPU_INT("ignore_outside", 1)));
}

static ipu_value *pack(block *b, ipu_value *padded) {
    const ipu_onnx_node *n = b->n;
    ipu_type type = padded->type;
    if (type.rank < 2 || type.dims[0] != b->batch)
        return ipu_onnx_invalid(n, "its callback gives %s, not a batch of %" PRId64 " sequences",
                                ipu_type_label(&type).chars, b->batch);
    ipu_value *rows = token_rows(b, n->input_count - 2, type.dims[1]);
    type.dims[1] = ipu_onnx_required_int(n, "resultSize");
    ipu_type result;
    if (!ipu_succeeds(n->g, ipu_type_make(type.dtype, type.rank - 1, type.dims + 1, &result)))
        return NULL;
    ipu_value *packed = ipu_loop_carry(&b->loop, ipu_filled(n->g, &result, 0));
    ipu_loop_set(&b->loop, packed,
                 ipu_emit(b->loop.g, &ipu_op_scatter, IPU_INPUTS(packed, rows, padded),
                          IPU_ATTRS(IPU_INT("ignore_outside", 1))));
    return packed;
}

ipu_value *ipu_onnx_convert_packed_block(ipu_onnx_node *n) {
    block b = {.n = n, .batch = ipu_onnx_required_int(n, "callbackBatchSize")};
    ipu_onnx_ints lengths = ipu_onnx_read_ints(n, "maxSequenceLengths", IPU_ONNX_NO_INPUT);
    if (n->input_count != 3 * lengths.count + 2)
        return ipu_onnx_invalid(n,
                                "it needs data, offsets and lengths for each of its %zu maxSequenceLengths, "
                                "then the result's offsets and lengths",
                                lengths.count);
    int64_t sequences = ipu_type_elems(&n->in[1]->type);
    if (b.batch < 1 || sequences % b.batch)
        return ipu_onnx_invalid(n, "%" PRId64 " sequences do not make batches of %" PRId64, sequences,
                                b.batch);
    const ipu_pb_graph *callback = ipu_onnx_body(n, "callback");
    ipu_onnx_binding *arguments = ipu_onnx_alloc(n, lengths.count, sizeof *arguments);
    if (!ipu_onnx_expect_signature(n, callback, lengths.count, 1) ||
        !ipu_loop_begin(&b.loop, n->g, n->scope->importer->inner, "PackedDataBlock", sequences / b.batch))
        return NULL;
    for (size_t i = 0; i < lengths.count; i++)
        arguments[i] =
            (ipu_onnx_binding){.value = unpack(&b, 3 * i, lengths.items[i]), .dtype = n->inputs[3 * i].dtype};
    const ipu_onnx_binding *results = ipu_onnx_import_body(n, callback, &b.loop, lengths.count, arguments);
    if (!results)
        return NULL;
    ipu_value *packed = pack(&b, results[0].value);
    ipu_loop_end(&b.loop);
    n->outputs[0].dtype = results[0].dtype;
    return ipu_loop_final(&b.loop, packed);
}
