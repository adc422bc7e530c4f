/* The devices `sim` and `cpu`: the compiler and the machine, for a modelled target or for the host. */
#include "base/arithmetic.h"
#include "base/host_memory.h"
#include "engine/device/checks.h"
#include "engine/device/device.h"
#include "engine/passes/compile.h"
#include "engine/profile/profile.h"

#include <stdlib.h>
#include <string.h>

struct ipu_loaded {
    ipu_executable *executable;
    ipu_machine *machine;
    ipu_share share;
    ipu_port *ports;
    ipu_checks checks;
    ipu_arena arena;
    ipu_map residents, remote_buffers; /* by name */
    ipu_costs costs;                   /* with clocks once a run has finished */
};

static bool is_modelled(const ipu_options *options) {
    return options->device == &ipu_device_sim;
}

static ipu_status *compile(const ipu_module *module, const ipu_options *options, bool estimate_only,
                           ipu_executable **out_executable) {
    ipu_compile_options settings = options->compile;
    settings.estimate_only = estimate_only;
    settings.target.tiles = ipu_options_tiles(options);
    if (options->link_domain_ipus)
        settings.target.link_domain_ipus = options->link_domain_ipus;
    settings.shares_io_tiles = !is_modelled(options);
    if (!is_modelled(options))
        settings.target = ipu_target_host();
    return ipu_compile(module, &settings, out_executable);
}

static ipu_costs costs_without_cycles(const ipu_executable *executable, const ipu_options *options) {
    return (ipu_costs){.device = options->device->name,
                       .executable = executable,
                       .iterations = options->compile.iterations,
                       .is_modelled = is_modelled(options),
                       .unmodelled = options->unmodelled.items,
                       .unmodelled_count = options->unmodelled.count};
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
    costs.details = options->profile_folder ? &(ipu_details){0} : NULL;
    ipu_status *status =
        costs.is_modelled ? estimate_cycles(costs, out_profile) : ipu_profile_make(&costs, out_profile);
    ipu_executable_destroy(executable);
    return status;
}

/* Streaming memory is left out: only the entries that a program writes take room. */
static double host_bytes_needed(const ipu_executable *executable, int replicas) {
    const ipu_program *program = executable->program;
    double bytes = 0;
    for (int ipu = 0; ipu < program->ipus; ipu++)
        bytes += (double)(executable->memory[ipu].total_bytes - executable->memory[ipu].code_bytes);
    for (size_t i = 0; i < program->streams.count; i++)
        if (program->streams.items[i].to_host)
            bytes += (double)program->streams.items[i].items * (double)program->streams.items[i].item_bytes;
    return bytes * replicas;
}

/* A stream of no elements has no transfers, so the program knows nothing of its items. */
static bool has_transfers(const ipu_program *program, size_t stream) {
    return program->streams.items[stream].items > 0;
}

static void index_names(ipu_loaded *loaded) {
    ipu_executable *executable = loaded->executable;
    for (size_t i = 0; i < executable->residents.count; i++) {
        ipu_resident *resident = &executable->residents.items[i];
        if (resident->variable_name)
            (void)ipu_map_put(&loaded->arena, &loaded->residents, resident->variable_name,
                              strlen(resident->variable_name), resident);
    }
    for (size_t i = 0; i < executable->program->remote_buffers.count; i++) {
        ipu_channel *buffer = &executable->program->remote_buffers.items[i];
        (void)ipu_map_put(&loaded->arena, &loaded->remote_buffers, buffer->name, strlen(buffer->name),
                          buffer);
    }
}

static void keep_costs(ipu_loaded *loaded, const ipu_options *options) {
    loaded->costs = costs_without_cycles(loaded->executable, options);
    loaded->costs.replica_stride = loaded->executable->program->ipus;
    const char **settings = IPU_NEW(&loaded->arena, const char *, options->unmodelled.count);
    for (size_t i = 0; settings && i < options->unmodelled.count; i++)
        settings[i] = ipu_arena_string(&loaded->arena, options->unmodelled.items[i]);
    loaded->costs.unmodelled = settings;
}

/* Checks turn outlining off, which must not decide whether the program fits. */
static ipu_status *check_fits(const ipu_executable *executable, const ipu_module *module,
                              const ipu_options *options) {
    if (!ipu_has_checks(&options->compile) || !options->compile.outline)
        return ipu_executable_check_fits(executable);
    ipu_executable *outlined = NULL;
    IPU_TRY(compile(module, options, true, &outlined));
    ipu_status *status = ipu_executable_check_fits(outlined);
    ipu_executable_destroy(outlined);
    return status;
}

static ipu_status *prepare(ipu_loaded *loaded, const ipu_module *module, const ipu_options *options) {
    IPU_TRY(compile(module, options, false, &loaded->executable));
    ipu_executable *executable = loaded->executable;
    const ipu_program *program = executable->program;
    if (is_modelled(options) && !options->allow_oom)
        IPU_TRY(check_fits(executable, module, options));
    loaded->share = ipu_share_of(options->machine.instance, program->replicas);
    IPU_TRY(ipu_check_host_memory(host_bytes_needed(executable, loaded->share.count)));
    for (size_t i = 0; i < executable->streams.count; i++) {
        loaded->ports[i].dtype = executable->streams.items[i].type.dtype;
        if (has_transfers(program, i))
            loaded->ports[i].run_items =
                ipu_count_product(program->streams.items[i].items, loaded->share.count);
    }
    index_names(loaded);
    keep_costs(loaded, options);
    if (loaded->arena.failed)
        return ipu_no_memory();
    IPU_TRY(ipu_executable_load(executable, options->machine, &loaded->machine));
    return ipu_checks_start(&loaded->checks, module, options, executable, loaded->machine);
}

