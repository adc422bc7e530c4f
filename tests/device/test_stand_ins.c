/* Stand-ins and host functions, through the public API. */
#include "tests/device/fixture.h"

#include <ipusim/gradient.h>
#include <ipusim/stand_in.h>
#include <pthread.h>

#define CYCLES(number) 1, ((const ipu_attr[]){{"cycles", (const int64_t[]){number}, 1, 0}})

static struct {
    int calls, failing_call;
    int replicas[8];
    pthread_t thread;
} seen;

static int64_t elems(const ipu_host_array *array) {
    int64_t count = 1;
    for (int axis = 0; axis < array->rank; axis++)
        count *= array->dims[axis];
    return count;
}

/* factor * x^2 */
static const char *square(const void *params, int replica, size_t input_count, const ipu_host_array *inputs,
                          size_t result_count, const ipu_host_array *results) {
    seen.thread = pthread_self();
    seen.replicas[(size_t)seen.calls % COUNT(seen.replicas)] = replica;
    if (++seen.calls == seen.failing_call)
        return "out of luck";
    if (input_count != 1 || result_count != 1 || inputs->dtype != IPU_FLOAT32 ||
        results->dtype != IPU_FLOAT32)
        return "wrong operands";
    const float *x = inputs->data;
    for (int64_t i = 0; i < elems(inputs); i++)
        ((float *)results->data)[i] += *(const float *)params * x[i] * x[i];
    return NULL;
}

static const char *square_gradient(const void *params, int replica, size_t input_count,
                                   const ipu_host_array *inputs, size_t result_count,
                                   const ipu_host_array *results) {
    (void)replica;
    if (input_count != 2 || result_count != 1)
        return "wrong operands";
    for (int64_t i = 0; i < elems(inputs); i++)
        ((float *)results->data)[i] =
            2 * *(const float *)params * ((float *)inputs[0].data)[i] * ((float *)inputs[1].data)[i];
    return NULL;
}

static ipu_value *call_square(ipu_graph *g, ipu_value *x, float factor, ipu_host_fn gradient,
                              size_t attr_count, const ipu_attr *attrs) {
    const ipu_host_function *function =
        ipu_module_add_host_function(ipu_graph_module(g), square, gradient, &factor, sizeof factor);
    const ipu_host_array type = {ipu_value_dtype(x), ipu_value_rank(x), ipu_value_dims(x), NULL};
    ipu_value *y = NULL;
    ipu_call_host(g, function, 1, &x, attr_count, attrs, 1, &type, &y);
    seen.calls = seen.failing_call = 0;
    return y;
}

static void build_square(fixture *f, size_t attr_count, const ipu_attr *attrs) {
    ipu_value *x = ipu_host_load(f->main, "x", IPU_FLOAT32, DIMS(2));
    ipu_module_set_source(f->module, "mine", "net.c", 7);
    ipu_host_store(f->main, "y", call_square(f->main, x, 1, NULL, attr_count, attrs));
}

static void start_again(fixture *f, ipu_status *(*create)(ipu_module **out_module)) {
    ipu_module_destroy(f->module);
    assert_ok(create(&f->module));
    f->main = ipu_module_main(f->module);
}

static int64_t estimated_cycles(fixture *f) {
    ipu_profile *profile;
    assert_ok(ipu_estimate(f->module, f->options, &profile));
    int64_t cycles = ipu_profile_cycles(profile);
    ipu_profile_destroy(profile);
    return cycles;
}

static void expect_cycles_as_estimated(fixture *f) {
    ipu_profile *profile;
    assert_ok(ipu_session_profile(f->session, &profile));
    assert_int_equal(ipu_profile_cycles(profile), estimated_cycles(f));
    ipu_profile_destroy(profile);
}

