/* What the parts of optimizers cost. Their values are compared with PyTorch's in tests/python. */
#include "engine/ops/composites.h"
#include "tests/engine/harness.h"

/* 'h' and 'f' are float16 and float32 tensors, and 's' is a constant scalar. */
static size_t compute_steps(const ipu_op *op, const char *operands) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *inputs[IPU_MAX_EXPRESSION_INPUTS];
    size_t count = strlen(operands);
    for (size_t i = 0; i < count; i++) {
        const char name[] = {(char)('a' + i), 0};
        inputs[i] =
            operands[i] == 's'
                ? ipu_splat(g, &(ipu_type){.dtype = IPU_FLOAT32}, 0.5)
                : ipu_host_load(g, name, operands[i] == 'h' ? IPU_FLOAT16 : IPU_FLOAT32, DIMS(64, 64));
    }
    ipu_host_store(g, "y", ipu_apply(g, op->name, count, inputs, IPU_NO_ATTRS));
    ipu_compile_options options = mk2_options();
    options.estimate_only = true;
    ipu_executable *executable = compiled(module, &options);
    size_t steps = count_steps(executable, IPU_STEP_COMPUTE);
    ipu_executable_destroy(executable);
    ipu_module_destroy(module);
    return steps;
}

TEST(each_part_is_one_step_whatever_its_dtypes) {
    assert_int_equal(compute_steps(&ipu_op_scale, "hs"), 1);
    assert_int_equal(compute_steps(&ipu_op_scaled_add, "hfss"), 1);
    assert_int_equal(compute_steps(&ipu_op_accumulate, "fhs"), 1);
    assert_int_equal(compute_steps(&ipu_op_running_mean, "fhs"), 1);
    assert_int_equal(compute_steps(&ipu_op_moving_average, "fhs"), 1);
    assert_int_equal(compute_steps(&ipu_op_moving_average, "hfs"), 1);
    assert_int_equal(compute_steps(&ipu_op_moving_max, "hhs"), 1);
    assert_int_equal(compute_steps(&ipu_op_adam_direction, "ffsssshs"), 1);
    assert_int_equal(compute_steps(&ipu_op_adam_direction, "hhsssshs"), 1);
    assert_int_equal(compute_steps(&ipu_op_lamb_step, "hhssss"), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_part_is_one_step_whatever_its_dtypes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
