/* Every window of the block is computed, even those past the tensor's end: nothing reads their results. */
#include "base/arithmetic.h"
#include "sim/kernels/cut.h"
#include "sim/kernels/loops.h"
#include "sim/kernels/walk.h"

enum {
    ROWS_AT_ONCE = 256
};

typedef struct pool {
    ipu_window_loop *loop;
    ipu_walk rows; /* each a run of windows that start at neighbouring elements */
    ipu_windows windows;
    int64_t row_bytes;
} pool;

static ipu_status *run_pool(const ipu_vertex *vertex) {
    const pool *p = vertex->params;
    ipu_windows windows = p->windows;
    windows.source = vertex->data[0];
    windows.row_offsets = vertex->scratch;
    for (int64_t row = 0; row < p->windows.rows && !ipu_vertex_is_stopping(vertex); row += ROWS_AT_ONCE) {
        windows.rows = ipu_min64(ROWS_AT_ONCE, p->windows.rows - row);
        windows.out = vertex->data[1] + row * p->row_bytes;
        ipu_walk_offsets(&p->rows, row, windows.rows, vertex->scratch);
        p->loop(&windows);
    }
    return NULL;
}

ipu_status *ipu_pool_check(const ipu_pool_spec *spec) {
    if (spec->rank < 0 || spec->rank > IPU_MAX_AXES)
        return ipu_error(IPU_INVALID, "cannot pool over %d axes", spec->rank);
    if (spec->dtype != IPU_FLOAT32 && spec->dtype != IPU_FLOAT16)
        return ipu_error(IPU_INVALID, "pooling needs float32 or float16");
    if (spec->reduction != IPU_REDUCE_SUM && spec->reduction != IPU_REDUCE_MAX)
        return ipu_error(IPU_INVALID, "pooling takes a sum or a maximum");
    int64_t elems = 1;
    for (int axis = 0; axis < spec->rank; axis++)
        IPU_TRY(ipu_sweep_check(&spec->axes[axis], &elems));
    return NULL;
}

ipu_status *ipu_pool_prepare(ipu_arena *arena, const ipu_pool_spec *spec, ipu_kernel *out_kernel) {
    IPU_TRY(ipu_pool_check(spec));
    pool *p = IPU_NEW(arena, pool, 1);
    if (!p)
        return ipu_no_memory();
    const ipu_window_loops *loops = ipu_best_loops()->window;
    ipu_walk taps = {0};
    ipu_walk_add_sweeps(&p->rows, &taps, spec->rank, spec->axes, 1);
    int64_t width = ipu_walk_take_run(&p->rows);
    p->loop = spec->reduction == IPU_REDUCE_MAX ? loops->max : loops->sum;
    p->row_bytes = width * (int64_t)ipu_dtype_bytes(spec->dtype);
    p->windows = (ipu_windows){.tap_offsets = ipu_walk_table(arena, &taps),
                               .rows = ipu_walk_length(&p->rows),
                               .taps = ipu_walk_length(&taps),
                               .width = width,
                               .out_stride = width,
                               .scale = (float)spec->scale,
                               .half_source = spec->dtype == IPU_FLOAT16,
                               .half_out = spec->dtype == IPU_FLOAT16};
    if (!p->windows.tap_offsets)
        return ipu_no_memory();
    *out_kernel = (ipu_kernel){
        .kind = "pool", .run = run_pool, .params = p, .scratch_bytes = ROWS_AT_ONCE * sizeof(int64_t)};
    return NULL;
}
