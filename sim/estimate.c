/* A program's clocks without running it.
 *
 * A barrier forgets how far apart the IPUs were. So any stretch of a program does this to their clocks: it
 * adds a `head` to each, and then, if it has a barrier, makes them meet and adds a `tail`. Such effects
 * compose exactly, which lets each repeat and routine be walked once. */
#include "base/arithmetic.h"
#include "sim/clock.h"

#include <string.h>

typedef struct effect {
    bool meets;
    ipu_clock *head, *tail; /* one for each IPU */
} effect;

typedef struct estimator {
    int ipus;
    ipu_arena scratch;
    effect *routines;
    ipu_clock *period; /* working space */
    bool overflowed, is_bound;
} estimator;

static bool effect_of(estimator *e, const ipu_sequence *sequence, effect *out_effect);

static ipu_clock *end_of(const effect *so_far) {
    return so_far->meets ? so_far->tail : so_far->head;
}

static void add_clocks(estimator *e, ipu_clock *clocks, const ipu_clock *costs, int64_t times) {
    for (int i = 0; i < e->ipus; i++)
        e->overflowed |= !ipu_clock_add(&clocks[i], &costs[i], times);
}

static void append_barrier(const estimator *e, effect *so_far) {
    ipu_clocks_meet(so_far->tail, e->ipus);
    so_far->meets = true;
}

static void append(estimator *e, effect *so_far, const effect *next, int64_t times) {
    add_clocks(e, end_of(so_far), next->head, next->meets ? 1 : times);
    if (!next->meets)
        return;
    append_barrier(e, so_far);
    if (times > 1) { /* from one pass's first barrier to the next pass's */
        memcpy(e->period, next->tail, (size_t)e->ipus * sizeof *e->period);
        add_clocks(e, e->period, next->head, 1);
        ipu_clocks_meet(e->period, e->ipus);
        add_clocks(e, so_far->tail, e->period, times - 1);
    }
    add_clocks(e, so_far->tail, next->tail, 1);
}

static double longest(const estimator *e, const ipu_clock *clocks) {
    int64_t cycles = 0;
    for (int i = 0; i < e->ipus; i++)
        cycles = ipu_max64(cycles, ipu_clock_total(&clocks[i]));
    return (double)cycles;
}

/* Lengthens the head of `dearer` until it ends no earlier than `other`, however far apart the IPUs start.
 * Usually it already does. */
static void cover(estimator *e, effect *dearer, const effect *other) {
    int64_t tail_excess = INT64_MIN;
    for (int i = 0; i < e->ipus; i++)
        tail_excess =
            ipu_max64(tail_excess, ipu_clock_total(&other->tail[i]) - ipu_clock_total(&dearer->tail[i]));
    for (int i = 0; i < e->ipus; i++) {
        int64_t shortfall = ipu_clock_total(&other->head[i]) - ipu_clock_total(&dearer->head[i]);
        int64_t excess = other->meets ? tail_excess : -ipu_clock_total(&dearer->tail[i]);
        if (__builtin_add_overflow(shortfall, excess, &shortfall))
            e->overflowed |= excess > 0;
        else if (shortfall > 0)
            e->overflowed |= !ipu_clock_add(&dearer->head[i], &(ipu_clock){.sync = shortfall}, 1);
    }
    dearer->meets = true;
}

static void append_branch(estimator *e, effect *so_far, const ipu_step *step) {
    effect taken;
    effect other;
    e->is_bound = true;
    if (!effect_of(e, step->body, &taken) || !effect_of(e, step->otherwise, &other))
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
        bool is_other_dearer = ipu_clock_total(&other.head[i]) > ipu_clock_total(&taken.head[i]);
        if (step->predicates[i])
            e->overflowed |=
                !ipu_clock_add(&end_of(so_far)[i], is_other_dearer ? &other.head[i] : &taken.head[i], 1);
    }
}

static void append_call(estimator *e, effect *so_far, const ipu_sequence *routine) {
    effect *known = &e->routines[routine->routine];
    if (known->head || effect_of(e, routine, known))
        append(e, so_far, known, 1);
}

static void append_step(estimator *e, effect *so_far, const ipu_step *step) {
    effect body;
    switch (step->kind) {
    case IPU_STEP_COMPUTE:
    case IPU_STEP_EXCHANGE:
        e->overflowed |= !ipu_clock_add(&end_of(so_far)[step->ipu], &step->cost, 1);
        break;
    case IPU_STEP_TRANSFER:
        append_barrier(e, so_far);
        e->overflowed |= !ipu_clocks_transfer(so_far->tail, e->ipus, step);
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
    ipu_clock *clocks = IPU_NEW(&e->scratch, ipu_clock, 2 * e->ipus);
    if (!clocks)
        return false;
    *out_effect = (effect){false, clocks, clocks + e->ipus};
    for (size_t i = 0; sequence && i < sequence->steps.count && !e->scratch.failed; i++)
        append_step(e, out_effect, sequence->steps.items[i]);
    return !e->scratch.failed;
}

static ipu_status *estimate(estimator *e, const ipu_program *program, ipu_clock *out_clocks) {
    e->routines = IPU_NEW(&e->scratch, effect, program->routine_count + 1);
    e->period = IPU_NEW(&e->scratch, ipu_clock, e->ipus);
    effect whole;
    if (!e->routines || !e->period || !effect_of(e, &program->main, &whole))
        return ipu_no_memory();
    memcpy(out_clocks, whole.head, (size_t)e->ipus * sizeof *out_clocks);
    if (whole.meets) {
        ipu_clocks_meet(out_clocks, e->ipus);
        add_clocks(e, out_clocks, whole.tail, 1);
    }
    return e->overflowed ? ipu_clock_overflow_error() : NULL;
}

ipu_status *ipu_program_estimate(const ipu_program *program, ipu_clock *out_clocks, bool *out_is_bound) {
    estimator e = {.ipus = program->ipus};
    ipu_status *status = estimate(&e, program, out_clocks);
    ipu_arena_release(&e.scratch);
    *out_is_bound = e.is_bound;
    return status;
}
