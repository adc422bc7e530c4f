/* Which values share a tensor. A value may take a tensor over once nothing needs what it holds. Where an op
 * must overwrite an input that is still needed, it gets a duplicate; a mere wish to is dropped. Graphs are
 * seen before their callers, for which a parameter that is overwritten is such an input. */
#include "engine/ir/edit.h"
#include "engine/ops/storage.h"
#include "engine/passes/passes.h"

typedef struct value_state {
    size_t last_read;  /* the position of a node, from 1 */
    size_t busy_until; /* of storage: the last read of any value so far that lies in it */
    ipu_value *wish;   /* the value whose tensor an update wants this one in */
    bool is_lasting;   /* a variable that is not assigned, or a parameter that a loop reads on every pass */
    bool is_named;     /* an update wants its tensor, or that of a value that lies in it */
} value_state;

typedef struct planner {
    value_state *states; /* by id, with room for a duplicate of each input */
    size_t position;
    bool finds_donors;
} planner;

static value_state *state_of(const planner *p, const ipu_value *value) {
    return &p->states[value->id];
}

static void extend(const planner *p, const ipu_value *value) {
    value_state *storage = state_of(p, ipu_storage_of(value));
    if (storage->busy_until < state_of(p, value)->last_read)
        storage->busy_until = state_of(p, value)->last_read;
    storage->is_named |= state_of(p, value)->is_named;
}

static void put_in(const planner *p, ipu_value *value, const ipu_value *other, bool is_part) {
    value->storage = ipu_storage_of(other);
    value->is_part = is_part || other->is_part;
    extend(p, value);
}

static void take_over(const planner *p, ipu_value *value, const ipu_value *old) {
    ipu_storage_of(old)->is_overwritten = true;
    if (value)
        put_in(p, value, old, false);
}

static bool is_free_after_this(const planner *p, const ipu_value *value) {
    const value_state *storage = state_of(p, ipu_storage_of(value));
    return !value->is_part && !value->is_static && !storage->is_lasting && storage->busy_until <= p->position;
}

static bool can_overwrite(const planner *p, const ipu_node *node, size_t input) {
    if (!is_free_after_this(p, node->in[input]))
        return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (i != input && ipu_storage_of(node->in[i]) == ipu_storage_of(node->in[input]))
            return false;
    return true;
}

static void insist(const planner *p, ipu_node *node, size_t input) {
    ipu_module *module = node->graph->module;
    if (!can_overwrite(p, node, input)) {
        module->site.ipu = ipu_node_input_ipu(node, input);
        module->site.on_io_tiles = node->in[input]->on_io_tiles;
        ipu_value *copy = ipu_emit(node->graph, &ipu_op_duplicate, IPU_INPUTS(node->in[input]), IPU_NO_ATTRS);
        if (!copy)
            return;
        copy->name = node->in[input]->name;
        node->in[input] = copy;
    }
    take_over(p, NULL, node->in[input]);
}

static void insist_on_arguments(const planner *p, ipu_node *node) {
    ipu_graph *const *inner = node->payload.graphs;
    for (size_t first = ipu_node_first_argument(node), i = first; i < node->input_count; i++)
        if (inner[0]->parameters.items[i - first]->is_overwritten ||
            (inner[1] && inner[1]->parameters.items[i - first]->is_overwritten))
            insist(p, node, i);
}

static void plan_call(const planner *p, ipu_node *node) {
    const ipu_graph *callee = node->payload.graphs[0];
    insist_on_arguments(p, node);
    for (size_t i = 0; i < node->output_count; i++) {
        const ipu_value *result = callee->results.items[i];
        const ipu_value *storage = ipu_storage_of(result);
        node->out[i]->is_part = result->is_part || result->is_static;
        if (!storage->producer) {
            const ipu_value *argument = node->in[ipu_parameter_index(storage)];
            put_in(p, node->out[i], argument, result->is_part || argument->is_static);
        }
        for (size_t k = 0; storage->producer && k < i && !node->out[i]->storage; k++)
            if (ipu_storage_of(callee->results.items[k]) == storage)
                put_in(p, node->out[i], node->out[k], node->out[i]->is_part);
    }
}

