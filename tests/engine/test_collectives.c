/* Collectives, against loops over what each replica was given. */
#include "engine/ops/collectives.h"
#include "tests/engine/harness.h"

#include <stdlib.h>

enum {
    MAX_REPLICAS = 8,
    MAX_ELEMS = 4096
};

typedef struct trial {
    int replicas, size;
    int64_t groups[MAX_REPLICAS];
    int64_t dims[3], elems;
    ipu_operator reduction;
    float input[MAX_REPLICAS * MAX_ELEMS];
} trial;

static void draw(uint64_t *seed, trial *t, bool has_row_for_each) {
    static const ipu_operator reductions[] = {IPU_OPERATOR_ADD,  IPU_OPERATOR_MEAN, IPU_OPERATOR_MUL,
                                              IPU_OPERATOR_MIN,  IPU_OPERATOR_MAX,  IPU_OPERATOR_SQUARE_ADD,
                                              IPU_OPERATOR_LOCAL};
    t->size = (int)random_int(seed, 1, 4);
    t->replicas = t->size * (int)random_int(seed, 1, 2);
    for (int r = 0; r < t->replicas; r++) {
        int64_t other = random_int(seed, 0, r);
        t->groups[r] = t->groups[other];
        t->groups[other] = r / t->size;
    }
    t->dims[0] = has_row_for_each ? t->size : random_int(seed, 1, 8);
    t->dims[1] = random_int(seed, 1, 11);
    t->dims[2] = random_int(seed, 1, 11);
    t->elems = t->dims[0] * t->dims[1] * t->dims[2];
    t->reduction = reductions[random_int(seed, 0, IPU_COUNT(reductions) - 1)];
    fill_randomly(seed, t->input, (size_t)(t->replicas * t->elems));
}

static int member(const trial *t, int replica, int64_t rank) {
    int r = 0;
    while (t->groups[r] != t->groups[replica] || rank-- > 0)
        r++;
    return r;
}

static int rank_of(const trial *t, int replica) {
    int rank = 0;
    while (member(t, replica, rank) != replica)
        rank++;
    return rank;
}

static float given(const trial *t, int replica, int64_t i) {
    return i < t->elems ? t->input[replica * t->elems + i] : 0;
}

static float all_reduced(const trial *t, int replica, int64_t i) {
    if (t->reduction == IPU_OPERATOR_LOCAL)
        return given(t, replica, i);
    float total = 0;
    for (int rank = 0; rank < t->size; rank++) {
        volatile float x = given(t, member(t, replica, rank), i); /* no fused multiply-add */
        x = t->reduction == IPU_OPERATOR_SQUARE_ADD ? x * x : x;
        if (rank == 0)
            total = x;
        else if (t->reduction == IPU_OPERATOR_MIN || t->reduction == IPU_OPERATOR_MAX)
            total = t->reduction == IPU_OPERATOR_MIN ? fminf(total, x) : fmaxf(total, x);
        else
            total = t->reduction == IPU_OPERATOR_MUL ? total * x : total + x;
    }
    return t->reduction == IPU_OPERATOR_MEAN ? total / (float)t->size : total;
}

static float scattered(const trial *t, int replica, int64_t i) {
    return all_reduced(t, replica, rank_of(t, replica) * ipu_ceil_div(t->elems, t->size) + i);
}

static float gathered(const trial *t, int replica, int64_t i) {
    return given(t, member(t, replica, i / t->elems), i % t->elems);
}

static float traded(const trial *t, int replica, int64_t i) {
    int64_t row = t->elems / t->size;
    return given(t, member(t, replica, i / row), rank_of(t, replica) * row + i % row);
}

