/* Running copies: exchanges between tiles, and transfers over links, streams and to streaming memory. */
#include "sim/machine_state.h"

#include <inttypes.h>

typedef struct copy {
    const ipu_route *route;
    char *const *source_slots;
    char *const *dest_slots;
    bool is_push;
} copy;

static void copy_receivers(void *context, int seat, int64_t begin, int64_t end) {
    (void)seat;
    const copy *c = context;
    for (int64_t r = begin; r < end; r++) {
        char *dest = c->dest_slots[ipu_route_dest_slot(c->route, r)];
        if (c->is_push)
            ipu_route_push(c->route, r, c->source_slots, dest);
        else
            ipu_route_pull(c->route, r, c->source_slots, dest);
    }
}

static void run_route(const ipu_actor *actor, const ipu_route *route, char *const *source_slots,
                      bool is_push) {
    copy c = {route, source_slots, ipu_machine_slots(actor->machine, actor->replica, route->dest), is_push};
    ipu_pool_run(actor->machine->pool, actor->seat, copy_receivers, &c, route->receiver_count,
                 ipu_route_guess_ns(route));
}

void ipu_run_exchange(const ipu_actor *actor, const ipu_route *route) {
    run_route(actor, route, ipu_machine_slots(actor->machine, actor->replica, route->source), false);
}

static ipu_status *next_stream_item(const ipu_actor *actor, size_t index, char **out_item) {
    const ipu_machine *machine = actor->machine;
    const ipu_channel *stream = &machine->program->streams.items[index];
    const ipu_binding *binding = &machine->bindings[index];
    int64_t *cursor = &machine->replicas[actor->replica].stream_cursors[index];
    if (!binding->data)
        return ipu_error(IPU_INVALID, "stream '%s' has no %s", stream->name,
                         stream->to_host ? "place to write to" : "data");
    bool is_reused = !stream->to_host && binding->items == 1;
    int64_t item = is_reused ? 0 : *cursor * machine->program->replicas + actor->replica;
    if (item >= binding->items)
        return ipu_error(IPU_INVALID,
                         "the program ran past the end of stream '%s', which holds %" PRId64 " items",
                         stream->name, binding->items);
    ++*cursor;
    *out_item = binding->data + item * stream->item_bytes;
    return NULL;
}

static ipu_status *remote_entry(const ipu_actor *actor, const ipu_transfer *transfer, char **out_entry) {
    ipu_machine *machine = actor->machine;
    const ipu_channel *buffer = &machine->program->remote_buffers.items[transfer->channel];
    const char *index = ipu_machine_scalar(machine, actor->replica, transfer->entry);
    int64_t entry = (int64_t)ipu_element_load(transfer->entry->dtype, index, 0);
    if (entry < 0 || entry >= buffer->items)
        return ipu_error(IPU_INVALID,
                         "index %" PRId64 " is out of range for remote buffer '%s', which has %" PRId64
                         " entries",
                         entry, buffer->name, buffer->items);
    *out_entry =
        ipu_machine_remote_memory(machine, actor->replica, transfer->channel) + entry * buffer->item_bytes;
    return NULL;
}

static ipu_status *run_transfer(const ipu_actor *actor, const ipu_transfer *transfer) {
    if (transfer->kind == IPU_TRANSFER_LINK) {
        ipu_run_exchange(actor, transfer->route);
        return NULL;
    }
    char *off_chip = NULL;
    IPU_TRY(ipu_transfer_is_host(transfer) ? next_stream_item(actor, transfer->channel, &off_chip)
                                           : remote_entry(actor, transfer, &off_chip));
    run_route(actor, transfer->route, &off_chip, ipu_transfer_is_store(transfer));
    return NULL;
}

ipu_status *ipu_run_transfers(const ipu_actor *actor, const ipu_step *step) {
    for (size_t i = 0; i < step->transfers.count; i++) {
        const ipu_transfer *transfer = &step->transfers.items[i];
        ipu_status *status = run_transfer(actor, transfer);
        if (status)
            return ipu_annotate(status, "in %s, on IPU %d", transfer->name, transfer->route->dest->ipu);
    }
    return NULL;
}
