/* Random models for the property test. Their inputs are x [ROWS, WIDTH], and ids and labels [ROWS] below
 * WIDTH.
 */
#ifndef IPU_TESTS_SCHEDULE_RANDOM_MODEL_H
#define IPU_TESTS_SCHEDULE_RANDOM_MODEL_H

#include "engine/ops/scheduled.h"
#include "tests/schedule/comparing.h"

enum {
    ROWS = 8,
    WIDTH = 6,
    MAX_LAYERS = 5
};

static const char *const weight_names[MAX_LAYERS] = {"w0", "w1", "w2", "w3", "w4"};

static inline int64_t pick(uint64_t *seed, int64_t count) {
    return random_int(seed, 0, count - 1);
}

static inline ipu_value *flipped(ipu_graph *g, ipu_value *x) {
    return OP_WITH("transpose", IPU_ATTRS(IPU_INTS("perm", 2, ((int64_t[]){1, 0}))), x);
}

static inline ipu_value *reshaped(ipu_graph *g, ipu_value *x, int rank, const int64_t *dims) {
    return OP_WITH("reshape", IPU_ATTRS(IPU_INTS("shape", rank, dims)), x);
}

static inline ipu_value *random_matmul(ipu_graph *g, uint64_t *seed, ipu_value *a, ipu_value *b) {
    return hinted(OP("matmul", a, b),
                  (ipu_hints){.serial_axis = (int)pick(seed, IPU_SERIAL_COLUMNS + 1), .serial_factor = 2});
}

/* Each keeps the shape of x. Some mix its rows. */
static inline ipu_value *random_layer(ipu_graph *g, uint64_t *seed, ipu_value *x, ipu_value *w,
                                      ipu_value *ids) {
    switch (pick(seed, 8)) {
    case 0:
        x = OP_WITH("conv", IPU_ATTRS(IPU_INT("before", 4), IPU_INT("after", 4)),
                    reshaped(g, x, DIMS(ROWS, 2, 3)), reshaped(g, w, DIMS(2, 2, 9)));
        return reshaped(g, x, DIMS(ROWS, WIDTH));
    case 1:
        return OP("add", x, OP("gather", w, ids));
    case 2:
        return flipped(g, random_matmul(g, seed, w, flipped(g, x)));
    case 3:
        x = OP("sub", x, OP_WITH("reduce_mean", IPU_ATTRS(IPU_INT("axes", 0)), x));
        break;
    case 4:
        x = reshaped(g, OP("sin", reshaped(g, flipped(g, x), DIMS((int64_t)WIDTH * ROWS))),
                     DIMS(WIDTH, ROWS));
        x = flipped(g, OP_WITH("softmax", IPU_ATTRS(IPU_INT("axes", pick(seed, 2))), x));
        break;
    case 5:
        x = OP("matmul", OP("softmax", OP("matmul", x, flipped(g, x))), x);
        break;
    default:
        w = pick(seed, 2) ? flipped(g, w) : w;
    }
    return random_matmul(g, seed, x, w);
}

static inline ipu_value *random_loss(ipu_graph *g, uint64_t *seed, ipu_value *y, ipu_value *labels) {
    if (pick(seed, 2))
        return OP("reduce_mean", OP("sin", y));
    return OP_WITH("nll_loss",
                   IPU_ATTRS(IPU_INT("ignore_index", pick(seed, WIDTH)), IPU_INT("logarithms", 1)),
                   OP("log_softmax", y), labels);
}

/* Layers may skip ahead, and use an earlier layer's weight. Returns how many there are. */
static inline int build_model(ipu_module *model, uint64_t seed, bool has_dropout, bool has_recompute_hints) {
    static const char *const activations[] = {"tanh", "relu", "gelu", "softmax", "layer_norm"};
    ipu_graph *g = ipu_module_main(model);
    ipu_value *outputs[MAX_LAYERS + 1] = {ipu_host_load(g, "x", IPU_FLOAT32, DIMS(ROWS, WIDTH))};
    ipu_value *ids = ipu_host_load(g, "ids", IPU_INT32, DIMS(ROWS));
    ipu_value *labels = ipu_host_load(g, "labels", IPU_INT32, DIMS(ROWS));
    ipu_value *weights[MAX_LAYERS];
    int layers = 2 + (int)pick(&seed, MAX_LAYERS - 1);
    for (int i = 0; i < layers; i++) {
        model->site = (ipu_site){.ipu = i % 2, .stage = i, .phase = i};
        weights[i] = random_weight(g, &seed, weight_names[i], DIMS(WIDTH, WIDTH));
        ipu_value *y = random_layer(g, &seed, outputs[i], weights[i], ids);
        y = OP(activations[pick(&seed, IPU_COUNT(activations))], y);
        if (pick(&seed, 2))
            hinted(y, (ipu_hints){.recomputation =
                                      has_recompute_hints ? IPU_HINT_RECOMPUTE : IPU_HINT_CHECKPOINT});
        if (pick(&seed, 3) == 0)
            y = OP("matmul", y, weights[pick(&seed, i + 1)]);
        if (pick(&seed, 2) && has_dropout)
            y = OP("dropout", y, ipu_step_seed(g, (uint32_t)i));
        outputs[i + 1] = pick(&seed, 2) ? OP("add", y, outputs[pick(&seed, i + 1)]) : y;
    }
    named(random_loss(g, &seed, outputs[layers], labels), "loss");
    return layers;
}

#endif
