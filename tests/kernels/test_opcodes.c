/* Every opcode on every dtype, against arithmetic in double or 64-bit integers. */
#include "tests/kernels/harness.h"

#include <float.h>

static const double edges[] = {
    0,       -0.0,   1,     -1,         2,       -2,        3,        -3,        0.5,   -0.5,
    1.5,     2.5,    -2.5,  0.49999997, 7,       8,         15,       16,        31,    32,
    33,      88.7,   89,    -87.4,      -100,    -104.5,    127,      -128,      255,   256,
    32767,   -32768, 65504, 65520,      65535,   8388607.5, 1e-5,     -1e-10,    1e-40, 0x1p31,
    -0x1p31, 0x1p32, 1e30,  -1e30,      FLT_MAX, -FLT_MAX,  INFINITY, -INFINITY, NAN};

enum {
    EDGE_COUNT = IPU_COUNT(edges),
    PAIR_COUNT = EDGE_COUNT * EDGE_COUNT
};

static double wrapped(ipu_dtype dtype, uint64_t bits) {
    return ipu_element_load(dtype, &bits, 0);
}

static double float_result(ipu_opcode opcode, double a, double b) {
    static double (*const functions[IPU_OPCODE_COUNT])(double) = {
        [IPU_ABS] = fabs,  [IPU_FLOOR] = floor, [IPU_CEIL] = ceil, [IPU_ROUND] = rint,  [IPU_SQRT] = sqrt,
        [IPU_EXP] = exp,   [IPU_EXPM1] = expm1, [IPU_LOG] = log,   [IPU_LOG1P] = log1p, [IPU_TANH] = tanh,
        [IPU_ERF] = erf,   [IPU_SIN] = sin,     [IPU_COS] = cos,   [IPU_TAN] = tan,     [IPU_ASIN] = asin,
        [IPU_ACOS] = acos, [IPU_ATAN] = atan};
    switch (opcode) {
    case IPU_NEG:
        return -a;
    case IPU_SIGN:
        return isnan(a) ? a : (a > 0) - (a < 0);
    case IPU_SIGMOID:
        return 1 / (1 + exp(-a));
    case IPU_ADD:
        return a + b;
    case IPU_SUB:
        return a - b;
    case IPU_MUL:
        return a * b;
    case IPU_DIV:
        return a / b;
    case IPU_FMOD:
        return fmod(a, b);
    case IPU_POW:
        return pow(a, b);
    case IPU_MAXIMUM:
        return isnan(a) || a > b ? a : b;
    case IPU_MINIMUM:
        return isnan(a) || a < b ? a : b;
    case IPU_EQUAL:
        return a == b;
    case IPU_LESS:
        return a < b;
    case IPU_LESS_EQUAL:
        return a <= b;
    default:
        return functions[opcode](a);
    }
}

static uint64_t integer_power(int64_t base, int64_t exponent) {
    if (exponent < 0)
        return base ? (uint64_t)(int64_t)pow((double)base, (double)exponent) : 0;
    uint64_t result = 1;
    for (int bit = 31; bit >= 0; bit--)
        result *= result * (exponent >> bit & 1 ? (uint64_t)base : 1);
    return result;
}

static uint64_t integer_result(ipu_opcode opcode, int64_t a, int64_t b) {
    int64_t shift = b < 0 || b > 32 ? 32 : b;
    switch (opcode) {
    case IPU_MUL:
        return (uint64_t)a * (uint64_t)b;
    case IPU_DIV:
        return b ? a / b : 0;
    case IPU_FMOD:
        return b ? a % b : 0;
    case IPU_POW:
        return integer_power(a, b);
    case IPU_NOT:
        return ~a;
    case IPU_AND:
        return a & b;
    case IPU_OR:
        return a | b;
    case IPU_XOR:
        return a ^ b;
    case IPU_SHIFT_LEFT:
        return (uint64_t)a << shift;
    case IPU_SHIFT_RIGHT:
        return a >> shift;
    default:
        return (int64_t)float_result(opcode, (double)a, (double)b);
    }
}

