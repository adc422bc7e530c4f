/* What layouts, plans and the allocator achieve. */
#include "engine/lower/heap.h"
#include "tests/engine/harness.h"

static ipu_value *weights(ipu_graph *g, int64_t rows, int64_t columns) {
    return ipu_splat(g, &(ipu_type){IPU_FLOAT32, 2, {rows, columns}}, 1);
}

static ipu_executable *estimated(ipu_module *module, double memory_proportion) {
    ipu_compile_options options = mk2_options();
    options.estimate_only = true;
    options.memory_proportion = memory_proportion;
    ipu_executable *executable = compiled(module, &options);
    ipu_module_destroy(module);
    return executable;
}

static ipu_module *product(int64_t rows, int64_t depth, int64_t columns) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *transposed = ipu_transpose(g, weights(g, columns, depth), (int64_t[]){1, 0});
    ipu_host_store(g, "y", ipu_matmul(g, ipu_host_load(g, "x", IPU_FLOAT32, DIMS(rows, depth)), transposed));
    return module;
}

TEST(weights_that_one_tile_uses_never_move) {
    ipu_executable *executable = estimated(product(1, 25088, 4096), 0.6);
    const ipu_step *multiply = executable->program->main.steps.items[1];
    assert_true(multiply->operands.items[1].buffer->always_live);
    assert_null(multiply->operands.items[1].route);
    assert_ok(ipu_executable_check_fits(executable));
    ipu_executable_destroy(executable);
}

/* Jia et al. fitted a side of 2944 on mk1. Cuts along one axis left these on just over half of the tiles. */
TEST(large_square_products_fit_mk1) {
    for (int64_t side = 2560; side <= 2816; side += 128) {
        ipu_module *module = new_module();
        ipu_graph *g = ipu_module_main(module);
        ipu_value *x = ipu_variable(g, "x", IPU_FLOAT32, DIMS(side, side), NULL);
        ipu_host_store(g, "y", ipu_matmul(g, x, weights(g, side, side)));
        ipu_compile_options options = mk2_options();
        options.target = *ipu_target_built_in("mk1");
        options.estimate_only = true;
        ipu_executable *executable = compiled(module, &options);
        assert_ok(ipu_executable_check_fits(executable));
        ipu_executable_destroy(executable);
        ipu_module_destroy(module);
    }
}

TEST(a_lower_memory_proportion_trades_cycles_for_memory) {
    ipu_executable *roomy = estimated(product(2048, 2048, 4096), 0.6);
    ipu_executable *tight = estimated(product(2048, 2048, 4096), 0.1);
    ipu_clock clocks[2];
    bool is_bound;
    assert_ok(ipu_program_estimate(roomy->program, &clocks[0], &is_bound));
    assert_ok(ipu_program_estimate(tight->program, &clocks[1], &is_bound));
    assert_true(count_steps(tight, IPU_STEP_COMPUTE) > count_steps(roomy, IPU_STEP_COMPUTE));
    assert_true(tight->memory->max_tile_bytes < roomy->memory->max_tile_bytes * 2 / 3);
    assert_true(ipu_clock_total(&clocks[1]) > ipu_clock_total(&clocks[0]));
    ipu_executable_destroy(roomy);
    ipu_executable_destroy(tight);
}

static ipu_module *embedding(int64_t rows, int64_t columns, int64_t sequences, int64_t length) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *table = ipu_host_load(g, "table", IPU_FLOAT32, DIMS(rows, columns));
    ipu_value *indices = ipu_host_load(g, "indices", IPU_INT32, DIMS(sequences, length));
    ipu_host_store(g, "y", ipu_gather(g, table, indices, 0));
    return module;
}

TEST(many_lookups_in_a_large_table_fit) {
    ipu_executable *executable = estimated(embedding(50257, 768, 16, 1024), 0.6);
    assert_ok(ipu_executable_check_fits(executable));
    ipu_executable_destroy(executable);
}

