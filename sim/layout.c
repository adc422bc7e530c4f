#include "sim/layout.h"

#include "base/arithmetic.h"

static const ipu_axis unit_axis = {.extent = 1, .step = 1, .block = 1, .slot_stride = 1, .elem_stride = 1};

ipu_layout ipu_layout_blocked(int rank, const int64_t *dims, const int64_t *blocks, const int *order) {
    ipu_layout layout = {.rank = rank};
    int64_t slots = 1;
    int64_t elems = 1;
    for (int position = rank - 1; position >= 0; position--) {
        int a = order ? order[position] : position;
        int64_t block = blocks ? ipu_min64(blocks[a], dims[a]) : dims[a];
        layout.axes[a] = (ipu_axis){
            .extent = dims[a], .step = 1, .block = block, .slot_stride = slots, .elem_stride = elems};
        slots *= ipu_axis_parts(&layout.axes[a]);
        elems *= block;
    }
    return layout;
}

/* Blocks that divide the old ones need fewer messages and keep reshapes free, which is worth some slack. */
static int64_t nested_block(int64_t old_block, int64_t smallest) {
    enum {
        MAX_TRIES = 64
    };
    int64_t largest = smallest + ipu_min64(smallest / 3, MAX_TRIES);
    for (int64_t block = smallest; block <= largest; block++)
        if (old_block % block == 0)
            return block;
    return smallest;
}

ipu_layout ipu_layout_spread(int rank, const int64_t *dims, const int64_t *blocks, const int *order,
                             int64_t max_slots, int64_t min_elems) {
    ipu_layout layout = ipu_layout_blocked(rank, dims, blocks, order);
    int64_t slots = ipu_layout_slots(&layout);
    int64_t elems = ipu_layout_slot_elems(&layout);
    int64_t cut[IPU_MAX_AXES];
    for (int a = 0; a < rank; a++)
        cut[a] = layout.axes[a].block;
    for (int position = 0; position < rank; position++) {
        int a = order ? order[position] : position;
        slots /= ipu_ceil_div(dims[a], cut[a]);
        elems /= cut[a];
        int64_t smallest =
            ipu_max64(ipu_ceil_div(dims[a], ipu_max64(max_slots / slots, 1)), ipu_ceil_div(min_elems, elems));
        if (smallest < cut[a])
            cut[a] = nested_block(cut[a], smallest);
        if (cut[a] > 1)
            break;
        slots *= dims[a];
    }
    return ipu_layout_blocked(rank, dims, cut, order);
}

/* Takes the blocks of `other` if they are much smaller, and keep rows worth a vector. */
static void keep_evener(ipu_layout *best, const ipu_layout *other, const int *order) {
    enum {
        WORTHWHILE_GAIN = 8, /* an eighth */
        SHORTEST_ROW = 4
    };
    const int innermost = order ? order[best->rank - 1] : best->rank - 1;
    int64_t elems = ipu_layout_slot_elems(best), dims[IPU_MAX_AXES], blocks[IPU_MAX_AXES];
    if (ipu_layout_slot_elems(other) >= elems - elems / WORTHWHILE_GAIN ||
        other->axes[innermost].block < ipu_min64(best->axes[innermost].block, SHORTEST_ROW))
        return;
    for (int a = 0; a < best->rank; a++) {
        dims[a] = other->axes[a].extent;
        blocks[a] = other->axes[a].block;
    }
    *best = ipu_layout_blocked(best->rank, dims, blocks, order);
}

