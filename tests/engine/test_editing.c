/* Editable modules: what updates cost, pipelines that train, the order check, and late edits. */
#include "engine/ops/storage.h"
#include "tests/engine/harness.h"

enum {
    WEIGHTS = 1 << 16,
    WIDTH = 2048,
    PASSES = 9
};

static ipu_module *editable(void) {
    ipu_module *module;
    assert_ok(ipu_module_create_editable(&module));
    return module;
}

static ipu_value *apply(ipu_graph *g, const char *op, size_t count, ipu_value *const *inputs) {
    return ipu_apply(g, op, count, inputs, IPU_NO_ATTRS);
}

static ipu_value *add_in_place(ipu_graph *g, ipu_value *x, ipu_value *y) {
    ipu_module_open_op(g->module, "add_");
    ipu_value *result = ipu_write(g, x, apply(g, "add", IPU_INPUTS(x, y)));
    ipu_module_close_op(g->module);
    return result;
}

static ipu_value *number(ipu_graph *g, float value) {
    return ipu_constant(g, IPU_FLOAT32, 0, NULL, &value);
}

static ipu_graph *incrementer(ipu_module *module, int64_t elems) {
    ipu_graph *g = ipu_module_add_graph(module, "increment");
    ipu_value *x = ipu_graph_add_parameter(g, IPU_FLOAT32, DIMS(elems));
    ipu_parameter_set_by_reference(x);
    add_in_place(g, x, number(g, 1));
    return g;
}

static void assert_refused(ipu_module *module, const char *words) {
    ipu_compile_options options = mk2_options();
    ipu_executable *executable;
    assert_fails(ipu_compile(module, &options, &executable), IPU_INVALID, words);
    ipu_module_destroy(module);
}

TEST(an_updated_variable_is_held_once) {
    ipu_module *module = editable();
    ipu_graph *g = ipu_module_main(module);
    ipu_graph *step = incrementer(module, WEIGHTS);
    ipu_value *w = ipu_variable(g, "w", IPU_FLOAT32, DIMS(WEIGHTS), NULL);
    add_in_place(g, w, number(g, 1));
    ipu_call(g, step, &w, NULL);
    size_t first = ipu_graph_node_count(g);
    ipu_call(g, step, &w, NULL);
    ipu_graph_repeat_tail(g, first, 3);
    ipu_repeat(g, step, 2, &w, NULL);
    ipu_value *head = ipu_share_storage(ipu_slice(g, w, 0, 0, 2, 1));
    add_in_place(g, head, number(g, 10));
    ipu_host_store(g, "y", ipu_slice(g, w, 0, 1, 2, 1));
    ipu_compile_options options = mk2_options();
    ipu_executable *executable = compiled(module, &options);
    const ipu_memory_use *use = &executable->memory[0];
    assert_in_range(use->total_bytes - use->code_bytes, WEIGHTS * 4, WEIGHTS * 4 + 1024);
    float y[2] = {0};
    run_executable(executable, (ipu_machine_config){.strict = true}, BINDINGS({"y", y, 1}));
    assert_close(y, (float[]){17, 7}, 2, 0);
    ipu_module_destroy(module);
}

static const ipu_buffer *buffer_named(const ipu_executable *executable, const char *name) {
    for (size_t i = 0; i < executable->program->buffers.count; i++)
        if (strcmp(executable->program->buffers.items[i]->name, name) == 0)
            return executable->program->buffers.items[i];
    return NULL;
}

TEST(optimizer_state_lies_as_its_weight_does) {
    ipu_module *module = editable();
    ipu_graph *g = ipu_module_main(module);
    ipu_graph *step = ipu_module_add_graph(module, "step");
    ipu_value *tensors[2];
    for (int i = 0; i < 2; i++) {
        tensors[i] = ipu_graph_add_parameter(step, IPU_FLOAT32, DIMS(300, 200));
        ipu_parameter_set_by_reference(tensors[i]);
    }
    add_in_place(step, tensors[0], add_in_place(step, tensors[1], number(step, 1)));
    tensors[0] = ipu_variable(g, "w", IPU_FLOAT32, DIMS(300, 200), NULL);
    tensors[1] = ipu_variable(g, "momentum", IPU_FLOAT32, DIMS(300, 200), NULL);
    ipu_host_store(
        g, "y", apply(g, "matmul", IPU_INPUTS(ipu_host_load(g, "x", IPU_FLOAT32, DIMS(8, 300)), tensors[0])));
    ipu_call(g, step, tensors, NULL);
    ipu_compile_options options = mk2_options();
    ipu_executable *executable = compiled(module, &options);
    const ipu_buffer *w = buffer_named(executable, "w");
    const ipu_buffer *momentum = buffer_named(executable, "momentum");
    assert_true(w && momentum && w->slot_count == momentum->slot_count &&
                w->slot_bytes == momentum->slot_bytes);
    ipu_executable_destroy(executable);
    ipu_module_destroy(module);
}

