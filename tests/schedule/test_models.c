/* Models that are written op by op. */
#include "tests/schedule/comparing.h"

#include <ipusim/model.h>
#include <ipusim/optimizer.h>

static ipu_module *public_model(void) {
    ipu_module *model;
    assert_ok(ipu_module_create_model(&model));
    return model;
}

TEST(a_value_is_known_if_it_follows_from_constants) {
    ipu_module *model = public_model();
    ipu_graph *g = ipu_module_main(model);
    ipu_value *six =
        OP("mul", ipu_scalar_constant(g, IPU_FLOAT32, 2), ipu_scalar_constant(g, IPU_FLOAT32, 3));
    float found[2] = {0};
    bool is_known;
    assert_ok(ipu_value_evaluate(six, found, sizeof(float), &is_known));
    assert_true(is_known);
    assert_float_equal(found[0], 6, 0);
    assert_fails(ipu_value_evaluate(six, found, sizeof found, &is_known), IPU_INVALID, "bytes");

    ipu_value *sum = OP("add", six, ipu_host_load(g, "x", IPU_FLOAT32, DIMS(2)));
    assert_ok(ipu_value_evaluate(sum, found, sizeof found, &is_known));
    assert_false(is_known);
    ipu_module_destroy(model);
}

TEST(a_model_trains_across_ipus_with_a_serial_product) {
    ipu_module *model = public_model();
    ipu_graph *g = ipu_module_main(model);
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(1, 4));
    ipu_value *w = ipu_variable(g, "w", IPU_FLOAT32, DIMS(4, 1), (float[]){1, 1, 1, 1});
    ipu_module_set_placement(model, 0, -1);
    ipu_value *y = OP("matmul", x, w);
    ipu_value_serialize(y, IPU_SERIAL_DEPTH, 2, false);
    ipu_value_mark_checkpoint(y);
    ipu_module_set_placement(model, 1, -1);
    named(OP("reduce_sum", y), "loss");

    job j = new_job("loss");
    set_int(&j, "sharding", IPU_SHARDING_MANUAL);
    assert_ok(ipu_options_set(j.options, "ipus", "2"));
    ipu_optimizer *sgd;
    assert_ok(ipu_optimizer_create("sgd", &sgd));
    assert_ok(ipu_optimizer_set(sgd, NULL, "learning-rate", 0.5, true));
    assert_ok(ipu_schedule_set_optimizer(j.schedule, sgd));
    ipu_optimizer_destroy(sgd);
    assert_ok(load_job(&j, model));
    assert_ok(ipu_session_set_input(j.session, "x", IPU_FLOAT32, DIMS(1, 4), (float[]){2, 4, 6, 8}));
    assert_ok(ipu_session_run(j.session, NULL, NULL));
    assert_memory_equal(trained(&j, "w"), ((float[]){0, -1, -2, -3}), 4 * sizeof(float));
    end_job(&j);
    ipu_module_destroy(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_is_known_if_it_follows_from_constants),
        cmocka_unit_test(a_model_trains_across_ipus_with_a_serial_product),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
