#include "engine/lower/split.h"

#include "base/arithmetic.h"

ipu_split_axis ipu_plain_axis(int64_t extent, int64_t grain) {
    return (ipu_split_axis){.extent = extent, .grain = grain, .taps = 1, .stride = 1, .dilation = 1};
}

ipu_sweep ipu_sweep_of(const ipu_split_axis *axis, int64_t block, int64_t slot_stride) {
    return (ipu_sweep){{axis->extent, block, slot_stride}, axis->taps, axis->stride, axis->dilation};
}

/* Outputs cost arithmetic and spans cost exchange, so both count. */
static int64_t size_of(const ipu_split *split) {
    return split->elems + split->span_elems;
}

static ipu_split with_axis(ipu_split split, int a, const ipu_split_axis *axis, int64_t block) {
    ipu_sweep sweep = ipu_sweep_of(axis, block, 1);
    split.blocks[a] = block;
    split.parts *= ipu_ceil_div(axis->extent, block);
    split.elems *= block;
    /* Absurd padding must not overflow here; making the buffer refuses it. */
    double span_elems = (double)split.span_elems * (double)ipu_sweep_span(&sweep);
    split.span_elems = span_elems < 0x1p44 ? (int64_t)span_elems : (int64_t)1 << 44;
    return split;
}

/* `best` has an entry for each number of parts, and is left empty again. */
static ipu_splits add_axis(ipu_arena *arena, const ipu_splits *before, int a, const ipu_split_axis *axis,
                           int64_t max_parts, ipu_split *best) {
    int64_t grains = ipu_ceil_div(axis->extent, axis->grain);
    for (int64_t parts = 1; parts <= max_parts;) {
        int64_t block_grains = ipu_ceil_div(grains, parts);
        int64_t block = ipu_min64(block_grains * axis->grain, axis->extent);
        for (size_t i = 0; i < before->count && before->items[i].parts * parts <= max_parts; i++) {
            ipu_split split = with_axis(before->items[i], a, axis, block);
            if (!best[split.parts].parts || size_of(&split) < size_of(&best[split.parts]))
                best[split.parts] = split;
        }
        if (block_grains == 1)
            break;
        parts = ipu_ceil_div(grains, block_grains - 1);
    }
    ipu_splits after = {0};
    for (int64_t parts = 1; parts <= max_parts; parts++) {
        if (best[parts].parts &&
            (!after.count || size_of(&best[parts]) < size_of(&after.items[after.count - 1])))
            (void)IPU_PUSH(arena, after, best[parts]);
        best[parts].parts = 0;
    }
    return after;
}

ipu_splits ipu_find_splits(ipu_arena *arena, int rank, const ipu_split_axis *axes, int64_t max_parts) {
    int64_t most = 1;
    for (int a = 0; a < rank; a++)
        most = ipu_min64(most * ipu_ceil_div(axes[a].extent, axes[a].grain), max_parts);
    ipu_splits splits = {0};
    ipu_split *best = IPU_NEW(arena, ipu_split, most + 1);
    if (!best || !IPU_PUSH(arena, splits, (ipu_split){.parts = 1, .elems = 1, .span_elems = 1}))
        return splits;
    for (int a = 0; a < rank; a++)
        splits = add_axis(arena, &splits, a, &axes[a], most, best);
    return arena->failed ? (ipu_splits){0} : splits;
}

const ipu_split *ipu_finest_split(const ipu_splits *splits, int64_t max_parts) {
    size_t low = 0;
    for (size_t high = splits->count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(splits->items[middle].parts <= max_parts ? &low : &high) = middle;
    }
    return &splits->items[low];
}
