/* Softmax attention, and rotary position embeddings. */
#include "engine/onnx/convert.h"

#include <math.h>

enum {
    QUERY,
    KEY,
    VALUE,
    MASK,
    PAST_KEY,
    PAST_VALUE,
    KEY_COUNTS
};

/* The axes of a tensor once its heads are apart. */
enum {
    BATCH,
    HEAD,
    TOKEN,
    FEATURE,
    AXES
};

/* What the fourth output shows. */
enum {
    PRODUCTS,
    CAPPED,
    MASKED,
    PROBABILITIES
};

static ipu_value *heads_apart(const ipu_onnx_node *n, size_t input, const char *count) {
    ipu_value *x = n->in[input];
    if (x->type.rank == AXES)
        return x;
    return ipu_move_axis(n->g, ipu_onnx_split_heads(n, input, ipu_onnx_required_int(n, count)), TOKEN, HEAD);
}

static ipu_value *heads_as_given(const ipu_onnx_node *n, ipu_value *y) {
    if (!y || n->in[0]->type.rank == AXES)
        return y;
    const int64_t *dims = y->type.dims;
    return ipu_regroup(n->g, ipu_move_axis(n->g, y, HEAD, TOKEN), 2, 2, IPU_DIMS(dims[HEAD] * dims[FEATURE]));
}

static ipu_value *with_past(ipu_onnx_node *n, size_t input, size_t past) {
    ipu_value *x = heads_apart(n, input, "kv_num_heads");
    if (n->in[past])
        x = ipu_concat(n->g, IPU_INPUTS(n->in[past], x), TOKEN);
    if (n->output_count > input)
        n->outputs[input].value = x;
    return x;
}

static ipu_value *keep_only(ipu_graph *g, ipu_value *scores, ipu_value *is_seen) {
    return ipu_where(g, is_seen, scores, ipu_scalar(g, scores, -INFINITY));
}

/* A mask that is short hides the last keys. */
static ipu_value *apply_mask(const ipu_onnx_node *n, ipu_value *scores, int64_t keys) {
    ipu_graph *g = n->g;
    ipu_value *mask = n->in[MASK];
    bool is_bool = mask->type.dtype == IPU_BOOL;
    int last = mask->type.rank - 1;
    if (!is_bool)
        mask = ipu_cast(g, mask, IPU_FLOAT32);
    if (last >= 0 && n->in[MASK]->type.dims[last] < keys)
        mask = ipu_pad_axis(g, mask, last, 0, keys - n->in[MASK]->type.dims[last], is_bool ? 0 : -INFINITY);
    return is_bool ? keep_only(g, scores, mask) : ipu_add(g, scores, mask);
}

/* Causality, windows and padding all follow from how far each key is ahead of each query. */
static ipu_value *limit_reach(const ipu_onnx_node *n, ipu_value *scores, const ipu_type *type) {
    ipu_graph *g = n->g;
    ipu_value *keys = ipu_positions(g, type, FEATURE);
    ipu_value *ahead = ipu_sub(g, keys, ipu_positions(g, type, TOKEN));
    if (n->in[PAST_KEY])
        ahead = ipu_plus(g, ahead, (double)-n->in[PAST_KEY]->type.dims[TOKEN]);
    if (n->in[KEY_COUNTS] && ipu_onnx_expect_shape(n, KEY_COUNTS, IPU_DIMS(type->dims[BATCH]))) {
        ipu_value *counts = ipu_along_axis(g, n->in[KEY_COUNTS], BATCH, AXES);
        ahead = ipu_sub(g, ipu_plus(g, ahead, (double)type->dims[TOKEN]), counts);
        scores = keep_only(g, scores, ipu_binary(g, IPU_LESS, keys, counts));
    }
    int64_t left = ipu_onnx_int(n, "left_window_size", -1);
    int64_t right = ipu_onnx_int(n, "right_window_size", -1);
    if (left < -1 || right < -1)
        return ipu_onnx_invalid(n, "a window's size cannot be below -1");
    if (ipu_onnx_int(n, "is_causal", 0))
        right = 0;
    if (right >= 0)
        scores = keep_only(g, scores, ipu_with_scalar(g, IPU_LESS_EQUAL, ahead, (double)right));
    if (left >= 0)
        scores =
            keep_only(g, scores, ipu_with_scalar(g, IPU_LESS_EQUAL, ipu_times(g, ahead, -1), (double)left));
    return scores;
}

