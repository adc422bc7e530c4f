/* The chain rule: from the last node to the first, each op's rule turns the gradients of its results into
 * those of its inputs. */
#include "engine/autodiff/autodiff.h"

#include <string.h>

const char *ipu_gradient_name(const ipu_value *value) {
    return value->name ? ipu_arena_format(&value->graph->module->arena, "Gradient___%s", value->name) : NULL;
}

ipu_value *ipu_or_zeros(ipu_graph *g, ipu_value *gradient, const ipu_value *value) {
    return gradient ? gradient : ipu_filled(g, &value->type, 0);
}

void ipu_chain_want(ipu_chain *chain, ipu_value *value) {
    if (value->type.dtype != IPU_BOOL)
        ipu_record(chain->draft->autodiff, &chain->active, value, value);
}

void ipu_chain_add(ipu_chain *chain, ipu_value *value, ipu_value *gradient) {
    if (!gradient || !value || value->type.dtype == IPU_BOOL)
        return;
    ipu_value *sum = ipu_lookup(&chain->gradients, value);
    ipu_work_beside(value);
    ipu_record(chain->draft->autodiff, &chain->gradients, value,
               sum ? ipu_sum_gradients(chain->draft->graph, sum, gradient) : gradient);
}

static ipu_value *recall(void *draft, const ipu_value *forward) {
    return ipu_draft_recall(draft, forward);
}

ipu_value **ipu_recall_inputs(const ipu_backward *b, const ipu_node *node) {
    ipu_autodiff *ad = ((ipu_draft *)b->context)->autodiff;
    ipu_value **inputs = IPU_NEW(&ad->scratch, ipu_value *, node->input_count);
    for (size_t i = 0; inputs && i < node->input_count; i++)
        inputs[i] = ipu_recall(b, node->in[i]);
    return ipu_autodiff_failed(ad) ? NULL : inputs;
}

/* One for each of the user's ops, so that the parts of its gradient fuse. */
static const ipu_origin *backward_origin(ipu_autodiff *ad, const ipu_origin *forward) {
    ipu_origin *origin = forward ? ipu_lookup(&ad->origins, forward) : NULL;
    if (origin || !forward)
        return origin;
    ipu_origin copy = *forward;
    copy.is_gradient = true;
    copy.kind = ipu_arena_format(&ad->module->arena, "%s gradient", forward->kind);
    origin = copy.kind ? ipu_arena_copy(&ad->module->arena, &copy, 1, sizeof copy) : NULL;
    ipu_record(ad, &ad->origins, forward, origin);
    ipu_record(ad, &ad->origins, origin, origin);
    return origin;
}

static void expansion_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    ipu_draft *draft = b->context;
    ipu_node twin = *node;
    twin.graph = b->graph;
    twin.in = ipu_recall_inputs(b, node);
    ipu_value **results = IPU_NEW(&draft->autodiff->scratch, ipu_value *, node->output_count);
    if (!twin.in || !results)
        return;
    size_t first_node = b->graph->nodes.count;
    if (node->op->expand_all)
        node->op->expand_all(b->graph, &twin, results);
    else if (node->op->expand)
        results[0] = node->op->expand(b->graph, &twin);
    if (!results[0])
        ipu_module_fail(b->graph->module,
                        ipu_error(IPU_UNSUPPORTED, "%s cannot be differentiated", node->op->name));
    else
        ipu_chain_tail(draft, first_node, node->input_count, twin.in, node->output_count, results, b, out_dx);
}

static bool reaches_float8(const ipu_backward *b, const ipu_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (b->is_wanted[i] && ipu_dtype_is_float8(node->in[i]->type.dtype))
            return true;
    return false;
}

static void apply_rule(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    if (node->op == &ipu_op_call)
        ipu_call_gradient(b, node, out_dx);
    else if (node->op == &ipu_op_repeat)
        ipu_repeat_gradient(b, node, out_dx);
    else if (node->op == &ipu_op_branch)
        ipu_branch_gradient(b, node, out_dx);
    else if (reaches_float8(b, node))
        ipu_module_fail(b->graph->module,
                        ipu_error(IPU_UNSUPPORTED, "a gradient cannot pass through float8, which would need "
                                                   "a scale of its own: write the backward graph yourself"));
    else if (node->op->grad)
        node->op->grad(b, node, out_dx);
    else
        expansion_gradient(b, node, out_dx);
}

