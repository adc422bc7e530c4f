/* Ops on float8, and on other packed forms of weights. */
#include "tests/engine/harness.h"

static ipu_value *scaled_cast(ipu_graph *g, ipu_value *x, ipu_value *scale, ipu_dtype to) {
    return ipu_apply(g, "scaled_cast", IPU_INPUTS(x, scale), IPU_ATTRS(IPU_INT("to", to)));
}

static void assert_refused(ipu_module *module, const char *text) {
    assert_fails(ipu_module_check(module), IPU_INVALID, text);
    ipu_module_destroy(module);
}

TEST(a_float8_product_is_exact_on_small_integers) {
    enum {
        ROWS = 9,
        DEPTH = 75,
        COLUMNS = 21
    };
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *scale = ipu_host_load(g, "scale", IPU_INT32, 0, NULL);
    ipu_value *a =
        scaled_cast(g, ipu_host_load(g, "a", IPU_FLOAT32, DIMS(ROWS, DEPTH)), scale, IPU_FLOAT8_143);
    ipu_value *b =
        scaled_cast(g, ipu_host_load(g, "b", IPU_FLOAT32, DIMS(DEPTH, COLUMNS)), scale, IPU_FLOAT8_152);
    ipu_value *y = ipu_apply(g, "matmul", IPU_INPUTS(a, b, ipu_unary(g, IPU_NEG, scale)), IPU_NO_ATTRS);
    ipu_host_store(g, "y", ipu_cast(g, y, IPU_FLOAT32));
    float left[ROWS * DEPTH], right[DEPTH * COLUMNS], actual[ROWS * COLUMNS], expected[ROWS * COLUMNS] = {0};
    uint64_t seed = 1;
    for (int i = 0; i < DEPTH * COLUMNS; i++) {
        left[i % (ROWS * DEPTH)] = (float)random_int(&seed, -4, 4);
        right[i] = (float)random_int(&seed, -4, 4);
    }
    for (int i = 0; i < ROWS * COLUMNS; i++)
        for (int d = 0; d < DEPTH; d++)
            expected[i] += 8 * left[i / COLUMNS * DEPTH + d] * right[d * COLUMNS + i % COLUMNS];
    for (int64_t tiles = 1; tiles < 100; tiles = 3 * tiles + 1) {
        ipu_compile_options options = tiny_tiles(tiles);
        options.target.float8_macs_per_cycle = tiles % 2 * 128;
        run_strictly(
            module, options,
            BINDINGS({"scale", &(int32_t){3}, 1}, {"a", left, 1}, {"b", right, 1}, {"y", actual, 1}));
        assert_close(actual, expected, IPU_COUNT(actual), 0);
    }
    ipu_module_destroy(module);
}

static double product_cycles(const char *target, ipu_dtype dtype) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *x = ipu_variable(g, "x", dtype, DIMS(6144, 6144), NULL);
    ipu_value *inputs[] = {x, x, ipu_splat(g, &(ipu_type){.dtype = IPU_INT32}, 0)};
    ipu_host_store(
        g, "y",
        ipu_apply(g, "matmul", dtype == IPU_FLOAT16 ? 2 : 3, inputs, IPU_ATTRS(IPU_INT("half_partials", 1))));
    ipu_compile_options options = mk2_options();
    assert_ok(ipu_target_find(target, &options.target));
    options.estimate_only = true;
    ipu_executable *executable = compiled(module, &options);
    ipu_clock clock;
    bool is_bound;
    assert_ok(ipu_program_estimate(executable->program, &clock, &is_bound));
    ipu_executable_destroy(executable);
    ipu_module_destroy(module);
    return (double)clock.compute;
}

TEST(float8_is_fast_only_where_the_matrix_unit_takes_it) {
    assert_float_equal(product_cycles("c600", IPU_FLOAT8_143) / product_cycles("c600", IPU_FLOAT16), 0.5,
                       0.1);
    assert_true(product_cycles("mk2", IPU_FLOAT8_143) > product_cycles("mk2", IPU_FLOAT16));
}

TEST(arithmetic_refuses_float8) {
    static const struct {
        const char *op;
        size_t inputs;
    } cases[] = {{"add", 2},        {"less", 2},   {"neg", 1},    {"relu", 1}, {"softmax", 1},
                 {"reduce_max", 1}, {"argmax", 1}, {"matmul", 2}, {"conv", 2}};
    for (size_t i = 0; i < IPU_COUNT(cases); i++) {
        ipu_module *module = new_module();
        ipu_graph *g = ipu_module_main(module);
        ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT8_152, DIMS(2, 2, 2));
        ipu_apply(g, cases[i].op, cases[i].inputs, (ipu_value *[]){x, x}, IPU_NO_ATTRS);
        assert_refused(module, "float8_152");
    }
}

