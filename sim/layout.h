/* Where a tensor's elements lie, as a formula.
 *
 * A buffer is a row of equal slots, one on each of a range of tiles. A layout cuts every axis into blocks,
 * the last of which may be short. Which block an index falls in picks the slot, and where it falls in the
 * block picks the element in that slot. With p = start + step * index, summed over the axes:
 *     slot    = first_slot + (p / block) * slot_stride
 *     element = first_elem + (p % block) * elem_stride
 * So a view only edits the formula. An "order" lists the axes from outermost to innermost in a slot. */
#ifndef IPU_SIM_LAYOUT_H
#define IPU_SIM_LAYOUT_H

#include <stdbool.h>
#include <stdint.h>

/* A user's tensor has at most IPU_MAX_RANK axes; partial results and groups add a few. */
enum {
    IPU_MAX_RANK = 8,
    IPU_MAX_AXES = 12
};

typedef struct ipu_axis {
    int64_t extent;
    int64_t start, step; /* 0 and 1, except in a slice; a broadcast has step 0 */
    int64_t block, slot_stride, elem_stride;
} ipu_axis;

typedef struct ipu_layout {
    int rank;
    int64_t first_slot, first_elem;
    bool is_view; /* sliced or broadcast: it does not match the slots of its buffer block for block */
    ipu_axis axes[IPU_MAX_AXES];
} ipu_layout;

/* One block in each slot. Slots and elements both follow `order`, which is row-major when NULL.
 * NULL `blocks` give a single slot, which is how host arrays are described. No extent may be 0. */
ipu_layout ipu_layout_blocked(int rank, const int64_t *dims, const int64_t *blocks, const int *order);

/* Cuts `blocks` (NULL: the whole tensor) further, outermost axis first, until there would be more than
 * `max_slots` slots or fewer than about `min_elems` elements in each. */
ipu_layout ipu_layout_spread(int rank, const int64_t *dims, const int64_t *blocks, const int *order,
                             int64_t max_slots, int64_t min_elems);
/* The same, but it cuts along some other axis first if that shares the elements out much more evenly. */
ipu_layout ipu_layout_share(int rank, const int64_t *dims, const int64_t *blocks, const int *order,
                            int64_t max_slots, int64_t min_elems);

int64_t ipu_layout_elems(const ipu_layout *layout);
/* These describe a layout that is not a view. */
int64_t ipu_axis_parts(const ipu_axis *axis);
int64_t ipu_layout_slots(const ipu_layout *layout);
int64_t ipu_layout_slot_elems(const ipu_layout *layout);

/* Neither is a view, and they put each element in the same place. */
bool ipu_layout_equal(const ipu_layout *a, const ipu_layout *b);
void ipu_layout_dims(const ipu_layout *layout, int64_t *out_dims);
void ipu_layout_order(const ipu_layout *layout, int *out_order);
void ipu_layout_locate(const ipu_layout *layout, const int64_t *index, int64_t *out_slot, int64_t *out_elem);

/* Views. Axis i of a transpose is axis perm[i] of `layout`. A broadcast follows NumPy. */
ipu_layout ipu_layout_transpose(const ipu_layout *layout, const int *perm);
ipu_layout ipu_layout_slice(const ipu_layout *layout, int axis, int64_t start, int64_t extent, int64_t step);
ipu_layout ipu_layout_broadcast(const ipu_layout *layout, int rank, const int64_t *dims);
ipu_layout ipu_layout_without_first_axis(const ipu_layout *layout); /* which has extent 1 */
/* False when the new axes cut across blocks, so that data has to move. */
bool ipu_layout_reshape(const ipu_layout *layout, int rank, const int64_t *dims, ipu_layout *out_layout);

#endif
