/* The steps of building a schedule, and what all of them need. */
#include "base/arithmetic.h"
#include "engine/alias/alias.h"
#include "engine/schedule/update.h"

static void (*const steps[])(ipu_scheduler *s) = {
    ipu_read_model,      ipu_check_request,     ipu_prepare_optimizer, ipu_place_model,
    ipu_check_placement, ipu_order_nodes,       ipu_slice_batch,       ipu_add_backward_pass,
    ipu_order_nodes,     ipu_serialise_matmuls, ipu_recompute,         ipu_choose_tracked_gradients,
    ipu_assemble,
};

bool ipu_scheduler_failed(ipu_scheduler *s) {
    if (s->scratch.failed || s->schedule->arena.failed)
        ipu_module_fail(s->module, ipu_no_memory());
    return ipu_module_failed(s->module);
}

void ipu_scheduler_begin_op(ipu_scheduler *s, const char *kind, const char *name, int ipu) {
    ipu_site *site = &s->module->site;
    *site = (ipu_site){.ipu = ipu, .stage = site->stage, .phase = site->phase};
    ipu_module_begin_op(s->module, kind, name, NULL, 0);
}

const ipu_value *ipu_viewed_value(const ipu_value *value) {
    while ((value->producer->op->flags & IPU_OP_VIEW) || value->producer->op == &ipu_op_identity ||
           value->producer->op == &ipu_op_detach)
        value = value->producer->in[0];
    return value;
}

static void follow(ipu_value **value) {
    while (*value && (*value)->replacement)
        *value = (*value)->replacement;
}

static void for_each_held(ipu_scheduler *s, void (*see)(ipu_value **value, void *context), void *context) {
    see(&s->loss, context);
    for (size_t i = 0; i < s->schedule->anchors.count; i++)
        see(&s->schedule->anchors.items[i]->value, context);
    for (size_t i = 0; i < s->weights.count; i++) {
        see(&s->weights.items[i].assigned, context);
        see(&s->weights.items[i].gradient, context);
    }
}

static void follow_held(ipu_value **value, void *context) {
    (void)context;
    follow(value);
}

/* After a rewrite: brings the values that the scheduler holds up to date. */
static void follow_replacements(ipu_scheduler *s) {
    for_each_held(s, follow_held, NULL);
}

static void mark_used(ipu_value **value, void *is_used) {
    if (*value)
        ((bool *)is_used)[(*value)->id] = true;
}

void ipu_scheduler_prune(ipu_scheduler *s) {
    bool *is_used = IPU_NEW(&s->scratch, bool, s->module->value_count);
    if (ipu_scheduler_failed(s))
        return;
    follow_replacements(s);
    for_each_held(s, mark_used, is_used);
    ipu_node **nodes = s->g->nodes.items;
    size_t first_kept = s->g->nodes.count;
    for (size_t n = s->g->nodes.count; n-- > 0;) {
        ipu_node *node = nodes[n];
        bool is_needed = ipu_node_has_effects(node) && node->op != &ipu_op_host_load;
        for (size_t i = 0; i < node->output_count; i++)
            is_needed |= is_used[node->out[i]->id];
        for (size_t i = 0; is_needed && i < node->input_count; i++)
            is_used[node->in[i]->id] = true;
        if (is_needed)
            nodes[--first_kept] = node;
    }
    s->g->nodes.count -= first_kept;
    for (size_t n = 0; n < s->g->nodes.count; n++)
        nodes[n] = nodes[first_kept + n];
}

ipu_status *ipu_schedule_build(ipu_schedule *schedule, const ipu_module *model, const ipu_options *options,
                               const ipu_module **out_program) {
    *out_program = NULL;
    IPU_TRY(ipu_module_check(model));
    if (schedule->program)
        return ipu_error(IPU_INVALID, "the schedule has been built already");
    if (!options || !model->is_implicit)
        return ipu_error(IPU_INVALID, "a schedule needs options, and a model whose placement is left to it");
    IPU_TRY(ipu_module_resolve(model, &schedule->program));
    ipu_scheduler s = {.schedule = schedule,
                       .options = &options->compile,
                       .module = schedule->program,
                       .g = ipu_module_main(schedule->program),
                       .batches = ipu_setting_int(schedule, NULL, "batches", 1),
                       .accumulation = ipu_setting_int(schedule, NULL, "accumulation", 1),
                       .sharding =
                           (ipu_sharding)ipu_setting_int(schedule, NULL, "sharding", IPU_SHARDING_OFF),
                       .is_pipelined = ipu_setting_int(schedule, NULL, "pipelining", 0),
                       .stages = 1,
                       .phases = 1};
    s.module->micro_batches = s.batches * s.accumulation;
    for (size_t i = 0; i < IPU_COUNT(steps) && !ipu_scheduler_failed(&s); i++) {
        s.module->site = (ipu_site){.stage = IPU_UNPLACED, .phase = IPU_UNPLACED};
        steps[i](&s);
        follow_replacements(&s);
    }
    if (!ipu_scheduler_failed(&s))
        *out_program = s.module;
    bool ran_out = s.scratch.failed || schedule->arena.failed; /* any other error follows from this */
    ipu_arena_release(&s.scratch);
    return ran_out ? ipu_no_memory() : ipu_module_check(s.module);
}
