#include "base/text.h"
#include "tests/support/check.h"

TEST(text_grows) {
    ipu_text text = {0};
    for (int i = 0; i < 1000; i++)
        ipu_text_append(&text, "%03d,", i);
    assert_false(text.failed);
    assert_int_equal(text.length, 4000);
    assert_memory_equal(text.chars, "000,001,", 8);
    assert_string_equal(text.chars + 3992, "998,999,");
    ipu_text_release(&text);
    assert_null(text.chars);
}

TEST(dims_are_listed_or_cut_short) {
    int64_t dims[20] = {2, 3};
    assert_string_equal(ipu_dims_label(0, NULL).chars, "[]");
    assert_string_equal(ipu_dims_label(2, dims).chars, "[2,3]");
    for (int axis = 0; axis < 20; axis++)
        dims[axis] = INT64_MIN;
    assert_non_null(strstr(ipu_dims_label(20, dims).chars, ",-9223372036854775808,...]"));
}

TEST(bytes_take_binary_units) {
    assert_string_equal(ipu_bytes_label(0).chars, "0 B");
    assert_string_equal(ipu_bytes_label(1023).chars, "1023 B");
    assert_string_equal(ipu_bytes_label(1536).chars, "1.5 KiB");
    assert_string_equal(ipu_bytes_label(INT64_C(3) << 30).chars, "3.0 GiB");
    assert_string_equal(ipu_bytes_label(INT64_MAX).chars, "8.0 EiB");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_grows),
        cmocka_unit_test(dims_are_listed_or_cut_short),
        cmocka_unit_test(bytes_take_binary_units),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
