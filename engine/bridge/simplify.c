/* Primitives that the vendor's SDK lacks, or has only in a plainer form, written with those that it has. */
#include "engine/bridge/translator.h"
#include "engine/ir/rewrite.h"
#include "engine/ops/storage.h"

static ipu_value *with(ipu_graph *g, ipu_opcode opcode, ipu_value *x, double number) {
    return ipu_binary(g, opcode, x, ipu_scalar(g, x, number));
}

/* Kahan's way, which keeps the precision of a small x. */
static ipu_value *log1p_of(ipu_graph *g, ipu_value *x) {
    ipu_value *sum = with(g, IPU_ADD, x, 1);
    ipu_value *logarithm = ipu_unary(g, IPU_LOG, sum);
    ipu_value *corrected = ipu_mul(g, logarithm, ipu_div(g, x, with(g, IPU_SUB, sum, 1)));
    return ipu_where(g, with(g, IPU_EQUAL, sum, 1), x,
                     ipu_where(g, with(g, IPU_LESS, x, 1), corrected, logarithm));
}

static ipu_value *differ(ipu_graph *g, ipu_value *x, ipu_value *y) {
    return ipu_unary(g, IPU_NOT, ipu_binary(g, IPU_EQUAL, x, y));
}

static ipu_value *extreme(ipu_graph *g, ipu_opcode opcode, ipu_value *x, ipu_value *y) {
    if (x->type.dtype == IPU_BOOL)
        return ipu_binary(g, opcode == IPU_MAXIMUM ? IPU_OR : IPU_AND, x, y);
    ipu_value *is_less = ipu_binary(g, IPU_LESS, x, y);
    return opcode == IPU_MAXIMUM ? ipu_where(g, is_less, y, x) : ipu_where(g, is_less, x, y);
}

static ipu_value *negated(ipu_graph *g, ipu_value *x) {
    return ipu_unary(g, IPU_NEG, x);
}

static ipu_value *for_popxl(ipu_graph *g, ipu_opcode opcode, ipu_value *x, ipu_value *y) {
    switch (opcode) {
    case IPU_SIGMOID:
        return ipu_div(g, ipu_scalar(g, x, 1), with(g, IPU_ADD, ipu_unary(g, IPU_EXP, negated(g, x)), 1));
    case IPU_FLOOR:
        return negated(g, ipu_unary(g, IPU_CEIL, negated(g, x)));
    case IPU_TAN:
        return ipu_div(g, ipu_unary(g, IPU_SIN, x), ipu_unary(g, IPU_COS, x));
    case IPU_MINIMUM:
        return negated(g, ipu_binary(g, IPU_MAXIMUM, negated(g, x), negated(g, y)));
    default:
        return NULL;
    }
}

static ipu_value *elementwise(const ipu_node *node, ipu_vendor_api api) {
    ipu_graph *g = node->graph;
    ipu_opcode opcode = node->op->opcode;
    ipu_value *x = node->in[0];
    ipu_value *y = node->in[node->input_count - 1];
    bool is_float = ipu_dtype_is_float(x->type.dtype);
    if (opcode == IPU_EXPM1)
        return ipu_mul(g, ipu_unary(g, IPU_TANH, with(g, IPU_MUL, x, 0.5)),
                       with(g, IPU_ADD, ipu_unary(g, IPU_EXP, x), 1));
    if (opcode == IPU_LOG1P)
        return log1p_of(g, x);
    if (opcode == IPU_LESS_EQUAL)
        return ipu_binary(g, IPU_OR, ipu_binary(g, IPU_LESS, x, y), ipu_binary(g, IPU_EQUAL, x, y));
    if (opcode == IPU_XOR && x->type.dtype == IPU_BOOL)
        return differ(g, x, y);
    if (opcode == IPU_FMOD && !is_float)
        return ipu_sub(g, x, ipu_mul(g, ipu_div(g, x, y), y));
    if ((opcode == IPU_MAXIMUM || opcode == IPU_MINIMUM) && !is_float)
        return extreme(g, opcode, x, y);
    if (opcode == IPU_NEG && !ipu_dtype_is_signed(x->type.dtype))
        return ipu_sub(g, ipu_scalar(g, x, 0), x);
    return api == IPU_POPXL ? for_popxl(g, opcode, x, y) : NULL;
}

/* A table [batch, before, rows, after], and indices [batch, count]. */
typedef struct lookup {
    int64_t batch, before, rows, after, count;
    bool ignores_outside;
} lookup;

static int64_t extent_of(const ipu_type *type, int first, int end) {
    int64_t product = 1;
    for (int axis = first; axis < end; axis++)
        product *= type->dims[axis];
    return product;
}

static ipu_value *shaped(ipu_graph *g, ipu_value *x, size_t rank, const int64_t *dims) {
    return ipu_reshape(g, x, (int)rank, dims);
}
#define SHAPED(g, x, ...) shaped(g, x, IPU_LIST(const int64_t, __VA_ARGS__))

static ipu_value *swapped(ipu_graph *g, ipu_value *x) {
    return ipu_transpose(g, x, (const int64_t[]){0, 2, 1, 3});
}

static ipu_value *as_matrix(ipu_graph *g, ipu_value *x, const lookup *l, int64_t rows) {
    if (l->before > 1)
        x = swapped(g, SHAPED(g, x, l->batch, l->before, rows, l->after));
    return SHAPED(g, x, l->batch * rows, l->before * l->after);
}

