"""Adam, with decoupled weight decay."""

from __future__ import annotations

import math

import numpy as np

import popxl
from popxl import Tensor, ops
from popxl_addons.module import Module


def _unscaled(
    grad: Tensor, loss_scaling: float | Tensor, norm: Tensor | None, norm_limit: float | Tensor | None
) -> Tensor:
    if norm is None and not isinstance(loss_scaling, Tensor) and loss_scaling == 1:
        return grad
    factor = 1 / loss_scaling
    if norm is not None:
        if norm_limit is None:
            raise ValueError("global_norm_max must be specified along with global_norm")
        limit = norm_limit if isinstance(norm_limit, Tensor) else popxl.constant(norm_limit, popxl.float32)
        factor = limit * factor / ops.maximum(norm, limit)
    return ops.cast(grad, popxl.float32) * factor


class AdamOptimizerStep(Module):
    """Updates `var` in place. Its variables are `first_order`, `second_order` and `step`.

    If `var` is a shard, so are the moments. The gradient is divided by `loss_scaling`, and scaled down if
    `global_norm` exceeds `global_norm_max`.
    """

    @popxl.in_sequence()
    def build(
        self,
        var: popxl.TensorByRef,
        grad: Tensor,
        replica_grouping: popxl.ReplicaGrouping | None = None,
        *,
        lr: float | Tensor,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        eps: float | Tensor = 1e-5,
        weight_decay: float | Tensor = 1e-2,
        first_order_dtype: popxl.dtype = popxl.float16,
        bias_correction: bool = True,
        loss_scaling: float | Tensor = 1,
        global_norm: Tensor | None = None,
        global_norm_max: float | Tensor | None = None,
    ) -> None:
        whole_shape = var.meta_shape or var.shape
        shard_count = math.prod(whole_shape) // var.nelms if var.meta_shape else 1
        mean, mean_square = (
            self.add_replica_sharded_variable_input(
                name, lambda: np.zeros(whole_shape, np.float32), dtype, True, replica_grouping, shard_count
            )
            for name, dtype in (("first_order", first_order_dtype), ("second_order", popxl.float32))
        )
        step = self.add_variable_input("step", lambda: 0.0, popxl.float32, True) if bias_correction else None

        grad = _unscaled(grad, loss_scaling, global_norm, global_norm_max)
        ops.var_updates.accumulate_moving_average_(mean, grad, beta1)
        ops.var_updates.accumulate_moving_average_square_(mean_square, grad, beta2)
        direction = ops.var_updates.adam_updater(
            mean, mean_square, var, step, weight_decay, beta1, beta2, eps
        )
        ops.scaled_add_(var, direction, b=-lr)
