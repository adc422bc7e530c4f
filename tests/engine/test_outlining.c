/* Outlining, calls without copies and in-placing: what each saves, with results unchanged. */
#include "engine/ops/composites.h"
#include "tests/engine/harness.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    ROWS = 32,
    WIDTH = 128,
    ELEMS = ROWS * WIDTH
};

static ipu_value *apply(ipu_graph *g, const char *op, size_t count, ipu_value *const *inputs) {
    return ipu_apply(g, op, count, inputs, IPU_NO_ATTRS);
}

/* A weight too large to fill is zeros, for estimates. */
static ipu_value *weight(ipu_graph *g, uint64_t *seed, int64_t width) {
    static float data[WIDTH * WIDTH];
    char name[32];
    snprintf(name, sizeof name, "w%zu", g->nodes.count);
    fill_randomly(seed, data, IPU_COUNT(data));
    return ipu_variable(g, name, IPU_FLOAT32, DIMS(width, width), width <= WIDTH ? data : NULL);
}

static ipu_module *blocks(int count, int64_t width) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    uint64_t seed = 1;
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(ROWS, width));
    for (int i = 0; i < count; i++) {
        ipu_value *y =
            apply(g, "gelu", IPU_INPUTS(apply(g, "matmul", IPU_INPUTS(x, weight(g, &seed, width)))));
        y = apply(g, "matmul", IPU_INPUTS(apply(g, "softmax", IPU_INPUTS(y)), weight(g, &seed, width)));
        x = apply(g, "layer_norm", IPU_INPUTS(apply(g, "add", IPU_INPUTS(x, y))));
    }
    ipu_host_store(g, "y", x);
    return module;
}

static ipu_compile_options outlining(double threshold) {
    ipu_compile_options options = mk2_options();
    options.outline = true;
    options.outline_threshold = threshold;
    return options;
}

typedef struct figures {
    ipu_memory_use memory;
    size_t calls, routines, copies;
    float y[ELEMS];
} figures;

static figures measure(const ipu_module *module, ipu_compile_options options) {
    ipu_executable *executable = compiled(module, &options);
    figures f = {executable->memory[0],
                 count_steps(executable, IPU_STEP_CALL),
                 executable->program->routine_count,
                 count_steps(executable, IPU_STEP_EXCHANGE),
                 {0}};
    float x[ELEMS];
    fill_randomly(&(uint64_t){2}, x, ELEMS);
    if (options.estimate_only)
        ipu_executable_destroy(executable);
    else
        run_executable(executable, (ipu_machine_config){.threads = 2, .strict = true},
                       BINDINGS({"x", x, 1}, {"y", f.y, 1}));
    return f;
}

static figures estimate(ipu_module *module, ipu_compile_options options) {
    options.estimate_only = true;
    figures f = measure(module, options);
    ipu_module_destroy(module);
    return f;
}

TEST(outlining_shrinks_code_and_keeps_the_bits) {
    ipu_module *module = blocks(7, WIDTH);
    figures plain = measure(module, mk2_options());
    figures outlined = measure(module, outlining(1));
    assert_int_equal(plain.calls, 0);
    assert_in_range(outlined.calls, 6, 7); /* a repeat may start in the middle of a block */
    assert_int_equal(outlined.routines, 1);
    assert_true(outlined.memory.code_bytes < plain.memory.code_bytes);
    assert_true(outlined.memory.total_bytes < plain.memory.total_bytes);
    assert_memory_equal(outlined.y, plain.y, sizeof plain.y);
    ipu_module_destroy(module);
}

TEST(the_threshold_weighs_code_against_copies) {
    assert_int_equal(estimate(blocks(3, 4096), outlining(1)).calls, 0);
    assert_true(estimate(blocks(3, 4096), outlining(0)).calls > 0);
    assert_int_equal(estimate(blocks(7, WIDTH), outlining(INFINITY)).calls, 0);
}

static ipu_module *chain(size_t count, const char *const *ops, size_t period) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(ROWS, WIDTH));
    for (size_t i = 0; i < count; i++)
        x = apply(g, ops[i % period], IPU_INPUTS(x));
    ipu_host_store(g, "y", x);
    return module;
}

