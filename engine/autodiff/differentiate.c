/* The backward graph of one forward graph. */
#include "engine/autodiff/autodiff.h"

/* A value of its own, so that it has its own name and may be written to. */
static void give_result(ipu_chain *chain, size_t index) {
    ipu_draft *draft = chain->draft;
    const ipu_value *parameter = draft->owner->outputs[index];
    ipu_value *gradient = ipu_lookup(&chain->gradients, parameter);
    draft->owner->is_zero[index] = !gradient;
    ipu_work_beside(gradient);
    ipu_work_beside(parameter);
    ipu_value *result = ipu_emit(draft->graph, &ipu_op_identity,
                                 IPU_INPUTS(ipu_or_zeros(draft->graph, gradient, parameter)), IPU_NO_ATTRS);
    if (result)
        result->name = ipu_gradient_name(parameter);
    ipu_draft_result(draft, result);
}

static void list_inputs(const ipu_draft *draft, size_t provided_count) {
    ipu_gradient *gradient = draft->owner;
    ipu_arena *arena = &draft->graph->module->arena;
    gradient->input_count = draft->sources.count;
    gradient->inputs = ipu_arena_copy(arena, draft->sources.items, draft->sources.count, sizeof(ipu_value *));
    gradient->is_gradient = IPU_NEW(arena, bool, draft->sources.count);
    for (size_t i = 0; i < gradient->input_count && !ipu_autodiff_failed(draft->autodiff); i++) {
        gradient->is_gradient[i] = i < provided_count;
        ipu_expose(gradient->inputs[i]);
    }
}

ipu_gradient *ipu_differentiate_graph(ipu_autodiff *ad, ipu_graph *forward, size_t provided_count,
                                      ipu_value *const *provided, size_t required_count,
                                      ipu_value *const *required) {
    ipu_arena *arena = &ad->module->arena;
    ipu_gradient *gradient = IPU_NEW(arena, ipu_gradient, 1);
    ipu_draft draft;
    if (!gradient || !ipu_draft_start(&draft, ad, gradient, forward, "bwd"))
        return NULL;
    *gradient =
        (ipu_gradient){.forward = forward,
                       .backward = draft.graph,
                       .output_count = required_count,
                       .outputs = ipu_arena_copy(arena, required, required_count, sizeof(ipu_value *)),
                       .is_zero = IPU_NEW(arena, bool, required_count)};
    ipu_site site = ad->module->site;
    ipu_chain chain = {.draft = &draft};
    for (size_t i = 0; i < provided_count; i++) {
        ipu_value *dy = ipu_draft_parameter(&draft, provided[i], provided[i]);
        if (dy)
            dy->name = ipu_gradient_name(provided[i]);
        ipu_chain_add(&chain, provided[i], dy);
    }
    for (size_t i = 0; i < required_count; i++)
        ipu_chain_want(&chain, required[i]);
    ipu_draft_remake_statics(&draft, forward);
    ipu_chain_run(&chain, forward->nodes.count, forward->nodes.items);
    for (size_t i = 0; i < required_count && !ipu_autodiff_failed(ad); i++)
        give_result(&chain, i);
    ad->module->site = site;
    ipu_draft_prune(&draft);
    ipu_draft_drop_unread(&draft, provided_count);
    list_inputs(&draft, provided_count);
    return ipu_autodiff_failed(ad) ? NULL : gradient;
}
