#include "engine/passes/passes.h"

/* A node that will become a map or a reduce, and an upper bound on the expression that it has gathered. */
typedef struct group {
    const ipu_node *root;
    const ipu_type *domain;
    int terms, inputs;
} group;

typedef struct value_state {
    group *reader;           /* the only group that reads it */
    bool is_stored;          /* something else reads it too */
    group *home;             /* the group that computes it in passing, if it is not a root */
    const group *term_group; /* in whose expression `term` is */
    int term;
} value_state;

typedef struct fuser {
    ipu_arena *scratch;
    value_state *states; /* by id */
    /* The expression being written. */
    const group *current;
    ipu_term terms[IPU_MAX_TERMS];
    ipu_value *inputs[IPU_MAX_EXPRESSION_INPUTS];
    int term_count, input_count;
} fuser;

static bool is_elementwise(const ipu_node *node) {
    return node && (node->op->flags & IPU_OP_ELEMENTWISE);
}

static bool same_op(const ipu_node *a, const ipu_node *b) {
    return a->site.origin == b->site.origin && a->site.ipu == b->site.ipu && a->site.stage == b->site.stage &&
           a->site.slice == b->site.slice;
}

/* Repeating such a cast in each reader is cheaper than storing its result. */
static bool is_widening(const ipu_node *node) {
    return is_elementwise(node) && node->op->opcode == IPU_CAST &&
           ipu_dtype_bytes(node->out[0]->type.dtype) > ipu_dtype_bytes(node->in[0]->type.dtype);
}

static bool has_shape(const ipu_value *value, const ipu_type *domain) {
    return ipu_type_elems(&value->type) == ipu_type_elems(domain);
}

/* Each operand may need a term to load it and one to widen it. `freed` is the input that the node replaces.
 */
static bool add_if_room(group *g, const ipu_node *node, int freed) {
    int terms = g->terms + 1 - 2 * freed;
    int inputs = g->inputs - freed;
    for (size_t i = 0; i < node->input_count; i++) {
        double scalar;
        bool is_scalar = ipu_value_scalar(node->in[i], &scalar);
        terms += is_scalar ? 1 : 2;
        inputs += !is_scalar;
    }
    if (terms > IPU_MAX_TERMS || inputs > IPU_MAX_EXPRESSION_INPUTS)
        return false;
    g->terms = terms;
    g->inputs = inputs;
    return true;
}

/* The group whose expression will read the node's inputs, or NULL if they must be stored. */
static group *assign_group(fuser *f, const ipu_node *node) {
    if (!is_elementwise(node) && node->op != &ipu_op_reduce)
        return NULL;
    value_state *state = &f->states[node->out[0]->id];
    group *reader = state->is_stored ? NULL : state->reader;
    if (reader && is_elementwise(node) && same_op(node, reader->root) &&
        has_shape(node->out[0], reader->domain) && add_if_room(reader, node, 1)) {
        state->home = reader;
        return reader;
    }
    group *own = IPU_NEW(f->scratch, group, 1);
    if (!own)
        return NULL;
    *own = (group){.root = node, .domain = &(is_elementwise(node) ? node->out[0] : node->in[0])->type};
    add_if_room(own, node, 0);
    state->reader = own; /* from here on, the group of which it is the root */
    return is_widening(node) ? NULL : own;
}

static void find_groups(fuser *f, const ipu_graph *graph) {
    for (size_t i = 0; i < graph->results.count; i++)
        f->states[graph->results.items[i]->id].is_stored = true;
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const ipu_node *node = graph->nodes.items[n];
        group *reader = assign_group(f, node);
        for (size_t i = 0; i < node->input_count; i++) {
            value_state *state = &f->states[node->in[i]->id];
            state->is_stored |= !reader || (state->reader && state->reader != reader);
            state->reader = reader;
        }
    }
}

static int add_term(fuser *f, ipu_term term) {
    f->terms[f->term_count] = term;
    return f->term_count++;
}

static int load(fuser *f, ipu_value *value) {
    ipu_term term = {.opcode = IPU_IMMEDIATE, .dtype = value->type.dtype};
    if (ipu_value_scalar(value, &term.immediate))
        return add_term(f, term);
    for (int t = 0; t < f->term_count; t++)
        if (f->terms[t].opcode == IPU_INPUT && f->inputs[f->terms[t].operands[0]] == value)
            return t;
    f->inputs[f->input_count] = value;
    return add_term(f, (ipu_term){.opcode = IPU_INPUT, .dtype = term.dtype, .operands = {f->input_count++}});
}

static int term_of(fuser *f, ipu_value *value);

static int compute(fuser *f, const ipu_node *node) {
    ipu_term term = {.opcode = node->op->opcode, .dtype = node->out[0]->type.dtype};
    for (size_t i = 0; i < node->input_count; i++)
        term.operands[i] = term_of(f, node->in[i]);
    return add_term(f, term);
}

static int term_of(fuser *f, ipu_value *value) {
    value_state *state = &f->states[value->id];
    if (state->term_group == f->current)
        return state->term;
    const ipu_node *node = value->producer;
    if (state->home)
        state->term = compute(f, node);
    else if (is_widening(node) && same_op(node, f->current->root))
        state->term = add_term(f, (ipu_term){IPU_CAST, value->type.dtype, {load(f, node->in[0])}, 0});
    else
        state->term = load(f, value);
    state->term_group = f->current;
    return state->term;
}

/* Roots are changed in place, and the nodes that they absorb are left for pruning. */
static void write_expression(fuser *f, const group *g, ipu_node *node) {
    f->current = g;
    f->term_count = f->input_count = 0;
    if (is_elementwise(node))
        compute(f, node);
    else
        term_of(f, node->in[0]);
    ipu_arena *arena = &node->graph->module->arena;
    node->payload.type = *g->domain;
    node->payload.expression = (ipu_expression){
        f->term_count, ipu_arena_copy(arena, f->terms, (size_t)f->term_count, sizeof(ipu_term))};
    node->input_count = (size_t)f->input_count;
    node->in = ipu_arena_copy(arena, f->inputs, node->input_count, sizeof(ipu_value *));
    if (is_elementwise(node)) {
        node->op = &ipu_op_map;
        node->attr_count = 0;
    }
}

ipu_status *ipu_pass_fuse(ipu_compilation *c) {
    ipu_module *module = c->module;
    fuser f = {.scratch = &c->scratch, .states = IPU_NEW(&c->scratch, value_state, module->value_count)};
    for (size_t g = 0; g < module->graphs.count && !c->scratch.failed; g++) {
        const ipu_graph *graph = module->graphs.items[g];
        find_groups(&f, graph);
        /* Last to first, so that each root still sees the nodes before it as they were. */
        for (size_t n = graph->nodes.count; n-- > 0 && !c->scratch.failed;) {
            ipu_node *node = graph->nodes.items[n];
            if (!is_elementwise(node) && node->op != &ipu_op_reduce)
                continue;
            const value_state *state = &f.states[node->out[0]->id];
            if (!state->home)
                write_expression(&f, state->reader, node);
        }
    }
    return NULL;
}
