#include "engine/ops/scheduled.h"

static ipu_status *shape(const ipu_node *node, ipu_type *out) {
    *out = node->payload.type;
    return NULL;
}

static ipu_status *seed_shape(const ipu_node *node, ipu_type *out) {
    (void)node;
    *out = (ipu_type){IPU_UINT32, 1, {2}};
    return NULL;
}

static ipu_value *fixed_seed(ipu_graph *g, const ipu_node *node) {
    return ipu_splat(g, &node->out[0]->type, (double)ipu_node_int(node, "number", 0));
}

const ipu_op ipu_op_step_seed = {.name = "step_seed",
                                 .attrs = "number",
                                 .flags = IPU_OP_UNFOLDED,
                                 .shape = seed_shape,
                                 .expand = fixed_seed};
const ipu_op ipu_op_loss_scale = {
    .name = "loss_scale", .flags = IPU_OP_PAYLOAD | IPU_OP_UNFOLDED, .shape = shape};

ipu_value *ipu_step_seed(ipu_graph *g, uint32_t number) {
    return ipu_emit(g, &ipu_op_step_seed, 0, NULL, IPU_ATTRS(IPU_INT("number", number)));
}
