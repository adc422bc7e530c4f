#include "base/arithmetic.h"
#include "engine/ops/backward.h"

/* The operands with the vector cases made matrices, and the batch shape that they broadcast to. */
typedef struct matrices {
    ipu_type a, b, batch;
    int64_t rows, depth, columns;
} matrices;

static ipu_status *read_matrices(const ipu_node *node, matrices *m) {
    const ipu_type *a = &node->in[0]->type;
    const ipu_type *b = &node->in[1]->type;
    *m = (matrices){.a = *a, .b = *b};
    if (a->rank == 1)
        m->a = (ipu_type){a->dtype, 2, {1, a->dims[0]}};
    if (b->rank == 1)
        m->b = (ipu_type){b->dtype, 2, {b->dims[0], 1}};
    if (a->dtype == IPU_BOOL || !a->rank || !b->rank || m->a.dims[m->a.rank - 1] != m->b.dims[m->b.rank - 2])
        return ipu_error(IPU_INVALID, "cannot multiply %s, which is %s, by %s, which is %s",
                         ipu_value_label(node->in[0]).chars, ipu_type_label(a).chars,
                         ipu_value_label(node->in[1]).chars, ipu_type_label(b).chars);
    m->rows = m->a.dims[m->a.rank - 2];
    m->depth = m->a.dims[m->a.rank - 1];
    m->columns = m->b.dims[m->b.rank - 1];
    m->a.rank -= 2;
    m->b.rank -= 2;
    m->batch = m->a;
    return ipu_type_broadcast(&m->batch, &m->b);
}

static ipu_status *shape(const ipu_node *node, ipu_type *out) {
    matrices m;
    IPU_TRY(read_matrices(node, &m));
    IPU_TRY(ipu_check_tuning(node));
    *out = m.batch;
    IPU_TRY(ipu_product_dtype(node, &out->dtype));
    if (node->in[0]->type.rank > 1)
        out->dims[out->rank++] = m.rows;
    if (node->in[1]->type.rank > 1)
        out->dims[out->rank++] = m.columns;
    return NULL;
}

static ipu_value *with_batch(ipu_graph *g, ipu_value *x, const ipu_type *batch, size_t count,
                             const int64_t *last) {
    int64_t dims[IPU_MAX_AXES];
    int rank = 0;
    for (; rank < batch->rank; rank++)
        dims[rank] = batch->dims[rank];
    for (size_t i = 0; i < count; i++)
        dims[rank++] = last[i];
    return ipu_reshape(g, x, rank, dims);
}

/* The matrix units take only floats. */
static ipu_value *sum_of_products(ipu_graph *g, const ipu_node *node, const matrices *m) {
    ipu_value *a = with_batch(g, node->in[0], &m->a, IPU_LIST(int64_t, m->rows, m->depth, 1));
    ipu_value *b = with_batch(g, node->in[1], &m->b, IPU_LIST(int64_t, 1, m->depth, m->columns));
    return ipu_reduce(g, IPU_REDUCE_SUM, ipu_mul(g, a, b), 1U << (m->batch.rank + 1), 1);
}

/* Integers from -255 to 255 can use them all the same: float32 is exact for the sum of 256 such products. */
static ipu_value *product_of_bytes(ipu_graph *g, const ipu_node *node, const matrices *m) {
    const int64_t exact_terms = 256;
    int64_t parts = ipu_ceil_div(m->depth, exact_terms);
    int64_t terms = ipu_ceil_div(m->depth, parts);
    int64_t padding = parts * terms - m->depth;
    ipu_value *a = with_batch(g, node->in[0], &m->a, IPU_DIMS(m->rows, m->depth));
    ipu_value *b = with_batch(g, node->in[1], &m->b, IPU_DIMS(m->depth, m->columns));
    a = ipu_pad_axis(g, ipu_cast(g, a, IPU_FLOAT32), m->a.rank + 1, 0, padding, 0);
    b = ipu_pad_axis(g, ipu_cast(g, b, IPU_FLOAT32), m->b.rank, 0, padding, 0);
    a = ipu_move_axis(g, with_batch(g, a, &m->a, IPU_DIMS(m->rows, parts, terms)), m->a.rank + 1, m->a.rank);
    b = with_batch(g, b, &m->b, IPU_DIMS(parts, terms, m->columns));
    ipu_value *sums = ipu_emit(g, &ipu_op_matmul, IPU_INPUTS(a, b), node->attr_count, node->attrs);
    sums = ipu_cast(g, sums, IPU_INT32);
    return parts > 1 ? ipu_reduce(g, IPU_REDUCE_SUM, sums, 1U << m->batch.rank, 1) : sums;
}

static ipu_value *integer_product(ipu_graph *g, const ipu_node *node, const matrices *m) {
    bool has_bytes = ipu_node_int(node, "bytes", 0) && node->out[0]->type.dtype == IPU_INT32;
    return has_bytes && m->depth && m->batch.rank + 3 <= IPU_MAX_RANK ? product_of_bytes(g, node, m)
                                                                      : sum_of_products(g, node, m);
}

/* A batch axis along which b varies is a group. The others only add rows, which share b. */
static ipu_value *product(ipu_graph *g, const ipu_node *node, const matrices *m) {
    int rank = m->batch.rank;
    int missing = rank - m->b.rank;
    ipu_type groups = {0};
    int64_t perm[IPU_MAX_RANK];
    int64_t back[IPU_MAX_RANK];
    int placed = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (int a = 0; a < rank + 2; a++) {
            bool is_group = a >= missing && a < rank && m->b.dims[a - missing] != 1;
            if (is_group != (pass == 0))
                continue;
            if (is_group)
                groups.dims[groups.rank++] = m->batch.dims[a];
            back[a] = placed;
            perm[placed++] = a;
        }
    }
    ipu_type full = m->batch;
    full.dims[full.rank++] = m->rows;
    full.dims[full.rank++] = m->depth;
    ipu_value *left = ipu_transpose(g, ipu_broadcast(g, node->in[0], full.rank, full.dims), perm);
    ipu_value *right = with_batch(g, node->in[1], &groups, IPU_LIST(int64_t, m->depth, m->columns));
    return ipu_transpose(g, ipu_product(g, node, left, right, groups.rank, &(ipu_filter){0}), back);
}

static ipu_value *expand(ipu_graph *g, const ipu_node *node) {
    matrices m;
    ipu_status *status = read_matrices(node, &m);
    if (status)
        return ipu_module_fail(g->module, status);
    const ipu_type *type = &node->out[0]->type;
    ipu_value *result = ipu_dtype_is_float(type->dtype) ? product(g, node, &m) : integer_product(g, node, &m);
    return ipu_reshape(g, result, type->rank, type->dims);
}

const ipu_op ipu_op_matmul = {.name = "matmul",
                              .min_inputs = 2,
                              .max_inputs = 3,
                              .attrs = IPU_TUNING_ATTRS " bytes",
                              .shape = shape,
                              .expand = expand,
                              .grad = ipu_matmul_gradient};

ipu_value *ipu_matmul(ipu_graph *g, ipu_value *a, ipu_value *b) {
    return ipu_emit(g, &ipu_op_matmul, IPU_INPUTS(a, b), IPU_NO_ATTRS);
}
