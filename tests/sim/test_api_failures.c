/* Runs that go wrong, and what the machine can do afterwards. */
#include "tests/sim/harness.h"

#include <pthread.h>

static void set_flag(ipu_sim_machine *machine, const ipu_sim_tensor *flag, bool value) {
    assert_ok(ipu_sim_write(machine, flag, &value, sizeof value));
}

TEST(a_deadlock_says_who_waits_for_whom) {
    for (int has_otherwise = 0; has_otherwise < 2; has_otherwise++) {
        ipu_sim_program *p = sim_program(3);
        ipu_sim_tensor *flags[3];
        for (int ipu = 0; ipu < 3; ipu++)
            flags[ipu] = ipu_sim_add_tensor(p, "flag", IPU_BOOL, 0, NULL, NULL, ipu, 0);
        ipu_sim_tensor *a = sim_vector(p, "a", 0, 4, 1), *b = sim_vector(p, "b", 1, 4, 1);
        ipu_sim_begin_branch(p, 3, flags);
        ipu_sim_copy(p, a, b);
        ipu_sim_otherwise(p);
        if (has_otherwise)
            ipu_sim_copy(p, b, a);
        ipu_sim_end(p);
        for (size_t c = 0; c < IPU_COUNT(all_configs); c++) {
            ipu_sim_machine *machine = sim_machine(p, all_configs[c]);
            set_flag(machine, flags[0], true);
            set_flag(machine, flags[2], true);
            assert_fails(ipu_sim_run(machine, NULL, NULL), IPU_DEADLOCK,
                         has_otherwise
                             ? "; IPU 1 waits at 'copy from b to a' for IPU 0, IPU 2."
                             : "IPU 0, IPU 2 wait at 'copy from a to b' for IPU 1; IPU 1 has finished");
            set_flag(machine, flags[1], true);
            assert_ok(ipu_sim_run(machine, NULL, NULL));
            ipu_sim_machine_destroy(machine);
        }
        ipu_sim_program_destroy(p);
    }
}

static const char *fail_from_tile(const ipu_sim_vertex *vertex) {
    return vertex->tile >= *(const int *)vertex->context ? "too hot" : NULL;
}

TEST(the_lowest_failing_vertex_is_reported_and_other_ipus_stop) {
    int first_bad_tile;
    ipu_sim_program *p = sim_program(3);
    ipu_sim_tensor *x = sim_vector(p, "x", 1, 1000, 1);
    ipu_sim_compute(p, "measure", fail_from_tile, &first_bad_tile, 100000, OPERANDS({.tensor = x}));
    ipu_sim_copy(p, x, sim_vector(p, "y", 0, 1000, 1));
    for (size_t c = 0; c < IPU_COUNT(all_configs); c++) {
        ipu_sim_machine *machine = sim_machine(p, all_configs[c]);
        first_bad_tile = 499;
        for (int i = 0; i < 5; i++)
            assert_fails(ipu_sim_run(machine, NULL, NULL), IPU_INVALID,
                         "in measure, on tile 499 of IPU 1: too hot");
        first_bad_tile = 1000;
        assert_ok(ipu_sim_run(machine, NULL, NULL));
        ipu_sim_machine_destroy(machine);
    }
    ipu_sim_program_destroy(p);
}

static bool cancel(void *context, double fraction_done) {
    assert_true(pthread_equal(*(pthread_t *)context, pthread_self()));
    assert_true(fraction_done >= 0 && fraction_done < 0.5);
    return false;
}

TEST(an_endless_run_can_be_cancelled) {
    for (int has_transfer = 0; has_transfer < 2; has_transfer++) {
        ipu_sim_program *p = sim_program(3);
        ipu_sim_tensor *x = sim_vector(p, "x", 0, 100, 1);
        ipu_sim_begin_repeat(p, 1000000000000);
        ipu_sim_compute(p, "count", increment, NULL, 100000, OPERANDS({.tensor = x, .written = true}));
        if (has_transfer)
            ipu_sim_copy(p, x, sim_vector(p, "y", 1, 100, 1));
        ipu_sim_end(p);
        ipu_sim_machine *machine = sim_machine(p, (ipu_machine_config){.threads = 2});
        pthread_t self = pthread_self();
        for (int i = 0; i < 2; i++)
            assert_fails(ipu_sim_run(machine, cancel, &self), IPU_CANCELLED, "cancelled");
        ipu_sim_machine_destroy(machine);
        ipu_sim_program_destroy(p);
    }
}

