/* Translating the nodes that run graphs. What a graph writes to an argument comes back as a further result.
 */
#include "engine/alias/resolver.h"

static bool begin_graph(ipu_resolver *r, ipu_translation *t, const ipu_graph *graph, const bool *is_tied,
                        ipu_value *const *arguments) {
    *t = (ipu_translation){.number = ++r->translation_count,
                           .pure = ipu_module_add_graph(r->pure, graph->name),
                           .stage = IPU_UNPLACED};
    r->translation = t;
    for (size_t i = 0; t->pure && i < graph->parameters.count; i++) {
        const ipu_value *original = graph->parameters.items[i];
        const ipu_value *like = original->ipu == IPU_UNPLACED && arguments ? arguments[i] : original;
        ipu_value *parameter = ipu_parameter(t->pure, &original->type, like->ipu);
        if (!parameter)
            return false;
        parameter->name = original->name;
        parameter->on_io_tiles = like->on_io_tiles;
        *ipu_binding_of(r, original) =
            (ipu_binding){.translation = t->number, .current = parameter, .is_tied = is_tied[i]};
    }
    if (t->pure && r->pure->is_editable)
        t->pure->original = graph->original ? graph->original : graph;
    return t->pure != NULL;
}

static void add_result(ipu_resolver *r, ipu_value *value) {
    if (value)
        (void)IPU_PUSH(&r->pure->arena, r->translation->pure->results, value);
}

static void add_own_results(ipu_resolver *r, const ipu_graph *graph, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const ipu_value *result = graph->results.items[i];
        if (result->graph != graph)
            ipu_module_fail(r->pure, ipu_error(IPU_INVALID, "%s exists only inside graph '%s'",
                                               ipu_value_label(result).chars, result->graph->name));
        add_result(r, ipu_resolve_read(r, result));
    }
}

ipu_graph *ipu_resolve_graph(ipu_resolver *r, const ipu_graph *graph, size_t result_count,
                             const bool *gives_back, ipu_value *const *arguments) {
    ipu_translation *outer = r->translation;
    ipu_translation t;
    if (begin_graph(r, &t, graph, gives_back, arguments)) {
        ipu_resolve_nodes(r, graph);
        add_own_results(r, graph, result_count);
        for (size_t i = 0; i < graph->parameters.count; i++)
            if (gives_back[i])
                add_result(r, ipu_resolve_read(r, graph->parameters.items[i]));
    }
    r->translation = outer;
    return ipu_module_failed(r->pure) ? NULL : t.pure;
}

/* A node that runs a graph, while it is translated. */
typedef struct run {
    const ipu_node *node;
    ipu_node changed;
    ipu_value **inputs;
    bool *gives_back; /* for each parameter */
} run;

static void write_back(ipu_resolver *r, const run *c, size_t input, ipu_value *contents) {
    if (ipu_node_writes_input(&r->writes, c->node, input))
        ipu_resolve_write(r, c->node->in[input], contents);
}

static void emit_and_write_back(ipu_resolver *r, run *c, size_t own_results) {
    const ipu_node *pure = ipu_resolve_emit(r, c->node, &c->changed, c->inputs);
    size_t first = ipu_node_first_argument(c->node);
    for (size_t i = first, next = own_results; pure && i < c->node->input_count; i++)
        if (c->gives_back[i - first])
            write_back(r, c, i, pure->out[next++]);
}

/* All the calls of a graph share one translation, and so one routine. */
static void resolve_call(ipu_resolver *r, run *c) {
    const ipu_graph *callee = c->node->payload.graphs[0];
    for (size_t i = 0; i < callee->parameters.count; i++)
        c->gives_back[i] = ipu_parameter_is_written_back(&r->writes, callee, i);
    ipu_graph **pure = &r->callees[callee->index];
    if (!*pure)
        *pure = ipu_resolve_graph(r, callee, callee->results.count, c->gives_back, c->inputs);
    c->changed.payload.graphs[0] = *pure;
    emit_and_write_back(r, c, callee->results.count);
}

static void resolve_branch(ipu_resolver *r, run *c) {
    for (int side = 0; side < 2; side++)
        c->changed.payload.graphs[side] = ipu_resolve_graph(
            r, c->node->payload.graphs[side], c->node->output_count, c->gives_back, c->inputs + 1);
    emit_and_write_back(r, c, c->node->output_count);
}

/* A loop's parameters in their new order, with the carried ones first. */
typedef struct loop {
    ipu_pure_values parameters, arguments;
    IPU_VECTOR(int64_t) owners; /* for each carried parameter, the first that stands for the same storage */
    size_t *places;             /* for each of the original's: 1 + its first place, or 0 */
} loop;

static void add_parameter(ipu_resolver *r, loop *l, const run *c, size_t original, ipu_value *parameter) {
    (void)IPU_PUSH(&r->pure->arena, l->parameters, parameter);
    (void)IPU_PUSH(&r->scratch, l->arguments, c->inputs[original]);
    if (!l->places[original])
        l->places[original] = l->parameters.count;
}

