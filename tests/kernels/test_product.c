#include "tests/kernels/harness.h"

#include <pthread.h>

/* Each operand as a box, of which the tensor covers a corner. */
typedef struct operand {
    int rank;
    int64_t blocks[IPU_MAX_AXES], valid[IPU_MAX_AXES];
    double *values;
} operand;

static void add_axis(operand *o, int64_t block, int64_t valid) {
    o->blocks[o->rank] = block;
    o->valid[o->rank++] = valid;
}

static void add_cuts(operand *o, int count, const ipu_cut *cuts, int64_t vertex) {
    for (int i = 0; i < count; i++)
        add_axis(o, cuts[i].block, valid_count(&cuts[i], vertex));
}

static char *fill(uint64_t *seed, ipu_dtype dtype, operand *o) {
    int64_t elems = box_elems(o->rank, o->blocks, 0), index[IPU_MAX_AXES] = {0};
    char *data = poisoned(dtype, elems);
    o->values = (double *)poisoned(IPU_FLOAT64, elems);
    do {
        int64_t at = flat_index(o->rank, o->blocks, index, 0);
        ipu_element_store(dtype, data, at, random_float(seed));
        o->values[at] = ipu_element_load(dtype, data, at);
    } while (next_index(o->rank, o->valid, index));
    return data;
}

static void describe(const ipu_product_spec *spec, int64_t vertex, operand *left, operand *right,
                     operand *out) {
    add_cuts(right, spec->group_rank, spec->groups, vertex);
    for (int axis = 0; axis < spec->row_rank; axis++) {
        ipu_sweep inside = spec->rows[axis];
        inside.cut.block = valid_count(&inside.cut, vertex);
        add_axis(left, ipu_sweep_span(&spec->rows[axis]), ipu_sweep_span(&inside));
        add_axis(right, inside.taps, inside.taps);
        add_cuts(out, 1, &spec->rows[axis].cut, vertex);
    }
    add_cuts(left, spec->group_rank, spec->groups, vertex);
    add_cuts(left, 1, &spec->depth, vertex);
    add_cuts(right, 1, &spec->depth, vertex);
    add_cuts(right, 1, &spec->columns, vertex);
    add_cuts(out, spec->group_rank, spec->groups, vertex);
    add_cuts(out, 1, &spec->columns, vertex);
}

static double naive_element(const ipu_product_spec *spec, const operand *left, const operand *right,
                            const int64_t *out_index, double *out_size) {
    int64_t at_left[IPU_MAX_AXES] = {0}, at_right[IPU_MAX_AXES] = {0}, *tap = at_right + spec->group_rank;
    for (int axis = 0; axis < spec->group_rank; axis++)
        at_left[spec->row_rank + axis] = at_right[axis] = out_index[spec->row_rank + axis];
    at_right[right->rank - 1] = out_index[spec->row_rank + spec->group_rank];
    double sum = 0;
    do {
        for (int axis = 0; axis < spec->row_rank; axis++)
            at_left[axis] = out_index[axis] * spec->rows[axis].stride + tap[axis] * spec->rows[axis].dilation;
        const double *a = left->values + flat_index(left->rank, left->blocks, at_left, 0);
        const double *b = right->values + flat_index(right->rank, right->blocks, at_right, 0);
        for (int64_t k = 0; k < left->valid[left->rank - 1]; k++) {
            sum += a[k] * b[k * spec->columns.block];
            *out_size += fabs(a[k] * b[k * spec->columns.block]);
        }
    } while (next_index(spec->row_rank, right->valid + spec->group_rank, tap));
    return sum;
}

static void check_vertex(uint64_t *seed, const ipu_product_spec *spec, const ipu_kernel *kernel,
                         int64_t number) {
    operand left = {0}, right = {0}, out = {0};
    describe(spec, number, &left, &right, &out);
    ipu_vertex vertex = {.index = number};
    vertex.data[0] = fill(seed, spec->input_dtype, &left);
    vertex.data[1] = fill(seed, spec->input_dtype, &right);
    vertex.data[2] = poisoned(spec->output_dtype, box_elems(out.rank, out.blocks, 0));
    assert_ok(run_vertex(kernel, vertex));
    int64_t index[IPU_MAX_AXES] = {0};
    do {
        double size = 0, expected = naive_element(spec, &left, &right, index, &size);
        double actual =
            ipu_element_load(spec->output_dtype, vertex.data[2], flat_index(out.rank, out.blocks, index, 0));
        if (!is_close(actual, expected, 1e-6 * size + storage_error(spec->output_dtype, expected)))
            fail_msg("vertex %d gives %.9g, not %.9g", (int)number, actual, expected);
    } while (next_index(out.rank, out.valid, index));
    free(left.values);
    free(right.values);
    free_operands(&vertex);
}

