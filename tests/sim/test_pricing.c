/* Costs on round_target(), worked out by hand. */
#include "tests/sim/harness.h"

#define GLOBAL_SYNC 600

/* 1000 bytes on each tile. */
static ipu_tensor *on_tiles(ipu_program *program, int ipu, int64_t tiles) {
    return new_tensor(program, IPU_INT32, ipu, tiles, 250);
}

static ipu_step *link_all_tiles(ipu_program *program, int from, int to) {
    return add_link(program, &program->main, on_tiles(program, from, 16), on_tiles(program, to, 16));
}

TEST(an_exchange_costs_its_busiest_tile) {
    ipu_program *p = new_program(1, 1);
    ipu_step *even = add_exchange(p, &p->main, on_tiles(p, 0, 8), on_tiles(p, 0, 8));
    ipu_step *gather = add_exchange(p, &p->main, on_tiles(p, 0, 8), new_tensor(p, IPU_INT32, 0, 1, 2000));
    ipu_step *scatter = add_exchange(p, &p->main, new_tensor(p, IPU_INT32, 0, 1, 2000), on_tiles(p, 0, 8));
    ipu_step *local = add_compute(p, &p->main, on_tiles(p, 0, 8), 77);
    finish(p);
    assert_int_equal(even->cost.sync, 100);
    assert_int_equal(even->cost.exchange, 50 + 250);
    assert_int_equal(gather->cost.exchange, 50 + 2000);
    assert_int_equal(scatter->cost.exchange, 50 + 2000);
    assert_int_equal(ipu_clock_total(&local->cost), 77);
    ipu_program_destroy(p);
}

TEST(received_operands_share_one_exchange_and_a_multicast_is_sent_once) {
    ipu_program *p = new_program(1, 1);
    ipu_step *step = add_compute(p, &p->main, on_tiles(p, 0, 16), 0);
    ipu_window to_all = {.rank = 1,
                         .axes = {{.parts = 16, .length = 250, .slot_stride = 1, .elem_stride = 1}}};
    for (int i = 0; i < 2; i++) {
        ipu_buffer *landing = on_tiles(p, 0, 16)->buffer;
        ipu_operand operand = {landing, ipu_route_window(&p->arena, on_tiles(p, 0, 1), &to_all, landing),
                               false};
        assert_true(IPU_PUSH(&p->arena, step->operands, operand));
    }
    finish(p);
    assert_int_equal(step->cost.sync, 100);
    assert_int_equal(step->cost.exchange, 50 + 2 * (250 / 2)); /* neighbours share their ports */
    ipu_program_destroy(p);
}

TEST(a_link_step_costs_its_most_loaded_link) {
    static const struct {
        int from[2], to[2];
        int64_t cycles;
    } cases[] = {
        {{0, 1}, {1, 0}, 200 + 1000},      /* between partners, and each direction is separate */
        {{0, 1}, {2, 3}, 200 + 2000},      /* the two sides of the ladder */
        {{0, 2}, {4, 4}, 200 + 30 + 4000}, /* both use the link from 2 to 4 */
        {{0, 6}, {7, 1}, 200 + 90 + 2000}, /* opposite ways along one side */
    };
    for (size_t i = 0; i < IPU_COUNT(cases); i++) {
        ipu_program *p = new_program(8, 1);
        ipu_step *step = link_all_tiles(p, cases[i].from[0], cases[i].to[0]);
        assert_ptr_equal(link_all_tiles(p, cases[i].from[1], cases[i].to[1]), step);
        finish(p);
        assert_int_equal(step->cost.sync, GLOBAL_SYNC);
        assert_int_equal(step->cost.link, cases[i].cycles);
        ipu_program_destroy(p);
    }
}

TEST(a_lone_link_copy_costs_what_the_planner_is_told) {
    for (int pair = 0; pair < 25; pair++) {
        if (pair / 5 == pair % 5)
            continue;
        ipu_program *p = new_program(5, 1);
        ipu_step *step = link_all_tiles(p, pair / 5, pair % 5);
        finish(p);
        assert_int_equal(ipu_clock_total(&step->cost),
                         ipu_link_cycles(&p->target, pair / 5, pair % 5, 16000));
        ipu_program_destroy(p);
    }
}

