/* The two steps of a convolution on a graph with B-spline kernels (Fey and others, SplineCNN, 2018). */
#include "engine/ops/formula.h"

enum {
    MAX_DEGREE = 3,
    MAX_COORDINATES = 10
};

/* For each degree and each power of the position within a knot interval, the factors of the pieces. */
static const float pieces[MAX_DEGREE][MAX_DEGREE + 1][MAX_DEGREE + 1] = {
    {{1, 0}, {-1, 1}},
    {{0.5F, 0.5F, 0}, {-1, 1, 0}, {0.5F, -1, 0.5F}},
    {{1.F / 6, 4.F / 6, 1.F / 6, 0},
     {-0.5F, 0, 0.5F, 0},
     {0.5F, -1, 0.5F, 0},
     {-1.F / 6, 0.5F, -0.5F, 1.F / 6}},
};

static ipu_status *basis_shape(const ipu_node *n, ipu_type *out_types) {
    const ipu_type *points = &n->in[0]->type;
    int64_t degree = ipu_node_int(n, "degree", 1);
    IPU_TRY(ipu_expect_float(n->in[0]));
    IPU_TRY(ipu_expect_number(n->in[1]));
    if (degree < 1 || degree > MAX_DEGREE)
        return ipu_error(IPU_INVALID, "'degree' must be from 1 to %d", MAX_DEGREE);
    if (points->rank != 2 || points->dims[1] < 1 || points->dims[1] > MAX_COORDINATES)
        return ipu_error(IPU_INVALID, "the points are %s, but must be rows of 1 to %d coordinates",
                         ipu_type_label(points).chars, MAX_COORDINATES);
    for (size_t i = 1; i < n->input_count; i++)
        if (n->in[i]->type.rank != 1 || n->in[i]->type.dims[0] != points->dims[1])
            return ipu_error(IPU_INVALID, "%s is %s, but needs one element for each coordinate of %s",
                             ipu_value_label(n->in[i]).chars, ipu_type_label(&n->in[i]->type).chars,
                             ipu_type_label(points).chars);
    int64_t dims[] = {points->dims[0], 1};
    for (int64_t i = 0; i < points->dims[1]; i++)
        dims[1] *= degree + 1;
    IPU_TRY(ipu_type_make(points->dtype, 2, dims, &out_types[0]));
    return ipu_type_make(IPU_INT32, 2, dims, &out_types[1]);
}

static ipu_value *piece_at(ipu_graph *g, int64_t degree, ipu_value *piece, ipu_value *position) {
    const ipu_type row = {IPU_FLOAT32, 1, {degree + 1}};
    ipu_value *y = NULL;
    for (int64_t power = degree; power >= 0; power--) {
        ipu_value *factor =
            ipu_gather(g, ipu_constant_borrowed(g, &row, pieces[degree - 1][power]), piece, 0);
        y = power == degree ? factor : ipu_add(g, ipu_mul(g, y, position), factor);
    }
    return y;
}

static ipu_value *of_coordinate(ipu_graph *g, ipu_value *x, int64_t coordinate, ipu_dtype dtype) {
    return ipu_cast(g, ipu_slice(g, x, x->type.rank - 1, coordinate, 1, 1), dtype);
}

