/* Preparing images for a first convolution, which runs best on four channels. */
#include "engine/ops/formula.h"

enum {
    COLOURS = 3
};

static ipu_status *shape(const ipu_node *n, ipu_type *out_type) {
    ipu_type type = n->in[0]->type;
    if (type.dtype == IPU_UINT8)
        type.dtype = IPU_FLOAT16;
    else
        IPU_TRY(ipu_expect_float(n->in[0]));
    for (size_t i = 0; i < n->input_count; i++) {
        const ipu_type *given = &n->in[i]->type;
        if (given->rank == 0 || (i > 0 && given->rank > 1) || given->dims[given->rank - 1] != COLOURS)
            return ipu_error(IPU_INVALID, "%s is %s, but must be [%s3]", ipu_value_label(n->in[i]).chars,
                             ipu_type_label(given).chars, i ? "" : "..., ");
        IPU_TRY(ipu_expect_number(n->in[i]));
    }
    type.dims[type.rank - 1]++;
    return ipu_type_make(type.dtype, type.rank, type.dims, out_type);
}

static ipu_value *expand(ipu_graph *g, const ipu_node *n) {
    const ipu_type *type = &n->out[0]->type;
    ipu_value *x = ipu_times(g, ipu_cast(g, n->in[0], IPU_FLOAT32), ipu_node_real(n, "scale", 1));
    x = ipu_mul(g, ipu_sub(g, x, ipu_cast(g, n->in[1], IPU_FLOAT32)), ipu_cast(g, n->in[2], IPU_FLOAT32));
    return ipu_pad_axis(g, ipu_cast(g, x, type->dtype), type->rank - 1, 0, 1, 0);
}

const ipu_op ipu_op_normalize_image = IPU_COMPOSITE("normalize_image", 3, 3, "scale", shape, expand);
