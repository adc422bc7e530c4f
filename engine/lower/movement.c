/* Views, which are free unless a reshape cuts across blocks, and the ops that only move data. */
#include "base/arithmetic.h"
#include "engine/lower/lowering.h"

static bool survives_reshape(const ipu_type *from, int axis, const ipu_type *to) {
    int64_t before = 1;
    for (int a = 0; a < axis; a++)
        before *= from->dims[a];
    int64_t seen = 1;
    for (int a = 0; a < to->rank; seen *= to->dims[a++])
        if (seen == before && to->dims[a] == from->dims[axis])
            return true;
    return false;
}

/* Moving the axes that change to the inside usually leaves them whole, and keeps the others' order. */
static ipu_layout changed_axes_innermost(const ipu_lowering *l, const ipu_tensor *source,
                                         const ipu_type *from, const ipu_type *to) {
    int old_order[IPU_MAX_AXES];
    int order[IPU_MAX_AXES];
    int count = 0;
    ipu_layout_order(&source->layout, old_order);
    for (int position = 0; position < from->rank; position++)
        if (survives_reshape(from, old_order[position], to))
            order[count++] = old_order[position];
    for (int a = 0; a < from->rank; a++)
        if (!survives_reshape(from, a, to))
            order[count++] = a;
    return ipu_even_layout(l, from->dtype, from->rank, from->dims, order);
}

static ipu_tensor through_flat_intervals(ipu_lowering *l, const ipu_tensor *source, const ipu_type *from,
                                         const ipu_type *to) {
    ipu_layout before = ipu_even_layout(l, from->dtype, from->rank, from->dims, NULL);
    ipu_layout after = ipu_even_layout(l, to->dtype, to->rank, to->dims, NULL);
    ipu_tensor flat =
        ipu_layout_equal(&source->layout, &before) ? *source : ipu_rearranged(l, source, &before);
    ipu_tensor result = ipu_tensor_on(l, source->buffer->ipu, to->dtype, &after);
    if (!result.buffer)
        return result;
    flat.layout = before;
    ipu_add_exchange(l, ipu_route_flat(&l->program->arena, &flat, &result));
    return result;
}

/* Row-major, but for an innermost axis that survives: moving that would transpose every tile's block. */
static void order_for_reshape(const ipu_layout *layout, const ipu_type *from, const ipu_type *to,
                              int *out_order) {
    const int last = from->rank - 1;
    ipu_layout_order(layout, out_order);
    const int kept = survives_reshape(from, out_order[last], to) ? out_order[last] : last;
    for (int position = 0; position < last; position++)
        out_order[position] = position + (position >= kept);
    out_order[last] = kept;
}

/* Blocks much like the source's, which lets each tile take its own from a few others. Those of the axes that
 * change are made whole rows, or else divide a row. False if that would leave them far larger. */
static bool find_similar_blocks(const ipu_layout *layout, const ipu_type *from, const ipu_type *to,
                                ipu_layout *out_layout) {
    int64_t blocks[IPU_MAX_RANK];
    int64_t elems = 1;
    for (int a = 0; a < from->rank; a++) {
        blocks[a] = layout->axes[a].block;
        elems *= survives_reshape(from, a, to) ? 1 : blocks[a];
    }
    for (int a = from->rank - 1; a >= 0; a--) {
        if (survives_reshape(from, a, to))
            continue;
        for (blocks[a] = ipu_min64(elems, from->dims[a]); from->dims[a] % blocks[a]; blocks[a]++)
            if (2 * blocks[a] > 3 * elems)
                return false;
        elems = ipu_ceil_div(elems, blocks[a]);
    }
    int order[IPU_MAX_AXES];
    order_for_reshape(layout, from, to, order);
    *out_layout = ipu_layout_blocked(from->rank, from->dims, blocks, order);
    return ipu_layout_slots(out_layout) <= ipu_layout_slots(layout);
}

