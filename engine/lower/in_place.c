/* Values that take over the tensor of another. The last pass has made sure that nothing still needs it. */
#include "engine/lower/lowering.h"

/* A primitive may leave its result as a view of a larger buffer, which no step can write. */
ipu_tensor ipu_writable_tensor_of(ipu_lowering *l, const ipu_value *value) {
    ipu_tensor tensor = ipu_tensor_of(l, value, value->ipu);
    return ipu_without_view(l, &tensor);
}

const ipu_tensor *ipu_destination_of(ipu_lowering *l, const ipu_value *value) {
    if (!value->is_made_in_place)
        return NULL;
    ipu_tensor tensor = ipu_writable_tensor_of(l, value->storage);
    return tensor.buffer ? ipu_arena_copy(&l->scratch, &tensor, 1, sizeof tensor) : NULL;
}

/* A routine's parameter is its own from its start, so a value that is meant for one takes no donor's. */
const ipu_tensor *ipu_spare_tensor_for(ipu_lowering *l, const ipu_value *value, const ipu_layout *layout) {
    const ipu_tensor *spare = ipu_loan_for(l, value);
    if (value->donor && !l->values[value->id].lender) {
        spare = l->values[value->donor->id].tensor;
        if (!spare || !spare->buffer || spare->buffer->frame != l->frame ||
            ipu_buffer_is_on_io_tiles(spare->buffer) != l->on_io_tiles)
            return NULL;
    }
    return spare && ipu_layout_equal(&spare->layout, layout) ? spare : NULL;
}

void ipu_lower_update(ipu_lowering *l, const ipu_node *node) {
    ipu_tensor whole = ipu_writable_tensor_of(l, node->in[0]);
    ipu_move move = {ipu_tensor_of(l, node->in[1], l->ipu), whole};
    if (whole.buffer && node->op == &ipu_op_update_slice) {
        int axis = ipu_node_axis(node, whole.layout.rank);
        move.dest.layout = ipu_layout_slice(&whole.layout, axis, ipu_node_int(node, "start", 0),
                                            node->in[1]->type.dims[axis], 1);
    }
    ipu_add_moves(l, 1, &move);
    ipu_bind(l, node->out[0], whole);
}

static void bind_copy(ipu_lowering *l, const ipu_value *value, ipu_tensor source) {
    ipu_move move = {source, ipu_tensor_for(l, value, l->ipu, &source)};
    ipu_add_moves(l, 1, &move);
    ipu_bind(l, value, move.dest);
}

void ipu_lower_duplicate(ipu_lowering *l, const ipu_node *node) {
    bind_copy(l, node->out[0], ipu_tensor_of(l, node->in[0], l->ipu));
}

static bool is_in_an_input(const ipu_lowering *l, const ipu_node *node, const ipu_buffer *buffer) {
    for (size_t i = 0; i < node->input_count; i++) {
        const ipu_tensor *input = l->values[node->in[i]->id].tensor;
        if (input && input->buffer == buffer)
            return true;
    }
    return buffer->always_live;
}

void ipu_separate_results(ipu_lowering *l, const ipu_node *node) {
    for (size_t i = 0; node->input_count && !node->payload.graphs[0] && i < node->output_count; i++) {
        const ipu_value *result = node->out[i];
        const ipu_tensor *tensor = l->values[result->id].tensor;
        if (!result->storage && !result->donor && tensor && tensor->buffer &&
            is_in_an_input(l, node, tensor->buffer))
            bind_copy(l, result, *tensor);
    }
}
