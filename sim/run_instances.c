/* A run that several instances share. When none of its IPUs can go on, an instance meets the others, and all
 * say where they stand. Each then knows which collectives have been reached everywhere, or that none ever
 * will be. */
#include "base/arithmetic.h"
#include "base/text.h"
#include "sim/run.h"

#include <stdio.h>
#include <string.h>

enum {
    NO_STEP = -1
};

/* Of one IPU, over an instance's replicas. */
typedef struct arrival {
    int64_t step; /* the index of the collective at which they all wait */
    int64_t latest_cycles;
} arrival;

typedef struct standing {
    bool has_finished;
    ipu_code failure;
    char reason[504];
    arrival arrivals[];
} standing;

typedef struct meeting {
    ipu_execution *execution;
    ipu_machine *machine;
    ipu_arena scratch;
    char *standings;
    size_t row_bytes;
} meeting;

static standing *standing_of(const meeting *m, int instance) {
    return (standing *)(void *)(m->standings + (size_t)instance * m->row_bytes);
}

/* It covers all that decides the sizes of messages. */
static uint64_t program_key(const ipu_program *program) {
    uint64_t key = ipu_key_with(ipu_key_with(1, program->ipus), program->replicas);
    for (size_t i = 0; i < program->steps.count; i++) {
        const ipu_step *step = program->steps.items[i];
        const ipu_collective *c = step->collective;
        key = ipu_key_with(key, step->kind);
        if (!c)
            continue;
        const int64_t facts[] = {step->ipu, ipu_step_vertices(step), c->kind,         c->reduction,
                                 c->dtype,  c->piece_elems,          c->grouping.size};
        for (size_t f = 0; f < IPU_COUNT(facts); f++)
            key = ipu_key_with(key, facts[f]);
        for (int r = 0; r < program->replicas; r++)
            key = ipu_key_with(key, c->grouping.members[r]);
    }
    return key;
}

ipu_status *ipu_instances_begin_run(ipu_machine *machine) {
    if (!machine->program_key)
        machine->program_key = program_key(machine->program);
    return ipu_instances_meet(machine->instance, "starting to run a program", machine->program_key);
}

/* The last of an IPU's replicas to reach a collective speaks for them all. NULL unless they are all there. */
static ipu_thread *spokesman(const ipu_execution *r, int ipu) {
    for (int i = ipu; i < r->started; i += r->machine->program->ipus)
        if (r->threads[i].crossing)
            return &r->threads[i];
    return NULL;
}

static void list_arrivals(const ipu_execution *r, arrival *arrivals) {
    const int ipus = r->machine->program->ipus;
    for (int ipu = 0; ipu < ipus; ipu++) {
        const ipu_thread *thread = spokesman(r, ipu);
        arrivals[ipu].step = thread ? (int64_t)thread->crossing->step->index : NO_STEP;
        for (int i = ipu; i < r->started; i += ipus)
            arrivals[ipu].latest_cycles =
                ipu_max64(arrivals[ipu].latest_cycles, ipu_clock_total(r->threads[i].clock));
    }
}

static ipu_status *give_up(void) {
    ipu_mpi_abandon();
    return ipu_no_memory();
}

/* Fails if another instance has. */
static ipu_status *hold(meeting *m, bool has_ended, const ipu_status *failure) {
    const ipu_instance self = m->machine->instance;
    m->row_bytes = sizeof(standing) + (size_t)m->machine->program->ipus * sizeof(arrival);
    m->standings = ipu_arena_alloc(&m->scratch, (size_t)self.count, m->row_bytes);
    if (!m->standings)
        return give_up();
    standing *own = standing_of(m, self.index);
    own->has_finished = has_ended;
    own->failure = ipu_status_code(failure);
    if (failure)
        snprintf(own->reason, sizeof own->reason, "%s", ipu_status_message(failure));
    if (!has_ended)
        list_arrivals(m->execution, own->arrivals);
    IPU_TRY(ipu_instances_meet(self, "running a program", m->machine->program_key));
    IPU_TRY(ipu_instances_pool(self, m->standings, m->row_bytes));
    for (int i = 0; i < self.count; i++)
        if (standing_of(m, i)->failure)
            return ipu_error(standing_of(m, i)->failure, "instance %d failed: %s", i,
                             standing_of(m, i)->reason);
    return NULL;
}

static ipu_status *deadlock_error(const meeting *m) {
    const ipu_program *program = m->machine->program;
    ipu_text text = {0};
    for (int i = 0; i < m->machine->instance.count; i++) {
        const standing *s = standing_of(m, i);
        ipu_text_append(&text, "%sinstance %d %s", i ? "; " : "", i,
                        s->has_finished ? "has finished" : "waits");
        for (int ipu = 0; !s->has_finished && ipu < program->ipus; ipu++)
            if (s->arrivals[ipu].step != NO_STEP)
                ipu_text_append(&text, " at '%s' on IPU %d",
                                program->steps.items[s->arrivals[ipu].step]->name, ipu);
    }
    ipu_status *status =
        text.failed
            ? ipu_no_memory()
            : ipu_error(IPU_DEADLOCK,
                        "deadlock: %s. All replicas must reach the same collectives in the same order",
                        text.chars);
    ipu_text_release(&text);
    return status;
}

