/* Along which axes each op can be cut. As in an einsum, a rule labels the axes of each operand: axes with one
 * label are cut together, and a label that the results lack is summed over. */
#include "base/arithmetic.h"
#include "engine/ops/recurrent.h"
#include "engine/schedule/cuts.h"

#include <string.h>

enum {
    MIXED = -1, /* the label of an axis that must stay whole */
    DEPTH = 2 * IPU_MAX_RANK
};

typedef struct operand_axis {
    const ipu_node *node;
    size_t operand;
    int axis, rank;
    bool is_result;
} operand_axis;

static const ipu_type *type_of(const ipu_node *node, size_t operand) {
    return operand < node->input_count ? &node->in[operand]->type
                                       : &node->out[operand - node->input_count]->type;
}

static int axis_attr(const ipu_node *node, int rank, int64_t otherwise) {
    int64_t axis = ipu_node_int(node, "axis", otherwise);
    return (int)(axis < 0 ? axis + rank : axis);
}

static int elementwise(operand_axis a) {
    return a.rank - 1 - a.axis;
}

static int dropout(operand_axis a) {
    return a.operand == 1 ? MIXED : elementwise(a);
}

static int along_axis_or_first(operand_axis a) {
    return a.axis == axis_attr(a.node, a.rank, 0) ? MIXED : a.axis;
}

static int along_axis_or_last(operand_axis a) {
    return a.axis == axis_attr(a.node, a.rank, -1) ? MIXED : a.axis;
}

static int along_axes(operand_axis a) {
    unsigned axes = 0;
    ipu_status_free(ipu_axes_or_last(a.node, &axes));
    return axes >> (a.axis + a.node->in[0]->type.rank - a.rank) & 1 ? MIXED : elementwise(a);
}

static int by_sample(operand_axis a) {
    return a.axis == 0 && (a.operand == 0 || a.is_result) ? 0 : MIXED;
}

static int pool(operand_axis a) {
    const ipu_attr *taps = ipu_node_attr(a.node, "taps");
    return taps && a.axis < a.rank - (int)taps->count ? a.axis : MIXED;
}

static int transpose(operand_axis a) {
    return a.is_result ? (int)ipu_node_attr(a.node, "perm")->ints[a.axis] : a.axis;
}

static int reduction_over(operand_axis a, unsigned axes, bool can_add_parts) {
    bool drops_axes = a.is_result && a.rank < a.node->in[0]->type.rank;
    if (!drops_axes)
        return (axes >> a.axis & 1) && (a.is_result || !can_add_parts) ? MIXED : a.axis;
    int source = -1;
    for (int kept = 0; kept <= a.axis; kept += !(axes >> source & 1))
        source++;
    return source;
}

static bool is_sum(const ipu_node *node) {
    if (node->op == &ipu_op_reduce)
        return ipu_node_int(node, "reduction", 0) == IPU_REDUCE_SUM;
    if (node->op == &ipu_op_reduce_mean)
        return ipu_dtype_is_float(node->in[0]->type.dtype);
    return node->op == &ipu_op_reduce_sum || node->op == &ipu_op_reduce_l1 ||
           node->op == &ipu_op_reduce_sum_square;
}

static int reduction(operand_axis a) {
    unsigned axes = 0;
    ipu_status_free(ipu_node_axes(a.node, a.node->in[0]->type.rank, &axes));
    return reduction_over(a, axes, is_sum(a.node));
}

static int position_of_extreme(operand_axis a) {
    return reduction_over(a, 1U << axis_attr(a.node, a.node->in[0]->type.rank, -1), false);
}

static int one_hot(operand_axis a) {
    int added = axis_attr(a.node, a.node->out[0]->type.rank, -1);
    if (!a.is_result)
        return a.axis + (a.axis >= added);
    return a.axis == added ? MIXED : a.axis;
}

/* The batch is the last axis but one of sequences and states, and the only one of the lengths. */
static int recurrent(operand_axis a) {
    if (!a.is_result && a.operand == IPU_RECURRENT_LENGTHS)
        return 0;
    bool has_batch = a.is_result || a.operand == IPU_RECURRENT_X || a.operand == IPU_RECURRENT_STATE;
    return has_batch && a.axis == a.rank - 2 ? 0 : MIXED;
}

/* Labels count from the end of a stack of matrices: columns, rows, and then the stack's axes. */
static int matmul(operand_axis a) {
    int label = elementwise(a);
    if (a.is_result) {
        label += a.node->in[1]->type.rank == 1;
        return label + (label > 0 && a.node->in[0]->type.rank == 1);
    }
    return a.rank == 1 || label == (int)a.operand ? DEPTH : label;
}

/* Labels are the result's axes. */
static int gather(operand_axis a) {
    int axis = axis_attr(a.node, a.node->in[0]->type.rank, 0);
    int shared = (int)ipu_node_int(a.node, "batch_dims", 0);
    if (a.is_result || a.axis < shared)
        return a.axis;
    if (a.operand == 1)
        return axis + a.axis - shared;
    if (a.axis == axis)
        return MIXED;
    return a.axis < axis ? a.axis : a.axis - 1 + a.node->in[1]->type.rank - shared;
}

