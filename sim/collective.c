/* Groups of replicas, and the arithmetic of collectives. */
#include "sim/collective.h"

#include "base/arithmetic.h"
#include "base/half.h"
#include "sim/program.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    CHUNK_ELEMS = 512
};

ipu_status *ipu_group_size(size_t replicas, const int64_t *groups, int *out_size) {
    if (replicas < 1 || replicas > IPU_MAX_IPUS)
        return ipu_error(IPU_INVALID, "groups must have a number for each of 1 to %d replicas", IPU_MAX_IPUS);
    int sizes[IPU_MAX_IPUS] = {0};
    int64_t last = 0;
    for (size_t r = 0; r < replicas; r++) {
        if (groups[r] < 0 || groups[r] >= (int64_t)replicas)
            return ipu_error(IPU_INVALID, "replica %zu is in group %" PRId64 ", which is not in 0 to %zu", r,
                             groups[r], replicas - 1);
        sizes[groups[r]]++;
        last = ipu_max64(last, groups[r]);
    }
    for (int g = 1; g <= last; g++)
        if (sizes[g] != sizes[0])
            return ipu_error(IPU_INVALID,
                             "groups must be equal, but group 0 has %d replicas and group %d has %d",
                             sizes[0], g, sizes[g]);
    *out_size = sizes[0];
    return NULL;
}

ipu_status *ipu_grouping_make(ipu_arena *arena, size_t replicas, const int64_t *groups,
                              ipu_grouping *out_grouping) {
    int size = 1;
    IPU_TRY(ipu_group_size(replicas, groups, &size));
    int *members = IPU_NEW(arena, int, replicas);
    int *ranks = IPU_NEW(arena, int, replicas);
    if (!members || !ranks)
        return ipu_no_memory();
    int filled[IPU_MAX_IPUS] = {0};
    for (size_t r = 0; r < replicas; r++) {
        ranks[r] = filled[groups[r]]++;
        members[groups[r] * size + ranks[r]] = (int)r;
    }
    *out_grouping = (ipu_grouping){(int)replicas / size, size, members, ranks};
    return NULL;
}

static void fold_floats(ipu_operator reduction, float *restrict totals, const float *restrict terms,
                        size_t count) {
    if (reduction == IPU_OPERATOR_MUL)
        for (size_t i = 0; i < count; i++)
            totals[i] *= terms[i];
    else if (reduction == IPU_OPERATOR_MIN)
        for (size_t i = 0; i < count; i++)
            totals[i] = terms[i] < totals[i] || isnan(terms[i]) ? terms[i] : totals[i];
    else if (reduction == IPU_OPERATOR_MAX)
        for (size_t i = 0; i < count; i++)
            totals[i] = terms[i] > totals[i] || isnan(terms[i]) ? terms[i] : totals[i];
    else
        for (size_t i = 0; i < count; i++)
            totals[i] += terms[i];
}

static void load_terms(const ipu_collective *c, const void *piece, int64_t first, size_t count,
                       float *terms) {
    if (c->dtype == IPU_FLOAT16)
        ipu_floats_from_halves(terms, (const uint16_t *)piece + first, count);
    else
        memcpy(terms, (const float *)piece + first, count * sizeof *terms);
    for (size_t i = 0; c->reduction == IPU_OPERATOR_SQUARE_ADD && i < count; i++)
        terms[i] *= terms[i];
}

static void store_totals(const ipu_collective *c, void *piece, int64_t first, size_t count, float *totals) {
    if (c->dtype != IPU_FLOAT16) {
        memcpy((float *)piece + first, totals, count * sizeof *totals);
        return;
    }
    if (c->half_overflows_to_nan)
        ipu_half_overflows_to_nan(totals, count);
    ipu_halves_from_floats((uint16_t *)piece + first, totals, count);
}

static void reduce_floats(const ipu_collective *c, char *const *pieces, void *out_piece) {
    float totals[CHUNK_ELEMS];
    float terms[CHUNK_ELEMS];
    for (int64_t first = 0; first < c->piece_elems; first += CHUNK_ELEMS) {
        size_t count = (size_t)ipu_min64(CHUNK_ELEMS, c->piece_elems - first);
        load_terms(c, pieces[0], first, count, totals);
        for (int m = 1; m < c->grouping.size; m++) {
            load_terms(c, pieces[m], first, count, terms);
            fold_floats(c->reduction, totals, terms, count);
        }
        for (size_t i = 0; c->reduction == IPU_OPERATOR_MEAN && i < count; i++)
            totals[i] /= (float)c->grouping.size;
        store_totals(c, out_piece, first, count, totals);
    }
}

static int64_t wrapped_product(int64_t a, int64_t b) {
    return (uint32_t)((uint64_t)a * (uint64_t)b);
}

static int64_t fold_integers(ipu_operator reduction, int64_t total, int64_t term) {
    if (reduction == IPU_OPERATOR_MUL)
        return wrapped_product(total, term);
    if (reduction == IPU_OPERATOR_MIN || reduction == IPU_OPERATOR_AND)
        return ipu_min64(total, term);
    if (reduction == IPU_OPERATOR_MAX || reduction == IPU_OPERATOR_OR)
        return ipu_max64(total, term);
    return total + term;
}

static void reduce_integers(const ipu_collective *c, char *const *pieces, void *out_piece) {
    const size_t elem_bytes = ipu_dtype_bytes(c->dtype);
    for (int64_t i = 0; i < c->piece_elems; i++) {
        int64_t total = 0;
        for (int m = 0; m < c->grouping.size; m++) {
            int64_t term = (int64_t)ipu_element_load(c->dtype, pieces[m], i);
            if (c->reduction == IPU_OPERATOR_SQUARE_ADD)
                term = wrapped_product(term, term);
            total = m ? fold_integers(c->reduction, total, term) : term;
        }
        if (elem_bytes == sizeof(uint32_t))
            ((uint32_t *)out_piece)[i] = (uint32_t)total;
        else if (elem_bytes == sizeof(uint16_t))
            ((uint16_t *)out_piece)[i] = (uint16_t)total;
        else
            ((uint8_t *)out_piece)[i] = (uint8_t)total;
    }
}

void ipu_reduce_pieces(const ipu_collective *collective, char *const *pieces, char *out_piece) {
    if (ipu_dtype_is_float(collective->dtype))
        reduce_floats(collective, pieces, out_piece);
    else
        reduce_integers(collective, pieces, out_piece);
}

static ipu_status *write_replica_index(const ipu_vertex *vertex) {
    memcpy(vertex->data[0], &(uint32_t){(uint32_t)vertex->replica}, sizeof(uint32_t));
    return NULL;
}

ipu_kernel ipu_replica_index_kernel(void) {
    return (ipu_kernel){.kind = "replica index", .run = write_replica_index};
}

static ipu_status *copy_own_piece(const ipu_vertex *vertex) {
    const ipu_collective *collective = vertex->params;
    int64_t bytes = ipu_piece_bytes(collective);
    memcpy(vertex->data[1], vertex->data[0] + collective->grouping.ranks[vertex->replica] * bytes,
           (size_t)bytes);
    return NULL;
}

ipu_kernel ipu_own_piece_kernel(const ipu_collective *collective) {
    return (ipu_kernel){.kind = "own piece", .run = copy_own_piece, .params = collective};
}
