/* Moving a route's bytes. This is the simulator's hottest code outside the kernels. */
#include "sim/route.h"

#include "base/arithmetic.h"

#include <string.h>

#define INLINED static inline __attribute__((always_inline))

enum {
    PIECE_BYTES = 16,
    LONG_ROW_BYTES = 512, /* from here on, memcpy's wider moves repay the call */
    LINE_BYTES = 64
};

typedef struct delivery_axis {
    const ipu_run *first, *end;
    int64_t source_stride_bytes, dest_stride_bytes;
} delivery_axis;

/* One receiver's share of a route: a plane of units for each pair of runs of the last two axes, at each index
 * of the others. */
typedef struct delivery {
    char *const *source_slots;
    int64_t unit_bytes;
    bool is_push;
    const delivery_axis *rows; /* the last axis but one */
} delivery;

/* Evenly spaced rows or units. */
typedef struct series {
    int64_t count, to_stride_bytes, from_stride_bytes;
} series;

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

/* For a size from one piece to two. The second move overlaps the first. */
INLINED void copy_ends(char *to, const char *from, int64_t size_bytes, size_t piece_bytes) {
    memcpy(to, from, piece_bytes);
    memcpy(to + size_bytes - piece_bytes, from + size_bytes - piece_bytes, piece_bytes);
}

INLINED void copy_pieces(char *to, const char *from, int64_t size_bytes, size_t piece_bytes) {
    const int64_t last = size_bytes - (int64_t)piece_bytes;
    for (int64_t at = 0; at < last; at += (int64_t)piece_bytes)
        memcpy(to + at, from + at, piece_bytes);
    memcpy(to + last, from + last, piece_bytes);
}

#define EACH_ROW(statement)                                                                                  \
    for (int64_t left = rows.count; left > 0;                                                                \
         left--, to += rows.to_stride_bytes, from += rows.from_stride_bytes)                                 \
    statement

/* Most rows are shorter than a cache line or two, and far apart. Without calls, many misses overlap. */
INLINED void copy_rows(char *to, const char *from, series rows, int64_t row_bytes) {
    if (row_bytes >= LONG_ROW_BYTES)
        EACH_ROW(memcpy(to, from, (size_t)row_bytes));
    else if (row_bytes > 4 * PIECE_BYTES)
        EACH_ROW(copy_pieces(to, from, row_bytes, LINE_BYTES));
    else if (row_bytes > 2 * PIECE_BYTES)
        EACH_ROW(copy_ends(to, from, row_bytes, 2 * PIECE_BYTES));
    else if (row_bytes >= PIECE_BYTES)
        EACH_ROW(copy_ends(to, from, row_bytes, PIECE_BYTES));
    else if (row_bytes >= 8)
        EACH_ROW(copy_ends(to, from, row_bytes, 8));
    else if (row_bytes == 4)
        EACH_ROW(memcpy(to, from, 4));
    else if (row_bytes > 4)
        EACH_ROW(copy_ends(to, from, row_bytes, 4));
    else if (row_bytes >= 2)
        EACH_ROW(copy_ends(to, from, row_bytes, 2));
    else
        EACH_ROW(*to = *from);
}

typedef uint32_t four_words __attribute__((vector_size(16), aligned(1), may_alias));

#ifdef __clang__
#define PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(a, b, ...) __builtin_shuffle(a, b, (four_words){__VA_ARGS__})
#endif

