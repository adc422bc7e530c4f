#include "engine/ir/rewrite.h"

static void follow_replacements(size_t count, ipu_value **values) {
    for (size_t i = 0; i < count; i++)
        while (values[i]->replacement)
            values[i] = values[i]->replacement;
}

bool ipu_replace(ipu_value *value, ipu_value *replacement) {
    if (replacement && !replacement->name)
        replacement->name = value->name;
    if (replacement && !replacement->counterpart)
        replacement->counterpart = value->counterpart;
    value->replacement = replacement;
    return replacement != NULL;
}

ipu_status *ipu_rewrite_graph(ipu_graph *graph, ipu_rewrite_fn rewrite, void *context) {
    ipu_module *module = graph->module;
    ipu_node **old = graph->nodes.items;
    size_t count = graph->nodes.count;
    graph->nodes.items = IPU_NEW(&module->arena, ipu_node *, count);
    graph->nodes.capacity = graph->nodes.items ? count : 0;
    graph->nodes.count = 0;
    graph->is_sealed = false;
    for (size_t i = 0; i < count && !ipu_module_failed(module); i++) {
        follow_replacements(old[i]->input_count, old[i]->in);
        module->site = old[i]->site;
        if (!rewrite(old[i], context))
            ipu_node_append(old[i]);
    }
    follow_replacements(graph->results.count, graph->results.items);
    return ipu_module_check(module);
}

ipu_status *ipu_rewrite_module(ipu_module *module, ipu_rewrite_fn rewrite, void *context) {
    for (size_t i = 0; i < module->graphs.count; i++)
        IPU_TRY(ipu_rewrite_graph(module->graphs.items[i], rewrite, context));
    return NULL;
}

ipu_node *ipu_clone_node(ipu_graph *graph, const ipu_node *node, ipu_value *const *inputs,
                         const ipu_payload *payload) {
    if (!graph)
        return NULL;
    ipu_site site = graph->module->site;
    graph->module->site = node->site;
    ipu_node *clone = ipu_emit_node(graph, node->op, node->input_count, inputs, node->attr_count, node->attrs,
                                    payload ? payload : &node->payload);
    graph->module->site = site;
    for (size_t i = 0; clone && i < node->output_count; i++) {
        clone->out[i]->name = node->out[i]->name;
        clone->out[i]->counterpart = node->out[i]->counterpart;
    }
    return clone;
}
