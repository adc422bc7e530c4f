#include "engine/passes/stash.h"

bool ipu_deserves_stash(const ipu_value *value, int depth) {
    enum {
        MIN_BYTES = 4096
    };
    return depth > 1 && value->type.rank < IPU_MAX_RANK && ipu_type_bytes(&value->type) >= MIN_BYTES;
}

static ipu_site site_for(const ipu_value *original) {
    ipu_site site = original->producer->site;
    site.ipu = original->ipu;
    site.on_io_tiles = original->on_io_tiles;
    return site;
}

ipu_cursor ipu_cursor_start(ipu_graph *g, const ipu_value *original, int depth) {
    g->module->site = site_for(original);
    return (ipu_cursor){g->module->site, depth, ipu_splat(g, &(ipu_type){IPU_INT32, 1, {1}}, 0)};
}

/* Fusion is over by now, so this writes its own map. */
static ipu_value *position_after(ipu_graph *g, const ipu_cursor *cursor, int steps) {
    g->module->site = cursor->site;
    if (steps == 0)
        return cursor->position;
    const ipu_term terms[] = {{IPU_INPUT, IPU_INT32, {0}, 0},
                              {IPU_IMMEDIATE, IPU_INT32, {0}, steps},
                              {IPU_ADD, IPU_INT32, {0, 1}, 0},
                              {IPU_IMMEDIATE, IPU_INT32, {0}, cursor->depth},
                              {IPU_FMOD, IPU_INT32, {2, 3}, 0}};
    const int count = sizeof terms / sizeof *terms;
    ipu_payload payload = {.type = {IPU_INT32, 1, {1}},
                           .expression = {count, ipu_arena_copy(&g->module->arena, terms, 1, sizeof terms)}};
    return ipu_node_result(
        ipu_emit_node(g, &ipu_op_map, IPU_INPUTS(cursor->position), IPU_NO_ATTRS, &payload));
}

void ipu_cursor_advance(ipu_graph *g, ipu_cursor *cursor) {
    cursor->position = position_after(g, cursor, 1);
}

static ipu_type with_rows(const ipu_type *type, int64_t rows) {
    ipu_type stacked = {type->dtype, type->rank + 1, {rows}};
    for (int a = 0; a < type->rank; a++)
        stacked.dims[a + 1] = type->dims[a];
    return stacked;
}

ipu_stash ipu_stash_start(ipu_graph *g, const ipu_value *original, ipu_cursor *cursor) {
    ipu_type type = with_rows(&original->type, cursor->depth);
    g->module->site = site_for(original);
    ipu_value *ring = ipu_filled(g, &type, 0);
    if (ring)
        ring->name = ipu_arena_format(&g->module->arena, "stash of %s", ipu_value_label(original).chars);
    return (ipu_stash){original, cursor, ring};
}

void ipu_stash_write(ipu_graph *g, ipu_stash *stash, ipu_value *version) {
    ipu_type row = with_rows(&stash->original->type, 1);
    g->module->site = site_for(stash->original);
    ipu_value *ring = ipu_scatter(g, stash->ring, stash->cursor->position,
                                  ipu_reshape(g, version, row.rank, row.dims), 0, IPU_SCATTER_REPLACE);
    if (ring)
        ring->name = stash->ring->name;
    stash->ring = ring;
}

ipu_value *ipu_stash_read(ipu_graph *g, const ipu_stash *stash, int age) {
    const ipu_type *type = &stash->original->type;
    ipu_value *position = position_after(g, stash->cursor, stash->cursor->depth - age);
    g->module->site = site_for(stash->original);
    return ipu_reshape(g, ipu_gather(g, stash->ring, position, 0), type->rank, type->dims);
}
