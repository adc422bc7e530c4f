/* A few ops of each kind, against plain loops. */
#include "tests/device/conformance.h"

#include <math.h>

CASE(elementwise_ops_broadcast) {
    enum {
        ROWS = 37,
        COLUMNS = 129
    };
    static float x[ROWS * COLUMNS], bias[COLUMNS], y[ROWS * COLUMNS];
    uint64_t seed = 1;
    fill_randomly(x, COUNT(x), &seed);
    fill_randomly(bias, COUNT(bias), &seed);
    for (size_t i = 0; i < COUNT(y); i++)
        y[i] = tanhf(x[i] + bias[i % COLUMNS]) * x[i];

    ipu_graph *g = f->main;
    ipu_value *input = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(ROWS, COLUMNS));
    ipu_value *sum = binary(g, "add", input, ipu_constant(g, IPU_FLOAT32, DIMS(COLUMNS), bias));
    ipu_host_store(g, "y", binary(g, "mul", unary(g, "tanh", sum), input));
    start(f);
    feed(f, "x", DIMS(ROWS, COLUMNS), x);
    run(f);
    expect_floats(f, "y", DIMS(ROWS, COLUMNS), y);
}

static void check_product(fixture *f, int64_t rows, int64_t inner, int64_t columns, uint64_t *seed) {
    static float a[100 * 100], b[100 * 100], c[100 * 100];
    fill_randomly(a, (size_t)(rows * inner), seed);
    fill_randomly(b, (size_t)(inner * columns), seed);
    for (int64_t i = 0; i < rows * columns; i++) {
        double sum = 0;
        for (int64_t k = 0; k < inner; k++)
            sum += (double)a[i / columns * inner + k] * b[k * columns + i % columns];
        c[i] = (float)sum;
    }

    ipu_module_destroy(f->module);
    assert_ok(ipu_module_create(&f->module));
    ipu_graph *g = ipu_module_main(f->module);
    ipu_value *left = ipu_host_load(g, "a", IPU_FLOAT32, DIMS(rows, inner));
    ipu_host_store(g, "c", binary(g, "matmul", left, ipu_constant(g, IPU_FLOAT32, DIMS(inner, columns), b)));
    start(f);
    feed(f, "a", DIMS(rows, inner), a);
    run(f);
    expect_floats(f, "c", DIMS(rows, columns), c);
}

CASE(products_of_random_shapes) {
    uint64_t seed = 2;
    for (int trial = 0; trial < 8; trial++) {
        int64_t rows = random_int(&seed, 1, 100);
        int64_t inner = random_int(&seed, 1, 100);
        int64_t columns = random_int(&seed, 1, 100);
        set(f, "strict", trial % 2 ? "true" : "false");
        check_product(f, rows, inner, columns, &seed);
    }
}

CASE(views_renumber_elements) {
    ipu_graph *g = f->main;
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(2, 3));
    x = ipu_apply(g, "transpose", 1, &x, 1, &(ipu_attr){"perm", (const int64_t[]){1, 0}, 2, 0});
    ipu_host_store(g, "y",
                   ipu_apply(g, "reshape", 1, &x, 1, &(ipu_attr){"shape", (const int64_t[]){6}, 1, 0}));
    start(f);
    feed(f, "x", DIMS(2, 3), FLOATS(1, 2, 3, 4, 5, 6));
    run(f);
    expect_floats(f, "y", DIMS(6), FLOATS(1, 4, 2, 5, 3, 6));
}

CASE(gather_takes_rows) {
    ipu_graph *g = f->main;
    ipu_value *table = ipu_constant(g, IPU_FLOAT32, DIMS(3, 2), FLOATS(1, 2, 3, 4, 5, 6));
    ipu_host_store(g, "y", binary(g, "gather", table, ipu_host_load(g, "rows", IPU_INT32, DIMS(3))));
    start(f);
    assert_ok(ipu_session_set_input(f->session, "rows", IPU_INT32, DIMS(3), INTS(2, 0, -2)));
    run(f);
    expect_floats(f, "y", DIMS(3, 2), FLOATS(5, 6, 1, 2, 3, 4));
}

CASE(integers_and_bools_are_exact) {
    ipu_graph *g = f->main;
    ipu_value *x = ipu_host_load(g, "x", IPU_INT32, DIMS(2));
    ipu_host_store(g, "next", binary(g, "add", x, integer(g, 1)));
    ipu_host_store(g, "negative", binary(g, "less", x, integer(g, 0)));
    start(f);
    assert_ok(ipu_session_set_input(f->session, "x", IPU_INT32, DIMS(2), INTS(2147483646, -7)));
    run(f);
    assert_memory_equal(output(f, "next", IPU_INT32, DIMS(2)), INTS(2147483647, -6), 8);
    assert_memory_equal(output(f, "negative", IPU_BOOL, DIMS(2)), "\0\1", 2);
}

CASE(half_rounds_but_keeps_the_declared_dtype) {
    build_doubler(f, IPU_FLOAT32, DIMS(2));
    set(f, "half", "true");
    start(f);
    feed(f, "x", DIMS(2), FLOATS(2049, 0.25F)); /* float16 has no odd numbers above 2048 */
    run(f);
    expect_floats(f, "y", DIMS(2), FLOATS(4096, 0.5F));
}

static struct CMUnitTest cases[] = {
    ENTRY(elementwise_ops_broadcast),    ENTRY(products_of_random_shapes),
    ENTRY(views_renumber_elements),      ENTRY(gather_takes_rows),
    ENTRY(integers_and_bools_are_exact), ENTRY(half_rounds_but_keeps_the_declared_dtype),
};
const group op_cases = {"ops", cases, COUNT(cases)};