ipu_layout ipu_layout_share(int rank, const int64_t *dims, const int64_t *blocks, const int *order,
                            int64_t max_slots, int64_t min_elems) {
    enum {
        MOST_FIRST_CUTS = 5
    };
    ipu_layout best = ipu_layout_spread(rank, dims, blocks, order, max_slots, min_elems);
    for (int first = 1; first < rank; first++) {
        int cuts[IPU_MAX_AXES];
        for (int position = 0; position < rank; position++) {
            int from = position == 0 ? first : position - (position <= first);
            cuts[position] = order ? order[from] : from;
        }
        ipu_layout other = ipu_layout_spread(rank, dims, blocks, cuts, max_slots, min_elems);
        keep_evener(&best, &other, order);
    }
    /* One axis alone can leave half of the slots unused. */
    for (int64_t parts = 2; parts <= MOST_FIRST_CUTS && rank > 1; parts++) {
        for (int first = 0; first < rank; first++) {
            int64_t cut[IPU_MAX_AXES];
            for (int a = 0; a < rank; a++)
                cut[a] =
                    ipu_ceil_div(blocks ? ipu_min64(blocks[a], dims[a]) : dims[a], a == first ? parts : 1);
            ipu_layout other = ipu_layout_blocked(rank, dims, cut, order);
            if (ipu_layout_slots(&other) > max_slots || ipu_layout_slot_elems(&other) < min_elems)
                continue;
            other = ipu_layout_spread(rank, dims, cut, order, max_slots, min_elems);
            keep_evener(&best, &other, order);
        }
    }
    return best;
}

int64_t ipu_axis_parts(const ipu_axis *axis) {
    return ipu_ceil_div(axis->extent, axis->block);
}

int64_t ipu_layout_elems(const ipu_layout *layout) {
    int64_t elems = 1;
    for (int a = 0; a < layout->rank; a++)
        elems *= layout->axes[a].extent;
    return elems;
}

int64_t ipu_layout_slots(const ipu_layout *layout) {
    int64_t slots = 1;
    for (int a = 0; a < layout->rank; a++)
        slots *= ipu_axis_parts(&layout->axes[a]);
    return slots;
}

int64_t ipu_layout_slot_elems(const ipu_layout *layout) {
    int64_t elems = 1;
    for (int a = 0; a < layout->rank; a++)
        elems *= layout->axes[a].block;
    return elems;
}

bool ipu_layout_equal(const ipu_layout *a, const ipu_layout *b) {
    if (a->is_view || b->is_view || a->rank != b->rank)
        return false;
    for (int i = 0; i < a->rank; i++) {
        const ipu_axis *x = &a->axes[i];
        const ipu_axis *y = &b->axes[i];
        if (x->extent != y->extent || x->block != y->block ||
            (x->block > 1 && x->elem_stride != y->elem_stride) ||
            (x->block < x->extent && x->slot_stride != y->slot_stride))
            return false;
    }
    return true;
}

void ipu_layout_dims(const ipu_layout *layout, int64_t *out_dims) {
    for (int a = 0; a < layout->rank; a++)
        out_dims[a] = layout->axes[a].extent;
}

static bool is_outside(const ipu_axis *a, const ipu_axis *b) {
    if (a->elem_stride != b->elem_stride)
        return a->elem_stride > b->elem_stride;
    return a->block != b->block ? a->block > b->block : a->slot_stride > b->slot_stride;
}

void ipu_layout_order(const ipu_layout *layout, int *out_order) {
    for (int a = 0; a < layout->rank; a++) {
        int position = a;
        for (; position > 0 && is_outside(&layout->axes[a], &layout->axes[out_order[position - 1]]);
             position--)
            out_order[position] = out_order[position - 1];
        out_order[position] = a;
    }
}

static void add_position(const ipu_axis *axis, int64_t index, int64_t *slot, int64_t *elem) {
    int64_t position = axis->start + axis->step * index;
    *slot += position / axis->block * axis->slot_stride;
    *elem += position % axis->block * axis->elem_stride;
}

void ipu_layout_locate(const ipu_layout *layout, const int64_t *index, int64_t *out_slot, int64_t *out_elem) {
    *out_slot = layout->first_slot;
    *out_elem = layout->first_elem;
    for (int a = 0; a < layout->rank; a++)
        add_position(&layout->axes[a], index[a], out_slot, out_elem);
}

ipu_layout ipu_layout_transpose(const ipu_layout *layout, const int *perm) {
    ipu_layout result = *layout;
    for (int a = 0; a < layout->rank; a++)
        result.axes[a] = layout->axes[perm[a]];
    return result;
}

