/* Lookups. An exchange is fixed at compile time, so no tile can fetch the row that an index names. Instead
 * the indices go to the tiles that hold the table, each answers for its own rows, and the answers merge. */
#include "engine/lower/cost.h"
#include "engine/lower/lowering.h"
#include "engine/lower/split.h"

typedef struct gather {
    const ipu_type *table;
    ipu_type indices;      /* of one serial slice */
    int axis, sliced_axis; /* of the table, and of the indices */
    bool table_is_free_to_place;
    ipu_split columns, rows, lookups; /* the table's other axes, its indexed axis, and the indices */
    int64_t cycles, temporary_bytes;
    /* Of the answers. Axis 0 counts the parts of the rows; the result's axes follow. */
    ipu_layout grid;
} gather;

static void consider(const ipu_lowering *l, gather *g, const ipu_split *columns, const ipu_split *rows,
                     const ipu_split *lookups) {
    /* A table that stays put costs no cycles, but piling it on few tiles costs memory. */
    enum {
        RESIDENT_BYTES_PER_CYCLE = 16
    };
    int64_t row_bytes = columns->elems * (int64_t)ipu_dtype_bytes(g->table->dtype);
    int64_t table_bytes = rows->elems * row_bytes;
    bool table_stays = g->table_is_free_to_place && lookups->parts == 1;
    int64_t received_bytes = lookups->elems * 4 + (table_stays ? 0 : table_bytes);
    int64_t answer_bytes = lookups->elems * row_bytes;
    int64_t cycles = ipu_receive_cycles_guess(l->target, received_bytes) +
                     ipu_gather_cycles(l->target, lookups->elems, row_bytes) +
                     ipu_combine_cycles_guess(l->target, rows->parts, answer_bytes) +
                     table_bytes / RESIDENT_BYTES_PER_CYCLE;
    if (cycles < g->cycles) {
        g->columns = *columns;
        g->rows = *rows;
        g->lookups = *lookups;
        g->cycles = cycles;
        g->temporary_bytes = answer_bytes + ipu_max64(received_bytes, rows->parts > 1 ? answer_bytes : 0);
    }
}

static void search(const ipu_lowering *l, gather *g, ipu_arena *arena) {
    enum {
        ROW_GRAIN_BYTES = 32,
        LOOKUP_GRAIN = 8
    };
    int64_t tiles = l->target->tiles;
    ipu_split_axis axes[IPU_MAX_RANK];
    int count = 0;
    for (int a = 0; a < g->table->rank; a++)
        if (a != g->axis)
            axes[count++] = ipu_plain_axis(g->table->dims[a], 1);
    if (count)
        axes[count - 1].grain = ROW_GRAIN_BYTES / (int64_t)ipu_dtype_bytes(g->table->dtype);
    ipu_splits columns = ipu_find_splits(arena, count, axes, tiles);
    axes[0] = ipu_plain_axis(g->table->dims[g->axis], 1);
    ipu_splits rows = ipu_find_splits(arena, 1, axes, tiles);
    for (int a = 0; a < g->indices.rank; a++)
        axes[a] = ipu_plain_axis(g->indices.dims[a], a == g->indices.rank - 1 ? LOOKUP_GRAIN : 1);
    ipu_splits lookups = ipu_find_splits(arena, g->indices.rank, axes, tiles);
    for (const ipu_split *c = columns.items; !arena->failed && c < columns.items + columns.count; c++)
        for (const ipu_split *r = rows.items; r <= ipu_finest_split(&rows, tiles / c->parts); r++) {
            consider(l, g, c, r, lookups.items);
            consider(l, g, c, r, ipu_finest_split(&lookups, tiles / c->parts / r->parts));
        }
}

/* Which axis of the grid an axis of the table, or of the indices, is. */
static int table_axis(const gather *g, int a) {
    if (a == g->axis)
        return 0;
    return a < g->axis ? a + 1 : a + g->indices.rank;
}

static int index_axis(const gather *g, int a) {
    return 1 + g->axis + a;
}

/* Halves the slice until its temporaries are within the limit, or else are as small as they get. */
static bool search_slices(const ipu_lowering *l, gather *best) {
    enum {
        MAX_SLICES = 128
    };
    int64_t limit_bytes = ipu_temporary_limit_bytes(l);
    gather g = *best;
    int64_t *extent = &g.indices.dims[g.sliced_axis];
    for (int slices = 1; slices <= MAX_SLICES; slices *= 2, *extent = ipu_ceil_div(*extent, 2)) {
        ipu_arena arena = {0};
        g.cycles = INT64_MAX;
        search(l, &g, &arena);
        ipu_arena_release(&arena);
        if (g.cycles == INT64_MAX)
            return false;
        if (slices == 1 || g.temporary_bytes < best->temporary_bytes)
            *best = g;
        if (g.temporary_bytes <= limit_bytes || g.indices.rank == 0 || *extent == 1)
            break;
    }
    return true;
}

