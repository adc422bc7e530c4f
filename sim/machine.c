/* Making a machine, and reaching into it between runs. */
#include "base/arithmetic.h"
#include "base/cancel.h"
#include "sim/machine_state.h"

#include <stdlib.h>

static ipu_status *load(ipu_machine *machine, int threads) {
    const ipu_program *program = machine->program;
    machine->bindings = IPU_NEW(&machine->arena, ipu_binding, program->streams.count);
    machine->clocks = IPU_NEW(&machine->arena, ipu_clock, program->ipus * program->replicas);
    machine->tallies = IPU_NEW(&machine->arena, ipu_tally *, program->steps.count);
    for (size_t i = 0; machine->tallies && i < program->steps.count; i++)
        if (program->steps.items[i]->kind == IPU_STEP_BRANCH)
            machine->tallies[i] = IPU_NEW(&machine->arena, ipu_tally, program->ipus * program->replicas);
    if (machine->arena.failed)
        return ipu_no_memory();
    IPU_TRY(ipu_machine_check(program, machine->strict));
    IPU_TRY(ipu_pool_make(threads, &machine->pool));
    IPU_TRY(ipu_machine_plan(machine));
    return ipu_machine_map_memory(machine);
}

ipu_status *ipu_machine_make(const ipu_program *program, ipu_machine_config config,
                             ipu_machine **out_machine) {
    *out_machine = NULL;
    ipu_machine *machine = calloc(1, sizeof *machine);
    if (!machine)
        return ipu_no_memory();
    machine->program = program;
    machine->strict = config.strict;
    machine->instance = config.instance;
    machine->share = ipu_share_of(config.instance, program->replicas);
    ipu_status *status = load(machine, config.threads);
    if (status)
        ipu_machine_destroy(machine);
    else
        *out_machine = machine;
    return status;
}

void ipu_machine_destroy(ipu_machine *machine) {
    if (!machine)
        return;
    for (size_t i = 0; machine->bindings && i < machine->program->streams.count; i++)
        ipu_pages_unmap(&machine->bindings[i].staging);
    ipu_machine_unmap_memory(machine);
    ipu_pages_unmap(&machine->workspace_pages);
    ipu_pool_destroy(machine->pool);
    ipu_arena_release(&machine->arena);
    free(machine);
}

static bool upload(ipu_machine *machine, int replica, const ipu_route *route, const void *data,
                   bool may_cancel) {
    if (!ipu_share_has(machine->share, replica))
        return true;
    char *host = (char *)data; /* a pull only reads it */
    char **slots = ipu_machine_slots(machine, replica, route->dest);
    for (int64_t r = 0; r < route->receiver_count; r++) {
        if (may_cancel && ipu_should_cancel())
            return false;
        ipu_route_pull(route, r, &host, slots[ipu_route_dest_slot(route, r)]);
    }
    return true;
}

void ipu_machine_upload(ipu_machine *machine, int replica, const ipu_route *route, const void *data) {
    upload(machine, replica, route, data, false);
}

bool ipu_machine_initialise(ipu_machine *machine, int replica, const ipu_route *route, const void *data) {
    return upload(machine, replica, route, data, true);
}

void ipu_machine_download(ipu_machine *machine, int replica, const ipu_route *route, void *out_data) {
    char *host = out_data;
    char **slots = ipu_machine_slots(machine, replica, route->dest);
    for (int64_t r = 0; r < route->receiver_count; r++)
        ipu_route_push(route, r, &host, slots[ipu_route_dest_slot(route, r)]);
}

int64_t ipu_machine_stream_items(const ipu_machine *machine, size_t stream) {
    int64_t items = 0;
    for (int i = 0; i < machine->share.count; i++)
        items = ipu_max64(items, machine->replicas[machine->share.first + i].stream_cursors[stream]);
    return items;
}

ipu_tally *const *ipu_machine_tallies(const ipu_machine *machine) {
    return machine->tallies;
}

const ipu_clock *ipu_machine_clocks(const ipu_machine *machine) {
    return machine->clocks;
}
