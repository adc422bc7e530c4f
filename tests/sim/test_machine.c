/* What only the internal interface reaches: replicas, poison, and programs that are wrongly compiled. */
#include "tests/sim/harness.h"

static const ipu_machine_config fused = {.threads = 2};
static const ipu_machine_config strict = {.threads = 2, .strict = true};

static ipu_status *add_replica_hundreds(const ipu_vertex *vertex) {
    *(int32_t *)(void *)vertex->data[0] += 100 * vertex->replica;
    return NULL;
}

TEST(replicas_interleave_their_streams_and_keep_their_own_memory) {
    ipu_program *p = new_program(2, 3);
    ipu_tensor *first = new_tensor(p, IPU_INT32, 0, 1, 1), *second = new_tensor(p, IPU_INT32, 1, 1, 1);
    ipu_sequence *body = add_control(p, &p->main, IPU_STEP_REPEAT, 2)->body;
    add_off_chip(p, body, IPU_TRANSFER_HOST_LOAD, first, NULL);
    add_compute(p, body, first, 1)->kernel.run = add_replica_hundreds;
    add_link(p, body, first, second);
    add_off_chip(p, body, IPU_TRANSFER_HOST_STORE, second, NULL);
    add_off_chip(p, body, IPU_TRANSFER_REMOTE_STORE, second, new_tensor(p, IPU_INT32, 1, 1, 1));
    finish(p);
    for (size_t i = 0; i < IPU_COUNT(all_configs); i++) {
        ipu_machine *machine = new_machine(p, all_configs[i]);
        int32_t input[] = {1, 2, 3, 4, 5, 6};
        int32_t output[6] = {0};
        ipu_machine_bind_stream(machine, 0, input, 5);
        ipu_machine_bind_stream(machine, 1, output, 6);
        assert_fails(ipu_machine_execute(machine, NULL, NULL), IPU_INVALID, "replica 2: ");
        ipu_machine_bind_stream(machine, 0, input, 6);
        assert_ok(ipu_machine_execute(machine, NULL, NULL));
        assert_memory_equal(output, ((int32_t[]){1, 102, 203, 4, 105, 206}), sizeof output);
        assert_int_equal(ipu_machine_stream_items(machine, 1), 2);
        for (int replica = 0; replica < 3; replica++)
            assert_memory_equal(ipu_machine_remote_memory(machine, replica, 0), &output[3 + replica], 4);
        ipu_machine_bind_stream(machine, 0, input, 1);
        assert_ok(ipu_machine_execute(machine, NULL, NULL));
        assert_memory_equal(output, ((int32_t[]){1, 101, 201, 1, 101, 201}), sizeof output);
        ipu_machine_destroy(machine);
    }
    ipu_program_destroy(p);
}

static ipu_status *copy_pair(const ipu_vertex *vertex) {
    memcpy(vertex->data[0], vertex->data[1], 2 * sizeof(int32_t));
    return NULL;
}

/* source -> moved, by an exchange step; moved -> landing, as a received operand; landing -> result. */
typedef struct relay {
    ipu_program *program;
    ipu_tensor *source, *moved, *landing, *result;
    ipu_step *exchange, *compute;
} relay;

static const int32_t numbers[8] = {1, 2, 3, 4, 5, 6, 7, 8};

static relay make_relay(void) {
    ipu_program *p = new_program(1, 1);
    relay r = {.program = p,
               .source = new_tensor(p, IPU_INT32, 0, 1, 8),
               .moved = new_tensor(p, IPU_INT32, 0, 2, 4),
               .landing = new_tensor(p, IPU_INT32, 0, 4, 2),
               .result = new_tensor(p, IPU_INT32, 0, 4, 2)};
    r.exchange = add_exchange(p, &p->main, r.source, r.moved);
    r.compute = add_compute(p, &p->main, r.result, 1);
    r.compute->kernel.run = copy_pair;
    ipu_operand received = {r.landing->buffer, ipu_route_copy(&p->arena, r.moved, r.landing), false};
    assert_true(IPU_PUSH(&p->arena, r.compute->operands, received));
    finish(p);
    return r;
}

static bool ends_up_holding(const relay *r, ipu_machine_config config, const ipu_tensor *tensor,
                            const int32_t *expected) {
    ipu_machine *machine = new_machine(r->program, config);
    int32_t values[8];
    ipu_machine_upload(machine, 0, ipu_route_host(&r->program->arena, r->source), numbers);
    assert_ok(ipu_machine_execute(machine, NULL, NULL));
    ipu_machine_download(machine, 0, ipu_route_host(&r->program->arena, tensor), values);
    ipu_machine_destroy(machine);
    return memcmp(values, expected, sizeof values) == 0;
}

TEST(dropping_one_exchange_corrupts_the_result) {
    for (int dropped = 0; dropped <= 2; dropped++) {
        relay r = make_relay();
        if (dropped == 1)
            r.exchange->routes.count = 0;
        if (dropped == 2)
            r.compute->operands.items[1].route = NULL;
        for (size_t i = 0; i < IPU_COUNT(all_configs); i++)
            assert_int_equal(ends_up_holding(&r, all_configs[i], r.result, numbers), dropped == 0);
        ipu_program_destroy(r.program);
    }
}

TEST(only_strict_mode_and_written_operands_land_on_the_tile) {
    relay r = make_relay();
    assert_false(ends_up_holding(&r, fused, r.landing, numbers));
    assert_true(ends_up_holding(&r, strict, r.landing, numbers));
    r.compute->operands.items[1].written = true;
    assert_true(ends_up_holding(&r, fused, r.landing, numbers));
    ipu_program_destroy(r.program);
}

TEST(strict_mode_poisons_memory_that_is_not_live) {
    static const int32_t poison[8] = {-1, -1, -1, -1, -1, -1, -1, -1};
    relay r = make_relay();
    assert_true(IPU_PUSH(&r.program->arena, r.exchange->retired, r.moved->buffer)); /* too early */
    assert_true(ends_up_holding(&r, fused, r.result, numbers));
    assert_true(ends_up_holding(&r, strict, r.result, poison));
    r.exchange->retired.count = r.exchange->routes.count = 0;
    assert_true(ends_up_holding(&r, strict, r.result, (int32_t[8]){0}));
    r.moved->buffer->always_live = false;
    assert_true(ends_up_holding(&r, strict, r.result, poison));
    ipu_program_destroy(r.program);
}

TEST(strict_mode_checks_routes_and_slots_when_it_loads) {
    relay r = make_relay();
    ipu_machine *machine;
    r.source->buffer->slot_bytes -= IPU_WORD_BYTES;
    assert_fails(ipu_machine_make(r.program, strict, &machine), IPU_INTERNAL, "outside its source");
    r.source->buffer->slot_bytes += IPU_WORD_BYTES;
    r.result->buffer->offset_words[3]++;
    assert_fails(ipu_machine_make(r.program, strict, &machine), IPU_INTERNAL, "outside the arena of tile 3");
    assert_null(machine);
    ipu_program_destroy(r.program);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replicas_interleave_their_streams_and_keep_their_own_memory),
        cmocka_unit_test(dropping_one_exchange_corrupts_the_result),
        cmocka_unit_test(only_strict_mode_and_written_operands_land_on_the_tile),
        cmocka_unit_test(strict_mode_poisons_memory_that_is_not_live),
        cmocka_unit_test(strict_mode_checks_routes_and_slots_when_it_loads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