static double expected_result(ipu_opcode opcode, ipu_dtype dtype, double a, double b) {
    bool has_finite_operands = isfinite(a) && (isfinite(b) || ipu_opcode_arity(opcode) == 1);
    bool is_logarithm = opcode == IPU_LOG || opcode == IPU_LOG1P;
    if (dtype == IPU_FLOAT16 && has_finite_operands && !is_logarithm &&
        fabs(float_result(opcode, a, b)) > 65504)
        return copysign(65504, float_result(opcode, a, b));
    if (ipu_dtype_is_float(dtype))
        return float_result(opcode, a, b);
    if (dtype == IPU_BOOL && opcode == IPU_NOT)
        return a == 0;
    return wrapped(dtype, integer_result(opcode, (int64_t)a, (int64_t)b));
}

static bool applies(ipu_opcode opcode, ipu_dtype dtype) {
    if (dtype == IPU_BOOL)
        return opcode >= IPU_MAXIMUM && opcode != IPU_SHIFT_LEFT && opcode != IPU_SHIFT_RIGHT;
    if (ipu_dtype_is_float(dtype))
        return opcode < IPU_NOT || opcode >= IPU_EQUAL;
    return opcode < IPU_FLOOR || opcode >= IPU_ADD;
}

/* Evaluates terms over `count` elements of up to two inputs. The caller frees the result. */
static char *evaluate(const ipu_term *terms, int term_count, char *a, char *b, int64_t count,
                      ipu_dtype output_dtype) {
    const ipu_map_spec spec = {.rank = 1,
                               .cuts = {{count, count, 1}},
                               .expression = {term_count, terms},
                               .input_count = 2,
                               .scale = 1,
                               .output_dtype = output_dtype};
    ipu_arena arena = {0};
    ipu_kernel kernel;
    char *out = poisoned(output_dtype, count);
    assert_ok(ipu_map_prepare(&arena, &spec, &kernel));
    assert_ok(run_vertex(&kernel, (ipu_vertex){.data = {a, b, out}}));
    ipu_arena_release(&arena);
    return out;
}

/* With `repeats` of 1 and of EDGE_COUNT, two of these hold every pair of edge values. */
static char *edge_operand(ipu_dtype dtype, int64_t repeats) {
    char *data = poisoned(dtype, PAIR_COUNT);
    for (int64_t i = 0; i < PAIR_COUNT; i++)
        ipu_element_store(dtype, data, i, edges[i / repeats % EDGE_COUNT]);
    return data;
}

static double float_ulp(double value) {
    return value == 0 ? 0x1p-149 : fmax(ldexp(1, ilogb(value) - 23), 0x1p-149);
}

static void check_result(ipu_opcode opcode, ipu_dtype dtype, double a, double b, double actual,
                         double expected) {
    bool is_approximate = (opcode >= IPU_EXP && opcode <= IPU_ATAN) || opcode == IPU_POW;
    double stored = rounded_to(dtype, expected), tolerance = 0;
    if (is_approximate && ipu_dtype_is_float(dtype) && isfinite(stored))
        tolerance = 3 * float_ulp(stored) + storage_error(dtype, stored);
    if (!is_close(actual, dtype == IPU_FLOAT32 && tolerance > 0 ? expected : stored, tolerance))
        fail_msg("opcode %d on %.9g and %.9g gives %s %.9g, not %.9g", (int)opcode, a, b,
                 ipu_dtype_name(dtype), actual, expected);
}

static void check_opcode(ipu_opcode opcode, ipu_dtype dtype, char *a, char *b, int64_t count) {
    ipu_dtype result = opcode >= IPU_EQUAL ? IPU_BOOL : dtype;
    /* The cast shows whether a narrow integer wraps at once, rather than when it is stored. */
    ipu_dtype shown = ipu_dtype_bytes(result) < 4 && result != IPU_FLOAT16 ? IPU_INT32 : result;
    const ipu_term terms[] = {{IPU_INPUT, dtype, {0}, 0},
                              {IPU_INPUT, dtype, {1}, 0},
                              {opcode, result, {0, 1}, 0},
                              {IPU_CAST, shown, {2}, 0}};
    char *out = evaluate(terms, 4, a, b, count, shown);
    for (int64_t i = 0; i < count; i++) {
        double x = ipu_element_load(dtype, a, i), y = ipu_element_load(dtype, b, i);
        check_result(opcode, shown, x, y, ipu_element_load(shown, out, i),
                     expected_result(opcode, dtype, x, y));
    }
    free(out);
}

