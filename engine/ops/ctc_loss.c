/* The forward algorithm, over the labels with a blank before, between and after them. */
#include "engine/ops/ctc.h"

#include "engine/ops/storage.h"

#include <inttypes.h>
#include <math.h>

enum {
    LOG_PROBABILITIES,
    LABELS,
    INPUT_LENGTHS,
    LABEL_LENGTHS
};

static bool is_index(const ipu_type *type) {
    return type->dtype == IPU_INT32 || type->dtype == IPU_UINT32;
}

ipu_status *ipu_ctc_check(const ipu_node *n, size_t lengths) {
    const ipu_type *x = &n->in[LOG_PROBABILITIES]->type;
    const ipu_type *given = &n->in[lengths]->type;
    IPU_TRY(ipu_expect_float(n->in[LOG_PROBABILITIES]));
    if (x->rank != 3 || ipu_type_elems(x) == 0)
        return ipu_error(IPU_INVALID, "the log probabilities are %s, but must be [steps, batch, classes]",
                         ipu_type_label(x).chars);
    if (!is_index(given) || given->rank != 1 || given->dims[0] != x->dims[1])
        return ipu_error(IPU_INVALID, "the lengths %s are %s, but must be %" PRId64 " 32-bit integers",
                         ipu_value_label(n->in[lengths]).chars, ipu_type_label(given).chars, x->dims[1]);
    int64_t blank = ipu_node_int(n, "blank", 0);
    if (blank < 0 || blank >= x->dims[2])
        return ipu_error(IPU_INVALID, "the blank is %" PRId64 ", but there are %" PRId64 " classes", blank,
                         x->dims[2]);
    return NULL;
}

ipu_value *ipu_log_add(ipu_graph *g, ipu_value *a, ipu_value *b) {
    /* The shift does not change the result, so it needs no gradient. */
    ipu_value *shift =
        ipu_emit(g, &ipu_op_detach, IPU_INPUTS(ipu_binary(g, IPU_MAXIMUM, a, b)), IPU_NO_ATTRS);
    ipu_value *first = ipu_unary(g, IPU_EXP, ipu_sub(g, a, shift));
    ipu_value *sum = ipu_add(g, first, ipu_unary(g, IPU_EXP, ipu_sub(g, b, shift)));
    return ipu_add(g, shift, ipu_unary(g, IPU_LOG, sum));
}

ipu_value *ipu_or_log_zero(ipu_graph *g, ipu_value *is_possible, ipu_value *x) {
    return ipu_where(g, is_possible, x, ipu_scalar(g, x, IPU_LOG_ZERO));
}

ipu_value *ipu_ctc_is_running(ipu_inner *loop, ipu_value *lengths, int rank) {
    lengths = ipu_along_axis(loop->outer, ipu_cast(loop->outer, lengths, IPU_INT32), 0, rank);
    return ipu_binary(loop->g, IPU_LESS, loop->pass, ipu_inner_read(loop, lengths));
}

ipu_value *ipu_ctc_pick(ipu_graph *g, ipu_value *tables, ipu_value *indices) {
    return ipu_emit(g, &ipu_op_gather, IPU_INPUTS(tables, indices),
                    IPU_ATTRS(IPU_INT("axis", 1), IPU_INT("batch_dims", 1)));
}

static ipu_status *shape(const ipu_node *n, ipu_type *out) {
    IPU_TRY(ipu_ctc_check(n, INPUT_LENGTHS));
    IPU_TRY(ipu_ctc_check(n, LABEL_LENGTHS));
    const ipu_type *labels = &n->in[LABELS]->type;
    *out = (ipu_type){IPU_FLOAT32, 1, {n->in[LOG_PROBABILITIES]->type.dims[1]}};
    if (!is_index(labels) || labels->rank != 2 || labels->dims[0] != out->dims[0])
        return ipu_error(IPU_INVALID, "the targets are %s, but must be %" PRId64 " rows of 32-bit integers",
                         ipu_type_label(labels).chars, out->dims[0]);
    return NULL;
}

