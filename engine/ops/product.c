/* The primitive behind matmul and convolution. Their shape rules have checked its operands. */
#include "engine/ops/primitives.h"

static ipu_status *shape(const ipu_node *node, ipu_type *out) {
    const ipu_type *right = &node->in[1]->type;
    ipu_filter filter;
    IPU_TRY(ipu_node_filter(node, &filter));
    *out = node->in[0]->type;
    out->rank--;
    IPU_TRY(ipu_filter_apply(&filter, out));
    out->dims[out->rank++] = right->dims[right->rank - 1];
    return NULL;
}

static ipu_value *expand(ipu_graph *g, const ipu_node *node) {
    return ipu_type_elems(&node->in[0]->type) == 0 ? ipu_filled(g, &node->out[0]->type, 0) : NULL;
}

const ipu_op ipu_op_product = {.name = "product",
                               .min_inputs = 2,
                               .max_inputs = 2,
                               .attrs = "group_rank strides dilations before after",
                               .flags = IPU_OP_PAYLOAD,
                               .shape = shape,
                               .expand = expand};

ipu_value *ipu_product(ipu_graph *g, ipu_value *left, ipu_value *right, int group_rank,
                       const ipu_filter *filter) {
    return ipu_emit(g, &ipu_op_product, IPU_INPUTS(left, right),
                    IPU_ATTRS(IPU_INT("group_rank", group_rank), IPU_FILTER_ATTRS(filter)));
}
