/* In cycle c, stage s works on pass c - s. The cycles in which some stages have no pass are written out one
 * by one; those in between are one repeat, which carries the values that are on their way to a later stage.
 * A cycle ends with the next one's loads, so that they share a visit to the host with its own stores. */
#include "base/arithmetic.h"
#include "engine/passes/stages.h"
#include "engine/passes/stash.h"

typedef struct writer {
    ipu_arena *scratch;
    ipu_stages stages;
    int64_t passes;
    ipu_site site;    /* of the pipeline's node */
    ipu_graph *graph; /* being written */
    /* By the id of a value in the body: entry k is what it was k cycles ago. A parameter has only entry 0. */
    ipu_value ***history;
    ipu_value_list delayed;
    ipu_stash **stashes_by_id; /* a value that has one needs only entry 0 of its history */
    IPU_VECTOR(ipu_stash *) stashes;
    IPU_VECTOR(ipu_cursor *) cursors;
} writer;

static ipu_value *read_value(const writer *w, const ipu_value *value, int stage) {
    if (ipu_value_is_floating(value))
        return ipu_clone_floating(w->graph, value);
    int age = value->producer ? stage - w->stages.values[value->id].stage : 0;
    const ipu_stash *stash = w->stashes_by_id[value->id];
    return stash && age > 0 ? ipu_stash_read(w->graph, stash, age) : w->history[value->id][age];
}

static ipu_value **read_values(const writer *w, size_t count, ipu_value *const *values, int stage) {
    ipu_value **current = IPU_NEW(w->scratch, ipu_value *, count);
    for (size_t i = 0; current && i < count; i++)
        current[i] = read_value(w, values[i], stage);
    return current;
}

static void record(const writer *w, const ipu_node *made, ipu_value *const *originals) {
    for (size_t i = 0; made && i < made->output_count; i++) {
        made->out[i]->name = originals[i]->name;
        w->history[originals[i]->id][0] = made->out[i];
    }
}

/* Later stages of the same cycle see a shared value's update. */
static void update_shared(const writer *w, int stage) {
    const ipu_graph *body = w->stages.body;
    for (size_t i = 0; i < body->results.count; i++) {
        size_t parameter = body->parameters.items[i]->id;
        if (w->stages.values[parameter].owner && w->stages.values[parameter].stage == stage)
            w->history[parameter][0] = w->history[body->results.items[i]->id][0];
    }
}

static void write_part(const writer *w, int number, ipu_stage_part part) {
    const ipu_stage *stage = &w->stages.items[number];
    if (part == IPU_STAGE_WORK && stage->work) {
        ipu_value **arguments = read_values(w, stage->reads.count, stage->reads.items, number);
        w->graph->module->site = w->site;
        record(w, ipu_emit_run(w->graph, &ipu_op_call, stage->work, 1, arguments), stage->results.items);
        update_shared(w, number);
        return;
    }
    for (size_t n = 0; n < stage->parts[part].count; n++) {
        const ipu_node *node = stage->parts[part].items[n];
        record(w, ipu_clone_node(w->graph, node, read_values(w, node->input_count, node->in, number), NULL),
               node->out);
    }
}

static bool is_active(const writer *w, int stage, int64_t cycle) {
    return stage != IPU_UNPLACED && cycle >= stage && cycle - stage < w->passes;
}

static void write_stages(const writer *w, ipu_stage_part part, int64_t cycle) {
    for (int stage = 0; stage < w->stages.count; stage++)
        if (is_active(w, stage, cycle))
            write_part(w, stage, part);
}

