/* Where and when each op of the forward pass runs. */
#include "base/arithmetic.h"
#include "engine/passes/passes.h"
#include "engine/schedule/scheduler.h"

static bool is_work(const ipu_node *node) {
    return node->input_count > 0 && !(node->output_count && node->out[0]->is_static);
}

static void forget_placement(ipu_node *node) {
    node->site.ipu = node->site.stage = IPU_UNPLACED;
}

/* The split prices primitives, so it works on a copy, and the ops are recognised by their origins. */
static ipu_status *split_copy(ipu_scheduler *s, ipu_compilation *c) {
    static const ipu_pass passes[] = {{"expand", ipu_pass_expand}, {"prune", ipu_pass_prune},
                                      {"fold", ipu_pass_fold},     {"fuse", ipu_pass_fuse},
                                      {"prune", ipu_pass_prune},   {NULL, NULL}};
    IPU_TRY(ipu_module_clone(s->module, &c->module));
    ipu_graph *g = ipu_module_main(c->module);
    bool *is_read = IPU_NEW(&s->scratch, bool, c->module->value_count);
    for (size_t n = g->nodes.count; is_read && n-- > 0;) {
        const ipu_node *node = g->nodes.items[n];
        c->module->site = node->site;
        if (is_work(node) && node->output_count && !is_read[node->out[0]->id])
            ipu_host_store_as(g, ipu_arena_format(&s->scratch, "end %zu", n), node->out[0],
                              node->out[0]->type.dtype);
        for (size_t i = 0; i < node->input_count; i++)
            is_read[node->in[i]->id] = true;
    }
    IPU_TRY(ipu_run_passes(c, passes));
    return ipu_split_into_stages(c);
}

static void split_automatically(ipu_scheduler *s) {
    for (size_t n = 0; n < s->g->nodes.count; n++)
        forget_placement(s->g->nodes.items[n]);
    ipu_compilation c = {.options = *s->options, .split_fill = s->loss ? 0 : 1};
    c.options.estimate_only = true;
    ipu_status *status = split_copy(s, &c);
    ipu_map sites = {0};
    const ipu_graph *split = status ? NULL : ipu_module_main(c.module);
    for (size_t n = 0; split && n < split->nodes.count; n++) {
        ipu_site *site = &split->nodes.items[n]->site;
        if (site->ipu != IPU_UNPLACED)
            ipu_map_put(&s->scratch, &sites, (const void *)&site->origin, sizeof(void *), site);
    }
    for (size_t n = 0; n < s->g->nodes.count; n++) {
        ipu_node *node = s->g->nodes.items[n];
        const ipu_site *site = ipu_map_get(&sites, (const void *)&node->site.origin, sizeof(void *));
        if (site && is_work(node))
            node->site.ipu = node->site.stage = site->ipu;
    }
    ipu_arena_release(&c.scratch);
    ipu_module_destroy(c.module);
    if (status)
        ipu_module_fail(s->module, status);
}

/* Each phase gets about the same bytes of weights. */
static void divide_into_phases(const ipu_scheduler *s, bool *is_counted) {
    double total_bytes = 1;
    for (size_t i = 0; i < s->weights.count; i++)
        total_bytes += (double)ipu_type_bytes(&s->weights.items[i].variable->type);
    double seen_bytes = 0;
    int phase = 0;
    for (size_t n = 0; n < s->g->nodes.count; n++) {
        ipu_node *node = s->g->nodes.items[n];
        for (size_t i = 0; i < node->input_count; i++) {
            const ipu_value *input = node->in[i];
            if (input->producer->op != &ipu_op_variable || is_counted[input->id])
                continue;
            double bytes = (double)ipu_type_bytes(&input->type);
            is_counted[input->id] = true;
            phase = (int)((seen_bytes + bytes / 2) / total_bytes * s->phases);
            seen_bytes += bytes;
        }
        if (is_work(node))
            node->site.phase = phase;
    }
}

static void assign_phases(ipu_scheduler *s) {
    int stated = 0;
    for (size_t n = 0; n < s->g->nodes.count; n++)
        stated = (int)ipu_max64(stated, s->g->nodes.items[n]->site.phase + 1);
    s->phases = (int)ipu_max64(ipu_max64(stated, 1), ipu_setting_int(s->schedule, NULL, "phases", 1));
    bool *is_counted = IPU_NEW(&s->scratch, bool, s->module->value_count);
    if (!stated && is_counted)
        divide_into_phases(s, is_counted);
    int ipus = (int)ipu_setting_int(s->schedule, NULL, "phase-ipus", 2);
    for (size_t n = 0; n < s->g->nodes.count; n++) {
        ipu_node *node = s->g->nodes.items[n];
        bool is_stated = node->site.phase != IPU_UNPLACED;
        for (size_t i = 0; !is_stated && is_work(node) && i < node->input_count; i++)
            node->site.phase =
                (int)ipu_max64(ipu_max64(node->site.phase, 0), node->in[i]->producer->site.phase);
        if (node->site.ipu == IPU_UNPLACED && node->site.phase != IPU_UNPLACED)
            node->site.ipu = node->site.phase % ipus;
    }
}

/* A stage without an op would only make the pipeline deeper. */
static void close_stage_gaps(const ipu_graph *g) {
    int used_before[IPU_MAX_STAGES + 1] = {0};
    for (size_t n = 0; n < g->nodes.count; n++)
        if (!ipu_node_is_floating(g->nodes.items[n]) && g->nodes.items[n]->site.stage < IPU_MAX_STAGES)
            used_before[g->nodes.items[n]->site.stage + 1] = 1;
    for (int stage = 1; stage <= IPU_MAX_STAGES; stage++)
        used_before[stage] += used_before[stage - 1];
    int last = (int)ipu_max64(used_before[IPU_MAX_STAGES] - 1, 0);
    for (size_t n = 0; n < g->nodes.count; n++) {
        int *stage = &g->nodes.items[n]->site.stage;
        *stage = (int)ipu_min64(used_before[ipu_min64(*stage, IPU_MAX_STAGES)], last);
    }
}

void ipu_place_model(ipu_scheduler *s) {
    if (s->sharding == IPU_SHARDING_PHASES)
        assign_phases(s);
    else if (s->sharding == IPU_SHARDING_AUTO && s->options->ipus > 1)
        split_automatically(s);
    bool is_single =
        s->sharding == IPU_SHARDING_OFF || (s->sharding == IPU_SHARDING_AUTO && s->options->ipus <= 1);
    for (size_t n = 0; is_single && n < s->g->nodes.count; n++)
        s->g->nodes.items[n]->site.ipu = 0;
    if (ipu_scheduler_failed(s))
        return;
    ipu_compilation c = {.module = s->module, .options = *s->options};
    ipu_status *status = ipu_complete_placement(&c);
    if (!status && c.scratch.failed)
        status = ipu_no_memory();
    ipu_arena_release(&c.scratch);
    if (status)
        ipu_module_fail(s->module, status);
    else if (s->is_pipelined && !ipu_placement_is_strict(s))
        close_stage_gaps(s->g);
    for (size_t n = 0; s->is_pipelined && n < s->g->nodes.count; n++)
        if (!ipu_node_is_floating(s->g->nodes.items[n]))
            s->stages = (int)ipu_max64(s->stages, s->g->nodes.items[n]->site.stage + 1);
}
