/* Streams that wrap or call back, and remote entries in the caller's memory. */
#include "tests/sim/harness.h"

#include <pthread.h>

enum {
    REPLICAS = 3,
    PASSES = 4
};

/* Stream 0 goes through two IPUs to stream 1. */
static ipu_program *echo_program(void) {
    ipu_program *p = new_program(2, REPLICAS);
    ipu_tensor *first = new_tensor(p, IPU_INT32, 0, 1, 1), *second = new_tensor(p, IPU_INT32, 1, 1, 1);
    ipu_sequence *body = add_control(p, &p->main, IPU_STEP_REPEAT, PASSES)->body;
    add_off_chip(p, body, IPU_TRANSFER_HOST_LOAD, first, NULL);
    add_link(p, body, first, second);
    add_off_chip(p, body, IPU_TRANSFER_HOST_STORE, second, NULL);
    finish(p);
    return p;
}

TEST(rings_wrap_at_the_end) {
    ipu_program *p = echo_program();
    ipu_machine *machine = new_machine(p, all_configs[1]);
    int32_t input[] = {0, 1, 2, 3, 4}, output[6];
    assert_fails(ipu_machine_bind_ring(machine, 0, input, 0), IPU_INVALID, "at least one item");
    assert_fails(ipu_machine_bind_ring(machine, 1, output, 4), IPU_INVALID, "among 3 replicas");
    assert_ok(ipu_machine_bind_ring(machine, 0, input, 5));
    assert_ok(ipu_machine_bind_ring(machine, 1, output, 6));
    assert_ok(ipu_machine_execute(machine, NULL, NULL));
    assert_memory_equal(output, ((int32_t[]){1, 2, 3, 4, 0, 1}), sizeof output);
    ipu_machine_destroy(machine);
    ipu_program_destroy(p);
}

typedef struct host {
    pthread_t caller;
    int32_t calls, last_call;
} host;

static bool count_call(host *h, int replica, bool is_output) {
    assert_true(pthread_equal(h->caller, pthread_self()));
    assert_int_equal(replica, h->calls % REPLICAS);
    assert_int_equal(is_output, h->calls / REPLICAS % 2);
    return h->calls++ != h->last_call;
}

static bool feed(void *context, int replica, void *item) {
    *(int32_t *)item = ((host *)context)->calls;
    return count_call(context, replica, false);
}

static bool drain(void *context, int replica, void *item) {
    assert_int_equal(*(int32_t *)item, ((host *)context)->calls - REPLICAS);
    return count_call(context, replica, true);
}

TEST(callbacks_come_in_order_on_the_callers_thread_and_can_cancel) {
    ipu_program *p = echo_program();
    for (size_t c = 0; c < IPU_COUNT(all_configs); c++) {
        ipu_machine *machine = new_machine(p, all_configs[c]);
        host h = {pthread_self(), 0, 10};
        assert_ok(ipu_machine_bind_callback(machine, 0, feed, &h));
        assert_ok(ipu_machine_bind_callback(machine, 1, drain, &h));
        assert_fails(ipu_machine_execute(machine, NULL, NULL), IPU_CANCELLED, "callback of stream");
        assert_int_equal(h.calls, 11);
        h = (host){pthread_self(), 0, -1};
        assert_ok(ipu_machine_execute(machine, NULL, NULL));
        assert_int_equal(h.calls, 2 * REPLICAS * PASSES);
        assert_int_equal(ipu_machine_stream_items(machine, 1), PASSES);
        ipu_machine_destroy(machine);
    }
    ipu_program_destroy(p);
}

TEST(attached_entries_are_used_in_place_and_only_with_good_indices) {
    ipu_program *p = new_program(1, 1);
    ipu_tensor *x = new_tensor(p, IPU_INT32, 0, 2, 1);
    ipu_tensor *zero = new_tensor(p, IPU_INT32, 0, 1, 1), *index = new_tensor(p, IPU_INT32, 0, 1, 1);
    add_off_chip(p, &p->main, IPU_TRANSFER_REMOTE_LOAD, x, zero);
    add_off_chip(p, &p->main, IPU_TRANSFER_REMOTE_STORE, x, zero);
    add_off_chip(p, &p->main, IPU_TRANSFER_REMOTE_STORE, x, index);
    finish(p);
    ipu_machine *machine = new_machine(p, all_configs[0]);
    assert_false(ipu_machine_stores_to(machine, 0));
    assert_true(ipu_machine_stores_to(machine, 1));
    int32_t source[] = {7, 8}, dest[] = {0, 0};
    assert_fails(ipu_machine_attach_remote(machine, 0, 0, 4, source), IPU_INVALID, "index 4 is out of range");
    assert_ok(ipu_machine_attach_remote(machine, 0, 0, 0, source));
    assert_ok(ipu_machine_attach_remote(machine, 0, 1, 0, dest));
    ipu_machine_upload(machine, 0, ipu_route_host(&p->arena, index), &(int32_t){4});
    assert_fails(ipu_machine_execute(machine, NULL, NULL), IPU_INVALID,
                 "in off chip, on IPU 0: index 4 is out of range for remote buffer 'channel', whose entries "
                 "are 0 to 3");
    assert_int_equal(dest[0], 0);
    ipu_machine_upload(machine, 0, ipu_route_host(&p->arena, index), &(int32_t){3});
    assert_ok(ipu_machine_execute(machine, NULL, NULL));
    assert_memory_equal(dest, source, sizeof dest);
    assert_memory_equal(ipu_machine_remote_entry(machine, 0, 2, 3), source, sizeof source);
    assert_int_equal(*ipu_machine_remote_memory(machine, 0, 1), 0);
    ipu_machine_destroy(machine);
    ipu_program_destroy(p);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rings_wrap_at_the_end),
        cmocka_unit_test(callbacks_come_in_order_on_the_callers_thread_and_can_cancel),
        cmocka_unit_test(attached_entries_are_used_in_place_and_only_with_good_indices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
