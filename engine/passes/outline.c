/* Making repeated stretches of nodes calls of one graph. Fusion and pipelines are done by now, and no node
 * changes its place in the order, so only the copies at the boundary are new. */
#include "engine/passes/repeats.h"
#include "engine/passes/stages.h"

typedef struct routine {
    ipu_graph *graph;
    IPU_VECTOR(size_t) inputs;          /* of a stretch, which become arguments */
    IPU_VECTOR(ipu_value_span) results; /* `made` counts from the start of a stretch */
} routine;

typedef struct call {
    const ipu_stretch *stretch;
    const routine *callee;
} call;

typedef struct outliner {
    ipu_repeats r;
    ipu_module *module;
    ipu_value **inside; /* by id: the copy of a value in the graph being written */
    call *calls;        /* by position: the one that takes that node's place */
    size_t position;
} outliner;

static bool is_always_one_constant(const outliner *o, const ipu_pattern *pattern, size_t input) {
    const ipu_value *first = pattern->uses.items[0]->inputs.items[input];
    for (size_t u = 1; u < pattern->uses.count; u++)
        if (!ipu_same_floating(o->r.scratch, first, pattern->uses.items[u]->inputs.items[input]))
            return false;
    return true;
}

static void add_parameters(const outliner *o, const ipu_pattern *pattern, routine *made) {
    const ipu_stretch *model = pattern->uses.items[0];
    for (size_t i = 0; i < model->inputs.count; i++) {
        const ipu_value *input = model->inputs.items[i];
        if (is_always_one_constant(o, pattern, i))
            o->inside[input->id] = ipu_clone_floating(made->graph, input);
        else if (IPU_PUSH(o->r.scratch, made->inputs, i))
            o->inside[input->id] =
                ipu_parameter(made->graph, &input->type, o->r.nodes.items[model->first]->site.ipu);
    }
}

static ipu_value *value_at(const outliner *o, const ipu_stretch *stretch, ipu_value_span place) {
    return o->r.nodes.items[stretch->first + place.made]->out[place.output];
}

static bool ever_escapes(const outliner *o, const ipu_pattern *pattern, ipu_value_span place) {
    for (size_t u = 0; u < pattern->uses.count; u++)
        if (ipu_escapes(&o->r, pattern->uses.items[u], value_at(o, pattern->uses.items[u], place)))
            return true;
    return false;
}

static void add_node(const outliner *o, const ipu_pattern *pattern, routine *made, size_t offset) {
    const ipu_node *node = o->r.nodes.items[pattern->uses.items[0]->first + offset];
    ipu_value **inputs = IPU_NEW(o->r.scratch, ipu_value *, node->input_count);
    if (!inputs)
        return;
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = o->inside[node->in[i]->id];
    const ipu_node *copy = ipu_clone_node(made->graph, node, inputs, NULL);
    for (size_t i = 0; copy && i < node->output_count; i++) {
        ipu_value_span place = {.made = offset, .output = i};
        o->inside[node->out[i]->id] = copy->out[i];
        if (ever_escapes(o, pattern, place) && IPU_PUSH(o->r.scratch, made->results, place))
            (void)IPU_PUSH(&o->module->arena, made->graph->results, copy->out[i]);
    }
}

static void make_routine(const outliner *o, const ipu_pattern *pattern) {
    routine *made = IPU_NEW(o->r.scratch, routine, 1);
    ipu_graph *graph = ipu_module_add_graph(o->module, "outlined");
    if (!made || !graph)
        return;
    made->graph = graph;
    graph->is_outlined = true;
    add_parameters(o, pattern, made);
    const ipu_stretch *model = pattern->uses.items[0];
    for (size_t offset = 0; offset < model->end - model->first; offset++)
        add_node(o, pattern, made, offset);
    for (size_t u = 0; u < pattern->uses.count; u++)
        for (size_t at = pattern->uses.items[u]->first; at < pattern->uses.items[u]->end; at++)
            o->calls[at] = (call){pattern->uses.items[u], made};
}

static void emit_call(const outliner *o, const call *c) {
    const ipu_node *first = o->r.nodes.items[c->stretch->first];
    ipu_value **arguments = IPU_NEW(o->r.scratch, ipu_value *, c->callee->inputs.count);
    if (!arguments)
        return;
    for (size_t i = 0; i < c->callee->inputs.count; i++) {
        ipu_value *input = c->stretch->inputs.items[c->callee->inputs.items[i]];
        arguments[i] = input->replacement ? input->replacement : input;
    }
    o->module->site = first->site;
    const ipu_node *node = ipu_emit_run(first->graph, &ipu_op_call, c->callee->graph, 1, arguments);
    for (size_t i = 0; node && i < node->output_count; i++)
        ipu_replace(value_at(o, c->stretch, c->callee->results.items[i]), node->out[i]);
}

/* The call goes where the stretch ended, after any constants and variables that were in the middle of it. */
static bool replace_node(ipu_node *node, void *context) {
    outliner *o = context;
    if (o->position == o->r.nodes.count || o->r.nodes.items[o->position] != node)
        return false;
    const call *c = &o->calls[o->position++];
    if (c->stretch && c->stretch->end == o->position)
        emit_call(o, c);
    return c->stretch != NULL;
}

static ipu_status *outline_once(ipu_compilation *c, bool *out_has_changed) {
    ipu_module *module = c->module;
    size_t graph_count = module->graphs.count;
    outliner o = {.r.scratch = &c->scratch, .module = module};
    ipu_find_repeats(&o.r, module, c->options.outline_threshold < 0);
    if (!c->scratch.failed)
        ipu_choose_patterns(&o.r, &c->options);
    o.inside = IPU_NEW(&c->scratch, ipu_value *, module->value_count);
    o.calls = IPU_NEW(&c->scratch, call, o.r.nodes.count);
    for (size_t i = 0; i < o.r.patterns.count && !c->scratch.failed; i++)
        if (o.r.patterns.items[i]->is_chosen)
            make_routine(&o, o.r.patterns.items[i]);
    *out_has_changed = module->graphs.count > graph_count;
    for (size_t g = 0; g < graph_count && *out_has_changed && !c->scratch.failed; g++) {
        o.position++; /* the gap between graphs */
        IPU_TRY(ipu_rewrite_graph(module->graphs.items[g], replace_node, &o));
    }
    return c->scratch.failed ? ipu_no_memory() : ipu_module_check(module);
}

ipu_status *ipu_pass_outline(ipu_compilation *c) {
    /* Repeats within the new graphs would be copied twice over, so only a negative threshold takes them. */
    enum {
        MAX_LEVELS = 4
    };
    int levels = c->options.outline_threshold < 0 ? MAX_LEVELS : 1;
    int room = IPU_MAX_NESTING - ipu_module_main(c->module)->nesting;
    /* A routine has the names of only one of its uses, and checks must name the right layer. */
    bool has_changed = c->options.outline && !ipu_has_checks(&c->options);
    for (int level = 0; has_changed && level < levels && level < room; level++) {
        IPU_TRY(outline_once(c, &has_changed));
        if (has_changed)
            IPU_TRY(ipu_pass_prune(c));
    }
    return NULL;
}
