/* The pipeline pass, placement, and the automatic split. */
#include "tests/engine/harness.h"

enum {
    WIDTH = 12,
    MAX_STAGES = 5,
    MAX_PASSES = 8,
    MAX_VALUES = 64
};

typedef void (*loop_fn)(ipu_graph *, ipu_graph *, int64_t, ipu_value *const *, ipu_value **);

typedef struct generator {
    uint64_t seed;
    ipu_graph *body;
    ipu_value *values[MAX_VALUES];
    int count;
} generator;

static ipu_value *any_on(generator *gen, int ipu) {
    ipu_value *value = gen->values[random_int(&gen->seed, 0, gen->count - 1)];
    return value->ipu == ipu ? value : ipu_copy_to_ipu(gen->body, value, ipu);
}

/* A stage reads any earlier stage's values, and has its own state, stream and remote buffer. */
static ipu_value *add_stage(generator *gen, int stage, int ipu, ipu_value *state) {
    static const char *const names[MAX_STAGES] = {"0", "1", "2", "3", "4"};
    ipu_graph *g = gen->body;
    ipu_module_set_placement(g->module, ipu, 2 * stage);
    ipu_value *x = stage ? any_on(gen, ipu) : ipu_host_load(g, "x", IPU_FLOAT32, DIMS(WIDTH));
    gen->values[gen->count++] = x;
    ipu_remote_buffer *buffer =
        ipu_module_add_remote_buffer(g->module, names[stage], 1, IPU_FLOAT32, DIMS(WIDTH));
    ipu_value *zero = ipu_constant(g, IPU_INT32, 0, NULL, &(int32_t){0});
    for (int i = 0; i < 4; i++) {
        int64_t kind = random_int(&gen->seed, 0, 4);
        x = any_on(gen, ipu);
        if (kind == 0)
            ipu_remote_store(g, buffer, zero, x);
        else
            x = ipu_sub(g, x,
                        kind == 1   ? ipu_remote_load(g, buffer, zero)
                        : kind == 2 ? state
                                    : any_on(gen, ipu));
        gen->values[gen->count++] = x;
    }
    ipu_host_store(g, names[stage], x);
    return ipu_add(g, state, x);
}

typedef struct outputs {
    float stages[MAX_STAGES][MAX_PASSES][WIDTH], states[MAX_STAGES][WIDTH];
} outputs;

static void run_loop(uint64_t seed, loop_fn loop, outputs *out) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    generator gen = {.seed = seed, .body = ipu_module_add_graph(module, "body")};
    int stages = (int)random_int(&gen.seed, 1, MAX_STAGES);
    int64_t passes = random_int(&gen.seed, 0, MAX_PASSES);
    float x[MAX_PASSES * WIDTH];
    fill_randomly(&gen.seed, x, IPU_COUNT(x));
    ipu_value *states[MAX_STAGES];
    ipu_value *results[MAX_STAGES];
    for (int s = 0; s < stages; s++) {
        int ipu = (int)random_int(&gen.seed, 0, 2);
        ipu_module_set_placement(module, ipu, -1);
        states[s] = ipu_constant(g, IPU_FLOAT32, DIMS(WIDTH), x + s);
        results[s] = add_stage(&gen, s, ipu, ipu_graph_add_parameter(gen.body, IPU_FLOAT32, DIMS(WIDTH)));
        ipu_graph_add_result(gen.body, results[s]);
    }
    loop(g, gen.body, passes, states, results);
    assert_ok(ipu_module_check(module));
    for (int s = 0; s < stages; s++) {
        ipu_module_set_placement(module, results[s]->ipu, -1);
        ipu_host_store(g, "states", results[s]);
    }
    *out = (outputs){0};
    run_strictly(module, loop == ipu_pipeline ? with_random_passes(tiny_tiles(3), seed) : tiny_tiles(3),
                 BINDINGS({"x", x, MAX_PASSES}, {"states", out->states, MAX_STAGES},
                          {"0", out->stages[0], MAX_PASSES}, {"1", out->stages[1], MAX_PASSES},
                          {"2", out->stages[2], MAX_PASSES}, {"3", out->stages[3], MAX_PASSES},
                          {"4", out->stages[4], MAX_PASSES}));
    ipu_module_destroy(module);
}

