/* Cutting a model into pipeline stages. A trial lowering on one IPU prices its ops. A pipeline cycle then
 * takes about its slowest stage plus its slowest transfer, and the cuts minimise that within memory. */
#include "base/arithmetic.h"
#include "engine/lower/lower.h"
#include "engine/ops/inner.h"
#include "engine/passes/passes.h"

/* The point just before a node. */
typedef struct point {
    int64_t cycles, tile_bytes; /* of all the nodes before it: their steps, and what they keep on a tile */
    int64_t crossing_bytes;
    int64_t link_cycles[2]; /* for those bytes, out of an even and out of an odd IPU */
    bool can_cut;
} point;

typedef struct splitter {
    const ipu_graph *graph;
    point *points; /* one more than there are nodes */
    size_t end;
    int stages;
    int64_t room_bytes;    /* on a tile, for what stages keep there */
    int64_t host_cycles;   /* link copies run beside the host's, so they are free up to this */
    size_t *latest, *cuts; /* stage k ends at cuts[k], which is at most latest[k] */
} splitter;

typedef struct limits {
    int64_t stage_cycles, tile_bytes, link_cycles;
} limits;

/* Loads and stores go wherever their neighbours do. */
static bool is_split(const ipu_node *node) {
    return !ipu_node_is_floating(node) && !node->payload.stream;
}

static int64_t constant_bytes(const ipu_node *node) {
    int64_t bytes = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        const ipu_value *value = node->in[i];
        while (value->is_static && value->producer->input_count)
            value = value->producer->in[0];
        bytes += value->is_static ? ipu_type_bytes(&value->type) : 0;
    }
    return bytes;
}

/* The cap keeps sums of these in range. */
int64_t ipu_step_work_cycles(const ipu_step *step) {
    const int64_t cap = (int64_t)1 << 40;
    const ipu_sequence *sides[] = {step->body, step->otherwise};
    int64_t slower = 0;
    for (size_t side = 0; side < IPU_COUNT(sides) && sides[side]; side++) {
        int64_t cycles = 0;
        for (size_t i = 0; i < sides[side]->steps.count; i++)
            cycles += ipu_step_work_cycles(sides[side]->steps.items[i]);
        slower = ipu_max64(slower, cycles);
    }
    if (step->kind == IPU_STEP_REPEAT)
        slower = step->count > cap / (slower + 1) ? cap : slower * step->count;
    return step->kind == IPU_STEP_TRANSFER ? 0 : ipu_min64(cap, slower + ipu_clock_total(&step->cost));
}

static void read_trial(splitter *s, const ipu_executable *trial, double fill) {
    const ipu_program *program = trial->program;
    const ipu_memory_use *use = trial->memory;
    int64_t tiles = program->target.tiles;
    int64_t step_bytes = (use->code_bytes / tiles - program->target.reserved_bytes) /
                         ipu_max64((int64_t)program->steps.count, 1);
    for (size_t i = 0; i < program->steps.count; i++) {
        const ipu_step *step = program->steps.items[i];
        s->host_cycles = ipu_max64(s->host_cycles, step->cost.host);
        if (step->kind == IPU_STEP_TRANSFER)
            continue;
        s->points[step->owner + 1].tile_bytes += step_bytes;
    }
    for (size_t i = 0; i < program->main.steps.count; i++) {
        const ipu_step *step = program->main.steps.items[i];
        s->points[step->owner + 1].cycles += ipu_step_work_cycles(step);
    }
    for (size_t n = 0; n < s->end; n++) {
        const ipu_node *node = s->graph->nodes.items[n];
        s->points[n + 1].cycles += s->points[n].cycles;
        s->points[n + 1].tile_bytes +=
            s->points[n].tile_bytes + (is_split(node) ? constant_bytes(node) / tiles : 0);
    }
    int64_t passing_bytes = (use->total_bytes - use->always_live_bytes - use->code_bytes) / tiles;
    s->room_bytes =
        (int64_t)(fill * (double)program->target.tile_bytes) - program->target.reserved_bytes - passing_bytes;
}

static ipu_status *price_nodes(splitter *s, const ipu_compilation *c) {
    ipu_compile_options options = c->options;
    options.ipus = options.replicas = 1;
    options.estimate_only = true;
    for (size_t n = 0; n < s->end; n++) {
        ipu_node *node = s->graph->nodes.items[n];
        node->site.ipu = 0;
        for (size_t i = 0; i < node->output_count; i++)
            node->out[i]->ipu = 0;
        ipu_place_inner_graphs(node, 0);
    }
    ipu_executable *trial;
    IPU_TRY(ipu_lower(c->module, &options, &trial));
    read_trial(s, trial, c->split_fill);
    ipu_executable_destroy(trial);
    return NULL;
}

