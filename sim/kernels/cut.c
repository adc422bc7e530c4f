#include "sim/kernels/cut.h"

#include "base/arithmetic.h"

#include <inttypes.h>

/* Leaves room to turn any count of elements into bytes. */
#define MAX_ELEMS (INT64_C(1) << 56)

static bool grow(int64_t *elems, int64_t factor) {
    return !__builtin_mul_overflow(*elems, factor, elems) && *elems <= MAX_ELEMS;
}

static ipu_status *too_large(void) {
    return ipu_error(IPU_UNSUPPORTED, "a vertex's block has too many elements");
}

ipu_status *ipu_cut_check(const ipu_cut *cut, int64_t *elems) {
    if (cut->extent < 1 || cut->block < 1 || cut->slot_stride < 1)
        return ipu_error(IPU_INVALID,
                         "cannot cut an axis of %" PRId64 " into blocks of %" PRId64 ", %" PRId64
                         " slots apart",
                         cut->extent, cut->block, cut->slot_stride);
    if (cut->extent > MAX_ELEMS || !grow(elems, cut->block))
        return too_large();
    int64_t vertices = ipu_ceil_div(cut->extent, cut->block);
    return grow(&vertices, cut->slot_stride) ? NULL
                                             : ipu_error(IPU_UNSUPPORTED, "a step has too many vertices");
}

ipu_status *ipu_sweep_check(const ipu_sweep *sweep, int64_t *elems) {
    int64_t block = 1;
    IPU_TRY(ipu_cut_check(&sweep->cut, &block));
    if (sweep->taps < 1 || sweep->stride < 1 || sweep->dilation < 1)
        return ipu_error(IPU_INVALID,
                         "a window has %" PRId64 " taps, stride %" PRId64 " and dilation %" PRId64
                         ": each must be at least 1",
                         sweep->taps, sweep->stride, sweep->dilation);
    int64_t reach = sweep->taps;
    if (!grow(&block, sweep->stride) || !grow(&reach, sweep->dilation) ||
        !grow(elems, ipu_max64(ipu_sweep_span(sweep), ipu_max64(block, reach))))
        return too_large();
    return NULL;
}

ipu_short_block ipu_cut_short_block(const ipu_cut *cut) {
    if (!ipu_cut_is_ragged(cut))
        return (ipu_short_block){0};
    int64_t first_vertex = cut->extent / cut->block * cut->slot_stride;
    return (ipu_short_block){.period = first_vertex + cut->slot_stride, .first_vertex = first_vertex};
}
