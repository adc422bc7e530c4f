/* Sliding windows over contiguous elements: pooling and depthwise convolution. */
#include "base/arithmetic.h"
#include "sim/kernels/simd/vector.h"

typedef enum window_fold {
    SUM,
    MAX,
    WEIGHTED_SUM
} window_fold;

enum {
    CHAIN_TAPS = 64 /* a longer window is summed in parts, which loses less to rounding */
};

static inline floats fold_window(const ipu_windows *w, window_fold fold, bool is_half, int64_t first,
                                 int64_t at, int64_t count) {
    const floats identity = splat(fold == MAX ? -INFINITY : 0);
    floats total = identity;
    for (int64_t tap = 0; tap < w->taps;) {
        floats part = identity;
        for (int64_t end = ipu_min64(tap + CHAIN_TAPS, w->taps); tap < end; tap++) {
            floats x = load_floats(w->source, first + w->tap_offsets[tap] + at, count, is_half);
            if (fold == WEIGHTED_SUM)
                part =
                    multiply_add(x, load_floats(w->weights, tap * w->weight_stride + at, LANES, false), part);
            else
                part = fold == MAX ? maximum(x, part) : x + part;
        }
        total = fold == MAX ? maximum(part, total) : part + total;
    }
    return total * w->scale;
}

static inline void sweep_rows(const ipu_windows *windows, window_fold fold, bool is_half) {
    const ipu_windows w = *windows; /* a copy that the stores cannot alias */
    for (int64_t row = 0; row < w.rows; row++) {
        int64_t first = w.row_offsets[row];
        EACH_VECTOR(w.width,
                    store_floats(w.out, row * w.out_stride + at,
                                 fold_window(&w, fold, is_half, first, at, count), count, w.half_out));
    }
}

static inline void sweep(const ipu_windows *windows, window_fold fold) {
    if (windows->half_source)
        sweep_rows(windows, fold, true);
    else
        sweep_rows(windows, fold, false);
}

static SPECIALISED void sum(const ipu_windows *windows) {
    sweep(windows, SUM);
}

static SPECIALISED void max(const ipu_windows *windows) {
    sweep(windows, MAX);
}

static SPECIALISED void weighted_sum(const ipu_windows *windows) {
    sweep(windows, WEIGHTED_SUM);
}

const ipu_window_loops VERSIONED(ipu_window) = {.sum = sum, .max = max, .weighted_sum = weighted_sum};
