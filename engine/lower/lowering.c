/* Making buffers and steps. */
#include "engine/lower/lowering.h"

#include "engine/lower/cost.h"

#include <string.h>

enum {
    MAX_STEPS = 1 << 22
};

bool ipu_lowering_failed(const ipu_lowering *l) {
    return l->error || l->scratch.failed || l->program->arena.failed;
}

void ipu_lowering_keep(ipu_lowering *l, ipu_status *status) {
    if (l->error)
        ipu_status_free(status);
    else
        l->error = ipu_annotate(status, "%s", l->name ? l->name : "lowering");
}

int64_t ipu_temporary_limit_bytes(const ipu_lowering *l, const ipu_node *node) {
    int ipu = node->out[0]->ipu;
    double own = ipu >= 0 && ipu < IPU_MAX_OWN_PROPORTIONS ? l->options->own_proportions[ipu] : 0;
    double proportion =
        ipu_node_real(node, "memory_proportion", own > 0 ? own : l->options->memory_proportion);
    return (int64_t)(proportion * (double)l->target->tile_bytes);
}

int64_t ipu_grain_elems(const ipu_lowering *l, ipu_dtype dtype) {
    /* Below this, starting a vertex costs more than its work. With few tiles, each takes more. */
    enum {
        GRAIN_BYTES = 256,
        MANY_TILES = 1024,
        MIN_GRAINS_PER_TILE = 64
    };
    int64_t bytes = GRAIN_BYTES * ipu_max64(MANY_TILES / l->options->target.tiles, 1);
    bytes = ipu_min64(bytes, l->target->tile_bytes / MIN_GRAINS_PER_TILE);
    return ipu_max64(bytes / (int64_t)ipu_dtype_bytes(dtype), 1);
}

ipu_layout ipu_even_layout(const ipu_lowering *l, ipu_dtype dtype, int rank, const int64_t *dims,
                           const int *order) {
    return ipu_layout_spread(rank, dims, NULL, order, l->target->tiles, ipu_grain_elems(l, dtype));
}

ipu_layout ipu_layout_like(const ipu_lowering *l, const ipu_tensor *tensor) {
    bool is_elsewhere = tensor->buffer && ipu_buffer_is_on_io_tiles(tensor->buffer) != l->on_io_tiles;
    if (!tensor->layout.is_view && !is_elsewhere)
        return tensor->layout;
    int64_t dims[IPU_MAX_AXES];
    int order[IPU_MAX_AXES];
    ipu_layout_dims(&tensor->layout, dims);
    ipu_layout_order(&tensor->layout, order);
    return ipu_even_layout(l, tensor->dtype, tensor->layout.rank, dims, order);
}

int64_t ipu_take_tiles(ipu_lowering *l, int ipu, int64_t count, bool always_live) {
    int64_t *next = &l->next_tile[ipu][l->on_io_tiles][always_live];
    int64_t first = *next;
    *next = (first + count) % l->target->tiles;
    return first + (l->on_io_tiles ? l->tile_sets[false].tiles : 0);
}

ipu_tensor ipu_tensor_at(ipu_lowering *l, int ipu, int64_t first_tile, ipu_dtype dtype,
                         const ipu_layout *layout) {
    ipu_tensor tensor = {NULL, dtype, *layout};
    if (ipu_lowering_failed(l))
        return tensor;
    tensor.buffer = ipu_program_add_buffer(l->program, l->name, ipu, first_tile, ipu_layout_slots(layout),
                                           ipu_layout_slot_elems(layout) * (int64_t)ipu_dtype_bytes(dtype));
    if (tensor.buffer)
        tensor.buffer->frame = l->frame;
    return tensor;
}

ipu_tensor ipu_tensor_on(ipu_lowering *l, int ipu, ipu_dtype dtype, const ipu_layout *layout) {
    return ipu_tensor_at(l, ipu, ipu_take_tiles(l, ipu, ipu_layout_slots(layout), false), dtype, layout);
}

ipu_tensor ipu_tensor_for_slices(ipu_lowering *l, const ipu_type *type, int axis, const int *order) {
    /* Cutting the sliced axis last lets every tile receive its share of every slice. */
    int cuts[IPU_MAX_RANK];
    for (int position = 0, placed = 0; position < type->rank; position++)
        cuts[order[position] == axis ? type->rank - 1 : placed++] = order[position];
    ipu_layout layout = ipu_layout_share(type->rank, type->dims, NULL, cuts, l->target->tiles,
                                         ipu_grain_elems(l, type->dtype));
    int64_t blocks[IPU_MAX_RANK];
    for (int a = 0; a < type->rank; a++)
        blocks[a] = layout.axes[a].block;
    layout = ipu_layout_blocked(type->rank, type->dims, blocks, order);
    return ipu_tensor_on(l, l->ipu, type->dtype, &layout);
}

ipu_step *ipu_add_step(ipu_lowering *l, ipu_step_kind kind) {
    if (l->program->steps.count >= MAX_STEPS)
        ipu_lowering_keep(l,
                          ipu_error(IPU_UNSUPPORTED, "the program is over the limit of %d steps", MAX_STEPS));
    ipu_step *step =
        ipu_lowering_failed(l) ? NULL : ipu_program_add_step(l->program, l->sequence, kind, l->name);
    if (step) {
        step->ipu = l->ipu;
        step->owner = l->owner;
    }
    return step;
}

