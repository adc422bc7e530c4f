/* Overflow modes, stochastic rounding, partials and random ops, on tiles. */
#include "base/half.h"
#include "tests/engine/harness.h"

enum {
    ROWS = 37,
    COLUMNS = 53,
    ELEMS = ROWS * COLUMNS
};

static void store_wide(ipu_graph *g, const char *stream, ipu_value *x) {
    ipu_host_store(g, stream, ipu_cast(g, x, IPU_FLOAT32));
}

static ipu_value *load_halves(ipu_graph *g, const char *stream, int rank, const int64_t *dims) {
    ipu_value *x = ipu_host_load(g, stream, IPU_FLOAT32, rank, dims);
    return ipu_apply(g, "cast", IPU_INPUTS(x), IPU_ATTRS(IPU_INT("to", IPU_FLOAT16)));
}

static double mean_of(const float *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    return sum / (double)count;
}

TEST(every_kind_of_float16_result_follows_the_overflow_mode) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *x = load_halves(g, "x", DIMS(1, 2));
    ipu_value *image = ipu_reshape(g, x, DIMS(1, 1, 2));
    ipu_value *results[] = {
        ipu_add(g, x, x),
        ipu_apply(g, "scatter", IPU_INPUTS(x, ipu_iota(g, 1), x),
                  IPU_ATTRS(IPU_INT("mode", IPU_SCATTER_ADD))),
        ipu_unary(g, IPU_EXP, x),
        ipu_div(g, x, ipu_scalar(g, x, 0)),
        ipu_reduce(g, IPU_REDUCE_SUM, x, 3U, 1),
        ipu_matmul(g, x, ipu_reshape(g, x, DIMS(2, 1))),
        ipu_conv(g, image, ipu_slice(g, image, 2, 0, 1, 1), &(ipu_filter){1, {1}, {1}, {1}, {0}, {0}}, 1)};
    for (size_t i = 0; i < IPU_COUNT(results); i++)
        results[i] =
            ipu_slice(g, ipu_reshape(g, results[i], DIMS(ipu_type_elems(&results[i]->type))), 0, 0, 1, 1);
    ipu_host_store(g, "y", ipu_concat(g, IPU_COUNT(results), results, 0));
    ipu_host_store(g, "masked", ipu_add(g, x, ipu_scalar(g, x, -INFINITY)));
    ipu_compile_options options = mk2_options();
    for (int mode = 0; mode < 2; mode++) {
        uint16_t y[IPU_COUNT(results)], masked[2];
        options.nan_on_overflow = mode;
        run_strictly(module, options,
                     BINDINGS({"x", (float[]){4e4F, 4e4F}, 1}, {"y", y, 1}, {"masked", masked, 1}));
        for (size_t i = 0; i < IPU_COUNT(y); i++)
            assert_int_equal(y[i], mode ? 0x7ECE : 0x7BFF);
        assert_true(ipu_half_to_float(masked[0]) == -INFINITY);
    }
    ipu_module_destroy(module);
}

/* Adds a tenth of a last place to ones, 200 times over, and shows the result and one rounding beside it. */
static ipu_module *small_updates(void) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module), *body = ipu_module_add_graph(module, "update");
    ipu_value *w = ipu_graph_add_parameter(body, IPU_FLOAT16, DIMS(ROWS, COLUMNS));
    ipu_graph_add_result(body, ipu_add(body, w, ipu_scalar(body, w, 0x1p-10 / 10)));
    static uint16_t ones[ELEMS];
    for (int i = 0; i < ELEMS; i++)
        ones[i] = ipu_half_from_float(1);
    ipu_value *variable = ipu_variable(g, "w", IPU_FLOAT16, DIMS(ROWS, COLUMNS), ones);
    ipu_value *updated;
    ipu_repeat(g, body, 200, &variable, &updated);
    ipu_assign(g, variable, updated);
    store_wide(g, "w", updated);
    ipu_host_store(g, "other", ipu_add(g, variable, ipu_scalar(g, variable, 0x1p-11)));
    return module;
}

typedef struct outcome {
    float w[2][ELEMS];
    uint16_t other[2][ELEMS];
} outcome;

static void update(ipu_compile_options options, ipu_machine_config config, outcome *out) {
    ipu_module *module = small_updates();
    options.replicas = 2;
    run_executable(compiled(module, &options), config, BINDINGS({"w", out->w, 2}, {"other", out->other, 2}));
    ipu_module_destroy(module);
}

TEST(small_updates_stall_unless_rounding_is_stochastic) {
    static outcome first, second;
    ipu_compile_options options = tiny_tiles(12);
    update(options, (ipu_machine_config){.threads = 1}, &first);
    assert_true(mean_of(first.w[0], ELEMS) == 1);

    options.stochastic_rounding = true;
    update(options, (ipu_machine_config){.threads = 1}, &first);
    assert_float_equal((mean_of(first.w[0], ELEMS) - 1) * 0x1p10, 20, 0.4);
    for (int i = 0; i < ELEMS; i++) /* with the same bits at each step, it would be 0 or 200 */
        assert_in_range((first.w[0][i] - 1) * 0x1p10F, 1, 45);
    assert_memory_equal(first.w[0], first.w[1], sizeof first.w[0]);
    assert_memory_not_equal(first.other[0], first.other[1], sizeof first.other[0]);

    options.target.tiles = 5;
    update(options, (ipu_machine_config){.threads = 2, .strict = true}, &second);
    assert_memory_equal(&first, &second, sizeof first);
    options.seed = UINT64_C(1) << 40;
    update(options, (ipu_machine_config){.threads = 1}, &second);
    assert_memory_not_equal(first.w, second.w, sizeof first.w);
}

