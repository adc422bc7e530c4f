/* An IPU's thread, which walks the program. */
#include "base/arithmetic.h"
#include "sim/clock.h"
#include "sim/run.h"

static bool walk(ipu_thread *thread, const ipu_sequence *sequence);

/* True if the thread should go on. It takes over `status`. */
static bool proceed(ipu_thread *thread, ipu_status *status) {
    if (status) {
        thread->failure = status;
        ipu_execution_stop(thread->execution);
    }
    return !ipu_machine_is_stopping(thread->actor.machine);
}

/* A thread sits only once it has work, so an IPU that merely passes barriers delays nobody. */
static const ipu_actor *seated(ipu_thread *thread) {
    if (thread->actor.seat == IPU_NO_SEAT)
        thread->actor.seat = ipu_pool_take_seat(thread->actor.machine->pool);
    return &thread->actor;
}

static void leave_seat(ipu_thread *thread) {
    if (thread->actor.seat != IPU_NO_SEAT)
        ipu_pool_leave_seat(thread->actor.machine->pool, thread->actor.seat);
    thread->actor.seat = IPU_NO_SEAT;
}

static ipu_status *advance(ipu_thread *thread, ipu_span span) {
    return ipu_span_apply(&span, thread->clock, &thread->backlog_cycles) ? NULL : ipu_clock_overflow_error();
}

static ipu_status *run_own_step(ipu_thread *thread, const ipu_step *step) {
    for (size_t i = 0; i < step->routes.count; i++)
        ipu_run_exchange(seated(thread), step->routes.items[i]);
    if (step->kind == IPU_STEP_COMPUTE)
        IPU_TRY(ipu_run_compute(seated(thread), step));
    return advance(thread, ipu_step_span(step));
}

/* The seat is given up first: the caller's thread answers only once no IPU can run. The request goes
 * under the IPU that has the data, so that its turn does not depend on which IPU arrived last. */
static bool call_back(ipu_thread *thread, const ipu_transfer *transfer) {
    leave_seat(thread);
    thread[transfer->route->dest->ipu - thread->ipu].request = transfer;
    return ipu_barrier_ask(&thread->execution->barrier);
}

static void move_host_operands(ipu_thread *thread, const ipu_host_work *work, bool are_inputs) {
    for (size_t i = 0; i < work->count; i++)
        if ((i < work->input_count) == are_inputs && work->operands[i].route)
            ipu_run_off_chip(seated(thread), work->operands[i].route, thread->host_data[i], are_inputs);
}

static bool ask_host(ipu_thread *thread, const ipu_step *step, ipu_arena *scratch) {
    const ipu_host_work *work = step->host_work;
    thread->host_data = IPU_NEW(scratch, char *, work->count);
    for (size_t i = 0; thread->host_data && i < work->count; i++)
        thread->host_data[i] = IPU_NEW(scratch, char, work->operands[i].bytes);
    if (!thread->host_data || scratch->failed)
        return proceed(thread, ipu_no_memory());
    move_host_operands(thread, work, true);
    leave_seat(thread);
    thread->host_step = step;
    if (!ipu_barrier_ask(&thread->execution->barrier))
        return false;
    thread->host_step = NULL;
    move_host_operands(thread, work, false);
    return proceed(thread, advance(thread, ipu_step_span(step)));
}

static bool run_host_step(ipu_thread *thread, const ipu_step *step) {
    ipu_arena scratch = {0};
    bool goes_on = ask_host(thread, step, &scratch);
    ipu_arena_release(&scratch);
    return goes_on;
}

static bool run_transfer(ipu_thread *thread, const ipu_transfer *transfer) {
    bool has_callback =
        ipu_transfer_is_host(transfer) && thread->actor.machine->bindings[transfer->channel].callback;
    if (has_callback && !ipu_transfer_is_store(transfer) && !call_back(thread, transfer))
        return false;
    if (!proceed(thread, ipu_run_transfer(seated(thread), transfer)))
        return false;
    return !has_callback || !ipu_transfer_is_store(transfer) || call_back(thread, transfer);
}

