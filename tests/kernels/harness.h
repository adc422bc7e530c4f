/* Runs one vertex on operands of exactly their size, so that AddressSanitizer sees any overrun. */
#ifndef IPU_TESTS_KERNELS_HARNESS_H
#define IPU_TESTS_KERNELS_HARNESS_H

#include "base/arithmetic.h"
#include "sim/kernels/kernels.h"
#include "sim/kernels/loops.h"
#include "tests/support/check.h"

#include <math.h>
#include <stdlib.h>

/* All ones, which is NaN in both float types. */
static inline char *poisoned(ipu_dtype dtype, int64_t count) {
    size_t size_bytes = (size_t)count * ipu_dtype_bytes(dtype);
    char *data = malloc(size_bytes);
    if (!data)
        abort();
    return memset(data, 0xFF, size_bytes);
}

static inline ipu_status *run_vertex(const ipu_kernel *kernel, ipu_vertex vertex) {
    if (posix_memalign(&vertex.scratch, 64, kernel->scratch_bytes + !kernel->scratch_bytes))
        abort();
    memset(vertex.scratch, 0xFF, kernel->scratch_bytes);
    vertex.params = kernel->params;
    ipu_status *status = kernel->run(&vertex);
    free(vertex.scratch);
    return status;
}

static inline void free_operands(ipu_vertex *vertex) {
    for (int operand = 0; operand < IPU_MAX_OPERANDS; operand++)
        free(vertex->data[operand]);
}

/* One or two blocks, the last of which is often short. */
static inline ipu_cut random_cut(uint64_t *seed, int64_t block) {
    int64_t extent = block + (random_int(seed, 0, 1) ? random_int(seed, 1, block) : 0);
    return (ipu_cut){.extent = extent, .block = block, .slot_stride = random_int(seed, 1, 5)};
}

static inline ipu_sweep random_sweep(uint64_t *seed, int64_t block) {
    ipu_sweep sweep = {random_cut(seed, block), 1, 1, 1};
    if (random_int(seed, 0, 2)) {
        sweep.taps = random_int(seed, 1, 3);
        sweep.stride = random_int(seed, 1, 2);
        sweep.dilation = random_int(seed, 0, 3) ? 1 : 2;
    }
    return sweep;
}

/* How much of this vertex's block is inside the tensor. */
static inline int64_t valid_count(const ipu_cut *cut, int64_t vertex) {
    if (cut->slot_stride < 1 || cut->block < 1)
        abort();
    int64_t part = vertex / cut->slot_stride % ipu_ceil_div(cut->extent, cut->block);
    return ipu_min64(cut->block, cut->extent - part * cut->block);
}

/* Steps through a box in row-major order; false after its last element. */
static inline bool next_index(int rank, const int64_t *counts, int64_t *index) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++index[axis] < counts[axis])
            return true;
        index[axis] = 0;
    }
    return false;
}

/* Leaves out the axes whose bits are set in `absent`. */
static inline int64_t flat_index(int rank, const int64_t *counts, const int64_t *index, unsigned absent) {
    int64_t flat = 0;
    for (int axis = 0; axis < rank; axis++)
        if (!(absent >> axis & 1))
            flat = flat * counts[axis] + index[axis];
    return flat;
}

static inline int64_t box_elems(int rank, const int64_t *counts, unsigned absent) {
    int64_t elems = 1;
    for (int axis = 0; axis < rank; axis++)
        elems *= absent >> axis & 1 ? 1 : counts[axis];
    return elems;
}

/* As it is after being stored. */
static inline double rounded_to(ipu_dtype dtype, double value) {
    double element;
    ipu_element_store(dtype, &element, 0, value);
    return ipu_element_load(dtype, &element, 0);
}

static inline bool is_close(double actual, double expected, double tolerance) {
    if (isfinite(expected))
        return fabs(actual - expected) <= tolerance;
    return actual == expected || (isnan(actual) && isnan(expected));
}

/* What rounding to `dtype` may add to an error. */
static inline double storage_error(ipu_dtype dtype, double value) {
    return dtype == IPU_FLOAT16 ? fabs(value) * 0x1p-10 + 0x1p-24 : 0;
}

/* Runs a group of tests with each version of the inner loops that this processor has. */
#define RUN_ON_EACH_ISA(tests)                                                                               \
    int failures = 0;                                                                                        \
    for (ipu_isa isa = IPU_ISA_BASELINE; isa <= IPU_ISA_AVX512; isa++)                                       \
        if (ipu_limit_loops(isa))                                                                            \
            failures += cmocka_run_group_tests(tests, NULL, NULL);                                           \
    return failures != 0

#endif