static void write_cycle(const writer *w, int64_t cycle) {
    const ipu_graph *body = w->stages.body;
    write_stages(w, IPU_STAGE_WORK, cycle);
    write_stages(w, IPU_STAGE_COPIES, cycle);
    write_stages(w, IPU_STAGE_STORES, cycle);
    for (size_t i = 0; i < body->results.count; i++) {
        size_t parameter = body->parameters.items[i]->id;
        if (!w->stages.values[parameter].owner && is_active(w, w->stages.values[parameter].stage, cycle))
            w->history[parameter][0] = w->history[body->results.items[i]->id][0];
    }
    for (size_t i = 0; i < w->delayed.count; i++) {
        size_t id = w->delayed.items[i]->id;
        for (int age = w->stages.values[id].delay; age > 0; age--)
            w->history[id][age] = w->history[id][age - 1];
    }
    for (size_t i = 0; i < w->stashes.count; i++) {
        size_t id = w->stashes.items[i]->original->id;
        if (is_active(w, w->stages.values[id].stage, cycle))
            ipu_stash_write(w->graph, w->stashes.items[i], w->history[id][0]);
    }
    for (size_t i = 0; i < w->cursors.count; i++)
        ipu_cursor_advance(w->graph, w->cursors.items[i]);
    write_stages(w, IPU_STAGE_LOADS, cycle + 1);
}

/* An entry of the history that crosses into the steady state's loop. */
typedef struct crossing {
    ipu_value **entry;
    const ipu_value *original;
} crossing;

typedef IPU_VECTOR(crossing) crossing_list;

static void list_parameters(const writer *w, crossing_list *list, bool carried) {
    const ipu_graph *body = w->stages.body;
    for (size_t i = 0; i < body->parameters.count; i++) {
        const ipu_value *parameter = body->parameters.items[i];
        const ipu_staged_value *staged = &w->stages.values[parameter->id];
        if (staged->owner ? carried && staged->owner == parameter
                          : (staged->stage != IPU_UNPLACED) == carried)
            (void)IPU_PUSH(w->scratch, *list, (crossing){w->history[parameter->id], parameter});
    }
}

static void list_waiting(const writer *w, crossing_list *list) {
    for (size_t i = 0; i < w->delayed.count; i++) {
        const ipu_value *value = w->delayed.items[i];
        for (int age = 1; age <= w->stages.values[value->id].delay; age++)
            (void)IPU_PUSH(w->scratch, *list, (crossing){&w->history[value->id][age], value});
    }
    for (size_t i = 0; i < w->stashes.count; i++)
        (void)IPU_PUSH(w->scratch, *list, (crossing){&w->stashes.items[i]->ring, w->stashes.items[i]->ring});
    for (size_t i = 0; i < w->cursors.count; i++)
        (void)IPU_PUSH(w->scratch, *list,
                       (crossing){&w->cursors.items[i]->position, w->cursors.items[i]->position});
}

static void write_steady_state(writer *w, int64_t cycles) {
    crossing_list list = {0};
    list_waiting(w, &list);
    for (int stage = 0; stage < w->stages.count; stage++) {
        const ipu_node_list *loads = &w->stages.items[stage].parts[IPU_STAGE_LOADS];
        for (size_t n = 0; n < loads->count; n++) {
            const ipu_value *loaded = loads->items[n]->out[0];
            (void)IPU_PUSH(w->scratch, list, (crossing){w->history[loaded->id], loaded});
        }
    }
    list_parameters(w, &list, true);
    size_t carried = list.count;
    list_parameters(w, &list, false);
    ipu_graph *outer = w->graph;
    ipu_graph *steady = ipu_module_add_graph(outer->module, "steady_state");
    ipu_value **arguments = IPU_NEW(w->scratch, ipu_value *, list.count);
    if (!steady || !arguments || ipu_module_failed(outer->module))
        return;
    for (size_t i = 0; i < list.count; i++) {
        const crossing *c = &list.items[i];
        arguments[i] = *c->entry;
        *c->entry = ipu_parameter_like(steady, c->original);
        if (!*c->entry)
            return;
        (*c->entry)->name = c->original->name;
    }
    w->graph = steady;
    write_cycle(w, w->stages.count - 1);
    w->graph = outer;
    for (size_t i = 0; i < carried; i++)
        (void)IPU_PUSH(&outer->module->arena, steady->results, *list.items[i].entry);
    outer->module->site = w->site;
    const ipu_node *loop = ipu_emit_run(outer, &ipu_op_repeat, steady, cycles, arguments);
    for (size_t i = 0; loop && i < list.count; i++)
        *list.items[i].entry = i < carried ? loop->out[i] : arguments[i];
}

