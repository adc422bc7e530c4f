/* Resolving layouts and windows into routes. */
#include "sim/route.h"

#include "base/arithmetic.h"

#include <stdlib.h>

typedef IPU_VECTOR(ipu_run) run_list;

ipu_window ipu_window_of(const ipu_layout *dest) {
    ipu_window window = {.rank = dest->rank, .first_slot = dest->first_slot, .first_elem = dest->first_elem};
    for (int a = 0; a < dest->rank; a++) {
        const ipu_axis *axis = &dest->axes[a];
        int64_t first = axis->start / axis->block;
        int64_t last = (axis->start + axis->extent - 1) / axis->block;
        window.first_slot += first * axis->slot_stride;
        window.axes[a] = (ipu_window_axis){.parts = last - first + 1,
                                           .pitch = axis->block,
                                           .origin = first * axis->block - axis->start,
                                           .length = axis->block,
                                           .slot_stride = axis->slot_stride,
                                           .elem_stride = axis->elem_stride};
    }
    return window;
}

/* How many indices, from the one at `offset` in its block, stay in that block. */
static int64_t indices_left_in_block(const ipu_axis *source, int64_t offset) {
    if (source->step == 0)
        return source->extent;
    return source->step > 0 ? ipu_ceil_div(source->block - offset, source->step) : offset / -source->step + 1;
}

static bool resolve_axis(ipu_arena *arena, const ipu_axis *source, const ipu_window_axis *wanted,
                         int64_t elem_bytes, ipu_route_axis *axis) {
    int64_t first_block = source->start / source->block;
    int64_t last_block = (source->start + source->step * (source->extent - 1)) / source->block;
    int64_t lowest_block = ipu_min64(first_block, last_block);
    *axis = (ipu_route_axis){.parts = wanted->parts,
                             .slot_stride = wanted->slot_stride,
                             .source_stride_bytes = source->step * source->elem_stride * elem_bytes,
                             .dest_stride_bytes = wanted->elem_stride * elem_bytes,
                             .length = wanted->length,
                             .multicast = wanted->pitch == 0,
                             .sender_count = llabs(last_block - first_block) + 1,
                             .first_sender = lowest_block * source->slot_stride,
                             .sender_stride = source->slot_stride};
    int64_t distinct_parts = axis->multicast ? 1 : axis->parts;
    axis->first_run = IPU_NEW(arena, size_t, distinct_parts + 1);
    axis->sent = IPU_NEW(arena, ipu_traffic, axis->sender_count);
    if (!axis->first_run || !axis->sent)
        return false;
    run_list runs = {.capacity = (size_t)(distinct_parts + axis->sender_count)}; /* enough without halos */
    runs.items = IPU_NEW(arena, ipu_run, runs.capacity);
    if (!runs.items)
        return false;
    for (int64_t part = 0; part < distinct_parts; part++) {
        int64_t origin = wanted->origin + part * wanted->pitch;
        int64_t end = ipu_min64(origin + wanted->length, source->extent);
        for (int64_t index = ipu_max64(origin, 0); index < end;) {
            int64_t position = source->start + source->step * index;
            int64_t block = position / source->block;
            int64_t offset = position % source->block;
            ipu_run run = {.source_slot = block * source->slot_stride,
                           .source_offset_bytes = offset * source->elem_stride * elem_bytes,
                           .dest_offset_bytes = (index - origin) * axis->dest_stride_bytes,
                           .count = ipu_min64(indices_left_in_block(source, offset), end - index)};
            if (!IPU_PUSH(arena, runs, run))
                return false;
            ipu_traffic *sent = &axis->sent[block - lowest_block];
            /* A broadcast element goes out once, and its receivers repeat it. */
            *sent = source->step ? (ipu_traffic){sent->bytes + run.count, sent->messages + 1}
                                 : (ipu_traffic){1, 1};
            index += run.count;
        }
        axis->first_run[part + 1] = runs.count;
    }
    axis->runs = runs.items;
    return true;
}

static int by_slot_stride(const void *a, const void *b) {
    int64_t difference = ((const ipu_route_axis *)a)->slot_stride - ((const ipu_route_axis *)b)->slot_stride;
    return (difference > 0) - (difference < 0);
}

/* Axes that carry one index go first, so that the copying loops get the others. */
static int by_nesting(const void *a, const void *b) {
    const ipu_route_axis *x = a;
    const ipu_route_axis *y = b;
    if ((x->length == 1) != (y->length == 1))
        return x->length == 1 ? -1 : 1;
    return (x->dest_stride_bytes < y->dest_stride_bytes) - (x->dest_stride_bytes > y->dest_stride_bytes);
}

static void number_receivers(ipu_route *route) {
    qsort(route->axes, (size_t)route->rank, sizeof *route->axes, by_slot_stride);
    route->receiver_count = route->key_count = 1;
    for (int a = 0; a < route->rank; a++) {
        ipu_route_axis *axis = &route->axes[a];
        axis->receiver_stride = route->receiver_count;
        route->receiver_count *= axis->parts;
        axis->key_stride = axis->multicast ? 0 : route->key_count;
        route->key_count *= axis->multicast ? 1 : axis->parts;
    }
    qsort(route->axes, (size_t)route->rank, sizeof *route->axes, by_nesting);
}

static ipu_route *new_route(ipu_arena *arena, const ipu_tensor *source, ipu_buffer *dest, int max_rank) {
    ipu_route *route = IPU_NEW(arena, ipu_route, 1);
    ipu_route_axis *axes = IPU_NEW(arena, ipu_route_axis, max_rank);
    if (!route || !axes)
        return NULL;
    int64_t elem_bytes = (int64_t)ipu_dtype_bytes(source->dtype);
    *route = (ipu_route){.source = source->buffer,
                         .dest = dest,
                         .elem_bytes = elem_bytes,
                         .source_slot = source->layout.first_slot,
                         .source_offset_bytes = source->layout.first_elem * elem_bytes,
                         .axes = axes};
    return route;
}

