/* Moving a route's bytes. This is the simulator's hottest code outside the kernels. */
#include "sim/route.h"

#include <string.h>

/* One receiver's share of a route: a box for each combination of its axes' runs. */
typedef struct delivery {
    char *const *source_slots;
    int64_t elem_bytes;
    bool is_push;
    int rank;
    struct delivery_axis {
        const ipu_run *first, *end;
        int64_t to_stride_bytes, from_stride_bytes;
        int64_t count; /* of the box being copied */
    } axes[IPU_MAX_AXES];
} delivery;

int64_t ipu_route_dest_slot(const ipu_route *route, int64_t receiver) {
    if (route->receiver_count == route->dest->slot_count)
        return receiver;
    int64_t slot = route->dest_slot;
    for (int a = 0; a < route->rank; a++)
        slot += ipu_route_part(&route->axes[a], receiver) * route->axes[a].slot_stride;
    return slot;
}

int64_t ipu_route_key(const ipu_route *route, int64_t receiver) {
    if (route->key_count == route->receiver_count)
        return receiver;
    int64_t key = 0;
    for (int a = 0; a < route->rank; a++)
        if (!route->axes[a].multicast)
            key += ipu_route_part(&route->axes[a], receiver) * route->axes[a].key_stride;
    return key;
}

/* Inlined with a constant size, each row is a few moves. */
static inline __attribute__((always_inline)) void
copy_sized_rows(char *to, const char *from, const struct delivery_axis *axis, size_t row_bytes) {
    const int64_t count = axis->count;
    const int64_t to_stride = axis->to_stride_bytes;
    const int64_t from_stride = axis->from_stride_bytes;
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride, from + i * from_stride, row_bytes);
}

static void copy_rows(char *to, const char *from, const struct delivery_axis *axis, int64_t row_bytes) {
    switch (row_bytes) {
    case 1:
        copy_sized_rows(to, from, axis, 1);
        break;
    case 2:
        copy_sized_rows(to, from, axis, 2);
        break;
    case 4:
        copy_sized_rows(to, from, axis, 4);
        break;
    case 16:
        copy_sized_rows(to, from, axis, 16);
        break;
    case 32:
        copy_sized_rows(to, from, axis, 32);
        break;
    case 64:
        copy_sized_rows(to, from, axis, 64);
        break;
    default:
        copy_sized_rows(to, from, axis, (size_t)row_bytes);
    }
}

static void copy_planes(char *to, const char *from, const struct delivery_axis *axis,
                        const struct delivery_axis *rows, int64_t row_bytes) {
    while (axis < rows && axis->count == 1)
        axis++;
    if (axis == rows) {
        copy_rows(to, from, rows, row_bytes);
        return;
    }
    for (int64_t i = 0; i < axis->count; i++)
        copy_planes(to + i * axis->to_stride_bytes, from + i * axis->from_stride_bytes, axis + 1, rows,
                    row_bytes);
}

static inline void copy_box(const delivery *d, char *source, char *dest) {
    char *to = d->is_push ? source : dest;
    const char *from = d->is_push ? dest : source;
    int64_t row_bytes = d->elem_bytes;
    for (int a = d->rank - 1; a >= 0; a--) {
        const struct delivery_axis *axis = &d->axes[a];
        if (axis->count > 1 && (axis->to_stride_bytes != row_bytes || axis->from_stride_bytes != row_bytes)) {
            copy_planes(to, from, d->axes, axis, row_bytes);
            return;
        }
        row_bytes *= axis->count;
    }
    memcpy(to, from, (size_t)row_bytes);
}

/* Axes with a single run have had their offsets added already, and have first == end. */
static void copy_boxes(delivery *d, int a, int64_t slot, int64_t source_offset_bytes, char *dest) {
    int next = a + 1;
    while (next < d->rank && d->axes[next].first == d->axes[next].end)
        next++;
    struct delivery_axis *axis = &d->axes[a];
    for (const ipu_run *run = axis->first; run < axis->end; run++) {
        int64_t offset_bytes = source_offset_bytes + run->source_offset_bytes;
        axis->count = run->count;
        if (next < d->rank)
            copy_boxes(d, next, slot + run->source_slot, offset_bytes, dest + run->dest_offset_bytes);
        else
            copy_box(d, d->source_slots[slot + run->source_slot] + offset_bytes,
                     dest + run->dest_offset_bytes);
    }
}

static bool has_gap(const ipu_route_axis *axis, const ipu_run *first, const ipu_run *end) {
    return first == end || first->dest_offset_bytes > 0 ||
           end[-1].dest_offset_bytes < (axis->length - end[-1].count) * axis->dest_stride_bytes;
}

static void fill(const ipu_route *route, char *slot) {
    const int64_t size_bytes = route->dest->slot_bytes;
    const uint64_t word = route->fill_word;
    if (word == 0)
        memset(slot, 0, (size_t)size_bytes);
    else
        for (int64_t offset = 0; offset < size_bytes; offset += IPU_WORD_BYTES)
            memcpy(slot + offset, &word, sizeof word);
}

static void deliver(const ipu_route *route, int64_t receiver, char *const *source_slots, char *dest_slot,
                    bool is_push) {
    delivery d; /* not zeroed: that would cost as much as a small copy */
    d.source_slots = source_slots;
    d.elem_bytes = route->elem_bytes;
    d.is_push = is_push;
    d.rank = 0;
    int64_t slot = route->source_slot;
    int64_t source_offset_bytes = route->source_offset_bytes;
    char *dest = dest_slot + route->dest_offset_bytes;
    int first_with_runs = -1;
    bool needs_fill = false;
    bool is_empty = false;
    for (int a = 0; a < route->rank; a++) {
        const ipu_route_axis *axis = &route->axes[a];
        const ipu_run *end;
        const ipu_run *first =
            ipu_route_runs(axis, axis->multicast ? 0 : ipu_route_part(axis, receiver), &end);
        needs_fill |= route->fills_gaps && has_gap(axis, first, end);
        is_empty |= first == end;
        int64_t count = 0;
        if (end - first == 1) {
            slot += first->source_slot;
            source_offset_bytes += first->source_offset_bytes;
            dest += first->dest_offset_bytes;
            count = first->count;
            first = end;
        } else if (first_with_runs < 0) {
            first_with_runs = d.rank;
        }
        if (count != 1)
            d.axes[d.rank++] = (struct delivery_axis){
                first, end, is_push ? axis->source_stride_bytes : axis->dest_stride_bytes,
                is_push ? axis->dest_stride_bytes : axis->source_stride_bytes, count};
    }
    if (needs_fill && !is_push)
        fill(route, dest_slot);
    if (is_empty)
        return;
    if (first_with_runs < 0)
        copy_box(&d, source_slots[slot] + source_offset_bytes, dest);
    else
        copy_boxes(&d, first_with_runs, slot, source_offset_bytes, dest);
}

void ipu_route_pull(const ipu_route *route, int64_t receiver, char *const *source_slots, char *dest_slot) {
    deliver(route, receiver, source_slots, dest_slot, false);
}

void ipu_route_push(const ipu_route *route, int64_t receiver, char *const *source_slots, char *dest_slot) {
    deliver(route, receiver, source_slots, dest_slot, true);
}
