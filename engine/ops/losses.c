/* The negative log likelihood of labels [...] under probabilities [..., classes]. */
#include "engine/ops/backward.h"
#include "engine/ops/formula.h"

typedef enum loss_reduction {
    EACH,
    SUM,
    MEAN
} loss_reduction;

static loss_reduction reduction_of(const ipu_node *n) {
    return (loss_reduction)ipu_node_int(n, "reduction", MEAN);
}

static ipu_status *loss_shape(const ipu_node *n, ipu_type *out_type) {
    const ipu_type *probabilities = &n->in[0]->type;
    const ipu_type *labels = &n->in[1]->type;
    IPU_TRY(ipu_expect_float(n->in[0]));
    IPU_TRY(ipu_expect_number(n->in[1]));
    int64_t reduction = ipu_node_int(n, "reduction", MEAN);
    if (reduction < EACH || reduction > MEAN)
        return ipu_error(IPU_INVALID, "'reduction' must be from 0 to 2");
    *out_type = *labels;
    out_type->dtype = probabilities->dtype;
    ipu_type samples = *probabilities;
    if (samples.rank-- == 0 || ipu_type_elems(&samples) != ipu_type_elems(labels))
        return ipu_error(IPU_INVALID, "the labels are %s, but there must be one for each row of %s",
                         ipu_type_label(labels).chars, ipu_type_label(probabilities).chars);
    if (reduction != EACH)
        *out_type = (ipu_type){.dtype = probabilities->dtype};
    return NULL;
}

typedef struct samples {
    ipu_value *labels;     /* int32, with 0 for one that is ignored */
    ipu_value *is_ignored; /* NULL if none can be */
    ipu_value *is_class;   /* NULL if any other label stops the run */
    ipu_value *divisor;    /* a float32 scalar, or NULL for 1 */
    int rank;
} samples;

/* The labels, and the losses of each, may have any shape with an element for every row. */
static ipu_value *by_row(ipu_graph *g, const ipu_node *n, ipu_value *x) {
    if (x && x->type.rank == 0 && ipu_type_elems(&n->in[1]->type) != 1)
        return x;
    return ipu_reshape(g, x, n->in[0]->type.rank - 1, n->in[0]->type.dims);
}

static samples read_samples(ipu_graph *g, const ipu_node *n, ipu_value *labels) {
    const ipu_type *type = &n->in[1]->type;
    samples s = {.labels = by_row(g, n, ipu_cast(g, labels, IPU_INT32)), .rank = n->in[0]->type.rank - 1};
    if (ipu_node_attr(n, "ignore_index")) {
        s.is_ignored = ipu_with_scalar(g, IPU_EQUAL, s.labels, ipu_node_real(n, "ignore_index", 0));
        s.labels = ipu_where(g, s.is_ignored, ipu_scalar(g, s.labels, 0), s.labels);
    }
    if (ipu_node_int(n, "any_labels", 0)) {
        ipu_value *is_below = ipu_with_scalar(g, IPU_LESS, s.labels, (double)n->in[0]->type.dims[s.rank]);
        s.is_class = ipu_binary(g, IPU_AND, is_below,
                                ipu_unary(g, IPU_NOT, ipu_with_scalar(g, IPU_LESS, s.labels, 0)));
        s.labels = ipu_where(g, s.is_class, s.labels, ipu_scalar(g, s.labels, 0));
    }
    if (reduction_of(n) == MEAN && s.is_ignored) {
        ipu_value *counts = ipu_cast(g, ipu_unary(g, IPU_NOT, s.is_ignored), IPU_FLOAT32);
        ipu_value *count = ipu_reduce(g, IPU_REDUCE_SUM, counts, (1U << s.rank) - 1, 1);
        s.divisor = ipu_with_scalar(g, IPU_MAXIMUM, ipu_reshape(g, count, 0, NULL), 1);
    } else if (reduction_of(n) == MEAN) {
        s.divisor = ipu_splat(g, &(ipu_type){.dtype = IPU_FLOAT32}, (double)ipu_type_elems(type));
    }
    return s;
}

/* What each sample's `x` contributes to the loss. */
static ipu_value *weighted(ipu_graph *g, const samples *s, ipu_value *x) {
    if (s->divisor)
        x = ipu_div(g, x, s->divisor);
    return s->is_ignored ? ipu_where(g, s->is_ignored, ipu_scalar(g, x, 0), x) : x;
}

/* The hardware multiplies by a one-hot row, which is all zeros for a label that is no class. */
static ipu_value *if_class(ipu_graph *g, const samples *s, ipu_value *x) {
    return s->is_class ? ipu_where(g, s->is_class, x, ipu_scalar(g, x, 0)) : x;
}

#define ALONG_CLASSES(s) IPU_INT("axis", (s)->rank), IPU_INT("batch_dims", (s)->rank)

static ipu_value *of_labels(ipu_graph *g, const samples *s, ipu_value *probabilities) {
    return ipu_widen(g, ipu_emit(g, &ipu_op_gather, IPU_INPUTS(probabilities, s->labels),
                                 IPU_ATTRS(ALONG_CLASSES(s), IPU_INT("refuse_negative", 1))));
}