TEST(lookups_in_serial_slices_find_the_right_rows) {
    enum {
        ROWS = 23,
        COLUMNS = 9,
        SEQUENCES = 2,
        LENGTH = 37,
        LOOKUPS = SEQUENCES * LENGTH
    };
    float table[ROWS][COLUMNS];
    float y[LOOKUPS][COLUMNS];
    int32_t indices[LOOKUPS];
    uint64_t seed = 1;
    for (int row = 0; row < ROWS; row++)
        fill_randomly(&seed, table[row], COLUMNS);
    for (int i = 0; i < LOOKUPS; i++)
        indices[i] = i * 7 % ROWS;
    ipu_module *module = embedding(ROWS, COLUMNS, SEQUENCES, LENGTH);
    ipu_compile_options options = tiny_tiles(16);
    options.memory_proportion = 0.25;
    ipu_executable *executable = compiled(module, &options);
    assert_true(count_steps(executable, IPU_STEP_COMPUTE) > 2);
    run_executable(executable, (ipu_machine_config){.threads = 2, .strict = true},
                   BINDINGS({"table", table, 1}, {"indices", indices, 1}, {"y", y, 1}));
    for (int i = 0; i < LOOKUPS; i++)
        assert_close(y[i], table[indices[i]], COLUMNS, 0);
    ipu_module_destroy(module);
}

static ipu_executable *elementwise_chain(int length) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(1472, 1024));
    for (int i = 0; i < length; i++) {
        ipu_module_begin_op(module, "exp", NULL, NULL, 0);
        x = ipu_transpose(g, ipu_reshape(g, ipu_unary(g, IPU_EXP, x), DIMS(1472, 32, 32)),
                          (int64_t[]){0, 2, 1});
        x = ipu_reshape(g, ipu_transpose(g, x, (int64_t[]){0, 2, 1}), DIMS(1472, 1024));
    }
    ipu_host_store(g, "y", x);
    return estimated(module, 0.6);
}

TEST(views_are_free_and_dead_memory_is_reused) {
    ipu_executable *executable = elementwise_chain(20);
    assert_int_equal(count_steps(executable, IPU_STEP_EXCHANGE), 0);
    assert_int_equal(executable->program->arena_bytes[0], sizeof(float) * 2 * 1024);
    ipu_executable_destroy(executable);
}

TEST(small_weights_fill_the_tiles_evenly) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(256, 128));
    for (int i = 0; i < 230; i++)
        x = ipu_matmul(g, x, weights(g, 128, 128));
    ipu_host_store(g, "y", x);
    ipu_executable *executable = estimated(module, 0.6);
    assert_int_equal(executable->memory->always_live_bytes, sizeof(float) * 230 * 128 * 128);
    assert_true(executable->memory->max_tile_bytes < executable->memory->total_bytes / 1472 * 3 / 2);
    ipu_executable_destroy(executable);
}

TEST(a_graph_with_several_callers_is_compiled_once_and_shares_their_weights) {
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_graph *layer = ipu_module_add_graph(module, "layer");
    ipu_value *input = ipu_graph_add_parameter(layer, IPU_FLOAT32, DIMS(1, 4096));
    ipu_graph_add_result(
        layer, ipu_matmul(layer, input, ipu_graph_add_parameter(layer, IPU_FLOAT32, DIMS(4096, 4096))));
    ipu_value *arguments[] = {ipu_host_load(g, "x", IPU_FLOAT32, DIMS(1, 4096)),
                              ipu_variable(g, "w", IPU_FLOAT32, DIMS(4096, 4096), NULL)};
    for (int i = 0; i < 3; i++)
        ipu_call(g, layer, arguments, arguments);
    ipu_host_store(g, "y", arguments[0]);
    ipu_executable *executable = estimated(module, 0.6);
    assert_int_equal(count_steps(executable, IPU_STEP_CALL), 3);
    assert_int_equal(count_steps(executable, IPU_STEP_COMPUTE), 2); /* partial sums, and their total */
    const ipu_memory_use *use = executable->memory;
    assert_true(use->total_bytes - use->code_bytes < use->always_live_bytes * 11 / 10);
    ipu_executable_destroy(executable);
}

