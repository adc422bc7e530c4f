/* How each map narrows, and the scale of float8. */
#include "engine/lower/lowering.h"
#include "engine/ops/collectives.h"

typedef struct search {
    bool *is_state; /* by value id */
    bool has_grown;
} search;

static void mark(search *s, const ipu_value *value) {
    s->has_grown |= !s->is_state[value->id];
    s->is_state[value->id] = true;
}

static void follow_inner(search *s, const ipu_node *node, const ipu_graph *inner) {
    ipu_value *const *arguments = node->in + (node->input_count - inner->parameters.count);
    for (size_t i = 0; i < inner->results.count; i++) {
        bool is_carried = node->op == &ipu_op_repeat && s->is_state[inner->parameters.items[i]->id];
        if (is_carried || s->is_state[node->out[i]->id])
            mark(s, inner->results.items[i]);
    }
    for (size_t i = 0; i < inner->parameters.count; i++)
        if (s->is_state[inner->parameters.items[i]->id])
            mark(s, arguments[i]);
}

/* An update starts where its gradient was made: at a product, or at a sum over replicas. */
static bool starts_update(const ipu_node *node) {
    return node->op == &ipu_op_product || node->op == &ipu_op_all_reduce || node->op == &ipu_op_reduce_split;
}

static void follow(search *s, const ipu_node *node) {
    if (node->payload.graphs[0]) {
        for (int i = 0; i < 2 && node->payload.graphs[i]; i++)
            follow_inner(s, node, node->payload.graphs[i]);
        return;
    }
    bool leads_to_state = node->op == &ipu_op_assign || node->op == &ipu_op_remote_store;
    for (size_t i = 0; i < node->output_count; i++)
        leads_to_state |= s->is_state[node->out[i]->id] && !starts_update(node);
    for (size_t i = 0; leads_to_state && i < node->input_count; i++)
        mark(s, node->in[i]);
}

/* The values from which a variable or a remote buffer's entry is computed. NULL if memory ran out. */
static const bool *find_updates(ipu_lowering *l) {
    const ipu_module *module = l->module;
    search s = {IPU_NEW(&l->scratch, bool, module->value_count), true};
    while (s.is_state && s.has_grown) {
        s.has_grown = false;
        for (size_t g = 0; g < module->graphs.count; g++)
            for (size_t n = module->graphs.items[g]->nodes.count; n-- > 0;)
                follow(&s, module->graphs.items[g]->nodes.items[n]);
    }
    return s.is_state;
}

ipu_narrowing ipu_narrowing_of(ipu_lowering *l, const ipu_node *node) {
    const ipu_compile_options *options = l->options;
    ipu_narrowing narrowing = {.half_overflows_to_nan = options->nan_on_overflow,
                               .float8_overflows_to_nan = options->nan_on_overflow ||
                                                          options->ipu_model_arithmetic ||
                                                          options->check_numerics};
    if (!node || !options->stochastic_rounding)
        return narrowing;
    if (!l->is_update)
        l->is_update = find_updates(l);
    narrowing.is_stochastic = true;
    narrowing.ignores_replica = l->is_update && l->is_update[node->out[0]->id];
    narrowing.seed = options->seed;
    narrowing.op = l->stochastic_maps++;
    return narrowing;
}

void ipu_lower_float8_factor(ipu_lowering *l, const ipu_node *node) {
    const ipu_layout scalar = {0};
    ipu_kernel kernel = ipu_float8_factor_kernel(l->options->check_float8_scale);
    ipu_input input = {ipu_tensor_of(l, node->in[0], l->ipu), {0}};
    if (input.tensor.buffer)
        ipu_bind(l, node->out[0],
                 ipu_add_compute(l, &kernel, l->target->vertex_call_cycles, 1, &input, IPU_FLOAT32, &scalar));
}
