/* Adding nodes to graphs. */
#include "engine/ir/edit.h"

static ipu_status *check_inputs(const ipu_node *node) {
    const ipu_op *op = node->op;
    bool too_few = node->input_count < (size_t)op->min_inputs;
    if (too_few || (op->max_inputs != IPU_ANY_COUNT && node->input_count > (size_t)op->max_inputs))
        return ipu_error(IPU_INVALID, "%s takes at %s %d inputs, not %zu", op->name,
                         too_few ? "least" : "most", too_few ? op->min_inputs : op->max_inputs,
                         node->input_count);
    for (size_t i = 0; i < node->input_count; i++) {
        const ipu_value *input = node->in[i];
        if (!input)
            return ipu_error(IPU_INVALID, "input %zu of %s is NULL", i, op->name);
        if (input->graph != node->graph)
            return ipu_error(IPU_INVALID, "%s belongs to another graph, '%s': pass it to '%s' as a parameter",
                             ipu_value_label(input).chars, input->graph->name, node->graph->name);
    }
    return NULL;
}

ipu_status *ipu_node_infer(const ipu_node *node, ipu_type *out_types) {
    IPU_TRY(check_inputs(node));
    IPU_TRY(node->op->shape(node, out_types));
    for (size_t i = 0; i < node->output_count; i++)
        IPU_TRY(ipu_type_make(out_types[i].dtype, out_types[i].rank, out_types[i].dims, &out_types[i]));
    return NULL;
}

/* An op that spans IPUs lists those of its inputs, which are those of its results too. */
static int ipu_of_position(const ipu_node *node, size_t position) {
    const ipu_attr *ipus = ipu_node_attr(node, "ipus");
    return ipus && ipus->ints && position < ipus->count ? (int)ipus->ints[position] : node->site.ipu;
}

int ipu_node_input_ipu(const ipu_node *node, size_t input) {
    const ipu_graph *inner = node->payload.graphs[0];
    if (!inner)
        return ipu_node_attr(node, "to_ipu") ? IPU_UNPLACED : ipu_of_position(node, input);
    size_t leading = node->input_count - inner->parameters.count; /* a predicate, which is broadcast */
    return input < leading ? IPU_UNPLACED : inner->parameters.items[input - leading]->ipu;
}

ipu_status *ipu_node_check_ipus(const ipu_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        const ipu_value *input = node->in[i];
        int ipu = ipu_node_input_ipu(node, i);
        if (ipu != IPU_UNPLACED && input->ipu != ipu && !input->is_static)
            return ipu_error(IPU_INVALID, "%s is on IPU %d but is used on IPU %d: copy it there first",
                             ipu_value_label(input).chars, input->ipu, ipu);
    }
    return NULL;
}

bool ipu_node_has_effects(const ipu_node *node) {
    ipu_graph *const *inner = node->payload.graphs;
    return (node->op->flags & IPU_OP_EFFECT) || (inner[0] && inner[0]->has_effects) ||
           (inner[1] && inner[1]->has_effects);
}

static bool is_static(const ipu_node *node) {
    if (node->op->flags & IPU_OP_UNFOLDED)
        return false;
    if (node->input_count == 0)
        return node->payload.contents && !node->payload.name;
    if (ipu_node_has_effects(node) || node->payload.graphs[0] || ipu_node_attr(node, "to_ipu"))
        return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (!node->in[i]->is_static)
            return false;
    return true;
}

static void place_output(const ipu_node *node, size_t index) {
    const ipu_graph *inner = node->payload.graphs[0];
    ipu_value *output = node->out[index];
    const ipu_value *like =
        inner ? (ipu_node_attr(node, "count") ? inner->parameters.items : inner->results.items)[index] : NULL;
    output->ipu = like ? like->ipu : (int)ipu_node_int(node, "to_ipu", ipu_of_position(node, index));
    output->on_io_tiles = like ? like->on_io_tiles : node->site.on_io_tiles;
}

