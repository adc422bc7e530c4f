/* One run of a machine: what its threads share. */
#ifndef IPU_SIM_RUN_H
#define IPU_SIM_RUN_H

#include "sim/barrier.h"
#include "sim/machine_state.h"

enum {
    IPU_NO_SEAT = -1
};

typedef struct ipu_thread {
    struct ipu_execution *execution;
    ipu_actor actor;
    int ipu;
    pthread_t id;
    ipu_clock *clock;
    int64_t backlog_cycles;      /* of its I/O tiles */
    _Atomic int64_t cycles_done; /* the clock's total, for the monitor */
    const ipu_transfer *request; /* of this IPU, whose callback is being waited for */
    const ipu_step *host_step;   /* whose host work is being waited for */
    char **host_data;
    ipu_status *failure;
} ipu_thread;

typedef struct ipu_execution {
    ipu_machine *machine;
    ipu_thread *threads; /* by their numbers in the barrier */
    int started;
    ipu_barrier barrier;
} ipu_execution;

void ipu_execution_stop(ipu_execution *execution);
void *ipu_thread_main(void *argument); /* an ipu_thread */

#endif
