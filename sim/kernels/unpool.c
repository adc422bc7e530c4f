/* A pool's gradient. It sums over a box that holds both the windows and the block, then keeps the block. */
#include "base/half.h"
#include "sim/kernels/cut.h"
#include "sim/kernels/walk.h"

#include <math.h>
#include <string.h>

typedef struct unpool {
    ipu_walk windows, rows; /* in the box; each row of the block is `width` neighbouring elements */
    const int64_t *tap_offsets;
    int64_t taps, width, box_elems, window_start, block_start;
    float scale;
    bool is_max, is_half;
} unpool;

static float load(const unpool *u, const char *data, int64_t index) {
    return u->is_half ? ipu_half_to_float(((const uint16_t *)data)[index]) : ((const float *)data)[index];
}

/* NaN is the largest value, and the first of equals wins. */
static int64_t winner(const unpool *u, const float *window) {
    int64_t best = u->tap_offsets[0];
    for (int64_t t = 1; t < u->taps && !isnan(window[best]); t++)
        if (!(window[u->tap_offsets[t]] <= window[best]))
            best = u->tap_offsets[t];
    return best;
}

static ipu_status *run_unpool(const ipu_vertex *vertex) {
    const unpool *u = vertex->params;
    const int64_t windows = ipu_walk_length(&u->windows), rows = ipu_walk_length(&u->rows);
    int64_t *offsets = vertex->scratch;
    float *sums = (float *)(offsets + windows + rows);
    const float *x = (const float *)vertex->data[1];
    if (u->is_max && u->is_half) {
        ipu_floats_from_halves(sums + u->box_elems, (const uint16_t *)vertex->data[1], (size_t)u->box_elems);
        x = sums + u->box_elems;
    }
    memset(sums, 0, (size_t)u->box_elems * sizeof *sums);
    ipu_walk_offsets(&u->windows, 0, windows, offsets);
    for (int64_t w = 0; w < windows && !ipu_vertex_is_stopping(vertex); w++) {
        int64_t start = u->window_start + offsets[w];
        float dy = load(u, vertex->data[0], w) * u->scale;
        if (u->is_max)
            sums[start + winner(u, x + start)] += dy;
        for (int64_t t = 0; !u->is_max && t < u->taps; t++)
            sums[start + u->tap_offsets[t]] += dy;
    }
    char *out = vertex->data[1 + u->is_max];
    ipu_walk_offsets(&u->rows, 0, rows, offsets);
    for (int64_t r = 0; r < rows; r++) {
        const float *row = sums + u->block_start + offsets[r];
        if (u->is_half)
            ipu_halves_from_floats((uint16_t *)out + r * u->width, row, (size_t)u->width);
        else
            memcpy((float *)out + r * u->width, row, (size_t)u->width * sizeof *row);
    }
    return NULL;
}

ipu_status *ipu_unpool_prepare(ipu_arena *arena, const ipu_unpool_spec *spec, ipu_kernel *out_kernel) {
    IPU_TRY(ipu_pool_check(&spec->pool));
    unpool *u = IPU_NEW(arena, unpool, 1);
    if (!u)
        return ipu_no_memory();
    *u = (unpool){.box_elems = 1,
                  .scale = (float)spec->pool.scale,
                  .is_max = spec->pool.reduction == IPU_REDUCE_MAX,
                  .is_half = spec->pool.dtype == IPU_FLOAT16};
    ipu_walk taps = {0};
    for (int a = spec->pool.rank - 1; a >= 0; a--) {
        const ipu_sweep *sweep = &spec->pool.axes[a];
        const ipu_box_axis *box = &spec->box[a];
        ipu_walk_add_outer(&u->windows, sweep->cut.block, sweep->stride * u->box_elems);
        ipu_walk_add_outer(&taps, sweep->taps, sweep->dilation * u->box_elems);
        ipu_walk_add_outer(&u->rows, box->block, u->box_elems);
        u->window_start += box->window_start * u->box_elems;
        u->block_start += box->block_start * u->box_elems;
        IPU_TRY(ipu_cut_check(&(ipu_cut){box->length, box->length, 1}, &u->box_elems));
    }
    u->width = ipu_walk_take_run(&u->rows);
    u->taps = ipu_walk_length(&taps);
    u->tap_offsets = ipu_walk_table(arena, &taps);
    if (!u->tap_offsets)
        return ipu_no_memory();
    size_t offsets = (size_t)(ipu_walk_length(&u->windows) + ipu_walk_length(&u->rows));
    size_t floats = (size_t)u->box_elems * (u->is_max && u->is_half ? 2 : 1);
    *out_kernel = (ipu_kernel){.kind = "unpool",
                               .run = run_unpool,
                               .params = u,
                               .scratch_bytes = offsets * sizeof(int64_t) + floats * sizeof(float)};
    return NULL;
}