bool ipu_node_append(ipu_node *node) {
    ipu_graph *graph = node->graph;
    ipu_graph *const *inner = node->payload.graphs;
    for (size_t i = 0; i < node->output_count; i++) {
        ipu_value *output = node->out[i];
        place_output(node, i);
        output->is_static = is_static(node);
        if (output->is_static && node->input_count == 0)
            output->contents = node->payload.contents;
    }
    for (int i = 0; i < 2 && inner[i]; i++) {
        inner[i]->is_sealed = !graph->module->is_editable;
        if (graph->nesting <= inner[i]->nesting)
            graph->nesting = inner[i]->nesting + 1;
    }
    graph->has_effects |= ipu_node_has_effects(node);
    if (graph->module->is_editable)
        ipu_edit_note_node(node);
    return IPU_PUSH(&graph->module->arena, graph->nodes, node);
}

static ipu_status *add_outputs(ipu_node *node) {
    ipu_module *module = node->graph->module;
    node->output_count = node->op->count_outputs ? node->op->count_outputs(node) : 1;
    node->out = IPU_NEW(&module->arena, ipu_value *, node->output_count);
    ipu_type *types = IPU_NEW(&module->arena, ipu_type, node->output_count);
    if (!node->out || !types)
        return ipu_no_memory();
    IPU_TRY(ipu_node_infer(node, types));
    if (!module->is_implicit && !module->is_editable)
        IPU_TRY(ipu_node_check_ipus(node));
    for (size_t i = 0; i < node->output_count; i++) {
        node->out[i] = ipu_value_create(node->graph, &types[i]);
        if (!node->out[i])
            return ipu_no_memory();
        node->out[i]->producer = node;
    }
    return NULL;
}

static ipu_status *build(ipu_node *node, ipu_value *const *inputs, const ipu_attr *attrs) {
    if (node->graph->is_sealed)
        return ipu_error(IPU_INVALID, "graph '%s' is in use, and cannot be changed", node->graph->name);
    if (++node->graph->module->node_count > IPU_MAX_NODES)
        return ipu_error(IPU_UNSUPPORTED, "the program is over the limit of %d ops, once they are expanded",
                         IPU_MAX_NODES);
    if ((node->input_count && !inputs) || (node->attr_count && !attrs))
        return ipu_error(IPU_INVALID, "the list of inputs or of attributes is NULL");
    node->in = ipu_arena_copy(&node->graph->module->arena, inputs, node->input_count, sizeof(ipu_value *));
    if (!node->in)
        return ipu_no_memory();
    IPU_TRY(ipu_node_take_attrs(node, attrs));
    IPU_TRY(add_outputs(node));
    return ipu_node_append(node) ? NULL : ipu_no_memory();
}

ipu_node *ipu_emit_node(ipu_graph *graph, const ipu_op *op, size_t input_count, ipu_value *const *inputs,
                        size_t attr_count, const ipu_attr *attrs, const ipu_payload *payload) {
    if (!graph || ipu_module_failed(graph->module))
        return NULL;
    ipu_node *node = IPU_NEW(&graph->module->arena, ipu_node, 1);
    if (!node)
        return NULL;
    *node = (ipu_node){.op = op,
                       .graph = graph,
                       .site = graph->module->site,
                       .input_count = input_count,
                       .attr_count = attr_count};
    if (payload)
        node->payload = *payload;
    ipu_status *status = build(node, inputs, attrs);
    return status ? ipu_module_fail(graph->module, status) : node;
}

ipu_value *ipu_node_result(const ipu_node *node) {
    return node && node->output_count ? node->out[0] : NULL;
}

ipu_value *ipu_emit(ipu_graph *graph, const ipu_op *op, size_t input_count, ipu_value *const *inputs,
                    size_t attr_count, const ipu_attr *attrs) {
    return ipu_node_result(ipu_emit_node(graph, op, input_count, inputs, attr_count, attrs, NULL));
}

size_t ipu_no_outputs(const ipu_node *node) {
    (void)node;
    return 0;
}
