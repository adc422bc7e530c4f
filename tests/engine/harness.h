/* Compiling and running a module whose streams are float32 arrays named by the test. */
#ifndef IPU_TESTS_ENGINE_HARNESS_H
#define IPU_TESTS_ENGINE_HARNESS_H

#include "base/arithmetic.h"
#include "engine/ops/primitives.h"
#include "engine/passes/compile.h"
#include "tests/support/check.h"

#include <math.h>

#define DIMS(...) (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), ((int64_t[]){__VA_ARGS__})

typedef struct binding {
    const char *stream;
    void *data;
    int64_t items;
} binding;

#define BINDINGS(...) IPU_LIST(const binding, __VA_ARGS__)

static inline ipu_module *new_module(void) {
    ipu_module *module;
    assert_ok(ipu_module_create(&module));
    return module;
}

static inline ipu_compile_options mk2_options(void) {
    ipu_compile_options options = {
        .replicas = 1, .iterations = 1, .pipelined = true, .memory_proportion = 0.6};
    assert_ok(ipu_target_find("mk2", &options.target));
    return options;
}

/* Tiles so small that even small tensors are cut up. */
static inline ipu_compile_options tiny_tiles(int64_t tiles) {
    ipu_compile_options options = mk2_options();
    options.target.tiles = tiles;
    options.target.tile_bytes = 1024;
    options.target.vertex_call_cycles = options.target.sync_cycles = options.target.exchange_latency_cycles =
        0;
    return options;
}

/* Any mix of the options that must not change results. */
static inline ipu_compile_options with_random_passes(ipu_compile_options options, uint64_t seed) {
    static const double thresholds[] = {-INFINITY, -INFINITY, 0, 1};
    seed = seed * 7919 + 3;
    options.outline = random_int(&seed, 0, 2);
    options.outline_threshold = thresholds[random_int(&seed, 0, IPU_COUNT(thresholds) - 1)];
    options.alias_zero_copy = random_int(&seed, 0, 1);
    options.in_place = random_int(&seed, 0, 1);
    options.sync = (ipu_sync_pattern)random_int(&seed, IPU_SYNC_FULL, IPU_SYNC_LADDER);
    return options;
}

static inline ipu_executable *compiled(const ipu_module *module, const ipu_compile_options *options) {
    ipu_executable *executable;
    assert_ok(ipu_compile(module, options, &executable));
    return executable;
}

/* Runs once, checks that the estimate foresaw every clock, and returns the cycles. */
static inline int64_t run_executable(ipu_executable *executable, ipu_machine_config config, size_t count,
                                     const binding *bindings) {
    enum {
        MAX_IPUS = 8
    };
    ipu_machine *machine;
    assert_ok(ipu_executable_load(executable, config, &machine));
    for (size_t s = 0; s < executable->streams.count; s++)
        for (size_t b = 0; b < count; b++)
            if (strcmp(executable->streams.items[s].name, bindings[b].stream) == 0)
                ipu_machine_bind_stream(machine, s, bindings[b].data, bindings[b].items);
    assert_ok(ipu_machine_execute(machine, NULL, NULL));
    ipu_clock estimated[MAX_IPUS];
    bool is_bound;
    assert_true(executable->program->ipus <= MAX_IPUS);
    assert_ok(ipu_program_estimate(executable->program, estimated, &is_bound));
    int64_t cycles = 0;
    for (int ipu = 0; ipu < executable->program->ipus; ipu++) {
        if (!is_bound)
            assert_memory_equal(&estimated[ipu], &ipu_machine_clocks(machine)[ipu], sizeof(ipu_clock));
        assert_true(ipu_clock_total(&estimated[ipu]) >= ipu_clock_total(&ipu_machine_clocks(machine)[ipu]));
        cycles = ipu_max64(cycles, ipu_clock_total(&ipu_machine_clocks(machine)[ipu]));
    }
    ipu_machine_destroy(machine);
    ipu_executable_destroy(executable);
    return cycles;
}

/* In strict mode, where reading memory that the allocator has given up shows as NaN. */
static inline int64_t run_strictly(const ipu_module *module, ipu_compile_options options, size_t count,
                                   const binding *bindings) {
    return run_executable(compiled(module, &options), (ipu_machine_config){.threads = 2, .strict = true},
                          count, bindings);
}

static inline size_t count_steps(const ipu_executable *executable, ipu_step_kind kind) {
    size_t count = 0;
    for (size_t i = 0; i < executable->program->steps.count; i++)
        count += executable->program->steps.items[i]->kind == kind;
    return count;
}

static inline void fill_randomly(uint64_t *seed, float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = random_float(seed);
}

static inline void assert_close(const float *actual, const float *expected, size_t count, float tolerance) {
    for (size_t i = 0; i < count; i++)
        if (actual[i] != expected[i] &&
            !(fabsf(actual[i] - expected[i]) <= tolerance * (1 + fabsf(expected[i]))))
            fail_msg("element %zu is %g, not %g", i, actual[i], expected[i]);
}

static inline void assert_dump_equal(ipu_module *module, const char *expected) {
    const char *text;
    assert_ok(ipu_module_dump(module, &text));
    assert_string_equal(text, expected);
}

#endif