TEST(half_partials_lose_the_small_terms_of_a_long_sum) {
    enum {
        DEPTH = 512
    };
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *x = load_halves(g, "x", DIMS(DEPTH));
    ipu_value *ones = ipu_splat(g, &x->type, 1);
    store_wide(g, "option", ipu_matmul(g, x, ones));
    store_wide(g, "float",
               ipu_apply(g, "matmul", IPU_INPUTS(x, ones), IPU_ATTRS(IPU_INT("half_partials", 0))));
    store_wide(g, "half",
               ipu_apply(g, "matmul", IPU_INPUTS(x, ones), IPU_ATTRS(IPU_INT("half_partials", 1))));
    float terms[DEPTH], by_option, in_float, in_half;
    for (int i = 0; i < DEPTH; i++)
        terms[i] = i ? 0x1p-5F : 2048;
    ipu_compile_options options = mk2_options();
    options.target.tiles = 1;
    for (int mode = 0; mode < 2; mode++) {
        options.half_partials = mode;
        run_strictly(module, options,
                     BINDINGS({"x", terms, 1}, {"option", &by_option, 1}, {"float", &in_float, 1},
                              {"half", &in_half, 1}));
        assert_true(in_float == 2064 && in_half == 2048 && by_option == (mode ? in_half : in_float));
    }
    options.ipu_model_arithmetic = true;
    run_strictly(
        module, options,
        BINDINGS({"x", terms, 1}, {"option", &by_option, 1}, {"float", &in_float, 1}, {"half", &in_half, 1}));
    assert_true(in_half == 2064);
    ipu_module_destroy(module);
}

TEST(random_numbers_do_not_depend_on_the_layout) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *seed = ipu_constant(g, IPU_UINT32, DIMS(2), (uint32_t[]){7, 9});
    ipu_value *x =
        ipu_transpose(g, ipu_host_load(g, "x", IPU_FLOAT32, DIMS(COLUMNS, ROWS)), (int64_t[]){1, 0});
    ipu_host_store(g, "dropped",
                   ipu_apply(g, "dropout", IPU_INPUTS(x, seed), IPU_ATTRS(IPU_REAL("ratio", 0.75))));
    ipu_value *uniform = ipu_apply(g, "random_uniform", IPU_INPUTS(seed), IPU_ATTRS(IPU_INT("dims", ELEMS)));
    ipu_host_store(g, "uniform", uniform);
    ipu_value *numbers = ipu_element_numbers(g, &x->type);
    ipu_host_store(g, "sums", ipu_reduce(g, IPU_REDUCE_SUM, numbers, 2U, 1));
    static float ones[ELEMS], dropped[ELEMS], drawn[ELEMS];
    uint32_t sums[ROWS];
    for (int i = 0; i < ELEMS; i++)
        ones[i] = 1;
    for (int64_t tiles = 1; tiles < 100; tiles = 3 * tiles + 1) {
        ipu_compile_options options = tiny_tiles(tiles);
        ipu_executable *executable = compiled(module, &options);
        for (size_t i = 0; i < executable->residents.count; i++)
            assert_true(ipu_type_elems(&executable->residents.items[i].type) <= 2);
        run_executable(
            executable, (ipu_machine_config){.strict = true},
            BINDINGS({"x", ones, 1}, {"dropped", dropped, 1}, {"uniform", drawn, 1}, {"sums", sums, 1}));
        for (int i = 0; i < ELEMS; i++)
            assert_true(dropped[i] == (drawn[i] < 0.75F ? 0 : 4));
        for (int row = 0; row < ROWS; row++)
            assert_int_equal(sums[row], row * COLUMNS * COLUMNS + COLUMNS * (COLUMNS - 1) / 2);
        assert_float_equal(mean_of(drawn, ELEMS), 0.5, 0.03);
    }
    ipu_module_destroy(module);
}

TEST(the_half_option_narrows_random_numbers) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *seed = ipu_constant(g, IPU_UINT32, DIMS(2), (uint32_t[]){1, 2});
    ipu_host_store(g, "y",
                   ipu_apply(g, "random_normal", IPU_INPUTS(seed), IPU_ATTRS(IPU_INT("dims", COLUMNS))));
    float wide[COLUMNS] = {0};
    uint16_t narrow[COLUMNS] = {1};
    ipu_compile_options options = mk2_options();
    run_strictly(module, options, BINDINGS({"y", wide, 1}));
    options.half = true;
    run_strictly(module, options, BINDINGS({"y", narrow, 1}));
    for (int i = 0; i < COLUMNS; i++)
        assert_true(ipu_half_to_float(narrow[i]) == wide[i]);
    ipu_module_destroy(module);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_float16_result_follows_the_overflow_mode),
        cmocka_unit_test(small_updates_stall_unless_rounding_is_stochastic),
        cmocka_unit_test(half_partials_lose_the_small_terms_of_a_long_sum),
        cmocka_unit_test(random_numbers_do_not_depend_on_the_layout),
        cmocka_unit_test(the_half_option_narrows_random_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
