#include "base/arena.h"
#include "tests/support/check.h"

#include <sys/resource.h>

TEST(allocations_are_zeroed_aligned_and_apart) {
    ipu_arena arena = {0};
    uint64_t seed = 1;
    unsigned char *blocks[200];
    size_t sizes[200];
    for (int i = 0; i < 200; i++) {
        sizes[i] = (size_t)random_int(&seed, 0, i % 10 ? 900 : 50000);
        blocks[i] = ipu_arena_alloc(&arena, sizes[i], 1);
        assert_non_null(blocks[i]);
        assert_int_equal((uintptr_t)blocks[i] % _Alignof(max_align_t), 0);
        for (size_t at = 0; at < sizes[i]; at++)
            assert_int_equal(blocks[i][at], 0);
        memset(blocks[i], i + 1, sizes[i]);
    }
    for (int i = 0; i < 200; i++)
        for (size_t at = 0; at < sizes[i]; at++)
            assert_int_equal(blocks[i][at], i + 1);
    assert_false(arena.failed);
    ipu_arena_release(&arena);
}

TEST(a_failure_is_remembered_until_release) {
    ipu_arena arena = {0};
    assert_null(ipu_arena_alloc(&arena, SIZE_MAX / 2 + 2, 2));
    assert_null(IPU_NEW(&arena, char, -1));
    assert_non_null(IPU_NEW(&arena, int, 0));
    assert_true(arena.failed);
    ipu_arena_release(&arena);
    assert_false(arena.failed);
}

TEST(strings_are_copied) {
    ipu_arena arena = {0};
    char name[] = "tile";
    const char *copy = ipu_arena_string(&arena, name);
    name[0] = 'f';
    assert_string_equal(copy, "tile");
    assert_null(ipu_arena_string(&arena, NULL));
    assert_string_equal(ipu_arena_format(&arena, "%s %d", name, 7), "file 7");
    assert_string_equal(ipu_arena_format(&arena, "%s", ""), "");
    assert_non_null(ipu_arena_copy(&arena, NULL, 0, 4));
    ipu_arena_release(&arena);
}

TEST(a_vector_keeps_its_items_as_it_grows) {
    ipu_arena arena = {0};
    IPU_VECTOR(int) squares = {0};
    for (int i = 0; i < 5000; i++)
        assert_true(IPU_PUSH(&arena, squares, i * i));
    assert_int_equal(squares.count, 5000);
    for (size_t i = 0; i < squares.count; i++)
        assert_int_equal(squares.items[i], i * i);
    ipu_arena_release(&arena);
}

/* Linux does not enforce this limit, just as it lets a process take more than there is. */
TEST(arenas_together_stay_within_the_memory_of_the_host) {
    const size_t mib = 1 << 20;
    struct rlimit old;
    assert_int_equal(getrlimit(RLIMIT_RSS, &old), 0);
    assert_int_equal(setrlimit(RLIMIT_RSS, &(struct rlimit){150 * mib, old.rlim_max}), 0);
    ipu_arena first = {0};
    ipu_arena second = {0};
    assert_non_null(ipu_arena_alloc(&first, 70, mib));
    assert_null(ipu_arena_alloc(&second, 70, mib));
    ipu_arena_release(&first);
    assert_non_null(ipu_arena_alloc(&second, 70, mib));
    ipu_arena_release(&second);
    assert_int_equal(setrlimit(RLIMIT_RSS, &old), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(allocations_are_zeroed_aligned_and_apart),
        cmocka_unit_test(a_failure_is_remembered_until_release),
        cmocka_unit_test(arenas_together_stay_within_the_memory_of_the_host),
        cmocka_unit_test(strings_are_copied),
        cmocka_unit_test(a_vector_keeps_its_items_as_it_grows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
