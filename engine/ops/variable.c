/* State that lasts from run to run. */
#include "engine/ops/primitives.h"

static ipu_status *variable_shape(const ipu_node *node, ipu_type *out) {
    *out = node->payload.type;
    return node->graph->index == 0
               ? NULL
               : ipu_error(IPU_INVALID, "a variable belongs in the main graph: pass it on as a parameter");
}

static ipu_status *assign_shape(const ipu_node *node, ipu_type *out) {
    (void)out;
    const ipu_value *variable = node->in[0];
    if (!variable->producer || variable->producer->op != &ipu_op_variable)
        return ipu_error(IPU_INVALID, "%s is not a variable", ipu_value_label(variable).chars);
    if (!ipu_type_equal(&variable->type, &node->in[1]->type))
        return ipu_error(IPU_INVALID, "variable %s is %s, but its new value is %s",
                         ipu_value_label(variable).chars, ipu_type_label(&variable->type).chars,
                         ipu_type_label(&node->in[1]->type).chars);
    return NULL;
}

/* A variable counts as an effect because the host may read it even if the program does not. */
const ipu_op ipu_op_variable = {
    .name = "variable", .flags = IPU_OP_PAYLOAD | IPU_OP_EFFECT, .shape = variable_shape};
const ipu_op ipu_op_assign = {.name = "assign",
                              .min_inputs = 2,
                              .max_inputs = 2,
                              .flags = IPU_OP_PAYLOAD | IPU_OP_EFFECT,
                              .count_outputs = ipu_no_outputs,
                              .shape = assign_shape};

ipu_value *ipu_variable(ipu_graph *graph, const char *name, ipu_dtype dtype, int rank, const int64_t *dims,
                        const void *initial) {
    if (!ipu_graph_begin_op(graph, "variable"))
        return NULL;
    ipu_module *module = graph->module;
    ipu_payload payload = {.name = ipu_arena_string(&module->arena, name)};
    ipu_status *status = ipu_type_make(dtype, rank, dims, &payload.type);
    if (!status)
        status = ipu_module_claim_name(module, name);
    if (status)
        return ipu_module_fail(module, status);
    ipu_contents contents = {.is_splat = !initial};
    if (initial)
        contents.data = ipu_arena_copy(&module->arena, initial, (size_t)ipu_type_bytes(&payload.type), 1);
    payload.contents = ipu_arena_copy(&module->arena, &contents, 1, sizeof contents);
    ipu_value *value =
        ipu_node_result(ipu_emit_node(graph, &ipu_op_variable, 0, NULL, IPU_NO_ATTRS, &payload));
    if (value)
        value->name = payload.name;
    return value;
}

void ipu_assign(ipu_graph *graph, ipu_value *variable, ipu_value *value) {
    if (ipu_graph_begin_op(graph, "assign"))
        ipu_emit(graph, &ipu_op_assign, IPU_INPUTS(variable, value), IPU_NO_ATTRS);
}
