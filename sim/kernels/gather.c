#include "base/arithmetic.h"
#include "sim/kernels/cut.h"

#include <inttypes.h>
#include <string.h>

static int64_t read_index(const ipu_gather_spec *spec, const char *indices, int64_t lookup) {
    uint32_t bits;
    memcpy(&bits, indices + lookup * (int64_t)sizeof bits, sizeof bits);
    return spec->index_dtype == IPU_INT32 ? (int64_t)(int32_t)bits : (int64_t)bits;
}

static ipu_status *run_gather(const ipu_vertex *vertex) {
    const ipu_gather_spec *spec = vertex->params;
    const int64_t extent = spec->rows.extent, block = spec->rows.block, row_bytes = spec->row_bytes;
    const int64_t first = vertex->index / spec->rows.slot_stride % ipu_ceil_div(extent, block) * block;
    char *out = vertex->data[2];
    if (block < extent)
        memset(out, 0, (size_t)(spec->lookups * row_bytes));
    for (int64_t lookup = 0; lookup < spec->lookups; lookup++) {
        int64_t index = read_index(spec, vertex->data[1], lookup);
        if (index < -extent || index >= extent)
            return ipu_error(IPU_INVALID,
                             "index %" PRId64 " is out of range: it must be from %" PRId64 " to %" PRId64,
                             index, spec->index_dtype == IPU_INT32 ? -extent : 0, extent - 1);
        int64_t row = (index < 0 ? index + extent : index) - first;
        if (row >= 0 && row < block)
            memcpy(out + lookup * row_bytes, vertex->data[0] + row * row_bytes, (size_t)row_bytes);
    }
    return NULL;
}

ipu_status *ipu_gather_prepare(ipu_arena *arena, const ipu_gather_spec *spec, ipu_kernel *out_kernel) {
    if (spec->index_dtype != IPU_INT32 && spec->index_dtype != IPU_UINT32)
        return ipu_error(IPU_INVALID, "a gather's indices must be int32 or uint32");
    if (spec->row_bytes < 1 || spec->lookups < 1)
        return ipu_error(IPU_INVALID, "a gather needs at least one lookup of at least one byte");
    int64_t table_bytes = spec->row_bytes, out_bytes = spec->row_bytes;
    IPU_TRY(ipu_cut_check(&spec->rows, &table_bytes));
    IPU_TRY(ipu_cut_check(&(ipu_cut){spec->lookups, spec->lookups, 1}, &out_bytes));
    const ipu_gather_spec *params = ipu_arena_copy(arena, spec, 1, sizeof *spec);
    if (!params)
        return ipu_no_memory();
    *out_kernel = (ipu_kernel){.kind = "gather", .run = run_gather, .params = params};
    return NULL;
}