TEST(every_opcode_on_every_pair_of_edge_values) {
    for (ipu_dtype dtype = IPU_FLOAT32; dtype <= IPU_UINT32; dtype++) {
        char *a = edge_operand(dtype, 1), *b = edge_operand(dtype, EDGE_COUNT);
        for (ipu_opcode opcode = IPU_NEG; opcode < IPU_WHERE; opcode++)
            if (applies(opcode, dtype))
                check_opcode(opcode, dtype, a, b, ipu_opcode_arity(opcode) == 1 ? EDGE_COUNT : PAIR_COUNT);
        free(a);
        free(b);
    }
}

TEST(float_functions_are_within_three_ulp) {
    const int64_t count = 20001;
    uint64_t seed = 1;
    char *data = poisoned(IPU_FLOAT32, count);
    for (int64_t i = 0; i < count; i++) {
        int exponent = (int)(i % 4 ? random_int(&seed, -2, 7) : random_int(&seed, -140, 127));
        ipu_element_store(IPU_FLOAT32, data, i, ldexp(random_float(&seed) * 0.999, exponent));
    }
    for (ipu_opcode opcode = IPU_FLOOR; opcode <= IPU_ERF; opcode++)
        check_opcode(opcode, IPU_FLOAT32, data, data, count);
    free(data);
}

TEST(bits_do_not_depend_on_position) {
    const int64_t count = 37;
    uint64_t seed = 2;
    float data[37];
    for (int64_t i = 0; i < count; i++)
        data[i] = 0.5F + 0.5F * random_float(&seed);
    for (ipu_opcode opcode = IPU_NEG; opcode <= IPU_MINIMUM; opcode++) {
        const ipu_term terms[] = {{IPU_INPUT, IPU_FLOAT32, {0}, 0},
                                  {opcode, IPU_FLOAT32, {0, 0}, 0},
                                  {IPU_ADD, IPU_FLOAT32, {1, 0}, 0}};
        char *together = evaluate(terms, 3, (char *)data, NULL, count, IPU_FLOAT32);
        for (int64_t i = 0; i < count; i++) {
            char *alone = evaluate(terms, 3, (char *)&data[i], NULL, 1, IPU_FLOAT32);
            assert_memory_equal(alone, together + i * 4, 4);
            free(alone);
        }
        free(together);
    }
}

static void check_cast(ipu_dtype from, ipu_dtype to, char *data) {
    ipu_dtype shown = ipu_dtype_is_float(to) ? IPU_FLOAT32 : to == IPU_UINT32 ? to : IPU_INT32;
    const ipu_term terms[] = {{IPU_INPUT, from, {0}, 0}, {IPU_CAST, to, {0}, 0}, {IPU_CAST, shown, {1}, 0}};
    char *stored = evaluate(terms, 2, data, NULL, EDGE_COUNT, to),
         *passed_on = evaluate(terms, 3, data, NULL, EDGE_COUNT, shown);
    for (int64_t i = 0; i < EDGE_COUNT; i++) {
        double x = ipu_element_load(from, data, i);
        bool wraps = !ipu_dtype_is_float(from) && !ipu_dtype_is_float(to) && to != IPU_BOOL;
        double expected = wraps ? wrapped(to, (uint64_t)(int64_t)x) : rounded_to(to, x);
        check_result(IPU_CAST, to, x, from, ipu_element_load(to, stored, i), expected);
        check_result(IPU_CAST, to, x, from, ipu_element_load(shown, passed_on, i), expected);
    }
    free(stored);
    free(passed_on);
}

TEST(casts_between_all_dtypes) {
    for (ipu_dtype from = IPU_FLOAT32; from <= IPU_UINT32; from++) {
        char *data = edge_operand(from, 1);
        for (ipu_dtype to = IPU_FLOAT32; to <= IPU_UINT32; to++)
            check_cast(from, to, data);
        free(data);
    }
}

