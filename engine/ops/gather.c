#include "engine/ops/primitives.h"

static ipu_status *shape(const ipu_node *node, ipu_type *out) {
    const ipu_type *table = &node->in[0]->type;
    const ipu_type *indices = &node->in[1]->type;
    int axis;
    IPU_TRY(ipu_axis_resolve(ipu_node_int(node, "axis", 0), table->rank, &axis));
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
        for (int i = 0; a == axis && i < indices->rank; i++)
            dims[rank++] = indices->dims[i];
    }
    return ipu_type_make(table->dtype, rank, dims, out);
}

/* One index that is known now is only a slice. */
static ipu_value *expand(ipu_graph *g, const ipu_node *node) {
    ipu_value *table = node->in[0];
    const ipu_value *indices = node->in[1];
    double index;
    if (!ipu_value_scalar(indices, &index) || ipu_type_elems(&indices->type) != 1)
        return NULL;
    int axis = ipu_node_axis(node, table->type.rank);
    int64_t start = (int64_t)index + (index < 0 ? table->type.dims[axis] : 0);
    const ipu_type *result = &node->out[0]->type;
    return ipu_reshape(g, ipu_slice(g, table, axis, start, 1, 1), result->rank, result->dims);
}

const ipu_op ipu_op_gather = {
    .name = "gather", .min_inputs = 2, .max_inputs = 2, .attrs = "axis", .shape = shape, .expand = expand};

ipu_value *ipu_gather(ipu_graph *g, ipu_value *table, ipu_value *indices, int axis) {
    return ipu_emit(g, &ipu_op_gather, IPU_INPUTS(table, indices), IPU_ATTRS(IPU_INT("axis", axis)));
}
