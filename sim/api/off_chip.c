/* Host streams and remote buffers. */
#include "sim/api/handles.h"

#include <inttypes.h>
#include <string.h>

static ipu_status *add_transfer(ipu_sim_program *program, ipu_transfer transfer, const ipu_channel *channel,
                                const ipu_sim_tensor *tensor) {
    const char *name = ipu_sim_tensor_name(tensor);
    if (channel->item_bytes != ipu_sim_tensor_bytes(tensor))
        return ipu_error(IPU_INVALID, "it moves %" PRId64 " bytes at a time, but '%s' has %" PRId64,
                         channel->item_bytes, name, ipu_sim_tensor_bytes(tensor));
    IPU_TRY(ipu_sim_check_reaches_all(program));
    ipu_arena *arena = &program->built->arena;
    transfer.name = ipu_transfer_is_store(&transfer)
                        ? ipu_arena_format(arena, "store of %s to %s", name, channel->name)
                        : ipu_arena_format(arena, "load of %s from %s", name, channel->name);
    transfer.route = ipu_route_host(arena, &tensor->placed);
    return ipu_program_add_transfer(program->built, ipu_sim_next_sequence(program), transfer)
               ? NULL
               : ipu_no_memory();
}

ipu_channel *ipu_sim_find_stream(const ipu_sim_program *program, const char *name) {
    for (size_t i = 0; name && i < program->built->streams.count; i++)
        if (strcmp(program->built->streams.items[i].name, name) == 0)
            return &program->built->streams.items[i];
    return NULL;
}

static ipu_status *add_host_transfer(ipu_sim_program *program, ipu_transfer_kind kind, const char *name,
                                     const ipu_sim_tensor *tensor) {
    if (!name)
        return ipu_error(IPU_INVALID, "its name is NULL");
    IPU_TRY(ipu_sim_check_tensor(program, tensor));
    ipu_program *built = program->built;
    bool to_host = kind == IPU_TRANSFER_HOST_STORE;
    const ipu_channel *stream = ipu_sim_find_stream(program, name);
    if (!stream) {
        ipu_channel added = {ipu_arena_string(&built->arena, name), ipu_sim_tensor_bytes(tensor), to_host, 0};
        if (!added.name || !IPU_PUSH(&built->arena, built->streams, added))
            return ipu_no_memory();
        stream = &built->streams.items[built->streams.count - 1];
    }
    if (stream->to_host != to_host)
        return ipu_error(IPU_INVALID, "it cannot be both an input and an output");
    ipu_transfer transfer = {.kind = kind, .channel = (size_t)(stream - built->streams.items)};
    return add_transfer(program, transfer, stream, tensor);
}

static void host_transfer(ipu_sim_program *program, ipu_transfer_kind kind, const char *name,
                          const ipu_sim_tensor *tensor) {
    if (ipu_sim_is_open(program))
        ipu_sim_record(program, ipu_annotate(add_host_transfer(program, kind, name, tensor), "stream '%s'",
                                             name ? name : ""));
}

void ipu_sim_host_load(ipu_sim_program *program, const char *stream, const ipu_sim_tensor *dest) {
    host_transfer(program, IPU_TRANSFER_HOST_LOAD, stream, dest);
}

void ipu_sim_host_store(ipu_sim_program *program, const char *stream, const ipu_sim_tensor *source) {
    host_transfer(program, IPU_TRANSFER_HOST_STORE, stream, source);
}

static ipu_status *add_remote_channel(ipu_program *built, const char *name, int64_t entries,
                                      int64_t entry_bytes) {
    if (!name)
        return ipu_error(IPU_INVALID, "a remote buffer's name is NULL");
    if (entries < 1 || entry_bytes < 1)
        return ipu_error(IPU_INVALID,
                         "remote buffer '%s' cannot have %" PRId64 " entries of %" PRId64 " bytes", name,
                         entries, entry_bytes);
    ipu_channel channel = {
        .name = ipu_arena_string(&built->arena, name), .item_bytes = entry_bytes, .items = entries};
    return IPU_PUSH(&built->arena, built->remote_buffers, channel) ? NULL : ipu_no_memory();
}

ipu_sim_remote_buffer *ipu_sim_add_remote_buffer(ipu_sim_program *program, const char *name, int64_t entries,
                                                 int64_t entry_bytes) {
    if (!ipu_sim_is_open(program))
        return NULL;
    ipu_sim_remote_buffer buffer = {program, program->built->remote_buffers.count};
    ipu_sim_remote_buffer *kept = ipu_arena_copy(&program->built->arena, &buffer, 1, sizeof buffer);
    return ipu_sim_record(program, add_remote_channel(program->built, name, entries, entry_bytes)) ? kept
                                                                                                   : NULL;
}

static ipu_status *check_remote_tensors(const ipu_sim_program *program, const ipu_sim_tensor *index,
                                        const ipu_sim_tensor *tensor) {
    IPU_TRY(ipu_sim_check_tensor(program, index));
    IPU_TRY(ipu_sim_check_tensor(program, tensor));
    ipu_dtype dtype = index->placed.dtype;
    if ((dtype != IPU_INT32 && dtype != IPU_UINT32) || ipu_layout_elems(&index->placed.layout) != 1)
        return ipu_error(IPU_INVALID, "index '%s' must be one int32 or uint32", ipu_sim_tensor_name(index));
    if (ipu_sim_tensor_ipu(index) != ipu_sim_tensor_ipu(tensor))
        return ipu_error(IPU_INVALID, "index '%s' must be on the same IPU as '%s'",
                         ipu_sim_tensor_name(index), ipu_sim_tensor_name(tensor));
    return NULL;
}

static ipu_status *add_remote_transfer(ipu_sim_program *program, ipu_transfer_kind kind,
                                       const ipu_sim_remote_buffer *buffer, const ipu_sim_tensor *index,
                                       const ipu_sim_tensor *tensor) {
    if (!buffer || buffer->owner != program)
        return ipu_error(IPU_INVALID, "the remote buffer is NULL, or belongs to another program");
    const ipu_channel *channel = &program->built->remote_buffers.items[buffer->index];
    ipu_status *status = check_remote_tensors(program, index, tensor);
    if (!status) {
        ipu_transfer transfer = {.kind = kind, .channel = buffer->index, .entry = &index->placed};
        status = add_transfer(program, transfer, channel, tensor);
    }
    return ipu_annotate(status, "remote buffer '%s'", channel->name);
}

void ipu_sim_remote_load(ipu_sim_program *program, const ipu_sim_remote_buffer *buffer,
                         const ipu_sim_tensor *index, const ipu_sim_tensor *dest) {
    if (ipu_sim_is_open(program))
        ipu_sim_record(program, add_remote_transfer(program, IPU_TRANSFER_REMOTE_LOAD, buffer, index, dest));
}

void ipu_sim_remote_store(ipu_sim_program *program, const ipu_sim_remote_buffer *buffer,
                          const ipu_sim_tensor *index, const ipu_sim_tensor *source) {
    if (ipu_sim_is_open(program))
        ipu_sim_record(program,
                       add_remote_transfer(program, IPU_TRANSFER_REMOTE_STORE, buffer, index, source));
}