static void check_op(const char *op, bool reduces, float (*expected)(const trial *, int, int64_t)) {
    static trial t;
    static float output[MAX_REPLICAS * MAX_ELEMS];
    uint64_t seed = 7;
    for (int round = 0; round < 40; round++) {
        draw(&seed, &t, expected == traded);
        ipu_module *module = new_module();
        ipu_graph *g = ipu_module_main(module);
        module->site.ipu = round % 2;
        ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, 3, t.dims);
        if (round % 3 == 0) /* a view, with the same elements */
            x = ipu_slice(g, ipu_concat(g, IPU_INPUTS(x, x), 1), 1, t.dims[1], t.dims[1], 1);
        const ipu_attr attrs[] = {IPU_INTS("groups", t.replicas, t.groups),
                                  IPU_INT("reduction", t.reduction)};
        ipu_value *y = ipu_apply(g, op, IPU_INPUTS(x), 1 + reduces, attrs);
        ipu_host_store(g, "y", y);
        ipu_compile_options options = tiny_tiles(random_int(&seed, 1, 24));
        options.replicas = t.replicas;
        run_executable(compiled(module, &options),
                       (ipu_machine_config){.threads = 1 + round % 4, .strict = round % 5 != 0},
                       BINDINGS({"x", t.input, t.replicas}, {"y", output, t.replicas}));
        int64_t elems = ipu_type_elems(&y->type);
        for (int64_t i = 0; i < t.replicas * elems; i++)
            if (output[i] != expected(&t, (int)(i / elems), i % elems))
                fail_msg("%s, round %d: element %d is wrong", op, round, (int)i);
        ipu_module_destroy(module);
    }
}

TEST(results_have_the_bits_of_a_loop_in_replica_order) {
    check_op("all_reduce", true, all_reduced);
    check_op("reduce_scatter", true, scattered);
    check_op("all_gather", false, gathered);
    check_op("all_to_all", false, traded);
}

static const ipu_groups pair = {2, (const int64_t[]){0, 0}};

static ipu_compile_options with_replicas(int replicas) {
    ipu_compile_options options = mk2_options();
    options.replicas = replicas;
    return options;
}

TEST(constants_are_not_folded_and_integers_wrap) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *big = ipu_splat(g, &(ipu_type){.dtype = IPU_INT8}, 100);
    ipu_value *index = ipu_replica_index(g);
    ipu_host_store(g, "sum", ipu_all_reduce(g, big, pair, IPU_OPERATOR_ADD));
    ipu_host_store(g, "indices", ipu_all_gather(g, index, pair));
    ipu_host_store(g, "any", ipu_all_reduce(g, ipu_cast(g, index, IPU_BOOL), pair, IPU_OPERATOR_OR));
    int8_t sums[2] = {0};
    uint32_t indices[4];
    bool any[2] = {false};
    run_strictly(module, with_replicas(2),
                 BINDINGS({"sum", sums, 2}, {"indices", indices, 2}, {"any", any, 2}));
    assert_true(sums[0] == -56 && sums[1] == -56 && any[0] && any[1]);
    assert_memory_equal(indices, ((uint32_t[]){0, 1, 0, 1}), sizeof indices);
    ipu_module_destroy(module);
}

static void assert_refused(ipu_dtype dtype, ipu_groups groups, ipu_operator reduction, const char *text) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_host_store(g, "y", ipu_all_reduce(g, ipu_host_load(g, "x", dtype, DIMS(4)), groups, reduction));
    ipu_compile_options options = with_replicas(4);
    ipu_executable *executable;
    assert_fails(ipu_compile(module, &options, &executable), IPU_INVALID, text);
    ipu_module_destroy(module);
}

#define GROUPS(...) ((ipu_groups){IPU_LIST(const int64_t, __VA_ARGS__)})

TEST(wrong_groups_and_operators_are_refused) {
    assert_refused(IPU_FLOAT32, GROUPS(0), IPU_OPERATOR_ADD, "of 1 replicas, but the program has 4");
    assert_refused(IPU_FLOAT32, GROUPS(0, 0, 0, 1), IPU_OPERATOR_ADD, "group 1 has 1");
    assert_refused(IPU_FLOAT32, GROUPS(0, 0, -1, -1), IPU_OPERATOR_ADD, "replica 2 is in group -1");
    assert_refused(IPU_INT32, GROUPS(0, 0, 1, 1), IPU_OPERATOR_MEAN, "'mean' is not defined for int32");
}

