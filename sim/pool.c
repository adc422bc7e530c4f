#include "sim/pool.h"

#include "base/arithmetic.h"
#include "base/monotonic.h"
#include "sim/cores.h"
#include "sim/job.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    MAX_SEATS = 1024,
    SHARE_NS = 8000,   /* shorter work is not worth handing to a worker that is awake */
    WAKE_NS = 100000,  /* work done without help that is worth waking or starting workers for */
    LINGER_NS = 200000 /* how long a worker waits for the next step before it sleeps */
};

typedef enum seat_holder {
    HELD_BY_NOBODY,
    HELD_BY_IPU,
    HELD_BY_WORKER
} seat_holder;

typedef struct pool_seat {
    ipu_job job;
    _Alignas(IPU_LINE_BYTES) double unhelped_ns;
    ipu_pool *pool;
    seat_holder holder;
    bool has_thread; /* a seat's worker is the only one that sits in it */
    pthread_t thread;
    pthread_cond_t called;
} pool_seat;

/* An IPU's thread that is waiting for a seat. */
typedef struct waiter {
    struct waiter *next;
    pthread_t thread;
    pthread_cond_t seated;
    int seat; /* negative until it is given one */
} waiter;

struct ipu_pool {
    int seat_count;
    pool_seat *seats;
    ipu_job_range *ranges;
    ipu_cores *cores; /* NULL unless workers are bound */
    pthread_mutex_t lock;
    waiter *first_waiter, **queue_end;
    /* These change only under the lock, and are read without it. */
    atomic_int free_seats, waiting_ipus;
    atomic_bool is_closed; /* to workers: they are being dismissed, or no more threads can be had */
};

static bool workers_are_welcome(ipu_pool *pool) {
    return !atomic_load_explicit(&pool->waiting_ipus, memory_order_relaxed) &&
           !atomic_load_explicit(&pool->is_closed, memory_order_relaxed);
}

/* Under the lock. A waiter is steered to the core that is coming free: while both are still busy, the system
 * would as soon queue it behind another IPU. */
static void set_holder(ipu_pool *pool, pool_seat *seat, seat_holder holder) {
    waiter *next = holder == HELD_BY_NOBODY ? pool->first_waiter : NULL;
    if (!next) {
        seat->holder = holder;
        pool->free_seats += holder == HELD_BY_NOBODY ? 1 : -1;
        return;
    }
    seat->holder = HELD_BY_IPU;
    pool->first_waiter = next->next;
    if (--pool->waiting_ipus == 0)
        pool->queue_end = &pool->first_waiter;
    next->seat = (int)(seat - pool->seats);
    ipu_cores_bind(pool->cores, next->thread, next->seat);
    pthread_cond_signal(&next->seated);
}

static bool help_once(ipu_pool *pool, int seat) {
    for (int i = 1; i < pool->seat_count; i++) {
        ipu_job *job = &pool->seats[(seat + i) % pool->seat_count].job;
        if (!ipu_job_join(job))
            continue;
        ipu_job_cursor cursor = {.seat = seat};
        while (workers_are_welcome(pool) && ipu_job_advance(job, &cursor)) {
        }
        ipu_job_leave(job);
        return true;
    }
    return false;
}

static void help_until_idle(ipu_pool *pool, int seat) {
    int64_t idle_since_ns = 0;
    for (int round = 0; workers_are_welcome(pool);) {
        if (help_once(pool, seat)) {
            round = 0;
            continue;
        }
        if (round == 0)
            idle_since_ns = ipu_now_ns();
        else if (ipu_now_ns() - idle_since_ns > LINGER_NS)
            return;
        ipu_relax(round++);
    }
}

