/* Softmax cross entropy over classes that are spread over IPUs, replicas or both. Only a few numbers for each
 * sample cross the links. Input i is the logits of shard i, and input count + i its labels. Result i is the
 * loss and result count + i the log of the sum of all the exponentials, both beside shard i. */
#include "engine/ops/backward.h"
#include "engine/ops/collectives.h"
#include "sim/program.h"

static size_t count_outputs(const ipu_node *n) {
    return n->input_count;
}

static ipu_status *check_ipus(const ipu_node *n, size_t count) {
    const ipu_attr *ipus = ipu_node_attr(n, "ipus");
    bool is_valid = ipus ? ipus->count == n->input_count : count == 1;
    for (size_t i = 0; is_valid && ipus && i < count; i++)
        is_valid =
            ipus->ints[i] >= 0 && ipus->ints[i] < IPU_MAX_IPUS && ipus->ints[i] == ipus->ints[count + i];
    return is_valid ? NULL
                    : ipu_error(IPU_INVALID,
                                "'ipus' must give each shard's logits and labels one IPU, from 0 to %d",
                                IPU_MAX_IPUS - 1);
}

static ipu_status *check_shard(const ipu_node *n, const ipu_value *logits, const ipu_value *labels) {
    IPU_TRY(ipu_expect_same_dtype(logits, n->in[0]));
    if (labels->type.dtype != IPU_INT32 && labels->type.dtype != IPU_UINT32)
        return ipu_error(IPU_INVALID, "labels must be int32 or uint32, not %s",
                         ipu_dtype_name(labels->type.dtype));
    if (logits->type.rank != 2 || labels->type.rank != 1 || logits->type.dims[0] != n->in[0]->type.dims[0] ||
        labels->type.dims[0] != logits->type.dims[0])
        return ipu_error(IPU_INVALID,
                         "logits must be [samples, classes] and labels [samples], with the same samples in "
                         "every shard, but they include %s and %s",
                         ipu_type_label(&logits->type).chars, ipu_type_label(&labels->type).chars);
    return NULL;
}

static ipu_status *shape(const ipu_node *n, ipu_type *out_types) {
    size_t count = n->input_count / 2;
    if (n->input_count % 2)
        return ipu_error(IPU_INVALID, "each shard needs logits and labels");
    IPU_TRY(ipu_expect_float(n->in[0]));
    IPU_TRY(check_ipus(n, count));
    for (size_t i = 0; i < count; i++) {
        IPU_TRY(check_shard(n, n->in[i], n->in[count + i]));
        out_types[i] = out_types[count + i] = n->in[count + i]->type;
        out_types[i].dtype = n->in[0]->type.dtype;
        out_types[count + i].dtype = IPU_FLOAT32;
    }
    int size;
    return ipu_node_attr(n, "groups") ? ipu_node_check_groups(n, &size) : NULL;
}

static void move_to(ipu_graph *g, const ipu_node *n, size_t shard) {
    if (ipu_node_attr(n, "ipus"))
        g->module->site.ipu = (int)ipu_node_attr(n, "ipus")->ints[shard];
}

static void combine_over_ipus(ipu_graph *g, const ipu_node *n, ipu_operator reduction, ipu_value **parts) {
    size_t count = n->input_count / 2;
    if (count == 1)
        return;
    const ipu_node *all = ipu_emit_node(
        g, &ipu_op_all_reduce_ipus, count, parts,
        IPU_ATTRS(IPU_INTS("ipus", count, ipu_node_attr(n, "ipus")->ints), IPU_INT("reduction", reduction)),
        NULL);
    for (size_t i = 0; i < count; i++)
        parts[i] = all ? all->out[i] : NULL;
}

static void combine(ipu_graph *g, const ipu_node *n, ipu_operator reduction, ipu_value **parts) {
    combine_over_ipus(g, n, reduction, parts);
    for (size_t i = 0; ipu_node_attr(n, "groups") && i < n->input_count / 2; i++) {
        move_to(g, n, i);
        parts[i] = ipu_all_reduce(g, parts[i], ipu_node_groups(n), reduction);
    }
}

static ipu_value *as_column(ipu_graph *g, ipu_value *vector) {
    return ipu_along_axis(g, vector, 0, 2);
}

/* The shards of one replica number their classes in turn. A label that is outside them all matches nothing.
 */
static ipu_value *is_label(ipu_graph *g, const ipu_node *n, size_t shard, ipu_value *labels) {
    double first_class = 0;
    for (size_t i = 0; i < shard; i++)
        first_class += (double)n->in[i]->type.dims[1];
    ipu_value *own = as_column(g, ipu_plus(g, ipu_cast(g, labels, IPU_INT32), -first_class));
    return ipu_binary(g, IPU_EQUAL, own, ipu_positions(g, &n->in[shard]->type, 1));
}