TEST(a_negative_threshold_outlines_the_smallest_repeat) {
    static const char *const ops[] = {"sin", "cos", "sin", "tanh"};
    assert_int_equal(estimate(chain(4, ops, 4), outlining(1)).calls, 0);
    assert_int_equal(estimate(chain(4, ops, 4), outlining(-INFINITY)).calls, 2);
}

TEST(a_long_graph_becomes_a_short_program) {
    static const char *const ops[] = {"sin", "cos", "tanh", "cos", "exp"};
    ipu_module *module = chain(20000, ops, IPU_COUNT(ops));
    ipu_compile_options options = outlining(1);
    options.estimate_only = true;
    ipu_executable *executable = compiled(module, &options);
    assert_in_range(executable->program->steps.count, 1, 1000);
    ipu_executable_destroy(executable);
    ipu_module_destroy(module);
}

/* The same few ops, wired at random, so that many sequences look alike and are not. */
static ipu_module *tangle(uint64_t seed) {
    static const char *const ops[] = {"sub", "maximum", "sin", "transpose"};
    enum {
        COUNT = 60,
        SIDE = 12
    };
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *values[COUNT] = {ipu_host_load(g, "x", IPU_FLOAT32, DIMS(SIDE, SIDE))};
    int64_t period = random_int(&seed, 1, 7);
    for (int64_t i = 1; i < COUNT; i++) {
        uint64_t habit =
            seed * 31 + (uint64_t)(random_int(&(uint64_t){seed + 99 * (uint64_t)i}, 0, 9) ? i % period : i);
        int64_t op = random_int(&habit, 0, IPU_COUNT(ops) - 1);
        ipu_value *inputs[] = {values[i - 1], values[ipu_max64(i - random_int(&habit, 1, 9), 0)]};
        values[i] = op == 3 ? ipu_transpose(g, inputs[0], (int64_t[]){1, 0})
                            : apply(g, ops[op], op < 2 ? 2 : 1, inputs);
    }
    ipu_host_store(g, "y", ipu_concat(g, IPU_INPUTS(values[COUNT - 1], values[seed % COUNT]), 0));
    return module;
}

TEST(random_wiring_keeps_its_results) {
    const char *count = getenv("IPUSIM_TEST_PROGRAMS");
    for (uint64_t seed = 1; seed <= (count ? strtoull(count, NULL, 10) : 100); seed++) {
        ipu_module *module = tangle(seed);
        figures plain = measure(module, tiny_tiles(5));
        figures varied = measure(module, with_random_passes(tiny_tiles(5), seed));
        assert_memory_equal(varied.y, plain.y, sizeof plain.y);
        ipu_module_destroy(module);
    }
}

TEST(an_error_names_the_call_in_which_it_arose) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_remote_buffer *buffer = ipu_module_add_remote_buffer(module, "table", 1, IPU_FLOAT32, DIMS(4));
    for (int32_t entry = 0; entry < 2; entry++) {
        ipu_module_set_source(module, entry ? "second" : "first", NULL, 0);
        ipu_remote_load(g, buffer, ipu_constant(g, IPU_INT32, 0, NULL, &entry));
    }
    ipu_compile_options options = outlining(-INFINITY);
    ipu_executable *executable = compiled(module, &options);
    assert_int_equal(count_steps(executable, IPU_STEP_CALL), 2);
    ipu_machine *machine;
    assert_ok(ipu_executable_load(executable, (ipu_machine_config){0}, &machine));
    assert_fails(ipu_machine_execute(machine, NULL, NULL), IPU_INVALID, "start at remote_load 'second'");
    ipu_machine_destroy(machine);
    ipu_executable_destroy(executable);
    ipu_module_destroy(module);
}

TEST(zero_copy_saves_copies_and_memory) {
    ipu_module *module = blocks(7, WIDTH);
    ipu_compile_options options = outlining(1);
    figures copying = measure(module, options);
    options.alias_zero_copy = true;
    figures sharing = measure(module, options);
    assert_true(sharing.copies < copying.copies);
    assert_true(sharing.memory.total_bytes < copying.memory.total_bytes);
    assert_memory_equal(sharing.y, copying.y, sizeof copying.y);
    ipu_module_destroy(module);
}