static void carry(ipu_resolver *r, loop *l, const run *c, size_t original, ipu_value *parameter) {
    add_parameter(r, l, c, original, parameter);
    (void)IPU_PUSH(&r->scratch, l->owners, (int64_t)l->places[original] - 1);
}

static void translate_body(ipu_resolver *r, loop *l, const run *c) {
    const ipu_graph *body = c->node->payload.graphs[0];
    const ipu_translation *t = r->translation;
    size_t carried = c->node->output_count;
    bool is_pipeline = c->node->op == &ipu_op_pipeline;
    for (size_t i = carried; i < body->parameters.count; i++)
        ipu_binding_of(r, body->parameters.items[i])->is_shared_by_stages = is_pipeline && c->gives_back[i];
    ipu_resolve_nodes(r, body);
    add_own_results(r, body, carried);
    for (size_t i = 0; i < body->parameters.count; i++) {
        if (i < carried || (c->gives_back[i] && !is_pipeline))
            carry(r, l, c, i, t->pure->parameters.items[i]);
        if (i >= carried && c->gives_back[i] && !is_pipeline)
            add_result(r, ipu_resolve_read(r, body->parameters.items[i]));
    }
    for (size_t i = 0; i < t->shares.count; i++) {
        const ipu_stage_share *share = t->shares.items[i];
        carry(r, l, c, ipu_parameter_index(share->storage), share->parameter);
        add_result(r, share->current);
    }
    for (size_t i = 0; i < body->parameters.count; i++)
        if (!l->places[i])
            add_parameter(r, l, c, i, t->pure->parameters.items[i]);
    t->pure->parameters.items = l->parameters.items;
    t->pure->parameters.count = t->pure->parameters.capacity = l->parameters.count;
}

static void resolve_loop(ipu_resolver *r, run *c) {
    const ipu_node *node = c->node;
    ipu_translation *outer = r->translation;
    ipu_translation t = {0};
    loop l = {.places = IPU_NEW(&r->scratch, size_t, node->input_count)};
    if (l.places && begin_graph(r, &t, node->payload.graphs[0], c->gives_back, c->inputs))
        translate_body(r, &l, c);
    r->translation = outer;
    if (!l.places || r->scratch.failed) {
        ipu_module_fail(r->pure, ipu_no_memory());
        return;
    }
    const ipu_attr attrs[] = {*ipu_node_attr(node, "count"),
                              IPU_INTS("owners", l.owners.count, l.owners.items)};
    c->changed.attrs = attrs;
    c->changed.attr_count = t.shares.count ? 2 : 1;
    c->changed.input_count = l.arguments.count;
    c->changed.payload.graphs[0] = t.pure;
    const ipu_node *pure = ipu_resolve_emit(r, node, &c->changed, l.arguments.items);
    for (size_t i = 0; pure && i < node->input_count; i++)
        if (l.places[i] <= pure->output_count)
            write_back(r, c, i, pure->out[l.places[i] - 1]);
}

static ipu_status *check_arguments(const ipu_node *node) {
    size_t given = node->input_count - ipu_node_first_argument(node);
    for (int side = 0; side < 2 && node->payload.graphs[side]; side++) {
        const ipu_graph *inner = node->payload.graphs[side];
        if (inner->nesting >= IPU_MAX_NESTING)
            return ipu_error(IPU_UNSUPPORTED, "graphs are nested more than %d deep", IPU_MAX_NESTING);
        if (given != inner->parameters.count)
            return ipu_error(IPU_INVALID, "graph '%s' has come to take %zu arguments, but is given %zu",
                             inner->name, inner->parameters.count, given);
    }
    return NULL;
}

static bool gives_every_result(const ipu_node *node) {
    for (int side = 0; side < 2 && node->payload.graphs[side]; side++)
        if (node->payload.graphs[side]->results.count != node->output_count)
            return false;
    return true;
}

void ipu_resolve_control(ipu_resolver *r, const ipu_node *node) {
    run c = {node, *node, NULL, IPU_NEW(&r->scratch, bool, node->input_count)};
    ipu_status *status = c.gives_back ? check_arguments(node) : ipu_no_memory();
    c.inputs = status ? ipu_module_fail(r->pure, status) : ipu_resolve_inputs(r, node);
    if (!c.inputs || !c.gives_back)
        return;
    bool writes = false;
    for (size_t first = ipu_node_first_argument(node), i = first; i < node->input_count; i++)
        writes |= c.gives_back[i - first] = ipu_node_writes_input(&r->writes, node, i);
    if (r->pure->is_editable && !writes && gives_every_result(node))
        ipu_resolve_emit(r, node, &c.changed, c.inputs); /* the same graph, whose gradient may be known */
    else if (node->op == &ipu_op_call)
        resolve_call(r, &c);
    else if (node->op == &ipu_op_branch)
        resolve_branch(r, &c);
    else
        resolve_loop(r, &c);
}
