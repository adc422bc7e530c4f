/* Prefix beam search. Each step scores every prefix followed by every class, where the blank stands for the
 * prefix as it is, and keeps the best. */
#include "engine/ops/backward.h"
#include "engine/ops/ctc.h"

#include <inttypes.h>

enum {
    LOG_PROBABILITIES,
    LENGTHS
};

/* Each is [batch, width], apart from the labels, which have an axis of steps too. */
typedef enum field {
    ENDS_BLANK, /* the log probability of the paths that end so */
    ENDS_LABEL,
    LENGTH,
    LAST, /* label, or the blank if there is none */
    LABELS,
    FIELD_COUNT
} field;

typedef struct search {
    ipu_graph *g;
    int64_t steps, batch, classes, width, blank;
    ipu_value *beam[FIELD_COUNT];
} search;

static size_t three_outputs(const ipu_node *n) {
    (void)n;
    return 3;
}

static ipu_status *shape(const ipu_node *n, ipu_type *out) {
    IPU_TRY(ipu_ctc_check(n, LENGTHS));
    const ipu_type *x = &n->in[LOG_PROBABILITIES]->type;
    int64_t width = ipu_node_int(n, "width", 1), paths = ipu_node_int(n, "paths", 1);
    if (paths < 1 || paths > width || width > INT32_MAX / x->dims[2])
        return ipu_error(IPU_INVALID, "a beam of width %" PRId64 " cannot give %" PRId64 " paths", width,
                         paths);
    out[0] = (ipu_type){x->dtype, 2, {x->dims[1], paths}};
    out[1] = (ipu_type){IPU_UINT32, 2, {x->dims[1], paths}};
    out[2] = (ipu_type){IPU_UINT32, 3, {x->dims[1], paths, x->dims[0]}};
    return NULL;
}

static ipu_value *with_axis(ipu_graph *g, ipu_value *x, int axis) {
    return ipu_regroup(g, x, axis, 0, IPU_DIMS(1));
}

static ipu_value *largest_along(ipu_graph *g, ipu_value *x, int axis) {
    return ipu_emit(g, &ipu_op_reduce_max, IPU_INPUTS(x), IPU_ATTRS(IPU_INT("axes", axis)));
}

static ipu_value *is_possible(ipu_graph *g, ipu_value *x) {
    return ipu_binary(g, IPU_LESS, ipu_scalar(g, x, IPU_LOG_ZERO / 2), x);
}

/* [batch, v, w]: whether prefix v is prefix w and one more label, and both are in use. */
static ipu_value *find_parents(const search *s, ipu_value *totals) {
    ipu_graph *g = s->g;
    ipu_value *own_length = with_axis(g, s->beam[LENGTH], 1);
    ipu_value *matters = ipu_binary(g, IPU_LESS, ipu_iota(g, s->steps), with_axis(g, own_length, 3));
    ipu_value *longer = with_axis(g, s->beam[LABELS], 2);
    ipu_value *differs = ipu_differs(g, longer, with_axis(g, s->beam[LABELS], 1));
    ipu_value *clashes =
        largest_along(g, ipu_cast(g, ipu_binary(g, IPU_AND, matters, differs), IPU_INT32), 3);
    ipu_value *next_length = ipu_plus(g, own_length, 1);
    ipu_value *follows = ipu_binary(g, IPU_EQUAL, with_axis(g, s->beam[LENGTH], 2), next_length);
    follows = ipu_binary(g, IPU_AND, follows, ipu_with_scalar(g, IPU_EQUAL, clashes, 0));
    ipu_value *is_used = is_possible(g, totals);
    follows = ipu_binary(g, IPU_AND, follows, with_axis(g, is_used, 1));
    return ipu_binary(g, IPU_AND, follows, with_axis(g, is_used, 2));
}

/* Gives [batch, width, classes] for the paths that end in a blank, and for those that end in a label. */
static void score(const search *s, ipu_value *row, ipu_value **out_scores) {
    ipu_graph *g = s->g;
    ipu_value *totals = ipu_log_add(g, s->beam[ENDS_BLANK], s->beam[ENDS_LABEL]);
    ipu_value *classes = ipu_iota(g, s->classes);
    ipu_value *is_repeat = ipu_binary(g, IPU_EQUAL, with_axis(g, s->beam[LAST], 2), classes);
    ipu_value *after_blank = with_axis(g, s->beam[ENDS_BLANK], 2);
    ipu_value *extended = ipu_where(g, is_repeat, after_blank, with_axis(g, totals, 2));
    extended = ipu_add(g, extended, with_axis(g, row, 1));
    /* An extension that is in the beam already joins that prefix. */
    ipu_value *parents = with_axis(g, find_parents(s, totals), 3);
    ipu_value *joins = ipu_binary(g, IPU_AND, parents, with_axis(g, is_repeat, 2));
    ipu_value *joined =
        largest_along(g, largest_along(g, ipu_or_log_zero(g, joins, with_axis(g, extended, 1)), 3), 2);
    ipu_value *is_new = ipu_with_scalar(g, IPU_EQUAL, largest_along(g, ipu_cast(g, joins, IPU_INT32), 1), 0);
    ipu_value *repeated = ipu_add(g, s->beam[ENDS_LABEL], ipu_ctc_pick(g, row, s->beam[LAST]));
    ipu_value *stays = with_axis(g, ipu_log_add(g, repeated, joined), 2);
    ipu_value *is_blank = ipu_with_scalar(g, IPU_EQUAL, classes, (double)s->blank);
    ipu_value *blanked = ipu_add(g, totals, ipu_slice(g, row, 1, s->blank, 1, 1));
    out_scores[ENDS_BLANK] = ipu_or_log_zero(g, is_blank, with_axis(g, blanked, 2));
    out_scores[ENDS_LABEL] = ipu_where(g, is_blank, stays, ipu_or_log_zero(g, is_new, extended));
    for (int i = ENDS_BLANK; i <= ENDS_LABEL; i++)
        out_scores[i] = ipu_with_scalar(g, IPU_MAXIMUM, out_scores[i], IPU_LOG_ZERO);
}