/* Results are copied out of the sides, unless both leave one in an argument that is being overwritten. */
static void plan_branch(const planner *p, ipu_node *node) {
    ipu_graph *const *sides = node->payload.graphs;
    insist_on_arguments(p, node);
    for (size_t i = 0; i < node->output_count; i++) {
        const ipu_value *a = sides[0]->results.items[i];
        const ipu_value *b = sides[1]->results.items[i];
        if (a->is_part || b->is_part || ipu_storage_of(a)->producer || ipu_storage_of(b)->producer)
            continue;
        size_t index = ipu_parameter_index(ipu_storage_of(a));
        if (index == ipu_parameter_index(ipu_storage_of(b)) &&
            (ipu_storage_of(a)->is_overwritten || ipu_storage_of(b)->is_overwritten))
            put_in(p, node->out[i], node->in[1 + index], false);
    }
}

/* Other arguments are copied, which lets the body choose their layout once for all its passes. */
static void plan_repeat(const planner *p, const ipu_node *node) {
    for (size_t i = 0; i < node->output_count; i++) {
        const ipu_node *maker = ipu_storage_of(node->in[i])->producer;
        bool is_state = !maker || maker->op == &ipu_op_variable ||
                        node->payload.graphs[0]->parameters.items[i]->is_overwritten;
        if (is_state && can_overwrite(p, node, i))
            take_over(p, node->out[i], node->in[i]);
    }
}

/* A map may write over an input that it reads element for element. */
static void try_making_in_place(const planner *p, const ipu_node *node) {
    ipu_value *result = node->out[0];
    const ipu_value *old = state_of(p, result)->wish;
    while (old->replacement)
        old = old->replacement;
    const ipu_value *storage = ipu_storage_of(old);
    if (!state_of(p, old)->busy_until && !old->storage)
        return; /* it is not made yet */
    if (!is_free_after_this(p, old) || old->ipu != result->ipu || old->on_io_tiles != result->on_io_tiles)
        return;
    for (size_t i = 0; i < node->input_count; i++)
        if (ipu_storage_of(node->in[i]) == storage && (node->op != &ipu_op_map || node->in[i]->is_part))
            return;
    result->is_made_in_place = true;
    take_over(p, result, old);
}

/* Overwriting a parameter or a variable could cost a copy elsewhere. A transpose or a reshape will do. */
static bool can_donate(const planner *p, const ipu_node *node, const ipu_value *input) {
    const ipu_value *storage = ipu_storage_of(input);
    if (!storage->producer || storage->producer->op == &ipu_op_variable || state_of(p, storage)->is_named ||
        !is_free_after_this(p, storage) || !ipu_type_equal(&input->type, &node->out[0]->type))
        return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->in[i] != input && ipu_storage_of(node->in[i]) == storage)
            return false;
    return true;
}

static void find_donor(const planner *p, const ipu_node *node) {
    ipu_value *result = node->out[0];
    for (size_t i = 0; i < node->input_count && !result->storage && !result->donor; i++)
        if (can_donate(p, node, node->in[i]))
            result->donor = node->in[i];
}

static bool drop_update(const planner *p, const ipu_node *node) {
    ipu_value *contents = node->in[1];
    value_state *state = state_of(p, contents);
    if (state->last_read < state_of(p, node->out[0])->last_read)
        state->last_read = state_of(p, node->out[0])->last_read;
    state->is_named |= state_of(p, node->out[0])->is_named;
    extend(p, contents);
    return ipu_replace(node->out[0], contents);
}

static bool plan_update(const planner *p, const ipu_node *node) {
    const ipu_value *old = node->in[0];
    const ipu_value *contents = node->in[1];
    bool is_there = ipu_storage_of(contents) == ipu_storage_of(old) && !contents->is_part;
    if (is_there || !is_free_after_this(p, old))
        return drop_update(p, node);
    take_over(p, node->out[0], old);
    return false;
}