TEST(a_pipeline_computes_what_a_repeat_does) {
    for (uint64_t seed = 1; seed <= 150; seed++) {
        outputs plain;
        outputs pipelined;
        run_loop(seed, ipu_repeat, &plain);
        run_loop(seed, ipu_pipeline, &pipelined);
        assert_memory_equal(&plain, &pipelined, sizeof plain);
    }
}

static ipu_module *implicit_module(void) {
    ipu_module *module = new_module();
    module->is_implicit = true;
    module->site.ipu = IPU_UNPLACED;
    return module;
}

/* One product for each width, on `rows` rows. */
static ipu_module *layers(int64_t rows, size_t count, const int64_t *widths) {
    ipu_module *module = implicit_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(rows, 1));
    for (size_t i = 0; i < count; i++) {
        ipu_module_begin_op(module, "layer", NULL, NULL, 0);
        x = ipu_matmul(g, x, ipu_splat(g, &(ipu_type){IPU_FLOAT32, 2, {x->type.dims[1], widths[i]}}, 1));
    }
    ipu_host_store(g, "y", x);
    return module;
}

static int64_t estimated_cycles(const ipu_module *module, int ipus, int64_t iterations, bool pipelined) {
    ipu_compile_options options = mk2_options();
    options.ipus = ipus;
    options.iterations = iterations;
    options.pipelined = pipelined;
    options.estimate_only = true;
    ipu_executable *executable = compiled(module, &options);
    ipu_clock clocks[4];
    bool is_bound;
    assert_ok(ipu_program_estimate(executable->program, clocks, &is_bound));
    ipu_executable_destroy(executable);
    return ipu_clock_total(&clocks[ipus - 1]);
}

TEST(overlap_comes_only_from_the_schedule) {
    ipu_module *module =
        layers(512, IPU_LIST(int64_t, 4096, 4096, 1, 4096, 4096, 1, 4096, 4096, 1, 4096, 4096, 1));
    double alone = (double)estimated_cycles(module, 1, 32, true);
    double ideal = alone / 32 / 4 * (32 + 4 - 1);
    assert_true(fabs((double)estimated_cycles(module, 4, 32, true) / ideal - 1) < 0.15);
    assert_true((double)estimated_cycles(module, 4, 32, false) >= alone);
    ipu_module_destroy(module);
}

TEST(the_split_gives_up_balance_to_fit) {
    /* Balancing cycles would leave the last three layers together, but their weights are 400 MB each. */
    ipu_module *module =
        layers(1, IPU_LIST(int64_t, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 10000, 10000, 10000, 10000));
    ipu_compile_options options = mk2_options();
    options.estimate_only = true;
    for (options.ipus = 1; options.ipus <= 2; options.ipus++) {
        ipu_executable *executable = compiled(module, &options);
        if (options.ipus == 1)
            assert_fails(ipu_executable_check_fits(executable), IPU_DOES_NOT_FIT, "constant of layer");
        else
            assert_ok(ipu_executable_check_fits(executable));
        ipu_executable_destroy(executable);
    }
    ipu_module_destroy(module);
}

