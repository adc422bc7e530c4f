#include "engine/ops/inner.h"

#include <inttypes.h>

bool ipu_inner_begin(ipu_inner *inner, ipu_graph *outer, ipu_inner *parent, const char *name) {
    *inner = (ipu_inner){.outer = outer,
                         .g = ipu_module_add_graph(outer->module, name),
                         .parent = parent,
                         .site = outer->module->site};
    return inner->g != NULL;
}

static ipu_value *add_slot(ipu_inner *inner, ipu_value *source) {
    ipu_value *parameter = source ? ipu_parameter(inner->g, &source->type, inner->site.ipu) : NULL;
    ipu_inner_slot slot = {.source = source, .parameter = parameter};
    return parameter && IPU_PUSH(&inner->g->module->arena, inner->slots, slot) ? parameter : NULL;
}

ipu_value *ipu_inner_read(ipu_inner *inner, ipu_value *value) {
    if (!value || value->graph == inner->g)
        return value;
    if (value->graph != inner->outer && inner->parent)
        value = ipu_inner_read(inner->parent, value);
    ipu_value *parameter = ipu_map_get(&inner->parameters, (const void *)&value, sizeof(ipu_value *));
    if (!parameter) {
        parameter = add_slot(inner, value);
        ipu_map_put(&inner->g->module->arena, &inner->parameters, (const void *)&value, sizeof(ipu_value *),
                    parameter);
    }
    return parameter;
}

void ipu_inner_give(ipu_inner *side, ipu_value *result) {
    if (result)
        (void)IPU_PUSH(&side->g->module->arena, side->g->results, result);
}

static void move_to_ipu(const ipu_graph *g, int ipu) {
    for (size_t i = 0; i < g->parameters.count; i++)
        g->parameters.items[i]->ipu = ipu;
    for (size_t n = 0; n < g->nodes.count; n++) {
        ipu_node *node = g->nodes.items[n];
        node->site.ipu = ipu;
        node->site.stage = node->site.phase = IPU_UNPLACED;
        for (size_t i = 0; i < node->output_count; i++)
            node->out[i]->ipu = ipu;
        ipu_place_inner_graphs(node, ipu);
    }
}

void ipu_place_inner_graphs(const ipu_node *node, int ipu) {
    for (int side = 0; side < 2 && node->payload.graphs[side]; side++)
        move_to_ipu(node->payload.graphs[side], ipu);
}

/* A node that names no IPU takes the first that its graph names. */
static void adopt_ipu(ipu_site *site, const ipu_graph *g) {
    for (size_t n = 0; site->ipu == IPU_UNPLACED && n < g->nodes.count; n++)
        site->ipu = g->nodes.items[n]->site.ipu;
}

/* The other side reads the same values, in the same order. */
static void align_parameters(ipu_inner *first, ipu_inner *second) {
    for (size_t i = 0; i < second->slots.count; i++)
        ipu_inner_read(first, second->slots.items[i].source);
    for (size_t i = 0; i < first->slots.count; i++)
        ipu_inner_read(second, first->slots.items[i].source);
    for (size_t i = 0; i < first->slots.count && !ipu_module_failed(first->g->module); i++)
        second->g->parameters.items[i] = ipu_inner_read(second, first->slots.items[i].source);
}

ipu_node *ipu_branch_end(ipu_inner *if_true, ipu_inner *if_false, ipu_value *predicate) {
    ipu_module *module = if_true->outer->module;
    align_parameters(if_true, if_false);
    ipu_value **inputs = IPU_NEW(&module->arena, ipu_value *, 1 + if_true->slots.count);
    if (ipu_module_failed(module))
        return NULL;
    inputs[0] = predicate;
    for (size_t i = 0; i < if_true->slots.count; i++)
        inputs[1 + i] = if_true->slots.items[i].source;
    module->site = if_true->site;
    adopt_ipu(&module->site, if_true->g);
    adopt_ipu(&module->site, if_false->g);
    move_to_ipu(if_true->g, module->site.ipu);
    move_to_ipu(if_false->g, module->site.ipu);
    return ipu_emit_node(if_true->outer, &ipu_op_branch, 1 + if_true->slots.count, inputs, IPU_NO_ATTRS,
                         &(ipu_payload){.graphs = {if_true->g, if_false->g}});
}

