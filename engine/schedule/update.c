/* When gradients are accumulated, reduced and applied. The rules themselves have a file each. */
#include "base/arithmetic.h"
#include "engine/schedule/updater.h"

#include <string.h>

static const ipu_update_rule *rule_of(const ipu_scheduler *s) {
    ipu_optimizer_kind kind = s->schedule->optimizer->settings.kind;
    if (kind == IPU_SGD)
        return &ipu_sgd_rule;
    return kind <= IPU_LAMB ? &ipu_adam_rule : &ipu_adaptive_rule;
}

static ipu_status *set_default_optimizer(ipu_schedule *schedule) {
    ipu_optimizer *optimizer;
    IPU_TRY(ipu_optimizer_create("sgd", &optimizer));
    ipu_status *status = ipu_schedule_set_optimizer(schedule, optimizer);
    ipu_optimizer_destroy(optimizer);
    return status;
}

void ipu_prepare_optimizer(ipu_scheduler *s) {
    if (s->loss && !s->schedule->optimizer)
        ipu_succeeds(s->g, set_default_optimizer(s->schedule));
    s->updater = IPU_NEW(&s->scratch, ipu_updater, 1);
    if (ipu_scheduler_failed(s))
        return;
    s->updater->mean = (ipu_mean_strategy)ipu_setting_int(s->schedule, NULL, "mean", IPU_MEAN_NONE);
    ipu_prepare_loss_scale(s);
    if (!s->loss)
        return;
    s->schedule->optimizer->sum_of =
        s->updater->mean == IPU_MEAN_POST ? (double)s->accumulation * s->options->replicas : 1;
}

static void start_weight(ipu_weight_update *u) {
    ipu_scheduler *s = u->s;
    rule_of(s)->start(u);
    u->layout = u->state[0] ? u->state[0] : u->weight->kept;
    if (u->clip_group)
        ipu_start_clipping(u);
    if (s->accumulation == 1 || u->accumulates_in_state)
        return;
    ipu_kept_spec spec = ipu_state_spec(u, "Accum___", ipu_dtype_by_knob(u, IPU_KNOB_ACCUMULATOR_BITS));
    spec.role = IPU_ROLE_ACCUMULATOR;
    spec.location = "accumulators-";
    spec.sharded_like = NULL;
    u->accumulator = ipu_keep(s, spec);
}

void ipu_update_start(ipu_scheduler *s) {
    const ipu_optimizer *optimizer = &s->schedule->optimizer->settings;
    ipu_weight *end = s->weights.items + s->weights.count;
    for (ipu_weight *w = s->weights.items; w < end; w++) {
        ipu_weight_update u = {.s = s, .g = s->g, .weight = w, .knobs = ipu_knobs_for(optimizer, w->name)};
        w->update = w->gradient ? ipu_arena_copy(&s->scratch, &u, 1, sizeof u) : NULL;
    }
    ipu_find_clip_groups(s);
    ipu_start_loss_scale(s);
    for (ipu_weight *w = s->weights.items; w < end && !ipu_scheduler_failed(s); w++)
        if (w->update)
            start_weight(w->update);
}

static void begin(const ipu_weight_update *u) {
    ipu_scheduler_begin_op(u->s, "update", u->weight->name, u->weight->kept->ipu);
}

static ipu_operator reduction_of(const ipu_scheduler *s) {
    return s->updater->mean == IPU_MEAN_RUNNING ? IPU_OPERATOR_MEAN : IPU_OPERATOR_ADD;
}

typedef struct shares {
    ipu_value *of_mean, *of_gradient;
} shares;

/* Of a running mean, by how many micro-batches of this batch came before. Each IPU and turn counts for
 * itself. */
