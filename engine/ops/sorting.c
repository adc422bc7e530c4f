/* The primitive that orders short rows, and the ops that are built on it for rows of any length. */
#include "base/arithmetic.h"
#include "engine/ops/backward.h"
#include "engine/ops/formula.h"

#include <inttypes.h>
#include <math.h>

enum {
    SHORTEST_RUN = 512, /* below this, another round costs more than it saves */
    LONGEST_RUN = 4096  /* so that a tile has room for one */
};

static ipu_status *check_count(const ipu_type *keys, int axis, int64_t count) {
    if (ipu_dtype_is_float8(keys->dtype))
        return ipu_error(IPU_INVALID, "cannot put %s in order", ipu_type_label(keys).chars);
    if (count < 0 || count > keys->dims[axis] || keys->dims[axis] > INT32_MAX / 4)
        return ipu_error(IPU_INVALID, "cannot take the first %" PRId64 " in order along axis %d of %s", count,
                         axis, ipu_type_label(keys).chars);
    return NULL;
}

static ipu_status *sort_shape(const ipu_node *n, ipu_type *out_type) {
    int last;
    *out_type = n->in[0]->type;
    IPU_TRY(ipu_axis_resolve(-1, out_type->rank, &last));
    int64_t count = ipu_node_int(n, "count", out_type->dims[last]);
    IPU_TRY(check_count(out_type, last, count));
    out_type->dtype = IPU_INT32;
    if (n->input_count > 1 && !ipu_type_equal(&n->in[1]->type, out_type))
        return ipu_error(IPU_INVALID, "the ranks must be %s", ipu_type_label(out_type).chars);
    out_type->dims[last] = count;
    return NULL;
}

/* Rows [rows, ..., length] of keys, each with the position at which it started. */
typedef struct entries {
    ipu_value *keys, *origins;
    bool descending;
} entries;

static ipu_value *taken(ipu_graph *g, ipu_value *x, ipu_value *positions) {
    int last = x ? x->type.rank - 1 : 0;
    return ipu_emit(g, &ipu_op_gather, IPU_INPUTS(x, positions),
                    IPU_ATTRS(IPU_INT("axis", last), IPU_INT("batch_dims", last)));
}

/* Sorts each run of a row, and keeps the first of each. */
static entries sort_runs(ipu_graph *g, entries e, int64_t run, int64_t kept) {
    if (!e.keys || !e.origins)
        return (entries){0};
    int64_t rows = e.keys->type.dims[0];
    int64_t runs = ipu_type_elems(&e.keys->type) / rows / run;
    const int64_t before[] = {rows, runs, run};
    const int64_t after[] = {rows, runs * kept};
    ipu_value *keys = ipu_reshape(g, e.keys, 3, before);
    ipu_value *origins = ipu_reshape(g, e.origins, 3, before);
    ipu_value *order = ipu_emit(g, &ipu_op_argsort, IPU_INPUTS(keys, origins),
                                IPU_ATTRS(IPU_INT("count", kept), IPU_INT("descending", e.descending)));
    return (entries){ipu_reshape(g, taken(g, keys, order), 2, after),
                     ipu_reshape(g, taken(g, origins, order), 2, after), e.descending};
}

/* With entries that come after all the others. */
static entries padded(ipu_graph *g, entries e, int64_t length) {
    if (!e.keys)
        return e;
    double largest = ipu_dtype_is_float(e.keys->type.dtype) ? NAN : INFINITY;
    double smallest = e.keys->type.dtype == IPU_BOOL ? 0 : -INFINITY;
    int64_t added = length - e.keys->type.dims[1];
    return (entries){ipu_pad_axis(g, e.keys, 1, 0, added, e.descending ? smallest : largest),
                     ipu_pad_axis(g, e.origins, 1, 0, added, INT32_MAX), e.descending};
}

