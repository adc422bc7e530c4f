#include "sim/kernels/cut.h"
#include "sim/kernels/loops.h"

typedef struct sparse {
    ipu_sparse_spec spec;
    ipu_element_loop *load, *store, *overflow; /* the last is NULL if sums saturate */
} sparse;

/* Columns past the tensor's end may list anything, so a row outside the depth ends a list too. */
static float column_sum(const ipu_sparse_spec *spec, const float *x, const uint32_t *rows,
                        const float *values) {
    double sum = 0;
    for (int64_t i = 0; i < spec->width && rows[i] < spec->depth; i++)
        sum += (double)x[rows[i]] * values[i];
    return (float)sum;
}

static ipu_status *run_sparse(const ipu_vertex *vertex) {
    const sparse *s = vertex->params;
    const ipu_sparse_spec *spec = &s->spec;
    const int64_t elem_bytes = (int64_t)ipu_dtype_bytes(spec->dtype);
    const uint32_t *rows = (const void *)vertex->data[1];
    float *x = vertex->scratch, *sums = x + spec->depth, *values = sums + spec->columns;
    s->load(values, vertex->data[2], NULL, NULL, spec->columns * spec->width, 0);
    for (int64_t row = 0; row < spec->rows && !ipu_vertex_is_stopping(vertex); row++) {
        s->load(x, vertex->data[0] + row * spec->depth * elem_bytes, NULL, NULL, spec->depth, 0);
        for (int64_t column = 0; column < spec->columns; column++)
            sums[column] = column_sum(spec, x, rows + column * spec->width, values + column * spec->width);
        if (s->overflow)
            s->overflow(sums, sums, NULL, NULL, spec->columns, 0);
        s->store(vertex->data[3] + row * spec->columns * elem_bytes, sums, NULL, NULL, spec->columns, 0);
    }
    return NULL;
}

ipu_status *ipu_sparse_prepare(ipu_arena *arena, const ipu_sparse_spec *spec, ipu_kernel *out_kernel) {
    if (spec->dtype != IPU_FLOAT32 && spec->dtype != IPU_FLOAT16)
        return ipu_error(IPU_INVALID, "a sparse product needs float32 or float16");
    int64_t left_elems = spec->rows, right_elems = spec->columns;
    IPU_TRY(ipu_cut_check(&(ipu_cut){spec->depth, spec->depth, 1}, &left_elems));
    IPU_TRY(ipu_cut_check(&(ipu_cut){spec->width, spec->width, 1}, &right_elems));
    const ipu_loops *loops = ipu_best_loops();
    sparse s = {*spec, loops->convert->load[spec->dtype], loops->convert->store[spec->dtype],
                spec->overflows_to_nan && spec->dtype == IPU_FLOAT16 ? loops->number->overflow_to_nan : NULL};
    *out_kernel =
        (ipu_kernel){.kind = "sparse product",
                     .run = run_sparse,
                     .params = ipu_arena_copy(arena, &s, 1, sizeof s),
                     .scratch_bytes = (size_t)(spec->depth + spec->columns + right_elems) * sizeof(float)};
    return out_kernel->params ? NULL : ipu_no_memory();
}