/* The digits of a result's column, in base degree + 1, choose a piece for each coordinate. */
static void spline_basis(ipu_graph *g, const ipu_node *n, ipu_value **out_results) {
    int64_t degree = ipu_node_int(n, "degree", 1);
    ipu_value *digits = ipu_iota(g, n->out[0]->type.dims[1]);
    ipu_value *basis = ipu_filled(g, &(ipu_type){.dtype = IPU_FLOAT32}, 1);
    ipu_value *index = ipu_scalar(g, digits, 0);
    ipu_value *stride = ipu_scalar(g, digits, 1);
    for (int64_t c = 0; c < n->in[0]->type.dims[1]; c++) {
        ipu_value *piece = ipu_with_scalar(g, IPU_FMOD, digits, (double)degree + 1);
        digits = ipu_with_scalar(g, IPU_DIV, digits, (double)degree + 1);
        ipu_value *size = of_coordinate(g, n->in[1], c, IPU_INT32);
        ipu_value *intervals =
            ipu_sub(g, size, ipu_times(g, of_coordinate(g, n->in[2], c, IPU_INT32), (double)degree));
        ipu_value *at =
            ipu_mul(g, of_coordinate(g, n->in[0], c, IPU_FLOAT32), ipu_cast(g, intervals, IPU_FLOAT32));
        ipu_value *knot = ipu_binary(g, IPU_FMOD, ipu_add(g, ipu_cast(g, at, IPU_INT32), piece), size);
        index = ipu_add(g, index, ipu_mul(g, knot, stride));
        stride = ipu_mul(g, stride, size);
        basis = ipu_mul(g, basis, piece_at(g, degree, piece, ipu_sub(g, at, ipu_unary(g, IPU_FLOOR, at))));
    }
    out_results[0] = ipu_as_result(g, n, basis);
    out_results[1] = index;
}

static ipu_status *weighting_shape(const ipu_node *n, ipu_type *out_type) {
    const ipu_type *x = &n->in[0]->type;
    const ipu_type *weights = &n->in[1]->type;
    const ipu_type *basis = &n->in[2]->type;
    ipu_type indices = n->in[3]->type;
    IPU_TRY(ipu_expect_float(n->in[0]));
    IPU_TRY(ipu_expect_same_dtype(n->in[1], n->in[0]));
    IPU_TRY(ipu_expect_same_dtype(n->in[2], n->in[0]));
    IPU_TRY(ipu_expect_number(n->in[3]));
    indices.dtype = basis->dtype;
    if (x->rank != 2 || weights->rank != 3 || basis->rank != 2 || weights->dims[1] != x->dims[1] ||
        basis->dims[0] != x->dims[0] || !ipu_type_equal(&indices, basis))
        return ipu_error(IPU_INVALID,
                         "it needs x [edges, inputs], weights [kernels, inputs, outputs], and a basis and "
                         "indices [edges, count], not %s, %s, %s and %s",
                         ipu_type_label(x).chars, ipu_type_label(weights).chars, ipu_type_label(basis).chars,
                         ipu_type_label(&n->in[3]->type).chars);
    return ipu_type_make(x->dtype, 2, (int64_t[]){x->dims[0], weights->dims[2]}, out_type);
}

/* Applying every kernel and then choosing takes less room than a copy of the chosen ones for each edge. */
static ipu_value *spline_weighting(ipu_graph *g, const ipu_node *n) {
    ipu_value *all = ipu_move_axis(g, ipu_matmul(g, n->in[0], n->in[1]), 0, 1);
    ipu_value *chosen = ipu_emit(g, &ipu_op_gather, IPU_INPUTS(all, ipu_cast(g, n->in[3], IPU_INT32)),
                                 IPU_ATTRS(IPU_INT("axis", 1), IPU_INT("batch_dims", 1)));
    ipu_value *basis = ipu_widen(g, ipu_regroup(g, n->in[2], 2, 0, IPU_DIMS(1)));
    return ipu_as_result(g, n,
                         ipu_reduce(g, IPU_REDUCE_SUM, ipu_mul(g, ipu_widen(g, chosen), basis), 1U << 1, 1));
}

const ipu_op ipu_op_spline_basis = {.name = "spline_basis",
                                    .min_inputs = 3,
                                    .max_inputs = 3,
                                    .attrs = "degree",
                                    .count_outputs = ipu_two_outputs,
                                    .shape = basis_shape,
                                    .expand_all = spline_basis};
const ipu_op ipu_op_spline_weighting =
    IPU_COMPOSITE("spline_weighting", 4, 4, NULL, weighting_shape, spline_weighting);