/* A query that sees no key gets zeros. */
static ipu_value *probabilities_of(ipu_graph *g, ipu_value *scores) {
    ipu_value *most = ipu_reduce(g, IPU_REDUCE_MAX, scores, 1U << FEATURE, 1);
    ipu_value *is_blind = ipu_with_scalar(g, IPU_EQUAL, most, -INFINITY);
    ipu_value *zero = ipu_scalar(g, scores, 0);
    ipu_value *shares =
        ipu_emit(g, &ipu_op_softmax, IPU_INPUTS(ipu_where(g, is_blind, zero, scores)), IPU_NO_ATTRS);
    return ipu_where(g, is_blind, zero, shares);
}

/* Query heads that share a key head become further rows of one product. */
static ipu_value *shared_product(ipu_graph *g, ipu_value *rows, ipu_value *shared) {
    if (!rows || !shared)
        return NULL;
    const int64_t *dims = rows->type.dims;
    int64_t heads = shared->type.dims[HEAD];
    ipu_value *y = ipu_matmul(
        g, ipu_regroup(g, rows, HEAD, 2, IPU_DIMS(heads, dims[HEAD] / heads * dims[TOKEN])), shared);
    return ipu_regroup(g, y, HEAD, 2, IPU_DIMS(dims[HEAD], dims[TOKEN]));
}

static ipu_value *attend(ipu_onnx_node *n, ipu_value *products, ipu_value *values) {
    ipu_graph *g = n->g;
    const ipu_type *type = &products->type;
    double cap = ipu_onnx_real(n, "softcap", 0);
    ipu_value *x = ipu_widen(g, products);
    ipu_value *stages[] = {x, x, NULL, NULL};
    if (cap > 0)
        x = stages[CAPPED] = ipu_times(g, ipu_unary(g, IPU_TANH, ipu_with_scalar(g, IPU_DIV, x, cap)), cap);
    x = stages[MASKED] = limit_reach(n, n->in[MASK] ? apply_mask(n, x, type->dims[FEATURE]) : x, type);
    if (x && (x->type.rank != AXES || ipu_type_elems(&x->type) != ipu_type_elems(type)))
        return ipu_onnx_invalid(n, "the mask does not broadcast to %s", ipu_type_label(type).chars);
    stages[PROBABILITIES] = probabilities_of(g, x);
    int64_t shown = ipu_onnx_int(n, "qk_matmul_output_mode", PRODUCTS);
    if (shown < PRODUCTS || shown > PROBABILITIES)
        return ipu_onnx_invalid(n, "attribute 'qk_matmul_output_mode' must be from 0 to 3");
    if (ipu_onnx_wants(n, 3))
        n->outputs[3].value = ipu_cast(g, stages[shown], type->dtype);
    ipu_value *y = shared_product(g, ipu_cast(g, stages[PROBABILITIES], values->type.dtype), values);
    return heads_as_given(n, ipu_cast(g, y, type->dtype));
}

