#include "engine/lower/lookup_plan.h"

#include "engine/lower/cost.h"
#include "engine/lower/split.h"

ipu_lookup ipu_lookup_in_place(const ipu_node *node, const ipu_layout *held) {
    ipu_lookup p = {.node = node,
                    .axis = ipu_node_axis(node, node->in[0]->type.rank),
                    .batch_rank = (int)ipu_node_int(node, "batch_dims", 0),
                    .indices = node->in[1]->type,
                    .held = *held};
    p.sliced_axis = p.batch_rank;
    for (int a = p.batch_rank; a < p.indices.rank; a++) {
        p.lookup_blocks[a - p.batch_rank] = p.indices.dims[a];
        if (p.indices.dims[a] > p.indices.dims[p.sliced_axis])
            p.sliced_axis = a;
    }
    return p;
}

static int lookup_rank(const ipu_lookup *p) {
    return p->indices.rank - p->batch_rank;
}

/* Which axis of the grid an axis of the table, or of the indices, is. */
static int table_axis(const ipu_lookup *p, int a) {
    if (a == p->axis)
        return 0;
    return a < p->axis ? a + 1 : a + lookup_rank(p);
}

static int index_axis(const ipu_lookup *p, int a) {
    return 1 + (a < p->batch_rank ? a : p->axis + a - p->batch_rank);
}

ipu_lookup_spec ipu_lookup_spec_of(const ipu_lookup *p) {
    const ipu_axis *rows = &p->held.axes[p->axis];
    ipu_lookup_spec spec = {.rows = {rows->extent, rows->block, rows->slot_stride},
                            .row_stride_elems = rows->elem_stride,
                            .lookups = 1,
                            .dtype = p->node->in[0]->type.dtype,
                            .index_dtype = p->indices.dtype,
                            .ignores_outside = ipu_node_int(p->node, "ignore_outside", 0),
                            .refuses_negative = ipu_node_int(p->node, "refuse_negative", 0)};
    for (int a = 0; a < lookup_rank(p); a++)
        spec.lookups *= p->lookup_blocks[a];
    int order[IPU_MAX_AXES];
    ipu_layout_order(&p->held, order);
    for (int a = 0; a < p->held.rank; a++) {
        const ipu_axis *column = &p->held.axes[order[a]];
        if (a < p->batch_rank)
            ipu_strides_append(&spec.batches, p->held.axes[a].block, p->held.axes[a].elem_stride);
        if (order[a] >= p->batch_rank && order[a] != p->axis)
            ipu_strides_append(&spec.columns, column->block, column->elem_stride);
    }
    return spec;
}

int64_t ipu_lookup_cycles(const ipu_target *target, const ipu_lookup_spec *spec) {
    /* A run that is shorter than a vector takes as long as a whole one. */
    int64_t run_elems = ipu_strides_run_elems(&spec->columns);
    int64_t run_bytes = ipu_round_up(run_elems * (int64_t)ipu_dtype_bytes(spec->dtype), target->vector_bytes);
    return ipu_gather_cycles(target, ipu_strides_elems(&spec->batches) * spec->lookups,
                             ipu_strides_elems(&spec->columns) / run_elems * run_bytes);
}

ipu_layout ipu_lookup_grid(const ipu_lookup *p) {
    ipu_layout grid = {.rank = p->held.rank + lookup_rank(p)};
    int table_order[IPU_MAX_AXES];
    ipu_layout_order(&p->held, table_order);
    int order[IPU_MAX_AXES] = {0};
    int placed = 1;
    for (int a = 0; a < p->indices.rank; a++)
        order[placed++] = index_axis(p, a);
    for (int a = 0; a < p->held.rank; a++) {
        grid.axes[table_axis(p, a)] = p->held.axes[a];
        if (table_order[a] >= p->batch_rank && table_order[a] != p->axis)
            order[placed++] = table_axis(p, table_order[a]);
    }
    grid.axes[0].extent = ipu_axis_parts(&grid.axes[0]);
    grid.axes[0].block = 1;
    int64_t slots = ipu_layout_slots(&p->held);
    for (int a = p->indices.rank - 1; a >= p->batch_rank; a--) {
        ipu_axis *axis = &grid.axes[index_axis(p, a)];
        *axis = (ipu_axis){.extent = p->indices.dims[a],
                           .step = 1,
                           .block = p->lookup_blocks[a - p->batch_rank],
                           .slot_stride = slots};
        slots *= ipu_axis_parts(axis);
    }
    int64_t elems = 1;
    for (int position = grid.rank - 1; position >= 0; position--) {
        grid.axes[order[position]].elem_stride = elems;
        elems *= grid.axes[order[position]].block;
    }
    return grid;
}

