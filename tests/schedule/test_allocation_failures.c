/* Fails each allocation in turn, while a small training pipeline is built, compiled, run and profiled. The
 * linker sends allocations here, where they are also counted, so that leaks show without a sanitizer. */
#include "engine/schedule/schedule.h"
#include "tests/schedule/training.h"

#include <dlfcn.h>
#include <ipusim/optimizer.h>
#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

/* An arena seldom asks the system, so failing each request to an arena reaches far more of our code. */
typedef enum source {
    SYSTEM,
    ARENAS
} source;

static source failing_source;
static atomic_long allocations_left; /* the one that takes this to 0 fails */
static atomic_long live_blocks;

static bool fails(source from) {
    return from == failing_source && --allocations_left == 0;
}

static bool arena_fails(ipu_arena *arena) {
    return fails(ARENAS) && (arena->failed = true);
}

static void *counted(void *block) {
    live_blocks += block != NULL;
    return block;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WRAP(type, name, ...)                                                                                \
    IPU_API type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                          \
    type failing_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                               \
    type failing_##name(__VA_ARGS__)
/* LIBXSMM hides the linker's names for a few of the originals, so those are looked up. */
#define WRAP_HIDDEN(type, name, ...)                                                                         \
    static type (*real_##name)(__VA_ARGS__);                                                                 \
    __attribute__((constructor)) static void find_##name(void) {                                             \
        real_##name = dlsym(RTLD_DEFAULT, #name);                                                            \
    }                                                                                                        \
    type failing_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                               \
    type failing_##name(__VA_ARGS__)
/* NOLINTEND(bugprone-macro-parentheses) */

WRAP_HIDDEN(void *, malloc, size_t bytes) {
    return fails(SYSTEM) ? NULL : counted(real_malloc(bytes));
}

WRAP(void *, calloc, size_t count, size_t bytes) {
    return fails(SYSTEM) ? NULL : counted(real_calloc(count, bytes));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t bytes) {
    return fails(SYSTEM) ? NULL : counted(real_aligned_alloc(alignment, bytes));
}

WRAP_HIDDEN(void *, realloc, void *block, size_t bytes) {
    return fails(SYSTEM) ? NULL : block ? real_realloc(block, bytes) : counted(real_realloc(NULL, bytes));
}

WRAP_HIDDEN(void, free, void *block) {
    live_blocks -= block != NULL;
    real_free(block);
}

WRAP(void *, mmap, void *at, size_t bytes, int protection, int flags, int file, off_t offset) {
    return fails(SYSTEM) ? MAP_FAILED : counted(real_mmap(at, bytes, protection, flags, file, offset));
}

WRAP(int, munmap, void *block, size_t bytes) {
    live_blocks--;
    return real_munmap(block, bytes);
}

WRAP(int, pthread_create, pthread_t *id, const pthread_attr_t *attributes, void *(*start)(void *),
     void *data) {
    return fails(SYSTEM) ? 1 : real_pthread_create(id, attributes, start, data);
}

WRAP(void *, ipu_arena_alloc, ipu_arena *arena, size_t count, size_t bytes) {
    return arena_fails(arena) ? NULL : real_ipu_arena_alloc(arena, count, bytes);
}

WRAP(void *, ipu_arena_copy, ipu_arena *arena, const void *items, size_t count, size_t bytes) {
    return arena_fails(arena) ? NULL : real_ipu_arena_copy(arena, items, count, bytes);
}

WRAP(const char *, ipu_arena_string, ipu_arena *arena, const char *string) {
    return string && arena_fails(arena) ? NULL : real_ipu_arena_string(arena, string);
}

WRAP(bool, ipu_arena_grow, ipu_arena *arena, void *items, size_t count, size_t *capacity, size_t bytes) {
    return !(count == *capacity && arena_fails(arena)) &&
           real_ipu_arena_grow(arena, items, count, capacity, bytes);
}

enum {
    WIDTH = 4,
    MICRO_BATCHES = 4
};

typedef struct outcome {
    float weight[WIDTH * WIDTH], losses[MICRO_BATCHES];
    int64_t cycles;
} outcome;

typedef struct training {
    ipu_module *model;
    ipu_optimizer *optimizer;
    job job;
    ipu_profile *profile;
} training;

static const float numbers[WIDTH * WIDTH] = {.3F, -.1F, .5F, .2F, -.4F, .6F, .1F, .7F, .2F, .9F, -.8F, .4F};

static ipu_status *build_model(training *t) {
    IPU_TRY(ipu_module_create(&t->model));
    t->model->is_implicit = true;
    t->model->site.ipu = IPU_UNPLACED;
    ipu_graph *g = ipu_module_main(t->model);
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(WIDTH, WIDTH));
    ipu_value *weights[] = {ipu_variable(g, "w0", IPU_FLOAT32, DIMS(WIDTH, WIDTH), numbers),
                            ipu_variable(g, "w1", IPU_FLOAT32, DIMS(WIDTH, WIDTH), numbers)};
    for (int ipu = 0; ipu < 2; ipu++) {
        ipu_module_set_placement(t->model, ipu, ipu);
        x = ipu_apply(g, "matmul", IPU_INPUTS(x, weights[ipu]), IPU_NO_ATTRS);
        x = ipu_apply(g, "tanh", IPU_INPUTS(x), IPU_NO_ATTRS);
    }
    named(ipu_apply(g, "reduce_sum", IPU_INPUTS(x), IPU_NO_ATTRS), "loss");
    return ipu_module_check(t->model);
}

