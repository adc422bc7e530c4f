/* The collectives that have steps of their own. */
#include "engine/ops/collectives.h"

#include "engine/ops/backward.h"

#include <inttypes.h>
#include <string.h>

ipu_groups ipu_node_groups(const ipu_node *node) {
    const ipu_attr *attr = ipu_node_attr(node, "groups");
    return attr && attr->ints ? (ipu_groups){attr->count, attr->ints} : (ipu_groups){0};
}

ipu_status *ipu_node_check_groups(const ipu_node *node, int *out_size) {
    ipu_groups groups = ipu_node_groups(node);
    return ipu_group_size(groups.replicas, groups.numbers, out_size);
}

int ipu_node_group_size(const ipu_node *node) {
    int size = 1;
    ipu_status_free(ipu_node_check_groups(node, &size));
    return size;
}

ipu_operator ipu_node_operator(const ipu_node *node) {
    return (ipu_operator)ipu_node_int(node, "reduction", IPU_OPERATOR_ADD);
}

static bool applies_to(ipu_operator reduction, ipu_dtype dtype) {
    if (reduction == IPU_OPERATOR_LOCAL)
        return true;
    if (reduction == IPU_OPERATOR_AND || reduction == IPU_OPERATOR_OR)
        return dtype == IPU_BOOL;
    if (dtype == IPU_BOOL)
        return reduction == IPU_OPERATOR_MIN || reduction == IPU_OPERATOR_MAX;
    return reduction == IPU_OPERATOR_MEAN ? ipu_dtype_is_float(dtype) : !ipu_dtype_is_float8(dtype);
}

ipu_status *ipu_node_check_operator(const ipu_node *node) {
    static const char *const names[] = {"add", "mean", "mul",        "min",  "max",
                                        "and", "or",   "square_add", "local"};
    int64_t reduction = ipu_node_int(node, "reduction", IPU_OPERATOR_ADD);
    if (reduction < 0 || reduction >= IPU_OPERATOR_COUNT)
        return ipu_error(IPU_INVALID, "reduction must be from 0 to %d, not %" PRId64, IPU_OPERATOR_COUNT - 1,
                         reduction);
    ipu_dtype dtype = node->in[0]->type.dtype;
    if (!applies_to((ipu_operator)reduction, dtype))
        return ipu_error(IPU_INVALID, "the reduction '%s' is not defined for %s", names[reduction],
                         ipu_dtype_name(dtype));
    return NULL;
}

static ipu_status *check_row_for_each_member(const ipu_node *node) {
    const ipu_type *type = &node->in[0]->type;
    int size = 1;
    IPU_TRY(ipu_node_check_groups(node, &size));
    if (type->rank == 0 || type->dims[0] != size)
        return ipu_error(IPU_INVALID,
                         "the first axis of %s must be as long as a group, which has %d replicas",
                         ipu_type_label(type).chars, size);
    return NULL;
}

static ipu_status *all_reduce_shape(const ipu_node *node, ipu_type *out) {
    int size;
    IPU_TRY(ipu_node_check_groups(node, &size));
    *out = node->in[0]->type;
    return ipu_node_check_operator(node);
}

static ipu_status *all_gather_shape(const ipu_node *node, ipu_type *out) {
    const ipu_type *type = &node->in[0]->type;
    int size = 1;
    IPU_TRY(ipu_node_check_groups(node, &size));
    int64_t dims[IPU_MAX_RANK + 1] = {size};
    memcpy(dims + 1, type->dims, (size_t)type->rank * sizeof *dims);
    return ipu_type_make(type->dtype, type->rank + 1, dims, out);
}

static ipu_status *reduce_split_shape(const ipu_node *node, ipu_type *out) {
    const ipu_type *type = &node->in[0]->type;
    IPU_TRY(check_row_for_each_member(node));
    IPU_TRY(ipu_node_check_operator(node));
    return ipu_type_make(type->dtype, type->rank - 1, type->dims + 1, out);
}

