/* Finding writes whose order matters but was left open. We run ops in the order in which they were added, but
 * the vendor's scheduler need not, and refuses such a program. */
#include "engine/alias/writes.h"

/* The consecutive nodes of one of the user's ops. */
typedef struct unit {
    ipu_node *const *nodes;
    size_t node_count;
    size_t reached_by; /* the last sweep to reach it */
} unit;

typedef struct access {
    size_t unit;
    bool writes;
} access;

typedef IPU_VECTOR(access) access_list;

/* The member of a group, itself a group or a unit, in which a sweep first reached something. */
typedef struct group_state {
    size_t reached_by;
    const void *member;
} group_state;

typedef struct checker {
    ipu_arena scratch;
    ipu_writes writes;
    size_t *units_by_value; /* of a node's result: 1 + the unit that makes it */
    access_list *accesses;  /* by the storage's id */
    group_state *groups;
    IPU_VECTOR(unit) units;
    size_t sweep;
} checker;

static const ipu_site *site_of(const checker *c, size_t index) {
    return &c->units.items[index].nodes[0]->site;
}

static bool is_in_sequence(const ipu_site *first, const ipu_site *second) {
    if (first->stage != second->stage)
        return true;
    const ipu_group *a = first->group;
    const ipu_group *b = second->group;
    while (a && b && a != b) {
        if (a->depth >= b->depth)
            a = a->outer;
        else
            b = b->outer;
    }
    return a && a == b && a->in_sequence;
}

static bool follows_reached(const checker *c, size_t index) {
    const unit *u = &c->units.items[index];
    const void *member = u;
    for (const ipu_group *group = site_of(c, index)->group; group; member = group, group = group->outer) {
        const group_state *state = &c->groups[group->index];
        if (group->in_sequence && state->reached_by == c->sweep && state->member != member)
            return true;
    }
    for (size_t n = 0; n < u->node_count; n++) {
        for (size_t i = 0; i < u->nodes[n]->input_count; i++) {
            size_t maker = c->units_by_value[u->nodes[n]->in[i]->id];
            if (maker && maker <= index && c->units.items[maker - 1].reached_by == c->sweep)
                return true;
        }
    }
    return false;
}

static void reach(checker *c, size_t index) {
    const void *member = &c->units.items[index];
    c->units.items[index].reached_by = c->sweep;
    for (const ipu_group *group = site_of(c, index)->group; group; member = group, group = group->outer)
        if (c->groups[group->index].reached_by != c->sweep)
            c->groups[group->index] = (group_state){c->sweep, member};
}

static bool precedes(checker *c, size_t first, size_t second) {
    if (first == second || is_in_sequence(site_of(c, first), site_of(c, second)))
        return true;
    c->sweep++;
    reach(c, first);
    for (size_t index = first + 1; index <= second; index++)
        if (follows_reached(c, index))
            reach(c, index);
    return c->units.items[second].reached_by == c->sweep;
}

/* Slices and concatenations count as storage of their own, since different parts need no order. */
static const ipu_value *whole_storage(const ipu_value *value) {
    for (value = ipu_storage_of(value); ipu_view_node(value); value = ipu_storage_of(value->producer->in[0]))
        if (value->producer->op == &ipu_op_slice || value->producer->op == &ipu_op_concat)
            break;
    return value;
}

/* The list starts with the last write, if any. Order is transitive, so earlier accesses are settled. */
static ipu_status *note_access(checker *c, const ipu_value *storage, bool writes) {
    access_list *list = &c->accesses[storage->id];
    size_t current = c->units.count - 1;
    for (size_t i = 0; i < list->count && (writes || list->items[i].writes); i++) {
        size_t other = list->items[i].unit;
        if (!precedes(c, other, current))
            return ipu_error(
                IPU_INVALID,
                "Inplacing ambiguity detected. %s writes to %s in place and %s uses it, but nothing "
                "says which runs first. Put them in sequence, or use the result of one in the other",
                ipu_origin_label(site_of(c, writes ? current : other)->origin).chars,
                ipu_value_label(storage).chars,
                ipu_origin_label(site_of(c, writes ? other : current)->origin).chars);
    }
    if (writes)
        list->count = 0;
    return IPU_PUSH(&c->scratch, *list, (access){current, writes}) ? NULL : ipu_no_memory();
}

static ipu_status *check_graph(checker *c, const ipu_graph *graph) {
    c->units.count = 0;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const ipu_node *node = graph->nodes.items[n];
        bool is_new = n == 0 || graph->nodes.items[n - 1]->site.origin != node->site.origin;
        if (is_new && !IPU_PUSH(&c->scratch, c->units, (unit){.nodes = &graph->nodes.items[n]}))
            return ipu_no_memory();
        c->units.items[c->units.count - 1].node_count++;
        for (size_t i = 0; i < node->output_count; i++)
            c->units_by_value[node->out[i]->id] = c->units.count;
        for (size_t i = 0; !node->shares_storage && i < node->input_count; i++) {
            const ipu_value *storage = whole_storage(node->in[i]);
            /* The vendor's check does not see what a call writes, and programs rely on that. */
            if (storage->graph == graph && ipu_value_is_written(&c->writes, storage))
                IPU_TRY(note_access(c, storage, node->op == &ipu_op_write && i == 0));
        }
    }
    return NULL;
}

ipu_status *ipu_module_check_order(const ipu_module *module) {
    IPU_TRY(ipu_module_check(module));
    checker c = {0};
    c.units_by_value = IPU_NEW(&c.scratch, size_t, module->value_count);
    c.accesses = IPU_NEW(&c.scratch, access_list, module->value_count);
    c.groups = IPU_NEW(&c.scratch, group_state, module->group_count);
    ipu_status *status = ipu_writes_start(&c.writes, &c.scratch, module) ? NULL : ipu_no_memory();
    for (size_t g = 0; !status && g < module->graphs.count; g++) {
        const ipu_graph *graph = module->graphs.items[g];
        if ((g == 0 || graph->callers.count) && ipu_graph_has_writes(&c.writes, graph))
            status = check_graph(&c, graph);
    }
    ipu_arena_release(&c.scratch);
    return status;
}
