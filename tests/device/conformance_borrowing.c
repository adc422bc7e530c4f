/* Streams and state in the caller's own memory. */
#include "tests/device/conformance.h"

#include <stdio.h>
#include <string.h>

static void expect_array(const float *actual, size_t count, const float *expected) {
    assert_memory_equal(actual, expected, count * sizeof *actual);
}

CASE(bound_arrays_are_used_in_place_and_wrap) {
    build_doubler(f, IPU_FLOAT32, SCALAR);
    set(f, "iterations", "3");
    set(f, "replicas", "2");
    start(f);
    float x[4] = {1, 2, 3, 4}, y[8] = {0};
    assert_ok(ipu_session_bind_stream(f->session, "x", false, x, 4));
    assert_ok(ipu_session_bind_stream(f->session, "y", true, y, 8));
    x[0] = 5;
    run(f);
    expect_array(y, 8, FLOATS(10, 4, 6, 8, 10, 4, 0, 0));

    assert_ok(ipu_session_bind_stream(f->session, "y", true, NULL, 0));
    feed(f, "x", SCALAR, FLOATS(7));
    run(f);
    expect_floats(f, "y", DIMS(6), FLOATS(14, 14, 14, 14, 14, 14));
    expect_array(y, 2, FLOATS(10, 4));
}

CASE(wrong_bindings_are_refused) {
    build_doubler(f, IPU_FLOAT32, DIMS(3));
    set(f, "replicas", "2");
    start(f);
    float data[9] = {0};
    ipu_session *s = f->session;
    assert_fails(ipu_session_bind_stream(s, "x", true, data, 2), IPU_INVALID, "no output 'x'");
    assert_fails(ipu_session_bind_stream(s, "x", false, data, 0), IPU_INVALID, "at least one");
    assert_fails(ipu_session_bind_stream(s, "x", false, NULL, 2), IPU_INVALID, "NULL");
    assert_fails(ipu_session_bind_stream(s, "y", true, data, 3), IPU_INVALID, "among 2 replicas");
    assert_fails(ipu_session_run(s, NULL, NULL), IPU_INVALID, "has not been set");

    ipu_stream_info info;
    assert_true(ipu_session_stream_at(s, 1, &info));
    assert_string_equal(info.name, "y");
    assert_true(info.is_output && info.dtype == IPU_FLOAT32 && info.item_bytes == 12 && info.run_items == 2);
    assert_false(ipu_session_stream_at(s, 2, &info));

    assert_ok(ipu_session_bind_stream(s, "x", false, data, 1));
    assert_ok(ipu_session_bind_stream(s, "y", true, data + 3, 2));
    run(f);
    const int64_t *dims;
    const void *y;
    assert_fails(ipu_session_output(s, "y", &info.dtype, &(int){0}, &dims, &y), IPU_INVALID, "bound");
}

typedef struct diary {
    float events[8]; /* 100 + the replica for each input, and the value of each output */
    size_t count, limit;
} diary;

static bool supply(void *context, int replica, void *item) {
    diary *d = context;
    *(float *)item = (float)d->count;
    d->events[d->count++] = (float)(100 + replica);
    return d->count < d->limit;
}

static bool receive(void *context, int replica, void *item) {
    (void)replica;
    diary *d = context;
    d->events[d->count++] = *(const float *)item;
    return d->count < d->limit;
}

CASE(callbacks_come_in_program_order_and_can_cancel) {
    build_doubler(f, IPU_FLOAT32, SCALAR);
    set(f, "iterations", "2");
    set(f, "replicas", "2");
    start(f);
    diary d = {.limit = 3};
    assert_ok(ipu_session_bind_callback(f->session, "x", false, supply, &d));
    assert_ok(ipu_session_bind_callback(f->session, "y", true, receive, &d));
    assert_fails(ipu_session_run(f->session, NULL, NULL), IPU_CANCELLED, "");
    assert_int_equal(d.count, 3);
    d = (diary){.limit = 9};
    run(f);
    expect_array(d.events, 8, FLOATS(100, 101, 0, 2, 100, 101, 8, 10));
}

CASE(a_variable_moves_only_when_asked) {
    ipu_value *total = ipu_variable(f->main, "total", IPU_FLOAT32, SCALAR, NULL);
    ipu_assign(f->main, total,
               binary(f->main, "add", total, ipu_host_load(f->main, "x", IPU_FLOAT32, SCALAR)));
    set(f, "replicas", "4");
    start(f);
    float home[2] = {10, 20};
    assert_ok(ipu_session_attach(f->session, "total", -1, home, sizeof home, INTS(1, 1, 0, 0), true));
    assert_ok(ipu_session_upload(f->session, NULL, 0));
    feed(f, "x", DIMS(4), FLOATS(1, 2, 3, 4));
    run(f);
    expect_array(home, 2, FLOATS(10, 20));
    expect_state(f, "total", 1, 1, FLOATS(22));
    assert_ok(ipu_session_download(f->session, "total", -1));
    expect_array(home, 2, FLOATS(13, 21));
}

/* Streams out entry 1 of "rows", and adds the input to it if `stores`. */
static void build_row_user(fixture *f, bool stores) {
    ipu_graph *g = f->main;
    ipu_remote_buffer *rows = ipu_module_add_remote_buffer(f->module, "rows", 2, IPU_FLOAT32, SCALAR);
    ipu_value *row = ipu_remote_load(g, rows, integer(g, 1));
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, SCALAR);
    ipu_host_store(g, "row", row);
    if (stores)
        ipu_remote_store(g, rows, integer(g, 1), binary(g, "add", row, x));
    set(f, "replicas", "2");
    start(f);
    feed(f, "x", DIMS(2), FLOATS(1, 2));
}

