/* Writing in place, as front ends report it and in its pure forms. */
#include "engine/ir/edit.h"
#include "engine/ops/backward.h"
#include "engine/ops/formula.h"
#include "engine/ops/storage.h"

static ipu_status *check_fits(const ipu_node *node, const ipu_type *room) {
    return ipu_type_equal(room, &node->in[1]->type)
               ? NULL
               : ipu_error(IPU_INVALID, "cannot write %s in place to %s, which is %s",
                           ipu_type_label(&node->in[1]->type).chars, ipu_value_label(node->in[0]).chars,
                           ipu_type_label(room).chars);
}

static ipu_status *whole_shape(const ipu_node *node, ipu_type *out) {
    *out = node->in[0]->type;
    return check_fits(node, out);
}

static ipu_status *slice_shape(const ipu_node *node, ipu_type *out) {
    ipu_type room = *out = node->in[0]->type;
    int axis = ipu_node_axis(node, room.rank);
    room.dims[axis] = node->in[1]->type.dims[axis];
    return check_fits(node, &room);
}

static void whole_grad(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    (void)node;
    out_dx[1] = b->dy[0];
}

static void slice_grad(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    const ipu_type *part = &node->in[1]->type;
    int axis = ipu_node_axis(node, part->rank);
    int64_t start = ipu_node_int(node, "start", 0);
    if (b->is_wanted[0])
        out_dx[0] = ipu_update_slice(b->graph, b->dy[0], ipu_filled(b->graph, part, 0), axis, start, 1);
    if (b->is_wanted[1])
        out_dx[1] = ipu_slice(b->graph, b->dy[0], axis, start, part->dims[axis], 1);
}

#define BINARY .min_inputs = 2, .max_inputs = 2
const ipu_op ipu_op_write = {
    .name = "write", BINARY, .flags = IPU_OP_PAYLOAD | IPU_OP_UNFOLDED, .shape = whole_shape};
const ipu_op ipu_op_update = {.name = "update",
                              BINARY,
                              .flags = IPU_OP_PAYLOAD | IPU_OP_UNFOLDED,
                              .shape = whole_shape,
                              .grad = whole_grad};
const ipu_op ipu_op_update_slice = {.name = "update_slice",
                                    BINARY,
                                    .attrs = "axis start",
                                    .flags = IPU_OP_PAYLOAD | IPU_OP_OVERWRITES | IPU_OP_UNFOLDED,
                                    .shape = slice_shape,
                                    .grad = slice_grad};

ipu_value *ipu_update(ipu_graph *g, ipu_value *old, ipu_value *x) {
    ipu_value *result = ipu_emit(g, &ipu_op_update, IPU_INPUTS(old, x), IPU_NO_ATTRS);
    if (result)
        result->name = old->name;
    return result;
}

/* An exchange writes runs of elements, so the ones that a step skips are written back as they were. */
static ipu_value *with_gaps_filled(ipu_graph *g, ipu_value *old, ipu_value *x, int axis, int64_t start,
                                   int64_t step) {
    int64_t rows = x->type.dims[axis] - 1;
    ipu_value *span =
        ipu_regroup(g, ipu_slice(g, old, axis, start, rows * step, 1), axis, 1, IPU_DIMS(rows, step));
    ipu_value *heads = ipu_regroup(g, ipu_slice(g, x, axis, 0, rows, 1), axis, 1, IPU_DIMS(rows, 1));
    ipu_value *woven =
        ipu_concat(g, IPU_INPUTS(heads, ipu_slice(g, span, axis + 1, 1, step - 1, 1)), axis + 1);
    woven = ipu_regroup(g, woven, axis, 2, IPU_DIMS(rows * step));
    return ipu_concat(g, IPU_INPUTS(woven, ipu_slice(g, x, axis, rows, 1, 1)), axis);
}

ipu_value *ipu_update_slice(ipu_graph *g, ipu_value *old, ipu_value *x, int axis, int64_t start,
                            int64_t step) {
    if (!old || !x || ipu_type_elems(&x->type) == 0)
        return old;
    int64_t count = x->type.dims[axis];
    if (count > 1 && step < 0)
        return ipu_update_slice(g, old, ipu_flip(g, x, axis), axis, start + (count - 1) * step, -step);
    if (count > 1 && step > 1)
        x = with_gaps_filled(g, old, x, axis, start, step);
    if (!x || ipu_type_equal(&x->type, &old->type))
        return x;
    ipu_value *result = ipu_emit(g, &ipu_op_update_slice, IPU_INPUTS(old, x),
                                 IPU_ATTRS(IPU_INT("axis", axis), IPU_INT("start", start)));
    if (result)
        result->name = old->name;
    return result;
}

ipu_value *ipu_write(ipu_graph *graph, ipu_value *dest, ipu_value *source) {
    if (!ipu_graph_begin_edit(graph, "write"))
        return NULL;
    ipu_value *result = ipu_emit(graph, &ipu_op_write, IPU_INPUTS(dest, source), IPU_NO_ATTRS);
    if (result)
        result->storage = ipu_storage_of(dest);
    return result;
}

ipu_value *ipu_share_storage(ipu_value *value) {
    if (!value || !ipu_graph_begin_edit(value->graph, "sharing storage"))
        return NULL;
    const ipu_op *op = value->producer ? value->producer->op : NULL;
    if (op != &ipu_op_identity && op != &ipu_op_detach && op != &ipu_op_reshape && op != &ipu_op_transpose &&
        op != &ipu_op_slice && op != &ipu_op_concat && op != &ipu_op_broadcast)
        return ipu_module_fail(value->graph->module,
                               ipu_error(IPU_INVALID, "%s cannot be a view", ipu_value_label(value).chars));
    value->producer->shares_storage = true;
    return value;
}
