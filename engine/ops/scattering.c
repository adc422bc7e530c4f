/* Scatters with an index for each element. */
#include "base/arithmetic.h"
#include "engine/ops/formula.h"

#include <math.h>

static ipu_status *check_indices(const ipu_node *n, const ipu_type *table, const ipu_type *indices,
                                 int axis) {
    if (indices->dtype != IPU_INT32 && indices->dtype != IPU_UINT32)
        return ipu_error(IPU_INVALID, "indices must be int32 or uint32, not %s",
                         ipu_dtype_name(indices->dtype));
    bool suit = indices->rank == table->rank;
    for (int a = 0; suit && a < table->rank; a++)
        suit = a == axis || indices->dims[a] <= table->dims[a];
    if (!suit)
        return ipu_error(IPU_INVALID, "indices %s do not suit a table %s", ipu_type_label(indices).chars,
                         ipu_type_label(table).chars);
    int64_t mode = ipu_node_int(n, "mode", IPU_SCATTER_REPLACE);
    if (mode < IPU_SCATTER_REPLACE || mode > IPU_SCATTER_MIN)
        return ipu_error(IPU_INVALID, "'mode' must be from 0 to 4");
    if (mode != IPU_SCATTER_REPLACE)
        IPU_TRY(ipu_expect_number(n->in[0]));
    return ipu_check_tuning(n);
}

static ipu_status *check_covers(const ipu_type *updates, const ipu_type *indices) {
    bool covers = updates->rank == indices->rank;
    for (int a = 0; covers && a < updates->rank; a++)
        covers = indices->dims[a] <= updates->dims[a];
    return covers ? NULL
                  : ipu_error(IPU_INVALID, "indices %s do not suit the updates %s",
                              ipu_type_label(indices).chars, ipu_type_label(updates).chars);
}

static ipu_status *elements_shape(const ipu_node *n, ipu_type *out_type) {
    int axis;
    *out_type = n->in[0]->type;
    IPU_TRY(ipu_formula_axis(n, out_type->rank, 0, &axis));
    IPU_TRY(ipu_expect_same_dtype(n->in[2], n->in[0]));
    IPU_TRY(check_indices(n, out_type, &n->in[1]->type, axis));
    return check_covers(&n->in[2]->type, &n->in[1]->type);
}

static ipu_value *scatter_rows(ipu_graph *g, const ipu_node *n, ipu_value *const *inputs, int axis,
                               int batch_rank, int64_t mode) {
    return ipu_tuned_like(
        ipu_emit(g, &ipu_op_scatter, 3, inputs,
                 IPU_ATTRS(IPU_INT("axis", axis), IPU_INT("batch_dims", batch_rank), IPU_INT("mode", mode))),
        n);
}

/* Along an axis on which the indices are shorter than the table, the rest of it is left as it is. */
static ipu_value *scatter_corner(ipu_graph *g, const ipu_node *n, ipu_value *table, ipu_value *indices,
                                 ipu_value *updates, int64_t mode) {
    if (!table || !indices)
        return NULL;
    int last = table->type.rank - 1;
    int axis = ipu_node_axis(n, table->type.rank);
    for (int a = 0; a <= last; a++) {
        int64_t reached = indices->type.dims[a];
        updates = ipu_slice(g, updates, a, 0, reached, 1);
        if (a == axis || reached == table->type.dims[a])
            continue;
        ipu_value *corner =
            scatter_corner(g, n, ipu_slice(g, table, a, 0, reached, 1), indices, updates, mode);
        ipu_value *rest = ipu_slice(g, table, a, reached, table->type.dims[a] - reached, 1);
        return ipu_concat(g, IPU_INPUTS(corner, rest), a);
    }
    ipu_value *inputs[] = {table, indices, updates};
    for (size_t i = 0; i < IPU_COUNT(inputs); i++)
        inputs[i] = ipu_move_axis(g, inputs[i], axis, last);
    return ipu_move_axis(g, scatter_rows(g, n, inputs, last, last, mode), last, axis);
}

static ipu_value *scatter_elements(ipu_graph *g, const ipu_node *n) {
    return scatter_corner(g, n, n->in[0], n->in[1], n->in[2], ipu_node_int(n, "mode", IPU_SCATTER_REPLACE));
}