/* Stage 0 loads x, which stages 2 and 4 both read. */
static ipu_module *long_skip(void) {
    ipu_module *module = editable();
    ipu_graph *g = ipu_module_main(module);
    ipu_module_set_placement(module, 0, 0);
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(WIDTH));
    ipu_value *sum = ipu_variable(g, "sum", IPU_FLOAT32, DIMS(WIDTH), NULL);
    ipu_value *y = x;
    for (int stage = 1; stage <= 4; stage++) {
        y = ipu_copy_to_ipu(g, y, stage % 2);
        ipu_module_set_placement(module, stage % 2, stage);
        y = apply(g, stage % 2 ? "sub" : "mul", IPU_INPUTS(y, stage % 2 ? number(g, 1) : x));
    }
    add_in_place(g, sum, y);
    ipu_host_store(g, "y", sum);
    ipu_graph_pipeline_tail(g, 0, PASSES);
    return module;
}

TEST(a_later_stage_reads_its_own_pass_from_a_stash) {
    static float x[PASSES][WIDTH];
    static float y[PASSES][WIDTH];
    static float expected[WIDTH];
    uint64_t seed = 1;
    fill_randomly(&seed, x[0], (size_t)PASSES * WIDTH);
    ipu_module *module = long_skip();
    ipu_compile_options options = mk2_options();
    ipu_executable *executable = compiled(module, &options);
    int stashes = 0;
    for (size_t i = 0; i < executable->program->buffers.count; i++) {
        const ipu_buffer *buffer = executable->program->buffers.items[i];
        stashes += buffer->slot_bytes * buffer->slot_count >= (int64_t)4 * WIDTH * 4;
    }
    assert_int_equal(stashes, 1);
    run_executable(executable, (ipu_machine_config){.strict = true},
                   BINDINGS({"x", x, PASSES}, {"y", y, PASSES}));
    for (int pass = 0; pass < PASSES; pass++) {
        for (int i = 0; i < WIDTH; i++)
            expected[i] += ((x[pass][i] - 1) * x[pass][i] - 1) * x[pass][i];
        assert_close(y[pass], expected, WIDTH, 1e-6F);
    }
    ipu_module_destroy(module);
}

TEST(stages_share_a_variable_in_the_order_of_the_cycle) {
    ipu_module *module = editable();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *v = ipu_variable(g, "v", IPU_FLOAT32, 0, NULL, NULL);
    ipu_module_set_placement(module, 0, 0);
    add_in_place(g, v, number(g, 1));
    ipu_module_set_placement(module, 0, 1);
    ipu_host_store(g, "seen", v);
    ipu_module_set_placement(module, 0, 2);
    add_in_place(g, v, number(g, 100));
    ipu_module_set_placement(module, 0, IPU_UNPLACED);
    ipu_graph_pipeline_tail(g, 0, 5);
    ipu_host_store(g, "seen", v);
    float seen[6] = {0};
    run_strictly(module, mk2_options(), BINDINGS({"seen", seen, 6}));
    assert_close(seen, (float[]){2, 3, 104, 205, 305, 505}, 6, 0);
    ipu_module_destroy(module);
}

/* Reads a variable, then writes it: each in a group of its own, inside an outer one. */
static ipu_status *order_of(bool outer_in_sequence, bool shares_group, bool is_dependent) {
    ipu_module *module = editable();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *v = ipu_variable(g, "v", IPU_FLOAT32, DIMS(2), NULL);
    ipu_module_open_group(module, outer_in_sequence);
    ipu_module_open_group(module, false);
    ipu_module_set_source(module, NULL, "net.py", 7);
    ipu_value *read = apply(g, "exp", IPU_INPUTS(ipu_share_storage(apply(g, "identity", IPU_INPUTS(v)))));
    if (!shares_group) {
        ipu_module_close_group(module);
        ipu_module_open_group(module, false);
    }
    add_in_place(g, v, is_dependent ? apply(g, "neg", IPU_INPUTS(read)) : number(g, 1));
    ipu_status *status = ipu_module_check_order(module);
    ipu_module_destroy(module);
    return status;
}

