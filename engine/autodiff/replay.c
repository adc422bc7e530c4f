/* Computing a forward graph again inside a backward one, for loops and branches, which keep nothing. */
#include "engine/autodiff/autodiff.h"

static ipu_value **call_again(ipu_draft *draft, ipu_graph *inner, ipu_value *const *arguments) {
    ipu_node *call = ipu_emit_run(draft->graph, &ipu_op_call, inner, 1, arguments);
    ipu_record(draft->autodiff, &draft->autodiff->replayed, call, call);
    return call ? call->out : NULL;
}

/* A call is opened up if it has effects, so that the rest of it can run without them. */
static void replay_node(ipu_draft *draft, const ipu_node *node, ipu_map *copies) {
    ipu_autodiff *ad = draft->autodiff;
    if (node->op != &ipu_op_call || !ipu_node_has_effects(node)) {
        ipu_draft_copy_node(draft, node, copies);
        return;
    }
    ipu_value **arguments = IPU_NEW(&ad->scratch, ipu_value *, node->input_count);
    for (size_t i = 0; arguments && i < node->input_count; i++)
        arguments[i] = ipu_lookup(copies, node->in[i]);
    ipu_value **results = ipu_replay(draft, node->payload.graphs[0], arguments);
    for (size_t i = 0; results && i < node->output_count; i++)
        ipu_record(ad, copies, node->out[i], results[i]);
}

ipu_value **ipu_replay(ipu_draft *draft, ipu_graph *inner, ipu_value *const *arguments) {
    ipu_autodiff *ad = draft->autodiff;
    if (ipu_autodiff_failed(ad))
        return NULL;
    if (ipu_is_opaque(ad, inner))
        return call_again(draft, inner, arguments);
    ipu_isolate_once(ad, inner);
    ipu_map copies = {0};
    for (size_t i = 0; i < inner->parameters.count; i++)
        ipu_record(ad, &copies, inner->parameters.items[i], arguments[i]);
    for (size_t n = 0; n < inner->nodes.count; n++)
        if (inner->nodes.items[n]->op != &ipu_op_write)
            replay_node(draft, inner->nodes.items[n], &copies);
    ipu_value **results = IPU_NEW(&ad->scratch, ipu_value *, inner->results.count);
    for (size_t i = 0; results && i < inner->results.count; i++)
        results[i] = ipu_lookup(&copies, inner->results.items[i]);
    return ipu_autodiff_failed(ad) ? NULL : results;
}

void ipu_replay_backward(ipu_draft *draft, ipu_graph *inner, ipu_value *const *arguments, size_t result_count,
                         const ipu_backward *b, ipu_value **out_dx) {
    size_t first_node = draft->graph->nodes.count;
    ipu_value **results = ipu_replay(draft, inner, arguments);
    if (results)
        ipu_chain_tail(draft, first_node, inner->parameters.count, arguments, result_count, results, b,
                       out_dx);
}