/* A value crosses every point from where it is first on an IPU to its last reader. */
static void price_cuts(splitter *s, const ipu_target *target, size_t *reached) {
    for (size_t n = 0; n < s->end; n++) {
        const ipu_node *node = s->graph->nodes.items[n];
        if (!is_split(node))
            continue;
        for (size_t i = 0; i < node->input_count; i++) {
            const ipu_value *input = node->in[i];
            if (reached[input->id]) {
                s->points[reached[input->id]].crossing_bytes += ipu_type_bytes(&input->type);
                s->points[n + 1].crossing_bytes -= ipu_type_bytes(&input->type);
            }
            reached[input->id] = input->is_static ? 0 : n + 1;
        }
        for (size_t i = 0; i < node->output_count; i++)
            reached[node->out[i]->id] = n + 1;
    }
    for (size_t n = 1; n < s->end; n++) {
        point *p = &s->points[n];
        p->crossing_bytes += p[-1].crossing_bytes;
        for (int from = 0; p->can_cut && from < 2; from++)
            p->link_cycles[from] = ipu_link_cycles(target, from, from + 1, p->crossing_bytes);
    }
}

/* Cuts fall between the user's ops, and leave work on both sides. Returns how many there can be. */
static int mark_cuts(splitter *s) {
    int count = 0;
    int64_t cycles_at_last_cut = 0;
    const ipu_origin *origin = NULL;
    for (size_t n = 0; n < s->end; n++) {
        const ipu_node *node = s->graph->nodes.items[n];
        point *p = &s->points[n];
        if (!is_split(node) || node->site.origin == origin)
            continue;
        origin = node->site.origin;
        p->can_cut = p->cycles > cycles_at_last_cut && p->cycles < s->points[s->end].cycles;
        cycles_at_last_cut = p->cycles;
        count += p->can_cut;
    }
    return count;
}

static bool may_end(const splitter *s, int stage, size_t n, const limits *l) {
    return s->points[n].can_cut && s->points[n].link_cycles[stage % 2] <= l->link_cycles;
}

/* Each stage takes all that it can, short of leaving the later ones nowhere to end. */
static bool cut_within(splitter *s, const limits *l) {
    size_t n = s->latest[s->stages - 1] = s->end;
    for (int stage = s->stages - 2; stage >= 0; stage--) {
        while (--n > 0 && !may_end(s, stage, n, l)) {
        }
        if (n == 0)
            return false;
        s->latest[stage] = n;
    }
    for (int stage = 0; stage < s->stages; stage++) {
        size_t start = stage ? s->cuts[stage - 1] : 0;
        const point *from = &s->points[start];
        s->cuts[stage] = start;
        for (n = start + 1; n <= s->latest[stage] && s->points[n].cycles - from->cycles <= l->stage_cycles &&
                            s->points[n].tile_bytes - from->tile_bytes <= l->tile_bytes;
             n++)
            if (n == s->end || may_end(s, stage, n, l))
                s->cuts[stage] = n;
        if (s->cuts[stage] == start)
            return false;
    }
    return s->cuts[s->stages - 1] == s->end;
}

/* Lowers one field of `l`, under which the cut works, as far as it still does. */
static void tighten(splitter *s, limits *l, int64_t *field) {
    int64_t works = *field;
    for (int64_t fails = -1; works - fails > 1;) {
        *field = fails + (works - fails) / 2;
        *(cut_within(s, l) ? &works : &fails) = *field;
    }
    *field = works;
}

static int64_t cycle_cost(const splitter *s, const limits *l) {
    return l->stage_cycles + ipu_max64(l->link_cycles, s->host_cycles);
}

static void choose_cuts(splitter *s) {
    const point *all = &s->points[s->end];
    limits loosest = {all->cycles, all->tile_bytes, INT64_MAX / 2};
    tighten(s, &loosest, &loosest.tile_bytes);
    loosest.tile_bytes = ipu_max64(loosest.tile_bytes, s->room_bytes);
    limits best = loosest;
    for (limits l = loosest; cut_within(s, &l);) {
        tighten(s, &l, &l.stage_cycles);
        tighten(s, &l, &l.link_cycles);
        if (cycle_cost(s, &l) < cycle_cost(s, &best))
            best = l;
        /* Next, ask for cheaper links and see what that costs in balance. */
        l.link_cycles -= l.link_cycles / 16 + 1;
        l.stage_cycles = all->cycles;
    }
    cut_within(s, &best);
}

ipu_status *ipu_split_into_stages(ipu_compilation *c) {
    const ipu_graph *graph = ipu_module_main(c->module);
    splitter s = {.graph = graph,
                  .points = IPU_NEW(&c->scratch, point, graph->nodes.count + 1),
                  .end = graph->nodes.count,
                  .latest = IPU_NEW(&c->scratch, size_t, c->options.ipus),
                  .cuts = IPU_NEW(&c->scratch, size_t, c->options.ipus)};
    size_t *reached = IPU_NEW(&c->scratch, size_t, c->module->value_count);
    if (c->scratch.failed)
        return ipu_no_memory();
    IPU_TRY(price_nodes(&s, c));
    s.stages = (int)ipu_min64(c->options.ipus, mark_cuts(&s) + 1);
    if (s.stages == 1)
        return NULL;
    price_cuts(&s, &c->options.target, reached);
    choose_cuts(&s);
    int stage = 0;
    for (size_t n = 0; n < s.end; n++) {
        ipu_node *node = graph->nodes.items[n];
        stage += n == s.cuts[stage];
        node->site.ipu = node->site.stage = is_split(node) ? stage : IPU_UNPLACED;
    }
    c->was_split = true;
    return NULL;
}
