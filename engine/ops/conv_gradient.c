/* A convolution takes an image to features, and a transposed one with the same weights takes features to an
 * image. So each is the other's gradient, and they share that of the weights. */
#include "base/arithmetic.h"
#include "engine/ops/backward.h"

enum {
    FIRST_SPACE_AXIS = 2
};

/* The filter whose windows reach exactly from the image to the features. Its padding may be negative. */
static bool exact_filter(ipu_graph *g, const ipu_node *n, const ipu_type *image, const ipu_type *features,
                         ipu_filter *out_filter) {
    if (!ipu_succeeds(g, n->op == &ipu_op_conv_transpose ? ipu_transposed_filter(n, out_filter)
                                                         : ipu_node_filter(n, out_filter)))
        return false;
    for (int i = 0; i < out_filter->rank; i++) {
        int axis = FIRST_SPACE_AXIS + i;
        out_filter->after[i] = (features->dims[axis] - 1) * out_filter->strides[i] +
                               ipu_filter_span(out_filter, i) - out_filter->before[i] - image->dims[axis];
    }
    return true;
}

/* ipu_conv, for padding that may be negative. */
static ipu_value *convolve(ipu_graph *g, const ipu_node *n, ipu_value *image, ipu_value *weights,
                           ipu_filter filter) {
    for (int i = 0; i < filter.rank; i++) {
        if (filter.before[i] >= 0 && filter.after[i] >= 0)
            continue;
        bool crops_only = image && image->type.dims[FIRST_SPACE_AXIS + i] + ipu_min64(filter.before[i], 0) +
                                           ipu_min64(filter.after[i], 0) >
                                       0;
        int64_t before = crops_only ? ipu_min64(filter.before[i], 0) : filter.before[i];
        int64_t after = crops_only ? ipu_min64(filter.after[i], 0) : filter.after[i];
        image = ipu_pad_axis(g, image, FIRST_SPACE_AXIS + i, before, after, 0);
        filter.before[i] -= before;
        filter.after[i] -= after;
    }
    return ipu_tuned_like(ipu_conv(g, image, weights, &filter, ipu_node_int(n, "groups", 1)), n);
}

/* The features slide over the image, with the batch as their channels. */
static ipu_value *of_weights(ipu_graph *g, const ipu_node *n, ipu_value *image, ipu_value *features,
                             ipu_filter filter) {
    if (!image)
        return NULL;
    int64_t groups = ipu_node_int(n, "groups", 1);
    int64_t batch = image->type.dims[0];
    image = ipu_regroup(g, image, 1, 1, IPU_DIMS(groups, image->type.dims[1] / groups));
    image = ipu_move_axis(g, ipu_move_axis(g, image, 0, 2), 1, 0);
    image = ipu_regroup(g, image, 1, 2, IPU_DIMS(groups * batch));
    ipu_filter swapped = filter;
    for (int i = 0; i < filter.rank; i++) {
        swapped.strides[i] = filter.dilations[i];
        swapped.dilations[i] = filter.strides[i];
    }
    return ipu_move_axis(g, convolve(g, n, image, ipu_move_axis(g, features, 0, 1), swapped), 0, 1);
}

void ipu_conv_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    ipu_filter filter;
    if (!exact_filter(g, node, &node->in[0]->type, &node->out[0]->type, &filter))
        return;
    if (b->is_wanted[0]) {
        ipu_value *dx = ipu_emit(
            g, &ipu_op_conv_transpose, IPU_INPUTS(b->dy[0], ipu_recall(b, node->in[1])),
            IPU_ATTRS(IPU_INT("groups", ipu_node_int(node, "groups", 1)), IPU_FILTER_ATTRS(&filter)));
        out_dx[0] = ipu_tuned_like(dx, node);
    }
    if (b->is_wanted[1])
        out_dx[1] = of_weights(g, node, ipu_recall(b, node->in[0]), b->dy[0], filter);
}

void ipu_conv_transpose_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    ipu_filter filter;
    if (!exact_filter(g, node, &node->out[0]->type, &node->in[0]->type, &filter))
        return;
    if (b->is_wanted[0])
        out_dx[0] = convolve(g, node, b->dy[0], ipu_recall(b, node->in[1]), filter);
    if (b->is_wanted[1])
        out_dx[1] = of_weights(g, node, b->dy[0], ipu_recall(b, node->in[0]), filter);
}
