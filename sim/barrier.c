#include "sim/barrier.h"

#include "base/text.h"

void ipu_barrier_init(ipu_barrier *barrier, int members, const ipu_step **waits_at) {
    *barrier = (ipu_barrier){.lock = PTHREAD_MUTEX_INITIALIZER,
                             .opened = PTHREAD_COND_INITIALIZER,
                             .members = members,
                             .waits_at = waits_at};
}

void ipu_barrier_release(ipu_barrier *barrier) {
    pthread_cond_destroy(&barrier->opened);
    pthread_mutex_destroy(&barrier->lock);
}

static bool all_wait_at(const ipu_barrier *barrier, const ipu_step *step) {
    for (int i = 0; i < barrier->members; i++)
        if (barrier->waits_at[i] != step)
            return false;
    return true;
}

ipu_arrival ipu_barrier_arrive(ipu_barrier *barrier, int member, const ipu_step *step) {
    pthread_mutex_lock(&barrier->lock);
    barrier->waits_at[member] = step;
    ipu_arrival arrival = IPU_ARRIVED_EARLY;
    if (++barrier->arrived == barrier->members && !barrier->is_broken)
        arrival = all_wait_at(barrier, step) ? IPU_ARRIVED_LAST : IPU_ARRIVED_STUCK;
    pthread_mutex_unlock(&barrier->lock);
    return arrival;
}

bool ipu_barrier_wait(ipu_barrier *barrier, int member) {
    pthread_mutex_lock(&barrier->lock);
    while (barrier->waits_at[member] && !barrier->is_broken)
        pthread_cond_wait(&barrier->opened, &barrier->lock);
    bool has_opened = !barrier->is_broken;
    pthread_mutex_unlock(&barrier->lock);
    return has_opened;
}

void ipu_barrier_open(ipu_barrier *barrier) {
    pthread_mutex_lock(&barrier->lock);
    barrier->arrived = 0;
    for (int i = 0; i < barrier->members; i++)
        barrier->waits_at[i] = NULL;
    pthread_mutex_unlock(&barrier->lock);
    pthread_cond_broadcast(&barrier->opened);
}

void ipu_barrier_break(ipu_barrier *barrier) {
    pthread_mutex_lock(&barrier->lock);
    barrier->is_broken = true;
    pthread_mutex_unlock(&barrier->lock);
    pthread_cond_broadcast(&barrier->opened);
}

static bool is_first_at_its_step(const ipu_barrier *barrier, int member) {
    for (int i = 0; i < member; i++)
        if (barrier->waits_at[i] == barrier->waits_at[member])
            return false;
    return true;
}

/* Lists the members that are at `step`, or those that are not, and returns how many there are. */
static int append_members(ipu_text *text, const ipu_barrier *barrier, const ipu_step *step, bool at_step) {
    int count = 0;
    for (int i = 0; i < barrier->members; i++)
        if ((barrier->waits_at[i] == step) == at_step)
            ipu_text_append(text, "%sIPU %d", count++ ? ", " : "", i);
    return count;
}

ipu_status *ipu_barrier_deadlock_error(const ipu_barrier *barrier) {
    ipu_text text = {0};
    for (int i = 0; i < barrier->members; i++) {
        if (!is_first_at_its_step(barrier, i))
            continue;
        const ipu_step *step = barrier->waits_at[i];
        ipu_text_append(&text, "%s", i ? "; " : "deadlock: ");
        bool is_one = append_members(&text, barrier, step, true) == 1;
        if (step) {
            ipu_text_append(&text, " %s at '%s' for ", is_one ? "waits" : "wait", step->name);
            append_members(&text, barrier, step, false);
        } else {
            ipu_text_append(&text, " %s finished", is_one ? "has" : "have");
        }
    }
    ipu_status *status =
        text.failed
            ? ipu_no_memory()
            : ipu_error(IPU_DEADLOCK, "%s. Where a branch holds a transfer, all IPUs must go the same way",
                        text.chars);
    ipu_text_release(&text);
    return status;
}
