/* Connecting streams and remote buffers to the caller's memory. */
#include "sim/machine_state.h"

#include <inttypes.h>

char *ipu_machine_remote_memory(ipu_machine *machine, int replica, size_t remote_buffer) {
    return machine->replicas[replica].remote[remote_buffer].bytes;
}

static char **attached_entries(const ipu_machine *machine, int replica, size_t remote_buffer) {
    return (char **)(void *)machine->replicas[replica].attached[remote_buffer].bytes;
}

char *ipu_machine_remote_entry(const ipu_machine *machine, int replica, size_t remote_buffer, int64_t entry) {
    char **attached = attached_entries(machine, replica, remote_buffer);
    if (attached && attached[entry])
        return attached[entry];
    return machine->replicas[replica].remote[remote_buffer].bytes +
           entry * machine->program->remote_buffers.items[remote_buffer].item_bytes;
}

ipu_status *ipu_check_remote_index(const ipu_program *program, size_t remote_buffer, int64_t entry) {
    const ipu_channel *buffer = &program->remote_buffers.items[remote_buffer];
    if (entry >= 0 && entry < buffer->items)
        return NULL;
    return ipu_error(IPU_INVALID,
                     "index %" PRId64
                     " is out of range for remote buffer '%s', whose entries are 0 to %" PRId64,
                     entry, buffer->name, buffer->items - 1);
}

ipu_status *ipu_machine_attach_remote(ipu_machine *machine, int replica, size_t remote_buffer, int64_t entry,
                                      void *data) {
    IPU_TRY(ipu_check_remote_index(machine->program, remote_buffer, entry));
    ipu_pages *table = &machine->replicas[replica].attached[remote_buffer];
    size_t table_bytes;
    if (!table->bytes && (__builtin_mul_overflow(machine->program->remote_buffers.items[remote_buffer].items,
                                                 sizeof(char *), &table_bytes) ||
                          !ipu_pages_map(table, table_bytes, false)))
        return ipu_no_memory();
    attached_entries(machine, replica, remote_buffer)[entry] = data;
    return NULL;
}

bool ipu_machine_stores_to(const ipu_machine *machine, size_t remote_buffer) {
    return machine->program->remote_buffers.items[remote_buffer].to_host;
}

static void bind_array(ipu_binding *binding, void *data, int64_t items, bool wraps) {
    *binding = (ipu_binding){.data = data, .items = items, .wraps = wraps, .staging = binding->staging};
}

void ipu_machine_bind_stream(ipu_machine *machine, size_t stream, void *data, int64_t items) {
    bool is_reused = items == 1 && !machine->program->streams.items[stream].to_host;
    bind_array(&machine->bindings[stream], data, items, is_reused);
}

void ipu_machine_time_stream(ipu_machine *machine, size_t stream, double *seconds, int64_t items) {
    machine->bindings[stream].seconds = seconds;
    machine->bindings[stream].timed_items = items;
}

ipu_status *ipu_machine_bind_ring(ipu_machine *machine, size_t stream, void *data, int64_t items) {
    const ipu_channel *channel = &machine->program->streams.items[stream];
    const int replicas = machine->share.count;
    if (items < 1)
        return ipu_error(IPU_INVALID, "stream '%s' needs at least one item", channel->name);
    if (channel->to_host && items % replicas != 0)
        return ipu_error(IPU_INVALID, "stream '%s' cannot share %" PRId64 " items equally among %d replicas",
                         channel->name, items, replicas);
    bind_array(&machine->bindings[stream], data, items, true);
    return NULL;
}

ipu_status *ipu_machine_bind_callback(ipu_machine *machine, size_t stream, ipu_machine_callback callback,
                                      void *context) {
    ipu_binding *binding = &machine->bindings[stream];
    size_t bytes;
    if (!binding->staging.bytes && (__builtin_mul_overflow(machine->program->streams.items[stream].item_bytes,
                                                           machine->share.count, &bytes) ||
                                    !ipu_pages_map(&binding->staging, bytes, false)))
        return ipu_no_memory();
    *binding = (ipu_binding){.callback = callback, .context = context, .staging = binding->staging};
    return NULL;
}

void ipu_machine_count_from(ipu_machine *machine, uint64_t executions) {
    for (int i = 0; i < machine->share.count; i++)
        for (size_t step = 0; step < machine->program->steps.count; step++)
            machine->replicas[machine->share.first + i].executions[step] = executions;
}