ipu_layout ipu_layout_slice(const ipu_layout *layout, int axis, int64_t start, int64_t extent, int64_t step) {
    ipu_layout result = *layout;
    ipu_axis *sliced = &result.axes[axis];
    if (extent == 1)
        step = 1;
    result.is_view |= extent != sliced->extent || step != 1;
    sliced->start += sliced->step * start;
    sliced->step *= step;
    sliced->extent = extent;
    if (sliced->step >= 0) { /* a slice that starts on a block can still be reshaped */
        result.first_slot += sliced->start / sliced->block * sliced->slot_stride;
        sliced->start %= sliced->block;
    }
    return result;
}

ipu_layout ipu_layout_broadcast(const ipu_layout *layout, int rank, const int64_t *dims) {
    ipu_layout result = *layout;
    int added = rank - layout->rank;
    result.rank = rank;
    for (int a = 0; a < rank; a++) {
        ipu_axis *axis = &result.axes[a];
        *axis = a < added ? unit_axis : layout->axes[a - added];
        if (axis->extent != dims[a]) {
            axis->extent = dims[a];
            axis->step = 0;
            result.is_view = true;
        }
    }
    return result;
}

ipu_layout ipu_layout_without_first_axis(const ipu_layout *layout) {
    ipu_layout result = *layout;
    result.rank--;
    for (int a = 0; a < result.rank; a++)
        result.axes[a] = layout->axes[a + 1];
    return result;
}

/* Brings an axis to the form that merging and splitting expect, if it can. */
static bool make_regular(ipu_axis *axis) {
    axis->block = ipu_min64(axis->block, axis->extent);
    return axis->start == 0 && axis->step == 1;
}

/* Makes `inner` the axis that runs through `outer`, then itself. */
static bool merge(ipu_axis outer, ipu_axis *inner) {
    if (!make_regular(&outer) || !make_regular(inner))
        return false;
    if (inner->block == inner->extent) {
        if (outer.block > 1 && outer.elem_stride != inner->extent * inner->elem_stride)
            return false;
        inner->block *= outer.block;
        inner->slot_stride = outer.slot_stride;
    } else if (outer.block > 1 || inner->extent % inner->block != 0 ||
               outer.slot_stride != ipu_axis_parts(inner) * inner->slot_stride) {
        return false;
    }
    inner->extent *= outer.extent;
    return true;
}

/* Takes an inner axis of `extent` off `outer`. */
static bool split(ipu_axis *outer, int64_t extent, ipu_axis *out_inner) {
    if (!make_regular(outer))
        return false;
    *out_inner = *outer;
    out_inner->extent = extent;
    outer->extent /= extent;
    if (outer->block % extent == 0) {
        out_inner->block = extent;
        outer->block /= extent;
        outer->elem_stride *= extent;
    } else if (extent % outer->block == 0) {
        outer->slot_stride *= extent / outer->block;
        outer->elem_stride *= outer->block;
        outer->block = 1;
    } else {
        return false;
    }
    return true;
}

bool ipu_layout_reshape(const ipu_layout *layout, int rank, const int64_t *dims, ipu_layout *out_layout) {
    ipu_layout result = *layout;
    result.rank = rank;
    ipu_axis old[IPU_MAX_AXES];
    int left = 0;
    for (int a = 0; a < layout->rank; a++) {
        if (layout->axes[a].extent == 1)
            add_position(&layout->axes[a], 0, &result.first_slot, &result.first_elem);
        else
            old[left++] = layout->axes[a];
    }
    /* From the inside out, merge old axes until the next new one divides them, then split it off. */
    for (int a = rank - 1; a >= 0; a--) {
        result.axes[a] = unit_axis;
        if (dims[a] == 1)
            continue;
        for (; left > 1 && old[left - 1].extent % dims[a] != 0; left--) {
            if (!merge(old[left - 2], &old[left - 1]))
                return false;
            old[left - 2] = old[left - 1];
        }
        if (left == 0)
            return false;
        if (old[left - 1].extent == dims[a])
            result.axes[a] = old[--left];
        else if (!split(&old[left - 1], dims[a], &result.axes[a]))
            return false;
    }
    *out_layout = result;
    return true;
}
