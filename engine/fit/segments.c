/* Where a model's stages can begin, and what the stretches in between cost. */
#include "base/arithmetic.h"
#include "engine/alias/alias.h"
#include "engine/fit/fit.h"
#include "engine/lower/sources.h"
#include "engine/passes/compile.h"
#include "engine/passes/passes.h"
#include "engine/schedule/scheduler.h"

#include <string.h>

enum {
    MAX_SEGMENTS = 512
};

typedef struct divider {
    ipu_fit *fit;
    ipu_arena scratch;
    const ipu_graph *graph; /* of the copy */
    IPU_VECTOR(ipu_segment) segments;
} divider;

static void add_segment(divider *d, const char *name, size_t first_node) {
    if (!d->segments.count || first_node > d->segments.items[d->segments.count - 1].first_node)
        (void)IPU_PUSH(&d->fit->arena, d->segments, (ipu_segment){.name = name, .first_node = first_node});
}

static bool is_work(const ipu_node *node) {
    return node->input_count && node->output_count && !node->out[0]->is_static;
}

/* Of the layers that begin with the same op, the outermost stands for all. In PopART, any op can begin a
 * stage. */
static void list_segments(divider *d) {
    const ipu_fit *fit = d->fit;
    const ipu_graph *graph = fit->model->graphs.items[0];
    add_segment(d, "", 0);
    size_t seen = 0;
    for (size_t i = 0; i < fit->layers.count; i++) {
        const ipu_layer *layer = fit->layers.items[i];
        while (seen < layer->first_node && !is_work(graph->nodes.items[seen]))
            seen++;
        if (seen < layer->first_node && !layer->is_repeated) {
            add_segment(d, layer->name, layer->first_node);
            seen = layer->first_node;
        }
    }
    for (size_t n = 0, first = 0; fit->front_end == IPU_FRONT_END_POPART && n < graph->nodes.count; n++) {
        const ipu_node *node = graph->nodes.items[n];
        if (node->site.origin != graph->nodes.items[first]->site.origin)
            first = n;
        bool is_own = node->site.origin && ipu_node_result(node) && node->out[0]->name;
        if (is_work(node) && is_own && seen++)
            add_segment(d, node->out[0]->name, first);
    }
}

/* The copy's nodes are recognised by their origins. */
static void assign_nodes(divider *d) {
    ipu_fit *fit = d->fit;
    const ipu_graph *graph = fit->model->graphs.items[0];
    ipu_map segments = {0};
    for (size_t n = 0, s = 0; n < graph->nodes.count; n++) {
        s += s + 1 < d->segments.count && d->segments.items[s + 1].first_node == n;
        const ipu_node *node = graph->nodes.items[n];
        const void *key = (const void *)&node->site.origin;
        bool is_placed =
            fit->front_end == IPU_FRONT_END_POPTORCH ? node->site.ipu != IPU_UNPLACED : node->input_count > 0;
        if (is_placed && !ipu_map_get(&segments, key, sizeof(void *)))
            ipu_map_put(&d->scratch, &segments, key, sizeof(void *), &d->segments.items[s]);
    }
    for (size_t n = 0; n < d->graph->nodes.count; n++) {
        const ipu_segment *segment =
            ipu_map_get(&segments, (const void *)&d->graph->nodes.items[n]->site.origin, sizeof(void *));
        fit->segments_of_nodes[n] = segment ? (int)(segment - d->segments.items) : IPU_UNPLACED;
    }
}

/* The segments that make or first read a value, and that last read it, counted from 1. */
typedef struct reach {
    int first, last;
} reach;

static void find_reaches(const divider *d, reach *reaches) {
    for (size_t n = 0; n < d->graph->nodes.count; n++) {
        const ipu_node *node = d->graph->nodes.items[n];
        int segment = d->fit->segments_of_nodes[n] + 1;
        for (size_t i = 0; segment && node->op != &ipu_op_assign && i < node->input_count; i++) {
            reach *r = &reaches[node->in[i]->id];
            *r = (reach){r->first ? r->first : segment, (int)ipu_max64(r->last, segment)};
        }
        for (size_t i = 0; node->input_count && i < node->output_count; i++)
            reaches[node->out[i]->id] = (reach){segment, segment};
    }
}

