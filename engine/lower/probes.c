#include "engine/lower/probes.h"

#include "engine/lower/lowering.h"
#include "engine/ops/collectives.h"
#include "engine/ops/host_call.h"

#include <math.h>

static bool holds_floats(const ipu_value *value) {
    return (ipu_dtype_is_float(value->type.dtype) || ipu_dtype_is_float8(value->type.dtype)) &&
           ipu_type_elems(&value->type) > 0;
}

static bool is_gradient(const ipu_node *node) {
    return node->site.origin && node->site.origin->is_gradient;
}

/* The other primitives only move what is there. */
static bool makes_numbers(const ipu_op *op) {
    static const ipu_op *const ops[] = {&ipu_op_map,       &ipu_op_reduce,     &ipu_op_product,
                                        &ipu_op_pool,      &ipu_op_unpool,     &ipu_op_sparse_product,
                                        &ipu_op_scatter,   &ipu_op_all_reduce, &ipu_op_reduce_split,
                                        &ipu_op_host_load, &ipu_op_host_call,  &ipu_op_host_trip};
    for (size_t i = 0; i < IPU_COUNT(ops); i++)
        if (op == ops[i])
            return true;
    return false;
}

static void note_literal(ipu_range *literals, double literal) {
    literals->nans += isnan(literal) != 0;
    literals->infinities += isinf(literal) != 0;
    if (isfinite(literal)) {
        literals->lowest = fminf(literals->lowest, (float)literal);
        literals->highest = fmaxf(literals->highest, (float)literal);
    }
}

static void read_expression(ipu_probe *probe, const ipu_expression *expression) {
    probe->only_selects = probe->only_scales = true;
    for (const ipu_term *term = expression->terms; term < expression->terms + expression->term_count;
         term++) {
        const ipu_opcode opcode = term->opcode;
        if (!ipu_dtype_is_float(term->dtype) && !ipu_dtype_is_float8(term->dtype)) {
            probe->only_scales = false;
            continue;
        }
        if (opcode == IPU_IMMEDIATE) {
            note_literal(&probe->literals, term->immediate);
            probe->only_scales &= term->immediate != 0;
        }
        bool keeps_size = opcode <= IPU_CAST || opcode == IPU_NEG || opcode == IPU_ABS;
        probe->only_selects &=
            keeps_size || opcode == IPU_WHERE || opcode == IPU_MAXIMUM || opcode == IPU_MINIMUM;
        probe->only_scales &= keeps_size || opcode == IPU_MUL || opcode == IPU_DIV;
    }
}

static void read_node(ipu_probe *probe, const ipu_node *node) {
    probe->is_from_host = node->op == &ipu_op_host_load || node->payload.host_call;
    probe->is_product = probe->only_scales = node->op == &ipu_op_product;
    const int64_t reduction = ipu_node_int(node, "reduction", IPU_REDUCE_SUM);
    const bool picks = reduction == IPU_REDUCE_MAX || reduction == IPU_REDUCE_MIN;
    probe->only_selects = picks;
    if (node->op == &ipu_op_map || node->op == &ipu_op_reduce)
        read_expression(probe, &node->payload.expression);
    if (node->op != &ipu_op_reduce)
        return;
    if (reduction == IPU_REDUCE_SUM && probe->only_selects && node->input_count == 1)
        probe->noise_gain =
            fabs(ipu_node_real(node, "scale", 1)) *
            sqrt((double)ipu_type_elems(&node->payload.type) / (double)ipu_type_elems(&probe->type));
    probe->only_selects &= picks;
    probe->only_scales = false;
}

static const char *name_of(const ipu_lowering *l, const ipu_value *value) {
    return value->name ? value->name : l->values[value->id].result_name;
}

/* An op's name for its result is on its last node, but a fault may arise on the way there. */
void ipu_name_probed_values(ipu_lowering *l) {
    for (size_t g = 0; g < l->module->graphs.count; g++) {
        const ipu_graph *graph = l->module->graphs.items[g];
        for (size_t n = graph->nodes.count; n-- > 0;) {
            const ipu_node *node = graph->nodes.items[n];
            for (size_t i = 0; node->output_count == 1 && i < node->input_count; i++) {
                const ipu_value *input = node->in[i];
                if (input->producer && input->producer->site.origin == node->site.origin &&
                    ipu_type_elems(&input->type) == ipu_type_elems(&node->out[0]->type))
                    l->values[input->id].result_name = name_of(l, node->out[0]);
            }
        }
    }
}

static const ipu_probe *maker_of(const ipu_lowering *l, const ipu_value *value) {
    while (value->producer && (value->producer->op->flags & IPU_OP_VIEW) &&
           value->producer->op != &ipu_op_slice)
        value = value->producer->in[0];
    return l->values[value->id].probe;
}

