/* Tiles that are set aside, so that transfers run beside computing. */
#include "tests/engine/harness.h"

enum {
    WIDTH = 128,
    LAYERS = 12
};

static ipu_value *copied_to(ipu_graph *g, ipu_value *x, bool to_io_tiles) {
    ipu_module_use_io_tiles(g->module, to_io_tiles);
    return ipu_apply(g, "io_tile_copy", IPU_INPUTS(x), IPU_NO_ATTRS);
}

/* Each pass loads the next layer's weights, and then works on those that the last pass loaded. */
static ipu_module *double_buffered(bool uses_io_tiles, int64_t passes) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module), *body = ipu_module_add_graph(module, "layer");
    ipu_remote_buffer *weights =
        ipu_module_add_remote_buffer(module, "w", passes + 1, IPU_FLOAT32, DIMS(WIDTH, WIDTH));
    ipu_value *x = ipu_graph_add_parameter(body, IPU_FLOAT32, DIMS(WIDTH, WIDTH));
    ipu_module_use_io_tiles(module, uses_io_tiles);
    ipu_value *index = ipu_graph_add_parameter(body, IPU_INT32, 0, NULL);
    ipu_value *w = ipu_graph_add_parameter(body, IPU_FLOAT32, DIMS(WIDTH, WIDTH));
    w = uses_io_tiles ? copied_to(body, w, false) : w;
    ipu_module_use_io_tiles(module, uses_io_tiles);
    index = ipu_add(body, index, ipu_scalar(body, index, 1));
    ipu_value *next = ipu_remote_load(body, weights, index);
    ipu_module_use_io_tiles(module, false);
    for (int i = 0; i < 32; i++)
        x = ipu_apply(body, "add", IPU_INPUTS(ipu_matmul(body, x, w), x), IPU_NO_ATTRS);
    ipu_graph_add_result(body, x);
    ipu_graph_add_result(body, index);
    ipu_graph_add_result(body, next);
    ipu_value *carried[3] = {ipu_host_load(g, "x", IPU_FLOAT32, DIMS(WIDTH, WIDTH))};
    ipu_module_use_io_tiles(module, uses_io_tiles);
    carried[1] = ipu_splat(g, &index->type, 0);
    carried[2] = ipu_remote_load(g, weights, carried[1]);
    ipu_module_use_io_tiles(module, false);
    ipu_repeat(g, body, passes, carried, carried);
    ipu_host_store(g, "y", carried[0]);
    return module;
}

static ipu_clock estimated(ipu_module *module, ipu_compile_options options) {
    options.estimate_only = true;
    ipu_executable *executable = compiled(module, &options);
    ipu_clock clock;
    bool is_bound;
    assert_ok(ipu_program_estimate(executable->program, &clock, &is_bound));
    ipu_executable_destroy(executable);
    ipu_module_destroy(module);
    return clock;
}

static ipu_compile_options with_io_tiles(int count) {
    ipu_compile_options options = mk2_options();
    options.io_tiles = count;
    return options;
}

TEST(a_double_buffered_loop_hides_its_loads_only_on_io_tiles) {
    const int64_t passes = 1000000;
    ipu_clock plain = estimated(double_buffered(false, passes), with_io_tiles(32));
    ipu_clock overlapped = estimated(double_buffered(true, passes), with_io_tiles(32));
    assert_true(plain.remote > passes * WIDTH * WIDTH * 4 / 5); /* under 5 bytes a cycle */
    assert_int_equal(overlapped.remote, 0);
    assert_in_range(ipu_clock_total(&plain) - ipu_clock_total(&overlapped), plain.remote * 9 / 10,
                    plain.remote * 11 / 10);
}

TEST(what_cannot_be_hidden_is_waited_for) {
    ipu_compile_options options = with_io_tiles(32);
    options.target.machine_remote_bytes_per_second = 1330000000 / 8; /* 8 cycles a byte */
    ipu_clock clock = estimated(double_buffered(true, LAYERS), options);
    int64_t load_cycles = (int64_t)(LAYERS + 1) * WIDTH * WIDTH * 4 * 8;
    assert_in_range(ipu_clock_total(&clock), load_cycles, load_cycles * 21 / 20);
    assert_true(clock.io_tiles > load_cycles * 3 / 4);
}

static ipu_value *random_op(uint64_t *seed, ipu_graph *g, ipu_value *x, ipu_value *y,
                            ipu_remote_buffer *buffer) {
    ipu_value *zero = ipu_splat(g, &(ipu_type){.dtype = IPU_INT32}, 0);
    switch (random_int(seed, 0, 5)) {
    case 0:
        return ipu_apply(g, "io_tile_copy", IPU_INPUTS(x), IPU_NO_ATTRS);
    case 1:
        return ipu_binary(g, IPU_MAXIMUM, x, y);
    case 2:
        return ipu_reshape(g, ipu_transpose(g, ipu_reshape(g, x, DIMS(9, 16)), (int64_t[]){1, 0}),
                           DIMS(12, 12));
    case 3:
        return ipu_unary(g, IPU_SIGN, ipu_matmul(g, x, y));
    case 4:
        ipu_remote_store(g, buffer, zero, x);
        return y;
    default:
        return ipu_remote_load(g, buffer, zero);
    }
}