bool ipu_loop_begin(ipu_inner *loop, ipu_graph *outer, ipu_inner *parent, const char *name, int64_t count) {
    if (count >= INT32_MAX)
        ipu_module_fail(outer->module,
                        ipu_error(IPU_UNSUPPORTED, "%" PRId64 " passes are too many to count", count));
    if (!ipu_inner_begin(loop, outer, parent, name))
        return false;
    loop->count = count;
    loop->pass = ipu_loop_carry(loop, ipu_splat(outer, &(ipu_type){.dtype = IPU_INT32}, 0));
    ipu_loop_set(loop, loop->pass, ipu_plus(loop->g, loop->pass, 1));
    return !ipu_module_failed(outer->module);
}

ipu_value *ipu_loop_countdown(const ipu_inner *loop) {
    return ipu_sub(loop->g, ipu_scalar(loop->g, loop->pass, (double)(loop->count - 1)), loop->pass);
}

ipu_value *ipu_loop_row(ipu_inner *loop, ipu_value *rows, ipu_value *index) {
    return ipu_gather(loop->g, ipu_inner_read(loop, rows), index, 0);
}

static ipu_inner_slot *slot_of(const ipu_inner *loop, const ipu_value *parameter) {
    for (size_t i = loop->slots.count; i-- > 0;)
        if (loop->slots.items[i].parameter == parameter)
            return &loop->slots.items[i];
    return NULL;
}

ipu_value *ipu_loop_carry(ipu_inner *loop, ipu_value *initial) {
    ipu_value *parameter = add_slot(loop, initial);
    ipu_loop_set(loop, parameter, parameter);
    return parameter;
}

void ipu_loop_set(ipu_inner *loop, const ipu_value *carried, ipu_value *next) {
    ipu_inner_slot *slot = slot_of(loop, carried);
    if (slot)
        slot->next = next;
}

ipu_value *ipu_loop_collect(ipu_inner *loop, ipu_value *row, ipu_value *index) {
    if (!row)
        return NULL;
    int64_t dims[IPU_MAX_RANK + 1] = {loop->count};
    for (int a = 0; a < row->type.rank; a++)
        dims[a + 1] = row->type.dims[a];
    ipu_type type;
    if (!ipu_succeeds(loop->g, ipu_type_make(row->type.dtype, row->type.rank + 1, dims, &type)))
        return NULL;
    ipu_value *rows = ipu_loop_carry(loop, ipu_filled(loop->outer, &type, 0));
    if (loop->count > 0)
        ipu_loop_set(loop, rows, ipu_scatter(loop->g, rows, index, row, 0, IPU_SCATTER_REPLACE));
    return rows;
}

void ipu_loop_end(ipu_inner *loop) {
    ipu_module *module = loop->outer->module;
    ipu_value **arguments = IPU_NEW(&module->arena, ipu_value *, loop->slots.count);
    if (ipu_module_failed(module))
        return;
    const ipu_inner_slot *end = loop->slots.items + loop->slots.count;
    size_t count = 0;
    for (int is_carried = 1; is_carried >= 0; is_carried--) { /* a repeat carries its first parameters */
        for (const ipu_inner_slot *slot = loop->slots.items; slot < end; slot++) {
            if ((slot->next != NULL) != is_carried)
                continue;
            ipu_inner_give(loop, slot->next);
            loop->g->parameters.items[count] = slot->parameter;
            arguments[count++] = slot->source;
        }
    }
    module->site = loop->site;
    adopt_ipu(&module->site, loop->g);
    move_to_ipu(loop->g, module->site.ipu);
    const ipu_node *repeat =
        loop->count > 0 ? ipu_emit_run(loop->outer, &ipu_op_repeat, loop->g, loop->count, arguments) : NULL;
    count = 0;
    for (ipu_inner_slot *slot = loop->slots.items; slot < end; slot++)
        if (slot->next)
            slot->final = repeat ? repeat->out[count++] : slot->source;
}

ipu_value *ipu_loop_final(const ipu_inner *loop, const ipu_value *carried) {
    const ipu_inner_slot *slot = slot_of(loop, carried);
    return slot && !ipu_module_failed(loop->outer->module) ? slot->final : NULL;
}