static ipu_value *convert_attention(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    if (!n->in[PAST_KEY] != !n->in[PAST_VALUE] || (n->in[PAST_KEY] && n->in[KEY_COUNTS]))
        return ipu_onnx_invalid(n, "past keys and values go together, and not with 'nonpad_kv_seqlen'");
    ipu_value *queries = heads_apart(n, QUERY, "q_num_heads");
    ipu_value *keys = with_past(n, KEY, PAST_KEY);
    ipu_value *values = with_past(n, VALUE, PAST_VALUE);
    if (!queries || !keys || !values || !ipu_succeeds(g, ipu_expect_float(queries)))
        return NULL;
    int64_t heads = keys->type.dims[HEAD];
    if (heads < 1 || queries->type.dims[HEAD] % heads || values->type.dims[HEAD] != heads)
        return ipu_onnx_invalid(n,
                                "the heads of the queries %s cannot share those of the keys %s and values %s",
                                ipu_type_label(&queries->type).chars, ipu_type_label(&keys->type).chars,
                                ipu_type_label(&values->type).chars);
    /* Scaling the operands keeps a float16 product in range. */
    double scale = ipu_onnx_real(n, "scale", 1 / sqrt((double)queries->type.dims[FEATURE]));
    double root = sqrt(fabs(scale));
    ipu_value *products = shared_product(g, ipu_times(g, queries, copysign(root, scale)),
                                         ipu_move_axis(g, ipu_times(g, keys, root), FEATURE, TOKEN));
    return products ? attend(n, products, values) : NULL;
}

static ipu_value *rotation_table(const ipu_onnx_node *n, size_t input, int64_t pairs) {
    ipu_value *positions = n->in[3];
    if (positions ? !ipu_onnx_expect_shape(n, input, IPU_DIMS(-1, pairs)) ||
                        !ipu_onnx_expect_shape(n, 3, IPU_DIMS(-1, -1))
                  : !ipu_onnx_expect_shape(n, input, IPU_DIMS(-1, -1, pairs)))
        return NULL;
    ipu_value *table = positions ? ipu_gather(n->g, n->in[input], positions, 0) : n->in[input];
    return ipu_regroup(n->g, table, HEAD, 0, IPU_DIMS(1));
}

/* From two halves to adjacent pairs, or with `rows` and `columns` swapped, back. */
static ipu_value *interleave(ipu_graph *g, ipu_value *x, int64_t rows, int64_t columns) {
    x = ipu_move_axis(g, ipu_regroup(g, x, FEATURE, 1, IPU_DIMS(rows, columns)), FEATURE, FEATURE + 1);
    return ipu_regroup(g, x, FEATURE, 2, IPU_DIMS(rows * columns));
}

static ipu_value *convert_rotary_embedding(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    ipu_value *x = heads_apart(n, 0, "num_heads");
    if (!x)
        return NULL;
    int64_t width = x->type.dims[FEATURE];
    int64_t turned = ipu_onnx_int(n, "rotary_embedding_dim", 0);
    turned = turned ? turned : width;
    if (turned < 0 || turned > width || turned % 2)
        return ipu_onnx_invalid(n, "it must turn an even number of the %d features of a head", (int)width);
    bool has_halves = !ipu_onnx_int(n, "interleaved", 0);
    ipu_value *y = ipu_slice(g, x, FEATURE, 0, turned, 1);
    ipu_value *cosines = rotation_table(n, 1, turned / 2);
    ipu_value *sines = rotation_table(n, 2, turned / 2);
    y = ipu_emit(g, &ipu_op_rotary,
                 IPU_INPUTS(has_halves ? interleave(g, y, 2, turned / 2) : y, sines, cosines), IPU_NO_ATTRS);
    y = has_halves ? interleave(g, y, turned / 2, 2) : y;
    if (turned < width)
        y = ipu_concat(g, IPU_INPUTS(y, ipu_slice(g, x, FEATURE, turned, width - turned, 1)), FEATURE);
    return heads_as_given(n, y);
}

const ipu_onnx_converter ipu_onnx_attention[] = {
    /* The softmax is always in float32. */
    {"Attention", convert_attention, 3, 7,
     .attributes =
         "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size "
         "scale softcap softmax_precision"},
    {"RotaryEmbedding", convert_rotary_embedding, 3, 4,
     .attributes = "interleaved num_heads rotary_embedding_dim",
     .untrained_inputs = IPU_ONNX_BIT(1) | IPU_ONNX_BIT(2)},
    {0},
};