CASE(a_remote_entry_is_used_where_it_lies) {
    build_row_user(f, true);
    float home[2] = {10, 20};
    assert_ok(ipu_session_attach(f->session, "rows", 1, home, sizeof home, INTS(0, 1), true));
    assert_ok(ipu_session_upload(f->session, "rows", 1));
    run(f);
    expect_array(home, 2, FLOATS(11, 22));
    expect_state(f, "rows", 1, 2, FLOATS(0, 22));
    assert_ok(ipu_session_write(f->session, "rows", FLOATS(3, 4), 8));
    expect_array(home, 2, FLOATS(4, 4));
}

CASE(replicas_with_one_piece_do_not_see_each_other) {
    build_row_user(f, true);
    float home = 10;
    assert_ok(ipu_session_attach(f->session, "rows", 1, &home, sizeof home, NULL, true));
    assert_ok(ipu_session_upload(f->session, NULL, 0));
    run(f);
    run(f);
    expect_floats(f, "row", DIMS(2), FLOATS(11, 12));
    assert_ok(ipu_session_download(f->session, NULL, 0));
    expect_array(&home, 1, FLOATS(12));
}

CASE(an_entry_that_is_only_loaded_is_never_copied) {
    build_row_user(f, false);
    float home = 10;
    assert_ok(ipu_session_attach(f->session, "rows", 1, &home, sizeof home, NULL, false));
    assert_ok(ipu_session_upload(f->session, NULL, 0));
    home = 30;
    run(f);
    expect_floats(f, "row", DIMS(2), FLOATS(30, 30));
    assert_fails(ipu_session_write(f->session, "rows", FLOATS(3, 4), 8), IPU_INVALID, "read-only");
}

CASE(read_only_memory_is_never_written) {
    build_row_user(f, true);
    float home = 10;
    assert_ok(ipu_session_attach(f->session, "rows", 1, &home, sizeof home, NULL, false));
    assert_ok(ipu_session_upload(f->session, NULL, 0));
    run(f);
    expect_state(f, "rows", 0, 2, FLOATS(0, 11));
    assert_ok(ipu_session_download(f->session, NULL, 0));
    assert_fails(ipu_session_download(f->session, "rows", 1), IPU_INVALID, "read-only");
    expect_array(&home, 1, FLOATS(10));
}

CASE(wrong_homes_are_refused) {
    ipu_variable(f->main, "w", IPU_FLOAT32, DIMS(2), NULL);
    build_row_user(f, true);
    float home[3] = {1, 2, 3};
    ipu_session *s = f->session;
    assert_fails(ipu_session_attach(s, "w", -1, home, 12, NULL, true), IPU_INVALID,
                 "variable 'w' needs 8 bytes of float32 on the host, but the array or file has 12");
    assert_fails(ipu_session_attach(s, "rows", 1, home, 4, INTS(0, 1), true), IPU_INVALID,
                 "entry 1 of remote buffer 'rows' needs 8 bytes");
    assert_fails(ipu_session_attach(s, "rows", 2, home, 4, NULL, true), IPU_INVALID, "no entry 2");
    assert_fails(ipu_session_attach(s, "rows", 1, home, 4, INTS(0, -1), true), IPU_INVALID, "piece -1");
    assert_fails(ipu_session_attach(s, "w", 0, home, 8, NULL, true), IPU_INVALID, "no entries");
    assert_fails(ipu_session_attach(s, "w", -1, NULL, 8, NULL, true), IPU_INVALID, "NULL");
    assert_fails(ipu_session_attach(s, "v", -1, home, 8, NULL, true), IPU_INVALID, "no variable");
    assert_fails(ipu_session_upload(s, "w", -1), IPU_INVALID, "not attached");
    run(f);
    assert_ok(ipu_session_download(s, NULL, 0));
    expect_array(home, 3, FLOATS(1, 2, 3));
}

CASE(many_variables_keep_their_own_homes) {
    enum {
        VARIABLES = 2000
    };
    static float homes[VARIABLES];
    char name[16];
    for (int i = 0; i < VARIABLES; i++) {
        snprintf(name, sizeof name, "v%d", i);
        ipu_variable(f->main, name, IPU_FLOAT32, SCALAR, NULL);
    }
    start(f);
    for (int i = 0; i < VARIABLES; i++) {
        snprintf(name, sizeof name, "v%d", i);
        homes[i] = (float)i;
        assert_ok(ipu_session_attach(f->session, name, -1, &homes[i], sizeof *homes, NULL, true));
    }
    assert_ok(ipu_session_upload(f->session, NULL, 0));
    memset(homes, 0, sizeof homes);
    assert_ok(ipu_session_download(f->session, NULL, 0));
    for (int i = 0; i < VARIABLES; i++)
        assert_int_equal((int)homes[i], i);
}

static struct CMUnitTest cases[] = {
    ENTRY(bound_arrays_are_used_in_place_and_wrap),
    ENTRY(wrong_bindings_are_refused),
    ENTRY(callbacks_come_in_program_order_and_can_cancel),
    ENTRY(a_variable_moves_only_when_asked),
    ENTRY(a_remote_entry_is_used_where_it_lies),
    ENTRY(replicas_with_one_piece_do_not_see_each_other),
    ENTRY(an_entry_that_is_only_loaded_is_never_copied),
    ENTRY(read_only_memory_is_never_written),
    ENTRY(wrong_homes_are_refused),
    ENTRY(many_variables_keep_their_own_homes),
};
const group borrowing_cases = {"borrowing", cases, COUNT(cases)};
