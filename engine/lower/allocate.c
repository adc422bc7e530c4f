/* Each tile is allocated on its own: buffers that are always live first, then each frame in order of time. A
 * routine's frame starts above whatever is live at any of its call sites, so its addresses are fixed. */
#include "engine/lower/allocate.h"

#include "base/arithmetic.h"
#include "base/cancel.h"
#include "engine/lower/heap.h"
#include "engine/lower/liveness.h"
#include "engine/lower/tile_contents.h"

#include <stdlib.h>
#include <string.h>

typedef enum event_kind {
    TAKE,
    CALL,
    GIVE_BACK
} event_kind;

typedef struct event {
    size_t frame; /* counted so that callers come first; 0 is for what is always live */
    int64_t time;
    event_kind kind;
    ipu_buffer *buffer;
    size_t callee;
} event;

typedef IPU_VECTOR(event) event_list;

/* Tiles go through the events together, so that a long program is not read from memory once for each. */
enum {
    BATCH_TILES = 32
};

typedef struct tile_state {
    ipu_heap heap;
    int64_t high_water, live_bytes;
    int64_t parameters_end; /* of the current frame */
    ipu_tile_use use;
    const event *peak; /* that set the high-water mark */
} tile_state;

/* The most that any caller of a routine holds. */
typedef struct frame_start {
    int64_t top, live_bytes;
    const event *call; /* that set the top */
} frame_start;

typedef struct allocator {
    const ipu_executable *executable;
    ipu_program *program;
    ipu_tile_use *tile_uses;
    ipu_arena *arena;
    ipu_liveness liveness;
    size_t frame_count;
    event_list *events; /* for each IPU */
    /* For the current batch of tiles. */
    int64_t first_tile, tile_count;
    tile_state tiles[BATCH_TILES];
    frame_start (*frame_starts)[BATCH_TILES];
    int64_t (*offsets)[BATCH_TILES]; /* by buffer index */
} allocator;

static int by_order(const void *a, const void *b) {
    const event *x = a;
    const event *y = b;
    if (x->frame != y->frame)
        return x->frame < y->frame ? -1 : 1;
    if (x->time != y->time)
        return x->time < y->time ? -1 : 1;
    if (x->kind != y->kind)
        return x->kind < y->kind ? -1 : 1;
    if (x->kind == CALL)
        return 0;
    /* A step's result is made before its exchange buffers, which die first: it goes below them. */
    return (x->buffer->index > y->buffer->index) - (x->buffer->index < y->buffer->index);
}

static void list_events(allocator *a) {
    size_t ipus = (size_t)a->program->ipus;
    bool *is_on_ipu = IPU_NEW(a->arena, bool, a->frame_count *ipus); /* the frame, or one that it calls */
    for (size_t b = 0; is_on_ipu && b < a->program->buffers.count; b++) {
        ipu_buffer *buffer = a->program->buffers.items[b];
        const ipu_lifetime *lifetime = &a->liveness.lifetimes[b];
        event_list *events = &a->events[buffer->ipu];
        size_t frame = lifetime->first ? a->frame_count - lifetime->frame : 0;
        (void)IPU_PUSH(a->arena, *events, (event){frame, lifetime->first, TAKE, buffer, 0});
        if (frame) {
            (void)IPU_PUSH(a->arena, *events, (event){frame, lifetime->last, GIVE_BACK, buffer, 0});
            is_on_ipu[lifetime->frame * ipus + (size_t)buffer->ipu] = true;
        }
    }
    for (size_t s = 0; is_on_ipu && s < a->liveness.sites.count; s++) {
        const ipu_call_site *site = &a->liveness.sites.items[s];
        for (size_t ipu = 0; ipu < ipus; ipu++) {
            if (!is_on_ipu[site->callee * ipus + ipu])
                continue;
            is_on_ipu[site->frame * ipus + ipu] = true;
            (void)IPU_PUSH(
                a->arena, a->events[ipu],
                (event){a->frame_count - site->frame, site->time, CALL, NULL, a->frame_count - site->callee});
        }
    }
}

