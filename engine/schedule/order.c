/* The order of the flat graph's nodes. */
#include "engine/schedule/scheduler.h"

#include <limits.h>
#include <stdlib.h>

typedef struct entry {
    int turn;
    int round;      /* of the slices: what needs them all, such as a join, ends one */
    int slice_rank; /* even in a slice, and odd just after it */
    size_t position;
    ipu_node *node;
} entry;

int ipu_turn_of(const ipu_scheduler *s, const ipu_site *site) {
    int turn = s->sharding == IPU_SHARDING_PHASES ? site->phase : 0;
    turn = s->is_pipelined ? site->stage : turn;
    return turn == IPU_UNPLACED ? 0 : turn;
}

static void set_turn(const ipu_scheduler *s, ipu_site *site, int turn) {
    site->stage = s->is_pipelined ? turn : IPU_UNPLACED;
    site->phase = s->sharding == IPU_SHARDING_PHASES ? turn : IPU_UNPLACED;
}

static int compare(const void *first, const void *second) {
    const entry *a = first;
    const entry *b = second;
    if (a->turn != b->turn)
        return a->turn < b->turn ? -1 : 1;
    if (a->round != b->round)
        return a->round < b->round ? -1 : 1;
    if (a->slice_rank != b->slice_rank)
        return a->slice_rank < b->slice_rank ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

/* A load waits for the first phase that needs it. So does a copy, which lets that phase's own loads start
 * sooner. */
static void defer_to_readers(const ipu_scheduler *s, int *first_reader) {
    for (size_t n = s->g->nodes.count; n-- > 0;) {
        ipu_node *node = s->g->nodes.items[n];
        if ((node->op == &ipu_op_copy || node->input_count == 0) && first_reader[node->out[0]->id])
            node->site.phase = first_reader[node->out[0]->id] - 1;
        for (size_t i = 0; i < node->input_count; i++) {
            int *first = &first_reader[node->in[i]->id];
            if (!*first || ipu_turn_of(s, &node->site) < *first - 1)
                *first = ipu_turn_of(s, &node->site) + 1;
        }
    }
}

/* Variables and constants belong to no turn. Any other input that comes later holds its reader back. */
static entry entry_for(const ipu_scheduler *s, size_t position, const entry *const *makers) {
    ipu_node *node = s->g->nodes.items[position];
    bool is_timeless = node->op == &ipu_op_variable || (node->output_count && node->out[0]->is_static);
    if (is_timeless)
        return (entry){-1, 0, INT_MIN, position, node};
    int slice = node->site.slice;
    entry e = {ipu_turn_of(s, &node->site), 0, slice ? -2 * slice : INT_MIN, position, node};
    for (size_t i = 0; i < node->input_count; i++) {
        const entry *maker = makers[node->in[i]->id];
        if (compare(maker, &e) <= 0)
            continue;
        e.turn = maker->turn;
        e.round = maker->round + (slice && maker->slice_rank > e.slice_rank);
        if (!slice)
            e.slice_rank = maker->slice_rank + (maker->node->site.slice > 0);
    }
    set_turn(s, &node->site, e.turn);
    return e;
}

void ipu_order_nodes(ipu_scheduler *s) {
    size_t count = s->g->nodes.count;
    entry *entries = IPU_NEW(&s->scratch, entry, count);
    const entry **makers = IPU_NEW(&s->scratch, const entry *, s->module->value_count);
    int *first_reader = IPU_NEW(&s->scratch, int, s->module->value_count);
    if (ipu_scheduler_failed(s))
        return;
    if (s->sharding == IPU_SHARDING_PHASES)
        defer_to_readers(s, first_reader);
    for (size_t n = 0; n < count; n++) {
        entries[n] = entry_for(s, n, makers);
        for (size_t i = 0; i < entries[n].node->output_count; i++)
            makers[entries[n].node->out[i]->id] = &entries[n];
    }
    qsort(entries, count, sizeof *entries, compare);
    for (size_t n = 0; n < count; n++)
        s->g->nodes.items[n] = entries[n].node;
}
