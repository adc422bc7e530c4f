/* The devices `sim` and `cpu`: the compiler and the machine, for a modelled target or for the host. */
#include "base/arithmetic.h"
#include "engine/device/device.h"
#include "engine/device/host_memory.h"
#include "engine/passes/compile.h"
#include "engine/profile/profile.h"

#include <stdlib.h>
#include <string.h>

struct ipu_loaded {
    ipu_executable *executable;
    ipu_machine *machine;
    ipu_port *ports;
    ipu_costs costs; /* with clocks once a run has finished */
};

static bool is_modelled(const ipu_options *options) {
    return options->device == &ipu_device_sim;
}

static ipu_status *compile(const ipu_module *module, const ipu_options *options, bool estimate_only,
                           ipu_executable **out_executable) {
    ipu_compile_options settings = options->compile;
    settings.estimate_only = estimate_only;
    if (!is_modelled(options))
        settings.target = ipu_target_host();
    return ipu_compile(module, &settings, out_executable);
}

static ipu_costs costs_without_cycles(const ipu_executable *executable, const ipu_options *options) {
    return (ipu_costs){.device = options->device->name,
                       .executable = executable,
                       .iterations = options->compile.iterations,
                       .is_modelled = is_modelled(options)};
}

static ipu_status *estimate_cycles(ipu_costs costs, ipu_profile **out_profile) {
    const ipu_program *program = costs.executable->program;
    ipu_clock *clocks = calloc((size_t)program->ipus, sizeof *clocks);
    if (!clocks)
        return ipu_no_memory();
    costs.clocks = clocks;
    ipu_status *status = ipu_program_estimate(program, clocks, &costs.is_bound);
    if (!status)
        status = ipu_profile_make(&costs, out_profile);
    free(clocks);
    return status;
}

static ipu_status *estimate(const ipu_module *module, const ipu_options *options, ipu_profile **out_profile) {
    ipu_executable *executable = NULL;
    IPU_TRY(compile(module, options, true, &executable));
    ipu_costs costs = costs_without_cycles(executable, options);
    ipu_status *status =
        costs.is_modelled ? estimate_cycles(costs, out_profile) : ipu_profile_make(&costs, out_profile);
    ipu_executable_destroy(executable);
    return status;
}

/* Streaming memory is left out: only the entries that a program writes take room. */
static double host_bytes_needed(const ipu_executable *executable) {
    const ipu_program *program = executable->program;
    double bytes = 0;
    for (int ipu = 0; ipu < program->ipus; ipu++)
        bytes += (double)(executable->memory[ipu].total_bytes - executable->memory[ipu].code_bytes);
    for (size_t i = 0; i < program->streams.count; i++)
        if (program->streams.items[i].to_host)
            bytes += (double)program->streams.items[i].items * (double)program->streams.items[i].item_bytes;
    return bytes * program->replicas;
}

/* A stream of no elements has no transfers, so the program knows nothing of its items. */
static bool has_transfers(const ipu_program *program, size_t stream) {
    return program->streams.items[stream].items > 0;
}

static ipu_status *prepare(ipu_loaded *loaded, const ipu_module *module, const ipu_options *options) {
    IPU_TRY(compile(module, options, false, &loaded->executable));
    ipu_executable *executable = loaded->executable;
    const ipu_program *program = executable->program;
    if (is_modelled(options) && !options->allow_oom)
        IPU_TRY(ipu_executable_check_fits(executable));
    IPU_TRY(ipu_check_host_memory(host_bytes_needed(executable)));
    for (size_t i = 0; i < executable->streams.count; i++) {
        loaded->ports[i].dtype = executable->streams.items[i].type.dtype;
        if (has_transfers(program, i))
            loaded->ports[i].run_items =
                ipu_count_product(program->streams.items[i].items, program->replicas);
    }
    loaded->costs = costs_without_cycles(executable, options);
    loaded->costs.replica_stride = program->ipus;
    return ipu_executable_load(executable, options->machine, &loaded->machine);
}