TEST(one_tile_cannot_fill_a_link) {
    ipu_program *p = new_program(2, 1);
    ipu_step *step = add_link(p, &p->main, on_tiles(p, 0, 1), on_tiles(p, 1, 1));
    finish(p);
    assert_int_equal(step->cost.link, 200 + 250);
    ipu_program_destroy(p);
}

TEST(a_message_takes_a_cycle_however_short) {
    ipu_program *p = new_program(1, 1);
    ipu_step *gather =
        add_exchange(p, &p->main, new_tensor(p, IPU_UINT8, 0, 16, 1), new_tensor(p, IPU_UINT8, 0, 1, 16));
    finish(p);
    assert_int_equal(gather->cost.exchange, 50 + 16);
    ipu_program_destroy(p);
}

TEST(short_messages_cannot_fill_a_link) {
    ipu_program *p = new_program(2, 1);
    p->target.link_messages_per_second = p->target.clock_hz / 10;
    ipu_step *step =
        add_link(p, &p->main, new_tensor(p, IPU_INT32, 0, 16, 1), new_tensor(p, IPU_INT32, 1, 16, 1));
    finish(p);
    assert_int_equal(step->cost.link, 200 + 16 * 10);
    ipu_program_destroy(p);
}

TEST(replicas_share_their_machines_bandwidth) {
    static const struct {
        int ipus, replicas;
        int64_t host_cycles, remote_cycles;
    } cases[] = {{1, 1, 8000, 16000},
                 {1, 4, 16000, 64000},
                 {1, 16, 16000, 64000},
                 {2, 2, 8000, 32000},
                 {4, 4, 8000, 16000}};
    for (size_t i = 0; i < IPU_COUNT(cases); i++) {
        ipu_program *p = new_program(cases[i].ipus, cases[i].replicas);
        ipu_tensor *entry = new_tensor(p, IPU_INT32, 0, 1, 1);
        ipu_step *step = add_off_chip(p, &p->main, IPU_TRANSFER_HOST_LOAD, on_tiles(p, 0, 16), NULL);
        add_off_chip(p, &p->main, IPU_TRANSFER_HOST_STORE, on_tiles(p, 0, 16),
                     NULL); /* free: the other way */
        add_off_chip(p, &p->main, IPU_TRANSFER_REMOTE_LOAD, on_tiles(p, 0, 16), entry);
        finish(p);
        assert_int_equal(step->cost.host, 5000 + cases[i].host_cycles);
        assert_int_equal(step->cost.remote, 1000 + cases[i].remote_cycles);
        ipu_program_destroy(p);
    }
}

TEST(transfers_merge_unless_they_depend_on_each_other) {
    ipu_program *p = new_program(3, 1);
    ipu_tensor *a = on_tiles(p, 0, 1), *b = on_tiles(p, 1, 1), *c = on_tiles(p, 2, 1);
    ipu_tensor *entry = new_tensor(p, IPU_INT32, 0, 1, 1);
    ipu_step *first = add_link(p, &p->main, a, b);
    ipu_step *second = add_link(p, &p->main, b, c);
    assert_ptr_not_equal(second, first);
    assert_ptr_not_equal(add_link(p, &p->main, a, b), second); /* it overwrites what that one sends */
    ipu_step *load = add_off_chip(p, &p->main, IPU_TRANSFER_HOST_LOAD, entry, NULL);
    assert_int_equal(load->transfers.count, 2); /* with the link copy before it */
    ipu_step *store = add_off_chip(p, &p->main, IPU_TRANSFER_REMOTE_STORE, a, entry);
    assert_ptr_not_equal(store, load);
    ipu_transfer reload = {.kind = IPU_TRANSFER_REMOTE_LOAD,
                           .name = "",
                           .route = ipu_route_host(&p->arena, on_tiles(p, 0, 1)),
                           .entry = entry};
    assert_ptr_not_equal(ipu_program_add_transfer(p, &p->main, reload), store);
    ipu_program_destroy(p);
}