TEST(dropping_any_one_exchange_corrupts_the_result) {
    enum {
        SIZE = 32,
        ELEMS = SIZE * SIZE
    };
    float x[ELEMS];
    float right[ELEMS];
    float wrong[ELEMS];
    fill_randomly(&(uint64_t){1}, x, ELEMS);
    ipu_module *module = new_module();
    ipu_graph *g = ipu_module_main(module);
    ipu_value *input = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(SIZE, SIZE));
    ipu_host_store(g, "y", ipu_matmul(g, ipu_matmul(g, input, input), input));
    ipu_compile_options options = tiny_tiles(16);
    options.memory_proportion = 100;
    run_strictly(module, options, BINDINGS({"x", x, 1}, {"y", right, 1}));
    for (int dropped = 0;; dropped++) {
        ipu_executable *executable = compiled(module, &options);
        int seen = 0;
        for (size_t s = 0; s < executable->program->steps.count; s++) {
            const ipu_step *step = executable->program->steps.items[s];
            for (size_t o = 0; o < step->operands.count; o++)
                if (step->operands.items[o].route && seen++ == dropped)
                    step->operands.items[o].route = NULL;
        }
        run_executable(executable, (ipu_machine_config){.threads = 1},
                       BINDINGS({"x", x, 1}, {"y", wrong, 1}));
        assert_true(seen >= 3);
        if (dropped == seen)
            break;
        assert_memory_not_equal(right, wrong, sizeof right);
    }
    assert_memory_equal(right, wrong, sizeof right);
    ipu_module_destroy(module);
}

TEST(the_heap_never_overlaps_blocks_and_ends_empty) {
    enum {
        BLOCKS = 40
    };
    ipu_hole holes[BLOCKS];
    ipu_hole blocks[BLOCKS] = {0};
    ipu_heap heap = {.holes = holes};
    uint64_t seed = 1;
    for (int turn = 0; turn < 5000; turn++) {
        ipu_hole *block = &blocks[random_int(&seed, 0, BLOCKS - 1)];
        if (block->end) {
            ipu_heap_give_back(&heap, block->start, block->end - block->start);
            *block = (ipu_hole){0, 0};
            continue;
        }
        int64_t size_bytes = random_int(&seed, 1, 9);
        int64_t start = ipu_heap_take(&heap, size_bytes);
        for (int i = 0; i < BLOCKS; i++)
            assert_true(blocks[i].end <= start || blocks[i].start >= start + size_bytes);
        *block = (ipu_hole){start, start + size_bytes};
    }
    for (int i = 0; i < BLOCKS; i++)
        if (blocks[i].end)
            ipu_heap_give_back(&heap, blocks[i].start, blocks[i].end - blocks[i].start);
    assert_int_equal(heap.top, 0);
    assert_int_equal(heap.hole_count, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_that_one_tile_uses_never_move),
        cmocka_unit_test(large_square_products_fit_mk1),
        cmocka_unit_test(a_lower_memory_proportion_trades_cycles_for_memory),
        cmocka_unit_test(many_lookups_in_a_large_table_fit),
        cmocka_unit_test(lookups_in_serial_slices_find_the_right_rows),
        cmocka_unit_test(views_are_free_and_dead_memory_is_reused),
        cmocka_unit_test(small_weights_fill_the_tiles_evenly),
        cmocka_unit_test(a_graph_with_several_callers_is_compiled_once_and_shares_their_weights),
        cmocka_unit_test(dropping_any_one_exchange_corrupts_the_result),
        cmocka_unit_test(the_heap_never_overlaps_blocks_and_ends_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
