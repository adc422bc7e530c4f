/* ONNX asks for nodes in dependency order, but tools that edit models often break it and runtimes forgive
 * them. */
#include "engine/onnx/model.h"

typedef struct task {
    ipu_pb_node *node;
    IPU_VECTOR(struct task *) needs;
    size_t needs_seen;
    struct task *waiter; /* the task that this one was started for */
    bool is_started, is_done;
} task;

typedef struct sorter {
    ipu_arena arena;
    ipu_map producers;
} sorter;

/* The names that a subgraph defines, which hide those around it. */
typedef struct local_names {
    ipu_map names;
    const struct local_names *outer;
} local_names;

static void add_need(sorter *s, task *t, const local_names *locals, const char *name) {
    for (; locals; locals = locals->outer)
        if (ipu_names_find(&locals->names, name))
            return;
    task *producer = ipu_names_find(&s->producers, name);
    if (producer)
        (void)IPU_PUSH(&s->arena, t->needs, producer);
}

static void list_locals(sorter *s, const ipu_pb_graph *graph, ipu_map *names) {
    for (size_t i = 0; i < graph->n_input; i++)
        ipu_names_put(&s->arena, names, graph->input[i]->name, graph);
    for (size_t i = 0; i < graph->n_initializer; i++)
        ipu_names_put(&s->arena, names, graph->initializer[i]->name, graph);
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t k = 0; k < graph->node[i]->n_output; k++)
            ipu_names_put(&s->arena, names, graph->node[i]->output[k], graph);
}

/* A node needs its inputs, and whatever its subgraphs read from around them. */
static void add_needs(sorter *s, task *t, const local_names *locals, const ipu_pb_node *node) {
    for (size_t i = 0; i < node->n_input; i++)
        add_need(s, t, locals, node->input[i]);
    for (size_t i = 0; i < node->n_attribute; i++) {
        const ipu_pb_graph *graph = node->attribute[i]->g;
        if (!graph)
            continue;
        local_names inner = {.outer = locals};
        list_locals(s, graph, &inner.names);
        for (size_t k = 0; k < graph->n_node; k++)
            add_needs(s, t, &inner, graph->node[k]);
        for (size_t k = 0; k < graph->n_output; k++)
            add_need(s, t, &inner, graph->output[k]->name);
    }
}

/* Depth first without recursion, since a chain may be as long as the model. */
static ipu_status *append(task *t, ipu_pb_node **sorted, size_t *sorted_count) {
    while (t && !t->is_done) {
        t->is_started = true;
        if (t->needs_seen == t->needs.count) {
            sorted[(*sorted_count)++] = t->node;
            t->is_done = true;
            t = t->waiter;
            continue;
        }
        task *need = t->needs.items[t->needs_seen++];
        if (need->is_done)
            continue;
        if (need->is_started)
            return ipu_error(IPU_INVALID, "the graph has a cycle through %s '%s'", need->node->op_type,
                             ipu_onnx_node_name(need->node));
        need->waiter = t;
        t = need;
    }
    return NULL;
}

static ipu_status *sort(sorter *s, ipu_pb_node **nodes, size_t count) {
    task *tasks = IPU_NEW(&s->arena, task, count);
    if (!tasks)
        return ipu_no_memory();
    for (size_t i = 0; i < count; i++) {
        tasks[i].node = nodes[i];
        for (size_t k = 0; k < nodes[i]->n_output; k++)
            if (*nodes[i]->output[k] && !ipu_names_find(&s->producers, nodes[i]->output[k]))
                ipu_names_put(&s->arena, &s->producers, nodes[i]->output[k], &tasks[i]);
    }
    for (size_t i = 0; i < count; i++)
        add_needs(s, &tasks[i], NULL, nodes[i]);
    if (s->arena.failed)
        return ipu_no_memory();
    for (size_t i = 0, sorted_count = 0; i < count; i++)
        IPU_TRY(append(&tasks[i], nodes, &sorted_count));
    return NULL;
}

ipu_status *ipu_onnx_sort(ipu_pb_node **nodes, size_t count) {
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < nodes[i]->n_attribute; k++)
            if (nodes[i]->attribute[k]->g)
                IPU_TRY(ipu_onnx_sort(nodes[i]->attribute[k]->g->node, nodes[i]->attribute[k]->g->n_node));
    sorter s = {0};
    ipu_status *status = sort(&s, nodes, count);
    ipu_arena_release(&s.arena);
    return status;
}
