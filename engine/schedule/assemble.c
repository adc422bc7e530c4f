/* Writing the flat graph out again as the program:
 *     for each batch { for each micro-batch { forward, backward, accumulate }, update }, final anchors
 * Weights and activations that live off the chip are loaded in each phase that reads them. */
#include "base/arithmetic.h"
#include "engine/ops/primitives.h"
#include "engine/ops/scheduled.h"
#include "engine/passes/stash.h"
#include "engine/schedule/update.h"

#include <string.h>

typedef struct flat_value {
    ipu_value *made;                        /* in the program */
    size_t segment;                         /* in which it was made, or made again */
    size_t position, first_read, last_read; /* a variable comes first, so 0 is for no read */
    int last_turn;
    ipu_weight *weight;
    ipu_remote_buffer *spill;
    ipu_kept *ring;
    int ring_stage; /* that writes it */
    IPU_VECTOR(ipu_anchor *) anchors;
} flat_value;

typedef struct change {
    ipu_weight *weight;
    const ipu_value *value; /* what the model assigns, or the gradient, or a term of that */
    bool is_assignment;
} change;

typedef IPU_VECTOR(change) change_list;

typedef struct assembler {
    ipu_scheduler *s;
    ipu_node **nodes;
    size_t count;
    flat_value *values; /* by id */
    change_list *due;   /* by position: the changes that can be made after that node */
} assembler;

/* Making it again costs nothing, whereas keeping it for a later turn would hold its source twice. */
static bool is_free(const ipu_node *node) {
    return (node->op->flags & IPU_OP_VIEW) || node->op == &ipu_op_identity || node->op == &ipu_op_detach;
}

static const ipu_value *source_of(const ipu_value *value) {
    while (is_free(value->producer))
        value = value->producer->in[0];
    return value;
}

static void find_reads(const assembler *a) {
    for (size_t n = 0; n < a->count; n++) {
        const ipu_node *node = a->nodes[n];
        for (size_t i = 0; i < node->output_count; i++)
            a->values[node->out[i]->id].position = n;
        for (size_t i = 0; i < node->input_count; i++) {
            flat_value *source = &a->values[source_of(node->in[i])->id];
            source->first_read = source->first_read ? source->first_read : n;
            source->last_read = n;
            source->last_turn = ipu_turn_of(a->s, &node->site);
        }
    }
    for (size_t i = 0; i < a->s->schedule->anchors.count; i++) {
        ipu_anchor *anchor = a->s->schedule->anchors.items[i];
        if (anchor->value)
            (void)IPU_PUSH(&a->s->scratch, a->values[anchor->value->id].anchors, anchor);
    }
}

/* What comes from another IPU is stashed by the first stage that reads it. */
static int first_stage_of(const assembler *a, const ipu_value *value) {
    const ipu_node *maker = value->producer;
    for (size_t n = a->values[value->id].first_read; maker->op == &ipu_op_copy && n < a->count; n++)
        for (size_t i = 0; !is_free(a->nodes[n]) && i < a->nodes[n]->input_count; i++)
            if (source_of(a->nodes[n]->in[i]) == value)
                return a->nodes[n]->site.stage;
    return maker->site.stage;
}

static void plan_rings(const assembler *a) {
    for (size_t n = 0; n < a->count && !ipu_scheduler_failed(a->s); n++) {
        const ipu_node *reader = a->nodes[n];
        for (size_t i = 0; !is_free(reader) && i < reader->input_count; i++) {
            const ipu_value *value = source_of(reader->in[i]);
            flat_value *flat = &a->values[value->id];
            if (flat->weight || value->is_static || value->producer->site.is_backward)
                continue;
            flat->ring_stage = first_stage_of(a, value);
            if (!ipu_deserves_stash(value, reader->site.stage - flat->ring_stage))
                continue;
            if (!flat->ring)
                flat->ring = ipu_add_ring(a->s, value, flat->ring_stage, flat->last_turn);
            ipu_ring_expect(a->s, flat->ring, reader->site.stage);
        }
    }
}

static void fill_home(const ipu_kept *kept, const ipu_payload *variable) {
    const char *data = variable->contents->data;
    int64_t value_bytes = ipu_type_bytes(&kept->type);
    for (int64_t group = 0; group < kept->info.groups; group++) {
        char *home = (char *)kept->info.data + group * kept->info.group_bytes;
        if (data)
            memcpy(home, data + (group < variable->groups ? group * value_bytes : 0), (size_t)value_bytes);
    }
}

