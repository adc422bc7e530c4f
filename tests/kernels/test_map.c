/* Shapes, broadcasts and reductions. test_opcodes.c has the arithmetic. */
#include "tests/kernels/harness.h"

typedef struct map_case {
    ipu_map_spec spec;
    ipu_term terms[IPU_MAX_TERMS];
    ipu_dtype dtype;
    ipu_vertex vertex;
    int64_t blocks[IPU_MAX_AXES], valid[IPU_MAX_AXES];
} map_case;

static double wrapped(ipu_dtype dtype, double value) {
    if (ipu_dtype_is_float(dtype))
        return value;
    if (dtype == IPU_BOOL)
        return value != 0;
    int64_t bits = (int64_t)value;
    return ipu_element_load(dtype, &bits, 0);
}

static double combine(ipu_opcode opcode, ipu_dtype dtype, double a, double b) {
    if (opcode == IPU_MUL && !ipu_dtype_is_float(dtype))
        return wrapped(dtype, (uint32_t)((uint64_t)(int64_t)a * (uint64_t)(int64_t)b));
    if (opcode == IPU_MAXIMUM || opcode == IPU_MINIMUM)
        return isnan(a) || (opcode == IPU_MAXIMUM ? a > b : a < b) ? a : b;
    return wrapped(dtype, opcode == IPU_ADD ? a + b : opcode == IPU_SUB ? a - b : a * b);
}

static double evaluate(const map_case *c, const int64_t *index) {
    double values[IPU_MAX_TERMS] = {0}, value = 0;
    for (int i = 0; i < c->spec.expression.term_count; i++) {
        const ipu_term *term = &c->terms[i];
        int first = term->operands[0];
        if (term->opcode == IPU_INPUT)
            value =
                ipu_element_load(c->dtype, c->vertex.data[first],
                                 flat_index(c->spec.rank, c->blocks, index, c->spec.broadcast_axes[first]));
        else if (term->opcode == IPU_IMMEDIATE)
            value = term->immediate;
        else
            value = combine(term->opcode, c->dtype, values[first], values[term->operands[1]]);
        values[i] = value = ipu_dtype_is_float(c->dtype) ? (float)value : value;
    }
    return value;
}

static double random_element(uint64_t *seed, const map_case *c) {
    bool multiplies = c->spec.reduction == IPU_REDUCE_PROD;
    if (ipu_dtype_is_float(c->dtype))
        return multiplies ? 1 + random_float(seed) / 64 : random_float(seed);
    if (c->dtype == IPU_BOOL) /* rare enough that "any" and "all" can go either way */
        return (random_int(seed, 0, 40) == 0) != (multiplies || c->spec.reduction == IPU_REDUCE_MIN);
    return wrapped(c->dtype, (double)(random_int(seed, 0, UINT32_MAX) | multiplies));
}

static void fill_operands(uint64_t *seed, map_case *c) {
    int rank = c->spec.rank;
    for (int axis = 0; axis < rank; axis++) {
        c->blocks[axis] = c->spec.cuts[axis].block;
        c->valid[axis] = valid_count(&c->spec.cuts[axis], c->vertex.index);
    }
    for (int input = 0; input < c->spec.input_count; input++) {
        unsigned absent = c->spec.broadcast_axes[input];
        char *data = c->vertex.data[input] = poisoned(c->dtype, box_elems(rank, c->blocks, absent));
        int64_t index[IPU_MAX_AXES] = {0};
        do
            ipu_element_store(c->dtype, data, flat_index(rank, c->blocks, index, absent),
                              random_element(seed, c));
        while (next_index(rank, c->valid, index));
    }
    c->vertex.data[c->spec.input_count] =
        poisoned(c->spec.output_dtype, box_elems(rank, c->blocks, c->spec.reduced_axes));
}

