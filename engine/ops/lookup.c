/* The primitives that read and update the rows of a table that indices name. */
#include "engine/ops/backward.h"
#include "engine/ops/formula.h"

#include <inttypes.h>

static ipu_status *check_batches(const ipu_node *node, int axis, int64_t batch_rank) {
    const ipu_type *table = &node->in[0]->type;
    const ipu_type *indices = &node->in[1]->type;
    bool agree = batch_rank >= 0 && batch_rank <= axis && batch_rank <= indices->rank;
    for (int a = 0; agree && a < batch_rank; a++)
        agree = table->dims[a] == indices->dims[a];
    if (agree)
        return NULL;
    return ipu_error(IPU_INVALID, "indices %s and a table %s do not share %" PRId64 " axes before axis %d",
                     ipu_type_label(indices).chars, ipu_type_label(table).chars, batch_rank, axis);
}

static ipu_status *gather_shape(const ipu_node *node, ipu_type *out) {
    const ipu_type *table = &node->in[0]->type;
    const ipu_type *indices = &node->in[1]->type;
    int64_t batch_rank = ipu_node_int(node, "batch_dims", 0);
    int axis;
    IPU_TRY(ipu_axis_resolve(ipu_node_int(node, "axis", 0), table->rank, &axis));
    IPU_TRY(ipu_check_tuning(node));
    IPU_TRY(check_batches(node, axis, batch_rank));
    if (indices->dtype != IPU_INT32 && indices->dtype != IPU_UINT32)
        return ipu_error(IPU_INVALID, "indices must be int32 or uint32, not %s",
                         ipu_dtype_name(indices->dtype));
    if (table->dims[axis] == 0 && ipu_type_elems(indices) > 0)
        return ipu_error(IPU_INVALID, "cannot index axis %d of %s, which is empty", axis,
                         ipu_type_label(table).chars);
    int64_t dims[2 * IPU_MAX_RANK];
    int rank = 0;
    for (int a = 0; a < table->rank; a++) {
        if (a != axis)
            dims[rank++] = table->dims[a];
        for (int64_t i = batch_rank; a == axis && i < indices->rank; i++)
            dims[rank++] = indices->dims[i];
    }
    return ipu_type_make(table->dtype, rank, dims, out);
}

static ipu_status *scatter_shape(const ipu_node *node, ipu_type *out) {
    ipu_type rows;
    IPU_TRY(gather_shape(node, &rows));
    if (!ipu_type_equal(&rows, &node->in[2]->type))
        return ipu_error(IPU_INVALID, "the updates are %s, but the indices name %s",
                         ipu_type_label(&node->in[2]->type).chars, ipu_type_label(&rows).chars);
    int64_t mode = ipu_node_int(node, "mode", IPU_SCATTER_REPLACE);
    if (mode < IPU_SCATTER_REPLACE || mode > IPU_SCATTER_MIN)
        return ipu_error(IPU_INVALID, "there is no mode %" PRId64, mode);
    *out = node->in[0]->type;
    return mode == IPU_SCATTER_REPLACE ? NULL : ipu_expect_number(node->in[0]);
}

/* One index that is known now is only a slice. */
static ipu_value *expand_gather(ipu_graph *g, const ipu_node *node) {
    ipu_value *table = node->in[0];
    const ipu_value *indices = node->in[1];
    double index;
    if (!ipu_value_scalar(indices, &index) || ipu_type_elems(&indices->type) != 1)
        return NULL;
    if (index < 0 && ipu_node_int(node, "refuse_negative", 0))
        return NULL;
    int axis = ipu_node_axis(node, table->type.rank);
    const ipu_type *result = &node->out[0]->type;
    if (ipu_node_int(node, "ignore_outside", 0) && (index < 0 || index >= (double)table->type.dims[axis]))
        return ipu_filled(g, result, 0);
    int64_t start = (int64_t)index + (index < 0 ? table->type.dims[axis] : 0);
    return ipu_reshape(g, ipu_slice(g, table, axis, start, 1, 1), result->rank, result->dims);
}

#define ATTRS_LIKE(node)                                                                                     \
    IPU_INT("axis", ipu_node_int(node, "axis", 0)),                                                          \
        IPU_INT("batch_dims", ipu_node_int(node, "batch_dims", 0)),                                          \
        IPU_INT("ignore_outside", ipu_node_int(node, "ignore_outside", 0))

static ipu_value *gather_like(ipu_graph *g, const ipu_node *node, ipu_value *table, ipu_value *indices) {
    return ipu_tuned_like(
        ipu_emit(g, &ipu_op_gather, IPU_INPUTS(table, indices), IPU_ATTRS(ATTRS_LIKE(node))), node);
}

static ipu_value *scatter_like(ipu_graph *g, const ipu_node *node, ipu_value *table, ipu_value *indices,
                               ipu_value *updates, int64_t mode) {
    return ipu_tuned_like(ipu_emit(g, &ipu_op_scatter, IPU_INPUTS(table, indices, updates),
                                   IPU_ATTRS(ATTRS_LIKE(node), IPU_INT("mode", mode))),
                          node);
}

