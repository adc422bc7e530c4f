/* Packing a module for the vendor's SDK, and its options in the SDK's terms. */
#include "engine/bridge/package.h"

#include "base/arithmetic.h"

#include <math.h>
#include <string.h>

enum {
    SETTINGS_VERSION = 1
};

void ipu_contents_write(const ipu_contents *contents, const ipu_type *type, void *out_data) {
    size_t size_bytes = (size_t)ipu_type_bytes(type);
    if (contents && contents->data)
        memcpy(out_data, contents->data, size_bytes);
    else if (contents && contents->is_splat)
        for (int64_t i = 0, count = ipu_type_elems(type); i < count; i++)
            ipu_element_store(type->dtype, out_data, i, contents->splat);
    else
        memset(out_data, 0, size_bytes);
}

static ipu_status *check_options(const ipu_compile_options *options, ipu_vendor_api api) {
    const struct {
        const char *name;
        bool is_set;
        unsigned apis;
    } rows[] = {{"stochastic-rounding", options->stochastic_rounding, IPU_POPART},
                {"float-exceptions", options->float_exceptions, IPU_POPART},
                {"io-tiles", options->io_tiles > 0, 0},
                {"nan-on-overflow", options->nan_on_overflow, 0},
                {"ipu-model-arithmetic", options->ipu_model_arithmetic, 0}};
    for (size_t i = 0; i < IPU_COUNT(rows); i++)
        if (rows[i].is_set && !(rows[i].apis & api))
            return ipu_error(IPU_UNSUPPORTED, "the option '%s' cannot go to real IPUs through %s",
                             rows[i].name, api == IPU_POPART ? "PopART" : "PopXL");
    if (options->replicas & (options->replicas - 1))
        return ipu_error(IPU_UNSUPPORTED,
                         "the option 'replicas' is %d, but real IPUs are attached in powers of two, which "
                         "the replicas must share evenly",
                         options->replicas);
    return NULL;
}

/* What is left out keeps the SDK's default. */
static json_t *session_options(const ipu_package *package, const ipu_compile_options *options) {
    bool is_split = package->ipus > 1;
    bool overlaps =
        is_split && options->pipelined && package->stages > 1 && options->iterations >= package->stages;
    json_t *object =
        json_pack("{ss sb sb si sb sb}", "virtualGraphMode", is_split ? "Manual" : "Off", "enablePipelining",
                  overlaps, "enableReplicatedGraphs", options->replicas > 1, "replicatedGraphCount",
                  options->replicas, "enableStochasticRounding", options->stochastic_rounding,
                  "enableFloatingPointChecks", options->float_exceptions);
    const double float_max = 3e38; /* JSON has no infinity */
    double threshold = fmax(-float_max, fmin(options->outline_threshold, float_max));
    if ((options->outline && json_object_set_new(object, "outlineThreshold", json_real(threshold)) != 0) ||
        (options->alias_zero_copy && json_object_set_new(object, "aliasZeroCopy", json_true()) != 0)) {
        json_decref(object);
        return NULL;
    }
    return object;
}

static json_t *used_streams(const ipu_package *package, bool are_outputs) {
    json_t *list = json_array();
    for (size_t i = 0; list && i < json_array_size(package->streams); i++) {
        json_t *stream = json_array_get(package->streams, i);
        if (!package->uses_stream[i] || json_is_true(json_object_get(stream, "is_output")) != are_outputs)
            continue;
        if (json_array_append_new(list, json_pack("{sO sO sO}", "name", json_object_get(stream, "name"),
                                                  "dtype", json_object_get(stream, "dtype"), "shape",
                                                  json_object_get(stream, "shape"))) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

static json_t *settings(const ipu_package *package, const ipu_compile_options *options) {
    static const char *const patterns[] = {
        [IPU_SYNC_FULL] = "Full", [IPU_SYNC_EACH] = "SinglePipeline", [IPU_SYNC_LADDER] = "ReplicaAndLadder"};
    int attached = 1;
    while (attached < package->ipus * options->replicas)
        attached *= 2;
    return json_pack("{si si si ss sI sI so so so}", "format_version", SETTINGS_VERSION, "ipus", attached,
                     "replicas", options->replicas, "sync_pattern", patterns[options->sync],
                     "batches_per_step", (json_int_t)options->iterations, "seed",
                     (json_int_t)(options->seed & INT64_MAX), "inputs", used_streams(package, false),
                     "outputs", used_streams(package, true), "session_options",
                     package->api == IPU_POPART ? session_options(package, options) : json_object());
}

ipu_status *ipu_package_make(const ipu_module *module, const ipu_compile_options *options,
                             const ipu_executable *estimate, ipu_vendor_api api, ipu_package *out_package) {
    *out_package = (ipu_package){.api = api, .ipus = 1, .stages = 1};
    IPU_TRY(check_options(options, api));
    ipu_module *prepared = NULL;
    ipu_status *status = ipu_prepare_for_vendor(module, options, estimate, api, &prepared);
    if (!status)
        status = ipu_translate(prepared, options, out_package);
    ipu_module_destroy(prepared);
    IPU_TRY(status);
    out_package->settings = settings(out_package, options);
    if (!out_package->settings)
        return ipu_no_memory();
    return api == IPU_POPART ? ipu_package_write_onnx(out_package) : NULL;
}

void ipu_package_release(ipu_package *package) {
    json_decref(package->settings);
    json_decref(package->streams);
    json_decref(package->graphs);
    json_decref(package->buffers);
    ipu_bytes_release(&package->payload);
    ipu_arena_release(&package->arena);
    *package = (ipu_package){0};
}
