/* When each IPU finishes, if barriers stop only some of them.
 *
 * Steps only add to times and take the latest of several. So after any stretch of a program, time i is the
 * latest of (earlier time j + delay[i][j]). Such tables compose exactly, and a repeat's is found by squaring.
 * The times are those of each IPU's compute tiles, and then those of any I/O tiles. */
#include "base/arithmetic.h"
#include "sim/clock.h"

#include <string.h>

enum {
    UNRELATED = -1
};

typedef struct forecast {
    const ipu_program *program;
    size_t times;
    ipu_arena scratch;
    int64_t **routines;
    int64_t *spare; /* a table to work in */
    bool overflowed;
} forecast;

static int64_t *delays_of(forecast *f, const ipu_sequence *sequence);

static int64_t *row_of(const forecast *f, int64_t *delays, int ipu, bool of_io_tiles) {
    size_t first = of_io_tiles ? f->times - (size_t)f->program->ipus : 0;
    return delays + (first + (size_t)ipu) * f->times;
}

/* Each of `row` becomes at least `cycles` more than the same entry of `earlier`. */
static void follow(forecast *f, int64_t *row, const int64_t *earlier, int64_t cycles) {
    for (size_t j = 0; j < f->times; j++) {
        int64_t later = UNRELATED;
        if (earlier[j] != UNRELATED)
            f->overflowed |= __builtin_add_overflow(earlier[j], cycles, &later);
        row[j] = ipu_max64(row[j], later);
    }
}

static void join(forecast *f, int64_t *delays, int ipu) {
    follow(f, row_of(f, delays, ipu, false), row_of(f, delays, ipu, true), 0);
}

static void work(forecast *f, int64_t *delays, int ipu, const ipu_step *step) {
    int64_t *row = row_of(f, delays, ipu, step->lane == IPU_LANE_IO);
    if (step->lane != IPU_LANE_COMPUTE)
        follow(f, row, row_of(f, delays, ipu, step->lane != IPU_LANE_IO), 0);
    follow(f, row, row, ipu_clock_total(&step->cost));
}

static void transfer(forecast *f, int64_t *delays, const ipu_step *step) {
    int64_t *latest = f->spare;
    for (size_t j = 0; j < f->times; j++)
        latest[j] = UNRELATED;
    for (int ipu = 0; ipu < f->program->ipus; ipu++) {
        if (ipu_step_stops(step, ipu)) {
            work(f, delays, ipu, step);
            follow(f, latest, row_of(f, delays, ipu, false), 0);
        }
    }
    for (int ipu = 0; step->lane != IPU_LANE_IO && ipu < f->program->ipus; ipu++)
        if (ipu_step_stops(step, ipu))
            follow(f, row_of(f, delays, ipu, false), latest, 0);
}

/* The two may be one table. */
static void append(forecast *f, int64_t *delays, const int64_t *next) {
    const size_t n = f->times;
    for (size_t i = 0; i < n * n; i++)
        f->spare[i] = UNRELATED;
    for (size_t i = 0; i < n; i++)
        for (size_t k = 0; k < n; k++)
            if (next[i * n + k] != UNRELATED)
                follow(f, f->spare + i * n, delays + k * n, next[i * n + k]);
    memcpy(delays, f->spare, n * n * sizeof *delays);
}

static void repeat(forecast *f, int64_t *delays, const ipu_step *step) {
    int64_t *doubled = step->count > 0 ? delays_of(f, step->body) : NULL;
    for (int64_t count = step->count; doubled && count > 0; count /= 2) {
        if (count % 2)
            append(f, delays, doubled);
        if (count > 1)
            append(f, doubled, doubled);
    }
}

static void join_deciders(forecast *f, int64_t *delays, const ipu_step *step) {
    for (int ipu = 0; ipu < f->program->ipus; ipu++)
        if (step->predicates[ipu])
            join(f, delays, ipu);
}

/* Each delay is that of the side on which it is longer. */
static void branch(forecast *f, int64_t *delays, const ipu_step *step) {
    int64_t *taken = delays_of(f, step->body);
    const int64_t *other = delays_of(f, step->otherwise);
    if (!taken || !other)
        return;
    for (size_t i = 0; i < f->times * f->times; i++)
        taken[i] = ipu_max64(taken[i], other[i]);
    join_deciders(f, delays, step);
    append(f, delays, taken);
    join_deciders(f, delays, step);
}

static void call(forecast *f, int64_t *delays, const ipu_sequence *routine) {
    int64_t **known = &f->routines[routine->routine];
    if (!*known)
        *known = delays_of(f, routine);
    if (*known)
        append(f, delays, *known);
}

/* NULL when memory runs out. */
static int64_t *delays_of(forecast *f, const ipu_sequence *sequence) {
    int64_t *delays = ipu_arena_alloc(&f->scratch, f->times, f->times * sizeof *delays);
    for (size_t i = 0; delays && i < f->times * f->times; i++)
        delays[i] = i % (f->times + 1) ? UNRELATED : 0;
    for (size_t i = 0; delays && sequence && i < sequence->steps.count; i++) {
        const ipu_step *step = sequence->steps.items[i];
        if (ipu_step_is_on_one_ipu(step))
            work(f, delays, step->ipu, step);
        else if (step->kind == IPU_STEP_TRANSFER)
            transfer(f, delays, step);
        else if (step->kind == IPU_STEP_REPEAT)
            repeat(f, delays, step);
        else if (step->kind == IPU_STEP_BRANCH)
            branch(f, delays, step);
        else if (step->body)
            call(f, delays, step->body);
    }
    return f->scratch.failed ? NULL : delays;
}

static ipu_status *add_waits(forecast *f, ipu_clock *clocks) {
    f->routines = IPU_NEW(&f->scratch, int64_t *, f->program->routine_count + 1);
    f->spare = ipu_arena_alloc(&f->scratch, f->times, f->times * sizeof *f->spare);
    int64_t *delays = f->routines && f->spare ? delays_of(f, &f->program->main) : NULL;
    if (!delays)
        return ipu_no_memory();
    for (int ipu = 0; ipu < f->program->ipus; ipu++) {
        join(f, delays, ipu);
        const int64_t *row = row_of(f, delays, ipu, false);
        for (size_t j = 0; j < f->times; j++)
            clocks[ipu].sync += ipu_max64(row[j] - ipu_clock_total(&clocks[ipu]), 0);
    }
    return f->overflowed ? ipu_clock_overflow_error() : NULL;
}

ipu_status *ipu_estimate_waits(const ipu_program *program, ipu_clock *clocks) {
    forecast f = {.program = program, .times = (size_t)program->ipus * (program->io_tiles ? 2 : 1)};
    ipu_status *status = add_waits(&f, clocks);
    ipu_arena_release(&f.scratch);
    return status;
}