/* Once the clocks have moved, and before the stream has. */
static void note_time(const ipu_thread *thread, const ipu_step *step, const ipu_transfer *transfer) {
    const ipu_machine *machine = thread->actor.machine;
    const ipu_binding *binding = &machine->bindings[transfer->channel];
    int64_t item = ipu_machine_next_item(machine, thread->actor.replica, transfer->channel);
    if (item >= binding->timed_items)
        return;
    const ipu_thread *mover = &thread[transfer->route->dest->ipu - thread->ipu];
    const ipu_clock share = ipu_transfer_share(step, mover->ipu);
    double end = (double)ipu_clock_total(mover->clock) + (double)mover->backlog_cycles;
    binding->seconds[2 * item] =
        (end - (double)ipu_clock_total(&share)) / (double)machine->program->target.clock_hz;
    binding->seconds[2 * item + 1] = end / (double)machine->program->target.clock_hz;
}

/* For all the IPUs that stop there. */
static bool run_transfers(ipu_thread *thread, const ipu_step *step) {
    const int ipus = thread->actor.machine->program->ipus;
    ipu_clock *clocks = thread->clock - thread->ipu;
    if (step->lane != IPU_LANE_IO && !ipu_clocks_transfer(clocks, ipus, step))
        return proceed(thread, ipu_clock_overflow_error());
    if (!proceed(thread, ipu_check_remote_indices(&thread->actor, step)))
        return false;
    for (size_t i = 0; i < step->transfers.count; i++) {
        if (ipu_transfer_is_host(&step->transfers.items[i]))
            note_time(thread, step, &step->transfers.items[i]);
        if (!run_transfer(thread, &step->transfers.items[i]))
            return false;
    }
    return true;
}

/* For this IPU of every replica that is here. */
static bool complete_collective(ipu_thread *thread, ipu_crossing *crossing) {
    const ipu_machine *machine = thread->actor.machine;
    const ptrdiff_t ipus = machine->program->ipus;
    if (machine->instance.count > 1) {
        leave_seat(thread);
        /* Answers to callbacks, and to other IPUs' collectives, wake it too. */
        for (thread->crossing = crossing; thread->crossing;)
            if (!ipu_barrier_ask(&thread->execution->barrier))
                return false;
    }
    ipu_clock *clocks = machine->clocks + machine->share.first * ipus + thread->ipu;
    ipu_clocks_meet(clocks, machine->share.count, (int)ipus);
    const ipu_clock wait = {.sync = ipu_max64(crossing->start_cycles - ipu_clock_total(clocks), 0)};
    for (int i = 0; i < machine->share.count; i++)
        if (!ipu_clock_add(&clocks[i * ipus], &wait, 1) ||
            !ipu_clock_add(&clocks[i * ipus], &crossing->step->cost, 1))
            return proceed(thread, ipu_clock_overflow_error());
    ipu_run_collective(seated(thread), crossing->step, crossing->sources);
    return proceed(thread, NULL);
}

static bool run_collective(ipu_thread *thread, const ipu_step *step) {
    ipu_crossing crossing = {.step = step};
    bool goes_on = complete_collective(thread, &crossing);
    thread->crossing = NULL;
    ipu_arena_release(&crossing.arena);
    return goes_on;
}

