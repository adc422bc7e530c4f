#include "tests/schedule/comparing.h"

static ipu_module *product_of(const ipu_type *left, const ipu_type *right, ipu_hints hints) {
    ipu_module *model = new_model();
    ipu_graph *g = ipu_module_main(model);
    uint64_t seed = 1;
    ipu_value *a = random_weight(g, &seed, "a", left->rank, left->dims);
    ipu_value *b = random_weight(g, &seed, "b", right->rank, right->dims);
    named(OP("reduce_sum", OP("sin", hinted(OP("matmul", a, b), hints))), "loss");
    return model;
}

/* `slices` are the results of the forward product and of the two gradients. */
static void check(const ipu_type *left, const ipu_type *right, int axis, const ipu_type *const *slices) {
    ipu_module *models[] = {product_of(left, right, (ipu_hints){0}),
                            product_of(left, right, (ipu_hints){.serial_axis = axis, .serial_factor = 2})};
    job jobs[] = {new_job("loss"), new_job("loss")};
    for (int i = 0; i < 2; i++) {
        assert_ok(load_job(&jobs[i], models[i]));
        assert_ok(ipu_session_run(jobs[i].session, NULL, NULL));
    }
    assert_close(trained(&jobs[1], "a"), trained(&jobs[0], "a"), elems_of(&jobs[0], "a"), 1e-5F);
    assert_close(trained(&jobs[1], "b"), trained(&jobs[0], "b"), elems_of(&jobs[0], "b"), 1e-5F);
    assert_int_equal(count_nodes(&jobs[1], "matmul", NULL), 6);
    for (int i = 0; slices && i < 3; i++)
        assert_int_equal(count_nodes(&jobs[1], "matmul", slices[i]), 2);
    end_comparison(models[0], &jobs[0], &jobs[1]);
    ipu_module_destroy(models[1]);
}

TEST(both_passes_are_sliced_along_the_named_axis) {
    check(F32(4, 6), F32(6, 10), IPU_SERIAL_ROWS, (const ipu_type *[]){F32(2, 10), F32(2, 6), F32(6, 10)});
    check(F32(4, 6), F32(6, 10), IPU_SERIAL_DEPTH, (const ipu_type *[]){F32(4, 10), F32(4, 3), F32(3, 10)});
    check(F32(4, 6), F32(6, 10), IPU_SERIAL_COLUMNS, (const ipu_type *[]){F32(4, 5), F32(4, 6), F32(6, 5)});
}

TEST(stacks_and_vectors_are_sliced) {
    for (int axis = IPU_SERIAL_ROWS; axis <= IPU_SERIAL_COLUMNS; axis++) {
        check(F32(3, 4, 6), F32(6, 10), axis, NULL);
        check(F32(3, 1, 4, 6), F32(5, 6, 10), axis, NULL);
        if (axis != IPU_SERIAL_ROWS)
            check(F32(6), F32(3, 6, 10), axis, NULL);
        if (axis != IPU_SERIAL_COLUMNS)
            check(F32(3, 4, 6), F32(6), axis, NULL);
    }
}

/* In float16, 2048 + 1 is 2048. */
TEST(keeping_precision_adds_the_slices_in_float32) {
    for (int keeps = 0; keeps < 2; keeps++) {
        ipu_module *model = new_model();
        ipu_graph *g = ipu_module_main(model);
        ipu_value *x =
            ipu_cast(g, ipu_variable(g, "x", IPU_FLOAT32, DIMS(1, 3), (float[]){2048, 1, 1}), IPU_FLOAT16);
        ipu_value *y =
            hinted(OP("matmul", x, ipu_filled(g, &(ipu_type){IPU_FLOAT16, 2, {3, 1}}, 1)),
                   (ipu_hints){
                       .serial_axis = IPU_SERIAL_DEPTH, .serial_factor = 3, .serial_keeps_precision = keeps});
        named(OP_WITH("cast", IPU_ATTRS(IPU_INT("to", IPU_FLOAT32)), y), "y");
        job j = new_job(NULL);
        float sum = 0;
        assert_ok(ipu_schedule_add_anchor(j.schedule, "y", IPU_ANCHOR_ALL, 0));
        assert_ok(load_job(&j, model));
        assert_ok(ipu_session_bind_stream(j.session, "y", true, &sum, 1));
        assert_ok(ipu_session_run(j.session, NULL, NULL));
        assert_int_equal((int)sum, keeps ? 2050 : 2048);
        end_job(&j);
        ipu_module_destroy(model);
    }
}

TEST(a_factor_must_divide_its_axis) {
    static const struct {
        ipu_hints hints;
        const char *message;
    } cases[] = {
        {{.serial_axis = IPU_SERIAL_ROWS, .serial_factor = 3}, "factor 3 for input channels dim 4."},
        {{.serial_axis = IPU_SERIAL_DEPTH, .serial_factor = 4}, "factor 4 for reducing dimension 6."},
        {{.serial_axis = IPU_SERIAL_COLUMNS, .serial_factor = 3}, "factor 3 for output channels dim 10."},
        {{.serial_axis = IPU_SERIAL_ROWS}, "Invalid serialisation factor 0."}};
    for (size_t i = 0; i < IPU_COUNT(cases); i++) {
        ipu_module *model = product_of(F32(4, 6), F32(6, 10), cases[i].hints);
        job j = new_job("loss");
        assert_fails(load_job(&j, model), IPU_INVALID, cases[i].message);
        end_job(&j);
        ipu_module_destroy(model);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_passes_are_sliced_along_the_named_axis),
        cmocka_unit_test(stacks_and_vectors_are_sliced),
        cmocka_unit_test(keeping_precision_adds_the_slices_in_float32),
        cmocka_unit_test(a_factor_must_divide_its_axis),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
