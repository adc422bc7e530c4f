"""The convolution layer."""

from __future__ import annotations

from typing import Any

import numpy as np

import popxl
from popxl_addons.layers._initial import truncated_normal
from popxl_addons.layers._torch import weight_and_bias
from popxl_addons.module import Module
from popxl_addons.named_tensors import NamedTensors
from popxl_addons.utils import WeightsDict


class Conv2D(Module):
    """`popxl.ops.conv` of `[batch, channels, height, width]`, plus a bias.

    `paddings` is four numbers, or "same_upper", "same_lower" or "valid".
    """

    def __init__(
        self,
        out_channels: int,
        kernel_size: tuple[int, int] | int,
        strides: tuple[int, ...] | None = (1, 1),
        paddings: str | tuple[int, ...] | None = (0, 0, 0, 0),
        dilations: tuple[int, ...] | None = (1, 1),
        groups: int = 1,
        bias: bool = True,
        available_memory_proportions: list[float] | None = None,
        partials_types: list[str] | None = None,
        enable_conv_dithering: list[int] | None = None,
        replica_grouping: popxl.ReplicaGrouping | None = None,
    ) -> None:
        super().__init__()
        self.out_channels, self.groups, self.replica_grouping = out_channels, groups, replica_grouping
        self.k_h, self.k_w = np.broadcast_to(kernel_size, 2).tolist()
        self.bias = bias
        self._options: dict[str, Any] = {
            "stride": strides,
            "pad_type" if isinstance(paddings, str) else "padding": paddings,
            "dilation": dilations,
            "available_memory_proportions": available_memory_proportions,
            "partials_types": partials_types,
            "enable_conv_dithering": enable_conv_dithering,
        }

    def build(self, x: popxl.Tensor) -> popxl.Tensor:
        if x.rank != 4:
            raise ValueError(f"Conv2D needs [batch, channels, height, width], but '{x.name}' is {x.shape}")
        shape = self.out_channels, x.shape[1] // self.groups, self.k_h, self.k_w
        like_x: dict[str, Any] = {"dtype": x.dtype, "replica_grouping": self.replica_grouping}
        self.weight = self.add_variable_input("weight", lambda: truncated_normal(*shape), **like_x)
        filtered = popxl.ops.conv(x, self.weight, groups=self.groups, **self._options)
        if not self.bias:
            return filtered
        return filtered + self.add_variable_input("bias", lambda: np.zeros((1, shape[0], 1, 1)), **like_x)

    @staticmethod
    def torch_mapping(
        variables: NamedTensors, nn_layer: Any, dtype: popxl.dtype = popxl.float32
    ) -> WeightsDict:
        """The weights of a `torch.nn.Conv2d`, for `Session.write_variables_data`."""
        return weight_and_bias(variables, nn_layer.weight, nn_layer.bias, dtype)
