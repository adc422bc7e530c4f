/* Ops that start or keep a count. */
#include "engine/ops/formula.h"

static ipu_status *zeros_shape(const ipu_node *n, ipu_type *out_type) {
    const ipu_attr *shape = ipu_node_attr(n, "shape");
    int64_t dtype = ipu_node_int(n, "dtype", IPU_FLOAT32);
    if (!shape || !shape->ints || shape->count > INT16_MAX || dtype < 0 || dtype > INT16_MAX)
        return ipu_error(IPU_INVALID, "zeros needs the attribute 'shape', and 'dtype' must be an ipu_dtype");
    return ipu_type_make((ipu_dtype)dtype, (int)shape->count, shape->ints, out_type);
}

static ipu_value *zeros(ipu_graph *g, const ipu_node *n) {
    return ipu_filled(g, &n->out[0]->type, 0);
}

static ipu_status *increment_shape(const ipu_node *n, ipu_type *out_type) {
    if (ipu_node_real(n, "modulus", 0) == 0)
        return ipu_error(IPU_INVALID, "'modulus' must be given, and cannot be 0");
    return ipu_shape_of_numbers(n, out_type);
}

static ipu_value *increment_mod(ipu_graph *g, const ipu_node *n) {
    ipu_value *sum = ipu_plus(g, ipu_widen(g, n->in[0]), ipu_node_real(n, "increment", 1));
    return ipu_as_result(g, n, ipu_with_scalar(g, IPU_FMOD, sum, ipu_node_real(n, "modulus", 0)));
}

static ipu_status *histogram_shape(const ipu_node *n, ipu_type *out_type) {
    const ipu_type *levels = &n->in[1]->type;
    IPU_TRY(ipu_expect_number(n->in[0]));
    IPU_TRY(ipu_expect_same_dtype(n->in[1], n->in[0]));
    if (levels->rank != 1)
        return ipu_error(IPU_INVALID, "the levels are %s, but must be a vector",
                         ipu_type_label(levels).chars);
    return ipu_type_make(IPU_UINT32, 1, (int64_t[]){levels->dims[0] + 1}, out_type);
}

/* A bin's count is how many elements lie below its upper level, less how many lie below its lower one. */
static ipu_value *histogram(ipu_graph *g, const ipu_node *n) {
    int64_t elems = ipu_type_elems(&n->in[0]->type);
    ipu_value *x = ipu_reshape(g, n->in[0], 1, &elems);
    ipu_value *is_below = ipu_binary(g, IPU_LESS, x, ipu_along_axis(g, n->in[1], 0, 2));
    ipu_value *below = ipu_reduce(g, IPU_REDUCE_SUM, ipu_cast(g, is_below, IPU_UINT32), 2U, 1);
    ipu_value *upper = ipu_pad_axis(g, below, 0, 0, 1, (double)elems);
    return ipu_as_result(g, n, ipu_sub(g, upper, ipu_pad_axis(g, below, 0, 1, 0, 0)));
}

static ipu_status *bucket_shape(const ipu_node *n, ipu_type *out_type) {
    const ipu_type *levels = &n->in[1]->type;
    *out_type = n->in[0]->type;
    IPU_TRY(ipu_expect_number(n->in[0]));
    IPU_TRY(ipu_expect_same_dtype(n->in[1], n->in[0]));
    bool suit = levels->rank == 1 || (levels->rank > 1 && levels->rank == out_type->rank);
    for (int a = 0; suit && a < levels->rank - 1; a++)
        suit = levels->dims[a] == out_type->dims[a];
    if (!suit)
        return ipu_error(IPU_INVALID, "the levels are %s, but must be a vector, or one for each row of %s",
                         ipu_type_label(levels).chars, ipu_type_label(out_type).chars);
    out_type->dtype = IPU_INT32;
    return NULL;
}

/* A binary search, which probes the levels that PyTorch's does. NaN goes to the last bucket. */
static ipu_value *bucketize(ipu_graph *g, const ipu_node *n) {
    int last = n->in[1]->type.rank - 1;
    int64_t count = n->in[1]->type.dims[last];
    ipu_opcode is_below = ipu_node_int(n, "right", 0) ? IPU_LESS : IPU_LESS_EQUAL;
    ipu_value *low = ipu_filled(g, &n->out[0]->type, 0);
    ipu_value *high = ipu_filled(g, &n->out[0]->type, (double)count);
    for (int64_t left = count; left > 0; left /= 2) {
        ipu_value *middle = ipu_with_scalar(g, IPU_DIV, ipu_add(g, low, high), 2);
        ipu_value *probe = ipu_with_scalar(g, IPU_MINIMUM, middle, (double)count - 1);
        ipu_value *level = ipu_emit(g, &ipu_op_gather, IPU_INPUTS(n->in[1], probe),
                                    IPU_ATTRS(IPU_INT("axis", last), IPU_INT("batch_dims", last)));
        ipu_value *goes_down = ipu_binary(g, is_below, n->in[0], level);
        low = ipu_where(g, goes_down, low, ipu_binary(g, IPU_MINIMUM, ipu_plus(g, middle, 1), high));
        high = ipu_where(g, goes_down, middle, high);
    }
    return low;
}

/* Unlike a constant, it is on one IPU, and can be written to. */
const ipu_op ipu_op_zeros = {
    .name = "zeros", .attrs = "shape dtype", .flags = IPU_OP_UNFOLDED, .shape = zeros_shape, .expand = zeros};
const ipu_op ipu_op_increment_mod =
    IPU_COMPOSITE("increment_mod", 1, 1, "increment modulus", increment_shape, increment_mod);
const ipu_op ipu_op_histogram = IPU_COMPOSITE("histogram", 2, 2, NULL, histogram_shape, histogram);
const ipu_op ipu_op_bucketize = IPU_COMPOSITE("bucketize", 2, 2, "right", bucket_shape, bucketize);
