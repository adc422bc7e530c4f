/* Resampling an axis by a factor, and regions of images. */
#include "engine/ops/formula.h"

#include <math.h>

void ipu_place_samples(ipu_coordinates mode, int64_t extent, int64_t size, double scale, double *out_start,
                       double *out_step) {
    double step = size ? 1 / scale : 1;
    double start = (step - 1) / 2;
    if (mode == IPU_HALF_PIXEL_SYMMETRIC)
        start += ((double)extent - (double)size * step) / 2;
    else if (mode == IPU_ASYMMETRIC || mode == IPU_ALIGN_CORNERS ||
             (mode == IPU_PYTORCH_HALF_PIXEL && size == 1))
        start = 0;
    else if (mode == IPU_TF_HALF_PIXEL)
        start = step / 2;
    if (mode == IPU_ALIGN_CORNERS)
        step = size > 1 ? (double)(extent - 1) / (double)(size - 1) : 1;
    *out_start = start;
    *out_step = step;
}

static const ipu_op *const filters[] = {&ipu_op_resize_nearest, &ipu_op_resize_linear, &ipu_op_resize_cubic};

static bool is_between(const ipu_node *n, const char *name, int64_t highest) {
    return ipu_node_int(n, name, 0) >= 0 && ipu_node_int(n, name, 0) <= highest;
}

static ipu_status *interpolate_shape(const ipu_node *n, ipu_type *out_type) {
    ipu_type type = n->in[0]->type;
    int axis;
    IPU_TRY(ipu_formula_axis(n, type.rank, -1, &axis));
    if (!is_between(n, "filter", 2) || !is_between(n, "coordinates", IPU_TF_HALF_PIXEL) ||
        !is_between(n, "rounding", IPU_ROUND_HALF_UP))
        return ipu_error(IPU_INVALID,
                         "'filter' must be from 0 to 2, 'coordinates' to 5, and 'rounding' to 3");
    if (ipu_node_int(n, "filter", 0))
        IPU_TRY(ipu_expect_float(n->in[0]));
    double scale = ipu_node_real(n, "scale", 1);
    if (!(scale > 0 && scale <= INT32_MAX && scale * (double)type.dims[axis] < 0x1p30))
        return ipu_error(IPU_INVALID, "axis %d cannot be scaled by %g", axis, scale);
    type.dims[axis] = (int64_t)((float)scale * (float)type.dims[axis]); /* models give scales as float32 */
    return ipu_type_make(type.dtype, type.rank, type.dims, out_type);
}

static ipu_value *interpolate(ipu_graph *g, const ipu_node *n) {
    int axis;
    if (!ipu_succeeds(g, ipu_formula_axis(n, n->in[0]->type.rank, -1, &axis)))
        return NULL;
    int64_t size = n->out[0]->type.dims[axis];
    double start;
    double step;
    ipu_place_samples((ipu_coordinates)ipu_node_int(n, "coordinates", IPU_HALF_PIXEL),
                      n->in[0]->type.dims[axis], size, ipu_node_real(n, "scale", 1), &start, &step);
    const ipu_op *op = filters[ipu_node_int(n, "filter", 0)];
    bool is_nearest = op == &ipu_op_resize_nearest;
    int64_t rounding = is_nearest ? ipu_node_int(n, "rounding", IPU_ROUND_HALF_DOWN) : 1;
    return ipu_emit(g, op, 1, n->in,
                    IPU_ATTRS(IPU_INT("axis", axis), IPU_INT("size", size), IPU_REAL("start", start),
                              IPU_REAL("step", step),
                              IPU_INT(is_nearest ? "rounding" : "float32_positions", rounding)));
}

static ipu_status *roi_shape(const ipu_node *n, ipu_type *out_type) {
    const ipu_type *images = &n->in[0]->type;
    const ipu_type *regions = &n->in[1]->type;
    const ipu_type *owners = &n->in[2]->type;
    IPU_TRY(ipu_expect_float(n->in[0]));
    IPU_TRY(ipu_expect_number(n->in[1]));
    IPU_TRY(ipu_expect_number(n->in[2]));
    if (images->rank != 4 || regions->rank != 2 || regions->dims[1] != 4 || owners->rank != 1 ||
        owners->dims[0] != regions->dims[0] || ipu_type_elems(images) == 0)
        return ipu_error(IPU_INVALID,
                         "it needs images [batch, channels, height, width], regions [count, 4] and their "
                         "images' indices [count], not %s, %s and %s",
                         ipu_type_label(images).chars, ipu_type_label(regions).chars,
                         ipu_type_label(owners).chars);
    if (!is_between(n, "samples", INT16_MAX))
        return ipu_error(IPU_INVALID, "a bin needs from 0 to %d samples along each side", INT16_MAX);
    int64_t dims[4] = {regions->dims[0], images->dims[1]};
    IPU_TRY(ipu_node_ints(n, "size", 2, 1, dims + 2));
    return ipu_type_make(images->dtype, 4, dims, out_type);
}

static ipu_value *counting(ipu_graph *g, int64_t count, int axis) {
    return ipu_cast(g, ipu_along_axis(g, ipu_iota(g, count), axis, 4), IPU_FLOAT32);
}

static ipu_value *corner(ipu_graph *g, const ipu_node *n, int column) {
    ipu_value *x = ipu_along_axis(g, ipu_slice(g, n->in[1], 1, column, 1, 1), 0, 4);
    return ipu_times(g, ipu_cast(g, x, IPU_FLOAT32), ipu_node_real(n, "scale", 1));
}

