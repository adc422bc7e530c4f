/* Linear quantisation, and the products that work on its integers. Their sums are exact, in int32. */
#include "base/arithmetic.h"
#include "engine/onnx/windows.h"

/* The inputs of QLinearConv and QLinearMatMul. Each operand is followed by its scale and its zero point. */
enum {
    LEFT = 0,
    RIGHT = 3,
    RESULT_SCALE = 6,
    RESULT_ZERO,
    BIAS
};

/* One for the whole of the first input, one for each index of an axis, or one for each block along it. */
static ipu_value *spread_over_input(const ipu_onnx_node *n, size_t input) {
    ipu_graph *g = n->g;
    ipu_type type = n->in[0]->type;
    int64_t block = ipu_onnx_int(n, "block_size", 0);
    if (!n->in[input])
        return NULL;
    if (block <= 0 && ipu_type_elems(&n->in[input]->type) == 1)
        return ipu_onnx_scalar_input(n, input);
    int axis = ipu_onnx_axis(n, type.rank, type.rank > 1);
    int64_t extent = type.dims[axis];
    if (block <= 0)
        return ipu_onnx_expect_shape(n, input, 1, &extent) ? ipu_along_axis(g, n->in[input], axis, type.rank)
                                                           : NULL;
    type.dims[axis] = ipu_ceil_div(extent, block);
    if (!ipu_onnx_expect_shape(n, input, type.rank, type.dims))
        return NULL;
    return ipu_gather(g, n->in[input], ipu_with_scalar(g, IPU_DIV, ipu_iota(g, extent), (double)block), axis);
}

/* `zero_point` may be NULL. The cast saturates. */
static ipu_value *to_codes(ipu_graph *g, ipu_value *steps, ipu_value *zero_point, ipu_dtype dtype) {
    steps = ipu_unary(g, IPU_ROUND, ipu_cast(g, steps, IPU_FLOAT32));
    return ipu_cast(g, zero_point ? ipu_add(g, steps, ipu_cast(g, zero_point, IPU_FLOAT32)) : steps, dtype);
}

static ipu_value *to_steps(ipu_graph *g, ipu_value *codes, ipu_value *zero_point) {
    codes = ipu_cast(g, codes, IPU_INT32);
    return zero_point ? ipu_sub(g, codes, ipu_cast(g, zero_point, IPU_INT32)) : codes;
}

/* These attributes are 0 when they say nothing. */
static ipu_dtype stated_dtype(const ipu_onnx_node *n, const char *name, ipu_dtype otherwise) {
    return ipu_onnx_int(n, name, 0) ? ipu_dtype_narrowed(ipu_onnx_dtype_attribute(n, name, otherwise))
                                    : otherwise;
}

static ipu_value *convert_quantize(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    ipu_dtype dtype = stated_dtype(n, "output_dtype", n->in[2] ? n->in[2]->type.dtype : IPU_UINT8);
    ipu_dtype precision =
        stated_dtype(n, "precision", n->in[1]->type.dtype == IPU_FLOAT16 ? IPU_FLOAT16 : IPU_FLOAT32);
    if (ipu_dtype_is_float(dtype) || !ipu_dtype_is_float(precision))
        return ipu_onnx_invalid(n, "it divides as floats and gives integers, not %s and %s",
                                ipu_dtype_name(precision), ipu_dtype_name(dtype));
    ipu_value *steps =
        ipu_div(g, ipu_cast(g, n->in[0], precision), ipu_cast(g, spread_over_input(n, 1), precision));
    return to_codes(g, steps, spread_over_input(n, 2), dtype);
}

static ipu_value *convert_dequantize(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    if (ipu_dtype_is_float(n->in[0]->type.dtype))
        return ipu_onnx_invalid(n, "its input is %s, but must be integers",
                                ipu_type_label(&n->in[0]->type).chars);
    ipu_value *steps = ipu_cast(g, to_steps(g, n->in[0], spread_over_input(n, 2)), IPU_FLOAT32);
    ipu_value *y = ipu_mul(g, steps, ipu_cast(g, spread_over_input(n, 1), IPU_FLOAT32));
    return ipu_cast(g, y, stated_dtype(n, "output_dtype", n->in[1]->type.dtype));
}

static ipu_value *extreme(ipu_graph *g, const ipu_op *reduction, ipu_opcode with_zero, ipu_value *x) {
    return ipu_with_scalar(g, with_zero, ipu_emit(g, reduction, IPU_INPUTS(x), IPU_NO_ATTRS), 0);
}

ipu_value *ipu_onnx_quantize_dynamically(ipu_graph *g, ipu_value *x, ipu_value **out_scale,
                                         ipu_value **out_zero_point) {
    x = ipu_cast(g, x, IPU_FLOAT32);
    ipu_value *least = extreme(g, &ipu_op_reduce_min, IPU_MINIMUM, x);
    ipu_value *range = ipu_sub(g, extreme(g, &ipu_op_reduce_max, IPU_MAXIMUM, x), least);
    ipu_value *scale = ipu_where(g, ipu_with_scalar(g, IPU_EQUAL, range, 0), ipu_scalar(g, x, 1),
                                 ipu_with_scalar(g, IPU_DIV, range, UINT8_MAX));
    *out_scale = scale;
    *out_zero_point = to_codes(g, ipu_div(g, ipu_unary(g, IPU_NEG, least), scale), NULL, IPU_UINT8);
    return to_codes(g, ipu_div(g, x, scale), *out_zero_point, IPU_UINT8);
}