static void unload(ipu_loaded *loaded) {
    ipu_checks_release(&loaded->checks);
    ipu_machine_destroy(loaded->machine);
    ipu_executable_destroy(loaded->executable);
    ipu_arena_release(&loaded->arena);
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

static ipu_status *bind_port(ipu_machine *machine, size_t stream, const ipu_port *port) {
    if (port->callback)
        return ipu_machine_bind_callback(machine, stream, port->callback, port->context);
    if (port->is_borrowed)
        return ipu_machine_bind_ring(machine, stream, port->data, port->items);
    ipu_machine_bind_stream(machine, stream, port->data, port->items);
    return NULL;
}

static ipu_status *run(ipu_loaded *loaded, ipu_progress_fn progress, void *context) {
    const ipu_program *program = loaded->executable->program;
    loaded->costs.clocks = NULL;
    for (size_t i = 0; i < program->streams.count; i++) {
        const ipu_port *port = &loaded->ports[i];
        IPU_TRY(bind_port(loaded->machine, i, port));
        ipu_machine_time_stream(loaded->machine, i, port->seconds,
                                loaded->costs.is_modelled ? port->timed_items : 0);
    }
    IPU_TRY(ipu_checks_begin_run(&loaded->checks, loaded->ports));
    IPU_TRY(ipu_machine_execute(loaded->machine, progress, context));
    IPU_TRY(ipu_checks_end_run(&loaded->checks, loaded->ports, progress, context));
    for (size_t i = 0; i < program->streams.count; i++)
        loaded->ports[i].moved_items =
            has_transfers(program, i) ? ipu_machine_stream_items(loaded->machine, i) * loaded->share.count
                                      : loaded->ports[i].run_items;
    if (loaded->costs.is_modelled)
        loaded->costs.clocks = ipu_machine_clocks(loaded->machine);
    loaded->costs.tallies = ipu_machine_tallies(loaded->machine);
    return NULL;
}

/* Where the program keeps a state. */
typedef struct store {
    const ipu_route *route; /* of a variable; NULL for a remote buffer */
    size_t remote_buffer;
} store;

static ipu_status *find_store(const ipu_loaded *loaded, const ipu_state *state, store *out_store) {
    const ipu_resident *resident = ipu_map_get(&loaded->residents, state->name, strlen(state->name));
    const ipu_channel *buffer = ipu_map_get(&loaded->remote_buffers, state->name, strlen(state->name));
    *out_store = (store){.route = resident ? resident->route : NULL};
    if (buffer)
        out_store->remote_buffer = (size_t)(buffer - loaded->executable->program->remote_buffers.items);
    return buffer || out_store->route
               ? NULL
               : ipu_error(IPU_INTERNAL, "the compiled program has lost '%s'", state->name);
}

/* An entry that lies in the caller's memory is left untouched, so a mapped file is neither read nor dirtied.
 */
static void copy_entry(void *to, const void *from, const ipu_state *state) {
    if (to != from)
        memmove(to, from, (size_t)state->entry_bytes);
}

static ipu_status *write_place(ipu_loaded *loaded, ipu_place place, const void *data) {
    store s;
    IPU_TRY(find_store(loaded, place.state, &s));
    if (s.route)
        ipu_machine_upload(loaded->machine, place.replica, s.route, data);
    else
        copy_entry(ipu_machine_remote_entry(loaded->machine, place.replica, s.remote_buffer, place.entry),
                   data, place.state);
    return NULL;
}

static ipu_status *read_place(ipu_loaded *loaded, ipu_place place, void *out_data) {
    store s;
    IPU_TRY(find_store(loaded, place.state, &s));
    if (s.route)
        ipu_machine_download(loaded->machine, place.replica, s.route, out_data);
    else
        copy_entry(out_data,
                   ipu_machine_remote_entry(loaded->machine, place.replica, s.remote_buffer, place.entry),
                   place.state);
    return NULL;
}

static ipu_status *lend(ipu_loaded *loaded, ipu_place place, void *data, bool may_write) {
    store s;
    IPU_TRY(find_store(loaded, place.state, &s));
    bool is_usable = may_write || !ipu_machine_stores_to(loaded->machine, s.remote_buffer);
    return ipu_machine_attach_remote(loaded->machine, place.replica, s.remote_buffer, place.entry,
                                     is_usable ? data : NULL);
}

static int64_t cycles(const ipu_loaded *loaded) {
    return ipu_costs_cycles(&loaded->costs);
}

static ipu_status *profile(const ipu_loaded *loaded, const ipu_details *details, ipu_profile **out_profile) {
    ipu_costs costs = loaded->costs;
    costs.details = details;
    return ipu_profile_make(&costs, out_profile);
}

/* The multiplier is odd and large, so that nearby seeds start far apart. */
static void seed_rounding(ipu_loaded *loaded, uint64_t seed) {
    ipu_machine_count_from(loaded->machine, (seed ^ seed >> 32) * 0x9E3779B97F4A7C15U >> 33);
}

static void describe_checks(const ipu_loaded *loaded, ipu_text *text) {
    ipu_checks_describe(&loaded->checks, text);
}

#define FUNCTIONS                                                                                            \
    .estimate = estimate, .load = load, .unload = unload, .run = run, .write = write_place,                  \
    .read = read_place, .lend = lend, .seed_rounding = seed_rounding, .cycles = cycles, .profile = profile,  \
    .describe_checks = describe_checks

const ipu_device ipu_device_sim = {
    .name = "sim", .description = "simulated IPUs: results, cycles and tile memory", FUNCTIONS};
const ipu_device ipu_device_cpu = {
    .name = "cpu", .description = "the same kernels without tile limits: results only, sooner", FUNCTIONS};