static void check_output(const map_case *c, const int64_t *kept_index) {
    static const ipu_opcode merges[] = {IPU_ADD, IPU_MUL, IPU_MAXIMUM, IPU_MINIMUM};
    const ipu_map_spec *spec = &c->spec;
    int64_t counts[IPU_MAX_AXES] = {0}, step[IPU_MAX_AXES] = {0}, index[IPU_MAX_AXES] = {0};
    for (int axis = 0; axis < spec->rank; axis++)
        counts[axis] = spec->reduced_axes >> axis & 1 ? c->valid[axis] : 1;
    double expected = rounded_to(c->dtype, ipu_reduction_identity(spec->reduction, c->dtype)), size = 0;
    do {
        for (int axis = 0; axis < spec->rank; axis++)
            index[axis] = kept_index[axis] + step[axis];
        double value = evaluate(c, index);
        expected = combine(merges[spec->reduction], c->dtype, expected, value);
        size += fabs(value);
    } while (next_index(spec->rank, counts, step));
    expected *= spec->scale;
    double tolerance =
        spec->reduction == IPU_REDUCE_PROD ? 1e-7 * size * fabs(expected) + 1e-30 : 1e-6 * size;
    tolerance = ipu_dtype_is_float(c->dtype) ? tolerance + storage_error(spec->output_dtype, expected) : 0;
    double actual = ipu_element_load(spec->output_dtype, c->vertex.data[spec->input_count],
                                     flat_index(spec->rank, c->blocks, kept_index, spec->reduced_axes));
    if (!is_close(actual, rounded_to(spec->output_dtype, expected), tolerance))
        fail_msg("vertex %d gives %.9g, not %.9g", (int)c->vertex.index, actual, expected);
}

static void check_case(uint64_t *seed, map_case *c) {
    ipu_arena arena = {0};
    ipu_kernel kernel;
    c->spec.expression.terms = c->terms;
    fill_operands(seed, c);
    assert_ok(ipu_map_prepare(&arena, &c->spec, &kernel));
    assert_ok(run_vertex(&kernel, c->vertex));
    int64_t counts[IPU_MAX_AXES] = {0}, index[IPU_MAX_AXES] = {0};
    for (int axis = 0; axis < c->spec.rank; axis++)
        counts[axis] = c->spec.reduced_axes >> axis & 1 ? 1 : c->valid[axis];
    do
        check_output(c, index);
    while (next_index(c->spec.rank, counts, index));
    free_operands(&c->vertex);
    ipu_arena_release(&arena);
}

static void choose_expression(uint64_t *seed, map_case *c) {
    static const ipu_opcode opcodes[] = {IPU_ADD, IPU_SUB, IPU_MUL, IPU_MAXIMUM, IPU_MINIMUM};
    bool is_plain = random_int(seed, 0, 2) == 0 || c->dtype == IPU_BOOL ||
                    (c->spec.reduction == IPU_REDUCE_PROD && ipu_dtype_is_float(c->dtype));
    int count = 0;
    c->spec.input_count = is_plain ? 1 : (int)random_int(seed, 0, 3);
    for (; count < c->spec.input_count; count++) {
        c->terms[count] = (ipu_term){IPU_INPUT, c->dtype, {count}, 0};
        if (random_int(seed, 0, 1))
            c->spec.broadcast_axes[count] = (unsigned)random_int(seed, 0, (1 << c->spec.rank) - 1);
    }
    if (!is_plain) {
        c->terms[count++] = (ipu_term){IPU_IMMEDIATE, c->dtype, {0}, random_element(seed, c)};
        for (int64_t left = random_int(seed, 0, 8); left; left--, count++) {
            int a = (int)random_int(seed, 0, count - 1), b = (int)random_int(seed, 0, count - 1);
            c->terms[count] = (ipu_term){opcodes[random_int(seed, 0, 4)], c->dtype, {a, b}, 0};
        }
    }
    c->spec.expression.term_count = count;
}