/* Two vertices, which often differ in which blocks are short, share the kernel. */
static void check_product(uint64_t *seed, const ipu_product_spec *spec) {
    ipu_arena arena = {0};
    ipu_kernel kernel;
    assert_ok(ipu_product_prepare(&arena, spec, &kernel));
    int64_t first = random_int(seed, 0, 100);
    check_vertex(seed, spec, &kernel, first);
    check_vertex(seed, spec, &kernel, first + spec->depth.slot_stride);
    ipu_arena_release(&arena);
}

static ipu_sweep plain_rows(int64_t count) {
    return (ipu_sweep){{count, count, 1}, 1, 1, 1};
}

static ipu_product_spec matrices(int64_t rows, int64_t depth, int64_t columns) {
    return (ipu_product_spec){.row_rank = 1,
                              .rows = {plain_rows(rows)},
                              .depth = {depth, depth, 1},
                              .columns = {columns, columns, 1}};
}

static ipu_product_spec random_spec(uint64_t *seed, int64_t most_groups, int64_t most_depth,
                                    int64_t most_columns) {
    ipu_product_spec spec = {.row_rank = (int)random_int(seed, 1, 3)};
    spec.group_rank = (int)random_int(seed, 0, 2);
    for (int axis = 0; axis < spec.row_rank; axis++)
        spec.rows[axis] = random_sweep(seed, random_int(seed, 1, spec.row_rank == 1 ? 9 : 3));
    for (int axis = 0; axis < spec.group_rank; axis++)
        spec.groups[axis] = random_cut(seed, random_int(seed, 1, axis ? 2 : most_groups));
    spec.depth = random_cut(seed, random_int(seed, 1, most_depth));
    spec.columns = random_cut(seed, random_int(seed, 1, most_columns));
    spec.input_dtype = random_int(seed, 0, 2) ? IPU_FLOAT32 : IPU_FLOAT16;
    spec.output_dtype = random_int(seed, 0, 2) ? IPU_FLOAT32 : IPU_FLOAT16;
    return spec;
}

TEST(small_products_match_a_naive_loop) {
    uint64_t seed = 1;
    for (int number = 0; number < 600; number++) {
        ipu_product_spec spec = random_spec(&seed, 2, number % 3 ? 20 : 3, number % 4 ? 36 : 2);
        check_product(&seed, &spec);
    }
}

TEST(depthwise_products_match_a_naive_loop) {
    uint64_t seed = 2;
    for (int number = 0; number < 200; number++) {
        ipu_product_spec spec = random_spec(&seed, 40, 1, 1);
        check_product(&seed, &spec);
    }
}

TEST(products_of_many_panels_match_a_naive_loop) {
    static const struct {
        int64_t rows, taps, groups, depth, columns;
    } shapes[] = {{403, 1, 1, 5, 7},   {3, 1, 2, 1001, 5},   {3, 1, 1, 4, 601},  {2, 5, 1, 171, 270},
                  {205, 3, 2, 131, 2}, {1, 1, 1, 401, 1101}, {1, 3, 2, 700, 19}, {7, 1, 2, 901, 1},
                  {300, 3, 5, 1, 1},   {2, 200, 70, 1, 1},   {2, 600, 3, 1, 1}};
    uint64_t seed = 3;
    for (size_t number = 0; number < 2 * IPU_COUNT(shapes); number++) {
        __typeof__(shapes[0]) shape = shapes[number / 2];
        ipu_product_spec spec = matrices(shape.rows, shape.depth, shape.columns);
        spec.rows[0].taps = shape.taps;
        spec.group_rank = 1;
        spec.groups[0] = (ipu_cut){shape.groups, shape.groups, 1};
        spec.depth.extent += shape.depth * 2 / 3;
        spec.input_dtype = spec.output_dtype = number % 2 ? IPU_FLOAT16 : IPU_FLOAT32;
        check_product(&seed, &spec);
    }
}

TEST(scratch_is_bounded) {
    ipu_product_spec spec = matrices(1 << 16, 1 << 16, 1 << 20);
    spec.input_dtype = spec.output_dtype = IPU_FLOAT16;
    ipu_arena arena = {0};
    ipu_kernel kernel;
    assert_ok(ipu_product_prepare(&arena, &spec, &kernel));
    assert_in_range(kernel.scratch_bytes, 1, 2 << 20);
    ipu_arena_release(&arena);
}

