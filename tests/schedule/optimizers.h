/* A random optimizer for a job. */
#ifndef IPU_TESTS_SCHEDULE_OPTIMIZERS_H
#define IPU_TESTS_SCHEDULE_OPTIMIZERS_H

#include "tests/schedule/training.h"

#include <ipusim/optimizer.h>

/* Epsilon is large, so that the rounding of a tiny gradient does not decide a step. */
static inline void choose_optimizer(const job *j, uint64_t seed) {
    static const char *const kinds[] = {
        "sgd", "sgd", "sgd", "adam", "adamax", "lamb", "adagrad", "rmsprop", "centered-rmsprop", "adadelta"};
    static const struct {
        const char *name;
        double value;
    } values[] = {{"learning-rate", 0.05}, {"weight-decay", 0.1}, {"momentum", 0.8}, {"velocity-scaling", 4},
                  {"loss-scaling", 8},     {"nesterov", 1},       {"combined", 1},   {"l2", 1},
                  {"scaled-state", 1},     {"tensorflow", 1}};
    seed = seed * 977 + 5;
    ipu_optimizer *optimizer;
    assert_ok(ipu_optimizer_create(kinds[random_int(&seed, 0, IPU_COUNT(kinds) - 1)], &optimizer));
    ipu_status_free(ipu_optimizer_set(optimizer, NULL, "epsilon", 0.01, true));
    for (size_t i = 0; i < IPU_COUNT(values); i++) {
        bool is_constant = values[i].value == 1 || random_int(&seed, 0, 1);
        if (random_int(&seed, 0, 2)) /* each kind refuses the settings of the others */
            ipu_status_free(ipu_optimizer_set(optimizer, NULL, values[i].name, values[i].value, is_constant));
    }
    assert_ok(ipu_optimizer_set(optimizer, "w1", "learning-rate", 0.02, false));
    if (random_int(&seed, 0, 2) == 0)
        assert_ok(ipu_optimizer_clip(optimizer, 0, NULL, 0.05));
    set_int(j, "mean", random_int(&seed, 0, 2));
    assert_ok(ipu_schedule_set_optimizer(j->schedule, optimizer));
    ipu_optimizer_destroy(optimizer);
}

#endif
