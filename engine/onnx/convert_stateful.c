/* Layers of language models that carry a state from one call to the next. */
#include "engine/onnx/windows.h"
#include "engine/ops/inner.h"

#include <math.h>

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_STATE,
    DECAY,
    RATE
};

/* Bits of the attribute `update_rule`'s index. */
enum {
    WITHOUT_DELTA = 1,
    WITHOUT_GATE = 2
};

/* Each is float32 [tokens, batch, heads, rows, columns], and broadcasts against the state's last four axes.
 */
typedef struct sequences {
    ipu_value *queries, *keys, *values;
    ipu_value *decays, *rates; /* may be NULL */
} sequences;

static ipu_value *by_token(ipu_graph *g, ipu_value *x, int64_t heads, int64_t rows, int64_t columns) {
    x = x ? ipu_regroup(g, x, 2, x->type.rank - 2, IPU_DIMS(heads, rows, columns)) : NULL;
    return ipu_move_axis(g, ipu_cast(g, x, IPU_FLOAT32), 1, 0);
}

static ipu_value *repeat_heads(ipu_graph *g, ipu_value *x, int64_t copies) {
    if (!x)
        return NULL;
    const int64_t *dims = x->type.dims;
    return ipu_broadcast(g, ipu_regroup(g, x, 3, 0, IPU_DIMS(1)),
                         IPU_DIMS(dims[0], dims[1], dims[2], copies, dims[3]));
}

static bool read_gates(const ipu_onnx_node *n, const ipu_type *state, sequences *s) {
    const int64_t *dims = n->in[QUERY]->type.dims;
    int rule = ipu_onnx_choice(n, "update_rule", "gated_delta gated delta linear");
    if (!n->in[DECAY] != !!(rule & WITHOUT_GATE) || !n->in[RATE] != !!(rule & WITHOUT_DELTA))
        return ipu_onnx_invalid(n,
                                "'decay' goes with the gated rules alone, and 'beta' with the delta rules");
    int64_t heads = state->dims[1];
    if (n->in[DECAY]) {
        int64_t rows = n->in[DECAY]->type.dims[2] == heads ? 1 : state->dims[2];
        if (ipu_onnx_expect_shape(n, DECAY, IPU_DIMS(dims[0], dims[1], heads * rows)))
            s->decays = ipu_unary(n->g, IPU_EXP, by_token(n->g, n->in[DECAY], heads, rows, 1));
    }
    if (n->in[RATE]) {
        int64_t rates = n->in[RATE]->type.dims[2] == 1 ? 1 : heads;
        if (ipu_onnx_expect_shape(n, RATE, IPU_DIMS(dims[0], dims[1], rates)))
            s->rates = by_token(n->g, n->in[RATE], rates, 1, 1);
    }
    return !ipu_onnx_failed(n);
}

static bool read_sequences(const ipu_onnx_node *n, ipu_type *out_state, sequences *out) {
    ipu_graph *g = n->g;
    int64_t query_heads = ipu_onnx_required_int(n, "q_num_heads");
    int64_t key_heads = ipu_onnx_required_int(n, "kv_num_heads");
    int64_t value_heads = ipu_onnx_int(n, "v_num_heads", 0);
    if (key_heads < 1 || query_heads % key_heads || value_heads % key_heads ||
        (value_heads && query_heads != key_heads))
        return ipu_onnx_invalid(n, "either the queries' or the values' heads may be a multiple of the keys'");
    int64_t heads = value_heads ? value_heads : key_heads;
    ipu_value *queries = ipu_onnx_split_heads(n, QUERY, query_heads);
    ipu_value *keys = ipu_onnx_split_heads(n, KEY, key_heads);
    ipu_value *values = ipu_onnx_split_heads(n, VALUE, heads);
    if (!queries || !keys || !values)
        return false;
    const int64_t *dims = queries->type.dims;
    if (!ipu_onnx_expect_shape(n, KEY, IPU_DIMS(dims[0], dims[1], key_heads * dims[3])) ||
        !ipu_onnx_expect_shape(n, VALUE, IPU_DIMS(dims[0], dims[1], -1)))
        return false;
    *out_state = (ipu_type){IPU_FLOAT32, 4, {dims[0], heads, dims[3], values->type.dims[3]}};
    *out = (sequences){.queries = by_token(g, repeat_heads(g, queries, heads / key_heads), heads,
                                           query_heads / key_heads, dims[3]),
                       .keys = by_token(g, repeat_heads(g, keys, heads / key_heads), heads, dims[3], 1),
                       .values = by_token(g, values, heads, 1, values->type.dims[3])};
    return read_gates(n, out_state, out);
}

