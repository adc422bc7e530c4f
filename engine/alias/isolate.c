/* Moving a graph's writes to its end, so that it can be differentiated. */
#include "engine/alias/alias.h"
#include "engine/alias/resolver.h"

/* Front ends hold the results' handles, so those values move over to the call. */
static void adopt_results(ipu_graph *graph, ipu_node *call, const bool *is_written) {
    for (size_t i = 0; i < graph->results.count; i++) {
        ipu_value *result = graph->results.items[i];
        if (!result->producer && is_written[ipu_parameter_index(result)])
            graph->results.items[i] = call->out[i];
        if (!result->producer || result->producer == call)
            continue;
        *result = (ipu_value){.id = result->id,
                              .type = result->type,
                              .graph = graph,
                              .producer = call,
                              .name = result->name,
                              .ipu = result->ipu,
                              .on_io_tiles = result->on_io_tiles};
        call->out[i] = result;
    }
}

static void forget_calls(ipu_graph *graph) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        for (int side = 0; side < 2 && graph->nodes.items[n]->payload.graphs[side]; side++) {
            ipu_graph *inner = graph->nodes.items[n]->payload.graphs[side];
            size_t kept = 0;
            for (size_t i = 0; i < inner->callers.count; i++)
                if (inner->callers.items[i]->graph != graph)
                    inner->callers.items[kept++] = inner->callers.items[i];
            inner->callers.count = kept;
        }
    }
}

static void isolate(ipu_resolver *r, ipu_graph *graph) {
    ipu_module *module = graph->module;
    size_t count = graph->parameters.count;
    ipu_value *const *parameters = graph->parameters.items;
    bool *is_written = IPU_NEW(&r->scratch, bool, count);
    ipu_value **arguments = ipu_arena_copy(&r->scratch, parameters, count, sizeof(ipu_value *));
    for (size_t i = 0; is_written && i < count; i++)
        is_written[i] = ipu_value_is_written(&r->writes, parameters[i]);
    ipu_graph *pure =
        r->scratch.failed ? NULL : ipu_resolve_graph(r, graph, graph->results.count, is_written, NULL);
    if (!pure)
        return;
    pure->name = ipu_arena_format(&module->arena, "%s_pure", graph->name);
    pure->original = NULL;
    forget_calls(graph);
    graph->nodes.count = 0;
    module->site = (ipu_site){.origin = module->site.origin, .stage = IPU_UNPLACED, .phase = IPU_UNPLACED};
    for (size_t i = 0; i < count; i++) {
        module->site.ipu = parameters[i]->ipu == IPU_UNPLACED ? 0 : parameters[i]->ipu;
        module->site.on_io_tiles = parameters[i]->on_io_tiles;
        if (is_written[i])
            arguments[i] = ipu_emit(graph, &ipu_op_identity, IPU_INPUTS(parameters[i]), IPU_NO_ATTRS);
    }
    ipu_node *call = ipu_emit_run(graph, &ipu_op_call, pure, 1, arguments);
    if (!call)
        return;
    adopt_results(graph, call, is_written);
    for (size_t i = 0, next = graph->results.count; i < count; i++) {
        module->site.ipu = arguments[i]->ipu;
        ipu_value *written =
            is_written[i]
                ? ipu_emit(graph, &ipu_op_write, IPU_INPUTS(parameters[i], call->out[next++]), IPU_NO_ATTRS)
                : NULL;
        if (written)
            written->storage = parameters[i];
    }
    graph->isolated_node_count = graph->nodes.count;
}

void ipu_graph_isolate_writes(ipu_graph *graph) {
    ipu_module *module = graph->module;
    if (graph->index == 0 || graph->isolated_node_count == graph->nodes.count)
        return;
    ipu_site site = module->site;
    ipu_resolver r;
    if (ipu_resolver_start(&r, module, module) && ipu_graph_has_writes(&r.writes, graph))
        isolate(&r, graph);
    if (r.scratch.failed)
        ipu_module_fail(module, ipu_no_memory());
    ipu_arena_release(&r.scratch);
    module->site = site;
}
