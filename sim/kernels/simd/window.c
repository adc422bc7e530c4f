/* Sliding windows over contiguous elements: pooling and depthwise convolution. */
#include "base/arithmetic.h"
#include "sim/kernels/simd/vector.h"

typedef enum window_fold {
    SUM,
    MAX,
    WEIGHTED_SUM
} window_fold;

enum {
    CHAIN_TAPS = 64, /* a longer window is summed in parts, which loses less to rounding */
    GANG = 4         /* rows folded side by side, to hide the latency of each */
};

static inline floats fold_tap(window_fold fold, floats so_far, floats x, floats weight) {
    if (fold == WEIGHTED_SUM)
        return multiply_add(x, weight, so_far);
    return fold == MAX ? maximum(so_far, x) : so_far + x;
}

/* Unrolled, so that arrays indexed by i stay in registers. */
#define EACH_OF_GANG _Pragma("GCC unroll 4") for (int i = 0; i < GANG; i++)

static inline void fold_gang(const ipu_windows *w, window_fold fold, bool is_half, const int64_t *rows,
                             int64_t at, int64_t count) {
    const floats identity = splat(fold == MAX ? -INFINITY : 0);
    floats totals[GANG], parts[GANG];
    int64_t firsts[GANG];
    EACH_OF_GANG {
        firsts[i] = w->row_offsets[rows[i]] + at;
        totals[i] = parts[i] = identity;
    }
    for (int64_t tap = 0; tap < w->taps; tap++) {
        floats weight = fold == WEIGHTED_SUM
                            ? load_floats(w->weights, tap * w->weight_stride + at, LANES, false)
                            : identity;
        EACH_OF_GANG {
            parts[i] =
                fold_tap(fold, parts[i],
                         load_floats(w->source, firsts[i] + w->tap_offsets[tap], count, is_half), weight);
        }
        if (fold != MAX && (tap + 1) % CHAIN_TAPS == 0) {
            EACH_OF_GANG {
                totals[i] += parts[i];
                parts[i] = identity;
            }
        }
    }
    EACH_OF_GANG {
        floats result = fold == MAX ? parts[i] : totals[i] + parts[i];
        store_floats(w->out, rows[i] * w->out_stride + at, result * w->scale, count, w->half_out);
    }
}

static inline void sweep_rows(const ipu_windows *windows, window_fold fold, bool is_half) {
    const ipu_windows w = *windows; /* a copy that the stores cannot alias */
    for (int64_t row = 0; row < w.rows; row += GANG) {
        int64_t rows[GANG];
        EACH_OF_GANG {
            rows[i] = ipu_min64(row + i, w.rows - 1); /* the last row fills a short gang */
        }
        EACH_VECTOR(w.width, fold_gang(&w, fold, is_half, rows, at, count));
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
