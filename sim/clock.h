/* Advancing the virtual clocks. Runs and estimates both use these, so they agree exactly.
 * A function that returns false has found a total too large to count. */
#ifndef IPU_SIM_CLOCK_H
#define IPU_SIM_CLOCK_H

#include "sim/program.h"

bool ipu_clock_add(ipu_clock *clock, const ipu_clock *cost, int64_t times);

/* What a stretch of steps with no barrier does to one IPU. The clock is that of its compute tiles, and its
 * I/O tiles have a backlog of cycles. That becomes max(backlog + shift, floor), up to the first step that
 * needs both sets. There the clock waits for it, and at the end the backlog is `left`.
 * All zeros is no steps. */
typedef struct ipu_span {
    ipu_clock clock;
    int64_t shift, floor, left;
    bool joins;
} ipu_span;

#define IPU_JOIN ((ipu_span){.joins = true}) /* only the wait */

ipu_span ipu_step_span(const ipu_step *step); /* of a step on one IPU, or a transfer in the background */
bool ipu_span_apply(const ipu_span *span, ipu_clock *clock, int64_t *backlog);
bool ipu_span_append(ipu_span *span, const ipu_span *next, int64_t times);

/* A barrier over `count` IPUs: each waits, as sync, for the latest. */
void ipu_clocks_meet(ipu_clock *clocks, int count, int stride);
/* What a transfer step costs an IPU that stops there. One that takes no part in it waits. */
ipu_clock ipu_transfer_share(const ipu_step *step, int ipu);
/* The step's barrier, and then its cost, for a replica's clocks. */
bool ipu_clocks_transfer(ipu_clock *clocks, int count, const ipu_step *step);

/* Given each IPU's clock without its waits at barriers, adds those. */
ipu_status *ipu_estimate_waits(const ipu_program *program, ipu_clock *clocks);

ipu_status *ipu_clock_overflow_error(void);

#endif
