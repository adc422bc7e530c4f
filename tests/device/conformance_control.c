/* Calls, repeats and branches. */
#include "tests/device/conformance.h"

/* x -> x `op` operand, on two floats. */
static ipu_graph *add_function(fixture *f, const char *op, float operand) {
    ipu_graph *g = ipu_module_add_graph(f->module, op);
    ipu_value *x = ipu_graph_add_parameter(g, IPU_FLOAT32, DIMS(2));
    ipu_graph_add_result(g, binary(g, op, x, number(g, operand)));
    return g;
}

static ipu_value *call(ipu_graph *g, ipu_graph *callee, ipu_value *x) {
    ipu_value *y = NULL;
    ipu_call(g, callee, &x, &y);
    return y;
}

CASE(a_second_call_spares_the_first_result) {
    ipu_graph *g = f->main;
    ipu_graph *triple = add_function(f, "mul", 3);
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(2));
    ipu_value *once = call(g, triple, x);
    ipu_value *twice = call(g, triple, once);
    ipu_host_store(g, "y", binary(g, "add", binary(g, "add", x, once), twice));
    start(f);
    feed(f, "x", DIMS(2), FLOATS(1, 2));
    run(f);
    expect_floats(f, "y", DIMS(2), FLOATS(13, 26));
}

CASE(a_repeat_carries_its_results) {
    ipu_graph *body = ipu_module_add_graph(f->module, "fibonacci");
    ipu_value *a = ipu_graph_add_parameter(body, IPU_FLOAT32, SCALAR);
    ipu_value *b = ipu_graph_add_parameter(body, IPU_FLOAT32, SCALAR);
    ipu_graph_add_result(body, binary(body, "add", a, b));
    ipu_graph_add_result(body, a);
    ipu_host_store(body, "terms", a);
    ipu_value *one = ipu_host_load(f->main, "one", IPU_FLOAT32, SCALAR);
    ipu_value *results[2];
    ipu_repeat(f->main, body, 5, (ipu_value *[]){one, one}, results);
    ipu_host_store(f->main, "last", binary(f->main, "add", results[0], one));
    start(f);
    feed(f, "one", SCALAR, FLOATS(1));
    run(f);
    expect_floats(f, "terms", DIMS(5), FLOATS(1, 2, 3, 5, 8));
    expect_floats(f, "last", SCALAR, FLOATS(14));
}

CASE(a_repeat_of_zero_returns_its_arguments) {
    ipu_graph *body = add_function(f, "add", 1);
    ipu_host_store(body, "never", ipu_host_load(body, "unread", IPU_FLOAT32, DIMS(3)));
    ipu_value *x = ipu_host_load(f->main, "x", IPU_FLOAT32, DIMS(2));
    ipu_repeat(f->main, body, 0, &x, &x);
    ipu_host_store(f->main, "y", x);
    start(f);
    feed(f, "x", DIMS(2), FLOATS(1, 2));
    run(f);
    expect_floats(f, "y", DIMS(2), FLOATS(1, 2));
    output(f, "never", IPU_FLOAT32, DIMS(0, 3));
}

CASE(repeats_and_calls_nest) {
    ipu_graph *increment = add_function(f, "add", 1);
    ipu_graph *twice = add_function(f, "mul", 2);
    ipu_graph *outer = ipu_module_add_graph(f->module, "outer");
    ipu_value *v = ipu_graph_add_parameter(outer, IPU_FLOAT32, DIMS(2));
    ipu_value *step = ipu_graph_add_parameter(outer, IPU_FLOAT32, DIMS(2)); /* not carried */
    ipu_repeat(outer, increment, 3, &v, &v);
    ipu_graph_add_result(outer, binary(outer, "sub", call(outer, twice, v), step));
    ipu_value *x = ipu_host_load(f->main, "x", IPU_FLOAT32, DIMS(2));
    ipu_value *y = NULL;
    ipu_repeat(f->main, outer, 2, (ipu_value *[]){x, x}, &y);
    ipu_host_store(f->main, "y", call(f->main, increment, y));
    start(f);
    feed(f, "x", DIMS(2), FLOATS(1, 2));
    run(f);
    expect_floats(f, "y", DIMS(2), FLOATS(20, 21));
}

CASE(a_branch_runs_one_side) {
    ipu_graph *twice = add_function(f, "mul", 2);
    ipu_graph *lower = add_function(f, "sub", 10);
    ipu_host_store(twice, "taken", number(twice, 1));
    ipu_value *x = ipu_host_load(f->main, "x", IPU_FLOAT32, DIMS(2));
    ipu_branch(f->main, ipu_host_load(f->main, "p", IPU_BOOL, SCALAR), twice, lower, &x, &x);
    ipu_host_store(f->main, "y", x);
    set(f, "iterations", "3");
    start(f);
    feed(f, "x", DIMS(2), FLOATS(1, 2));
    assert_ok(ipu_session_set_input(f->session, "p", IPU_BOOL, DIMS(3), "\1\0\1"));
    run(f);
    expect_floats(f, "y", DIMS(3, 2), FLOATS(2, 4, -9, -8, 2, 4));
    expect_floats(f, "taken", DIMS(2), FLOATS(1, 1));
    assert_ok(ipu_session_set_input(f->session, "p", IPU_BOOL, SCALAR, "\0"));
    run(f);
    output(f, "taken", IPU_FLOAT32, DIMS(0));
}

CASE(replicas_branch_apart) {
    ipu_value *x = ipu_host_load(f->main, "x", IPU_FLOAT32, DIMS(2));
    ipu_value *predicate = ipu_host_load(f->main, "p", IPU_BOOL, SCALAR);
    ipu_branch(f->main, predicate, add_function(f, "mul", 2), add_function(f, "sub", 10), &x, &x);
    ipu_host_store(f->main, "y", x);
    set(f, "replicas", "2");
    start(f);
    feed(f, "x", DIMS(2), FLOATS(1, 2));
    assert_ok(ipu_session_set_input(f->session, "p", IPU_BOOL, DIMS(2), "\0\1"));
    run(f);
    expect_floats(f, "y", DIMS(2, 2), FLOATS(-9, -8, 2, 4));
}

static struct CMUnitTest cases[] = {
    ENTRY(a_second_call_spares_the_first_result),
    ENTRY(a_repeat_carries_its_results),
    ENTRY(a_repeat_of_zero_returns_its_arguments),
    ENTRY(repeats_and_calls_nest),
    ENTRY(a_branch_runs_one_side),
    ENTRY(replicas_branch_apart),
};
const group control_cases = {"control", cases, COUNT(cases)};