/* The indices with the rank of the data, and the extents that they have once they are broadcast. */
typedef struct spread {
    int axis;
    ipu_type given, whole;
} spread;

static ipu_status *read_spread(const ipu_node *n, spread *s) {
    const ipu_type *data = &n->in[0]->type;
    const ipu_type *indices = &n->in[1]->type;
    IPU_TRY(ipu_formula_axis(n, data->rank, 0, &s->axis));
    if (indices->rank > data->rank)
        return check_covers(data, indices);
    s->given = s->whole = (ipu_type){.dtype = indices->dtype, .rank = data->rank};
    int first = indices->rank == 1 ? s->axis : 0;
    bool crops = ipu_node_int(n, "crop", 0);
    for (int a = 0; a < data->rank; a++) {
        s->given.dims[a] = a >= first && a < first + indices->rank ? indices->dims[a - first] : 1;
        s->whole.dims[a] = crops || s->given.dims[a] != 1 ? s->given.dims[a] : data->dims[a];
        if (!crops && s->whole.dims[a] != data->dims[a])
            return ipu_error(IPU_INVALID, "indices %s do not broadcast to the data %s",
                             ipu_type_label(indices).chars, ipu_type_label(data).chars);
    }
    return check_covers(data, &s->whole);
}

static ipu_status *reduce_shape(const ipu_node *n, ipu_type *out_type) {
    spread s;
    IPU_TRY(read_spread(n, &s));
    if (n->input_count > 2) {
        IPU_TRY(ipu_expect_same_dtype(n->in[2], n->in[0]));
        *out_type = n->in[2]->type;
    } else {
        ipu_type type = s.whole;
        type.dims[s.axis] = ipu_node_int(n, "size", -1);
        IPU_TRY(ipu_type_make(n->in[0]->type.dtype, type.rank, type.dims, out_type));
    }
    return check_indices(n, out_type, &s.whole, s.axis);
}

/* Where one index serves a whole row of the table, the row moves as one. */
static ipu_value *scatter_spread(ipu_graph *g, const ipu_node *n, const spread *s, ipu_value *table,
                                 ipu_value *updates, int64_t mode) {
    ipu_type rows = n->out[0]->type;
    int64_t count = rows.dims[s->axis] = s->given.dims[s->axis];
    if (updates && count == ipu_type_elems(&s->given) && ipu_type_elems(&rows) == ipu_type_elems(&s->whole) &&
        ipu_type_elems(&rows) == ipu_type_elems(&updates->type) && count == s->whole.dims[s->axis])
        return scatter_rows(g, n, (ipu_value *[]){table, ipu_reshape(g, n->in[1], 1, &count), updates},
                            s->axis, 0, mode);
    ipu_value *indices = ipu_reshape(g, n->in[1], rows.rank, s->given.dims);
    return scatter_corner(g, n, table, ipu_broadcast(g, indices, rows.rank, s->whole.dims), updates, mode);
}

static ipu_value *scatter_reduce(ipu_graph *g, const ipu_node *n) {
    static const double identities[] = {0, 0, 1, -INFINITY, INFINITY};
    spread s;
    if (!ipu_succeeds(g, read_spread(n, &s)))
        return NULL;
    int64_t mode = ipu_node_int(n, "mode", IPU_SCATTER_REPLACE);
    if (n->input_count > 2)
        return scatter_spread(g, n, &s, n->in[2], n->in[0], mode);
    ipu_type table = n->out[0]->type;
    ipu_value *y = scatter_spread(g, n, &s, ipu_filled(g, &table, identities[mode]), n->in[0], mode);
    if (!isinf(identities[mode]))
        return y;
    ipu_type marks = n->in[0]->type;
    table.dtype = marks.dtype = IPU_BOOL;
    ipu_value *is_reached =
        scatter_spread(g, n, &s, ipu_filled(g, &table, 0), ipu_filled(g, &marks, 1), IPU_SCATTER_REPLACE);
    return ipu_where(g, is_reached, y, ipu_scalar(g, y, 0));
}

const ipu_op ipu_op_scatter_elements =
    IPU_COMPOSITE("scatter_elements", 3, 3, "axis mode memory_proportion", elements_shape, scatter_elements);
const ipu_op ipu_op_scatter_reduce = IPU_COMPOSITE(
    "scatter_reduce", 2, 3, "axis mode size crop memory_proportion", reduce_shape, scatter_reduce);
