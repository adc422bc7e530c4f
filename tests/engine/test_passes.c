/* The IR, and what the passes before placement make of it. */
#include "tests/engine/harness.h"

static void assert_compiles_to(ipu_module *module, ipu_compile_options options, const char *expected) {
    ipu_executable *executable = compiled(module, &options);
    assert_dump_equal(executable->module, expected);
    ipu_executable_destroy(executable);
    ipu_module_destroy(module);
}

TEST(the_first_error_is_kept_and_names_the_users_line) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(2, 3));
    ipu_module_begin_op(module, "Linear", "head", "net.py", 12);
    assert_null(ipu_unary(g, IPU_EXP, ipu_matmul(g, x, x)));
    assert_null(ipu_host_load(g, "later", IPU_INT64, DIMS(1)));
    assert_fails(ipu_module_check(module), IPU_INVALID,
                 "Linear 'head' (net.py:12): cannot multiply 'x', which is f32[2,3]");
    ipu_module_destroy(module);
}

TEST(sizes_are_checked_for_overflow) {
    ipu_type type;
    assert_fails(ipu_type_make(IPU_FLOAT32, DIMS(INT64_MAX, 0, 4), &type), IPU_UNSUPPORTED, "over the limit");
    assert_fails(ipu_type_make(IPU_FLOAT32, DIMS(-1), &type), IPU_INVALID, "negative");
    assert_fails(ipu_type_make(IPU_FLOAT32, DIMS(1, 1, 1, 1, 1, 1, 1, 1, 1), &type), IPU_UNSUPPORTED,
                 "9 axes");
}

TEST(a_graph_in_use_cannot_change_so_it_cannot_recurse) {
    ipu_module *module = new_module();
    ipu_graph *a = ipu_module_add_graph(module, "a");
    ipu_graph *b = ipu_module_add_graph(module, "b");
    ipu_call(a, b, NULL, NULL);
    ipu_call(b, a, NULL, NULL);
    assert_fails(ipu_module_check(module), IPU_INVALID, "graph 'b' is in use");
    ipu_module_destroy(module);
}

TEST(the_verifier_finds_a_broken_graph) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(4));
    ipu_value *y = ipu_unary(g, IPU_EXP, x);
    assert_ok(ipu_module_verify(module));
    y->type.dims[0] = 5;
    assert_fails(ipu_module_verify(module), IPU_INTERNAL, "is f32[5], but should be f32[4]");
    y->producer->in[0] = y;
    assert_fails(ipu_module_verify(module), IPU_INTERNAL, "used before it is made");
    ipu_module_destroy(module);
}

TEST(fusion_stays_inside_one_user_op) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT16, DIMS(4, 8));
    ipu_module_begin_op(module, "normalise", NULL, NULL, 0);
    ipu_value *wide = ipu_cast(g, x, IPU_FLOAT32);
    ipu_value *norm = ipu_unary(g, IPU_SQRT, ipu_reduce(g, IPU_REDUCE_SUM, ipu_mul(g, wide, wide), 2, 1));
    ipu_value *y = ipu_cast(g, ipu_div(g, wide, norm), IPU_FLOAT16);
    ipu_module_begin_op(module, "halve", NULL, NULL, 0);
    ipu_host_store(g, "y", ipu_mul(g, y, ipu_scalar(g, y, 0.5)));
    assert_compiles_to(module, mk2_options(),
                       "@main()\n"
                       "  %0 = host_load \"x\" : f16[4,8]\n"
                       "  %1 = reduce {in0; f32 #0; mul #1 #1} %0 reduction=0 axes=1 scale=1 : f32[4,1]\n"
                       "  %2 = map {in0; sqrt #0} %1 : f32[4,1]\n"
                       "  %3 = map {in0; f32 #0; in1; div #1 #2; f16 #3} %0, %2 : f16[4,8]\n"
                       "  %4 = map {in0; 0.5; mul #0 #1} %3 : f16[4,8]\n"
                       "  host_store \"y\" %4\n");
}