TEST(given_placement_wins_and_the_rest_follows_it) {
    ipu_module *module = implicit_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(2));
    module->site.ipu = 1;
    ipu_value *y = ipu_unary(g, IPU_NEG, x);
    module->site.ipu = 0;
    y = ipu_add(g, x, y);
    module->site.ipu = IPU_UNPLACED;
    ipu_host_store(g, "y", y);
    ipu_compile_options options = mk2_options();
    options.ipus = 1;
    options.iterations = 5;
    ipu_executable *executable = compiled(module, &options);
    assert_int_equal(executable->program->ipus, 2);
    assert_dump_equal(executable->module,
                      "@main()\n"
                      "  %0 = host_load \"x\" : f32[2] ipu 1 stage 1\n"
                      "  %1 = call @stage0 %0 : f32[2]\n"
                      "  %2 = copy %0 to_ipu=0 : f32[2] ipu 1 stage 1\n"
                      "  %3 = copy %1 to_ipu=0 : f32[2] ipu 1 stage 1\n"
                      "  %4 = host_load \"x\" : f32[2] ipu 1 stage 1\n"
                      "  %5, %6, %7 = repeat @steady_state %2, %3, %4 count=3 : f32[2], f32[2], f32[2]\n"
                      "  %8 = call @stage0 %7 : f32[2]\n"
                      "  %9 = call @stage1 %5, %6 : f32[2]\n"
                      "  %10 = copy %7 to_ipu=0 : f32[2] ipu 1 stage 1\n"
                      "  %11 = copy %8 to_ipu=0 : f32[2] ipu 1 stage 1\n"
                      "  host_store \"y\" %9 stage 2\n"
                      "  %12 = call @stage1 %10, %11 : f32[2]\n"
                      "  host_store \"y\" %12 stage 2\n"
                      "@steady_state(%0, %1, %2 : f32[2], f32[2], f32[2])\n"
                      "  %3 = call @stage0 %2 : f32[2]\n"
                      "  %4 = call @stage1 %0, %1 : f32[2]\n"
                      "  %5 = copy %2 to_ipu=0 : f32[2] ipu 1 stage 1\n"
                      "  %6 = copy %3 to_ipu=0 : f32[2] ipu 1 stage 1\n"
                      "  host_store \"y\" %4 stage 2\n"
                      "  %7 = host_load \"x\" : f32[2] ipu 1 stage 1\n"
                      "  return %5, %6, %7\n"
                      "@stage0(%0 : f32[2])\n"
                      "  %1 = map {in0; neg #0} %0 : f32[2] ipu 1 stage 1\n"
                      "  return %1\n"
                      "@stage1(%0, %1 : f32[2], f32[2])\n"
                      "  %2 = map {in0; in1; add #0 #1} %0, %1 : f32[2] stage 2\n"
                      "  return %2\n");
    ipu_executable_destroy(executable);
    ipu_module_destroy(module);
}

static ipu_status *compile_two_stages(int reading_stage, int updating_stage) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_graph *body = ipu_module_add_graph(module, "body");
    ipu_module_set_placement(module, 0, reading_stage);
    ipu_value *negated = ipu_unary(body, IPU_NEG, ipu_graph_add_parameter(body, IPU_FLOAT32, 0, NULL));
    ipu_module_set_placement(module, 0, updating_stage);
    ipu_graph_add_result(body, ipu_unary(body, IPU_ABS, negated));
    ipu_value *value = ipu_host_load(g, "x", IPU_FLOAT32, 0, NULL);
    ipu_pipeline(g, body, 4, &value, &value);
    ipu_host_store(g, "y", value);
    ipu_compile_options options = mk2_options();
    ipu_executable *executable;
    ipu_status *status = ipu_compile(module, &options, &executable);
    ipu_executable_destroy(executable);
    ipu_module_destroy(module);
    return status;
}

TEST(stages_that_cannot_overlap_are_refused) {
    assert_ok(compile_two_stages(1, 1));
    assert_fails(compile_two_stages(1, 0), IPU_INVALID, "from the later stage 1");
    assert_fails(compile_two_stages(0, 1), IPU_INVALID, "reads a carried value that stage 1 updates");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pipeline_computes_what_a_repeat_does),
        cmocka_unit_test(overlap_comes_only_from_the_schedule),
        cmocka_unit_test(the_split_gives_up_balance_to_fit),
        cmocka_unit_test(given_placement_wins_and_the_rest_follows_it),
        cmocka_unit_test(stages_that_cannot_overlap_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