/* The last IPU to arrive makes the copies and moves the clocks for all that meet. */
static bool meet(ipu_thread *thread, const ipu_step *step) {
    ipu_barrier *barrier = &thread->execution->barrier;
    const int member = (int)(thread - thread->execution->threads);
    if (!proceed(thread, advance(thread, step->lane == IPU_LANE_IO ? ipu_step_span(step) : IPU_JOIN)))
        return false;
    if (!ipu_barrier_arrive(barrier, member, step)) {
        leave_seat(thread);
        return ipu_barrier_wait(barrier, member, step, &thread->patience);
    }
    if (!(step->collective ? run_collective(thread, step) : run_transfers(thread, step)))
        return false;
    ipu_barrier_open(barrier, member, step);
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
    ipu_tally *tally = &thread->actor.machine->tallies[step->index][thread - thread->execution->threads];
    ++*(is_taken ? &tally->body : &tally->otherwise);
    return proceed(thread, advance(thread, IPU_JOIN)) &&
           walk(thread, is_taken ? step->body : step->otherwise) &&
           proceed(thread, advance(thread, IPU_JOIN));
}

static bool call(ipu_thread *thread, const ipu_step *step) {
    const ipu_trail trail = {step, thread->trail};
    thread->trail = &trail;
    const bool goes_on = walk(thread, step->body);
    thread->trail = trail.outer;
    if (goes_on)
        return proceed(thread, NULL);
    if (step->is_outlined)
        thread->failure = ipu_annotate(thread->failure, "in the outlined ops that start at %s", step->name);
    return false;
}

static bool run_step(ipu_thread *thread, const ipu_step *step) {
    switch (step->kind) {
    case IPU_STEP_COMPUTE:
    case IPU_STEP_EXCHANGE:
        if (step->ipu != thread->ipu)
            return true;
        return step->host_work ? run_host_step(thread, step) : proceed(thread, run_own_step(thread, step));
    case IPU_STEP_TRANSFER:
        return !ipu_step_stops(step, thread->ipu) || meet(thread, step);
    case IPU_STEP_COLLECTIVE:
        return step->ipu != thread->ipu || meet(thread, step);
    case IPU_STEP_REPEAT:
        return repeat(thread, step);
    case IPU_STEP_BRANCH:
        return branch(thread, step);
    case IPU_STEP_CALL:
        return call(thread, step);
    }
    return true;
}

static void poison_retired(const ipu_thread *thread, const ipu_step *step) {
    for (size_t i = 0; i < step->retired.count; i++)
        if (step->retired.items[i]->ipu == thread->ipu)
            ipu_machine_fill(thread->actor.machine, thread->actor.replica, step->retired.items[i],
                             IPU_POISON);
}

/* Stops at this IPU's watches from *next on that are at `position`. */
static bool look(ipu_thread *thread, const ipu_sequence *sequence, size_t position, size_t *next) {
    const ipu_machine *machine = thread->actor.machine;
    for (; *next < sequence->watches.count && sequence->watches.items[*next].position == position; ++*next) {
        const ipu_watch *watch = &sequence->watches.items[*next];
        if (watch->ipu != thread->ipu)
            continue;
        const ipu_sight sight = {seated(thread), thread->actor.replica, thread->steps_passed, thread->trail};
        if (!proceed(thread, machine->observer(machine->observer_context, watch, &sight)))
            return false;
    }
    return true;
}

/* False once the run is stopping. */
static bool walk(ipu_thread *thread, const ipu_sequence *sequence) {
    size_t next_watch = 0;
    if (sequence && !look(thread, sequence, 0, &next_watch))
        return false;
    for (size_t i = 0; sequence && i < sequence->steps.count; i++) {
        thread->steps_passed++;
        if (!run_step(thread, sequence->steps.items[i]) || !look(thread, sequence, i + 1, &next_watch))
            return false;
        if (thread->actor.machine->strict)
            poison_retired(thread, sequence->steps.items[i]);
        atomic_store_explicit(&thread->cycles_done, ipu_clock_total(thread->clock), memory_order_relaxed);
    }
    return true;
}

void *ipu_thread_main(void *argument) {
    ipu_thread *thread = argument;
    bool has_finished =
        walk(thread, &thread->actor.machine->program->main) && proceed(thread, advance(thread, IPU_JOIN));
    leave_seat(thread);
    if (has_finished)
        ipu_barrier_finish(&thread->execution->barrier);
    return NULL;
}
