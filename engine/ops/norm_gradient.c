/* The gradient of the norms that take their statistics from their input. It works those out again, so only
 * the input and the scale are kept. */
#include "engine/ops/backward.h"

/* How the op sees its operands. */
typedef struct norm_shapes {
    ipu_type x, weights[2]; /* the scale and the bias broadcast against x */
    unsigned axes;
} norm_shapes;

static ipu_status *read_shapes(const ipu_node *n, norm_shapes *out) {
    const ipu_type *x = &n->in[0]->type;
    if (n->op == &ipu_op_batch_norm_training) {
        ipu_type weights = {x->dtype, x->rank - 1, {x->dims[1]}};
        for (int a = 1; a < weights.rank; a++)
            weights.dims[a] = 1;
        *out = (norm_shapes){*x, {weights, weights}, ((1U << x->rank) - 1) & ~2U};
        return NULL;
    }
    if (n->op != &ipu_op_group_norm && n->op != &ipu_op_instance_norm) {
        out->x = *x;
        for (size_t i = 1; i < n->input_count; i++)
            out->weights[i - 1] = n->in[i]->type;
        return ipu_axes_or_last(n, &out->axes);
    }
    if (x->rank == IPU_MAX_RANK)
        return ipu_error(IPU_UNSUPPORTED, "it would take more than %d axes", IPU_MAX_RANK);
    int64_t groups = n->op == &ipu_op_group_norm ? ipu_node_int(n, "groups", 1) : x->dims[1];
    out->x = (ipu_type){x->dtype, x->rank + 1, {x->dims[0], groups, x->dims[1] / groups}};
    ipu_type weights = {x->dtype, x->rank, {groups, x->dims[1] / groups}};
    for (int a = 2; a < x->rank; a++) {
        out->x.dims[a + 1] = x->dims[a];
        weights.dims[a] = 1;
    }
    out->weights[0] = out->weights[1] = weights;
    out->axes = ((1U << out->x.rank) - 1) & ~3U;
    return NULL;
}

static ipu_value *shaped(ipu_graph *g, ipu_value *x, const ipu_type *type) {
    return ipu_widen(g, ipu_reshape(g, x, type->rank, type->dims));
}

static ipu_value *of_weights(ipu_graph *g, ipu_value *terms, const ipu_type *shape,
                             const ipu_value *weights) {
    ipu_value like = {.type = *shape};
    like.type.dtype = weights->type.dtype;
    return ipu_reshape_like(g, ipu_sum_like(g, terms, &like), weights);
}

/* The values that several steps read are made afresh for each, so that they fuse and are never stored. */
typedef struct statistics {
    ipu_value *x, *mean, *gain; /* rms_norm has no mean */
    ipu_value *dy, *scale;      /* the scale may be NULL */
} statistics;

static ipu_value *centred(ipu_graph *g, const statistics *s) {
    return s->mean ? ipu_sub(g, s->x, s->mean) : s->x;
}

static ipu_value *normalised(ipu_graph *g, const statistics *s) {
    return ipu_mul(g, centred(g, s), s->gain);
}

static ipu_value *normalised_gradient(ipu_graph *g, const statistics *s) {
    return s->scale ? ipu_mul(g, s->dy, s->scale) : s->dy;
}

static ipu_value *of_input(ipu_graph *g, const ipu_node *n, const statistics *s, unsigned axes) {
    ipu_value *overlap = ipu_norm_mean(g, n, ipu_mul(g, normalised_gradient(g, s), normalised(g, s)), axes);
    ipu_value *dx = ipu_sub(g, normalised_gradient(g, s), ipu_mul(g, normalised(g, s), overlap));
    if (s->mean)
        dx = ipu_sub(g, dx, ipu_norm_mean(g, n, normalised_gradient(g, s), axes));
    return ipu_mul(g, dx, s->gain);
}

void ipu_norm_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    norm_shapes shapes = {0};
    if (!ipu_succeeds(g, read_shapes(node, &shapes)))
        return;
    statistics s = {.x = shaped(g, ipu_recall(b, node->in[0]), &shapes.x),
                    .dy = shaped(g, b->dy[0], &shapes.x)};
    if (node->input_count > 1)
        s.scale = shaped(g, ipu_recall(b, node->in[1]), &shapes.weights[0]);
    if (node->op != &ipu_op_rms_norm)
        s.mean = ipu_norm_mean(g, node, s.x, shapes.axes);
    ipu_value *offset = centred(g, &s);
    ipu_value *variance = ipu_norm_mean(g, node, ipu_mul(g, offset, offset), shapes.axes);
    s.gain =
        ipu_inverse(g, ipu_unary(g, IPU_SQRT, ipu_plus(g, variance, ipu_node_real(node, "epsilon", 1e-5))));
    out_dx[0] = ipu_as_result(g, node, of_input(g, node, &s, shapes.axes));
    if (node->input_count > 1)
        out_dx[1] = of_weights(g, ipu_mul(g, s.dy, normalised(g, &s)), &shapes.weights[0], node->in[1]);
    if (node->input_count > 2)
        out_dx[2] = of_weights(g, s.dy, &shapes.weights[1], node->in[2]);
}
