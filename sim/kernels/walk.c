#include "sim/kernels/walk.h"

#include "base/arithmetic.h"

void ipu_walk_add_outer(ipu_walk *walk, int64_t count, int64_t stride) {
    int last = walk->rank - 1;
    if (count == 1)
        return;
    if (last >= 0 && stride == walk->counts[last] * walk->strides[last]) {
        walk->counts[last] *= count;
        return;
    }
    walk->counts[walk->rank] = count;
    walk->strides[walk->rank++] = stride;
}

void ipu_walk_add_sweeps(ipu_walk *windows, ipu_walk *taps, int rank, const ipu_sweep *sweeps,
                         int64_t inner_elems) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        const ipu_sweep *sweep = &sweeps[axis];
        ipu_walk_add_outer(windows, sweep->cut.block, sweep->stride * inner_elems);
        ipu_walk_add_outer(taps, sweep->taps, sweep->dilation * inner_elems);
        inner_elems *= ipu_sweep_span(sweep);
    }
}

int64_t ipu_walk_take_run(ipu_walk *walk) {
    if (walk->rank == 0 || walk->strides[0] != 1)
        return 1;
    int64_t run = walk->counts[0];
    walk->rank--;
    for (int loop = 0; loop < walk->rank; loop++) {
        walk->counts[loop] = walk->counts[loop + 1];
        walk->strides[loop] = walk->strides[loop + 1];
    }
    return run;
}

int64_t ipu_walk_length(const ipu_walk *walk) {
    int64_t length = 1;
    for (int loop = 0; loop < walk->rank; loop++)
        length *= walk->counts[loop];
    return length;
}

void ipu_walk_offsets(const ipu_walk *walk, int64_t first, int64_t count, int64_t *out_offsets) {
    if (walk->rank < 1) {
        out_offsets[0] = 0;
        return;
    }
    int64_t index[IPU_MAX_AXES] = {0}, offset = 0;
    for (int loop = 0; first; loop++) {
        index[loop] = first % walk->counts[loop];
        first /= walk->counts[loop];
        offset += index[loop] * walk->strides[loop];
    }
    while (count) {
        int64_t steps = ipu_min64(count, walk->counts[0] - index[0]), stride = walk->strides[0];
        for (int64_t step = 0; step < steps; step++, offset += stride)
            *out_offsets++ = offset;
        count -= steps;
        index[0] += steps;
        for (int loop = 0; loop + 1 < walk->rank && index[loop] == walk->counts[loop]; loop++) {
            offset += walk->strides[loop + 1] - walk->counts[loop] * walk->strides[loop];
            index[loop] = 0;
            index[loop + 1]++;
        }
    }
}

const int64_t *ipu_walk_table(ipu_arena *arena, const ipu_walk *walk) {
    int64_t length = ipu_walk_length(walk);
    int64_t *offsets = IPU_NEW(arena, int64_t, length);
    if (offsets)
        ipu_walk_offsets(walk, 0, length, offsets);
    return offsets;
}
