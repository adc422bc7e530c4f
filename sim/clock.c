#include "sim/clock.h"

#include "base/arithmetic.h"

int64_t ipu_clock_total(const ipu_clock *clock) {
    return clock->compute + clock->exchange + clock->sync + clock->link + clock->host + clock->remote;
}

bool ipu_clock_add(ipu_clock *clock, const ipu_clock *cost, int64_t times) {
    /* No part is negative, so if the total fits then each part does. */
    int64_t total;
    if (__builtin_mul_overflow(ipu_clock_total(cost), times, &total) ||
        __builtin_add_overflow(ipu_clock_total(clock), total, &total))
        return false;
    clock->compute += cost->compute * times;
    clock->exchange += cost->exchange * times;
    clock->sync += cost->sync * times;
    clock->link += cost->link * times;
    clock->host += cost->host * times;
    clock->remote += cost->remote * times;
    return true;
}

void ipu_clocks_meet(ipu_clock *clocks, int count) {
    int64_t latest = 0;
    for (int i = 0; i < count; i++)
        latest = ipu_max64(latest, ipu_clock_total(&clocks[i]));
    for (int i = 0; i < count; i++)
        clocks[i].sync += latest - ipu_clock_total(&clocks[i]);
}

bool ipu_clocks_transfer(ipu_clock *clocks, int count, const ipu_step *step) {
    for (int i = 0; i < count; i++) {
        ipu_clock share = {.host = step->ports[i] & IPU_PORT_HOST ? step->cost.host : 0,
                           .remote = step->ports[i] & IPU_PORT_REMOTE ? step->cost.remote : 0};
        int64_t spare = ipu_clock_total(&step->cost) - step->cost.sync - ipu_clock_total(&share);
        share.link = step->ports[i] & IPU_PORT_LINK ? ipu_min64(step->link_cycles, spare) : 0;
        share.sync = step->cost.sync + spare - share.link;
        if (!ipu_clock_add(&clocks[i], &share, 1))
            return false;
    }
    return true;
}

ipu_status *ipu_clock_overflow_error(void) {
    return ipu_error(IPU_INVALID, "one run would take too many cycles to count (2^63 or more)");
}
