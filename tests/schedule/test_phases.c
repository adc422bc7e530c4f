/* Phased training of a model that is larger than its IPUs. */
#include "engine/device/options.h"
#include "engine/schedule/schedule.h"
#include "sim/clock.h"
#include "tests/schedule/training.h"

#include <stdio.h>

enum {
    LAYERS = 24,
    ROWS = 24,
    WIDTH = 256,
    IPUS = 2,
    TILES = 4
};

static ipu_module *large_model(void) {
    ipu_module *model = new_model();
    ipu_graph *g = ipu_module_main(model);
    uint64_t seed = 1;
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(ROWS, WIDTH));
    for (int i = 0; i < LAYERS; i++) {
        char name[16];
        snprintf(name, sizeof name, "w%d", i);
        ipu_value *w = random_weight(g, &seed, name, DIMS(WIDTH, WIDTH));
        ipu_value *y = ipu_apply(g, "matmul", IPU_INPUTS(x, w), IPU_NO_ATTRS);
        x = ipu_apply(g, "add", IPU_INPUTS(x, ipu_apply(g, "tanh", IPU_INPUTS(y), IPU_NO_ATTRS)),
                      IPU_NO_ATTRS);
    }
    named(ipu_apply(g, "reduce_mean", IPU_INPUTS(x), IPU_NO_ATTRS), "loss");
    return model;
}

static job job_for(ipu_sharding sharding, const char *sync) {
    job j = new_job("loss");
    assert_ok(ipu_options_set(j.options, "ipus", "2"));
    assert_ok(ipu_options_set(j.options, "sync", sync));
    set_int(&j, "sharding", sharding);
    if (sharding == IPU_SHARDING_PHASES) {
        set_int(&j, "phases", LAYERS);
        set_int(&j, "weights-off-chip", 1);
        set_int(&j, "activations-off-chip", 1);
    }
    return j;
}

static void train(job *j, const ipu_module *model) {
    static float x[ROWS * WIDTH];
    fill_randomly(&(uint64_t){2}, x, IPU_COUNT(x));
    assert_ok(load_job(j, model));
    assert_ok(ipu_session_bind_stream(j->session, "x", false, x, 1));
    assert_ok(ipu_session_run(j->session, NULL, NULL));
}

TEST(phases_train_weights_that_exceed_tile_memory) {
    assert_true((int64_t)sizeof(float) * LAYERS * WIDTH * WIDTH >
                mk2_options().target.tile_bytes * IPUS * TILES);
    ipu_module *model = large_model();
    job refused = job_for(IPU_SHARDING_AUTO, "full");
    assert_fails(load_job(&refused, model), IPU_DOES_NOT_FIT, "Out of memory");
    end_job(&refused);
    job plain = new_job("loss");
    assert_ok(ipu_options_set(plain.options, "device", "cpu"));
    train(&plain, model);
    job phased = job_for(IPU_SHARDING_PHASES, "ladder");
    train(&phased, model);
    assert_close(trained(&phased, "w0"), trained(&plain, "w0"), (size_t)WIDTH * WIDTH, 1e-6F);
    assert_close(trained(&phased, "w23"), trained(&plain, "w23"), (size_t)WIDTH * WIDTH, 1e-6F);
    end_job(&phased);
    end_job(&plain);
    ipu_module_destroy(model);
}

/* The cycles in which one IPU computes during a remote transfer: none, or a good part of those that transfers
 * take. */
static int64_t overlap_cycles(const char *sync) {
    ipu_module *model = large_model();
    job j = job_for(IPU_SHARDING_PHASES, sync);
    const ipu_module *program;
    assert_ok(ipu_schedule_build(j.schedule, model, j.options, &program));
    ipu_compile_options options = j.options->compile;
    options.target.tiles = TILES;
    ipu_executable *executable = compiled(program, &options);
    const ipu_sequence *steps = &executable->program->main;
    ipu_clock clocks[IPUS] = {0};
    /* When each step starts and ends. The program is a straight line. */
    struct {
        int64_t start, end;
    } *times = ipu_arena_alloc(&model->arena, steps->steps.count, sizeof *times);
    for (size_t i = 0; i < steps->steps.count; i++) {
        const ipu_step *step = steps->steps.items[i];
        int ipu = step->transfers.count ? step->transfers.items[0].route->dest->ipu : step->ipu;
        assert_null(step->body);
        assert_true(step->transfers.count ? ipu_clocks_transfer(clocks, IPUS, step)
                                          : ipu_clock_add(&clocks[ipu], &step->cost, 1));
        times[i].end = ipu_clock_total(&clocks[ipu]);
        times[i].start = times[i].end - step->cost.compute - step->cost.remote;
    }
    int64_t cycles = 0;
    for (size_t t = 0; t < steps->steps.count; t++)
        for (size_t c = 0; steps->steps.items[t]->cost.remote && c < steps->steps.count; c++)
            if (steps->steps.items[c]->cost.compute)
                cycles += ipu_max64(
                    ipu_min64(times[t].end, times[c].end) - ipu_max64(times[t].start, times[c].start), 0);
    static float x[ROWS * WIDTH];
    int64_t run_cycles =
        run_executable(executable, (ipu_machine_config){.threads = 2}, BINDINGS({"x", x, 1}));
    assert_int_equal(run_cycles, ipu_max64(ipu_clock_total(&clocks[0]), ipu_clock_total(&clocks[1])));
    assert_true(cycles == 0 || cycles > (clocks[0].remote + clocks[1].remote) / 3);
    end_job(&j);
    ipu_module_destroy(model);
    return cycles;
}

TEST(remote_transfers_overlap_computing_only_between_sync_groups) {
    assert_int_equal(overlap_cycles("full"), 0);
    assert_true(overlap_cycles("ladder") > 0);
    assert_true(overlap_cycles("each") > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(phases_train_weights_that_exceed_tile_memory),
        cmocka_unit_test(remote_transfers_overlap_computing_only_between_sync_groups),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