CASE(a_function_sees_views_of_any_shape_row_major) {
    static float x[60 * 90];
    static float expected[60 * 90];
    uint64_t seed = 1;
    set(f, "strict", "true");
    for (int trial = 0; trial < 12; trial++) {
        const int64_t rows = random_int(&seed, 0, 60);
        const int64_t columns = random_int(&seed, 1, 90);
        start_again(f, ipu_module_create);
        set(f, "device", trial % 2 ? "cpu" : "sim");
        ipu_value *loaded = ipu_host_load(f->main, "x", IPU_FLOAT32, DIMS(rows, columns));
        ipu_value *turned = ipu_apply(f->main, "transpose", 1, &loaded, 1,
                                      &(ipu_attr){"perm", (const int64_t[]){1, 0}, 2, 0});
        ipu_host_store(f->main, "y",
                       binary(f->main, "add", call_square(f->main, turned, 3, NULL, CYCLES(5)), turned));
        start(f);
        start_again(f, ipu_module_create); /* the session must not need the module */
        fill_randomly(x, COUNT(x), &seed);
        for (int64_t i = 0; i < rows * columns; i++)
            expected[i % columns * rows + i / columns] = 3 * x[i] * x[i] + x[i];
        feed(f, "x", DIMS(rows, columns), x);
        run(f);
        expect_floats(f, "y", DIMS(columns, rows), expected);
    }
}

CASE(replicas_take_turns_on_the_callers_thread) {
    build_square(f, CYCLES(5));
    set(f, "replicas", "2");
    set(f, "iterations", "2");
    start(f);
    feed(f, "x", DIMS(4, 2), FLOATS(1, 2, 3, 4, 5, 6, 7, 8));
    run(f);
    expect_floats(f, "y", DIMS(4, 2), FLOATS(1, 4, 9, 16, 25, 36, 49, 64));
    assert_int_equal(seen.calls, 4);
    assert_memory_equal(seen.replicas, INTS(0, 1, 0, 1), 4 * sizeof(int));
    assert_true(pthread_equal(seen.thread, pthread_self()));
}

CASE(a_loop_costs_the_stated_cycles_each_pass) {
    int64_t totals[2];
    for (int64_t dear = 0; dear < 2; dear++) {
        start_again(f, ipu_module_create);
        ipu_graph *body = ipu_module_add_graph(f->module, "body");
        ipu_value *carried = ipu_graph_add_parameter(body, IPU_FLOAT32, DIMS(2));
        ipu_graph_add_result(body, call_square(body, carried, 1, NULL, CYCLES(dear * 70000)));
        ipu_value *x = ipu_constant(f->main, IPU_FLOAT32, DIMS(2), FLOATS(-1, 2));
        ipu_repeat(f->main, body, 3, &x, &x);
        ipu_host_store(f->main, "y", x);
        totals[dear] = estimated_cycles(f);
        assert_int_equal(seen.calls, 0);
    }
    assert_int_equal(totals[1] - totals[0], 3 * 70000);
    start(f);
    run(f);
    expect_floats(f, "y", DIMS(2), FLOATS(1, 256));
    expect_cycles_as_estimated(f);
}

CASE(pipelined_stages_overlap) {
    ipu_graph *body = ipu_module_add_graph(f->module, "body");
    ipu_module_set_placement(f->module, 0, 0);
    ipu_value *x = ipu_host_load(body, "x", IPU_FLOAT32, SCALAR);
    x = ipu_copy_to_ipu(body, call_square(body, x, 2, NULL, CYCLES(100000000)), 1);
    ipu_module_set_placement(f->module, 1, 1);
    ipu_host_store(body, "y", call_square(body, x, -1, NULL, CYCLES(100000000)));
    ipu_module_set_placement(f->module, 0, -1);
    ipu_pipeline(f->main, body, 4, NULL, NULL);
    start(f);
    feed(f, "x", DIMS(4), FLOATS(0, 1, 2, 3));
    run(f);
    expect_floats(f, "y", DIMS(4), FLOATS(0, -4, -64, -324));
    expect_cycles_as_estimated(f);
    assert_int_equal(estimated_cycles(f) / 100000000, 5);
}

