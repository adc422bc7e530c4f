/* The tables `liveness` and `peaks`. They count as the allocator does: a routine's tensors come on top of
 * what is live at its fullest call. */
#include "base/arithmetic.h"
#include "engine/lower/liveness.h"
#include "engine/profile/tables.h"

#include <string.h>

enum {
    MAX_POINTS = 600, /* of one curve */
    MAX_ROWS = 40000,
    WHOLE_IPU = -1
};

typedef struct frame {
    int64_t times;       /* one more than its last */
    int64_t *live_bytes; /* by time */
    int64_t base_bytes;
    const ipu_call_site *fullest_call;
    int64_t peak_time; /* 0 unless the peak is in this frame, or in one that it calls */
    bool is_listed;
} frame;

typedef struct curve {
    ipu_tables *tables;
    const ipu_liveness *liveness;
    frame *frames;
    const ipu_step **order; /* every step once, with each routine at its first call */
    size_t step_count;
    int ipu;
    int64_t tile;
    int64_t always_live_bytes;
    IPU_VECTOR(const ipu_buffer *) * peaks; /* for each IPU, and then its fullest tile */
} curve;

static int64_t bytes_of(const curve *c, const ipu_buffer *buffer) {
    if (buffer->ipu != c->ipu)
        return 0;
    if (c->tile == WHOLE_IPU)
        return buffer->slot_bytes * buffer->slot_count;
    return ipu_buffer_slot_on(buffer, c->tile) < 0 ? 0 : buffer->slot_bytes;
}

static void list_steps(curve *c, const ipu_sequence *sequence) {
    for (size_t i = 0; sequence && i < sequence->steps.count; i++) {
        const ipu_step *step = sequence->steps.items[i];
        c->order[c->step_count++] = step;
        if (step->kind == IPU_STEP_CALL && step->body && step->body->steps.count) {
            frame *callee = &c->frames[c->liveness->moments[step->body->steps.items[0]->index].frame];
            if (callee->is_listed)
                continue;
            callee->is_listed = true;
        }
        list_steps(c, step->body);
        list_steps(c, step->otherwise);
    }
}

static void add_up_frames(curve *c) {
    const ipu_program *program = c->tables->program;
    for (frame *f = c->frames; f < c->frames + c->liveness->frame_count; f++) {
        memset(f->live_bytes, 0, (size_t)(f->times + 1) * sizeof *f->live_bytes);
        *f = (frame){.times = f->times, .live_bytes = f->live_bytes};
    }
    c->always_live_bytes = 0;
    for (size_t b = 0; b < program->buffers.count; b++) {
        const ipu_lifetime *lifetime = &c->liveness->lifetimes[b];
        int64_t bytes = bytes_of(c, program->buffers.items[b]);
        frame *f = &c->frames[lifetime->frame];
        if (!lifetime->first) {
            c->always_live_bytes += bytes;
        } else {
            f->live_bytes[lifetime->first] += bytes;
            f->live_bytes[ipu_min64(lifetime->last, f->times - 1) + 1] -= bytes;
        }
    }
    size_t s = c->liveness->sites.count;
    for (size_t number = c->liveness->frame_count; number-- > 0;) { /* callers first */
        frame *f = &c->frames[number];
        f->live_bytes[0] = f->base_bytes;
        for (int64_t time = 1; time < f->times; time++)
            f->live_bytes[time] += f->live_bytes[time - 1];
        for (; s > 0 && c->liveness->sites.items[s - 1].frame == number; s--) {
            const ipu_call_site *site = &c->liveness->sites.items[s - 1];
            frame *callee = &c->frames[site->callee];
            if (f->live_bytes[site->time] >= callee->base_bytes) {
                callee->base_bytes = f->live_bytes[site->time];
                callee->fullest_call = site;
            }
        }
    }
}

