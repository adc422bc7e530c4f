/* What ONNX Runtime's quantiser leaves in a model, in terms of the standard's ops. */
#include "engine/onnx/windows.h"

#include <string.h>

/* The input `first` is followed by its scale and its zero point. */
static ipu_value *dequantized(const ipu_onnx_node *n, size_t first) {
    ipu_onnx_node plain = *n;
    plain.attribute_count = 0;
    return ipu_onnx_convert_as(&plain, "DequantizeLinear", 3, n->in + first);
}

/* The input `scale` is followed by the zero point. */
static ipu_value *quantized(const ipu_onnx_node *n, ipu_value *y, size_t scale, const ipu_value *like) {
    ipu_onnx_node plain = *n;
    plain.attribute_count = 0;
    ipu_value *zero = n->in[scale + 1] ? n->in[scale + 1] : ipu_scalar(n->g, like, 0);
    return ipu_onnx_convert_as(&plain, "QuantizeLinear", IPU_INPUTS(y, n->in[scale], zero));
}

static const char *without_prefix(const ipu_onnx_node *n) {
    return n->proto->op_type + strlen("QLinear");
}

static ipu_value *convert_unary(ipu_onnx_node *n) {
    ipu_value *x = dequantized(n, 0);
    int last = n->in[0]->type.rank - 1;
    bool moves_channels = ipu_onnx_int(n, "channels_last", 0) && last > 1;
    ipu_onnx_node inner = *n;
    inner.opset = ipu_onnx_int(n, "opset", n->opset);
    x = moves_channels ? ipu_move_axis(n->g, x, last, 1) : x;
    ipu_value *y = ipu_onnx_convert_as(&inner, without_prefix(n), IPU_INPUTS(x));
    return quantized(n, moves_channels ? ipu_move_axis(n->g, y, 1, last) : y, 3, n->in[0]);
}

static ipu_value *convert_binary(ipu_onnx_node *n) {
    ipu_value *left = dequantized(n, 0);
    return quantized(n, ipu_binary(n->g, n->converter->opcode, left, dequantized(n, 3)), 6, n->in[0]);
}

static ipu_value *convert_where(ipu_onnx_node *n) {
    ipu_value *taken = dequantized(n, 1);
    return quantized(n, ipu_where(n->g, n->in[0], taken, dequantized(n, 4)), 7, n->in[1]);
}

static ipu_value *convert_concat(ipu_onnx_node *n) {
    enum {
        FIRST_PART = 2
    };
    if ((n->input_count - FIRST_PART) % 3)
        return ipu_onnx_invalid(n, "each of its parts needs a scale and a zero point");
    size_t count = (n->input_count - FIRST_PART) / 3;
    ipu_value **parts = ipu_onnx_alloc(n, count, sizeof(ipu_value *));
    if (!parts)
        return NULL;
    for (size_t i = 0; i < count; i++)
        parts[i] = dequantized(n, FIRST_PART + 3 * i);
    return quantized(n, ipu_onnx_convert_as(n, "Concat", count, parts), 0, n->in[FIRST_PART]);
}

/* `bias` may be NULL. */
static ipu_value *scaled(ipu_graph *g, ipu_value *sums, ipu_value *left_scale, ipu_value *right_scale,
                         ipu_value *bias) {
    ipu_value *scale = ipu_mul(g, ipu_widen(g, left_scale), ipu_widen(g, right_scale));
    ipu_value *y = ipu_mul(g, ipu_cast(g, sums, IPU_FLOAT32), scale);
    return bias ? ipu_add(g, y, ipu_widen(g, bias)) : y;
}

static ipu_value *convert_gemm(ipu_onnx_node *n) {
    enum {
        RIGHT = 3,
        BIAS = 6,
        RESULT_SCALE
    };
    ipu_graph *g = n->g;
    if (!ipu_onnx_expect_shape(n, 0, IPU_DIMS(-1, -1)) || !ipu_onnx_expect_shape(n, RIGHT, IPU_DIMS(-1, -1)))
        return NULL;
    ipu_value *left = ipu_onnx_int(n, "transA", 0) ? ipu_move_axis(g, n->in[0], 1, 0) : n->in[0];
    ipu_value *right = ipu_onnx_int(n, "transB", 0) ? ipu_move_axis(g, n->in[RIGHT], 1, 0) : n->in[RIGHT];
    ipu_value *sums =
        ipu_onnx_convert_as(n, "MatMulInteger", IPU_INPUTS(left, right, n->in[2], n->in[RIGHT + 2]));
    if (n->in[BIAS])
        sums = ipu_add(g, sums, n->in[BIAS]);
    ipu_value *y =
        scaled(g, sums, ipu_times(g, n->in[1], ipu_onnx_real(n, "alpha", 1)), n->in[RIGHT + 1], NULL);
    return n->in[RESULT_SCALE] ? quantized(n, y, RESULT_SCALE, n->in[0]) : y;
}

