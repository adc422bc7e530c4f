/* Consumers choose layouts. Products and gathers are planned first, and their wishes travel back through
 * views, elementwise ops and calls to the constants, variables and loads that can grant them. A second sweep
 * gives what feeds a weight's update, such as accumulators and optimizer state, the layout of that weight. */
#include "engine/lower/lowering.h"

/* Follows a parameter to the variable or constant that it always stands for. */
static const ipu_value *shared_source(const ipu_lowering *l, const ipu_value *value) {
    if (!value->is_part)
        value = ipu_storage_of(value);
    if (!value->producer)
        return l->values[value->id].shared;
    return value->producer->op == &ipu_op_variable || ipu_value_is_floating(value) ? value : NULL;
}

static void note_caller(ipu_lowering *l, const ipu_node *node, const ipu_graph *inner) {
    bool is_first = l->routines[inner->index].callers++ == 0;
    size_t carried = node->op == &ipu_op_repeat ? inner->results.count : 0;
    ipu_value *const *arguments = node->in + (node->input_count - inner->parameters.count);
    for (size_t i = 0; i < inner->parameters.count; i++) {
        const ipu_value **shared = &l->values[inner->parameters.items[i]->id].shared;
        bool is_copied = i < carried && !ipu_is_carried_in_place(node, i);
        const ipu_value *source = is_copied ? NULL : shared_source(l, arguments[i]);
        *shared = is_first || *shared == source ? source : NULL;
        bool *is_free = &l->values[inner->parameters.items[i]->id].is_free_to_place;
        *is_free =
            inner->is_outlined && (is_first || *is_free) && ipu_value_is_free_to_place(l, arguments[i]);
    }
}

bool ipu_value_is_free_to_place(const ipu_lowering *l, const ipu_value *value) {
    while (value->producer &&
           (value->producer->op == &ipu_op_transpose || value->producer->op == &ipu_op_reshape))
        value = value->producer->in[0];
    return shared_source(l, value) || l->values[value->id].is_free_to_place ||
           (value->producer &&
            (value->producer->op == &ipu_op_remote_load || value->producer->op == &ipu_op_io_tile_copy));
}

/* Nodes are visited last to first, so the first consumer has the last word. */
static void prefer(ipu_lowering *l, const ipu_value *value, const ipu_layout *layout) {
    if (layout && !(l->has_chosen_layouts && l->values[value->id].preferred))
        l->values[value->id].preferred = ipu_arena_copy(&l->scratch, layout, 1, sizeof *layout);
}

static void pass_through(ipu_lowering *l, const ipu_node *node, const ipu_layout *wanted) {
    const ipu_value *input = node->in[0];
    ipu_layout layout;
    if (node->op == &ipu_op_transpose) {
        int inverse[IPU_MAX_RANK];
        for (int a = 0; a < wanted->rank; a++)
            inverse[ipu_node_attr(node, "perm")->ints[a]] = a;
        layout = ipu_layout_transpose(wanted, inverse);
        prefer(l, input, &layout);
    } else if (node->op == &ipu_op_reshape) {
        if (ipu_layout_reshape(wanted, input->type.rank, input->type.dims, &layout))
            prefer(l, input, &layout);
    } else if (node->op == &ipu_op_update || (node->op->flags & IPU_OP_OVERWRITES)) {
        prefer(l, input, wanted);
    } else if (node->op == &ipu_op_map) {
        for (size_t i = 0; i < node->input_count; i++)
            if (node->in[i]->type.rank == wanted->rank &&
                ipu_type_elems(&node->in[i]->type) == ipu_layout_elems(wanted))
                prefer(l, node->in[i], wanted);
    }
}

static void pass_to_arguments(ipu_lowering *l, const ipu_node *node) {
    const ipu_graph *inner = node->payload.graphs[0];
    ipu_value *const *arguments = node->in + (node->input_count - inner->parameters.count);
    for (size_t i = 0; i < inner->parameters.count; i++)
        prefer(l, arguments[i], l->values[inner->parameters.items[i]->id].preferred);
}

static void visit(ipu_lowering *l, const ipu_node *node) {
    ipu_use_tile_set(l, node->site.on_io_tiles);
    ipu_layout layout;
    if (node->payload.graphs[0]) {
        pass_to_arguments(l, node);
    } else if (node->op == &ipu_op_product) {
        for (size_t i = 0; i < 2; i++)
            if (ipu_product_prefers(l, node, i, &layout))
                prefer(l, node->in[i], &layout);
    } else if (node->op == &ipu_op_scatter && l->values[node->out[0]->id].preferred) {
        prefer(l, node->in[0], l->values[node->out[0]->id].preferred);
    } else if (node->op == &ipu_op_gather || node->op == &ipu_op_scatter) {
        if (ipu_lookup_prefers(l, node, &layout))
            prefer(l, node->in[0], &layout);
    } else if (node->input_count && node->output_count && l->values[node->out[0]->id].preferred) {
        pass_through(l, node, l->values[node->out[0]->id].preferred);
    }
}

