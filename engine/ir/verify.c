#include "engine/ir/op.h"

static ipu_status *verify_node(const ipu_node *node, const ipu_graph *graph, bool *is_defined,
                               ipu_arena *scratch) {
    if (node->graph != graph)
        return ipu_error(IPU_INTERNAL, "it is listed in a graph that is not its own");
    ipu_type *types = IPU_NEW(scratch, ipu_type, node->output_count);
    if (!types)
        return ipu_no_memory();
    if (node->output_count != (node->op->count_outputs ? node->op->count_outputs(node) : 1))
        return ipu_error(IPU_INTERNAL, "it has the wrong number of results");
    IPU_TRY(ipu_node_infer(node, types));
    if (!graph->module->is_implicit && !graph->module->is_editable)
        IPU_TRY(ipu_node_check_ipus(node));
    for (size_t i = 0; i < node->input_count; i++)
        if (!is_defined[node->in[i]->id])
            return ipu_error(IPU_INTERNAL, "input %zu is used before it is made", i);
    for (size_t i = 0; i < node->output_count; i++) {
        const ipu_value *output = node->out[i];
        if (is_defined[output->id] || output->producer != node || output->graph != graph)
            return ipu_error(IPU_INTERNAL, "result %zu belongs to something else", i);
        if (!ipu_type_equal(&output->type, &types[i]))
            return ipu_error(IPU_INTERNAL, "result %zu is %s, but should be %s", i,
                             ipu_type_label(&output->type).chars, ipu_type_label(&types[i]).chars);
        is_defined[output->id] = true;
    }
    return NULL;
}

static ipu_status *verify_graph(const ipu_graph *graph, bool *is_defined, ipu_arena *scratch) {
    for (size_t i = 0; i < graph->parameters.count; i++)
        is_defined[graph->parameters.items[i]->id] = true;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const ipu_node *node = graph->nodes.items[i];
        ipu_status *status = verify_node(node, graph, is_defined, scratch);
        if (status)
            return ipu_annotate(status, "%s in %s", node->op->name,
                                ipu_origin_label(node->site.origin).chars);
    }
    for (size_t i = 0; i < graph->results.count; i++)
        if (graph->results.items[i]->graph != graph || !is_defined[graph->results.items[i]->id])
            return ipu_error(IPU_INTERNAL, "result %zu is never made", i);
    return NULL;
}

ipu_status *ipu_module_verify(const ipu_module *module) {
    IPU_TRY(ipu_module_check(module));
    ipu_arena scratch = {0};
    bool *is_defined = IPU_NEW(&scratch, bool, module->value_count);
    ipu_status *status = is_defined ? NULL : ipu_no_memory();
    for (size_t i = 0; !status && i < module->graphs.count; i++) {
        const ipu_graph *graph = module->graphs.items[i];
        status = ipu_annotate(verify_graph(graph, is_defined, &scratch), "graph '%s'", graph->name);
    }
    ipu_arena_release(&scratch);
    return status;
}
