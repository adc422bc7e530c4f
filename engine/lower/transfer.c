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
        add_transfer(l, (ipu_transfer){.kind = IPU_TRANSFER_LINK,
                                       .route = ipu_route_copy(&l->program->arena, source, &dest)});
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

void ipu_lower_load(ipu_lowering *l, const ipu_node *node) {
    ipu_tensor tensor = ipu_tensor_for(l, node->out[0], l->ipu, NULL);
    add_host_transfer(l, node, &tensor, false);
    ipu_bind(l, node->out[0], tensor);
}

void ipu_lower_store(ipu_lowering *l, const ipu_node *node) {
    ipu_tensor tensor = ipu_tensor_of(l, node->in[node->input_count - 1], l->ipu);
    tensor = ipu_without_view(l, &tensor);
    add_host_transfer(l, node, &tensor, true);
}
