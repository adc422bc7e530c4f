/* Taking parts of values, running an op on them, and putting the results together. */
#include "engine/schedule/cuts.h"

#include "engine/ops/formula.h"

#include <string.h>

enum {
    LOSS_SUM = 1,
    LOSS_MEAN
};

/* As [all that is outside the cut, the rest]. */
static ipu_value *as_rows(ipu_graph *g, ipu_value *x, ipu_axis_cut cut) {
    if (!x)
        return NULL;
    int64_t rows = cut.outer * ipu_elems_along(&x->type, (1U << cut.axis) - 1);
    return ipu_reshape(g, x, IPU_DIMS(rows, ipu_type_elems(&x->type) / rows));
}

static ipu_type part_type(ipu_type type, ipu_axis_cut cut) {
    if (cut.parts)
        type.dims[cut.axis] /= cut.parts;
    return type;
}

ipu_value *ipu_take_part(ipu_graph *g, ipu_value *x, ipu_axis_cut cut, int64_t index) {
    if (!x || !cut.parts)
        return x;
    ipu_type part = part_type(x->type, cut);
    if (cut.outer == 1 || ipu_type_elems(&part) == 0)
        return ipu_slice(g, x, cut.axis, index * part.dims[cut.axis], part.dims[cut.axis], 1);
    ipu_value *rows = as_rows(g, x, cut);
    return ipu_reshape(g, ipu_take_part(g, rows, (ipu_axis_cut){1, 1, cut.parts}, index), part.rank,
                       part.dims);
}

ipu_value *ipu_join_parts(ipu_graph *g, ipu_value *const *parts, ipu_axis_cut cut) {
    if (ipu_module_failed(g->module))
        return NULL;
    if (cut.outer == 1 || ipu_type_elems(&parts[0]->type) == 0)
        return ipu_concat(g, (size_t)cut.parts, parts, cut.axis);
    ipu_value **rows = IPU_NEW(&g->module->arena, ipu_value *, cut.parts);
    for (int64_t i = 0; rows && i < cut.parts; i++)
        rows[i] = as_rows(g, parts[i], cut);
    ipu_type whole = parts[0]->type;
    whole.dims[cut.axis] *= cut.parts;
    return ipu_reshape(g, ipu_concat(g, (size_t)cut.parts, rows, 1), whole.rank, whole.dims);
}

bool ipu_counts_labels(const ipu_node *node) {
    return node->op == &ipu_op_nll_loss && ipu_node_int(node, "reduction", LOSS_MEAN) == LOSS_MEAN &&
           ipu_node_attr(node, "ignore_index");
}

typedef struct attr_list {
    ipu_attr *items; /* with room for two more */
    size_t count;
} attr_list;

static void set_attr(attr_list *list, ipu_attr attr) {
    size_t i = 0;
    while (i < list->count && strcmp(list->items[i].name, attr.name) != 0)
        i++;
    list->items[i] = attr;
    list->count += i == list->count;
}

/* The shape of a part's mask, and how many of its elements follow each other in the whole mask. That is 0 if
 * all the parts share one mask. */
static int64_t cut_mask(const ipu_node *dropout, ipu_axis_cut cut, ipu_type *out_mask) {
    const ipu_attr *dims = ipu_node_attr(dropout, "dims");
    *out_mask = dropout->in[0]->type;
    if (dims) {
        cut.axis -= out_mask->rank - (int)dims->count;
        out_mask->rank = (int)dims->count;
        memcpy(out_mask->dims, dims->ints, dims->count * sizeof *dims->ints);
    }
    if (cut.axis < 0 || out_mask->dims[cut.axis] == 1)
        return 0;
    *out_mask = part_type(*out_mask, cut);
    return ipu_elems_along(out_mask, ~0U << cut.axis) / cut.outer;
}

ipu_node *ipu_emit_part(const ipu_node *node, const ipu_axis_cut *cuts, ipu_value *const *inputs,
                        int64_t parts, int64_t index) {
    attr_list attrs = {IPU_NEW(&node->graph->module->arena, ipu_attr, node->attr_count + 2), 0};
    if (!attrs.items)
        return NULL;
    for (size_t i = 0; i < node->attr_count; i++)
        set_attr(&attrs, node->attrs[i]);
    ipu_type shape = part_type(node->out[0]->type, cuts[node->input_count]);
    const int64_t place[] = {index, parts, node->op == &ipu_op_dropout ? cut_mask(node, cuts[0], &shape) : 0};
    const int64_t sum = LOSS_SUM;
    if (ipu_node_attr(node, "shape"))
        set_attr(&attrs, (ipu_attr)IPU_INTS("shape", shape.rank, shape.dims));
    if (place[2]) {
        set_attr(&attrs, (ipu_attr)IPU_INTS("dims", shape.rank, shape.dims));
        set_attr(&attrs, (ipu_attr)IPU_INTS("part", 3, place));
    }
    if (ipu_counts_labels(node))
        set_attr(&attrs, (ipu_attr)IPU_INTS("reduction", 1, &sum));
    return ipu_emit_node(node->graph, node->op, node->input_count, inputs, attrs.count, attrs.items,
                         &node->payload);
}

ipu_value *ipu_add_part(ipu_graph *g, ipu_value *sum, ipu_value *term, ipu_dtype dtype) {
    if (!sum)
        return term;
    ipu_site *site = &g->module->site;
    if (site->origin)
        site->origin = ipu_arena_copy(&g->module->arena, site->origin, 1, sizeof *site->origin);
    sum = ipu_cast(g, sum, dtype);
    return ipu_add(g, sum, ipu_cast(g, term, dtype));
}

static ipu_value *count_labels(const ipu_node *loss, ipu_value *labels) {
    ipu_graph *g = loss->graph;
    labels = ipu_cast(g, labels, IPU_INT32);
    ipu_value *counts = ipu_differs(g, labels, ipu_scalar(g, labels, ipu_node_real(loss, "ignore_index", 0)));
    ipu_value *count =
        ipu_emit(g, &ipu_op_reduce_sum, IPU_INPUTS(ipu_cast(g, counts, IPU_FLOAT32)), IPU_NO_ATTRS);
    return ipu_with_scalar(g, IPU_MAXIMUM, count, 1);
}

ipu_value *ipu_finish_sum(const ipu_node *node, ipu_value *sum, int64_t parts, ipu_value *labels) {
    ipu_graph *g = node->graph;
    bool is_mean = node->op == &ipu_op_reduce_mean ||
                   (node->op == &ipu_op_nll_loss && ipu_node_int(node, "reduction", LOSS_MEAN) == LOSS_MEAN);
    if (ipu_counts_labels(node))
        sum = ipu_div(g, sum, count_labels(node, labels));
    else if (is_mean)
        sum = ipu_times(g, sum, 1 / (double)parts);
    return ipu_cast(g, sum, node->out[0]->type.dtype);
}