static ipu_value *from_matrix(ipu_graph *g, ipu_value *x, const lookup *l, int64_t rows,
                              const ipu_type *type) {
    if (l->before > 1)
        x = swapped(g, SHAPED(g, x, l->batch, rows, l->before, l->after));
    return ipu_reshape(g, x, type->rank, type->dims);
}

static ipu_value *counted_from_start(ipu_graph *g, ipu_value *indices, int64_t rows) {
    if (indices->type.dtype != IPU_INT32)
        return ipu_cast(g, indices, IPU_INT32);
    return ipu_where(g, with(g, IPU_LESS, indices, 0), with(g, IPU_ADD, indices, (double)rows), indices);
}

/* Rows of the matrix. Indices that are to be ignored name one more row, after the last. */
static ipu_value *matrix_rows(ipu_graph *g, ipu_value *indices, const lookup *l) {
    indices = l->ignores_outside ? ipu_cast(g, indices, IPU_INT32) : counted_from_start(g, indices, l->rows);
    indices = SHAPED(g, indices, l->batch, l->count);
    ipu_value *rows = indices;
    if (l->batch > 1)
        rows = ipu_add(g, rows,
                       SHAPED(g, with(g, IPU_MUL, ipu_iota(g, l->batch), (double)l->rows), l->batch, 1));
    if (l->ignores_outside) {
        ipu_value *is_inside = ipu_binary(g, IPU_AND, ipu_unary(g, IPU_NOT, with(g, IPU_LESS, indices, 0)),
                                          with(g, IPU_LESS, indices, (double)l->rows));
        rows = ipu_where(g, is_inside, rows, ipu_scalar(g, rows, (double)(l->batch * l->rows)));
    }
    return SHAPED(g, rows, l->batch * l->count);
}

/* The SDK's lookups have no batch axes, and take only indices from 0 to the last row. */
static ipu_value *plain_lookup(const ipu_node *node) {
    ipu_graph *g = node->graph;
    const ipu_type *type = &node->in[0]->type;
    int axis = ipu_node_axis(node, type->rank);
    int batch_rank = (int)ipu_node_int(node, "batch_dims", 0);
    lookup l = {extent_of(type, 0, batch_rank),
                extent_of(type, batch_rank, axis),
                type->dims[axis],
                extent_of(type, axis + 1, type->rank),
                extent_of(&node->in[1]->type, batch_rank, node->in[1]->type.rank),
                ipu_node_int(node, "ignore_outside", 0) != 0};
    bool is_gather = node->op == &ipu_op_gather;
    if (is_gather && !batch_rank && !l.ignores_outside)
        return ipu_gather(g, node->in[0], counted_from_start(g, node->in[1], l.rows), axis);
    ipu_value *table = as_matrix(g, node->in[0], &l, l.rows);
    ipu_value *rows = matrix_rows(g, node->in[1], &l);
    if (l.ignores_outside)
        table = ipu_pad(g, table, (const int64_t[]){0, 0}, (const int64_t[]){1, 0}, 0);
    if (is_gather)
        return from_matrix(g, ipu_gather(g, table, rows, 0), &l, l.count, &node->out[0]->type);
    table = ipu_scatter(g, table, rows, as_matrix(g, node->in[2], &l, l.count), 0,
                        (ipu_scatter_mode)ipu_node_int(node, "mode", 0));
    if (l.ignores_outside)
        table = ipu_slice(g, table, 0, 0, l.batch * l.rows, 1);
    return from_matrix(g, table, &l, l.rows, type);
}

static ipu_value *spliced(const ipu_node *node) {
    ipu_graph *g = node->graph;
    ipu_value *whole = node->in[0];
    int axis = ipu_node_axis(node, whole->type.rank);
    int64_t start = ipu_node_int(node, "start", 0);
    int64_t end = start + node->in[1]->type.dims[axis];
    ipu_value *parts[3] = {0};
    size_t count = 0;
    if (start > 0)
        parts[count++] = ipu_slice(g, whole, axis, 0, start, 1);
    parts[count++] = node->in[1];
    if (end < whole->type.dims[axis])
        parts[count++] = ipu_slice(g, whole, axis, end, whole->type.dims[axis] - end, 1);
    return ipu_concat(g, count, parts, axis);
}

/* The SDK's pools have up to three axes, and no dilations. */
static bool is_plain_pool(const ipu_node *node) {
    ipu_filter filter;
    ipu_status_free(ipu_node_filter(node, &filter)); /* its shape rule has checked it */
    for (int i = 0; i < filter.rank; i++)
        if (filter.dilations[i] != 1 && filter.taps[i] > 1)
            return false;
    return filter.rank <= 3;
}

static bool simplify_node(ipu_node *node, void *context) {
    if (node->op == &ipu_op_pool && !is_plain_pool(node))
        return ipu_replace(node->out[0], ipu_pool_by_axes(node));
    if (node->op == &ipu_op_update_slice)
        return ipu_replace(node->out[0], spliced(node));
    if (node->op == &ipu_op_gather || node->op == &ipu_op_scatter)
        return ipu_replace(node->out[0], plain_lookup(node));
    return (node->op->flags & IPU_OP_ELEMENTWISE) && node->input_count &&
           ipu_replace(node->out[0], elementwise(node, *(const ipu_vendor_api *)context));
}

ipu_status *ipu_simplify_for_vendor(ipu_module *module, ipu_vendor_api api) {
    return ipu_rewrite_module(module, simplify_node, &api);
}
