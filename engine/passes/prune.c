#include "engine/passes/passes.h"

typedef struct pruner {
    bool *is_used;      /* by value id */
    bool *is_reached;   /* by graph index */
    ipu_graph **sorted; /* filled from the end, callees first */
    size_t first_sorted;
} pruner;

static bool is_needed(const pruner *p, const ipu_node *node) {
    for (size_t i = 0; i < node->output_count; i++)
        if (p->is_used[node->out[i]->id])
            return true;
    return ipu_node_has_effects(node);
}

static void prune_graph(pruner *p, ipu_graph *graph) {
    if (p->is_reached[graph->index])
        return;
    p->is_reached[graph->index] = true;
    for (size_t i = 0; i < graph->results.count; i++)
        p->is_used[graph->results.items[i]->id] = true;
    size_t first_kept = graph->nodes.count;
    for (size_t n = graph->nodes.count; n-- > 0;) {
        ipu_node *node = graph->nodes.items[n];
        if (!is_needed(p, node))
            continue;
        graph->nodes.items[--first_kept] = node;
        for (size_t i = 0; i < node->input_count; i++)
            p->is_used[node->in[i]->id] = true;
        for (int i = 0; i < 2 && node->payload.graphs[i]; i++)
            prune_graph(p, node->payload.graphs[i]);
    }
    graph->nodes.count -= first_kept;
    for (size_t n = 0; n < graph->nodes.count; n++)
        graph->nodes.items[n] = graph->nodes.items[first_kept + n];
    p->sorted[--p->first_sorted] = graph;
}

ipu_status *ipu_pass_prune(ipu_compilation *c) {
    ipu_module *module = c->module;
    pruner p = {IPU_NEW(&c->scratch, bool, module->value_count),
                IPU_NEW(&c->scratch, bool, module->graphs.count),
                IPU_NEW(&c->scratch, ipu_graph *, module->graphs.count), module->graphs.count};
    if (c->scratch.failed)
        return ipu_no_memory();
    prune_graph(&p, ipu_module_main(module));
    module->graphs.count -= p.first_sorted;
    for (size_t g = 0; g < module->graphs.count; g++) {
        module->graphs.items[g] = p.sorted[p.first_sorted + g];
        module->graphs.items[g]->index = g;
    }
    return NULL;
}
