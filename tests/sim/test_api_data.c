/* Results through the public API, against plain loops. */
#include "tests/sim/harness.h"

#include <stdlib.h>

enum {
    ROWS = 37,
    COLUMNS = 23,
    DEPTH = 19
};

static ipu_sim_tensor *random_matrix(ipu_sim_program *p, uint64_t *seed, ipu_dtype dtype, int ipu,
                                     int64_t rows, int64_t columns) {
    const int64_t block[] = {random_int(seed, 1, rows / 2), random_int(seed, 1, columns / 2)};
    int first_tile = (int)random_int(seed, 0, ipu_sim_tiles_per_ipu(p) - 1);
    return ipu_sim_add_tensor(p, "matrix", dtype, 2, DIMS(rows, columns), block, ipu, first_tile);
}

static void randomise(float *values, size_t size_bytes, uint64_t *seed) {
    for (size_t i = 0; i < size_bytes / sizeof *values; i++)
        values[i] = (float)random_int(seed, -9, 9); /* small whole numbers add exactly in any order */
}

/* Runs in every configuration, and checks that the cycles agree too. */
static void assert_computes(ipu_sim_program *p, size_t count, ipu_sim_tensor **tensors, void **inputs,
                            void **expected) {
    int64_t cycles = 0;
    for (size_t c = 0; c < IPU_COUNT(all_configs); c++) {
        ipu_sim_machine *machine = sim_machine(p, all_configs[c]);
        for (size_t i = 0; i < count; i++)
            assert_ok(
                ipu_sim_write(machine, tensors[i], inputs[i], (size_t)ipu_sim_tensor_bytes(tensors[i])));
        assert_ok(ipu_sim_run(machine, NULL, NULL));
        for (size_t i = 0; i < count; i++) {
            float result[ROWS * COLUMNS];
            size_t size_bytes = (size_t)ipu_sim_tensor_bytes(tensors[i]);
            assert_ok(ipu_sim_read(machine, tensors[i], result, size_bytes));
            assert_memory_equal(result, expected[i], size_bytes);
        }
        cycles = c ? cycles : ipu_sim_cycles(machine, 0, IPU_SIM_TOTAL);
        assert_int_equal(ipu_sim_cycles(machine, 0, IPU_SIM_TOTAL), cycles);
        ipu_sim_machine_destroy(machine);
    }
    ipu_sim_program_destroy(p);
}

static void add_random_copy(ipu_sim_program *p, uint64_t *seed, ipu_sim_tensor **tensors,
                            float values[][ROWS][COLUMNS]) {
    int64_t height = random_int(seed, 1, ROWS / 2), width = random_int(seed, 1, COLUMNS / 2);
    int64_t which[2], row[2], column[2];
    ipu_sim_tensor *slices[2];
    for (int side = 0; side < 2; side++) {
        which[side] = random_int(seed, 0, 3);
        row[side] = random_int(seed, 0, ROWS - height);
        column[side] = random_int(seed, 0, COLUMNS - width);
        slices[side] = ipu_sim_slice(p, ipu_sim_slice(p, tensors[which[side]], 0, row[side], height), 1,
                                     column[side], width);
    }
    if (which[0] == which[1] && llabs(row[0] - row[1]) < height && llabs(column[0] - column[1]) < width)
        return;
    ipu_sim_copy(p, slices[0], slices[1]);
    for (int64_t r = 0; r < height; r++)
        memcpy(&values[which[1]][row[1] + r][column[1]], &values[which[0]][row[0] + r][column[0]],
               (size_t)width * sizeof(float));
}

