/* One thread's items of work, which other threads may join in with. It takes no lock. */
#ifndef IPU_SIM_JOB_H
#define IPU_SIM_JOB_H

#include "sim/pool.h"

#include <stdatomic.h>
#include <stdbool.h>

/* What threads write often is kept this far apart. Some processors fetch cache lines in pairs. */
enum {
    IPU_LINE_BYTES = 128
};

typedef struct ipu_job_range {
    _Alignas(IPU_LINE_BYTES) _Atomic int64_t next;
    int64_t end;
} ipu_job_range;

/* The owner changes the plain fields only while the job is closed and has no helpers. */
typedef struct ipu_job {
    _Alignas(IPU_LINE_BYTES) atomic_bool is_open;
    atomic_int helpers;
    ipu_task task;
    void *context;
    int64_t chunk;
    int range_count;
    ipu_job_range *ranges; /* room for one for each seat */
} ipu_job;

/* Where one thread has got to. It starts on its seat's own range, and then steals from the following ones. */
typedef struct ipu_job_cursor {
    int seat, ranges_done;
} ipu_job_cursor;

void ipu_job_open(ipu_job *job, ipu_task task, void *context, int64_t begin, int64_t end, int seats);
void ipu_job_close(ipu_job *job); /* waits for the helpers */

bool ipu_job_join(ipu_job *job); /* false if it is not open */
void ipu_job_leave(ipu_job *job);

/* Claims a chunk and does it. False when none is left. */
bool ipu_job_advance(ipu_job *job, ipu_job_cursor *cursor);

/* Lets a moment pass, in the nth round of waiting: by spinning at first, and later by yielding. */
void ipu_relax(int round);

#endif