static void advance(const search *s, ipu_value *row, ipu_value **out_beam) {
    ipu_graph *g = s->g;
    ipu_value *scores[2];
    score(s, row, scores);
    for (int i = 0; i < 2; i++)
        scores[i] = ipu_reshape(g, scores[i], IPU_DIMS(s->batch, s->width * s->classes));
    const ipu_node *best = ipu_emit_node(g, &ipu_op_top_k, IPU_INPUTS(ipu_log_add(g, scores[0], scores[1])),
                                         IPU_ATTRS(IPU_INT("k", s->width)), NULL);
    ipu_value *chosen = best ? best->out[1] : NULL;
    ipu_value *source = ipu_with_scalar(g, IPU_DIV, chosen, (double)s->classes);
    ipu_value *label = ipu_with_scalar(g, IPU_FMOD, chosen, (double)s->classes);
    ipu_value *grows = ipu_unary(g, IPU_NOT, ipu_with_scalar(g, IPU_EQUAL, label, (double)s->blank));
    for (int i = 0; i < FIELD_COUNT; i++)
        out_beam[i] =
            i <= ENDS_LABEL ? ipu_ctc_pick(g, scores[i], chosen) : ipu_ctc_pick(g, s->beam[i], source);
    ipu_value *is_end = ipu_binary(g, IPU_EQUAL, with_axis(g, out_beam[LENGTH], 2), ipu_iota(g, s->steps));
    is_end = ipu_binary(g, IPU_AND, is_end, with_axis(g, grows, 2));
    out_beam[LABELS] = ipu_where(g, is_end, with_axis(g, label, 2), out_beam[LABELS]);
    out_beam[LAST] = ipu_where(g, grows, label, out_beam[LAST]);
    out_beam[LENGTH] = ipu_add(g, out_beam[LENGTH], ipu_cast(g, grows, IPU_INT32));
}

/* One empty prefix. The others are not in use. */
static void start(search *s, ipu_inner *loop) {
    ipu_graph *g = loop->outer;
    ipu_type counts = {IPU_INT32, 2, {s->batch, s->width}};
    ipu_value *first = ipu_filled(g, &(ipu_type){IPU_FLOAT32, 2, {s->batch, 1}}, 0);
    s->beam[ENDS_BLANK] = ipu_pad_axis(g, first, 1, 0, s->width - 1, IPU_LOG_ZERO);
    s->beam[ENDS_LABEL] = ipu_filled(g, &(ipu_type){IPU_FLOAT32, 2, {s->batch, s->width}}, IPU_LOG_ZERO);
    s->beam[LENGTH] = ipu_filled(g, &counts, 0);
    s->beam[LAST] = ipu_filled(g, &counts, (double)s->blank);
    s->beam[LABELS] = ipu_filled(g, &(ipu_type){IPU_INT32, 3, {s->batch, s->width, s->steps}}, 0);
    for (int i = 0; i < FIELD_COUNT; i++)
        s->beam[i] = ipu_loop_carry(loop, s->beam[i]);
}

static void expand(ipu_graph *g, const ipu_node *n, ipu_value **out) {
    const int64_t *dims = n->in[LOG_PROBABILITIES]->type.dims;
    ipu_inner loop;
    if (!ipu_loop_begin(&loop, g, NULL, "beam search", dims[0]))
        return;
    search s = {loop.g, dims[0], dims[1], dims[2], ipu_node_int(n, "width", 1), ipu_node_int(n, "blank", 0),
                {0}};
    start(&s, &loop);
    ipu_value *next[FIELD_COUNT];
    advance(&s, ipu_widen(s.g, ipu_loop_row(&loop, n->in[LOG_PROBABILITIES], loop.pass)), next);
    for (int i = 0; i < FIELD_COUNT; i++) {
        ipu_value *is_running = ipu_ctc_is_running(&loop, n->in[LENGTHS], i == LABELS ? 3 : 2);
        ipu_loop_set(&loop, s.beam[i], ipu_where(s.g, is_running, next[i], s.beam[i]));
    }
    ipu_loop_end(&loop);
    ipu_value *best[FIELD_COUNT];
    for (int i = 0; i < FIELD_COUNT; i++)
        best[i] = ipu_slice(g, ipu_loop_final(&loop, s.beam[i]), 1, 0, n->out[0]->type.dims[1], 1);
    out[0] = ipu_as_result(g, n, ipu_log_add(g, best[ENDS_BLANK], best[ENDS_LABEL]));
    out[1] = ipu_cast(g, best[LENGTH], IPU_UINT32);
    out[2] = ipu_cast(g, best[LABELS], IPU_UINT32);
}

const ipu_op ipu_op_ctc_beam_search = {.name = "ctc_beam_search",
                                       .min_inputs = 2,
                                       .max_inputs = 2,
                                       .attrs = "blank width paths",
                                       .count_outputs = three_outputs,
                                       .shape = shape,
                                       .expand_all = expand,
                                       .grad = ipu_no_gradient};
