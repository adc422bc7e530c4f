/* Finding repeats. Each node starts as a stretch. In each round, two neighbours become one stretch if such a
 * pair, wired alike, is found elsewhere too, and is commoner than the pairs on either side. So a model's
 * layers grow whole before they join each other. A round is linear, and usually joins a fixed share. */
#include "engine/passes/repeats.h"

enum {
    MAX_ROUNDS = 100
};

typedef struct link {
    const ipu_stretch *stretch;
    ipu_pattern *with_next; /* NULL if they cannot join, or it is not known yet */
    bool is_known;
} link;

/* A value's place among the inputs of the stretch being looked at. */
typedef struct mark {
    size_t visit, input;
} mark;

typedef struct finder {
    ipu_repeats *r;
    ipu_signature signature;
    ipu_map known[2]; /* the patterns of nodes, and of pairs */
    size_t pattern_count, visit;
    mark *marks; /* by value id */
    IPU_VECTOR(link) links;
} finder;

static void sign(finder *f, size_t number) {
    (void)IPU_PUSH(f->r->scratch, f->signature, (int64_t)number);
}

/* Uses up the signature. */
static ipu_pattern *pattern_for(finder *f, ipu_map *known) {
    ipu_arena *scratch = f->r->scratch;
    size_t bytes = f->signature.count * sizeof *f->signature.items;
    f->signature.count = 0;
    if (scratch->failed)
        return NULL;
    ipu_pattern *pattern = ipu_map_get(known, f->signature.items, bytes);
    if (pattern)
        return pattern;
    pattern = IPU_NEW(scratch, ipu_pattern, 1);
    if (!pattern || !ipu_map_put(scratch, known, f->signature.items, bytes, pattern))
        return NULL;
    pattern->number = f->pattern_count++;
    return pattern;
}

static size_t add_input(const finder *f, ipu_stretch *stretch, ipu_value *value) {
    mark *m = &f->marks[value->id];
    if (m->visit != f->visit) {
        *m = (mark){f->visit, stretch->inputs.count};
        (void)IPU_PUSH(f->r->scratch, stretch->inputs, value);
    }
    return m->input;
}

static const ipu_stretch *keep(const finder *f, ipu_stretch stretch) {
    const ipu_stretch *kept = ipu_arena_copy(f->r->scratch, &stretch, 1, sizeof stretch);
    if (kept && stretch.pattern && !stretch.pattern->example) {
        stretch.pattern->example = kept;
        (void)IPU_PUSH(f->r->scratch, f->r->patterns, stretch.pattern);
    }
    return kept;
}

/* A transfer in a call cannot share a step with its neighbours, nor load in the layout that they want. */
static bool can_move(const ipu_node *node, bool includes_transfers) {
    if (node->payload.graphs[0] || node->site.on_io_tiles || node->op == &ipu_op_copy ||
        node->op == &ipu_op_assign || (node->output_count && node->out[0]->is_static))
        return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->in[i]->on_io_tiles)
            return false;
    bool copies_table = (node->op == &ipu_op_gather || node->op == &ipu_op_scatter) && !node->in[0]->producer;
    return includes_transfers || !(ipu_node_has_effects(node) || copies_table);
}

static void start_stretch(finder *f, const ipu_node *node, size_t position) {
    ipu_stretch stretch = {.first = position, .end = position + 1};
    f->visit++;
    ipu_sign_node(f->r->scratch, &f->signature, node);
    sign(f, (size_t)node->site.ipu);
    for (size_t i = 0; i < node->input_count; i++)
        sign(f, add_input(f, &stretch, node->in[i]));
    stretch.pattern = pattern_for(f, &f->known[0]);
    (void)IPU_PUSH(f->r->scratch, f->links, (link){.stretch = keep(f, stretch)});
}

static void list_nodes(finder *f, const ipu_graph *graph, bool includes_transfers) {
    ipu_repeats *r = f->r;
    (void)IPU_PUSH(r->scratch, r->nodes, NULL); /* a gap between graphs */
    for (size_t n = 0; n < graph->nodes.count; n++) {
        ipu_node *node = graph->nodes.items[n];
        size_t position = r->nodes.count;
        if (node->op == &ipu_op_variable || ipu_node_is_floating(node) ||
            !IPU_PUSH(r->scratch, r->nodes, node))
            continue;
        for (size_t i = 0; i < node->input_count; i++)
            r->spans[node->in[i]->id].last_read = position;
        for (size_t i = 0; i < node->output_count; i++)
            r->spans[node->out[i]->id] = (ipu_value_span){.made = position, .output = i};
        if (can_move(node, includes_transfers))
            start_stretch(f, node, position);
    }
    for (size_t i = 0; i < graph->results.count; i++)
        r->spans[graph->results.items[i]->id].last_read = SIZE_MAX;
}

