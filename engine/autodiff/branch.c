/* The gradient of a branch is a branch on the same predicate. Each side computes its forward values again. */
#include "engine/autodiff/autodiff.h"

/* Its parameters are the gradients that there are, then the arguments. Returns how many gradients. */
static size_t write_side(ipu_draft *side, const ipu_backward *b, const ipu_node *node, ipu_graph *forward) {
    ipu_autodiff *ad = side->autodiff;
    size_t argument_count = node->input_count - 1;
    ipu_value **dy = IPU_NEW(&ad->scratch, ipu_value *, node->output_count);
    ipu_value **arguments = IPU_NEW(&ad->scratch, ipu_value *, argument_count);
    ipu_value **dx = IPU_NEW(&ad->scratch, ipu_value *, argument_count);
    if (ipu_autodiff_failed(ad))
        return 0;
    for (size_t i = 0; i < node->output_count; i++)
        if (b->dy[i])
            dy[i] = ipu_draft_parameter(side, node->out[i], b->dy[i]);
    size_t gradient_count = side->sources.count;
    for (size_t i = 0; i < argument_count; i++)
        arguments[i] = ipu_draft_parameter(side, node->in[i + 1], ipu_recall(b, node->in[i + 1]));
    ipu_backward inner = {.dy = dy, .is_wanted = b->is_wanted + 1};
    ipu_replay_backward(side, forward, arguments, node->output_count, &inner, dx);
    for (size_t i = 0; i < argument_count; i++) {
        ipu_work_beside(arguments[i]);
        if (inner.is_wanted[i])
            ipu_draft_result(side, ipu_or_zeros(side->graph, dx[i], node->in[i + 1]));
    }
    ipu_draft_prune(side);
    return gradient_count;
}

/* The sides have one signature, so a parameter stays if either reads it. */
static void drop_unread(ipu_draft *sides, size_t first) {
    for (int s = 0; s < 2; s++)
        for (size_t i = first; i < sides[s].sources.count; i++)
            if (ipu_lookup(&sides[1 - s].read, sides[1 - s].graph->parameters.items[i]))
                ipu_record(sides[s].autodiff, &sides[s].read, sides[s].graph->parameters.items[i], sides);
    ipu_draft_drop_unread(&sides[0], first);
    ipu_draft_drop_unread(&sides[1], first);
}

void ipu_branch_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    ipu_draft *draft = b->context;
    ipu_autodiff *ad = draft->autodiff;
    ipu_site site = ad->module->site;
    ipu_draft sides[2];
    size_t gradient_count = 0;
    for (int s = 0; s < 2; s++) {
        if (ipu_draft_start(&sides[s], ad, draft->owner, node->payload.graphs[s], "bwd"))
            gradient_count = write_side(&sides[s], b, node, node->payload.graphs[s]);
        ad->module->site = site;
    }
    ipu_value **inputs = IPU_NEW(&ad->scratch, ipu_value *, 1 + sides[0].sources.count);
    if (ipu_autodiff_failed(ad))
        return;
    drop_unread(sides, gradient_count);
    inputs[0] = ipu_recall(b, node->in[0]);
    for (size_t i = 0; i < sides[0].sources.count; i++)
        inputs[1 + i] = sides[0].sources.items[i];
    const ipu_node *branch =
        ipu_emit_node(b->graph, &ipu_op_branch, 1 + sides[0].sources.count, inputs, IPU_NO_ATTRS,
                      &(ipu_payload){.graphs = {sides[0].graph, sides[1].graph}});
    for (size_t i = 1, next = 0; branch && i < node->input_count; i++)
        if (b->is_wanted[i])
            out_dx[i] = branch->out[next++];
}
