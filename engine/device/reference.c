#include "engine/device/reference.h"

#include "base/arithmetic.h"
#include "base/host_memory.h"
#include "engine/passes/compile.h"

#include <stdlib.h>
#include <string.h>

/* The items that a callback gave to the program, since it can be asked only once. */
typedef struct ipu_recording {
    const ipu_port *port;
    char *items;
    int64_t item_bytes, *counts; /* for each replica */
    int replicas;
} ipu_recording;

ipu_status *ipu_reference_load(const ipu_module *module, ipu_compile_options settings,
                               ipu_machine_config config, ipu_reference *out_reference) {
    *out_reference = (ipu_reference){0};
    settings.is_reference = settings.shares_io_tiles = true;
    settings.target = ipu_target_host();
    settings.ipus = 0;
    settings.pipelined = settings.half_partials = settings.stochastic_rounding = false;
    settings.nan_on_overflow = settings.float_exceptions = settings.check_numerics = false;
    IPU_TRY(ipu_compile(module, &settings, &out_reference->executable));
    ipu_program *program = out_reference->executable->program;
    const ipu_share share = out_reference->share = ipu_share_of(config.instance, program->replicas);
    double bytes = 0;
    for (int ipu = 0; ipu < program->ipus; ipu++)
        bytes += (double)out_reference->executable->memory[ipu].total_bytes * share.count;
    IPU_TRY(ipu_check_host_memory(bytes));
    ipu_recording *recordings = IPU_NEW(&program->arena, ipu_recording, program->streams.count);
    for (size_t i = 0; recordings && i < program->streams.count; i++)
        recordings[i] = (ipu_recording){.item_bytes = program->streams.items[i].item_bytes,
                                        .counts = IPU_NEW(&program->arena, int64_t, share.count),
                                        .replicas = share.count};
    out_reference->recordings = recordings;
    if (program->arena.failed)
        return ipu_no_memory();
    return ipu_executable_load(out_reference->executable, config, &out_reference->machine);
}

void ipu_reference_release(ipu_reference *reference) {
    for (size_t i = 0; reference->recordings && i < reference->executable->program->streams.count; i++)
        free(reference->recordings[i].items);
    ipu_replay_clear(&reference->replay);
    ipu_machine_destroy(reference->machine);
    ipu_executable_destroy(reference->executable);
}

static ipu_status *copy_variables(const ipu_reference *reference, const ipu_executable *executable,
                                  ipu_machine *machine, ipu_arena *scratch) {
    ipu_map by_name = {0};
    int64_t most_bytes = 0;
    for (size_t i = 0; i < executable->residents.count; i++) {
        ipu_resident *own = &executable->residents.items[i];
        if (own->variable_name && own->route) {
            ipu_map_put(scratch, &by_name, own->variable_name, strlen(own->variable_name), own);
            most_bytes = ipu_max64(most_bytes, ipu_type_bytes(&own->type));
        }
    }
    char *data = IPU_NEW(scratch, char, most_bytes);
    if (scratch->failed)
        return ipu_no_memory();
    for (size_t i = 0; i < reference->executable->residents.count; i++) {
        const ipu_resident *twin = &reference->executable->residents.items[i];
        const char *name = twin->variable_name;
        const ipu_resident *own = name ? ipu_map_get(&by_name, name, strlen(name)) : NULL;
        for (int replica = reference->share.first; own && ipu_share_has(reference->share, replica);
             replica++) {
            ipu_machine_download(machine, replica, own->route, data);
            ipu_machine_upload(reference->machine, replica, twin->route, data);
        }
    }
    return NULL;
}

/* A buffer that is only read needs no copy. */
static ipu_status *copy_remote_buffer(const ipu_reference *reference, const ipu_machine *machine,
                                      size_t index) {
    const ipu_program *program = reference->executable->program;
    const ipu_channel *buffer = &program->remote_buffers.items[index];
    for (int replica = reference->share.first; buffer->item_bytes && ipu_share_has(reference->share, replica);
         replica++) {
        for (int64_t entry = 0; entry < buffer->items; entry++) {
            char *data = ipu_machine_remote_entry(machine, replica, index, entry);
            if (ipu_machine_stores_to(machine, index))
                memcpy(ipu_machine_remote_entry(reference->machine, replica, index, entry), data,
                       (size_t)buffer->item_bytes);
            else
                IPU_TRY(ipu_machine_attach_remote(reference->machine, replica, index, entry, data));
        }
    }
    return NULL;
}

static bool record_item(void *context, int replica, void *item) {
    ipu_recording *r = context;
    if (!r->port->callback(r->port->context, replica, item))
        return false;
    const int64_t place = r->counts[replica]++ * r->replicas + replica;
    if (place < r->port->run_items)
        memcpy(r->items + place * r->item_bytes, item, (size_t)r->item_bytes);
    return true;
}

static ipu_status *start_recording(ipu_recording *r, const ipu_port *port) {
    r->port = port;
    memset(r->counts, 0, (size_t)r->replicas * sizeof *r->counts);
    if (r->items)
        return NULL;
    IPU_TRY(ipu_check_host_memory((double)port->run_items * (double)r->item_bytes));
    r->items = calloc((size_t)ipu_max64(port->run_items, 1), (size_t)ipu_max64(r->item_bytes, 1));
    return r->items ? NULL : ipu_no_memory();
}

ipu_status *ipu_reference_follow(ipu_reference *reference, const ipu_executable *executable,
                                 ipu_machine *machine, const ipu_port *ports) {
    ipu_replay_clear(&reference->replay);
    ipu_machine_set_host_runner(machine, ipu_replay_record, &reference->replay);
    ipu_machine_set_host_runner(reference->machine, ipu_replay_repeat, &reference->replay);
    for (size_t i = 0; i < executable->program->streams.count; i++) {
        if (ports[i].stream.to_host || !ports[i].callback)
            continue;
        IPU_TRY(start_recording(&reference->recordings[i], &ports[i]));
        IPU_TRY(ipu_machine_bind_callback(machine, i, record_item, &reference->recordings[i]));
    }
    for (size_t i = 0; i < executable->program->remote_buffers.count; i++)
        IPU_TRY(copy_remote_buffer(reference, machine, i));
    ipu_arena scratch = {0};
    ipu_status *status = copy_variables(reference, executable, machine, &scratch);
    ipu_arena_release(&scratch);
    return status;
}

static bool discard_item(void *context, int replica, void *item) {
    (void)context, (void)replica, (void)item;
    return true;
}

ipu_status *ipu_reference_run(ipu_reference *reference, const ipu_port *ports, ipu_progress_fn progress,
                              void *context) {
    for (size_t i = 0; i < reference->executable->program->streams.count; i++) {
        const ipu_port *port = &ports[i];
        if (port->stream.to_host)
            IPU_TRY(ipu_machine_bind_callback(reference->machine, i, discard_item, NULL));
        else if (port->callback)
            ipu_machine_bind_stream(reference->machine, i, reference->recordings[i].items, port->run_items);
        else if (port->is_borrowed)
            IPU_TRY(ipu_machine_bind_ring(reference->machine, i, port->data, port->items));
        else
            ipu_machine_bind_stream(reference->machine, i, port->data, port->items);
    }
    return ipu_machine_execute(reference->machine, progress, context);
}