static ipu_value *loss_from(ipu_graph *g, const ipu_node *n, const samples *s, ipu_value *logarithms) {
    ipu_value *loss = weighted(g, s, ipu_unary(g, IPU_NEG, logarithms));
    if (reduction_of(n) != EACH && s->rank > 0)
        loss = ipu_reduce(g, IPU_REDUCE_SUM, loss, (1U << s->rank) - 1, 1);
    return ipu_as_result(g, n, loss);
}

/* These floors are PopART's. That of float16 is about its smallest normal number. */
static ipu_value *at_least(ipu_graph *g, const ipu_node *n, ipu_value *x, double float32_floor) {
    return ipu_with_scalar(g, IPU_MAXIMUM, x, n->in[0]->type.dtype == IPU_FLOAT16 ? 6.104e-5 : float32_floor);
}

static ipu_value *nll_loss(ipu_graph *g, const ipu_node *n) {
    samples s = read_samples(g, n, n->in[1]);
    ipu_value *x = if_class(g, &s, of_labels(g, &s, n->in[0]));
    return loss_from(g, n, &s,
                     ipu_node_int(n, "logarithms", 0) ? x : ipu_unary(g, IPU_LOG, at_least(g, n, x, 1e-7)));
}

/* A probability below the floor still gets a gradient, or it could never rise. */
static void nll_grad(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    if (!b->is_wanted[0])
        return;
    const ipu_type *type = &n->in[0]->type;
    samples s = read_samples(g, n, ipu_recall(b, n->in[1]));
    ipu_value *slope = weighted(g, &s, ipu_unary(g, IPU_NEG, ipu_widen(g, by_row(g, n, b->dy[0]))));
    if (!ipu_node_int(n, "logarithms", 0))
        slope = ipu_div(g, slope, at_least(g, n, of_labels(g, &s, ipu_recall(b, n->in[0])), 1e-10));
    slope = ipu_broadcast(g, ipu_cast(g, if_class(g, &s, slope), type->dtype), s.rank, type->dims);
    out_dx[0] = ipu_emit(g, &ipu_op_scatter, IPU_INPUTS(ipu_filled(g, type, 0), s.labels, slope),
                         IPU_ATTRS(ALONG_CLASSES(&s)));
}

static ipu_status *fused_shape(const ipu_node *n, ipu_type *out_types) {
    IPU_TRY(loss_shape(n, &out_types[0]));
    IPU_TRY(ipu_expect_number(n->in[2]));
    ipu_type gradient = n->in[2]->type;
    gradient.dtype = out_types[0].dtype;
    if (ipu_type_elems(&gradient) != 1 && !ipu_type_equal(&gradient, &out_types[0]))
        return ipu_error(IPU_INVALID, "the loss is %s, but its gradient is %s",
                         ipu_type_label(&out_types[0]).chars, ipu_type_label(&n->in[2]->type).chars);
    out_types[1] = n->in[0]->type;
    return NULL;
}

static ipu_value *for_each_class(ipu_graph *g, ipu_value *x) {
    return x ? ipu_regroup(g, x, x->type.rank, 0, IPU_DIMS(1)) : NULL;
}

/* The gradient is the probabilities, less 1 at each label. */
static void loss_and_gradient(ipu_graph *g, const ipu_node *n, ipu_value **out_results) {
    ipu_dtype dtype = n->in[0]->type.dtype;
    samples s = read_samples(g, n, n->in[1]);
    ipu_value *picked = of_labels(g, &s, n->in[0]);
    out_results[0] = loss_from(g, n, &s, ipu_unary(g, IPU_LOG, ipu_plus(g, picked, 1e-7)));
    ipu_value *dy = ipu_type_elems(&n->in[2]->type) == 1 ? ipu_reshape(g, n->in[2], 0, NULL) : n->in[2];
    ipu_value *weights = weighted(g, &s, ipu_cast(g, by_row(g, n, dy), IPU_FLOAT32));
    ipu_value *others = ipu_cast(g, ipu_mul(g, ipu_widen(g, n->in[0]), for_each_class(g, weights)), dtype);
    ipu_value *at_labels = ipu_cast(g, ipu_mul(g, ipu_plus(g, picked, -1), weights), dtype);
    out_results[1] =
        ipu_emit(g, &ipu_op_scatter, IPU_INPUTS(others, s.labels, at_labels), IPU_ATTRS(ALONG_CLASSES(&s)));
}

const ipu_op ipu_op_nll_loss = {.name = "nll_loss",
                                .min_inputs = 2,
                                .max_inputs = 2,
                                .attrs = "ignore_index reduction logarithms any_labels",
                                .shape = loss_shape,
                                .expand = nll_loss,
                                .grad = nll_grad};

const ipu_op ipu_op_nll_loss_and_gradient = {.name = "nll_loss_and_gradient",
                                             .min_inputs = 3,
                                             .max_inputs = 3,
                                             .attrs = "ignore_index reduction",
                                             .count_outputs = ipu_two_outputs,
                                             .shape = fused_shape,
                                             .expand_all = loss_and_gradient};
