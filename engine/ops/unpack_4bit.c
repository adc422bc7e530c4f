/* Weights that are quantised in groups: four codes to a uint16, first code highest, and a scale and a bias
 * for each group. */
#include "engine/ops/formula.h"

enum {
    CODE_BITS = 4,
    CODES_PER_WORD = 4
};

static ipu_status *shape(const ipu_node *n, ipu_type *out) {
    const ipu_type *packed = &n->in[0]->type;
    if (packed->dtype != IPU_UINT16 || packed->rank < 2 || packed->rank == IPU_MAX_RANK)
        return ipu_error(IPU_INVALID, "%s is %s, but must be uint16 [..., groups, words] of at most %d axes",
                         ipu_value_label(n->in[0]).chars, ipu_type_label(packed).chars, IPU_MAX_RANK - 1);
    IPU_TRY(ipu_expect_float(n->in[1]));
    *out = *packed;
    out->dtype = n->in[1]->type.dtype;
    out->dims[out->rank - 1] = 1;
    for (size_t i = 1; i < 3; i++)
        if (!ipu_type_equal(&n->in[i]->type, out))
            return ipu_error(IPU_INVALID, "%s is %s, but the scale and the bias must be %s",
                             ipu_value_label(n->in[i]).chars, ipu_type_label(&n->in[i]->type).chars,
                             ipu_type_label(out).chars);
    out->rank--;
    out->dims[out->rank - 1] *= packed->dims[out->rank] * CODES_PER_WORD;
    return NULL;
}

static ipu_value *with_unit_axis(ipu_graph *g, ipu_value *x) {
    return ipu_regroup(g, x, x->type.rank, 0, IPU_DIMS(1));
}

static ipu_value *expand(ipu_graph *g, const ipu_node *n) {
    /* These are not a constant, so that constant weights stay packed on the IPU. */
    ipu_value *places = ipu_element_numbers(g, &(ipu_type){IPU_UINT32, 1, {CODES_PER_WORD}});
    ipu_value *shifts = ipu_times(g, ipu_with_scalar(g, IPU_XOR, places, CODES_PER_WORD - 1), CODE_BITS);
    shifts = ipu_cast(g, shifts, IPU_UINT16);
    ipu_value *codes = ipu_binary(g, IPU_SHIFT_RIGHT, with_unit_axis(g, n->in[0]), shifts);
    codes = ipu_cast(g, ipu_with_scalar(g, IPU_AND, codes, (1 << CODE_BITS) - 1), n->out[0]->type.dtype);
    ipu_value *scaled = ipu_mul(g, codes, with_unit_axis(g, n->in[1]));
    return ipu_as_result(g, n, ipu_add(g, scaled, with_unit_axis(g, n->in[2])));
}

const ipu_op ipu_op_unpack_4bit = {.name = "unpack_4bit",
                                   .min_inputs = 3,
                                   .max_inputs = 3,
                                   .flags = IPU_OP_UNFOLDED,
                                   .shape = shape,
                                   .expand = expand};
