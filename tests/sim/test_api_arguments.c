/* Mistakes in building and loading a program. */
#include "tests/sim/harness.h"

/* Has 2 IPUs. `x` and `flag` are on the first, and `y` on the second. */
static ipu_sim_program *p;
static ipu_sim_tensor *x, *y, *flag;

static void start(void) {
    p = sim_program(2);
    x = sim_vector(p, "x", 0, 8, 2);
    y = sim_vector(p, "y", 1, 8, 2);
    flag = ipu_sim_add_tensor(p, "flag", IPU_BOOL, 0, NULL, NULL, 0, 0);
}

static ipu_status *load(void) {
    ipu_sim_machine *machine;
    ipu_status *status = ipu_sim_machine_create(p, 1, IPU_SIM_FAST, &machine);
    assert_null(machine);
    ipu_sim_program_destroy(p);
    return status;
}

#define assert_refused_as(code, text, ...) assert_fails((start(), __VA_ARGS__, load()), code, text)
#define assert_refused(text, ...) assert_refused_as(IPU_INVALID, text, __VA_ARGS__)

static void compute_with(ipu_sim_operand second) {
    ipu_sim_compute(p, "step", increment, NULL, 1, OPERANDS({.tensor = x}, second));
}

TEST(tensors_are_checked) {
    assert_refused("tensor 'z': there is no IPU 2", sim_vector(p, "z", 2, 8, 2));
    assert_refused("below 1", sim_vector(p, "z", 0, 0, 1));
    assert_refused("block [0]", sim_vector(p, "z", 0, 8, 0));
    assert_refused("block [9]", sim_vector(p, "z", 0, 8, 9));
    assert_refused("more than an IPU's 1472 tiles", sim_vector(p, "z", 0, INT64_MAX, 2));
    assert_refused("name is NULL", sim_vector(p, NULL, 0, 8, 2));
    assert_refused("no tile 1472", ipu_sim_add_tensor(p, "z", IPU_INT32, 0, NULL, NULL, 0, 1472));
    assert_refused("cannot hold float64", ipu_sim_add_tensor(p, "z", IPU_FLOAT64, 0, NULL, NULL, 0, 0));
    assert_refused("outside ipu_dtype", ipu_sim_add_tensor(p, "z", (ipu_dtype)99, 0, NULL, NULL, 0, 0));
    assert_refused("rank is 9", ipu_sim_add_tensor(p, "z", IPU_INT32, 9, NULL, NULL, 0, 0));
    assert_refused("dims are NULL", ipu_sim_add_tensor(p, "z", IPU_INT32, 1, NULL, NULL, 0, 0));
    assert_refused("no axis 1", ipu_sim_slice(p, x, 1, 0, 1));
    assert_refused("axis 0 of 'x' has 8", ipu_sim_slice(p, x, 0, 1, INT64_MAX));
    assert_refused("no IPU 5", ipu_sim_copy(p, x, sim_vector(p, "z", 5, 8, 2))); /* the first error is kept */
}

TEST(copies_and_transfers_are_checked) {
    assert_refused("is int32[8], but the destination is int32[4]",
                   ipu_sim_copy(p, x, sim_vector(p, "z", 0, 4, 2)));
    assert_refused("overlap", ipu_sim_copy(p, ipu_sim_slice(p, x, 0, 0, 3), ipu_sim_slice(p, x, 0, 2, 3)));
    assert_refused("NULL", ipu_sim_copy(p, x, NULL));
    assert_refused("both an input and an output", ipu_sim_host_load(p, "s", x),
                   ipu_sim_host_store(p, "s", x));
    assert_refused("32 bytes at a time", ipu_sim_host_load(p, "s", x), ipu_sim_host_load(p, "s", flag));
    assert_refused("0 entries", ipu_sim_add_remote_buffer(p, "r", 0, 4));
    assert_refused("one int32", ipu_sim_remote_load(p, ipu_sim_add_remote_buffer(p, "r", 1, 32), flag, x));
    assert_refused("same IPU", ipu_sim_remote_store(p, ipu_sim_add_remote_buffer(p, "r", 1, 32),
                                                    ipu_sim_slice(p, y, 0, 0, 1), x));
    ipu_sim_program *other = sim_program(1);
    assert_refused("another program", ipu_sim_copy(p, x, sim_vector(other, "z", 0, 8, 2)));
    ipu_sim_program_destroy(other);
}

