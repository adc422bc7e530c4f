/* The primitive that fails a run if its input, one bool, is true. */
#include "engine/ops/primitives.h"

static ipu_status *shape(const ipu_node *node, ipu_type *out) {
    (void)out;
    if (ipu_type_equal(&node->in[0]->type, &(ipu_type){.dtype = IPU_BOOL}))
        return NULL;
    return ipu_error(IPU_INVALID, "the condition is %s, but must be a bool of rank 0",
                     ipu_type_label(&node->in[0]->type).chars);
}

const ipu_op ipu_op_abort = {.name = "abort",
                             .min_inputs = 1,
                             .max_inputs = 1,
                             .flags = IPU_OP_PAYLOAD | IPU_OP_EFFECT,
                             .count_outputs = ipu_no_outputs,
                             .shape = shape};
