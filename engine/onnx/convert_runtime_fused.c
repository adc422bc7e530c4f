/* What ONNX Runtime's optimiser leaves in a model. Each is taken apart into the ops that it was made from. */
#include "base/arithmetic.h"
#include "engine/onnx/windows.h"

#include <string.h>

static ipu_value *plus_optional(ipu_graph *g, ipu_value *x, ipu_value *term) {
    return term ? ipu_add(g, x, term) : x;
}

static ipu_value *biased_gelu(const ipu_onnx_node *n, bool is_approximate) {
    ipu_value *x = plus_optional(n->g, n->in[0], n->input_count > 1 ? n->in[1] : NULL);
    return ipu_emit(n->g, &ipu_op_gelu, IPU_INPUTS(x), IPU_ATTRS(IPU_INT("approximate", is_approximate)));
}

static ipu_value *convert_gelu(ipu_onnx_node *n) {
    return biased_gelu(n, false);
}

static ipu_value *convert_fast_gelu(ipu_onnx_node *n) {
    return biased_gelu(n, true);
}

static ipu_value *convert_quick_gelu(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    ipu_value *x = ipu_widen(g, n->in[0]);
    ipu_value *gate = ipu_unary(g, IPU_SIGMOID, ipu_times(g, x, ipu_onnx_real(n, "alpha", 1.702)));
    return ipu_cast(g, ipu_mul(g, x, gate), n->in[0]->type.dtype);
}

static ipu_value *transposed(const ipu_onnx_node *n, size_t input, const char *batch, const char *matrix) {
    ipu_value *x = n->in[input];
    int rank = x->type.rank;
    if (rank > 2 && ipu_onnx_int(n, batch, 0))
        x = ipu_move_axis(n->g, x, 0, rank - 2);
    return rank > 1 && ipu_onnx_int(n, matrix, 0) ? ipu_move_axis(n->g, x, rank - 1, rank - 2) : x;
}

static ipu_value *convert_matmul(ipu_onnx_node *n) {
    ipu_value *left = transposed(n, 0, "transBatchA", "transA");
    ipu_value *product = ipu_matmul(n->g, left, transposed(n, 1, "transBatchB", "transB"));
    return ipu_times(n->g, product, ipu_onnx_real(n, "alpha", 1));
}

/* Its parameters are one list in a convolution, and attributes with a prefix in a Gemm. */
static ipu_value *activate(const ipu_onnx_node *n, ipu_value *x) {
    static const char *const names[] = {"alpha", "beta", "gamma"};
    static const char *const prefixed[] = {"activation_alpha", "activation_beta", "activation_gamma"};
    const ipu_pb_attribute *kind = ipu_onnx_attribute(n, "activation", IPU_ONNX_KIND(STRING));
    if (!kind || !*kind->s)
        return x;
    ipu_onnx_choice(n, "activation",
                    "Clip Elu HardSigmoid HardSwish LeakyRelu Relu Selu Sigmoid Softplus Softsign Tanh "
                    "ThresholdedRelu");
    ipu_onnx_reals list = ipu_onnx_read_reals(n, "activation_params", IPU_ONNX_NO_INPUT);
    if (!strcmp(kind->s, "Clip")) {
        if (list.count != 2)
            return ipu_onnx_invalid(n, "attribute 'activation_params' must hold the two limits of Clip");
        x = ipu_with_scalar(n->g, IPU_MAXIMUM, x, list.items[0]);
        return ipu_with_scalar(n->g, IPU_MINIMUM, x, list.items[1]);
    }
    ipu_pb_attribute parameters[IPU_COUNT(names)];
    const ipu_pb_attribute *attributes[IPU_COUNT(names)];
    ipu_onnx_node activation = *n;
    activation.attributes = attributes;
    activation.attribute_count = 0;
    for (size_t i = 0; i < IPU_COUNT(names); i++) {
        if (i >= list.count && !ipu_onnx_find_attribute(n, prefixed[i]))
            continue;
        double value = i < list.count ? list.items[i] : ipu_onnx_real(n, prefixed[i], 0);
        parameters[i] =
            (ipu_pb_attribute){.name = (char *)names[i], .type = IPU_ONNX_KIND(FLOAT), .f = (float)value};
        attributes[activation.attribute_count++] = &parameters[i];
    }
    return ipu_onnx_convert_as(&activation, kind->s, IPU_INPUTS(x));
}

static ipu_value *convert_gemm(ipu_onnx_node *n) {
    return activate(n, ipu_onnx_convert_as(n, "Gemm", 3, n->in));
}

static ipu_value *convert_conv(ipu_onnx_node *n) {
    return activate(n, plus_optional(n->g, ipu_onnx_convert_as(n, "Conv", 3, n->in), n->in[3]));
}

/* The last input is a bias for the sum. The sum is the fourth output. */
static ipu_value *convert_skip_norm(ipu_onnx_node *n) {
    enum {
        SCALE = 2,
        SUM = 3
    };
    const int bias = n->converter->max_inputs - 1;
    ipu_value *sum = plus_optional(n->g, ipu_add(n->g, n->in[0], n->in[1]), n->in[bias]);
    if (n->output_count > SUM)
        n->outputs[SUM].value = sum;
    ipu_value *inputs[] = {sum, n->in[SCALE], bias > SCALE + 1 ? n->in[SCALE + 1] : NULL};
    return ipu_emit(n->g, n->converter->op, inputs[2] ? 3 : 2, inputs,
                    IPU_ATTRS(IPU_INT("axes", -1), IPU_REAL("epsilon", ipu_onnx_real(n, "epsilon", 1e-12))));
}

static ipu_value *convert_rms_norm(ipu_onnx_node *n) {
    return ipu_onnx_convert_as(n, "RMSNormalization", 2, n->in);
}

const ipu_onnx_converter ipu_onnx_runtime_fused[] = {
    {IPU_MICROSOFT("BiasGelu"), convert_gelu, 2, 2, .attributes = NULL},
    {IPU_MICROSOFT("FastGelu"), convert_fast_gelu, 1, 2, .attributes = NULL},
    {IPU_MICROSOFT("FusedConv"), convert_conv, 2, 4,
     .attributes = IPU_ONNX_WINDOW_ATTRIBUTES "group activation activation_params"},
    {IPU_MICROSOFT("FusedGemm"), convert_gemm, 2, 3,
     .attributes = "alpha beta transA transB activation activation_alpha activation_beta activation_gamma"},
    {IPU_MICROSOFT("FusedMatMul"), convert_matmul, 2, 2,
     .attributes = "alpha transA transB transBatchA transBatchB"},
    {IPU_MICROSOFT("Gelu"), convert_gelu, 1, 1, .attributes = NULL},
    {IPU_MICROSOFT("QuickGelu"), convert_quick_gelu, 1, 1, .attributes = "alpha"},
    {IPU_MICROSOFT("SkipLayerNormalization"), convert_skip_norm, 3, 5, "epsilon", .op = &ipu_op_layer_norm},
    {IPU_MICROSOFT("SkipSimplifiedLayerNormalization"), convert_skip_norm, 3, 4, "epsilon",
     .op = &ipu_op_rms_norm},
    /* ONNX Runtime puts this one in the default domain. */
    {"SimplifiedLayerNormalization", convert_rms_norm, 2, 2, .attributes = "axis epsilon stash_type"},
    {0},
};
