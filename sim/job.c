#include "sim/job.h"

#include "base/arithmetic.h"

#include <sched.h>
#include <time.h>

enum {
    CHUNKS_PER_RANGE = 32, /* so the last thread finishes within about 3% of the others */
    SPIN_ROUNDS = 128,
    YIELD_ROUNDS = 4096,
    NAP_NS = 50000
};

void ipu_relax(int round) {
    if (round >= SPIN_ROUNDS) {
        sched_yield();
        return;
    }
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

void ipu_job_open(ipu_job *job, ipu_task task, void *context, int64_t begin, int64_t end, int seats) {
    int64_t count = end - begin;
    int ranges = (int)ipu_min64(seats, count);
    job->task = task;
    job->context = context;
    job->range_count = ranges;
    job->chunk = ipu_max64(1, count / ranges / CHUNKS_PER_RANGE);
    for (int r = 0; r < ranges; r++) {
        atomic_store_explicit(&job->ranges[r].next, begin + count * r / ranges, memory_order_relaxed);
        job->ranges[r].end = begin + count * (r + 1) / ranges;
    }
    atomic_store(&job->is_open, true);
}

void ipu_job_close(ipu_job *job) {
    atomic_store(&job->is_open, false);
    for (int round = 0; atomic_load(&job->helpers) > 0;) {
        if (round < YIELD_ROUNDS)
            ipu_relax(round++);
        else
            nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    }
}

bool ipu_job_join(ipu_job *job) {
    if (!atomic_load_explicit(&job->is_open, memory_order_relaxed))
        return false;
    /* Counted first and checked second, so that either the owner sees this helper or it sees the close. */
    atomic_fetch_add(&job->helpers, 1);
    if (atomic_load(&job->is_open))
        return true;
    ipu_job_leave(job);
    return false;
}

void ipu_job_leave(ipu_job *job) {
    atomic_fetch_sub(&job->helpers, 1);
}

bool ipu_job_advance(ipu_job *job, ipu_job_cursor *cursor) {
    for (; cursor->ranges_done < job->range_count; cursor->ranges_done++) {
        ipu_job_range *range = &job->ranges[(cursor->seat + cursor->ranges_done) % job->range_count];
        if (atomic_load_explicit(&range->next, memory_order_relaxed) >= range->end)
            continue;
        int64_t begin = atomic_fetch_add_explicit(&range->next, job->chunk, memory_order_relaxed);
        if (begin < range->end) {
            job->task(job->context, cursor->seat, begin, ipu_min64(begin + job->chunk, range->end));
            return true;
        }
    }
    atomic_store(&job->is_open, false); /* spares later helpers the search */
    return false;
}
