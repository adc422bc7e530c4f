#include "engine/onnx/windows.h"

#include "base/arithmetic.h"

#include <math.h>

#define SPACE IPU_ONNX_FIRST_SPACE_AXIS

static void pad_to_same(ipu_filter *filter, const ipu_type *image, ipu_same_padding same) {
    for (int a = 0; same != IPU_GIVEN_PADDING && a < filter->rank; a++) {
        int64_t extent = image->dims[SPACE + a];
        int64_t last_start = (ipu_ceil_div(extent, filter->strides[a]) - 1) * filter->strides[a];
        ipu_filter_share_padding(filter, a, ipu_max64(last_start + ipu_filter_span(filter, a) - extent, 0),
                                 same);
    }
}

bool ipu_onnx_lay_windows(const ipu_onnx_node *n, const ipu_filter *filter, const ipu_type *image,
                          const ipu_type *places, ipu_onnx_layout *out_layout) {
    ipu_onnx_layout l = {.filter = *filter, .image = *image, .places = places ? *places : *image};
    *out_layout = l;
    pad_to_same(&l.filter, image, ipu_onnx_same_padding(n));
    if (!places && !ipu_succeeds(n->g, ipu_filter_apply(&l.filter, &l.places)))
        return false;
    double pixels = 1, taps = 1, windows = 1;
    for (int a = 0; a < filter->rank; a++) {
        pixels *= (double)image->dims[SPACE + a];
        taps *= (double)filter->taps[a];
        windows *= (double)l.places.dims[SPACE + a];
    }
    if (pixels >= INT32_MAX || taps >= INT32_MAX || windows >= INT32_MAX)
        return ipu_onnx_unsupported(n, "its positions do not fit 32 bits");
    l.pixels = (int64_t)pixels;
    l.taps = (int64_t)taps;
    l.windows = (int64_t)windows;
    *out_layout = l;
    return true;
}

ipu_value *ipu_onnx_unravel(ipu_graph *g, int rank, const int64_t *extents, int axis) {
    ipu_value *indices = ipu_along_axis(g, ipu_iota(g, extents[axis]), axis, rank);
    indices = ipu_broadcast(g, indices, rank, extents);
    return indices ? ipu_reshape(g, indices, IPU_DIMS(ipu_type_elems(&indices->type))) : NULL;
}

ipu_value *ipu_onnx_tap_coordinates(ipu_graph *g, const ipu_onnx_layout *layout, int axis) {
    const ipu_filter *f = &layout->filter;
    ipu_value *taps = ipu_times(g, ipu_onnx_unravel(g, f->rank, f->taps, axis), (double)f->dilations[axis]);
    ipu_value *starts = ipu_onnx_unravel(g, f->rank, layout->places.dims + SPACE, axis);
    starts = ipu_plus(g, ipu_times(g, starts, (double)f->strides[axis]), (double)-f->before[axis]);
    return ipu_add(g, ipu_along_axis(g, taps, 0, 2), starts);
}

ipu_value *ipu_onnx_tap_pixels(ipu_graph *g, const ipu_onnx_layout *layout) {
    ipu_value *pixels = NULL;
    ipu_value *is_inside = NULL;
    for (int a = 0; a < layout->filter.rank; a++) {
        double extent = (double)layout->image.dims[SPACE + a];
        ipu_value *along = ipu_onnx_tap_coordinates(g, layout, a);
        ipu_value *fits =
            ipu_binary(g, IPU_XOR, ipu_is_negative(g, along), ipu_with_scalar(g, IPU_LESS, along, extent));
        pixels = a ? ipu_add(g, ipu_times(g, pixels, extent), along) : along;
        is_inside = a ? ipu_binary(g, IPU_AND, is_inside, fits) : fits;
    }
    return ipu_where(g, is_inside, pixels, ipu_scalar(g, pixels, (double)layout->pixels));
}

