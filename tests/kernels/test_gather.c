#include "sim/kernels/lookup.h"
#include "tests/kernels/harness.h"

static char table_byte(int64_t row, int64_t byte) {
    return (char)(1 + (row * 13 + byte) % 127);
}

static void check_gather(uint64_t *seed, const ipu_lookup_spec *spec, int64_t number) {
    const ipu_cut *rows = &spec->rows;
    int64_t first = number / rows->slot_stride % ipu_ceil_div(rows->extent, rows->block) * rows->block;
    int64_t held = valid_count(rows, number), width = spec->row_stride_elems;
    ipu_vertex vertex = {.index = number,
                         .data = {poisoned(IPU_UINT8, rows->block * width),
                                  poisoned(spec->index_dtype, spec->lookups),
                                  poisoned(IPU_UINT8, spec->lookups * width)}};
    for (int64_t at = 0; at < held * width; at++)
        vertex.data[0][at] = table_byte(first + at / width, at % width);
    for (int64_t lookup = 0; lookup < spec->lookups; lookup++)
        ipu_element_store(spec->index_dtype, vertex.data[1], lookup,
                          (double)random_int(seed, -rows->extent, rows->extent - 1));
    ipu_arena arena = {0};
    ipu_kernel kernel;
    assert_ok(ipu_gather_prepare(&arena, spec, &kernel));
    assert_ok(run_vertex(&kernel, vertex));
    for (int64_t at = 0; at < spec->lookups * width; at++) {
        int64_t row =
            ((int64_t)ipu_element_load(spec->index_dtype, vertex.data[1], at / width) + rows->extent) %
            rows->extent;
        assert_int_equal(vertex.data[2][at],
                         row >= first && row < first + held ? table_byte(row, at % width) : 0);
    }
    free_operands(&vertex);
    ipu_arena_release(&arena);
}

TEST(a_vertex_gives_its_own_rows_and_zeros_for_the_rest) {
    uint64_t seed = 1;
    for (int number = 0; number < 500; number++) {
        ipu_lookup_spec spec = {.rows = random_cut(&seed, random_int(&seed, 1, 9)),
                                .dtype = IPU_UINT8,
                                .index_dtype = number % 3 ? IPU_INT32 : IPU_UINT32};
        spec.row_stride_elems = random_int(&seed, 1, 20);
        ipu_strides_append(&spec.columns, spec.row_stride_elems, 1);
        spec.lookups = random_int(&seed, 1, 12);
        check_gather(&seed, &spec, number);
    }
}

static ipu_status *look_up(ipu_dtype index_dtype, int32_t index) {
    const ipu_lookup_spec spec = {.rows = {7, 4, 1},
                                  .row_stride_elems = 1,
                                  .lookups = 1,
                                  .dtype = IPU_UINT8,
                                  .index_dtype = index_dtype};
    char table[4] = {0}, out;
    ipu_arena arena = {0};
    ipu_kernel kernel;
    ipu_status *status = ipu_gather_prepare(&arena, &spec, &kernel);
    if (!status)
        status = run_vertex(&kernel, (ipu_vertex){.index = 1, .data = {table, (char *)&index, &out}});
    ipu_arena_release(&arena);
    return status;
}

TEST(an_index_out_of_range_is_named) {
    assert_fails(look_up(IPU_INT32, 7), IPU_INVALID, "index 7 is out of range: it must be from -7 to 6");
    assert_fails(look_up(IPU_INT32, -8), IPU_INVALID, "index -8 ");
    assert_fails(look_up(IPU_INT32, INT32_MIN), IPU_INVALID, "index -2147483648 ");
    assert_fails(look_up(IPU_UINT32, -1), IPU_INVALID,
                 "index 4294967295 is out of range: it must be from 0 to 6");
    assert_fails(look_up(IPU_FLOAT32, 0), IPU_INVALID, "int32 or uint32");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_vertex_gives_its_own_rows_and_zeros_for_the_rest),
        cmocka_unit_test(an_index_out_of_range_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
