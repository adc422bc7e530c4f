/* Ops that combine the values of several replicas, or of several IPUs of one. docs/ops.md describes them. */
#ifndef IPU_ENGINE_OPS_COLLECTIVES_H
#define IPU_ENGINE_OPS_COLLECTIVES_H

#include "engine/ops/primitives.h"
#include "sim/collective.h"

/* Primitives. */
extern const ipu_op ipu_op_all_reduce, ipu_op_all_gather, ipu_op_reduce_split, ipu_op_all_to_all,
    ipu_op_replica_index;
/* Composites. */
extern const ipu_op ipu_op_reduce_scatter, ipu_op_replicated_slice, ipu_op_all_gather_concat,
    ipu_op_all_reduce_ipus;

/* The group of each replica. The functions below copy it. */
typedef struct ipu_groups {
    size_t replicas;
    const int64_t *numbers;
} ipu_groups;

#define IPU_GROUPS_ATTR(groups) IPU_INTS("groups", (groups).replicas, (groups).numbers)

ipu_value *ipu_all_reduce(ipu_graph *g, ipu_value *x, ipu_groups groups, ipu_operator reduction);
ipu_value *ipu_all_gather(ipu_graph *g, ipu_value *x, ipu_groups groups); /* [group size, ...] */
/* Member i gets the reduction of every member's x[i]. */
ipu_value *ipu_reduce_split(ipu_graph *g, ipu_value *x, ipu_groups groups, ipu_operator reduction);
/* Member i gets elements [i * n, (i + 1) * n) of the row-major reduction, padded with zeros. With
 * IPU_OPERATOR_LOCAL that is its shard of its own x. */
ipu_value *ipu_reduce_scatter(ipu_graph *g, ipu_value *x, ipu_groups groups, ipu_operator reduction);
/* Row j of member i's result is row i of member j's x. */
ipu_value *ipu_all_to_all(ipu_graph *g, ipu_value *x, ipu_groups groups);
ipu_value *ipu_replica_index(ipu_graph *g); /* a uint32 of rank 0 */

/* A node's attributes. The checks are for shape rules; the others rely on them. */
ipu_status *ipu_node_check_groups(const ipu_node *node, int *out_size);
ipu_status *ipu_node_check_operator(const ipu_node *node);
ipu_groups ipu_node_groups(const ipu_node *node);
int ipu_node_group_size(const ipu_node *node);
ipu_operator ipu_node_operator(const ipu_node *node);

#endif