ipu_window ipu_lookup_table_window(const ipu_lookup *p) {
    ipu_layout grid = ipu_lookup_grid(p);
    ipu_window all = ipu_window_of(&grid);
    ipu_window window = ipu_window_of(&p->held);
    for (int a = p->batch_rank; a < p->indices.rank; a++)
        window.axes[window.rank++] = all.axes[index_axis(p, a)];
    return window;
}

ipu_window ipu_lookup_index_window(const ipu_lookup *p) {
    ipu_layout grid = ipu_lookup_grid(p);
    ipu_window all = ipu_window_of(&grid);
    ipu_window window = {.fills_gaps = true}; /* a short block is topped up with index 0 */
    for (int a = 0; a < p->indices.rank; a++)
        window.axes[window.rank++] = all.axes[index_axis(p, a)];
    ipu_window_pack(&window, window.rank, NULL);
    for (int a = p->batch_rank; a < p->held.rank; a++)
        window.axes[window.rank++] = all.axes[table_axis(p, a)];
    return window;
}

typedef struct search {
    const ipu_target *target;
    const ipu_layout *present;
    ipu_lookup best;
} search;

static void consider(search *s, ipu_lookup p, bool table_stays) {
    /* A table that stays put costs no cycles, but piling it on few tiles costs memory. */
    enum {
        RESIDENT_BYTES_PER_CYCLE = 16
    };
    ipu_lookup_spec spec = ipu_lookup_spec_of(&p);
    int64_t elem_bytes = (int64_t)ipu_dtype_bytes(spec.dtype);
    int64_t lookups = ipu_strides_elems(&spec.batches) * spec.lookups;
    int64_t row_parts = ipu_axis_parts(&p.held.axes[p.axis]);
    int64_t table_bytes = ipu_layout_slot_elems(&p.held) * elem_bytes;
    int64_t received_bytes = lookups * 4 + (table_stays ? 0 : table_bytes);
    int64_t answer_bytes = lookups * ipu_strides_elems(&spec.columns) * elem_bytes;
    p.cycles = ipu_receive_cycles_guess(s->target, received_bytes) + ipu_lookup_cycles(s->target, &spec) +
               ipu_combine_cycles_guess(s->target, row_parts, answer_bytes) +
               (s->present && table_stays ? 0 : table_bytes / RESIDENT_BYTES_PER_CYCLE);
    p.temporary_bytes = answer_bytes + ipu_max64(received_bytes, row_parts > 1 ? answer_bytes : 0);
    if (p.cycles < s->best.cycles)
        s->best = p;
}

/* In a slot of the table, the rows come after the batch axes and before the others. */
static void consider_split(search *s, ipu_lookup p, const ipu_split *columns, const ipu_split *rows,
                           const ipu_split *lookups) {
    const ipu_type *table = &p.node->in[0]->type;
    int64_t blocks[IPU_MAX_RANK];
    int order[IPU_MAX_RANK];
    for (int a = 0; a < table->rank; a++) {
        blocks[a] = a == p.axis ? rows->elems : columns->blocks[a - (a > p.axis)];
        order[a == p.axis ? p.batch_rank : a + (a >= p.batch_rank && a < p.axis)] = a;
    }
    p.held = ipu_layout_blocked(table->rank, table->dims, blocks, order);
    for (int a = 0; a < lookup_rank(&p); a++)
        p.lookup_blocks[a] = lookups->blocks[a];
    consider(s, p, !s->present && lookups->parts == 1);
}

