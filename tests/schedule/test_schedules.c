/* Random models under random schedules, against the plain one. */
#include "engine/device/options.h"
#include "tests/schedule/optimizers.h"
#include "tests/schedule/random_model.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MICRO_BATCHES = 12, /* in a batch, over all replicas */
    BATCHES = 2
};

/* The other models leave recomputation to the setting. */
static bool has_recompute_hints(uint64_t seed) {
    return seed % 5 == 0;
}

static void choose_settings(const job *j, uint64_t *seed, int replicas) {
    static const char *const switches[] = {"weights-off-chip",    "weights-sharded", "activations-off-chip",
                                           "state-off-chip",      "state-sharded",   "accumulators-off-chip",
                                           "accumulators-sharded"};
    set_int(j, "recompute",
            has_recompute_hints(*seed) ? IPU_RECOMPUTE_NONE : pick(seed, IPU_RECOMPUTE_ALL + 1));
    set_int(j, "batch-slices", 2 * pick(seed, 3));
    ipu_sharding sharding = (ipu_sharding)pick(seed, IPU_SHARDING_PHASES + 1);
    set_int(j, "sharding", sharding);
    bool has_stages = sharding == IPU_SHARDING_MANUAL || sharding == IPU_SHARDING_AUTO;
    set_int(j, "pipelining", has_stages && replicas == 1 && pick(seed, 2));
    set_int(j, "weights-sharded-elems", 0);
    set_int(j, "state-sharded-elems", 0);
    set_int(j, "accumulators-sharded-elems", 0);
    for (size_t i = 0; i < IPU_COUNT(switches); i++)
        set_int(j, switches[i], pick(seed, 2));
    assert_ok(ipu_options_set(j->options, "ipus", "2"));
    j->options->compile = with_random_passes(j->options->compile, *seed);
}

typedef struct outcome {
    float weights[MAX_LAYERS][WIDTH * WIDTH], losses[BATCHES * MICRO_BATCHES];
} outcome;

static void train(const ipu_module *model, int layers, int replicas, int accumulation, uint64_t settings_seed,
                  uint64_t optimizer_seed, outcome *out) {
    static float x[BATCHES * MICRO_BATCHES][ROWS * WIDTH];
    uint64_t seed = 7;
    fill_randomly(&seed, x[0], sizeof x / sizeof x[0][0]);
    static int32_t ids[BATCHES * MICRO_BATCHES * ROWS + 1];
    for (size_t i = 0; i < IPU_COUNT(ids); i++)
        ids[i] = (int32_t)pick(&seed, WIDTH);
    job j = new_job("loss");
    assert_ok(ipu_options_set(j.options, "replicas", replicas == 1 ? "1" : (replicas == 2 ? "2" : "4")));
    set_int(&j, "batches", BATCHES);
    set_int(&j, "accumulation", accumulation);
    choose_optimizer(&j, optimizer_seed);
    if (settings_seed)
        choose_settings(&j, &settings_seed, accumulation == MICRO_BATCHES ? 1 : 2);
    assert_ok(ipu_schedule_add_anchor(j.schedule, "loss", IPU_ANCHOR_ALL, 0));
    assert_ok(load_job(&j, model));
    assert_ok(ipu_session_bind_stream(j.session, "x", false, x, (int64_t)BATCHES * MICRO_BATCHES));
    assert_ok(ipu_session_bind_stream(j.session, "ids", false, ids, (int64_t)BATCHES * MICRO_BATCHES));
    assert_ok(ipu_session_bind_stream(j.session, "labels", false, ids + 1, (int64_t)BATCHES * MICRO_BATCHES));
    assert_ok(
        ipu_session_bind_stream(j.session, "loss", true, out->losses, (int64_t)BATCHES * MICRO_BATCHES));
    assert_ok(ipu_session_run(j.session, NULL, NULL));
    for (int i = 0; i < layers; i++)
        memcpy(out->weights[i], trained(&j, weight_names[i]), sizeof out->weights[i]);
    end_job(&j);
}

TEST(every_schedule_trains_the_same_weights) {
    const char *count = getenv("IPUSIM_TEST_PROGRAMS");
    for (uint64_t seed = 1; seed <= (count ? strtoull(count, NULL, 10) : 60); seed++) {
        if (count)
            print_message("seed %" PRIu64 "\n", seed);
        int replicas = seed % 3 ? 1 : 2 << (seed % 2);
        int micro_batches = seed % 4 ? MICRO_BATCHES : replicas;
        ipu_module *model = new_model();
        int layers = build_model(model, seed, replicas == 1, has_recompute_hints(seed));
        outcome plain = {0};
        outcome scheduled = {0};
        train(model, layers, 1, micro_batches, 0, seed, &plain);
        train(model, layers, replicas, micro_batches / replicas, seed, seed, &scheduled);
        assert_close(scheduled.losses, plain.losses, IPU_COUNT(plain.losses), 1e-4F);
        assert_close(scheduled.weights[0], plain.weights[0], sizeof plain.weights / sizeof(float), 1e-4F);
        ipu_module_destroy(model);
    }
}

/* The loss is w * x, so its gradient is x. */
TEST(anchors_return_the_values_that_they_name) {
    ipu_module *model = new_model();
    ipu_graph *g = ipu_module_main(model);
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, 0, NULL);
    named(OP("mul", x, ipu_variable(g, "w", IPU_FLOAT32, 0, NULL, &(float){1})), "loss");
    job j = new_job("loss");
    set_int(&j, "batches", 4);
    assert_ok(ipu_schedule_add_anchor(j.schedule, "w", IPU_ANCHOR_ALL, 0));
    assert_ok(ipu_schedule_add_anchor(j.schedule, "Gradient___w", IPU_ANCHOR_SUM, 0));
    assert_ok(ipu_schedule_add_anchor(j.schedule, "Gradient___x", IPU_ANCHOR_FINAL, 0));
    assert_ok(ipu_schedule_add_anchor(j.schedule, "loss", IPU_ANCHOR_EVERY_N, 2));
    assert_ok(load_job(&j, model));
    float inputs[] = {1, 2, 3, 4};
    float seen[8];
    assert_ok(ipu_session_bind_stream(j.session, "x", false, inputs, 4));
    assert_ok(ipu_session_bind_stream(j.session, "w", true, seen, 4));
    assert_ok(ipu_session_bind_stream(j.session, "Gradient___w", true, seen + 4, 1));
    assert_ok(ipu_session_bind_stream(j.session, "Gradient___x", true, seen + 5, 1));
    assert_ok(ipu_session_bind_stream(j.session, "loss", true, seen + 6, 2));
    assert_ok(ipu_session_run(j.session, NULL, NULL));
    assert_close(seen, (float[]){0.9F, 0.7F, 0.4F, 0, 10, 0.4F, 1.8F, 1.6F}, 8, 1e-6F);
    end_job(&j);
    ipu_module_destroy(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_schedule_trains_the_same_weights),
        cmocka_unit_test(anchors_return_the_values_that_they_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
