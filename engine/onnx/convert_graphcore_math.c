/* The ops of the domain ai.graphcore that compute. */
#include "base/arithmetic.h"
#include "engine/onnx/convert.h"
#include "engine/ops/storage.h"

/* For an op without attributes. */
static ipu_value *convert_plainly(ipu_onnx_node *n) {
    return ipu_emit(n->g, n->converter->op, n->input_count, n->in, IPU_NO_ATTRS);
}

static ipu_value *convert_opcode(ipu_onnx_node *n) {
    return ipu_emit(n->g, &ipu_elementwise_ops[n->converter->opcode], n->input_count, n->in, IPU_NO_ATTRS);
}

static ipu_value *convert_xnor(ipu_onnx_node *n) {
    return ipu_unary(n->g, IPU_NOT, ipu_binary(n->g, IPU_XOR, n->in[0], n->in[1]));
}

static ipu_value *convert_gelu(ipu_onnx_node *n) {
    return ipu_emit(n->g, &ipu_op_gelu, 1, n->in, IPU_ATTRS(IPU_INT("approximate", 1)));
}

static ipu_value *scaled(const ipu_onnx_node *n, size_t input, const char *name, size_t factor_input) {
    ipu_value *x = ipu_times(n->g, ipu_widen(n->g, n->in[input]), ipu_onnx_real(n, name, 1));
    if (!x || factor_input >= n->input_count || !n->in[factor_input])
        return x;
    return ipu_mul(n->g, x, ipu_cast(n->g, ipu_onnx_scalar_input(n, factor_input), x->type.dtype));
}

static ipu_value *convert_scale(ipu_onnx_node *n) {
    return ipu_cast(n->g, scaled(n, 0, "scale", IPU_ONNX_NO_INPUT), n->in[0]->type.dtype);
}

static ipu_value *convert_scaled_add(ipu_onnx_node *n) {
    ipu_value *first = scaled(n, 0, "scale0", 2);
    return ipu_cast(n->g, ipu_add(n->g, first, scaled(n, 1, "scale1", 3)), n->in[0]->type.dtype);
}

static ipu_value *convert_increment_mod(ipu_onnx_node *n) {
    return ipu_emit(n->g, &ipu_op_increment_mod, 1, n->in,
                    IPU_ATTRS(IPU_REAL("increment", ipu_onnx_real(n, "increment", 1)),
                              IPU_REAL("modulus", ipu_onnx_real(n, "modulus", 0))));
}

static ipu_value *convert_normalize_image(ipu_onnx_node *n) {
    return ipu_emit(n->g, &ipu_op_normalize_image, 3, n->in,
                    IPU_ATTRS(IPU_REAL("scale", ipu_onnx_real(n, "scale", 1))));
}

/* Reads the channels along `axis` as rows of `columns`, and lists them column by column. */
static ipu_value *deal_channels(ipu_graph *g, ipu_value *x, int axis, int64_t columns) {
    if (!x || columns < 2 || x->type.rank <= axis || x->type.dims[axis] % columns)
        return x;
    int64_t channels = x->type.dims[axis];
    x = ipu_regroup(g, x, axis, 1, IPU_DIMS(channels / columns, columns));
    return ipu_regroup(g, ipu_move_axis(g, x, axis + 1, axis), axis, 2, IPU_DIMS(channels));
}

/* The further outputs are each group's mean and the inverse of its deviation. */
static ipu_value *convert_group_norm(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    const ipu_type *type = &n->in[0]->type;
    int64_t groups = ipu_onnx_required_int(n, "num_groups");
    double epsilon = ipu_onnx_real(n, "epsilon", 1e-5);
    int64_t stride = n->scope->importer->model->has_strided_groups ? groups : 1;
    ipu_value *inputs[3];
    for (size_t i = 0; i < IPU_COUNT(inputs); i++)
        inputs[i] = deal_channels(g, n->in[i], i == 0, stride);
    ipu_value *y = ipu_emit(g, &ipu_op_group_norm, 3, inputs,
                            IPU_ATTRS(IPU_INT("groups", groups), IPU_REAL("epsilon", epsilon)));
    if (y && stride > 1)
        y = deal_channels(g, y, 1, type->dims[1] / stride);
    if (!y || n->output_count == 1)
        return y;
    int64_t rows = type->dims[0] * groups;
    ipu_value *x =
        ipu_widen(g, ipu_reshape(g, inputs[0], IPU_DIMS(rows, ipu_elems_along(type, ~1U) / groups)));
    ipu_value *mean = ipu_mean(g, x, 1U << 1);
    ipu_value *centred = ipu_sub(g, x, mean);
    ipu_value *variance = ipu_plus(g, ipu_mean(g, ipu_mul(g, centred, centred), 1U << 1), epsilon);
    ipu_value *statistics[] = {mean, ipu_inverse(g, ipu_unary(g, IPU_SQRT, variance))};
    for (size_t i = 1; i < n->output_count && i < 3; i++)
        n->outputs[i].value = ipu_reshape(g, ipu_cast(g, statistics[i - 1], type->dtype), 1, &rows);
    return y;
}

void ipu_onnx_set_strided_groups(ipu_onnx *model, bool are_strided) {
    model->has_strided_groups = are_strided;
}