TEST(streams_and_remote_indices_are_checked) {
    ipu_sim_program *p = sim_program(2);
    ipu_sim_tensor *index = sim_vector(p, "index", 1, 1, 1), *x = sim_vector(p, "x", 1, 1, 1);
    ipu_sim_begin_repeat(p, 3);
    ipu_sim_host_load(p, "in", index);
    ipu_sim_remote_load(p, ipu_sim_add_remote_buffer(p, "table", 4, 4), index, x);
    ipu_sim_host_store(p, "out", x);
    ipu_sim_end(p);
    ipu_sim_machine *machine = sim_machine(p, all_configs[1]);
    int32_t in[] = {0, 3, 4}, out[3];
    assert_fails(ipu_sim_run(machine, NULL, NULL), IPU_INVALID, "stream 'in' has no data");
    assert_fails(ipu_sim_bind_input(machine, "out", in, sizeof in), IPU_INVALID, "no input stream 'out'");
    assert_fails(ipu_sim_bind_input(machine, "in", in, 6), IPU_INVALID, "items of 4 bytes");
    assert_ok(ipu_sim_bind_input(machine, "in", in, 2 * sizeof *in));
    assert_ok(ipu_sim_bind_output(machine, "out", out, sizeof *out));
    assert_fails(ipu_sim_run(machine, NULL, NULL), IPU_INVALID, "past the end of stream 'out'");
    assert_ok(ipu_sim_bind_output(machine, "out", out, sizeof out));
    assert_fails(ipu_sim_run(machine, NULL, NULL), IPU_INVALID, "past the end of stream 'in'");
    assert_ok(ipu_sim_bind_input(machine, "in", in, sizeof in));
    assert_fails(ipu_sim_run(machine, NULL, NULL), IPU_INVALID,
                 "index 4 is out of range for remote buffer 'table'");
    in[2] = -1;
    assert_fails(ipu_sim_run(machine, NULL, NULL), IPU_INVALID, "index -1 is out of range");
    in[2] = 1;
    assert_ok(ipu_sim_run(machine, NULL, NULL));
    ipu_sim_machine_destroy(machine);
    ipu_sim_program_destroy(p);
}

static const char *write_at(const ipu_sim_vertex *vertex) {
    ((int32_t *)vertex->data[0])[*(const int *)vertex->context] = 1234;
    *(int32_t *)vertex->data[1] += 1; /* the neighbouring block, which it may write */
    return NULL;
}

TEST(strict_mode_catches_a_write_just_outside_a_block) {
    int position;
    ipu_sim_program *p = sim_program(1);
    ipu_sim_tensor *x = sim_vector(p, "x", 0, 40, 4), *y = sim_vector(p, "y", 0, 20, 2);
    ipu_sim_compute(p, "write", write_at, &position, 1,
                    OPERANDS({.tensor = x, .written = true}, {.tensor = y, .written = true}));
    ipu_sim_machine *machine = sim_machine(p, (ipu_machine_config){.threads = 2, .strict = true});
    position = 3;
    assert_ok(ipu_sim_run(machine, NULL, NULL));
    position = 6;
    assert_fails(ipu_sim_run(machine, NULL, NULL), IPU_INVALID, "past the end of its block of 'x'");
    position = -1;
    assert_fails(ipu_sim_run(machine, NULL, NULL), IPU_INVALID, "before the start of its block of 'x'");
    ipu_sim_machine_destroy(machine);
    ipu_sim_program_destroy(p);
}

TEST(too_many_cycles_to_count_is_an_error) {
    ipu_sim_program *p = sim_program(1);
    ipu_sim_begin_repeat(p, 8);
    ipu_sim_compute(p, "slow", increment, NULL, INT64_C(1) << 60,
                    OPERANDS({.tensor = sim_vector(p, "x", 0, 1, 1), .written = true}));
    ipu_sim_end(p);
    ipu_sim_machine *machine = sim_machine(p, all_configs[0]);
    assert_fails(ipu_sim_run(machine, NULL, NULL), IPU_INVALID, "too many cycles");
    ipu_sim_machine_destroy(machine);
    ipu_sim_program_destroy(p);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_deadlock_says_who_waits_for_whom),
        cmocka_unit_test(the_lowest_failing_vertex_is_reported_and_other_ipus_stop),
        cmocka_unit_test(an_endless_run_can_be_cancelled),
        cmocka_unit_test(streams_and_remote_indices_are_checked),
        cmocka_unit_test(strict_mode_catches_a_write_just_outside_a_block),
        cmocka_unit_test(too_many_cycles_to_count_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
