/* Ops that take a tensor of indices. The gathers flatten their table and look up rows of it. */
#include "engine/ops/formula.h"

#include <inttypes.h>

static ipu_status *expect_indices(const ipu_value *indices) {
    if (indices->type.dtype == IPU_INT32)
        return NULL;
    return ipu_error(IPU_INVALID, "%s is %s, but indices must be int32", ipu_value_label(indices).chars,
                     ipu_dtype_name(indices->type.dtype));
}

static ipu_status *check_lookup(const ipu_node *n) {
    if (ipu_type_elems(&n->in[0]->type) > INT32_MAX)
        return ipu_error(IPU_UNSUPPORTED, "%s has too many elements for 32-bit indices",
                         ipu_value_label(n->in[0]).chars);
    return expect_indices(n->in[1]);
}

static ipu_status *mismatch(const ipu_node *n) {
    return ipu_error(IPU_INVALID, "indices %s do not suit a table %s", ipu_type_label(&n->in[1]->type).chars,
                     ipu_type_label(&n->in[0]->type).chars);
}

static ipu_value *from_start(ipu_graph *g, ipu_value *index, int64_t extent) {
    return ipu_where(g, ipu_is_negative(g, index), ipu_plus(g, index, (double)extent), index);
}

/* A row number that is built one coordinate at a time, outermost first. */
typedef struct row_number {
    ipu_value *value, *is_outside; /* NULL at first */
    int64_t rows;
} row_number;

static void add_coordinate(ipu_graph *g, row_number *row, ipu_value *coordinate, int64_t extent) {
    row->value = row->value ? ipu_add(g, ipu_times(g, row->value, (double)extent), coordinate) : coordinate;
    row->rows *= extent;
}

static void add_index(ipu_graph *g, row_number *row, ipu_value *index, int64_t extent) {
    index = from_start(g, index, extent);
    ipu_value *is_outside =
        ipu_binary(g, IPU_OR, ipu_is_negative(g, index),
                   ipu_binary(g, IPU_LESS_EQUAL, ipu_scalar(g, index, (double)extent), index));
    row->is_outside = row->is_outside ? ipu_binary(g, IPU_OR, row->is_outside, is_outside) : is_outside;
    add_coordinate(g, row, index, extent);
}

/* A bad index could alias another row. Sent past the end instead, it fails the run. */
static ipu_value *checked(ipu_graph *g, const row_number *row) {
    return ipu_where(g, row->is_outside, ipu_scalar(g, row->value, (double)row->rows), row->value);
}

static ipu_value *look_up(ipu_graph *g, const ipu_node *n, const row_number *row, int axis_count) {
    ipu_value *number = checked(g, row);
    ipu_value *table = ipu_regroup(g, n->in[0], 0, axis_count, IPU_DIMS(row->rows));
    return ipu_as_result(g, n, ipu_gather(g, table, number, 0));
}

static ipu_status *elements_shape(const ipu_node *n, ipu_type *out_type) {
    const ipu_type *table = &n->in[0]->type;
    int axis;
    IPU_TRY(check_lookup(n));
    IPU_TRY(ipu_formula_axis(n, table->rank, 0, &axis));
    *out_type = n->in[1]->type;
    out_type->dtype = table->dtype;
    if (out_type->rank != table->rank)
        return mismatch(n);
    for (int i = 0; i < table->rank; i++)
        if (i != axis && out_type->dims[i] > table->dims[i])
            return mismatch(n);
    return NULL;
}

static ipu_value *gather_elements(ipu_graph *g, const ipu_node *n) {
    const ipu_type *table = &n->in[0]->type;
    int axis;
    if (!ipu_succeeds(g, ipu_formula_axis(n, table->rank, 0, &axis)))
        return NULL;
    row_number row = {.rows = 1};
    for (int i = 0; i < table->rank; i++)
        if (i == axis)
            add_index(g, &row, n->in[1], table->dims[i]);
        else
            add_coordinate(g, &row, ipu_positions(g, &n->in[1]->type, i), table->dims[i]);
    return look_up(g, n, &row, table->rank);
}

