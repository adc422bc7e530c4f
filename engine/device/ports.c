/* Listing a module's streams, with how many items a run moves through each. */
#include "base/arithmetic.h"
#include "engine/device/session.h"

#include <string.h>

typedef struct counter {
    ipu_arena scratch;
    size_t stream_count;
    int64_t **by_graph; /* graphs may be shared, so each is counted once */
} counter;

static const int64_t *count_items(counter *c, const ipu_graph *graph);

/* A branch counts as whichever side moves more. */
static bool add_inner_items(counter *c, const ipu_node *node, int64_t *items) {
    ipu_graph *const *graphs = node->payload.graphs;
    const int64_t *first = count_items(c, graphs[0]);
    const int64_t *second = graphs[1] ? count_items(c, graphs[1]) : first;
    if (!first || !second)
        return false;
    int64_t passes = ipu_node_int(node, "count", 1);
    for (size_t i = 0; i < c->stream_count; i++)
        items[i] = ipu_count_sum(items[i], ipu_count_product(passes, ipu_max64(first[i], second[i])));
    return true;
}

/* For each stream, the most items that one execution of `graph` moves. NULL if memory ran out. */
static const int64_t *count_items(counter *c, const ipu_graph *graph) {
    if (c->by_graph[graph->index])
        return c->by_graph[graph->index];
    int64_t *items = IPU_NEW(&c->scratch, int64_t, c->stream_count);
    c->by_graph[graph->index] = items; /* now, in case the graph runs itself, which compiling refuses */
    for (size_t i = 0; items && i < graph->nodes.count; i++) {
        const ipu_node *node = graph->nodes.items[i];
        const ipu_stream *stream = node->payload.stream;
        if (stream)
            items[stream->index] = ipu_count_sum(items[stream->index], 1);
        else if (node->payload.graphs[0] && !add_inner_items(c, node, items))
            return NULL;
    }
    return items;
}

ipu_status *ipu_session_list_ports(ipu_session *session, const ipu_module *module, int64_t batches) {
    counter c = {.stream_count = module->streams.count};
    session->ports = IPU_NEW(&session->arena, ipu_port, c.stream_count);
    session->results = IPU_NEW(&session->arena, ipu_result, c.stream_count);
    if (!session->ports || !session->results)
        return ipu_no_memory();
    session->port_count = c.stream_count;
    c.by_graph = IPU_NEW(&c.scratch, int64_t *, module->graphs.count);
    const int64_t *items = c.by_graph ? count_items(&c, module->graphs.items[0]) : NULL;
    for (size_t i = 0; items && i < c.stream_count; i++) {
        ipu_port *port = &session->ports[i];
        port->stream = *module->streams.items[i];
        const char *name = port->stream.name;
        port->stream.name = ipu_arena_string(&session->arena, name);
        (void)ipu_map_put(&session->arena, &session->port_names[port->stream.to_host], name, strlen(name),
                          port);
        port->run_items = ipu_count_product(items[i], batches);
    }
    ipu_arena_release(&c.scratch);
    return items && !session->arena.failed ? NULL : ipu_no_memory();
}

bool ipu_session_stream_at(const ipu_session *session, size_t index, ipu_stream_info *out_info) {
    if (index >= session->port_count)
        return false;
    const ipu_port *port = &session->ports[index];
    *out_info = (ipu_stream_info){.name = port->stream.name,
                                  .is_output = port->stream.to_host,
                                  .dtype = port->dtype,
                                  .item_bytes = ipu_type_elems(&port->stream.type) *
                                                (int64_t)ipu_dtype_bytes(port->dtype),
                                  .run_items = port->run_items};
    return true;
}
