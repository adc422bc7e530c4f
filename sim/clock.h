/* Advancing the virtual clocks. Runs and estimates both use these, so they agree exactly.
 * A function that returns false has found a total too large to count. */
#ifndef IPU_SIM_CLOCK_H
#define IPU_SIM_CLOCK_H

#include "sim/program.h"

bool ipu_clock_add(ipu_clock *clock, const ipu_clock *cost, int64_t times);

/* A barrier over `count` IPUs: each waits, as sync, for the latest. */
void ipu_clocks_meet(ipu_clock *clocks, int count);
/* Adds a transfer step's cost to a replica's clocks. An IPU that takes no part in it waits. */
bool ipu_clocks_transfer(ipu_clock *clocks, int count, const ipu_step *step);

ipu_status *ipu_clock_overflow_error(void);

#endif
