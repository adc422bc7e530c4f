/* Compiles and runs the small models that import, so that odd shapes and settings reach the passes and
 * kernels. */
#include "engine/ir/ir.h"
#include "tests/fuzz/onnx_models.h"

#include <ipusim/session.h>
#include <sys/resource.h>

enum {
    MOST_ELEMS = 1 << 14, /* of any value */
    MOST_CYCLES = 1 << 22
};

static bool is_small(const ipu_module *module) {
    for (size_t g = 0; g < module->graphs.count; g++) {
        const ipu_graph *graph = module->graphs.items[g];
        for (size_t n = 0; n < graph->nodes.count; n++)
            for (size_t i = 0; i < graph->nodes.items[n]->output_count; i++)
                if (ipu_type_elems(&graph->nodes.items[n]->out[i]->type) > MOST_ELEMS)
                    return false;
    }
    return true;
}

static void choose_options(ipu_options *options, uint64_t *seed) {
    static const char *const choices[][5] = {{"tiles", "1", "3", "4", "16"},
                                             {"ipus", "1", "1", "1", "2"},
                                             {"iterations", "1", "1", "1", "3"},
                                             {"half", "false", "false", "false", "true"},
                                             {"strict", "false", "true", "true", "true"},
                                             {"in-place", "false", "false", "false", "true"},
                                             {"outline", "false", "false", "false", "true"},
                                             {"check-numerics", "false", "false", "false", "true"},
                                             {"threads", "1", "1", "1", "1"}};
    for (size_t i = 0; i < IPU_COUNT(choices); i++)
        require(succeeds(ipu_options_set(options, choices[i][0], choices[i][1 + pick(seed, 4)])),
                choices[i][0]);
}

/* Small numbers, so that some are valid as indices. */
static void set_inputs(ipu_session *session, const ipu_module *module, uint64_t *seed) {
    static uint64_t elements[MOST_ELEMS];
    for (size_t s = 0; s < module->streams.count; s++) {
        const ipu_stream *stream = module->streams.items[s];
        const ipu_type *type = &stream->type;
        if (stream->to_host || ipu_type_elems(type) > MOST_ELEMS)
            continue;
        for (int64_t i = 0; i < ipu_type_elems(type); i++)
            ipu_element_store(type->dtype, elements, i,
                              pick(seed, 64) ? (double)pick(seed, 2) : (double)awkward_number(seed));
        succeeds(ipu_session_set_input(session, stream->name, type->dtype, type->rank, type->dims, elements));
    }
}

static void estimate_and_run(const ipu_module *module, const ipu_options *options, uint64_t *seed) {
    ipu_profile *estimate = NULL;
    ipu_profile *profile = NULL;
    ipu_session *session = NULL;
    if (succeeds(ipu_estimate(module, options, &estimate)) && ipu_profile_cycles(estimate) <= MOST_CYCLES &&
        succeeds(ipu_session_create(module, options, &session))) {
        set_inputs(session, module, seed);
        if (succeeds(ipu_session_run(session, NULL, NULL)) &&
            succeeds(ipu_session_profile(session, &profile)))
            require(ipu_profile_cycles(profile) <= ipu_profile_cycles(estimate),
                    "a run outlasted its estimate");
    }
    ipu_profile_destroy(profile);
    ipu_profile_destroy(estimate);
    ipu_session_destroy(session);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    const rlim_t host_bytes = 1 << 30; /* the library then refuses what would pass libFuzzer's own limit */
    require(setrlimit(RLIMIT_RSS, &(struct rlimit){host_bytes, host_bytes}) == 0, "cannot limit memory");
    ipu_onnx *model = open_model(data, size_bytes);
    if (!model)
        return 0;
    ipu_module *module = NULL;
    ipu_options *options = NULL;
    uint64_t seed = size_bytes;
    if (succeeds(ipu_onnx_import(model, &module)) && is_small(module) &&
        succeeds(ipu_options_create(&options))) {
        choose_options(options, &seed);
        estimate_and_run(module, options, &seed);
    }
    ipu_options_destroy(options);
    ipu_module_destroy(module);
    ipu_onnx_destroy(model);
    return 0;
}