/* Reverses the second half of each span. */
static ipu_value *folded(ipu_graph *g, ipu_value *x, int64_t span) {
    ipu_type type = x->type;
    x = ipu_regroup(g, x, 1, 1, IPU_DIMS(type.dims[1] / span, 2, span / 2));
    ipu_value *halves[] = {ipu_slice(g, x, 2, 0, 1, 1), ipu_flip(g, ipu_slice(g, x, 2, 1, 1, 1), 3)};
    return ipu_reshape(g, ipu_concat(g, 2, halves, 2), type.rank, type.dims);
}

/* Brings each block of a span's first half next to the same block of its second, or takes it back. */
static ipu_value *paired(ipu_graph *g, ipu_value *x, int64_t span, bool is_undone) {
    if (!x)
        return NULL;
    ipu_type type = x->type;
    int64_t pairs = span / LONGEST_RUN;
    x = ipu_regroup(
        g, x, 1, 1,
        IPU_DIMS(type.dims[1] / span, is_undone ? pairs : 2, is_undone ? 2 : pairs, LONGEST_RUN / 2));
    return ipu_reshape(g, ipu_move_axis(g, x, 2, 3), type.rank, type.dims);
}

/* Batcher's bitonic network, in which a comparison sorts two blocks together and parts them again. */
static entries sort_long_rows(ipu_graph *g, entries e) {
    int64_t length = LONGEST_RUN;
    while (length < e.keys->type.dims[1])
        length *= 2;
    e = sort_runs(g, padded(g, e, length), LONGEST_RUN, LONGEST_RUN);
    for (int64_t merged = (int64_t)2 * LONGEST_RUN; merged <= length && e.keys && e.origins; merged *= 2) {
        e = (entries){folded(g, e.keys, merged), folded(g, e.origins, merged), e.descending};
        for (int64_t span = merged; span >= LONGEST_RUN; span /= 2) {
            e = (entries){paired(g, e.keys, span, false), paired(g, e.origins, span, false), e.descending};
            e = sort_runs(g, e, LONGEST_RUN, LONGEST_RUN);
            e = (entries){paired(g, e.keys, span, true), paired(g, e.origins, span, true), e.descending};
        }
    }
    return e;
}

/* While few are wanted, each round drops most of every run. */
static entries first_in_order(ipu_graph *g, ipu_value *keys, int64_t count, bool descending) {
    if (!keys)
        return (entries){0};
    const ipu_type *type = &keys->type;
    entries e = {keys, ipu_broadcast(g, ipu_iota(g, type->dims[1]), 2, type->dims), descending};
    int64_t run = ipu_min64(ipu_max64(16 * count, SHORTEST_RUN), LONGEST_RUN);
    while (e.keys && e.keys->type.dims[1] > run && count <= run / 4)
        e = sort_runs(g, padded(g, e, ipu_round_up(e.keys->type.dims[1], run)), run, count);
    if (e.keys && e.keys->type.dims[1] <= LONGEST_RUN)
        return sort_runs(g, e, e.keys->type.dims[1], count);
    if (e.keys)
        e = sort_long_rows(g, e);
    return (entries){ipu_slice(g, e.keys, 1, 0, count, 1), ipu_slice(g, e.origins, 1, 0, count, 1),
                     descending};
}

static ipu_status *top_shape(const ipu_node *n, ipu_type *out_types) {
    int axis;
    out_types[0] = n->in[0]->type;
    IPU_TRY(ipu_formula_axis(n, out_types->rank, -1, &axis));
    int64_t count = ipu_node_int(n, "k", out_types->dims[axis]);
    IPU_TRY(check_count(out_types, axis, count));
    out_types[0].dims[axis] = count;
    out_types[1] = out_types[0];
    out_types[1].dtype = IPU_INT32;
    return ipu_check_tuning(n);
}

static bool is_empty(ipu_graph *g, const ipu_node *n, ipu_value **out_results) {
    if (ipu_type_elems(&n->out[0]->type) > 0)
        return false;
    for (int i = 0; i < 2; i++)
        out_results[i] = ipu_splat(g, &n->out[i]->type, 0);
    return true;
}

