/* The device `ipu`: real IPUs, through a bridge to the vendor's SDK. It never simulates instead. */
#include "engine/device/hardware.h"

#include "base/host_memory.h"
#include "engine/bridge/translator.h"
#include "engine/passes/compile.h"

#include <stdlib.h>

static ipu_status *find_sdk(ipu_sdk **out_sdk) {
    return ipu_annotate(ipu_sdk_find(out_sdk), "the device 'ipu' is unavailable");
}

static ipu_status *check(void) {
    ipu_sdk *sdk;
    IPU_TRY(find_sdk(&sdk));
    ipu_sdk_destroy(sdk);
    return NULL;
}

static ipu_status *estimate(const ipu_module *module, const ipu_options *options, ipu_profile **out_profile) {
    (void)module;
    (void)options;
    (void)out_profile;
    return ipu_error(IPU_UNSUPPORTED,
                     "the device 'ipu' only runs programs: estimates come from the device 'sim'");
}

ipu_status *ipu_hardware_estimate(const ipu_module *module, const ipu_options *options,
                                  ipu_executable **out_estimate) {
    ipu_compile_options settings = options->compile;
    settings.estimate_only = true;
    settings.outline = false; /* it would drop the nodes that say where repeated ops are */
    settings.target.tiles = ipu_options_tiles(options);
    return ipu_compile(module, &settings, out_estimate);
}

ipu_status *ipu_hardware_ask(ipu_loaded *loaded, json_t *request, const ipu_bytes *payload,
                             ipu_reply *out_reply) {
    ipu_status *status = ipu_bridge_ask(&loaded->bridge, request, payload, out_reply);
    if (!loaded->bridge.pid)
        ipu_mirrors_forget_device(loaded);
    return status;
}

ipu_status *ipu_hardware_connect(ipu_loaded *loaded, int64_t passes) {
    IPU_TRY(ipu_mirrors_fetch(loaded));
    ipu_bridge_stop(&loaded->bridge);
    ipu_mirrors_forget_device(loaded);
    IPU_TRY(ipu_bridge_start(&loaded->bridge, ipu_sdk_python(loaded->sdk)));
    const ipu_package *package = &loaded->package;
    json_t *request =
        json_pack("{ss ss sI so sO sO sO sO}", "request", "load", "api",
                  package->api == IPU_POPART ? "popart" : "popxl", "passes", (json_int_t)passes, "items",
                  ipu_json_ints(loaded->port_count, loaded->pass_items), "settings", package->settings,
                  "streams", package->streams, "buffers", package->buffers, "graphs", package->graphs);
    ipu_reply reply;
    ipu_status *status = ipu_hardware_ask(loaded, request, &package->payload, &reply);
    ipu_reply_release(&reply);
    loaded->passes = passes;
    return status;
}

static ipu_status *list_transfers(ipu_loaded *loaded, const ipu_module *module) {
    loaded->pass_items = IPU_NEW(&loaded->arena, int64_t, loaded->port_count);
    if (!loaded->pass_items)
        return ipu_no_memory();
    double run_bytes = 0;
    for (size_t i = 0; i < loaded->port_count; i++) {
        ipu_port *port = &loaded->ports[i];
        const ipu_type *type = &loaded->estimate->streams.items[i].type;
        port->dtype = type->dtype;
        if (loaded->package.uses_stream[i])
            loaded->pass_items[i] = port->run_items / loaded->iterations / loaded->replicas;
        run_bytes += (double)port->run_items * (double)ipu_type_bytes(type);
    }
    const ipu_graph *graph = module->graphs.items[0];
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (graph->nodes.items[n]->payload.stream)
            (void)IPU_PUSH(&loaded->arena, loaded->transfers, graph->nodes.items[n]->payload.stream->index);
    const double copies = 3; /* the session's, the message's and the SDK's */
    return loaded->arena.failed ? ipu_no_memory() : ipu_check_host_memory(copies * run_bytes);
}

static ipu_status *pack(const ipu_module *module, const ipu_options *options, ipu_executable **out_estimate,
                        ipu_package *out_package) {
    IPU_TRY(ipu_hardware_estimate(module, options, out_estimate));
    if (module->is_implicit) {
        ipu_status *status =
            ipu_package_make(module, &options->compile, *out_estimate, IPU_POPART, out_package);
        if (!out_package->needs_popxl)
            return status;
        ipu_status_free(status);
        ipu_package_release(out_package);
    }
    return ipu_package_make(module, &options->compile, *out_estimate, IPU_POPXL, out_package);
}

ipu_status *ipu_hardware_check_program(const ipu_module *module, const ipu_options *options) {
    ipu_executable *compiled = NULL;
    ipu_package package = {0};
    ipu_status *status = pack(module, options, &compiled, &package);
    ipu_package_release(&package);
    ipu_executable_destroy(compiled);
    return status;
}

static ipu_status *prepare(ipu_loaded *loaded, const ipu_module *module, const ipu_options *options) {
    if (options->preflight)
        return ipu_error(IPU_INVALID, "the option 'preflight' is for the device 'sim'");
    IPU_TRY(find_sdk(&loaded->sdk));
    IPU_TRY(pack(module, options, &loaded->estimate, &loaded->package));
    IPU_TRY(list_transfers(loaded, module));
    IPU_TRY(ipu_mirrors_make(loaded, module));
    return ipu_hardware_connect(loaded, loaded->iterations);
}

static void unload(ipu_loaded *loaded) {
    ipu_bridge_stop(&loaded->bridge);
    ipu_mirrors_release(loaded);
    ipu_package_release(&loaded->package);
    ipu_executable_destroy(loaded->estimate);
    ipu_sdk_destroy(loaded->sdk);
    ipu_arena_release(&loaded->arena);
    free(loaded);
}

static ipu_status *load(const ipu_module *module, const ipu_options *options, ipu_port *ports,
                        ipu_loaded **out_loaded) {
    ipu_loaded *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return ipu_no_memory();
    *loaded = (ipu_loaded){.ports = ports,
                           .port_count = module->streams.count,
                           .iterations = options->compile.iterations,
                           .replicas = options->compile.replicas};
    ipu_status *status = prepare(loaded, module, options);
    if (status)
        unload(loaded);
    else
        *out_loaded = loaded;
    return status;
}

static void seed_rounding(ipu_loaded *loaded, uint64_t seed) {
    loaded->has_new_seed = true;
    loaded->seed = seed;
}

static int64_t cycles(const ipu_loaded *loaded) {
    return loaded->cycles;
}

static ipu_status *profile(const ipu_loaded *loaded, const ipu_details *details, ipu_profile **out_profile) {
    const ipu_costs costs = {.device = ipu_device_hardware.name,
                             .executable = loaded->estimate,
                             .iterations = loaded->iterations,
                             .is_hardware = true,
                             .measured_cycles = loaded->cycles,
                             .details = details};
    return ipu_profile_make(&costs, out_profile);
}

const ipu_device ipu_device_hardware = {.name = "ipu",
                                        .description = "real IPUs, through the vendor's Poplar SDK",
                                        .is_hardware = true,
                                        .check = check,
                                        .estimate = estimate,
                                        .load = load,
                                        .unload = unload,
                                        .run = ipu_hardware_run,
                                        .write = ipu_hardware_write,
                                        .read = ipu_hardware_read,
                                        .lend = ipu_hardware_lend,
                                        .seed_rounding = seed_rounding,
                                        .cycles = cycles,
                                        .profile = profile};
