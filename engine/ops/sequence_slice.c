/* Copying runs of rows whose places and lengths are known only at run time. */
#include "engine/ops/formula.h"

enum {
    SOURCE,
    DESTINATION,
    LENGTHS,
    SOURCE_STARTS,
    DESTINATION_STARTS
};

static ipu_status *shape(const ipu_node *n, ipu_type *out_type) {
    ipu_type rows = n->in[SOURCE]->type;
    *out_type = n->in[DESTINATION]->type;
    rows.dims[0] = out_type->dims[0];
    if (rows.rank == 0 || !ipu_type_equal(&rows, out_type))
        return ipu_error(IPU_INVALID, "the source %s and the destination %s do not have rows of one type",
                         ipu_type_label(&n->in[SOURCE]->type).chars, ipu_type_label(out_type).chars);
    for (size_t i = LENGTHS; i < n->input_count; i++) {
        const ipu_type *type = &n->in[i]->type;
        IPU_TRY(ipu_expect_number(n->in[i]));
        if (ipu_dtype_is_float(type->dtype) || ipu_type_elems(type) != ipu_type_elems(&n->in[LENGTHS]->type))
            return ipu_error(IPU_INVALID, "%s is %s, but needs one integer for each run",
                             ipu_value_label(n->in[i]).chars, ipu_type_label(type).chars);
    }
    return NULL;
}

static ipu_value *column(ipu_graph *g, ipu_value *x) {
    return ipu_along_axis(g, ipu_cast(g, x, IPU_INT32), 0, 2);
}

/* Each row of the destination finds the row of the source that it gets, or -1. */
static ipu_value *expand(ipu_graph *g, const ipu_node *n) {
    const ipu_type *type = &n->out[0]->type;
    ipu_value *offsets = ipu_sub(g, ipu_iota(g, type->dims[0]), column(g, n->in[DESTINATION_STARTS]));
    ipu_value *is_inside =
        ipu_binary(g, IPU_AND, ipu_with_scalar(g, IPU_LESS, ipu_unary(g, IPU_NEG, offsets), 1),
                   ipu_binary(g, IPU_LESS, offsets, column(g, n->in[LENGTHS])));
    ipu_value *rows = ipu_where(g, is_inside, ipu_add(g, offsets, column(g, n->in[SOURCE_STARTS])),
                                ipu_scalar(g, offsets, -1));
    rows = ipu_reshape(g, ipu_reduce(g, IPU_REDUCE_MAX, rows, 1U, 1), 1, type->dims);
    ipu_value *copied = ipu_gather(g, n->in[SOURCE], ipu_with_scalar(g, IPU_MAXIMUM, rows, 0), 0);
    ipu_value *unused = ipu_node_int(n, "zero_unused", 0) ? ipu_scalar(g, copied, 0) : n->in[DESTINATION];
    return ipu_where(g, ipu_is_negative(g, ipu_along_axis(g, rows, 0, type->rank)), unused, copied);
}

const ipu_op ipu_op_sequence_slice = IPU_COMPOSITE("sequence_slice", 5, 5, "zero_unused", shape, expand);
