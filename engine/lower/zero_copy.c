/* Calls without copies. A routine's parameters and results are at fixed addresses in its frame, which other
 * routines' frames overlap. So it can lend them to a caller only from one call until the next: an argument
 * is then made in the parameter, and a result is read where it lies. Meanwhile the frame stays above all that
 * the caller allocates, so a loan stops at any node with temporaries, or with a result larger than the copies
 * that it saves. */
#include "engine/lower/lowering.h"

typedef struct lender {
    ipu_lowering *l;
    const ipu_graph *graph;
    size_t *last_reads; /* by the id of the storage: a position from 1, or 0 */
    size_t first_free;  /* the first node that may write to another routine than `last_callee` */
    const ipu_graph *last_callee;
} lender;

static void note_read(const lender *z, const ipu_value *value, size_t position) {
    size_t *last = &z->last_reads[ipu_storage_of(value)->id];
    *last = *last > position ? *last : position;
    z->l->values[value->id].is_unread = z->l->values[ipu_storage_of(value)->id].is_unread = false;
}

static void find_reads(const lender *z) {
    const ipu_graph *graph = z->graph;
    for (size_t i = 0; i < graph->parameters.count; i++)
        z->l->values[graph->parameters.items[i]->id].is_unread = true;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const ipu_node *node = graph->nodes.items[n];
        for (size_t i = 0; i < node->input_count; i++)
            note_read(z, node->in[i], node->op == &ipu_op_assign ? SIZE_MAX : n + 1);
        for (size_t i = 0; i < node->output_count; i++)
            z->l->values[node->out[i]->id].is_unread = true;
    }
    for (size_t i = 0; i < graph->results.count; i++)
        note_read(z, graph->results.items[i], SIZE_MAX);
}

static int64_t bytes_of(size_t count, ipu_value *const *values) {
    int64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += ipu_min64(ipu_type_bytes(&values[i]->type), IPU_MAX_ELEMS);
    return bytes;
}

static bool loan_can_cross(const ipu_node *node, const ipu_node *call, int64_t limit_bytes) {
    if (node->op == &ipu_op_variable || (node->output_count && node->out[0]->is_static))
        return true;
    bool is_beside = node->output_count && node->out[0]->ipu != call->site.ipu;
    bool is_light = node->op == &ipu_op_map || node->op == &ipu_op_reduce || node->op == &ipu_op_copy ||
                    node->op == &ipu_op_update || (node->op->flags & (IPU_OP_VIEW | IPU_OP_EFFECT));
    return !node->payload.graphs[0] &&
           (is_beside || (is_light && bytes_of(node->output_count, node->out) <= limit_bytes));
}

static bool owns_its_tensor(const ipu_value *value) {
    return !value->storage && !value->is_part && !value->is_overwritten && !value->is_static &&
           !value->on_io_tiles;
}

static void lend_parameters(const lender *z, size_t position, int64_t limit_bytes) {
    ipu_node *const *nodes = z->graph->nodes.items;
    const ipu_node *call = nodes[position];
    const ipu_graph *callee = call->payload.graphs[0];
    for (size_t i = 0; i < call->input_count; i++)
        z->l->values[call->in[i]->id].parameter = i;
    size_t first = callee == z->last_callee ? 0 : z->first_free;
    for (size_t n = position; n-- > first && loan_can_cross(nodes[n], call, limit_bytes);) {
        const ipu_value *value = ipu_node_result(nodes[n]);
        if (!value || nodes[n]->op == &ipu_op_variable || !owns_its_tensor(value) ||
            z->last_reads[value->id] != position + 1)
            continue;
        ipu_lowered_value *lowered = &z->l->values[value->id];
        if (lowered->parameter < call->input_count && call->in[lowered->parameter] == value &&
            !callee->parameters.items[lowered->parameter]->on_io_tiles)
            lowered->lender = &z->l->routines[callee->index];
    }
}

/* Transfers may share a step until one of these comes between them. */
static bool surely_computes(const ipu_node *node) {
    return node->op == &ipu_op_map || node->op == &ipu_op_reduce || node->op == &ipu_op_product;
}

static void lend_results(lender *z, size_t position, int64_t limit_bytes) {
    ipu_node *const *nodes = z->graph->nodes.items;
    const ipu_node *call = nodes[position];
    size_t end = position + 1;
    while (end < z->graph->nodes.count && loan_can_cross(nodes[end], call, limit_bytes))
        end++;
    z->last_callee = call->payload.graphs[0];
    if (end < z->graph->nodes.count && nodes[end]->op == &ipu_op_call &&
        nodes[end]->payload.graphs[0] == z->last_callee)
        end++; /* its results may be its next arguments */
    size_t last_read = 0;
    for (size_t i = 0; i < call->output_count; i++) {
        const ipu_value *value = call->out[i];
        if (!owns_its_tensor(value) || z->last_reads[value->id] > end)
            continue;
        z->l->values[value->id].stays_in_routine = true;
        last_read = last_read > z->last_reads[value->id] ? last_read : z->last_reads[value->id];
    }
    for (z->first_free = last_read; z->first_free && z->first_free < z->graph->nodes.count; z->first_free++)
        if (surely_computes(nodes[z->first_free - 1]) || nodes[z->first_free - 1]->payload.graphs[0])
            break;
}

void ipu_plan_loans(ipu_lowering *l) {
    size_t *last_reads = IPU_NEW(&l->scratch, size_t, l->module->value_count);
    for (size_t g = 0; last_reads && g < l->module->graphs.count; g++) {
        lender z = {.l = l, .graph = l->module->graphs.items[g], .last_reads = last_reads};
        find_reads(&z);
        for (size_t n = 0; n < z.graph->nodes.count; n++) {
            const ipu_node *node = z.graph->nodes.items[n];
            if (node->op != &ipu_op_call || l->routines[node->payload.graphs[0]->index].callers < 2)
                continue;
            int64_t bytes = bytes_of(node->input_count, node->in) + bytes_of(node->output_count, node->out);
            if (l->loans & IPU_LEND_PARAMETERS)
                lend_parameters(&z, n, bytes);
            if (l->loans & IPU_LEND_RESULTS)
                lend_results(&z, n, bytes);
        }
    }
}

const ipu_tensor *ipu_loan_for(const ipu_lowering *l, const ipu_value *value) {
    const ipu_lowered_value *lowered = &l->values[value->id];
    if (!lowered->lender || !lowered->lender->sequence)
        return NULL;
    const ipu_tensor *parameter = &lowered->lender->parameters[lowered->parameter];
    return parameter->buffer ? parameter : NULL;
}
