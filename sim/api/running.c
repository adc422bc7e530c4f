/* Loading a program, feeding it, running it and reading what it cost. */
#include "sim/api/handles.h"
#include "sim/machine.h"

#include <inttypes.h>
#include <stdlib.h>

struct ipu_sim_machine {
    const ipu_sim_program *program;
    ipu_machine *loaded;
};

static ipu_status *finish(ipu_sim_program *program) {
    if (program->depth)
        return ipu_error(IPU_INVALID, "a %s has no ipu_sim_end", program->scopes[program->depth].step->name);
    program->is_finished = true;
    IPU_TRY(ipu_program_finish(program->built));
    return ipu_sim_allocate(program->built);
}

ipu_status *ipu_sim_machine_create(ipu_sim_program *program, int threads, ipu_sim_mode mode,
                                   ipu_sim_machine **out_machine) {
    if (!out_machine)
        return ipu_error(IPU_INVALID, "out_machine is NULL");
    *out_machine = NULL;
    if (mode != IPU_SIM_FAST && mode != IPU_SIM_STRICT)
        return ipu_error(IPU_INVALID, "mode %d is outside ipu_sim_mode", (int)mode);
    if (!program)
        return ipu_error(IPU_INVALID, "the program is NULL");
    if (!program->error && !program->is_finished)
        ipu_sim_record(program, finish(program));
    IPU_TRY(ipu_status_copy(program->error));
    ipu_machine *loaded;
    IPU_TRY(ipu_machine_make(
        program->built, (ipu_machine_config){.threads = threads, .strict = mode == IPU_SIM_STRICT}, &loaded));
    ipu_sim_machine *machine = malloc(sizeof *machine);
    if (!machine) {
        ipu_machine_destroy(loaded);
        return ipu_no_memory();
    }
    *machine = (ipu_sim_machine){program, loaded};
    *out_machine = machine;
    return NULL;
}

void ipu_sim_machine_destroy(ipu_sim_machine *machine) {
    if (machine)
        ipu_machine_destroy(machine->loaded);
    free(machine);
}

static ipu_status *copy_array(ipu_sim_machine *machine, const ipu_sim_tensor *tensor, const void *source,
                              void *dest, size_t size_bytes) {
    if (!machine || (!source && !dest))
        return ipu_error(IPU_INVALID, "the machine or the data is NULL");
    IPU_TRY(ipu_sim_program_check(machine->program)); /* such as a slice that could not be taken */
    IPU_TRY(ipu_sim_check_tensor(machine->program, tensor));
    if (size_bytes != (size_t)ipu_sim_tensor_bytes(tensor))
        return ipu_error(IPU_INVALID, "'%s' has %" PRId64 " bytes, not %zu", ipu_sim_tensor_name(tensor),
                         ipu_sim_tensor_bytes(tensor), size_bytes);
    ipu_arena scratch = {0};
    const ipu_route *route = ipu_route_host(&scratch, &tensor->placed);
    ipu_status *status = route ? NULL : ipu_no_memory();
    if (route && source)
        ipu_machine_upload(machine->loaded, 0, route, source);
    else if (route)
        ipu_machine_download(machine->loaded, 0, route, dest);
    ipu_arena_release(&scratch);
    return status;
}

ipu_status *ipu_sim_write(ipu_sim_machine *machine, const ipu_sim_tensor *tensor, const void *data,
                          size_t size_bytes) {
    return copy_array(machine, tensor, data, NULL, size_bytes);
}

ipu_status *ipu_sim_read(ipu_sim_machine *machine, const ipu_sim_tensor *tensor, void *out_data,
                         size_t size_bytes) {
    return copy_array(machine, tensor, NULL, out_data, size_bytes);
}

void *ipu_sim_remote_data(ipu_sim_machine *machine, const ipu_sim_remote_buffer *buffer) {
    if (!machine || !buffer || buffer->owner != machine->program)
        return NULL;
    return ipu_machine_remote_memory(machine->loaded, 0, buffer->index);
}

static size_t stream_index(const ipu_sim_machine *machine, const ipu_channel *stream) {
    return (size_t)(stream - machine->program->built->streams.items);
}

static ipu_status *bind_stream(ipu_sim_machine *machine, const char *name, bool to_host, void *data,
                               size_t size_bytes) {
    if (!machine || !name || !data)
        return ipu_error(IPU_INVALID, "the machine, the stream's name or the data is NULL");
    const ipu_channel *stream = ipu_sim_find_stream(machine->program, name);
    if (!stream || stream->to_host != to_host)
        return ipu_error(IPU_INVALID, "the program has no %s stream '%s'", to_host ? "output" : "input",
                         name);
    size_t item_bytes = (size_t)stream->item_bytes;
    if (size_bytes % item_bytes || size_bytes > INT64_MAX)
        return ipu_error(IPU_INVALID, "stream '%s' has items of %zu bytes, which cannot fill %zu", name,
                         item_bytes, size_bytes);
    ipu_machine_bind_stream(machine->loaded, stream_index(machine, stream), data,
                            (int64_t)(size_bytes / item_bytes));
    return NULL;
}

ipu_status *ipu_sim_bind_input(ipu_sim_machine *machine, const char *stream, const void *data,
                               size_t size_bytes) {
    return bind_stream(machine, stream, false, (void *)data, size_bytes); /* an input is only read */
}

ipu_status *ipu_sim_bind_output(ipu_sim_machine *machine, const char *stream, void *data, size_t size_bytes) {
    return bind_stream(machine, stream, true, data, size_bytes);
}

ipu_status *ipu_sim_run(ipu_sim_machine *machine, ipu_progress_fn progress, void *context) {
    if (!machine)
        return ipu_error(IPU_INVALID, "the machine is NULL");
    IPU_TRY(ipu_sim_program_check(machine->program)); /* such as a step added too late to run */
    return ipu_machine_execute(machine->loaded, progress, context);
}

int64_t ipu_sim_cycles(const ipu_sim_machine *machine, int ipu, ipu_sim_activity activity) {
    if (!machine || ipu < 0 || ipu >= machine->program->built->ipus || (unsigned)activity > IPU_SIM_REMOTE)
        return -1;
    const ipu_clock *clock = &ipu_machine_clocks(machine->loaded)[ipu];
    const int64_t cycles[] = {[IPU_SIM_TOTAL] = ipu_clock_total(clock),
                              [IPU_SIM_COMPUTE] = clock->compute,
                              [IPU_SIM_EXCHANGE] = clock->exchange,
                              [IPU_SIM_SYNC] = clock->sync,
                              [IPU_SIM_LINK] = clock->link,
                              [IPU_SIM_HOST] = clock->host,
                              [IPU_SIM_REMOTE] = clock->remote};
    return cycles[activity];
}

int64_t ipu_sim_stream_items(const ipu_sim_machine *machine, const char *stream) {
    const ipu_channel *found = machine ? ipu_sim_find_stream(machine->program, stream) : NULL;
    return found ? ipu_machine_stream_items(machine->loaded, stream_index(machine, found)) : -1;
}

int64_t ipu_sim_tile_bytes(const ipu_sim_machine *machine, int ipu, int tile) {
    const ipu_program *built = machine ? machine->program->built : NULL;
    if (!built || ipu < 0 || ipu >= built->ipus || tile < 0 || tile >= built->target.tiles)
        return -1;
    int64_t index = ipu * built->target.tiles + tile;
    return built->arena_bytes[index] + built->code_bytes[index];
}
