/* Einsum, as batched matrix products taken from left to right. */
#include "engine/onnx/convert.h"

#include <string.h>

/* Labels are bits of a set. An ellipsis's axes come first, then letters in ASCII order: that is the order of
 * an implicit result. */
enum {
    LETTERS = 26,
    FIRST_UPPER = IPU_MAX_RANK,
    FIRST_LOWER = FIRST_UPPER + LETTERS,
    LABEL_COUNT = FIRST_LOWER + LETTERS
};

typedef uint64_t label_set;

typedef struct term {
    ipu_value *value;
    int rank;
    int labels[IPU_MAX_RANK];
} term;

typedef struct equation {
    const ipu_onnx_node *node;
    const char *next;
    int64_t extents[LABEL_COUNT];
    label_set seen, repeated;
    int ellipsis_rank;
} equation;

static label_set bit(int label) {
    return (label_set)1 << label;
}

static label_set labels_of(const term *t) {
    label_set set = 0;
    for (int axis = 0; axis < t->rank; axis++)
        set |= bit(t->labels[axis]);
    return set;
}

static int axis_of(const term *t, int label) {
    int axis = 0;
    while (axis < t->rank && t->labels[axis] != label)
        axis++;
    return axis;
}

static int label_of(char letter) {
    if (letter >= 'A' && letter <= 'Z')
        return FIRST_UPPER + letter - 'A';
    return letter >= 'a' && letter <= 'z' ? FIRST_LOWER + letter - 'a' : -1;
}

static bool append(term *t, int label) {
    if (t->rank == IPU_MAX_RANK)
        return false;
    t->labels[t->rank++] = label;
    return true;
}

static int count_letters(const char *text) {
    int count = 0;
    for (; *text && *text != ',' && *text != '-'; text++)
        count += count <= IPU_MAX_RANK && label_of(*text) >= 0;
    return count;
}

/* Reads up to a comma, an arrow or the end. An ellipsis stands for `spare_axes`. */
static bool parse_term(equation *e, int spare_axes, term *out_term) {
    bool has_ellipsis = false;
    for (; *e->next && *e->next != ',' && *e->next != '-'; e->next++) {
        if (!has_ellipsis && !strncmp(e->next, "...", 3)) {
            has_ellipsis = true;
            e->next += 2;
            for (int i = spare_axes; i > 0; i--)
                if (!append(out_term, FIRST_UPPER - i))
                    return false;
        } else if (*e->next != ' ' && (label_of(*e->next) < 0 || !append(out_term, label_of(*e->next)))) {
            return false;
        }
    }
    return true;
}

static bool parse_input(equation *e, ipu_value *x, term *out_term) {
    int spare_axes = x->type.rank - count_letters(e->next);
    if (!parse_term(e, spare_axes, out_term) || out_term->rank != x->type.rank)
        return false;
    out_term->value = x;
    e->ellipsis_rank = spare_axes > e->ellipsis_rank ? spare_axes : e->ellipsis_rank;
    for (int axis = 0; axis < out_term->rank; axis++) {
        int label = out_term->labels[axis];
        int64_t extent = x->type.dims[axis];
        if (!(e->seen & bit(label)) || e->extents[label] == 1)
            e->extents[label] = extent;
        if ((extent != e->extents[label] && extent != 1) || extent != x->type.dims[axis_of(out_term, label)])
            return false;
        e->repeated |= e->seen & bit(label);
        e->seen |= bit(label);
    }
    return true;
}

static bool parse(equation *e, term *out_inputs, term *out_result) {
    for (size_t i = 0; i < e->node->input_count; i++)
        if ((i > 0 && *e->next++ != ',') || !parse_input(e, e->node->in[i], &out_inputs[i]))
            return false;
    if (!*e->next) {
        for (int label = 0; label < LABEL_COUNT; label++)
            if (e->seen & bit(label) && (label < FIRST_UPPER || !(e->repeated & bit(label))) &&
                !append(out_result, label))
                return false;
        return true;
    }
    if (strncmp(e->next, "->", 2))
        return false;
    e->next += 2;
    return parse_term(e, e->ellipsis_rank, out_result) && !*e->next && !(labels_of(out_result) & ~e->seen) &&
           __builtin_popcountll(labels_of(out_result)) == out_result->rank;
}

static void remove_label(term *t, int axis) {
    memmove(&t->labels[axis], &t->labels[axis + 1], (size_t)(--t->rank - axis) * sizeof t->labels[0]);
}

