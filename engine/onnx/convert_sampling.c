/* Reading an image at positions that are data. */
#include "engine/onnx/windows.h"

#define SPACE IPU_ONNX_FIRST_SPACE_AXIS

typedef enum filter_kind {
    LINEAR,
    NEAREST,
    CUBIC
} filter_kind;

typedef enum edge_rule {
    ZEROS,
    BORDER,
    REFLECTION
} edge_rule;

typedef struct sampler {
    filter_kind filter;
    edge_rule edges;
    bool aligns_corners;
} sampler;

/* Both are [batch, taps, samples]. */
typedef struct taps {
    ipu_value *pixels, *weights;
} taps;

static ipu_value *weight_at(ipu_graph *g, filter_kind filter, ipu_value *distance) {
    const double a = -0.75;
    if (filter != CUBIC)
        return ipu_plus(g, ipu_times(g, distance, filter == LINEAR ? -1 : 0), 1);
    ipu_value *near = ipu_plus(g, ipu_times(g, distance, a + 2), -(a + 3));
    near = ipu_plus(g, ipu_mul(g, near, ipu_mul(g, distance, distance)), 1);
    ipu_value *past_two = ipu_plus(g, distance, -2);
    ipu_value *far = ipu_times(g, ipu_mul(g, ipu_plus(g, distance, -1), ipu_mul(g, past_two, past_two)), a);
    return ipu_where(g, ipu_with_scalar(g, IPU_LESS_EQUAL, distance, 1), near, far);
}

static ipu_value *reflect(ipu_graph *g, const sampler *s, ipu_value *pixels, double extent) {
    double period = 2 * (extent - (s->aligns_corners && extent > 1));
    pixels = ipu_emit(g, &ipu_op_mod, IPU_INPUTS(pixels, ipu_scalar(g, pixels, period)), IPU_NO_ATTRS);
    return ipu_binary(g, IPU_MINIMUM, pixels,
                      ipu_plus(g, ipu_times(g, pixels, -1), period - !s->aligns_corners));
}

/* `positions` are float32 [batch, 1, samples], in pixels. */
static taps taps_along(ipu_graph *g, const sampler *s, ipu_value *positions, double extent) {
    static const int counts[] = {[LINEAR] = 2, [NEAREST] = 1, [CUBIC] = 4};
    ipu_value *first = ipu_plus(g, ipu_unary(g, s->filter == NEAREST ? IPU_ROUND : IPU_FLOOR, positions),
                                -(s->filter == CUBIC));
    ipu_value *pixels =
        ipu_add(g, first, ipu_along_axis(g, ipu_cast(g, ipu_iota(g, counts[s->filter]), IPU_FLOAT32), 1, 3));
    ipu_value *weights = weight_at(g, s->filter, ipu_unary(g, IPU_ABS, ipu_sub(g, positions, pixels)));
    if (s->edges == REFLECTION)
        pixels = reflect(g, s, pixels, extent);
    ipu_value *inside =
        ipu_with_scalar(g, IPU_MINIMUM, ipu_with_scalar(g, IPU_MAXIMUM, pixels, 0), extent - 1);
    if (s->edges == ZEROS)
        weights = ipu_where(g, ipu_binary(g, IPU_EQUAL, inside, pixels), weights, ipu_scalar(g, weights, 0));
    return (taps){ipu_cast(g, inside, IPU_INT32), weights};
}

/* Every tap of `a` with every tap of `b`. */
static ipu_value *cross(ipu_graph *g, ipu_opcode opcode, ipu_value *a, ipu_value *b) {
    ipu_value *y =
        ipu_binary(g, opcode, ipu_regroup(g, a, 2, 0, IPU_DIMS(1)), ipu_regroup(g, b, 1, 0, IPU_DIMS(1)));
    return y ? ipu_regroup(g, y, 1, 2, IPU_DIMS(y->type.dims[1] * y->type.dims[2])) : NULL;
}

/* From an image [batch, channels, space...] and positions along each axis to float32 [batch, channels, 1,
 * samples]. */
