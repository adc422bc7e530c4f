/* Resize and Upsample, one axis at a time, and pools over regions. */
#include "engine/onnx/convert.h"

#include <math.h>

enum {
    FULL_RESIZE_OPSET = 11,
    MOST_CROP_SAMPLES = 1 << 24, /* along an axis: each is tried, to see whether it falls outside */
    CROP = IPU_TF_HALF_PIXEL + 1 /* the mode after the ipu_coordinates */
};

enum {
    FLOOR = 2,
    CEIL,
    PYTORCH
}; /* nearest modes */

typedef struct resampling {
    int64_t axis, extent, size;
    double scale;
    double start, step;                    /* of the positions that are sampled */
    int64_t outside_before, outside_after; /* how many of a crop's fall off the input */
} resampling;

static bool is_legacy(const ipu_onnx_node *n) {
    return n->opset < FULL_RESIZE_OPSET || n->converter->max_inputs == 2;
}

static int nearest_mode_of(const ipu_onnx_node *n) {
    return ipu_onnx_choice(n, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil pytorch");
}

/* PopART lets the old opsets choose a nearest mode too. */
static bool samples_in_old_way(const ipu_onnx_node *n) {
    return nearest_mode_of(n) == PYTORCH || (is_legacy(n) && !ipu_onnx_find_attribute(n, "nearest_mode"));
}

static int coordinates_of(const ipu_onnx_node *n) {
    if (samples_in_old_way(n))
        return IPU_ASYMMETRIC;
    return ipu_onnx_choice(n, "coordinate_transformation_mode",
                           "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric "
                           "tf_half_pixel_for_nn tf_crop_and_resize");
}

static void set_size(const ipu_onnx_node *n, resampling *r, double size) {
    if (!(size >= 0 && size <= INT32_MAX && (r->scale > 0 || size == 0)))
        ipu_onnx_invalid(n, "axis %d cannot be scaled by %g", (int)r->axis, r->scale);
    else
        r->size = (int64_t)size;
}

static void size_from_sizes(const ipu_onnx_node *n, resampling *axes, int count, const int64_t *sizes) {
    int policy = ipu_onnx_choice(n, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    double common = NAN;
    for (int i = 0; i < count; i++) {
        axes[i].scale = sizes[i] == axes[i].extent ? 1 : (double)sizes[i] / (double)axes[i].extent;
        common = policy == 1 ? fmin(common, axes[i].scale) : fmax(common, axes[i].scale);
    }
    for (int i = 0; i < count; i++) {
        if (policy)
            axes[i].scale = common;
        set_size(n, &axes[i], policy ? round(common * (double)axes[i].extent) : (double)sizes[i]);
    }
}

static void read_sizes(const ipu_onnx_node *n, resampling *axes, int count) {
    ipu_onnx_reals scales = ipu_onnx_read_reals(n, "scales", is_legacy(n) ? 1 : 2);
    ipu_onnx_ints sizes = ipu_onnx_read_ints(n, "sizes", 3);
    if (scales.count + sizes.count != (size_t)count || (scales.count && sizes.count)) {
        ipu_onnx_invalid(n, "it needs either %d scales or %d sizes", count, count);
        return;
    }
    if (sizes.count)
        size_from_sizes(n, axes, count, sizes.items);
    for (size_t i = 0; i < scales.count; i++) {
        axes[i].scale = scales.items[i];
        set_size(n, &axes[i], floorf((float)axes[i].scale * (float)axes[i].extent));
    }
}

/* `from` and `to` are fractions of the axis. */
static void place_between(resampling *r, double from, double to) {
    double last = (double)r->extent - 1;
    r->step = r->size > 1 ? (to - from) * last / (double)(r->size - 1) : 1;
    r->start = from * last;
}

static bool is_outside(const resampling *r, int64_t i) {
    double position = r->start + (double)i * r->step;
    return position < -1e-9 || position > (double)r->extent - 1 + 1e-9;
}

static void place_crop(resampling *r, double from, double to) {
    place_between(r, r->size > 1 ? from : (from + to) / 2, to);
    while (r->outside_before < r->size && is_outside(r, r->outside_before))
        r->outside_before++;
    r->start += (double)r->outside_before * r->step;
    r->size -= r->outside_before;
    for (; r->size > 0 && is_outside(r, r->size - 1); r->size--)
        r->outside_after++;
}

static ipu_attr rounding_of(const ipu_onnx_node *n, const resampling *r) {
    static const int64_t roundings[] = {IPU_ROUND_HALF_DOWN, IPU_ROUND_HALF_UP, IPU_ROUND_DOWN, IPU_ROUND_UP};
    int choice = nearest_mode_of(n);
    if (samples_in_old_way(n)) /* ONNX Runtime rounds up to shrink, and PopART never does */
        choice = r->scale < 1 && choice != PYTORCH && !n->scope->importer->is_forward ? CEIL : FLOOR;
    return (ipu_attr)IPU_INTS("rounding", 1, &roundings[choice]);
}

static ipu_value *resample(const ipu_onnx_node *n, ipu_value *x, const resampling *r) {
    static const ipu_op *const ops[] = {&ipu_op_resize_nearest, &ipu_op_resize_linear, &ipu_op_resize_linear,
                                        &ipu_op_resize_cubic};
    const ipu_op *op = ops[ipu_onnx_choice(n, "mode", "nearest linear bilinear cubic")];
    if (r->size == r->extent && r->start == 0 && r->step == 1)
        return x;
    int64_t exclude_outside = ipu_onnx_int(n, "exclude_outside", 0);
    double width = ipu_onnx_int(n, "antialias", 0) && r->size ? fmax(1 / r->scale, 1) : 1;
    ipu_attr attrs[7] = {IPU_INTS("axis", 1, &r->axis), IPU_INTS("size", 1, &r->size),
                         IPU_REAL("start", r->start), IPU_REAL("step", r->step)};
    size_t count = 4;
    if (op == &ipu_op_resize_nearest) {
        attrs[count++] = rounding_of(n, r);
    } else {
        attrs[count++] = (ipu_attr)IPU_REAL("width", width);
        attrs[count++] = (ipu_attr)IPU_INTS("exclude_outside", 1, &exclude_outside);
    }
    if (op == &ipu_op_resize_cubic)
        attrs[count++] = (ipu_attr)IPU_REAL("coefficient", ipu_onnx_real(n, "cubic_coeff_a", -0.75));
    return ipu_emit(n->g, op, IPU_INPUTS(x), count, attrs);
}

static ipu_value *convert_resize(ipu_onnx_node *n) {
    const ipu_type *type = &n->in[0]->type;
    ipu_onnx_axes listed =
        ipu_onnx_resolve_axes(n, ipu_onnx_read_ints(n, "axes", IPU_ONNX_NO_INPUT), type->rank);
    if (listed.count == 0)
        listed = ipu_onnx_axis_range(0, type->rank);
    resampling axes[IPU_MAX_RANK] = {0};
    for (int i = 0; i < listed.count; i++)
        axes[i] = (resampling){.axis = listed.items[i], .extent = type->dims[listed.items[i]]};
    read_sizes(n, axes, listed.count);
    int mode = coordinates_of(n);
    ipu_onnx_reals roi = mode == CROP ? ipu_onnx_read_reals(n, "roi", 1) : (ipu_onnx_reals){0};
    if (ipu_onnx_failed(n) || (mode == CROP && roi.count != 2 * (size_t)listed.count))
        return ipu_onnx_invalid(n, "'roi' needs a start and an end for each axis");
    ipu_value *y = n->in[0];
    for (int i = 0; i < listed.count; i++) {
        if (mode == CROP && axes[i].size > MOST_CROP_SAMPLES)
            return ipu_onnx_unsupported(n, "an axis of its crop is over the limit of %d", MOST_CROP_SAMPLES);
        if (mode == CROP)
            place_crop(&axes[i], roi.items[i], roi.items[listed.count + i]);
        else
            ipu_place_samples((ipu_coordinates)mode, axes[i].extent, axes[i].size, axes[i].scale,
                              &axes[i].start, &axes[i].step);
        y = resample(n, y, &axes[i]);
    }
    for (int i = 0; i < listed.count; i++)
        y = ipu_pad_axis(n->g, y, (int)axes[i].axis, axes[i].outside_before, axes[i].outside_after,
                         ipu_onnx_real(n, "extrapolation_value", 0));
    return y;
}

static ipu_value *convert_roi_align(ipu_onnx_node *n) {
    enum {
        HALF_PIXEL_OPSET = 16
    };
    bool is_shifted =
        ipu_onnx_find_attribute(n, "coordinate_transformation_mode")
            ? ipu_onnx_choice(n, "coordinate_transformation_mode", "output_half_pixel half_pixel")
            : n->opset >= HALF_PIXEL_OPSET;
    int64_t samples = ipu_onnx_int(n, "sampling_ratio", 0);
    if (ipu_onnx_choice(n, "mode", "avg max"))
        return ipu_onnx_unsupported(n, "the mode max is not supported");
    if (n->scope->importer->is_forward && (is_shifted || samples == 0)) /* as in PopART */
        return ipu_onnx_unsupported(
            n, "only the mean of a given number of samples, at output_half_pixel, is supported");
    const int64_t size[] = {ipu_onnx_int(n, "output_height", 1), ipu_onnx_int(n, "output_width", 1)};
    return ipu_emit(n->g, &ipu_op_roi_align, 3, n->in,
                    IPU_ATTRS(IPU_INTS("size", 2, size), IPU_INT("samples", samples),
                              IPU_INT("half_pixel", is_shifted),
                              IPU_REAL("scale", ipu_onnx_real(n, "spatial_scale", 1))));
}

/* A column of the regions, shaped as [regions, 1, 1, 1, 1]. */
static ipu_value *region_column(const ipu_onnx_node *n, int column, double scale) {
    ipu_value *x = ipu_times(n->g, ipu_widen(n->g, ipu_slice(n->g, n->in[1], 1, column, 1, 1)), scale);
    return ipu_along_axis(n->g, ipu_emit(n->g, &ipu_op_round_away, IPU_INPUTS(x), IPU_NO_ATTRS), 0, 5);
}

/* From [regions, channels, rows, columns] to [regions, channels, bins, rows]: the maximum in each bin of
 * columns. */
static ipu_value *pool_columns(const ipu_onnx_node *n, ipu_value *x, int first_corner, int64_t bins) {
    ipu_graph *g = n->g;
    if (!x)
        return NULL;
    double scale = ipu_onnx_real(n, "spatial_scale", 1);
    ipu_value *start = region_column(n, first_corner, scale);
    ipu_value *length = ipu_plus(g, ipu_sub(g, region_column(n, first_corner + 2, scale), start), 1);
    length = ipu_with_scalar(g, IPU_DIV, ipu_with_scalar(g, IPU_MAXIMUM, length, 1), (double)bins);
    ipu_value *bin = ipu_along_axis(g, ipu_cast(g, ipu_iota(g, bins), IPU_FLOAT32), 2, 5);
    ipu_value *offsets = ipu_sub(g, ipu_cast(g, ipu_iota(g, x->type.dims[3]), IPU_FLOAT32), start);
    ipu_value *is_inside = ipu_binary(
        g, IPU_AND, ipu_binary(g, IPU_LESS_EQUAL, ipu_unary(g, IPU_FLOOR, ipu_mul(g, bin, length)), offsets),
        ipu_binary(g, IPU_LESS, offsets, ipu_mul(g, ipu_plus(g, bin, 1), length)));
    x = ipu_where(g, is_inside, ipu_regroup(g, x, 2, 0, IPU_DIMS(1)), ipu_scalar(g, x, -INFINITY));
    return ipu_emit(g, &ipu_op_reduce_max, IPU_INPUTS(x), IPU_ATTRS(IPU_INT("axes", -1)));
}

static ipu_value *convert_max_roi_pool(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    int64_t bins[2];
    ipu_onnx_fill_ints(n, "pooled_shape", IPU_ONNX_NO_INPUT, 2, 0, bins);
    if (bins[0] < 1 || bins[1] < 1)
        return ipu_onnx_invalid(n, "'pooled_shape' must be two positive numbers");
    if (!ipu_onnx_expect_shape(n, 0, IPU_DIMS(-1, -1, -1, -1)) ||
        !ipu_onnx_expect_shape(n, 1, IPU_DIMS(-1, 5)))
        return NULL;
    ipu_value *owners =
        ipu_reshape(g, ipu_cast(g, region_column(n, 0, 1), IPU_INT32), 1, n->in[1]->type.dims);
    ipu_value *y = ipu_gather(g, ipu_widen(g, n->in[0]), owners, 0);
    y = pool_columns(n, pool_columns(n, y, 1, bins[1]), 2, bins[0]);
    y = ipu_where(g, ipu_with_scalar(g, IPU_EQUAL, y, -INFINITY), ipu_scalar(g, y, 0), y); /* an empty bin */
    return ipu_cast(g, y, n->in[0]->type.dtype);
}

const ipu_onnx_converter ipu_onnx_resizing[] = {
    {"MaxRoiPool", convert_max_roi_pool, 2, 2, .attributes = "pooled_shape spatial_scale"},
    {"RoiAlign", convert_roi_align, 3, 3, .untrained_inputs = IPU_ONNX_BIT(1),
     .attributes =
         "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"},
    {"Resize", convert_resize, 1, 4,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode",
     .static_inputs = ~IPU_ONNX_BIT(0)},
    {"Upsample", convert_resize, 1, 2, "mode scales", .static_inputs = IPU_ONNX_BIT(1)},
    {0},
};
