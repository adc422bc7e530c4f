#include "engine/lower/liveness.h"

#include "base/map.h"

typedef struct loop {
    const struct loop *outer;
    ipu_step *step;
    int64_t start, end;
} loop;

typedef struct last_use {
    ipu_step *step;
    const loop *loop; /* the buffer is older than this loop and used in it, so it outlasts it */
} last_use;

typedef struct walk {
    ipu_arena *arena, *lasting;
    ipu_liveness *liveness;
    ipu_sequence *const *frames;
    ipu_map frame_slots; /* from a sequence's address to its place in `frames` */
    last_use *uses;
    size_t frame;
    int64_t time;
    const loop *loop;
    /* The frame may use a callee's parameters long before the call, and its results long after. */
    int64_t prepared_time; /* when a parameter for the next call was first written; 0 until then */
    int64_t fetched_time;  /* of the last call, or the last read of a callee's buffer */
    IPU_VECTOR(ipu_lifetime *) fetched; /* the callee's buffers that this step reads */
} walk;

static size_t frame_of(const walk *w, const ipu_sequence *sequence) {
    uintptr_t key = (uintptr_t)sequence;
    return (size_t)((ipu_sequence *const *)ipu_map_get(&w->frame_slots, &key, sizeof key) - w->frames);
}

/* Keeps the callee's frame clear of this one at each moment from `first` until now. */
static void add_sites(walk *w, const ipu_sequence *callee, int64_t first) {
    for (int64_t time = first; time <= w->time; time++)
        (void)IPU_PUSH(w->lasting, w->liveness->sites, (ipu_call_site){w->frame, frame_of(w, callee), time});
}

/* A callee's parameter is live from its start, and its result to its end. */
static void touch_callees(walk *w, const ipu_buffer *buffer, bool is_written) {
    ipu_lifetime *lifetime = &w->liveness->lifetimes[buffer->index];
    lifetime->frame = frame_of(w, buffer->frame);
    if (is_written) {
        w->prepared_time = w->prepared_time ? w->prepared_time : w->time;
        lifetime->first = 1;
        lifetime->last = lifetime->last ? lifetime->last : 1;
    } else {
        add_sites(w, buffer->frame, w->fetched_time + 1);
        w->fetched_time = w->time;
        lifetime->last = INT64_MAX;
        w->uses[buffer->index] = (last_use){0};
        (void)IPU_PUSH(w->arena, w->fetched, lifetime);
    }
}

static void end_step(walk *w) {
    for (size_t i = 0; w->prepared_time && i < w->fetched.count; i++)
        w->fetched.items[i]->avoids_parameters = w->fetched.items[i]->first > 1;
    w->fetched.count = 0;
}

static void touch(walk *w, ipu_step *step, const ipu_buffer *buffer, bool is_written) {
    if (!buffer || buffer->always_live)
        return;
    ipu_lifetime *lifetime = &w->liveness->lifetimes[buffer->index];
    last_use *use = &w->uses[buffer->index];
    if (buffer->frame != w->frames[w->frame]) {
        touch_callees(w, buffer, is_written);
        return;
    }
    lifetime->frame = w->frame;
    if (!lifetime->first) /* only a parameter is read before the frame writes it */
        lifetime->first = is_written ? w->time : 1;
    lifetime->last = w->time;
    use->step = step;
    for (const loop *l = w->loop; l && l->start > lifetime->first; l = l->outer)
        use->loop = l;
}

static void touch_route(walk *w, ipu_step *step, const ipu_route *route, bool writes_dest) {
    touch(w, step, route->source, false);
    touch(w, step, route->dest, writes_dest);
}

