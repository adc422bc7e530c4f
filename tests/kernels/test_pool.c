#include "tests/kernels/harness.h"

static double naive_window(const ipu_pool_spec *spec, const char *input, const int64_t *window) {
    int64_t spans[IPU_MAX_AXES] = {0}, taps[IPU_MAX_AXES] = {0}, tap[IPU_MAX_AXES] = {0},
            at[IPU_MAX_AXES] = {0};
    double result = ipu_reduction_identity(spec->reduction, spec->dtype);
    do {
        for (int axis = 0; axis < spec->rank; axis++) {
            const ipu_sweep *sweep = &spec->axes[axis];
            spans[axis] = ipu_sweep_span(sweep);
            taps[axis] = sweep->taps;
            at[axis] = window[axis] * sweep->stride + tap[axis] * sweep->dilation;
        }
        double x = ipu_element_load(spec->dtype, input, flat_index(spec->rank, spans, at, 0));
        if (spec->reduction == IPU_REDUCE_SUM)
            result += x;
        else if (isnan(x) || x > result)
            result = x;
    } while (next_index(spec->rank, taps, tap));
    return result * spec->scale;
}

/* The input has a few NaNs and infinities inside the tensor, and only NaNs outside it. */
static char *make_input(uint64_t *seed, const ipu_pool_spec *spec, const int64_t *windows) {
    int64_t spans[IPU_MAX_AXES] = {0}, valid[IPU_MAX_AXES] = {0}, index[IPU_MAX_AXES] = {0};
    for (int axis = 0; axis < spec->rank; axis++) {
        ipu_sweep inside = spec->axes[axis];
        inside.cut.block = windows[axis];
        spans[axis] = ipu_sweep_span(&spec->axes[axis]);
        valid[axis] = ipu_sweep_span(&inside);
    }
    char *input = poisoned(spec->dtype, box_elems(spec->rank, spans, 0));
    do {
        int64_t lot = random_int(seed, 0, 999);
        ipu_element_store(spec->dtype, input, flat_index(spec->rank, spans, index, 0),
                          lot == 0   ? NAN
                          : lot == 1 ? -INFINITY
                                     : random_float(seed));
    } while (next_index(spec->rank, valid, index));
    return input;
}

static void check_pool(uint64_t *seed, ipu_pool_spec spec, int number) {
    spec.reduction = number % 2 ? IPU_REDUCE_MAX : IPU_REDUCE_SUM;
    spec.dtype = number / 2 % 2 ? IPU_FLOAT16 : IPU_FLOAT32;
    spec.scale = number % 3 ? 1 : 0.125;
    int64_t blocks[IPU_MAX_AXES] = {0}, valid[IPU_MAX_AXES] = {0}, index[IPU_MAX_AXES] = {0};
    for (int axis = 0; axis < spec.rank; axis++) {
        blocks[axis] = spec.axes[axis].cut.block;
        valid[axis] = valid_count(&spec.axes[axis].cut, number);
    }
    ipu_vertex vertex = {
        .index = number,
        .data = {make_input(seed, &spec, valid), poisoned(spec.dtype, box_elems(spec.rank, blocks, 0))}};
    ipu_arena arena = {0};
    ipu_kernel kernel;
    assert_ok(ipu_pool_prepare(&arena, &spec, &kernel));
    assert_ok(run_vertex(&kernel, vertex));
    do {
        double expected = naive_window(&spec, vertex.data[0], index);
        double actual = ipu_element_load(spec.dtype, vertex.data[1], flat_index(spec.rank, blocks, index, 0));
        if (!is_close(actual, expected, 1e-5 + storage_error(spec.dtype, expected)))
            fail_msg("vertex %d gives %.9g, not %.9g", number, actual, expected);
    } while (next_index(spec.rank, valid, index));
    free_operands(&vertex);
    ipu_arena_release(&arena);
}

TEST(pools_match_a_naive_loop) {
    uint64_t seed = 1;
    for (int number = 0; number < 500; number++) {
        ipu_pool_spec spec = {.rank = (int)random_int(&seed, 0, 4)};
        for (int axis = 0; axis < spec.rank; axis++)
            spec.axes[axis] = random_sweep(&seed, random_int(&seed, 1, axis == spec.rank - 1 ? 36 : 3));
        check_pool(&seed, spec, number);
    }
}

TEST(many_rows_and_long_windows) {
    const ipu_sweep channels = {{5, 5, 1}, 1, 1, 1}, many = {{23, 23, 1}, 3, 2, 1},
                    wide = {{2, 2, 1}, 13, 1, 1};
    uint64_t seed = 2;
    for (int number = 0; number < 4; number++) {
        check_pool(&seed, (ipu_pool_spec){.rank = 3, .axes = {many, many, channels}}, number);
        check_pool(&seed, (ipu_pool_spec){.rank = 3, .axes = {wide, wide, channels}}, number);
    }
}

TEST(bad_specifications_are_refused) {
    ipu_pool_spec spec = {.rank = 1, .axes = {{{2, 2, 1}, 0, 1, 1}}};
    ipu_arena arena = {0};
    ipu_kernel kernel;
    assert_fails(ipu_pool_prepare(&arena, &spec, &kernel), IPU_INVALID, "0 taps");
    spec.reduction = IPU_REDUCE_MIN;
    assert_fails(ipu_pool_prepare(&arena, &spec, &kernel), IPU_INVALID, "a sum or a maximum");
    spec.dtype = IPU_INT8;
    assert_fails(ipu_pool_prepare(&arena, &spec, &kernel), IPU_INVALID, "float32 or float16");
    ipu_arena_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pools_match_a_naive_loop),
        cmocka_unit_test(many_rows_and_long_windows),
        cmocka_unit_test(bad_specifications_are_refused),
    };
    RUN_ON_EACH_ISA(tests);
}
