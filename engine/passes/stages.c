#include "engine/passes/stages.h"

typedef struct finder {
    ipu_arena *scratch;
    ipu_stages *stages;
    int *node_stages;      /* by position in the body; IPU_UNPLACED for a floating node */
    ipu_stage_part *parts; /* likewise */
} finder;

static ipu_staged_value *staged(const finder *f, const ipu_value *value) {
    return &f->stages->values[value->id];
}

static int stage_of_input(const finder *f, const ipu_value *value) {
    return value->producer ? staged(f, value)->stage : IPU_UNPLACED;
}

/* A copy leaves with the stage that made its data. An op without a stage follows its inputs. */
static ipu_status *read_stage(const finder *f, const ipu_node *node, int *out_stage) {
    int latest = IPU_UNPLACED;
    const ipu_value *latest_input = NULL;
    for (size_t i = 0; i < node->input_count; i++) {
        if (stage_of_input(f, node->in[i]) > latest) {
            latest_input = node->in[i];
            latest = stage_of_input(f, latest_input);
        }
    }
    int stage = node->site.stage;
    if (latest_input && (stage == IPU_UNPLACED || node->op == &ipu_op_copy))
        stage = latest;
    *out_stage = stage == IPU_UNPLACED ? 0 : stage;
    if (latest_input && latest > *out_stage)
        return ipu_error(IPU_INVALID, "%s is in stage %d, but reads %s from the later stage %d",
                         ipu_origin_label(node->site.origin).chars, stage,
                         ipu_value_label(latest_input).chars, latest);
    return NULL;
}

static void set_stage(finder *f, size_t n, int stage) {
    const ipu_node *node = f->stages->body->nodes.items[n];
    f->node_stages[n] = stage;
    for (size_t i = 0; i < node->output_count; i++)
        staged(f, node->out[i])->stage = stage;
}

static ipu_status *number_stages(finder *f) {
    const ipu_graph *body = f->stages->body;
    int highest = 0;
    for (size_t n = 0; n < body->nodes.count; n++) {
        int stage = IPU_UNPLACED;
        if (!ipu_node_is_floating(body->nodes.items[n]))
            IPU_TRY(read_stage(f, body->nodes.items[n], &stage));
        set_stage(f, n, stage);
        highest = stage > highest ? stage : highest;
    }
    int *numbers = IPU_NEW(f->scratch, int, highest + 1);
    if (!numbers)
        return ipu_no_memory();
    for (size_t n = 0; n < body->nodes.count; n++)
        if (f->node_stages[n] != IPU_UNPLACED)
            numbers[f->node_stages[n]] = 1;
    for (int stage = 1; stage <= highest; stage++)
        numbers[stage] += numbers[stage - 1];
    for (size_t n = 0; n < body->nodes.count; n++)
        if (f->node_stages[n] != IPU_UNPLACED)
            set_stage(f, n, numbers[f->node_stages[n]] - 1);
    f->stages->count = numbers[highest] ? numbers[highest] : 1;
    return NULL;
}

static bool reads_own_work(const finder *f, const ipu_node *node, int stage) {
    for (size_t i = 0; i < node->input_count; i++)
        if (staged(f, node->in[i])->is_work && stage_of_input(f, node->in[i]) == stage)
            return true;
    return false;
}

/* A load moves ahead of the work unless it needs that work, or would overtake a store or a nested effect. */
static void hoist_loads(finder *f, bool *is_blocked) {
    const ipu_graph *body = f->stages->body;
    for (size_t n = 0; n < body->nodes.count; n++) {
        const ipu_node *node = body->nodes.items[n];
        int stage = f->node_stages[n];
        if (stage == IPU_UNPLACED)
            continue;
        bool is_load = node->op == &ipu_op_host_load || node->op == &ipu_op_remote_load;
        bool is_hoisted = is_load && !is_blocked[stage] && !reads_own_work(f, node, stage);
        f->parts[n] = is_hoisted ? IPU_STAGE_LOADS : IPU_STAGE_WORK;
        is_blocked[stage] |= !is_load && node->op != &ipu_op_host_store && ipu_node_has_effects(node);
        for (size_t i = 0; i < node->output_count; i++)
            staged(f, node->out[i])->is_work = !is_hoisted;
    }
}

static bool reads_shared(const finder *f, const ipu_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (staged(f, node->in[i])->owner)
            return true;
    return false;
}

/* Likewise stores and copies move behind it, unless another stage might change what they read. */
static void sink_stores(finder *f, bool *is_blocked) {
    const ipu_graph *body = f->stages->body;
    for (size_t n = body->nodes.count; n-- > 0;) {
        const ipu_node *node = body->nodes.items[n];
        int stage = f->node_stages[n];
        if (stage == IPU_UNPLACED)
            continue;
        bool may_move = !reads_shared(f, node);
        if (may_move && node->op == &ipu_op_copy && !staged(f, node->out[0])->feeds_work) {
            f->parts[n] = IPU_STAGE_COPIES;
            staged(f, node->out[0])->is_work = false;
        } else if (may_move && (node->op == &ipu_op_host_store || node->op == &ipu_op_remote_store) &&
                   !is_blocked[stage]) {
            f->parts[n] = IPU_STAGE_STORES;
        }
        bool is_work = f->parts[n] == IPU_STAGE_WORK;
        is_blocked[stage] |= is_work && ipu_node_has_effects(node);
        for (size_t i = 0; i < node->input_count; i++) {
            ipu_staged_value *input = staged(f, node->in[i]);
            int made = stage_of_input(f, node->in[i]);
            if (made != IPU_UNPLACED && stage - made > input->delay)
                input->delay = stage - made;
            *(is_work && made == stage ? &input->feeds_work : &input->escapes) = true;
        }
    }
}

