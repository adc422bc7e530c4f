#include "sim/watch.h"

#include "base/arithmetic.h"
#include "sim/kernels/survey.h"
#include "sim/machine_state.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

void ipu_machine_observe(ipu_machine *machine, ipu_observer observer, void *context) {
    machine->observer = observer;
    machine->observer_context = context;
}

/* The positions that a tensor has along one axis, in rising order. */
typedef struct stretch {
    int64_t first, last, step;
    int64_t block, first_block, blocks;
    int64_t slot_stride, elem_stride;
} stretch;

/* A box is what the tensor has in one block of each axis. */
typedef struct survey {
    const ipu_tensor *tensor;
    char *const *slots;
    ipu_survey_loop *loop;
    int64_t elem_bytes;
    int rank;
    stretch axes[IPU_MAX_AXES]; /* outermost in a slot first */
    ipu_range range;
    pthread_mutex_t range_lock;
} survey;

typedef struct rows {
    int64_t count, stride_bytes;
} rows;

static void survey_rows(const survey *s, ipu_survey_lanes *lanes, const char *first, const rows *axis,
                        int rank) {
    if (rank == 0)
        s->loop(lanes, first, 1);
    else if (rank == 1 && axis->stride_bytes == s->elem_bytes)
        s->loop(lanes, first, axis->count);
    else
        for (int64_t i = 0; i < axis->count; i++)
            survey_rows(s, lanes, first + i * axis->stride_bytes, axis + 1, rank - 1);
}

/* Returns how many elements it holds. */
static int64_t survey_box(const survey *s, ipu_survey_lanes *lanes, int64_t box) {
    rows merged[IPU_MAX_AXES];
    int rank = 0;
    int64_t slot = s->tensor->layout.first_slot, elem = s->tensor->layout.first_elem, elems = 1;
    for (const stretch *a = s->axes; a < s->axes + s->rank; a++) {
        int64_t block = a->first_block;
        if (a->blocks > 1) {
            block += box % a->blocks;
            box /= a->blocks;
        }
        int64_t first = ipu_max64(a->first, block * a->block);
        int64_t count = ipu_min64(a->last + 1, (block + 1) * a->block) - first;
        if (a->step > 1) {
            int64_t skipped = ipu_round_up(first - a->first, a->step) + a->first - first;
            first += skipped;
            count = count > skipped ? ipu_ceil_div(count - skipped, a->step) : 0;
        }
        slot += block * a->slot_stride;
        elem += (first - block * a->block) * a->elem_stride;
        elems *= count;
        const rows own = {count, a->step * a->elem_stride * s->elem_bytes};
        if (count > 1 && rank && merged[rank - 1].stride_bytes == own.count * own.stride_bytes)
            merged[rank - 1] = (rows){merged[rank - 1].count * count, own.stride_bytes};
        else if (count > 1)
            merged[rank++] = own;
    }
    if (elems)
        survey_rows(s, lanes, s->slots[slot] + elem * s->elem_bytes, merged, rank);
    return elems;
}

static void survey_boxes(void *context, int seat, int64_t begin, int64_t end) {
    (void)seat;
    survey *s = context;
    ipu_survey_lanes lanes;
    memset(&lanes, 0, sizeof lanes);
    for (int i = 0; i < IPU_SURVEY_LANES; i++) {
        lanes.lowest[i] = INFINITY;
        lanes.highest[i] = -INFINITY;
    }
    int64_t elems = 0;
    for (int64_t box = begin; box < end; box++)
        elems += survey_box(s, &lanes, box);
    ipu_range *range = &s->range;
    pthread_mutex_lock(&s->range_lock);
    range->elems += elems;
    for (int i = 0; i < IPU_SURVEY_LANES; i++) {
        range->lowest = fminf(range->lowest, lanes.lowest[i]);
        range->highest = fmaxf(range->highest, lanes.highest[i]);
        range->nans += lanes.nans[i];
        range->infinities += lanes.infinities[i];
        range->zeros += lanes.zeros[i];
        range->subnormals += lanes.subnormals[i];
    }
    pthread_mutex_unlock(&s->range_lock);
}

static stretch stretch_of(const ipu_axis *axis) {
    const int64_t end = axis->start + axis->step * (axis->extent - 1);
    stretch s = {.first = ipu_min64(axis->start, end),
                 .last = ipu_max64(axis->start, end),
                 .step = ipu_max64(llabs(axis->step), 1),
                 .block = axis->block,
                 .slot_stride = axis->slot_stride,
                 .elem_stride = axis->elem_stride};
    s.first_block = s.first / s.block;
    s.blocks = s.last / s.block - s.first_block + 1;
    return s;
}

ipu_range ipu_sight_range(const ipu_sight *sight, const ipu_tensor *tensor) {
    const double ns_per_box = 30, ns_per_elem = 0.2;
    const ipu_machine *machine = sight->actor->machine;
    survey s = {.tensor = tensor,
                .slots = ipu_machine_slots(machine, sight->replica, tensor->buffer),
                .loop = ipu_survey_loop_for(tensor->dtype),
                .elem_bytes = (int64_t)ipu_dtype_bytes(tensor->dtype),
                .rank = tensor->layout.rank,
                .range = {.lowest = INFINITY, .highest = -INFINITY},
                .range_lock = PTHREAD_MUTEX_INITIALIZER};
    int order[IPU_MAX_AXES];
    ipu_layout_order(&tensor->layout, order);
    int64_t boxes = 1;
    for (int a = 0; a < s.rank; a++) {
        s.axes[a] = stretch_of(&tensor->layout.axes[order[a]]);
        boxes *= s.axes[a].blocks;
    }
    ipu_pool_run(machine->pool, sight->actor->seat, survey_boxes, &s, boxes,
                 ns_per_box * (double)boxes + ns_per_elem * (double)ipu_layout_elems(&tensor->layout));
    pthread_mutex_destroy(&s.range_lock);
    return s.range;
}

/* One element from each of `count` equal stretches, at a scattered place so as to follow no row or column. */
void ipu_sight_sample(const ipu_sight *sight, const ipu_tensor *tensor, int64_t count, float *out_values) {
    const ipu_layout *layout = &tensor->layout;
    char *const *slots = ipu_machine_slots(sight->actor->machine, sight->replica, tensor->buffer);
    const int64_t elems = ipu_layout_elems(layout);
    for (int64_t i = 0; i < count; i++) {
        int64_t number = i * elems / count;
        uint64_t scattered = (uint64_t)(i + 1) * 0x9E3779B97F4A7C15U;
        scattered = (scattered ^ scattered >> 31) * 0xBF58476D1CE4E5B9U >> 24;
        number += (int64_t)(scattered % (uint64_t)((i + 1) * elems / count - number));
        int64_t index[IPU_MAX_AXES], slot, elem;
        for (int a = layout->rank; a-- > 0; number /= layout->axes[a].extent)
            index[a] = number % layout->axes[a].extent;
        ipu_layout_locate(layout, index, &slot, &elem);
        out_values[i] = (float)ipu_element_load(tensor->dtype, slots[slot], elem);
    }
}