static ipu_cursor *cursor_for(writer *w, const ipu_value *value, int depth) {
    for (size_t i = 0; i < w->cursors.count; i++)
        if (w->cursors.items[i]->depth == depth && w->cursors.items[i]->site.ipu == value->ipu &&
            w->cursors.items[i]->site.on_io_tiles == value->on_io_tiles)
            return w->cursors.items[i];
    ipu_cursor *cursor = IPU_NEW(w->scratch, ipu_cursor, 1);
    if (!cursor || !IPU_PUSH(w->scratch, w->cursors, cursor))
        return NULL;
    *cursor = ipu_cursor_start(w->graph, value, depth);
    return cursor;
}

static void start_stash(writer *w, const ipu_value *value, int depth) {
    ipu_cursor *cursor = cursor_for(w, value, depth);
    ipu_stash *stash = IPU_NEW(w->scratch, ipu_stash, 1);
    if (!cursor || !stash || !IPU_PUSH(w->scratch, w->stashes, stash))
        return;
    *stash = ipu_stash_start(w->graph, value, cursor);
    w->stashes_by_id[value->id] = stash;
}

static bool start_history(writer *w, const ipu_node *node) {
    const ipu_graph *body = w->stages.body;
    w->stashes_by_id = IPU_NEW(w->scratch, ipu_stash *, body->module->value_count);
    w->history = IPU_NEW(w->scratch, ipu_value **, body->module->value_count);
    if (w->scratch->failed)
        return false;
    for (size_t i = 0; i < body->parameters.count; i++) {
        const ipu_value *parameter = body->parameters.items[i];
        const ipu_value *owner = w->stages.values[parameter->id].owner;
        w->history[parameter->id] = owner && owner != parameter
                                        ? w->history[owner->id]
                                        : ipu_arena_copy(w->scratch, &node->in[i], 1, sizeof(ipu_value *));
    }
    for (size_t n = 0; n < body->nodes.count; n++) {
        for (size_t i = 0; i < body->nodes.items[n]->output_count; i++) {
            ipu_value *value = body->nodes.items[n]->out[i];
            int delay = w->stages.values[value->id].delay;
            w->history[value->id] = IPU_NEW(w->scratch, ipu_value *, delay + 1);
            if (ipu_deserves_stash(value, delay))
                start_stash(w, value, delay);
            else if (delay)
                (void)IPU_PUSH(w->scratch, w->delayed, value);
        }
    }
    return !w->scratch->failed;
}

static ipu_status *write_pipeline(ipu_compilation *c, ipu_node *node) {
    const ipu_graph *body = node->payload.graphs[0];
    writer w = {.scratch = &c->scratch,
                .passes = ipu_node_int(node, "count", 0),
                .site = node->site,
                .graph = node->graph};
    IPU_TRY(ipu_find_stages(w.scratch, node, &w.stages));
    if (!start_history(&w, node))
        return ipu_no_memory();
    int last = w.stages.count - 1;
    int64_t steady_cycles = w.passes - 1 - last; /* all stages work in these, and load for the next */
    write_stages(&w, IPU_STAGE_LOADS, 0);
    for (int64_t cycle = 0; cycle < w.passes + last; cycle++) {
        if (cycle == last && steady_cycles > 0) {
            write_steady_state(&w, steady_cycles);
            cycle += steady_cycles;
        }
        write_cycle(&w, cycle);
    }
    for (size_t i = 0; i < node->output_count; i++)
        ipu_replace(node->out[i], w.history[body->parameters.items[i]->id][0]);
    c->stages = (int)ipu_max64(c->stages, w.stages.count);
    return NULL;
}

static bool rewrite_node(ipu_node *node, void *context) {
    if (node->op != &ipu_op_pipeline)
        return false;
    ipu_status *status = write_pipeline(context, node);
    if (status)
        ipu_module_fail(node->graph->module, status);
    return true;
}

ipu_status *ipu_pass_pipeline(ipu_compilation *c) {
    return ipu_rewrite_module(c->module, rewrite_node, c);
}