static void *worker_main(void *argument) {
    pool_seat *seat = argument;
    ipu_pool *pool = seat->pool;
    int index = (int)(seat - pool->seats);
    ipu_cores_bind(pool->cores, pthread_self(), index);
    pthread_mutex_lock(&pool->lock);
    while (seat->holder == HELD_BY_WORKER || !pool->is_closed) {
        if (seat->holder != HELD_BY_WORKER) {
            pthread_cond_wait(&seat->called, &pool->lock);
            continue;
        }
        pthread_mutex_unlock(&pool->lock);
        help_until_idle(pool, index);
        pthread_mutex_lock(&pool->lock);
        set_holder(pool, seat, HELD_BY_NOBODY);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void call_workers(ipu_pool *pool, int64_t wanted) {
    pthread_mutex_lock(&pool->lock);
    for (int i = 0; i < pool->seat_count && wanted > 0 && workers_are_welcome(pool); i++) {
        pool_seat *seat = &pool->seats[i];
        if (seat->holder != HELD_BY_NOBODY)
            continue;
        if (!seat->has_thread)
            seat->has_thread = pthread_create(&seat->thread, NULL, worker_main, seat) == 0;
        if (!seat->has_thread) {
            pool->is_closed = true; /* the IPUs' own threads will do the work */
            break;
        }
        set_holder(pool, seat, HELD_BY_WORKER);
        pthread_cond_signal(&seat->called);
        wanted--;
    }
    pthread_mutex_unlock(&pool->lock);
}

static void share(ipu_pool *pool, int seat, ipu_task task, void *context, int64_t begin, int64_t end,
                  double guess_ns) {
    pool_seat *own = &pool->seats[seat];
    ipu_job_open(&own->job, task, context, begin, end, pool->seat_count);
    ipu_job_cursor cursor = {.seat = seat};
    own->unhelped_ns += guess_ns;
    bool may_call = own->unhelped_ns >= WAKE_NS;
    do { /* another IPU may leave its seat at any time */
        if (may_call && atomic_load_explicit(&pool->free_seats, memory_order_relaxed) > 0 &&
            workers_are_welcome(pool)) {
            call_workers(pool, end - begin - 1);
            own->unhelped_ns = 0;
            may_call = false;
        }
    } while (ipu_job_advance(&own->job, &cursor));
    ipu_job_close(&own->job);
}

void ipu_pool_run(ipu_pool *pool, int seat, ipu_task task, void *context, int64_t count, double guess_ns) {
    if (pool->seat_count == 1 || count < 2) {
        task(context, seat, 0, count);
        return;
    }
    int64_t done = 0;
    /* Work that looks small starts here. It is timed as it goes, in case the guess was far too low. */
    for (int64_t start_ns = guess_ns < SHARE_NS ? ipu_now_ns() : 0; guess_ns < SHARE_NS && done < count;) {
        int64_t end = ipu_min64(4 * done + 1, count);
        task(context, seat, done, end);
        done = end;
        int64_t spent_ns = done < count ? ipu_now_ns() - start_ns : 0;
        if (spent_ns > WAKE_NS)
            guess_ns = (double)spent_ns;
    }
    if (done < count)
        share(pool, seat, task, context, done, count, guess_ns);
}

/* Releases the lock. */
static int wait_for_seat(ipu_pool *pool) {
    waiter self = {.thread = pthread_self(), .seated = PTHREAD_COND_INITIALIZER, .seat = -1};
    *pool->queue_end = &self;
    pool->queue_end = &self.next;
    pool->waiting_ipus++;
    while (self.seat < 0)
        pthread_cond_wait(&self.seated, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_destroy(&self.seated);
    ipu_cores_unbind(pool->cores);
    return self.seat; // NOLINT(clang-analyzer-core.StackAddressEscape): its giver took it off the queue
}

int ipu_pool_take_seat(ipu_pool *pool) {
    /* An IPU's thread is not bound. Taking the seat of the core that it is on keeps workers off that core. */
    int seat = ipu_cores_current(pool->cores);
    pthread_mutex_lock(&pool->lock);
    if (!pool->free_seats)
        return wait_for_seat(pool);
    if (seat < 0 || pool->seats[seat].holder != HELD_BY_NOBODY)
        for (seat = 0; pool->seats[seat].holder != HELD_BY_NOBODY;)
            seat++;
    set_holder(pool, &pool->seats[seat], HELD_BY_IPU);
    pthread_mutex_unlock(&pool->lock);
    return seat;
}

void ipu_pool_leave_seat(ipu_pool *pool, int seat) {
    pthread_mutex_lock(&pool->lock);
    set_holder(pool, &pool->seats[seat], HELD_BY_NOBODY);
    pthread_mutex_unlock(&pool->lock);
}

void ipu_pool_dismiss(ipu_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->is_closed = true;
    for (int i = 0; i < pool->seat_count; i++)
        pthread_cond_signal(&pool->seats[i].called);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->seat_count; i++) {
        if (pool->seats[i].has_thread)
            pthread_join(pool->seats[i].thread, NULL);
        pool->seats[i].has_thread = false;
        pool->seats[i].unhelped_ns = 0;
    }
    pool->is_closed = false;
}

/* Returns the number of seats. Workers are bound only if they cover the cores exactly: otherwise several
 * processes would crowd onto the first few. */
static int place_seats(ipu_pool *pool, int seats) {
    if (seats == 1)
        return 1;
    ipu_cores *cores = ipu_cores_find();
    int core_count = ipu_cores_count(cores);
    seats = (int)ipu_min64(seats ? seats : core_count, MAX_SEATS);
    if (seats == core_count && seats > 1)
        pool->cores = cores;
    else
        ipu_cores_destroy(cores);
    return seats;
}

ipu_status *ipu_pool_make(int seats, ipu_pool **out_pool) {
    *out_pool = NULL;
    if (seats < 0)
        return ipu_error(IPU_INVALID, "the number of threads is %d; it must be 0, for all cores, or more",
                         seats);
    ipu_pool *pool = malloc(sizeof *pool);
    if (!pool)
        return ipu_no_memory();
    *pool = (ipu_pool){.lock = PTHREAD_MUTEX_INITIALIZER, .queue_end = &pool->first_waiter};
    size_t count = (size_t)place_seats(pool, seats);
    pool->seats = aligned_alloc(IPU_LINE_BYTES, count * sizeof *pool->seats);
    pool->ranges = aligned_alloc(IPU_LINE_BYTES, count * count * sizeof *pool->ranges);
    if (!pool->seats || !pool->ranges) {
        ipu_pool_destroy(pool);
        return ipu_no_memory();
    }
    for (size_t i = 0; i < count; i++)
        pool->seats[i] = (pool_seat){
            .job.ranges = pool->ranges + i * count, .pool = pool, .called = PTHREAD_COND_INITIALIZER};
    pool->free_seats = pool->seat_count = (int)count;
    *out_pool = pool;
    return NULL;
}

void ipu_pool_destroy(ipu_pool *pool) {
    if (!pool)
        return;
    for (int i = 0; i < pool->seat_count; i++)
        pthread_cond_destroy(&pool->seats[i].called);
    pthread_mutex_destroy(&pool->lock);
    ipu_cores_destroy(pool->cores);
    free(pool->ranges);
    free(pool->seats);
    free(pool);
}

int ipu_pool_seats(const ipu_pool *pool) {
    return pool->seat_count;
}
