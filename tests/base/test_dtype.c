#include "base/dtype.h"
#include "tests/support/check.h"

#include <math.h>

static double stored(ipu_dtype dtype, double value) {
    char bytes[17];
    ipu_element_store(dtype, bytes + 1, 1, value);
    return ipu_element_load(dtype, bytes + 1, 1);
}

TEST(dtypes_describe_themselves) {
    assert_string_equal(ipu_dtype_name(IPU_UINT16), "uint16");
    assert_string_equal(ipu_dtype_short_name(IPU_FLOAT16), "f16");
    assert_true(ipu_dtype_is_signed(IPU_FLOAT16) && !ipu_dtype_is_signed(IPU_BOOL));
    for (ipu_dtype dtype = IPU_FLOAT32; dtype <= IPU_FLOAT8_152; dtype++) {
        ipu_dtype narrowed = ipu_dtype_narrowed(dtype);
        assert_int_equal(ipu_dtype_is_native(dtype), narrowed == dtype);
        assert_in_range(ipu_dtype_bytes(narrowed), 1, 4);
        assert_int_equal(ipu_dtype_is_float(narrowed), ipu_dtype_is_float(dtype));
        assert_int_equal(ipu_dtype_is_signed(narrowed), ipu_dtype_is_signed(dtype));
    }
    assert_int_equal(ipu_dtype_bytes(IPU_FLOAT8_152 + 1), 0);
    assert_null(ipu_dtype_name(IPU_FLOAT8_152 + 1));
}

TEST(storing_truncates_and_saturates) {
    assert_true(stored(IPU_INT8, -2.9) == -2);
    assert_true(stored(IPU_INT8, 300) == 127);
    assert_true(stored(IPU_UINT16, -1) == 0);
    assert_true(stored(IPU_INT32, -INFINITY) == INT32_MIN);
    assert_true(stored(IPU_UINT32, INFINITY) == UINT32_MAX);
    assert_true(stored(IPU_INT64, -1e30) == -0x1p63);
    assert_true(stored(IPU_INT32, NAN) == 0);
    assert_true(stored(IPU_BOOL, -0.25) == 1);
    assert_true(stored(IPU_FLOAT16, 1e6) == 65504);
    assert_true(stored(IPU_FLOAT64, 0.1) == 0.1);
}

TEST(every_pair_of_dtypes_converts_at_any_alignment) {
    for (int pair = 0; pair < 12 * 12 * 2; pair++) {
        ipu_dtype from = (ipu_dtype)(pair % 12), to = (ipu_dtype)(pair / 12 % 12);
        int shift = pair / 144, limit = from == IPU_BOOL || to == IPU_BOOL ? 2 : 100;
        _Alignas(8) char source[20 * 8], dest[20 * 8];
        for (int i = 0; i < 19; i++)
            ipu_element_store(from, source + shift, i, i * 7 % limit);
        assert_ok(ipu_convert(from, source + shift, to, dest + shift, 19));
        for (int i = 0; i < 19; i++)
            assert_true(ipu_element_load(to, dest + shift, i) == i * 7 % limit);
    }
}

TEST(an_integer_that_does_not_fit_is_named) {
    const int64_t wide[] = {INT32_MIN, INT32_MAX, INT64_C(1) << 31};
    int32_t narrow[3];
    assert_ok(ipu_convert(IPU_INT64, wide, IPU_INT32, narrow, 2));
    assert_true(narrow[0] == INT32_MIN && narrow[1] == INT32_MAX);
    assert_fails(ipu_convert(IPU_INT64, wide, IPU_INT32, narrow, 3), IPU_INVALID,
                 "element 2 is 2147483648, which does not fit int32");
}

TEST(bools_become_zero_or_one) {
    const uint8_t loose[] = {0, 1, 255};
    uint8_t strict[3];
    assert_ok(ipu_convert(IPU_BOOL, loose, IPU_BOOL, strict, 3));
    assert_memory_equal(strict, "\0\1\1", 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dtypes_describe_themselves),
        cmocka_unit_test(storing_truncates_and_saturates),
        cmocka_unit_test(every_pair_of_dtypes_converts_at_any_alignment),
        cmocka_unit_test(an_integer_that_does_not_fit_is_named),
        cmocka_unit_test(bools_become_zero_or_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