INLINED void transpose_four(char *to, int64_t to_stride_bytes, const char *from, int64_t from_stride_bytes) {
    const four_words a = *(const four_words *)from, b = *(const four_words *)(from + from_stride_bytes),
                     c = *(const four_words *)(from + 2 * from_stride_bytes),
                     d = *(const four_words *)(from + 3 * from_stride_bytes);
    const four_words low_ab = PICK(a, b, 0, 4, 1, 5), high_ab = PICK(a, b, 2, 6, 3, 7),
                     low_cd = PICK(c, d, 0, 4, 1, 5), high_cd = PICK(c, d, 2, 6, 3, 7);
    *(four_words *)to = PICK(low_ab, low_cd, 0, 1, 4, 5);
    *(four_words *)(to + to_stride_bytes) = PICK(low_ab, low_cd, 2, 3, 6, 7);
    *(four_words *)(to + 2 * to_stride_bytes) = PICK(high_ab, high_cd, 0, 1, 4, 5);
    *(four_words *)(to + 3 * to_stride_bytes) = PICK(high_ab, high_cd, 2, 3, 6, 7);
}

/* Words that are adjacent along `read` in the source, and along `written` in the destination. Both counts are
 * at least 4, and the last square of each overlaps the one before. */
static void transpose_words(char *to, const char *from, series read, series written) {
    for (int64_t i = 0; i < read.count; i += 4) {
        const int64_t r = ipu_min64(i, read.count - 4);
        for (int64_t j = 0; j < written.count; j += 4) {
            const int64_t w = ipu_min64(j, written.count - 4);
            transpose_four(to + r * read.to_stride_bytes + 4 * w, read.to_stride_bytes,
                           from + w * written.from_stride_bytes + 4 * r, written.from_stride_bytes);
        }
    }
}

INLINED bool transposes_words(series read, series written, int64_t unit_bytes) {
    return unit_bytes == 4 && read.from_stride_bytes == 4 && written.to_stride_bytes == 4 &&
           read.count >= 4 && written.count >= 4;
}

INLINED bool is_dense(series s, int64_t item_bytes) {
    return s.count == 1 || (s.to_stride_bytes == item_bytes && s.from_stride_bytes == item_bytes);
}

INLINED void copy_plane(char *to, const char *from, series rows, series units, int64_t unit_bytes) {
    series outer = {1, 0, 0};
    if (is_dense(units, unit_bytes)) {
        unit_bytes *= units.count;
        if (is_dense(rows, unit_bytes)) {
            unit_bytes *= rows.count;
            rows.count = 1;
        }
    } else if (transposes_words(rows, units, unit_bytes)) {
        transpose_words(to, from, rows, units);
        return;
    } else if (transposes_words(units, rows, unit_bytes)) {
        transpose_words(to, from, units, rows);
        return;
    } else if (units.count > rows.count) {
        outer = rows;
        rows = units;
    } else {
        outer = units;
    }
    for (int64_t i = 0; i < outer.count; i++)
        copy_rows(to + i * outer.to_stride_bytes, from + i * outer.from_stride_bytes, rows, unit_bytes);
}

INLINED series series_of(const delivery_axis *axis, const ipu_run *run, bool is_push) {
    return is_push ? (series){run->count, axis->source_stride_bytes, axis->dest_stride_bytes}
                   : (series){run->count, axis->dest_stride_bytes, axis->source_stride_bytes};
}

INLINED void copy_planes(const delivery *d, int64_t slot, int64_t source_offset_bytes, char *dest,
                         bool is_push) {
    const delivery_axis rows = d->rows[0], units = d->rows[1];
    char *const *source_slots = d->source_slots;
    const int64_t unit_bytes = d->unit_bytes;
    for (const ipu_run *row = rows.first; row < rows.end; row++) {
        for (const ipu_run *unit = units.first; unit < units.end; unit++) {
            char *there = source_slots[slot + row->source_slot + unit->source_slot] + source_offset_bytes +
                          row->source_offset_bytes + unit->source_offset_bytes;
            char *here = dest + row->dest_offset_bytes + unit->dest_offset_bytes;
            copy_plane(is_push ? there : here, is_push ? here : there, series_of(&rows, row, is_push),
                       series_of(&units, unit, is_push), unit_bytes);
        }
    }
}

