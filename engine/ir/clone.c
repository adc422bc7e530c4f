/* Copying a module, so that passes leave the user's own as it was built. */
#include "engine/ir/rewrite.h"

typedef struct cloner {
    ipu_module *clone;
    ipu_arena scratch;
    ipu_value **values; /* by the original's id */
    ipu_graph **graphs; /* by the original's index */
} cloner;

static void fill_graph(cloner *c, const ipu_graph *original, ipu_graph *graph);

static ipu_graph *graph_for(cloner *c, const ipu_graph *original) {
    ipu_graph **graph = &c->graphs[original->index];
    if (!*graph) {
        *graph = ipu_module_add_graph(c->clone, original->name);
        if (*graph)
            fill_graph(c, original, *graph);
    }
    return *graph;
}

static void copy_node(cloner *c, const ipu_node *original, ipu_graph *graph) {
    ipu_payload payload = original->payload;
    if (payload.stream)
        payload.stream = c->clone->streams.items[payload.stream->index];
    if (payload.remote_buffer)
        payload.remote_buffer = c->clone->remote_buffers.items[payload.remote_buffer->index];
    for (int i = 0; i < 2 && payload.graphs[i]; i++)
        payload.graphs[i] = graph_for(c, payload.graphs[i]);
    ipu_value **inputs = IPU_NEW(&c->scratch, ipu_value *, original->input_count);
    for (size_t i = 0; inputs && i < original->input_count; i++)
        inputs[i] = c->values[original->in[i]->id];
    const ipu_node *node = ipu_clone_node(graph, original, inputs, &payload);
    for (size_t i = 0; node && i < node->output_count; i++) {
        node->out[i]->contents = original->out[i]->contents;
        c->values[original->out[i]->id] = node->out[i];
    }
}

static void fill_graph(cloner *c, const ipu_graph *original, ipu_graph *graph) {
    for (size_t i = 0; i < original->parameters.count; i++) {
        const ipu_value *parameter = original->parameters.items[i];
        c->values[parameter->id] = ipu_parameter_like(graph, parameter);
    }
    for (size_t i = 0; i < original->nodes.count && !ipu_module_failed(c->clone); i++)
        copy_node(c, original->nodes.items[i], graph);
    for (size_t i = 0; i < original->results.count; i++)
        (void)IPU_PUSH(&c->clone->arena, graph->results, c->values[original->results.items[i]->id]);
}

void ipu_module_copy_channels(const ipu_module *module, ipu_module *clone) {
    ipu_arena *arena = &clone->arena;
    clone->micro_batches = module->micro_batches;
    for (size_t i = 0; i < module->unportable.count; i++)
        (void)IPU_PUSH(arena, clone->unportable, module->unportable.items[i]);
    for (size_t i = 0; i < module->streams.count; i++)
        (void)IPU_PUSH(arena, clone->streams,
                       ipu_arena_copy(arena, module->streams.items[i], 1, sizeof(ipu_stream)));
    for (size_t i = 0; i < module->remote_buffers.count; i++) {
        ipu_remote_buffer *buffer = ipu_arena_copy(arena, module->remote_buffers.items[i], 1, sizeof *buffer);
        if (buffer && IPU_PUSH(arena, clone->remote_buffers, buffer))
            buffer->module = clone;
    }
}

ipu_status *ipu_module_clone(const ipu_module *module, ipu_module **out_clone) {
    *out_clone = NULL;
    IPU_TRY(ipu_module_check(module));
    cloner c = {0};
    IPU_TRY(ipu_module_create(&c.clone));
    c.clone->is_implicit = module->is_implicit;
    c.values = IPU_NEW(&c.scratch, ipu_value *, module->value_count);
    c.graphs = IPU_NEW(&c.scratch, ipu_graph *, module->graphs.count);
    ipu_module_copy_channels(module, c.clone);
    if (!c.scratch.failed)
        fill_graph(&c, module->graphs.items[0], ipu_module_main(c.clone));
    ipu_status *status = c.scratch.failed ? ipu_no_memory() : ipu_module_check(c.clone);
    ipu_arena_release(&c.scratch);
    if (status)
        ipu_module_destroy(c.clone);
    else
        *out_clone = c.clone;
    return status;
}
