/* Gathers and scatters against plain loops, and what they cost. */
#include "tests/engine/harness.h"

enum {
    MAX_ELEMS = 1 << 15
};

/* A table [batches, outer, rows, inner] and indices [batches, lookups]. */
typedef struct problem {
    int64_t batches, outer, rows, inner, lookups;
    bool ignores_outside;
    ipu_scatter_mode mode;
    float table[MAX_ELEMS], updates[MAX_ELEMS], gathered[MAX_ELEMS], scattered[MAX_ELEMS];
    int32_t indices[MAX_ELEMS];
} problem;

static float combined(ipu_scatter_mode mode, float held, float update) {
    const float results[] = {update, held + update, held * update, fmaxf(held, update), fminf(held, update)};
    return results[mode];
}

static void solve(problem *p, uint64_t *seed) {
    int64_t table_elems = p->batches * p->outer * p->rows * p->inner;
    for (int64_t i = 0; i < table_elems; i++)
        p->table[i] = p->scattered[i] = (float)random_int(seed, -3, 3);
    for (int64_t i = 0; i < p->batches * p->lookups; i++)
        p->indices[i] = (int32_t)random_int(seed, -p->rows, p->ignores_outside ? 2 * p->rows : p->rows - 1);
    for (int64_t i = 0; i < p->batches * p->outer * p->lookups * p->inner; i++) {
        int64_t plane = i / p->inner / p->lookups;
        int64_t row = p->indices[plane / p->outer * p->lookups + i / p->inner % p->lookups];
        p->updates[i] = (float)random_int(seed, -1, p->mode == IPU_SCATTER_MUL ? 1 : 5);
        p->gathered[i] = 0;
        if (p->ignores_outside && (row < 0 || row >= p->rows))
            continue;
        int64_t at = (plane * p->rows + (row + p->rows) % p->rows) * p->inner + i % p->inner;
        p->gathered[i] = p->table[at];
        p->scattered[at] = combined(p->mode, p->scattered[at], p->updates[i]);
    }
}

/* The same table, in some other layout. */
static ipu_value *relaid(ipu_graph *g, ipu_value *table, uint64_t *seed) {
    int64_t perm[] = {0, 1, 2, 3};
    int64_t a = random_int(seed, 0, 3);
    int64_t b = random_int(seed, 0, 3);
    perm[a] = b;
    perm[b] = a;
    if (a == b)
        return table;
    ipu_value *turned = ipu_transpose(g, table, perm);
    int64_t elems = ipu_type_elems(&table->type);
    ipu_value *flat = ipu_unary(g, IPU_NEG, ipu_reshape(g, turned, 1, &elems));
    return ipu_unary(g, IPU_NEG, ipu_transpose(g, ipu_reshape(g, flat, 4, turned->type.dims), perm));
}

static void check_problem(problem *p, uint64_t *seed) {
    static const ipu_dtype dtypes[] = {IPU_FLOAT32, IPU_FLOAT16, IPU_INT32, IPU_INT16};
    static const int64_t tile_counts[] = {1, 3, 16, 61};
    static float gathered[MAX_ELEMS], scattered[MAX_ELEMS];
    ipu_dtype dtype = dtypes[random_int(seed, 0, 3)];
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *table = ipu_host_load(g, "table", IPU_FLOAT32, DIMS(p->batches, p->outer, p->rows, p->inner));
    ipu_value *indices = ipu_host_load(g, "indices", IPU_INT32, DIMS(p->batches, p->lookups));
    ipu_value *updates =
        ipu_host_load(g, "updates", IPU_FLOAT32, DIMS(p->batches, p->outer, p->lookups, p->inner));
    const ipu_attr attrs[] = {IPU_INT("axis", 2), IPU_INT("batch_dims", 1),
                              IPU_INT("ignore_outside", p->ignores_outside), IPU_INT("mode", p->mode)};
    table = relaid(g, ipu_cast(g, table, dtype), seed);
    ipu_value *rows = ipu_emit(g, &ipu_op_gather, IPU_INPUTS(table, indices), 3, attrs);
    ipu_host_store(g, "gathered", ipu_cast(g, rows, IPU_FLOAT32));
    table = ipu_emit(g, &ipu_op_scatter, IPU_INPUTS(table, indices, ipu_cast(g, updates, dtype)), 4, attrs);
    ipu_host_store(g, "scattered", ipu_cast(g, table, IPU_FLOAT32));
    ipu_compile_options options = tiny_tiles(tile_counts[random_int(seed, 0, 3)]);
    options.memory_proportion = random_int(seed, 0, 1) ? 100 : 0.2;
    run_strictly(module, options,
                 BINDINGS({"table", p->table, 1}, {"indices", p->indices, 1}, {"updates", p->updates, 1},
                          {"gathered", gathered, 1}, {"scattered", scattered, 1}));
    assert_close(gathered, p->gathered, (size_t)ipu_type_elems(&rows->type), 0);
    assert_close(scattered, p->scattered, (size_t)ipu_type_elems(&table->type), 0);
    ipu_module_destroy(module);
}

TEST(lookups_in_any_layout_match_plain_loops) {
    static problem p;
    for (uint64_t number = 1; number <= 300; number++) {
        uint64_t seed = number;
        p.batches = number % 2 ? 1 : random_int(&seed, 2, 7);
        p.outer = random_int(&seed, 1, 3);
        p.rows = random_int(&seed, 1, 40);
        p.inner = random_int(&seed, 1, 21);
        p.lookups = random_int(&seed, 1, 30);
        p.ignores_outside = number % 3 == 0;
        p.mode = (ipu_scatter_mode)(number % 5);
        solve(&p, &seed);
        check_problem(&p, &seed);
    }
}

static int64_t cycles_to_swap_a_row(int64_t rows) {
    enum {
        COLUMNS = 1 << 19
    };
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *stash = ipu_host_load(g, "stash", IPU_FLOAT32, DIMS(rows, COLUMNS));
    ipu_value *index = ipu_host_load(g, "index", IPU_INT32, 0, NULL);
    ipu_value *row = ipu_host_load(g, "row", IPU_FLOAT32, DIMS(COLUMNS));
    ipu_host_store(g, "y",
                   ipu_gather(g, ipu_scatter(g, stash, index, row, 0, IPU_SCATTER_REPLACE), index, 0));
    ipu_compile_options options = mk2_options();
    options.estimate_only = true;
    ipu_executable *executable = compiled(module, &options);
    ipu_clock clock;
    bool is_bound;
    assert_ok(ipu_program_estimate(executable->program, &clock, &is_bound));
    assert_true(executable->program->arena_bytes[0] < (rows + 3) * COLUMNS * 4 / 1400);
    ipu_executable_destroy(executable);
    ipu_module_destroy(module);
    return clock.compute + clock.exchange;
}

TEST(one_row_of_a_large_table_costs_that_row) {
    assert_int_equal(cycles_to_swap_a_row(64), cycles_to_swap_a_row(4));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(lookups_in_any_layout_match_plain_loops),
                                       cmocka_unit_test(one_row_of_a_large_table_costs_that_row)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