static ipu_graph *random_graph(uint64_t *seed, ipu_module *module, ipu_remote_buffer *buffer,
                               bool uses_io_tiles, int depth) {
    ipu_graph *g = ipu_module_add_graph(module, "part");
    ipu_value *values[2];
    for (int i = 0; i < 2; i++) {
        ipu_module_use_io_tiles(module, random_int(seed, 0, 1) && uses_io_tiles);
        values[i] = ipu_graph_add_parameter(g, IPU_FLOAT32, DIMS(12, 12));
    }
    for (int64_t n = random_int(seed, 1, 5); n > 0; n--) {
        ipu_module_use_io_tiles(module, random_int(seed, 0, 1) && uses_io_tiles);
        int64_t i = random_int(seed, 0, 1);
        if (depth == 0 || random_int(seed, 0, 2)) {
            values[i] = random_op(seed, g, values[i], values[1 - i], buffer);
            continue;
        }
        ipu_graph *inner = random_graph(seed, module, buffer, uses_io_tiles, depth - 1);
        ipu_call(g, inner, values, values);
        if (random_int(seed, 0, 3) == 0) {
            ipu_module_use_io_tiles(module, false);
            ipu_value *corner = ipu_slice(g, ipu_slice(g, values[i], 0, 0, 1, 1), 1, 0, 1, 1);
            ipu_value *predicate = ipu_cast(g, corner, IPU_BOOL);
            ipu_graph *if_true = random_graph(seed, module, buffer, uses_io_tiles, 0);
            ipu_graph *if_false = random_graph(seed, module, buffer, uses_io_tiles, 0);
            ipu_branch(g, predicate, if_true, if_false, values, values);
        } else if (i)
            ipu_repeat(g, inner, random_int(seed, 1, 7), values, values);
        else
            ipu_call(g, inner, values, values);
    }
    ipu_graph_add_result(g, values[0]);
    ipu_graph_add_result(g, values[1]);
    return g;
}

/* The harness compares each run's clocks with the estimate. */
static void run_random_program(uint64_t seed, bool uses_io_tiles, float *out_values) {
    float input[2 * 144];
    for (size_t i = 0; i < IPU_COUNT(input); i++)
        input[i] = (float)random_int(&seed, -3, 3);
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_remote_buffer *buffer = ipu_module_add_remote_buffer(module, "r", 1, IPU_FLOAT32, DIMS(12, 12));
    ipu_value *values[] = {ipu_host_load(g, "x", IPU_FLOAT32, DIMS(12, 12)),
                           ipu_host_load(g, "x", IPU_FLOAT32, DIMS(12, 12))};
    ipu_repeat(g, random_graph(&seed, module, buffer, uses_io_tiles, 2), 3, values, values);
    ipu_host_store(g, "y", values[0]);
    ipu_host_store(g, "y", values[1]);
    ipu_compile_options options = uses_io_tiles ? with_random_passes(tiny_tiles(16), seed) : tiny_tiles(16);
    options.target.remote_latency_ns = options.target.global_sync_cycles =
        0; /* so that either set can lead */
    options.io_tiles = (int)random_int(&seed, 1, 12);
    options.ipus = 2;
    run_strictly(module, options, BINDINGS({"x", input, 2}, {"y", out_values, 2}));
    ipu_module_destroy(module);
}

TEST(any_mix_of_tile_sets_gives_the_same_results_and_the_estimated_clocks) {
    for (uint64_t seed = 1; seed <= 60; seed++) {
        float expected[2 * 144], actual[2 * 144];
        run_random_program(seed, false, expected);
        run_random_program(seed, true, actual);
        assert_close(actual, expected, IPU_COUNT(actual), 0);
    }
}

TEST(io_tiles_must_exist_and_have_room) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_module_use_io_tiles(module, true);
    ipu_host_store(g, "y", ipu_host_load(g, "x", IPU_FLOAT32, DIMS(6000000)));
    ipu_compile_options options = with_io_tiles(0);
    ipu_executable *executable;
    assert_fails(ipu_compile(module, &options, &executable), IPU_INVALID, "No IO tile graph for index 0");
    options.io_tiles = 1472;
    assert_fails(ipu_compile(module, &options, &executable), IPU_INVALID, "should exceed number of IO tiles");
    for (options.io_tiles = 32; options.io_tiles <= 64; options.io_tiles += 32) {
        executable = compiled(module, &options);
        assert_true(executable->memory[0].fullest_tile >= 1472 - options.io_tiles);
        assert_int_equal(executable->memory[0].max_tile_bytes > options.target.tile_bytes,
                         options.io_tiles == 32);
        ipu_executable_destroy(executable);
    }
    ipu_module_destroy(module);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_double_buffered_loop_hides_its_loads_only_on_io_tiles),
        cmocka_unit_test(what_cannot_be_hidden_is_waited_for),
        cmocka_unit_test(any_mix_of_tile_sets_gives_the_same_results_and_the_estimated_clocks),
        cmocka_unit_test(io_tiles_must_exist_and_have_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
