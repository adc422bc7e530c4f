/* Ops that run other graphs: calls, repeats, pipelines and branches. */
#include "engine/ir/edit.h"
#include "engine/ops/primitives.h"

#include <inttypes.h>

#define MAX_COUNT (INT64_MAX / 2)

static size_t count_results(const ipu_node *node) {
    return node->payload.graphs[0]->results.count;
}

static ipu_status *check_same(const char *what, size_t index, const ipu_graph *graph, const ipu_value *given,
                              const ipu_value *wanted, bool same_ipu) {
    if (!ipu_type_equal(&given->type, &wanted->type))
        return ipu_error(IPU_INVALID, "%s %zu of '%s' is %s, but must be %s", what, index, graph->name,
                         ipu_type_label(&given->type).chars, ipu_type_label(&wanted->type).chars);
    if (same_ipu && !graph->module->is_editable && given->ipu != wanted->ipu && !given->is_static)
        return ipu_error(IPU_INVALID, "%s %zu of '%s' is on IPU %d, but must be on IPU %d", what, index,
                         graph->name, given->ipu, wanted->ipu);
    return NULL;
}

static ipu_status *check_inner(const ipu_node *node, const ipu_graph *inner, size_t first_argument) {
    if (inner->module != node->graph->module || inner->index == 0 || ipu_graph_is_run_by(node->graph, inner))
        return ipu_error(IPU_INVALID, "'%s' cannot run graph '%s'", node->graph->name, inner->name);
    if (inner->nesting >= IPU_MAX_NESTING)
        return ipu_error(IPU_UNSUPPORTED, "graphs are nested more than %d deep", IPU_MAX_NESTING);
    if (node->input_count - first_argument != inner->parameters.count)
        return ipu_error(IPU_INVALID, "graph '%s' takes %zu arguments, not %zu", inner->name,
                         inner->parameters.count, node->input_count - first_argument);
    for (size_t i = 0; i < inner->parameters.count; i++)
        IPU_TRY(check_same("argument", i, inner, node->in[first_argument + i], inner->parameters.items[i],
                           false));
    return NULL;
}

static void take_result_types(const ipu_graph *inner, ipu_type *out) {
    for (size_t i = 0; i < inner->results.count; i++)
        out[i] = inner->results.items[i]->type;
}

static ipu_status *call_shape(const ipu_node *node, ipu_type *out) {
    take_result_types(node->payload.graphs[0], out);
    return check_inner(node, node->payload.graphs[0], 0);
}

static ipu_status *repeat_shape(const ipu_node *node, ipu_type *out) {
    const ipu_graph *body = node->payload.graphs[0];
    int64_t count = ipu_node_int(node, "count", -1);
    if (count < 0 || count > MAX_COUNT)
        return ipu_error(IPU_INVALID, "the count is %" PRId64 ", but must be from 0 to %" PRId64, count,
                         MAX_COUNT);
    if (body->results.count > body->parameters.count)
        return ipu_error(IPU_INVALID, "graph '%s' has %zu results, but only %zu parameters to carry them",
                         body->name, body->results.count, body->parameters.count);
    for (size_t i = 0; i < body->results.count; i++)
        IPU_TRY(check_same("result", i, body, body->results.items[i], body->parameters.items[i], true));
    return call_shape(node, out);
}

static ipu_status *branch_shape(const ipu_node *node, ipu_type *out) {
    const ipu_graph *taken = node->payload.graphs[0];
    const ipu_graph *other = node->payload.graphs[1];
    const ipu_type *predicate = &node->in[0]->type;
    if (predicate->dtype != IPU_BOOL || ipu_type_elems(predicate) != 1)
        return ipu_error(IPU_INVALID, "the predicate must be one bool, not %s",
                         ipu_type_label(predicate).chars);
    IPU_TRY(check_inner(node, taken, 1));
    IPU_TRY(check_inner(node, other, 1));
    if (taken->results.count != other->results.count)
        return ipu_error(IPU_INVALID, "graph '%s' has %zu results, but '%s' has %zu", taken->name,
                         taken->results.count, other->name, other->results.count);
    for (size_t i = 0; i < other->parameters.count; i++)
        IPU_TRY(
            check_same("parameter", i, other, other->parameters.items[i], taken->parameters.items[i], true));
    for (size_t i = 0; i < other->results.count; i++)
        IPU_TRY(check_same("result", i, other, other->results.items[i], taken->results.items[i], true));
    take_result_types(taken, out);
    return NULL;
}