static void apply(allocator *a, const event *e) {
    const ipu_buffer buffer = *e->buffer;
    int64_t *offsets = a->offsets[buffer.index];
    const bool avoids_parameters = a->liveness.lifetimes[buffer.index].avoids_parameters;
    for (int64_t t = 0; t < a->tile_count; t++) {
        tile_state *tile = &a->tiles[t];
        int64_t slot = ipu_buffer_slot_on(&buffer, a->first_tile + t);
        if (slot < 0)
            continue;
        if (e->kind == GIVE_BACK) {
            tile->live_bytes -= buffer.slot_bytes;
            ipu_heap_give_back(&tile->heap, offsets[t], buffer.slot_bytes);
            continue;
        }
        offsets[t] = avoids_parameters
                         ? ipu_heap_take_above(&tile->heap, buffer.slot_bytes, tile->parameters_end)
                         : ipu_heap_take(&tile->heap, buffer.slot_bytes);
        if (e->time == 1)
            tile->parameters_end = tile->heap.top;
        tile->live_bytes += buffer.slot_bytes;
        tile->use.peak_live_bytes = ipu_max64(tile->use.peak_live_bytes, tile->live_bytes);
        tile->use.always_live_bytes += e->frame == 0 ? buffer.slot_bytes : 0;
        if (buffer.offset_words)
            buffer.offset_words[slot] = (uint32_t)(offsets[t] / IPU_WORD_BYTES);
        if (tile->heap.top > tile->high_water) {
            tile->high_water = tile->heap.top;
            tile->peak = e;
        }
    }
}

static void start_frame(tile_state *tile, frame_start start) {
    tile->heap = (ipu_heap){start.top, tile->heap.holes, 0};
    tile->live_bytes = start.live_bytes;
    tile->parameters_end = 0;
}

static void note_call(const tile_state *tile, const event *call, frame_start *start) {
    *start =
        (frame_start){ipu_max64(start->top, tile->heap.top), ipu_max64(start->live_bytes, tile->live_bytes),
                      tile->heap.top > start->top ? call : start->call};
}

static void allocate_batch(allocator *a, const event_list *events) {
    memset(a->frame_starts, 0, (a->frame_count + 1) * sizeof *a->frame_starts);
    for (int t = 0; t < BATCH_TILES; t++)
        a->tiles[t] = (tile_state){.heap.holes = a->tiles[t].heap.holes};
    size_t frame = 0;
    for (size_t i = 0; i < events->count; i++) {
        const event *e = &events->items[i];
        for (int t = 0; e->frame != frame && frame > 0 && t < BATCH_TILES; t++)
            start_frame(&a->tiles[t], a->frame_starts[e->frame][t]);
        frame = e->frame;
        if (e->kind != CALL)
            apply(a, e);
        for (int t = 0; e->kind == CALL && t < BATCH_TILES; t++)
            note_call(&a->tiles[t], e, &a->frame_starts[e->callee][t]);
    }
}

static void rank_item(ipu_memory_use *use, ipu_memory_item item) {
    size_t place = use->largest_count;
    use->largest_count += place < IPU_LARGEST_ITEMS;
    for (; place > 0 && use->largest[place - 1].bytes < item.bytes; place--)
        if (place < IPU_LARGEST_ITEMS)
            use->largest[place] = use->largest[place - 1];
    if (place < IPU_LARGEST_ITEMS)
        use->largest[place] = item;
}

/* At the peak of the batch's first tile: in that frame, or in a caller's while it waits. */
static bool is_live_at_peak(const allocator *a, const event *take) {
    const event *moment = a->tiles[0].peak;
    while (moment && moment->frame > take->frame)
        moment = a->frame_starts[moment->frame][0].call;
    return take->frame == 0 || (moment && moment->frame == take->frame && take->time <= moment->time &&
                                a->liveness.lifetimes[take->buffer->index].last >= moment->time);
}