static ipu_status *nd_shape(const ipu_node *n, ipu_type *out_type) {
    const ipu_type *table = &n->in[0]->type;
    const ipu_type *indices = &n->in[1]->type;
    int64_t batch_rank = ipu_node_int(n, "batch_dims", 0);
    IPU_TRY(check_lookup(n));
    if (batch_rank < 0 || batch_rank >= indices->rank)
        return ipu_error(IPU_INVALID, "indices %s cannot have %" PRId64 " batch axes",
                         ipu_type_label(indices).chars, batch_rank);
    int64_t depth = indices->dims[indices->rank - 1];
    if (depth < 1 || batch_rank + depth > table->rank)
        return mismatch(n);
    int64_t dims[2 * IPU_MAX_RANK];
    int rank = 0;
    for (; rank < indices->rank - 1; rank++) {
        if (rank < batch_rank && indices->dims[rank] != table->dims[rank])
            return mismatch(n);
        dims[rank] = indices->dims[rank];
    }
    for (int64_t i = batch_rank + depth; i < table->rank; i++)
        dims[rank++] = table->dims[i];
    return ipu_type_make(table->dtype, rank, dims, out_type);
}

static ipu_value *gather_nd(ipu_graph *g, const ipu_node *n) {
    const ipu_type *table = &n->in[0]->type;
    ipu_type lookups = n->in[1]->type;
    int depth = (int)lookups.dims[--lookups.rank];
    int batch_rank = (int)ipu_node_int(n, "batch_dims", 0);
    row_number row = {.rows = 1};
    for (int i = 0; i < batch_rank; i++)
        add_coordinate(g, &row, ipu_positions(g, &lookups, i), table->dims[i]);
    for (int i = 0; i < depth; i++) {
        ipu_value *index =
            ipu_reshape(g, ipu_slice(g, n->in[1], lookups.rank, i, 1, 1), lookups.rank, lookups.dims);
        add_index(g, &row, index, table->dims[batch_rank + i]);
    }
    return look_up(g, n, &row, batch_rank + depth);
}

static ipu_status *flat_shape(const ipu_node *n, ipu_type *out_type) {
    int64_t dims[IPU_MAX_RANK];
    ipu_type table;
    IPU_TRY(ipu_node_ints(n, "dims", n->input_count, -1, dims));
    IPU_TRY(ipu_type_make(IPU_INT32, (int)n->input_count, dims, &table));
    if (ipu_type_elems(&table) > INT32_MAX)
        return ipu_error(IPU_UNSUPPORTED, "%s has too many elements for 32-bit indices",
                         ipu_dims_label(table.rank, dims).chars);
    IPU_TRY(expect_indices(n->in[0]));
    return ipu_shape_of_numbers(n, out_type);
}

static ipu_value *flat_index(ipu_graph *g, const ipu_node *n) {
    row_number row = {.rows = 1};
    for (size_t i = 0; i < n->input_count; i++)
        add_index(g, &row, n->in[i], ipu_node_attr(n, "dims")->ints[i]);
    return checked(g, &row);
}

static ipu_status *one_hot_shape(const ipu_node *n, ipu_type *out_type) {
    const ipu_type *indices = &n->in[0]->type;
    int axis;
    IPU_TRY(expect_indices(n->in[0]));
    IPU_TRY(ipu_formula_axis(n, indices->rank + 1, -1, &axis));
    int64_t dims[IPU_MAX_RANK + 1];
    for (int i = 0; i < indices->rank; i++)
        dims[i + (i >= axis)] = indices->dims[i];
    dims[axis] = ipu_node_int(n, "depth", 0);
    if (dims[axis] < 1 || dims[axis] > INT32_MAX)
        return ipu_error(IPU_INVALID, "the depth cannot be %" PRId64, dims[axis]);
    return ipu_type_make(IPU_BOOL, indices->rank + 1, dims, out_type);
}

static ipu_value *one_hot(ipu_graph *g, const ipu_node *n) {
    const ipu_type *type = &n->out[0]->type;
    int axis;
    if (!ipu_succeeds(g, ipu_formula_axis(n, type->rank, -1, &axis)))
        return NULL;
    ipu_value *index = from_start(g, ipu_regroup(g, n->in[0], axis, 0, IPU_DIMS(1)), type->dims[axis]);
    return ipu_binary(g, IPU_EQUAL, index, ipu_positions(g, type, axis));
}

const ipu_op ipu_op_gather_elements =
    IPU_COMPOSITE("gather_elements", 2, 2, "axis", elements_shape, gather_elements);
const ipu_op ipu_op_gather_nd = IPU_COMPOSITE("gather_nd", 2, 2, "batch_dims", nd_shape, gather_nd);
const ipu_op ipu_op_flat_index = IPU_COMPOSITE("flat_index", 1, IPU_MAX_RANK, "dims", flat_shape, flat_index);
const ipu_op ipu_op_one_hot = IPU_COMPOSITE("one_hot", 1, 1, "axis depth", one_hot_shape, one_hot);
