#include "sim/kernels/lookup.h"

#include "base/arithmetic.h"
#include "base/half.h"
#include "sim/kernels/cut.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

void ipu_strides_append(ipu_strides *strides, int64_t count, int64_t stride_elems) {
    if (count == 1)
        return;
    if (strides->rank && strides->strides_elems[strides->rank - 1] == count * stride_elems)
        count *= strides->counts[--strides->rank];
    strides->counts[strides->rank] = count;
    strides->strides_elems[strides->rank++] = stride_elems;
}

int64_t ipu_strides_elems(const ipu_strides *strides) {
    int64_t elems = 1;
    for (int a = 0; a < strides->rank; a++)
        elems = ipu_count_product(elems, strides->counts[a]);
    return elems;
}

int64_t ipu_strides_run_elems(const ipu_strides *strides) {
    int last = strides->rank - 1;
    return last >= 0 && strides->strides_elems[last] == 1 ? strides->counts[last] : 1;
}

static int64_t offset_of(const ipu_strides *strides, int64_t position) {
    int64_t offset = 0;
    for (int a = strides->rank - 1; a > 0; position /= strides->counts[a--])
        offset += position % strides->counts[a] * strides->strides_elems[a];
    return strides->rank ? offset + position * strides->strides_elems[0] : 0;
}

typedef struct lookup {
    ipu_lookup_spec spec;
    bool is_scatter;
    ipu_scatter_mode mode;
    int64_t elem_bytes, batches, row_elems, run_elems;
} lookup;

static void combine_floats(ipu_scatter_mode mode, float *restrict held, const float *restrict updates,
                           int64_t count) {
    if (mode == IPU_SCATTER_ADD) {
        for (int64_t i = 0; i < count; i++)
            held[i] += updates[i];
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        if (mode == IPU_SCATTER_MUL)
            held[i] *= updates[i];
        else if (isnan(updates[i]) || (mode == IPU_SCATTER_MAX ? updates[i] > held[i] : updates[i] < held[i]))
            held[i] = updates[i];
    }
}

static void combine_halves(const lookup *p, uint16_t *held, const uint16_t *updates, int64_t count) {
    enum {
        CHUNK_ELEMS = 256
    };
    float wide[2][CHUNK_ELEMS];
    for (int64_t done = 0; done < count; done += CHUNK_ELEMS) {
        size_t chunk = (size_t)ipu_min64(CHUNK_ELEMS, count - done);
        ipu_floats_from_halves(wide[0], held + done, chunk);
        ipu_floats_from_halves(wide[1], updates + done, chunk);
        combine_floats(p->mode, wide[0], wide[1], (int64_t)chunk);
        if (p->spec.half_overflows_to_nan)
            ipu_half_overflows_to_nan(wide[0], chunk);
        ipu_halves_from_floats(held + done, wide[0], chunk);
    }
}

static void combine_integers(ipu_scatter_mode mode, ipu_dtype dtype, char *held, const char *updates,
                             int64_t count) {
    static const ipu_dtype unsigned_types[] = {[1] = IPU_UINT8, [2] = IPU_UINT16, [4] = IPU_UINT32};
    size_t bytes = ipu_dtype_bytes(dtype);
    for (int64_t i = 0; i < count; i++) {
        int64_t a = (int64_t)ipu_element_load(dtype, held, i);
        int64_t b = (int64_t)ipu_element_load(dtype, updates, i);
        uint64_t bits = (uint64_t)(mode == IPU_SCATTER_MAX ? ipu_max64(a, b) : ipu_min64(a, b));
        if (mode == IPU_SCATTER_ADD || mode == IPU_SCATTER_MUL)
            bits = mode == IPU_SCATTER_ADD ? (uint64_t)(a + b) : (uint64_t)a * (uint64_t)b;
        ipu_element_store(unsigned_types[bytes], held, i, (double)(bits % (UINT64_C(1) << 8 * bytes)));
    }
}

