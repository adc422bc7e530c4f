"""The fully connected layer, with its products in float8."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import popxl
from popxl import ops
from popxl.fp8_utils import max_scaling_bias, min_scaling_bias
from popxl_addons.layers._initial import truncated_normal
from popxl_addons.layers.linear import Linear
from popxl_addons.ops.fp8_amax_scale import fp8_amax_scale
from popxl_addons.ops.fp8_mse_scale import fp8_mse_scale

_GRADIENT_HEADROOM_BITS = 3


def _as_matrix(t: popxl.Tensor) -> popxl.Tensor:
    return t if t.rank == 2 else t.reshape((-1, t.shape[-1]))


def _like(t: popxl.Tensor, other: popxl.Tensor) -> popxl.Tensor:
    return t if t.dtype == other.dtype else ops.cast(t, other.dtype)


class LinearFP8(Linear):
    """`Linear`, with the operands of each product scaled and cast to float8. The variables stay wide.

    `scale_metric` is "amax" or "mse" to choose log2 scales from the data, or "manual_scale" to use `scale`.
    """

    def __init__(
        self,
        out_features: int,
        bias: bool = True,
        scale_metric: str = "amax",
        scale: int = 0,
        replica_grouping: popxl.ReplicaGrouping | None = None,
    ) -> None:
        super().__init__(out_features, bias, replica_grouping)
        choosers: dict[str, Callable[[popxl.Tensor, popxl.dtype], popxl.Tensor]] = {
            "amax": fp8_amax_scale,
            "mse": fp8_mse_scale,
            "manual_scale": lambda *_: popxl.constant(self.scale, popxl.int32),
        }
        if scale_metric not in choosers:
            raise ValueError(
                f"The scale_metric option {scale_metric} is not available: use {', '.join(choosers)}."
            )
        self.scale_metric, self.scale, self.fp8_scale = scale_metric, scale, choosers[scale_metric]
        self.forward_fp8_type, self.grad_fp8_type = popxl.float8_143, popxl.float8_152

    def _narrow_and_save(self, name: str, t: popxl.Tensor) -> tuple[popxl.Tensor, popxl.Tensor]:
        scale = self.aux[f"{name}_log2scale"] = self.fp8_scale(t, self.forward_fp8_type)
        narrow = self.aux[f"{name}_fp8"] = ops.pow2scale_cast_to_fp8(t, scale, self.forward_fp8_type)
        return narrow, scale

    def build(self, x: popxl.Tensor) -> popxl.Tensor:
        rows, columns = x.shape[-1], self.out_features
        like_x: dict[str, Any] = {"dtype": x.dtype, "replica_grouping": self.replica_grouping}
        weight = self.add_variable_input("weight", lambda: truncated_normal(rows, columns), **like_x)
        (w8, w_scale), (x8, x_scale) = self._narrow_and_save("w", weight), self._narrow_and_save("x", x)
        product = _like(ops.matmul_pow2scaled(x8, w8, -(w_scale + x_scale)), x)
        if not self.bias:
            return product
        return product + self.add_variable_input("bias", lambda: np.zeros(columns), **like_x)

    def build_grad(self, dLdy: popxl.Tensor) -> popxl.Tensor:
        scale = self.fp8_scale(dLdy, self.grad_fp8_type) - _GRADIENT_HEADROOM_BITS
        scale = ops.clip(scale, min_scaling_bias, max_scaling_bias)
        dy8 = ops.pow2scale_cast_to_fp8(dLdy, scale, self.grad_fp8_type)

        def product(left: popxl.Tensor, right: popxl.Tensor, saved: str) -> popxl.Tensor:
            return _like(ops.matmul_pow2scaled(left, right, -(self.aux[f"{saved}_log2scale"] + scale)), dLdy)

        dLdx = product(dy8, self.aux["w_fp8"].T, "w")
        self.var_grad["weight"] = product(_as_matrix(self.aux["x_fp8"]).T, _as_matrix(dy8), "x")
        if self.bias:
            self.var_grad["bias"] = ops.sum(_as_matrix(dLdy), 0)
        return dLdx
