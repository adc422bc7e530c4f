/* The table `timeline`: what each IPU does when. Its size is bounded however long the run, because a long
 * loop shows only its first passes and its last, and in a long program neighbouring steps merge. */
#include "base/arithmetic.h"
#include "engine/profile/tables.h"
#include "sim/clock.h"

#include <stdlib.h>
#include <string.h>

enum {
    WANTED_EVENTS = 25000,
    MAX_EVENTS = 80000,
    MAX_VISITS = 1 << 22,
    MOST_PASSES = 32,
    FEWEST_PASSES = 4 /* the pace of a loop is known from its third pass */
};

typedef enum activity {
    WORK,
    LINK,
    HOST,
    REMOTE,
    WAIT,
    SKIPPED
} activity;
static const char *const activity_names[] = {"work", "link", "host", "remote", "wait", "skipped"};

typedef struct event {
    activity activity;
    int64_t start, cycles, compute_cycles;
    int64_t op, stage; /* of the longest step in it; each may be IPU_NO_VALUE */
    int64_t longest_cycles;
    bool is_merged; /* it covers several ops */
} event;

/* An IPU's compute tiles, or its I/O tiles. */
typedef struct lane {
    int64_t now;
    event open; /* it may still grow */
} lane;

typedef struct tracer {
    ipu_tables *tables;
    int lane_count;
    lane *lanes;          /* two for each IPU */
    int64_t passes;       /* the most that are shown of a loop */
    int64_t grain_cycles; /* work merges up to this length */
    bool writes;          /* or else it only counts */
    int64_t events, visits;
    double work_cycles;
    bool has_stopped;
} tracer;

static void trace(tracer *t, const ipu_sequence *sequence);

static void close_event(tracer *t, int number) {
    event *e = &t->lanes[number].open;
    if (!e->cycles)
        return;
    if (t->writes)
        ipu_add_row(t->tables, IPU_TEXTS(activity_names[e->activity]),
                    IPU_NUMBERS(number / 2, number % 2, e->start, e->cycles, e->compute_cycles, e->op,
                                e->stage, e->is_merged));
    t->events++;
    t->has_stopped |= t->writes && t->events >= MAX_EVENTS;
    e->cycles = 0;
}

static bool can_merge(const tracer *t, const event *open, const event *next) {
    if (!open->cycles || open->activity != next->activity || open->start + open->cycles != next->start)
        return false;
    return open->stage == next->stage &&
           (open->op == next->op || open->cycles + next->cycles <= t->grain_cycles);
}

static void spend(tracer *t, int number, event next) {
    lane *l = &t->lanes[number];
    if (next.cycles <= 0)
        return;
    if (next.cycles > INT64_MAX - l->now) {
        t->has_stopped = true;
        return;
    }
    next.start = l->now;
    next.longest_cycles = next.cycles;
    l->now += next.cycles;
    t->work_cycles += next.activity == WORK ? (double)next.cycles : 0;
    if (!can_merge(t, &l->open, &next)) {
        close_event(t, number);
        l->open = next;
        return;
    }
    l->open.cycles += next.cycles;
    l->open.compute_cycles += next.compute_cycles;
    l->open.is_merged |= next.is_merged || next.op != l->open.op;
    if (next.cycles > l->open.longest_cycles) {
        l->open.longest_cycles = next.cycles;
        l->open.op = next.op;
    }
}

static event of_no_op(activity kind, int64_t cycles) {
    return (event){.activity = kind, .cycles = cycles, .op = IPU_NO_VALUE, .stage = IPU_NO_VALUE};
}

static event event_of(const tracer *t, const ipu_step *step, int ipu, activity kind) {
    event e = of_no_op(kind, ipu_clock_total(&step->cost));
    if (step->kind != IPU_STEP_TRANSFER) {
        const ipu_source *source = ipu_source_of_step(t->tables->executable, step);
        e.compute_cycles = step->cost.compute;
        e.op = (int64_t)source->op;
        e.stage = source->stage == IPU_UNPLACED ? IPU_NO_VALUE : source->stage;
    }
    double most_bytes = 0;
    for (size_t i = 0; (kind == HOST || kind == REMOTE) && i < step->transfers.count; i++) {
        const ipu_transfer *transfer = &step->transfers.items[i];
        double bytes = ipu_off_chip_bytes(t->tables->program, transfer, ipu, kind == REMOTE);
        e.is_merged |= bytes > 0 && most_bytes > 0 && e.op != (int64_t)transfer->op;
        if (bytes > most_bytes) {
            most_bytes = bytes;
            e.op = (int64_t)transfer->op;
        }
    }
    return e;
}

static void wait_until(tracer *t, int ipu, int64_t time) {
    int number = 2 * ipu;
    spend(t, number, of_no_op(WAIT, time - t->lanes[number].now));
}

static void join(tracer *t, int ipu) {
    wait_until(t, ipu, t->lanes[2 * ipu + 1].now);
}

