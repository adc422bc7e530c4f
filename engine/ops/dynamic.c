/* Slices that start where a tensor says. As on the IPU, one that runs off the end goes on from the start. */
#include "engine/ops/backward.h"

#include <inttypes.h>

typedef struct cut {
    int axis;
    int64_t extent, size, entry; /* which element of the index has its start */
} cut;

/* Those that keep the least go first, so that the others have less to move. */
typedef struct cuts {
    int count;
    cut items[IPU_MAX_RANK];
    ipu_type slice;
} cuts;

static void insert_cut(cuts *c, cut added) {
    int at = c->count++;
    for (; at > 0 && (double)added.size / (double)added.extent <
                         (double)c->items[at - 1].size / (double)c->items[at - 1].extent;
         at--)
        c->items[at] = c->items[at - 1];
    c->items[at] = added;
}

static ipu_status *read_cuts(const ipu_node *n, cuts *out) {
    const ipu_type *type = &n->in[0]->type;
    const ipu_attr *axes = ipu_node_attr(n, "axes");
    *out = (cuts){.slice = *type};
    if (!axes || axes->count > (size_t)type->rank || (int64_t)axes->count != ipu_type_elems(&n->in[1]->type))
        return ipu_error(IPU_INVALID, "'axes' must list one axis of %s for each element of the index %s",
                         ipu_type_label(type).chars, ipu_type_label(&n->in[1]->type).chars);
    IPU_TRY(ipu_expect_number(n->in[1]));
    int64_t sizes[IPU_MAX_RANK];
    IPU_TRY(ipu_node_ints(n, "sizes", axes->count, 1, sizes));
    unsigned seen = 0;
    for (size_t i = 0; i < axes->count; i++) {
        int axis;
        IPU_TRY(ipu_axis_resolve(axes->ints[i], type->rank, &axis));
        if (seen >> axis & 1U)
            return ipu_error(IPU_INVALID, "'axes' lists axis %d twice", axis);
        if (sizes[i] < 1 || sizes[i] > type->dims[axis] || type->dims[axis] > INT32_MAX / 2)
            return ipu_error(IPU_INVALID, "cannot take %" PRId64 " indices along axis %d of %s", sizes[i],
                             axis, ipu_type_label(type).chars);
        seen |= 1U << axis;
        out->slice.dims[axis] = sizes[i];
        insert_cut(out, (cut){axis, type->dims[axis], sizes[i], (int64_t)i});
    }
    return NULL;
}

static ipu_status *slice_shape(const ipu_node *n, ipu_type *out_type) {
    cuts c;
    IPU_TRY(read_cuts(n, &c));
    *out_type = c.slice;
    return NULL;
}

static ipu_status *update_shape(const ipu_node *n, ipu_type *out_type) {
    cuts c;
    IPU_TRY(read_cuts(n, &c));
    *out_type = n->in[0]->type;
    IPU_TRY(ipu_expect_same_dtype(n->in[2], n->in[0]));
    ipu_type update = n->in[2]->type;
    bool fits = ipu_type_elems(&update) == ipu_type_elems(&c.slice);
    if (update.rank == c.slice.rank ? ipu_type_equal(&update, &c.slice) : fits)
        return NULL;
    return ipu_error(IPU_INVALID, "the update is %s, but the slice is %s", ipu_type_label(&update).chars,
                     ipu_type_label(&c.slice).chars);
}

/* A start that is out of range is passed on as it is, and fails the run. */
static ipu_value *rows_of(ipu_graph *g, const ipu_node *n, const cut *c) {
    ipu_value *index =
        ipu_regroup(g, n->in[1], 0, n->in[1]->type.rank, IPU_DIMS(ipu_type_elems(&n->in[1]->type)));
    ipu_value *start = ipu_slice(g, index, 0, c->entry, 1, 1);
    if (c->size == 1 && n->in[1]->type.dtype == IPU_UINT32)
        return start;
    start = ipu_cast(g, start, IPU_INT32);
    if (c->size == 1)
        return start;
    ipu_value *rows =
        ipu_with_scalar(g, IPU_FMOD, ipu_add(g, start, ipu_iota(g, c->size)), (double)c->extent);
    ipu_value *is_inside = ipu_with_scalar(g, IPU_LESS, ipu_unary(g, IPU_ABS, start), (double)c->extent);
    return ipu_where(g, is_inside, rows, start);
}

static ipu_value *dynamic_slice(ipu_graph *g, const ipu_node *n) {
    cuts c;
    ipu_value *x = ipu_succeeds(g, read_cuts(n, &c)) ? n->in[0] : NULL;
    for (int i = 0; i < c.count; i++)
        x = ipu_gather(g, x, rows_of(g, n, &c.items[i]), c.items[i].axis);
    return x;
}

static ipu_value *updated(ipu_graph *g, const ipu_node *n, const cuts *c, int i, ipu_value *x) {
    if (i == c->count)
        return ipu_reshape(g, n->in[2], c->slice.rank, c->slice.dims);
    int axis = c->items[i].axis;
    ipu_value *rows = rows_of(g, n, &c->items[i]);
    ipu_value *old = i + 1 < c->count ? ipu_gather(g, x, rows, axis) : NULL;
    return ipu_scatter(g, x, rows, updated(g, n, c, i + 1, old), axis, IPU_SCATTER_REPLACE);
}

static ipu_value *dynamic_update(ipu_graph *g, const ipu_node *n) {
    cuts c;
    return ipu_succeeds(g, read_cuts(n, &c)) ? updated(g, n, &c, 0, n->in[0]) : NULL;
}

static ipu_value *cut_like(ipu_graph *g, const ipu_op *op, const ipu_node *n, ipu_value *const *inputs) {
    const ipu_attr *sizes = ipu_node_attr(n, "sizes");
    const ipu_attr attrs[] = {*ipu_node_attr(n, "axes"), sizes ? *sizes : (ipu_attr){0}};
    return ipu_emit(g, op, (size_t)op->min_inputs, inputs, sizes ? 2 : 1, attrs);
}

/* `no_overlap` promises that the gradient of what was replaced does not matter, so it is not cleared. */
static void update_gradient(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    ipu_graph *g = b->graph;
    bool clears = b->is_wanted[0] && !ipu_node_int(n, "no_overlap", 0);
    ipu_value *starts = clears || b->is_wanted[2] ? ipu_recall(b, n->in[1]) : NULL;
    if (b->is_wanted[2])
        out_dx[2] = ipu_reshape_like(
            g, cut_like(g, &ipu_op_dynamic_slice, n, (ipu_value *[]){b->dy[0], starts}), n->in[2]);
    out_dx[0] =
        clears ? cut_like(g, n->op, n, (ipu_value *[]){b->dy[0], starts, ipu_filled(g, &n->in[2]->type, 0)})
               : b->dy[0];
}

const ipu_op ipu_op_dynamic_slice =
    IPU_COMPOSITE("dynamic_slice", 2, 2, "axes sizes", slice_shape, dynamic_slice);
const ipu_op ipu_op_dynamic_update = IPU_DIFFERENTIABLE("dynamic_update", 3, 3, "axes sizes no_overlap",
                                                        update_shape, dynamic_update, update_gradient);
