/* Settings and placements that contradict each other. */
#include "tests/schedule/training.h"

enum {
    NONE = IPU_UNPLACED,
    OPS = 3
};

typedef struct request {
    int ipus[OPS], stages[OPS];
    int sharding, pipelining, batches, phases;
    const char *reason; /* NULL if it is accepted */
} request;

static ipu_module *chain_of_products(const request *r) {
    ipu_module *model = new_model();
    ipu_graph *g = ipu_module_main(model);
    uint64_t seed = 1;
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, 1, (int64_t[]){1});
    for (int i = 0; i < OPS; i++) {
        ipu_value *weight = random_weight(g, &seed, (const char *[]){"a", "b", "c"}[i], 1, (int64_t[]){1});
        model->site.ipu = r->ipus[i];
        model->site.stage = r->stages[i];
        ipu_module_begin_op(model, "Mul", NULL, NULL, 0);
        x = ipu_mul(g, x, weight);
    }
    named(x, "loss");
    return model;
}

TEST(contradictions_are_refused_with_their_reason) {
    static const request requests[] = {
        {{0, 0, 1}, {NONE, NONE, NONE}, 1, 1, 3, 0, NULL},
        {{0, 0, 1}, {NONE, NONE, NONE}, 1, 1, 2, 0, "number of pipeline stages (3)"},
        {{0, 0, 1}, {NONE, NONE, NONE}, 0, 1, 8, 0, "Pipelining requires more than 1 IPU"},
        {{0, 0, 1}, {NONE, NONE, NONE}, 3, 1, 8, 0, "but not both"},
        {{0, 0, 1}, {NONE, NONE, NONE}, 1, 0, 1, 2, "> 1 execution phases"},
        {{0, NONE, 1}, {NONE, NONE, NONE}, 1, 0, 1, 0, "Either all Ops"},
        {{NONE, NONE, NONE}, {NONE, NONE, NONE}, 1, 0, 1, 0, "no Ops have been annotated"},
        {{0, 1, 1}, {0, NONE, 1}, 1, 1, 8, 0, "Only some ops"},
        {{0, 0, 1}, {0, 1, 1}, 1, 1, 8, 0, "the same pipeline stage 1"},
        {{0, 1, 0}, {NONE, NONE, NONE}, 1, 1, 8, 0, "earlier pipeline stage"},
        {{0, 1, 0}, {0, 1, 2}, 1, 1, 8, 0, NULL},
    };
    for (const request *r = requests; r < requests + IPU_COUNT(requests); r++) {
        ipu_module *model = chain_of_products(r);
        job j = new_job("loss");
        assert_ok(ipu_options_set(j.options, "ipus", "2"));
        set_int(&j, "strict-placement", 1);
        set_int(&j, "sharding", r->sharding);
        set_int(&j, "pipelining", r->pipelining);
        set_int(&j, "batches", r->batches);
        set_int(&j, "phases", r->phases);
        if (r->reason)
            assert_fails(load_job(&j, model), IPU_INVALID, r->reason);
        else
            assert_ok(load_job(&j, model));
        end_job(&j);
        ipu_module_destroy(model);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(contradictions_are_refused_with_their_reason)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
