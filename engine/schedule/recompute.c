/* Recomputation: the backward pass makes forward values again, just before it first reads them. */
#include "engine/schedule/recompute.h"

#include "engine/ops/composites.h"
#include "engine/ops/scheduled.h"

#include <stdlib.h>
#include <string.h>

static int hint_of(const ipu_node *node) {
    const ipu_origin *origin = node->site.origin;
    return origin && origin->hints ? (int)origin->hints->recomputation : 0;
}

static bool is_forward_work(const ipu_node *node) {
    return !node->site.is_backward && node->output_count && !node->out[0]->is_static &&
           node->op != &ipu_op_variable;
}

static bool is_repeatable(const ipu_node *node) {
    bool is_collective = (node->op->flags & IPU_OP_UNFOLDED) && ipu_node_attr(node, "groups");
    if (is_collective || ipu_node_has_effects(node) || ipu_node_attr(node, "ipus") ||
        node->op == &ipu_op_copy || node->op == &ipu_op_step_seed)
        return false;
    for (int side = 0; side < 2 && node->payload.graphs[side]; side++)
        for (size_t n = 0; n < node->payload.graphs[side]->nodes.count; n++)
            if (!is_repeatable(node->payload.graphs[side]->nodes.items[n]))
                return false;
    return true;
}

/* A batch norm's running statistics only pass through it. Its twin does without them. */
static bool is_running_input(const ipu_node *node, size_t input) {
    return node->op == &ipu_op_batch_norm_training && input > 2;
}

static bool is_running_result(const ipu_value *value) {
    const ipu_node *node = value->producer;
    return node->op == &ipu_op_batch_norm_training && (value == node->out[1] || value == node->out[2]);
}

/* By the time of a later stage, later micro-batches have changed a variable that the model assigns. */
static bool reads_running_state(const ipu_scheduler *s, const ipu_node *node) {
    for (size_t i = 0; s->is_pipelined && i < node->input_count; i++) {
        if (is_running_input(node, i))
            continue;
        const ipu_value *source = ipu_viewed_value(node->in[i]);
        for (size_t w = 0; source->producer->op == &ipu_op_variable && w < s->weights.count; w++)
            if (s->weights.items[w].variable == source && s->weights.items[w].assigned)
                return true;
    }
    return false;
}

static bool is_norm(const ipu_node *node) {
    return strstr(node->op->name, "_norm") && node->op != &ipu_op_random_normal;
}

static bool is_chosen(const ipu_node *node, ipu_recomputation mode) {
    if (hint_of(node))
        return hint_of(node) == IPU_HINT_RECOMPUTE;
    return mode == IPU_RECOMPUTE_NORMS ? is_norm(node) : mode != IPU_RECOMPUTE_NONE;
}

/* Nothing is gained by making again what leads from the last checkpoints to the loss. */
static void keep_last_stretch(ipu_scheduler *s, bool *is_repeated) {
    bool *is_reached = IPU_NEW(&s->scratch, bool, s->module->value_count);
    if (!is_reached)
        return;
    int last_turn = ipu_turn_of(s, &s->loss->producer->site);
    *ipu_repeat_flag(is_reached, s->loss) = true;
    for (size_t n = s->g->nodes.count; n-- > 0;) {
        const ipu_node *node = s->g->nodes.items[n];
        if (!is_forward_work(node) || !is_reached[node->out[0]->id] || !is_repeated[node->out[0]->id] ||
            hint_of(node) || ipu_turn_of(s, &node->site) != last_turn)
            continue;
        is_repeated[node->out[0]->id] = false;
        for (size_t i = 0; i < node->input_count; i++)
            *ipu_repeat_flag(is_reached, node->in[i]) = true;
    }
}

static void choose_nodes(ipu_scheduler *s, ipu_recomputation mode, bool *is_repeated) {
    if (mode != IPU_RECOMPUTE_NONE && (s->phases > 1 || (s->stages > 1 && mode == IPU_RECOMPUTE_STANDARD)))
        mode = IPU_RECOMPUTE_STAGES;
    for (size_t n = 0; n < s->g->nodes.count; n++) {
        const ipu_node *node = s->g->nodes.items[n];
        if (!is_forward_work(node))
            continue;
        if (ipu_viewed_value(node->out[0]) == node->out[0])
            is_repeated[node->out[0]->id] =
                is_chosen(node, mode) && is_repeatable(node) && !reads_running_state(s, node);
        else if (hint_of(node) == IPU_HINT_CHECKPOINT)
            *ipu_repeat_flag(is_repeated, node->out[0]) = false;
    }
    if (mode == IPU_RECOMPUTE_STANDARD)
        ipu_choose_checkpoints(s, is_repeated);
    else if (mode == IPU_RECOMPUTE_STAGES || mode == IPU_RECOMPUTE_ALL)
        keep_last_stretch(s, is_repeated);
}

typedef struct due_node {
    const ipu_node *node;
    size_t position;
} due_node;

typedef struct recomputer {
    ipu_scheduler *s;
    bool *is_repeated;
    const ipu_node **twins; /* by the id of a node's first result; itself while it is due */
    IPU_VECTOR(due_node) due;
    size_t *positions; /* by the same id */
    ipu_map origins;   /* of the twins, by the originals' */
} recomputer;

