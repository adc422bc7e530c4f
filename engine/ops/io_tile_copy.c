/* A copy between the compute tiles and the I/O tiles of one IPU. The node is on the result's tiles. */
#include "engine/ops/backward.h"
#include "engine/ops/primitives.h"

static ipu_status *shape(const ipu_node *node, ipu_type *out) {
    *out = node->in[0]->type;
    return NULL;
}

static void grad(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    ipu_site *site = &b->graph->module->site;
    const bool was_on_io_tiles = site->on_io_tiles;
    site->on_io_tiles = !node->site.on_io_tiles;
    out_dx[0] = ipu_emit(b->graph, node->op, IPU_INPUTS(b->dy[0]), IPU_NO_ATTRS);
    site->on_io_tiles = was_on_io_tiles;
}

const ipu_op ipu_op_io_tile_copy = {.name = "io_tile_copy",
                                    .min_inputs = 1,
                                    .max_inputs = 1,
                                    .flags = IPU_OP_CROSSES_TILE_SETS,
                                    .shape = shape,
                                    .grad = grad};
