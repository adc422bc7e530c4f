/* The gradient of a loop is two loops. The first runs forwards again, and stashes the carried values of each
 * pass. The second runs backwards, computing each pass once more from its stash.
 * Both carry the number of the pass as their first parameter. */
#include "engine/autodiff/autodiff.h"

#include <inttypes.h>

typedef struct loop {
    const ipu_backward *b;
    const ipu_node *node;
    ipu_autodiff *autodiff;
    ipu_graph *body;
    ipu_site site;
    int64_t count;
    ipu_value **arguments; /* recalled */
    /* For each argument. Those that are carried come first, and only they have stashes. */
    bool *is_active;
    ipu_value **stashes; /* parameters of the backward body */
} loop;

static ipu_value *add_counter(const loop *l, ipu_draft *draft, int64_t first) {
    l->autodiff->module->site = l->site;
    ipu_value like = {.type = {.dtype = IPU_INT32}, .ipu = l->site.ipu};
    return ipu_draft_parameter(draft, &like, ipu_splat(l->b->graph, &like.type, (double)first));
}

static ipu_value *counter_for(ipu_graph *g, ipu_value *counter, const ipu_value *stash) {
    ipu_work_beside(counter);
    if (counter && stash && stash->ipu != IPU_UNPLACED && stash->ipu != counter->ipu)
        counter = ipu_copy(g, counter, stash->ipu);
    ipu_work_beside(stash);
    return counter;
}

/* A model for parameters that stand for argument i: a constant's own IPU says nothing of where it is used. */
static ipu_value slot(const loop *l, size_t i) {
    ipu_value like = *l->body->parameters.items[i];
    if (like.ipu == IPU_UNPLACED)
        like.ipu = l->arguments[i]->ipu == IPU_UNPLACED ? l->site.ipu : l->arguments[i]->ipu;
    return like;
}

/* A row for each pass. */
static ipu_value *add_stash(const loop *l, ipu_draft *draft, size_t i) {
    ipu_value like = slot(l, i);
    int64_t dims[] = {l->count, ipu_type_elems(&like.type)};
    if (!ipu_succeeds(draft->graph, ipu_type_make(like.type.dtype, 2, dims, &like.type)))
        return NULL;
    ipu_work_beside(&like);
    return ipu_draft_parameter(draft, &like, ipu_filled(l->b->graph, &like.type, 0));
}

static ipu_node *run(const loop *l, ipu_draft *draft) {
    ipu_draft_drop_unread(draft, draft->graph->results.count);
    l->autodiff->module->site = l->site;
    return ipu_emit_run(l->b->graph, &ipu_op_repeat, draft->graph, l->count, draft->sources.items);
}

/* Gives the backward body the stashes that it reads. */
static void fill_stashes(const loop *l, ipu_draft *backward) {
    ipu_autodiff *ad = l->autodiff;
    size_t carried = l->node->output_count;
    size_t *read = IPU_NEW(&ad->scratch, size_t, carried);
    size_t read_count = 0;
    for (size_t i = 0; read && i < carried; i++)
        if (ipu_lookup(&backward->read, l->stashes[i]))
            read[read_count++] = i;
    ipu_draft draft;
    if (!read_count || !ipu_draft_start(&draft, ad, backward->owner, l->body, "stash"))
        return;
    ipu_graph *g = draft.graph;
    ipu_value *counter = add_counter(l, &draft, 0);
    ipu_draft_result(&draft, ipu_plus(g, counter, 1));
    for (size_t r = 0; r < read_count; r++)
        add_stash(l, &draft, read[r]);
    for (size_t i = 0; i < l->node->input_count; i++) {
        ipu_value like = slot(l, i);
        ipu_draft_parameter(&draft, &like, l->arguments[i]);
    }
    if (ipu_autodiff_failed(ad))
        return;
    ipu_value **arguments = g->parameters.items + 1 + read_count;
    for (size_t r = 0; r < read_count; r++) {
        ipu_value *stash = g->parameters.items[1 + r];
        ipu_value *pass = counter_for(g, counter, stash);
        ipu_value *row = ipu_reshape(g, arguments[read[r]], 1, &stash->type.dims[1]);
        ipu_draft_result(&draft, ipu_scatter(g, stash, pass, row, 0, IPU_SCATTER_REPLACE));
    }
    ipu_value **results = ipu_replay(&draft, l->body, arguments);
    for (size_t i = 0; results && i < carried; i++)
        ipu_draft_result(&draft, results[i]);
    ipu_draft_prune(&draft);
    const ipu_node *repeat = run(l, &draft);
    for (size_t r = 0; repeat && r < read_count; r++)
        backward->sources.items[ipu_index_of(backward->sources.count, backward->graph->parameters.items,
                                             l->stashes[read[r]])] = repeat->out[1 + r];
}