static ipu_status *all_to_all_shape(const ipu_node *node, ipu_type *out) {
    *out = node->in[0]->type;
    return check_row_for_each_member(node);
}

static ipu_status *replica_index_shape(const ipu_node *node, ipu_type *out) {
    (void)node;
    *out = (ipu_type){.dtype = IPU_UINT32};
    return NULL;
}

static ipu_value *expand_if_alone(ipu_graph *g, const ipu_node *node) {
    if (ipu_node_group_size(node) > 1)
        return NULL;
    ipu_value *x = node->in[0];
    const ipu_type *type = &node->out[0]->type;
    if (ipu_node_operator(node) == IPU_OPERATOR_SQUARE_ADD)
        x = ipu_mul(g, x, x);
    return type->rank == node->in[0]->type.rank ? x : ipu_reshape(g, x, type->rank, type->dims);
}

static ipu_value *all_reduce_expand(ipu_graph *g, const ipu_node *node) {
    if (ipu_node_int(node, "identical_inputs", 0) || ipu_node_operator(node) == IPU_OPERATOR_LOCAL)
        return node->in[0];
    return expand_if_alone(g, node);
}

/* Dividing the whole product by x would fail where x is 0. */
static ipu_value *product_of_others(ipu_graph *g, ipu_value *x, ipu_groups groups) {
    ipu_value *is_zero = ipu_binary(g, IPU_EQUAL, x, ipu_scalar(g, x, 0));
    ipu_value *factor = ipu_where(g, is_zero, ipu_scalar(g, x, 1), x);
    ipu_value *zeros = ipu_cast(g, is_zero, IPU_INT32);
    ipu_value *has_no_other =
        ipu_binary(g, IPU_EQUAL, zeros, ipu_all_reduce(g, zeros, groups, IPU_OPERATOR_ADD));
    return ipu_where(g, has_no_other, ipu_div(g, ipu_all_reduce(g, factor, groups, IPU_OPERATOR_MUL), factor),
                     ipu_scalar(g, x, 0));
}

/* From the gradient of the whole reduction to that of this member's input, except for a mean's divisor. */
static ipu_value *through_operator(const ipu_backward *b, const ipu_node *node, ipu_value *dy) {
    ipu_graph *g = b->graph;
    ipu_operator reduction = ipu_node_operator(node);
    if (reduction == IPU_OPERATOR_ADD || reduction == IPU_OPERATOR_MEAN || reduction == IPU_OPERATOR_LOCAL)
        return dy;
    ipu_value *x = ipu_recall(b, node->in[0]);
    if (reduction == IPU_OPERATOR_SQUARE_ADD)
        return ipu_mul(g, dy, ipu_add(g, x, x));
    if (reduction == IPU_OPERATOR_MUL)
        return ipu_mul(g, dy, product_of_others(g, x, ipu_node_groups(node)));
    ipu_value *extreme = ipu_all_reduce(g, x, ipu_node_groups(node), reduction);
    return ipu_where(g, ipu_binary(g, IPU_EQUAL, x, extreme), dy, ipu_scalar(g, dy, 0));
}

static void all_reduce_grad(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    ipu_operator reduction = ipu_node_operator(node);
    bool is_linear = reduction == IPU_OPERATOR_MEAN || reduction == IPU_OPERATOR_LOCAL;
    int64_t identical_inputs = ipu_node_int(node, "identical_inputs", 0);
    ipu_value *dy =
        ipu_emit(b->graph, &ipu_op_all_reduce, IPU_INPUTS(b->dy[0]),
                 IPU_ATTRS(IPU_GROUPS_ATTR(ipu_node_groups(node)),
                           IPU_INT("reduction", is_linear ? reduction : IPU_OPERATOR_ADD),
                           IPU_INT("identical_inputs", ipu_node_int(node, "identical_grad_inputs", 0)),
                           IPU_INT("identical_grad_inputs", identical_inputs)));
    out_dx[0] = identical_inputs ? dy : through_operator(b, node, dy);
}