static void find_peak(curve *c) {
    ipu_moment peak = {c->liveness->frame_count - 1, 1};
    for (size_t number = c->liveness->frame_count; number-- > 0;)
        for (int64_t time = 1; time < c->frames[number].times; time++)
            if (c->frames[number].live_bytes[time] > c->frames[peak.frame].live_bytes[peak.time])
                peak = (ipu_moment){number, time};
    c->frames[peak.frame].peak_time = peak.time;
    for (const ipu_call_site *site = c->frames[peak.frame].fullest_call; site;
         site = c->frames[site->frame].fullest_call)
        c->frames[site->frame].peak_time = site->time;
    const ipu_program *program = c->tables->program;
    for (size_t b = 0; b < program->buffers.count; b++) {
        const ipu_lifetime *lifetime = &c->liveness->lifetimes[b];
        int64_t time = c->frames[lifetime->frame].peak_time;
        bool is_live = !lifetime->first || (lifetime->first <= time && time <= lifetime->last);
        if (!is_live || !bytes_of(c, program->buffers.items[b]))
            continue;
        c->tables->roles[b].is_at_peak |= c->tile == WHOLE_IPU && !program->buffers.items[b]->always_live;
        (void)IPU_PUSH(&c->tables->scratch, c->peaks[2 * c->ipu + (c->tile != WHOLE_IPU)],
                       program->buffers.items[b]);
    }
}

static bool is_shown(const curve *c, const ipu_step *step) {
    return step->kind == IPU_STEP_TRANSFER ? step->ports[c->ipu] != 0
                                           : ipu_step_is_on_one_ipu(step) && step->ipu == c->ipu;
}

/* A long program keeps only the fullest step of each few. */
static void write_curve(const curve *c) {
    int64_t count = 0;
    for (size_t s = 0; s < c->step_count; s++)
        count += is_shown(c, c->order[s]);
    int64_t stride = ipu_ceil_div(count, ipu_min64(MAX_POINTS, MAX_ROWS / 2 / c->tables->program->ipus));
    const ipu_step *fullest = NULL;
    int64_t most_bytes = 0;
    int64_t position = 0;
    for (size_t s = 0; s < c->step_count; s++) {
        if (!is_shown(c, c->order[s]))
            continue;
        ipu_moment moment = c->liveness->moments[c->order[s]->index];
        int64_t bytes = c->frames[moment.frame].live_bytes[moment.time];
        if (!fullest || bytes > most_bytes) {
            fullest = c->order[s];
            most_bytes = bytes;
        }
        if (++position % stride && position < count)
            continue;
        ipu_add_row(c->tables, 0, NULL,
                    IPU_NUMBERS(c->ipu, c->tile == WHOLE_IPU ? IPU_NO_VALUE : c->tile, position,
                                (int64_t)ipu_source_of_step(c->tables->executable, fullest)->op,
                                c->always_live_bytes + most_bytes));
        fullest = NULL;
    }
}

static bool start(curve *c) {
    ipu_arena *arena = &c->tables->scratch;
    const ipu_program *program = c->tables->program;
    c->frames = IPU_NEW(arena, frame, c->liveness->frame_count);
    c->order = IPU_NEW(arena, const ipu_step *, program->steps.count);
    c->peaks = ipu_arena_alloc(arena, 2 * (size_t)program->ipus, sizeof *c->peaks);
    for (size_t f = 0; c->frames && f < c->liveness->frame_count; f++) {
        c->frames[f].times = c->liveness->last_times[f] + 1;
        c->frames[f].live_bytes = IPU_NEW(arena, int64_t, c->frames[f].times + 1);
    }
    if (arena->failed)
        return false;
    list_steps(c, &program->main);
    return true;
}

void ipu_write_liveness(ipu_tables *t) {
    curve c = {.tables = t, .liveness = t->executable->liveness};
    if (!start(&c))
        return;
    ipu_begin_table(t, "liveness", "ipu INT, tile INT, position INT, op INT, live_bytes INT");
    for (int i = 0; i < 2 * t->program->ipus; i++) {
        c.ipu = i / 2;
        c.tile = i % 2 ? t->executable->memory[c.ipu].fullest_tile : WHOLE_IPU;
        add_up_frames(&c);
        find_peak(&c);
        write_curve(&c);
    }
    ipu_begin_table(t, "peaks", "ipu INT, tile INT, buffer INT");
    for (int i = 0; i < 2 * t->program->ipus; i++)
        for (size_t b = 0; b < c.peaks[i].count; b++)
            ipu_add_row(t, 0, NULL,
                        IPU_NUMBERS(i / 2, i % 2 ? t->executable->memory[i / 2].fullest_tile : IPU_NO_VALUE,
                                    (int64_t)c.peaks[i].items[b]->index));
}
