/* Matrix products. */
#include "engine/onnx/convert.h"

#include <math.h>

static ipu_value *convert_matmul(ipu_onnx_node *n) {
    return ipu_matmul(n->g, n->in[0], n->in[1]);
}

static ipu_value *gemm_operand(const ipu_onnx_node *n, size_t input, const char *transposed) {
    ipu_value *x = n->in[input];
    int rank = x->type.rank;
    return rank >= 2 && ipu_onnx_int(n, transposed, 0) ? ipu_move_axis(n->g, x, rank - 1, rank - 2) : x;
}

static ipu_value *convert_gemm(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    ipu_dtype dtype = n->in[0]->type.dtype;
    double alpha = ipu_onnx_real(n, "alpha", 1);
    double beta = ipu_onnx_real(n, "beta", 1);
    if (n->in[1]->type.rank != 2)
        return ipu_onnx_invalid(n, "B is %s, but must be a matrix", ipu_type_label(&n->in[1]->type).chars);
    if (!ipu_dtype_is_float(dtype) && (alpha != floor(alpha) || beta != floor(beta)))
        return ipu_onnx_unsupported(n, "integers cannot be scaled by a fraction");
    ipu_value *a = gemm_operand(n, 0, "transA");
    ipu_value *product = ipu_matmul(g, a, gemm_operand(n, 1, "transB"));
    ipu_value *y = ipu_times(g, product, alpha);
    if (!n->in[2] || beta == 0)
        return y;
    y = ipu_add(g, y, ipu_times(g, n->in[2], beta));
    if (y && !ipu_type_equal(&y->type, &product->type))
        return ipu_onnx_invalid(n, "C is %s, which does not broadcast to %s",
                                ipu_type_label(&n->in[2]->type).chars, ipu_type_label(&product->type).chars);
    return y;
}

const ipu_onnx_converter ipu_onnx_products[] = {
    {"Einsum", ipu_onnx_convert_einsum, 1, IPU_ANY_COUNT, .attributes = "equation"},
    {"Gemm", convert_gemm, 2, 3, .attributes = "alpha beta broadcast transA transB"},
    {"MatMul", convert_matmul, 2, 2, .attributes = NULL},
    {0},
};