static bool plan(ipu_lowering *l, const ipu_node *node, gather *g) {
    *g = (gather){.table = &node->in[0]->type,
                  .indices = node->in[1]->type,
                  .axis = ipu_node_axis(node, node->in[0]->type.rank),
                  .table_is_free_to_place = ipu_value_is_free_to_place(l, node->in[0])};
    for (int a = 1; a < g->indices.rank; a++)
        if (g->indices.dims[a] > g->indices.dims[g->sliced_axis])
            g->sliced_axis = a;
    if (!search_slices(l, g)) {
        ipu_lowering_keep(l, ipu_no_memory());
        return false;
    }
    int64_t dims[IPU_MAX_AXES] = {g->rows.parts};
    int64_t blocks[IPU_MAX_AXES] = {1};
    int order[IPU_MAX_AXES] = {0};
    int rank = 1;
    for (int a = 0; a < g->indices.rank; a++) {
        order[rank++] = index_axis(g, a);
        dims[index_axis(g, a)] = g->indices.dims[a];
        blocks[index_axis(g, a)] = g->lookups.blocks[a];
    }
    for (int a = 0; a < g->table->rank; a++) {
        if (a == g->axis)
            continue;
        order[rank++] = table_axis(g, a);
        dims[table_axis(g, a)] = g->table->dims[a];
        blocks[table_axis(g, a)] = g->columns.blocks[a - (a > g->axis)];
    }
    g->grid = ipu_layout_blocked(rank, dims, blocks, order);
    return true;
}

/* Rows are outermost in a slot of the table. */
static ipu_window table_window(const gather *g, int *out_order) {
    ipu_window all = ipu_window_of(&g->grid);
    ipu_window window = {0};
    for (int a = 0; a < g->table->rank; a++) {
        window.axes[window.rank++] = all.axes[table_axis(g, a)];
        out_order[a == g->axis ? 0 : a + (a < g->axis)] = a;
    }
    window.axes[g->axis].pitch = window.axes[g->axis].length = g->rows.elems;
    ipu_window_pack(&window, window.rank, out_order);
    for (int a = 0; a < g->indices.rank; a++)
        window.axes[window.rank++] = all.axes[index_axis(g, a)];
    return window;
}

static ipu_window index_window(const gather *g) {
    ipu_window all = ipu_window_of(&g->grid);
    ipu_window window = {.fills_gaps = true}; /* a short block is topped up with index 0 */
    for (int a = 0; a < g->indices.rank; a++)
        window.axes[window.rank++] = all.axes[index_axis(g, a)];
    ipu_window_pack(&window, window.rank, NULL);
    for (int a = 0; a < g->table->rank; a++)
        window.axes[window.rank++] = all.axes[table_axis(g, a)];
    return window;
}

bool ipu_gather_prefers(ipu_lowering *l, const ipu_node *node, ipu_layout *out_table_layout) {
    gather g;
    if (!plan(l, node, &g))
        return false;
    int order[IPU_MAX_RANK];
    ipu_window window = table_window(&g, order);
    *out_table_layout = ipu_window_source_layout(l, &window, g.table, order);
    return true;
}

static ipu_tensor add_slice(ipu_lowering *l, const gather *g, const ipu_tensor *table,
                            const ipu_tensor *indices) {
    size_t elem_bytes = ipu_dtype_bytes(g->table->dtype);
    ipu_gather_spec spec = {.rows = {g->table->dims[g->axis], g->rows.elems, g->grid.axes[0].slot_stride},
                            .row_bytes = g->columns.elems * (int64_t)elem_bytes,
                            .lookups = g->lookups.elems,
                            .index_dtype = g->indices.dtype};
    ipu_kernel kernel = {0};
    ipu_lowering_keep(l, ipu_gather_prepare(&l->program->arena, &spec, &kernel));
    int order[IPU_MAX_RANK];
    const ipu_input inputs[] = {{*table, table_window(g, order)}, {*indices, index_window(g)}};
    /* All answers but one are zero, so adding them as integers keeps that one's bits. */
    static const ipu_dtype bits[] = {[1] = IPU_UINT8, [2] = IPU_UINT16, [4] = IPU_UINT32};
    ipu_tensor result =
        ipu_add_compute(l, &kernel, ipu_gather_cycles(l->target, spec.lookups, spec.row_bytes), 2, inputs,
                        bits[elem_bytes], &g->grid);
    if (g->rows.parts > 1)
        result = ipu_combine_partials(l, &result, 1U, IPU_REDUCE_SUM, 1, result.dtype);
    return (ipu_tensor){result.buffer, g->table->dtype, ipu_layout_without_first_axis(&result.layout)};
}

void ipu_lower_gather(ipu_lowering *l, const ipu_node *node) {
    gather g;
    ipu_tensor table = ipu_tensor_of(l, node->in[0], l->ipu);
    ipu_tensor indices = ipu_tensor_of(l, node->in[1], l->ipu);
    if (!plan(l, node, &g))
        return;
    if (ipu_type_equal(&g.indices, &node->in[1]->type)) {
        ipu_bind(l, node->out[0], add_slice(l, &g, &table, &indices));
        return;
    }
    const ipu_type *type = &node->out[0]->type;
    int axis = g.axis + g.sliced_axis;
    int order[IPU_MAX_AXES];
    ipu_layout answers = ipu_layout_without_first_axis(&g.grid);
    ipu_layout_order(&answers, order);
    ipu_tensor result = ipu_tensor_for_slices(l, type, axis, order);
    int64_t extent = g.indices.dims[g.sliced_axis];
    for (int64_t done = 0; done < type->dims[axis] && !ipu_lowering_failed(l); done += extent) {
        /* The last slice overlaps the one before, so that one plan serves them all. */
        int64_t start = ipu_min64(done, type->dims[axis] - extent);
        ipu_tensor slice = indices;
        slice.layout = ipu_layout_slice(&indices.layout, g.sliced_axis, start, extent, 1);
        ipu_move move = {add_slice(l, &g, &table, &slice), result};
        move.dest.layout = ipu_layout_slice(&result.layout, axis, start, extent, 1);
        ipu_add_moves(l, 1, &move);
    }
    ipu_bind(l, node->out[0], result);
}
