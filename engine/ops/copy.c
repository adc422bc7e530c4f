/* A copy to another IPU. */
#include "engine/ops/primitives.h"
#include "sim/program.h"

#include <inttypes.h>

static ipu_status *shape(const ipu_node *node, ipu_type *out) {
    int64_t ipu = ipu_node_int(node, "to_ipu", -1);
    if (ipu < 0 || ipu >= IPU_MAX_IPUS)
        return ipu_error(IPU_INVALID, "IPU %" PRId64 " is not in 0 to %d", ipu, IPU_MAX_IPUS - 1);
    *out = node->in[0]->type;
    return NULL;
}

const ipu_op ipu_op_copy = {.name = "copy",
                            .min_inputs = 1,
                            .max_inputs = 1,
                            .attrs = "to_ipu",
                            .flags = IPU_OP_PAYLOAD,
                            .shape = shape};

ipu_value *ipu_copy(ipu_graph *g, ipu_value *x, int ipu) {
    ipu_value *copy = ipu_emit(g, &ipu_op_copy, IPU_INPUTS(x), IPU_ATTRS(IPU_INT("to_ipu", ipu)));
    if (copy)
        copy->name = x->name;
    return copy;
}

ipu_value *ipu_copy_to_ipu(ipu_graph *graph, ipu_value *value, int ipu) {
    return ipu_graph_begin_op(graph, "copy_to_ipu") ? ipu_copy(graph, value, ipu) : NULL;
}