TEST(compute_steps_are_checked) {
    assert_refused("'y' is on IPU 1", compute_with((ipu_sim_operand){.tensor = y}));
    assert_refused("not on the same tiles", compute_with((ipu_sim_operand){.tensor = flag}));
    assert_refused("cannot be resident",
                   compute_with((ipu_sim_operand){.tensor = ipu_sim_slice(p, x, 0, 0, 7)}));
    assert_refused("cannot be written", compute_with((ipu_sim_operand){x, true, DIMS(1), 0}));
    assert_refused("halo cannot be -2", compute_with((ipu_sim_operand){x, false, DIMS(-2), 0}));
    assert_refused("rank is 0", compute_with((ipu_sim_operand){flag, false, DIMS(0), 0}));
    assert_refused("extent is 7",
                   compute_with((ipu_sim_operand){ipu_sim_slice(p, x, 0, 0, 7), false, DIMS(0), 0}));
    assert_refused("1 to 12 operands", ipu_sim_compute(p, "step", increment, NULL, 1, 0, NULL));
    assert_refused("function is NULL", ipu_sim_compute(p, "step", NULL, NULL, 1, OPERANDS({.tensor = x})));
    assert_refused("-1 cycles", ipu_sim_compute(p, "step", increment, NULL, -1, OPERANDS({.tensor = x})));
    assert_refused("first operand",
                   ipu_sim_compute(p, "step", increment, NULL, 1, OPERANDS({.tensor = x, .halo = DIMS(0)})));
}

TEST(control_flow_is_checked) {
    assert_refused("cannot be -1", ipu_sim_begin_repeat(p, -1));
    assert_refused("repeat has no ipu_sim_end", ipu_sim_begin_repeat(p, 1));
    assert_refused("no repeat or branch", ipu_sim_end(p));
    assert_refused("must follow", ipu_sim_begin_repeat(p, 1), ipu_sim_otherwise(p));
    assert_refused("must be one bool", ipu_sim_begin_branch(p, 1, &x));
    assert_refused("second predicate", ipu_sim_begin_branch(p, 2, (ipu_sim_tensor *[]){flag, flag}));
    assert_refused("needs IPU 1", ipu_sim_begin_branch(p, 1, &flag), ipu_sim_host_load(p, "s", x));
    start();
    for (int i = 0; i < 100; i++)
        ipu_sim_begin_repeat(p, 1);
    assert_fails(load(), IPU_UNSUPPORTED, "64 deep");
}

TEST(what_does_not_fit_is_refused) {
    assert_refused_as(
        IPU_DOES_NOT_FIT,
        "Out of memory: Cannot fit all variable data onto one or more tiles\n"
        "Out of memory on tile 1472: 804104 bytes used but tiles only have 638976 bytes of memory",
        sim_vector(p, "big", 1, 200000, 200000));
    assert_refused_as(IPU_DOES_NOT_FIT, "'x, as received'",
                      compute_with((ipu_sim_operand){x, false, DIMS(100000), 0}));
    assert_refused_as(IPU_DOES_NOT_FIT, "any tile", sim_vector(p, "huge", 0, INT64_MAX, INT64_MAX));
    assert_refused_as(IPU_DOES_NOT_FIT, "'r' does not fit",
                      ipu_sim_add_remote_buffer(p, "r", INT64_MAX, INT64_MAX));
    assert_ok(ipu_sim_program_create("c600", 1, &p));
    ipu_sim_add_remote_buffer(p, "r", 1, 4);
    assert_fails(load(), IPU_DOES_NOT_FIT, "target c600 has none");
}

TEST(machines_check_their_arguments) {
    assert_fails(ipu_sim_program_create("mk2", 0, &p), IPU_INVALID, "1 to 1024 IPUs");
    assert_null(sim_vector(NULL, "z", 0, 1, 1));
    start();
    ipu_sim_machine *machine;
    assert_fails(ipu_sim_machine_create(p, -1, IPU_SIM_FAST, &machine), IPU_INVALID, "threads is -1");
    machine = sim_machine(p, all_configs[0]);
    int32_t values[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    assert_fails(ipu_sim_write(machine, x, values, 4), IPU_INVALID, "'x' has 32 bytes, not 4");
    assert_fails(ipu_sim_read(machine, x, NULL, 32), IPU_INVALID, "NULL");
    assert_ok(ipu_sim_write(machine, x, values, sizeof values));
    assert_ok(ipu_sim_read(machine, ipu_sim_slice(p, x, 0, 5, 1), values, 4));
    assert_int_equal(values[0], 6);
    assert_int_equal(ipu_sim_cycles(machine, 2, IPU_SIM_TOTAL), -1);
    assert_int_equal(ipu_sim_cycles(machine, 0, (ipu_sim_activity)7), -1);
    assert_int_equal(ipu_sim_tile_bytes(machine, 0, 1472), -1);
    assert_int_equal(ipu_sim_stream_items(machine, "none"), -1);
    ipu_sim_copy(p, x, y);
    assert_fails(ipu_sim_run(machine, NULL, NULL), IPU_INVALID, "cannot be changed");
    ipu_sim_machine_destroy(machine);
    ipu_sim_program_destroy(p);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_are_checked),          cmocka_unit_test(copies_and_transfers_are_checked),
        cmocka_unit_test(compute_steps_are_checked),    cmocka_unit_test(control_flow_is_checked),
        cmocka_unit_test(what_does_not_fit_is_refused), cmocka_unit_test(machines_check_their_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