static ipu_value *convert_median(ipu_onnx_node *n) {
    int rank = n->in[0]->type.rank;
    ipu_onnx_axes axes = ipu_onnx_resolve_axes(n, ipu_onnx_read_ints(n, "axes", IPU_ONNX_NO_INPUT), rank);
    if (!ipu_onnx_find_attribute(n, "axes"))
        axes = ipu_onnx_axis_range(0, rank);
    return ipu_onnx_with_indices(
        n, &ipu_op_reduce_median, 1, IPU_INT32,
        IPU_ATTRS(IPU_ONNX_AXES_ATTR(axes), IPU_INT("keepdims", ipu_onnx_int(n, "keepdims", 1))));
}

/* Every sort here is stable. */
static ipu_value *convert_sort(ipu_onnx_node *n) {
    return ipu_onnx_with_indices(n, &ipu_op_top_k, 1, IPU_INT32,
                                 IPU_ATTRS(IPU_INT("axis", ipu_onnx_int(n, "axis", -1)),
                                           IPU_INT("smallest", !ipu_onnx_int(n, "descending", 0))));
}

static ipu_value *convert_bucketize(ipu_onnx_node *n) {
    n->outputs[0].dtype = IPU_INT32;
    return ipu_emit(n->g, &ipu_op_bucketize, 2, n->in,
                    IPU_ATTRS(IPU_INT("right", ipu_onnx_int(n, "right", 0))));
}

static ipu_value *convert_histogram(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    const ipu_pb_attribute *given = ipu_onnx_attribute(n, "levels", IPU_ONNX_KIND(FLOATS));
    if (!given)
        return ipu_onnx_invalid(n, "attribute 'levels' is missing");
    ipu_value *levels =
        ipu_constant_borrowed(g, &(ipu_type){IPU_FLOAT32, 1, {(int64_t)given->n_floats}}, given->floats);
    ipu_value *x = ipu_cast(g, n->in[0], IPU_FLOAT32);
    if (ipu_onnx_int(n, "absoluteOfInput", 0))
        x = ipu_unary(g, IPU_ABS, x);
    return ipu_emit(g, &ipu_op_histogram, IPU_INPUTS(x, levels), IPU_NO_ATTRS);
}

static ipu_value *convert_spline_basis(ipu_onnx_node *n) {
    return ipu_onnx_with_indices(n, &ipu_op_spline_basis, 3, IPU_INT32,
                                 IPU_ATTRS(IPU_INT("degree", ipu_onnx_required_int(n, "degree"))));
}

#define PLAIN(op_type, name, inputs)                                                                         \
    { IPU_GRAPHCORE(op_type), convert_plainly, inputs, inputs, .op = &ipu_op_##name }
#define OPCODE(op_type, code, inputs)                                                                        \
    { IPU_GRAPHCORE(op_type), convert_opcode, inputs, inputs, .opcode = (code) }

const ipu_onnx_converter ipu_onnx_graphcore_math[] = {
    OPCODE("BitwiseAnd", IPU_AND, 2),
    OPCODE("BitwiseNot", IPU_NOT, 1),
    OPCODE("BitwiseOr", IPU_OR, 2),
    OPCODE("BitwiseXor", IPU_XOR, 2),
    OPCODE("Expm1", IPU_EXPM1, 1),
    OPCODE("Fmod", IPU_FMOD, 2),
    OPCODE("Log1p", IPU_LOG1P, 1),
    OPCODE("NearbyInt", IPU_ROUND, 1),
    PLAIN("Atan2", atan2, 2),
    PLAIN("Detach", detach, 1),
    PLAIN("GeluErf", gelu, 1),
    PLAIN("Nop", identity, 1),
    PLAIN("Remainder", mod, 2),
    PLAIN("Round", round_away, 1),
    PLAIN("SplineWeighting", spline_weighting, 4),
    PLAIN("Swish", swish, 1),
    {IPU_GRAPHCORE("BitwiseXnor"), convert_xnor, 2, 2, .attributes = NULL},
    {IPU_GRAPHCORE("Bucketize"), convert_bucketize, 2, 2, .attributes = "right"},
    {IPU_GRAPHCORE("Gelu"), convert_gelu, 1, 1, .attributes = NULL},
    {IPU_GRAPHCORE("GroupNormalization"), convert_group_norm, 3, 3, .attributes = "epsilon num_groups"},
    {IPU_GRAPHCORE("Histogram"), convert_histogram, 1, 1, .attributes = "absoluteOfInput levels"},
    {IPU_GRAPHCORE("IncrementMod"), convert_increment_mod, 1, 1, .attributes = "increment modulus"},
    {IPU_GRAPHCORE("MultiConv"), ipu_onnx_convert_multiconv, 2, 3 * IPU_ONNX_MAX_CONVOLUTIONS,
     .attributes =
         "cycleBackOff dilations inDilations numConvs outPads pads perConvReservedTiles planType strides"},
    {IPU_GRAPHCORE("NormalizeImage"), convert_normalize_image, 3, 3, .attributes = "scale"},
    {IPU_GRAPHCORE("ReduceMedian"), convert_median, 1, 1, .attributes = "axes keepdims"},
    {IPU_GRAPHCORE("Scale"), convert_scale, 1, 1, .attributes = "scale"},
    {IPU_GRAPHCORE("ScaledAdd"), convert_scaled_add, 2, 4, .attributes = "scale0 scale1"},
    {IPU_GRAPHCORE("Sort"), convert_sort, 1, 1, .attributes = "axis descending stable"},
    {IPU_GRAPHCORE("SplineBasis"), convert_spline_basis, 3, 3, .attributes = "degree"},
    {0},
};
