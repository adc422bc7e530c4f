#include "engine/lower/lowering.h"

/* Lengthens the blocks of the innermost axis that is cut, until a tile's share is a multiple of `grain`. If
 * that takes the whole axis, the next one out goes on. */
static void round_to_grain(const ipu_type *type, int64_t grain, int64_t *blocks) {
    int64_t inner_elems = 1;
    for (int a = type->rank - 1; a >= 0; inner_elems *= blocks[a--]) {
        while (blocks[a] < type->dims[a] && blocks[a] * inner_elems % grain != 0)
            blocks[a]++;
        if (blocks[a] < type->dims[a])
            return;
    }
}

void ipu_lower_spread(ipu_lowering *l, const ipu_node *node) {
    const ipu_type *type = &node->out[0]->type;
    ipu_tensor source = ipu_tensor_of(l, node->in[0], l->ipu);
    ipu_layout layout = ipu_even_layout(l, type->dtype, type->rank, type->dims, NULL);
    int64_t blocks[IPU_MAX_RANK] = {0};
    for (int a = 0; a < type->rank; a++)
        blocks[a] = layout.axes[a].block;
    round_to_grain(type, ipu_node_int(node, "grain", 1), blocks);
    layout = ipu_layout_blocked(type->rank, type->dims, blocks, NULL);
    ipu_bind(l, node->out[0], ipu_rearranged(l, &source, &layout));
}
