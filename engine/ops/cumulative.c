/* Running sums, products and extremes. */
#include "engine/ops/backward.h"

#include <math.h>

static ipu_status *shape(const ipu_node *n, ipu_type *out_type) {
    int axis;
    IPU_TRY(ipu_formula_axis(n, n->in[0]->type.rank, -1, &axis));
    return ipu_shape_of_numbers(n, out_type);
}

static ipu_status *shape_of_floats(const ipu_node *n, ipu_type *out_type) {
    IPU_TRY(ipu_expect_float(n->in[0]));
    return shape(n, out_type);
}

/* Moves x by `distance` in the direction of the run, bringing in the identity. */
static ipu_value *delay(ipu_graph *g, const ipu_node *n, ipu_value *x, int64_t distance, double identity) {
    if (ipu_node_int(n, "reverse", 0))
        distance = -distance;
    return ipu_pad_axis(g, x, ipu_axis_or_last(g, n), distance, -distance, identity);
}

/* Each round doubles how far back an element has gathered. */
static ipu_value *scan(ipu_graph *g, const ipu_node *n, ipu_value *x, const ipu_op *combine,
                       double identity) {
    for (int64_t reach = 1; reach < n->in[0]->type.dims[ipu_axis_or_last(g, n)]; reach *= 2)
        x = ipu_emit(g, combine, IPU_INPUTS(x, delay(g, n, x, reach, identity)), IPU_NO_ATTRS);
    return x;
}

static ipu_value *run(ipu_graph *g, const ipu_node *n, const ipu_op *combine, double identity) {
    ipu_value *x = ipu_node_int(n, "exclusive", 0) ? delay(g, n, n->in[0], 1, identity) : n->in[0];
    return ipu_as_result(g, n, scan(g, n, ipu_widen(g, x), combine, identity));
}

static ipu_value *sum(ipu_graph *g, const ipu_node *n) {
    return run(g, n, &ipu_elementwise_ops[IPU_ADD], 0);
}

static ipu_value *product(ipu_graph *g, const ipu_node *n) {
    return run(g, n, &ipu_elementwise_ops[IPU_MUL], 1);
}

static ipu_value *log_sum_exp(ipu_graph *g, const ipu_node *n) {
    return run(g, n, &ipu_op_log_add_exp, -INFINITY);
}

static ipu_status *extreme_shape(const ipu_node *n, ipu_type *out_types) {
    IPU_TRY(shape(n, &out_types[0]));
    out_types[1] = out_types[0];
    out_types[1].dtype = IPU_INT32;
    return NULL;
}

static void extreme(ipu_graph *g, const ipu_node *n, ipu_value **out_results) {
    ipu_value *x = n->in[0];
    bool is_max = n->op == &ipu_op_cummax;
    double identity = ipu_reduction_identity(is_max ? IPU_REDUCE_MAX : IPU_REDUCE_MIN, x->type.dtype);
    out_results[0] = scan(g, n, x, &ipu_elementwise_ops[is_max ? IPU_MAXIMUM : IPU_MINIMUM], identity);
    ipu_value *is_record =
        ipu_binary(g, IPU_OR, ipu_binary(g, IPU_EQUAL, x, out_results[0]), ipu_differs(g, x, x));
    ipu_value *places = ipu_masked(g, is_record, ipu_positions(g, &x->type, ipu_axis_or_last(g, n)));
    out_results[1] = scan(g, n, places, &ipu_elementwise_ops[IPU_MAXIMUM], 0);
}

static void extreme_gradient(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    if (b->dy[0])
        out_dx[0] =
            ipu_emit(g, &ipu_op_scatter_elements,
                     IPU_INPUTS(ipu_filled(g, &n->in[0]->type, 0), ipu_recall(b, n->out[1]), b->dy[0]),
                     IPU_ATTRS(IPU_INT("axis", ipu_axis_or_last(g, n)), IPU_INT("mode", IPU_SCATTER_ADD)));
}

static void sum_gradient(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    out_dx[0] = ipu_emit(b->graph, n->op, IPU_INPUTS(b->dy[0]),
                         IPU_ATTRS(IPU_INT("axis", ipu_node_int(n, "axis", -1)),
                                   IPU_INT("exclusive", ipu_node_int(n, "exclusive", 0)),
                                   IPU_INT("reverse", !ipu_node_int(n, "reverse", 0))));
}

const ipu_op ipu_op_cumsum =
    IPU_DIFFERENTIABLE("cumsum", 1, 1, "axis exclusive reverse", shape, sum, sum_gradient);
const ipu_op ipu_op_cumprod = IPU_COMPOSITE("cumprod", 1, 1, "axis exclusive reverse", shape, product);
const ipu_op ipu_op_cum_log_sum_exp =
    IPU_COMPOSITE("cum_log_sum_exp", 1, 1, "axis exclusive reverse", shape_of_floats, log_sum_exp);

#define EXTREME(op_name)                                                                                     \
    {                                                                                                        \
        .name = (op_name), .min_inputs = 1, .max_inputs = 1, .attrs = "axis",                                \
        .count_outputs = ipu_two_outputs, .shape = extreme_shape, .expand_all = extreme,                     \
        .grad = extreme_gradient                                                                             \
    }
const ipu_op ipu_op_cummax = EXTREME("cummax");
const ipu_op ipu_op_cummin = EXTREME("cummin");