static void touch_data(walk *w, ipu_step *step, int ipus) {
    for (size_t i = 0; i < step->operands.count; i++) {
        const ipu_operand *operand = &step->operands.items[i];
        if (operand->route)
            touch_route(w, step, operand->route, true);
        else
            touch(w, step, operand->buffer, operand->written);
    }
    for (size_t i = 0; i < step->routes.count; i++)
        touch_route(w, step, step->routes.items[i], true);
    for (size_t i = 0; i < step->transfers.count; i++) {
        const ipu_transfer *transfer = &step->transfers.items[i];
        touch_route(w, step, transfer->route, !ipu_transfer_is_store(transfer));
        if (transfer->entry)
            touch(w, step, transfer->entry->buffer, false);
    }
    for (size_t i = 0; step->host_work && i < step->host_work->count; i++)
        if (step->host_work->operands[i].route)
            touch_route(w, step, step->host_work->operands[i].route, i >= step->host_work->input_count);
    for (int ipu = 0; step->predicates && ipu < ipus; ipu++)
        if (step->predicates[ipu])
            touch(w, step, step->predicates[ipu]->buffer, false);
}

static void walk_sequence(walk *w, const ipu_sequence *sequence, int ipus) {
    for (size_t i = 0; i < sequence->steps.count; i++) {
        ipu_step *step = sequence->steps.items[i];
        w->liveness->moments[step->index] = (ipu_moment){w->frame, ++w->time};
        if (step->kind == IPU_STEP_CALL) {
            add_sites(w, step->body, w->prepared_time ? w->prepared_time : w->time);
            w->prepared_time = 0;
            w->fetched_time = w->time;
        } else if (step->kind == IPU_STEP_BRANCH) {
            walk_sequence(w, step->body, ipus);
            walk_sequence(w, step->otherwise, ipus);
            w->time++; /* the predicates are retired after the step, so they must last that long */
        } else if (step->kind == IPU_STEP_REPEAT) {
            loop *inner = IPU_NEW(w->arena, loop, 1);
            if (!inner)
                return;
            *inner = (loop){w->loop, step, w->time, 0};
            w->loop = inner;
            walk_sequence(w, step->body, ipus);
            inner->end = ++w->time;
            w->loop = inner->outer;
        }
        touch_data(w, step, ipus);
        end_step(w);
    }
}

ipu_status *ipu_find_liveness(ipu_program *program, size_t frame_count, ipu_sequence *const *frames,
                              ipu_arena *arena, ipu_liveness *out_liveness) {
    ipu_arena *lasting = &program->arena;
    *out_liveness = (ipu_liveness){.frame_count = frame_count,
                                   .last_times = IPU_NEW(lasting, int64_t, frame_count),
                                   .moments = IPU_NEW(lasting, ipu_moment, program->steps.count),
                                   .lifetimes = IPU_NEW(lasting, ipu_lifetime, program->buffers.count)};
    if (lasting->failed)
        return ipu_no_memory();
    walk w = {.arena = arena,
              .lasting = lasting,
              .liveness = out_liveness,
              .frames = frames,
              .uses = IPU_NEW(arena, last_use, program->buffers.count)};
    for (size_t f = 0; f < frame_count; f++) {
        uintptr_t key = (uintptr_t)frames[f];
        ipu_map_put(arena, &w.frame_slots, &key, sizeof key, (void *)&frames[f]);
    }
    for (; w.frame < frame_count && !arena->failed; w.frame++) {
        w.time = w.fetched_time = 1;
        walk_sequence(&w, frames[w.frame], program->ipus);
        out_liveness->last_times[w.frame] = w.time;
    }
    for (size_t b = 0; b < program->buffers.count && !arena->failed; b++) {
        last_use use = w.uses[b];
        if (use.loop && use.loop->end > out_liveness->lifetimes[b].last) {
            out_liveness->lifetimes[b].last = use.loop->end;
            use.step = use.loop->step;
        }
        if (use.step)
            (void)IPU_PUSH(&program->arena, use.step->retired, program->buffers.items[b]);
    }
    return arena->failed || program->arena.failed ? ipu_no_memory() : NULL;
}
