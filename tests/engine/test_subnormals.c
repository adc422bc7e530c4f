/* Each kind of host processor has its own way to treat subnormals as an IPU does. */
#include "tests/engine/harness.h"

#include <float.h>

enum {
    COUNT = 100000 /* enough for every worker thread to take part */
};

static float in[COUNT], out[COUNT];

/* x * factor, computed in `dtype`. */
static void assert_scaled(ipu_dtype dtype, float x, double factor, float expected) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *narrow = ipu_cast(g, ipu_host_load(g, "x", IPU_FLOAT32, DIMS(COUNT)), dtype);
    ipu_value *product = ipu_mul(g, narrow, ipu_splat(g, &(ipu_type){.dtype = dtype}, factor));
    ipu_host_store(g, "y", ipu_cast(g, product, IPU_FLOAT32));
    for (size_t i = 0; i < COUNT; i++)
        in[i] = x;
    run_strictly(module, mk2_options(), BINDINGS({"x", in, 1}, {"y", out, 1}));
    for (size_t i = 0; i < COUNT; i++)
        assert_memory_equal(&out[i], &expected, sizeof expected);
    ipu_module_destroy(module);
}

TEST(a_subnormal_float32_is_a_signed_zero) {
    assert_scaled(IPU_FLOAT32, FLT_MIN / 2, 1024, 0);
    assert_scaled(IPU_FLOAT32, -FLT_MIN, 0.5, -0.0F);
    assert_scaled(IPU_FLOAT32, 2 * FLT_MIN, 0.5, FLT_MIN);
}

TEST(a_subnormal_float16_is_kept) {
    assert_scaled(IPU_FLOAT16, 0x1p-23F, 0.5, 0x1p-24F);
}

TEST(the_caller_keeps_its_own_mode) {
    assert_scaled(IPU_FLOAT32, FLT_MIN, 0.5, 0);
    volatile float least = FLT_MIN, half = least / 2;
    assert_true(half * 2 == least);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_subnormal_float32_is_a_signed_zero),
                                       cmocka_unit_test(a_subnormal_float16_is_kept),
                                       cmocka_unit_test(the_caller_keeps_its_own_mode)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