/* Later micro-batches assign it before this one reaches its later stages, so those get a copy. */
static bool is_read_once(const ipu_scheduler *s, const ipu_weight *w) {
    return s->is_pipelined && w->assigned;
}

static void check_one_stage_updates(const assembler *a, const ipu_weight *w, size_t read, size_t write) {
    const ipu_site *reader = &a->nodes[read]->site;
    const ipu_site *writer = &a->nodes[write]->site;
    if (!read || reader->stage >= writer->stage)
        return;
    ipu_module_fail(a->s->module,
                    ipu_error(IPU_INVALID,
                              "pipeline stage %d reads '%s', but %s updates it in stage %d, too late for the "
                              "next micro-batch. Use it in one stage, or give each its own",
                              reader->stage, w->name, ipu_origin_label(writer->origin).chars, writer->stage));
}

static void keep_weight(const assembler *a, ipu_weight *w) {
    ipu_scheduler *s = a->s;
    a->values[w->variable->id].weight = w;
    w->kept = ipu_keep(s, (ipu_kept_spec){.name = w->name,
                                          .type = w->variable->type,
                                          .ipu = w->variable->producer->site.ipu,
                                          .role = IPU_ROLE_WEIGHT,
                                          .location = "weights-",
                                          .weight = w->name,
                                          .differs_by_replica = w->assigned != NULL});
    if (w->kept && !ipu_setting_int(s->schedule, NULL, "shapes-only", 0))
        fill_home(w->kept, &w->variable->producer->payload);
}

/* The terms of a shared weight's gradient that come from other stages than their sum would each be stashed.
 * So they are accumulated where they are made, and nothing reads the sum. */
static bool is_sum_over_stages(const ipu_weight *w, const ipu_value *value) {
    const ipu_node *sum = value->producer;
    if (sum->op != &ipu_elementwise_ops[IPU_ADD])
        return false;
    bool spans_stages = false;
    for (size_t i = 0; i < sum->input_count; i++) {
        const ipu_node *maker = ipu_viewed_value(sum->in[i])->producer;
        if (!ipu_type_equal(&sum->in[i]->type, &value->type) || sum->in[i]->is_static ||
            maker->op == &ipu_op_copy || maker->site.ipu != w->kept->ipu || !maker->site.is_backward)
            return false;
        spans_stages |= maker->site.stage != sum->site.stage || (i == 0 && is_sum_over_stages(w, sum->in[0]));
    }
    return spans_stages;
}

/* Returns the position after which nothing reads the weight's old value, and the model has assigned it. */
static size_t plan_assignment(const assembler *a, ipu_weight *w) {
    const flat_value *variable = &a->values[w->variable->id];
    if (!w->assigned)
        return variable->last_read;
    size_t position = a->values[w->assigned->id].position;
    size_t read = is_read_once(a->s, w) ? variable->first_read : variable->last_read;
    if (is_read_once(a->s, w))
        check_one_stage_updates(a, w, read, position);
    position = position > read ? position : read;
    (void)IPU_PUSH(&a->s->scratch, a->due[position], (change){w, w->assigned, true});
    return position;
}

static void plan_change(const assembler *a, ipu_weight *w) {
    ipu_scheduler *s = a->s;
    size_t settled = plan_assignment(a, w);
    const ipu_value *value = w->gradient;
    if (!value)
        return;
    for (; s->is_pipelined && ipu_update_takes_terms(w) && is_sum_over_stages(w, value);
         value = value->producer->in[0]) {
        const ipu_value *term = value->producer->in[1];
        w->has_several_terms = true;
        (void)IPU_PUSH(&s->scratch, a->due[a->values[term->id].position], (change){w, term, false});
    }
    size_t position = a->values[value->id].position;
    if (s->accumulation == 1)
        position = position > settled ? position : settled;
    (void)IPU_PUSH(&s->scratch, a->due[position], (change){w, value, false});
}

/* An identity would compile to nothing, and leave no value of this stage's to stash. */
static ipu_value *copy_of(ipu_scheduler *s, ipu_kept *kept) {
    return ipu_emit(s->g, &ipu_op_spread, IPU_INPUTS(ipu_kept_read(s, kept)), IPU_NO_ATTRS);
}

static ipu_value *read_value(const assembler *a, const ipu_value *value);

