/* What one setting does to a model's results, memory and cycles. */
#ifndef IPU_TESTS_SCHEDULE_COMPARING_H
#define IPU_TESTS_SCHEDULE_COMPARING_H

#include "engine/device/options.h"
#include "engine/schedule/schedule.h"
#include "tests/schedule/training.h"

#define OP(name, ...) ipu_apply(g, name, IPU_INPUTS(__VA_ARGS__), IPU_NO_ATTRS)
#define OP_WITH(name, attrs, ...) ipu_apply(g, name, IPU_INPUTS(__VA_ARGS__), attrs)
#define UNLISTED_OP(op, ...) ipu_emit(g, op, IPU_INPUTS(__VA_ARGS__), IPU_NO_ATTRS)

enum {
    MAX_TEST_INDEX = 3
};

/* Gives its hints to the op that has just made `value`. */
static inline ipu_value *hinted(ipu_value *value, ipu_hints hints) {
    assert_non_null(value);
    ((ipu_origin *)value->producer->site.origin)->hints =
        ipu_arena_copy(&value->graph->module->arena, &hints, 1, sizeof hints);
    return value;
}

/* Binds the same numbers to the inputs whatever the schedule, and returns room for the anchor's. */
static inline float *bind_streams(const job *j, ipu_arena *arena, const char *anchor, int64_t items) {
    float *anchored = NULL;
    const ipu_module *program = j->schedule->program;
    for (size_t i = 0; i < program->streams.count; i++) {
        const ipu_stream *stream = program->streams.items[i];
        int64_t count = items * ipu_type_elems(&stream->type);
        float *data = IPU_NEW(arena, float, count);
        uint64_t seed = i + 1;
        for (int64_t e = 0; !stream->to_host && e < count; e++)
            ipu_element_store(stream->type.dtype, data, e,
                              stream->type.dtype == IPU_INT32 ? (float)random_int(&seed, 0, MAX_TEST_INDEX)
                                                              : random_float(&seed));
        assert_ok(ipu_session_bind_stream(j->session, stream->name, stream->to_host, data, items));
        anchored = stream->to_host && strcmp(stream->name, anchor) == 0 ? data : anchored;
    }
    return anchored;
}

static inline size_t elems_of(const job *j, const char *name) {
    const ipu_type *type = ipu_map_get(&j->schedule->types_by_name, name, strlen(name));
    assert_non_null(type);
    return (size_t)ipu_type_elems(type);
}

/* Runs both jobs, which must give the same anchor and weights. They can still be looked at. */
static inline void assert_same_results(const ipu_module *model, job *plain, job *changed,
                                       const char *anchor) {
    ipu_arena arena = {0};
    job *jobs[] = {plain, changed};
    const float *anchored[2];
    int64_t items = ipu_setting_int(plain->schedule, NULL, "accumulation", 1);
    for (int i = 0; i < 2; i++) {
        assert_ok(ipu_schedule_add_anchor(jobs[i]->schedule, anchor, IPU_ANCHOR_ALL, 0));
        assert_ok(load_job(jobs[i], model));
        anchored[i] = bind_streams(jobs[i], &arena, anchor, items);
        assert_ok(ipu_session_run(jobs[i]->session, NULL, NULL));
    }
    assert_int_equal(elems_of(changed, anchor), elems_of(plain, anchor));
    assert_close(anchored[1], anchored[0], (size_t)items * elems_of(plain, anchor), 1e-4F);
    for (size_t i = 0; ipu_schedule_kept(plain->schedule, i); i++) {
        const ipu_kept_info *kept = ipu_schedule_kept(plain->schedule, i);
        if (kept->role == IPU_ROLE_WEIGHT)
            assert_close(trained(changed, kept->name), trained(plain, kept->name),
                         elems_of(plain, kept->name), 1e-4F);
    }
    ipu_arena_release(&arena);
}

static inline size_t count_in_graph(const ipu_graph *g, const char *op, const ipu_type *result) {
    size_t count = 0;
    for (size_t n = 0; n < g->nodes.count; n++) {
        const ipu_node *node = g->nodes.items[n];
        count += strcmp(node->op->name, op) == 0 && (!result || ipu_type_equal(&node->out[0]->type, result));
    }
    return count;
}

/* The program's nodes of that op, and with that first result unless it is NULL. */
static inline size_t count_nodes(const job *j, const char *op, const ipu_type *result) {
    size_t count = 0;
    for (size_t i = 0; i < j->schedule->program->graphs.count; i++)
        count += count_in_graph(j->schedule->program->graphs.items[i], op, result);
    return count;
}

#define F32(...)                                                                                             \
    (&(ipu_type){IPU_FLOAT32, (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

/* On the first IPU, without the code. */
static inline int64_t data_bytes(const job *j) {
    ipu_compile_options options = j->options->compile;
    options.target.tiles = ipu_options_tiles(j->options);
    ipu_executable *executable = compiled(j->schedule->program, &options);
    int64_t bytes = executable->memory[0].total_bytes - executable->memory[0].code_bytes;
    ipu_executable_destroy(executable);
    return bytes;
}

static inline int64_t cycles_of(const job *j) {
    ipu_profile *profile;
    assert_ok(ipu_session_profile(j->session, &profile));
    int64_t cycles = ipu_profile_cycles(profile);
    ipu_profile_destroy(profile);
    return cycles;
}

static inline void end_comparison(ipu_module *model, const job *plain, const job *changed) {
    end_job(plain);
    end_job(changed);
    ipu_module_destroy(model);
}

#endif
