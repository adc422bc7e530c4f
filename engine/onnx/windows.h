/* Sliding windows, and tables of the positions that they cover. */
#ifndef IPU_ENGINE_ONNX_WINDOWS_H
#define IPU_ENGINE_ONNX_WINDOWS_H

#include "engine/onnx/convert.h"

enum {
    IPU_ONNX_FIRST_SPACE_AXIS = 2
};

#define IPU_ONNX_WINDOW_ATTRIBUTES "auto_pad dilations kernel_shape pads strides "

/* convert_windows.c. These return false on failure. */
/* Over the first input. `weights` is NULL for a pool. */
bool ipu_onnx_read_filter(const ipu_onnx_node *n, const ipu_value *weights, ipu_filter *out_filter);
/* The strides, dilations and pads of a filter that has its rank. */
bool ipu_onnx_read_steps(const ipu_onnx_node *n, ipu_filter *filter);
ipu_same_padding ipu_onnx_same_padding(const ipu_onnx_node *n);
ipu_value *ipu_onnx_add_bias(const ipu_onnx_node *n, ipu_value *bias, ipu_value *y);

/* windows.c. */
typedef struct ipu_onnx_layout {
    ipu_filter filter; /* with `auto_pad` worked out */
    ipu_type image,
        places; /* [batch, channels, space...], and the same with a count of windows on each axis */
    int64_t pixels, taps, windows; /* over all the spatial axes */
} ipu_onnx_layout;

/* `places` may be NULL, and is for a pool that rounds its count of windows up. */
bool ipu_onnx_lay_windows(const ipu_onnx_node *n, const ipu_filter *filter, const ipu_type *image,
                          const ipu_type *places, ipu_onnx_layout *out_layout);
/* For each element of a row-major array of these extents, its int32 index along `axis`. */
ipu_value *ipu_onnx_unravel(ipu_graph *g, int rank, const int64_t *extents, int axis);
/* int32 [taps, windows]: where each tap lies along one spatial axis, which may be outside the image. */
ipu_value *ipu_onnx_tap_coordinates(ipu_graph *g, const ipu_onnx_layout *layout, int axis);
/* int32 [taps, windows]: the row-major pixel under each tap. Padding is the pixel after the last. */
ipu_value *ipu_onnx_tap_pixels(ipu_graph *g, const ipu_onnx_layout *layout);
/* [batch, channels, taps, windows] */
ipu_value *ipu_onnx_unfold(ipu_graph *g, const ipu_onnx_layout *layout, ipu_value *image, double padding);
/* The convolution whose windows have been unfolded, in the node's `group`s. */
ipu_value *ipu_onnx_weigh_windows(const ipu_onnx_node *n, const ipu_onnx_layout *layout, ipu_value *unfolded,
                                  ipu_value *weights,
                                  ipu_value *(*multiply)(ipu_graph *, ipu_value *, ipu_value *));
/* The second output of a MaxPool whose first is `pooled`. */
ipu_value *ipu_onnx_pool_indices(const ipu_onnx_node *n, const ipu_filter *filter, const ipu_value *pooled);

#endif
