/* Where the device `ipu` differs from the others. It is skipped without an SDK. */
#include "tests/device/fixture.h"

#include <ipusim/sdk.h>

static bool stop(void *context, double fraction_done) {
    (void)context;
    (void)fraction_done;
    return false;
}

CASE(state_that_a_cancelled_run_takes_with_it_is_not_made_up) {
    ipu_graph *step = ipu_module_add_graph(f->module, "step");
    ipu_graph_add_result(step, unary(step, "neg", ipu_graph_add_parameter(step, IPU_FLOAT32, SCALAR)));
    ipu_graph *endless = ipu_module_add_graph(f->module, "endless");
    ipu_value *v = ipu_graph_add_parameter(endless, IPU_FLOAT32, SCALAR);
    ipu_repeat(endless, step, 1LL << 40, &v, &v);
    ipu_graph_add_result(endless, v);
    ipu_value *w = ipu_variable(f->main, "w", IPU_FLOAT32, SCALAR, FLOATS(3));
    ipu_branch(f->main, binary(f->main, "less", w, number(f->main, 0)), endless, step, &w, &v);
    ipu_assign(f->main, w, v);
    set(f, "device", "ipu");
    start(f);
    run(f);
    assert_fails(ipu_session_run(f->session, stop, NULL), IPU_CANCELLED, "");
    assert_fails(ipu_session_read(f->session, "w", 0, &(float){0}, 4), IPU_INVALID,
                 "'w' was only on the IPUs");
    assert_fails(ipu_session_run(f->session, NULL, NULL), IPU_INVALID, "write it again");
    assert_ok(ipu_session_write(f->session, "w", FLOATS(5), 4));
    run(f);
    expect_state(f, "w", 0, 1, FLOATS(-5));
}

static bool count_call(void *context, int replica, void *item) {
    (void)replica;
    (void)item;
    return ++*(int *)context;
}

CASE(callbacks_that_would_come_out_of_order_are_refused) {
    ipu_graph *body = ipu_module_add_graph(f->module, "body");
    ipu_host_store(body, "looped", number(body, 1));
    ipu_repeat(f->main, body, 2, NULL, NULL);
    ipu_host_store(f->main, "question", number(f->main, 2));
    build_doubler(f, IPU_FLOAT32, SCALAR);
    set(f, "device", "ipu");
    start(f);
    int calls = 0;
    feed(f, "x", SCALAR, FLOATS(1));
    assert_ok(ipu_session_bind_callback(f->session, "looped", true, count_call, &calls));
    assert_fails(ipu_session_run(f->session, NULL, NULL), IPU_UNSUPPORTED, "'looped', which moves inside");
    assert_ok(ipu_session_bind_callback(f->session, "question", true, count_call, &calls));
    assert_ok(ipu_session_bind_callback(f->session, "x", false, count_call, &calls));
    assert_fails(ipu_session_run(f->session, NULL, NULL), IPU_UNSUPPORTED, "'x', which is read after");
    assert_int_equal(calls, 0);
}

int main(void) {
    const int skipped = 77; /* to Automake */
    ipu_sdk *sdk;
    ipu_status_free(ipu_sdk_find(&sdk));
    if (!sdk)
        return skipped;
    ipu_sdk_destroy(sdk);
    const struct CMUnitTest tests[] = {ENTRY(state_that_a_cancelled_run_takes_with_it_is_not_made_up),
                                       ENTRY(callbacks_that_would_come_out_of_order_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