static bool plan_node(ipu_node *node, void *context) {
    planner *p = context;
    const ipu_op *op = node->op;
    p->position++;
    for (size_t i = 0; i < node->output_count; i++) {
        state_of(p, node->out[i])->busy_until = p->position;
        extend(p, node->out[i]);
    }
    if (op == &ipu_op_update)
        return plan_update(p, node);
    if (op == &ipu_op_call) {
        plan_call(p, node);
    } else if (op == &ipu_op_branch) {
        plan_branch(p, node);
    } else if (op == &ipu_op_repeat) {
        plan_repeat(p, node);
    } else if (op->flags & IPU_OP_OVERWRITES) {
        insist(p, node, 0);
        take_over(p, node->out[0], node->in[0]);
    } else if ((op->flags & IPU_OP_VIEW) || (op == &ipu_op_copy && node->in[0]->ipu == node->out[0]->ipu)) {
        put_in(p, node->out[0], node->in[0], true);
    } else if ((op == &ipu_op_map || op == &ipu_op_host_load || op == &ipu_op_remote_load) &&
               state_of(p, node->out[0])->wish) {
        try_making_in_place(p, node);
    }
    if (op == &ipu_op_map && p->finds_donors)
        find_donor(p, node);
    return false;
}

/* The first input of an update or an assignment names a tensor, and does not read it. */
static void find_reads(const planner *p, const ipu_graph *graph) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const ipu_node *node = graph->nodes.items[n];
        if (node->op == &ipu_op_variable)
            state_of(p, node->out[0])->is_lasting = true;
        if (node->op == &ipu_op_update) {
            state_of(p, node->in[1])->wish = node->in[0];
            state_of(p, node->in[0])->is_named = true;
        }
        if (node->op == &ipu_op_assign) {
            state_of(p, node->in[0])->is_lasting = false;
            state_of(p, node->in[1])->last_read = SIZE_MAX;
        }
        for (size_t i = node->op == &ipu_op_update || node->op == &ipu_op_assign; i < node->input_count; i++)
            if (state_of(p, node->in[i])->last_read != SIZE_MAX)
                state_of(p, node->in[i])->last_read = n + 1;
    }
    for (size_t i = 0; i < graph->results.count; i++)
        state_of(p, graph->results.items[i])->last_read = SIZE_MAX;
    for (size_t i = 0; i < graph->parameters.count; i++) {
        value_state *state = state_of(p, graph->parameters.items[i]);
        state->busy_until = state->last_read ? state->last_read : 1;
    }
}

static void find_loop_invariants(const planner *p, const ipu_graph *graph) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const ipu_node *node = graph->nodes.items[n];
        for (size_t i = node->output_count; node->op == &ipu_op_repeat && i < node->input_count; i++)
            state_of(p, node->payload.graphs[0]->parameters.items[i])->is_lasting = true;
    }
}

ipu_status *ipu_pass_reuse(ipu_compilation *c) {
    ipu_module *module = c->module;
    size_t count = module->value_count;
    for (size_t g = 0; g < module->graphs.count; g++)
        for (size_t n = 0; n < module->graphs.items[g]->nodes.count; n++)
            count += module->graphs.items[g]->nodes.items[n]->input_count;
    planner p = {.states = IPU_NEW(&c->scratch, value_state, count), .finds_donors = c->options.in_place};
    if (!p.states)
        return ipu_no_memory();
    for (size_t g = 0; g < module->graphs.count; g++)
        find_loop_invariants(&p, module->graphs.items[g]);
    for (size_t g = module->graphs.count; g-- > 0;) {
        find_reads(&p, module->graphs.items[g]);
        p.position = 0;
        IPU_TRY(ipu_rewrite_graph(module->graphs.items[g], plan_node, &p));
    }
    return NULL;
}
