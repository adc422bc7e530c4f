/* Which values of a program are compared with those of its float32 reference. */
#include "engine/passes/passes.h"

static bool only_moves(const ipu_node *node) {
    return (node->op->flags & IPU_OP_VIEW) || node->op == &ipu_op_copy;
}

/* What an op uses only inside itself, and the statistics that it saves beside its result, may be mostly
 * noise.
 */
ipu_status *ipu_pass_number_values(ipu_compilation *c) {
    for (size_t g = 0; c->options.is_compared && g < c->module->graphs.count; g++) {
        const ipu_graph *graph = c->module->graphs.items[g];
        bool *leaves_op = IPU_NEW(&c->scratch, bool, c->module->value_count);
        if (!leaves_op)
            return ipu_no_memory();
        for (size_t i = 0; i < graph->results.count; i++)
            leaves_op[graph->results.items[i]->id] = true;
        for (size_t n = graph->nodes.count; n-- > 0;) {
            const ipu_node *node = graph->nodes.items[n];
            ipu_value *result = ipu_node_result(node);
            bool passes_on = !result || (only_moves(node) && leaves_op[result->id]);
            for (size_t i = 0; i < node->input_count; i++) {
                const ipu_node *producer = node->in[i]->producer;
                leaves_op[node->in[i]->id] |=
                    passes_on || (producer && producer->site.origin != node->site.origin);
            }
            if (result && leaves_op[result->id] && node->input_count && !result->is_static &&
                !node->payload.graphs[0] && !node->payload.remote_buffer && !only_moves(node))
                result->counterpart = result->id + 1;
        }
    }
    return NULL;
}

typedef struct search {
    bool *matters; /* by value id: it leads to a product or to an output */
    bool has_grown;
} search;

static void mark(search *s, const ipu_value *value) {
    s->has_grown |= !s->matters[value->id];
    s->matters[value->id] = true;
}

static bool is_layer(const ipu_node *node) {
    return node->op == &ipu_op_product || node->op == &ipu_op_sparse_product || node->op == &ipu_op_scatter;
}

/* What a loop carries into its next pass is not followed, because that is how weights come back. */
static void follow(search *s, const ipu_node *node) {
    for (int side = 0; side < 2 && node->payload.graphs[side]; side++) {
        const ipu_graph *inner = node->payload.graphs[side];
        ipu_value *const *arguments = node->in + (node->input_count - inner->parameters.count);
        for (size_t i = 0; i < node->output_count; i++)
            if (s->matters[node->out[i]->id])
                mark(s, inner->results.items[i]);
        for (size_t i = 0; i < inner->parameters.count; i++)
            if (s->matters[inner->parameters.items[i]->id])
                mark(s, arguments[i]);
    }
    bool matters = is_layer(node) || node->op == &ipu_op_host_store;
    for (size_t i = 0; i < node->output_count; i++)
        matters |= s->matters[node->out[i]->id];
    for (size_t i = 0; matters && !node->payload.graphs[0] && i < node->input_count; i++)
        mark(s, node->in[i]);
}

static bool shows_layer(const ipu_value *value) {
    while (value->producer && (value->producer->op->flags & IPU_OP_VIEW))
        value = value->producer->in[0];
    return value->producer && is_layer(value->producer);
}

/* An optimizer is left out: it may divide noise by noise, as Adam does for a gradient that should be zero. */
static void drop_updates(ipu_compilation *c) {
    const ipu_module *module = c->module;
    search s = {IPU_NEW(&c->scratch, bool, module->value_count), true};
    while (s.matters && s.has_grown) {
        s.has_grown = false;
        for (size_t g = 0; g < module->graphs.count; g++)
            for (size_t n = module->graphs.items[g]->nodes.count; n-- > 0;)
                follow(&s, module->graphs.items[g]->nodes.items[n]);
    }
    for (size_t g = 0; s.matters && g < module->graphs.count; g++) {
        for (size_t n = 0; n < module->graphs.items[g]->nodes.count; n++) {
            ipu_value *result = ipu_node_result(module->graphs.items[g]->nodes.items[n]);
            if (result && !s.matters[result->id] && !shows_layer(result))
                result->counterpart = 0;
        }
    }
}

/* Only at the sum itself is it known how much of it cancelled. */
static void move_to_sums(const ipu_graph *graph) {
    for (size_t n = graph->nodes.count; n-- > 0;) {
        ipu_value *result = ipu_node_result(graph->nodes.items[n]), *source = result;
        while (source && source->producer && source->producer->op == &ipu_op_reshape)
            source = source->producer->in[0];
        if (source && source->producer && source->producer->op == &ipu_op_reduce && !source->counterpart) {
            source->counterpart = result->counterpart;
            if (source != result)
                result->counterpart = 0;
        }
    }
}

ipu_status *ipu_pass_choose_compared(ipu_compilation *c) {
    if (!c->options.is_compared)
        return NULL;
    drop_updates(c);
    for (size_t g = 0; g < c->module->graphs.count; g++)
        move_to_sums(c->module->graphs.items[g]);
    return NULL;
}
