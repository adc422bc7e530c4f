/* Fails allocations all through a search. The linker sends calloc here, which arenas and handles use. A
 * sanitised build also finds what a failure leaks. */
#include "tests/schedule/training.h"

#include <ipusim/fit.h>

static long allocations_left; /* the one that takes this to 0 fails */

IPU_API void *real_calloc(size_t count, size_t item_bytes) __asm__("__real_calloc");
void *failing_calloc(size_t count, size_t item_bytes) __asm__("__wrap_calloc");

void *failing_calloc(size_t count, size_t item_bytes) {
    return --allocations_left == 0 ? NULL : real_calloc(count, item_bytes);
}

static ipu_module *layers(int count) {
    ipu_module *model = new_model();
    ipu_graph *g = ipu_module_main(model);
    uint64_t seed = 1;
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(32, 32));
    for (int i = 0; i < count; i++) {
        ipu_value *weight = random_weight(g, &seed, ipu_arena_format(&model->arena, "w%d", i), DIMS(32, 32));
        x = named(ipu_apply(g, "matmul", IPU_INPUTS(x, weight), IPU_NO_ATTRS),
                  ipu_arena_format(&model->arena, "x%d", i));
    }
    named(ipu_apply(g, "reduce_sum", IPU_INPUTS(x), IPU_NO_ATTRS), "loss");
    return model;
}

static ipu_status *search(const ipu_module *model, const job *j, ipu_fit **out_fit) {
    IPU_TRY(ipu_fit_create(IPU_FRONT_END_POPART, model, j->schedule, j->options, out_fit));
    return ipu_fit_search(*out_fit, 2);
}

TEST(a_search_reports_any_failed_allocation) {
    ipu_module *model = layers(4);
    job j = new_job("loss");
    set_int(&j, "accumulation", 4);
    long failing = 0;
    for (bool has_failed = true; has_failed;) {
        ipu_fit *fit = NULL;
        allocations_left = failing += 1 + failing / 64;
        ipu_status *status = search(model, &j, &fit);
        has_failed = allocations_left <= 0;
        allocations_left = 0;
        if (status && (!has_failed || ipu_status_code(status) != IPU_HOST_MEMORY))
            fail_msg("when allocation %ld fails: %s", failing, ipu_status_message(status));
        if (!status)
            assert_non_null(strstr(ipu_fit_summary(fit), "stage, starts = 0, {\"x2\"}"));
        ipu_status_free(status);
        ipu_fit_destroy(fit);
    }
    assert_true(failing > 100);
    end_job(&j);
    ipu_module_destroy(model);
}

TEST(a_front_end_must_match_its_schedule) {
    ipu_module *model = layers(1);
    job j = new_job("loss");
    ipu_fit *fit;
    assert_fails(ipu_fit_create(IPU_FRONT_END_POPTORCH, model, NULL, j.options, &fit), IPU_INVALID,
                 "schedule");
    assert_ok(ipu_fit_create(IPU_FRONT_END_POPTORCH, model, j.schedule, j.options, &fit));
    assert_fails(ipu_fit_add_layer(fit, "late", 1000), IPU_INVALID, "a node of the model");
    ipu_fit_destroy(fit);
    end_job(&j);
    ipu_module_destroy(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_search_reports_any_failed_allocation),
        cmocka_unit_test(a_front_end_must_match_its_schedule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
