/* Writing backward graphs. Rules recall freely; pruning then decides what the forward pass has to keep. */
#include "engine/autodiff/autodiff.h"
#include "engine/ir/rewrite.h"

bool ipu_draft_start(ipu_draft *draft, ipu_autodiff *ad, ipu_gradient *owner, const ipu_graph *forward,
                     const char *suffix) {
    const char *name = ipu_arena_format(&ad->scratch, "%s_%s", forward->name, suffix);
    *draft = (ipu_draft){.autodiff = ad, .owner = owner, .graph = ipu_module_add_graph(ad->module, name)};
    return !ipu_autodiff_failed(ad);
}

void ipu_work_beside(const ipu_value *value) {
    if (!value || value->ipu == IPU_UNPLACED)
        return;
    value->graph->module->site.ipu = value->ipu;
    value->graph->module->site.on_io_tiles = value->on_io_tiles;
}

ipu_value *ipu_draft_parameter(ipu_draft *draft, const ipu_value *like, ipu_value *source) {
    if (ipu_autodiff_failed(draft->autodiff) || !IPU_PUSH(&draft->autodiff->scratch, draft->sources, source))
        return NULL;
    ipu_value *parameter = ipu_parameter(draft->graph, &like->type, like->ipu);
    if (parameter) {
        parameter->on_io_tiles = like->on_io_tiles;
        parameter->name = like->name;
    }
    return parameter;
}

void ipu_draft_result(ipu_draft *draft, ipu_value *value) {
    if (!ipu_autodiff_failed(draft->autodiff))
        (void)IPU_PUSH(&draft->graph->module->arena, draft->graph->results, value);
}

void ipu_draft_copy_node(ipu_draft *draft, const ipu_node *node, ipu_map *copies) {
    ipu_autodiff *ad = draft->autodiff;
    ipu_value **inputs = IPU_NEW(&ad->scratch, ipu_value *, node->input_count);
    if (ipu_autodiff_failed(ad))
        return;
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = ipu_lookup(copies, node->in[i]);
    ipu_node original = *node;
    original.site.group = NULL;
    if (node->op == &ipu_op_tap) /* it has shown its value already, but has yet to show the gradient */
        original.payload.stream = NULL;
    ipu_node *copy = ipu_clone_node(draft->graph, &original, inputs, NULL);
    ipu_record(ad, &ad->replayed, copy, copy);
    for (size_t i = 0; copy && i < node->output_count; i++)
        ipu_record(ad, copies, node->out[i], copy->out[i]);
}

void ipu_draft_remake_statics(ipu_draft *draft, const ipu_graph *forward) {
    for (size_t n = 0; n < forward->nodes.count; n++) {
        const ipu_node *node = forward->nodes.items[n];
        if (node->output_count && node->out[0]->is_static)
            ipu_draft_copy_node(draft, node, &draft->recalled);
    }
}

ipu_value *ipu_draft_recall(ipu_draft *draft, const ipu_value *forward) {
    if (!forward || forward->graph == draft->graph)
        return (ipu_value *)forward;
    ipu_value *value = ipu_lookup(&draft->recalled, forward);
    if (!value) {
        value = ipu_draft_parameter(draft, forward, (ipu_value *)forward);
        ipu_record(draft->autodiff, &draft->recalled, forward, value);
    }
    return value;
}

static bool is_read(const ipu_draft *draft, const ipu_node *node) {
    for (size_t i = 0; i < node->output_count; i++)
        if (ipu_lookup(&draft->read, node->out[i]))
            return true;
    return false;
}

static bool is_needed(ipu_draft *draft, const ipu_node *node) {
    if (!ipu_node_has_effects(node))
        return is_read(draft, node);
    if (!ipu_lookup(&draft->autodiff->replayed, node))
        return true;
    if (node->op == &ipu_op_tap)
        return is_read(draft, node);
    if (is_read(draft, node))
        ipu_module_fail(draft->graph->module,
                        ipu_error(IPU_UNSUPPORTED,
                                  "the gradient computes the forward values again, which would repeat the "
                                  "effect of %s: move that out, and pass its result in",
                                  ipu_origin_label(node->site.origin).chars));
    return false;
}

static void forget_caller(ipu_graph *callee, const ipu_node *node) {
    size_t kept = 0;
    for (size_t i = 0; i < callee->callers.count; i++)
        if (callee->callers.items[i] != node)
            callee->callers.items[kept++] = callee->callers.items[i];
    callee->callers.count = kept;
}

void ipu_draft_prune(ipu_draft *draft) {
    ipu_autodiff *ad = draft->autodiff;
    ipu_graph *graph = draft->graph;
    if (ipu_autodiff_failed(ad))
        return;
    for (size_t i = 0; i < graph->results.count; i++)
        ipu_record(ad, &draft->read, graph->results.items[i], graph);
    size_t first_kept = graph->nodes.count;
    graph->has_effects = false;
    for (size_t n = graph->nodes.count; n-- > 0;) {
        ipu_node *node = graph->nodes.items[n];
        if (!is_needed(draft, node)) {
            for (int i = 0; i < 2 && node->payload.graphs[i]; i++)
                forget_caller(node->payload.graphs[i], node);
            continue;
        }
        graph->nodes.items[--first_kept] = node;
        graph->has_effects |= ipu_node_has_effects(node);
        for (size_t i = 0; i < node->input_count; i++)
            ipu_record(ad, &draft->read, node->in[i], graph);
    }
    graph->nodes.count -= first_kept;
    for (size_t n = 0; n < graph->nodes.count; n++)
        graph->nodes.items[n] = graph->nodes.items[first_kept + n];
}

void ipu_draft_drop_unread(ipu_draft *draft, size_t first) {
    if (ipu_autodiff_failed(draft->autodiff))
        return;
    ipu_value **parameters = draft->graph->parameters.items;
    size_t kept = first;
    for (size_t i = first; i < draft->sources.count; i++) {
        if (ipu_lookup(&draft->read, parameters[i])) {
            draft->sources.items[kept] = draft->sources.items[i];
            parameters[kept++] = parameters[i];
        }
    }
    draft->sources.count = draft->graph->parameters.count = kept;
}
