#include "engine/passes/passes.h"

typedef struct state {
    ipu_value *variable;
    ipu_value *next; /* in the old main graph; NULL if it is never assigned */
} state;

typedef struct wrapper {
    ipu_arena *scratch;
    ipu_graph *body;
    ipu_value **copies; /* in the body, by the id of the value in the old main graph */
    state **states;     /* by the variable's id */
    IPU_VECTOR(state *) carried;
    IPU_VECTOR(ipu_value *) arguments;
} wrapper;

static void find_assignments(wrapper *w, const ipu_graph *main_graph) {
    for (size_t n = 0; n < main_graph->nodes.count; n++) {
        const ipu_node *node = main_graph->nodes.items[n];
        if (node->op != &ipu_op_assign)
            continue;
        state **s = &w->states[node->in[0]->id];
        if (!*s) {
            *s = IPU_NEW(w->scratch, state, 1);
            if (!*s || !IPU_PUSH(w->scratch, w->carried, *s))
                return;
        }
        **s = (state){node->in[0], node->in[1]};
    }
}

static void pass_in(wrapper *w, ipu_value *variable) {
    w->copies[variable->id] = ipu_parameter_like(w->body, variable);
    (void)IPU_PUSH(w->scratch, w->arguments, variable);
}

/* Variables stay outside the loop. */
static bool move_into_body(ipu_node *node, void *context) {
    wrapper *w = context;
    if (node->op == &ipu_op_variable) {
        if (!w->states[node->out[0]->id])
            pass_in(w, node->out[0]);
        return false;
    }
    if (node->op == &ipu_op_assign)
        return true;
    for (size_t i = 0; i < node->input_count; i++)
        node->in[i] = w->copies[node->in[i]->id];
    const ipu_node *copy = ipu_clone_node(w->body, node, node->in, NULL);
    for (size_t i = 0; copy && i < node->output_count; i++)
        w->copies[node->out[i]->id] = copy->out[i];
    return true;
}

static bool has_stages(const ipu_graph *graph) {
    const ipu_node *first = NULL;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const ipu_node *node = graph->nodes.items[n];
        if (ipu_node_is_floating(node))
            continue;
        if (first && first->site.stage != node->site.stage)
            return true;
        first = node;
    }
    return false;
}

ipu_status *ipu_pass_iterate(ipu_compilation *c) {
    ipu_module *module = c->module;
    ipu_graph *main_graph = ipu_module_main(module);
    bool overlaps = module->is_implicit && c->options.pipelined && has_stages(main_graph);
    module->is_implicit = false;
    if (c->options.iterations == 1)
        return NULL;
    wrapper w = {.scratch = &c->scratch,
                 .body = ipu_module_add_graph(module, "iteration"),
                 .copies = IPU_NEW(&c->scratch, ipu_value *, module->value_count),
                 .states = IPU_NEW(&c->scratch, state *, module->value_count)};
    if (!w.body || c->scratch.failed)
        return ipu_no_memory();
    find_assignments(&w, main_graph);
    for (size_t i = 0; i < w.carried.count; i++)
        pass_in(&w, w.carried.items[i]->variable);
    IPU_TRY(ipu_rewrite_graph(main_graph, move_into_body, &w));
    if (c->scratch.failed)
        return ipu_no_memory();
    for (size_t i = 0; i < w.carried.count; i++)
        (void)IPU_PUSH(&module->arena, w.body->results, w.copies[w.carried.items[i]->next->id]);
    module->site = (ipu_site){.stage = IPU_UNPLACED, .phase = IPU_UNPLACED};
    ipu_module_begin_op(module, "iterations", NULL, NULL, 0);
    const ipu_node *loop = ipu_emit_run(main_graph, overlaps ? &ipu_op_pipeline : &ipu_op_repeat, w.body,
                                        c->options.iterations, w.arguments.items);
    for (size_t i = 0; loop && i < w.carried.count; i++) {
        module->site.ipu = w.arguments.items[i]->ipu;
        ipu_emit(main_graph, &ipu_op_assign, IPU_INPUTS(w.arguments.items[i], loop->out[i]), IPU_NO_ATTRS);
    }
    return NULL;
}
