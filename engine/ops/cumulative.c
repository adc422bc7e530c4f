/* Running sums and products. */
#include "engine/ops/backward.h"

static ipu_status *shape(const ipu_node *n, ipu_type *out_type) {
    int axis;
    IPU_TRY(ipu_formula_axis(n, n->in[0]->type.rank, -1, &axis));
    return ipu_shape_of_numbers(n, out_type);
}

/* Moves x by `distance` in the direction of the run, bringing in the identity. */
static ipu_value *delay(ipu_graph *g, const ipu_node *n, ipu_value *x, int axis, int64_t distance) {
    if (ipu_node_int(n, "reverse", 0))
        distance = -distance;
    return ipu_pad_axis(g, x, axis, distance, -distance, n->op == &ipu_op_cumprod);
}

/* Each round doubles how far back an element has gathered. */
static ipu_value *expand(ipu_graph *g, const ipu_node *n) {
    int axis;
    if (!ipu_succeeds(g, ipu_formula_axis(n, n->in[0]->type.rank, -1, &axis)))
        return NULL;
    ipu_value *y = ipu_widen(g, ipu_node_int(n, "exclusive", 0) ? delay(g, n, n->in[0], axis, 1) : n->in[0]);
    for (int64_t reach = 1; reach < n->in[0]->type.dims[axis]; reach *= 2)
        y = ipu_binary(g, n->op == &ipu_op_cumprod ? IPU_MUL : IPU_ADD, y, delay(g, n, y, axis, reach));
    return ipu_as_result(g, n, y);
}

static void sum_gradient(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    out_dx[0] = ipu_emit(b->graph, n->op, IPU_INPUTS(b->dy[0]),
                         IPU_ATTRS(IPU_INT("axis", ipu_node_int(n, "axis", -1)),
                                   IPU_INT("exclusive", ipu_node_int(n, "exclusive", 0)),
                                   IPU_INT("reverse", !ipu_node_int(n, "reverse", 0))));
}

const ipu_op ipu_op_cumsum =
    IPU_DIFFERENTIABLE("cumsum", 1, 1, "axis exclusive reverse", shape, expand, sum_gradient);
const ipu_op ipu_op_cumprod = IPU_COMPOSITE("cumprod", 1, 1, "axis exclusive reverse", shape, expand);
