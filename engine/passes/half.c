/* Static values stay in float32 until they meet the computation, so that index arithmetic stays exact and
 * each constant is rounded once. */
#include "engine/ops/composites.h"
#include "engine/ops/host_call.h"
#include "engine/passes/passes.h"

static void narrow(ipu_type *type) {
    if (type->dtype == IPU_FLOAT32)
        type->dtype = IPU_FLOAT16;
}

typedef struct narrowing {
    ipu_value **narrowed; /* the float16 form of each static value, by id */
} narrowing;

static ipu_value *narrow_static(narrowing *n, ipu_value *value) {
    if (!value->is_static || value->type.dtype != IPU_FLOAT32)
        return value;
    ipu_value **narrowed = &n->narrowed[value->id];
    if (*narrowed)
        return *narrowed;
    const ipu_node *producer = value->producer;
    if (value->contents && value->contents->is_splat) {
        ipu_type type = value->type;
        uint16_t rounded;
        narrow(&type);
        ipu_element_store(IPU_FLOAT16, &rounded, 0, value->contents->splat);
        *narrowed = ipu_splat(value->graph, &type, ipu_element_load(IPU_FLOAT16, &rounded, 0));
    } else if (producer->op == &ipu_op_broadcast && ipu_value_is_floating(value)) {
        *narrowed = ipu_broadcast(value->graph, narrow_static(n, producer->in[0]), value->type.rank,
                                  value->type.dims);
    } else {
        *narrowed = ipu_cast(value->graph, value, IPU_FLOAT16);
    }
    if (!*narrowed)
        return value;
    (*narrowed)->name = value->name;
    return *narrowed;
}

/* The one number that a float32 value holds throughout, if that is plain to see; else 0. */
static double uniform_value(const ipu_value *value) {
    while (value->is_static && value->type.dtype == IPU_FLOAT32) {
        const ipu_contents *contents = value->contents;
        if (contents && contents->is_splat)
            return contents->splat;
        if (contents)
            return ipu_type_elems(&value->type) == 1 ? ipu_element_load(IPU_FLOAT32, contents->data, 0) : 0;
        const ipu_op *op = value->producer->op;
        if (op != &ipu_op_reshape && op != &ipu_op_broadcast && op->opcode != IPU_CAST)
            break;
        value = value->producer->in[0];
    }
    return 0;
}

/* An epsilon, added or used as a floor, must not become the zero that it guards against. */
static ipu_value *narrow_operand(narrowing *n, const ipu_node *node, ipu_value *value) {
    const double smallest = 0x1p-24;
    bool may_guard =
        node->op->opcode == IPU_ADD || node->op->opcode == IPU_MAXIMUM || node->op == &ipu_op_clip;
    double number = may_guard ? uniform_value(value) : 0;
    if (!(number > 0 && number < smallest))
        return narrow_static(n, value);
    ipu_type type = value->type;
    narrow(&type);
    ipu_value *raised = ipu_splat(value->graph, &type, smallest);
    return raised ? raised : value;
}

/* An op that is told its result's dtype reads the first attribute of that name. */
static ipu_value *retargeted(const ipu_node *node) {
    ipu_attr *attrs = IPU_NEW(&node->graph->module->arena, ipu_attr, node->attr_count + 1);
    if (!attrs)
        return NULL;
    attrs[0] = (ipu_attr)IPU_INT("to", IPU_FLOAT16);
    for (size_t i = 0; i < node->attr_count; i++)
        attrs[i + 1] = node->attrs[i];
    return ipu_emit(node->graph, node->op, node->input_count, node->in, node->attr_count + 1, attrs);
}

static bool narrow_host_results(const ipu_node *node) {
    const ipu_node *wide = ipu_call_host_again(node);
    for (size_t i = 0; wide && i < node->output_count; i++) {
        ipu_type type = wide->out[i]->type;
        narrow(&type);
        ipu_replace(node->out[i], ipu_cast(node->graph, wide->out[i], type.dtype));
    }
    return true;
}

