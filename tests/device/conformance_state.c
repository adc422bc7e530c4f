/* Variables and remote buffers. */
#include "tests/device/conformance.h"

static void build_accumulator(fixture *f) {
    ipu_graph *g = f->main;
    ipu_value *total = ipu_variable(g, "total", IPU_FLOAT32, DIMS(2), FLOATS(10, 20));
    ipu_assign(g, total, binary(g, "add", total, ipu_host_load(g, "x", IPU_FLOAT32, DIMS(2))));
    ipu_host_store(g, "before", total);
}

CASE(a_variable_lasts_from_run_to_run) {
    build_accumulator(f);
    start(f);
    expect_state(f, "total", 0, 2, FLOATS(10, 20));
    feed(f, "x", DIMS(2), FLOATS(1, 2));
    run(f);
    run(f);
    expect_floats(f, "before", DIMS(2), FLOATS(11, 22));
    expect_state(f, "total", 0, 2, FLOATS(12, 24));
    assert_ok(ipu_session_write(f->session, "total", FLOATS(-1, -2), 8));
    run(f);
    expect_state(f, "total", 0, 2, FLOATS(0, 0));
}

CASE(each_iteration_sees_the_last_assignment) {
    build_accumulator(f);
    set(f, "iterations", "3");
    start(f);
    feed(f, "x", DIMS(2), FLOATS(1, 2));
    run(f);
    expect_floats(f, "before", DIMS(3, 2), FLOATS(10, 20, 11, 22, 12, 24));
    expect_state(f, "total", 0, 2, FLOATS(13, 26));
}

CASE(assignments_take_effect_together) {
    ipu_value *a = ipu_variable(f->main, "a", IPU_FLOAT32, DIMS(2), FLOATS(1, 2));
    ipu_value *b = ipu_variable(f->main, "b", IPU_FLOAT32, DIMS(2), NULL);
    ipu_assign(f->main, a, b);
    ipu_assign(f->main, b, a);
    start(f);
    run(f);
    expect_state(f, "a", 0, 2, FLOATS(0, 0));
    expect_state(f, "b", 0, 2, FLOATS(1, 2));
}

CASE(writing_one_variable_spares_the_others) {
    build_accumulator(f);
    ipu_host_store(f->main, "y", ipu_variable(f->main, "other", IPU_FLOAT32, SCALAR, NULL));
    start(f);
    feed(f, "x", DIMS(2), FLOATS(1, 2));
    run(f);
    assert_ok(ipu_session_write(f->session, "other", FLOATS(7), 4));
    run(f);
    expect_floats(f, "y", SCALAR, FLOATS(7));
    expect_state(f, "total", 0, 2, FLOATS(12, 24));
}

CASE(unused_and_empty_state_is_still_there) {
    ipu_variable(f->main, "idle", IPU_FLOAT32, DIMS(2), FLOATS(3, 4));
    ipu_variable(f->main, "empty", IPU_FLOAT32, DIMS(0), NULL);
    ipu_module_add_remote_buffer(f->module, "spare", 2, IPU_FLOAT32, SCALAR);
    start(f);
    run(f);
    expect_state(f, "idle", 0, 2, FLOATS(3, 4));
    expect_state(f, "spare", 0, 2, FLOATS(0, 0));
    assert_ok(ipu_session_write(f->session, "empty", NULL, 0));
    assert_ok(ipu_session_read(f->session, "empty", 0, NULL, 0));
}

static void build_remote_adder(fixture *f) {
    ipu_graph *g = f->main;
    ipu_remote_buffer *rows = ipu_module_add_remote_buffer(f->module, "rows", 3, IPU_FLOAT32, DIMS(2));
    ipu_value *index = ipu_host_load(g, "index", IPU_INT32, SCALAR);
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(2));
    ipu_remote_store(g, rows, index, binary(g, "add", ipu_remote_load(g, rows, index), x));
    ipu_host_store(g, "after", ipu_remote_load(g, rows, index));
}

CASE(remote_accesses_keep_their_order) {
    build_remote_adder(f);
    set(f, "iterations", "3");
    start(f);
    assert_ok(ipu_session_write(f->session, "rows", FLOATS(1, 2, 3, 4, 5, 6), 24));
    assert_ok(ipu_session_set_input(f->session, "index", IPU_INT32, DIMS(3), INTS(2, 0, 2)));
    feed(f, "x", DIMS(2), FLOATS(10, 100));
    run(f);
    expect_floats(f, "after", DIMS(3, 2), FLOATS(15, 106, 11, 102, 25, 206));
    expect_state(f, "rows", 0, 6, FLOATS(11, 102, 3, 4, 25, 206));
}

CASE(replicas_take_turns_at_the_streams) {
    build_accumulator(f);
    set(f, "replicas", "2");
    set(f, "iterations", "2");
    start(f);
    assert_ok(ipu_session_write(f->session, "total", FLOATS(100, 200), 8));
    feed(f, "x", DIMS(4, 2), FLOATS(1, 2, 3, 4, 5, 6, 7, 8));
    run(f);
    expect_floats(f, "before", DIMS(4, 2), FLOATS(100, 200, 100, 200, 101, 202, 103, 204));
    expect_state(f, "total", 0, 2, FLOATS(106, 208));
    expect_state(f, "total", 1, 2, FLOATS(110, 212));
}

CASE(replicas_have_their_own_remote_buffers) {
    build_remote_adder(f);
    set(f, "replicas", "2");
    start(f);
    assert_ok(ipu_session_write(f->session, "rows", FLOATS(1, 1, 1, 1, 1, 1), 24));
    assert_ok(ipu_session_set_input(f->session, "index", IPU_INT32, DIMS(2), INTS(0, 2)));
    feed(f, "x", DIMS(2), FLOATS(1, 2));
    run(f);
    expect_state(f, "rows", 0, 6, FLOATS(2, 3, 1, 1, 1, 1));
    expect_state(f, "rows", 1, 6, FLOATS(1, 1, 1, 1, 2, 3));
}

static struct CMUnitTest cases[] = {
    ENTRY(a_variable_lasts_from_run_to_run),       ENTRY(each_iteration_sees_the_last_assignment),
    ENTRY(assignments_take_effect_together),       ENTRY(unused_and_empty_state_is_still_there),
    ENTRY(remote_accesses_keep_their_order),       ENTRY(replicas_take_turns_at_the_streams),
    ENTRY(replicas_have_their_own_remote_buffers), ENTRY(writing_one_variable_spares_the_others),
};
const group state_cases = {"state", cases, COUNT(cases)};