/* What all-reduces of `elems` floats, on each of the first `busy` IPUs of `ipus`, cost IPU 0. */
static ipu_clock cost_of(ipu_groups groups, int64_t elems, int ipus, int busy) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    for (int ipu = 0; ipu < busy; ipu++) {
        module->site.ipu = ipu;
        ipu_value *w = ipu_variable(g, (char[]){(char)('a' + ipu), 0}, IPU_FLOAT32, 1, &elems, NULL);
        ipu_assign(g, w, ipu_all_reduce(g, w, groups, IPU_OPERATOR_ADD));
    }
    ipu_compile_options options = with_replicas((int)groups.replicas);
    options.ipus = ipus;
    options.estimate_only = true;
    ipu_executable *executable = compiled(module, &options);
    ipu_clock clocks[4];
    bool is_bound;
    assert_ok(ipu_program_estimate(executable->program, clocks, &is_bound));
    ipu_executable_destroy(executable);
    ipu_module_destroy(module);
    return clocks[0];
}

static void assert_link_bytes(ipu_clock clock, double bytes, double bytes_per_second) {
    double cycles = bytes / bytes_per_second * 1.33e9;
    assert_in_range(clock.link, (int64_t)cycles, (int64_t)(cycles * 1.05));
}

TEST(cycles_follow_the_links) {
    const int64_t elems = 1 << 22;
    const double bytes = 4.0 * (double)elems, rail = 27.2e9, rung = 54.4e9;
    ipu_clock alone = cost_of(GROUPS(0, 1), elems, 1, 1);
    assert_int_equal(ipu_clock_total(&alone), 0);
    assert_link_bytes(cost_of(pair, elems, 1, 1), bytes, rung);
    assert_link_bytes(cost_of(GROUPS(0, 1, 0, 1), elems, 1, 1), bytes, rail);
    /* A ring round the ladder: each member sends 2 (n - 1) / n of the tensor, half of it each way. */
    assert_link_bytes(cost_of(GROUPS(0, 0, 0, 0, 0, 0, 0, 0), elems, 1, 1), bytes * 7 / 8, rail);
    /* Two groups on each rail, and then two IPUs of each replica. */
    assert_link_bytes(cost_of(GROUPS(0, 1, 2, 3, 0, 1, 2, 3), elems, 1, 1), 2 * bytes, rail);
    assert_link_bytes(cost_of(pair, elems, 4, 1), bytes, rail);
    assert_link_bytes(cost_of(pair, elems, 4, 4), 2 * bytes, rail);
    /* One number needs no ring of 14 rounds. */
    assert_true(cost_of(GROUPS(0, 0, 0, 0, 0, 0, 0, 0), 1, 1, 1).sync < 2 * 600);
    static const int64_t one_group[64] = {0};
    assert_true(cost_of((ipu_groups){64, one_group}, 1000, 1, 1).sync < 3 * 600);
}

/* The harness compares the run's clocks with the estimate. */
TEST(stages_of_a_pipeline_reduce_side_by_side) {
    enum {
        PASSES = 9
    };
    ipu_module *module = new_module();
    ipu_graph *body = ipu_module_add_graph(module, "body");
    ipu_module_set_placement(module, 0, 0);
    ipu_value *x = ipu_host_load(body, "x", IPU_FLOAT32, DIMS(1));
    for (int stage = 0; stage < 3; stage++) {
        x = stage ? ipu_copy_to_ipu(body, x, stage) : x;
        ipu_module_set_placement(module, stage, stage);
        for (int i = 0; i <= stage; i++)
            x = ipu_all_reduce(body, x, pair, IPU_OPERATOR_ADD);
    }
    ipu_host_store(body, "y", x);
    ipu_module_set_placement(module, 0, -1);
    ipu_pipeline(ipu_module_main(module), body, PASSES, NULL, NULL);
    float input[2 * PASSES], output[2 * PASSES];
    for (int i = 0; i < 2 * PASSES; i++)
        input[i] = (float)i;
    run_strictly(module, with_replicas(2),
                 BINDINGS({"x", input, IPU_COUNT(input)}, {"y", output, IPU_COUNT(output)}));
    for (int i = 0; i < 2 * PASSES; i++)
        assert_true(output[i] == 32 * (input[i] + input[i ^ 1]));
    ipu_module_destroy(module);
}