static void unload(ipu_loaded *loaded) {
    ipu_machine_destroy(loaded->machine);
    ipu_executable_destroy(loaded->executable);
    free(loaded);
}

static ipu_status *load(const ipu_module *module, const ipu_options *options, ipu_port *ports,
                        ipu_loaded **out_loaded) {
    ipu_loaded *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return ipu_no_memory();
    loaded->ports = ports;
    ipu_status *status = prepare(loaded, module, options);
    if (status)
        unload(loaded);
    else
        *out_loaded = loaded;
    return status;
}

static ipu_status *run(ipu_loaded *loaded, ipu_progress_fn progress, void *context) {
    const ipu_program *program = loaded->executable->program;
    loaded->costs.clocks = NULL;
    for (size_t i = 0; i < program->streams.count; i++)
        ipu_machine_bind_stream(loaded->machine, i, loaded->ports[i].data, loaded->ports[i].items);
    IPU_TRY(ipu_machine_execute(loaded->machine, progress, context));
    for (size_t i = 0; i < program->streams.count; i++)
        loaded->ports[i].moved_items = has_transfers(program, i)
                                           ? ipu_machine_stream_items(loaded->machine, i) * program->replicas
                                           : loaded->ports[i].run_items;
    if (loaded->costs.is_modelled)
        loaded->costs.clocks = ipu_machine_clocks(loaded->machine);
    return NULL;
}

/* NULL unless `name` is a variable. */
static const ipu_route *variable_route(const ipu_executable *executable, const char *name) {
    for (size_t i = 0; i < executable->residents.count; i++) {
        const ipu_resident *resident = &executable->residents.items[i];
        if (resident->variable_name && strcmp(resident->variable_name, name) == 0)
            return resident->route;
    }
    return NULL;
}

/* NULL unless `name` is a remote buffer. */
static char *remote_memory(ipu_loaded *loaded, const char *name, int replica) {
    const ipu_program *program = loaded->executable->program;
    for (size_t i = 0; i < program->remote_buffers.count; i++)
        if (strcmp(program->remote_buffers.items[i].name, name) == 0)
            return ipu_machine_remote_memory(loaded->machine, replica, i);
    return NULL;
}

static ipu_status *lost(const ipu_state *state) {
    return ipu_error(IPU_INTERNAL, "the compiled program has lost '%s'", state->name);
}

static ipu_status *write_state(ipu_loaded *loaded, const ipu_state *state, const void *data) {
    const ipu_route *route = variable_route(loaded->executable, state->name);
    for (int replica = 0; replica < loaded->executable->program->replicas; replica++) {
        char *remote = remote_memory(loaded, state->name, replica);
        if (route)
            ipu_machine_upload(loaded->machine, replica, route, data);
        else if (remote)
            memcpy(remote, data, (size_t)state->size_bytes);
        else
            return lost(state);
    }
    return NULL;
}

static ipu_status *read_state(ipu_loaded *loaded, const ipu_state *state, int replica, void *out_data) {
    const ipu_route *route = variable_route(loaded->executable, state->name);
    const char *remote = remote_memory(loaded, state->name, replica);
    if (route)
        ipu_machine_download(loaded->machine, replica, route, out_data);
    else if (remote)
        memcpy(out_data, remote, (size_t)state->size_bytes);
    else
        return lost(state);
    return NULL;
}

static ipu_status *profile(const ipu_loaded *loaded, ipu_profile **out_profile) {
    return ipu_profile_make(&loaded->costs, out_profile);
}

#define FUNCTIONS                                                                                            \
    .estimate = estimate, .load = load, .unload = unload, .run = run, .write = write_state,                  \
    .read = read_state, .profile = profile

const ipu_device ipu_device_sim = {
    .name = "sim", .description = "simulated IPUs: results, cycles and tile memory", FUNCTIONS};
const ipu_device ipu_device_cpu = {
    .name = "cpu", .description = "the same kernels without tile limits: results only, sooner", FUNCTIONS};
