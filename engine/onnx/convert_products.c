/* Matrix products and determinants. */
#include "engine/onnx/convert.h"
#include "engine/ops/inner.h"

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

/* Every token meets every group, since a tile's weights cannot depend on data, and then picks its results. */
static ipu_value *convert_grouped_matmul(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    if (!ipu_onnx_expect_shape(n, 0, IPU_DIMS(-1, -1)) ||
        !ipu_onnx_expect_shape(n, 1, IPU_DIMS(-1, -1, -1)) ||
        !ipu_onnx_expect_shape(n, 2, IPU_DIMS(n->in[0]->type.dims[0], -1)))
        return NULL;
    ipu_value *y = ipu_move_axis(g, ipu_matmul(g, n->in[0], gemm_operand(n, 1, "transB")), 0, 1);
    if (y && n->in[3] && ipu_onnx_expect_shape(n, 3, 2, y->type.dims + 1))
        y = ipu_add(g, y, n->in[3]);
    return ipu_emit(g, &ipu_op_gather, IPU_INPUTS(y, n->in[2]),
                    IPU_ATTRS(IPU_INT("axis", 1), IPU_INT("batch_dims", 1)));
}

static ipu_value *sum_where(ipu_graph *g, ipu_value *is_counted, ipu_value *x) {
    return ipu_reduce(g, IPU_REDUCE_SUM, ipu_where(g, is_counted, x, ipu_scalar(g, x, 0)), 1U << 1, 1);
}

/* One column of Gaussian elimination on [matrices, rows, columns]. Rows stay where they are: `is_free`, which
 * is 1 or 0, marks those that have not been a pivot. Returns the pivot, with the sign of moving it up. */
static ipu_value *eliminate(ipu_inner *loop, ipu_value *matrices, ipu_value *is_free) {
    ipu_graph *g = loop->g;
    ipu_value *column = ipu_regroup(g, ipu_gather(g, matrices, loop->pass, 2), 2, 0, IPU_DIMS(1));
    ipu_value *sizes = ipu_where(g, ipu_cast(g, is_free, IPU_BOOL), ipu_unary(g, IPU_ABS, column),
                                 ipu_scalar(g, column, -1));
    ipu_value *chosen =
        ipu_emit(g, &ipu_op_argmax, IPU_INPUTS(sizes), IPU_ATTRS(IPU_INT("axis", 1), IPU_INT("keepdims", 1)));
    ipu_value *rows = ipu_along_axis(g, ipu_iota(g, loop->count), 1, 3);
    ipu_value *is_chosen = ipu_binary(g, IPU_EQUAL, rows, chosen);
    ipu_value *pivot = sum_where(g, is_chosen, column);
    ipu_value *ratios =
        ipu_div(g, column, ipu_where(g, ipu_cast(g, pivot, IPU_BOOL), pivot, ipu_scalar(g, pivot, 1)));
    ipu_loop_set(loop, matrices, ipu_sub(g, matrices, ipu_mul(g, ratios, sum_where(g, is_chosen, matrices))));
    ipu_loop_set(loop, is_free, ipu_where(g, is_chosen, ipu_scalar(g, is_free, 0), is_free));
    ipu_value *is_odd =
        ipu_with_scalar(g, IPU_FMOD, sum_where(g, ipu_binary(g, IPU_LESS, rows, chosen), is_free), 2);
    return ipu_mul(g, pivot, ipu_plus(g, ipu_times(g, is_odd, -2), 1));
}

static ipu_value *convert_determinant(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    const ipu_type *type = &n->in[0]->type;
    int leading = type->rank - 2;
    if (leading < 0 || type->dims[leading] != type->dims[leading + 1] || !ipu_dtype_is_float(type->dtype))
        return ipu_onnx_invalid(n, "its input is %s, but must be square matrices of floats",
                                ipu_type_label(type).chars);
    int64_t count = ipu_elems_along(type, (1U << leading) - 1);
    int64_t size = type->dims[leading];
    ipu_value *y = ipu_filled(g, &(ipu_type){IPU_FLOAT32, 3, {count, 1, 1}}, 1);
    ipu_value *matrices = ipu_reshape(g, ipu_widen(g, n->in[0]), IPU_DIMS(count, size, size));
    ipu_value *is_free = ipu_broadcast(g, y, IPU_DIMS(count, size, 1));
    ipu_inner loop;
    if (size && ipu_loop_begin(&loop, g, n->scope->importer->inner, "elimination", size)) {
        y = ipu_loop_carry(&loop, y);
        matrices = ipu_loop_carry(&loop, matrices);
        ipu_loop_set(&loop, y,
                     ipu_mul(loop.g, y, eliminate(&loop, matrices, ipu_loop_carry(&loop, is_free))));
        ipu_loop_end(&loop);
        y = ipu_loop_final(&loop, y);
    }
    return ipu_reshape(g, ipu_cast(g, y, type->dtype), leading, type->dims);
}

const ipu_onnx_converter ipu_onnx_products[] = {
    {"Det", convert_determinant, 1, 1, .attributes = NULL},
    {"GroupedMatMul", convert_grouped_matmul, 3, 4, .attributes = "transB"},
    {"Einsum", ipu_onnx_convert_einsum, 1, IPU_ANY_COUNT, .attributes = "equation"},
    {"Gemm", convert_gemm, 2, 3, .attributes = "alpha beta broadcast transA transB"},
    {"MatMul", convert_matmul, 2, 2, .attributes = NULL},
    {0},
};
