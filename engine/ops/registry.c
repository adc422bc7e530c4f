/* The ops that can be made by name. */
#include "base/arithmetic.h"
#include "engine/ops/collectives.h"
#include "engine/ops/composites.h"
#include "engine/ops/ctc.h"
#include "engine/ops/recurrent.h"
#include "engine/ops/scheduled.h"
#include "engine/ops/storage.h"

#include <string.h>

/* clang-format off */
static const ipu_op *const ops[] = {
    &ipu_op_accumulate,
    &ipu_op_acosh,
    &ipu_op_all_gather,
    &ipu_op_all_gather_concat,
    &ipu_op_all_reduce,
    &ipu_op_all_reduce_ipus,
    &ipu_op_all_to_all,
    &ipu_op_adam_direction,
    &ipu_op_argmax,
    &ipu_op_argmin,
    &ipu_op_argsort,
    &ipu_op_asinh,
    &ipu_op_atan2,
    &ipu_op_atanh,
    &ipu_op_average_pool,
    &ipu_op_batch_norm,
    &ipu_op_batch_norm_training,
    &ipu_op_binary_cross_entropy,
    &ipu_op_broadcast,
    &ipu_op_bucketize,
    &ipu_op_celu,
    &ipu_op_clip,
    &ipu_op_concat,
    &ipu_op_conv,
    &ipu_op_conv_transpose,
    &ipu_op_copy_sign,
    &ipu_op_cosh,
    &ipu_op_cum_log_sum_exp,
    &ipu_op_cummax,
    &ipu_op_cummin,
    &ipu_op_ctc_beam_search,
    &ipu_op_ctc_loss,
    &ipu_op_cumprod,
    &ipu_op_cumsum,
    &ipu_op_detach,
    &ipu_op_dropout,
    &ipu_op_dynamic_slice,
    &ipu_op_dynamic_update,
    &ipu_op_elu,
    &ipu_op_erfc,
    &ipu_op_erfcx,
    &ipu_op_erfinv,
    &ipu_op_find_max,
    &ipu_op_find_min,
    &ipu_op_farthest_points,
    &ipu_op_float8_amax_scale,
    &ipu_op_float8_mse_scale,
    &ipu_op_floor_div,
    &ipu_op_gather,
    &ipu_op_gather_elements,
    &ipu_op_gather_nd,
    &ipu_op_flat_index,
    &ipu_op_gelu,
    &ipu_op_group_norm,
    &ipu_op_gru,
    &ipu_op_hard_sigmoid,
    &ipu_op_hard_swish,
    &ipu_op_histogram,
    &ipu_op_hypot,
    &ipu_op_identity,
    &ipu_op_increment_mod,
    &ipu_op_instance_norm,
    &ipu_op_interpolate,
    &ipu_op_io_tile_copy,
    &ipu_op_is_inf,
    &ipu_op_is_nan,
    &ipu_op_lamb_step,
    &ipu_op_layer_norm,
    &ipu_op_leaky_relu,
    &ipu_op_lgamma,
    &ipu_op_log_add_exp,
    &ipu_op_log_softmax,
    &ipu_op_lrn,
    &ipu_op_lstm,
    &ipu_op_matmul,
    &ipu_op_max_pool,
    &ipu_op_mish,
    &ipu_op_mod,
    &ipu_op_moving_average,
    &ipu_op_moving_max,
    &ipu_op_nll_loss,
    &ipu_op_nll_loss_and_gradient,
    &ipu_op_normalize_image,
    &ipu_op_one_hot,
    &ipu_op_pad,
    &ipu_op_pad_edge,
    &ipu_op_pad_reflect,
    &ipu_op_pad_wrap,
    &ipu_op_polygamma,
    &ipu_op_prelu,
    &ipu_op_random_integer,
    &ipu_op_random_normal,
    &ipu_op_random_seed,
    &ipu_op_random_uniform,
    &ipu_op_reciprocal,
    &ipu_op_reduce_deviation,
    &ipu_op_reduce_l1,
    &ipu_op_reduce_l2,
    &ipu_op_reduce_log_sum,
    &ipu_op_reduce_log_sum_exp,
    &ipu_op_reduce_max,
    &ipu_op_reduce_mean,
    &ipu_op_reduce_median,
    &ipu_op_reduce_min,
    &ipu_op_reduce_norm,
    &ipu_op_reduce_prod,
    &ipu_op_reduce_scatter,
    &ipu_op_reduce_split,
    &ipu_op_reduce_sum,
    &ipu_op_reduce_sum_square,
    &ipu_op_reduce_variance,
    &ipu_op_relu,
    &ipu_op_replica_index,
    &ipu_op_replicated_slice,
    &ipu_op_reshape,
    &ipu_op_resize_cubic,
    &ipu_op_resize_linear,
    &ipu_op_resize_nearest,
    &ipu_op_rms_norm,
    &ipu_op_rnn,
    &ipu_op_rotary,
    &ipu_op_scaled_cast,
    &ipu_op_roi_align,
    &ipu_op_round_away,
    &ipu_op_running_mean,
    &ipu_op_scale,
    &ipu_op_scaled_add,
    &ipu_op_scatter,
    &ipu_op_scatter_elements,
    &ipu_op_scatter_reduce,
    &ipu_op_selu,
    &ipu_op_sequence_slice,
    &ipu_op_sharded_cross_entropy,
    &ipu_op_sharded_layer_norm,
    &ipu_op_shrink,
    &ipu_op_sinh,
    &ipu_op_slice,
    &ipu_op_softmax,
    &ipu_op_softplus,
    &ipu_op_softsign,
    &ipu_op_sparse_matmul,
    &ipu_op_spline_basis,
    &ipu_op_spline_weighting,
    &ipu_op_spread,
    &ipu_op_sparse_accumulate,
    &ipu_op_step_seed,
    &ipu_op_swish,
    &ipu_op_thresholded_relu,
    &ipu_op_tile,
    &ipu_op_top_k,
    &ipu_op_transpose,
    &ipu_op_trunc,
    &ipu_op_unpack_4bit,
    &ipu_op_zeros,
};
/* clang-format on */

const ipu_op *ipu_op_at(size_t index) {
    if (index < IPU_COUNT(ops))
        return ops[index];
    index -= IPU_COUNT(ops);
    return index < IPU_POSITION - IPU_CAST ? &ipu_elementwise_ops[IPU_CAST + index] : NULL;
}

const ipu_op *ipu_op_find(const char *name) {
    for (size_t i = 0; name && ipu_op_at(i); i++)
        if (!strcmp(ipu_op_at(i)->name, name))
            return ipu_op_at(i);
    return NULL;
}

ipu_value *ipu_apply(ipu_graph *graph, const char *op, size_t input_count, ipu_value *const *inputs,
                     size_t attr_count, const ipu_attr *attrs) {
    if (!ipu_graph_begin_op(graph, op))
        return NULL;
    const ipu_op *found = ipu_op_find(op);
    if (!found)
        return ipu_module_fail(graph->module,
                               ipu_error(IPU_INVALID, "there is no op named '%s'", op ? op : ""));
    return ipu_emit(graph, found, input_count, inputs, attr_count, attrs);
}