static ipu_value *sample(ipu_graph *g, const sampler *s, ipu_value *image, ipu_value *const *positions) {
    if (!image)
        return NULL;
    const ipu_type *type = &image->type;
    taps all = taps_along(g, s, positions[0], (double)type->dims[SPACE]);
    for (int axis = SPACE + 1; axis < type->rank; axis++) {
        taps more = taps_along(g, s, positions[axis - SPACE], (double)type->dims[axis]);
        all.pixels = cross(g, IPU_ADD, ipu_times(g, all.pixels, (double)type->dims[axis]), more.pixels);
        all.weights = cross(g, IPU_MUL, all.weights, more.weights);
    }
    ipu_value *flat =
        ipu_regroup(g, image, SPACE, type->rank - SPACE, IPU_DIMS(ipu_elems_along(type, ~0U << SPACE)));
    ipu_value *values = ipu_emit(g, &ipu_op_gather, IPU_INPUTS(flat, all.pixels),
                                 IPU_ATTRS(IPU_INT("axis", SPACE), IPU_INT("batch_dims", 1)));
    ipu_value *weights = ipu_regroup(g, all.weights, 1, 0, IPU_DIMS(1));
    /* An infinite pixel that has no weight must not become NaN. */
    values =
        ipu_where(g, ipu_with_scalar(g, IPU_EQUAL, weights, 0), weights, ipu_cast(g, values, IPU_FLOAT32));
    return ipu_reduce(g, IPU_REDUCE_SUM, ipu_mul(g, values, weights), 1U << SPACE, 1);
}

/* How many pixels one unit of a grid spans. The grid's 0 is the middle of the image. */
static double pixels_per_unit(int64_t extent, bool aligns_corners) {
    return (double)(extent - aligns_corners) / 2;
}

static ipu_value *convert_grid_sample(ipu_onnx_node *n) {
    enum {
        NEW_NAMES_OPSET = 20
    };
    ipu_graph *g = n->g;
    const sampler s = {(filter_kind)ipu_onnx_choice(n, "mode",
                                                    n->opset < NEW_NAMES_OPSET ? "bilinear nearest bicubic"
                                                                               : "linear nearest cubic"),
                       (edge_rule)ipu_onnx_choice(n, "padding_mode", "zeros border reflection"),
                       ipu_onnx_int(n, "align_corners", 0)};
    const ipu_type *image = &n->in[0]->type;
    const ipu_type *grid = &n->in[1]->type;
    int rank = image->rank - SPACE;
    if (rank < 1 || grid->rank != image->rank || grid->dims[0] != image->dims[0] ||
        grid->dims[rank + 1] != rank)
        return ipu_onnx_invalid(n, "the grid %s does not suit the input %s", ipu_type_label(grid).chars,
                                ipu_type_label(image).chars);
    ipu_value *positions[IPU_MAX_RANK];
    ipu_type result = *image;
    for (int a = 0; a < rank; a++) { /* the grid names the last axis first */
        int64_t extent = image->dims[SPACE + a];
        ipu_value *units = ipu_slice(g, ipu_cast(g, n->in[1], IPU_FLOAT32), rank + 1, rank - 1 - a, 1, 1);
        units = ipu_regroup(g, units, 1, rank + 1, IPU_DIMS(1, ipu_elems_along(grid, ~1U) / rank));
        positions[a] =
            ipu_plus(g, ipu_times(g, ipu_plus(g, units, 1), pixels_per_unit(extent, s.aligns_corners)),
                     s.aligns_corners ? 0 : -0.5);
        result.dims[SPACE + a] = grid->dims[1 + a];
    }
    return ipu_reshape(g, ipu_cast(g, sample(g, &s, n->in[0], positions), image->dtype), result.rank,
                       result.dims);
}

