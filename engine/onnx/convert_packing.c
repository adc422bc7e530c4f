/* Ops on the bits of words. Small codes are packed with their lowest bits first. */
#include "base/arithmetic.h"
#include "engine/onnx/convert.h"

#include <math.h>

enum {
    MOST_BITS = 32
};

/* `digits` codes in base `radix` make a number of `bits` bits. */
typedef struct grouping {
    int64_t radix, digits, bits;
} grouping;

static bool read_grouping(const ipu_onnx_node *n, grouping *out) {
    int64_t bits = ipu_onnx_int(n, "bits", 0);
    *out = (grouping){ipu_onnx_int(n, "radix", 0), ipu_onnx_int(n, "group_size", 0), 0};
    if (bits >= 1 && bits <= 8 && !out->radix && !out->digits)
        *out = (grouping){1 << bits, 1, 0};
    else if (bits || out->radix < 2 || out->radix > 256 || out->digits < 1)
        return ipu_onnx_invalid(
            n, "it needs either 'bits' from 1 to 8, or 'radix' from 2 to 256 and 'group_size'");
    double numbers = pow((double)out->radix, (double)out->digits);
    if (numbers > ldexp(1, MOST_BITS))
        return ipu_onnx_unsupported(n, "a group needs integers of more than 32 bits, which an IPU lacks");
    while (ldexp(1, (int)out->bits) < numbers)
        out->bits++;
    return true;
}

static ipu_value *powers(ipu_graph *g, int64_t radix, int64_t count) {
    uint32_t values[MOST_BITS] = {1};
    for (int64_t i = 1; i < count; i++)
        values[i] = values[i - 1] * (uint32_t)radix;
    return ipu_constant(g, IPU_UINT32, 1, &count, values);
}

/* Each uint32 along the last axis becomes `digits` digits. */
static ipu_value *to_digits(ipu_graph *g, ipu_value *x, int64_t radix, int64_t digits) {
    if (!x)
        return NULL;
    int last = x->type.rank - 1;
    ipu_value *y = ipu_div(g, ipu_regroup(g, x, last + 1, 0, IPU_DIMS(1)), powers(g, radix, digits));
    return ipu_regroup(g, ipu_with_scalar(g, IPU_FMOD, y, (double)radix), last, 2,
                       IPU_DIMS(x->type.dims[last] * digits));
}

/* The reverse, for `count` numbers. Digits that are missing are 0, and spare ones are dropped. */
static ipu_value *from_digits(ipu_graph *g, ipu_value *x, int64_t radix, int64_t digits, int64_t count) {
    if (!x)
        return NULL;
    int last = x->type.rank - 1;
    x = ipu_regroup(g, ipu_pad_axis(g, x, last, 0, count * digits - x->type.dims[last], 0), last, 1,
                    IPU_DIMS(count, digits));
    return ipu_emit(g, &ipu_op_reduce_sum, IPU_INPUTS(ipu_mul(g, x, powers(g, radix, digits))),
                    IPU_ATTRS(IPU_INT("axes", -1)));
}

static int64_t word_bits(const ipu_onnx_node *n, ipu_dtype dtype) {
    if (dtype != IPU_UINT8 && dtype != IPU_UINT32)
        ipu_onnx_invalid(n, "its words are %s, but must be uint8 or uint32", ipu_dtype_name(dtype));
    return dtype == IPU_UINT8 ? 8 : MOST_BITS;
}

static ipu_value *convert_pack(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    const ipu_type *type = &n->in[0]->type;
    int axis = ipu_onnx_axis(n, type->rank, -1);
    ipu_dtype dtype = ipu_onnx_dtype_attribute(n, "output_type", IPU_UINT8);
    int64_t width = word_bits(n, dtype);
    grouping group;
    if (!read_grouping(n, &group) || ipu_onnx_failed(n))
        return NULL;
    int64_t groups = ipu_ceil_div(type->dims[axis], group.digits);
    ipu_value *x = ipu_cast(g, ipu_move_axis(g, n->in[0], axis, type->rank - 1), IPU_UINT32);
    x = to_digits(g, from_digits(g, x, group.radix, group.digits, groups), 2, group.bits);
    x = from_digits(g, x, 2, width, ipu_ceil_div(groups * group.bits, width));
    return ipu_move_axis(g, ipu_cast(g, x, dtype), type->rank - 1, axis);
}

static ipu_value *convert_unpack(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    ipu_type type = n->in[0]->type;
    int axis = ipu_onnx_axis(n, type.rank, -1);
    int64_t width = word_bits(n, type.dtype);
    int64_t count;
    ipu_onnx_fill_ints(n, "count", 1, 1, 0, &count);
    grouping group;
    if (count < 0)
        return ipu_onnx_invalid(n, "'count' cannot be negative");
    if (!read_grouping(n, &group) || ipu_onnx_failed(n))
        return NULL;
    int64_t groups = ipu_ceil_div(count, group.digits);
    type.dims[axis] = ipu_ceil_div(groups * group.bits, width);
    if (!ipu_onnx_expect_shape(n, 0, type.rank, type.dims))
        return NULL;
    ipu_value *x = ipu_cast(g, ipu_move_axis(g, n->in[0], axis, type.rank - 1), IPU_UINT32);
    x = to_digits(g, from_digits(g, to_digits(g, x, 2, width), 2, group.bits, groups), group.radix,
                  group.digits);
    return ipu_move_axis(g, ipu_cast(g, ipu_slice(g, x, type.rank - 1, 0, count, 1), IPU_UINT8),
                         type.rank - 1, axis);
}

static ipu_value *convert_bit_cast(ipu_onnx_node *n) {
    ipu_dtype from = n->inputs[0].dtype;
    ipu_onnx_required_int(n, "to");
    ipu_dtype to = ipu_onnx_dtype_attribute(n, "to", from);
    if (ipu_dtype_bytes(from) != ipu_dtype_bytes(to))
        return ipu_onnx_invalid(n, "%s and %s differ in width", ipu_dtype_name(from), ipu_dtype_name(to));
    if (from == to)
        return n->in[0];
    if (ipu_dtype_narrowed(from) != from)
        return ipu_onnx_unsupported(n, "it needs numbers of more than 32 bits, which an IPU lacks");
    if (from == IPU_FLOAT16 || to == IPU_FLOAT16)
        return ipu_onnx_unsupported(n, "its element type float16 is not supported");
    return from == IPU_FLOAT32 || to == IPU_FLOAT32 ? ipu_reinterpret(n->g, n->in[0], to)
                                                    : ipu_cast(n->g, n->in[0], to);
}

const ipu_onnx_converter ipu_onnx_packing[] = {
    {"BitCast", convert_bit_cast, 1, 1, .attributes = "to"},
    {"Pack", convert_pack, 1, 1, .attributes = "axis bits group_size output_type radix"},
    {"Unpack", convert_unpack, 2, 2, "axis bits group_size radix", .static_inputs = IPU_ONNX_BIT(1)},
    {0},
};
