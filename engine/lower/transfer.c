/* Copies that leave the chip: over links, to and from the host, and to and from streaming memory. */
#include "engine/lower/lowering.h"
#include "engine/lower/sources.h"

static void add_transfer(ipu_lowering *l, ipu_transfer transfer) {
    transfer.name = l->name;
    transfer.op = ipu_current_source(l).op;
    ipu_step *step =
        ipu_lowering_failed(l) ? NULL : ipu_program_add_transfer(l->program, l->sequence, transfer);
    if (step)
        step->owner = l->owner;
}

ipu_tensor ipu_sent_to(ipu_lowering *l, const ipu_tensor *source, ipu_tensor dest) {
    if (source->buffer && dest.buffer)
        add_transfer(l, (ipu_transfer){.kind = IPU_TRANSFER_LINK, .route = ipu_copy_route(l, source, &dest)});
    return dest;
}

void ipu_lower_copy(ipu_lowering *l, const ipu_node *node) {
    const ipu_value *result = node->out[0];
    ipu_tensor source = ipu_tensor_of(l, node->in[0], node->in[0]->ipu);
    if (!source.buffer || source.buffer->ipu == result->ipu)
        ipu_bind(l, result, source);
    else
        ipu_bind(l, result, ipu_sent_to(l, &source, ipu_tensor_for(l, result, result->ipu, &source)));
}

static void add_host_transfer(ipu_lowering *l, const ipu_node *node, const ipu_tensor *tensor,
                              bool is_store) {
    if (!tensor->buffer)
        return;
    ipu_transfer transfer = {.route = ipu_route_host(&l->program->arena, tensor)};
    if (node->payload.stream) {
        transfer.kind = is_store ? IPU_TRANSFER_HOST_STORE : IPU_TRANSFER_HOST_LOAD;
        transfer.channel = node->payload.stream->index;
    } else {
        ipu_tensor entry = ipu_tensor_of(l, node->in[0], l->ipu);
        transfer.kind = is_store ? IPU_TRANSFER_REMOTE_STORE : IPU_TRANSFER_REMOTE_LOAD;
        transfer.channel = node->payload.remote_buffer->index;
        transfer.entry = ipu_arena_copy(&l->program->arena, &entry, 1, sizeof entry);
    }
    add_transfer(l, transfer);
}

/* Optimizer state comes to the tiles of its weight, so that the update need not exchange it. */
static ipu_tensor tensor_to_load(ipu_lowering *l, const ipu_node *node) {
    const ipu_value *value = node->out[0];
    const ipu_lowered_value *lowered = &l->values[value->id];
    const ipu_tensor *weight = lowered->updated ? l->values[lowered->updated->id].tensor : NULL;
    if (node->payload.stream || value->storage || value->on_io_tiles || lowered->lender ||
        !lowered->preferred || !weight || !weight->buffer || weight->buffer->ipu != l->ipu ||
        ipu_buffer_is_on_io_tiles(weight->buffer) || !ipu_layout_equal(&weight->layout, lowered->preferred))
        return ipu_tensor_for(l, value, l->ipu, NULL);
    return ipu_tensor_at(l, l->ipu, weight->buffer->first_tile, value->type.dtype, &weight->layout);
}

void ipu_lower_load(ipu_lowering *l, const ipu_node *node) {
    ipu_tensor tensor = tensor_to_load(l, node);
    add_host_transfer(l, node, &tensor, false);
    ipu_bind(l, node->out[0], tensor);
}

void ipu_lower_store(ipu_lowering *l, const ipu_node *node) {
    ipu_tensor tensor = ipu_tensor_of(l, node->in[node->input_count - 1], l->ipu);
    tensor = ipu_without_view(l, &tensor);
    add_host_transfer(l, node, &tensor, true);
}