ipu_route *ipu_route_window(ipu_arena *arena, const ipu_tensor *source, const ipu_window *window,
                            ipu_buffer *dest) {
    static const ipu_axis no_axis = {.extent = 1, .block = 1};
    ipu_route *route = new_route(arena, source, dest, window->rank);
    if (!route)
        return NULL;
    route->dest_slot = window->first_slot;
    route->dest_offset_bytes = window->first_elem * route->elem_bytes;
    route->fills_gaps = window->fills_gaps;
    for (int64_t i = 0; i < IPU_WORD_BYTES / route->elem_bytes; i++)
        ipu_element_store(source->dtype, &route->fill_word, i, window->fill);
    for (int a = 0; a < window->rank; a++) {
        bool is_source_axis = a < source->layout.rank;
        ipu_window_axis wanted = window->axes[a];
        if (!is_source_axis)
            wanted = (ipu_window_axis){.parts = wanted.parts, .length = 1, .slot_stride = wanted.slot_stride};
        ipu_route_axis *axis = &route->axes[route->rank];
        if (!resolve_axis(arena, is_source_axis ? &source->layout.axes[a] : &no_axis, &wanted,
                          route->elem_bytes, axis))
            return NULL;
        if (axis->parts == 1 && axis->length == 1 && axis->first_run[1] == 1) {
            route->source_slot += axis->runs->source_slot;
            route->source_offset_bytes += axis->runs->source_offset_bytes;
        } else {
            route->rank++;
        }
    }
    number_receivers(route);
    return route;
}

/* It starts where its buffer does, and its slots are dense. */
static bool is_plain(const ipu_tensor *tensor) {
    const ipu_layout *layout = &tensor->layout;
    int64_t last_slot = 0, last_elem = 0;
    for (int a = 0; a < layout->rank; a++) {
        const ipu_axis *axis = &layout->axes[a];
        last_slot += (ipu_axis_parts(axis) - 1) * axis->slot_stride;
        last_elem += (axis->block - 1) * axis->elem_stride;
    }
    return tensor->buffer && !layout->first_slot && !layout->first_elem &&
           last_slot + 1 == ipu_layout_slots(layout) && last_elem + 1 == ipu_layout_slot_elems(layout);
}

ipu_route *ipu_route_copy(ipu_arena *arena, const ipu_tensor *source, const ipu_tensor *dest) {
    ipu_window window = ipu_window_of(&dest->layout);
    ipu_route *route = ipu_route_window(arena, source, &window, dest->buffer);
    if (route && ipu_layout_equal(&source->layout, &dest->layout) && is_plain(source) && is_plain(dest))
        route->block_bytes = ipu_layout_slot_elems(&dest->layout) * route->elem_bytes;
    return route;
}

ipu_route *ipu_route_host(ipu_arena *arena, const ipu_tensor *tensor) {
    int64_t dims[IPU_MAX_AXES];
    ipu_layout_dims(&tensor->layout, dims);
    ipu_tensor host = {NULL, tensor->dtype, ipu_layout_blocked(tensor->layout.rank, dims, NULL, NULL)};
    return ipu_route_copy(arena, &host, tensor);
}

static int64_t elems_in_slot(const ipu_layout *layout, int64_t slot) {
    int64_t elems = 1;
    for (int a = 0; a < layout->rank; a++) {
        const ipu_axis *axis = &layout->axes[a];
        int64_t part = slot / axis->slot_stride % ipu_axis_parts(axis);
        elems *= ipu_min64(axis->block, axis->extent - part * axis->block);
    }
    return elems;
}

ipu_route *ipu_route_flat(ipu_arena *arena, const ipu_tensor *source, const ipu_tensor *dest) {
    int64_t senders = ipu_layout_slots(&source->layout);
    int64_t receivers = ipu_layout_slots(&dest->layout);
    ipu_route *route = new_route(arena, source, dest->buffer, 1);
    size_t *first_run = IPU_NEW(arena, size_t, receivers + 1);
    ipu_run *runs = IPU_NEW(arena, ipu_run, senders + receivers);
    ipu_traffic *sent = IPU_NEW(arena, ipu_traffic, senders);
    if (!route || !first_run || !runs || !sent)
        return NULL;
    size_t run_count = 0;
    int64_t sender = 0;
    for (int64_t receiver = 0; receiver < receivers; receiver++) {
        int64_t wanted = elems_in_slot(&dest->layout, receiver);
        for (int64_t received = 0; received < wanted;) {
            int64_t unsent = elems_in_slot(&source->layout, sender) - sent[sender].bytes;
            int64_t count = ipu_min64(unsent, wanted - received);
            runs[run_count++] = (ipu_run){sender, sent[sender].bytes * route->elem_bytes,
                                          received * route->elem_bytes, count};
            sent[sender].bytes += count;
            sent[sender].messages++;
            received += count;
            sender += count == unsent;
        }
        first_run[receiver + 1] = run_count;
    }
    route->axes[route->rank++] = (ipu_route_axis){.parts = receivers,
                                                  .slot_stride = 1,
                                                  .source_stride_bytes = route->elem_bytes,
                                                  .dest_stride_bytes = route->elem_bytes,
                                                  .length = ipu_layout_slot_elems(&dest->layout),
                                                  .first_run = first_run,
                                                  .runs = runs,
                                                  .sent = sent,
                                                  .sender_count = senders,
                                                  .sender_stride = 1};
    number_receivers(route);
    return route;
}
