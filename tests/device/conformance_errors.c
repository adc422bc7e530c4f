/* Wrong programs and wrong calls are refused by name, and leave the session usable. */
#include "tests/device/conformance.h"

static void expect_refusal(fixture *f, ipu_code code, const char *text) {
    assert_fails(ipu_session_create(f->module, f->options, &f->session), code, text);
    assert_null(f->session);
}

CASE(a_value_from_another_ipu) {
    ipu_value *x = ipu_host_load(f->main, "x", IPU_FLOAT32, DIMS(2));
    ipu_module_set_placement(f->module, 1, -1);
    ipu_module_set_source(f->module, "head", "net.c", 12);
    ipu_host_store(f->main, "y", unary(f->main, "neg", x));
    expect_refusal(f, IPU_INVALID, "is on IPU 0 but is used on IPU 1");
    expect_refusal(f, IPU_INVALID, "net.c:12");
}

CASE(too_few_ipus) {
    ipu_module_set_placement(f->module, 2, -1);
    build_doubler(f, IPU_FLOAT32, DIMS(2));
    set(f, "ipus", "2");
    expect_refusal(f, IPU_INVALID, "IPU");
}

CASE(a_job_too_big_for_the_host) {
    build_doubler(f, IPU_FLOAT32, DIMS(1000, 1000));
    set(f, "iterations", "1000000000");
    expect_refusal(f, IPU_HOST_MEMORY, "GiB");
}

CASE(wrong_inputs) {
    build_doubler(f, IPU_FLOAT32, DIMS(2, 3));
    set(f, "iterations", "4");
    start(f);
    const float data[24] = {0};
    assert_fails(ipu_session_run(f->session, NULL, NULL), IPU_INVALID,
                 "input 'x' has not been set: expected float32 [2,3]");
    assert_fails(ipu_session_set_input(f->session, "y", IPU_FLOAT32, DIMS(2, 3), data), IPU_INVALID,
                 "there is no input 'y'; the program has 'x'");
    assert_fails(
        ipu_session_set_input(f->session, "x", IPU_FLOAT32, DIMS(3, 2), data), IPU_INVALID,
        "input 'x': expected shape [2,3] to reuse, or [4,2,3] or [8,3] for all 4 items, but got [3,2]");
    assert_fails(ipu_session_set_input(f->session, "x", IPU_FLOAT32, DIMS(2, 2, 3), data), IPU_INVALID,
                 "[2,2,3]");
    assert_fails(ipu_session_set_input(f->session, "x", IPU_FLOAT32, -1, NULL, data), IPU_INVALID, "shape");
    assert_fails(ipu_session_set_input(f->session, "x", (ipu_dtype)99, DIMS(2, 3), data), IPU_INVALID,
                 "dtype");
    assert_fails(ipu_session_set_input(f->session, "x", IPU_FLOAT32, DIMS(2, 3), NULL), IPU_INVALID, "NULL");
    feed(f, "x", DIMS(8, 3), data);
    run(f);
    expect_floats(f, "y", DIMS(4, 2, 3), data);
}

static ipu_status *try_output(fixture *f, const char *stream) {
    ipu_dtype dtype;
    int rank;
    const int64_t *dims;
    const void *data;
    return ipu_session_output(f->session, stream, &dtype, &rank, &dims, &data);
}

CASE(wrong_outputs_and_state) {
    ipu_host_store(f->main, "y", ipu_variable(f->main, "w", IPU_FLOAT32, DIMS(2), NULL));
    start(f);
    float data[3] = {0};
    assert_fails(try_output(f, "y"), IPU_INVALID, "until a run has finished");
    assert_fails(try_output(f, "z"), IPU_INVALID, "there is no output 'z'; the program has 'y'");
    assert_fails(ipu_session_write(f->session, "v", data, 8), IPU_INVALID,
                 "no variable or remote buffer 'v'");
    assert_fails(ipu_session_write(f->session, "w", data, 12), IPU_INVALID, "'w' holds 8 bytes");
    assert_fails(ipu_session_read(f->session, "w", 0, data, 4), IPU_INVALID, "the array has 4");
    assert_fails(ipu_session_read(f->session, "w", 1, data, 8), IPU_INVALID, "replica 1");
}

CASE(a_remote_index_out_of_range) {
    ipu_graph *g = f->main;
    ipu_remote_buffer *rows = ipu_module_add_remote_buffer(f->module, "rows", 2, IPU_FLOAT32, SCALAR);
    ipu_value *index = ipu_copy_to_ipu(g, ipu_host_load(g, "index", IPU_INT32, SCALAR), 1);
    ipu_module_set_placement(f->module, 1, -1);
    ipu_remote_store(g, rows, index, number(g, 7));
    ipu_host_store(g, "y", index);
    start(f);
    for (int32_t bad = -1; bad <= 2; bad += 3) {
        assert_ok(ipu_session_set_input(f->session, "index", IPU_INT32, SCALAR, &bad));
        assert_fails(ipu_session_run(f->session, NULL, NULL), IPU_INVALID, "rows");
        assert_fails(try_output(f, "y"), IPU_INVALID, "until a run has finished");
    }
    assert_ok(ipu_session_set_input(f->session, "index", IPU_INT32, SCALAR, INTS(1)));
    run(f);
    expect_state(f, "rows", 0, 2, FLOATS(0, 7));
}

static bool stop_at_second_call(void *context, double fraction_done) {
    int *calls = context;
    return fraction_done < 0 || fraction_done > 1 || ++*calls < 2;
}

CASE(a_cancelled_run_can_be_followed_by_another) {
    ipu_graph *step = ipu_module_add_graph(f->module, "step");
    ipu_graph_add_result(step, unary(step, "neg", ipu_graph_add_parameter(step, IPU_FLOAT32, SCALAR)));
    ipu_graph *endless = ipu_module_add_graph(f->module, "endless");
    ipu_value *v = ipu_graph_add_parameter(endless, IPU_FLOAT32, SCALAR);
    ipu_repeat(endless, step, 1LL << 40, &v, &v);
    ipu_graph_add_result(endless, v);
    ipu_value *x = ipu_host_load(f->main, "x", IPU_FLOAT32, SCALAR);
    ipu_branch(f->main, binary(f->main, "less", x, number(f->main, 0)), endless, step, &x, &x);
    ipu_host_store(f->main, "y", x);
    start(f);

    int calls = 0;
    feed(f, "x", SCALAR, FLOATS(-1));
    assert_fails(ipu_session_run(f->session, stop_at_second_call, &calls), IPU_CANCELLED, "");
    assert_int_equal(calls, 2);
    feed(f, "x", SCALAR, FLOATS(3));
    run(f);
    expect_floats(f, "y", SCALAR, FLOATS(-3));
}

static struct CMUnitTest cases[] = {
    ENTRY(a_value_from_another_ipu),
    ENTRY(too_few_ipus),
    ENTRY(a_job_too_big_for_the_host),
    ENTRY(wrong_inputs),
    ENTRY(wrong_outputs_and_state),
    ENTRY(a_remote_index_out_of_range),
    ENTRY(a_cancelled_run_can_be_followed_by_another),
};
const group error_cases = {"errors", cases, COUNT(cases)};
