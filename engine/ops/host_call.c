/* Calls of host functions, whose gradients are calls too. */
#include "engine/ops/host_call.h"

#include "engine/ops/backward.h"
#include "engine/ops/primitives.h"

#define MAX_CYCLES 1e15

static size_t count_outputs(const ipu_node *node) {
    return node->payload.host_call->result_count;
}

static ipu_status *check_cycles(const ipu_node *node, const char *name) {
    double cycles = ipu_node_real(node, name, 0);
    return cycles >= 0 && cycles <= MAX_CYCLES
               ? NULL
               : ipu_error(IPU_INVALID, "'%s' must be from 0 to %g, not %g", name, MAX_CYCLES, cycles);
}

static ipu_status *shape(const ipu_node *node, ipu_type *out) {
    const ipu_host_call *call = node->payload.host_call;
    if (node->op == &ipu_op_host_call && !ipu_node_attr(node, "cycles"))
        return ipu_error(IPU_INVALID, "a host function needs 'cycles': what the op would take on an IPU");
    if (node->op == &ipu_op_host_call && !call->result_count)
        return ipu_error(IPU_INVALID, "a host function without results would never be called");
    IPU_TRY(check_cycles(node, "cycles"));
    IPU_TRY(check_cycles(node, "gradient_cycles"));
    for (size_t i = 0; i < node->input_count; i++)
        if (!ipu_type_equal(&node->in[i]->type, &call->types[i]))
            return ipu_error(IPU_UNSUPPORTED, "input %zu of the host function has changed from %s to %s", i,
                             ipu_type_label(&call->types[i]).chars, ipu_type_label(&node->in[i]->type).chars);
    for (size_t i = 0; i < call->result_count; i++)
        out[i] = call->types[node->input_count + i];
    return NULL;
}

/* A record with the inputs' types, and room for those of the results. NULL on failure. */
static ipu_host_call *describe(ipu_graph *g, const ipu_host_function *function, size_t input_count,
                               ipu_value *const *inputs, size_t result_count) {
    ipu_arena *arena = &g->module->arena;
    ipu_type *types = IPU_NEW(arena, ipu_type, input_count + result_count);
    if (!types)
        return NULL;
    for (size_t i = 0; inputs && i < input_count; i++)
        if (inputs[i])
            types[i] = inputs[i]->type;
    return ipu_arena_copy(arena, &(ipu_host_call){function, result_count, types}, 1, sizeof(ipu_host_call));
}

static bool wants_a_float(const ipu_backward *b, const ipu_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (b->is_wanted[i] && ipu_dtype_is_float(node->in[i]->type.dtype))
            return true;
    return false;
}

static ipu_status *missing_gradient_error(const ipu_node *node) {
    return ipu_error(
        IPU_UNSUPPORTED, "training needs a gradient through this host function, which has none: %s",
        node->op == &ipu_op_host_call ? "give it a gradient function, or make the stand-in of engine ops"
                                      : "detach its inputs, or compute it on the IPU");
}

static void grad(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    const ipu_host_function *function = node->payload.host_call->function->gradient;
    ipu_graph *g = b->graph;
    if (!wants_a_float(b, node))
        return;
    if (!function) {
        ipu_module_fail(g->module, missing_gradient_error(node));
        return;
    }
    const size_t count = node->input_count + node->output_count;
    ipu_value **inputs = IPU_NEW(&g->module->arena, ipu_value *, count);
    if (!inputs)
        return;
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = ipu_recall(b, node->in[i]);
    for (size_t i = 0; i < node->output_count; i++)
        inputs[node->input_count + i] = b->dy[i] ? b->dy[i] : ipu_filled(g, &node->out[i]->type, 0);
    ipu_host_call *call = describe(g, function, count, inputs, node->input_count);
    for (size_t i = 0; call && i < node->input_count; i++)
        call->types[count + i] = node->in[i]->type;
    int64_t cycles = ipu_node_int(node, "gradient_cycles", ipu_node_int(node, "cycles", 0));
    const ipu_node *made = ipu_emit_node(g, node->op, count, inputs, IPU_ATTRS(IPU_INT("cycles", cycles)),
                                         &(ipu_payload){.host_call = call});
    for (size_t i = 0; made && i < node->input_count; i++)
        if (ipu_dtype_is_float(node->in[i]->type.dtype))
            out_dx[i] = made->out[i];
}