TEST(copies_act_as_if_made_one_at_a_time) {
    for (uint64_t round = 0; round < 15; round++) {
        uint64_t seed = round;
        float before[4][ROWS][COLUMNS], after[4][ROWS][COLUMNS];
        randomise((float *)before, sizeof before, &seed);
        memcpy(after, before, sizeof after);
        ipu_sim_program *p = sim_program(3);
        ipu_sim_tensor *tensors[4];
        for (int i = 0; i < 4; i++)
            tensors[i] = random_matrix(p, &seed, IPU_FLOAT32, i % 3, ROWS, COLUMNS);
        for (int i = 0; i < 30; i++)
            add_random_copy(p, &seed, tensors, after);
        assert_computes(p, 4, tensors, (void *[]){before[0], before[1], before[2], before[3]},
                        (void *[]){after[0], after[1], after[2], after[3]});
    }
}

static const char *multiply(const ipu_sim_vertex *vertex) {
    const int64_t width = *(const int64_t *)vertex->context;
    float *out = vertex->data[0];
    const float *left = vertex->data[1], *right = vertex->data[2];
    for (int64_t r = 0; r < vertex->extent[0]; r++)
        for (int64_t c = 0; c < vertex->extent[1]; c++)
            for (int64_t k = 0; k < DEPTH; k++)
                out[r * width + c] += left[r * DEPTH + k] * right[k * width + c];
    return NULL;
}

TEST(multicast_operands_give_a_matrix_product) {
    for (uint64_t round = 0; round < 10; round++) {
        uint64_t seed = round;
        float zeros[ROWS][COLUMNS] = {{0}}, product[ROWS][COLUMNS] = {{0}}, left[ROWS][DEPTH],
              right[DEPTH][COLUMNS];
        randomise((float *)left, sizeof left, &seed);
        randomise((float *)right, sizeof right, &seed);
        for (int i = 0; i < ROWS * COLUMNS; i++)
            for (int k = 0; k < DEPTH; k++)
                product[i / COLUMNS][i % COLUMNS] += left[i / COLUMNS][k] * right[k][i % COLUMNS];
        ipu_sim_program *p = sim_program(1);
        int64_t block[] = {random_int(&seed, 1, 6), random_int(&seed, 1, 6)};
        ipu_sim_tensor *tensors[] = {
            ipu_sim_add_tensor(p, "out", IPU_FLOAT32, 2, DIMS(ROWS, COLUMNS), block, 0, 1400),
            random_matrix(p, &seed, IPU_FLOAT32, 0, ROWS, DEPTH),
            random_matrix(p, &seed, IPU_FLOAT32, 0, DEPTH, COLUMNS)};
        ipu_sim_compute(p, "multiply", multiply, &block[1], 100000,
                        OPERANDS({.tensor = tensors[0], .written = true},
                                 {.tensor = tensors[1], .halo = DIMS(0, IPU_SIM_WHOLE_AXIS)},
                                 {.tensor = tensors[2], .halo = DIMS(IPU_SIM_WHOLE_AXIS, 0)}));
        assert_computes(p, 3, tensors, (void *[]){zeros, left, right}, (void *[]){product, left, right});
    }
}

static const char *subtract_neighbours(const ipu_sim_vertex *vertex) {
    int32_t *out = vertex->data[0];
    const int32_t *in = vertex->data[1];
    for (int64_t i = 0; i < vertex->extent[0]; i++)
        out[i] = in[i] - in[i + 4] + (int32_t)(vertex->start[0] + i);
    return NULL;
}

TEST(a_halo_holds_the_values_from_before_the_step_even_in_place) {
    for (int64_t block = 1; block <= 5; block++) {
        int32_t before[ROWS] = {0}, after[ROWS] = {0};
        for (int pass = 0; pass < 3; pass++) {
            int32_t old[ROWS];
            memcpy(old, after, sizeof old);
            for (int i = 0; i < ROWS; i++)
                after[i] = (i >= 2 ? old[i - 2] : 7) - (i + 2 < ROWS ? old[i + 2] : 7) + i;
        }
        ipu_sim_program *p = sim_program(1);
        ipu_sim_tensor *x = sim_vector(p, "x", 0, ROWS, block);
        ipu_sim_begin_repeat(p, 3);
        ipu_sim_compute(p, "subtract", subtract_neighbours, NULL, 100000,
                        OPERANDS({.tensor = x, .written = true}, {x, false, DIMS(2), 7}));
        ipu_sim_end(p);
        assert_computes(p, 1, &x, (void *[]){before}, (void *[]){after});
    }
}