static ipu_node *make_again(const assembler *a, const ipu_node *node, const ipu_site *site) {
    ipu_value **inputs = IPU_NEW(&a->s->scratch, ipu_value *, node->input_count);
    for (size_t i = 0; inputs && i < node->input_count; i++)
        inputs[i] = read_value(a, node->in[i]);
    if (ipu_scheduler_failed(a->s))
        return NULL;
    ipu_node twin = *node;
    twin.site.stage = site->stage;
    twin.site.phase = site->phase;
    return ipu_clone_node(a->s->g, &twin, inputs, NULL);
}

/* Each reader gets its own. One that was shared would be copied out of any routine that is outlined. */
static bool is_transposed_weight(const assembler *a, const ipu_value *value) {
    if (value->producer->op != &ipu_op_transpose)
        return false;
    const ipu_value *source = value->producer->in[0];
    return a->values[source->id].weight || is_transposed_weight(a, source);
}

static ipu_value *read_value(const assembler *a, const ipu_value *value) {
    ipu_scheduler *s = a->s;
    flat_value *flat = &a->values[value->id];
    if (flat->weight && is_read_once(s, flat->weight))
        return flat->made = flat->made ? flat->made : copy_of(s, flat->weight->kept);
    if (flat->weight)
        return ipu_kept_read_whole(s, flat->weight->kept);
    if ((flat->segment == s->segment && !is_transposed_weight(a, value)) || value->is_static)
        return flat->made;
    ipu_site site = s->module->site;
    if (is_free(value->producer)) {
        flat->made = ipu_node_result(make_again(a, value->producer, &site));
    } else if (flat->spill && ipu_turn_of(s, &site) > ipu_turn_of(s, &value->producer->site) + 1) {
        s->module->site.ipu = value->ipu;
        flat->made = ipu_spill_load(s, flat->spill);
        s->module->site = site;
    } else if (flat->ring && site.stage > flat->ring_stage + 1 && site.stage <= flat->last_turn) {
        ipu_value *restored = ipu_ring_read(s, flat->ring, value->name);
        flat->made = restored ? restored : flat->made;
    } else if (flat->ring && site.stage == flat->ring_stage) {
        ipu_ring_write(s, flat->ring, flat->made);
    }
    flat->segment = s->segment;
    return flat->made;
}

static void spill_if_distant(const assembler *a, const ipu_value *value) {
    ipu_scheduler *s = a->s;
    flat_value *flat = &a->values[value->id];
    int64_t distance = flat->last_turn - ipu_turn_of(s, &value->producer->site);
    if (s->sharding != IPU_SHARDING_PHASES || value->is_static ||
        distance <= ipu_setting_int(s->schedule, NULL, "phase-ipus", 2) ||
        !ipu_is_off_chip(s, "activations-", value->name, &value->type))
        return;
    const char *name =
        ipu_arena_format(&s->scratch, "Activation%zu___%s", value->id, value->name ? value->name : "");
    flat->spill = ipu_add_spill(s, name, &value->type);
    s->module->site.ipu = value->ipu;
    ipu_spill_store(s, flat->spill, flat->made);
}

static void store_anchors(const assembler *a, const flat_value *flat) {
    ipu_scheduler *s = a->s;
    for (size_t i = 0; i < flat->anchors.count; i++) {
        ipu_site site = s->module->site;
        if (flat->anchors.items[i]->is_restored && s->is_pipelined)
            s->module->site.stage = 2 * (s->stages - 1) - site.stage;
        ipu_store_anchor(s, flat->anchors.items[i], flat->made);
        s->module->site = site;
    }
}

static void write_node(const assembler *a, const ipu_node *node) {
    ipu_scheduler *s = a->s;
    ipu_value *special = NULL;
    if (node->op == &ipu_op_step_seed)
        special = ipu_seed_for(s, node);
    else if (node->op == &ipu_op_host_load)
        special = ipu_synthetic_input(s, node);
    else if (node->op == &ipu_op_loss_scale)
        special = ipu_update_loss_scale(s, &node->out[0]->type);
    const ipu_node *made = special ? NULL : make_again(a, node, &s->module->site);
    for (size_t i = 0; i < node->output_count && !ipu_scheduler_failed(s); i++) {
        flat_value *flat = &a->values[node->out[i]->id];
        flat->made = made ? made->out[i] : special;
        flat->segment = s->segment;
        store_anchors(a, flat);
        ipu_track_gradient(s, node->out[i], flat->made);
        spill_if_distant(a, node->out[i]);
        if (flat->ring && flat->ring_stage == node->site.stage)
            ipu_ring_write(s, flat->ring, flat->made);
    }
}

