/* Estimates against real runs. */
#include "tests/sim/harness.h"

enum {
    IPUS = 4
};

typedef struct generator {
    uint64_t seed;
    ipu_program *program;
    const ipu_tensor *predicates[IPUS]; /* all NULL for a program without branches */
    ipu_sequence *routine;
} generator;

static ipu_tensor *on_ipu(ipu_program *program, int ipu) {
    return new_tensor(program, IPU_INT32, ipu, 4, 8);
}

static void add_random_steps(generator *g, ipu_sequence *sequence, int depth) {
    ipu_program *p = g->program;
    for (int64_t steps = random_int(&g->seed, 0, 5); steps > 0; steps--) {
        int ipu = (int)random_int(&g->seed, 0, IPUS - 1);
        int64_t choice = random_int(&g->seed, 0, depth < 3 ? 9 : 5);
        if (choice <= 2) {
            add_compute(p, sequence, on_ipu(p, ipu), random_int(&g->seed, 0, 9000));
        } else if (choice == 3) {
            add_exchange(p, sequence, on_ipu(p, ipu), on_ipu(p, ipu));
        } else if (choice == 4) {
            add_link(p, sequence, on_ipu(p, ipu), on_ipu(p, (ipu + 1) % IPUS));
        } else if (choice == 5) {
            add_off_chip(p, sequence, IPU_TRANSFER_REMOTE_LOAD, on_ipu(p, ipu),
                         new_tensor(p, IPU_INT32, ipu, 1, 1));
        } else if (choice == 6 && g->routine) {
            add_control(p, sequence, IPU_STEP_CALL, 0)->body = g->routine;
        } else if (choice >= 8 && g->predicates[0]) {
            ipu_step *branch = add_control(p, sequence, IPU_STEP_BRANCH, 0);
            branch->predicates = g->predicates;
            branch->otherwise = IPU_NEW(&p->arena, ipu_sequence, 1);
            add_random_steps(g, branch->body, depth + 1);
            add_random_steps(g, branch->otherwise, depth + 1);
        } else {
            add_random_steps(g, add_control(p, sequence, IPU_STEP_REPEAT, random_int(&g->seed, 0, 3))->body,
                             depth + 1);
        }
    }
}

static void generate(generator *g, uint64_t seed, bool has_branches) {
    *g = (generator){.seed = seed, .program = new_program(IPUS, 2)};
    g->program->sync = (ipu_sync_pattern)(seed % 3);
    for (int ipu = 0; has_branches && ipu < IPUS; ipu++)
        g->predicates[ipu] = new_tensor(g->program, IPU_BOOL, ipu, 1, 1);
    ipu_sequence *routine = IPU_NEW(&g->program->arena, ipu_sequence, 1);
    add_random_steps(g, routine, 2);
    g->routine = routine;
    add_random_steps(g, &g->program->main, 0);
    finish(g->program);
}

/* Replica 0 takes every branch, and replica 1 none. */
static ipu_machine *run_both_ways(ipu_program *program, const ipu_tensor **predicates,
                                  ipu_machine_config config) {
    ipu_machine *machine = new_machine(program, config);
    for (int ipu = 0; ipu < IPUS && predicates[ipu]; ipu++)
        ipu_machine_upload(machine, 0, ipu_route_host(&program->arena, predicates[ipu]), &(bool){true});
    assert_ok(ipu_machine_execute(machine, NULL, NULL));
    return machine;
}

TEST(an_estimate_equals_a_run_in_every_category) {
    for (uint64_t seed = 0; seed < 300; seed++) {
        generator g;
        generate(&g, seed, false);
        ipu_clock estimate[IPUS];
        bool is_bound;
        assert_ok(ipu_program_estimate(g.program, estimate, &is_bound));
        assert_false(is_bound);
        ipu_machine *machine =
            run_both_ways(g.program, g.predicates, all_configs[seed % IPU_COUNT(all_configs)]);
        assert_memory_equal(ipu_machine_clocks(machine), estimate, sizeof estimate);
        assert_memory_equal(ipu_machine_clocks(machine) + IPUS, estimate, sizeof estimate);
        ipu_machine_destroy(machine);
        ipu_program_destroy(g.program);
    }
}

TEST(with_branches_an_estimate_is_an_upper_bound) {
    for (uint64_t seed = 0; seed < 300; seed++) {
        generator g;
        generate(&g, seed, true);
        ipu_clock estimate[IPUS];
        bool is_bound;
        assert_ok(ipu_program_estimate(g.program, estimate, &is_bound));
        ipu_machine *machine = run_both_ways(g.program, g.predicates, (ipu_machine_config){.threads = 2});
        for (int i = 0; i < 2 * IPUS; i++) {
            int64_t most = ipu_clock_total(&estimate[i % IPUS]);
            assert_in_range(ipu_clock_total(&ipu_machine_clocks(machine)[i]), is_bound ? 0 : most, most);
        }
        ipu_machine_destroy(machine);
        ipu_program_destroy(g.program);
    }
}