enum {
    LAYOUT_KEY_WORDS = 4 + IPU_MAX_AXES * sizeof(ipu_axis) / sizeof(int64_t)
};

static size_t append_layout(int64_t *key, size_t words, const ipu_layout *layout) {
    key[words++] = layout->rank;
    key[words++] = layout->first_slot;
    key[words++] = layout->first_elem;
    memcpy(key + words, layout->axes, (size_t)layout->rank * sizeof(ipu_axis));
    return words + (size_t)layout->rank * sizeof(ipu_axis) / sizeof *key;
}

const ipu_route *ipu_copy_route(ipu_lowering *l, const ipu_tensor *source, const ipu_tensor *dest) {
    int64_t key[2 * LAYOUT_KEY_WORDS] = {source->dtype};
    size_t key_bytes =
        append_layout(key, append_layout(key, 1, &source->layout), &dest->layout) * sizeof *key;
    ipu_route *route = ipu_map_get(&l->copies, key, key_bytes);
    if (!route) {
        route = ipu_route_copy(&l->program->arena, source, dest);
        ipu_map_put(&l->scratch, &l->copies, key, key_bytes, route);
        return route;
    }
    route = ipu_arena_copy(&l->program->arena, route, 1, sizeof *route);
    if (route) {
        route->source = source->buffer;
        route->dest = dest->buffer;
    }
    return route;
}

/* Adds `route` to `step`, or to a new step if that is NULL. */
static ipu_step *exchange(ipu_lowering *l, ipu_step *step, const ipu_route *route) {
    if (!route)
        return step;
    if (!step)
        step = ipu_add_step(l, IPU_STEP_EXCHANGE);
    if (!step || !IPU_PUSH(&l->program->arena, step->routes, route))
        return step;
    step->ipu = route->dest->ipu;
    /* The routes of one step have their sources on different tiles, as a rule. */
    step->cost.compute =
        ipu_max64(step->cost.compute, ipu_rearrange_cycles(l->target, ipu_route_transposed_bytes(route)));
    return step;
}

void ipu_add_exchange(ipu_lowering *l, const ipu_route *route) {
    exchange(l, NULL, route);
}

ipu_tensor ipu_rearranged(ipu_lowering *l, const ipu_tensor *source, const ipu_layout *layout) {
    if (!source->buffer)
        return *source;
    ipu_tensor dest = ipu_tensor_on(l, source->buffer->ipu, source->dtype, layout);
    if (dest.buffer)
        ipu_add_exchange(l, ipu_copy_route(l, source, &dest));
    return dest;
}

static ipu_tensor copied_nearby(ipu_lowering *l, const ipu_tensor *source) {
    bool old_set = ipu_use_tile_set(l, ipu_buffer_is_on_io_tiles(source->buffer));
    ipu_layout layout = ipu_layout_like(l, source);
    ipu_tensor copy = ipu_rearranged(l, source, &layout);
    ipu_use_tile_set(l, old_set);
    return copy;
}

ipu_tensor ipu_without_view(ipu_lowering *l, const ipu_tensor *tensor) {
    return tensor->buffer && tensor->layout.is_view ? copied_nearby(l, tensor) : *tensor;
}

static bool is_needless(const ipu_move *move) {
    return !move->source.buffer || !move->dest.buffer ||
           (move->source.buffer == move->dest.buffer &&
            ipu_layout_equal(&move->source.layout, &move->dest.layout));
}

static void set_aside_overwritten_sources(ipu_lowering *l, size_t count, ipu_move *moves) {
    ipu_map written = {0};
    for (size_t i = 0; i < count; i++)
        if (!is_needless(&moves[i]))
            ipu_map_put(&l->scratch, &written, &moves[i].dest.buffer->index, sizeof(size_t), &moves[i]);
    for (size_t i = 0; i < count; i++)
        if (!is_needless(&moves[i]) && ipu_map_get(&written, &moves[i].source.buffer->index, sizeof(size_t)))
            moves[i].source = copied_nearby(l, &moves[i].source);
}

/* Moves within each set of tiles get a step of their own, so that the other set need not wait. */
static ipu_lane lane_of(const ipu_move *move) {
    bool is_from_io_tiles = ipu_buffer_is_on_io_tiles(move->source.buffer);
    if (is_from_io_tiles != ipu_buffer_is_on_io_tiles(move->dest.buffer))
        return IPU_LANE_BOTH;
    return is_from_io_tiles ? IPU_LANE_IO : IPU_LANE_COMPUTE;
}

void ipu_add_moves(ipu_lowering *l, size_t count, ipu_move *moves) {
    if (!moves)
        return;
    /* Not in the arena: a deep pipeline comes here for each stage of each cycle. */
    ipu_step *steps[IPU_MAX_IPUS][IPU_LANE_BOTH + 1];
    memset(steps, 0, (size_t)l->program->ipus * sizeof *steps);
    set_aside_overwritten_sources(l, count, moves);
    for (const ipu_move *move = moves; move < moves + count; move++) {
        if (is_needless(move))
            continue;
        ipu_step **step = &steps[move->dest.buffer->ipu][lane_of(move)];
        *step = exchange(l, *step, ipu_copy_route(l, &move->source, &move->dest));
    }
}
