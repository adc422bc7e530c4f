/* The worker pool, under more threads than it has seats. */
#include "sim/pool.h"
#include "tests/support/check.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

enum {
    SEATS = 3,
    CALLERS = 5,
    ROUNDS = 200,
    MAX_ITEMS = 300
};

typedef struct caller {
    ipu_pool *pool;
    atomic_int *seat_users;
    uint64_t seed;
    int visits[MAX_ITEMS];
    atomic_int faults;
} caller;

static void visit(void *context, int seat, int64_t begin, int64_t end) {
    caller *c = context;
    c->faults += seat >= SEATS || c->seat_users[seat]++ != 0;
    for (int64_t i = begin; i < end; i++)
        c->visits[i]++;
    c->seat_users[seat]--;
}

static void *call_repeatedly(void *argument) {
    caller *c = argument;
    for (int round = 0; round < ROUNDS; round++) {
        int64_t count = random_int(&c->seed, 0, MAX_ITEMS);
        int seat = ipu_pool_take_seat(c->pool);
        ipu_pool_run(c->pool, seat, visit, c, count, round % 3 ? 1e6 : 0);
        ipu_pool_leave_seat(c->pool, seat);
        for (int64_t i = 0; i < MAX_ITEMS; i++) {
            c->faults += c->visits[i] != (i < count);
            c->visits[i] = 0;
        }
    }
    return NULL;
}

TEST(each_item_is_done_once_and_no_seat_is_shared) {
    ipu_pool *pool;
    assert_ok(ipu_pool_make(SEATS, &pool));
    for (int count = 1; count <= CALLERS; count++) {
        atomic_int seat_users[SEATS] = {0};
        caller callers[CALLERS];
        pthread_t threads[CALLERS];
        for (int i = 0; i < count; i++) {
            callers[i] = (caller){.pool = pool, .seat_users = seat_users, .seed = (uint64_t)i};
            assert_int_equal(pthread_create(&threads[i], NULL, call_repeatedly, &callers[i]), 0);
        }
        for (int i = 0; i < count; i++)
            pthread_join(threads[i], NULL);
        ipu_pool_dismiss(pool);
        for (int i = 0; i < count; i++)
            assert_int_equal(callers[i].faults, 0);
    }
    ipu_pool_destroy(pool);
}

/* Ends only when all the seats are working at once. */
static void wait_for_the_others(void *context, int seat, int64_t begin, int64_t end) {
    (void)begin;
    (void)end;
    atomic_int *seats_seen = context;
    for (*seats_seen |= 1 << seat; *seats_seen != (1 << SEATS) - 1;)
        sched_yield();
}

TEST(workers_fill_the_spare_seats_in_every_run) {
    ipu_pool *pool;
    assert_ok(ipu_pool_make(SEATS, &pool));
    for (int run = 0; run < 3; run++) {
        atomic_int seats_seen = 0;
        int seat = ipu_pool_take_seat(pool);
        ipu_pool_run(pool, seat, wait_for_the_others, &seats_seen, SEATS, 1e6);
        ipu_pool_leave_seat(pool, seat);
        ipu_pool_dismiss(pool);
        assert_int_equal(seats_seen, (1 << SEATS) - 1);
    }
    ipu_pool_destroy(pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_item_is_done_once_and_no_seat_is_shared),
        cmocka_unit_test(workers_fill_the_spare_seats_in_every_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
