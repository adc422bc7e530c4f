/* Streams between the host and an IPU. */
#include "engine/ops/primitives.h"

#include <string.h>

static ipu_status *load_shape(const ipu_node *node, ipu_type *out) {
    *out = node->payload.stream->type;
    return NULL;
}

static ipu_status *check_type(const ipu_stream *stream, const ipu_type *type) {
    return ipu_type_equal(&stream->type, type)
               ? NULL
               : ipu_error(IPU_INVALID, "stream '%s' carries %s, not %s", stream->name,
                           ipu_type_label(&stream->type).chars, ipu_type_label(type).chars);
}

static ipu_status *store_shape(const ipu_node *node, ipu_type *out) {
    (void)out;
    return check_type(node->payload.stream, &node->in[0]->type);
}

const ipu_op ipu_op_host_load = {
    .name = "host_load", .flags = IPU_OP_PAYLOAD | IPU_OP_EFFECT, .shape = load_shape};
const ipu_op ipu_op_host_store = {.name = "host_store",
                                  .min_inputs = 1,
                                  .max_inputs = 1,
                                  .flags = IPU_OP_PAYLOAD | IPU_OP_EFFECT,
                                  .count_outputs = ipu_no_outputs,
                                  .shape = store_shape};

/* An input and an output may share a name, as they do when an ONNX model returns its input. */
static ipu_stream *find_or_add(ipu_module *module, ipu_stream wanted) {
    if (!wanted.name)
        return ipu_module_fail(module, ipu_error(IPU_INVALID, "a stream needs a name"));
    ipu_map *names = &module->stream_names[wanted.to_host];
    ipu_stream *stream = ipu_map_get(names, wanted.name, strlen(wanted.name));
    if (stream) {
        ipu_status *status = check_type(stream, &wanted.type);
        return status ? ipu_module_fail(module, status) : stream;
    }
    wanted.index = module->streams.count;
    wanted.name = ipu_arena_string(&module->arena, wanted.name);
    stream = ipu_arena_copy(&module->arena, &wanted, 1, sizeof wanted);
    bool added = stream && wanted.name && IPU_PUSH(&module->arena, module->streams, stream) &&
                 ipu_map_put(&module->arena, names, wanted.name, strlen(wanted.name), stream);
    return added ? stream : NULL;
}

ipu_value *ipu_host_load_as(ipu_graph *g, const char *stream, const ipu_type *type, ipu_dtype host_dtype) {
    ipu_payload payload = {
        .stream =
            find_or_add(g->module, (ipu_stream){.name = stream, .type = *type, .host_dtype = host_dtype})};
    ipu_value *value = ipu_node_result(ipu_emit_node(g, &ipu_op_host_load, 0, NULL, IPU_NO_ATTRS, &payload));
    if (value)
        value->name = payload.stream->name;
    return value;
}

ipu_stream *ipu_output_stream(ipu_module *module, const char *name, const ipu_type *type,
                              ipu_dtype host_dtype) {
    return find_or_add(module,
                       (ipu_stream){.name = name, .to_host = true, .type = *type, .host_dtype = host_dtype});
}

void ipu_host_store_as(ipu_graph *g, const char *stream, ipu_value *x, ipu_dtype host_dtype) {
    ipu_payload payload = {.stream = x ? ipu_output_stream(g->module, stream, &x->type, host_dtype) : NULL};
    ipu_emit_node(g, &ipu_op_host_store, IPU_INPUTS(x), IPU_NO_ATTRS, &payload);
}

ipu_value *ipu_host_load(ipu_graph *graph, const char *stream, ipu_dtype dtype, int rank,
                         const int64_t *dims) {
    if (!ipu_graph_begin_op(graph, "host_load"))
        return NULL;
    ipu_type type;
    ipu_status *status = ipu_type_make(dtype, rank, dims, &type);
    return status ? ipu_module_fail(graph->module, status) : ipu_host_load_as(graph, stream, &type, dtype);
}

void ipu_host_store(ipu_graph *graph, const char *stream, ipu_value *value) {
    if (ipu_graph_begin_op(graph, "host_store"))
        ipu_host_store_as(graph, stream, value, ipu_value_dtype(value));
}
