/* The reduce primitive. After fusion it reduces an expression of its inputs. */
#include "engine/ops/backward.h"

ipu_status *ipu_node_axes(const ipu_node *node, int rank, unsigned *out_axes) {
    const ipu_attr *axes = ipu_node_attr(node, "axes");
    *out_axes = axes ? 0 : (1U << rank) - 1;
    if (axes && !axes->ints)
        return ipu_error(IPU_INVALID, "'axes' must be a list of integers");
    for (size_t i = 0; axes && i < axes->count; i++) {
        int axis;
        IPU_TRY(ipu_axis_resolve(axes->ints[i], rank, &axis));
        *out_axes |= 1U << axis;
    }
    return NULL;
}

static ipu_status *shape(const ipu_node *node, ipu_type *out) {
    *out = node->payload.expression.term_count ? node->payload.type : node->in[0]->type;
    if (!node->payload.expression.term_count)
        IPU_TRY(ipu_refuse_float8(node->in[0]));
    if (out->dtype == IPU_BOOL && ipu_node_int(node, "reduction", 0) < IPU_REDUCE_MAX)
        return ipu_error(IPU_INVALID, "cannot add or multiply bools");
    if (!ipu_dtype_is_float(out->dtype) && ipu_node_real(node, "scale", 1) != 1)
        return ipu_error(IPU_INVALID, "only a reduction of floats can be scaled");
    unsigned axes;
    IPU_TRY(ipu_node_axes(node, out->rank, &axes));
    for (int a = 0; a < out->rank; a++)
        if (axes & (1U << a))
            out->dims[a] = 1;
    return NULL;
}

static ipu_value *expand(ipu_graph *g, const ipu_node *node) {
    const ipu_type *type = &node->out[0]->type;
    if (node->payload.expression.term_count || ipu_type_elems(&node->in[0]->type) > 0)
        return NULL;
    double identity = ipu_reduction_identity((ipu_reduction)ipu_node_int(node, "reduction", 0), type->dtype);
    return ipu_filled(g, type, identity * ipu_node_real(node, "scale", 1));
}

/* Floats that tie share it equally. */
static ipu_value *extreme_gradient(ipu_graph *g, ipu_value *dy, ipu_value *x, ipu_value *y, unsigned axes) {
    if (dy && ipu_dtype_is_float(dy->type.dtype)) {
        ipu_value *wins = ipu_cast(g, ipu_binary(g, IPU_EQUAL, x, y), IPU_FLOAT32);
        dy = ipu_div(g, ipu_widen(g, dy), ipu_reduce(g, IPU_REDUCE_SUM, wins, axes, 1));
    }
    return ipu_masked(g, ipu_binary(g, IPU_EQUAL, x, y), dy);
}

/* The product of the other elements, which is not the whole product divided by this one if that is 0. */
static ipu_value *product_gradient(ipu_graph *g, ipu_value *dy, ipu_value *x, unsigned axes) {
    ipu_value *is_zero = ipu_with_scalar(g, IPU_EQUAL, x, 0);
    ipu_value *factors = ipu_where(g, is_zero, ipu_scalar(g, x, 1), x);
    ipu_value *others = ipu_div(g, ipu_reduce(g, IPU_REDUCE_PROD, factors, axes, 1), factors);
    ipu_value *zeros = ipu_cast(g, is_zero, IPU_INT32);
    ipu_value *no_other_is_zero =
        ipu_binary(g, IPU_EQUAL, zeros, ipu_reduce(g, IPU_REDUCE_SUM, zeros, axes, 1));
    return ipu_masked(g, no_other_is_zero, ipu_mul(g, ipu_widen(g, dy), others));
}

static void grad(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    const ipu_type *type = &node->in[0]->type;
    unsigned axes;
    if (!ipu_succeeds(g, ipu_node_axes(node, type->rank, &axes)))
        return;
    ipu_reduction reduction = (ipu_reduction)ipu_node_int(node, "reduction", 0);
    ipu_value *dx = ipu_times(g, b->dy[0], ipu_node_real(node, "scale", 1));
    if (reduction == IPU_REDUCE_SUM) {
        dx = ipu_broadcast(g, dx, type->rank, type->dims);
    } else if (reduction == IPU_REDUCE_PROD) {
        dx = product_gradient(g, dx, ipu_recall_wide(b, node->in[0]), axes);
    } else {
        ipu_value *x = ipu_recall(b, node->in[0]);
        dx = extreme_gradient(g, dx, x, ipu_reduce(g, reduction, x, axes, 1), axes);
    }
    out_dx[0] = ipu_cast(g, dx, type->dtype);
}

const ipu_op ipu_op_reduce = {.name = "reduce",
                              .max_inputs = IPU_MAX_EXPRESSION_INPUTS,
                              .attrs = "reduction axes scale",
                              .flags = IPU_OP_PAYLOAD,
                              .shape = shape,
                              .expand = expand,
                              .grad = grad};

ipu_value *ipu_reduce(ipu_graph *g, ipu_reduction reduction, ipu_value *x, unsigned axes, double scale) {
    int64_t list[IPU_MAX_RANK];
    int count = 0;
    for (int a = 0; a < IPU_MAX_RANK; a++)
        if (axes & (1U << a))
            list[count++] = a;
    return ipu_emit(
        g, &ipu_op_reduce, IPU_INPUTS(x),
        IPU_ATTRS(IPU_INT("reduction", reduction), IPU_INTS("axes", count, list), IPU_REAL("scale", scale)));
}
