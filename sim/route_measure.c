/* What a route touches and carries, from its axes' lists alone. */
#include "sim/route.h"

#include "base/arithmetic.h"

#include <stdlib.h>

typedef struct range {
    int64_t low, high;
} range;

static const range empty_range = {INT64_MAX, INT64_MIN};

static void widen(range *r, int64_t first, int64_t count, int64_t stride) {
    int64_t last = first + (count - 1) * stride;
    r->low = ipu_min64(r->low, ipu_min64(first, last));
    r->high = ipu_max64(r->high, ipu_max64(first, last));
}

static range sum(range a, range b) {
    return (range){a.low + b.low, a.high + b.high};
}

static bool is_below(range r, int64_t limit) {
    return r.low >= 0 && r.high < limit;
}

ipu_status *ipu_route_check_bounds(const ipu_route *route, int64_t host_bytes) {
    range source_slots = {route->source_slot, route->source_slot};
    range dest_slots = {route->dest_slot, route->dest_slot};
    range source_bytes = {route->source_offset_bytes, route->source_offset_bytes + route->elem_bytes - 1};
    range dest_bytes = {route->dest_offset_bytes, route->dest_offset_bytes + route->elem_bytes - 1};
    for (int a = 0; a < route->rank; a++) {
        const ipu_route_axis *axis = &route->axes[a];
        range slots = empty_range;
        range read = empty_range;
        range written = empty_range;
        const ipu_run *end;
        ipu_route_runs(axis, axis->parts - 1, &end);
        if (end == axis->runs)
            return NULL; /* it carries nothing */
        for (const ipu_run *run = axis->runs; run < end; run++) {
            widen(&slots, run->source_slot, 1, 0);
            widen(&read, run->source_offset_bytes, run->count, axis->source_stride_bytes);
            widen(&written, run->dest_offset_bytes, run->count, axis->dest_stride_bytes);
        }
        source_slots = sum(source_slots, slots);
        source_bytes = sum(source_bytes, read);
        dest_bytes = sum(dest_bytes, written);
        dest_slots.high += (axis->parts - 1) * axis->slot_stride;
    }
    const ipu_buffer *source = route->source;
    if (!is_below(source_slots, source ? source->slot_count : 1) ||
        !is_below(source_bytes, source ? source->slot_bytes : host_bytes))
        return ipu_error(IPU_INTERNAL, "a transfer to '%s' reaches outside its source, '%s'",
                         route->dest->name, source ? source->name : "the host");
    if (!is_below(dest_slots, route->dest->slot_count) || !is_below(dest_bytes, route->dest->slot_bytes))
        return ipu_error(IPU_INTERNAL, "a transfer reaches outside its destination, '%s'", route->dest->name);
    return NULL;
}

static bool is_paired(const ipu_route *route) {
    for (const ipu_route_axis *axis = route->axes; axis < route->axes + route->rank; axis++)
        if (axis->multicast && axis->parts > 1 && axis->slot_stride == 1)
            return route->source && route->source->ipu == route->dest->ipu;
    return false;
}

int64_t ipu_route_transposed_bytes(const ipu_route *route) {
    const ipu_route_axis *end = route->axes + route->rank;
    bool moves_innermost = false;
    for (const ipu_route_axis *axis = route->axes; axis + 1 < end; axis++)
        moves_innermost |= axis->length > 1 && llabs(axis->source_stride_bytes) == route->elem_bytes;
    if (!route->source || !moves_innermost || llabs(end[-1].source_stride_bytes) <= route->elem_bytes)
        return 0;
    int64_t bytes = route->elem_bytes;
    for (const ipu_route_axis *axis = route->axes; axis < end; axis++) {
        int64_t most = 0;
        for (int64_t i = 0; i < axis->sender_count; i++)
            most = ipu_max64(most, axis->sent[i].bytes);
        bytes = ipu_min64(bytes * most, route->source->slot_bytes);
    }
    return bytes;
}

typedef struct tally {
    const ipu_route *route;
    bool is_sent, is_paired;
    const ipu_buffer *buffer;
    ipu_traffic *per_tile;
} tally;

static ipu_traffic received_by_part(const ipu_route_axis *axis, int64_t part) {
    ipu_traffic traffic = {0, 0};
    const ipu_run *end;
    for (const ipu_run *run = ipu_route_runs(axis, part, &end); run < end; run++)
        traffic = (ipu_traffic){traffic.bytes + run->count, traffic.messages + 1};
    return traffic;
}

/* A tile's traffic is the product of one factor from each axis. */
static void add_products(const tally *t, int a, int64_t slot, ipu_traffic product) {
    if (a == t->route->rank) {
        ipu_traffic *total = &t->per_tile[ipu_buffer_tile(t->buffer, slot)];
        total->bytes += t->is_paired ? (product.bytes + 1) / 2 : product.bytes;
        total->messages += product.messages;
        return;
    }
    const ipu_route_axis *axis = &t->route->axes[a];
    int64_t count = t->is_sent ? axis->sender_count : axis->parts;
    for (int64_t i = 0; i < count; i++) {
        ipu_traffic factor = t->is_sent ? axis->sent[i] : received_by_part(axis, i);
        int64_t offset = t->is_sent ? axis->first_sender + i * axis->sender_stride : i * axis->slot_stride;
        if (factor.bytes)
            add_products(t, a + 1, slot + offset,
                         (ipu_traffic){product.bytes * factor.bytes, product.messages * factor.messages});
    }
}

void ipu_route_tally_sent(const ipu_route *route, ipu_traffic *per_tile) {
    if (route->source)
        add_products(&(tally){route, true, is_paired(route), route->source, per_tile}, 0, route->source_slot,
                     (ipu_traffic){route->elem_bytes, 1});
}

void ipu_route_tally_received(const ipu_route *route, ipu_traffic *per_tile) {
    add_products(&(tally){route, false, is_paired(route), route->dest, per_tile}, 0, route->dest_slot,
                 (ipu_traffic){route->elem_bytes, 1});
}