#define CONTROL .max_inputs = IPU_ANY_COUNT, .flags = IPU_OP_PAYLOAD, .count_outputs = count_results
const ipu_op ipu_op_call = {.name = "call", CONTROL, .shape = call_shape};
const ipu_op ipu_op_repeat = {.name = "repeat", CONTROL, .attrs = "count", .shape = repeat_shape};
/* Stages share a carried value through a parameter each. `owners` then gives the first of those, for each. */
const ipu_op ipu_op_pipeline = {.name = "pipeline", CONTROL, .attrs = "count owners", .shape = repeat_shape};
const ipu_op ipu_op_branch = {.name = "branch", CONTROL, .min_inputs = 1, .shape = branch_shape};

ipu_node *ipu_emit_run(ipu_graph *g, const ipu_op *op, ipu_graph *inner, int64_t count,
                       ipu_value *const *arguments) {
    if (!inner)
        return ipu_module_fail(g->module, ipu_error(IPU_INVALID, "the graph to run is NULL"));
    const ipu_attr attr = IPU_INT("count", count);
    return ipu_emit_node(g, op, inner->parameters.count, arguments, op->attrs ? 1 : 0, &attr,
                         &(ipu_payload){.graphs = {inner}});
}

static void give_results(const ipu_node *node, const ipu_graph *inner, ipu_value **out_results) {
    for (size_t i = 0; inner && out_results && i < inner->results.count; i++)
        out_results[i] = node ? node->out[i] : NULL;
}

static void run(ipu_graph *graph, const ipu_op *op, ipu_graph *inner, int64_t count,
                ipu_value *const *arguments, ipu_value **out_results) {
    give_results(ipu_graph_begin_op(graph, op->name) ? ipu_emit_run(graph, op, inner, count, arguments)
                                                     : NULL,
                 inner, out_results);
}

void ipu_call(ipu_graph *graph, ipu_graph *callee, ipu_value *const *arguments, ipu_value **out_results) {
    run(graph, &ipu_op_call, callee, 1, arguments, out_results);
}

void ipu_repeat(ipu_graph *graph, ipu_graph *body, int64_t count, ipu_value *const *arguments,
                ipu_value **out_results) {
    run(graph, &ipu_op_repeat, body, count, arguments, out_results);
}

void ipu_pipeline(ipu_graph *graph, ipu_graph *body, int64_t count, ipu_value *const *arguments,
                  ipu_value **out_results) {
    run(graph, &ipu_op_pipeline, body, count, arguments, out_results);
}

static ipu_node *emit_branch(ipu_graph *g, ipu_value *predicate, const ipu_payload *payload,
                             ipu_value *const *arguments) {
    if (!payload->graphs[0] || !payload->graphs[1])
        return ipu_module_fail(g->module, ipu_error(IPU_INVALID, "a graph to run is NULL"));
    size_t count = payload->graphs[0]->parameters.count;
    ipu_value **inputs = IPU_NEW(&g->module->arena, ipu_value *, count + 1);
    if (!inputs)
        return NULL;
    inputs[0] = predicate;
    for (size_t i = 0; arguments && i < count; i++)
        inputs[i + 1] = arguments[i];
    return ipu_emit_node(g, &ipu_op_branch, count + 1, inputs, IPU_NO_ATTRS, payload);
}

void ipu_branch(ipu_graph *graph, ipu_value *predicate, ipu_graph *if_true, ipu_graph *if_false,
                ipu_value *const *arguments, ipu_value **out_results) {
    ipu_payload payload = {.graphs = {if_true, if_false}};
    give_results(ipu_graph_begin_op(graph, "branch") ? emit_branch(graph, predicate, &payload, arguments)
                                                     : NULL,
                 if_true, out_results);
}