static shares shares_so_far(ipu_scheduler *s) {
    int key[] = {s->module->site.ipu, ipu_turn_of(s, &s->module->site)};
    const shares *known = ipu_map_get(&s->updater->counts, key, sizeof key);
    if (known)
        return *known;
    const char *name = ipu_arena_format(&s->scratch, "Counter___%d_%d", key[0], key[1]);
    ipu_kept *kept = ipu_keep(
        s, (ipu_kept_spec){.name = name, .type = {.dtype = IPU_INT32}, .ipu = key[0], .is_private = true});
    ipu_value *count = ipu_kept_read(s, kept);
    ipu_kept_write(s, kept,
                   ipu_with_scalar(s->g, IPU_FMOD, ipu_plus(s->g, count, 1), (double)s->accumulation));
    count = ipu_cast(s->g, count, IPU_FLOAT32);
    ipu_value *next = ipu_plus(s->g, count, 1);
    shares made = {ipu_div(s->g, count, next), ipu_inverse(s->g, next)};
    ipu_map_put(&s->scratch, &s->updater->counts, key, sizeof key,
                ipu_arena_copy(&s->scratch, &made, 1, sizeof made));
    return made;
}

static void accumulate(const ipu_weight_update *u) {
    ipu_scheduler *s = u->s;
    ipu_value *part = ipu_scatter_as(s, u->accumulator, u->weight->gradient, reduction_of(s));
    ipu_value *old = ipu_kept_read(s, u->accumulator);
    ipu_value *next = NULL;
    if (s->updater->mean != IPU_MEAN_RUNNING) {
        next = ipu_emit(s->g, &ipu_op_accumulate, IPU_INPUTS(old, part), IPU_NO_ATTRS);
    } else if (u->weight
                   ->has_several_terms) { /* stages are at different micro-batches, so none can rescale */
        ipu_value *share = ipu_splat(s->g, &(ipu_type){.dtype = IPU_FLOAT32}, 1 / (double)s->accumulation);
        next = ipu_emit(s->g, &ipu_op_accumulate, IPU_INPUTS(old, part, share), IPU_NO_ATTRS);
    } else {
        shares now = shares_so_far(s);
        next = ipu_emit(s->g, &ipu_op_scaled_add, IPU_INPUTS(old, part, now.of_mean, now.of_gradient),
                        IPU_NO_ATTRS);
    }
    ipu_kept_write(s, u->accumulator, next);
}

static void reduce_gradient(ipu_weight_update *u) {
    ipu_scheduler *s = u->s;
    ipu_kept *sum = u->accumulator;
    u->correction = ipu_loss_scale_correction(s, u->weight->kept->ipu);
    if (u->accumulates_in_state)
        return;
    const ipu_kept *shards = sum && sum->shards > 1 ? sum : u->layout;
    ipu_value *part = sum ? ipu_kept_read(s, sum) : u->weight->gradient;
    if (shards != sum)
        part = ipu_scatter_as(s, shards, part, reduction_of(s));
    u->gradient = ipu_reshard(s, ipu_reduce_twins(s, shards, part, reduction_of(s)), shards, u->layout);
}

static void offer_new_weight(const ipu_weight_update *u) {
    ipu_scheduler *s = u->s;
    const char *name = ipu_arena_format(&s->scratch, "UpdatedVar___%s", u->weight->name);
    ipu_note_tensor(s, name, &u->weight->kept->type);
    if (name && ipu_map_get(&s->schedule->anchors_by_name, name, strlen(name)))
        ipu_offer_tensor(s, name, ipu_kept_read_whole(s, u->weight->kept));
}

static void apply(ipu_weight_update *u) {
    ipu_scheduler *s = u->s;
    ipu_kept *weight = u->weight->kept;
    u->part = ipu_reshard(s, ipu_kept_read(s, weight), weight, u->layout);
    ipu_kept_write(s, weight, ipu_reshard(s, rule_of(s)->apply(u), u->layout, weight));
    if (u->accumulator) {
        ipu_type part = ipu_kept_part_type(u->accumulator);
        ipu_kept_write(s, u->accumulator, ipu_filled(s->g, &part, 0));
    }
    if (s->accumulation == 1)
        offer_new_weight(u);
}

bool ipu_update_takes_terms(const ipu_weight *weight) {
    const ipu_kept *accumulator = weight->update ? weight->update->accumulator : NULL;
    return accumulator && !accumulator->buffer;
}

