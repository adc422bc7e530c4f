/* Choosing checkpoints. The forward pass of each IPU and slice is cut into stretches. What crosses a cut is
 * kept, and the backward pass makes one stretch again at a time. So the peak in a stretch is what it saves
 * for the backward pass, plus the checkpoints before it. */
#include "base/arithmetic.h"
#include "engine/schedule/recompute.h"

#include <math.h>

enum {
    MAX_BOUNDARIES = 512, /* the search is quadratic in them */
    BISECTIONS = 20
};

typedef struct member {
    const ipu_node *node;
    size_t last_reader; /* among the members; itself if there is none */
    double saved_bytes; /* by the members up to this one */
    double live_bytes;  /* just after it */
} member;

typedef struct boundary {
    size_t end; /* how many members come before it */
    double saved_bytes, live_bytes;
    /* The cheapest way to get here. */
    double checkpoint_bytes;
    size_t previous;
} boundary;

typedef struct chooser {
    ipu_scheduler *s;
    bool *is_repeated;
    bool *is_saved, *is_done; /* by id */
    member **members_by_id;
    member *members;
    size_t count;
    boundary *boundaries;
    size_t last; /* boundary */
} chooser;

static bool is_same_run(const ipu_site *a, const ipu_site *b) {
    return a->ipu == b->ipu && a->slice == b->slice;
}

/* What passes between a slice and the whole batch is kept, or one slice would make all the others again. */
static void find_reads(const chooser *c) {
    for (size_t n = 0; n < c->s->g->nodes.count; n++) {
        const ipu_node *node = c->s->g->nodes.items[n];
        for (size_t i = 0; i < node->input_count; i++) {
            const ipu_value *source = ipu_viewed_value(node->in[i]);
            if (node->site.is_backward)
                c->is_saved[source->id] = true;
            else if (source->producer->site.slice != node->site.slice)
                *ipu_repeat_flag(c->is_repeated, source) = false;
        }
    }
}

static double result_bytes(const ipu_node *node, const bool *is_counted) {
    double bytes = 0;
    for (size_t i = 0; i < node->output_count; i++)
        if (!is_counted || is_counted[node->out[i]->id])
            bytes += (double)ipu_type_bytes(&node->out[i]->type);
    return bytes;
}

static bool is_candidate(const chooser *c, const ipu_node *node) {
    return node->output_count && c->is_repeated[node->out[0]->id] && !c->is_done[node->out[0]->id];
}

static void list_members(chooser *c, size_t first) {
    ipu_node *const *nodes = c->s->g->nodes.items;
    double saved_bytes = 0;
    c->count = 0;
    for (size_t n = first; n < c->s->g->nodes.count; n++) {
        const ipu_node *node = nodes[n];
        if (!is_candidate(c, node) || !is_same_run(&node->site, &nodes[first]->site))
            continue;
        for (size_t i = 0; i < node->input_count; i++) {
            const ipu_node *maker = ipu_viewed_value(node->in[i])->producer;
            if (c->members_by_id[maker->out[0]->id] && is_same_run(&maker->site, &node->site))
                c->members_by_id[maker->out[0]->id]->last_reader = c->count;
        }
        saved_bytes += result_bytes(node, c->is_saved);
        c->members[c->count] = (member){node, c->count, saved_bytes, 0};
        c->members_by_id[node->out[0]->id] = &c->members[c->count++];
        c->is_done[node->out[0]->id] = true;
    }
    for (member *m = c->members; m < c->members + c->count; m++) {
        m->live_bytes += result_bytes(m->node, NULL);
        c->members[m->last_reader].live_bytes -= result_bytes(m->node, NULL);
    }
    for (size_t m = 1; m < c->count; m++)
        c->members[m].live_bytes += c->members[m - 1].live_bytes;
}

/* The narrowest place among each few members. The first boundary is the start, and the last is the end. */
static void list_boundaries(chooser *c) {
    size_t width = (size_t)ipu_ceil_div((int64_t)c->count, MAX_BOUNDARIES);
    for (size_t m = 0; m < c->count; m++) {
        boundary *b = &c->boundaries[c->last = 1 + m / width];
        if (m % width == 0 || c->members[m].live_bytes <= b->live_bytes)
            *b = (boundary){.end = m + 1,
                            .saved_bytes = c->members[m].saved_bytes,
                            .live_bytes = c->members[m].live_bytes};
    }
}

static bool find_cuts_within(const chooser *c, double peak_bytes) {
    for (size_t end = 1; end <= c->last; end++) {
        boundary *b = &c->boundaries[end];
        b->checkpoint_bytes = INFINITY;
        for (size_t start = 0; start < end; start++) {
            const boundary *a = &c->boundaries[start];
            if (a->checkpoint_bytes + b->saved_bytes - a->saved_bytes <= peak_bytes &&
                a->checkpoint_bytes + b->live_bytes < b->checkpoint_bytes) {
                b->checkpoint_bytes = a->checkpoint_bytes + b->live_bytes;
                b->previous = start;
            }
        }
    }
    return isfinite(c->boundaries[c->last].checkpoint_bytes);
}

/* The last stretch is kept whole, since the backward pass starts there. */
static void keep_checkpoints(const chooser *c) {
    double too_few_bytes = 0;
    double enough_bytes = c->members[c->count - 1].saved_bytes;
    for (int i = 0; i < BISECTIONS; i++) {
        double bytes = (too_few_bytes + enough_bytes) / 2;
        *(find_cuts_within(c, bytes) ? &enough_bytes : &too_few_bytes) = bytes;
    }
    find_cuts_within(c, enough_bytes);
    for (size_t at = c->last; at > 0; at = c->boundaries[at].previous) {
        const boundary *b = &c->boundaries[at];
        for (size_t m = c->boundaries[b->previous].end; m < b->end; m++)
            if (at == c->last || c->members[m].last_reader >= b->end)
                c->is_repeated[c->members[m].node->out[0]->id] = false;
    }
}

void ipu_choose_checkpoints(ipu_scheduler *s, bool *is_repeated) {
    chooser c = {.s = s,
                 .is_saved = IPU_NEW(&s->scratch, bool, s->module->value_count),
                 .is_done = IPU_NEW(&s->scratch, bool, s->module->value_count),
                 .members_by_id = IPU_NEW(&s->scratch, member *, s->module->value_count),
                 .members = IPU_NEW(&s->scratch, member, s->g->nodes.count),
                 .boundaries = IPU_NEW(&s->scratch, boundary, MAX_BOUNDARIES + 1)};
    c.is_repeated = is_repeated;
    if (ipu_scheduler_failed(s))
        return;
    find_reads(&c);
    for (size_t n = 0; n < s->g->nodes.count; n++) {
        if (!is_candidate(&c, s->g->nodes.items[n]))
            continue;
        list_members(&c, n);
        list_boundaries(&c);
        keep_checkpoints(&c);
    }
}