typedef IPU_VECTOR(ipu_message) message_list;

static void pack(const ipu_machine *machine, const ipu_step *step, int replica, char *out_bytes) {
    const size_t slot_bytes = (size_t)ipu_collective_source_bytes(step->collective);
    char **slots = ipu_machine_slots(machine, replica, step->operands.items[0].buffer);
    for (int64_t slot = 0; slot < ipu_step_vertices(step); slot++)
        memcpy(out_bytes + (size_t)slot * slot_bytes, slots[slot], slot_bytes);
}

/* A member's source goes once to each other instance that has some of its group. */
static bool list_group(const ipu_machine *machine, ipu_crossing *crossing, const int *members,
                       message_list *messages) {
    const ipu_step *step = crossing->step;
    const int size = step->collective->grouping.size;
    const ipu_share share = machine->share;
    const size_t bytes = (size_t)(ipu_step_vertices(step) * ipu_collective_source_bytes(step->collective));
    int own_count = 0;
    for (int rank = 0; rank < size; rank++)
        own_count += ipu_share_has(share, members[rank]);
    for (int rank = 0; own_count > 0 && own_count < size && rank < size; rank++) {
        const int replica = members[rank];
        char *source = crossing->sources[replica] = IPU_NEW(&crossing->arena, char, bytes);
        if (!source)
            return false;
        if (!ipu_share_has(share, replica)) {
            (void)IPU_PUSH(&crossing->arena, *messages,
                           (ipu_message){replica / share.count, false, source, bytes});
            continue;
        }
        pack(machine, step, replica, source);
        for (int other = 0; other < size; other++) {
            const int peer = members[other] / share.count;
            if (peer != machine->instance.index && (other == 0 || members[other - 1] / share.count != peer))
                (void)IPU_PUSH(&crossing->arena, *messages, (ipu_message){peer, true, source, bytes});
        }
    }
    return !crossing->arena.failed;
}

static ipu_status *fetch_sources(const ipu_machine *machine, ipu_crossing *crossing) {
    const ipu_grouping *grouping = &crossing->step->collective->grouping;
    message_list messages = {0};
    crossing->sources = IPU_NEW(&crossing->arena, char *, machine->program->replicas);
    if (!crossing->sources)
        return give_up();
    for (ptrdiff_t g = 0; g < grouping->count; g++)
        if (!list_group(machine, crossing, grouping->members + g * grouping->size, &messages))
            return give_up();
    return ipu_mpi_trade(messages.items, messages.count);
}

/* The latest clock of this IPU in any replica, or negative unless all are at one collective. */
static int64_t common_start_cycles(const meeting *m, int ipu) {
    int64_t cycles = 0;
    for (int i = 0; i < m->machine->instance.count; i++) {
        const standing *s = standing_of(m, i);
        if (s->has_finished || s->arrivals[ipu].step == NO_STEP ||
            s->arrivals[ipu].step != standing_of(m, 0)->arrivals[ipu].step)
            return -1;
        cycles = ipu_max64(cycles, s->arrivals[ipu].latest_cycles);
    }
    return cycles;
}

static ipu_status *cross(meeting *m) {
    IPU_TRY(hold(m, false, NULL));
    bool goes_on = false;
    for (int ipu = 0; ipu < m->machine->program->ipus; ipu++) {
        const int64_t cycles = common_start_cycles(m, ipu);
        ipu_thread *thread = spokesman(m->execution, ipu);
        if (cycles < 0 || !thread)
            continue;
        thread->crossing->start_cycles = cycles;
        IPU_TRY(fetch_sources(m->machine, thread->crossing));
        thread->crossing = NULL;
        goes_on = true;
    }
    return goes_on ? NULL : deadlock_error(m);
}

ipu_status *ipu_instances_cross(ipu_execution *execution) {
    meeting m = {.execution = execution, .machine = execution->machine};
    ipu_status *status = cross(&m);
    execution->has_failed_everywhere = status != NULL;
    ipu_arena_release(&m.scratch);
    return status;
}

static ipu_status *finish(meeting *m, const ipu_status *failure) {
    const ipu_machine *machine = m->machine;
    IPU_TRY(hold(m, true, failure));
    for (int i = 0; i < machine->instance.count; i++)
        if (!standing_of(m, i)->has_finished)
            return deadlock_error(m);
    return ipu_instances_pool(machine->instance, machine->clocks,
                              (size_t)machine->share.count * (size_t)machine->program->ipus *
                                  sizeof(ipu_clock));
}

ipu_status *ipu_instances_end_run(ipu_execution *execution, ipu_status *status) {
    if (execution->has_failed_everywhere)
        return status;
    meeting m = {.execution = execution, .machine = execution->machine};
    ipu_status *outcome = finish(&m, status);
    ipu_arena_release(&m.scratch);
    if (!status)
        return outcome;
    ipu_status_free(outcome);
    return status;
}
