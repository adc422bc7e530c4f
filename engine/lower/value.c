/* Which tensor each value is in, and the placing of constants and variables. */
#include "engine/lower/lowering.h"

#include <string.h>

static ipu_layout layout_for(const ipu_lowering *l, const ipu_value *value, const ipu_tensor *source) {
    const ipu_layout *preferred = l->values[value->id].preferred;
    if (preferred && ipu_layout_slots(preferred) <= l->target->tiles) /* it may be meant for the other set */
        return *preferred;
    return source ? ipu_layout_like(l, source)
                  : ipu_even_layout(l, value->type.dtype, value->type.rank, value->type.dims, NULL);
}

static void name_after(ipu_lowering *l, ipu_buffer *buffer, const ipu_value *value) {
    if (buffer && value->name)
        buffer->name = ipu_arena_string(&l->program->arena, value->name);
}

ipu_tensor ipu_tensor_for(ipu_lowering *l, const ipu_value *value, int ipu, const ipu_tensor *source) {
    if (ipu_type_elems(&value->type) == 0 || ipu_lowering_failed(l))
        return (ipu_tensor){.dtype = value->type.dtype};
    const ipu_tensor *destination =
        value->is_made_in_place ? ipu_destination_of(l, value) : ipu_loan_for(l, value);
    if (destination && destination->buffer->ipu == ipu)
        return *destination;
    bool old_set = ipu_use_tile_set(l, value->on_io_tiles);
    ipu_layout layout = layout_for(l, value, source);
    ipu_tensor tensor = ipu_tensor_on(l, ipu, value->type.dtype, &layout);
    ipu_use_tile_set(l, old_set);
    name_after(l, tensor.buffer, value);
    return tensor;
}

/* A splat is loaded from one host element that every index maps to. */
static void load_as_splat(ipu_arena *arena, ipu_resident *resident, const ipu_tensor *tensor, double splat) {
    uint64_t *element = IPU_NEW(arena, uint64_t, 1);
    if (!element)
        return;
    ipu_element_store(tensor->dtype, element, 0, splat);
    ipu_tensor host = {NULL, tensor->dtype,
                       ipu_layout_broadcast(&(ipu_layout){0}, resident->type.rank, resident->type.dims)};
    resident->load_route = ipu_route_copy(arena, &host, tensor);
    resident->initial = element;
}

/* With a `leader`, each element is on the same tile as that one's. */
static ipu_tensor place(ipu_lowering *l, const ipu_value *value, int ipu, const ipu_tensor *leader) {
    ipu_arena *arena = &l->program->arena;
    const ipu_payload *payload = &value->producer->payload;
    ipu_resident resident = {.variable_name = ipu_arena_string(arena, payload->name), .type = value->type};
    ipu_tensor tensor = {.dtype = value->type.dtype};
    if (leader) {
        tensor = ipu_tensor_at(l, ipu, leader->buffer->first_tile, tensor.dtype, &leader->layout);
    } else if (ipu_type_elems(&value->type) > 0) {
        ipu_layout layout = layout_for(l, value, NULL);
        tensor = ipu_tensor_at(l, ipu, ipu_take_tiles(l, ipu, ipu_layout_slots(&layout), true), tensor.dtype,
                               &layout);
    }
    if (tensor.buffer) {
        tensor.buffer->always_live = true;
        tensor.buffer->frame = NULL;
        tensor.buffer->name = value->name ? ipu_arena_string(arena, value->name)
                                          : ipu_arena_format(arena, "constant of %s", l->name);
    }
    if (tensor.buffer && !l->options->estimate_only) {
        resident.route = resident.load_route = ipu_route_host(arena, &tensor);
        resident.initial = payload->contents->data;
        if (payload->contents->is_splat)
            load_as_splat(arena, &resident, &tensor, payload->contents->splat);
    }
    (void)IPU_PUSH(arena, l->executable->residents, resident);
    return tensor;
}

static ipu_tensor constant_on(ipu_lowering *l, const ipu_value *value, int ipu) {
    int64_t key[2 + IPU_MAX_RANK] = {(int64_t)(intptr_t)value->contents, 2 * ipu + l->on_io_tiles};
    size_t dims_bytes = (size_t)value->type.rank * sizeof *key;
    memcpy(key + 2, value->type.dims, dims_bytes);
    const ipu_tensor *known = ipu_map_get(&l->constants, key, 2 * sizeof *key + dims_bytes);
    if (known)
        return *known;
    ipu_tensor tensor = place(l, value, ipu, NULL);
    ipu_map_put(&l->scratch, &l->constants, key, 2 * sizeof *key + dims_bytes,
                ipu_arena_copy(&l->scratch, &tensor, 1, sizeof tensor));
    return tensor;
}

ipu_tensor ipu_tensor_of(ipu_lowering *l, const ipu_value *value, int ipu) {
    const ipu_lowered_value *lowered = &l->values[value->id];
    if (ipu_lowering_failed(l))
        return (ipu_tensor){.dtype = value->type.dtype};
    if (lowered->visitor)
        return *lowered->visitor;
    if (lowered->shared)
        return ipu_tensor_of(l, lowered->shared, ipu);
    if (lowered->tensor)
        return *lowered->tensor;
    if (value->producer->op == &ipu_op_constant)
        return constant_on(l, value, ipu);
    ipu_tensor viewed = ipu_tensor_of(l, value->producer->in[0], ipu);
    return ipu_view_of(l, value->producer, &viewed);
}

void ipu_bind(ipu_lowering *l, const ipu_value *value, ipu_tensor tensor) {
    if (tensor.buffer && tensor.buffer->name == l->name)
        name_after(l, tensor.buffer, value);
    l->values[value->id].tensor = ipu_arena_copy(&l->scratch, &tensor, 1, sizeof tensor);
}

void ipu_lower_variable(ipu_lowering *l, const ipu_node *node) {
    if (!l->values[node->out[0]->id].follows)
        ipu_bind(l, node->out[0], place(l, node->out[0], l->ipu, NULL));
}

/* A variable is always live, so it follows only a tensor that has most of the tiles. */
static bool can_lead(const ipu_lowering *l, const ipu_tensor *tensor, const ipu_type *type) {
    if (!tensor || !tensor->buffer || tensor->layout.is_view || tensor->layout.rank != type->rank ||
        tensor->buffer->ipu != l->ipu || ipu_buffer_is_on_io_tiles(tensor->buffer))
        return false;
    for (int a = 0; a < type->rank; a++)
        if (tensor->layout.axes[a].extent != type->dims[a])
            return false;
    return 2 * tensor->buffer->slot_count > l->tile_sets[false].tiles;
}

void ipu_place_followers(ipu_lowering *l, const ipu_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        const ipu_value *value = node->in[i];
        if (!l->values[value->id].follows || l->values[value->id].tensor)
            continue;
        const ipu_tensor *leader = NULL;
        for (size_t other = 0; other < node->input_count && !leader; other++)
            if (can_lead(l, l->values[node->in[other]->id].tensor, &value->type))
                leader = l->values[node->in[other]->id].tensor;
        bool old_set = ipu_use_tile_set(l, false);
        ipu_bind(l, value, place(l, value, l->ipu, leader));
        ipu_use_tile_set(l, old_set);
    }
}