static void top_k(ipu_graph *g, const ipu_node *n, ipu_value **out_results) {
    const ipu_type *type = &n->in[0]->type;
    int axis;
    if (is_empty(g, n, out_results) || !ipu_succeeds(g, ipu_formula_axis(n, type->rank, -1, &axis)))
        return;
    int last = type->rank - 1;
    ipu_value *x = ipu_move_axis(g, n->in[0], axis, last);
    if (!x)
        return;
    ipu_type moved = x->type;
    moved.dims[last] = n->out[0]->type.dims[axis];
    x = ipu_regroup(g, x, 0, last, IPU_DIMS(ipu_type_elems(type) / type->dims[axis]));
    entries e = first_in_order(g, x, moved.dims[last], !ipu_node_int(n, "smallest", 0));
    out_results[0] = ipu_move_axis(g, ipu_reshape(g, e.keys, moved.rank, moved.dims), last, axis);
    out_results[1] = ipu_move_axis(g, ipu_reshape(g, e.origins, moved.rank, moved.dims), last, axis);
}

static void top_grad(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    if (b->dy[0])
        out_dx[0] = ipu_tuned_like(
            ipu_emit(g, &ipu_op_scatter_elements,
                     IPU_INPUTS(ipu_filled(g, &n->in[0]->type, 0), ipu_recall(b, n->out[1]), b->dy[0]),
                     IPU_ATTRS(IPU_INT("axis", ipu_node_int(n, "axis", -1)))),
            n);
}

static ipu_status *median_shape(const ipu_node *n, ipu_type *out_types) {
    unsigned axes;
    IPU_TRY(ipu_op_reduce_sum.shape(n, &out_types[0]));
    IPU_TRY(ipu_node_axes(n, n->in[0]->type.rank, &axes));
    if (ipu_elems_along(&n->in[0]->type, axes) == 0)
        return ipu_error(IPU_INVALID, "%s has no elements along those axes", ipu_value_label(n->in[0]).chars);
    out_types[1] = out_types[0];
    out_types[1].dtype = IPU_INT32;
    return NULL;
}

static void median(ipu_graph *g, const ipu_node *n, ipu_value **out_results) {
    const ipu_type *type = &n->in[0]->type;
    unsigned axes;
    if (is_empty(g, n, out_results) || !ipu_succeeds(g, ipu_node_axes(n, type->rank, &axes)))
        return;
    int64_t perm[IPU_MAX_RANK];
    int placed = 0;
    for (unsigned is_reduced = 0; is_reduced < 2; is_reduced++)
        for (int a = 0; a < type->rank; a++)
            if ((axes >> a & 1U) == is_reduced)
                perm[placed++] = a;
    const int64_t dims[] = {ipu_elems_along(type, ~axes), ipu_elems_along(type, axes)};
    int64_t middle = (dims[1] - 1) / 2;
    ipu_value *rows = ipu_reshape(g, ipu_transpose(g, n->in[0], perm), 2, dims);
    const ipu_node *lower_half =
        ipu_emit_node(g, &ipu_op_top_k, IPU_INPUTS(rows),
                      IPU_ATTRS(IPU_INT("k", middle + 1), IPU_INT("smallest", 1)), NULL);
    for (int i = 0; lower_half && i < 2; i++)
        out_results[i] = ipu_reshape(g, ipu_slice(g, lower_half->out[i], 1, middle, 1, 1),
                                     n->out[i]->type.rank, n->out[i]->type.dims);
}

const ipu_op ipu_op_argsort = {.name = "argsort",
                               .min_inputs = 1,
                               .max_inputs = 2,
                               .attrs = "count descending",
                               .shape = sort_shape,
                               .grad = ipu_no_gradient};

const ipu_op ipu_op_top_k = {.name = "top_k",
                             .min_inputs = 1,
                             .max_inputs = 1,
                             .attrs = "k axis smallest memory_proportion",
                             .count_outputs = ipu_two_outputs,
                             .shape = top_shape,
                             .expand_all = top_k,
                             .grad = top_grad};

const ipu_op ipu_op_reduce_median = {.name = "reduce_median",
                                     .min_inputs = 1,
                                     .max_inputs = 1,
                                     .attrs = "axes keepdims",
                                     .count_outputs = ipu_two_outputs,
                                     .shape = median_shape,
                                     .expand_all = median};
