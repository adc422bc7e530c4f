/* A prepared module's graphs and streams as JSON. Tensors without elements are left out everywhere. */
#include "base/arithmetic.h"
#include "engine/bridge/translator.h"

#include <string.h>

static bool is_kept(const ipu_value *value) {
    return ipu_type_elems(&value->type) > 0;
}

static json_t *parameter(ipu_translator *t, const ipu_value *value) {
    ipu_vendor_bind(t, value, ++t->tensor_count);
    t->package->ipus = (int)ipu_max64(t->package->ipus, value->ipu + 1);
    return json_pack("{sI so si}", "tensor", (json_int_t)t->tensor_count, "type", ipu_json_type(&value->type),
                     "ipu", (int)ipu_max64(value->ipu, 0));
}

static void add_result(ipu_translator *t, json_t *results, const ipu_value *value, int ipu) {
    t->site.ipu = ipu;
    ipu_vendor_tensor tensor = ipu_vendor_read(t, value);
    ipu_vendor_push(t, results,
                    json_pack("{sI si}", "tensor", (json_int_t)tensor, "ipu", (int)ipu_max64(ipu, 0)));
}

/* By value id. */
typedef struct uses {
    bool *is_read;
    const ipu_value **assigned;
} uses;

static void find_uses(const ipu_graph *graph, const uses *u) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const ipu_node *node = graph->nodes.items[n];
        for (size_t i = 0; i < node->input_count; i++)
            u->is_read[node->in[i]->id] = true;
        if (node->op == &ipu_op_assign)
            u->assigned[node->in[0]->id] = node->in[1];
    }
}

static bool is_used_variable(const ipu_node *node, const uses *u, bool is_assigned) {
    return node->op == &ipu_op_variable && is_kept(node->out[0]) && u->is_read[node->out[0]->id] &&
           (u->assigned[node->out[0]->id] != NULL) == is_assigned;
}

/* The main graph is written like a loop's body: it takes the variables, and returns the first few anew. */
static void take_variables(ipu_translator *t, const ipu_graph *graph, const uses *u, bool are_assigned,
                           json_t *parameters) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const ipu_node *node = t->node = graph->nodes.items[n];
        if (!is_used_variable(node, u, are_assigned))
            continue;
        ipu_vendor_expect_popxl(t, "a variable");
        json_t *item = parameter(t, node->out[0]);
        int64_t state = ipu_vendor_state(t, node->payload.name, &node->payload.type, are_assigned);
        ipu_vendor_put(t, item, "state", json_integer(state));
        ipu_vendor_push(t, parameters, item);
    }
}

static bool is_skipped(const ipu_translator *t, const ipu_node *node, const uses *u) {
    if (node->op == &ipu_op_host_load) /* PopART drops an input that nothing reads */
        return t->package->api == IPU_POPART && !u->is_read[node->out[0]->id];
    return node->op == &ipu_op_variable || node->op == &ipu_op_assign ||
           (node->output_count == 1 && ipu_value_is_floating(node->out[0]));
}

static void translate_graph(ipu_translator *t, const ipu_graph *graph, const uses *u) {
    json_t *object = json_pack("{s[] s[] s[]}", "parameters", "nodes", "results");
    ipu_vendor_push(t, t->package->graphs, object);
    if (t->error)
        return;
    json_t *parameters = json_object_get(object, "parameters");
    json_t *results = json_object_get(object, "results");
    t->nodes = json_object_get(object, "nodes");
    find_uses(graph, u);
    ipu_mark_formulas(t, graph);
    take_variables(t, graph, u, true, parameters);
    take_variables(t, graph, u, false, parameters);
    for (size_t i = 0; i < graph->parameters.count; i++)
        if (is_kept(graph->parameters.items[i]))
            ipu_vendor_push(t, parameters, parameter(t, graph->parameters.items[i]));
    for (size_t n = 0; n < graph->nodes.count && !t->error; n++) {
        const ipu_node *node = t->node = graph->nodes.items[n];
        t->site = node->site;
        if (!is_skipped(t, node, u) && !ipu_translate_arithmetic(t, node) &&
            !ipu_translate_program_op(t, node))
            ipu_translate_op(t, node);
    }
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const ipu_node *node = graph->nodes.items[n];
        if (is_used_variable(node, u, true))
            add_result(t, results, u->assigned[node->out[0]->id], node->out[0]->ipu);
    }
    for (size_t i = 0; graph->index && i < graph->results.count; i++)
        if (is_kept(graph->results.items[i]))
            add_result(t, results, graph->results.items[i], graph->results.items[i]->ipu);
}

/* In ONNX, an input and an output cannot share a name. */
static json_t *stream_json(ipu_translator *t, const ipu_module *module, const ipu_stream *stream) {
    const char *name = stream->name;
    bool is_taken = stream->to_host && ipu_map_get(&module->stream_names[0], name, strlen(name));
    if (is_taken)
        name = ipu_arena_format(&t->scratch, "%s_output", name);
    json_t *object = ipu_json_type(&stream->type);
    ipu_vendor_put(t, object, "name", name ? ipu_json_text(name) : NULL);
    ipu_vendor_put(t, object, "is_output", json_boolean(stream->to_host));
    return object;
}

ipu_status *ipu_translate(const ipu_module *prepared, const ipu_compile_options *options,
                          ipu_package *package) {
    ipu_translator t = {.package = package, .options = options};
    size_t value_count = prepared->value_count;
    t.tensors = IPU_NEW(&t.scratch, ipu_vendor_tensor, value_count);
    t.wide_tensors = IPU_NEW(&t.scratch, ipu_vendor_tensor, value_count);
    t.is_in_formula = IPU_NEW(&t.scratch, bool, value_count);
    uses u = {IPU_NEW(&t.scratch, bool, value_count), IPU_NEW(&t.scratch, const ipu_value *, value_count)};
    package->uses_stream = IPU_NEW(&package->arena, bool, prepared->streams.count);
    package->streams = json_array();
    package->graphs = json_array();
    package->buffers = json_array();
    if (t.scratch.failed || package->arena.failed || !package->streams || !package->buffers)
        t.error = ipu_no_memory();
    for (size_t i = 0; i < prepared->streams.count && !t.error; i++)
        ipu_vendor_push(&t, package->streams, stream_json(&t, prepared, prepared->streams.items[i]));
    for (size_t g = 0; g < prepared->graphs.count && !t.error; g++)
        translate_graph(&t, prepared->graphs.items[g], &u);
    if (t.scratch.failed || package->arena.failed) {
        ipu_status_free(t.error);
        t.error = ipu_no_memory();
    }
    ipu_arena_release(&t.scratch);
    return t.error;
}