/* A bias and a few views may lie between a quantised product and its scaling. */
static bool is_integer_sum(const ipu_value *value) {
    const int most_steps = 8;
    for (int step = 0; step < most_steps && value->type.dtype == IPU_INT32 && value->producer; step++) {
        if (value->producer->op == &ipu_op_matmul)
            return true;
        if (!value->producer->input_count)
            break;
        value = value->producer->in[0];
    }
    return false;
}

static bool narrow_cast(const ipu_node *node) {
    if (is_integer_sum(node->in[0]))
        ipu_module_fail(node->graph->module,
                        ipu_error(IPU_UNSUPPORTED,
                                  "the half option does not convert a quantised product, whose sums overflow "
                                  "float16: leave it out, or use the model from before quantisation"));
    return ipu_replace(node->out[0], ipu_cast(node->graph, node->in[0], IPU_FLOAT16));
}

/* The bits are still those of a float32. */
static ipu_value *reinterpreted(const ipu_node *node) {
    ipu_graph *g = node->graph;
    ipu_type type = node->out[0]->type;
    ipu_value *x = type.dtype == IPU_FLOAT32 ? node->in[0] : ipu_cast(g, node->in[0], IPU_FLOAT32);
    x = ipu_reinterpret(g, x, type.dtype);
    narrow(&type);
    return ipu_cast(g, x, type.dtype);
}

static bool narrow_node(ipu_node *node, void *context) {
    if (node->output_count && node->out[0]->is_static)
        return false;
    if (node->payload.host_call)
        return narrow_host_results(node);
    const ipu_type *state = node->op == &ipu_op_variable ? &node->payload.type : NULL;
    if (node->payload.remote_buffer)
        state = &node->payload.remote_buffer->type;
    if (state && state->dtype == IPU_FLOAT32)
        ipu_module_fail(node->graph->module,
                        ipu_error(IPU_UNSUPPORTED,
                                  "the half option does not convert variables or remote buffers: "
                                  "declare them as float16"));
    for (size_t i = 0; i < node->input_count; i++)
        node->in[i] = narrow_operand(context, node, node->in[i]);
    if (node->op->opcode == IPU_CAST && node->out[0]->type.dtype == IPU_FLOAT32)
        return narrow_cast(node);
    if (node->op->opcode == IPU_REINTERPRET)
        return ipu_replace(node->out[0], reinterpreted(node));
    bool is_told = node->op == &ipu_op_random_uniform || node->op == &ipu_op_random_normal ||
                   node->op == &ipu_op_scaled_cast;
    if (is_told && node->out[0]->type.dtype == IPU_FLOAT32)
        return ipu_replace(node->out[0], retargeted(node));
    for (size_t i = 0; i < node->output_count; i++)
        narrow(&node->out[i]->type);
    return false;
}

ipu_status *ipu_pass_half(ipu_compilation *c) {
    ipu_module *module = c->module;
    if (!c->options.half || c->options.is_reference)
        return NULL;
    narrowing n = {IPU_NEW(&c->scratch, ipu_value *, module->value_count)};
    if (!n.narrowed)
        return ipu_no_memory();
    for (size_t i = 0; i < module->streams.count; i++)
        narrow(&module->streams.items[i]->type);
    for (size_t g = 0; g < module->graphs.count; g++) {
        ipu_graph *graph = module->graphs.items[g];
        for (size_t i = 0; i < graph->parameters.count; i++)
            narrow(&graph->parameters.items[i]->type);
        IPU_TRY(ipu_rewrite_graph(graph, narrow_node, &n));
        for (size_t i = 0; i < graph->results.count; i++) {
            module->site.ipu = graph->results.items[i]->ipu;
            graph->results.items[i] = narrow_static(&n, graph->results.items[i]);
        }
    }
    return NULL;
}
