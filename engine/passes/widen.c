/* The float32 reference of a program. Streams, variables, remote buffers and host functions keep their types,
 * so that the two programs can share their data: a float16 value is widened where it is read. */
#include "engine/ops/host_call.h"
#include "engine/passes/passes.h"

typedef struct widening {
    ipu_arena *scratch;
    ipu_map casts; /* by value id */
} widening;

static ipu_value *cast_beside(ipu_value *value, const ipu_site *site, ipu_dtype dtype) {
    ipu_module *module = value->graph->module;
    const ipu_site outer = module->site;
    module->site = *site;
    module->site.ipu = value->is_static ? site->ipu : value->ipu;
    ipu_value *cast = ipu_cast(value->graph, value, dtype);
    module->site = outer;
    return cast ? cast : value;
}

static ipu_value *widened(widening *w, ipu_value *value) {
    if (value->type.dtype != IPU_FLOAT16)
        return value;
    ipu_value *wide = ipu_map_get(&w->casts, &value->id, sizeof value->id);
    if (!wide) {
        wide = cast_beside(value, &value->producer->site, IPU_FLOAT32);
        ipu_map_put(w->scratch, &w->casts, &value->id, sizeof value->id, wide);
    }
    return wide;
}

/* Whether something outside the program fixes this input as float16. */
static bool needs_half(const ipu_node *node, size_t input) {
    if (node->op == &ipu_op_assign)
        return node->in[0]->type.dtype == IPU_FLOAT16;
    if (node->payload.stream)
        return node->payload.stream->type.dtype == IPU_FLOAT16;
    if (node->payload.remote_buffer)
        return node->payload.remote_buffer->type.dtype == IPU_FLOAT16;
    return node->payload.host_call && node->payload.host_call->types[input].dtype == IPU_FLOAT16;
}

static bool widen_node(ipu_node *node, void *context) {
    widening *w = context;
    if (node->output_count && node->out[0]->is_static)
        return false;
    for (size_t i = 0; i < node->input_count; i++) {
        if (needs_half(node, i) && ipu_dtype_is_float(node->in[i]->type.dtype))
            node->in[i] = cast_beside(node->in[i], &node->site, IPU_FLOAT16);
        else
            node->in[i] = widened(w, node->in[i]);
    }
    if (node->op->opcode == IPU_CAST && node->out[0]->type.dtype == IPU_FLOAT16)
        return ipu_replace(node->out[0], ipu_cast(node->graph, node->in[0], IPU_FLOAT32));
    ipu_type *types = IPU_NEW(w->scratch, ipu_type, node->output_count);
    ipu_status *status = types ? ipu_node_infer(node, types) : ipu_no_memory();
    if (status)
        ipu_module_fail(node->graph->module, status);
    for (size_t i = 0; !status && i < node->output_count; i++)
        node->out[i]->type = types[i];
    return false;
}

ipu_status *ipu_pass_widen(ipu_compilation *c) {
    ipu_module *module = c->module;
    if (!c->options.is_reference)
        return NULL;
    for (size_t i = 0; c->options.half && i < module->streams.count; i++)
        if (module->streams.items[i]->type.dtype == IPU_FLOAT32)
            module->streams.items[i]->type.dtype = IPU_FLOAT16;
    widening w = {.scratch = &c->scratch};
    for (size_t g = module->graphs.count; g-- > 0;) { /* callees first */
        ipu_graph *graph = module->graphs.items[g];
        for (size_t i = 0; i < graph->parameters.count; i++)
            if (graph->parameters.items[i]->type.dtype == IPU_FLOAT16)
                graph->parameters.items[i]->type.dtype = IPU_FLOAT32;
        IPU_TRY(ipu_rewrite_graph(graph, widen_node, &w));
        for (size_t i = 0; i < graph->results.count; i++)
            graph->results.items[i] = widened(&w, graph->results.items[i]);
    }
    return NULL;
}
