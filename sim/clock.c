#include "sim/clock.h"

#include "base/arithmetic.h"

int64_t ipu_clock_total(const ipu_clock *clock) {
    return clock->compute + clock->exchange + clock->sync + clock->link + clock->host + clock->remote +
           clock->io_tiles;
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
    clock->io_tiles += cost->io_tiles * times;
    return true;
}

ipu_span ipu_step_span(const ipu_step *step) {
    const int64_t cycles = ipu_clock_total(&step->cost);
    if (step->lane == IPU_LANE_IO)
        return (ipu_span){.shift = cycles};
    return step->lane == IPU_LANE_BOTH ? (ipu_span){.clock = step->cost, .joins = true}
                                       : (ipu_span){.clock = step->cost, .shift = -cycles};
}

static bool move_backlog(const ipu_span *span, int64_t *backlog) {
    if (__builtin_add_overflow(*backlog, span->shift, backlog))
        return false;
    *backlog = ipu_max64(*backlog, span->floor);
    return true;
}

bool ipu_span_apply(const ipu_span *span, ipu_clock *clock, int64_t *backlog) {
    if (!move_backlog(span, backlog) || !ipu_clock_add(clock, &span->clock, 1))
        return false;
    if (!span->joins)
        return true;
    const ipu_clock wait = {.io_tiles = *backlog};
    *backlog = span->left;
    return ipu_clock_add(clock, &wait, 1);
}

static bool append_once(ipu_span *span, ipu_span next) {
    if (span->joins)
        return ipu_span_apply(&next, &span->clock, &span->left);
    span->joins = next.joins;
    span->left = next.left;
    return ipu_clock_add(&span->clock, &next.clock, 1) && move_backlog(&next, &span->floor) &&
           !__builtin_add_overflow(span->shift, next.shift, &span->shift);
}

bool ipu_span_append(ipu_span *span, const ipu_span *next, int64_t times) {
    for (ipu_span doubled = *next; times > 0; times /= 2)
        if ((times % 2 && !append_once(span, doubled)) || (times > 1 && !append_once(&doubled, doubled)))
            return false;
    return true;
}

void ipu_clocks_meet(ipu_clock *clocks, int count, int stride) {
    int64_t latest = 0;
    for (int i = 0; i < count * stride; i += stride)
        latest = ipu_max64(latest, ipu_clock_total(&clocks[i]));
    for (int i = 0; i < count * stride; i += stride)
        clocks[i].sync += latest - ipu_clock_total(&clocks[i]);
}

ipu_clock ipu_transfer_share(const ipu_step *step, int ipu) {
    ipu_clock share = {.host = step->ports[ipu] & IPU_PORT_HOST ? step->cost.host : 0,
                       .remote = step->ports[ipu] & IPU_PORT_REMOTE ? step->cost.remote : 0};
    int64_t spare = ipu_clock_total(&step->cost) - step->cost.sync - ipu_clock_total(&share);
    share.link = step->ports[ipu] & IPU_PORT_LINK ? ipu_min64(step->link_cycles, spare) : 0;
    share.sync = step->cost.sync + spare - share.link;
    return share;
}

bool ipu_clocks_transfer(ipu_clock *clocks, int count, const ipu_step *step) {
    int64_t latest = 0;
    for (int i = 0; i < count; i++)
        if (ipu_step_stops(step, i))
            latest = ipu_max64(latest, ipu_clock_total(&clocks[i]));
    for (int i = 0; i < count; i++) {
        if (!ipu_step_stops(step, i))
            continue;
        clocks[i].sync += latest - ipu_clock_total(&clocks[i]);
        const ipu_clock share = ipu_transfer_share(step, i);
        if (!ipu_clock_add(&clocks[i], &share, 1))
            return false;
    }
    return true;
}

ipu_status *ipu_clock_overflow_error(void) {
    return ipu_error(IPU_INVALID, "one run would take too many cycles to count (2^63 or more)");
}
