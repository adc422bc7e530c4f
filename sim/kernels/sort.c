#include "sim/kernels/sort.h"

#include "sim/kernels/cut.h"

#include <math.h>
#include <stdlib.h>

typedef struct entry {
    double key; /* which holds any element exactly */
    int32_t rank, position;
} entry;

static int by_keys(const entry *a, const entry *b) {
    if (isnan(a->key) || isnan(b->key))
        return !!isnan(a->key) - !!isnan(b->key);
    return (a->key > b->key) - (a->key < b->key);
}

static int by_ranks(const entry *a, const entry *b) {
    return a->rank != b->rank ? (a->rank > b->rank) - (a->rank < b->rank) : a->position - b->position;
}

static int ascending(const void *a, const void *b) {
    int order = by_keys(a, b);
    return order ? order : by_ranks(a, b);
}

static int descending(const void *a, const void *b) {
    int order = -by_keys(a, b);
    return order ? order : by_ranks(a, b);
}

static ipu_status *run_sort(const ipu_vertex *vertex) {
    const ipu_sort_spec *spec = vertex->params;
    const int32_t *ranks = spec->has_ranks ? (const void *)vertex->data[1] : NULL;
    int32_t *positions = (void *)vertex->data[1 + spec->has_ranks];
    entry *entries = vertex->scratch;
    for (int64_t row = 0; row < spec->rows; row++) {
        for (int32_t i = 0; i < spec->length; i++) {
            int64_t at = row * spec->length + i;
            entries[i] =
                (entry){ipu_element_load(spec->dtype, vertex->data[0], at), ranks ? ranks[at] : 0, i};
        }
        qsort(entries, (size_t)spec->length, sizeof *entries, spec->descending ? descending : ascending);
        for (int64_t i = 0; i < spec->kept; i++)
            positions[row * spec->kept + i] = entries[i].position;
    }
    return NULL;
}

ipu_status *ipu_sort_prepare(ipu_arena *arena, const ipu_sort_spec *spec, ipu_kernel *out_kernel) {
    if (spec->kept < 1 || spec->kept > spec->length || spec->length > INT32_MAX)
        return ipu_error(IPU_INVALID, "a sort must keep from one to all of fewer than 2^31 keys");
    int64_t elems = spec->length;
    IPU_TRY(ipu_cut_check(&(ipu_cut){spec->rows, spec->rows, 1}, &elems));
    const ipu_sort_spec *params = ipu_arena_copy(arena, spec, 1, sizeof *spec);
    if (!params)
        return ipu_no_memory();
    *out_kernel = (ipu_kernel){.kind = "sort",
                               .run = run_sort,
                               .params = params,
                               .scratch_bytes = (size_t)spec->length * sizeof(entry)};
    return NULL;
}
