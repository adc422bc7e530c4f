/* A call of a host function: one compute step, whose operands and results lie in tiles like any others. */
#include "engine/ops/host_call.h"

#include "engine/lower/lowering.h"
#include "sim/links.h"

#include <stdlib.h>

/* It lives in the program, which outlasts the module. */
typedef struct callee {
    ipu_host_fn run;
    const void *params;
    size_t input_count, count;
    const ipu_type *types;
} callee;

static ipu_status *run(const void *params, int replica, char *const *data) {
    const callee *c = params;
    ipu_host_array *arrays = calloc(c->count + 1, sizeof *arrays);
    if (!arrays)
        return ipu_no_memory();
    for (size_t i = 0; i < c->count; i++)
        arrays[i] = (ipu_host_array){c->types[i].dtype, c->types[i].rank, c->types[i].dims, data[i]};
    const char *failure = c->run(c->params, replica, c->input_count, arrays, c->count - c->input_count,
                                 arrays + c->input_count);
    free(arrays);
    return failure ? ipu_error(IPU_INVALID, "the host function failed: %s", failure) : NULL;
}

static ipu_host_operand operand_for(ipu_lowering *l, const ipu_value *value, const ipu_tensor *tensor) {
    return (ipu_host_operand){tensor->buffer ? ipu_route_host(&l->program->arena, tensor) : NULL,
                              ipu_type_bytes(&value->type)};
}

/* The inputs go out and then the results come back, each as a stream's item would. */
static void price_trip(const ipu_target *target, ipu_step *step) {
    double bytes = 0;
    for (size_t i = 0; i < step->host_work->count; i++)
        bytes += (double)step->host_work->operands[i].bytes;
    step->cost.sync = 2 * target->global_sync_cycles;
    step->cost.host = step->cost.compute + 2 * ipu_ns_to_cycles(target, target->host_latency_ns) +
                      ipu_cycles_at_rate(target, bytes, target->host_bytes_per_second);
    step->cost.compute = 0;
}

void ipu_lower_host_call(ipu_lowering *l, const ipu_node *node) {
    ipu_arena *arena = &l->program->arena;
    const ipu_host_call *call = node->payload.host_call;
    const ipu_host_function *function = call->function;
    const size_t count = node->input_count + node->output_count;
    ipu_host_operand *operands = IPU_NEW(arena, ipu_host_operand, count);
    if (!operands)
        return;
    for (size_t i = 0; i < node->input_count; i++) {
        ipu_tensor tensor = ipu_tensor_of(l, node->in[i], l->ipu);
        tensor = ipu_without_view(l, &tensor);
        operands[i] = operand_for(l, node->in[i], &tensor);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        ipu_tensor tensor = ipu_tensor_for(l, node->out[i], l->ipu, NULL);
        operands[node->input_count + i] = operand_for(l, node->out[i], &tensor);
        ipu_bind(l, node->out[i], tensor);
    }
    callee c = {function->run, ipu_arena_copy(arena, function->params, function->params_bytes, 1),
                node->input_count, count, ipu_arena_copy(arena, call->types, count, sizeof *call->types)};
    ipu_host_work work = {node->input_count, count, operands, run, ipu_arena_copy(arena, &c, 1, sizeof c),
                          (uintptr_t)call};
    const ipu_host_work *kept = ipu_arena_copy(arena, &work, 1, sizeof work);
    ipu_step *step = ipu_add_step(l, IPU_STEP_COMPUTE);
    if (!step || !kept)
        return;
    step->host_work = kept;
    step->kernel.kind = node->op->name;
    step->cost.compute = ipu_node_int(node, "cycles", 0);
    if (node->op == &ipu_op_host_trip)
        price_trip(l->target, step);
}