/* Each input of `b` is made in `a`, is one of its inputs, or is new. */
static ipu_pattern *pattern_of_pair(finder *f, const ipu_stretch *a, const ipu_stretch *b) {
    if (a->end != b->first || f->r->nodes.items[a->first]->site.ipu != f->r->nodes.items[b->first]->site.ipu)
        return NULL;
    f->visit++;
    for (size_t i = 0; i < a->inputs.count; i++)
        f->marks[a->inputs.items[i]->id] = (mark){f->visit, i};
    sign(f, a->pattern->number);
    sign(f, b->pattern->number);
    for (size_t i = 0; i < b->inputs.count; i++) {
        const ipu_value_span *span = &f->r->spans[b->inputs.items[i]->id];
        const mark *m = &f->marks[b->inputs.items[i]->id];
        bool is_inside = span->made >= a->first;
        size_t shared = m->visit == f->visit ? 1 + m->input : 0;
        sign(f, is_inside ? 1 + span->made - a->first : 0);
        sign(f, is_inside ? span->output : shared);
    }
    return pattern_for(f, &f->known[1]);
}

static void count_pairs(finder *f) {
    link *links = f->links.items;
    for (size_t i = 0; i + 1 < f->links.count; i++) {
        if (!links[i].is_known)
            links[i].with_next = pattern_of_pair(f, links[i].stretch, links[i + 1].stretch);
        links[i].is_known = true;
        if (links[i].with_next)
            links[i].with_next->count = 0;
    }
    for (size_t i = 0; i + 1 < f->links.count; i++)
        if (links[i].with_next)
            links[i].with_next->count++;
}

/* Ties go by a scrambled order, or a long row of equally common pairs would join one pair in each round. */
static bool comes_first(const ipu_pattern *pair, const ipu_pattern *rival) {
    const uint64_t scrambler = 0x9E3779B97F4A7C15U;
    if (!rival)
        return true;
    if (pair->count != rival->count)
        return pair->count > rival->count;
    return pair->number * scrambler >= rival->number * scrambler;
}

static const ipu_stretch *joined(finder *f, ipu_pattern *pattern, const ipu_stretch *a,
                                 const ipu_stretch *b) {
    ipu_stretch both = {.pattern = pattern, .first = a->first, .end = b->end, .parts = {a, b}};
    f->visit++;
    for (size_t i = 0; i < a->inputs.count; i++)
        add_input(f, &both, a->inputs.items[i]);
    for (size_t i = 0; i < b->inputs.count; i++)
        if (f->r->spans[b->inputs.items[i]->id].made < a->first)
            add_input(f, &both, b->inputs.items[i]);
    return keep(f, both);
}

static bool join_pairs(finder *f) {
    link *links = f->links.items;
    const ipu_pattern *before = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < f->links.count; i++) {
        link current = links[i];
        ipu_pattern *pair = current.with_next;
        if (pair && (pair->count > 1 || pair->example) && comes_first(pair, before) &&
            comes_first(pair, links[i + 1].with_next)) {
            current = (link){.stretch = joined(f, pair, current.stretch, links[i + 1].stretch)};
            if (kept)
                links[kept - 1].is_known = false;
            i++;
        }
        before = links[i].with_next;
        links[kept++] = current;
    }
    bool has_joined = kept < f->links.count;
    f->links.count = kept;
    return has_joined;
}

void ipu_find_repeats(ipu_repeats *r, const ipu_module *module, bool includes_transfers) {
    finder f = {.r = r, .marks = IPU_NEW(r->scratch, mark, module->value_count)};
    r->spans = IPU_NEW(r->scratch, ipu_value_span, module->value_count);
    for (size_t g = 0; g < module->graphs.count && !r->scratch->failed; g++)
        list_nodes(&f, module->graphs.items[g], includes_transfers);
    for (int round = 0; round < MAX_ROUNDS && !r->scratch->failed; round++) {
        count_pairs(&f);
        if (!join_pairs(&f))
            break;
    }
    for (size_t i = 0; i < f.links.count; i++)
        (void)IPU_PUSH(r->scratch, r->longest, f.links.items[i].stretch);
}