static const char *add_first(const ipu_sim_vertex *vertex) {
    *(int32_t *)vertex->data[0] += *(const int32_t *)vertex->data[1];
    return NULL;
}

TEST(a_multicast_is_received_afresh_each_time_its_step_runs) {
    ipu_sim_program *p = sim_program(1);
    ipu_sim_tensor *tensors[] = {sim_vector(p, "sums", 0, 3, 1), sim_vector(p, "counter", 0, 1, 1)};
    ipu_sim_begin_repeat(p, 4);
    ipu_sim_compute(p, "count", increment, NULL, 1, OPERANDS({.tensor = tensors[1], .written = true}));
    ipu_sim_compute(p, "add", add_first, NULL, 1,
                    OPERANDS({.tensor = tensors[0], .written = true},
                             {.tensor = tensors[1], .halo = DIMS(IPU_SIM_WHOLE_AXIS)}));
    ipu_sim_end(p);
    assert_computes(p, 2, tensors, (void *[]){(int32_t[]){0, 1, 2}, (int32_t[]){0}},
                    (void *[]){(int32_t[]){10, 11, 12}, (int32_t[]){4}});
}

TEST(each_ipu_decides_a_branch_for_itself) {
    ipu_sim_program *p = sim_program(3);
    ipu_sim_tensor *tensors[4];
    for (int ipu = 0; ipu < 2; ipu++) {
        tensors[ipu] =
            ipu_sim_slice(p, ipu_sim_add_tensor(p, "flags", IPU_BOOL, 1, DIMS(9), DIMS(4), ipu, 0), 0, 6, 1);
        tensors[2 + ipu] = sim_vector(p, "count", ipu, 1, 1);
    }
    ipu_sim_begin_branch(p, 2, tensors);
    for (int i = 0; i < 6; i++) {
        if (i == 2)
            ipu_sim_otherwise(p);
        ipu_sim_compute(p, "count", increment, NULL, 1,
                        OPERANDS({.tensor = tensors[2 + i % 2], .written = true}));
    }
    ipu_sim_end(p);
    bool flags[] = {true, false};
    int32_t counts[] = {0, 1, 2};
    assert_computes(p, 4, tensors, (void *[]){flags, flags + 1, counts, counts},
                    (void *[]){flags, flags + 1, counts + 1, counts + 2});
}

TEST(data_flows_from_a_stream_through_streaming_memory_and_back) {
    ipu_sim_program *p = sim_program(2);
    ipu_sim_tensor *x = sim_vector(p, "x", 1, 5, 2), *y = sim_vector(p, "y", 1, 5, 3),
                   *index = sim_vector(p, "index", 1, 1, 1);
    ipu_sim_remote_buffer *stash = ipu_sim_add_remote_buffer(p, "stash", 3, 20);
    ipu_sim_begin_repeat(p, 3);
    ipu_sim_host_load(p, "in", x);
    ipu_sim_remote_store(p, stash, index, x);
    ipu_sim_compute(p, "next", increment, NULL, 1, OPERANDS({.tensor = index, .written = true}));
    ipu_sim_end(p);
    ipu_sim_begin_repeat(p, 2);
    ipu_sim_host_load(p, "order", index);
    ipu_sim_remote_load(p, stash, index, y);
    ipu_sim_host_store(p, "out", y);
    ipu_sim_end(p);
    const int32_t in[3][5] = {{1, 2, 3, 4, 5}, {6, 7, 8, 9, 10}, {11, 12, 13, 14, 15}}, order[] = {2, 0};
    for (size_t c = 0; c < IPU_COUNT(all_configs); c++) {
        int32_t out[3][5];
        ipu_sim_machine *machine = sim_machine(p, all_configs[c]);
        assert_ok(ipu_sim_bind_input(machine, "in", in, sizeof in));
        assert_ok(ipu_sim_bind_input(machine, "order", order, sizeof order));
        assert_ok(ipu_sim_bind_output(machine, "out", out, sizeof out));
        assert_ok(ipu_sim_run(machine, NULL, NULL));
        assert_int_equal(ipu_sim_stream_items(machine, "out"), 2);
        assert_memory_equal(out[0], in[2], sizeof out[0]);
        assert_memory_equal(out[1], in[0], sizeof out[1]);
        assert_memory_equal(ipu_sim_remote_data(machine, stash), in, sizeof in);
        assert_true(ipu_sim_cycles(machine, 1, IPU_SIM_HOST) > 0 &&
                    ipu_sim_cycles(machine, 1, IPU_SIM_REMOTE) > 0);
        assert_int_equal(ipu_sim_cycles(machine, 0, IPU_SIM_SYNC), ipu_sim_cycles(machine, 1, IPU_SIM_TOTAL));
        ipu_sim_machine_destroy(machine);
    }
    ipu_sim_program_destroy(p);
}

