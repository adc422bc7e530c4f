/* Arithmetic, comparisons, logic, activations and casts. */
#include "engine/onnx/convert.h"

#include <math.h>

enum {
    NUMPY_BROADCAST_OPSET = 7
};

static ipu_value *convert_unary(ipu_onnx_node *n) {
    return ipu_unary(n->g, n->converter->opcode, n->in[0]);
}

/* For a composite whose attributes are floats with ONNX's names and defaults. */
static ipu_value *convert_composite(ipu_onnx_node *n) {
    ipu_attr *attrs = ipu_onnx_alloc(n, n->attribute_count, sizeof *attrs);
    size_t count = 0;
    for (size_t i = 0; attrs && i < n->attribute_count; i++) {
        const char *name = n->attributes[i]->name;
        if (ipu_onnx_find_word(n->converter->attributes, name) >= 0)
            attrs[count++] = (ipu_attr)IPU_REAL(name, ipu_onnx_real(n, name, 0));
    }
    return ipu_emit(n->g, n->converter->op, 1, n->in, count, attrs);
}

/* Gives the second input trailing axes, so that its own start at `axis` of the first. */
static ipu_value *align_at(const ipu_onnx_node *n, int axis) {
    static const int64_t ones[IPU_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    ipu_value *b = n->in[1];
    int trailing = n->in[0]->type.rank - axis - b->type.rank;
    if (trailing < 0)
        return ipu_onnx_invalid(n, "%s does not fit %s from axis %d", ipu_type_label(&b->type).chars,
                                ipu_type_label(&n->in[0]->type).chars, axis);
    return ipu_regroup(n->g, b, b->type.rank, 0, (size_t)trailing, ones);
}

/* Old opsets broadcast only on request, and may say where. */
static ipu_value *second_operand(const ipu_onnx_node *n) {
    if (!ipu_onnx_int(n, "broadcast", 0) || !ipu_onnx_find_attribute(n, "axis"))
        return n->in[1];
    return align_at(n, ipu_onnx_axis(n, n->in[0]->type.rank, 0));
}

static ipu_value *convert_binary(ipu_onnx_node *n) {
    if (ipu_onnx_is_mixed_product(n))
        return ipu_cast(n->g, ipu_mul(n->g, ipu_widen(n->g, n->in[0]), ipu_widen(n->g, second_operand(n))),
                        IPU_FLOAT16);
    return ipu_binary(n->g, n->converter->opcode, n->in[0], second_operand(n));
}

static ipu_value *convert_swapped(ipu_onnx_node *n) {
    return ipu_binary(n->g, n->converter->opcode, second_operand(n), n->in[0]);
}

static ipu_value *fold_inputs(const ipu_onnx_node *n) {
    ipu_value *y = ipu_widen(n->g, n->in[0]);
    for (size_t i = 1; i < n->input_count && ipu_succeeds(n->g, ipu_expect_same_dtype(n->in[i], n->in[0]));
         i++)
        y = ipu_binary(n->g, n->converter->opcode, y, ipu_widen(n->g, n->in[i]));
    return y;
}

static ipu_value *convert_variadic(ipu_onnx_node *n) {
    return ipu_cast(n->g, fold_inputs(n), n->in[0]->type.dtype);
}

static ipu_value *convert_mean(ipu_onnx_node *n) {
    return ipu_cast(n->g, ipu_with_scalar(n->g, IPU_DIV, fold_inputs(n), (double)n->input_count),
                    n->in[0]->type.dtype);
}

static ipu_value *convert_pow(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    ipu_dtype base = n->in[0]->type.dtype;
    ipu_dtype exponent = n->in[1]->type.dtype;
    ipu_dtype common =
        base != exponent && (ipu_dtype_is_float(base) || ipu_dtype_is_float(exponent)) ? IPU_FLOAT32 : base;
    return ipu_cast(
        g, ipu_binary(g, IPU_POW, ipu_cast(g, n->in[0], common), ipu_cast(g, second_operand(n), common)),
        base);
}

static ipu_value *convert_mod(ipu_onnx_node *n) {
    if (ipu_onnx_int(n, "fmod", 0))
        return ipu_binary(n->g, IPU_FMOD, n->in[0], n->in[1]);
    return ipu_emit(n->g, &ipu_op_mod, 2, n->in, IPU_NO_ATTRS);
}

static ipu_value *convert_bit_shift(ipu_onnx_node *n) {
    if (!ipu_onnx_find_attribute(n, "direction"))
        return ipu_onnx_invalid(n, "attribute 'direction' is missing");
    bool is_right = ipu_onnx_choice(n, "direction", "LEFT RIGHT");
    return ipu_binary(n->g, is_right ? IPU_SHIFT_RIGHT : IPU_SHIFT_LEFT, n->in[0], n->in[1]);
}

static ipu_value *convert_where(ipu_onnx_node *n) {
    return ipu_where(n->g, n->in[0], n->in[1], n->in[2]);
}

static ipu_value *convert_is_inf(ipu_onnx_node *n) {
    bool negative = ipu_onnx_int(n, "detect_negative", 1);
    bool positive = ipu_onnx_int(n, "detect_positive", 1);
    if ((negative && positive) || !ipu_succeeds(n->g, ipu_expect_float(n->in[0])))
        return ipu_emit(n->g, &ipu_op_is_inf, 1, n->in, IPU_NO_ATTRS);
    return ipu_with_scalar(n->g, IPU_EQUAL, n->in[0], negative ? -INFINITY : positive ? INFINITY : NAN);
}

/* NULL if there is none. */
static ipu_value *clip_bound(const ipu_onnx_node *n, const char *name, size_t input) {
    if (n->in[input] && n->scope->importer->is_forward) /* PopART takes any type */
        return ipu_cast(n->g, ipu_onnx_scalar_input(n, input), n->in[0]->type.dtype);
    if (n->in[input])
        return ipu_onnx_scalar_input(n, input);
    return ipu_onnx_find_attribute(n, name) ? ipu_scalar(n->g, n->in[0], ipu_onnx_real(n, name, 0)) : NULL;
}

static ipu_value *convert_clip(ipu_onnx_node *n) {
    ipu_value *low = clip_bound(n, "min", 1);
    ipu_value *high = clip_bound(n, "max", 2);
    if (low && high)
        return ipu_emit(n->g, &ipu_op_clip, IPU_INPUTS(n->in[0], low, high), IPU_NO_ATTRS);
    if (low || high)
        return ipu_binary(n->g, low ? IPU_MAXIMUM : IPU_MINIMUM, n->in[0], low ? low : high);
    return n->in[0];
}

static ipu_value *convert_prelu(ipu_onnx_node *n) {
    bool is_per_channel =
        n->opset < NUMPY_BROADCAST_OPSET && n->in[1]->type.rank == 1 && n->in[0]->type.rank > 1;
    return ipu_emit(n->g, &ipu_op_prelu, IPU_INPUTS(n->in[0], is_per_channel ? align_at(n, 1) : n->in[1]),
                    IPU_NO_ATTRS);
}

static ipu_value *gelu_of(const ipu_onnx_node *n, ipu_value *x) {
    int approximate = ipu_onnx_choice(n, "approximate", "none tanh");
    return ipu_emit(n->g, &ipu_op_gelu, IPU_INPUTS(x), IPU_ATTRS(IPU_INT("approximate", approximate)));
}

static ipu_value *convert_gelu(ipu_onnx_node *n) {
    return gelu_of(n, n->in[0]);
}

static ipu_value *convert_geglu(ipu_onnx_node *n) {
    ipu_value *gate = gelu_of(n, ipu_widen(n->g, n->in[0]));
    return ipu_cast(n->g, ipu_mul(n->g, gate, ipu_widen(n->g, n->in[1])), n->in[0]->type.dtype);
}

static ipu_value *convert_swiglu(ipu_onnx_node *n) {
    return ipu_mul(n->g, convert_composite(n), n->in[1]);
}

/* `saturate` and `round_mode` concern only float8 types, which are refused. */
static ipu_value *cast_to(ipu_onnx_node *n, ipu_dtype dtype) {
    if (dtype == n->inputs[0].dtype)
        n->outputs[0].is_clamped = n->inputs[0].is_clamped;
    else
        ipu_onnx_expect_exact(n->scope, &n->inputs[0]);
    n->outputs[0].dtype = dtype;
    return ipu_cast(n->g, n->in[0], ipu_dtype_narrowed(dtype));
}

static ipu_value *convert_cast(ipu_onnx_node *n) {
    ipu_onnx_required_int(n, "to");
    return cast_to(n, ipu_onnx_dtype_attribute(n, "to", IPU_FLOAT32));
}

static ipu_value *convert_cast_like(ipu_onnx_node *n) {
    return cast_to(n, n->inputs[1].dtype);
}

static ipu_value *convert_identity(ipu_onnx_node *n) {
    if (n->inputs[0].items)
        n->outputs[0] = n->inputs[0];
    return n->in[0];
}

#define UNARY(op_type, code)                                                                                 \
    { op_type, convert_unary, 1, 1, .opcode = (code) }
#define BINARY(op_type, code)                                                                                \
    { op_type, convert_binary, 2, 2, "broadcast axis", .opcode = (code) }
#define COMPARISON(op_type, convert, code)                                                                   \
    { op_type, convert, 2, 2, "broadcast axis", .opcode = (code), .bound_inputs = IPU_ONNX_ALL_INPUTS }
#define COMPOSITE(op_type, name, attributes)                                                                 \
    { op_type, convert_composite, 1, 1, attributes, .op = &ipu_op_##name }

const ipu_onnx_converter ipu_onnx_elementwise[] = {
    UNARY("Abs", IPU_ABS),
    UNARY("Acos", IPU_ACOS),
    UNARY("Asin", IPU_ASIN),
    UNARY("Atan", IPU_ATAN),
    UNARY("BitwiseNot", IPU_NOT),
    UNARY("Ceil", IPU_CEIL),
    UNARY("Cos", IPU_COS),
    UNARY("Erf", IPU_ERF),
    UNARY("Exp", IPU_EXP),
    UNARY("Expm1", IPU_EXPM1),
    UNARY("Floor", IPU_FLOOR),
    UNARY("Log", IPU_LOG),
    UNARY("Log1p", IPU_LOG1P),
    UNARY("Neg", IPU_NEG),
    UNARY("Not", IPU_NOT),
    UNARY("Round", IPU_ROUND),
    UNARY("Sigmoid", IPU_SIGMOID),
    UNARY("Sign", IPU_SIGN),
    UNARY("Sin", IPU_SIN),
    UNARY("Sqrt", IPU_SQRT),
    UNARY("Tan", IPU_TAN),
    UNARY("Tanh", IPU_TANH),
    BINARY("Add", IPU_ADD),
    BINARY("And", IPU_AND),
    BINARY("BitwiseAnd", IPU_AND),
    BINARY("BitwiseOr", IPU_OR),
    BINARY("BitwiseXor", IPU_XOR),
    BINARY("Div", IPU_DIV),
    BINARY("Mul", IPU_MUL),
    BINARY("Or", IPU_OR),
    BINARY("Sub", IPU_SUB),
    BINARY("Xor", IPU_XOR),
    COMPARISON("Equal", convert_binary, IPU_EQUAL),
    COMPARISON("Greater", convert_swapped, IPU_LESS),
    COMPARISON("GreaterOrEqual", convert_swapped, IPU_LESS_EQUAL),
    COMPARISON("Less", convert_binary, IPU_LESS),
    COMPARISON("LessOrEqual", convert_binary, IPU_LESS_EQUAL),
    COMPOSITE("Acosh", acosh, NULL),
    COMPOSITE("Asinh", asinh, NULL),
    COMPOSITE("Atanh", atanh, NULL),
    COMPOSITE("Celu", celu, "alpha"),
    COMPOSITE("Cosh", cosh, NULL),
    COMPOSITE("Elu", elu, "alpha"),
    COMPOSITE("HardSigmoid", hard_sigmoid, "alpha beta"),
    COMPOSITE("HardSwish", hard_swish, NULL),
    COMPOSITE("IsNaN", is_nan, NULL),
    COMPOSITE("LeakyRelu", leaky_relu, "alpha"),
    COMPOSITE("Mish", mish, NULL),
    COMPOSITE("Reciprocal", reciprocal, NULL),
    COMPOSITE("Relu", relu, NULL),
    COMPOSITE("Selu", selu, "alpha gamma"),
    COMPOSITE("Shrink", shrink, "bias lambd"),
    COMPOSITE("Sinh", sinh, NULL),
    COMPOSITE("Softplus", softplus, NULL),
    COMPOSITE("Softsign", softsign, NULL),
    COMPOSITE("Swish", swish, "alpha"),
    COMPOSITE("ThresholdedRelu", thresholded_relu, "alpha"),
    {"BitShift", convert_bit_shift, 2, 2, .attributes = "direction"},
    {"Cast", convert_cast, 1, 1, "to saturate round_mode", .bound_inputs = IPU_ONNX_BIT(0)},
    {"CastLike", convert_cast_like, 2, 2, "saturate round_mode", .bound_inputs = IPU_ONNX_BIT(0),
     .type_inputs = IPU_ONNX_BIT(1)},
    {"Clip", convert_clip, 1, 3, "min max", .bound_inputs = IPU_ONNX_BIT(1) | IPU_ONNX_BIT(2),
     .untrained_inputs = IPU_ONNX_BIT(1) | IPU_ONNX_BIT(2)},
    {"GeGLU", convert_geglu, 2, 2, .attributes = "approximate"},
    {"Gelu", convert_gelu, 1, 1, .attributes = "approximate"},
    {"Identity", convert_identity, 1, 1, .moved_inputs = IPU_ONNX_BIT(0), .sequence_inputs = IPU_ONNX_BIT(0)},
    {"IsInf", convert_is_inf, 1, 1, .attributes = "detect_negative detect_positive"},
    {"Max", convert_variadic, 1, IPU_ANY_COUNT, .opcode = IPU_MAXIMUM, .moved_inputs = IPU_ONNX_ALL_INPUTS},
    {"Mean", convert_mean, 1, IPU_ANY_COUNT, .opcode = IPU_ADD},
    {"Min", convert_variadic, 1, IPU_ANY_COUNT, .opcode = IPU_MINIMUM, .moved_inputs = IPU_ONNX_ALL_INPUTS},
    {"Mod", convert_mod, 2, 2, .attributes = "fmod"},
    {"PRelu", convert_prelu, 2, 2, .attributes = NULL},
    {"Pow", convert_pow, 2, 2, .attributes = "broadcast axis"},
    {"Sum", convert_variadic, 1, IPU_ANY_COUNT, .opcode = IPU_ADD},
    {"SwiGLU", convert_swiglu, 2, 2, "alpha", .op = &ipu_op_swish},
    {"Where", convert_where, 3, 3, .moved_inputs = IPU_ONNX_ALL_INPUTS},
    {0},
};