TEST(the_bound_is_the_dearer_branch) {
    for (int has_transfer = 0; has_transfer < 2; has_transfer++) {
        ipu_program *p = new_program(2, 2);
        const ipu_tensor *predicates[IPUS] = {new_tensor(p, IPU_BOOL, 0, 1, 1),
                                              new_tensor(p, IPU_BOOL, 1, 1, 1)};
        ipu_step *branch = add_control(p, &p->main, IPU_STEP_BRANCH, 0);
        branch->predicates = predicates;
        branch->otherwise = IPU_NEW(&p->arena, ipu_sequence, 1);
        add_compute(p, branch->body, on_ipu(p, 0), 400);
        add_compute(p, branch->otherwise, on_ipu(p, 0), 500);
        if (has_transfer)
            add_link(p, branch->otherwise, on_ipu(p, 0), on_ipu(p, 1));
        finish(p);
        ipu_clock estimate[2];
        bool is_bound;
        assert_ok(ipu_program_estimate(p, estimate, &is_bound));
        assert_true(is_bound);
        ipu_machine *machine = run_both_ways(p, predicates, (ipu_machine_config){0});
        assert_int_equal(ipu_machine_clocks(machine)[0].compute, 400);
        assert_memory_equal(ipu_machine_clocks(machine) + 2, estimate, sizeof estimate);
        ipu_machine_destroy(machine);
        ipu_program_destroy(p);
    }
}

TEST(waiting_is_sync_and_long_repeats_are_extrapolated) {
    const int64_t passes = 1000000000;
    ipu_program *p = new_program(3, 1);
    ipu_sequence *body = add_control(p, &p->main, IPU_STEP_REPEAT, passes)->body;
    add_compute(p, body, on_ipu(p, 0), 1000);
    add_compute(p, body, on_ipu(p, 1), 300);
    const ipu_clock *cost = &add_link(p, body, on_ipu(p, 0), on_ipu(p, 1))->cost;
    finish(p);
    ipu_clock clocks[3];
    bool is_bound;
    assert_ok(ipu_program_estimate(p, clocks, &is_bound));
    const ipu_clock expected[] = {
        {.compute = passes * 1000, .sync = passes * cost->sync, .link = passes * cost->link},
        {.compute = passes * 300, .sync = passes * (700 + cost->sync), .link = passes * cost->link},
        {.sync = passes * (1000 + cost->sync + cost->link)}};
    assert_memory_equal(clocks, expected, sizeof expected);
    ipu_program_destroy(p);
}

static ipu_program *two_pairs(ipu_sync_pattern sync, int64_t passes, ipu_sequence **out_body) {
    ipu_program *p = new_program(IPUS, 1);
    p->sync = sync;
    ipu_sequence *body = *out_body = add_control(p, &p->main, IPU_STEP_REPEAT, passes)->body;
    add_compute(p, body, on_ipu(p, 0), 1000);
    add_compute(p, body, on_ipu(p, 1), 300);
    add_link(p, body, on_ipu(p, 0), on_ipu(p, 2));
    add_link(p, body, on_ipu(p, 2), on_ipu(p, 0));
    add_link(p, body, on_ipu(p, 1), on_ipu(p, 3));
    finish(p);
    return p;
}

TEST(sync_groups_wait_and_merge_only_within_themselves) {
    const int64_t passes = 1000000000;
    for (ipu_sync_pattern sync = IPU_SYNC_FULL; sync <= IPU_SYNC_LADDER; sync++) {
        ipu_sequence *body;
        ipu_program *p = two_pairs(sync, passes, &body);
        assert_int_equal(body->steps.count, sync == IPU_SYNC_FULL ? 3 : 4);
        ipu_clock clocks[IPUS];
        bool is_bound;
        assert_ok(ipu_program_estimate(p, clocks, &is_bound));
        int64_t copy_cycles = ipu_clock_total(&body->steps.items[body->steps.count - 1]->cost);
        assert_int_equal(ipu_clock_total(&clocks[3]),
                         passes * ((sync == IPU_SYNC_FULL ? 1000 : 300) + copy_cycles));
        ipu_program_destroy(p);
    }
}

/* Each routine calls the next one twice. */
static ipu_status *estimate_doubling_calls(int depth, ipu_clock *out_clock) {
    ipu_program *p = new_program(1, 1);
    ipu_sequence *sequence = &p->main;
    for (int i = 0; i < depth; i++) {
        ipu_sequence *callee = add_control(p, sequence, IPU_STEP_CALL, 0)->body;
        add_control(p, sequence, IPU_STEP_CALL, 0)->body = callee;
        sequence = callee;
    }
    add_compute(p, sequence, on_ipu(p, 0), 1);
    finish(p);
    bool is_bound;
    ipu_status *status = ipu_program_estimate(p, out_clock, &is_bound);
    ipu_program_destroy(p);
    return status;
}

TEST(nested_calls_are_walked_once_and_overflow_is_an_error) {
    ipu_clock clock;
    assert_ok(estimate_doubling_calls(62, &clock));
    assert_int_equal(clock.compute, INT64_C(1) << 62);
    assert_fails(estimate_doubling_calls(63, &clock), IPU_INVALID, "too many cycles");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_estimate_equals_a_run_in_every_category),
        cmocka_unit_test(with_branches_an_estimate_is_an_upper_bound),
        cmocka_unit_test(the_bound_is_the_dearer_branch),
        cmocka_unit_test(waiting_is_sync_and_long_repeats_are_extrapolated),
        cmocka_unit_test(sync_groups_wait_and_merge_only_within_themselves),
        cmocka_unit_test(nested_calls_are_walked_once_and_overflow_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
