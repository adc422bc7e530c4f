/* Turning the last nodes of a graph into the body of a loop. */
#include "engine/alias/writes.h"
#include "engine/ir/rewrite.h"

typedef struct mover {
    ipu_arena scratch;
    ipu_graph *body;
    ipu_map inside; /* from an outer value's id to what stands for it */
    IPU_VECTOR(ipu_value *) arguments;
} mover;

/* A constant is made again, since it may be used on several IPUs. */
static ipu_value *stand_in(mover *m, ipu_value *outer) {
    if (outer->producer && outer->producer->op == &ipu_op_constant)
        return ipu_node_result(ipu_clone_node(m->body, outer->producer, NULL, NULL));
    ipu_value *parameter = ipu_parameter(m->body, &outer->type, outer->ipu);
    if (!parameter || !IPU_PUSH(&m->scratch, m->arguments, outer))
        return NULL;
    parameter->name = outer->name;
    parameter->on_io_tiles = outer->on_io_tiles;
    parameter->is_by_reference = true;
    return parameter;
}

static bool move_node(mover *m, ipu_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        if (node->in[i]->graph != node->graph)
            continue;
        ipu_value *storage = ipu_storage_of(node->in[i]);
        ipu_value *inside = ipu_map_get(&m->inside, &storage->id, sizeof storage->id);
        if (!inside)
            inside = stand_in(m, storage);
        if (!inside || !ipu_map_put(&m->scratch, &m->inside, &storage->id, sizeof storage->id, inside))
            return false;
        node->in[i] = inside;
    }
    node->graph = m->body;
    for (size_t i = 0; i < node->output_count; i++)
        node->out[i]->graph = m->body;
    if (node->op == &ipu_op_write)
        node->out[0]->storage = ipu_storage_of(node->in[0]);
    for (int side = 0; side < 2 && node->payload.graphs[side]; side++)
        if (m->body->nesting <= node->payload.graphs[side]->nesting)
            m->body->nesting = node->payload.graphs[side]->nesting + 1;
    m->body->has_effects |= ipu_node_has_effects(node);
    return IPU_PUSH(&m->body->module->arena, m->body->nodes, node);
}

static ipu_graph *loop_tail(ipu_graph *graph, const ipu_op *op, size_t first_node, int64_t count) {
    if (!ipu_graph_begin_edit(graph, op->name))
        return NULL;
    ipu_module *module = graph->module;
    if (first_node > graph->nodes.count || count < 0 || count > INT64_MAX / 2)
        return ipu_module_fail(module, ipu_error(IPU_INVALID, "its first node or its count is out of range"));
    mover m = {.body = ipu_module_add_graph(module, op->name)};
    bool is_moved = m.body != NULL;
    size_t kept = first_node;
    for (size_t n = first_node; is_moved && n < graph->nodes.count; n++) {
        if (graph->nodes.items[n]->op == &ipu_op_variable)
            graph->nodes.items[kept++] = graph->nodes.items[n];
        else
            is_moved = move_node(&m, graph->nodes.items[n]);
    }
    graph->nodes.count = kept;
    if (is_moved)
        ipu_emit_run(graph, op, m.body, count, m.arguments.items);
    else
        module->arena.failed = true; /* half of the nodes have moved, so building cannot go on */
    ipu_arena_release(&m.scratch);
    return ipu_module_failed(module) ? NULL : m.body;
}

ipu_graph *ipu_graph_repeat_tail(ipu_graph *graph, size_t first_node, int64_t count) {
    return loop_tail(graph, &ipu_op_repeat, first_node, count);
}

ipu_graph *ipu_graph_pipeline_tail(ipu_graph *graph, size_t first_node, int64_t count) {
    return loop_tail(graph, &ipu_op_pipeline, first_node, count);
}