void ipu_update_weight(ipu_scheduler *s, ipu_weight *weight) {
    ipu_weight_update *u = weight->update;
    begin(u);
    if (u->accumulates_in_state) {
        rule_of(s)->accumulate(u, weight->gradient);
    } else if (u->accumulator) {
        accumulate(u);
    } else {
        reduce_gradient(u);
        if (!u->clip_group)
            apply(u);
    }
}

/* A gradient that came from off the chip waits there for the norm, if its accumulator has the shape for it.
 */
static bool waits_off_chip(const ipu_weight_update *u) {
    return u->accumulator && u->accumulator->buffer && u->gradient &&
           (u->accumulator->shards == 1 || u->accumulator->shards == u->layout->shards);
}

static void park(ipu_weight_update *u) {
    ipu_kept_write(u->s, u->accumulator, ipu_reshard(u->s, u->gradient, u->layout, u->accumulator));
}

static void apply_clipped(ipu_scheduler *s, const ipu_clip_group *group) {
    ipu_weight *end = s->weights.items + s->weights.count;
    ipu_value *sum = NULL;
    for (ipu_weight *w = s->weights.items; w < end; w++) {
        if (!w->update || w->update->clip_group != group)
            continue;
        begin(w->update);
        if (s->accumulation > 1)
            reduce_gradient(w->update);
        sum = ipu_add_to_norm(w->update, sum);
        if (waits_off_chip(w->update))
            park(w->update);
    }
    ipu_value *factor = sum ? ipu_clip_factor(s, group, sum) : NULL;
    s->segment++;
    for (ipu_weight *w = s->weights.items; factor && w < end; w++) {
        ipu_weight_update *u = w->update;
        if (!u || u->clip_group != group)
            continue;
        begin(u);
        if (waits_off_chip(u))
            u->gradient = ipu_reshard(s, ipu_kept_read(s, u->accumulator), u->accumulator, u->layout);
        factor = ipu_move_to(s, factor, w->kept->ipu);
        u->correction = u->correction ? ipu_mul(s->g, u->correction, factor) : factor;
        apply(u);
    }
}

static void finish_batch(ipu_scheduler *s) {
    const ipu_optimizer *optimizer = &s->schedule->optimizer->settings;
    for (size_t i = 0; i < optimizer->clip_groups.count; i++)
        apply_clipped(s, &optimizer->clip_groups.items[i]);
    ipu_adjust_loss_scale(s);
}

void ipu_update_end_micro_batch(ipu_scheduler *s) {
    if (s->accumulation == 1)
        finish_batch(s);
}

static void load_state(const ipu_weight_update *u) {
    begin(u);
    for (size_t i = 0; i < IPU_COUNT(u->state); i++)
        if (u->state[i] && u->state[i]->buffer)
            ipu_kept_read(u->s, u->state[i]);
}

/* Updates the next weight of each IPU. A transfer stops them all, so they share their loads and their stores.
 */
static bool update_round(ipu_scheduler *s) {
    ipu_weight_update *due[IPU_MAX_IPUS] = {0};
    int ipus = 0;
    for (ipu_weight *w = s->weights.items; w < s->weights.items + s->weights.count; w++) {
        if (!w->update || w->update->clip_group || w->update->is_done || due[w->kept->ipu])
            continue;
        due[w->kept->ipu] = w->update;
        ipus = (int)ipu_max64(ipus, w->kept->ipu + 1);
        load_state(w->update);
    }
    s->holds_stores = true;
    for (int ipu = 0; ipu < ipus; ipu++) {
        if (!due[ipu])
            continue;
        begin(due[ipu]);
        reduce_gradient(due[ipu]);
        apply(due[ipu]);
        due[ipu]->is_done = true;
    }
    ipu_release_stores(s);
    return ipus > 0 && !ipu_scheduler_failed(s);
}

void ipu_update_end_batch(ipu_scheduler *s) {
    if (s->accumulation == 1)
        return;
    while (update_round(s)) {
    }
    finish_batch(s);
}