TEST(a_formula_too_long_for_one_expression_is_cut) {
    enum {
        TERMS = 100
    };
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *sum = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(2));
    ipu_value *terms[TERMS];
    for (int i = 0; i < TERMS; i++)
        terms[i] = ipu_constant(g, IPU_FLOAT32, DIMS(i % 30 < 12 ? 2 : 1), (float[]){1, 1});
    for (int i = 0; i < TERMS; i++)
        sum = ipu_add(g, sum, terms[i]);
    for (int i = 0; i < TERMS; i++)
        sum = ipu_add(g, sum, ipu_scalar(g, sum, 2));
    ipu_host_store(g, "y", sum);
    float y[2] = {0};
    run_strictly(module, mk2_options(), BINDINGS({"x", (float[]){0, 5}, 1}, {"y", y, 1}));
    assert_close(y, (float[]){300, 305}, 2, 0);
    ipu_module_destroy(module);
}

TEST(half_narrows_constants_only_where_they_meet_the_computation) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *large = ipu_constant(g, IPU_FLOAT32, DIMS(2), (float[]){4097, 100001});
    ipu_value *small = ipu_sub(g, large, ipu_constant(g, IPU_FLOAT32, DIMS(2), (float[]){4096, 99999}));
    ipu_host_store(g, "y", ipu_add(g, ipu_host_load(g, "x", IPU_FLOAT32, DIMS(2)), small));
    ipu_compile_options options = mk2_options();
    options.half = true;
    uint16_t y[2];
    run_strictly(module, options, BINDINGS({"x", (uint16_t[]){0, 0}, 1}, {"y", y, 1}));
    assert_memory_equal(y, ((uint16_t[]){0x3C00, 0x4000}), sizeof y);
    assert_compiles_to(module, options,
                       "@main()\n"
                       "  %0 = host_load \"x\" : f16[2]\n"
                       "  %1 = constant : f16[2]\n"
                       "  %2 = map {in0; in1; add #0 #1} %0, %1 : f16[2]\n"
                       "  host_store \"y\" %2\n");
}

TEST(empty_tensors_take_no_steps) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *x = ipu_unary(g, IPU_EXP, ipu_host_load(g, "x", IPU_FLOAT32, DIMS(2, 0)));
    ipu_host_store(g, "empty", x);
    ipu_host_store(g, "y", ipu_matmul(g, x, ipu_transpose(g, x, (int64_t[]){1, 0})));
    ipu_host_store(g, "z", ipu_reduce(g, IPU_REDUCE_PROD, x, 2, 1));
    float y[] = {7, 7, 7, 7};
    float z[2] = {0};
    run_strictly(module, mk2_options(), BINDINGS({"y", y, 1}, {"z", z, 1}));
    assert_close(y, (float[]){0, 0, 0, 0}, 4, 0);
    assert_close(z, (float[]){1, 1}, 2, 0);
    ipu_module_destroy(module);
}

TEST(iterations_carry_variables) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *a = ipu_variable(g, "a", IPU_FLOAT32, 0, NULL, NULL);
    ipu_value *b = ipu_variable(g, "b", IPU_FLOAT32, 0, NULL, &(float){1});
    ipu_assign(g, b, ipu_add(g, a, b));
    ipu_assign(g, a, b);
    ipu_host_store(g, "y", ipu_mul(g, b, ipu_variable(g, "scale", IPU_FLOAT32, 0, NULL, &(float){10})));
    ipu_compile_options options = mk2_options();
    options.iterations = 6;
    float y[6] = {0};
    run_strictly(module, options, BINDINGS({"y", y, 6}));
    assert_close(y, (float[]){10, 10, 20, 30, 50, 80}, 6, 0);
    ipu_module_destroy(module);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_error_is_kept_and_names_the_users_line),
        cmocka_unit_test(sizes_are_checked_for_overflow),
        cmocka_unit_test(a_graph_in_use_cannot_change_so_it_cannot_recurse),
        cmocka_unit_test(the_verifier_finds_a_broken_graph),
        cmocka_unit_test(fusion_stays_inside_one_user_op),
        cmocka_unit_test(a_formula_too_long_for_one_expression_is_cut),
        cmocka_unit_test(half_narrows_constants_only_where_they_meet_the_computation),
        cmocka_unit_test(empty_tensors_take_no_steps),
        cmocka_unit_test(iterations_carry_variables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
