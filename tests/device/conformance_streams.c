/* Host streams: shapes, batches and conversions. */
#include "tests/device/conformance.h"

CASE(batches_are_stacked_joined_or_reused) {
    build_doubler(f, IPU_FLOAT32, DIMS(2));
    set(f, "iterations", "3");
    start(f);
    feed(f, "x", DIMS(3, 2), FLOATS(1, 2, 3, 4, 5, 6));
    run(f);
    expect_floats(f, "y", DIMS(3, 2), FLOATS(2, 4, 6, 8, 10, 12));
    feed(f, "x", DIMS(6), FLOATS(6, 5, 4, 3, 2, 1));
    run(f);
    expect_floats(f, "y", DIMS(3, 2), FLOATS(12, 10, 8, 6, 4, 2));
    feed(f, "x", DIMS(2), FLOATS(7, 8));
    run(f);
    expect_floats(f, "y", DIMS(3, 2), FLOATS(14, 16, 14, 16, 14, 16));
}

CASE(scalars_stack_into_a_row) {
    build_doubler(f, IPU_FLOAT32, SCALAR);
    start(f);
    feed(f, "x", SCALAR, FLOATS(4));
    run(f);
    expect_floats(f, "y", SCALAR, FLOATS(8));
    set(f, "iterations", "2");
    start(f);
    feed(f, "x", DIMS(2), FLOATS(1, 2));
    run(f);
    expect_floats(f, "y", DIMS(2), FLOATS(2, 4));
}

CASE(each_transfer_moves_the_next_item) {
    ipu_graph *g = f->main;
    ipu_value *first = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(1));
    ipu_value *second = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(1));
    ipu_host_store(g, "x", second); /* an output may have an input's name */
    ipu_host_store(g, "x", first);
    start(f);
    feed(f, "x", DIMS(2, 1), FLOATS(1, 2));
    run(f);
    expect_floats(f, "x", DIMS(2, 1), FLOATS(2, 1));
}

CASE(a_session_copies_what_it_is_given) {
    build_doubler(f, IPU_FLOAT32, DIMS(1));
    ipu_host_store(f->main, "c", ipu_constant(f->main, IPU_FLOAT32, DIMS(2), FLOATS(5, 6)));
    start(f);
    ipu_module_destroy(f->module);
    ipu_options_destroy(f->options);
    *f = (fixture){.session = f->session};
    float x = 3;
    feed(f, "x", DIMS(1), &x);
    x = 100;
    for (int pass = 0; pass < 2; pass++) {
        run(f);
        expect_floats(f, "y", DIMS(1), FLOATS(6));
        expect_floats(f, "c", DIMS(2), FLOATS(5, 6));
    }
}

CASE(floats_take_any_number) {
    build_doubler(f, IPU_FLOAT32, DIMS(2));
    start(f);
    assert_ok(ipu_session_set_input(f->session, "x", IPU_FLOAT64, DIMS(2), (double[]){0.5, -3}));
    run(f);
    expect_floats(f, "y", DIMS(2), FLOATS(1, -6));
    assert_ok(ipu_session_set_input(f->session, "x", IPU_UINT8, DIMS(2), (uint8_t[]){255, 1}));
    run(f);
    expect_floats(f, "y", DIMS(2), FLOATS(510, 2));
}

CASE(integers_take_integers_that_fit) {
    build_doubler(f, IPU_INT32, DIMS(2));
    start(f);
    assert_ok(ipu_session_set_input(f->session, "x", IPU_INT64, DIMS(2), (int64_t[]){-4, 9}));
    assert_fails(ipu_session_set_input(f->session, "x", IPU_INT64, DIMS(2), (int64_t[]){1, 1LL << 31}),
                 IPU_INVALID, "input 'x': element 1 is 2147483648, which does not fit int32");
    assert_fails(ipu_session_set_input(f->session, "x", IPU_FLOAT32, DIMS(2), FLOATS(1, 2)), IPU_INVALID,
                 "input 'x': expected int32, but got float32");
    run(f); /* a refused array leaves the last good one */
    assert_memory_equal(output(f, "y", IPU_INT32, DIMS(2)), INTS(-8, 18), 8);
}

CASE(empty_streams_keep_their_shapes) {
    ipu_graph *body = ipu_module_add_graph(f->module, "body");
    ipu_host_store(body, "looped", ipu_host_load(body, "empty", IPU_FLOAT32, DIMS(0)));
    ipu_repeat(f->main, body, 5, NULL, NULL);
    build_doubler(f, IPU_FLOAT32, DIMS(3, 0));
    set(f, "iterations", "2");
    start(f);
    feed(f, "empty", DIMS(10, 0), NULL);
    feed(f, "x", DIMS(3, 0), NULL);
    run(f);
    output(f, "looped", IPU_FLOAT32, DIMS(10, 0));
    output(f, "y", IPU_FLOAT32, DIMS(2, 3, 0));
}

CASE(an_empty_program_runs) {
    start(f);
    run(f);
    ipu_profile *profile;
    assert_ok(ipu_session_profile(f->session, &profile));
    assert_ok(ipu_profile_check_fits(profile));
    ipu_profile_destroy(profile);
}

static struct CMUnitTest cases[] = {
    ENTRY(batches_are_stacked_joined_or_reused),
    ENTRY(scalars_stack_into_a_row),
    ENTRY(each_transfer_moves_the_next_item),
    ENTRY(a_session_copies_what_it_is_given),
    ENTRY(floats_take_any_number),
    ENTRY(integers_take_integers_that_fit),
    ENTRY(empty_streams_keep_their_shapes),
    ENTRY(an_empty_program_runs),
};
const group stream_cases = {"streams", cases, COUNT(cases)};