TEST(a_single_row_is_not_summed_in_one_chain) {
    const int64_t depth = 100000;
    char *left = poisoned(IPU_FLOAT32, depth), *right = poisoned(IPU_FLOAT32, 2 * depth);
    for (int64_t i = 0; i < 2 * depth; i++) {
        ipu_element_store(IPU_FLOAT32, left, i / 2, 1);
        ipu_element_store(IPU_FLOAT32, right, i, 0.1);
    }
    for (int64_t columns = 1; columns <= 2; columns++) {
        ipu_product_spec spec = matrices(1, depth, columns);
        ipu_arena arena = {0};
        ipu_kernel kernel;
        float out[2] = {0};
        assert_ok(ipu_product_prepare(&arena, &spec, &kernel));
        assert_ok(run_vertex(&kernel, (ipu_vertex){.data = {left, right, (char *)out}}));
        assert_true(is_close(out[0], 10000, 0.05)); /* one chain is out by 1.4 */
        ipu_arena_release(&arena);
    }
    free(left);
    free(right);
}

typedef struct racer {
    const ipu_kernel *kernel;
    float out[5][3];
} racer;

static void *square_ones(void *argument) {
    racer *r = argument;
    float ones[5 * 4];
    for (size_t i = 0; i < IPU_COUNT(ones); i++)
        ones[i] = 1;
    return run_vertex(r->kernel, (ipu_vertex){.data = {(char *)ones, (char *)ones, (char *)r->out}});
}

TEST(threads_may_race_to_the_first_run) {
    ipu_product_spec spec = matrices(5, 4, 3);
    ipu_arena arena = {0};
    ipu_kernel kernel;
    assert_ok(ipu_product_prepare(&arena, &spec, &kernel));
    pthread_t threads[4];
    racer racers[4];
    for (int i = 0; i < 4; i++) {
        racers[i] = (racer){.kernel = &kernel};
        assert_int_equal(pthread_create(&threads[i], NULL, square_ones, &racers[i]), 0);
    }
    for (int i = 0; i < 4; i++) {
        void *status;
        assert_int_equal(pthread_join(threads[i], &status), 0);
        assert_ok(status);
        assert_true(racers[i].out[0][0] == 4 && racers[i].out[4][2] == 4);
    }
    ipu_arena_release(&arena);
}

/* While they are not, all SSE code on the thread runs several times slower. */
TEST(the_upper_halves_of_the_vector_registers_are_left_clear) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx"))
        skip();
    ipu_product_spec spec = matrices(16, 16, 16);
    ipu_arena arena = {0};
    ipu_kernel kernel;
    assert_ok(ipu_product_prepare(&arena, &spec, &kernel));
    _Alignas(64) static char scratch[1 << 16];
    assert_in_range(kernel.scratch_bytes, 0, sizeof scratch);
    ipu_vertex vertex = {.params = kernel.params, .scratch = scratch};
    for (int i = 0; i < 3; i++)
        vertex.data[i] = poisoned(IPU_FLOAT32, 16 * 16);
    uint64_t upper[4] = {0};
    ipu_status *status = kernel.run(&vertex);
    __asm__ volatile("vextractf128 $1, %%ymm0, (%0); vextractf128 $1, %%ymm1, 16(%0)"
                     :
                     : "r"(upper)
                     : "memory");
    assert_ok(status);
    assert_int_equal(upper[0] | upper[1] | upper[2] | upper[3], 0);
    free_operands(&vertex);
    ipu_arena_release(&arena);
#else
    skip();
#endif
}

TEST(the_environment_is_left_alone) {
    uint64_t seed = 4;
    ipu_product_spec spec = matrices(3, 3, 3);
    check_product(&seed, &spec);
    assert_null(getenv("OMP_PROC_BIND"));
}

TEST(bad_specifications_are_refused) {
    ipu_product_spec spec = matrices(2, 2, 2);
    ipu_arena arena = {0};
    ipu_kernel kernel;
    spec.rows[0].stride = 0;
    assert_fails(ipu_product_prepare(&arena, &spec, &kernel), IPU_INVALID, "stride 0");
    spec.rows[0].stride = INT64_MAX;
    assert_fails(ipu_product_prepare(&arena, &spec, &kernel), IPU_UNSUPPORTED, "too many elements");
    spec.input_dtype = IPU_INT32;
    assert_fails(ipu_product_prepare(&arena, &spec, &kernel), IPU_INVALID, "float32 or float16");
    spec.row_rank = 0;
    assert_fails(ipu_product_prepare(&arena, &spec, &kernel), IPU_INVALID, "0 row axes");
    ipu_arena_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_products_match_a_naive_loop),
        cmocka_unit_test(depthwise_products_match_a_naive_loop),
        cmocka_unit_test(products_of_many_panels_match_a_naive_loop),
        cmocka_unit_test(scratch_is_bounded),
        cmocka_unit_test(a_single_row_is_not_summed_in_one_chain),
        cmocka_unit_test(threads_may_race_to_the_first_run),
        cmocka_unit_test(the_upper_halves_of_the_vector_registers_are_left_clear),
        cmocka_unit_test(the_environment_is_left_alone),
        cmocka_unit_test(bad_specifications_are_refused),
    };
    unsetenv("OMP_PROC_BIND");
    RUN_ON_EACH_ISA(tests);
}
