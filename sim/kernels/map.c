#include "sim/kernels/map.h"

#include "base/arithmetic.h"

#include <string.h>

typedef struct cursor {
    const ipu_map *map;
    const ipu_vertex *vertex;
    char *bases[IPU_BASE_COUNT];
    int input_count; /* how many of the first bases are set */
    int64_t rows, width;
    int64_t first_elem; /* of the patch, in the block */
    ipu_map_counters *counters;
    int64_t result_count; /* in this piece of output; 0 before its first patch */
} cursor;

typedef void visitor(cursor *c);

static void *scratch_at(const cursor *c, size_t offset_bytes) {
    return c->bases[IPU_BASE_REGISTERS] + offset_bytes;
}

static void advance(cursor *c, const ipu_map_loop *loop, int64_t elems) {
    for (int input = 0; input < c->input_count; input++)
        c->bases[input] += elems * loop->stride_bytes[input];
    c->bases[IPU_BASE_OUTPUT] += elems * loop->stride_bytes[IPU_BASE_OUTPUT];
    c->first_elem += elems * loop->stride_elems;
}

/* Runs the loops from `loop` up to `end` around `visit`, and leaves the bases as they were. */
static void run_loops(cursor *c, const ipu_map_loop *loop, const ipu_map_loop *end, visitor *visit) {
    if (loop == end) {
        visit(c);
        return;
    }
    int64_t count =
        ipu_has_short_block(&loop->short_block, c->vertex->index) ? loop->short_count : loop->count;
    int64_t done = 0;
    for (;; done += loop->step) {
        int64_t size = ipu_min64(loop->step, count - done);
        if (loop->along == IPU_ALONG_ROWS)
            c->rows = size;
        else if (loop->along == IPU_ALONG_WIDTH)
            c->width = size;
        run_loops(c, loop + 1, end, visit);
        if (done + size == count || ipu_vertex_is_stopping(c->vertex))
            break;
        advance(c, loop, size);
    }
    if (done)
        advance(c, loop, -done);
}

static inline void evaluate(const cursor *c, int64_t rows, int64_t width) {
    if (c->counters)
        ipu_map_counters_fill(c->map->positions, c->counters, c->first_elem, rows * width);
    ipu_formula_run(&c->map->formula, c->bases, rows, width);
}

static void store_patch(cursor *c) {
    evaluate(c, c->rows, c->width);
}

/* Evaluates the patch and reduces it along its own axes, into `dest`. Returns how many words that leaves. */
static int64_t fold_patch(const cursor *c, void *dest) {
    const ipu_map *map = c->map;
    const ipu_map_fold *fold = &map->fold;
    /* Several rows are dense only at their full width, even in a short block. */
    int64_t rows = c->rows, width = c->width, stride = rows > 1 ? fold->row_stride : width;
    evaluate(c, rows, stride);
    const void *values = ipu_place_address(map->formula.result, c->bases);
    if (fold->each_row && fold->each_column) {
        void *partial = scratch_at(c, fold->partial_at);
        fold->each_row(partial, values, rows, width, stride);
        fold->each_row(dest, partial, 1, rows, rows);
        return 1;
    }
    if (fold->each_row) {
        fold->each_row(dest, values, rows, width, stride);
        return rows;
    }
    if (fold->each_column) {
        fold->each_column(dest, values, rows, width, stride);
        return width;
    }
    memcpy(dest, values, (size_t)(rows * width) * IPU_WORD_BYTES);
    return rows * width;
}

static void accumulate_patch(cursor *c) {
    const ipu_map_fold *fold = &c->map->fold;
    void *partial = scratch_at(c, fold->partial_at), *totals = scratch_at(c, fold->totals_at);
    bool is_first = c->result_count == 0;
    c->result_count = fold_patch(c, fold->merge && is_first ? totals : partial);
    if (!fold->merge)
        fold->loops->add_to_totals(totals, partial, c->result_count, is_first);
    else if (!is_first)
        fold->merge(totals, totals, partial, NULL, c->result_count, 0);
}

static void reduce_piece(cursor *c) {
    const ipu_map *map = c->map;
    const ipu_map_fold *fold = &map->fold;
    void *out = c->bases[IPU_BASE_OUTPUT], *results = fold->store ? scratch_at(c, fold->partial_at) : out;
    if (map->kept_count == map->loop_count) {
        c->result_count = fold_patch(c, results);
    } else {
        const void *totals = scratch_at(c, fold->totals_at);
        c->result_count = 0;
        run_loops(c, map->loops + map->kept_count, map->loops + map->loop_count, accumulate_patch);
        if (fold->merge)
            memcpy(results, totals, (size_t)c->result_count * IPU_WORD_BYTES);
        else
            fold->loops->round_totals(results, totals, c->result_count);
    }
    if (fold->multiply)
        fold->multiply(results, results, &fold->scale, NULL, c->result_count, 2);
    if (fold->overflow)
        fold->overflow(results, results, NULL, NULL, c->result_count, 0);
    if (fold->store)
        fold->store(out, results, NULL, NULL, c->result_count, 0);
}

ipu_status *ipu_map_run(const ipu_vertex *vertex) {
    const ipu_map *map = vertex->params;
    cursor c;
    c.map = map;
    c.vertex = vertex;
    c.rows = map->rows;
    c.width = map->width;
    c.input_count = map->input_count;
    for (int input = 0; input < c.input_count; input++)
        c.bases[input] = vertex->data[input];
    c.bases[IPU_BASE_OUTPUT] = vertex->data[map->input_count];
    c.bases[IPU_BASE_REGISTERS] = vertex->scratch;
    c.bases[IPU_BASE_CONSTANTS] = map->formula.constants;
    c.first_elem = 0;
    c.counters = NULL;
    if (map->positions) {
        c.counters = ipu_map_counters_start(map->positions, vertex, map->formula.reads_key);
        c.bases[IPU_BASE_KEY] = (char *)c.counters->key;
        c.bases[IPU_BASE_POSITIONS] = (char *)c.counters->positions;
    }
    if (map->kept_count)
        run_loops(&c, map->loops, map->loops + map->kept_count, map->reduces ? reduce_piece : store_patch);
    else if (map->reduces)
        reduce_piece(&c);
    else
        store_patch(&c);
    return NULL;
}