static const ipu_value *find_tied_weight(const divider *d, const reach *reaches) {
    const ipu_value *tied = NULL;
    for (size_t n = 0; n < d->graph->nodes.count; n++) {
        const ipu_value *value = ipu_node_result(d->graph->nodes.items[n]);
        if (value && value->producer->op == &ipu_op_variable &&
            2 * (size_t)(reaches[value->id].last - reaches[value->id].first) > d->segments.count &&
            (!tied || ipu_type_bytes(&value->type) > ipu_type_bytes(&tied->type)))
            tied = value;
    }
    if (tied) {
        d->fit->tied.first = (size_t)reaches[tied->id].first - 1;
        d->fit->tied.last = (size_t)reaches[tied->id].last - 1;
        d->fit->tied.bytes = (double)ipu_type_bytes(&tied->type);
    }
    return tied;
}

/* Until they are summed, a segment's own figures are in the entry after it. */
static void weigh_value(const divider *d, const ipu_value *value, reach r, bool can_cross) {
    const ipu_node *maker = value->producer;
    const ipu_hints *hints = maker->site.origin ? maker->site.origin->hints : NULL;
    double bytes = (double)ipu_type_bytes(&value->type);
    ipu_segment *own = &d->segments.items[r.first];
    if (maker->op == &ipu_op_variable || maker->op == &ipu_op_constant)
        own->weight_bytes += bytes;
    else if (ipu_viewed_value(value) == value && !value->is_static)
        own->activation_bytes += bytes;
    if (hints && hints->recomputation == IPU_HINT_CHECKPOINT) {
        own->checkpoint_bytes += bytes;
        own->checkpoints++;
    }
    for (int s = r.first; can_cross && !value->is_static && s < r.last; s++)
        d->segments.items[s].crossing_bytes += bytes;
}

static void weigh_values(divider *d) {
    reach *reaches = IPU_NEW(&d->scratch, reach, d->fit->copy->value_count);
    if (!reaches)
        return;
    find_reaches(d, reaches);
    const ipu_value *tied = find_tied_weight(d, reaches);
    for (size_t n = 0; n < d->graph->nodes.count; n++) {
        const ipu_node *node = d->graph->nodes.items[n];
        for (size_t i = 0; i < node->output_count; i++)
            if (reaches[node->out[i]->id].first)
                weigh_value(d, node->out[i], reaches[node->out[i]->id], node->out[i] != tied);
    }
}

static const char marker[] = "segment";

/* An op's line outlasts every pass, and its gradient has it too. So here the line is its segment's number. */
static void mark_segments(divider *d, ipu_module *marked) {
    ipu_map origins = {0};
    for (size_t n = 0; n < d->graph->nodes.count; n++) {
        ipu_site *site = &ipu_module_main(marked)->nodes.items[n]->site;
        site->ipu = site->stage = IPU_UNPLACED;
        if (!site->origin || d->fit->segments_of_nodes[n] == IPU_UNPLACED)
            continue;
        ipu_origin *origin = ipu_map_get(&origins, (const void *)&site->origin, sizeof(void *));
        if (!origin) {
            ipu_origin made = {
                site->origin->kind,       NULL, marker, d->fit->segments_of_nodes[n], site->origin->hints,
                site->origin->is_gradient};
            origin = ipu_arena_copy(&marked->arena, &made, 1, sizeof made);
            ipu_map_put(&d->scratch, &origins, (const void *)&site->origin, sizeof(void *), origin);
        }
        site->origin = origin;
    }
}

static void read_trial(const divider *d, const ipu_executable *trial) {
    for (size_t i = 0; i < trial->program->main.steps.count; i++) {
        const ipu_step *step = trial->program->main.steps.items[i];
        const ipu_origin *op = &trial->sources->ops.items[ipu_source_of_step(trial, step)->op];
        if (!op->file || strcmp(op->file, marker) != 0)
            continue;
        ipu_segment *own = &d->segments.items[op->line + 1];
        *(strstr(op->kind, " gradient") ? &own->backward_cycles : &own->forward_cycles) +=
            (double)ipu_step_work_cycles(step);
    }
    d->fit->kept_per_weight_byte = (double)trial->memory[0].always_live_bytes;
}