static bool cancel(void *context, double fraction_done) {
    (void)context;
    (void)fraction_done;
    return false;
}

TEST(cancelling_stops_replicas_that_wait_for_each_other) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *w = ipu_variable(g, "w", IPU_FLOAT32, DIMS(4), NULL);
    ipu_assign(g, w, ipu_all_reduce(g, w, GROUPS(0, 1, 1, 0), IPU_OPERATOR_ADD));
    ipu_compile_options options = with_replicas(4);
    options.iterations = 1000000000;
    ipu_executable *executable = compiled(module, &options);
    ipu_machine *machine;
    assert_ok(ipu_executable_load(executable, (ipu_machine_config){.threads = 2}, &machine));
    assert_fails(ipu_machine_execute(machine, cancel, NULL), IPU_CANCELLED, "cancelled");
    ipu_machine_destroy(machine);
    ipu_executable_destroy(executable);
    ipu_module_destroy(module);
}

static ipu_graph *side(ipu_module *module, const char *name, bool has_collective) {
    ipu_graph *g = ipu_module_add_graph(module, name);
    ipu_value *x = ipu_graph_add_parameter(g, IPU_FLOAT32, DIMS(4));
    ipu_module_begin_op(module, "reduce", name, "model.py", 3);
    ipu_graph_add_result(g, has_collective ? ipu_all_reduce(g, x, pair, IPU_OPERATOR_ADD) : x);
    return g;
}

TEST(replicas_that_part_ways_are_named) {
    for (int has_other = 0; has_other < 2; has_other++) {
        ipu_module *module = new_module();
        ipu_graph *g = ipu_module_main(module);
        ipu_graph *first = side(module, "first", true), *second = side(module, "second", has_other);
        ipu_value *flag = ipu_host_load(g, "flag", IPU_BOOL, 0, NULL);
        ipu_value *x = ipu_splat(g, &(ipu_type){IPU_FLOAT32, 1, {4}}, 1), *y;
        ipu_branch(g, flag, first, second, &x, &y);
        ipu_host_store(g, "y", y);
        ipu_compile_options options = with_replicas(2);
        options.ipus = 2;
        ipu_executable *executable = compiled(module, &options);
        ipu_machine *machine;
        assert_ok(ipu_executable_load(executable, (ipu_machine_config){.threads = 1}, &machine));
        bool flags[] = {true, false};
        float output[8];
        ipu_machine_bind_stream(machine, 0, flags, 2);
        ipu_machine_bind_stream(machine, 1, output, 2);
        assert_fails(ipu_machine_execute(machine, NULL, NULL), IPU_DEADLOCK,
                     has_other ? "replica 1 waits at 'reduce 'second' (model.py:3)' for replica 0"
                               : "replica 0 waits at 'reduce 'first' (model.py:3)' for replica 1");
        ipu_machine_bind_stream(machine, 0, flags, 0); /* an error in each */
        assert_fails(ipu_machine_execute(machine, NULL, NULL), IPU_INVALID, "past the end");
        ipu_machine_bind_stream(machine, 0, flags, 1);
        assert_ok(ipu_machine_execute(machine, NULL, NULL));
        assert_true(output[0] == 2 && output[7] == 2);
        ipu_machine_destroy(machine);
        ipu_executable_destroy(executable);
        ipu_module_destroy(module);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_have_the_bits_of_a_loop_in_replica_order),
        cmocka_unit_test(constants_are_not_folded_and_integers_wrap),
        cmocka_unit_test(wrong_groups_and_operators_are_refused),
        cmocka_unit_test(cycles_follow_the_links),
        cmocka_unit_test(stages_of_a_pipeline_reduce_side_by_side),
        cmocka_unit_test(cancelling_stops_replicas_that_wait_for_each_other),
        cmocka_unit_test(replicas_that_part_ways_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