/* The graph ignores its second parameter, and its callers ignore its second result. */
static ipu_module *separate_calls(void) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_graph *callee = ipu_module_add_graph(module, "callee");
    ipu_value *parameter = ipu_graph_add_parameter(callee, IPU_FLOAT32, DIMS(ROWS, WIDTH));
    ipu_graph_add_parameter(callee, IPU_FLOAT32, DIMS(ROWS, WIDTH));
    ipu_graph_add_result(callee, apply(callee, "sin", IPU_INPUTS(parameter)));
    ipu_graph_add_result(callee, apply(callee, "cos", IPU_INPUTS(parameter)));
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(ROWS, WIDTH));
    for (int i = 0; i < 3; i++) {
        ipu_value *results[2];
        ipu_call(g, callee, (ipu_value *[]){apply(g, "exp", IPU_INPUTS(x)), x}, results);
        x = results[0];
    }
    ipu_host_store(g, "y", x);
    return module;
}

TEST(a_call_between_short_lived_values_needs_no_copy_at_all) {
    ipu_module *module = separate_calls();
    ipu_compile_options options = mk2_options();
    figures copying = measure(module, options);
    options.alias_zero_copy = true;
    figures sharing = measure(module, options);
    assert_int_equal(copying.copies, 6);
    assert_int_equal(sharing.copies, 0);
    assert_true(sharing.memory.total_bytes - sharing.memory.code_bytes <
                copying.memory.total_bytes - copying.memory.code_bytes);
    assert_memory_equal(sharing.y, copying.y, sizeof copying.y);
    ipu_module_destroy(module);
}

/* The second call's other argument is made late, and much is allocated between the first result's reads. */
TEST(a_result_is_safe_in_its_frame_until_its_last_read) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(ROWS, WIDTH));
    ipu_value *first = apply(g, "sub", IPU_INPUTS(apply(g, "tanh", IPU_INPUTS(x)), x));
    static const char *const ops[] = {"sin", "cos", "exp", "abs", "sigmoid", "erf"};
    ipu_value *others[IPU_COUNT(ops) + 1] = {first};
    for (size_t i = 0; i < IPU_COUNT(ops); i++)
        others[i + 1] = apply(g, ops[i], IPU_INPUTS(others[i]));
    ipu_value *a = apply(g, "add", IPU_INPUTS(others[1], others[2]));
    ipu_value *b = apply(g, "mul", IPU_INPUTS(others[3], others[4]));
    ipu_value *c = apply(g, "maximum", IPU_INPUTS(others[5], others[6]));
    ipu_value *late = apply(g, "minimum", IPU_INPUTS(apply(g, "div", IPU_INPUTS(a, c)), b));
    ipu_host_store(g, "y", apply(g, "sub", IPU_INPUTS(first, late)));
    ipu_compile_options options = outlining(-INFINITY);
    options.alias_zero_copy = true;
    figures plain = measure(module, mk2_options());
    figures sharing = measure(module, options);
    assert_int_equal(sharing.calls, 2);
    assert_memory_equal(sharing.y, plain.y, sizeof plain.y);
    ipu_module_destroy(module);
}

TEST(a_chain_of_maps_in_place_needs_one_tensor) {
    static const char *const ops[] = {"sin", "exp", "tanh"};
    ipu_module *module = chain(6, ops, IPU_COUNT(ops));
    ipu_compile_options options = mk2_options();
    figures plain = measure(module, options);
    options.in_place = true;
    figures in_place = measure(module, options);
    assert_int_equal(plain.memory.total_bytes - plain.memory.code_bytes, 2 * sizeof plain.y);
    assert_int_equal(in_place.memory.total_bytes - in_place.memory.code_bytes, sizeof plain.y);
    assert_memory_equal(in_place.y, plain.y, sizeof plain.y);
    ipu_module_destroy(module);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(outlining_shrinks_code_and_keeps_the_bits),
        cmocka_unit_test(the_threshold_weighs_code_against_copies),
        cmocka_unit_test(a_negative_threshold_outlines_the_smallest_repeat),
        cmocka_unit_test(a_long_graph_becomes_a_short_program),
        cmocka_unit_test(random_wiring_keeps_its_results),
        cmocka_unit_test(an_error_names_the_call_in_which_it_arose),
        cmocka_unit_test(zero_copy_saves_copies_and_memory),
        cmocka_unit_test(a_call_between_short_lived_values_needs_no_copy_at_all),
        cmocka_unit_test(a_result_is_safe_in_its_frame_until_its_last_read),
        cmocka_unit_test(a_chain_of_maps_in_place_needs_one_tensor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
