#include "engine/ops/backward.h"

#include <inttypes.h>

enum {
    MAX_SPATIAL_AXES = 3
};

static ipu_status *shape(const ipu_node *node, ipu_type *out) {
    const ipu_type *x = &node->in[0]->type;
    const ipu_type *weights = &node->in[1]->type;
    int64_t groups = ipu_node_int(node, "groups", 1);
    ipu_dtype dtype;
    IPU_TRY(ipu_product_dtype(node, &dtype));
    if (!ipu_dtype_is_float(dtype) || weights->rank != x->rank || x->rank < 3 ||
        x->rank > 2 + MAX_SPATIAL_AXES)
        return ipu_error(
            IPU_INVALID,
            "the input and weights must have one float dtype and 1 to %d spatial axes, but are %s and %s",
            MAX_SPATIAL_AXES, ipu_type_label(x).chars, ipu_type_label(weights).chars);
    if (groups < 1 || x->dims[1] % groups || weights->dims[0] % groups ||
        x->dims[1] / groups != weights->dims[1])
        return ipu_error(IPU_INVALID,
                         "weights %s in %" PRId64 " group(s) do not suit the %" PRId64 " channels of %s",
                         ipu_type_label(weights).chars, groups, x->dims[1], ipu_type_label(x).chars);
    IPU_TRY(ipu_check_tuning(node));
    ipu_filter filter;
    IPU_TRY(ipu_node_filter(node, &filter));
    *out = *x;
    out->dtype = dtype;
    out->dims[1] = weights->dims[0];
    return ipu_filter_apply(&filter, out);
}

/* Splits `axis` into the groups and what each of them has, then transposes. */
static ipu_value *group(ipu_graph *g, ipu_value *x, int axis, int64_t groups, const int64_t *perm) {
    const ipu_type *type = &x->type;
    int64_t dims[IPU_MAX_RANK] = {0};
    for (int a = 0; a < type->rank; a++)
        dims[a + (a >= axis)] = type->dims[a];
    dims[axis] = groups;
    dims[axis + 1] /= groups;
    return ipu_transpose(g, ipu_reshape(g, x, type->rank + 1, dims), perm);
}

static ipu_value *expand(ipu_graph *g, const ipu_node *node) {
    ipu_filter filter;
    ipu_status *status = ipu_node_filter(node, &filter);
    if (status)
        return ipu_module_fail(g->module, status);
    int space = filter.rank;
    int64_t left_perm[IPU_MAX_RANK] = {1, 0};            /* from [batch, groups, depth, space...] */
    int64_t right_perm[IPU_MAX_RANK] = {0};              /* from [groups, columns, depth, taps...] */
    int64_t back_perm[IPU_MAX_RANK] = {1, 0, space + 2}; /* from [groups, batch, space..., columns] */
    for (int a = 0; a < space; a++) {
        left_perm[2 + a] = right_perm[1 + a] = 3 + a;
        back_perm[3 + a] = 2 + a;
    }
    left_perm[space + 2] = right_perm[space + 1] = 2;
    right_perm[space + 2] = 1;
    int64_t groups = ipu_node_int(node, "groups", 1);
    ipu_value *left = group(g, node->in[0], 1, groups, left_perm);
    ipu_value *right = group(g, node->in[1], 0, groups, right_perm);
    const ipu_type *result = &node->out[0]->type;
    ipu_value *product = ipu_product(g, node, left, right, 1, &filter);
    return ipu_reshape(g, ipu_transpose(g, product, back_perm), result->rank, result->dims);
}

const ipu_op ipu_op_conv = {.name = "conv",
                            .min_inputs = 2,
                            .max_inputs = 3,
                            .attrs = "groups strides dilations before after same_padding " IPU_TUNING_ATTRS,
                            .shape = shape,
                            .expand = expand,
                            .grad = ipu_conv_gradient};

ipu_value *ipu_conv(ipu_graph *g, ipu_value *x, ipu_value *weights, const ipu_filter *filter,
                    int64_t groups) {
    return ipu_emit(g, &ipu_op_conv, IPU_INPUTS(x, weights),
                    IPU_ATTRS(IPU_INT("groups", groups), IPU_FILTER_ATTRS(filter)));
}