static ipu_status *check_gradient(const ipu_node *node, size_t input, const ipu_value *dx) {
    if (ipu_type_equal(&dx->type, &node->in[input]->type))
        return NULL;
    return ipu_error(IPU_INTERNAL, "input %zu of %s is %s, but its gradient is %s", input, node->op->name,
                     ipu_type_label(&node->in[input]->type).chars, ipu_type_label(&dx->type).chars);
}

/* The gradients of the node's results, or NULL if it has none. An empty one counts as none. */
static ipu_value **gradients_of_results(ipu_chain *chain, const ipu_node *node) {
    ipu_value **dy = NULL;
    for (size_t i = 0; i < node->output_count; i++) {
        const ipu_value *y = node->out[i];
        ipu_value *gradient = ipu_lookup(&chain->gradients, y);
        if (!gradient || !ipu_lookup(&chain->active, y) || ipu_type_elems(&y->type) == 0)
            continue;
        dy = dy ? dy : IPU_NEW(&chain->draft->autodiff->scratch, ipu_value *, node->output_count);
        if (dy)
            dy[i] = gradient;
        if (!gradient->name)
            gradient->name = ipu_gradient_name(y);
    }
    return dy;
}

static void step_back(ipu_chain *chain, const ipu_node *node, ipu_value *const *dy) {
    ipu_autodiff *ad = chain->draft->autodiff;
    bool *is_wanted = IPU_NEW(&ad->scratch, bool, node->input_count);
    ipu_value **dx = IPU_NEW(&ad->scratch, ipu_value *, node->input_count);
    if (ipu_autodiff_failed(ad))
        return;
    for (size_t i = 0; i < node->input_count; i++)
        is_wanted[i] = ipu_lookup(&chain->active, node->in[i]) && ipu_can_flow(node, i) &&
                       ipu_type_elems(&node->in[i]->type) > 0;
    if (!memchr(is_wanted, true, node->input_count))
        return;
    ipu_site site = node->site;
    site.origin = backward_origin(ad, site.origin);
    site.group = NULL;
    ad->module->site = site;
    apply_rule(&(ipu_backward){chain->draft->graph, dy, is_wanted, recall, chain->draft}, node, dx);
    ad->module->site = site;
    for (size_t i = 0; i < node->input_count && !ipu_autodiff_failed(ad); i++)
        if (is_wanted[i] && dx[i] && ipu_succeeds(chain->draft->graph, check_gradient(node, i, dx[i])))
            ipu_chain_add(chain, node->in[i], dx[i]);
}

void ipu_chain_run(ipu_chain *chain, size_t count, ipu_node *const *nodes) {
    ipu_autodiff *ad = chain->draft->autodiff;
    ipu_site site = ad->module->site;
    ipu_spread_activity(ad, &chain->active, count, nodes);
    for (size_t n = count; n-- > 0 && !ipu_autodiff_failed(ad);) {
        ipu_value **dy = gradients_of_results(chain, nodes[n]);
        if (dy)
            step_back(chain, nodes[n], dy);
    }
    ad->module->site = site;
}

void ipu_chain_tail(ipu_draft *draft, size_t first_node, size_t input_count, ipu_value *const *inputs,
                    size_t result_count, ipu_value *const *results, const ipu_backward *b,
                    ipu_value **out_dx) {
    ipu_autodiff *ad = draft->autodiff;
    size_t count = draft->graph->nodes.count - first_node;
    ipu_node **nodes = IPU_NEW(&ad->scratch, ipu_node *, count); /* the graph's own list is about to grow */
    if (ipu_autodiff_failed(ad))
        return;
    for (size_t n = 0; n < count; n++)
        nodes[n] = draft->graph->nodes.items[first_node + n];
    ipu_chain chain = {.draft = draft};
    for (size_t i = 0; i < input_count; i++)
        if (b->is_wanted[i])
            ipu_chain_want(&chain, inputs[i]);
    for (size_t i = 0; i < result_count; i++)
        ipu_chain_add(&chain, results[i], b->dy[i]);
    ipu_chain_run(&chain, count, nodes);
    for (size_t i = 0; i < input_count; i++) {
        if (b->is_wanted[i]) {
            out_dx[i] = ipu_lookup(&chain.gradients, inputs[i]);
            ipu_record(ad, &chain.gradients, inputs[i], NULL);
        }
    }
}