static ipu_value *read_beside(const assembler *a, const ipu_value *value, const ipu_kept *kept) {
    ipu_value *x = read_value(a, value);
    return x && !x->is_static && x->ipu != kept->ipu ? ipu_copy(a->s->g, x, kept->ipu) : x;
}

static void change_weight(const assembler *a, change due) {
    ipu_scheduler *s = a->s;
    ipu_weight *w = due.weight;
    ipu_scheduler_begin_op(s, "update", w->name, w->kept->ipu);
    if (due.is_assignment) {
        ipu_kept_write(s, w->kept, read_beside(a, due.value, w->kept));
        return;
    }
    w->gradient = read_beside(a, due.value, w->kept);
    if (!ipu_scheduler_failed(s))
        ipu_update_weight(s, w);
}

static bool is_timeless(const ipu_node *node) {
    return node->op == &ipu_op_variable || (node->output_count && node->out[0]->is_static);
}

/* A phase loads all that it needs first, so that the loads are one transfer, and can overlap the phase
 * before. */
static void preload(const assembler *a, size_t first) {
    int turn = ipu_turn_of(a->s, &a->nodes[first]->site);
    for (size_t n = first; n < a->count && ipu_turn_of(a->s, &a->nodes[n]->site) == turn; n++) {
        const ipu_node *node = a->nodes[n];
        for (size_t i = 0; i < node->input_count; i++) {
            const ipu_value *source = source_of(node->in[i]);
            const flat_value *flat = &a->values[source->id];
            a->s->module->site = node->site;
            if (flat->weight && flat->weight->kept->buffer)
                ipu_kept_read(a->s, flat->weight->kept);
            else if (flat->spill)
                read_value(a, source);
        }
    }
}

static void write_micro_batch(const assembler *a) {
    ipu_scheduler *s = a->s;
    int turn = -1;
    for (size_t n = 0; n < a->count && !ipu_scheduler_failed(s); n++) {
        const ipu_node *node = a->nodes[n];
        if (!is_timeless(node) && ipu_turn_of(s, &node->site) != turn) {
            turn = ipu_turn_of(s, &node->site);
            s->segment++;
            if (s->sharding == IPU_SHARDING_PHASES)
                preload(a, n);
        }
        s->module->site = node->site;
        if (is_timeless(node))
            s->module->site.stage = s->is_pipelined ? 0 : IPU_UNPLACED;
        if (node->op != &ipu_op_variable)
            write_node(a, node);
        for (size_t i = 0; i < a->due[n].count && !ipu_scheduler_failed(s); i++)
            change_weight(a, a->due[n].items[i]);
    }
    if (s->loss && !ipu_scheduler_failed(s))
        ipu_update_end_micro_batch(s);
    ipu_store_kept_anchors(s);
}

static void close_loop(ipu_scheduler *s, size_t first_node, int64_t count, bool is_pipelined) {
    s->module->site = (ipu_site){.stage = IPU_UNPLACED, .phase = IPU_UNPLACED};
    if (is_pipelined)
        ipu_graph_pipeline_tail(s->g, first_node, count);
    else if (count > 1)
        ipu_graph_repeat_tail(s->g, first_node, count);
    s->segment++;
}

void ipu_assemble(ipu_scheduler *s) {
    assembler a = {.s = s,
                   .nodes =
                       ipu_arena_copy(&s->scratch, s->g->nodes.items, s->g->nodes.count, sizeof(ipu_node *)),
                   .count = s->g->nodes.count,
                   .values = IPU_NEW(&s->scratch, flat_value, s->module->value_count),
                   .due = IPU_NEW(&s->scratch, change_list, s->g->nodes.count)};
    if (ipu_scheduler_failed(s))
        return;
    s->g->nodes.count = 0;
    s->segment = 1;
    find_reads(&a);
    for (size_t i = 0; i < s->weights.count; i++)
        keep_weight(&a, &s->weights.items[i]);
    if (s->loss && !ipu_scheduler_failed(s))
        ipu_update_start(s);
    for (size_t i = 0; i < s->weights.count && !ipu_scheduler_failed(s); i++)
        plan_change(&a, &s->weights.items[i]);
    if (s->is_pipelined)
        plan_rings(&a);
    size_t first_node = s->g->nodes.count;
    write_micro_batch(&a);
    bool accumulates = s->accumulation > 1;
    if (accumulates)
        close_loop(s, first_node, s->accumulation, s->is_pipelined);
    if (s->loss && !ipu_scheduler_failed(s))
        ipu_update_end_batch(s);
    close_loop(s, first_node, s->batches, s->is_pipelined && !accumulates);
    ipu_finish_anchors(s);
}