static ipu_tensor reshaped(ipu_lowering *l, const ipu_tensor *source, const ipu_type *from,
                           const ipu_type *to) {
    ipu_tensor result = *source;
    if (ipu_layout_reshape(&source->layout, to->rank, to->dims, &result.layout))
        return result;
    /* On so few tiles messages are few anyway, and later sums are better off not depending on the source's
     * blocks. */
    const int64_t few_tiles = 16;
    ipu_layout friendly = changed_axes_innermost(l, source, from, to);
    ipu_layout similar;
    if (ipu_layout_slots(&friendly) > few_tiles && !source->layout.is_view &&
        find_similar_blocks(&source->layout, from, to, &similar) &&
        ipu_layout_reshape(&similar, to->rank, to->dims, &result.layout))
        friendly = similar;
    if (!ipu_layout_reshape(&friendly, to->rank, to->dims, &result.layout))
        return through_flat_intervals(l, source, from, to);
    result.buffer = ipu_rearranged(l, source, &friendly).buffer;
    return result;
}

ipu_tensor ipu_view_of(ipu_lowering *l, const ipu_node *node, const ipu_tensor *source) {
    const ipu_type *type = &node->out[0]->type;
    ipu_tensor view = *source;
    if (!source->buffer)
        return view;
    if (node->op == &ipu_op_reshape) {
        bool old_set = ipu_use_tile_set(l, ipu_buffer_is_on_io_tiles(source->buffer));
        view = reshaped(l, source, &node->in[0]->type, type);
        ipu_use_tile_set(l, old_set);
    } else if (node->op == &ipu_op_broadcast) {
        view.layout = ipu_layout_broadcast(&source->layout, type->rank, type->dims);
    } else if (node->op == &ipu_op_slice) {
        int axis = ipu_node_axis(node, type->rank);
        view.layout = ipu_layout_slice(&source->layout, axis, ipu_node_int(node, "start", 0),
                                       type->dims[axis], ipu_node_int(node, "step", 1));
    } else {
        int perm[IPU_MAX_RANK];
        for (int a = 0; a < type->rank; a++)
            perm[a] = (int)ipu_node_attr(node, "perm")->ints[a];
        view.layout = ipu_layout_transpose(&source->layout, perm);
    }
    return view;
}

void ipu_lower_view(ipu_lowering *l, const ipu_node *node) {
    ipu_tensor source = ipu_tensor_of(l, node->in[0], l->ipu);
    ipu_bind(l, node->out[0], ipu_view_of(l, node, &source));
}

/* Keeping the source's local order keeps the pieces that move long. */
static ipu_tensor result_ordered_like(ipu_lowering *l, const ipu_node *node, const ipu_tensor *source) {
    const ipu_type *type = &node->out[0]->type;
    if (!source->buffer)
        return *source;
    int order[IPU_MAX_AXES];
    ipu_layout_order(&source->layout, order);
    ipu_layout layout = ipu_even_layout(l, type->dtype, type->rank, type->dims, order);
    return ipu_tensor_on(l, l->ipu, type->dtype, &layout);
}

void ipu_lower_concat(ipu_lowering *l, const ipu_node *node) {
    ipu_move *moves = IPU_NEW(&l->scratch, ipu_move, node->input_count);
    if (!moves)
        return;
    size_t largest = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        moves[i].source = ipu_tensor_of(l, node->in[i], l->ipu);
        if (ipu_type_elems(&node->in[i]->type) > ipu_type_elems(&node->in[largest]->type))
            largest = i;
    }
    ipu_tensor result = result_ordered_like(l, node, &moves[largest].source);
    int axis = ipu_node_axis(node, node->out[0]->type.rank);
    int64_t start = 0;
    for (size_t i = 0; result.buffer && i < node->input_count; i++) {
        int64_t extent = node->in[i]->type.dims[axis];
        moves[i].dest = result;
        moves[i].dest.layout = ipu_layout_slice(&result.layout, axis, start, extent, 1);
        start += extent;
    }
    ipu_add_moves(l, node->input_count, moves);
    ipu_bind(l, node->out[0], result);
}

void ipu_lower_pad(ipu_lowering *l, const ipu_node *node) {
    ipu_tensor source = ipu_tensor_of(l, node->in[0], l->ipu);
    ipu_tensor result = result_ordered_like(l, node, &source);
    if (!result.buffer)
        return;
    ipu_window window = ipu_window_of(&result.layout);
    window.fills_gaps = true;
    window.fill = ipu_node_real(node, "value", 0);
    const ipu_attr *before = ipu_node_attr(node, "before");
    for (int a = 0; before && a < window.rank; a++)
        window.axes[a].origin = -before->ints[a];
    ipu_add_exchange(l, ipu_route_window(&l->program->arena, &source, &window, result.buffer));
    ipu_bind(l, node->out[0], result);
}