static void all_gather_grad(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    bool is_identical = ipu_node_int(node, "identical_grad_inputs", 0);
    out_dx[0] = ipu_reduce_split(b->graph, b->dy[0], ipu_node_groups(node),
                                 is_identical ? IPU_OPERATOR_LOCAL : IPU_OPERATOR_ADD);
}

/* A local one takes its members' inputs to be one tensor, so each gets the whole of that tensor's gradient.
 */
static void reduce_split_grad(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    ipu_value *dy = b->dy[0];
    if (ipu_node_operator(node) == IPU_OPERATOR_MEAN)
        dy = ipu_div(g, dy, ipu_scalar(g, dy, ipu_node_group_size(node)));
    dy = ipu_emit(g, &ipu_op_all_gather, IPU_INPUTS(dy),
                  IPU_ATTRS(IPU_GROUPS_ATTR(ipu_node_groups(node)),
                            IPU_INT("identical_grad_inputs", ipu_node_operator(node) == IPU_OPERATOR_LOCAL)));
    out_dx[0] = through_operator(b, node, dy);
}

static void all_to_all_grad(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    out_dx[0] = ipu_all_to_all(b->graph, b->dy[0], ipu_node_groups(node));
}

#define COLLECTIVE(op, more_attrs, expansion)                                                                \
    {                                                                                                        \
        .name = #op, .min_inputs = 1, .max_inputs = 1, .attrs = "groups" more_attrs,                         \
        .flags = IPU_OP_UNFOLDED, .shape = op##_shape, .expand = (expansion), .grad = op##_grad              \
    }

const ipu_op ipu_op_all_reduce =
    COLLECTIVE(all_reduce, " reduction identical_inputs identical_grad_inputs", all_reduce_expand);
const ipu_op ipu_op_all_gather = COLLECTIVE(all_gather, " identical_grad_inputs", expand_if_alone);
const ipu_op ipu_op_reduce_split = COLLECTIVE(reduce_split, " reduction", expand_if_alone);
const ipu_op ipu_op_all_to_all = COLLECTIVE(all_to_all, "", expand_if_alone);
const ipu_op ipu_op_replica_index = {
    .name = "replica_index", .flags = IPU_OP_UNFOLDED, .shape = replica_index_shape};

ipu_value *ipu_all_reduce(ipu_graph *g, ipu_value *x, ipu_groups groups, ipu_operator reduction) {
    return ipu_emit(g, &ipu_op_all_reduce, IPU_INPUTS(x),
                    IPU_ATTRS(IPU_GROUPS_ATTR(groups), IPU_INT("reduction", reduction)));
}

ipu_value *ipu_all_gather(ipu_graph *g, ipu_value *x, ipu_groups groups) {
    return ipu_emit(g, &ipu_op_all_gather, IPU_INPUTS(x), IPU_ATTRS(IPU_GROUPS_ATTR(groups)));
}

ipu_value *ipu_reduce_split(ipu_graph *g, ipu_value *x, ipu_groups groups, ipu_operator reduction) {
    return ipu_emit(g, &ipu_op_reduce_split, IPU_INPUTS(x),
                    IPU_ATTRS(IPU_GROUPS_ATTR(groups), IPU_INT("reduction", reduction)));
}

ipu_value *ipu_all_to_all(ipu_graph *g, ipu_value *x, ipu_groups groups) {
    return ipu_emit(g, &ipu_op_all_to_all, IPU_INPUTS(x), IPU_ATTRS(IPU_GROUPS_ATTR(groups)));
}

ipu_value *ipu_replica_index(ipu_graph *g) {
    return ipu_emit(g, &ipu_op_replica_index, 0, NULL, IPU_NO_ATTRS);
}
