/* Rotary position embedding: adjacent pairs along the last axis are turned as complex numbers. The tables of
 * sines and cosines have one column for each pair, and the elements beyond those pairs are left alone. */
#include "engine/ops/backward.h"

static ipu_status *shape(const ipu_node *n, ipu_type *out_type) {
    const ipu_type *table = &n->in[1]->type;
    for (size_t i = 0; i < n->input_count; i++)
        IPU_TRY(ipu_expect_float(n->in[i]));
    *out_type = n->in[0]->type;
    if (!ipu_type_equal(table, &n->in[2]->type))
        return ipu_error(IPU_INVALID, "the sines are %s, but the cosines are %s", ipu_type_label(table).chars,
                         ipu_type_label(&n->in[2]->type).chars);
    int added = out_type->rank - table->rank;
    bool fits = table->rank > 0 && added >= 0 &&
                2 * table->dims[table->rank - 1] <= out_type->dims[out_type->rank - 1];
    for (int a = 0; fits && a < table->rank - 1; a++)
        fits = table->dims[a] == 1 || table->dims[a] == out_type->dims[added + a];
    return fits ? NULL
                : ipu_error(IPU_INVALID, "tables of %s do not broadcast to pairs of the elements of %s",
                            ipu_type_label(table).chars, ipu_type_label(out_type).chars);
}

static int64_t pair_count(const ipu_node *n) {
    return n->in[1]->type.dims[n->in[1]->type.rank - 1];
}

static ipu_value *pairs_of(ipu_graph *g, const ipu_node *n, ipu_value *x) {
    int axis = n->in[0]->type.rank - 1;
    return ipu_regroup(g, ipu_slice(g, x, axis, 0, 2 * pair_count(n), 1), axis, 1,
                       IPU_DIMS(pair_count(n), 2));
}

/* (a, b) becomes (-b, a). */
static ipu_value *quarter_turned(ipu_graph *g, const ipu_node *n, ipu_value *x) {
    static const float signs[] = {-1, 1};
    ipu_value *swapped = ipu_widen(g, ipu_flip(g, pairs_of(g, n, x), n->in[0]->type.rank));
    return ipu_mul(g, swapped, ipu_constant_borrowed(g, &(ipu_type){IPU_FLOAT32, 1, {2}}, signs));
}

static ipu_value *for_both(ipu_graph *g, ipu_value *table) {
    return table ? ipu_regroup(g, table, table->type.rank, 0, IPU_DIMS(1)) : NULL;
}

static ipu_value *expand(ipu_graph *g, const ipu_node *n) {
    ipu_value *x = n->in[0];
    int axis = x->type.rank - 1;
    int64_t turned = 2 * pair_count(n);
    ipu_value *along = ipu_mul(g, ipu_widen(g, pairs_of(g, n, x)), ipu_widen(g, for_both(g, n->in[2])));
    ipu_value *across = ipu_mul(g, quarter_turned(g, n, x), ipu_widen(g, for_both(g, n->in[1])));
    ipu_value *y =
        ipu_regroup(g, ipu_cast(g, ipu_add(g, along, across), x->type.dtype), axis, 2, IPU_DIMS(turned));
    return ipu_concat(g, IPU_INPUTS(y, ipu_slice(g, x, axis, turned, x->type.dims[axis] - turned, 1)), axis);
}

static ipu_value *of_table(ipu_graph *g, const ipu_node *n, ipu_value *dy, ipu_value *factors) {
    ipu_value like = {.type = n->in[1]->type};
    ipu_value *terms = ipu_mul(g, ipu_widen(g, pairs_of(g, n, dy)), factors);
    if (!terms)
        return NULL;
    like.type.dims[like.type.rank++] = 1;
    return ipu_reshape_like(g, ipu_sum_like(g, terms, &like), n->in[1]);
}

static void grad(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    ipu_value *sines = ipu_unary(g, IPU_NEG, ipu_recall(b, n->in[1]));
    out_dx[0] = ipu_emit(g, n->op, IPU_INPUTS(b->dy[0], sines, ipu_recall(b, n->in[2])), IPU_NO_ATTRS);
    ipu_value *x = ipu_recall(b, n->in[0]);
    out_dx[1] = of_table(g, n, b->dy[0], quarter_turned(g, n, x));
    out_dx[2] = of_table(g, n, b->dy[0], ipu_widen(g, pairs_of(g, n, x)));
}

const ipu_op ipu_op_rotary = IPU_DIFFERENTIABLE("rotary", 3, 3, NULL, shape, expand, grad);
