/* Consumers choose layouts. Products and gathers are planned first, and their wishes travel back through
 * views, elementwise ops and calls to the constants, variables and loads that can grant them. */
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
    }
}

bool ipu_value_is_free_to_place(const ipu_lowering *l, const ipu_value *value) {
    while (value->producer &&
           (value->producer->op == &ipu_op_transpose || value->producer->op == &ipu_op_reshape))
        value = value->producer->in[0];
    return shared_source(l, value) || (value->producer && value->producer->op == &ipu_op_remote_load);
}

/* Nodes are visited last to first, so the first consumer has the last word. */
static void prefer(ipu_lowering *l, const ipu_value *value, const ipu_layout *layout) {
    if (layout)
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

static void visit(ipu_lowering *l, const ipu_node *node) {
    const ipu_graph *inner = node->payload.graphs[0];
    ipu_layout layout;
    if (inner) {
        ipu_value *const *arguments = node->in + (node->input_count - inner->parameters.count);
        for (size_t i = 0; i < inner->parameters.count; i++)
            prefer(l, arguments[i], l->values[inner->parameters.items[i]->id].preferred);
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

void ipu_choose_layouts(ipu_lowering *l) {
    const ipu_module *module = l->module;
    for (size_t g = 0; g < module->graphs.count; g++) { /* callers are listed before the graphs they run */
        const ipu_graph *graph = module->graphs.items[g];
        for (size_t n = 0; n < graph->nodes.count; n++)
            for (int i = 0; i < 2 && graph->nodes.items[n]->payload.graphs[i]; i++)
                note_caller(l, graph->nodes.items[n], graph->nodes.items[n]->payload.graphs[i]);
    }
    for (size_t g = module->graphs.count; g-- > 0;) {
        const ipu_graph *graph = module->graphs.items[g];
        for (size_t n = graph->nodes.count; n-- > 0 && !ipu_lowering_failed(l);)
            visit(l, graph->nodes.items[n]);
    }
}