/* One micro-batch on one IPU, with no op standing for another. */
static ipu_status *run_trial(const divider *d, const ipu_module *marked, ipu_schedule *schedule) {
    static const struct {
        const char *name;
        int64_t value;
    } plain[] = {{"batches", 1}, {"accumulation", 1}, {"sharding", 0}, {"pipelining", 0}, {"recompute", 0}};
    for (size_t i = 0; i < IPU_COUNT(plain); i++)
        IPU_TRY(ipu_schedule_set_int(schedule, plain[i].name, plain[i].value));
    for (size_t i = 0; i < schedule->anchors.count; i++)
        schedule->anchors.items[i]->period = 1;
    ipu_options options = *d->fit->options;
    options.compile = ipu_estimate_options(&options);
    options.compile.ipus = 1;
    options.compile.outline = false;
    const ipu_module *program;
    IPU_TRY(ipu_schedule_build(schedule, marked, &options, &program));
    ipu_executable *trial;
    IPU_TRY(ipu_compile(program, &options.compile, &trial));
    read_trial(d, trial);
    ipu_executable_destroy(trial);
    return NULL;
}

static ipu_status *price_segments(divider *d) {
    ipu_module *marked;
    IPU_TRY(ipu_module_clone(d->fit->copy, &marked));
    mark_segments(d, marked);
    ipu_schedule *schedule;
    ipu_status *status = ipu_schedule_derive(d->fit->schedule, &schedule);
    if (!status)
        status = run_trial(d, marked, schedule);
    ipu_schedule_destroy(schedule);
    ipu_module_destroy(marked);
    return status;
}

static void sum_segments(const divider *d) {
    for (ipu_segment *s = d->segments.items + 1; s < d->segments.items + d->segments.count; s++) {
        s->forward_cycles += s[-1].forward_cycles;
        s->backward_cycles += s[-1].backward_cycles;
        s->weight_bytes += s[-1].weight_bytes;
        s->activation_bytes += s[-1].activation_bytes;
        s->checkpoint_bytes += s[-1].checkpoint_bytes;
        s->checkpoints += s[-1].checkpoints;
    }
}

/* A long model keeps only the place with the least traffic in each run of them. */
static void thin_out(divider *d) {
    ipu_fit *fit = d->fit;
    size_t count = d->segments.count - 1;
    size_t run = (count + MAX_SEGMENTS - 1) / MAX_SEGMENTS;
    int *numbers = IPU_NEW(&d->scratch, int, count);
    if (!numbers)
        return;
    ipu_segment *segments = d->segments.items;
    size_t kept = 1;
    for (size_t first = 1; first < count; first += run) {
        size_t end = first + run < count ? first + run : count;
        size_t best = first;
        for (size_t s = first; s < end; s++)
            best = segments[s].crossing_bytes < segments[best].crossing_bytes ? s : best;
        for (size_t s = first; s < end; s++)
            numbers[s] = (int)kept - (s < best);
        segments[kept++] = segments[best];
    }
    segments[kept] = segments[count];
    for (size_t n = 0; n < d->graph->nodes.count; n++)
        if (fit->segments_of_nodes[n] != IPU_UNPLACED)
            fit->segments_of_nodes[n] = numbers[fit->segments_of_nodes[n]];
    fit->tied.first = (size_t)numbers[fit->tied.first];
    fit->tied.last = (size_t)numbers[fit->tied.last];
    fit->segments = segments;
    fit->segment_count = kept;
    fit->kept_per_weight_byte /= segments[kept].weight_bytes + 1;
}

static ipu_status *divide(divider *d) {
    ipu_fit *fit = d->fit;
    IPU_TRY(ipu_module_resolve(fit->model, &fit->copy));
    d->graph = ipu_module_main(fit->copy);
    fit->segments_of_nodes = IPU_NEW(&fit->arena, int, d->graph->nodes.count);
    list_segments(d);
    add_segment(d, "", SIZE_MAX);
    if (fit->arena.failed)
        return ipu_no_memory();
    assign_nodes(d);
    weigh_values(d);
    IPU_TRY(price_segments(d));
    sum_segments(d);
    thin_out(d);
    return d->scratch.failed ? ipu_no_memory() : NULL;
}

bool ipu_fit_divide(ipu_fit *fit) {
    if (!fit->copy && !ipu_fit_failed(fit)) {
        divider d = {.fit = fit};
        ipu_fit_accepts(fit, divide(&d));
        ipu_arena_release(&d.scratch);
    }
    return fit->segment_count && !ipu_fit_failed(fit);
}
