/* The gradient of a call is a call of the callee's backward graph. */
#include "engine/autodiff/autodiff.h"

/* The callee's gradient for what this call provides and requires. Calls that agree on both share it. */
static ipu_gradient *derive(ipu_autodiff *ad, const ipu_backward *b, const ipu_node *node) {
    ipu_graph *callee = node->payload.graphs[0];
    bool *is_provided = IPU_NEW(&ad->scratch, bool, callee->results.count);
    ipu_value **provided = IPU_NEW(&ad->scratch, ipu_value *, node->output_count);
    ipu_value **required = IPU_NEW(&ad->scratch, ipu_value *, node->input_count);
    if (ipu_autodiff_failed(ad))
        return NULL;
    size_t provided_count = 0;
    size_t required_count = 0;
    for (size_t i = 0; i < node->output_count; i++) {
        ipu_value *result = callee->results.items[i];
        is_provided[i] = b->dy[i];
        if (b->dy[i] && ipu_index_of(provided_count, provided, result) == provided_count)
            provided[provided_count++] = result;
    }
    for (size_t i = 0; i < node->input_count; i++)
        if (b->is_wanted[i])
            required[required_count++] = callee->parameters.items[i];
    size_t key_bytes = 0;
    void *key = ipu_graph_key(ad, callee, b->is_wanted, is_provided, &key_bytes);
    ipu_gradient *gradient = key ? ipu_map_get(&ad->gradients, key, key_bytes) : NULL;
    if (key && !gradient) {
        gradient = ipu_differentiate_graph(ad, callee, provided_count, provided, required_count, required);
        ipu_map_put(&ad->scratch, &ad->gradients, key, key_bytes, gradient);
    }
    return gradient;
}

static void note_inner(ipu_gradient *owner, ipu_gradient *inner) {
    for (size_t i = 0; i < owner->inner.count; i++)
        if (owner->inner.items[i] == inner)
            return;
    (void)IPU_PUSH(&owner->forward->module->arena, owner->inner, inner);
    for (size_t i = 0; i < inner->inner.count; i++)
        note_inner(owner, inner->inner.items[i]);
}

/* The gradient of one of the callee's values, which may be several of its results. It is handed out once. */
static ipu_value *take_gradient(ipu_graph *g, const ipu_value *value, size_t count, ipu_value **dy) {
    ipu_value *sum = NULL;
    ipu_work_beside(value);
    for (size_t i = 0; i < count; i++) {
        if (dy[i] && value->graph->results.items[i] == value) {
            sum = sum ? ipu_add(g, sum, dy[i]) : dy[i];
            dy[i] = NULL;
        }
    }
    return ipu_or_zeros(g, sum, value);
}

static ipu_value *recall_from_callee(const ipu_backward *b, const ipu_node *node, ipu_value *value) {
    if (!value->producer)
        return ipu_recall(b, node->in[ipu_parameter_index(value)]);
    ipu_expose(value);
    size_t index = ipu_index_of(node->output_count, value->graph->results.items, value);
    return index < node->output_count ? ipu_recall(b, node->out[index]) : NULL;
}

static ipu_status *check_unedited(const ipu_gradient *gradient) {
    const ipu_graph *backward = gradient->backward;
    if (backward->parameters.count == gradient->input_count &&
        backward->results.count >= gradient->output_count)
        return NULL;
    return ipu_error(
        IPU_INVALID,
        "the gradient of graph '%s' describes %zu inputs and %zu outputs, but '%s' now has %zu and %zu",
        gradient->forward->name, gradient->input_count, gradient->output_count, backward->name,
        backward->parameters.count, backward->results.count);
}

static void call_backward(const ipu_backward *b, const ipu_node *node, size_t dy_count,
                          ipu_gradient *gradient, ipu_value **out_dx) {
    ipu_draft *draft = b->context;
    ipu_autodiff *ad = draft->autodiff;
    ipu_value **dy = ipu_arena_copy(&ad->scratch, b->dy, dy_count, sizeof(ipu_value *));
    ipu_value **arguments = IPU_NEW(&ad->scratch, ipu_value *, gradient->input_count);
    if (ipu_autodiff_failed(ad) || !ipu_succeeds(b->graph, check_unedited(gradient)))
        return;
    note_inner(draft->owner, gradient);
    ipu_site site = ad->module->site;
    for (size_t i = 0; i < gradient->input_count; i++)
        arguments[i] = gradient->is_gradient[i] ? take_gradient(b->graph, gradient->inputs[i], dy_count, dy)
                                                : recall_from_callee(b, node, gradient->inputs[i]);
    ad->module->site = site;
    const ipu_node *call = ipu_emit_run(b->graph, &ipu_op_call, gradient->backward, 1, arguments);
    for (size_t i = 0; call && i < gradient->output_count; i++)
        if (!gradient->is_zero[i])
            out_dx[ipu_parameter_index(gradient->outputs[i])] = call->out[i];
}

/* More results would change what a loop carries, or what a branch's two sides must agree on. */
static bool can_gain_results(const ipu_graph *graph) {
    for (size_t i = 0; i < graph->callers.count; i++)
        if (graph->callers.items[i]->op != &ipu_op_call)
            return false;
    return true;
}

static ipu_status *lacks_gradient(const ipu_graph *callee) {
    if (callee->original)
        return ipu_error(IPU_UNSUPPORTED,
                         "graph '%s' writes to an argument, which a known gradient cannot describe: return "
                         "the new value instead",
                         callee->name);
    return ipu_error(IPU_INVALID,
                     "graph '%s' has been marked as unsafe to autodiff: give its gradient graph "
                     "along with the graph that calls it",
                     callee->name);
}

void ipu_call_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    ipu_draft *draft = b->context;
    ipu_graph *callee = node->payload.graphs[0];
    size_t dy_count = node->output_count; /* before the callee gains any */
    ipu_gradient *gradient = ipu_known_gradient(draft->autodiff, callee);
    if (!gradient && ipu_is_opaque(draft->autodiff, callee))
        ipu_module_fail(callee->module, lacks_gradient(callee));
    else if (!gradient && !can_gain_results(callee))
        ipu_replay_backward(draft, callee, ipu_recall_inputs(b, node), dy_count, b, out_dx);
    else if (!gradient)
        gradient = derive(draft->autodiff, b, node);
    if (gradient)
        call_backward(b, node, dy_count, gradient, out_dx);
}
