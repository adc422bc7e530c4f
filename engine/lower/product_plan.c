#include "engine/lower/product_plan.h"

#include "base/arithmetic.h"
#include "engine/lower/cost.h"

#include <math.h>

enum {
    MAX_SLICES = 128,
    DEPTHWISE_GROUP_GRAIN = 8, /* with nothing else to vectorise over, channels go together */
    SHORT_WINDOW_TAPS = 4,
    TILES_PER_CYCLE = 8 /* each tile used costs code memory, so near ties go to the smaller plan */
};

typedef struct search {
    const ipu_target *target;
    ipu_product_problem slice;
    ipu_matrix_unit unit;
    int64_t limit_bytes;
    unsigned long_axes; /* whose taps are shared among tiles, in place of their outputs */
    int64_t taps;       /* of the other axes */
    int sliced_axis;
    int64_t slices;
    ipu_product_plan best;
    int64_t fewest_cycles; /* with no limit on memory */
} search;

typedef struct candidate {
    const ipu_split *groups, *rows, *sums, *columns; /* sums run over the taps of long axes, then the depth */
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
                                 .rows_vary_fastest = rows_vary_fastest,
                                 .cycles = cycles,
                                 .temporary_bytes = bytes};
    for (int a = 0; a < p->rank - 1; a++)
        s->best.blocks[a] = a < p->group_rank ? c->groups->blocks[a] : c->rows->blocks[a - p->group_rank];
    s->best.blocks[p->rank - 1] = c->columns->elems;
    int summed = 0;
    for (int a = 0; a < p->rank; a++)
        s->best.tap_blocks[a] = s->long_axes >> a & 1U ? c->sums->blocks[summed++] : p->axes[a].taps;
    s->best.depth_block = c->sums->blocks[summed];
}

static void consider(search *s, const candidate *c) {
    const ipu_target *target = s->target;
    const ipu_matrix_unit *unit = &s->unit;
    int64_t depth = c->sums->blocks[__builtin_popcount(s->long_axes)];
    bool is_partial = c->sums->parts > 1;
    ipu_product_block block = {.groups = c->groups->elems,
                               .rows = c->rows->elems,
                               .taps = s->taps * (c->sums->elems / depth),
                               .depth = depth,
                               .columns = c->columns->elems,
                               .left_elems =
                                   (int64_t)fmin((double)c->rows->span_elems * (double)c->sums->span_elems,
                                                 0x1p50 / (double)c->groups->elems),
                               .left_sharers = c->columns->parts,
                               .is_partial = is_partial};
    int64_t left_bytes = block.groups * block.left_elems * unit->input_bytes;
    int64_t right_bytes = block.groups * block.taps * block.depth * block.columns * unit->input_bytes;
    int64_t result_bytes =
        block.groups * block.rows * block.columns * (is_partial ? unit->partial_bytes : unit->output_bytes);
    ipu_product_cost cost = ipu_product_cost_of(target, unit, &block);
    bool right_stays = s->slice.right_is_free_to_place && c->rows->parts == 1 && s->slices == 1;
    int64_t received_bytes = left_bytes + (right_stays ? 0 : right_bytes);
    /* Neighbours receive what they share at twice the rate, so they share the larger operand. */
    int64_t left_saving = c->columns->parts > 1 ? left_bytes / 2 : 0;
    int64_t right_saving = c->rows->parts > 1 ? right_bytes / 2 : 0;
    int64_t tiles = c->groups->parts * c->rows->parts * c->sums->parts * c->columns->parts;
    int64_t cycles = ipu_receive_cycles_guess(target, received_bytes - ipu_max64(left_saving, right_saving)) +
                     cost.cycles + ipu_combine_cycles_guess(target, c->sums->parts, result_bytes) +
                     tiles / TILES_PER_CYCLE;
    if (s->slices > 1)
        cycles = s->slices * (cycles + ipu_receive_cycles_guess(target, result_bytes / c->sums->parts));
    int64_t bytes = received_bytes + cost.scratch_bytes;
    if (is_partial || s->slices > 1)
        bytes = result_bytes + ipu_max64(bytes, is_partial ? result_bytes : 0);
    cycles += bytes / target->temporary_bytes_per_cycle;
    s->fewest_cycles = ipu_min64(s->fewest_cycles, cycles);
    if (is_better(s, cycles, bytes))
        keep(s, c, cycles, bytes, right_saving > left_saving);
}

static ipu_status *search_splits(search *s, ipu_arena *arena) {
    const ipu_product_problem *p = &s->slice;
    int64_t tiles = s->target->tiles;
    ipu_split_axis outputs[IPU_MAX_RANK], summed[IPU_MAX_RANK];
    int summed_rank = 0;
    for (int a = 0; a < p->rank; a++) {
        const ipu_split_axis *axis = &p->axes[a];
        outputs[a] = *axis;
        if (!(s->long_axes >> a & 1U))
            continue;
        /* Taps and outputs change places, and the span counts with the taps. */
        summed[summed_rank++] = (ipu_split_axis){axis->taps, 1, axis->extent, axis->dilation, axis->stride};
        outputs[a] = (ipu_split_axis){.extent = axis->extent, .grain = axis->extent, .taps = 1};
    }
    summed[summed_rank++] = ipu_plain_axis(p->depth, s->unit.depth);
    ipu_splits groups = ipu_find_splits(arena, (int)p->group_rank, outputs, tiles);
    ipu_splits rows =
        ipu_find_splits(arena, (int)(p->rank - 1 - p->group_rank), outputs + p->group_rank, tiles);
    ipu_splits sums = ipu_find_splits(arena, summed_rank, summed, tiles);
    ipu_splits columns = ipu_find_splits(arena, 1, &p->axes[p->rank - 1], tiles);
    if (arena->failed)
        return ipu_no_memory();
    candidate c;
    for (c.groups = groups.items; c.groups < groups.items + groups.count; c.groups++)
        for (c.sums = sums.items; c.sums <= ipu_finest_split(&sums, tiles / c.groups->parts); c.sums++) {
            int64_t left = tiles / c.groups->parts / c.sums->parts;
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
    for (int a = 0; a < columns; a++) {
        const ipu_split_axis *axis = &problem->axes[a];
        if (axis->taps > ipu_max64(axis->extent, SHORT_WINDOW_TAPS))
            s.long_axes |= 1U << a;
        else
            s.taps *= axis->taps;
    }
    s.slice.axes[columns].grain = s.unit.columns;
    if (problem->group_rank > 0 && (problem->depth == 1 || s.long_axes) && problem->axes[columns].extent == 1)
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
