/* A step in which one IPU of every replica trades data with the same IPU of the others in its group.
 *
 * Its operands are a source, a destination and, for a reduction, room for what arrives. They lie on the same
 * tiles, and each tile deals only with its twins. A slot holds one piece, or a piece for each member in a
 * row:                source    destination
 *     all-reduce      one       one
 *     reduce-scatter  each      one
 *     all-gather      one       each
 *     all-to-all      each      each */
#ifndef IPU_SIM_COLLECTIVE_H
#define IPU_SIM_COLLECTIVE_H

#include "base/arena.h"
#include "base/dtype.h"
#include "sim/vertex.h"

typedef enum ipu_collective_kind {
    IPU_ALL_REDUCE,
    IPU_REDUCE_SCATTER,
    IPU_ALL_GATHER,
    IPU_ALL_TO_ALL
} ipu_collective_kind;

/* These numbers are public: they are the values of the ops' attribute `reduction`. */
typedef enum ipu_operator {
    IPU_OPERATOR_ADD,
    IPU_OPERATOR_MEAN,
    IPU_OPERATOR_MUL,
    IPU_OPERATOR_MIN,
    IPU_OPERATOR_MAX,
    IPU_OPERATOR_AND,
    IPU_OPERATOR_OR,
    IPU_OPERATOR_SQUARE_ADD,
    IPU_OPERATOR_LOCAL, /* each keeps its own, so no step has this one */
    IPU_OPERATOR_COUNT
} ipu_operator;

/* Equal groups of replicas. */
typedef struct ipu_grouping {
    int count, size;
    const int *members; /* of group g at [g * size], in rising order */
    const int *ranks;   /* for each replica: its place in its group */
} ipu_grouping;

/* `groups` has a number for each replica. It is an error unless they run from 0, and each is used equally. */
ipu_status *ipu_group_size(size_t replicas, const int64_t *groups, int *out_size);
ipu_status *ipu_grouping_make(ipu_arena *arena, size_t replicas, const int64_t *groups,
                              ipu_grouping *out_grouping);

typedef struct ipu_collective {
    ipu_collective_kind kind;
    ipu_operator reduction;
    ipu_grouping grouping;
    ipu_dtype dtype;
    bool half_overflows_to_nan;
    int64_t piece_elems; /* in one slot */
    int64_t wire_elems;  /* of one piece in all the slots, without their padding */
} ipu_collective;

static inline bool ipu_collective_reduces(const ipu_collective *collective) {
    return collective->kind == IPU_ALL_REDUCE || collective->kind == IPU_REDUCE_SCATTER;
}

static inline int64_t ipu_piece_bytes(const ipu_collective *collective) {
    return collective->piece_elems * (int64_t)ipu_dtype_bytes(collective->dtype);
}

/* What a slot of the source holds. */
static inline int64_t ipu_collective_source_bytes(const ipu_collective *collective) {
    bool has_each = collective->kind == IPU_REDUCE_SCATTER || collective->kind == IPU_ALL_TO_ALL;
    return ipu_piece_bytes(collective) * (has_each ? collective->grouping.size : 1);
}

/* The room that a reduction needs in each slot. */
int64_t ipu_collective_landing_bytes(const ipu_collective *collective);

/* Reduces one piece from each member, in their order. Floats are rounded once, at the end. */
void ipu_reduce_pieces(const ipu_collective *collective, char *const *pieces, char *out_piece);

/* What replicas do on their own. The first writes the replica's number as a uint32. The second copies its
 * own piece from a slot of a reduce-scatter's source, and borrows `collective`. */
ipu_kernel ipu_replica_index_kernel(void);
ipu_kernel ipu_own_piece_kernel(const ipu_collective *collective);

#endif
