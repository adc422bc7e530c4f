/* The ops that stay whole until lowering, then expand into primitives. docs/ops.md describes them. */
#ifndef IPU_ENGINE_OPS_COMPOSITES_H
#define IPU_ENGINE_OPS_COMPOSITES_H

#include "engine/ops/primitives.h"

extern const ipu_op ipu_op_relu, ipu_op_leaky_relu, ipu_op_prelu, ipu_op_thresholded_relu, ipu_op_elu,
    ipu_op_selu, ipu_op_celu, ipu_op_gelu, ipu_op_softplus, ipu_op_softsign, ipu_op_hard_sigmoid,
    ipu_op_hard_swish, ipu_op_swish, ipu_op_mish, ipu_op_shrink;
extern const ipu_op ipu_op_sinh, ipu_op_cosh, ipu_op_asinh, ipu_op_acosh, ipu_op_atanh;
extern const ipu_op ipu_op_clip, ipu_op_reciprocal, ipu_op_mod, ipu_op_is_nan, ipu_op_is_inf;
extern const ipu_op ipu_op_softmax, ipu_op_log_softmax;
extern const ipu_op ipu_op_layer_norm, ipu_op_rms_norm, ipu_op_group_norm, ipu_op_instance_norm,
    ipu_op_batch_norm, ipu_op_batch_norm_training, ipu_op_lrn;
extern const ipu_op ipu_op_rotary, ipu_op_sharded_cross_entropy, ipu_op_sharded_layer_norm;
extern const ipu_op ipu_op_max_pool, ipu_op_average_pool;
extern const ipu_op ipu_op_reduce_sum, ipu_op_reduce_mean, ipu_op_reduce_max, ipu_op_reduce_min,
    ipu_op_reduce_prod, ipu_op_reduce_l1, ipu_op_reduce_l2, ipu_op_reduce_sum_square, ipu_op_reduce_log_sum,
    ipu_op_reduce_log_sum_exp, ipu_op_argmax, ipu_op_argmin;
extern const ipu_op ipu_op_cumsum, ipu_op_cumprod;
extern const ipu_op ipu_op_trunc, ipu_op_floor_div, ipu_op_log_add_exp, ipu_op_hypot, ipu_op_copy_sign,
    ipu_op_erfc, ipu_op_erfcx, ipu_op_erfinv, ipu_op_lgamma, ipu_op_polygamma;
extern const ipu_op ipu_op_reduce_variance, ipu_op_reduce_deviation, ipu_op_reduce_norm, ipu_op_find_max,
    ipu_op_find_min, ipu_op_cummax, ipu_op_cummin, ipu_op_cum_log_sum_exp;
extern const ipu_op ipu_op_conv_transpose;
extern const ipu_op ipu_op_random_uniform, ipu_op_random_normal, ipu_op_random_integer, ipu_op_dropout,
    ipu_op_random_seed;
extern const ipu_op ipu_op_scaled_cast, ipu_op_float8_amax_scale, ipu_op_float8_mse_scale;
extern const ipu_op ipu_op_unpack_4bit, ipu_op_sparse_matmul;
extern const ipu_op ipu_op_resize_nearest, ipu_op_resize_linear, ipu_op_resize_cubic;
extern const ipu_op ipu_op_tile, ipu_op_pad_edge, ipu_op_pad_reflect, ipu_op_pad_wrap;
extern const ipu_op ipu_op_gather_elements, ipu_op_gather_nd, ipu_op_flat_index, ipu_op_one_hot;
extern const ipu_op ipu_op_top_k, ipu_op_reduce_median, ipu_op_farthest_points;
extern const ipu_op ipu_op_scatter_elements, ipu_op_scatter_reduce;
extern const ipu_op ipu_op_interpolate, ipu_op_roi_align;
extern const ipu_op ipu_op_scale, ipu_op_scaled_add, ipu_op_accumulate, ipu_op_moving_average,
    ipu_op_running_mean, ipu_op_moving_max, ipu_op_sparse_accumulate, ipu_op_adam_direction, ipu_op_lamb_step;
extern const ipu_op ipu_op_zeros, ipu_op_increment_mod, ipu_op_histogram;
extern const ipu_op ipu_op_dynamic_slice, ipu_op_dynamic_update;
extern const ipu_op ipu_op_atan2, ipu_op_round_away, ipu_op_bucketize, ipu_op_sequence_slice,
    ipu_op_normalize_image, ipu_op_spline_basis, ipu_op_spline_weighting;
extern const ipu_op ipu_op_nll_loss, ipu_op_nll_loss_and_gradient, ipu_op_binary_cross_entropy;

/* The `rounding` attribute of resize_nearest. */
typedef enum ipu_rounding {
    IPU_ROUND_DOWN,
    IPU_ROUND_UP,
    IPU_ROUND_HALF_DOWN,
    IPU_ROUND_HALF_UP
} ipu_rounding;

/* The `coordinates` attribute of interpolate: ONNX's ways to line a resized axis up with the old one. */
typedef enum ipu_coordinates {
    IPU_HALF_PIXEL,
    IPU_HALF_PIXEL_SYMMETRIC,
    IPU_PYTORCH_HALF_PIXEL,
    IPU_ALIGN_CORNERS,
    IPU_ASYMMETRIC,
    IPU_TF_HALF_PIXEL
} ipu_coordinates;

/* The `start` and `step` of a resize from `extent` to `size`. */
void ipu_place_samples(ipu_coordinates mode, int64_t extent, int64_t size, double scale, double *out_start,
                       double *out_step);

/* The filter of a conv_transpose. `before` and `after` crop its result, which a negative amount extends. */
ipu_status *ipu_transposed_filter(const ipu_node *n, ipu_filter *out_filter);

/* A primitive or composite that ipu_apply can make, or NULL. */
const ipu_op *ipu_op_find(const char *name);
/* The same ops by index. NULL past the last one. */
const ipu_op *ipu_op_at(size_t index);

#endif