/* Passes are in different stages at once, so a carried value has one meaning only inside one stage. */
static ipu_status *check_carried(const finder *f) {
    const ipu_graph *body = f->stages->body;
    for (size_t i = 0; i < body->parameters.count; i++)
        staged(f, body->parameters.items[i])->stage = IPU_UNPLACED;
    for (size_t i = 0; i < body->results.count; i++) {
        const ipu_value *result = body->results.items[i];
        if (result != body->parameters.items[i] && stage_of_input(f, result) == IPU_UNPLACED)
            return ipu_error(IPU_UNSUPPORTED, "result %zu of '%s' must be made by one of its stages", i,
                             body->name);
        staged(f, result)->escapes = true;
        staged(f, body->parameters.items[i])->stage = stage_of_input(f, result);
    }
    for (size_t n = 0; n < body->nodes.count; n++) {
        const ipu_node *node = body->nodes.items[n];
        for (size_t i = 0; i < node->input_count; i++) {
            int owner = staged(f, node->in[i])->stage;
            if (!node->in[i]->producer && owner != IPU_UNPLACED && owner != f->node_stages[n])
                return ipu_error(IPU_INVALID, "%s in stage %d reads a carried value that stage %d updates",
                                 ipu_origin_label(node->site.origin).chars, f->node_stages[n], owner);
        }
    }
    return NULL;
}

static void find_owners(const finder *f, const ipu_attr *owners) {
    ipu_value *const *parameters = f->stages->body->parameters.items;
    for (size_t i = 0; owners && i < owners->count; i++) {
        const ipu_value *owner = parameters[owners->ints[i]];
        if (owner != parameters[i])
            staged(f, parameters[i])->owner = staged(f, owner)->owner = owner;
    }
}

ipu_value *ipu_clone_floating(ipu_graph *graph, const ipu_value *value) {
    const ipu_node *node = value->producer;
    ipu_value *input = node->input_count ? ipu_clone_floating(graph, node->in[0]) : NULL;
    return ipu_node_result(ipu_clone_node(graph, node, &input, NULL));
}

/* `inside` maps the body's values to those of the last work graph that had them. */
static ipu_value *work_input(finder *f, ipu_stage *stage, ipu_value **inside, ipu_value *value) {
    ipu_value **copy = &inside[value->id];
    if (*copy && (*copy)->graph == stage->work)
        return *copy;
    if (ipu_value_is_floating(value))
        *copy = ipu_clone_floating(stage->work, value);
    else if (IPU_PUSH(f->scratch, stage->reads, value))
        *copy = ipu_parameter_like(stage->work, value);
    if (*copy) {
        (*copy)->name = value->name;
    }
    return *copy;
}

static void outline_work(finder *f, int number, ipu_value **inside) {
    ipu_stage *stage = &f->stages->items[number];
    const ipu_node_list *nodes = &stage->parts[IPU_STAGE_WORK];
    ipu_module *module = f->stages->body->module;
    if (nodes->count)
        stage->work = ipu_module_add_graph(module, ipu_arena_format(f->scratch, "stage%d", number));
    for (size_t n = 0; stage->work && n < nodes->count; n++) {
        const ipu_node *node = nodes->items[n];
        ipu_value **inputs = IPU_NEW(f->scratch, ipu_value *, node->input_count);
        for (size_t i = 0; inputs && i < node->input_count; i++)
            inputs[i] = work_input(f, stage, inside, node->in[i]);
        const ipu_node *copy = ipu_clone_node(stage->work, node, inputs, NULL);
        for (size_t i = 0; copy && i < node->output_count; i++) {
            inside[node->out[i]->id] = copy->out[i];
            if (staged(f, node->out[i])->escapes && IPU_PUSH(f->scratch, stage->results, node->out[i]))
                (void)IPU_PUSH(&module->arena, stage->work->results, copy->out[i]);
        }
    }
}

ipu_status *ipu_find_stages(ipu_arena *scratch, const ipu_node *pipeline, ipu_stages *out_stages) {
    const ipu_graph *body = pipeline->payload.graphs[0];
    size_t value_count = body->module->value_count;
    *out_stages = (ipu_stages){.body = body, .values = IPU_NEW(scratch, ipu_staged_value, value_count)};
    finder f = {scratch, out_stages, IPU_NEW(scratch, int, body->nodes.count),
                IPU_NEW(scratch, ipu_stage_part, body->nodes.count)};
    if (scratch->failed)
        return ipu_no_memory();
    IPU_TRY(number_stages(&f));
    IPU_TRY(check_carried(&f));
    find_owners(&f, ipu_node_attr(pipeline, "owners"));
    out_stages->items = IPU_NEW(scratch, ipu_stage, out_stages->count);
    bool *is_blocked = IPU_NEW(scratch, bool, 2 * out_stages->count);
    ipu_value **inside = IPU_NEW(scratch, ipu_value *, value_count);
    if (scratch->failed)
        return ipu_no_memory();
    hoist_loads(&f, is_blocked);
    sink_stores(&f, is_blocked + out_stages->count);
    for (size_t n = 0; n < body->nodes.count; n++)
        if (f.node_stages[n] != IPU_UNPLACED)
            (void)IPU_PUSH(scratch, out_stages->items[f.node_stages[n]].parts[f.parts[n]],
                           body->nodes.items[n]);
    for (int stage = 0; stage < out_stages->count; stage++)
        outline_work(&f, stage, inside);
    return scratch->failed ? ipu_no_memory() : ipu_module_check(body->module);
}