TEST(a_write_needs_an_order_with_each_other_use) {
    assert_ok(order_of(true, false, false));
    assert_ok(order_of(false, true, true));
    assert_fails(order_of(false, false, false), IPU_INVALID, "Inplacing ambiguity detected.");
    assert_fails(order_of(true, true, false), IPU_INVALID, "'v' in place and exp (net.py:7)");
}

TEST(graphs_grow_after_they_are_called) {
    ipu_module *module = editable();
    ipu_graph *g = ipu_module_main(module);
    ipu_graph *middle = ipu_module_add_graph(module, "middle");
    ipu_graph *inner = ipu_module_add_graph(module, "inner");
    ipu_call(g, middle, NULL, NULL);
    ipu_repeat(middle, inner, 3, NULL, NULL);
    ipu_value *late = ipu_variable(g, "late", IPU_FLOAT32, 0, NULL, &(float){5});
    ipu_module_set_placement(module, 1, IPU_UNPLACED);
    add_in_place(inner, ipu_graph_capture(inner, late, true), number(inner, 2));
    ipu_graph_add_result(middle, apply(middle, "neg", IPU_INPUTS(ipu_graph_capture(middle, late, false))));
    assert_int_equal(ipu_value_ipu(late), 1);
    ipu_host_store(g, "y", ipu_node_output(ipu_graph_node(g, 0), 0));
    ipu_host_store(g, "y", late);
    float y[2] = {0};
    run_strictly(module, mk2_options(), BINDINGS({"y", y, 2}));
    assert_close(y, (float[]){-11, 11}, 2, 0);

    ipu_call(inner, middle, inner->parameters.items, NULL);
    assert_fails(ipu_module_take_error(module), IPU_INVALID, "'inner' cannot run graph 'middle'");
    assert_null(ipu_graph_capture(ipu_module_add_graph(module, "apart"), late, false));
    assert_fails(ipu_module_take_error(module), IPU_INVALID, "which does not run 'apart'");
    ipu_graph_add_parameter(inner, IPU_FLOAT32, 0, NULL);
    assert_refused(module, "graph 'inner' has come to take 2 arguments, but is given 1");
}

TEST(a_variable_on_two_ipus_is_refused) {
    ipu_module *module = editable();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *w = ipu_variable(g, "w", IPU_FLOAT32, DIMS(2), NULL);
    for (int ipu = 0; ipu < 2; ipu++) {
        ipu_module_set_placement(module, ipu, IPU_UNPLACED);
        ipu_module_set_source(module, NULL, "net.py", 10 + ipu);
        ipu_host_store(g, "y", apply(g, "exp", IPU_INPUTS(w)));
    }
    assert_refused(module, "exp (net.py:11): 'w' is on IPU 0 but is used on IPU 1");
}

TEST(a_pipelines_values_stay_inside_it) {
    ipu_module *module = editable();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(2));
    ipu_graph_pipeline_tail(g, 0, 4);
    ipu_host_store(g, "y", x);
    assert_refused(module, "'x' belongs to another graph, 'pipeline'");
}

TEST(only_an_editable_module_takes_writes) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    assert_null(ipu_write(g, number(g, 1), number(g, 2)));
    assert_refused(module, "write: it needs an editable module");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_updated_variable_is_held_once),
        cmocka_unit_test(optimizer_state_lies_as_its_weight_does),
        cmocka_unit_test(a_later_stage_reads_its_own_pass_from_a_stash),
        cmocka_unit_test(stages_share_a_variable_in_the_order_of_the_cycle),
        cmocka_unit_test(a_write_needs_an_order_with_each_other_use),
        cmocka_unit_test(graphs_grow_after_they_are_called),
        cmocka_unit_test(a_variable_on_two_ipus_is_refused),
        cmocka_unit_test(a_pipelines_values_stay_inside_it),
        cmocka_unit_test(only_an_editable_module_takes_writes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