/* Lowering takes the indices as one list, which it can cut anywhere and keep in order. */
static ipu_value *expand_scatter(ipu_graph *g, const ipu_node *node) {
    const ipu_type *indices = &node->in[1]->type;
    int batch_rank = (int)ipu_node_int(node, "batch_dims", 0);
    int rank = indices->rank - batch_rank;
    if (ipu_type_elems(indices) == 0)
        return node->in[0];
    if (rank == 1)
        return NULL;
    int64_t count = ipu_elems_along(indices, ~0U << batch_rank);
    int axis = ipu_node_axis(node, node->in[0]->type.rank);
    return scatter_like(g, node, node->in[0], ipu_regroup(g, node->in[1], batch_rank, rank, IPU_DIMS(count)),
                        ipu_regroup(g, node->in[2], axis, rank, IPU_DIMS(count)),
                        ipu_node_int(node, "mode", IPU_SCATTER_REPLACE));
}

static void gather_grad(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    if (b->is_wanted[0])
        out_dx[0] = scatter_like(b->graph, node, ipu_filled(b->graph, &node->in[0]->type, 0),
                                 ipu_recall(b, node->in[1]), b->dy[0], IPU_SCATTER_ADD);
}

/* Dividing the product by one factor would fail for a zero, so zeros are counted apart. */
static void product_grad(const ipu_backward *b, const ipu_node *node, ipu_value *indices,
                         ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    const ipu_type *type = &node->in[0]->type;
    ipu_value *updates = ipu_recall(b, node->in[2]);
    if (b->is_wanted[0])
        out_dx[0] = scatter_like(g, node, b->dy[0], indices, updates, IPU_SCATTER_MUL);
    if (!b->is_wanted[2])
        return;
    ipu_value *is_zero = ipu_cast(g, ipu_with_scalar(g, IPU_EQUAL, updates, 0), type->dtype);
    ipu_value *factors = ipu_add(g, updates, is_zero);
    ipu_value *zeros = scatter_like(g, node, ipu_filled(g, type, 0), indices, is_zero, IPU_SCATTER_ADD);
    ipu_value *products = scatter_like(g, node, ipu_mul(g, b->dy[0], ipu_recall(b, node->in[0])), indices,
                                       factors, IPU_SCATTER_MUL);
    out_dx[2] =
        ipu_where(g, ipu_binary(g, IPU_EQUAL, gather_like(g, node, zeros, indices), is_zero),
                  ipu_div(g, gather_like(g, node, products, indices), factors), ipu_scalar(g, updates, 0));
}

/* The values that tie share the gradient. */
static void extreme_grad(const ipu_backward *b, const ipu_node *node, ipu_value *indices,
                         ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    ipu_dtype dtype = node->in[0]->type.dtype;
    ipu_value *result = ipu_recall(b, node->out[0]);
    ipu_value *table_wins = ipu_cast(g, ipu_binary(g, IPU_EQUAL, ipu_recall(b, node->in[0]), result), dtype);
    ipu_value *update_wins = ipu_cast(
        g, ipu_binary(g, IPU_EQUAL, ipu_recall(b, node->in[2]), gather_like(g, node, result, indices)),
        dtype);
    ipu_value *winners = scatter_like(g, node, table_wins, indices, update_wins, IPU_SCATTER_ADD);
    ipu_value *share = ipu_div(g, b->dy[0], winners);
    if (b->is_wanted[0])
        out_dx[0] = ipu_mul(g, table_wins, share);
    if (b->is_wanted[2])
        out_dx[2] = ipu_mul(g, update_wins, gather_like(g, node, share, indices));
}

/* As in PyTorch, an update that a later one replaces gets the gradient too. */
static void scatter_grad(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    int64_t mode = ipu_node_int(node, "mode", IPU_SCATTER_REPLACE);
    if (mode == IPU_SCATTER_ADD && !b->is_wanted[2]) {
        out_dx[0] = b->dy[0];
        return;
    }
    ipu_value *indices = ipu_recall(b, node->in[1]);
    if (mode != IPU_SCATTER_REPLACE && mode != IPU_SCATTER_ADD) {
        (mode == IPU_SCATTER_MUL ? product_grad : extreme_grad)(b, node, indices, out_dx);
        return;
    }
    if (b->is_wanted[2])
        out_dx[2] = gather_like(g, node, b->dy[0], indices);
    if (b->is_wanted[0])
        out_dx[0] = mode == IPU_SCATTER_ADD ? b->dy[0]
                                            : scatter_like(g, node, b->dy[0], indices,
                                                           ipu_filled(g, &node->in[2]->type, 0), mode);
}

const ipu_op ipu_op_gather = {.name = "gather",
                              .min_inputs = 2,
                              .max_inputs = 2,
                              .attrs =
                                  "axis batch_dims ignore_outside refuse_negative memory_proportion tied",
                              .shape = gather_shape,
                              .expand = expand_gather,
                              .grad = gather_grad};

const ipu_op ipu_op_scatter = {.name = "scatter",
                               .min_inputs = 3,
                               .max_inputs = 3,
                               .attrs = "axis batch_dims ignore_outside memory_proportion mode",
                               .flags = IPU_OP_OVERWRITES,
                               .shape = scatter_shape,
                               .expand = expand_scatter,
                               .grad = scatter_grad};

ipu_value *ipu_gather(ipu_graph *g, ipu_value *table, ipu_value *indices, int axis) {
    return ipu_emit(g, &ipu_op_gather, IPU_INPUTS(table, indices), IPU_ATTRS(IPU_INT("axis", axis)));
}

ipu_value *ipu_scatter(ipu_graph *g, ipu_value *table, ipu_value *indices, ipu_value *updates, int axis,
                       ipu_scatter_mode mode) {
    return ipu_emit(g, &ipu_op_scatter, IPU_INPUTS(table, indices, updates),
                    IPU_ATTRS(IPU_INT("axis", axis), IPU_INT("mode", mode)));
}