static const char *name_of_input(ipu_arena *arena, const ipu_value *value) {
    while (!value->name && value->producer && (value->producer->op->flags & IPU_OP_VIEW))
        value = value->producer->in[0];
    return !value->name && value->is_static ? "a constant"
                                            : ipu_arena_string(arena, ipu_value_label(value).chars);
}

/* Returns whether any is fleeting. */
static bool list_inputs(ipu_lowering *l, ipu_probe *probe, const ipu_node *node) {
    bool needs_early_watch = false;
    probe->inputs = IPU_NEW(&l->program->arena, ipu_probe_input, node->input_count);
    for (size_t i = 0; probe->inputs && i < node->input_count; i++) {
        const ipu_value *value = node->in[i];
        ipu_tensor tensor = holds_floats(value) ? ipu_tensor_of(l, value, l->ipu) : (ipu_tensor){0};
        if (!tensor.buffer || tensor.buffer->ipu != probe->tensor.buffer->ipu)
            continue;
        ipu_probe_input *input = &probe->inputs[probe->input_count++];
        *input = (ipu_probe_input){name_of_input(&l->program->arena, value), value->type, tensor,
                                   maker_of(l, value), false};
        input->is_fleeting =
            !input->maker && (!tensor.buffer->always_live || tensor.buffer == probe->tensor.buffer);
        needs_early_watch |= input->is_fleeting;
    }
    return needs_early_watch;
}

/* Watches stay in the order of their positions. */
static void add_watch(ipu_lowering *l, const ipu_probe *probe, size_t position, bool is_early) {
    const ipu_watch watch = {position, probe->tensor.buffer->ipu, is_early, probe};
    if (!IPU_PUSH(&l->program->arena, l->sequence->watches, watch))
        return;
    ipu_watch *watches = l->sequence->watches.items;
    for (size_t i = l->sequence->watches.count - 1; i > 0 && watches[i - 1].position > position; i--) {
        watches[i] = watches[i - 1];
        watches[i - 1] = watch;
    }
}

static void add_probe(ipu_lowering *l, const ipu_node *node, const ipu_value *value, size_t position) {
    ipu_arena *arena = &l->program->arena;
    const ipu_tensor *tensor = l->values[value->id].tensor;
    const bool is_examined = l->options->check_numerics && makes_numbers(node->op);
    const size_t counterpart = ipu_dtype_is_float(value->type.dtype) ? value->counterpart : 0;
    if (!holds_floats(value) || !tensor || !tensor->buffer || !(is_examined || counterpart))
        return;
    ipu_probe *probe = IPU_NEW(arena, ipu_probe, 1);
    if (!probe || !IPU_PUSH(arena, l->executable->probes, probe))
        return;
    *probe = (ipu_probe){.index = l->executable->probes.count - 1,
                         .op = l->name,
                         .name = ipu_arena_string(arena, name_of(l, value)),
                         .type = value->type,
                         .tensor = *tensor,
                         .is_examined = is_examined,
                         .literals = {.lowest = INFINITY, .highest = -INFINITY},
                         .counterpart = counterpart,
                         .is_gradient = is_gradient(node)};
    read_node(probe, node);
    if ((is_examined || probe->noise_gain > 0) && (list_inputs(l, probe, node) || probe->noise_gain > 0))
        add_watch(l, probe, position, true);
    add_watch(l, probe, l->sequence->steps.count, false);
    l->values[value->id].probe = is_examined ? probe : NULL;
}

static bool compares_floats(const ipu_term *terms, const ipu_term *term) {
    const bool is_tie = term->opcode == IPU_EQUAL && terms[term->operands[0]].opcode != IPU_IMMEDIATE &&
                        terms[term->operands[1]].opcode != IPU_IMMEDIATE;
    return (is_tie || term->opcode == IPU_LESS || term->opcode == IPU_LESS_EQUAL ||
            term->opcode == IPU_SIGN) &&
           ipu_dtype_is_float(terms[term->operands[0]].dtype);
}

/* A comparison inside a forward formula only picks the better of two ways to one number. */
static bool has_kink(const ipu_node *node) {
    const ipu_expression *expression = &node->payload.expression;
    const bool may_jump = node->payload.type.dtype == IPU_BOOL || is_gradient(node);
    for (int t = 0; may_jump && t < expression->term_count; t++)
        if (compares_floats(expression->terms, &expression->terms[t]))
            return true;
    return node->op == &ipu_op_argsort ||
           (node->op == &ipu_op_unpool && ipu_node_int(node, "reduction", IPU_REDUCE_SUM) == IPU_REDUCE_MAX);
}

void ipu_add_probes(ipu_lowering *l, const ipu_node *node, size_t position) {
    l->executable->has_kinks |= has_kink(node);
    for (size_t i = 0; !node->payload.graphs[0] && i < node->output_count && !ipu_lowering_failed(l); i++)
        add_probe(l, node, node->out[i], position);
}
