#include "engine/lower/product_plan.h"

#include "base/arithmetic.h"
#include "engine/lower/cost.h"

enum {
    MAX_SLICES = 128,
    DEPTHWISE_GROUP_GRAIN = 8, /* with nothing else to vectorise over, channels go together */
    TILES_PER_CYCLE = 8        /* each tile used costs code memory, so near ties go to the smaller plan */
};

typedef struct search {
    const ipu_target *target;
    ipu_product_problem slice;
    ipu_matrix_unit unit;
    int64_t limit_bytes, taps;
    int sliced_axis;
    int64_t slices;
    ipu_product_plan best;
    int64_t fewest_cycles; /* with no limit on memory */
} search;

typedef struct candidate {
    const ipu_split *groups, *rows, *depth, *columns;
} candidate;

static bool is_better(const search *s, int64_t cycles, int64_t bytes) {
    bool fits = bytes <= s->limit_bytes;
    if (fits != (s->best.temporary_bytes <= s->limit_bytes))
        return fits;
    return fits ? cycles < s->best.cycles : bytes < s->best.temporary_bytes;
}

static void keep(search *s, const candidate *c, int64_t cycles, int64_t bytes, bool rows_vary_fastest) {
    const ipu_product_problem *p = &s->slice;
    s->best = (ipu_product_plan){.sliced_axis = s->sliced_axis,
                                 .slice_extent = p->axes[s->sliced_axis].extent,
                                 .depth_block = c->depth->elems,
                                 .rows_vary_fastest = rows_vary_fastest,
                                 .cycles = cycles,
                                 .temporary_bytes = bytes};
    for (int a = 0; a < p->rank - 1; a++)
        s->best.blocks[a] = a < p->group_rank ? c->groups->blocks[a] : c->rows->blocks[a - p->group_rank];
    s->best.blocks[p->rank - 1] = c->columns->elems;
}

static void consider(search *s, const candidate *c) {
    const ipu_target *target = s->target;
    ipu_product_block block = {c->groups->elems, c->rows->elems, s->taps, c->depth->elems, c->columns->elems};
    int64_t elem_bytes = (int64_t)ipu_dtype_bytes((ipu_dtype)s->slice.dtype);
    int64_t left_bytes = ipu_min64(c->rows->span_elems, INT64_MAX / 4096 / (block.groups * block.depth)) *
                         block.groups * block.depth * elem_bytes;
    int64_t right_bytes = block.groups * block.taps * block.depth * block.columns * elem_bytes;
    bool is_partial = c->depth->parts > 1;
    int64_t output_bytes = ipu_max64(elem_bytes, 2); /* float8 gives float16 */
    int64_t result_bytes =
        block.groups * block.rows * block.columns *
        (is_partial ? (int64_t)ipu_dtype_bytes((ipu_dtype)s->slice.partials) : output_bytes);
    bool right_stays = s->slice.right_is_free_to_place && c->rows->parts == 1 && s->slices == 1;
    int64_t received_bytes = left_bytes + (right_stays ? 0 : right_bytes);
    /* Neighbours receive what they share at twice the rate, so they share the larger operand. */
    int64_t left_saving = c->columns->parts > 1 ? left_bytes / 2 : 0;
    int64_t right_saving = c->rows->parts > 1 ? right_bytes / 2 : 0;
    int64_t tiles = c->groups->parts * c->rows->parts * c->depth->parts * c->columns->parts;
    int64_t cycles = ipu_receive_cycles_guess(target, received_bytes - ipu_max64(left_saving, right_saving)) +
                     ipu_product_cycles(target, &s->unit, &block) +
                     ipu_combine_cycles_guess(target, c->depth->parts, result_bytes) +
                     tiles / TILES_PER_CYCLE;
    if (s->slices > 1)
        cycles = s->slices * (cycles + ipu_receive_cycles_guess(target, result_bytes / c->depth->parts));
    int64_t bytes = result_bytes + ipu_max64(received_bytes, is_partial ? result_bytes : 0);
    s->fewest_cycles = ipu_min64(s->fewest_cycles, cycles);
    if (is_better(s, cycles, bytes))
        keep(s, c, cycles, bytes, right_saving > left_saving);
}