/* Takes the diagonal of axes with one label, and drops axes that only broadcast. */
static void simplify(const equation *e, term *t) {
    ipu_graph *g = e->node->g;
    for (int axis = t->rank - 1; t->value && axis >= 0; axis--) {
        int64_t extent = t->value->type.dims[axis];
        int first = axis_of(t, t->labels[axis]);
        if (extent != e->extents[t->labels[axis]]) {
            t->value = ipu_regroup(g, t->value, axis, 1, 0, NULL);
            remove_label(t, axis);
        } else if (first < axis) {
            ipu_value *square = ipu_regroup(g, ipu_move_axis(g, t->value, axis, first + 1), first, 2,
                                            IPU_DIMS(extent * extent));
            t->value = ipu_slice(g, square, first, 0, extent, extent + 1);
            remove_label(t, axis);
        }
    }
}

static void sum_others(ipu_graph *g, term *t, label_set kept) {
    ipu_onnx_axes axes = {0};
    for (int axis = t->rank - 1; axis >= 0; axis--) {
        if (!(kept & bit(t->labels[axis]))) {
            axes.items[axes.count++] = axis;
            remove_label(t, axis);
        }
    }
    if (axes.count)
        t->value = ipu_emit(g, &ipu_op_reduce_sum, IPU_INPUTS(t->value), IPU_ATTRS(IPU_ONNX_AXES_ATTR(axes)));
}

static ipu_value *arrange(ipu_graph *g, const term *t, const term *order) {
    int64_t perm[IPU_MAX_RANK] = {0};
    for (int axis = 0; axis < order->rank; axis++)
        perm[axis] = axis_of(t, order->labels[axis]);
    return ipu_transpose(g, t->value, perm);
}

/* Appends those of a term's labels that are in the set. False if they do not fit. */
static bool select_labels(term *to, const term *from, label_set set) {
    for (int axis = 0; axis < from->rank; axis++)
        if (set & bit(from->labels[axis]) && !append(to, from->labels[axis]))
            return false;
    return true;
}

/* Makes [batch..., rows, columns]. Labels that both operands have take their order from `left`. */
static ipu_value *as_matrices(const equation *e, const term *t, const term *left, label_set batch,
                              label_set rows) {
    label_set columns = labels_of(t) & ~batch & ~rows;
    term order = {0};
    select_labels(&order, left, batch);
    int batch_rank = order.rank;
    select_labels(&order, left, rows);
    int columns_axis = order.rank;
    select_labels(&order, t, columns);
    int64_t extents[] = {1, 1};
    for (int axis = batch_rank; axis < order.rank; axis++)
        extents[axis >= columns_axis] *= e->extents[order.labels[axis]];
    return ipu_regroup(e->node->g, arrange(e->node->g, t, &order), batch_rank, order.rank - batch_rank, 2,
                       extents);
}

static term multiply(const equation *e, const term *left, const term *right, label_set kept) {
    ipu_graph *g = e->node->g;
    label_set shared = labels_of(left) & labels_of(right);
    term product = {0};
    if (!select_labels(&product, left, shared & kept) || !select_labels(&product, left, ~shared) ||
        !select_labels(&product, right, ~shared))
        return (term){.value =
                          ipu_onnx_unsupported(e->node, "a product has more than %d axes", IPU_MAX_RANK)};
    ipu_value *a = as_matrices(e, left, left, shared & kept, labels_of(left) & ~shared);
    ipu_value *b = as_matrices(e, right, left, shared & kept, shared & ~kept);
    int64_t dims[IPU_MAX_RANK] = {0};
    for (int axis = 0; axis < product.rank; axis++)
        dims[axis] = e->extents[product.labels[axis]];
    product.value =
        ipu_reshape(g, shared & ~kept ? ipu_matmul(g, a, b) : ipu_mul(g, a, b), product.rank, dims);
    return product;
}

ipu_value *ipu_onnx_convert_einsum(ipu_onnx_node *n) {
    const ipu_pb_attribute *text = ipu_onnx_attribute(n, "equation", IPU_ONNX_KIND(STRING));
    term *terms = ipu_onnx_alloc(n, n->input_count, sizeof *terms);
    label_set *needed_after = ipu_onnx_alloc(n, n->input_count, sizeof *needed_after);
    if (!text || !terms || !needed_after)
        return ipu_onnx_invalid(n, "attribute 'equation' is missing");
    equation e = {.node = n, .next = text->s};
    term result = {0};
    if (!parse(&e, terms, &result))
        return ipu_onnx_invalid(n, "equation '%s' is malformed, or does not suit the shapes of the inputs",
                                text->s);
    label_set needed = labels_of(&result);
    for (size_t i = n->input_count; i-- > 0;) {
        simplify(&e, &terms[i]);
        needed_after[i] = needed;
        needed |= labels_of(&terms[i]);
    }
    term total = terms[0];
    sum_others(n->g, &total, needed_after[0]);
    for (size_t i = 1; i < n->input_count && !ipu_onnx_failed(n); i++) {
        sum_others(n->g, &terms[i], needed_after[i] | labels_of(&total));
        total = multiply(&e, &total, &terms[i], needed_after[i]);
    }
    return arrange(n->g, &total, &result);
}
