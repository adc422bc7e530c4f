#include "engine/ops/formula.h"

#include "base/arithmetic.h"

size_t ipu_two_outputs(const ipu_node *node) {
    (void)node;
    return 2;
}

ipu_status *ipu_expect_float(const ipu_value *x) {
    if (ipu_dtype_is_float(x->type.dtype))
        return NULL;
    IPU_TRY(ipu_refuse_float8(x));
    return ipu_error(IPU_INVALID, "%s is %s, but must be floating point", ipu_value_label(x).chars,
                     ipu_dtype_name(x->type.dtype));
}

ipu_status *ipu_expect_number(const ipu_value *x) {
    if (x->type.dtype != IPU_BOOL)
        return ipu_refuse_float8(x);
    return ipu_error(IPU_INVALID, "%s is bool, but must be a number", ipu_value_label(x).chars);
}

ipu_status *ipu_expect_same_dtype(const ipu_value *x, const ipu_value *like) {
    if (x->type.dtype == like->type.dtype)
        return NULL;
    return ipu_error(IPU_INVALID, "%s is %s, but %s is %s", ipu_value_label(x).chars,
                     ipu_dtype_name(x->type.dtype), ipu_value_label(like).chars,
                     ipu_dtype_name(like->type.dtype));
}

ipu_status *ipu_shape_of_numbers(const ipu_node *node, ipu_type *out_type) {
    IPU_TRY(ipu_expect_number(node->in[0]));
    *out_type = node->in[0]->type;
    for (size_t i = 1; i < node->input_count; i++) {
        IPU_TRY(ipu_expect_same_dtype(node->in[i], node->in[0]));
        IPU_TRY(ipu_type_broadcast(out_type, &node->in[i]->type));
    }
    return NULL;
}

ipu_status *ipu_shape_of_floats(const ipu_node *node, ipu_type *out_type) {
    IPU_TRY(ipu_expect_float(node->in[0]));
    return ipu_shape_of_numbers(node, out_type);
}

ipu_status *ipu_formula_axis(const ipu_node *node, int rank, int64_t otherwise, int *out_axis) {
    int64_t axis = otherwise;
    IPU_TRY(ipu_node_ints(node, "axis", 1, otherwise, &axis));
    return ipu_axis_resolve(axis, rank, out_axis);
}

ipu_status *ipu_axes_or_last(const ipu_node *node, unsigned *out_axes) {
    int rank = node->in[0]->type.rank;
    if (ipu_node_attr(node, "axes") || rank == 0)
        return ipu_node_axes(node, rank, out_axes);
    *out_axes = 1U << (rank - 1);
    return NULL;
}

bool ipu_succeeds(ipu_graph *g, ipu_status *status) {
    if (status)
        ipu_module_fail(g->module, status);
    return !status;
}

int ipu_axis_or_last(ipu_graph *g, const ipu_node *node) {
    int axis = 0;
    ipu_succeeds(g, ipu_formula_axis(node, node->in[0]->type.rank, -1, &axis));
    return axis;
}

int64_t ipu_elems_along(const ipu_type *type, unsigned axes) {
    int64_t elems = 1;
    for (int axis = 0; axis < type->rank; axis++)
        if (axes >> axis & 1)
            elems *= type->dims[axis];
    return elems;
}

ipu_value *ipu_widen(ipu_graph *g, ipu_value *x) {
    return x && x->type.dtype == IPU_FLOAT16 ? ipu_cast(g, x, IPU_FLOAT32) : x;
}

ipu_value *ipu_as_result(ipu_graph *g, const ipu_node *node, ipu_value *y) {
    const ipu_type *type = &node->out[0]->type;
    y = ipu_cast(g, y, type->dtype);
    return !y || ipu_type_equal(&y->type, type) ? y : ipu_reshape(g, y, type->rank, type->dims);
}

ipu_value *ipu_with_scalar(ipu_graph *g, ipu_opcode opcode, ipu_value *x, double y) {
    return ipu_binary(g, opcode, x, ipu_scalar(g, x, y));
}

ipu_value *ipu_times(ipu_graph *g, ipu_value *x, double factor) {
    return factor == 1 ? x : ipu_with_scalar(g, IPU_MUL, x, factor);
}

