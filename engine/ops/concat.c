#include "engine/ops/backward.h"

static ipu_status *shape(const ipu_node *node, ipu_type *out) {
    *out = node->in[0]->type;
    int axis;
    IPU_TRY(ipu_axis_resolve(ipu_node_int(node, "axis", 0), out->rank, &axis));
    for (size_t i = 1; i < node->input_count; i++) {
        const ipu_type *part = &node->in[i]->type;
        ipu_type aligned = *part;
        aligned.dims[axis] = out->dims[axis];
        if (!ipu_type_equal(&aligned, out))
            return ipu_error(IPU_INVALID, "cannot join %s and %s along axis %d",
                             ipu_type_label(&node->in[0]->type).chars, ipu_type_label(part).chars, axis);
        aligned.dims[axis] += part->dims[axis];
        IPU_TRY(ipu_type_make(aligned.dtype, aligned.rank, aligned.dims, out));
    }
    return NULL;
}

static ipu_value *expand(ipu_graph *g, const ipu_node *node) {
    (void)g;
    for (size_t i = 0; i < node->input_count; i++)
        if (ipu_type_equal(&node->in[i]->type, &node->out[0]->type))
            return node->in[i];
    return NULL;
}

static void grad(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    int axis = ipu_node_axis(node, node->in[0]->type.rank);
    int64_t start = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        int64_t count = node->in[i]->type.dims[axis];
        if (b->is_wanted[i])
            out_dx[i] = ipu_slice(b->graph, b->dy[0], axis, start, count, 1);
        start += count;
    }
}

const ipu_op ipu_op_concat = {.name = "concat",
                              .min_inputs = 1,
                              .max_inputs = IPU_ANY_COUNT,
                              .attrs = "axis",
                              .shape = shape,
                              .expand = expand,
                              .grad = grad};

ipu_value *ipu_concat(ipu_graph *g, size_t count, ipu_value *const *parts, int axis) {
    return ipu_emit(g, &ipu_op_concat, count, parts, IPU_ATTRS(IPU_INT("axis", axis)));
}