static ipu_value *convert_dynamic_quantize(ipu_onnx_node *n) {
    ipu_value *scale, *zero_point;
    ipu_value *codes = ipu_onnx_quantize_dynamically(n->g, n->in[0], &scale, &zero_point);
    for (size_t i = 1; i < 3 && i < n->output_count; i++)
        n->outputs[i].value = i == 1 ? scale : zero_point;
    return codes;
}

/* A vector has a value for each index of the axis that lies `axes_after` before the last. */
static ipu_value *aligned(const ipu_onnx_node *n, size_t input, int axes_after) {
    ipu_value *x = n->in[input];
    if (x && ipu_type_elems(&x->type) == 1)
        return ipu_onnx_scalar_input(n, input);
    return x && x->type.rank == 1 ? ipu_along_axis(n->g, x, 0, axes_after + 1) : x;
}

static ipu_value *multiply_steps(ipu_graph *g, ipu_value *left, ipu_value *right) {
    return ipu_emit(g, &ipu_op_matmul, IPU_INPUTS(left, right), IPU_ATTRS(IPU_INT("bytes", 1)));
}

/* Their difference is then from -255 to 255. */
static ipu_value *byte_steps(const ipu_onnx_node *n, ipu_value *codes, ipu_value *zero_point) {
    ipu_dtype dtype = codes->type.dtype;
    if ((dtype != IPU_INT8 && dtype != IPU_UINT8) || (zero_point && zero_point->type.dtype != dtype))
        return ipu_onnx_invalid(n, "%s and its zero point must both be int8, or both uint8",
                                ipu_value_label(codes).chars);
    return to_steps(n->g, codes, zero_point);
}

static ipu_value *integer_matmul(const ipu_onnx_node *n, size_t right, size_t left_zero, size_t right_zero) {
    ipu_value *left = byte_steps(n, n->in[0], aligned(n, left_zero, 1));
    return multiply_steps(n->g, left, byte_steps(n, n->in[right], aligned(n, right_zero, 0)));
}

static ipu_value *integer_conv(const ipu_onnx_node *n, size_t right, size_t left_zero, size_t right_zero) {
    ipu_graph *g = n->g;
    ipu_filter filter;
    ipu_onnx_layout layout;
    if (!ipu_onnx_read_filter(n, n->in[right], &filter) ||
        !ipu_onnx_lay_windows(n, &filter, &n->in[0]->type, NULL, &layout))
        return NULL;
    ipu_value *image = byte_steps(n, n->in[0], n->in[left_zero] ? ipu_onnx_scalar_input(n, left_zero) : NULL);
    ipu_value *weights = byte_steps(n, n->in[right], aligned(n, right_zero, filter.rank + 1));
    return ipu_onnx_weigh_windows(n, &layout, ipu_onnx_unfold(g, &layout, image, 0), weights, multiply_steps);
}

static ipu_value *convert_matmul_integer(ipu_onnx_node *n) {
    return integer_matmul(n, 1, 2, 3);
}

static ipu_value *convert_conv_integer(ipu_onnx_node *n) {
    return integer_conv(n, 1, 2, 3);
}

static ipu_value *requantize(const ipu_onnx_node *n, ipu_value *sums, int axes_after_columns) {
    ipu_graph *g = n->g;
    ipu_value *scale = ipu_mul(g, ipu_widen(g, aligned(n, LEFT + 1, 1)),
                               ipu_widen(g, aligned(n, RIGHT + 1, axes_after_columns)));
    scale = ipu_div(g, scale, ipu_widen(g, aligned(n, RESULT_SCALE, 1)));
    return to_codes(g, ipu_mul(g, ipu_cast(g, sums, IPU_FLOAT32), scale), aligned(n, RESULT_ZERO, 1),
                    n->in[RESULT_ZERO]->type.dtype);
}

static ipu_value *convert_linear_matmul(ipu_onnx_node *n) {
    return requantize(n, integer_matmul(n, RIGHT, LEFT + 2, RIGHT + 2), 0);
}

static ipu_value *convert_linear_conv(ipu_onnx_node *n) {
    ipu_value *sums = ipu_onnx_add_bias(n, n->in[BIAS], integer_conv(n, RIGHT, LEFT + 2, RIGHT + 2));
    return sums ? requantize(n, sums, sums->type.rank - IPU_ONNX_FIRST_SPACE_AXIS) : NULL;
}

const ipu_onnx_converter ipu_onnx_quantized[] = {
    {"ConvInteger", convert_conv_integer, 2, 4, .attributes = IPU_ONNX_WINDOW_ATTRIBUTES "group"},
    {"DequantizeLinear", convert_dequantize, 2, 3, .attributes = "axis block_size output_dtype"},
    {"DynamicQuantizeLinear", convert_dynamic_quantize, 1, 1, .attributes = NULL},
    {"MatMulInteger", convert_matmul_integer, 2, 4, .attributes = NULL},
    {"QLinearConv", convert_linear_conv, 8, 9, .attributes = IPU_ONNX_WINDOW_ATTRIBUTES "group"},
    {"QLinearMatMul", convert_linear_matmul, 8, 8, .attributes = NULL},
    /* `saturate` concerns only float8. */
    {"QuantizeLinear", convert_quantize, 2, 3,
     .attributes = "axis block_size output_dtype precision saturate"},
    {0},
};
