#include "base/arithmetic.h"
#include "base/half.h"
#include "sim/kernels/loops.h"
#include "sim/kernels/product.h"
#include "sim/kernels/walk.h"

#include <string.h>

enum {
    ROWS_AT_ONCE = 256,
    WEIGHTS_AT_ONCE = 8192
};

typedef struct depthwise {
    ipu_window_loop *loop;
    ipu_walk rows;
    ipu_windows windows;               /* of the whole block */
    int64_t input_bytes, output_bytes; /* of an element */
} depthwise;

typedef struct workspace {
    int64_t row_offsets[ROWS_AT_ONCE];
    float weights[WEIGHTS_AT_ONCE], widened[WEIGHTS_AT_ONCE];
} workspace;

/* From [group][tap] to [tap][group]. */
static void transpose_weights(const ipu_windows *windows, const void *right, workspace *space) {
    const float *source = right;
    if (windows->half_source) {
        ipu_floats_from_halves(space->widened, right, (size_t)(windows->width * windows->taps));
        source = space->widened;
    }
    int64_t width = windows->width, taps = windows->taps, last = (width - 1) / IPU_MAX_LANES * IPU_MAX_LANES;
    for (int64_t tap = 0; tap < taps; tap++) {
        float *row = space->weights + tap * windows->weight_stride;
        memset(row + last, 0, IPU_MAX_LANES * sizeof *row);
        for (int64_t group = 0; group < width; group++)
            row[group] = source[group * taps + tap];
    }
}

static ipu_status *run_depthwise(const ipu_vertex *vertex) {
    const depthwise *d = vertex->params;
    const ipu_windows *whole = &d->windows;
    workspace *space = vertex->scratch;
    ipu_windows part = *whole;
    part.row_offsets = space->row_offsets;
    part.weights = space->weights;
    for (int64_t group = 0; group < whole->width; group += whole->weight_stride) {
        part.width = ipu_min64(whole->weight_stride, whole->width - group);
        part.source = vertex->data[0] + group * d->input_bytes;
        transpose_weights(&part, vertex->data[1] + group * whole->taps * d->input_bytes, space);
        for (int64_t row = 0; row < whole->rows && !ipu_vertex_is_stopping(vertex); row += ROWS_AT_ONCE) {
            part.rows = ipu_min64(ROWS_AT_ONCE, whole->rows - row);
            part.out = vertex->data[2] + (row * whole->width + group) * d->output_bytes;
            ipu_walk_offsets(&d->rows, row, part.rows, space->row_offsets);
            d->loop(&part);
        }
    }
    return NULL;
}

bool ipu_product_is_depthwise(const ipu_product_spec *spec, const ipu_product_counts *counts) {
    bool is_plain = ipu_dtype_is_float(spec->input_dtype) &&
                    !(spec->overflows_to_nan && spec->output_dtype == IPU_FLOAT16);
    return is_plain && spec->depth.block == 1 && spec->columns.block == 1 &&
           counts->taps <= WEIGHTS_AT_ONCE / IPU_MAX_LANES;
}

ipu_status *ipu_depthwise_prepare(ipu_arena *arena, const ipu_product_spec *spec,
                                  const ipu_product_counts *counts, ipu_kernel *out_kernel) {
    depthwise *d = IPU_NEW(arena, depthwise, 1);
    if (!d)
        return ipu_no_memory();
    ipu_walk taps = {0};
    ipu_walk_add_sweeps(&d->rows, &taps, spec->row_rank, spec->rows, counts->groups);
    int64_t most_groups = WEIGHTS_AT_ONCE / counts->taps / IPU_MAX_LANES * IPU_MAX_LANES;
    d->loop = ipu_best_loops()->window->weighted_sum;
    d->input_bytes = (int64_t)ipu_dtype_bytes(spec->input_dtype);
    d->output_bytes = (int64_t)ipu_dtype_bytes(spec->output_dtype);
    d->windows =
        (ipu_windows){.tap_offsets = ipu_walk_table(arena, &taps),
                      .rows = counts->rows,
                      .taps = counts->taps,
                      .width = counts->groups,
                      .out_stride = counts->groups,
                      .weight_stride = ipu_min64(most_groups, ipu_round_up(counts->groups, IPU_MAX_LANES)),
                      .scale = 1,
                      .half_source = spec->input_dtype == IPU_FLOAT16,
                      .half_out = spec->output_dtype == IPU_FLOAT16};
    if (!d->windows.tap_offsets)
        return ipu_no_memory();
    *out_kernel = (ipu_kernel){
        .kind = "depthwise", .run = run_depthwise, .params = d, .scratch_bytes = sizeof(workspace)};
    return NULL;
}