TEST(where_chooses_between_an_input_and_an_immediate) {
    char *condition = edge_operand(IPU_UINT8, 1); /* any byte but 0 is true */
    for (ipu_dtype dtype = IPU_FLOAT32; dtype <= IPU_UINT32; dtype++) {
        const ipu_term terms[] = {{IPU_INPUT, IPU_BOOL, {0}, 0},
                                  {IPU_INPUT, dtype, {1}, 0},
                                  {IPU_IMMEDIATE, dtype, {0}, -5},
                                  {IPU_WHERE, dtype, {0, 1, 2}, 0}};
        char *data = edge_operand(dtype, EDGE_COUNT),
             *out = evaluate(terms, 4, condition, data, PAIR_COUNT, dtype);
        for (int64_t i = 0; i < PAIR_COUNT; i++) {
            double x = ipu_element_load(dtype, data, i);
            check_result(IPU_WHERE, dtype, x, condition[i], ipu_element_load(dtype, out, i),
                         condition[i] ? x : -5);
        }
        free(data);
        free(out);
    }
    free(condition);
}

TEST(immediate_powers) {
    static const double exponents[] = {1, 2, 3, -1, 0.5, -0.5, 0.75, -0.75, -2, 1.5, 0};
    char *data = edge_operand(IPU_FLOAT32, 1);
    for (size_t e = 0; e < IPU_COUNT(exponents); e++) {
        const ipu_term terms[] = {{IPU_INPUT, IPU_FLOAT32, {0}, 0},
                                  {IPU_IMMEDIATE, IPU_FLOAT32, {0}, exponents[e]},
                                  {IPU_POW, IPU_FLOAT32, {0, 1}, 0}};
        char *out = evaluate(terms, 3, data, NULL, EDGE_COUNT, IPU_FLOAT32);
        for (int64_t i = 0; i < EDGE_COUNT; i++) {
            double x = ipu_element_load(IPU_FLOAT32, data, i);
            /* As in NumPy and PyTorch, roots follow sqrt at -0 and at minus infinity, where pow differs. */
            bool is_root = exponents[e] != 0 && fabs(exponents[e]) < 1;
            double expected = is_root ? pow(sqrt(x), 2 * exponents[e]) : pow(x, exponents[e]);
            check_result(IPU_POW, IPU_FLOAT32, x, exponents[e], ipu_element_load(IPU_FLOAT32, out, i),
                         expected);
        }
        free(out);
    }
    free(data);
}

TEST(float16_is_rounded_only_when_stored) {
    const ipu_term terms[] = {{IPU_IMMEDIATE, IPU_FLOAT16, {0}, 100001},
                              {IPU_IMMEDIATE, IPU_FLOAT16, {0}, 2},
                              {IPU_ADD, IPU_FLOAT16, {0, 1}, 0},
                              {IPU_SUB, IPU_FLOAT16, {2, 0}, 0}};
    char *out = evaluate(terms, 4, NULL, NULL, 1, IPU_FLOAT16);
    assert_true(ipu_element_load(IPU_FLOAT16, out, 0) == 2);
    free(out);
}

TEST(a_copy_keeps_every_float16) {
    const ipu_term input = {IPU_INPUT, IPU_FLOAT16, {0}, 0};
    static uint16_t halves[1 << 16];
    for (unsigned bits = 0; bits < IPU_COUNT(halves); bits++)
        halves[bits] = (uint16_t)((bits & 0x7FFF) > 0x7C00 ? bits | 0x200 : bits); /* NaNs are quiet */
    char *out = evaluate(&input, 1, (char *)halves, NULL, IPU_COUNT(halves), IPU_FLOAT16);
    assert_memory_equal(out, halves, sizeof halves);
    free(out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_opcode_on_every_pair_of_edge_values),
        cmocka_unit_test(float_functions_are_within_three_ulp),
        cmocka_unit_test(bits_do_not_depend_on_position),
        cmocka_unit_test(casts_between_all_dtypes),
        cmocka_unit_test(where_chooses_between_an_input_and_an_immediate),
        cmocka_unit_test(immediate_powers),
        cmocka_unit_test(float16_is_rounded_only_when_stored),
        cmocka_unit_test(a_copy_keeps_every_float16),
    };
    RUN_ON_EACH_ISA(tests);
}