static void check_random_case(uint64_t *seed, int rank, const int64_t *blocks, int number) {
    map_case c = {.spec = {.rank = rank, .scale = 1}, .vertex.index = number};
    c.dtype = c.spec.output_dtype =
        (ipu_dtype)random_int(seed, 0, random_int(seed, 0, 1) ? IPU_UINT32 : IPU_FLOAT16);
    if (ipu_dtype_is_float(c.dtype)) {
        c.spec.output_dtype = random_int(seed, 0, 2) ? IPU_FLOAT32 : IPU_FLOAT16;
        c.spec.scale = random_int(seed, 0, 2) ? 1 : 0.375;
    }
    for (int axis = 0; axis < rank; axis++)
        c.spec.cuts[axis] = random_cut(seed, blocks[axis]);
    if (random_int(seed, 0, 2)) {
        c.spec.reduced_axes = (unsigned)random_int(seed, 0, (1 << rank) - 1);
        c.spec.reduction = random_int(seed, 0, 1) ? IPU_REDUCE_SUM : (ipu_reduction)random_int(seed, 0, 3);
    }
    choose_expression(seed, &c);
    check_case(seed, &c);
}

TEST(small_blocks_match_a_naive_loop) {
    uint64_t seed = 1;
    for (int number = 0; number < 3000; number++) {
        int rank = (int)random_int(&seed, 0, 5);
        int64_t blocks[5] = {0};
        for (int axis = 0; axis < rank; axis++)
            blocks[axis] = random_int(&seed, 1, axis == rank - 1 ? 40 : 3);
        check_random_case(&seed, rank, blocks, number);
    }
}

TEST(blocks_of_many_patches_match_a_naive_loop) {
    static const int64_t shapes[][3] = {{1, 3, 2100}, {2, 300, 9},  {2, 1100, 2},
                                        {3, 4, 400},  {140, 2, 17}, {1, 2, 1024}};
    uint64_t seed = 2;
    for (int number = 0; number < 300; number++)
        check_random_case(&seed, 3, shapes[number % IPU_COUNT(shapes)], number);
}

TEST(the_most_axes_inputs_and_terms) {
    uint64_t seed = 3;
    map_case c = {.spec = {.rank = IPU_MAX_AXES,
                           .input_count = IPU_MAX_EXPRESSION_INPUTS,
                           .reduced_axes = 0x554,
                           .scale = 1,
                           .output_dtype = IPU_INT8,
                           .expression.term_count = IPU_MAX_TERMS},
                  .dtype = IPU_INT8};
    for (int axis = 0; axis < IPU_MAX_AXES; axis++)
        c.spec.cuts[axis] = (ipu_cut){2, 2, 1};
    for (int i = 0; i < IPU_MAX_EXPRESSION_INPUTS; i++) {
        c.terms[i] = (ipu_term){IPU_INPUT, c.dtype, {i}, 0};
        c.spec.broadcast_axes[i] = (unsigned)random_int(&seed, 0, 0xFFF);
    }
    for (int i = IPU_MAX_EXPRESSION_INPUTS; i < IPU_MAX_TERMS; i++)
        c.terms[i] =
            (ipu_term){i % 3 ? IPU_ADD : IPU_MUL, c.dtype, {i - 1, i - IPU_MAX_EXPRESSION_INPUTS}, 0};
    check_case(&seed, &c);
}

/* Reduces the first axis of a float32 matrix, and returns the first result. */
static float reduce_first_axis(ipu_reduction reduction, char *data, int64_t rows, int64_t columns) {
    const ipu_term input = {IPU_INPUT, IPU_FLOAT32, {0}, 0};
    const ipu_map_spec spec = {.rank = 2,
                               .cuts = {{rows, rows, 1}, {columns, columns, 1}},
                               .expression = {1, &input},
                               .input_count = 1,
                               .reduced_axes = 1,
                               .reduction = reduction,
                               .scale = 1};
    ipu_arena arena = {0};
    ipu_kernel kernel;
    float results[2] = {0};
    assert_ok(ipu_map_prepare(&arena, &spec, &kernel));
    assert_ok(run_vertex(&kernel, (ipu_vertex){.data = {data, (char *)results}}));
    ipu_arena_release(&arena);
    return results[0];
}

