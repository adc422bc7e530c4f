#include "engine/ops/backward.h"

static ipu_status *shape(const ipu_node *node, ipu_type *out) {
    *out = node->in[0]->type;
    int64_t before[IPU_MAX_RANK];
    int64_t after[IPU_MAX_RANK];
    IPU_TRY(ipu_node_ints(node, "before", (size_t)out->rank, 0, before));
    IPU_TRY(ipu_node_ints(node, "after", (size_t)out->rank, 0, after));
    for (int a = 0; a < out->rank; a++) {
        if (before[a] < 0 || after[a] < 0 || before[a] > IPU_MAX_ELEMS || after[a] > IPU_MAX_ELEMS)
            return ipu_error(IPU_INVALID, "the padding of axis %d is negative or too large", a);
        out->dims[a] += before[a] + after[a];
    }
    return NULL;
}

static ipu_value *expand(ipu_graph *g, const ipu_node *node) {
    ipu_value *x = node->in[0];
    const ipu_type *type = &node->out[0]->type;
    if (ipu_type_elems(&x->type) == 0)
        return ipu_filled(g, type, ipu_node_real(node, "value", 0));
    return ipu_type_equal(&x->type, type) ? x : NULL;
}

static void grad(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    const ipu_type *x = &node->in[0]->type;
    const ipu_attr *before = ipu_node_attr(node, "before");
    out_dx[0] = b->dy[0];
    for (int a = 0; a < x->rank; a++)
        out_dx[0] = ipu_slice(b->graph, out_dx[0], a, before ? before->ints[a] : 0, x->dims[a], 1);
}

const ipu_op ipu_op_pad = {.name = "pad",
                           .min_inputs = 1,
                           .max_inputs = 1,
                           .attrs = "before after value",
                           .shape = shape,
                           .expand = expand,
                           .grad = grad};

ipu_value *ipu_pad(ipu_graph *g, ipu_value *x, const int64_t *before, const int64_t *after, double value) {
    if (!x)
        return NULL;
    return ipu_emit(g, &ipu_op_pad, IPU_INPUTS(x),
                    IPU_ATTRS(IPU_INTS("before", x->type.rank, before),
                              IPU_INTS("after", x->type.rank, after), IPU_REAL("value", value)));
}
