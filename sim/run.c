/* One run: a thread for each IPU walks the program, while the caller's thread waits and reports progress. */
#include "sim/barrier.h"
#include "sim/clock.h"
#include "sim/machine_state.h"

#include <math.h>
#include <string.h>
#include <time.h>

enum {
    NO_SEAT = -1,
    MONITOR_PERIOD_NS = 100000000
};

typedef struct run run;

typedef struct ipu_thread {
    run *run;
    ipu_actor actor;
    int ipu;
    pthread_t id;
    ipu_clock *clock;
    _Atomic int64_t cycles_done; /* the clock's total, for the monitor */
    ipu_status *failure;
} ipu_thread;

struct run {
    ipu_machine *machine;
    ipu_thread *threads;
    ipu_barrier *barriers; /* for each replica */
    pthread_mutex_t lock;
    pthread_cond_t thread_ended;
    int started, ended;
};

static bool walk(ipu_thread *thread, const ipu_sequence *sequence);

static void stop(run *r) {
    r->machine->is_stopping = true;
    for (int replica = 0; replica < r->machine->program->replicas; replica++)
        ipu_barrier_break(&r->barriers[replica]);
}

/* True if the thread should go on. It takes over `status`. */
static bool proceed(ipu_thread *thread, ipu_status *status) {
    if (status) {
        thread->failure = status;
        stop(thread->run);
    }
    return !ipu_machine_is_stopping(thread->actor.machine);
}

/* A thread sits only once it has work, so an IPU that merely passes barriers delays nobody. */
static const ipu_actor *seated(ipu_thread *thread) {
    if (thread->actor.seat == NO_SEAT)
        thread->actor.seat = ipu_pool_take_seat(thread->actor.machine->pool);
    return &thread->actor;
}

static void leave_seat(ipu_thread *thread) {
    if (thread->actor.seat != NO_SEAT)
        ipu_pool_leave_seat(thread->actor.machine->pool, thread->actor.seat);
    thread->actor.seat = NO_SEAT;
}

static ipu_status *run_own_step(ipu_thread *thread, const ipu_step *step) {
    for (size_t i = 0; i < step->routes.count; i++)
        ipu_run_exchange(seated(thread), step->routes.items[i]);
    if (step->kind == IPU_STEP_COMPUTE)
        IPU_TRY(ipu_run_compute(seated(thread), step));
    return ipu_clock_add(thread->clock, &step->cost, 1) ? NULL : ipu_clock_overflow_error();
}

/* The last IPU to arrive makes the copies and moves the clocks for the whole replica. */
static bool meet(ipu_thread *thread, const ipu_step *step) {
    ipu_barrier *barrier = &thread->run->barriers[thread->actor.replica];
    ipu_arrival arrival = ipu_barrier_arrive(barrier, thread->ipu, step);
    if (arrival == IPU_ARRIVED_STUCK)
        return proceed(thread, ipu_barrier_deadlock_error(barrier));
    if (!step)
        return true;
    if (arrival == IPU_ARRIVED_EARLY) {
        leave_seat(thread);
        return ipu_barrier_wait(barrier, thread->ipu);
    }
    ipu_clock *clocks = thread->clock - thread->ipu;
    ipu_clocks_meet(clocks, barrier->members);
    if (!ipu_clocks_transfer(clocks, barrier->members, step))
        return proceed(thread, ipu_clock_overflow_error());
    if (!proceed(thread, ipu_run_transfers(seated(thread), step)))
        return false;
    ipu_barrier_open(barrier);
    return true;
}

static bool repeat(ipu_thread *thread, const ipu_step *step) {
    for (int64_t pass = 0; pass < step->count && step->body && step->body->steps.count; pass++)
        if (!walk(thread, step->body) || !proceed(thread, NULL))
            return false;
    return true;
}

static bool branch(ipu_thread *thread, const ipu_step *step) {
    const ipu_tensor *predicate = step->predicates[thread->ipu];
    if (!predicate)
        return true;
    bool is_taken = *ipu_machine_scalar(thread->actor.machine, thread->actor.replica, predicate) != 0;
    return walk(thread, is_taken ? step->body : step->otherwise);
}

static bool run_step(ipu_thread *thread, const ipu_step *step) {
    switch (step->kind) {
    case IPU_STEP_COMPUTE:
    case IPU_STEP_EXCHANGE:
        return step->ipu != thread->ipu || proceed(thread, run_own_step(thread, step));
    case IPU_STEP_TRANSFER:
        return meet(thread, step);
    case IPU_STEP_REPEAT:
        return repeat(thread, step);
    case IPU_STEP_BRANCH:
        return branch(thread, step);
    case IPU_STEP_CALL:
        return walk(thread, step->body) && proceed(thread, NULL);
    }
    return true;
}

static void poison_retired(const ipu_thread *thread, const ipu_step *step) {
    for (size_t i = 0; i < step->retired.count; i++)
        if (step->retired.items[i]->ipu == thread->ipu)
            ipu_machine_fill(thread->actor.machine, thread->actor.replica, step->retired.items[i],
                             IPU_POISON);
}

/* False once the run is stopping. */
static bool walk(ipu_thread *thread, const ipu_sequence *sequence) {
    for (size_t i = 0; sequence && i < sequence->steps.count; i++) {
        if (!run_step(thread, sequence->steps.items[i]))
            return false;
        if (thread->actor.machine->strict)
            poison_retired(thread, sequence->steps.items[i]);
        atomic_store_explicit(&thread->cycles_done, ipu_clock_total(thread->clock), memory_order_relaxed);
    }
    return true;
}

