/* A dense matrix times a sparse one whose pattern is fixed, given in compressed rows. */
#include "base/arithmetic.h"
#include "engine/ops/backward.h"

#include <inttypes.h>

static ipu_status *check_pattern(const ipu_node *n, int64_t depth, int64_t columns) {
    const ipu_attr *starts = ipu_node_attr(n, "starts");
    const ipu_attr *indices = ipu_node_attr(n, "indices");
    int64_t count = n->in[1]->type.dims[0];
    if (!starts || (int64_t)starts->count != depth + 1)
        return ipu_error(IPU_INVALID,
                         "the sparse matrix must have %" PRId64 " rows, and 'starts' one more entry", depth);
    if (!indices || (int64_t)indices->count != count || starts->ints[0] != 0 || starts->ints[depth] != count)
        return ipu_error(IPU_INVALID, "'starts' and 'indices' must describe all the %" PRId64 " values",
                         count);
    for (int64_t row = 0; row < depth; row++)
        if (starts->ints[row] > starts->ints[row + 1])
            return ipu_error(IPU_INVALID, "row %" PRId64 " of the sparse matrix ends before it starts", row);
    for (int64_t i = 0; i < count; i++)
        if (indices->ints[i] < 0 || indices->ints[i] >= columns)
            return ipu_error(IPU_INVALID,
                             "the sparse matrix has %" PRId64 " columns, but a value in column %" PRId64,
                             columns, indices->ints[i]);
    return NULL;
}

static ipu_status *shape(const ipu_node *n, ipu_type *out) {
    IPU_TRY(ipu_expect_float(n->in[0]));
    IPU_TRY(ipu_expect_same_dtype(n->in[1], n->in[0]));
    *out = n->in[0]->type;
    const ipu_type *values = &n->in[1]->type;
    if (out->rank < 1 || values->rank != 1 || values->dims[0] > INT32_MAX ||
        out->dims[out->rank - 1] > INT32_MAX)
        return ipu_error(IPU_INVALID, "cannot multiply %s by a sparse matrix with the values %s",
                         ipu_type_label(out).chars, ipu_type_label(values).chars);
    int64_t columns = ipu_node_int(n, "columns", -1);
    IPU_TRY(check_pattern(n, out->dims[out->rank - 1], columns));
    out->dims[out->rank - 1] = columns;
    return NULL;
}

static int64_t fullest_column(ipu_arena *arena, const ipu_attr *indices, int64_t columns) {
    int32_t *counts = IPU_NEW(arena, int32_t, columns);
    int64_t most = 0;
    for (size_t i = 0; counts && i < indices->count; i++)
        most = ipu_max64(most, ++counts[indices->ints[i]]);
    return most;
}

/* Lists, for each column, the rows that it has a value in, and which of the values those are. */
static bool list_by_column(ipu_graph *g, const ipu_node *n, ipu_value **out_rows, ipu_value **out_picks) {
    ipu_arena *arena = &g->module->arena;
    const ipu_attr *starts = ipu_node_attr(n, "starts");
    const ipu_attr *indices = ipu_node_attr(n, "indices");
    int64_t columns = ipu_node_int(n, "columns", 0), width = fullest_column(arena, indices, columns);
    ipu_type type;
    if (!ipu_succeeds(g, ipu_type_make(IPU_INT32, 2, (const int64_t[]){columns, width}, &type)))
        return false;
    int32_t *rows = IPU_NEW(arena, int32_t, columns * width);
    int32_t *picks = IPU_NEW(arena, int32_t, columns * width);
    int32_t *used = IPU_NEW(arena, int32_t, columns);
    if (arena->failed)
        return false;
    for (int64_t i = 0; i < columns * width; i++)
        rows[i] = -1;
    for (size_t row = 0; row + 1 < starts->count; row++) {
        for (int64_t i = starts->ints[row]; i < starts->ints[row + 1]; i++) {
            int64_t place = indices->ints[i] * width + used[indices->ints[i]]++;
            rows[place] = (int32_t)row;
            picks[place] = (int32_t)i;
        }
    }
    *out_rows = ipu_constant_borrowed(g, &type, rows);
    *out_picks = ipu_constant_borrowed(g, &type, picks);
    return true;
}

static ipu_status *product_shape(const ipu_node *n, ipu_type *out) {
    *out = n->in[0]->type;
    out->dims[1] = n->in[1]->type.dims[0];
    return NULL;
}

static void product_grad(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    const ipu_attr attrs[] = {IPU_INT("axis", 1), IPU_INT("ignore_outside", 1),
                              IPU_INT("mode", IPU_SCATTER_ADD)};
    ipu_value *rows = ipu_recall(b, n->in[1]);
    ipu_value *dy = ipu_regroup(g, b->dy[0], 2, 0, IPU_DIMS(1));
    ipu_value *terms = ipu_mul(g, dy, ipu_recall(b, n->in[2]));
    out_dx[0] =
        ipu_emit(g, &ipu_op_scatter, IPU_INPUTS(ipu_filled(g, &n->in[0]->type, 0), rows, terms), 3, attrs);
    ipu_value *factors = ipu_emit(g, &ipu_op_gather, IPU_INPUTS(ipu_recall(b, n->in[0]), rows), 2, attrs);
    out_dx[2] = ipu_sum_like(g, ipu_mul(g, dy, factors), n->in[2]);
}

const ipu_op ipu_op_sparse_product = {.name = "sparse_product",
                                      .min_inputs = 3,
                                      .max_inputs = 3,
                                      .flags = IPU_OP_PAYLOAD,
                                      .shape = product_shape,
                                      .grad = product_grad};

static ipu_value *expand(ipu_graph *g, const ipu_node *n) {
    const ipu_type *type = &n->in[0]->type;
    ipu_value *rows, *picks;
    if (ipu_type_elems(&n->in[1]->type) == 0)
        return ipu_filled(g, &n->out[0]->type, 0);
    if (!list_by_column(g, n, &rows, &picks))
        return NULL;
    int64_t depth = type->dims[type->rank - 1];
    ipu_value *x = ipu_reshape(g, n->in[0], IPU_DIMS(ipu_type_elems(type) / depth, depth));
    ipu_value *values = ipu_gather(g, n->in[1], picks, 0);
    return ipu_as_result(g, n,
                         ipu_emit(g, &ipu_op_sparse_product, IPU_INPUTS(x, rows, values), IPU_NO_ATTRS));
}

const ipu_op ipu_op_sparse_matmul =
    IPU_COMPOSITE("sparse_matmul", 2, 2, "starts indices columns", shape, expand);