CASE(only_a_trip_to_the_host_runs_unread) {
    ipu_value *x = ipu_constant(f->main, IPU_FLOAT32, DIMS(2), FLOATS(1, 2));
    call_square(f->main, x, 1, NULL, CYCLES(0));
    const int64_t without_trip = estimated_cycles(f);
    call_square(f->main, x, 1, NULL, 1, &(ipu_attr){.name = "on_host", .real = 1});
    start(f);
    run(f);
    assert_int_equal(seen.calls, 1);
    assert_true(estimated_cycles(f) > without_trip + 1000);
    expect_cycles_as_estimated(f);
}

CASE(the_half_option_leaves_a_function_its_types) {
    build_square(f, CYCLES(5));
    set(f, "half", "true");
    start(f);
    feed(f, "x", DIMS(2), FLOATS(3, 63));
    run(f);
    expect_floats(f, "y", DIMS(2), FLOATS(9, 3968));
}

CASE(a_failure_ends_the_run_and_leaves_the_session_usable) {
    build_square(f, CYCLES(5));
    set(f, "replicas", "2");
    start(f);
    feed(f, "x", DIMS(2), FLOATS(1, 2));
    seen.failing_call = 2;
    assert_fails(ipu_session_run(f->session, NULL, NULL), IPU_INVALID,
                 "replica 1: in host_call 'mine' (net.c:7), on IPU 0: the host function failed: out of luck");
    run(f);
    expect_floats(f, "y", DIMS(2, 2), FLOATS(1, 4, 1, 4));
}

CASE(hardware_refuses_a_host_function) {
    build_square(f, CYCLES(5));
    set(f, "device", "ipu");
    assert_fails(ipu_session_create(f->module, f->options, &f->session), IPU_UNSUPPORTED,
                 "(net.c:7): a host function stands in for it");
}

static ipu_graph *differentiate_square(fixture *f, ipu_host_fn gradient) {
    start_again(f, ipu_module_create_editable);
    ipu_graph *forward = ipu_module_add_graph(f->module, "forward");
    ipu_value *x = ipu_graph_add_parameter(forward, IPU_FLOAT32, DIMS(2));
    ipu_value *y = call_square(forward, x, 3, gradient, CYCLES(5));
    ipu_graph_add_result(forward, y);
    const ipu_gradient *made = ipu_differentiate(forward, 1, &y, 1, &x, 0, NULL);
    return made ? ipu_gradient_backward(made) : NULL;
}

CASE(a_gradient_needs_a_function_of_its_own) {
    differentiate_square(f, NULL);
    assert_fails(ipu_module_check(f->module), IPU_UNSUPPORTED, "give it a gradient function");
    ipu_graph *backward = differentiate_square(f, square_gradient);
    ipu_value *arguments[] = {ipu_constant(f->main, IPU_FLOAT32, DIMS(2), FLOATS(1, 10)),
                              ipu_constant(f->main, IPU_FLOAT32, DIMS(2), FLOATS(2, -1))};
    ipu_value *dx = NULL;
    ipu_call(f->main, backward, arguments, &dx);
    ipu_host_store(f->main, "dx", dx);
    start(f);
    run(f);
    expect_floats(f, "dx", DIMS(2), FLOATS(12, -60));
}

static const char *unary_stand_in(void *op_name, ipu_graph *g, ipu_custom_op *op) {
    ipu_custom_op_set_result(op, 0, unary(g, op_name, ipu_custom_op_input(op, 0)));
    return ipu_custom_op_attr(op, 0) ? "it takes no attributes" : NULL;
}

static ipu_value *apply_acme(ipu_graph *g, int64_t version, ipu_value *x) {
    ipu_apply_custom(g, "com.acme", "Op", version, 1, &x, 0, NULL, 1, &x);
    return x;
}

static const char *recursive_stand_in(void *context, ipu_graph *g, ipu_custom_op *op) {
    (void)context;
    ipu_custom_op_set_result(op, 0, apply_acme(g, 1, ipu_custom_op_input(op, 0)));
    return NULL;
}

