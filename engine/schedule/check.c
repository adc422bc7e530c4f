/* Refusing settings and placements that contradict each other. Programs match PopART's wording. */
#include "engine/passes/passes.h"
#include "engine/schedule/scheduler.h"

static void refuse(ipu_scheduler *s, ipu_status *status) {
    s->module->site.origin = NULL;
    if (status)
        ipu_module_fail(s->module, status);
}

static bool is_users_op(const ipu_node *node) {
    return node->input_count > 0 && node->site.origin && !ipu_node_is_floating(node) &&
           node->op != &ipu_op_copy;
}

/* The first of the user's ops that states each thing, and the first that does not. */
typedef struct census {
    const ipu_node *with_ipu, *without_ipu, *with_stage, *without_stage;
    size_t ops;
    bool mentions_ipu; /* ops on constants count too */
} census;

static census take_census(const ipu_graph *g) {
    census c = {0};
    for (size_t n = g->nodes.count; n-- > 0;) {
        const ipu_node *node = g->nodes.items[n];
        c.mentions_ipu |= node->site.ipu != IPU_UNPLACED;
        if (!is_users_op(node))
            continue;
        c.ops++;
        *(node->site.ipu == IPU_UNPLACED ? &c.without_ipu : &c.with_ipu) = node;
        *(node->site.stage == IPU_UNPLACED ? &c.without_stage : &c.with_stage) = node;
    }
    return c;
}

static ipu_label label_of(const ipu_node *node) {
    return ipu_origin_label(node->site.origin);
}

static ipu_status *check_settings(const ipu_scheduler *s) {
    if (s->is_pipelined && s->sharding == IPU_SHARDING_PHASES)
        return ipu_error(IPU_INVALID, "a model can be pipelined, or run in execution phases, but not both");
    if (ipu_setting_int(s->schedule, NULL, "phases", 0) > 1 && s->sharding != IPU_SHARDING_PHASES)
        return ipu_error(IPU_INVALID, "> 1 execution phases requires VirtualGraphMode::ExecutionPhases");
    return NULL;
}

static ipu_status *check_annotations(const ipu_scheduler *s) {
    census c = take_census(s->g);
    if (s->is_pipelined && (s->sharding == IPU_SHARDING_OFF || s->options->ipus == 1))
        return ipu_error(IPU_INVALID,
                         "Pipelining requires more than 1 IPU for each replica, and a model that "
                         "is sharded over them");
    if (s->sharding == IPU_SHARDING_AUTO && c.ops > 0 && c.ops < (size_t)s->options->ipus)
        return ipu_error(IPU_INVALID, "[AutoVirtualGraph] Couldn't find enough splits for %d IPUs in %zu ops",
                         s->options->ipus, c.ops);
    if (s->sharding == IPU_SHARDING_MANUAL && c.without_ipu && !c.mentions_ipu)
        return ipu_error(IPU_INVALID, "SessionOptions flag virtualGraphMode is VirtualGraphMode::Manual, but "
                                      "no Ops have been annotated with virtual graph information.");
    if (s->sharding == IPU_SHARDING_MANUAL && c.with_ipu && c.without_ipu)
        return ipu_error(IPU_INVALID,
                         "Either all Ops must have their virtual graph ids set, or none must. %s has none",
                         label_of(c.without_ipu).chars);
    if (s->is_pipelined && c.with_stage && c.without_stage)
        return ipu_error(IPU_INVALID, "Only some ops have had their pipeline stage set. %s has none",
                         label_of(c.without_stage).chars);
    return NULL;
}

bool ipu_placement_is_strict(const ipu_scheduler *s) {
    return ipu_setting_int(s->schedule, NULL, "strict-placement", 0);
}

/* Under strict placement, an op that states no stage is in that of its IPU's number. */
static int stage_of(const ipu_scheduler *s, const ipu_node *node) {
    return node->site.stage == IPU_UNPLACED && ipu_placement_is_strict(s) ? node->site.ipu : node->site.stage;
}

static ipu_status *check_stage_order(const ipu_scheduler *s, const ipu_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        const ipu_node *maker = node->in[i]->producer;
        if (is_users_op(maker) && stage_of(s, maker) > stage_of(s, node))
            return ipu_error(
                IPU_INVALID,
                "Tensor %s is consumed in an earlier pipeline stage than it is produced: %s is in "
                "stage %d, and %s in stage %d",
                node->in[i]->name ? node->in[i]->name : "(unnamed)", label_of(maker).chars,
                stage_of(s, maker), label_of(node).chars, stage_of(s, node));
    }
    return NULL;
}

static ipu_status *check_stated_stages(ipu_scheduler *s) {
    const ipu_node **first = IPU_NEW(&s->scratch, const ipu_node *, IPU_MAX_STAGES);
    if (!first)
        return ipu_no_memory();
    for (size_t n = 0; n < s->g->nodes.count; n++) {
        const ipu_node *node = s->g->nodes.items[n];
        if (!is_users_op(node) || node->site.stage == IPU_UNPLACED || node->site.ipu == IPU_UNPLACED)
            continue;
        const ipu_node *other = first[node->site.stage] ? first[node->site.stage] : node;
        first[node->site.stage] = other;
        if (other->site.ipu != node->site.ipu)
            return ipu_error(
                IPU_INVALID,
                "Ops %s and %s have the same pipeline stage %d, but different virtual graph ids, "
                "%d and %d",
                label_of(other).chars, label_of(node).chars, node->site.stage, other->site.ipu,
                node->site.ipu);
    }
    for (size_t n = 0; n < s->g->nodes.count; n++)
        if (is_users_op(s->g->nodes.items[n]) && stage_of(s, s->g->nodes.items[n]) != IPU_UNPLACED)
            IPU_TRY(check_stage_order(s, s->g->nodes.items[n]));
    return NULL;
}

void ipu_check_request(ipu_scheduler *s) {
    ipu_status *status = check_settings(s);
    if (!status && ipu_placement_is_strict(s))
        status = check_annotations(s);
    if (!status && s->is_pipelined && s->sharding == IPU_SHARDING_MANUAL)
        status = check_stated_stages(s);
    refuse(s, status);
}

static ipu_status *check_depth(const ipu_scheduler *s) {
    int stages = s->loss ? 2 * s->stages - 1 : s->stages;
    bool accumulates = s->accumulation > 1;
    if ((accumulates ? s->accumulation : s->batches) >= stages)
        return NULL;
    return ipu_error(IPU_INVALID,
                     "For pipelining, depth (%s) must equal at least the number of pipeline stages (%d)",
                     accumulates ? "gradient accumulation factor" : "batchesPerStep", stages);
}

void ipu_check_placement(ipu_scheduler *s) {
    if (s->is_pipelined)
        refuse(s, check_depth(s));
}