TEST(long_sums_stay_accurate) {
    const int64_t count = 1 << 20;
    char *data = poisoned(IPU_FLOAT32, count);
    for (int64_t i = 0; i < count; i++)
        ((float *)data)[i] = 0.1F;
    for (int64_t columns = 1; columns <= 2; columns++)
        assert_true(is_close(reduce_first_axis(IPU_REDUCE_SUM, data, count / columns, columns),
                             0.1 * (double)count / (double)columns, 0.1));
    free(data);
}

TEST(extremes_pass_a_nan_on_from_any_position) {
    for (int64_t columns = 1; columns <= 2; columns++) {
        for (int64_t row = 0; row < 150; row++) {
            float data[300] = {0};
            data[row * columns] = NAN;
            assert_true(isnan(reduce_first_axis(IPU_REDUCE_MAX, (char *)data, 150, columns)));
            assert_true(isnan(reduce_first_axis(IPU_REDUCE_MIN, (char *)data, 150, columns)));
        }
    }
}

TEST(the_output_may_be_an_input) {
    const ipu_term terms[] = {
        {IPU_INPUT, IPU_INT32, {0}, 0}, {IPU_MUL, IPU_INT32, {0, 0}, 0}, {IPU_ADD, IPU_INT32, {1, 0}, 0}};
    const ipu_map_spec spec = {.rank = 1,
                               .cuts = {{1501, 1501, 1}},
                               .expression = {3, terms},
                               .input_count = 1,
                               .scale = 1,
                               .output_dtype = IPU_INT32};
    int32_t data[1501];
    for (int i = 0; i < 1501; i++)
        data[i] = i;
    ipu_arena arena = {0};
    ipu_kernel kernel;
    assert_ok(ipu_map_prepare(&arena, &spec, &kernel));
    assert_ok(run_vertex(&kernel, (ipu_vertex){.data = {(char *)data, (char *)data}}));
    for (int i = 0; i < 1501; i++)
        assert_int_equal(data[i], i * i + i);
    ipu_arena_release(&arena);
}

TEST(bad_specifications_are_refused) {
    ipu_term terms[] = {{IPU_INPUT, IPU_INT32, {1}, 0}, {IPU_EXP, IPU_INT32, {1}, 0}};
    ipu_map_spec spec = {.rank = 2,
                         .cuts = {{4, 0, 1}, {INT64_C(1) << 40, INT64_C(1) << 40, 1}},
                         .expression = {2, terms},
                         .input_count = 1,
                         .scale = 1};
    ipu_arena arena = {0};
    ipu_kernel kernel;
    assert_fails(ipu_map_prepare(&arena, &spec, &kernel), IPU_INVALID, "term 0: it reads input 1 of 1");
    terms[0].operands[0] = 0;
    assert_fails(ipu_map_prepare(&arena, &spec, &kernel), IPU_INVALID, "term 1: it reads term 1");
    terms[1].operands[0] = 0;
    assert_fails(ipu_map_prepare(&arena, &spec, &kernel), IPU_INVALID, "cannot give int32");
    terms[1].opcode = IPU_NEG;
    assert_fails(ipu_map_prepare(&arena, &spec, &kernel), IPU_INVALID, "i32 cannot be stored as f32");
    spec.output_dtype = IPU_INT32;
    assert_fails(ipu_map_prepare(&arena, &spec, &kernel), IPU_INVALID, "into blocks of 0");
    spec.cuts[0] = spec.cuts[1];
    assert_fails(ipu_map_prepare(&arena, &spec, &kernel), IPU_UNSUPPORTED, "too many elements");
    ipu_arena_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_blocks_match_a_naive_loop),
        cmocka_unit_test(blocks_of_many_patches_match_a_naive_loop),
        cmocka_unit_test(the_most_axes_inputs_and_terms),
        cmocka_unit_test(long_sums_stay_accurate),
        cmocka_unit_test(extremes_pass_a_nan_on_from_any_position),
        cmocka_unit_test(the_output_may_be_an_input),
        cmocka_unit_test(bad_specifications_are_refused),
    };
    RUN_ON_EACH_ISA(tests);
}