static ipu_status *search_splits(search *s, ipu_arena *arena) {
    const ipu_product_problem *p = &s->slice;
    int64_t tiles = s->target->tiles;
    ipu_split_axis depth_axis = ipu_plain_axis(p->depth, s->unit.depth);
    ipu_splits groups = ipu_find_splits(arena, (int)p->group_rank, p->axes, tiles);
    ipu_splits rows =
        ipu_find_splits(arena, (int)(p->rank - 1 - p->group_rank), p->axes + p->group_rank, tiles);
    ipu_splits depths = ipu_find_splits(arena, 1, &depth_axis, tiles);
    ipu_splits columns = ipu_find_splits(arena, 1, &p->axes[p->rank - 1], tiles);
    if (arena->failed)
        return ipu_no_memory();
    candidate c;
    for (c.groups = groups.items; c.groups < groups.items + groups.count; c.groups++)
        for (c.depth = depths.items; c.depth <= ipu_finest_split(&depths, tiles / c.groups->parts);
             c.depth++) {
            int64_t left = tiles / c.groups->parts / c.depth->parts;
            for (c.columns = columns.items; c.columns <= ipu_finest_split(&columns, left); c.columns++)
                /* Halving the rows' share of the tiles finds the plans that need not use them all. */
                for (int64_t parts = left / c.columns->parts; parts >= 1; parts = c.rows->parts / 2) {
                    c.rows = ipu_finest_split(&rows, parts);
                    consider(s, &c);
                }
        }
    return NULL;
}

static ipu_status *search_slices(search *s, int axis, int64_t slices) {
    ipu_split_axis *sliced = &s->slice.axes[axis];
    int64_t extent = sliced->extent;
    sliced->extent = ipu_min64(ipu_round_up(ipu_ceil_div(extent, slices), sliced->grain), extent);
    s->sliced_axis = axis;
    s->slices = ipu_ceil_div(extent, sliced->extent);
    ipu_arena arena = {0};
    ipu_status *status = slices == 1 || s->slices > 1 ? search_splits(s, &arena) : NULL;
    ipu_arena_release(&arena);
    sliced->extent = extent;
    return status;
}

ipu_status *ipu_plan_product(const ipu_target *target, const ipu_product_problem *problem,
                             ipu_product_plan *out_plan) {
    int64_t limit_bytes = problem->limit_bytes;
    search s = {.target = target,
                .slice = *problem,
                .unit = ipu_matrix_unit_of(target, (ipu_dtype)problem->dtype, (ipu_dtype)problem->partials),
                .limit_bytes = limit_bytes,
                .taps = 1,
                .best = {.cycles = INT64_MAX, .temporary_bytes = INT64_MAX}};
    int columns = (int)problem->rank - 1;
    for (int a = 0; a < columns; a++)
        s.taps *= problem->axes[a].taps;
    s.slice.axes[columns].grain = s.unit.columns;
    if (problem->group_rank > 0 && problem->depth == 1 && problem->axes[columns].extent == 1)
        s.slice.axes[problem->group_rank - 1].grain = DEPTHWISE_GROUP_GRAIN;
    for (int64_t slices = 1; slices <= MAX_SLICES; slices += ipu_ceil_div(slices, 2)) {
        s.fewest_cycles = INT64_MAX;
        for (int axis = slices == 1 ? columns : 0; axis <= columns; axis++)
            IPU_TRY(search_slices(&s, axis, slices));
        /* More slices only add cycles, so stop once even a plan without the limit is no gain. */
        if (s.best.temporary_bytes <= limit_bytes && s.best.cycles <= s.fewest_cycles)
            break;
    }
    *out_plan = s.best;
    return NULL;
}
