/* The backward pass, in the graph of the forward pass. */
#include "engine/autodiff/autodiff.h"
#include "engine/ops/scheduled.h"
#include "engine/ops/storage.h"
#include "engine/schedule/scheduler.h"

#include <string.h>

static bool is_trainable(const ipu_scheduler *s, const ipu_weight *weight) {
    return ipu_dtype_is_float(weight->variable->type.dtype) &&
           ipu_setting_int(s->schedule, weight->name, "trained", !weight->assigned);
}

static void want_gradients(const ipu_scheduler *s, ipu_chain *chain) {
    for (size_t i = 0; i < s->weights.count; i++)
        if (is_trainable(s, &s->weights.items[i]))
            ipu_chain_want(chain, s->weights.items[i].variable);
    for (size_t i = 0; i < s->schedule->anchors.count; i++)
        if (s->schedule->anchors.items[i]->awaits_gradient)
            ipu_chain_want(chain, s->schedule->anchors.items[i]->value);
}

/* Whether the loss is computed from `value`, other than through a detach, a change of kind or another graph.
 */
static bool leads_to_loss(const ipu_scheduler *s, ipu_autodiff *ad, const ipu_value *value, size_t count,
                          ipu_node *const *forward) {
    ipu_map reached = {0};
    ipu_record(ad, &reached, value, ad);
    for (size_t n = 0; n < count; n++) {
        const ipu_node *node = forward[n];
        bool passes = node->op != &ipu_op_detach && !node->payload.graphs[0];
        for (size_t i = 0; passes && i < node->input_count; i++)
            for (size_t k = 0; k < node->output_count; k++)
                if (ipu_lookup(&reached, node->in[i]) && ipu_can_flow(node, i))
                    ipu_record(ad, &reached, node->out[k], ad);
    }
    return ipu_lookup(&reached, s->loss);
}

/* The chain rule makes no gradient that is always 0, as that of a rounding is, but it can be anchored. */
static ipu_value *anchored_gradient(ipu_scheduler *s, const ipu_chain *chain, const ipu_value *value,
                                    size_t count, ipu_node *const *forward) {
    ipu_value *gradient = ipu_lookup(&chain->gradients, value);
    if (gradient || !leads_to_loss(s, chain->draft->autodiff, value, count, forward))
        return gradient;
    return ipu_filled(s->g, &value->type, 0);
}

static void take_gradients(ipu_scheduler *s, const ipu_chain *chain, size_t count, ipu_node *const *forward) {
    for (ipu_weight *w = s->weights.items; w < s->weights.items + s->weights.count; w++)
        w->gradient = is_trainable(s, w) ? ipu_lookup(&chain->gradients, w->variable) : NULL;
    for (size_t i = 0; i < s->schedule->anchors.count; i++) {
        ipu_anchor *anchor = s->schedule->anchors.items[i];
        if (anchor->awaits_gradient)
            anchor->value = anchored_gradient(s, chain, anchor->value, count, forward);
    }
    for (size_t n = 0; n < count; n++) {
        for (size_t i = 0; i < forward[n]->output_count; i++) {
            const ipu_value *value = forward[n]->out[i];
            if (!value->name || !ipu_lookup(&chain->gradients, value))
                continue;
            /* A slice of the batch has the name of the whole. */
            const ipu_type *whole =
                ipu_map_get(&s->schedule->types_by_name, value->name, strlen(value->name));
            ipu_note_tensor(s, ipu_gradient_name(value), whole ? whole : &value->type);
        }
    }
}

/* The last stage or phase of the forward pass is the first of the backward pass. */
static void mirror(const ipu_scheduler *s, ipu_site *site) {
    site->is_backward = true;
    if (s->is_pipelined && site->stage != IPU_UNPLACED)
        site->stage = 2 * (s->stages - 1) - site->stage;
    if (s->sharding == IPU_SHARDING_PHASES && site->phase != IPU_UNPLACED)
        site->phase = 2 * (s->phases - 1) - site->phase;
}

void ipu_add_backward_pass(ipu_scheduler *s) {
    ipu_module_make_editable(s->module);
    size_t count = s->g->nodes.count;
    ipu_node **forward = ipu_arena_copy(&s->scratch, s->g->nodes.items, count, sizeof(ipu_node *));
    ipu_gradient *owner = IPU_NEW(&s->scratch, ipu_gradient, 1);
    if (!s->loss || ipu_scheduler_failed(s))
        return;
    s->module->site = s->loss->producer->site;
    s->module->site.ipu = s->loss->ipu;
    ipu_module_begin_op(s->module, "loss scale", NULL, NULL, 0);
    s->loss_scale = ipu_node_result(ipu_emit_node(s->g, &ipu_op_loss_scale, 0, NULL, IPU_NO_ATTRS,
                                                  &(ipu_payload){.type = s->loss->type}));
    ipu_autodiff ad = {.module = s->module};
    ipu_draft draft = {.autodiff = &ad, .owner = owner, .graph = s->g};
    ipu_chain chain = {.draft = &draft};
    want_gradients(s, &chain);
    ipu_chain_add(&chain, s->loss, s->loss_scale);
    ipu_chain_run(&chain, count, forward);
    if (!ipu_autodiff_failed(&ad))
        take_gradients(s, &chain, count, forward);
    ipu_arena_release(&ad.scratch);
    for (size_t n = count; n < s->g->nodes.count; n++)
        mirror(s, &s->g->nodes.items[n]->site);
    ipu_scheduler_prune(s);
}
