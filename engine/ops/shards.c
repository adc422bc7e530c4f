/* Cutting a tensor among the replicas of a group, and joining it again. */
#include "base/arithmetic.h"
#include "engine/ops/collectives.h"

#include <inttypes.h>
#include <string.h>

static ipu_status *reduce_scatter_shape(const ipu_node *node, ipu_type *out) {
    const ipu_type *type = &node->in[0]->type;
    int size = 1;
    IPU_TRY(ipu_node_check_groups(node, &size));
    *out = (ipu_type){type->dtype, 1, {ipu_ceil_div(ipu_type_elems(type), size)}};
    return ipu_node_check_operator(node);
}

/* Where it can, it flattens only the shard: that spares the whole tensor a rearrangement. */
static ipu_value *row_for_each_member(ipu_graph *g, ipu_value *x, int size, int64_t shard_elems) {
    const ipu_type *type = &x->type;
    if (type->rank > 0 && type->rank < IPU_MAX_RANK && type->dims[0] % size == 0) {
        int64_t dims[IPU_MAX_RANK] = {size};
        memcpy(dims + 1, type->dims, (size_t)type->rank * sizeof *dims);
        dims[1] /= size;
        return ipu_reshape(g, x, type->rank + 1, dims);
    }
    int64_t elems = ipu_type_elems(type);
    int64_t padding = size * shard_elems - elems;
    if (padding)
        x = ipu_pad(g, ipu_reshape(g, x, 1, &elems), &(int64_t){0}, &padding, 0);
    return ipu_reshape(g, x, 2, (int64_t[]){size, shard_elems});
}

static ipu_value *reduce_scatter_expand(ipu_graph *g, const ipu_node *node) {
    const int64_t *shard_elems = node->out[0]->type.dims;
    ipu_value *rows = row_for_each_member(g, node->in[0], ipu_node_group_size(node), *shard_elems);
    return ipu_reshape(g, ipu_reduce_split(g, rows, ipu_node_groups(node), ipu_node_operator(node)), 1,
                       shard_elems);
}

static ipu_status *check_axis(const ipu_node *node, int *out_axis, int *out_size) {
    IPU_TRY(ipu_node_check_groups(node, out_size));
    if (node->in[0]->type.rank == IPU_MAX_RANK)
        return ipu_error(IPU_UNSUPPORTED, "the input must have fewer than %d axes", IPU_MAX_RANK);
    return ipu_axis_resolve(ipu_node_int(node, "axis", 0), node->in[0]->type.rank, out_axis);
}

static ipu_value *with_axis_moved(ipu_graph *g, ipu_value *x, int from, int to) {
    if (!x || from == to)
        return x;
    int64_t perm[IPU_MAX_RANK];
    for (int a = 0, next = 0; a < x->type.rank; a++) {
        next += next == from;
        perm[a] = a == to ? from : next++;
    }
    return ipu_transpose(g, x, perm);
}

static ipu_status *slice_shape(const ipu_node *node, ipu_type *out) {
    int axis = 0;
    int size = 1;
    IPU_TRY(check_axis(node, &axis, &size));
    *out = node->in[0]->type;
    if (out->dims[axis] % size)
        return ipu_error(IPU_INVALID, "axis %d of %s cannot be cut equally among %d replicas", axis,
                         ipu_type_label(out).chars, size);
    out->dims[axis] /= size;
    return NULL;
}

static ipu_value *slice_expand(ipu_graph *g, const ipu_node *node) {
    const ipu_type *part = &node->out[0]->type;
    int axis = ipu_node_axis(node, part->rank);
    int64_t dims[IPU_MAX_RANK];
    for (int a = 0; a <= part->rank; a++)
        dims[a] = a == axis ? ipu_node_group_size(node) : part->dims[a - (a > axis)];
    ipu_value *rows = with_axis_moved(g, ipu_reshape(g, node->in[0], part->rank + 1, dims), axis, 0);
    return ipu_reduce_split(g, rows, ipu_node_groups(node), IPU_OPERATOR_LOCAL);
}

static ipu_status *concat_shape(const ipu_node *node, ipu_type *out) {
    int axis = 0;
    int size = 1;
    IPU_TRY(check_axis(node, &axis, &size));
    *out = node->in[0]->type;
    out->dims[axis] = ipu_count_product(out->dims[axis], size);
    return NULL;
}

static ipu_value *concat_expand(ipu_graph *g, const ipu_node *node) {
    const ipu_type *whole = &node->out[0]->type;
    ipu_value *rows =
        ipu_emit(g, &ipu_op_all_gather, IPU_INPUTS(node->in[0]),
                 IPU_ATTRS(IPU_GROUPS_ATTR(ipu_node_groups(node)),
                           IPU_INT("identical_grad_inputs", ipu_node_int(node, "identical_grad_inputs", 0))));
    return ipu_reshape(g, with_axis_moved(g, rows, 0, ipu_node_axis(node, whole->rank)), whole->rank,
                       whole->dims);
}

#define ONE_INPUT .min_inputs = 1, .max_inputs = 1, .flags = IPU_OP_UNFOLDED

const ipu_op ipu_op_reduce_scatter = {.name = "reduce_scatter",
                                      ONE_INPUT,
                                      .attrs = "groups reduction",
                                      .shape = reduce_scatter_shape,
                                      .expand = reduce_scatter_expand};
const ipu_op ipu_op_replicated_slice = {.name = "replicated_slice",
                                        ONE_INPUT,
                                        .attrs = "groups axis",
                                        .shape = slice_shape,
                                        .expand = slice_expand};
const ipu_op ipu_op_all_gather_concat = {.name = "all_gather_concat",
                                         ONE_INPUT,
                                         .attrs = "groups axis identical_grad_inputs",
                                         .shape = concat_shape,
                                         .expand = concat_expand};

ipu_value *ipu_reduce_scatter(ipu_graph *g, ipu_value *x, ipu_groups groups, ipu_operator reduction) {
    return ipu_emit(g, &ipu_op_reduce_scatter, IPU_INPUTS(x),
                    IPU_ATTRS(IPU_GROUPS_ATTR(groups), IPU_INT("reduction", reduction)));
}