static void copy_from_axis(const delivery *d, const delivery_axis *axis, int64_t slot,
                           int64_t source_offset_bytes, char *dest) {
    if (axis == d->rows && d->is_push)
        copy_planes(d, slot, source_offset_bytes, dest, true);
    else if (axis == d->rows)
        copy_planes(d, slot, source_offset_bytes, dest, false);
    else
        for (const ipu_run *run = axis->first; run < axis->end; run++)
            for (int64_t i = 0; i < run->count; i++)
                copy_from_axis(d, axis + 1, slot + run->source_slot,
                               source_offset_bytes + run->source_offset_bytes + i * axis->source_stride_bytes,
                               dest + run->dest_offset_bytes + i * axis->dest_stride_bytes);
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

/* Puts the two axes with the longest runs last, so that planes are few and large. One whose units lie side by
 * side is worth more than its length. */
static void choose_plane(delivery_axis *axes, int rank, int64_t unit_bytes) {
    for (int place = rank - 1; place >= rank - 2; place--) {
        int best = place;
        int64_t best_worth = 0;
        for (int a = place; a >= 0; a--) {
            const bool is_adjacent =
                axes[a].source_stride_bytes == unit_bytes && axes[a].dest_stride_bytes == unit_bytes;
            const int64_t count = axes[a].first[(axes[a].end - axes[a].first) / 2].count;
            const int64_t worth = is_adjacent && count > 1 ? count * PIECE_BYTES : count;
            if (worth > best_worth) {
                best = a;
                best_worth = worth;
            }
        }
        const delivery_axis chosen = axes[best];
        for (int a = best; a < place; a++)
            axes[a] = axes[a + 1];
        axes[place] = chosen;
    }
}

static void deliver(const ipu_route *route, int64_t receiver, char *const *source_slots, char *dest_slot,
                    bool is_push) {
    static const ipu_run one_index = {.count = 1};
    delivery_axis axes[IPU_MAX_AXES]; /* not zeroed: that would cost as much as a small copy */
    delivery_axis *const end = axes + IPU_MAX_AXES, *first = end;
    delivery d = {.source_slots = source_slots, .unit_bytes = route->elem_bytes, .is_push = is_push};
    int64_t slot = route->source_slot;
    int64_t source_offset_bytes = route->source_offset_bytes;
    char *dest = dest_slot + route->dest_offset_bytes;
    bool needs_fill = false, is_empty = false;
    for (int a = route->rank - 1; a >= 0; a--) {
        const ipu_route_axis *axis = &route->axes[a];
        const ipu_run *runs_end;
        const ipu_run *run =
            ipu_route_runs(axis, axis->multicast ? 0 : ipu_route_part(axis, receiver), &runs_end);
        needs_fill |= route->fills_gaps && has_gap(axis, run, runs_end);
        is_empty |= run == runs_end;
        if (runs_end - run == 1 && (run->count == 1 || (axis->source_stride_bytes == d.unit_bytes &&
                                                        axis->dest_stride_bytes == d.unit_bytes))) {
            slot += run->source_slot;
            source_offset_bytes += run->source_offset_bytes;
            dest += run->dest_offset_bytes;
            d.unit_bytes *= run->count;
        } else {
            *--first = (delivery_axis){run, runs_end, axis->source_stride_bytes, axis->dest_stride_bytes};
        }
    }
    if (needs_fill && !is_push)
        fill(route, dest_slot);
    if (is_empty)
        return;
    if (end - first > 2)
        choose_plane(first, (int)(end - first), d.unit_bytes);
    while (end - first < 2)
        *--first = (delivery_axis){&one_index, &one_index + 1, 0, 0};
    d.rows = end - 2;
    copy_from_axis(&d, first, slot, source_offset_bytes, dest);
}

void ipu_route_pull(const ipu_route *route, int64_t receiver, char *const *source_slots, char *dest_slot) {
    deliver(route, receiver, source_slots, dest_slot, false);
}

void ipu_route_push(const ipu_route *route, int64_t receiver, char *const *source_slots, char *dest_slot) {
    deliver(route, receiver, source_slots, dest_slot, true);
}