/* What a stage or phase gets from an earlier one is its input, and is kept. */
static bool is_made_again(const recomputer *r, const ipu_value *value, const ipu_site *reader) {
    const ipu_scheduler *s = r->s;
    int turns = s->is_pipelined ? s->stages : s->phases;
    return !value->producer->site.is_backward && *ipu_repeat_flag(r->is_repeated, value) &&
           !is_running_result(ipu_viewed_value(value)) &&
           ipu_turn_of(s, &ipu_viewed_value(value)->producer->site) + ipu_turn_of(s, reader) ==
               2 * (turns - 1);
}

static void require_inputs(recomputer *r, const ipu_node *node, const ipu_site *reader) {
    for (size_t i = 0; i < node->input_count; i++) {
        const ipu_node *maker = node->in[i]->producer;
        if (!is_running_input(node, i) && is_made_again(r, node->in[i], reader) &&
            !r->twins[maker->out[0]->id] &&
            IPU_PUSH(&r->s->scratch, r->due, (due_node){maker, r->positions[maker->out[0]->id]}))
            r->twins[maker->out[0]->id] = maker;
    }
}

static ipu_value *read_again(const recomputer *r, ipu_value *value, const ipu_site *reader) {
    if (!is_made_again(r, value, reader))
        return value;
    size_t output = 0;
    while (value->producer->out[output] != value)
        output++;
    return r->twins[value->producer->out[0]->id]->out[output];
}

static const ipu_origin *twin_origin(recomputer *r, const ipu_origin *origin) {
    ipu_arena *arena = &r->s->module->arena;
    ipu_origin *twin = ipu_map_get(&r->origins, (const void *)&origin, sizeof(void *));
    if (twin || !origin)
        return twin;
    twin = ipu_arena_copy(arena, origin, 1, sizeof *origin);
    if (twin)
        twin->kind = ipu_arena_format(arena, "%s recomputed", origin->kind);
    ipu_map_put(&r->s->scratch, &r->origins, (const void *)&origin, sizeof(void *), twin);
    return twin;
}

static void make_twin(recomputer *r, const ipu_node *node, const ipu_site *reader) {
    ipu_value **inputs = IPU_NEW(&r->s->scratch, ipu_value *, node->input_count);
    for (size_t i = 0; inputs && i < node->input_count; i++)
        inputs[i] = is_running_input(node, i) ? ipu_filled(r->s->g, &node->in[i]->type, 0)
                                              : read_again(r, node->in[i], reader);
    ipu_node twin = *node;
    twin.site.origin = twin_origin(r, node->site.origin);
    twin.site.stage = reader->stage;
    twin.site.phase = reader->phase;
    twin.site.is_backward = true;
    if (!ipu_scheduler_failed(r->s))
        r->twins[node->out[0]->id] = ipu_clone_node(r->s->g, &twin, inputs, NULL);
}

static int by_position(const void *first, const void *second) {
    size_t a = ((const due_node *)first)->position;
    size_t b = ((const due_node *)second)->position;
    return (a > b) - (a < b);
}

static bool visit(ipu_node *node, void *context) {
    recomputer *r = context;
    if (!node->site.is_backward) {
        if (node->output_count)
            r->positions[node->out[0]->id] = r->s->g->nodes.count;
        return false;
    }
    r->due.count = 0;
    require_inputs(r, node, &node->site);
    for (size_t i = 0; i < r->due.count; i++)
        require_inputs(r, r->due.items[i].node, &node->site);
    if (r->due.count > 1)
        qsort(r->due.items, r->due.count, sizeof *r->due.items, by_position);
    for (size_t i = 0; i < r->due.count && !ipu_scheduler_failed(r->s); i++)
        make_twin(r, r->due.items[i].node, &node->site);
    for (size_t i = 0; i < node->input_count && !ipu_scheduler_failed(r->s); i++)
        if (!is_running_input(node, i))
            node->in[i] = read_again(r, node->in[i], &node->site);
    return false;
}

void ipu_recompute(ipu_scheduler *s) {
    ipu_recomputation mode =
        (ipu_recomputation)ipu_setting_int(s->schedule, NULL, "recompute", IPU_RECOMPUTE_NONE);
    bool is_manual = false;
    for (size_t n = 0; n < s->g->nodes.count; n++)
        is_manual |= hint_of(s->g->nodes.items[n]) == IPU_HINT_RECOMPUTE;
    if (is_manual && mode != IPU_RECOMPUTE_NONE && s->phases < 2)
        ipu_module_fail(
            s->module, ipu_error(IPU_INVALID, "A mixture of auto and manual recomputation is not supported"));
    if (!s->loss || (!is_manual && mode == IPU_RECOMPUTE_NONE))
        return;
    recomputer r = {.s = s,
                    .is_repeated = IPU_NEW(&s->scratch, bool, s->module->value_count),
                    .twins = IPU_NEW(&s->scratch, const ipu_node *, s->module->value_count),
                    .positions = IPU_NEW(&s->scratch, size_t, s->module->value_count)};
    if (ipu_scheduler_failed(s))
        return;
    choose_nodes(s, mode, r.is_repeated);
    ipu_status_free(ipu_rewrite_graph(s->g, visit, &r));
    ipu_scheduler_prune(s);
}