static ipu_value *convert_matmul_to_float(ipu_onnx_node *n) {
    ipu_value *const *in = n->in;
    ipu_value *sums = ipu_onnx_convert_as(n, "MatMulInteger", IPU_INPUTS(in[0], in[1], in[4], in[5]));
    return ipu_cast(n->g, scaled(n->g, sums, in[2], in[3], in[6]), in[2]->type.dtype);
}

static ipu_value *convert_dynamic_matmul(ipu_onnx_node *n) {
    ipu_value *scale, *zero;
    ipu_value *codes = ipu_onnx_quantize_dynamically(n->g, n->in[0], &scale, &zero);
    ipu_value *sums = ipu_onnx_convert_as(n, "MatMulInteger", IPU_INPUTS(codes, n->in[1], zero, n->in[3]));
    return scaled(n->g, sums, scale, n->in[2], n->in[4]);
}

/* [directions] or [directions, gates], shaped to meet [directions, gates, features]. */
static ipu_value *per_gate(ipu_graph *g, ipu_value *x) {
    int rank = x->type.rank;
    x = ipu_cast(g, x, IPU_FLOAT32);
    return rank == 1 ? ipu_along_axis(g, x, 0, 3) : ipu_regroup(g, x, rank, 0, IPU_DIMS(1));
}

static ipu_value *lstm_weights(const ipu_onnx_node *n, size_t input, size_t scale) {
    ipu_graph *g = n->g;
    if (!n->in[scale] || !n->in[scale + 1] || n->in[scale]->type.rank > 2 || n->in[scale + 1]->type.rank > 2)
        return ipu_onnx_invalid(n, "its weights need a scale and a zero point for each direction or gate");
    if (!ipu_onnx_expect_shape(n, input, IPU_DIMS(-1, -1, -1)))
        return NULL;
    ipu_value *codes = ipu_cast(g, ipu_move_axis(g, n->in[input], 2, 1), IPU_FLOAT32);
    ipu_value *steps = ipu_sub(g, codes, per_gate(g, n->in[scale + 1]));
    return ipu_mul(g, steps, per_gate(g, n->in[scale]));
}

static ipu_value *convert_lstm(ipu_onnx_node *n) {
    enum {
        SCALES = 8 /* follow the standard's inputs */
    };
    ipu_value *inputs[SCALES];
    memcpy((void *)inputs, (const void *)n->in, sizeof inputs);
    inputs[1] = lstm_weights(n, 1, SCALES);
    inputs[2] = lstm_weights(n, 2, SCALES + 2);
    return ipu_onnx_convert_as(n, "LSTM", SCALES, inputs);
}

static ipu_value *convert_standard(ipu_onnx_node *n) {
    return ipu_onnx_convert_as(n, n->proto->op_type, 3, n->in);
}

#define UNARY(op_type, attributes)                                                                           \
    { IPU_MICROSOFT("QLinear" op_type), convert_unary, 4, 5, attributes, .optional_inputs = IPU_ONNX_BIT(2) }
#define BINARY(op_type, code)                                                                                \
    {                                                                                                        \
        IPU_MICROSOFT("QLinear" op_type), convert_binary, 7, 8,                                              \
            .opcode = (code), .optional_inputs = IPU_ONNX_BIT(2) | IPU_ONNX_BIT(5)                           \
    }

const ipu_onnx_converter ipu_onnx_runtime_quantized[] = {
    {IPU_MICROSOFT("DequantizeLinear"), convert_standard, 2, 3, .attributes = "axis"},
    {IPU_MICROSOFT("DynamicQuantizeLSTM"), convert_lstm, 3, 12,
     .attributes = "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
    {IPU_MICROSOFT("DynamicQuantizeMatMul"), convert_dynamic_matmul, 3, 5, .attributes = NULL},
    {IPU_MICROSOFT("MatMulIntegerToFloat"), convert_matmul_to_float, 4, 7, .attributes = NULL},
    {IPU_MICROSOFT("QGemm"), convert_gemm, 6, 9, .attributes = "alpha transA transB"},
    {IPU_MICROSOFT("QLinearConcat"), convert_concat, 5, IPU_ANY_COUNT, .attributes = "axis"},
    {IPU_MICROSOFT("QLinearWhere"), convert_where, 9, 9, .attributes = NULL},
    {IPU_MICROSOFT("QuantizeLinear"), convert_standard, 2, 3, .attributes = "axis"},
    BINARY("Add", IPU_ADD),
    BINARY("Mul", IPU_MUL),
    UNARY("AveragePool", IPU_ONNX_WINDOW_ATTRIBUTES "ceil_mode channels_last count_include_pad"),
    UNARY("GlobalAveragePool", "channels_last"),
    UNARY("LeakyRelu", "alpha"),
    UNARY("Sigmoid", NULL),
    UNARY("Softmax", "axis opset"),
    {0},
};