static void perform(tracer *t, const ipu_step *step, int ipu, activity kind) {
    int number = 2 * ipu;
    if (step->lane == IPU_LANE_BOTH)
        join(t, ipu);
    if (step->lane == IPU_LANE_IO) {
        t->lanes[number + 1].now = ipu_max64(t->lanes[number + 1].now, t->lanes[number].now);
        number++;
    }
    spend(t, number, event_of(t, step, ipu, kind));
}

/* An IPU that uses several ports at once shows the one that takes longest. */
static activity part_in(const ipu_step *transfer, int ipu) {
    if (!transfer->ports[ipu])
        return WAIT;
    ipu_clock share = ipu_transfer_share(transfer, ipu);
    if (share.link > ipu_max64(share.host, share.remote) || transfer->ports[ipu] == IPU_PORT_LINK)
        return LINK;
    return share.remote > share.host ? REMOTE : HOST;
}

static void transfer(tracer *t, const ipu_step *step) {
    int64_t latest = 0;
    for (int number = 0; number < t->lane_count; number++)
        if (ipu_step_stops(step, number / 2))
            latest = ipu_max64(latest, t->lanes[number].now);
    for (int ipu = 0; ipu < t->lane_count / 2; ipu++) {
        if (!ipu_step_stops(step, ipu))
            continue;
        if (step->lane != IPU_LANE_IO)
            wait_until(t, ipu, latest);
        perform(t, step, ipu, part_in(step, ipu));
    }
}

/* The passes that are left out go at the pace of the one before them. */
static void skip(tracer *t, const int64_t *pass_starts, int64_t passes) {
    for (int number = 0; number < t->lane_count; number++) {
        int64_t cycles;
        if (__builtin_mul_overflow(t->lanes[number].now - pass_starts[number], passes, &cycles))
            t->has_stopped = true;
        else
            spend(t, number, of_no_op(SKIPPED, cycles));
    }
}

static void repeat(tracer *t, const ipu_step *step) {
    int64_t shown = ipu_min64(step->count, t->passes);
    int64_t *starts = shown < step->count ? malloc((size_t)t->lane_count * sizeof *starts) : NULL;
    if (shown < step->count && !starts)
        t->has_stopped = t->tables->scratch.failed = true;
    for (int64_t pass = 0; pass < shown && !t->has_stopped; pass++) {
        if (starts && pass > 0 && pass == shown - 1)
            skip(t, starts, step->count - shown);
        for (int number = 0; starts && number < t->lane_count; number++)
            starts[number] = t->lanes[number].now;
        trace(t, step->body);
    }
    free(starts);
}

static void join_deciders(tracer *t, const ipu_step *step) {
    for (int ipu = 0; step->predicates && ipu < t->lane_count / 2; ipu++)
        if (step->predicates[ipu])
            join(t, ipu);
}

static void trace(tracer *t, const ipu_sequence *sequence) {
    for (size_t i = 0; sequence && i < sequence->steps.count && !t->has_stopped; i++) {
        const ipu_step *step = sequence->steps.items[i];
        t->has_stopped = ++t->visits >= MAX_VISITS;
        if (ipu_step_is_on_one_ipu(step)) {
            perform(t, step, step->ipu, step->kind == IPU_STEP_COLLECTIVE ? LINK : WORK);
        } else if (step->kind == IPU_STEP_TRANSFER) {
            transfer(t, step);
        } else if (step->kind == IPU_STEP_REPEAT) {
            repeat(t, step);
        } else {
            join_deciders(t, step);
            trace(t, ipu_sequence_followed(t->tables, step));
            join_deciders(t, step);
        }
    }
}

static void trace_run(tracer *t) {
    memset(t->lanes, 0, (size_t)t->lane_count * sizeof *t->lanes);
    t->events = t->visits = 0;
    t->work_cycles = 0;
    t->has_stopped = false;
    trace(t, &t->tables->program->main);
    for (int number = 0; number < t->lane_count; number += 2) {
        int64_t rest = ipu_clock_total(&t->tables->clocks[number / 2]) - t->lanes[number].now;
        if (t->has_stopped)
            spend(t, number, of_no_op(SKIPPED, rest));
        else
            join(t, number / 2);
        close_event(t, number);
        close_event(t, number + 1);
    }
}

void ipu_write_timeline(ipu_tables *tables) {
    tracer t = {.tables = tables, .lane_count = 2 * tables->program->ipus, .passes = FEWEST_PASSES};
    t.lanes = IPU_NEW(&tables->scratch, lane, t.lane_count);
    if (!t.lanes)
        return;
    trace_run(&t);
    if (t.events > WANTED_EVENTS)
        t.grain_cycles = (int64_t)(2 * t.work_cycles / WANTED_EVENTS);
    while (t.events <= WANTED_EVENTS && !t.has_stopped && t.passes < MOST_PASSES) {
        t.passes *= 2;
        trace_run(&t);
    }
    if (t.passes > FEWEST_PASSES && (t.events > WANTED_EVENTS || t.has_stopped))
        t.passes /= 2;
    ipu_begin_table(
        tables, "timeline",
        "activity TEXT, ipu INT, on_io_tiles INT, start INT, cycles INT, compute_cycles INT, op INT,"
        " stage INT, is_merged INT");
    t.writes = true;
    trace_run(&t);
}
