/* The same elements, dealt out to the tiles in row-major order. */
#include "engine/ops/backward.h"
#include "engine/ops/primitives.h"

#include <inttypes.h>

static ipu_status *shape(const ipu_node *n, ipu_type *out) {
    int64_t grain = ipu_node_int(n, "grain", 1);
    if (grain < 1 || grain > IPU_MAX_ELEMS)
        return ipu_error(IPU_INVALID, "a tile's share cannot be a multiple of %" PRId64 " elements", grain);
    *out = n->in[0]->type;
    return NULL;
}

static void grad(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    (void)n;
    out_dx[0] = b->dy[0];
}

const ipu_op ipu_op_spread = {.name = "spread",
                              .min_inputs = 1,
                              .max_inputs = 1,
                              .attrs = "grain",
                              .flags = IPU_OP_UNFOLDED,
                              .shape = shape,
                              .grad = grad};
