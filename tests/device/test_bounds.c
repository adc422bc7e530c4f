/* Programs past the limits, and indices past their tables. */
#include "engine/ir/ir.h"
#include "tests/device/fixture.h"

#include <stdio.h>

CASE(graphs_nest_only_so_deep) {
    ipu_graph *inner = ipu_module_add_graph(f->module, "leaf");
    for (int depth = 0; depth <= IPU_MAX_NESTING; depth++) {
        assert_ok(ipu_module_check(f->module));
        ipu_graph *outer = ipu_module_add_graph(f->module, "outer");
        ipu_call(outer, inner, NULL, NULL);
        inner = outer;
    }
    assert_fails(ipu_module_check(f->module), IPU_UNSUPPORTED, "nested more than 32 deep");
}

CASE(a_module_has_only_so_many_ops) {
    f->module->node_count = IPU_MAX_NODES - 1; /* making them all would take gigabytes */
    ipu_value *x = ipu_host_load(f->main, "x", IPU_FLOAT32, SCALAR);
    assert_non_null(x);
    assert_null(unary(f->main, "neg", x));
    assert_fails(ipu_module_check(f->module), IPU_UNSUPPORTED, "over the limit of 4194304 ops");
}

CASE(calls_that_double_at_each_level_are_estimated_at_once) {
    ipu_graph *inner = ipu_module_add_graph(f->module, "leaf");
    ipu_graph_add_result(inner, unary(inner, "neg", ipu_graph_add_parameter(inner, IPU_FLOAT32, SCALAR)));
    for (int depth = 1; depth < IPU_MAX_NESTING; depth++) {
        ipu_graph *outer = ipu_module_add_graph(f->module, "outer");
        ipu_value *x = ipu_graph_add_parameter(outer, IPU_FLOAT32, SCALAR);
        ipu_call(outer, inner, &x, &x);
        ipu_call(outer, inner, &x, &x);
        ipu_graph_add_result(outer, x);
        inner = outer;
    }
    ipu_value *x = ipu_host_load(f->main, "x", IPU_FLOAT32, SCALAR);
    ipu_call(f->main, inner, &x, &x);
    ipu_host_store(f->main, "y", x);
    ipu_profile *profile;
    assert_ok(ipu_estimate(f->module, f->options, &profile));
    assert_true(ipu_profile_cycles(profile) > INT32_MAX);
    ipu_profile_destroy(profile);
}

static const float table[] = {1, 2, 3};
static const char *const names[] = {"before", "table", "after"};

/* Each index fails the run, and leaves the table and its neighbours as they were. */
static void try_indices(fixture *f, size_t count, const int32_t *indices) {
    for (const int32_t *index = indices; index < indices + count; index++) {
        char words[32];
        snprintf(words, sizeof words, "index %d is out of range", *index);
        assert_ok(ipu_session_set_input(f->session, "index", IPU_INT32, SCALAR, index));
        assert_fails(ipu_session_run(f->session, NULL, NULL), IPU_INVALID, words);
        for (size_t i = 0; i < COUNT(names); i++)
            expect_state(f, names[i], 0, COUNT(table), table);
    }
}

static void check_indexing(fixture *f, bool is_remote, bool writes) {
    ipu_graph *g = f->main;
    ipu_value *index = ipu_host_load(g, "index", IPU_INT32, SCALAR);
    for (size_t i = 0; i < COUNT(names); i++) {
        ipu_value *row = i == 1 ? index : integer(g, 0);
        ipu_value *update = number(g, i == 1 ? 7 : table[0]);
        ipu_remote_buffer *buffer =
            is_remote ? ipu_module_add_remote_buffer(f->module, names[i], 3, IPU_FLOAT32, SCALAR) : NULL;
        ipu_value *held = is_remote ? NULL : ipu_variable(g, names[i], IPU_FLOAT32, DIMS(3), NULL);
        if (!writes)
            ipu_host_store(g, names[i],
                           buffer ? ipu_remote_load(g, buffer, row) : binary(g, "gather", held, row));
        else if (buffer)
            ipu_remote_store(g, buffer, row, update);
        else
            ipu_assign(g, held, ipu_apply(g, "scatter", 3, (ipu_value *[]){held, row, update}, 0, NULL));
    }
    set(f, "tiles", "1");
    set(f, "strict", "true");
    start(f);
    for (size_t i = 0; i < COUNT(names); i++)
        assert_ok(ipu_session_write(f->session, names[i], table, sizeof table));
    static const int32_t indices[] = {3, 4, 5, 6, -4, -5, -6, 1 << 30, INT32_MAX, INT32_MIN};
    try_indices(f, COUNT(indices), indices);
}

CASE(a_gather_stays_in_its_table) {
    check_indexing(f, false, false);
}

CASE(a_scatter_stays_in_its_table) {
    check_indexing(f, false, true);
}

CASE(a_remote_load_stays_in_its_buffer) {
    check_indexing(f, true, false);
}

CASE(a_remote_store_stays_in_its_buffer) {
    check_indexing(f, true, true);
}

int main(void) {
    forget_environment();
    const struct CMUnitTest tests[] = {
        ENTRY(graphs_nest_only_so_deep),
        ENTRY(a_module_has_only_so_many_ops),
        ENTRY(calls_that_double_at_each_level_are_estimated_at_once),
        ENTRY(a_gather_stays_in_its_table),
        ENTRY(a_scatter_stays_in_its_table),
        ENTRY(a_remote_load_stays_in_its_buffer),
        ENTRY(a_remote_store_stays_in_its_buffer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