/* What the body was given in the pass that `counter` names. */
static ipu_value *restore(loop *l, ipu_draft *draft, ipu_value *counter, size_t i) {
    ipu_value like = slot(l, i);
    if (i >= l->node->output_count)
        return ipu_draft_parameter(draft, &like, l->arguments[i]);
    l->stashes[i] = add_stash(l, draft, i);
    ipu_value *pass = counter_for(draft->graph, counter, l->stashes[i]);
    return ipu_reshape_like(draft->graph, ipu_gather(draft->graph, l->stashes[i], pass, 0), &like);
}

/* A pass that reads one row adds to that row of the sum, not to all of it. */
static ipu_value *add_to_sum(ipu_graph *g, ipu_value *sum, ipu_value *term) {
    const ipu_node *scatter = term ? term->producer : NULL;
    double base = 1;
    if (scatter && scatter->op == &ipu_op_scatter && ipu_node_int(scatter, "mode", 0) == IPU_SCATTER_ADD &&
        ipu_value_scalar(scatter->in[0], &base) && base == 0)
        return ipu_emit(g, scatter->op, IPU_INPUTS(sum, scatter->in[1], scatter->in[2]), scatter->attr_count,
                        scatter->attrs);
    return ipu_add(g, sum, term);
}

/* It carries a gradient for each active argument: the latest for a carried one, and the sum for the others.
 */
static void write_backward_body(loop *l, ipu_draft *draft) {
    ipu_autodiff *ad = l->autodiff;
    ipu_graph *g = draft->graph;
    size_t count = l->node->input_count;
    size_t carried = l->node->output_count;
    ipu_value **gradients = IPU_NEW(&ad->scratch, ipu_value *, count);
    ipu_value **arguments = IPU_NEW(&ad->scratch, ipu_value *, count);
    ipu_value **dx = IPU_NEW(&ad->scratch, ipu_value *, count);
    ipu_value *counter = add_counter(l, draft, l->count - 1);
    ipu_draft_result(draft, ipu_plus(g, counter, -1));
    for (size_t i = 0; i < count && !ipu_autodiff_failed(ad); i++) {
        ipu_value like = slot(l, i);
        ipu_work_beside(&like);
        like.name = ipu_gradient_name(&like);
        if (l->is_active[i])
            gradients[i] = ipu_draft_parameter(
                draft, &like, ipu_or_zeros(l->b->graph, i < carried ? l->b->dy[i] : NULL, &like));
    }
    for (size_t i = 0; i < count && !ipu_autodiff_failed(ad); i++)
        arguments[i] = restore(l, draft, counter, i);
    ad->module->site = l->site;
    ipu_replay_backward(draft, l->body, arguments, carried,
                        &(ipu_backward){.dy = gradients, .is_wanted = l->is_active}, dx);
    for (size_t i = 0; i < count && !ipu_autodiff_failed(ad); i++) {
        if (!l->is_active[i])
            continue;
        ipu_work_beside(gradients[i]);
        ipu_value *next = ipu_or_zeros(g, dx[i], gradients[i]);
        ipu_draft_result(draft, i < carried ? next : add_to_sum(g, gradients[i], next));
    }
    ipu_draft_prune(draft);
}

void ipu_repeat_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    ipu_draft *outer = b->context;
    ipu_autodiff *ad = outer->autodiff;
    loop l = {.b = b,
              .node = node,
              .autodiff = ad,
              .body = node->payload.graphs[0],
              .site = ad->module->site,
              .count = ipu_node_int(node, "count", 0),
              .arguments = ipu_recall_inputs(b, node),
              .is_active = ipu_arena_copy(&ad->scratch, b->is_wanted, node->input_count, sizeof(bool)),
              .stashes = IPU_NEW(&ad->scratch, ipu_value *, node->output_count)};
    if (l.count > INT32_MAX)
        ipu_module_fail(ad->module,
                        ipu_error(IPU_UNSUPPORTED, "%" PRId64 " passes are too many to stash", l.count));
    for (size_t i = 0; l.count == 0 && i < node->output_count; i++)
        out_dx[i] = b->dy[i];
    ipu_draft draft;
    if (l.count == 0 || !ipu_draft_start(&draft, ad, outer->owner, l.body, "bwd"))
        return;
    ipu_settle_activity(ad, node, l.is_active);
    write_backward_body(&l, &draft);
    if (!ipu_autodiff_failed(ad))
        fill_stashes(&l, &draft);
    const ipu_node *repeat = run(&l, &draft);
    for (size_t i = 0, next = 1; repeat && i < node->input_count; i++)
        if (l.is_active[i])
            out_dx[i] = repeat->out[next++];
}
