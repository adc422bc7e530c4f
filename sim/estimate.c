/* A program's clocks without running it.
 *
 * A barrier forgets how far apart the IPUs were. So any stretch of a program does this to their clocks: it
 * adds a `head` to each, and then, if it has a barrier, makes them meet and adds a `tail`. Such effects
 * compose exactly, which lets each repeat and routine be walked once. Replicas keep in step, so to an
 * estimate a collective is no barrier. If some barriers stop only some IPUs, all waiting is left to
 * estimate_waits.c. */
#include "base/arithmetic.h"
#include "sim/clock.h"

#include <string.h>

typedef struct effect {
    bool meets;
    ipu_span *head, *tail; /* one for each IPU */
} effect;

typedef struct estimator {
    int ipus;
    ipu_arena scratch;
    effect *routines;
    ipu_span *period; /* these two are working space */
    ipu_clock *clocks;
    bool leaves_out_waits, overflowed, is_bound;
} estimator;

static bool effect_of(estimator *e, const ipu_sequence *sequence, effect *out_effect);

static ipu_span *end_of(const effect *so_far) {
    return so_far->meets ? so_far->tail : so_far->head;
}

static void add_span(estimator *e, ipu_span *span, ipu_span next) {
    e->overflowed |= !ipu_span_append(span, &next, 1);
}

static void add_spans(estimator *e, ipu_span *spans, const ipu_span *next, int64_t times) {
    for (int i = 0; i < e->ipus; i++)
        e->overflowed |= !ipu_span_append(&spans[i], &next[i], times);
}

/* For spans that start with no backlog: waits for the I/O tiles at the end, which leaves only a clock. */
static void settle(estimator *e, ipu_span *spans) {
    for (int i = 0; i < e->ipus; i++) {
        ipu_span whole = IPU_JOIN;
        add_span(e, &whole, spans[i]);
        add_span(e, &whole, IPU_JOIN);
        spans[i] = whole;
    }
}

/* A barrier for such spans, and then any transfer. */
static void meet(estimator *e, ipu_span *spans, const ipu_step *transfer) {
    settle(e, spans);
    for (int i = 0; i < e->ipus; i++)
        e->clocks[i] = spans[i].clock;
    ipu_clocks_meet(e->clocks, e->ipus, 1);
    e->overflowed |= transfer && !ipu_clocks_transfer(e->clocks, e->ipus, transfer);
    for (int i = 0; i < e->ipus; i++)
        spans[i].clock = e->clocks[i];
}

static void append_barrier(estimator *e, effect *so_far, const ipu_step *transfer) {
    for (int i = 0; !so_far->meets && i < e->ipus; i++)
        add_span(e, &so_far->head[i], IPU_JOIN);
    so_far->meets = true;
    meet(e, so_far->tail, transfer);
}

static void append(estimator *e, effect *so_far, const effect *next, int64_t times) {
    add_spans(e, end_of(so_far), next->head, next->meets ? 1 : times);
    if (!next->meets)
        return;
    append_barrier(e, so_far, NULL);
    if (times > 1) { /* from one pass's first barrier to the next pass's */
        memcpy(e->period, next->tail, (size_t)e->ipus * sizeof *e->period);
        add_spans(e, e->period, next->head, 1);
        meet(e, e->period, NULL);
        add_spans(e, so_far->tail, e->period, times - 1);
    }
    add_spans(e, so_far->tail, next->tail, 1);
}

static int64_t total(const ipu_span *settled) {
    return ipu_clock_total(&settled->clock);
}

static double longest(const estimator *e, const ipu_span *settled) {
    int64_t cycles = 0;
    for (int i = 0; i < e->ipus; i++)
        cycles = ipu_max64(cycles, total(&settled[i]));
    return (double)cycles;
}

/* Lengthens the head of `dearer` until it ends no earlier than `other`, however far apart the IPUs start.
 * Usually it already does. */
static void cover(estimator *e, effect *dearer, const effect *other) {
    int64_t tail_excess = INT64_MIN;
    for (int i = 0; i < e->ipus; i++)
        tail_excess = ipu_max64(tail_excess, total(&other->tail[i]) - total(&dearer->tail[i]));
    for (int i = 0; i < e->ipus; i++) {
        int64_t shortfall = total(&other->head[i]) - total(&dearer->head[i]);
        int64_t excess = other->meets ? tail_excess : -total(&dearer->tail[i]);
        if (__builtin_add_overflow(shortfall, excess, &shortfall))
            e->overflowed |= excess > 0;
        else if (shortfall > 0)
            e->overflowed |= !ipu_clock_add(&dearer->head[i].clock, &(ipu_clock){.sync = shortfall}, 1);
    }
    dearer->meets = true;
}

