/* What the vendor's PopART would not import, though we do. */
#include "engine/onnx/convert.h"

#include <ipusim/edit.h>
#include <string.h>

enum {
    NEWEST_OPSET = 11
};

static const char supported[] =
    "Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil"
    " Clip Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum DepthToSpace Div Dropout Elu"
    " Equal Erf Exp Expand Flatten Floor GRU Gather Gemm GlobalAveragePool GlobalMaxPool Greater HardSigmoid"
    " Identity If InstanceNormalization IsInf IsNaN LRN LSTM LeakyRelu Less Log LogSoftmax Loop MatMul Max"
    " MaxPool Mean Min Mod Mul Neg Not OneHot Or PRelu Pad Pow RNN RandomNormal RandomNormalLike"
    " RandomUniform RandomUniformLike Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax"
    " ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize RoiAlign Round Scan"
    " Scatter ScatterElements Selu Shape Shrink Sigmoid Sign Sin Sinh Slice Softmax Softplus Softsign"
    " SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh ThresholdedRelu Tile TopK Transpose Unsqueeze"
    " Upsample Where";
static const char without_bytes[] = "Add Conv Div Gemm MatMul Mul Sub";

static bool computes_on_bytes(const ipu_onnx_node *n) {
    const ipu_value *first = n->input_count ? n->in[0] : NULL;
    return first && !first->is_static && (first->type.dtype == IPU_INT8 || first->type.dtype == IPU_UINT8) &&
           ipu_onnx_find_word(without_bytes, n->proto->op_type) >= 0;
}

void ipu_onnx_note_portability(const ipu_onnx_node *n) {
    ipu_module *module = n->g->module;
    if (n->converter && !strcmp(n->proto->domain, IPU_ONNX_RUNTIME_DOMAIN))
        ipu_module_note_unportable(module, "PopART has none of ONNX Runtime's own ops");
    if (!ipu_onnx_is_default_domain(n->proto->domain))
        return;
    if (n->opset > NEWEST_OPSET)
        ipu_module_note_unportable(module, "PopART reads ONNX opsets up to 11: convert the model");
    if (ipu_onnx_find_word(supported, n->proto->op_type) < 0)
        ipu_module_note_unportable(
            module, ipu_arena_format(&n->scope->importer->scratch, "PopART has no %s", n->proto->op_type));
    if (computes_on_bytes(n))
        ipu_module_note_unportable(module, "PopART has no arithmetic on 8-bit integers: cast them first");
}
