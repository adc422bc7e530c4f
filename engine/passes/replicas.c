#include "engine/ops/collectives.h"
#include "engine/passes/passes.h"

ipu_status *ipu_pass_check_replicas(ipu_compilation *c) {
    for (size_t g = 0; g < c->module->graphs.count; g++) {
        const ipu_graph *graph = c->module->graphs.items[g];
        for (size_t n = 0; n < graph->nodes.count; n++) {
            const ipu_node *node = graph->nodes.items[n];
            size_t replicas = node->op->flags & IPU_OP_UNFOLDED ? ipu_node_groups(node).replicas : 0;
            if (replicas && replicas != (size_t)c->options.replicas)
                return ipu_error(IPU_INVALID, "%s: its grouping is of %zu replicas, but the program has %d",
                                 ipu_origin_label(node->site.origin).chars, replicas, c->options.replicas);
        }
    }
    return NULL;
}