ipu_value *ipu_onnx_unfold(ipu_graph *g, const ipu_onnx_layout *layout, ipu_value *image, double padding) {
    ipu_value *flat = ipu_regroup(g, image, SPACE, layout->filter.rank, IPU_DIMS(layout->pixels));
    return ipu_gather(g, ipu_pad_axis(g, flat, SPACE, 0, 1, padding), ipu_onnx_tap_pixels(g, layout), SPACE);
}

ipu_value *ipu_onnx_weigh_windows(const ipu_onnx_node *n, const ipu_onnx_layout *layout, ipu_value *unfolded,
                                  ipu_value *weights,
                                  ipu_value *(*multiply)(ipu_graph *, ipu_value *, ipu_value *)) {
    ipu_graph *g = n->g;
    if (!unfolded || !weights)
        return NULL;
    int64_t groups = ipu_onnx_int(n, "group", 1);
    ipu_type result = layout->places;
    result.dims[1] = weights->type.dims[0];
    if (groups < 1 || result.dims[1] % groups || layout->image.dims[1] % groups ||
        weights->type.dims[1] != layout->image.dims[1] / groups)
        return ipu_onnx_invalid(n, "weights %s do not suit the input %s in %d groups",
                                ipu_type_label(&weights->type).chars, ipu_type_label(&layout->image).chars,
                                (int)groups);
    int64_t depth = weights->type.dims[1] * layout->taps;
    ipu_value *y =
        multiply(g, ipu_reshape(g, weights, IPU_DIMS(groups, result.dims[1] / groups, depth)),
                 ipu_reshape(g, unfolded, IPU_DIMS(result.dims[0], groups, depth, layout->windows)));
    return ipu_reshape(g, y, result.rank, result.dims);
}

/* From a row-major pixel to a column-major one. */
static ipu_value *by_columns(ipu_graph *g, const ipu_onnx_layout *layout, ipu_value *pixels) {
    ipu_value *result = ipu_scalar(g, pixels, 0);
    for (int a = layout->filter.rank - 1; a >= 0; a--) {
        double extent = (double)layout->image.dims[SPACE + a];
        result = ipu_add(g, ipu_times(g, result, extent), ipu_with_scalar(g, IPU_FMOD, pixels, extent));
        pixels = ipu_with_scalar(g, IPU_DIV, pixels, extent);
    }
    return result;
}

ipu_value *ipu_onnx_pool_indices(const ipu_onnx_node *n, const ipu_filter *filter, const ipu_value *pooled) {
    ipu_graph *g = n->g;
    const ipu_type *image = &n->in[0]->type;
    ipu_onnx_layout l;
    if (!pooled || !ipu_onnx_lay_windows(n, filter, image, &pooled->type, &l))
        return NULL;
    if (ipu_type_elems(image) > INT32_MAX)
        return ipu_onnx_unsupported(n, "its indices do not fit 32 bits");
    /* The first pixel that holds the maximum. Padding comes after them all. */
    ipu_value *values = ipu_onnx_unfold(g, &l, ipu_cast(g, n->in[0], IPU_FLOAT32), -INFINITY);
    ipu_value *is_most =
        ipu_binary(g, IPU_EQUAL, values, ipu_reduce(g, IPU_REDUCE_MAX, values, 1U << SPACE, 1));
    is_most = ipu_binary(g, IPU_OR, is_most, ipu_differs(g, values, values));
    ipu_value *pixels = ipu_onnx_tap_pixels(g, &l);
    pixels = ipu_where(g, is_most, pixels, ipu_scalar(g, pixels, (double)l.pixels));
    pixels = ipu_reduce(g, IPU_REDUCE_MIN, pixels, 1U << SPACE, 1);
    if (ipu_onnx_int(n, "storage_order", 0))
        pixels = by_columns(g, &l, pixels);
    ipu_value *planes = ipu_reshape(g, ipu_iota(g, image->dims[0] * image->dims[1]),
                                    IPU_DIMS(image->dims[0], image->dims[1], 1, 1));
    return ipu_reshape(g, ipu_add(g, ipu_times(g, planes, (double)l.pixels), pixels), l.places.rank,
                       l.places.dims);
}