static void list_largest(allocator *a, const event_list *events, ipu_memory_use *use) {
    a->first_tile = use->fullest_tile;
    a->tile_count = 1;
    allocate_batch(a, events);
    IPU_VECTOR(ipu_memory_item) live = {0};
    const bool fits = use->max_tile_bytes <= a->program->target.tile_bytes;
    for (const event *e = events->items; e < events->items + events->count; e++) {
        if (e->kind != TAKE)
            continue;
        const ipu_buffer *buffer = e->buffer;
        if (e->frame == 0)
            use->always_live_bytes += buffer->slot_bytes * buffer->slot_count;
        if (ipu_buffer_slot_on(buffer, use->fullest_tile) < 0 || !is_live_at_peak(a, e))
            continue;
        ipu_memory_item item = {buffer->name, buffer->slot_bytes, e->frame == 0};
        rank_item(use, item);
        item.name = fits ? NULL : ipu_name_with_line(a->arena, a->executable, buffer);
        if (item.name)
            (void)IPU_PUSH(a->arena, live, item);
    }
    if (!fits)
        use->contents = ipu_describe_tile(&a->program->arena, live.count, live.items, a->tiles[0].high_water);
}

static void allocate_ipu(allocator *a, int ipu, ipu_memory_use *use) {
    event_list *events = &a->events[ipu];
    if (events->count)
        qsort(events->items, events->count, sizeof *events->items, by_order);
    int64_t tiles = a->program->target.tiles;
    for (int64_t tile = 0; tile < tiles; tile++) {
        if (tile % BATCH_TILES == 0) {
            if (ipu_should_cancel())
                return;
            a->first_tile = tile;
            a->tile_count = ipu_min64(BATCH_TILES, tiles - tile);
            allocate_batch(a, events);
        }
        const tile_state *state = &a->tiles[tile % BATCH_TILES];
        int64_t arena_bytes = state->high_water;
        int64_t code_bytes = a->program->code_bytes[ipu * tiles + tile];
        a->program->arena_bytes[ipu * tiles + tile] = arena_bytes;
        a->tile_uses[ipu * tiles + tile] = state->use;
        use->code_bytes += code_bytes;
        use->total_bytes += arena_bytes + code_bytes;
        if (arena_bytes + code_bytes > use->max_tile_bytes) {
            use->max_tile_bytes = arena_bytes + code_bytes;
            use->fullest_tile = tile;
        }
    }
    if (events->count)
        list_largest(a, events, use);
}

static ipu_status *allocate(allocator *a, ipu_executable *executable, ipu_sequence *const *frames,
                            bool keeps_offsets) {
    ipu_program *program = a->program;
    IPU_TRY(ipu_find_liveness(program, a->frame_count, frames, a->arena, &a->liveness));
    executable->liveness = ipu_arena_copy(&program->arena, &a->liveness, 1, sizeof a->liveness);
    a->events = IPU_NEW(a->arena, event_list, program->ipus);
    a->frame_starts = ipu_arena_alloc(a->arena, a->frame_count + 1, sizeof *a->frame_starts);
    a->offsets = ipu_arena_alloc(a->arena, program->buffers.count, sizeof *a->offsets);
    for (int t = 0; t < BATCH_TILES; t++)
        a->tiles[t].heap.holes = IPU_NEW(a->arena, ipu_hole, program->buffers.count + 1);
    a->tile_uses = executable->tiles =
        IPU_NEW(&program->arena, ipu_tile_use, program->ipus * program->target.tiles);
    executable->memory = IPU_NEW(&program->arena, ipu_memory_use, program->ipus);
    for (size_t b = 0; keeps_offsets && b < program->buffers.count; b++)
        program->buffers.items[b]->offset_words =
            IPU_NEW(&program->arena, uint32_t, program->buffers.items[b]->slot_count);
    if (!a->arena->failed)
        list_events(a);
    if (a->arena->failed || program->arena.failed)
        return ipu_no_memory();
    for (int ipu = 0; ipu < program->ipus; ipu++)
        allocate_ipu(a, ipu, &executable->memory[ipu]);
    return a->arena->failed || program->arena.failed || ipu_was_cancelled() ? ipu_no_memory() : NULL;
}

ipu_status *ipu_allocate(ipu_executable *executable, size_t frame_count, ipu_sequence *const *frames,
                         bool keeps_offsets) {
    ipu_arena arena = {0};
    allocator a = {.executable = executable,
                   .program = executable->program,
                   .arena = &arena,
                   .frame_count = frame_count};
    ipu_status *status = allocate(&a, executable, frames, keeps_offsets);
    ipu_arena_release(&arena);
    return status;
}
