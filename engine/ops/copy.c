/* A copy to another IPU. */
#include "engine/ops/backward.h"
#include "sim/program.h"

#include <inttypes.h>

static ipu_status *shape(const ipu_node *node, ipu_type *out) {
    int64_t ipu = ipu_node_int(node, "to_ipu", -1);
    if (ipu < 0 || ipu >= IPU_MAX_IPUS)
        return ipu_error(IPU_INVALID, "IPU %" PRId64 " is not in 0 to %d", ipu, IPU_MAX_IPUS - 1);
    *out = node->in[0]->type;
    return NULL;
}

static void grad(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    ipu_site *site = &b->graph->module->site;
    int source = node->in[0]->ipu == IPU_UNPLACED ? site->ipu : node->in[0]->ipu;
    site->ipu = node->out[0]->ipu;
    out_dx[0] = ipu_copy(b->graph, b->dy[0], source);
}

const ipu_op ipu_op_copy = {.name = "copy",
                            .min_inputs = 1,
                            .max_inputs = 1,
                            .attrs = "to_ipu",
                            .flags = IPU_OP_PAYLOAD,
                            .shape = shape,
                            .grad = grad};

ipu_value *ipu_copy(ipu_graph *g, ipu_value *x, int ipu) {
    ipu_value *copy = ipu_emit(g, &ipu_op_copy, IPU_INPUTS(x), IPU_ATTRS(IPU_INT("to_ipu", ipu)));
    if (copy)
        copy->name = x->name;
    return copy;
}

ipu_value *ipu_copy_to_ipu(ipu_graph *graph, ipu_value *value, int ipu) {
    return ipu_graph_begin_op(graph, "copy_to_ipu") ? ipu_copy(graph, value, ipu) : NULL;
}
