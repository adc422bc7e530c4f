#include "base/status.h"
#include "tests/support/check.h"

TEST(null_is_success) {
    assert_int_equal(ipu_status_code(NULL), IPU_OK);
    assert_string_equal(ipu_status_message(NULL), "");
    assert_null(ipu_annotate(NULL, "tile %d", 1));
    assert_null(ipu_status_copy(NULL));
    ipu_status_free(NULL);
}

TEST(context_goes_in_front_and_a_copy_stands_alone) {
    ipu_status *status = ipu_annotate(ipu_error(IPU_IO, "%d%% read", 50), "tile %d", 17);
    ipu_status *copy = ipu_status_copy(status);
    assert_fails(ipu_annotate(status, "in pass plan"), IPU_IO, "in pass plan: tile 17: 50% read");
    assert_string_equal(ipu_status_message(copy), "tile 17: 50% read");
    assert_fails(copy, IPU_IO, "");
}

TEST(out_of_memory_survives_being_annotated_and_freed) {
    ipu_status_free(ipu_annotate(ipu_no_memory(), "tile 3"));
    assert_int_equal(ipu_status_code(ipu_no_memory()), IPU_HOST_MEMORY);
    assert_string_equal(ipu_status_message(ipu_no_memory()), "this computer is out of memory");
}

static ipu_status *count_until_failure(int *steps) {
    for (;; ++*steps)
        IPU_TRY(*steps == 3 ? ipu_error(IPU_INVALID, "step 3") : NULL);
}

TEST(try_returns_the_first_error) {
    int steps = 0;
    assert_fails(count_until_failure(&steps), IPU_INVALID, "step 3");
    assert_int_equal(steps, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(null_is_success),
        cmocka_unit_test(context_goes_in_front_and_a_copy_stands_alone),
        cmocka_unit_test(out_of_memory_survives_being_annotated_and_freed),
        cmocka_unit_test(try_returns_the_first_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
