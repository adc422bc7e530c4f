/* One run: a thread for each IPU, while the caller's thread makes callbacks and reports progress. */
#include "sim/run.h"

#include <math.h>
#include <string.h>

enum {
    MONITOR_PERIOD_NS = 100000000
};

void ipu_execution_stop(ipu_execution *execution) {
    execution->machine->is_stopping = true;
    ipu_barrier_break(&execution->barrier);
}

static ipu_status *start_threads(ipu_execution *r) {
    const ipu_program *program = r->machine->program;
    const ipu_share share = r->machine->share;
    for (int i = 0; i < program->ipus * share.count; i++) {
        ipu_thread *thread = &r->threads[i];
        *thread = (ipu_thread){.execution = r,
                               .actor = {r->machine, share.first + i / program->ipus, IPU_NO_SEAT},
                               .ipu = i % program->ipus,
                               .clock = &r->machine->clocks[share.first * program->ipus + i]};
        if (pthread_create(&thread->id, NULL, ipu_thread_main, thread) != 0)
            return ipu_error(IPU_HOST_MEMORY, "this computer could start threads for only %d of %d IPUs", i,
                             program->ipus * share.count);
        r->started++;
    }
    return NULL;
}

static struct timespec one_period_from_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    time.tv_nsec += MONITOR_PERIOD_NS;
    time.tv_sec += time.tv_nsec / 1000000000;
    time.tv_nsec %= 1000000000;
    return time;
}

static bool has_passed(const struct timespec *time) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec != time->tv_sec ? now.tv_sec > time->tv_sec : now.tv_nsec >= time->tv_nsec;
}

/* The sum of all the clocks at the end of the run. */
static ipu_status *expect_cycles(const ipu_machine *machine, ipu_arena *scratch, double *out_cycles) {
    const ipu_program *program = machine->program;
    ipu_clock *clocks = IPU_NEW(scratch, ipu_clock, program->ipus);
    bool is_bound;
    IPU_TRY(clocks ? ipu_program_estimate(program, clocks, &is_bound) : ipu_no_memory());
    *out_cycles = 1;
    for (int ipu = 0; ipu < program->ipus; ipu++)
        *out_cycles += (double)ipu_clock_total(&clocks[ipu]) * machine->share.count;
    return NULL;
}

typedef struct progress {
    ipu_machine_monitor monitor;
    void *context;
    double expected_cycles; /* 0 until it is needed */
} progress;

static ipu_status *report(const ipu_execution *r, ipu_arena *scratch, progress *p) {
    if (!p->monitor)
        return NULL;
    if (p->expected_cycles == 0)
        IPU_TRY(expect_cycles(r->machine, scratch, &p->expected_cycles));
    double cycles = 0;
    for (int i = 0; i < r->started; i++)
        cycles += (double)atomic_load_explicit(&r->threads[i].cycles_done, memory_order_relaxed);
    return p->monitor(p->context, fmin(cycles / p->expected_cycles, 1))
               ? NULL
               : ipu_error(IPU_CANCELLED, "the run was cancelled");
}

void ipu_machine_set_host_runner(ipu_machine *machine, ipu_host_runner runner, void *context) {
    machine->host_runner = runner;
    machine->host_runner_context = context;
}

static ipu_status *do_host_work(const ipu_thread *thread) {
    const ipu_host_work *work = thread->host_step->host_work;
    const ipu_machine *machine = thread->actor.machine;
    ipu_status *status = machine->host_runner
                             ? machine->host_runner(machine->host_runner_context, work, thread->actor.replica,
                                                    thread->host_data)
                             : work->run(work->params, thread->actor.replica, thread->host_data);
    status = ipu_annotate(status, "in %s, on IPU %d", thread->host_step->name, thread->ipu);
    return machine->program->replicas > 1 ? ipu_annotate(status, "replica %d", thread->actor.replica)
                                          : status;
}

/* Every IPU is waiting, so the order of the calls does not depend on which was quickest. */
static ipu_status *answer(ipu_execution *r) {
    bool needs_only_instances = true;
    for (int i = 0; i < r->started; i++) {
        ipu_thread *thread = &r->threads[i];
        needs_only_instances &= !thread->request && !thread->host_step;
        if (thread->request)
            IPU_TRY(ipu_run_callback(r->machine, thread->actor.replica, thread->request->channel));
        thread->request = NULL;
        if (thread->host_step)
            IPU_TRY(do_host_work(thread));
    }
    if (needs_only_instances)
        IPU_TRY(ipu_instances_cross(r));
    ipu_barrier_answer(&r->barrier);
    return NULL;
}

static ipu_status *watch(ipu_execution *r, ipu_arena *scratch, progress p) {
    struct timespec deadline = one_period_from_now();
    for (;;) {
        ipu_run_state state = ipu_barrier_watch(&r->barrier, &deadline);
        if (state == IPU_RUN_OVER)
            return NULL;
        if (state == IPU_RUN_STUCK)
            return ipu_barrier_deadlock_error(&r->barrier);
        if (state == IPU_RUN_ASKING)
            IPU_TRY(answer(r));
        if (has_passed(&deadline)) {
            IPU_TRY(report(r, scratch, &p));
            deadline = one_period_from_now();
        }
    }
}

/* Returns `status`, or else the failure of the lowest IPU that had one. */
static ipu_status *join_threads(ipu_execution *r, ipu_status *status) {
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

static ipu_status *execute(ipu_execution *r, ipu_arena *scratch, progress p) {
    ipu_machine *machine = r->machine;
    const ipu_program *program = machine->program;
    size_t count = (size_t)program->ipus * (size_t)program->replicas;
    r->threads = IPU_NEW(scratch, ipu_thread, program->ipus * machine->share.count);
    if (!r->threads || !ipu_barrier_init(&r->barrier, scratch, program->ipus, machine->share))
        return ipu_no_memory();
    machine->is_stopping = false;
    memset(machine->clocks, 0, count * sizeof *machine->clocks);
    for (size_t i = 0; i < program->steps.count; i++)
        if (machine->tallies[i])
            memset(machine->tallies[i], 0, count * sizeof(ipu_tally));
    for (int i = 0; i < machine->share.count; i++)
        memset(machine->replicas[machine->share.first + i].stream_cursors, 0,
               program->streams.count * sizeof(int64_t));
    ipu_status *status = start_threads(r);
    if (!status)
        status = watch(r, scratch, p);
    if (status)
        ipu_execution_stop(r);
    status = join_threads(r, status);
    ipu_pool_dismiss(machine->pool);
    ipu_barrier_release(&r->barrier);
    return status;
}

ipu_status *ipu_machine_execute(ipu_machine *machine, ipu_machine_monitor monitor, void *context) {
    const bool is_shared = machine->instance.count > 1;
    if (is_shared)
        IPU_TRY(ipu_instances_begin_run(machine));
    ipu_execution execution = {.machine = machine};
    ipu_arena scratch = {0};
    ipu_status *status = execute(&execution, &scratch, (progress){monitor, context, 0});
    ipu_arena_release(&scratch);
    return is_shared ? ipu_instances_end_run(&execution, status) : status;
}