static ipu_value *next_state(ipu_inner *loop, const sequences *s, ipu_value *state) {
    ipu_graph *g = loop->g;
    ipu_value *key = ipu_loop_row(loop, s->keys, loop->pass);
    ipu_value *value = ipu_loop_row(loop, s->values, loop->pass);
    if (s->decays)
        state = ipu_mul(g, state, ipu_loop_row(loop, s->decays, loop->pass));
    if (s->rates) {
        ipu_value *recalled = ipu_reduce(g, IPU_REDUCE_SUM, ipu_mul(g, state, key), 1U << 2, 1);
        value = ipu_mul(g, ipu_loop_row(loop, s->rates, loop->pass), ipu_sub(g, value, recalled));
    }
    return ipu_add(g, state, ipu_mul(g, key, value));
}

/* The results are the answers to the queries, the last state and, if it is wanted, every state. */
static void scan(const ipu_onnx_node *n, const sequences *s, ipu_value *first_state, ipu_value **out) {
    ipu_inner loop;
    int64_t tokens = n->in[QUERY]->type.dims[1];
    if (!tokens) {
        out[0] = ipu_matmul(n->g, s->queries, first_state);
        out[1] = first_state;
        out[2] = ipu_mul(n->g, s->keys, s->values);
        return;
    }
    if (!ipu_loop_begin(&loop, n->g, n->scope->importer->inner, "linear attention", tokens))
        return;
    ipu_value *carried[3] = {NULL, ipu_loop_carry(&loop, first_state)};
    ipu_value *state = next_state(&loop, s, carried[1]);
    ipu_loop_set(&loop, carried[1], state);
    carried[0] = ipu_loop_collect(
        &loop, ipu_matmul(loop.g, ipu_loop_row(&loop, s->queries, loop.pass), state), loop.pass);
    if (ipu_onnx_wants(n, 2))
        carried[2] = ipu_loop_collect(&loop, state, loop.pass);
    ipu_loop_end(&loop);
    for (int i = 0; i < 3; i++)
        out[i] = carried[i] ? ipu_loop_final(&loop, carried[i]) : NULL;
}

static ipu_value *convert_linear_attention(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    ipu_type state = {0};
    sequences s = {0};
    ipu_value *past = n->in[PAST_STATE];
    if (!read_sequences(n, &state, &s) ||
        (past && !ipu_onnx_expect_shape(n, PAST_STATE, state.rank, state.dims)))
        return NULL;
    ipu_value *results[3] = {0};
    scan(n, &s, past ? ipu_cast(g, past, IPU_FLOAT32) : ipu_filled(g, &state, 0), results);
    ipu_dtype dtype = n->in[QUERY]->type.dtype;
    results[2] = ipu_move_axis(g, results[2], 0, 1);
    for (size_t i = 1; i < 3; i++)
        if (ipu_onnx_wants(n, i))
            n->outputs[i].value = ipu_cast(g, results[i], past ? past->type.dtype : dtype);
    if (!results[0])
        return NULL;
    double scale = ipu_onnx_real(n, "scale", 0);
    ipu_value *y = ipu_times(g, results[0], scale != 0 ? scale : 1 / sqrt((double)state.dims[2]));
    y = ipu_regroup(g, y, 2, 3, IPU_DIMS(ipu_elems_along(&results[0]->type, 7U << 2)));
    return ipu_move_axis(g, ipu_cast(g, y, dtype), 0, 1);
}

static ipu_value *convert_causal_conv(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    const int64_t *dims = n->in[0]->type.dims;
    ipu_filter filter = {.rank = 1, .strides = {1}, .dilations = {ipu_onnx_int(n, "dilation", 1)}};
    if (!ipu_onnx_expect_shape(n, 0, IPU_DIMS(-1, -1, -1)) ||
        !ipu_onnx_expect_shape(n, 1, IPU_DIMS(dims[1], 1, -1)))
        return NULL;
    int64_t taps = n->in[1]->type.dims[2];
    if (taps < 1 || taps > INT32_MAX || filter.dilations[0] < 1)
        return ipu_onnx_invalid(n, "it needs at least one tap, and a dilation of at least 1");
    int64_t history = (taps - 1) * filter.dilations[0];
    if (n->in[3] && !ipu_onnx_expect_shape(n, 3, IPU_DIMS(dims[0], dims[1], history)))
        return NULL;
    ipu_value *whole = n->in[3] ? ipu_concat(g, IPU_INPUTS(n->in[3], n->in[0]), 2)
                                : ipu_pad_axis(g, n->in[0], 2, history, 0, 0);
    if (n->output_count > 1)
        n->outputs[1].value = ipu_slice(g, whole, 2, history ? dims[2] : 0, history, 1);
    if (!ipu_type_elems(&n->in[0]->type))
        return n->in[0];
    ipu_value *y = ipu_onnx_add_bias(n, n->in[2], ipu_conv(g, whole, n->in[1], &filter, dims[1]));
    return ipu_onnx_choice(n, "activation", "none silu swish")
               ? ipu_emit(g, &ipu_op_swish, IPU_INPUTS(y), IPU_NO_ATTRS)
               : y;
}

const ipu_onnx_converter ipu_onnx_stateful[] = {
    {"CausalConvWithState", convert_causal_conv, 2, 4, .attributes = "activation dilation"},
    {"LinearAttention", convert_linear_attention, 3, 6,
     .attributes = "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
    {0},
};
