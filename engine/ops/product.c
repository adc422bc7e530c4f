/* The primitive behind matmul and convolution. Their shape rules have checked its operands. */
#include "engine/ops/primitives.h"

static ipu_status *shape(const ipu_node *node, ipu_type *out) {
    const ipu_type *right = &node->in[1]->type;
    ipu_filter filter;
    IPU_TRY(ipu_node_filter(node, &filter));
    *out = node->in[0]->type;
    out->rank--;
    if (ipu_dtype_is_float8(out->dtype))
        out->dtype = IPU_FLOAT16;
    IPU_TRY(ipu_filter_apply(&filter, out));
    out->dims[out->rank++] = right->dims[right->rank - 1];
    return NULL;
}

static ipu_value *expand(ipu_graph *g, const ipu_node *node) {
    return ipu_type_elems(&node->in[0]->type) == 0 ? ipu_filled(g, &node->out[0]->type, 0) : NULL;
}

const ipu_op ipu_op_product = {.name = "product",
                               .min_inputs = 2,
                               .max_inputs = 3,
                               .attrs = "group_rank strides dilations before after " IPU_TUNING_ATTRS,
                               .flags = IPU_OP_PAYLOAD,
                               .shape = shape,
                               .expand = expand};

ipu_value *ipu_product(ipu_graph *g, const ipu_node *whole, ipu_value *left, ipu_value *right, int group_rank,
                       const ipu_filter *filter) {
    ipu_value *inputs[] = {left, right, whole->input_count > 2 ? ipu_float8_factor(g, whole->in[2]) : NULL};
    return ipu_tuned_like(ipu_emit(g, &ipu_op_product, whole->input_count, inputs,
                                   IPU_ATTRS(IPU_INT("group_rank", group_rank), IPU_FILTER_ATTRS(filter))),
                          whole);
}

ipu_status *ipu_product_dtype(const ipu_node *node, ipu_dtype *out_dtype) {
    const ipu_value *a = node->in[0], *b = node->in[1];
    bool is_scaled = node->input_count > 2;
    *out_dtype = is_scaled ? IPU_FLOAT16 : a->type.dtype;
    if (ipu_dtype_is_float8(a->type.dtype) != is_scaled || ipu_dtype_is_float8(b->type.dtype) != is_scaled)
        return ipu_error(IPU_INVALID, "%s is %s and %s is %s, but %s", ipu_value_label(a).chars,
                         ipu_dtype_name(a->type.dtype), ipu_value_label(b).chars,
                         ipu_dtype_name(b->type.dtype),
                         is_scaled ? "only two float8 operands take a log2 scale"
                                   : "float8 needs two such operands and a log2 scale");
    if (!is_scaled && a->type.dtype != b->type.dtype)
        return ipu_error(IPU_INVALID, "cannot multiply %s, which is %s, by %s, which is %s",
                         ipu_value_label(a).chars, ipu_type_label(&a->type).chars, ipu_value_label(b).chars,
                         ipu_type_label(&b->type).chars);
    return is_scaled ? ipu_expect_log2_scale(node->in[2]) : NULL;
}

ipu_status *ipu_check_tuning(const ipu_node *node) {
    double proportion = ipu_node_real(node, "memory_proportion", 1);
    double is_half = ipu_node_real(node, "half_partials", 0);
    if (!(proportion > 0 && proportion <= 1))
        return ipu_error(IPU_INVALID, "'memory_proportion' must be above 0 and at most 1, not %g",
                         proportion);
    if (is_half != 0 && is_half != 1)
        return ipu_error(IPU_INVALID, "'half_partials' must be 0 or 1, not %g", is_half);
    return NULL;
}

ipu_value *ipu_tuned_like(ipu_value *result, const ipu_node *like) {
    const ipu_attr *tuning[] = {ipu_node_attr(like, "half_partials"),
                                ipu_node_attr(like, "memory_proportion")};
    if (!result || (!tuning[0] && !tuning[1]))
        return result;
    ipu_node *node = result->producer;
    ipu_attr *attrs = IPU_NEW(&node->graph->module->arena, ipu_attr, node->attr_count + 2);
    if (!attrs)
        return NULL;
    for (size_t i = 0; i < node->attr_count; i++)
        attrs[i] = node->attrs[i];
    for (int i = 0; i < 2; i++)
        if (tuning[i])
            attrs[node->attr_count++] = *tuning[i];
    node->attrs = attrs;
    return result;
}
