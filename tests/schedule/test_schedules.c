/* Random models under random schedules, against the plain one. */
#include "engine/ops/scheduled.h"
#include "engine/schedule/schedule.h"
#include "tests/schedule/optimizers.h"
#include "tests/schedule/training.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    ROWS = 4,
    WIDTH = 6,
    MAX_LAYERS = 5,
    MICRO_BATCHES = 12, /* in a batch, over all replicas */
    BATCHES = 2
};

static const char *const weight_names[MAX_LAYERS] = {"w0", "w1", "w2", "w3", "w4"};

static int64_t pick(uint64_t *seed, int64_t count) {
    return random_int(seed, 0, count - 1);
}

static ipu_value *apply(ipu_graph *g, const char *op, size_t count, ipu_value *const *inputs) {
    return ipu_apply(g, op, count, inputs, IPU_NO_ATTRS);
}

/* Layers may skip ahead, and use an earlier layer's weight. Returns how many there are. */
static int build_model(ipu_module *model, uint64_t seed, bool has_dropout) {
    static const char *const activations[] = {"tanh", "relu", "gelu", "softmax", "layer_norm"};
    ipu_graph *g = ipu_module_main(model);
    ipu_value *outputs[MAX_LAYERS + 1] = {ipu_host_load(g, "x", IPU_FLOAT32, DIMS(ROWS, WIDTH))};
    ipu_value *weights[MAX_LAYERS];
    int layers = 2 + (int)pick(&seed, MAX_LAYERS - 1);
    for (int i = 0; i < layers; i++) {
        model->site = (ipu_site){.ipu = i % 2, .stage = i, .phase = i};
        weights[i] = random_weight(g, &seed, weight_names[i], DIMS(WIDTH, WIDTH));
        ipu_value *w = pick(&seed, 2) ? ipu_transpose(g, weights[i], (int64_t[]){1, 0}) : weights[i];
        ipu_value *y = apply(g, "matmul", IPU_INPUTS(outputs[i], w));
        y = apply(g, activations[pick(&seed, IPU_COUNT(activations))], IPU_INPUTS(y));
        if (pick(&seed, 3) == 0)
            y = apply(g, "matmul", IPU_INPUTS(y, weights[pick(&seed, i + 1)]));
        if (pick(&seed, 2) && has_dropout)
            y = apply(g, "dropout", IPU_INPUTS(y, ipu_step_seed(g, (uint32_t)i)));
        outputs[i + 1] = pick(&seed, 2) ? apply(g, "add", IPU_INPUTS(y, outputs[pick(&seed, i + 1)])) : y;
    }
    named(apply(g, "reduce_mean", IPU_INPUTS(apply(g, "sin", IPU_INPUTS(outputs[layers])))), "loss");
    return layers;
}

static void choose_settings(const job *j, uint64_t *seed, int replicas) {
    static const char *const switches[] = {"weights-off-chip",    "weights-sharded", "activations-off-chip",
                                           "state-off-chip",      "state-sharded",   "accumulators-off-chip",
                                           "accumulators-sharded"};
    ipu_sharding sharding = (ipu_sharding)pick(seed, IPU_SHARDING_PHASES + 1);
    set_int(j, "sharding", sharding);
    set_int(j, "pipelining", sharding != IPU_SHARDING_PHASES && replicas == 1 && pick(seed, 2));
    set_int(j, "weights-sharded-elems", 0);
    set_int(j, "state-sharded-elems", 0);
    set_int(j, "accumulators-sharded-elems", 0);
    for (size_t i = 0; i < IPU_COUNT(switches); i++)
        set_int(j, switches[i], pick(seed, 2));
    assert_ok(ipu_options_set(j->options, "ipus", "2"));
}

typedef struct outcome {
    float weights[MAX_LAYERS][WIDTH * WIDTH], losses[BATCHES * MICRO_BATCHES];
} outcome;

static void train(const ipu_module *model, int layers, int replicas, int accumulation, uint64_t settings_seed,
                  uint64_t optimizer_seed, outcome *out) {
    static float x[BATCHES * MICRO_BATCHES][ROWS * WIDTH];
    uint64_t seed = 7;
    fill_randomly(&seed, x[0], sizeof x / sizeof x[0][0]);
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
        int replicas = seed % 3 ? 1 : 2 << (seed % 2);
        int micro_batches = seed % 4 ? MICRO_BATCHES : replicas;
        ipu_module *model = new_model();
        int layers = build_model(model, seed, replicas == 1);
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
    named(apply(g, "mul", IPU_INPUTS(x, ipu_variable(g, "w", IPU_FLOAT32, 0, NULL, &(float){1}))), "loss");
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
