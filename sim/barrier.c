#include "sim/barrier.h"

#include "base/arithmetic.h"
#include "base/monotonic.h"

#include <sched.h>

enum {
    YIELD_NS = 200000,
    LEAST_SLEEPS = 4,
    MOST_SLEEPS = 1024
};

static int circle_count(const ipu_barrier *barrier) {
    return barrier->replicas + barrier->ipus;
}

static ipu_circle *circle_of(const ipu_barrier *barrier, int member, const ipu_step *step) {
    if (step->kind == IPU_STEP_COLLECTIVE)
        return &barrier->circles[barrier->replicas + member % barrier->ipus];
    return &barrier->circles[member / barrier->ipus];
}

bool ipu_barrier_init(ipu_barrier *barrier, ipu_arena *arena, int ipus, ipu_share share) {
    const int replicas = share.count;
    *barrier = (ipu_barrier){.lock = PTHREAD_MUTEX_INITIALIZER,
                             .all_idle = PTHREAD_COND_INITIALIZER,
                             .answered = PTHREAD_COND_INITIALIZER,
                             .ipus = ipus,
                             .replicas = replicas,
                             .first_replica = share.first,
                             .running = ipus * replicas};
    barrier->circles = IPU_NEW(arena, ipu_circle, circle_count(barrier));
    barrier->waits_at = ipu_arena_alloc(arena, (size_t)ipus * (size_t)replicas, sizeof *barrier->waits_at);
    if (!barrier->circles || !barrier->waits_at)
        return false;
    for (int replica = 0; replica < replicas; replica++)
        barrier->circles[replica] = (ipu_circle){PTHREAD_COND_INITIALIZER, replica * ipus, 1, ipus, 0};
    for (int ipu = 0; ipu < ipus; ipu++)
        barrier->circles[replicas + ipu] = (ipu_circle){PTHREAD_COND_INITIALIZER, ipu, ipus, replicas, 0};
    return true;
}

void ipu_barrier_release(ipu_barrier *barrier) {
    for (int i = 0; i < circle_count(barrier); i++)
        pthread_cond_destroy(&barrier->circles[i].opened);
    pthread_cond_destroy(&barrier->answered);
    pthread_cond_destroy(&barrier->all_idle);
    pthread_mutex_destroy(&barrier->lock);
}

void ipu_barrier_break(ipu_barrier *barrier) {
    pthread_mutex_lock(&barrier->lock);
    barrier->is_broken = true;
    pthread_mutex_unlock(&barrier->lock);
    for (int i = 0; i < circle_count(barrier); i++)
        pthread_cond_broadcast(&barrier->circles[i].opened);
    pthread_cond_broadcast(&barrier->answered);
    pthread_cond_signal(&barrier->all_idle);
}

static void go_idle(ipu_barrier *barrier) {
    if (--barrier->running == 0)
        pthread_cond_signal(&barrier->all_idle);
}

static bool all_wait_at(const ipu_barrier *barrier, const ipu_circle *circle, const ipu_step *step) {
    for (int i = 0; i < circle->size; i++)
        if (ipu_step_stops(step, i) && barrier->waits_at[circle->first + i * circle->stride] != step)
            return false;
    return true;
}

bool ipu_barrier_arrive(ipu_barrier *barrier, int member, const ipu_step *step) {
    ipu_circle *circle = circle_of(barrier, member, step);
    pthread_mutex_lock(&barrier->lock);
    barrier->waits_at[member] = step;
    bool is_last = (++circle->arrived == circle->size || step->waits) && !barrier->is_broken &&
                   all_wait_at(barrier, circle, step);
    if (!is_last)
        go_idle(barrier);
    pthread_mutex_unlock(&barrier->lock);
    return is_last;
}

static bool opens_soon(const ipu_barrier *barrier, int member, ipu_patience *patience) {
    if (patience->sleeps_left) {
        patience->sleeps_left--;
        return false;
    }
    for (const int64_t deadline_ns = ipu_now_ns() + YIELD_NS; barrier->waits_at[member];) {
        sched_yield();
        if (ipu_now_ns() > deadline_ns) {
            patience->sleeps_left = patience->sleeps_per_try =
                (int)ipu_min64(2 * patience->sleeps_per_try + LEAST_SLEEPS, MOST_SLEEPS);
            return false;
        }
    }
    patience->sleeps_per_try -= (patience->sleeps_per_try + 15) / 16;
    return true;
}

bool ipu_barrier_wait(ipu_barrier *barrier, int member, const ipu_step *step, ipu_patience *patience) {
    if (opens_soon(barrier, member, patience))
        return true;
    ipu_circle *circle = circle_of(barrier, member, step);
    pthread_mutex_lock(&barrier->lock);
    while (barrier->waits_at[member] && !barrier->is_broken)
        pthread_cond_wait(&circle->opened, &barrier->lock);
    bool has_opened = !barrier->is_broken;
    pthread_mutex_unlock(&barrier->lock);
    return has_opened;
}

void ipu_barrier_open(ipu_barrier *barrier, int member, const ipu_step *step) {
    ipu_circle *circle = circle_of(barrier, member, step);
    pthread_mutex_lock(&barrier->lock);
    barrier->running--; /* this member never stopped */
    for (int i = 0; i < circle->size; i++) {
        if (!ipu_step_stops(step, i))
            continue;
        barrier->waits_at[circle->first + i * circle->stride] = NULL;
        circle->arrived--;
        barrier->running++;
    }
    pthread_mutex_unlock(&barrier->lock);
    pthread_cond_broadcast(&circle->opened);
}

bool ipu_barrier_ask(ipu_barrier *barrier) {
    pthread_mutex_lock(&barrier->lock);
    const uint64_t answers = barrier->answers;
    barrier->asking++;
    go_idle(barrier);
    while (barrier->answers == answers && !barrier->is_broken)
        pthread_cond_wait(&barrier->answered, &barrier->lock);
    bool is_answered = !barrier->is_broken;
    pthread_mutex_unlock(&barrier->lock);
    return is_answered;
}

void ipu_barrier_answer(ipu_barrier *barrier) {
    pthread_mutex_lock(&barrier->lock);
    barrier->running += barrier->asking;
    barrier->asking = 0;
    barrier->answers++;
    pthread_mutex_unlock(&barrier->lock);
    pthread_cond_broadcast(&barrier->answered);
}

void ipu_barrier_finish(ipu_barrier *barrier) {
    pthread_mutex_lock(&barrier->lock);
    barrier->finished++;
    go_idle(barrier);
    pthread_mutex_unlock(&barrier->lock);
}

static ipu_run_state state_of(const ipu_barrier *barrier) {
    if (barrier->is_broken || barrier->finished == barrier->ipus * barrier->replicas)
        return IPU_RUN_OVER;
    if (barrier->running)
        return IPU_RUN_BUSY;
    return barrier->asking ? IPU_RUN_ASKING : IPU_RUN_STUCK;
}

ipu_run_state ipu_barrier_watch(ipu_barrier *barrier, const struct timespec *deadline) {
    pthread_mutex_lock(&barrier->lock);
    while (state_of(barrier) == IPU_RUN_BUSY &&
           pthread_cond_timedwait(&barrier->all_idle, &barrier->lock, deadline) == 0) {
    }
    ipu_run_state state = state_of(barrier);
    pthread_mutex_unlock(&barrier->lock);
    return state;
}