/* The class of each state: [batch, 2 * longest + 1]. What lies past a row's length may be anything. */
static ipu_value *state_classes(ipu_graph *g, const ipu_node *n, ipu_value *lengths) {
    const ipu_type *type = &n->in[LABELS]->type;
    double blank = (double)ipu_node_int(n, "blank", 0);
    ipu_value *is_label = ipu_binary(g, IPU_LESS, ipu_iota(g, type->dims[1]), lengths);
    ipu_value *labels =
        ipu_where(g, is_label, ipu_cast(g, n->in[LABELS], IPU_INT32), ipu_scalar(g, lengths, blank));
    ipu_value *pairs = ipu_pad_axis(g, ipu_regroup(g, labels, 2, 0, IPU_DIMS(1)), 2, 1, 0, blank);
    return ipu_pad_axis(g, ipu_reshape(g, pairs, IPU_DIMS(type->dims[0], 2 * type->dims[1])), 1, 0, 1, blank);
}

static ipu_value *shifted(ipu_graph *g, ipu_value *x, int64_t states, double fill) {
    return x ? ipu_slice(g, ipu_pad_axis(g, x, 1, states, 0, fill), 1, 0, x->type.dims[1], 1) : NULL;
}

/* The log probability of being in each state after the last step. */
static ipu_value *run_forward(ipu_graph *g, const ipu_node *n, ipu_value *classes) {
    /* A path may skip the blank between two different labels. */
    ipu_value *may_skip = ipu_differs(g, classes, shifted(g, classes, 2, -1));
    ipu_value *start = ipu_filled(g, &(ipu_type){IPU_FLOAT32, 2, {classes->type.dims[0], 1}}, 0);
    start = ipu_pad_axis(g, start, 1, 0, classes->type.dims[1] - 1, IPU_LOG_ZERO);
    ipu_inner loop;
    if (!ipu_loop_begin(&loop, g, NULL, "ctc", n->in[LOG_PROBABILITIES]->type.dims[0]))
        return NULL;
    g = loop.g;
    ipu_value *before = ipu_loop_carry(&loop, start);
    ipu_value *row = ipu_loop_row(&loop, n->in[LOG_PROBABILITIES], loop.pass);
    ipu_value *emitted = ipu_widen(g, ipu_ctc_pick(g, row, ipu_inner_read(&loop, classes)));
    ipu_value *skipped =
        ipu_or_log_zero(g, ipu_inner_read(&loop, may_skip), shifted(g, before, 2, IPU_LOG_ZERO));
    ipu_value *arrived = ipu_log_add(g, ipu_log_add(g, before, shifted(g, before, 1, IPU_LOG_ZERO)), skipped);
    ipu_value *after = ipu_with_scalar(g, IPU_MAXIMUM, ipu_add(g, arrived, emitted), IPU_LOG_ZERO);
    ipu_loop_set(&loop, before,
                 ipu_where(g, ipu_ctc_is_running(&loop, n->in[INPUT_LENGTHS], 2), after, before));
    ipu_loop_end(&loop);
    return ipu_loop_final(&loop, before);
}

static ipu_value *expand(ipu_graph *g, const ipu_node *n) {
    ipu_value *lengths = ipu_along_axis(g, ipu_cast(g, n->in[LABEL_LENGTHS], IPU_INT32), 0, 2);
    ipu_value *classes = state_classes(g, n, lengths);
    ipu_value *states = classes ? run_forward(g, n, classes) : NULL;
    /* A path ends on the last label, or on the blank after it. */
    ipu_value *last = ipu_times(g, lengths, 2);
    ipu_value *on_blank = ipu_ctc_pick(g, states, last);
    ipu_value *total = ipu_log_add(g, on_blank, ipu_ctc_pick(g, shifted(g, states, 1, IPU_LOG_ZERO), last));
    ipu_value *is_impossible = ipu_with_scalar(g, IPU_LESS, total, IPU_LOG_ZERO / 2);
    ipu_value *impossible = ipu_scalar(g, total, ipu_node_int(n, "zero_infinity", 0) ? 0 : INFINITY);
    return ipu_as_result(g, n, ipu_where(g, is_impossible, impossible, ipu_unary(g, IPU_NEG, total)));
}

const ipu_op ipu_op_ctc_loss = IPU_COMPOSITE("ctc_loss", 4, 4, "blank zero_infinity", shape, expand);
