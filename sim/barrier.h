/* Where a group of IPUs meet for a transfer. It also finds out when they never can. */
#ifndef IPU_SIM_BARRIER_H
#define IPU_SIM_BARRIER_H

#include "sim/program.h"

#include <pthread.h>

typedef struct ipu_barrier {
    pthread_mutex_t lock;
    pthread_cond_t opened;
    int members, arrived;
    const ipu_step **waits_at; /* for each member, or NULL */
    bool is_broken;
} ipu_barrier;

typedef enum ipu_arrival {
    IPU_ARRIVED_EARLY, /* call ipu_barrier_wait */
    IPU_ARRIVED_LAST,  /* all the others are waiting: do the transfer, then call ipu_barrier_open */
    IPU_ARRIVED_STUCK  /* a deadlock, which ipu_barrier_deadlock_error describes */
} ipu_arrival;

/* `waits_at` is `members` NULLs, which the barrier borrows. */
void ipu_barrier_init(ipu_barrier *barrier, int members, const ipu_step **waits_at);
void ipu_barrier_release(ipu_barrier *barrier);

/* A NULL step says that this member has finished the program, and it need not wait. */
ipu_arrival ipu_barrier_arrive(ipu_barrier *barrier, int member, const ipu_step *step);
bool ipu_barrier_wait(ipu_barrier *barrier, int member); /* false if the barrier was broken instead */
void ipu_barrier_open(ipu_barrier *barrier);
void ipu_barrier_break(ipu_barrier *barrier); /* ends all waits, now and later */

ipu_status *ipu_barrier_deadlock_error(const ipu_barrier *barrier);

#endif
