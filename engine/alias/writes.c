#include "engine/alias/writes.h"

bool ipu_writes_start(ipu_writes *w, ipu_arena *arena, const ipu_module *module) {
    *w = (ipu_writes){arena, IPU_NEW(arena, bool, module->value_count),
                      IPU_NEW(arena, bool, module->graphs.count), IPU_NEW(arena, bool, module->graphs.count)};
    return !arena->failed;
}

static void mark_input(ipu_writes *w, const ipu_node *node, size_t input) {
    w->is_written[ipu_storage_of(node->in[input])->id] = true;
}

/* Last to first, so that a write to a view is known by the time the view's own node comes. */
bool ipu_graph_has_writes(ipu_writes *w, const ipu_graph *graph) {
    if (w->is_examined[graph->index])
        return w->has_writes[graph->index];
    w->is_examined[graph->index] = true;
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const ipu_node *node = graph->nodes.items[n];
        bool is_written_view = node->shares_storage && w->is_written[node->out[0]->id];
        for (size_t i = 0; i < node->input_count; i++) {
            if (is_written_view || ipu_node_writes_input(w, node, i)) {
                mark_input(w, node, i);
                w->has_writes[graph->index] = true;
            }
        }
    }
    return w->has_writes[graph->index];
}

bool ipu_value_is_written(ipu_writes *w, const ipu_value *value) {
    return ipu_graph_has_writes(w, value->graph) && w->is_written[value->id];
}

static bool is_marked_by_reference(const ipu_node *node, size_t input) {
    for (size_t i = 0; i < node->by_reference.count; i++)
        if (node->by_reference.items[i] == input)
            return true;
    return false;
}

bool ipu_node_writes_input(ipu_writes *w, const ipu_node *node, size_t input) {
    if (node->op == &ipu_op_write)
        return input == 0;
    size_t first = ipu_node_first_argument(node);
    for (int side = 0; side < 2 && node->payload.graphs[side] && input >= first; side++) {
        const ipu_value *parameter = ipu_graph_parameter(node->payload.graphs[side], input - first);
        if (parameter && ipu_value_is_written(w, parameter) &&
            (parameter->is_by_reference || is_marked_by_reference(node, input)))
            return true;
    }
    return false;
}

bool ipu_parameter_is_written_back(ipu_writes *w, const ipu_graph *graph, size_t index) {
    const ipu_value *parameter = graph->parameters.items[index];
    if (!ipu_value_is_written(w, parameter))
        return false;
    for (size_t i = 0; !parameter->is_by_reference && i < graph->callers.count; i++)
        if (is_marked_by_reference(graph->callers.items[i],
                                   ipu_node_first_argument(graph->callers.items[i]) + index))
            return true;
    return parameter->is_by_reference;
}

bool ipu_parameter_is_written(const ipu_value *parameter) {
    if (!parameter)
        return false;
    ipu_module *module = parameter->graph->module;
    ipu_arena scratch = {0};
    ipu_writes w;
    bool is_written = ipu_writes_start(&w, &scratch, module) && ipu_value_is_written(&w, parameter);
    if (scratch.failed)
        ipu_module_fail(module, ipu_no_memory());
    ipu_arena_release(&scratch);
    return is_written;
}