/* All the tiles need the predicate, so the two sets wait for each other on both sides of a branch. */
static bool effect_of_side(estimator *e, const ipu_sequence *side, effect *out_effect) {
    if (!effect_of(e, side, out_effect))
        return false;
    settle(e, out_effect->head);
    settle(e, out_effect->tail);
    return true;
}

static void append_branch(estimator *e, effect *so_far, const ipu_step *step) {
    effect taken;
    effect other;
    e->is_bound = true;
    if (!effect_of_side(e, step->body, &taken) || !effect_of_side(e, step->otherwise, &other))
        return;
    if (taken.meets || other.meets) {
        bool is_other_dearer =
            longest(e, other.head) + longest(e, other.tail) > longest(e, taken.head) + longest(e, taken.tail);
        effect *dearer = is_other_dearer ? &other : &taken;
        cover(e, dearer, is_other_dearer ? &taken : &other);
        append(e, so_far, dearer, 1);
        return;
    }
    for (int i = 0; i < e->ipus; i++) { /* with no barrier, each IPU has its own dearer branch */
        bool is_other_dearer = total(&other.head[i]) > total(&taken.head[i]);
        if (step->predicates[i])
            add_span(e, &end_of(so_far)[i], is_other_dearer ? other.head[i] : taken.head[i]);
    }
}

static void append_call(estimator *e, effect *so_far, const ipu_sequence *routine) {
    effect *known = &e->routines[routine->routine];
    if (known->head || effect_of(e, routine, known))
        append(e, so_far, known, 1);
}

static void append_transfer(estimator *e, effect *so_far, const ipu_step *step) {
    if (step->lane != IPU_LANE_IO && !e->leaves_out_waits) {
        append_barrier(e, so_far, step);
        return;
    }
    for (int i = 0; i < e->ipus; i++)
        if (ipu_step_stops(step, i))
            add_span(e, &end_of(so_far)[i],
                     step->lane == IPU_LANE_IO
                         ? ipu_step_span(step)
                         : (ipu_span){.clock = ipu_transfer_share(step, i), .joins = true});
}

static void append_step(estimator *e, effect *so_far, const ipu_step *step) {
    effect body;
    switch (step->kind) {
    case IPU_STEP_COMPUTE:
    case IPU_STEP_EXCHANGE:
    case IPU_STEP_COLLECTIVE:
        add_span(e, &end_of(so_far)[step->ipu], ipu_step_span(step));
        break;
    case IPU_STEP_TRANSFER:
        append_transfer(e, so_far, step);
        break;
    case IPU_STEP_REPEAT:
        if (step->count > 0 && effect_of(e, step->body, &body))
            append(e, so_far, &body, step->count);
        break;
    case IPU_STEP_BRANCH:
        append_branch(e, so_far, step);
        break;
    case IPU_STEP_CALL:
        if (step->body)
            append_call(e, so_far, step->body);
        break;
    }
}

/* False when memory runs out. */
static bool effect_of(estimator *e, const ipu_sequence *sequence, effect *out_effect) {
    ipu_span *spans = IPU_NEW(&e->scratch, ipu_span, 2 * e->ipus);
    if (!spans)
        return false;
    *out_effect = (effect){false, spans, spans + e->ipus};
    for (size_t i = 0; sequence && i < sequence->steps.count && !e->scratch.failed; i++)
        append_step(e, out_effect, sequence->steps.items[i]);
    return !e->scratch.failed;
}

static ipu_status *estimate(estimator *e, const ipu_program *program, ipu_clock *out_clocks) {
    e->routines = IPU_NEW(&e->scratch, effect, program->routine_count + 1);
    e->period = IPU_NEW(&e->scratch, ipu_span, e->ipus);
    e->clocks = out_clocks;
    effect whole;
    if (!e->routines || !e->period || !effect_of(e, &program->main, &whole))
        return ipu_no_memory();
    if (whole.meets) {
        meet(e, whole.head, NULL);
        add_spans(e, whole.head, whole.tail, 1);
    }
    settle(e, whole.head);
    for (int i = 0; i < e->ipus; i++)
        out_clocks[i] = whole.head[i].clock;
    if (e->overflowed)
        return ipu_clock_overflow_error();
    return e->leaves_out_waits ? ipu_estimate_waits(program, out_clocks) : NULL;
}

ipu_status *ipu_program_estimate(const ipu_program *program, ipu_clock *out_clocks, bool *out_is_bound) {
    estimator e = {.ipus = program->ipus, .leaves_out_waits = program->has_partial_barriers};
    ipu_status *status = estimate(&e, program, out_clocks);
    ipu_arena_release(&e.scratch);
    *out_is_bound = e.is_bound;
    return status;
}