/* Where the count of samples is data, they are over half a position apart, so few can be near the image. */
static ipu_value *samples_in_reach(ipu_graph *g, ipu_value *start, ipu_value *spacing, int64_t extent) {
    ipu_value *skipped =
        ipu_div(g, ipu_plus(g, ipu_times(g, start, -1), -2), ipu_with_scalar(g, IPU_MAXIMUM, spacing, 0.5));
    skipped = ipu_with_scalar(g, IPU_MAXIMUM, ipu_unary(g, IPU_FLOOR, skipped), 0);
    return ipu_add(g, skipped, counting(g, 2 * extent + 6, 2));
}

/* What each position along `axis` of the image adds to each bin: [regions, bins, 1, positions]. */
static ipu_value *bin_weights(ipu_graph *g, const ipu_node *n, int axis) {
    int64_t extent = n->in[0]->type.dims[axis];
    int64_t bins = n->out[0]->type.dims[axis];
    int64_t samples = ipu_node_int(n, "samples", 1);
    ipu_value *start = corner(g, n, 3 - axis);
    ipu_value *length = ipu_sub(g, corner(g, n, 5 - axis), start);
    if (ipu_node_int(n, "half_pixel", 0))
        start = ipu_plus(g, start, -0.5);
    else
        length = ipu_with_scalar(g, IPU_MAXIMUM, length, 1);
    length = ipu_with_scalar(g, IPU_DIV, length, (double)bins);
    start = ipu_add(g, start, ipu_mul(g, counting(g, bins, 1), length));
    ipu_value *count = samples ? ipu_scalar(g, length, (double)samples) : ipu_unary(g, IPU_CEIL, length);
    ipu_value *share = ipu_inverse(g, ipu_with_scalar(g, IPU_MAXIMUM, count, 1));
    ipu_value *spacing = ipu_mul(g, length, share);
    ipu_value *numbers = samples ? counting(g, samples, 2) : samples_in_reach(g, start, spacing, extent);
    ipu_value *at = ipu_add(g, start, ipu_mul(g, ipu_plus(g, numbers, 0.5), spacing));
    /* Up to one position outside, a sample repeats the edge. Further out, it is sent where nothing reaches
     * it. */
    ipu_value *is_near = ipu_binary(g, IPU_AND, ipu_binary(g, IPU_LESS_EQUAL, ipu_scalar(g, at, -1), at),
                                    ipu_with_scalar(g, IPU_LESS_EQUAL, at, (double)extent));
    is_near = ipu_binary(g, IPU_AND, is_near, ipu_binary(g, IPU_LESS, numbers, count));
    at = ipu_with_scalar(g, IPU_MINIMUM, ipu_with_scalar(g, IPU_MAXIMUM, at, 0), (double)extent - 1);
    at = ipu_where(g, is_near, at, ipu_scalar(g, at, -2));
    ipu_value *distance = ipu_unary(g, IPU_ABS, ipu_sub(g, at, counting(g, extent, 3)));
    ipu_value *weights = ipu_with_scalar(g, IPU_MAXIMUM, ipu_sub(g, ipu_scalar(g, at, 1), distance), 0);
    return ipu_cast(g, ipu_reduce(g, IPU_REDUCE_SUM, ipu_mul(g, weights, share), 1U << 2, 1),
                    n->in[0]->type.dtype);
}

/* Bilinear samples separate into a product along the height, which also picks the image, and one along the
 * width. */
static ipu_value *roi_align(ipu_graph *g, const ipu_node *n) {
    const int64_t *in = n->in[0]->type.dims;
    const int64_t *out = n->out[0]->type.dims;
    ipu_value *images =
        ipu_gather(g, ipu_iota(g, in[0]), ipu_cast(g, n->in[2], IPU_INT32), 0); /* checks them */
    ipu_value *is_owner = ipu_binary(g, IPU_EQUAL, ipu_along_axis(g, images, 0, 4),
                                     ipu_along_axis(g, ipu_iota(g, in[0]), 2, 4));
    ipu_value *rows = bin_weights(g, n, 2);
    rows =
        ipu_regroup(g, ipu_where(g, is_owner, rows, ipu_scalar(g, rows, 0)), 2, 2, IPU_DIMS(in[0] * in[2]));
    ipu_value *x =
        ipu_regroup(g, ipu_move_axis(g, n->in[0], 2, 1), 0, 4, IPU_DIMS(in[0] * in[2], in[1] * in[3]));
    x = ipu_regroup(g, ipu_matmul(g, rows, x), 2, 1, IPU_DIMS(in[1], in[3]));
    ipu_value *columns = ipu_regroup(g, ipu_move_axis(g, bin_weights(g, n, 3), 1, 3), 0, 4,
                                     IPU_DIMS(out[0], 1, in[3], out[3]));
    return ipu_move_axis(g, ipu_matmul(g, x, columns), 1, 2);
}

const ipu_op ipu_op_interpolate = IPU_COMPOSITE("interpolate", 1, 1, "axis scale filter coordinates rounding",
                                                interpolate_shape, interpolate);
const ipu_op ipu_op_roi_align =
    IPU_COMPOSITE("roi_align", 3, 3, "size scale samples half_pixel", roi_shape, roi_align);
