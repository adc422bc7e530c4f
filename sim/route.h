/* A route is a resolved transfer: which bytes of a source each receiving slot gets, and where they land.
 * It is the product of short per-axis lists, so building, costing and storing it never walks elements. */
#ifndef IPU_SIM_ROUTE_H
#define IPU_SIM_ROUTE_H

#include "base/arena.h"
#include "sim/buffer.h"

/* Along one axis, receiver c of `parts` wants `length` indices from origin + c * pitch. Indices outside
 * the source are gaps. So pitch == length is a plain cut, pitch < length adds a halo, and pitch == 0 is a
 * multicast. */
typedef struct ipu_window_axis {
    int64_t parts, pitch, origin, length;
    int64_t slot_stride, elem_stride;
} ipu_window_axis;

/* The first axes are the source's. Any further ones only multicast. */
typedef struct ipu_window {
    int rank;
    int64_t first_slot, first_elem;
    bool fills_gaps; /* with `fill`; otherwise they keep what they held */
    double fill;
    ipu_window_axis axes[IPU_MAX_AXES];
} ipu_window;

/* Consecutive indices of one axis that come from one source slot. */
typedef struct ipu_run {
    int64_t source_slot, source_offset_bytes, dest_offset_bytes, count;
} ipu_run;

typedef struct ipu_traffic {
    int64_t bytes, messages;
} ipu_traffic;

typedef struct ipu_route_axis {
    int64_t parts, slot_stride, receiver_stride, key_stride;
    int64_t source_stride_bytes, dest_stride_bytes;
    int64_t length;
    bool multicast;    /* every part has the runs of part 0 */
    size_t *first_run; /* part c has runs first_run[c] .. first_run[c + 1] */
    ipu_run *runs;
    /* This axis's factor of what source slot first_sender + i * sender_stride sends, in elements. */
    ipu_traffic *sent;
    int64_t sender_count, first_sender, sender_stride;
} ipu_route_axis;

typedef struct ipu_route {
    ipu_buffer *source, *dest; /* a NULL source is off the chip */
    int64_t elem_bytes;
    /* Receivers are numbered from 0. When a route fills its whole destination, receiver r is slot r. */
    int64_t receiver_count, key_count;
    int64_t source_slot, source_offset_bytes, dest_slot, dest_offset_bytes;
    int64_t block_bytes; /* if it only copies so much from the start of each slot to its namesake; else 0 */
    bool fills_gaps;
    uint64_t fill_word;
    int rank;
    ipu_route_axis *axes; /* outermost first in the destination */
} ipu_route;

/* The window that puts a source into `dest`, whose axes must all have step 1 or a single index. */
ipu_window ipu_window_of(const ipu_layout *dest);

/* These return NULL when the arena fails. */
ipu_route *ipu_route_window(ipu_arena *arena, const ipu_tensor *source, const ipu_window *window,
                            ipu_buffer *dest);
/* Between tensors of one shape and type. */
ipu_route *ipu_route_copy(ipu_arena *arena, const ipu_tensor *source, const ipu_tensor *dest);
/* Between a row-major host array and `tensor`. Pull to load, push to store. */
ipu_route *ipu_route_host(ipu_arena *arena, const ipu_tensor *tensor);
/* Between any two shapes, where each slot of each tensor is one interval of the row-major order. */
ipu_route *ipu_route_flat(ipu_arena *arena, const ipu_tensor *source, const ipu_tensor *dest);

/* Which part of `axis` a receiver is. There are no more receivers than tiles, so 32 bits do, and are faster.
 */
static inline int64_t ipu_route_part(const ipu_route_axis *axis, int64_t receiver) {
    return axis->parts == 1 ? 0
                            : (uint32_t)receiver / (uint32_t)axis->receiver_stride % (uint32_t)axis->parts;
}

/* That part's runs end at *out_end. */
static inline const ipu_run *ipu_route_runs(const ipu_route_axis *axis, int64_t part,
                                            const ipu_run **out_end) {
    const size_t *first = axis->first_run + (axis->multicast ? 0 : part);
    *out_end = axis->runs + first[1];
    return axis->runs + first[0];
}

int64_t ipu_route_dest_slot(const ipu_route *route, int64_t receiver);
/* Below key_count. Receivers with the same key are sent the same bytes. */
int64_t ipu_route_key(const ipu_route *route, int64_t receiver);

/* Moves one receiver's bytes. `source_slots` has the address of each slot of the source (one, off chip). */
void ipu_route_pull(const ipu_route *route, int64_t receiver, char *const *source_slots, char *dest_slot);
/* The same bytes the other way, for stores. */
void ipu_route_push(const ipu_route *route, int64_t receiver, char *const *source_slots, char *dest_slot);

/* An error if any byte would fall outside its buffer. `host_bytes` is the size of a source off the chip. */
ipu_status *ipu_route_check_bounds(const ipu_route *route, int64_t host_bytes);

/* The most that any sender has to transpose first, because the exchange keeps the order of a tile's bytes. */
int64_t ipu_route_transposed_bytes(const ipu_route *route);

/* Add what each tile sends (a multicast once) or receives to `per_tile`, which covers an IPU. Bytes
 * that go to neighbouring tiles alike count half: a pair of tiles shares both its ports. */
void ipu_route_tally_sent(const ipu_route *route, ipu_traffic *per_tile);
void ipu_route_tally_received(const ipu_route *route, ipu_traffic *per_tile);

#endif