static void search_splits(search *s, ipu_lookup p, ipu_arena *arena) {
    enum {
        ROW_GRAIN_BYTES = 32,
        LOOKUP_GRAIN = 8
    };
    const ipu_type *table = &p.node->in[0]->type;
    int64_t tiles = s->target->tiles;
    ipu_split_axis axes[IPU_MAX_RANK];
    int count = 0;
    for (int a = 0; a < table->rank; a++)
        if (a != p.axis)
            axes[count++] = ipu_plain_axis(table->dims[a], 1);
    if (count > p.batch_rank)
        axes[count - 1].grain = ROW_GRAIN_BYTES / (int64_t)ipu_dtype_bytes(table->dtype);
    ipu_splits columns = ipu_find_splits(arena, count, axes, tiles);
    axes[0] = ipu_plain_axis(table->dims[p.axis], 1);
    ipu_splits rows = ipu_find_splits(arena, 1, axes, tiles);
    count = lookup_rank(&p);
    for (int a = 0; a < count; a++)
        axes[a] = ipu_plain_axis(p.indices.dims[p.batch_rank + a], a == count - 1 ? LOOKUP_GRAIN : 1);
    /* A row that is updated has to be in one place. */
    ipu_splits lookups = ipu_find_splits(arena, count, axes, p.node->op == &ipu_op_gather ? tiles : 1);
    if (arena->failed)
        return;
    if (s->present && !s->present->is_view) {
        p.held = *s->present;
        for (int a = 0; a < count; a++)
            p.lookup_blocks[a] = lookups.items->blocks[a];
        consider(s, p, true);
    }
    for (const ipu_split *c = columns.items; c < columns.items + columns.count; c++)
        for (const ipu_split *r = rows.items; r <= ipu_finest_split(&rows, tiles / c->parts); r++) {
            const ipu_split *finest = ipu_finest_split(&lookups, tiles / c->parts / r->parts);
            consider_split(s, p, c, r, lookups.items);
            if (finest != lookups.items)
                consider_split(s, p, c, r, finest);
        }
}

/* Halves the slice until its temporaries are within the limit, or else are as small as they get. */
bool ipu_plan_lookup(ipu_lowering *l, const ipu_node *node, const ipu_layout *present, ipu_lookup *out_plan) {
    ipu_lookup p = ipu_lookup_in_place(node, &(ipu_layout){0});
    for (int slices = 1; slices <= IPU_MAX_LOOKUP_SLICES; slices *= 2) {
        ipu_arena arena = {0};
        search s = {l->target, present, {.cycles = INT64_MAX}};
        search_splits(&s, p, &arena);
        ipu_arena_release(&arena);
        if (s.best.cycles == INT64_MAX) {
            ipu_lowering_keep(l, ipu_no_memory());
            return false;
        }
        if (slices == 1 || s.best.temporary_bytes < out_plan->temporary_bytes)
            *out_plan = s.best;
        if (s.best.temporary_bytes <= ipu_temporary_limit_bytes(l, node) || lookup_rank(&p) == 0 ||
            p.indices.dims[p.sliced_axis] == 1)
            break;
        p.indices.dims[p.sliced_axis] = ipu_ceil_div(p.indices.dims[p.sliced_axis], 2);
    }
    return true;
}

bool ipu_lookup_prefers(ipu_lowering *l, const ipu_node *node, ipu_layout *out_table_layout) {
    ipu_lookup plan;
    if (ipu_node_int(node, "tied", 0) || !ipu_plan_lookup(l, node, NULL, &plan))
        return false;
    int order[IPU_MAX_AXES];
    ipu_layout_order(&plan.held, order);
    ipu_window window = ipu_lookup_table_window(&plan);
    *out_table_layout = ipu_window_source_layout(l, &window, &node->in[0]->type, order);
    return true;
}
