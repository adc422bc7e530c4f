/* Running copies: exchanges between tiles, and transfers over links, streams and to streaming memory. */
#include "sim/machine_state.h"
#include "sim/prefetch.h"

#include <inttypes.h>
#include <string.h>

typedef struct copy {
    ipu_machine *machine;
    const ipu_route *route;
    char *const *source_slots;
    char *const *dest_slots;
    bool is_push;
} copy;

static void copy_receivers(void *context, int seat, int64_t begin, int64_t end) {
    (void)seat;
    const copy *c = context;
    const bool fills_dest = c->route->receiver_count == c->route->dest->slot_count;
    /* A store is always finished, since it may be to a user's file. */
    for (int64_t r = begin; r < end && (c->is_push || !ipu_machine_is_stopping(c->machine)); r++) {
        if (fills_dest && r + 1 < end)
            ipu_prefetch(c->dest_slots[r + 1], c->route->dest->slot_bytes);
        char *dest = c->dest_slots[ipu_route_dest_slot(c->route, r)];
        if (c->is_push)
            ipu_route_push(c->route, r, c->source_slots, dest);
        else
            ipu_route_pull(c->route, r, c->source_slots, dest);
    }
}

static void copy_blocks(void *context, int seat, int64_t begin, int64_t end) {
    (void)seat;
    const copy *c = context;
    const int64_t block_bytes = c->route->block_bytes;
    for (int64_t slot = begin; slot < end; slot++) {
        if (slot + 2 < end) {
            ipu_prefetch(c->source_slots[slot + 2], block_bytes);
            ipu_prefetch(c->dest_slots[slot + 2], block_bytes);
        }
        memmove(c->dest_slots[slot], c->source_slots[slot], (size_t)block_bytes);
    }
}

static void run_route(const ipu_actor *actor, const ipu_route *route, char *const *source_slots,
                      bool is_push) {
    copy c = {actor->machine, route, source_slots,
              ipu_machine_slots(actor->machine, actor->replica, route->dest), is_push};
    ipu_pool_run(actor->machine->pool, actor->seat, route->block_bytes ? copy_blocks : copy_receivers, &c,
                 route->receiver_count, ipu_route_guess_ns(route));
}

void ipu_run_exchange(const ipu_actor *actor, const ipu_route *route) {
    run_route(actor, route, ipu_machine_slots(actor->machine, actor->replica, route->source), false);
}

void ipu_run_off_chip(const ipu_actor *actor, const ipu_route *route, char *data, bool is_store) {
    run_route(actor, route, &data, is_store);
}

static char *staged_item(const ipu_machine *machine, int replica, size_t stream) {
    return machine->bindings[stream].staging.bytes +
           (replica - machine->share.first) * machine->program->streams.items[stream].item_bytes;
}

ipu_status *ipu_run_callback(const ipu_machine *machine, int replica, size_t stream) {
    const ipu_binding *binding = &machine->bindings[stream];
    if (binding->callback(binding->context, replica - machine->share.first,
                          staged_item(machine, replica, stream)))
        return NULL;
    return ipu_error(IPU_CANCELLED, "the run was cancelled by the callback of stream '%s'",
                     machine->program->streams.items[stream].name);
}

static ipu_status *next_stream_item(const ipu_actor *actor, size_t index, char **out_item) {
    const ipu_machine *machine = actor->machine;
    const ipu_channel *stream = &machine->program->streams.items[index];
    const ipu_binding *binding = &machine->bindings[index];
    int64_t *cursor = &machine->replicas[actor->replica].stream_cursors[index];
    if (binding->callback) {
        ++*cursor;
        *out_item = staged_item(machine, actor->replica, index);
        return NULL;
    }
    if (!binding->data)
        return ipu_error(IPU_INVALID, "stream '%s' has no %s", stream->name,
                         stream->to_host ? "place to write to" : "data");
    int64_t item = ipu_machine_next_item(machine, actor->replica, index);
    if (binding->wraps)
        item %= binding->items;
    if (item >= binding->items)
        return ipu_error(IPU_INVALID,
                         "the program ran past the end of stream '%s', which holds %" PRId64 " items",
                         stream->name, binding->items);
    ++*cursor;
    *out_item = binding->data + item * stream->item_bytes;
    return NULL;
}

static ipu_status *blame(ipu_status *status, const ipu_transfer *transfer) {
    return ipu_annotate(status, "in %s, on IPU %d", transfer->name, transfer->route->dest->ipu);
}

static int64_t remote_index(const ipu_actor *actor, const ipu_transfer *transfer) {
    const char *index = ipu_machine_scalar(actor->machine, actor->replica, transfer->entry);
    return (int64_t)ipu_element_load(transfer->entry->dtype, index, 0);
}

ipu_status *ipu_check_remote_indices(const ipu_actor *actor, const ipu_step *step) {
    for (size_t i = 0; i < step->transfers.count; i++) {
        const ipu_transfer *transfer = &step->transfers.items[i];
        if (ipu_transfer_is_remote(transfer))
            IPU_TRY(blame(ipu_check_remote_index(actor->machine->program, transfer->channel,
                                                 remote_index(actor, transfer)),
                          transfer));
    }
    return NULL;
}

ipu_status *ipu_run_transfer(const ipu_actor *actor, const ipu_transfer *transfer) {
    if (transfer->kind == IPU_TRANSFER_LINK) {
        ipu_run_exchange(actor, transfer->route);
        return NULL;
    }
    char *off_chip = NULL;
    if (ipu_transfer_is_host(transfer))
        IPU_TRY(blame(next_stream_item(actor, transfer->channel, &off_chip), transfer));
    else
        off_chip = ipu_machine_remote_entry(actor->machine, actor->replica, transfer->channel,
                                            remote_index(actor, transfer));
    ipu_run_off_chip(actor, transfer->route, off_chip, ipu_transfer_is_store(transfer));
    return NULL;
}