static void *ipu_main(void *argument) {
    ipu_thread *thread = argument;
    run *r = thread->run;
    if (walk(thread, &r->machine->program->main))
        meet(thread, NULL);
    leave_seat(thread);
    pthread_mutex_lock(&r->lock);
    r->ended++;
    pthread_cond_signal(&r->thread_ended);
    pthread_mutex_unlock(&r->lock);
    return NULL;
}

static ipu_status *start_threads(run *r) {
    const ipu_program *program = r->machine->program;
    for (int i = 0; i < program->ipus * program->replicas; i++) {
        ipu_thread *thread = &r->threads[i];
        *thread = (ipu_thread){.run = r,
                               .actor = {r->machine, i / program->ipus, NO_SEAT},
                               .ipu = i % program->ipus,
                               .clock = &r->machine->clocks[i]};
        if (pthread_create(&thread->id, NULL, ipu_main, thread) != 0)
            return ipu_error(IPU_HOST_MEMORY, "this computer could start threads for only %d of %d IPUs", i,
                             program->ipus * program->replicas);
        r->started++;
    }
    return NULL;
}

/* True if the threads ended before it was time to call the monitor. */
static bool wait_one_period(run *r) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_nsec += MONITOR_PERIOD_NS;
    deadline.tv_sec += deadline.tv_nsec / 1000000000;
    deadline.tv_nsec %= 1000000000;
    pthread_mutex_lock(&r->lock);
    while (r->ended < r->started && pthread_cond_timedwait(&r->thread_ended, &r->lock, &deadline) == 0) {
    }
    bool has_ended = r->ended == r->started;
    pthread_mutex_unlock(&r->lock);
    return has_ended;
}

/* The sum of all the clocks at the end of the run. */
static ipu_status *expect_cycles(const ipu_program *program, ipu_arena *scratch, double *out_cycles) {
    ipu_clock *clocks = IPU_NEW(scratch, ipu_clock, program->ipus);
    bool is_bound;
    IPU_TRY(clocks ? ipu_program_estimate(program, clocks, &is_bound) : ipu_no_memory());
    *out_cycles = 1;
    for (int ipu = 0; ipu < program->ipus; ipu++)
        *out_cycles += (double)ipu_clock_total(&clocks[ipu]) * program->replicas;
    return NULL;
}

static ipu_status *watch(run *r, ipu_arena *scratch, ipu_machine_monitor monitor, void *context) {
    double expected_cycles = 0;
    while (!wait_one_period(r)) {
        if (expected_cycles == 0)
            IPU_TRY(expect_cycles(r->machine->program, scratch, &expected_cycles));
        double cycles = 0;
        for (int i = 0; i < r->started; i++)
            cycles += (double)atomic_load_explicit(&r->threads[i].cycles_done, memory_order_relaxed);
        if (!monitor(context, fmin(cycles / expected_cycles, 1)))
            return ipu_error(IPU_CANCELLED, "the run was cancelled");
    }
    return NULL;
}

/* Returns `status`, or else the failure of the lowest IPU that had one. */
static ipu_status *join_threads(run *r, ipu_status *status) {
    for (int i = 0; i < r->started; i++) {
        ipu_thread *thread = &r->threads[i];
        pthread_join(thread->id, NULL);
        if (status)
            ipu_status_free(thread->failure);
        else if (r->machine->program->replicas > 1)
            status = ipu_annotate(thread->failure, "replica %d", thread->actor.replica);
        else
            status = thread->failure;
    }
    return status;
}

static ipu_status *execute(run *r, ipu_arena *scratch, ipu_machine_monitor monitor, void *context) {
    ipu_machine *machine = r->machine;
    const ipu_program *program = machine->program;
    size_t count = (size_t)program->ipus * (size_t)program->replicas;
    r->threads = IPU_NEW(scratch, ipu_thread, count);
    r->barriers = IPU_NEW(scratch, ipu_barrier, program->replicas);
    const ipu_step **waits_at = IPU_NEW(scratch, const ipu_step *, count);
    if (scratch->failed)
        return ipu_no_memory();
    machine->is_stopping = false;
    memset(machine->clocks, 0, count * sizeof *machine->clocks);
    for (int replica = 0; replica < program->replicas; replica++) {
        ipu_barrier_init(&r->barriers[replica], program->ipus, waits_at + (ptrdiff_t)replica * program->ipus);
        memset(machine->replicas[replica].stream_cursors, 0, program->streams.count * sizeof(int64_t));
    }
    ipu_status *status = start_threads(r);
    if (!status && monitor)
        status = watch(r, scratch, monitor, context);
    if (status)
        stop(r);
    status = join_threads(r, status);
    ipu_pool_dismiss(machine->pool);
    for (int replica = 0; replica < program->replicas; replica++)
        ipu_barrier_release(&r->barriers[replica]);
    return status;
}

ipu_status *ipu_machine_execute(ipu_machine *machine, ipu_machine_monitor monitor, void *context) {
    run r = {.machine = machine, .lock = PTHREAD_MUTEX_INITIALIZER, .thread_ended = PTHREAD_COND_INITIALIZER};
    ipu_arena scratch = {0};
    ipu_status *status = execute(&r, &scratch, monitor, context);
    ipu_arena_release(&scratch);
    pthread_cond_destroy(&r.thread_ended);
    pthread_mutex_destroy(&r.lock);
    return status;
}