TEST(the_host_and_the_tiles_choose_the_same_scale) {
    enum {
        ELEMS = 300
    };
    uint64_t seed = 2;
    for (int trial = 0; trial < 12; trial++) {
        ipu_dtype to = trial % 2 ? IPU_FLOAT8_143 : IPU_FLOAT8_152;
        ipu_module *module = new_module();
        ipu_graph *g = ipu_module_main(module);
        ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(3, ELEMS / 3));
        ipu_host_store(g, "mse",
                       ipu_apply(g, "float8_mse_scale", IPU_INPUTS(x), IPU_ATTRS(IPU_INT("to", to))));
        ipu_host_store(g, "amax",
                       ipu_apply(g, "float8_amax_scale", IPU_INPUTS(x), IPU_ATTRS(IPU_INT("to", to))));
        float data[ELEMS];
        double greatest = 0, error;
        int64_t top = random_int(&seed, -40, 45), spread = random_int(&seed, 0, 25);
        for (int i = 0; i < ELEMS; i++) {
            data[i] = trial ? ldexpf(random_float(&seed), (int)random_int(&seed, top - spread, top)) : 0;
            greatest = fmax(greatest, fabsf(data[i]));
        }
        int32_t mse, amax;
        int on_host;
        run_strictly(module, tiny_tiles(7), BINDINGS({"x", data, 1}, {"mse", &mse, 1}, {"amax", &amax, 1}));
        assert_ok(ipu_float8_find_scale(IPU_FLOAT32, data, to, ELEMS, &on_host, &error));
        assert_int_equal(mse, on_host);
        assert_true(amax == fmax(-31, fmin(31, floor(log2(ipu_float8_format_of(to).largest / greatest)))));
        ipu_module_destroy(module);
    }
}

TEST(a_sparse_product_matches_the_dense_one) {
    enum {
        ROWS = 11,
        DEPTH = 17,
        COLUMNS = 13
    };
    uint64_t seed = 3;
    float x[ROWS * DEPTH], values[DEPTH * COLUMNS], actual[ROWS * COLUMNS], expected[ROWS * COLUMNS] = {0};
    int64_t starts[DEPTH + 1] = {0}, indices[DEPTH * COLUMNS], count = 0;
    fill_randomly(&seed, x, IPU_COUNT(x));
    fill_randomly(&seed, values, IPU_COUNT(values));
    for (int d = 0; d < DEPTH; starts[++d] = count) {
        for (int64_t column = random_int(&seed, 1, 6); column < COLUMNS; column += random_int(&seed, 1, 6)) {
            for (int64_t row = 0; row < ROWS; row++)
                expected[row * COLUMNS + column] += x[row * DEPTH + d] * values[count];
            indices[count++] = column;
        }
    }
    for (int64_t tiles = 1; tiles < 100; tiles = 3 * tiles + 1) {
        ipu_module *module = new_module();
        ipu_graph *g = ipu_module_main(module);
        ipu_value *inputs[] = {ipu_host_load(g, "x", IPU_FLOAT32, DIMS(1, ROWS, DEPTH)),
                               ipu_constant(g, IPU_FLOAT32, DIMS(count), values)};
        ipu_attr attrs[] = {IPU_INTS("starts", DEPTH + 1, starts), IPU_INTS("indices", count, indices),
                            IPU_INT("columns", COLUMNS)};
        ipu_host_store(g, "y", ipu_apply(g, "sparse_matmul", 2, inputs, 3, attrs));
        run_strictly(module, tiny_tiles(tiles), BINDINGS({"x", x, 1}, {"y", actual, 1}));
        assert_close(actual, expected, IPU_COUNT(actual), 1e-5F);
        attrs[2].ints = (const int64_t[]){2};
        ipu_apply(g, "sparse_matmul", 2, inputs, 3, attrs);
        assert_refused(module, "has 2 columns");
    }
}

TEST(spreading_gives_each_tile_whole_grains) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(20, 6));
    ipu_value *y = ipu_apply(g, "spread", IPU_INPUTS(x), IPU_ATTRS(IPU_INT("grain", 14)));
    ipu_value_set_name(y, "spread");
    ipu_host_store(g, "y", y);
    ipu_compile_options options = tiny_tiles(64);
    ipu_executable *executable = compiled(module, &options);
    int64_t slot_bytes = 0;
    for (size_t i = 0; i < executable->program->buffers.count; i++)
        if (strcmp(executable->program->buffers.items[i]->name, "spread") == 0)
            slot_bytes = executable->program->buffers.items[i]->slot_bytes;
    assert_int_equal(slot_bytes, sizeof(float) * 3 * 14);
    float given[120], taken[120];
    fill_randomly(&(uint64_t){4}, given, IPU_COUNT(given));
    run_executable(executable, (ipu_machine_config){.strict = true},
                   BINDINGS({"x", given, 1}, {"y", taken, 1}));
    assert_memory_equal(given, taken, sizeof given);
    ipu_module_destroy(module);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_float8_product_is_exact_on_small_integers),
        cmocka_unit_test(float8_is_fast_only_where_the_matrix_unit_takes_it),
        cmocka_unit_test(arithmetic_refuses_float8),
        cmocka_unit_test(the_host_and_the_tiles_choose_the_same_scale),
        cmocka_unit_test(a_sparse_product_matches_the_dense_one),
        cmocka_unit_test(spreading_gives_each_tile_whole_grains),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