static ipu_status *describe_job(training *t) {
    const ipu_attr settings[] = {IPU_INT("accumulation", MICRO_BATCHES),
                                 IPU_INT("sharding", IPU_SHARDING_MANUAL), IPU_INT("pipelining", 1),
                                 IPU_INT("state-off-chip", 1)};
    job *j = &t->job;
    IPU_TRY(ipu_options_create(&j->options));
    IPU_TRY(ipu_options_set(j->options, "tiles", "4"));
    IPU_TRY(ipu_options_set(j->options, "ipus", "2"));
    IPU_TRY(ipu_schedule_create(&j->schedule));
    for (size_t i = 0; i < IPU_COUNT(settings); i++)
        IPU_TRY(ipu_schedule_set(j->schedule, NULL, &settings[i]));
    IPU_TRY(ipu_schedule_set_loss(j->schedule, "loss"));
    IPU_TRY(ipu_schedule_add_anchor(j->schedule, "loss", IPU_ANCHOR_ALL, 0));
    IPU_TRY(ipu_optimizer_create("sgd", &t->optimizer));
    IPU_TRY(ipu_optimizer_set(t->optimizer, NULL, "learning-rate", 0.1, false));
    IPU_TRY(ipu_optimizer_set(t->optimizer, NULL, "momentum", 0.9, true));
    return ipu_schedule_set_optimizer(j->schedule, t->optimizer);
}

static ipu_status *take_step(training *t, outcome *out) {
    IPU_TRY(build_model(t));
    IPU_TRY(describe_job(t));
    IPU_TRY(load_job(&t->job, t->model));
    ipu_session *session = t->job.session;
    IPU_TRY(ipu_session_set_input(session, "x", IPU_FLOAT32, DIMS(WIDTH, WIDTH), numbers));
    IPU_TRY(ipu_session_bind_stream(session, "loss", true, out->losses, MICRO_BATCHES));
    IPU_TRY(ipu_session_run(session, NULL, NULL));
    IPU_TRY(ipu_session_read(session, "w0", 0, out->weight, sizeof out->weight));
    IPU_TRY(ipu_session_profile(session, &t->profile));
    out->cycles = ipu_profile_cycles(t->profile);
    return NULL;
}

static ipu_status *train(outcome *out) {
    training t = {0};
    *out = (outcome){0};
    ipu_status *status = take_step(&t, out);
    ipu_profile_destroy(t.profile);
    end_job(&t.job);
    ipu_optimizer_destroy(t.optimizer);
    ipu_module_destroy(t.model);
    return status;
}

/* Some failures are got round, such as that of a worker thread. The results must then be the same. */
static void sweep(source from, long stride) {
    outcome expected;
    allocations_left = 0;
    failing_source = from;
    assert_ok(train(&expected)); /* it also fills the caches that last as long as the process */
    assert_memory_not_equal(expected.weight, numbers, sizeof numbers);
    long tries = 0;
    long errors = 0;
    for (bool has_failed = true; has_failed; tries++) {
        const long failing = 1 + tries * stride;
        const long blocks_before = live_blocks;
        outcome got;
        allocations_left = failing;
        ipu_status *status = train(&got);
        has_failed = atomic_exchange(&allocations_left, 0) <= 0;
        if (status && (!has_failed || ipu_status_code(status) != IPU_HOST_MEMORY))
            fail_msg("when allocation %ld fails: %s", failing, ipu_status_message(status));
        if (!status)
            assert_memory_equal(&got, &expected, sizeof got);
        errors += status != NULL;
        ipu_status_free(status);
        if (live_blocks != blocks_before)
            fail_msg("when allocation %ld fails, %ld blocks leak", failing, live_blocks - blocks_before);
    }
    print_message("%ld allocations failed, and %ld of them gave errors\n", tries - 1, errors);
    assert_true(errors > 100 && errors > tries * 9 / 10);
}

TEST(any_request_to_the_system_may_fail) {
    sweep(SYSTEM, 1);
}

TEST(any_request_to_an_arena_may_fail) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    sweep(ARENAS, 23); /* each takes far longer there */
#else
    sweep(ARENAS, 1);
#endif
}

int main(void) {
    json_set_alloc_funcs(failing_malloc, failing_free);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_request_to_the_system_may_fail),
        cmocka_unit_test(any_request_to_an_arena_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
