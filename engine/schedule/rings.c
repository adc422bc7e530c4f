/* The stashes in which forward values wait for a distant stage of their IPU. Each is a variable, so a stage
 * writes or reads a row where it lies, just when it is needed, and no cycle of the pipeline repeats that
 * code. */
#include "engine/ops/formula.h"
#include "engine/schedule/scheduler.h"

/* Each stage counts for itself. */
typedef struct cursor {
    ipu_kept *counter;
    ipu_value *row; /* of this micro-batch, once it has been worked out */
} cursor;

typedef struct cursor_key {
    int64_t ipu, stage, rows;
} cursor_key;

static cursor_key key_of(const ipu_kept *ring, int stage) {
    return (cursor_key){ring->ipu, stage, ring->type.dims[0]};
}

static cursor *find_cursor(const ipu_scheduler *s, cursor_key key) {
    return ipu_map_get(&s->cursors, &key, sizeof key);
}

void ipu_ring_expect(ipu_scheduler *s, const ipu_kept *ring, int stage) {
    if (!ring || find_cursor(s, key_of(ring, stage)))
        return;
    ipu_kept_spec spec = {.name = ipu_arena_format(&s->scratch, "Row___%zu", s->cursors.count),
                          .type = {IPU_INT32, 1, {1}},
                          .ipu = ring->ipu,
                          .is_private = true};
    cursor made = {ipu_keep(s, spec), NULL};
    /* A run that was cancelled leaves the stages out of step. */
    ipu_kept_write(s, made.counter, ipu_filled(s->g, &spec.type, 0));
    cursor_key key = key_of(ring, stage);
    ipu_map_put(&s->scratch, &s->cursors, &key, sizeof key,
                ipu_arena_copy(&s->scratch, &made, 1, sizeof made));
}

ipu_kept *ipu_add_ring(ipu_scheduler *s, const ipu_value *value, int first_stage, int last_stage) {
    ipu_kept_spec spec = {.name = ipu_arena_format(&s->scratch, "Stash___%zu", value->id),
                          .type = {value->type.dtype, value->type.rank + 1, {last_stage - first_stage + 1}},
                          .ipu = value->ipu,
                          .is_private = true};
    for (int a = 0; a < value->type.rank; a++)
        spec.type.dims[a + 1] = value->type.dims[a];
    ipu_kept *ring = ipu_keep(s, spec);
    if (!ring)
        return NULL;
    ring->variable->name = ipu_arena_format(&s->module->arena, "stash of %s", ipu_value_label(value).chars);
    ring->variable->producer->site.origin = value->producer->site.origin;
    ipu_ring_expect(s, ring, first_stage);
    return ring;
}

static ipu_value *current_row(ipu_scheduler *s, const ipu_kept *ring) {
    cursor *c = find_cursor(s, key_of(ring, s->module->site.stage));
    if (c && !c->row) {
        ipu_value *next = ipu_plus(s->g, ipu_kept_read(s, c->counter), 1);
        c->row = ipu_with_scalar(s->g, IPU_FMOD, next, (double)ring->type.dims[0]);
        ipu_kept_write(s, c->counter, c->row);
    }
    return c ? c->row : NULL;
}

void ipu_ring_write(ipu_scheduler *s, ipu_kept *ring, ipu_value *x) {
    ipu_site site = s->module->site;
    ipu_scheduler_begin_op(s, "stash", x ? x->name : NULL, ring->ipu);
    ipu_type row = ring->type;
    row.dims[0] = 1;
    ipu_value *position = current_row(s, ring);
    ipu_value *rows = ipu_reshape(s->g, x, row.rank, row.dims);
    ipu_kept_write(s, ring,
                   ipu_scatter(s->g, ipu_kept_read(s, ring), position, rows, 0, IPU_SCATTER_REPLACE));
    s->module->site = site;
}

ipu_value *ipu_ring_read(ipu_scheduler *s, ipu_kept *ring, const char *name) {
    ipu_site site = s->module->site;
    ipu_scheduler_begin_op(s, "restore", name, ring->ipu);
    ipu_value *position = current_row(s, ring);
    ipu_value *row = position ? ipu_gather(s->g, ipu_kept_read_whole(s, ring), position, 0) : NULL;
    ipu_value *x = row ? ipu_reshape(s->g, row, ring->type.rank - 1, ring->type.dims + 1) : NULL;
    s->module->site = site;
    return x;
}
