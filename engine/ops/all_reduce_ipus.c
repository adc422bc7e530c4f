/* An all-reduce over IPUs of one replica: each IPU reduces one share, and sends that to the others. */
#include "base/arithmetic.h"
#include "engine/ops/backward.h"
#include "engine/ops/collectives.h"
#include "sim/program.h"

#include <inttypes.h>

static size_t count_outputs(const ipu_node *node) {
    return node->input_count;
}

static ipu_status *shape(const ipu_node *node, ipu_type *out) {
    const ipu_attr *ipus = ipu_node_attr(node, "ipus");
    if (!ipus || !ipus->ints || ipus->count != node->input_count)
        return ipu_error(IPU_INVALID, "ipus must name the IPU of each of the %zu inputs", node->input_count);
    for (size_t i = 0; i < node->input_count; i++) {
        if (ipus->ints[i] < 0 || ipus->ints[i] >= IPU_MAX_IPUS)
            return ipu_error(IPU_INVALID, "IPU %" PRId64 " is not in 0 to %d", ipus->ints[i],
                             IPU_MAX_IPUS - 1);
        out[i] = node->in[i]->type;
        if (!ipu_type_equal(&out[i], &out[0]))
            return ipu_error(IPU_INVALID, "the inputs must have one type, but they include %s and %s",
                             ipu_type_label(&out[0]).chars, ipu_type_label(&out[i]).chars);
    }
    return ipu_node_check_operator(node);
}

static void move_to(ipu_graph *g, const ipu_node *node, size_t member) {
    g->module->site.ipu = (int)ipu_node_attr(node, "ipus")->ints[member];
}

static ipu_value *sent(ipu_graph *g, const ipu_node *node, ipu_value *x, size_t from, size_t to) {
    const int64_t *ipus = ipu_node_attr(node, "ipus")->ints;
    move_to(g, node, from);
    return ipus[from] == ipus[to] ? x : ipu_copy(g, x, (int)ipus[to]);
}

static ipu_value *reduced(ipu_graph *g, ipu_operator reduction, size_t count, ipu_value *const *parts) {
    static const ipu_opcode opcodes[IPU_OPERATOR_COUNT] = {
        [IPU_OPERATOR_ADD] = IPU_ADD,     [IPU_OPERATOR_MEAN] = IPU_ADD,      [IPU_OPERATOR_MUL] = IPU_MUL,
        [IPU_OPERATOR_MIN] = IPU_MINIMUM, [IPU_OPERATOR_MAX] = IPU_MAXIMUM,   [IPU_OPERATOR_AND] = IPU_AND,
        [IPU_OPERATOR_OR] = IPU_OR,       [IPU_OPERATOR_SQUARE_ADD] = IPU_ADD};
    ipu_value *total = NULL;
    for (size_t i = 0; i < count && parts[i]; i++) {
        ipu_value *term = reduction == IPU_OPERATOR_SQUARE_ADD ? ipu_mul(g, parts[i], parts[i]) : parts[i];
        ipu_opcode opcode = opcodes[reduction];
        if (parts[i]->type.dtype == IPU_BOOL)
            opcode = opcode == IPU_MINIMUM || opcode == IPU_AND ? IPU_AND : IPU_OR;
        total = i ? ipu_binary(g, opcode, total, term) : term;
    }
    return reduction == IPU_OPERATOR_MEAN ? ipu_div(g, total, ipu_scalar(g, total, (double)count)) : total;
}

/* Each phase is written for all the members before the next, so that its copies share one step. */
static void expand_all(ipu_graph *g, const ipu_node *node, ipu_value **out_results) {
    const ipu_type *type = &node->in[0]->type;
    const size_t count = node->input_count;
    for (size_t i = 0; i < count; i++)
        out_results[i] = node->in[i];
    if (count == 0 || ipu_node_int(node, "identical_inputs", 0) ||
        ipu_node_operator(node) == IPU_OPERATOR_LOCAL || ipu_type_elems(type) == 0)
        return;
    int axis = 0;
    for (int a = 1; a < type->rank; a++)
        axis = type->dims[a] > type->dims[axis] ? a : axis;
    const int64_t extent = type->rank ? type->dims[axis] : 1;
    const int64_t length = ipu_max64(ipu_ceil_div(extent, (int64_t)count), 1);
    const size_t shares = (size_t)ipu_ceil_div(extent, length);
    ipu_value **parts = IPU_NEW(&g->module->arena, ipu_value *, (count + 1) * shares);
    if (!parts)
        return;
    ipu_value **totals = parts + count * shares;
    const ipu_site site = g->module->site;
    for (size_t p = 0; p < shares * count; p++) { /* share p / count of member p % count */
        int64_t start = (int64_t)(p / count) * length;
        move_to(g, node, p % count);
        parts[p] = shares == 1
                       ? node->in[p]
                       : ipu_slice(g, node->in[p % count], axis, start, ipu_min64(length, extent - start), 1);
    }
    for (size_t p = 0; p < shares * count; p++)
        parts[p] = sent(g, node, parts[p], p % count, p / count);
    for (size_t s = 0; s < shares; s++) {
        move_to(g, node, s);
        totals[s] = reduced(g, ipu_node_operator(node), count, parts + s * count);
    }
    for (size_t p = 0; p < shares * count; p++) /* share p % shares for member p / shares */
        parts[p] = sent(g, node, totals[p % shares], p % shares, p / shares);
    for (size_t i = 0; i < count; i++) {
        move_to(g, node, i);
        out_results[i] = shares == 1 ? parts[i] : ipu_concat(g, shares, parts + i * shares, axis);
    }
    g->module->site = site;
}

static void grad(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    ipu_operator reduction = ipu_node_operator(node);
    if (reduction != IPU_OPERATOR_ADD && reduction != IPU_OPERATOR_MEAN && reduction != IPU_OPERATOR_LOCAL) {
        ipu_module_fail(g->module,
                        ipu_error(IPU_UNSUPPORTED, "across IPUs, only add and mean have gradients"));
        return;
    }
    for (size_t i = 0; i < node->input_count; i++)
        out_dx[i] = b->dy[i] ? b->dy[i] : ipu_filled(g, &node->in[i]->type, 0);
    const ipu_node *reverse =
        ipu_emit_node(g, node->op, node->input_count, out_dx,
                      IPU_ATTRS(*ipu_node_attr(node, "ipus"), IPU_INT("reduction", reduction),
                                IPU_INT("identical_inputs", ipu_node_int(node, "identical_grad_inputs", 0)),
                                IPU_INT("identical_grad_inputs", ipu_node_int(node, "identical_inputs", 0))),
                      NULL);
    for (size_t i = 0; i < node->input_count; i++)
        out_dx[i] = reverse && b->is_wanted[i] ? reverse->out[i] : NULL;
}

const ipu_op ipu_op_all_reduce_ipus = {.name = "all_reduce_ipus",
                                       .min_inputs = 1,
                                       .max_inputs = IPU_MAX_IPUS,
                                       .attrs = "ipus reduction identical_inputs identical_grad_inputs",
                                       .flags = IPU_OP_UNFOLDED,
                                       .count_outputs = count_outputs,
                                       .shape = shape,
                                       .expand_all = expand_all,
                                       .grad = grad};
