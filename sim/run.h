/* One run of a machine: what its threads share. */
#ifndef IPU_SIM_RUN_H
#define IPU_SIM_RUN_H

#include "sim/barrier.h"
#include "sim/machine_state.h"

enum {
    IPU_NO_SEAT = -1
};

/* A collective, as far as it needs other instances. */
typedef struct ipu_crossing {
    const ipu_step *step;
    int64_t start_cycles; /* when the last replica arrived */
    char **sources;       /* for ipu_run_collective */
    ipu_arena arena;
} ipu_crossing;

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
    ipu_crossing *crossing; /* that is waiting to be filled in */
    ipu_patience patience;
    int64_t steps_passed;
    const ipu_trail *trail;
    ipu_status *failure;
} ipu_thread;

typedef struct ipu_execution {
    ipu_machine *machine;
    ipu_thread *threads; /* by their numbers in the barrier */
    int started;
    ipu_barrier barrier;
    bool has_failed_everywhere; /* so the other instances need not be told */
} ipu_execution;

void ipu_execution_stop(ipu_execution *execution);
void *ipu_thread_main(void *argument); /* an ipu_thread */

/* run_instances.c: for the caller's thread, if there are several instances. */
ipu_status *ipu_instances_begin_run(ipu_machine *machine);
/* While no IPU runs. It fills in at least one crossing, or fails. */
ipu_status *ipu_instances_cross(ipu_execution *execution);
/* Takes this instance's outcome, and returns that of the whole run. It fetches the others' clocks. */
ipu_status *ipu_instances_end_run(ipu_execution *execution, ipu_status *status);

#endif