CASE(a_stand_in_serves_until_the_next_version) {
    assert_ok(ipu_stand_in_register("com.acme", "Op", 2, unary_stand_in, "exp"));
    assert_ok(ipu_stand_in_register("com.acme", "Op", 4, unary_stand_in, "neg"));
    assert_ok(ipu_stand_in_register("com.acme", "Op", 2, unary_stand_in, "sqrt"));
    ipu_host_store(f->main, "three", apply_acme(f->main, 3, number(f->main, 9)));
    ipu_host_store(f->main, "four", apply_acme(f->main, 4, number(f->main, 9)));
    assert_null(apply_acme(f->main, 1, number(f->main, 9)));
    assert_fails(ipu_module_take_error(f->module), IPU_UNSUPPORTED, "only for versions after 1");
    assert_ok(ipu_stand_in_register("com.acme", "Op", 2, NULL, NULL));
    assert_ok(ipu_stand_in_register("com.acme", "Op", 4, NULL, NULL));
    start(f);
    run(f);
    expect_floats(f, "three", SCALAR, FLOATS(3));
    expect_floats(f, "four", SCALAR, FLOATS(-9));
    apply_acme(f->main, 4, number(f->main, 9));
    assert_fails(ipu_module_check(f->module), IPU_UNSUPPORTED, "@ipusim.stand_in(\"com.acme\", \"Op\", 4)");
}

#define assert_refused(text) assert_fails(ipu_module_take_error(f->module), IPU_INVALID, text)

CASE(mistakes_are_named) {
    ipu_value *x = number(f->main, 1);
    ipu_value *results[2];
    assert_fails(ipu_stand_in_register(NULL, "Op", 1, unary_stand_in, NULL), IPU_INVALID, "needs a domain");
    assert_fails(ipu_stand_in_register("com.acme", "Op", 0, unary_stand_in, NULL), IPU_INVALID, "at least 1");
    assert_ok(ipu_stand_in_register("com.acme", "Op", 1, unary_stand_in, "neg"));
    ipu_apply_custom(f->main, "com.acme", "Op", 1, 1, &x, 0, NULL, 2, results);
    assert_null(results[0]);
    assert_refused("Op: its stand-in did not set result 1");
    ipu_apply_custom(f->main, "com.acme", "Op", 1, 1, &x, 0, NULL, 0, NULL);
    assert_refused("sets result 0, but it has only 0");
    ipu_apply_custom(f->main, "com.acme", "Op", 1, 1, &x, 1, &(ipu_custom_attr){.name = "a"}, 1, results);
    assert_refused("attribute 0 needs");
    ipu_apply_custom(f->main, "com.acme", "Op", 1, 1, &x, 1,
                     &(ipu_custom_attr){.name = "a", .count = 1, .reals = &(double){1}}, 1, results);
    assert_refused("its stand-in failed: it takes no attributes");
    assert_ok(ipu_stand_in_register("com.acme", "Op", 1, recursive_stand_in, NULL));
    apply_acme(f->main, 1, x);
    assert_refused("recursive");
    assert_ok(ipu_stand_in_register("com.acme", "Op", 1, NULL, NULL));
    call_square(f->main, x, 1, NULL, 0, NULL);
    assert_refused("needs 'cycles'");
    call_square(f->main, x, 1, NULL, CYCLES(-1));
    assert_refused("'cycles' must be from 0");
    ipu_call_host(f->main, NULL, 1, &x, CYCLES(1), 0, NULL, NULL);
    assert_refused("not one of this module's");
    assert_null(ipu_module_add_host_function(f->module, NULL, NULL, NULL, 0));
    assert_refused("is NULL");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ENTRY(a_function_sees_views_of_any_shape_row_major),
        ENTRY(replicas_take_turns_on_the_callers_thread),
        ENTRY(a_loop_costs_the_stated_cycles_each_pass),
        ENTRY(pipelined_stages_overlap),
        ENTRY(only_a_trip_to_the_host_runs_unread),
        ENTRY(the_half_option_leaves_a_function_its_types),
        ENTRY(a_failure_ends_the_run_and_leaves_the_session_usable),
        ENTRY(hardware_refuses_a_host_function),
        ENTRY(a_gradient_needs_a_function_of_its_own),
        ENTRY(a_stand_in_serves_until_the_next_version),
        ENTRY(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
