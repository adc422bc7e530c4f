/* Which values depend, differentiably, on those whose gradients are wanted. Only they get gradients. */
#include "engine/autodiff/autodiff.h"

#include <string.h>

void *ipu_graph_key(ipu_autodiff *ad, const ipu_graph *graph, const bool *parameters, const bool *results,
                    size_t *out_bytes) {
    size_t head_bytes = sizeof graph->index + graph->parameters.count;
    char *key = IPU_NEW(&ad->scratch, char, head_bytes + graph->results.count);
    if (!key)
        return NULL;
    memcpy(key, &graph->index, sizeof graph->index);
    memcpy(key + sizeof graph->index, parameters, graph->parameters.count);
    *out_bytes = head_bytes;
    /* It ends at the last flag that is set, so that it still holds when the graph gains results. */
    for (size_t i = 0; results && i < graph->results.count; i++) {
        key[head_bytes + i] = (char)results[i];
        if (results[i])
            *out_bytes = head_bytes + i + 1;
    }
    return key;
}

static bool is_real(ipu_dtype dtype) {
    return ipu_dtype_is_float(dtype) || ipu_dtype_is_float8(dtype);
}

static bool connects(const ipu_value *input, const ipu_value *output) {
    ipu_dtype from = input->type.dtype;
    ipu_dtype to = output->type.dtype;
    return from != IPU_BOOL && to != IPU_BOOL && is_real(from) == is_real(to);
}

bool ipu_can_flow(const ipu_node *node, size_t input) {
    for (size_t i = 0; i < node->output_count; i++)
        if (connects(node->in[input], node->out[i]))
            return true;
    return node->payload.graphs[0] && node->in[input]->type.dtype != IPU_BOOL;
}

/* The values of `graph` that are active if these parameters are. NULL on failure. */
static ipu_map *reach(ipu_autodiff *ad, ipu_graph *graph, const bool *is_active) {
    size_t key_bytes = 0;
    void *key = ipu_graph_key(ad, graph, is_active, NULL, &key_bytes);
    ipu_map *active = key ? ipu_map_get(&ad->reaches, key, key_bytes) : NULL;
    if (active)
        return active;
    active = IPU_NEW(&ad->scratch, ipu_map, 1);
    if (ipu_autodiff_failed(ad))
        return NULL;
    ipu_isolate_once(ad, graph);
    for (size_t i = 0; i < graph->parameters.count; i++)
        if (is_active[i])
            ipu_record(ad, active, graph->parameters.items[i], graph);
    ipu_spread_activity(ad, active, graph->nodes.count, graph->nodes.items);
    ipu_map_put(&ad->scratch, &ad->reaches, key, key_bytes, active);
    return active;
}

/* Sets the flags of the results that are active. Returns true if one was not set before. */
static bool mark_results(ipu_autodiff *ad, ipu_graph *graph, const bool *is_active, size_t count,
                         bool *is_result_active) {
    if (!memchr(is_active, true, graph->parameters.count))
        return false;
    const ipu_map *active = ipu_is_opaque(ad, graph) ? NULL : reach(ad, graph, is_active);
    bool has_grown = false;
    for (size_t i = 0; i < count; i++) {
        const ipu_value *result = graph->results.items[i];
        if (!is_result_active[i] && result->type.dtype != IPU_BOOL && (!active || ipu_lookup(active, result)))
            has_grown = is_result_active[i] = true;
    }
    return has_grown;
}

void ipu_settle_activity(ipu_autodiff *ad, const ipu_node *loop, bool *is_active) {
    while (mark_results(ad, loop->payload.graphs[0], is_active, loop->output_count, is_active))
        continue;
}

static void spread_through_graphs(ipu_autodiff *ad, ipu_map *active, const ipu_node *node) {
    ipu_graph *const *inner = node->payload.graphs;
    bool *is_active = IPU_NEW(&ad->scratch, bool, node->input_count);
    bool *is_result_active = IPU_NEW(&ad->scratch, bool, node->output_count);
    if (ipu_autodiff_failed(ad))
        return;
    for (size_t i = 0; i < node->input_count; i++)
        is_active[i] = ipu_lookup(active, node->in[i]);
    for (int i = 0; i < 2 && inner[i]; i++) {
        size_t leading = ipu_node_first_argument(node);
        if (inner[i]->parameters.count != node->input_count - leading ||
            inner[i]->results.count < node->output_count) {
            ipu_module_fail(ad->module,
                            ipu_error(IPU_INVALID, "%s no longer matches graph '%s', which it runs",
                                      ipu_origin_label(node->site.origin).chars, inner[i]->name));
            return;
        }
        if (node->op == &ipu_op_call || node->op == &ipu_op_branch)
            mark_results(ad, inner[i], is_active + leading, node->output_count, is_result_active);
        else
            ipu_settle_activity(ad, node, is_result_active = is_active);
    }
    for (size_t i = 0; i < node->output_count; i++)
        if (is_result_active[i])
            ipu_record(ad, active, node->out[i], node->out[i]);
}

static void spread_through_op(ipu_autodiff *ad, ipu_map *active, const ipu_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        if (!ipu_lookup(active, node->in[i]))
            continue;
        for (size_t o = 0; o < node->output_count; o++)
            if (connects(node->in[i], node->out[o]))
                ipu_record(ad, active, node->out[o], node->out[o]);
    }
}

void ipu_spread_activity(ipu_autodiff *ad, ipu_map *active, size_t count, ipu_node *const *nodes) {
    for (size_t n = 0; n < count && !ipu_autodiff_failed(ad); n++) {
        if (nodes[n]->payload.graphs[0])
            spread_through_graphs(ad, active, nodes[n]);
        else if (nodes[n]->op->grad != ipu_no_gradient)
            spread_through_op(ad, active, nodes[n]);
    }
}