#define HOST_OP(op_name, more_flags)                                                                         \
    {                                                                                                        \
        .name = (op_name), .max_inputs = IPU_ANY_COUNT, .attrs = "cycles gradient_cycles on_host",           \
        .flags = IPU_OP_PAYLOAD | IPU_OP_UNFOLDED | (more_flags), .count_outputs = count_outputs,            \
        .shape = shape, .grad = grad                                                                         \
    }

const ipu_op ipu_op_host_call = HOST_OP("host_call", 0);
const ipu_op ipu_op_host_trip = HOST_OP("host_trip", IPU_OP_EFFECT);

ipu_node *ipu_call_host_again(const ipu_node *node) {
    ipu_value **inputs = IPU_NEW(&node->graph->module->arena, ipu_value *, node->input_count);
    for (size_t i = 0; inputs && i < node->input_count; i++)
        inputs[i] = ipu_cast(node->graph, node->in[i], node->payload.host_call->types[i].dtype);
    return ipu_emit_node(node->graph, node->op, node->input_count, inputs, node->attr_count, node->attrs,
                         &node->payload);
}

ipu_host_function *ipu_module_add_host_function(ipu_module *module, ipu_host_fn run, ipu_host_fn gradient,
                                                const void *params, size_t params_bytes) {
    if (!ipu_graph_begin_op(ipu_module_main(module), "host function"))
        return NULL;
    if (!run || (params_bytes && !params))
        return ipu_module_fail(module, ipu_error(IPU_INVALID, "`run` or `params` is NULL"));
    ipu_host_function *pair = IPU_NEW(&module->arena, ipu_host_function, 2);
    params = ipu_arena_copy(&module->arena, params, params_bytes, 1);
    if (!pair || !params)
        return NULL;
    pair[0] = (ipu_host_function){module, run, params, params_bytes, gradient ? &pair[1] : NULL};
    pair[1] = (ipu_host_function){module, gradient, params, params_bytes, NULL};
    return pair;
}

static ipu_status *read_types(size_t count, const ipu_host_array *given, ipu_type *out_types) {
    for (size_t i = 0; given && i < count; i++)
        IPU_TRY(ipu_annotate(ipu_type_make(given[i].dtype, given[i].rank, given[i].dims, &out_types[i]),
                             "result %zu", i));
    return NULL;
}

static bool asks_for_trip(size_t attr_count, const ipu_attr *attrs) {
    for (size_t i = 0; attrs && i < attr_count; i++)
        if (attrs[i].name && ipu_node_int(&(ipu_node){.attr_count = 1, .attrs = &attrs[i]}, "on_host", 0))
            return true;
    return false;
}

static ipu_status *check_call(const ipu_graph *graph, const ipu_host_function *function, bool has_lists) {
    if (!function || function->module != graph->module)
        return ipu_error(IPU_INVALID, "the function is not one of this module's");
    return has_lists ? NULL : ipu_error(IPU_INVALID, "the list of results or of their types is NULL");
}

void ipu_call_host(ipu_graph *graph, const ipu_host_function *function, size_t input_count,
                   ipu_value *const *inputs, size_t attr_count, const ipu_attr *attrs, size_t result_count,
                   const ipu_host_array *result_types, ipu_value **out_results) {
    const bool has_lists = !result_count || (result_types && out_results);
    ipu_host_call *call = NULL;
    if (ipu_graph_begin_op(graph, "host_call") && ipu_succeeds(graph, check_call(graph, function, has_lists)))
        call = describe(graph, function, input_count, inputs, result_count);
    const ipu_node *node = NULL;
    if (call && ipu_succeeds(graph, read_types(result_count, result_types, call->types + input_count)))
        node = ipu_emit_node(graph, asks_for_trip(attr_count, attrs) ? &ipu_op_host_trip : &ipu_op_host_call,
                             input_count, inputs, attr_count, attrs, &(ipu_payload){.host_call = call});
    for (size_t i = 0; out_results && i < result_count; i++)
        out_results[i] = node ? node->out[i] : NULL;
}
