/* Where the IPUs of a run wait: for each other, and for the caller's thread. Members are numbered
 * replica * ipus + ipu. One barrier sees them all, so it knows when none can ever go on. */
#ifndef IPU_SIM_BARRIER_H
#define IPU_SIM_BARRIER_H

#include "sim/instances.h"
#include "sim/program.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

/* The members that meet at one kind of step. A transfer may stop only some of them. */
typedef struct ipu_circle {
    pthread_cond_t opened;
    int first, stride, size, arrived;
} ipu_circle;

/* Sleeping costs far more than a short wait does. Yielding costs a whole time slice if the host is busy. So a
 * member yields for as long as that works, and tries it ever more seldom once it does not. */
typedef struct ipu_patience {
    int sleeps_left, sleeps_per_try;
} ipu_patience;

typedef struct ipu_barrier {
    pthread_mutex_t lock;
    pthread_cond_t all_idle, answered;
    int ipus, replicas;
    int first_replica;                 /* the program's number for the one that is 0 here */
    ipu_circle *circles;               /* the IPUs of each replica, then the replicas of each IPU */
    const ipu_step *_Atomic *waits_at; /* for each member, or NULL; changed under the lock */
    int running, asking, finished;
    uint64_t answers;
    bool is_broken;
} ipu_barrier;

/* False if memory ran out, and then there is nothing to release. */
bool ipu_barrier_init(ipu_barrier *barrier, ipu_arena *arena, int ipus, ipu_share share);
void ipu_barrier_release(ipu_barrier *barrier);
void ipu_barrier_break(ipu_barrier *barrier); /* ends all waits, now and later */

/* For members. The waits return false if the barrier was broken instead. */

/* True for the last to arrive, which does the step's work and then opens. The others wait. */
bool ipu_barrier_arrive(ipu_barrier *barrier, int member, const ipu_step *step);
bool ipu_barrier_wait(ipu_barrier *barrier, int member, const ipu_step *step, ipu_patience *patience);
void ipu_barrier_open(ipu_barrier *barrier, int member, const ipu_step *step);
bool ipu_barrier_ask(ipu_barrier *barrier); /* waits for ipu_barrier_answer */
void ipu_barrier_finish(ipu_barrier *barrier);

/* For the caller's thread. */

typedef enum ipu_run_state {
    IPU_RUN_BUSY,   /* the deadline came first */
    IPU_RUN_ASKING, /* no member runs, and some wait for an answer */
    IPU_RUN_STUCK,
    IPU_RUN_OVER
} ipu_run_state;

/* `deadline` is on CLOCK_REALTIME. */
ipu_run_state ipu_barrier_watch(ipu_barrier *barrier, const struct timespec *deadline);
void ipu_barrier_answer(ipu_barrier *barrier);
ipu_status *ipu_barrier_deadlock_error(const ipu_barrier *barrier);

#endif
