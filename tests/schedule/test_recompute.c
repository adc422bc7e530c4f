#include "engine/ops/scheduled.h"
#include "tests/schedule/comparing.h"

enum {
    LAYERS = 16,
    LAYERS_IN_A_BLOCK = 4
};

typedef struct variant {
    ipu_recomputation mode;
    bool has_checkpoints, has_hints, is_pipelined, has_phases;
} variant;

/* Each block is a stage and a phase. */
static ipu_module *deep_model(variant v) {
    ipu_module *model = new_model();
    ipu_graph *g = ipu_module_main(model);
    uint64_t seed = 1;
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(128, 8));
    ipu_hints hints = {.recomputation = v.has_hints ? IPU_HINT_RECOMPUTE : 0};
    for (int i = 0; i < LAYERS; i++) {
        int block = i / LAYERS_IN_A_BLOCK;
        model->site = (ipu_site){.ipu = block % 2, .stage = block, .phase = block};
        ipu_value *w = random_weight(g, &seed, (char[]){(char)('a' + i), 0}, DIMS(8, 8));
        x = hinted(OP("matmul", x, w), hints);
        x = hinted(OP_WITH("dropout", IPU_ATTRS(IPU_REAL("ratio", 0.1)), x, ipu_step_seed(g, (uint32_t)i)),
                   hints);
        x = hinted(OP("layer_norm", hinted(OP("atan", x), hints)), hints);
        if (v.has_checkpoints && (i + 1) % LAYERS_IN_A_BLOCK == 0)
            x = hinted(OP("identity", x), (ipu_hints){.recomputation = IPU_HINT_CHECKPOINT});
    }
    named(OP("reduce_mean", OP("sin", x)), "loss");
    return model;
}

static job job_for(variant v) {
    job j = new_job("loss");
    set_int(&j, "recompute", v.mode);
    set_int(&j, "sharding",
            v.has_phases ? IPU_SHARDING_PHASES : (v.is_pipelined ? IPU_SHARDING_MANUAL : IPU_SHARDING_OFF));
    set_int(&j, "pipelining", v.is_pipelined);
    set_int(&j, "accumulation", v.is_pipelined ? 8 : 1);
    return j;
}

/* Returns how many layers' norms were made again. */
static size_t check_trade(variant v, int64_t most_memory_percent) {
    variant none = {.is_pipelined = v.is_pipelined, .has_phases = v.has_phases};
    ipu_module *models[] = {deep_model(none), deep_model(v)};
    job jobs[] = {job_for(none), job_for(v)};
    ipu_arena arena = {0};
    for (int i = 0; i < 2; i++) {
        assert_ok(load_job(&jobs[i], models[i]));
        bind_streams(&jobs[i], &arena, "", v.is_pipelined ? 8 : 1);
        assert_ok(ipu_session_run(jobs[i].session, NULL, NULL));
    }
    assert_close(trained(&jobs[1], "a"), trained(&jobs[0], "a"), elems_of(&jobs[0], "a"), 1e-5F);
    assert_in_range(data_bytes(&jobs[1]), 1, data_bytes(&jobs[0]) * most_memory_percent / 100);
    assert_true(cycles_of(&jobs[1]) > cycles_of(&jobs[0]));
    assert_int_equal(count_nodes(&jobs[1], "copy", NULL), count_nodes(&jobs[0], "copy", NULL));
    assert_int_equal(count_nodes(&jobs[1], "host_load", NULL), 1);
    size_t repeated = count_nodes(&jobs[1], "layer_norm", NULL) - count_nodes(&jobs[0], "layer_norm", NULL);
    end_comparison(models[0], &jobs[0], &jobs[1]);
    ipu_module_destroy(models[1]);
    ipu_arena_release(&arena);
    return repeated;
}

TEST(each_mode_trades_memory_for_cycles) {
    assert_in_range(check_trade((variant){.mode = IPU_RECOMPUTE_STANDARD}, 40), 1, LAYERS - 1);
    assert_int_equal(check_trade((variant){.mode = IPU_RECOMPUTE_NORMS}, 80), LAYERS);
    assert_int_equal(check_trade((variant){.mode = IPU_RECOMPUTE_ALL, .has_checkpoints = true}, 50), 12);
    assert_int_equal(check_trade((variant){.has_hints = true, .has_checkpoints = true}, 50), 12);
}

TEST(a_stage_or_a_phase_keeps_only_its_inputs) {
    assert_int_equal(check_trade((variant){.mode = IPU_RECOMPUTE_STAGES, .is_pipelined = true}, 40), 9);
    assert_int_equal(check_trade((variant){.mode = IPU_RECOMPUTE_STANDARD, .is_pipelined = true}, 40), 9);
    assert_int_equal(check_trade((variant){.mode = IPU_RECOMPUTE_STANDARD, .has_phases = true}, 70), 9);
}

TEST(a_pipeline_repeats_a_batch_norm_but_updates_its_statistics_once) {
    ipu_module *model = new_model();
    ipu_graph *g = ipu_module_main(model);
    uint64_t seed = 1;
    model->site = (ipu_site){.ipu = 0, .stage = 0, .phase = IPU_UNPLACED};
    ipu_value *scale = random_weight(g, &seed, "scale", DIMS(3));
    ipu_value *mean = random_weight(g, &seed, "mean", DIMS(3));
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(8, 3));
    x = UNLISTED_OP(&ipu_op_batch_norm_training, x, scale, scale, mean, ipu_filled(g, F32(3), 1));
    ipu_emit(g, &ipu_op_assign, IPU_INPUTS(mean, x->producer->out[1]), IPU_NO_ATTRS);
    x = OP("sin", x);
    model->site.ipu = model->site.stage = 1;
    named(OP("reduce_mean", OP("exp", x)), "loss");
    job plain = job_for((variant){.is_pipelined = true});
    job repeating = job_for((variant){.is_pipelined = true, .mode = IPU_RECOMPUTE_STAGES});
    assert_same_results(model, &plain, &repeating, "loss");
    assert_int_equal(count_nodes(&repeating, "batch_norm_training", NULL), 2);
    end_comparison(model, &plain, &repeating);
}

TEST(hints_and_a_mode_do_not_mix) {
    variant v = {.mode = IPU_RECOMPUTE_STANDARD, .has_hints = true};
    ipu_module *model = deep_model(v);
    job j = job_for(v);
    assert_fails(load_job(&j, model), IPU_INVALID, "A mixture of auto and manual recomputation");
    end_job(&j);
    ipu_module_destroy(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_mode_trades_memory_for_cycles),
        cmocka_unit_test(a_stage_or_a_phase_keeps_only_its_inputs),
        cmocka_unit_test(a_pipeline_repeats_a_batch_norm_but_updates_its_statistics_once),
        cmocka_unit_test(hints_and_a_mode_do_not_mix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