ipu_value *ipu_plus(ipu_graph *g, ipu_value *x, double term) {
    return term == 0 ? x : ipu_with_scalar(g, IPU_ADD, x, term);
}

ipu_value *ipu_inverse(ipu_graph *g, ipu_value *x) {
    return ipu_div(g, ipu_scalar(g, x, 1), x);
}

ipu_value *ipu_is_negative(ipu_graph *g, ipu_value *x) {
    return ipu_with_scalar(g, IPU_LESS, x, 0);
}

ipu_value *ipu_differs(ipu_graph *g, ipu_value *x, ipu_value *y) {
    return ipu_unary(g, IPU_NOT, ipu_binary(g, IPU_EQUAL, x, y));
}

ipu_value *ipu_mean(ipu_graph *g, ipu_value *x, unsigned axes) {
    if (!x || !axes)
        return x;
    int64_t count = ipu_elems_along(&x->type, axes);
    if (count == 0)
        return ipu_with_scalar(g, IPU_DIV, ipu_reduce(g, IPU_REDUCE_SUM, x, axes, 1), 0);
    return ipu_reduce(g, IPU_REDUCE_SUM, x, axes, 1 / (double)count);
}

ipu_value *ipu_along_axis(ipu_graph *g, ipu_value *vector, int axis, int rank) {
    if (!vector)
        return NULL;
    int64_t dims[IPU_MAX_RANK];
    for (int i = 0; i < rank - axis; i++)
        dims[i] = i ? 1 : ipu_type_elems(&vector->type);
    return ipu_reshape(g, vector, rank - axis, dims);
}

ipu_value *ipu_positions(ipu_graph *g, const ipu_type *type, int axis) {
    return ipu_along_axis(g, ipu_iota(g, type->dims[axis]), axis, type->rank);
}

ipu_value *ipu_regroup(ipu_graph *g, ipu_value *x, int axis, int count, size_t new_count,
                       const int64_t *extents) {
    if (!x)
        return NULL;
    if ((size_t)(x->type.rank - count) + new_count > IPU_MAX_RANK)
        return ipu_module_fail(g->module, ipu_error(IPU_UNSUPPORTED, "it would take more than %d axes for %s",
                                                    IPU_MAX_RANK, ipu_type_label(&x->type).chars));
    int64_t dims[IPU_MAX_RANK];
    int rank = 0;
    for (int i = 0; i < axis; i++)
        dims[rank++] = x->type.dims[i];
    for (size_t i = 0; i < new_count; i++)
        dims[rank++] = extents[i];
    for (int i = axis + count; i < x->type.rank; i++)
        dims[rank++] = x->type.dims[i];
    return ipu_reshape(g, x, rank, dims);
}

ipu_value *ipu_move_axis(ipu_graph *g, ipu_value *x, int from, int to) {
    if (!x || from == to)
        return x;
    int64_t perm[IPU_MAX_RANK];
    for (int i = 0, next = 0; i < x->type.rank; i++) {
        next += next == from;
        perm[i] = i == to ? from : next++;
    }
    return ipu_transpose(g, x, perm);
}

ipu_value *ipu_pad_axis(ipu_graph *g, ipu_value *x, int axis, int64_t before, int64_t after, double value) {
    if (x && (before > 0 || after > 0)) {
        int64_t befores[IPU_MAX_RANK] = {0};
        int64_t afters[IPU_MAX_RANK] = {0};
        befores[axis] = ipu_max64(before, 0);
        afters[axis] = ipu_max64(after, 0);
        x = ipu_pad(g, x, befores, afters, value);
    }
    if (!x || (before >= 0 && after >= 0))
        return x;
    int64_t start = ipu_max64(-before, 0);
    return ipu_slice(g, x, axis, start, x->type.dims[axis] - start + ipu_min64(after, 0), 1);
}

ipu_value *ipu_flip(ipu_graph *g, ipu_value *x, int axis) {
    if (!x || x->type.dims[axis] < 2)
        return x;
    return ipu_slice(g, x, axis, x->type.dims[axis] - 1, x->type.dims[axis], -1);
}
