/* Passing a value down to a graph that is already called. */
#include "engine/ir/edit.h"

static ipu_value *existing_parameter(const ipu_graph *graph, const ipu_value *value) {
    for (size_t i = 0; i < graph->parameters.count; i++)
        if (graph->parameters.items[i]->captured == value)
            return graph->parameters.items[i];
    return NULL;
}

/* Runs before anything changes, so that a refusal leaves the module as it was. */
static ipu_status *check_callers(ipu_graph *graph, const ipu_value *value, size_t search) {
    if (graph == value->graph || graph->last_search == search || existing_parameter(graph, value))
        return NULL;
    graph->last_search = search;
    if (!graph->callers.count)
        return ipu_error(IPU_INVALID, "%s is in graph '%s', which does not run '%s'",
                         ipu_value_label(value).chars, value->graph->name, graph->name);
    for (size_t i = 0; i < graph->callers.count; i++) {
        const ipu_node *caller = graph->callers.items[i];
        if (caller->input_count - ipu_node_first_argument(caller) != graph->parameters.count)
            return ipu_error(IPU_INVALID, "%s lacks an argument for graph '%s'",
                             ipu_origin_label(caller->site.origin).chars, graph->name);
        IPU_TRY(check_callers(caller->graph, value, search));
        for (int side = 0; side < 2 && caller->payload.graphs[side]; side++)
            IPU_TRY(check_callers(caller->payload.graphs[side], value, search));
    }
    return NULL;
}

static ipu_value *capture(ipu_graph *graph, ipu_value *value, bool by_reference) {
    if (graph == value->graph)
        return value;
    ipu_value *parameter = existing_parameter(graph, value);
    if (parameter && parameter->is_by_reference >= by_reference)
        return parameter;
    if (!parameter)
        parameter = ipu_parameter(graph, &value->type, value->is_static ? IPU_UNPLACED : value->ipu);
    if (!parameter)
        return NULL;
    parameter->captured = value;
    parameter->name = value->name;
    parameter->on_io_tiles = value->on_io_tiles;
    parameter->is_by_reference = by_reference;
    for (size_t i = 0; i < graph->callers.count; i++) {
        ipu_node *caller = graph->callers.items[i];
        ipu_value *argument = capture(caller->graph, value, by_reference);
        if (caller->input_count - ipu_node_first_argument(caller) < graph->parameters.count)
            ipu_node_add_argument(caller, argument);
        for (int side = 0; side < 2 && caller->payload.graphs[side]; side++) /* a branch's sides stay alike */
            capture(caller->payload.graphs[side], value, by_reference);
    }
    return parameter;
}

ipu_value *ipu_graph_capture(ipu_graph *graph, ipu_value *value, bool by_reference) {
    if (!ipu_graph_begin_edit(graph, "capture"))
        return NULL;
    ipu_module *module = graph->module;
    if (!value || value->graph->module != module)
        return ipu_module_fail(module, ipu_error(IPU_INVALID, "the value is not one of this module's"));
    ipu_status *status = check_callers(graph, value, ++module->search_count);
    return status ? ipu_module_fail(module, status) : capture(graph, value, by_reference);
}