static ipu_value *over_classes(ipu_graph *g, ipu_reduction reduction, ipu_value *x) {
    return x ? ipu_reshape(g, ipu_reduce(g, reduction, x, 1U << 1, 1), 1, x->type.dims) : NULL;
}

/* It is made afresh for each reader, so that it fuses and is never stored. */
static ipu_value *shifted(ipu_graph *g, ipu_value *logits, ipu_value *shift) {
    return ipu_sub(g, ipu_widen(g, logits), as_column(g, shift));
}

static void expand_all(ipu_graph *g, const ipu_node *n, ipu_value **out_results) {
    size_t count = n->input_count / 2;
    ipu_value **largest = IPU_NEW(&g->module->arena, ipu_value *, count);
    ipu_value **chosen = out_results;
    ipu_value **totals = out_results + count;
    if (!largest)
        return;
    ipu_site site = g->module->site;
    for (size_t i = 0; i < count; i++) {
        move_to(g, n, i);
        largest[i] = ipu_widen(g, over_classes(g, IPU_REDUCE_MAX, n->in[i]));
    }
    combine(g, n, IPU_OPERATOR_MAX, largest);
    for (size_t i = 0; i < count; i++) {
        move_to(g, n, i);
        totals[i] = over_classes(g, IPU_REDUCE_SUM, ipu_unary(g, IPU_EXP, shifted(g, n->in[i], largest[i])));
        chosen[i] = over_classes(
            g, IPU_REDUCE_SUM,
            ipu_masked(g, is_label(g, n, i, n->in[count + i]), shifted(g, n->in[i], largest[i])));
    }
    combine(g, n, IPU_OPERATOR_ADD, totals);
    combine(g, n, IPU_OPERATOR_ADD, chosen);
    for (size_t i = 0; i < count; i++) {
        move_to(g, n, i);
        ipu_value *logarithm = ipu_unary(g, IPU_LOG, totals[i]);
        out_results[i] = ipu_cast(g, ipu_sub(g, logarithm, chosen[i]), n->out[i]->type.dtype);
        out_results[count + i] = ipu_add(g, logarithm, largest[i]);
    }
    g->module->site = site;
}

/* For each shard, the sum of the gradients of results `first` + i. NULL if none has one. */
static ipu_value **shared_gradients(const ipu_backward *b, const ipu_node *n, size_t first) {
    size_t count = n->input_count / 2;
    ipu_value **parts = IPU_NEW(&b->graph->module->arena, ipu_value *, count);
    bool has_any = false;
    for (size_t i = 0; parts && i < count; i++) {
        move_to(b->graph, n, i);
        ipu_value *dy = b->dy[first + i];
        has_any |= dy != NULL;
        parts[i] = dy ? ipu_widen(b->graph, dy) : ipu_filled(b->graph, &n->out[count]->type, 0);
    }
    if (has_any)
        combine_over_ipus(b->graph, n, IPU_OPERATOR_ADD, parts);
    return has_any ? parts : NULL;
}

/* The replicas of a group have one loss between them, so each is taken to be given that loss's gradient. */
static void grad(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    size_t count = n->input_count / 2;
    ipu_value **of_loss = shared_gradients(b, n, 0);
    ipu_value **of_total = shared_gradients(b, n, count);
    for (size_t i = 0; i < count; i++) {
        move_to(g, n, i);
        ipu_value *p =
            ipu_unary(g, IPU_EXP, shifted(g, ipu_recall(b, n->in[i]), ipu_recall(b, n->out[count + i])));
        ipu_value *dx = of_total ? ipu_mul(g, p, as_column(g, of_total[i])) : NULL;
        if (of_loss) {
            ipu_value *error =
                ipu_where(g, is_label(g, n, i, ipu_recall(b, n->in[count + i])), ipu_plus(g, p, -1), p);
            error = ipu_mul(g, error, as_column(g, of_loss[i]));
            dx = dx ? ipu_add(g, dx, error) : error;
        }
        out_dx[i] = ipu_cast(g, dx, n->in[i]->type.dtype);
    }
}

const ipu_op ipu_op_sharded_cross_entropy = {.name = "sharded_cross_entropy",
                                             .min_inputs = 2,
                                             .max_inputs = 2 * IPU_MAX_IPUS,
                                             .attrs = "groups ipus",
                                             .flags = IPU_OP_UNFOLDED,
                                             .count_outputs = count_outputs,
                                             .shape = shape,
                                             .expand_all = expand_all,
                                             .grad = grad};