static const ipu_layout *layout_of_storage(const ipu_lowering *l, const ipu_value *value) {
    return value->is_part ? NULL : l->values[ipu_storage_of(value)->id].preferred;
}

static void pass_to_updated_parameters(ipu_lowering *l, const ipu_node *node) {
    const ipu_graph *inner = node->payload.graphs[0];
    for (size_t i = 0; inner && i < inner->parameters.count; i++)
        if (inner->parameters.items[i]->is_overwritten)
            prefer(l, inner->parameters.items[i],
                   layout_of_storage(l, node->in[node->input_count - inner->parameters.count + i]));
}

/* To an accumulator from its reader after the loop, and into an update that has been outlined. */
static void pass_from_results(ipu_lowering *l, const ipu_node *node) {
    const ipu_graph *inner = node->payload.graphs[0];
    for (size_t i = 0; i < node->output_count; i++) {
        const ipu_value *result = node->out[i];
        if (result->storage && !result->is_part)
            prefer(l, result->storage, l->values[result->id].preferred);
        if (inner->is_outlined)
            prefer(l, inner->results.items[i], l->values[result->id].preferred);
    }
}

static void pass_updated(ipu_lowering *l, const ipu_node *node, const ipu_value *result) {
    const ipu_value *updated = result->storage && !result->is_part ? shared_source(l, result) : NULL;
    updated = updated ? updated : l->values[result->id].updated;
    for (size_t i = 0;
         updated && (node->op == &ipu_op_map || node->op == &ipu_op_update) && i < node->input_count; i++)
        if (ipu_type_elems(&node->in[i]->type) == ipu_type_elems(&result->type))
            l->values[node->in[i]->id].updated = updated;
}

static void inherit(ipu_lowering *l, const ipu_node *node) {
    if (node->payload.graphs[0]) {
        pass_to_arguments(l, node);
        pass_from_results(l, node);
        return;
    }
    const ipu_value *result = ipu_node_result(node);
    if (!result || !node->input_count)
        return;
    prefer(l, result, layout_of_storage(l, result));
    pass_updated(l, node, result);
    if (l->values[result->id].preferred)
        pass_through(l, node, l->values[result->id].preferred);
}

/* A variable that nothing has a wish for can wait for its first reader, if that is a map. */
static void note_followers(ipu_lowering *l, const ipu_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        const ipu_value *input = node->in[i];
        if (input->producer && input->producer->op == &ipu_op_variable)
            l->values[input->id].follows = node->op == &ipu_op_map && !l->values[input->id].preferred &&
                                           !node->site.on_io_tiles && !input->on_io_tiles &&
                                           input->ipu == node->site.ipu;
    }
}

typedef void (*node_fn)(ipu_lowering *l, const ipu_node *node);

/* Callers are listed before the graphs that they run. */
static void sweep_forwards(ipu_lowering *l, node_fn see) {
    for (size_t g = 0; g < l->module->graphs.count; g++)
        for (size_t n = 0; n < l->module->graphs.items[g]->nodes.count; n++)
            see(l, l->module->graphs.items[g]->nodes.items[n]);
}

static void sweep_backwards(ipu_lowering *l, node_fn see) {
    for (size_t g = l->module->graphs.count; g-- > 0;)
        for (size_t n = l->module->graphs.items[g]->nodes.count; n-- > 0 && !ipu_lowering_failed(l);)
            see(l, l->module->graphs.items[g]->nodes.items[n]);
}

static void note_callees(ipu_lowering *l, const ipu_node *node) {
    for (int i = 0; i < 2 && node->payload.graphs[i]; i++)
        note_caller(l, node, node->payload.graphs[i]);
}

void ipu_choose_layouts(ipu_lowering *l) {
    sweep_forwards(l, note_callees);
    sweep_backwards(l, visit);
    l->has_chosen_layouts = true;
    sweep_forwards(l, pass_to_updated_parameters);
    for (int sweep = 0; sweep < 2; sweep++) /* the second takes up what callers have asked of results */
        sweep_backwards(l, inherit);
    sweep_backwards(l, note_followers);
}
