/* Buffers in streaming memory. */
#include "engine/ops/primitives.h"

#include <inttypes.h>
#include <ipusim/edit.h>

static ipu_status *check_access(const ipu_node *node) {
    const ipu_remote_buffer *buffer = node->payload.remote_buffer;
    const ipu_type *index = &node->in[0]->type;
    if (!buffer || buffer->module != node->graph->module)
        return ipu_error(IPU_INVALID, "the remote buffer is not one of this module's");
    if ((index->dtype != IPU_INT32 && index->dtype != IPU_UINT32) || ipu_type_elems(index) != 1)
        return ipu_error(IPU_INVALID, "the index into '%s' must be one int32 or uint32, not %s", buffer->name,
                         ipu_type_label(index).chars);
    return NULL;
}

static ipu_status *load_shape(const ipu_node *node, ipu_type *out) {
    IPU_TRY(check_access(node));
    *out = node->payload.remote_buffer->type;
    return NULL;
}

static ipu_status *store_shape(const ipu_node *node, ipu_type *out) {
    (void)out;
    IPU_TRY(check_access(node));
    const ipu_remote_buffer *buffer = node->payload.remote_buffer;
    if (!ipu_type_equal(&buffer->type, &node->in[1]->type))
        return ipu_error(IPU_INVALID, "remote buffer '%s' holds %s, not %s", buffer->name,
                         ipu_type_label(&buffer->type).chars, ipu_type_label(&node->in[1]->type).chars);
    return NULL;
}

const ipu_op ipu_op_remote_load = {.name = "remote_load",
                                   .min_inputs = 1,
                                   .max_inputs = 1,
                                   .flags = IPU_OP_PAYLOAD | IPU_OP_EFFECT,
                                   .shape = load_shape};
const ipu_op ipu_op_remote_store = {.name = "remote_store",
                                    .min_inputs = 2,
                                    .max_inputs = 2,
                                    .flags = IPU_OP_PAYLOAD | IPU_OP_EFFECT,
                                    .count_outputs = ipu_no_outputs,
                                    .shape = store_shape};

static ipu_status *set_entries(ipu_remote_buffer *buffer, int64_t entries) {
    int64_t elems = ipu_type_elems(&buffer->type);
    if (entries < 1 || entries > IPU_MAX_ELEMS / (elems ? elems : 1))
        return ipu_error(IPU_INVALID,
                         "'%s' must hold an entry, and at most %" PRId64 " elements, not %" PRId64
                         " entries of %s",
                         buffer->name, IPU_MAX_ELEMS, entries, ipu_type_label(&buffer->type).chars);
    buffer->entries = entries;
    return NULL;
}

static ipu_status *describe(ipu_remote_buffer *buffer, ipu_dtype dtype, int rank, const int64_t *dims) {
    IPU_TRY(ipu_module_claim_name(buffer->module, buffer->name));
    IPU_TRY(ipu_type_make(dtype, rank, dims, &buffer->type));
    return set_entries(buffer, buffer->entries);
}

void ipu_remote_buffer_resize(ipu_remote_buffer *buffer, int64_t entries) {
    if (!buffer || !ipu_graph_begin_op(ipu_module_main(buffer->module), "remote buffer"))
        return;
    ipu_status *status = set_entries(buffer, entries);
    if (status)
        ipu_module_fail(buffer->module, status);
}

ipu_remote_buffer *ipu_module_add_remote_buffer(ipu_module *module, const char *name, int64_t entries,
                                                ipu_dtype dtype, int rank, const int64_t *dims) {
    if (!ipu_graph_begin_op(ipu_module_main(module), "remote buffer"))
        return NULL;
    ipu_remote_buffer *buffer = IPU_NEW(&module->arena, ipu_remote_buffer, 1);
    if (!buffer)
        return NULL;
    *buffer = (ipu_remote_buffer){.module = module,
                                  .name = ipu_arena_string(&module->arena, name),
                                  .index = module->remote_buffers.count,
                                  .entries = entries};
    ipu_status *status = describe(buffer, dtype, rank, dims);
    if (status)
        return ipu_module_fail(module, status);
    return IPU_PUSH(&module->arena, module->remote_buffers, buffer) ? buffer : NULL;
}

ipu_value *ipu_remote_load(ipu_graph *graph, ipu_remote_buffer *buffer, ipu_value *index) {
    if (!ipu_graph_begin_op(graph, "remote_load"))
        return NULL;
    ipu_payload payload = {.remote_buffer = buffer};
    return ipu_node_result(
        ipu_emit_node(graph, &ipu_op_remote_load, IPU_INPUTS(index), IPU_NO_ATTRS, &payload));
}

void ipu_remote_store(ipu_graph *graph, ipu_remote_buffer *buffer, ipu_value *index, ipu_value *value) {
    ipu_payload payload = {.remote_buffer = buffer};
    if (ipu_graph_begin_op(graph, "remote_store"))
        ipu_emit_node(graph, &ipu_op_remote_store, IPU_INPUTS(index, value), IPU_NO_ATTRS, &payload);
}