TEST(links_and_the_host_work_at_once) {
    ipu_program *p = new_program(3, 1);
    ipu_step *step = link_all_tiles(p, 0, 1);
    add_off_chip(p, &p->main, IPU_TRANSFER_HOST_LOAD, on_tiles(p, 1, 16), NULL);
    finish(p);
    ipu_clock clocks[3];
    bool is_bound;
    assert_ok(ipu_program_estimate(p, clocks, &is_bound));
    assert_int_equal(ipu_clock_total(&step->cost), GLOBAL_SYNC + 5000 + 8000);
    assert_int_equal(clocks[0].link, 200 + 1000);
    assert_int_equal(clocks[1].host, 5000 + 8000);
    for (int ipu = 0; ipu < 3; ipu++)
        assert_int_equal(ipu_clock_total(&clocks[ipu]), ipu_clock_total(&step->cost));
    ipu_program_destroy(p);
}

TEST(code_is_counted_once_however_often_it_runs) {
    ipu_program *p = new_program(2, 1);
    ipu_step *call = add_control(p, &p->main, IPU_STEP_CALL, 0);
    add_control(p, &p->main, IPU_STEP_CALL, 0)->body = call->body;
    add_compute(p, call->body, on_tiles(p, 0, 2), 1);
    add_compute(p, call->body, on_tiles(p, 0, 1), 1);
    add_exchange(p, call->body, on_tiles(p, 0, 1), on_tiles(p, 0, 1));
    finish(p);
    assert_int_equal(p->code_bytes[0], 4096 + 5 * 16 + 512 + 2 * 12 + 2 * 4);
    assert_int_equal(p->code_bytes[1], 4096 + 5 * 16 + 512 + 12);
    assert_int_equal(p->code_bytes[2], 4096 + 5 * 16);
    assert_int_equal(p->code_bytes[16], 4096); /* the other IPU has no part in the calls */
    ipu_program_destroy(p);
}

TEST(streams_count_their_items) {
    ipu_program *p = new_program(1, 1);
    ipu_step *outer = add_control(p, &p->main, IPU_STEP_REPEAT, 1000000000);
    ipu_step *inner = add_control(p, outer->body, IPU_STEP_REPEAT, 3);
    add_off_chip(p, inner->body, IPU_TRANSFER_HOST_LOAD, on_tiles(p, 0, 1), NULL);
    add_off_chip(p, outer->body, IPU_TRANSFER_HOST_STORE, on_tiles(p, 0, 1), NULL);
    finish(p);
    assert_int_equal(p->streams.items[0].items, 3000000000);
    assert_int_equal(p->streams.items[1].items, 1000000000);
    ipu_program_destroy(p);
}

TEST(remote_buffers_must_fit_in_their_machine) {
    for (int replicas = 2; replicas <= 3; replicas++) {
        ipu_program *p = new_program(1, replicas);
        p->target.machine_remote_bytes = 8000;
        add_off_chip(p, &p->main, IPU_TRANSFER_REMOTE_LOAD, on_tiles(p, 0, 1),
                     new_tensor(p, IPU_INT32, 0, 1, 1));
        if (replicas == 2)
            assert_ok(ipu_program_finish(p));
        else
            assert_fails(ipu_program_finish(p), IPU_DOES_NOT_FIT, "12000 bytes");
        ipu_program_destroy(p);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_exchange_costs_its_busiest_tile),
        cmocka_unit_test(received_operands_share_one_exchange_and_a_multicast_is_sent_once),
        cmocka_unit_test(a_link_step_costs_its_most_loaded_link),
        cmocka_unit_test(a_lone_link_copy_costs_what_the_planner_is_told),
        cmocka_unit_test(one_tile_cannot_fill_a_link),
        cmocka_unit_test(a_message_takes_a_cycle_however_short),
        cmocka_unit_test(short_messages_cannot_fill_a_link),
        cmocka_unit_test(replicas_share_their_machines_bandwidth),
        cmocka_unit_test(transfers_merge_unless_they_depend_on_each_other),
        cmocka_unit_test(links_and_the_host_work_at_once),
        cmocka_unit_test(code_is_counted_once_however_often_it_runs),
        cmocka_unit_test(streams_count_their_items),
        cmocka_unit_test(remote_buffers_must_fit_in_their_machine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
