/* Small elementwise ops that have no opcode of their own. */
#include "engine/ops/formula.h"

#include <math.h>

static ipu_value *clip(ipu_graph *g, const ipu_node *n) {
    return ipu_binary(g, IPU_MINIMUM, ipu_binary(g, IPU_MAXIMUM, n->in[0], n->in[1]), n->in[2]);
}

static ipu_value *reciprocal(ipu_graph *g, const ipu_node *n) {
    return ipu_inverse(g, n->in[0]);
}

static ipu_value *mod(ipu_graph *g, const ipu_node *n) {
    ipu_value *divisor = n->in[1];
    ipu_value *rest = ipu_binary(g, IPU_FMOD, n->in[0], divisor);
    ipu_value *wrong_sign = ipu_binary(g, IPU_XOR, ipu_is_negative(g, rest), ipu_is_negative(g, divisor));
    ipu_value *y = ipu_where(g, wrong_sign, ipu_add(g, rest, divisor), rest);
    /* Even a zero has the divisor's sign. */
    ipu_value *zero = ipu_times(g, ipu_unary(g, IPU_SIGN, divisor), 0);
    return ipu_where(g, ipu_with_scalar(g, IPU_EQUAL, rest, 0), zero, y);
}

static ipu_status *test_shape(const ipu_node *n, ipu_type *out_type) {
    IPU_TRY(ipu_shape_of_floats(n, out_type));
    out_type->dtype = IPU_BOOL;
    return NULL;
}

static ipu_value *is_nan(ipu_graph *g, const ipu_node *n) {
    return ipu_differs(g, n->in[0], n->in[0]);
}

static ipu_value *is_inf(ipu_graph *g, const ipu_node *n) {
    return ipu_with_scalar(g, IPU_EQUAL, ipu_unary(g, IPU_ABS, n->in[0]), INFINITY);
}

const ipu_op ipu_op_clip = IPU_COMPOSITE("clip", 3, 3, NULL, ipu_shape_of_numbers, clip);
const ipu_op ipu_op_reciprocal = IPU_COMPOSITE("reciprocal", 1, 1, NULL, ipu_shape_of_floats, reciprocal);
const ipu_op ipu_op_mod = IPU_COMPOSITE("mod", 2, 2, NULL, ipu_shape_of_numbers, mod);
const ipu_op ipu_op_is_nan = IPU_COMPOSITE("is_nan", 1, 1, NULL, test_shape, is_nan);
const ipu_op ipu_op_is_inf = IPU_COMPOSITE("is_inf", 1, 1, NULL, test_shape, is_inf);
