/* The compute tiles and the I/O tiles. To the rest of the lowering, the current set is the whole target. */
#include "engine/lower/lowering.h"
#include "engine/ops/storage.h"

#include <inttypes.h>

ipu_status *ipu_divide_tiles(ipu_lowering *l) {
    const ipu_target *whole = &l->options->target;
    const int64_t io_tiles = l->options->shares_io_tiles ? 0 : l->options->io_tiles;
    if (io_tiles >= whole->tiles)
        return ipu_error(IPU_INVALID,
                         "Tiles per IPU %" PRId64 " should exceed number of IO tiles %" PRId64 ".",
                         whole->tiles, io_tiles);
    l->program->io_tiles = io_tiles;
    l->tile_sets[false] = l->tile_sets[true] = *whole;
    l->tile_sets[false].tiles -= io_tiles;
    l->tile_sets[true].tiles = io_tiles;
    l->target = &l->tile_sets[false];
    return NULL;
}

bool ipu_use_tile_set(ipu_lowering *l, bool on_io_tiles) {
    const bool was_on_io_tiles = l->on_io_tiles;
    l->on_io_tiles = on_io_tiles && l->program->io_tiles;
    l->target = &l->tile_sets[l->on_io_tiles];
    return was_on_io_tiles;
}

/* An op that writes over a tensor runs where that lies. */
static void go_to_tiles_of(ipu_lowering *l, const ipu_value *overwritten) {
    ipu_use_tile_set(l, ipu_buffer_is_on_io_tiles(ipu_tensor_of(l, overwritten, l->ipu).buffer));
}

static bool reads_from_anywhere(const ipu_node *node) {
    const ipu_op *op = node->op;
    return node->payload.graphs[0] || (op->flags & (IPU_OP_VIEW | IPU_OP_CROSSES_TILE_SETS)) ||
           op == &ipu_op_assign || op == &ipu_op_copy || op == &ipu_op_duplicate || op == &ipu_op_update ||
           op == &ipu_op_update_slice;
}

static void bring_over(ipu_lowering *l, const ipu_value *input) {
    ipu_move move = {.source = ipu_tensor_of(l, input, l->ipu)};
    if (!move.source.buffer || ipu_buffer_is_on_io_tiles(move.source.buffer) == l->on_io_tiles)
        return;
    ipu_layout layout = ipu_layout_like(l, &move.source);
    move.dest = ipu_tensor_on(l, l->ipu, move.source.dtype, &layout);
    ipu_add_moves(l, 1, &move);
    l->values[input->id].visitor = ipu_arena_copy(&l->scratch, &move.dest, 1, sizeof move.dest);
}

void ipu_enter_tiles(ipu_lowering *l, const ipu_node *node) {
    if (node->site.on_io_tiles && !l->options->io_tiles && !node->payload.graphs[0])
        ipu_lowering_keep(l, ipu_error(IPU_INVALID,
                                       "No IO tile graph for index %d: set some tiles aside with the option "
                                       "io-tiles (numIOTiles)",
                                       l->ipu));
    ipu_use_tile_set(l, node->site.on_io_tiles);
    if (!l->program->io_tiles || reads_from_anywhere(node))
        return;
    if (node->op->flags & IPU_OP_OVERWRITES)
        go_to_tiles_of(l, node->in[0]);
    else if (node->output_count == 1 && node->out[0]->is_made_in_place)
        go_to_tiles_of(l, node->out[0]->storage);
    for (size_t i = 0; i < node->input_count; i++)
        if (!ipu_value_is_floating(node->in[i]))
            bring_over(l, node->in[i]);
}

void ipu_leave_tiles(ipu_lowering *l, const ipu_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        l->values[node->in[i]->id].visitor = NULL;
    ipu_use_tile_set(l, false);
}