static ipu_value *convert_affine_grid(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    ipu_onnx_ints size = ipu_onnx_read_ints(n, "size", 1);
    int rank = (int)size.count - SPACE;
    if (size.count < 4 || size.count > 5)
        return ipu_onnx_invalid(n, "'size' must be that of a batch of images with 2 or 3 spatial axes");
    if (!ipu_onnx_expect_shape(n, 0, IPU_DIMS(size.items[0], rank, rank + 1)))
        return NULL;
    const int64_t *extents = size.items + SPACE;
    bool aligns_corners = ipu_onnx_int(n, "align_corners", 0);
    ipu_value *columns[3];
    for (int a = 0; a < rank; a++) {
        ipu_value *pixels = ipu_plus(g, ipu_cast(g, ipu_onnx_unravel(g, rank, extents, a), IPU_FLOAT32),
                                     aligns_corners ? 0 : 0.5);
        double scale = pixels_per_unit(extents[a], aligns_corners);
        columns[rank - 1 - a] =
            ipu_along_axis(g, ipu_plus(g, ipu_times(g, pixels, scale > 0 ? 1 / scale : 0), -1), 0, 2);
    }
    ipu_value *points = ipu_pad_axis(g, ipu_concat(g, (size_t)rank, columns, 1), 1, 0, 1, 1);
    ipu_value *y = ipu_matmul(g, points, ipu_move_axis(g, ipu_widen(g, n->in[0]), 1, 2));
    return ipu_regroup(g, ipu_cast(g, y, n->in[0]->type.dtype), 1, 1, (size_t)rank, extents);
}

/* An input [batch, offset groups x taps x `parts`, places...], as float32 [batch x groups, parts, taps x
 * windows]. */
static ipu_value *per_tap(const ipu_onnx_node *n, const ipu_onnx_layout *l, size_t input, int64_t groups,
                          int parts) {
    ipu_graph *g = n->g;
    ipu_type type = l->places;
    type.dims[1] = groups * l->taps * parts;
    if (!ipu_onnx_expect_shape(n, input, type.rank, type.dims))
        return NULL;
    ipu_value *x = ipu_reshape(g, ipu_widen(g, n->in[input]),
                               IPU_DIMS(type.dims[0] * groups, l->taps, parts, l->windows));
    return ipu_regroup(g, ipu_move_axis(g, x, 2, 1), 2, 2, IPU_DIMS(l->taps * l->windows));
}

static ipu_value *convert_deform_conv(ipu_onnx_node *n) {
    enum {
        OFFSETS = 2,
        BIAS,
        MASK
    };
    ipu_graph *g = n->g;
    const ipu_type *type = &n->in[0]->type;
    ipu_filter filter;
    ipu_onnx_layout l;
    if (!ipu_onnx_read_filter(n, n->in[1], &filter) || !ipu_onnx_lay_windows(n, &filter, type, NULL, &l))
        return NULL;
    int64_t groups = ipu_onnx_int(n, "offset_group", 1);
    if (groups < 1 || groups > type->dims[1] || type->dims[1] % groups)
        return ipu_onnx_invalid(n, "'offset_group' must divide the channels of %s",
                                ipu_type_label(type).chars);
    ipu_value *offsets = per_tap(n, &l, OFFSETS, groups, filter.rank);
    ipu_value *positions[IPU_MAX_RANK] = {0};
    for (int a = 0; a < filter.rank; a++) {
        ipu_value *usual = ipu_reshape(g, ipu_onnx_tap_coordinates(g, &l, a), IPU_DIMS(l.taps * l.windows));
        positions[a] = ipu_add(g, ipu_slice(g, offsets, 1, a, 1, 1), ipu_cast(g, usual, IPU_FLOAT32));
    }
    ipu_value *image =
        ipu_regroup(g, n->in[0], 0, 2, IPU_DIMS(type->dims[0] * groups, type->dims[1] / groups));
    ipu_value *unfolded = sample(g, &(sampler){.filter = LINEAR, .edges = ZEROS}, image, positions);
    if (n->in[MASK])
        unfolded = ipu_mul(g, unfolded, ipu_regroup(g, per_tap(n, &l, MASK, groups, 1), 1, 0, IPU_DIMS(1)));
    return ipu_onnx_add_bias(
        n, n->in[BIAS],
        ipu_onnx_weigh_windows(n, &l, ipu_cast(g, unfolded, type->dtype), n->in[1], ipu_matmul));
}

const ipu_onnx_converter ipu_onnx_sampling[] = {
    {"AffineGrid", convert_affine_grid, 2, 2, "align_corners", .static_inputs = IPU_ONNX_BIT(1)},
    {"DeformConv", convert_deform_conv, 3, 5,
     .attributes = "dilations group kernel_shape offset_group pads strides"},
    {"GridSample", convert_grid_sample, 2, 2, .attributes = "align_corners mode padding_mode"},
    {0},
};