/* Two copies of one element within a vector: 0 to 4, and then `from` to `to`. */
static int64_t syncs_for_second_copy(int64_t from, int64_t to) {
    ipu_sim_program *p = sim_program(1);
    ipu_sim_tensor *x = sim_vector(p, "x", 0, 16, 4);
    ipu_sim_copy(p, ipu_sim_slice(p, x, 0, 0, 1), ipu_sim_slice(p, x, 0, 4, 1));
    ipu_sim_copy(p, ipu_sim_slice(p, x, 0, from, 1), ipu_sim_slice(p, x, 0, to, 1));
    ipu_sim_machine *machine = sim_machine(p, all_configs[0]);
    assert_ok(ipu_sim_run(machine, NULL, NULL));
    int64_t syncs = ipu_sim_cycles(machine, 0, IPU_SIM_SYNC) / ipu_target_built_in("mk2")->sync_cycles;
    ipu_sim_machine_destroy(machine);
    ipu_sim_program_destroy(p);
    return syncs - 1;
}

TEST(only_independent_copies_share_an_exchange) {
    assert_int_equal(syncs_for_second_copy(8, 12), 0);
    assert_int_equal(syncs_for_second_copy(0, 12), 0);
    assert_int_equal(syncs_for_second_copy(4, 12), 1);
    assert_int_equal(syncs_for_second_copy(8, 0), 1);
    assert_int_equal(syncs_for_second_copy(8, 4), 1);
}

TEST(steps_share_their_room_for_received_operands) {
    ipu_sim_program *p = sim_program(1);
    ipu_sim_tensor *x = sim_vector(p, "x", 0, 25000, 25000);
    for (int i = 0; i < 10; i++)
        ipu_sim_compute(p, "add", add_first, NULL, 1,
                        OPERANDS({.tensor = x, .written = true}, {.tensor = x, .halo = DIMS(0)}));
    ipu_sim_machine *machine = sim_machine(p, all_configs[0]);
    assert_in_range(ipu_sim_tile_bytes(machine, 0, 0), 200000, 210000);
    assert_in_range(ipu_sim_tile_bytes(machine, 0, 1), 4096, 5000);
    ipu_sim_machine_destroy(machine);
    ipu_sim_program_destroy(p);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_act_as_if_made_one_at_a_time),
        cmocka_unit_test(multicast_operands_give_a_matrix_product),
        cmocka_unit_test(a_halo_holds_the_values_from_before_the_step_even_in_place),
        cmocka_unit_test(a_multicast_is_received_afresh_each_time_its_step_runs),
        cmocka_unit_test(each_ipu_decides_a_branch_for_itself),
        cmocka_unit_test(data_flows_from_a_stream_through_streaming_memory_and_back),
        cmocka_unit_test(only_independent_copies_share_an_exchange),
        cmocka_unit_test(steps_share_their_room_for_received_operands),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