static const struct rule {
    int (*label)(operand_axis a);
    const char *ops; /* each between spaces */
} rules[] = {
    {elementwise,
     " acosh asinh atan2 atanh broadcast celu clip copy cosh detach elu gelu hard_sigmoid hard_swish "
     "identity increment_mod is_inf is_nan leaky_relu mish mod prelu reciprocal relu scale "
     "scaled_add scaled_cast selu shrink sinh softplus softsign straight_through swish thresholded_relu "
     "zeros "},
    /* An axis that these extend has two extents, which rules a cut out. */
    {elementwise, " pad pad_edge pad_reflect pad_wrap tile "},
    {elementwise, " copy_sign erfc erfcx erfinv floor_div hypot lgamma log_add_exp polygamma trunc "},
    {dropout, " dropout "},
    {along_axis_or_first, " concat gather_elements slice "},
    {along_axis_or_last, " cumprod cumsum interpolate resize_cubic resize_linear resize_nearest top_k "},
    {along_axes, " layer_norm log_softmax rms_norm softmax "},
    {by_sample, " batch_norm conv conv_transpose group_norm instance_norm lrn "},
    {pool, " average_pool max_pool "},
    {transpose, " transpose "},
    {reduction, " reduce reduce_l1 reduce_l2 reduce_log_sum reduce_log_sum_exp reduce_max reduce_mean "
                "reduce_median reduce_min reduce_prod reduce_sum reduce_sum_square "},
    {reduction, " reduce_deviation reduce_norm reduce_variance "},
    {along_axis_or_last, " cum_log_sum_exp cummax cummin "},
    {position_of_extreme, " argmax argmin find_max find_min "},
    {one_hot, " one_hot "},
    {recurrent, " gru lstm rnn "},
    {matmul, " matmul "},
    {gather, " gather "},
};

static const struct rule *rule_of(const ipu_node *node) {
    if ((node->op->flags & IPU_OP_ELEMENTWISE) && node->input_count > 0)
        return &rules[0];
    const char *name = node->op->name;
    for (size_t i = 0; i < IPU_COUNT(rules); i++)
        for (const char *at = strstr(rules[i].ops, name); at; at = strstr(at + 1, name))
            if (at[-1] == ' ' && at[strlen(name)] == ' ')
                return &rules[i];
    return NULL;
}

int ipu_implied_batch_axis(const ipu_node *node) {
    const struct rule *rule = rule_of(node);
    return rule && rule->label == recurrent ? 1 : -1;
}

static int label_of(const struct rule *rule, const ipu_node *node, size_t operand, int axis) {
    return rule->label(
        (operand_axis){node, operand, axis, type_of(node, operand)->rank, operand >= node->input_count});
}

/* The cut has as many elements outside it on both sides. */
static bool cut_reshaped(const ipu_type *from, ipu_axis_cut cut, const ipu_type *to, ipu_axis_cut *out_cut) {
    int64_t outer = cut.outer * ipu_elems_along(from, (1U << cut.axis) - 1);
    for (int axis = 0; axis < to->rank; outer /= to->dims[axis++]) {
        *out_cut = (ipu_axis_cut){axis, outer, cut.parts};
        if (to->dims[axis] % (outer * cut.parts) == 0)
            return true;
        if (outer % to->dims[axis] != 0)
            break;
    }
    return false;
}

/* A loss's labels have one element for each row of its probabilities, in any shape. */
static bool cut_loss(const ipu_node *node, size_t operand, ipu_axis_cut cut, ipu_axis_cut *out_cuts) {
    ipu_type rows = node->in[0]->type;
    rows.rank--;
    const ipu_type *given = operand == 0 ? &rows : type_of(node, operand);
    if (cut.axis >= given->rank || !cut_reshaped(given, cut, &rows, &out_cuts[0]) ||
        !cut_reshaped(given, cut, &node->in[1]->type, &out_cuts[1]))
        return false;
    out_cuts[2] = node->out[0]->type.rank ? out_cuts[1] : (ipu_axis_cut){0};
    return true;
}

bool ipu_spread_cut(const ipu_node *node, size_t operand, ipu_axis_cut cut, ipu_axis_cut *out_cuts) {
    const ipu_type *given = type_of(node, operand);
    if (ipu_type_elems(given) == 0)
        return false;
    if (node->op == &ipu_op_reshape) {
        out_cuts[operand] = cut;
        return cut_reshaped(given, cut, type_of(node, 1 - operand), &out_cuts[1 - operand]);
    }
    if (node->op == &ipu_op_nll_loss)
        return cut_loss(node, operand, cut, out_cuts);
    const struct rule *rule = rule_of(node);
    int label = rule ? label_of(rule, node, operand, cut.axis) : MIXED;
    for (size_t i = 0; label != MIXED && i < node->input_count + node->output_count; i++) {
        const ipu_type *type = type_of(node, i);
        out_cuts[i] = (ipu_axis_cut){0};
        for (int axis = 0; axis < type->rank; axis++) {
            if (label_of(rule, node, i, axis) != label || (type->dims[axis] == 1 && i < node->input_count))
                continue;
            if (type->dims[axis] != given->dims[cut.axis])
                return false;
            out_cuts[i] = (ipu_axis_cut){axis, cut.outer, cut.parts};
        }
    }
    return label != MIXED;
}