static void move_run(const lookup *p, void *held, void *values) {
    if (!p->is_scatter)
        memcpy(values, held, (size_t)(p->run_elems * p->elem_bytes));
    else if (p->mode == IPU_SCATTER_REPLACE)
        memcpy(held, values, (size_t)(p->run_elems * p->elem_bytes));
    else if (p->spec.dtype == IPU_FLOAT32)
        combine_floats(p->mode, held, values, p->run_elems);
    else if (p->spec.dtype == IPU_FLOAT16)
        combine_halves(p, held, values, p->run_elems);
    else
        combine_integers(p->mode, p->spec.dtype, held, values, p->run_elems);
}

static int64_t read_index(const ipu_lookup_spec *spec, const char *indices, int64_t position) {
    uint32_t bits;
    memcpy(&bits, indices + position * (int64_t)sizeof bits, sizeof bits);
    return spec->index_dtype == IPU_INT32 ? (int64_t)(int32_t)bits : (int64_t)bits;
}

static ipu_status *run_lookup(const ipu_vertex *vertex) {
    const lookup *p = vertex->params;
    const ipu_lookup_spec *spec = &p->spec;
    const int64_t extent = spec->rows.extent, block = spec->rows.block, bytes = p->elem_bytes;
    const int64_t first = vertex->index / spec->rows.slot_stride % ipu_ceil_div(extent, block) * block;
    const int64_t lowest = spec->index_dtype == IPU_INT32 && !spec->refuses_negative ? -extent : 0;
    char *table = vertex->data[p->is_scatter ? 2 : 0], *values = vertex->data[p->is_scatter ? 0 : 2];
    if (!p->is_scatter && (block < extent || spec->ignores_outside))
        memset(values, 0, (size_t)(p->batches * spec->lookups * p->row_elems * bytes));
    for (int64_t i = 0; i < p->batches * spec->lookups; i++) {
        int64_t index = read_index(spec, vertex->data[1], i);
        if (spec->ignores_outside && (index < 0 || index >= extent))
            continue;
        if (index < lowest || index >= extent)
            return ipu_error(IPU_INVALID,
                             "index %" PRId64 " is out of range: it must be from %" PRId64 " to %" PRId64,
                             index, lowest, extent - 1);
        int64_t row = (index < 0 ? index + extent : index) - first;
        if (row < 0 || row >= block)
            continue;
        int64_t start = row * spec->row_stride_elems + offset_of(&spec->batches, i / spec->lookups);
        for (int64_t column = 0; column < p->row_elems; column += p->run_elems)
            move_run(p, table + (start + offset_of(&spec->columns, column)) * bytes,
                     values + (i * p->row_elems + column) * bytes);
    }
    return NULL;
}

static ipu_status *prepare(ipu_arena *arena, lookup p, ipu_kernel *out_kernel) {
    const ipu_lookup_spec *spec = &p.spec;
    if (spec->index_dtype != IPU_INT32 && spec->index_dtype != IPU_UINT32)
        return ipu_error(IPU_INVALID, "a lookup's indices must be int32 or uint32");
    p.elem_bytes = (int64_t)ipu_dtype_bytes(spec->dtype);
    p.batches = ipu_strides_elems(&spec->batches);
    p.row_elems = ipu_strides_elems(&spec->columns);
    p.run_elems = ipu_strides_run_elems(&spec->columns);
    int64_t table_elems = ipu_count_product(p.batches, p.row_elems), value_elems = table_elems;
    IPU_TRY(ipu_cut_check(&spec->rows, &table_elems));
    IPU_TRY(ipu_cut_check(&(ipu_cut){spec->lookups, spec->lookups, 1}, &value_elems));
    const lookup *params = ipu_arena_copy(arena, &p, 1, sizeof p);
    if (!params)
        return ipu_no_memory();
    *out_kernel =
        (ipu_kernel){.kind = p.is_scatter ? "scatter" : "gather", .run = run_lookup, .params = params};
    return NULL;
}

ipu_status *ipu_gather_prepare(ipu_arena *arena, const ipu_lookup_spec *spec, ipu_kernel *out_kernel) {
    return prepare(arena, (lookup){.spec = *spec}, out_kernel);
}

ipu_status *ipu_scatter_prepare(ipu_arena *arena, const ipu_lookup_spec *spec, ipu_scatter_mode mode,
                                ipu_kernel *out_kernel) {
    return prepare(arena, (lookup){.spec = *spec, .is_scatter = true, .mode = mode}, out_kernel);
}
