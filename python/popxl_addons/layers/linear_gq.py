"""The fully connected layer, with weights of 4 bits."""

from __future__ import annotations

from typing import Any

import numpy as np

import popxl
from popxl.utils import to_numpy
from popxl_addons.module import Module
from popxl_addons.named_tensors import NamedTensors
from popxl_addons.ops.group_quantize_decompress import (
    group_quantize_compress_numpy,
    group_quantize_decompress,
)
from popxl_addons.utils import WeightsDict

_PARTS = ("weight_compressed", "weight_decompression_scale", "weight_decompression_bias")


class LinearGQ(Module):
    """`x @ weight + bias`, for inference. The variables start as zeros.

    The weight is [inputs, outputs], and is quantised in groups of `group_size` along its axis `dim`.
    """

    def __init__(
        self,
        out_features: int,
        bias: bool = True,
        replica_grouping: popxl.ReplicaGrouping | None = None,
        group_size: int = 0,
        dim: int = -1,
    ) -> None:
        super().__init__()
        self.out_features, self.bias, self.replica_grouping = out_features, bias, replica_grouping
        self.group_size, self.dim = group_size, dim

    def _zeros(self, name: str, dtype: popxl.dtype, *shape: int) -> popxl.Tensor:
        return self.add_variable_input(
            name, lambda: np.zeros(shape, dtype.as_numpy()), dtype, replica_grouping=self.replica_grouping
        )

    def build(self, x: popxl.Tensor) -> popxl.Tensor:
        extents, size = [x.shape[-1], self.out_features], self.group_size
        if self.dim not in (-2, -1, 0, 1):
            raise ValueError(f"dim is {self.dim}, but the weight has two axes.")
        grouped = extents.pop(self.dim)
        if size < 1 or size % 4 or grouped % size:
            raise ValueError(f"group_size is {size}, but must be a multiple of 4 that divides {grouped}.")
        groups = (extents[0], grouped // size)
        codes = self._zeros(_PARTS[0], popxl.uint16, *groups, size // 4)
        scale, offset = (self._zeros(name, x.dtype, *groups, 1) for name in _PARTS[1:])
        product = x @ group_quantize_decompress(codes, scale, offset, self.dim)
        return product + self._zeros("bias", x.dtype, self.out_features) if self.bias else product

    @staticmethod
    def torch_mapping(
        variables: NamedTensors,
        nn_layer: Any,
        dtype: popxl.dtype = popxl.float32,
        group_size: int = 64,
        dim: int = -1,
    ) -> WeightsDict:
        """The weights of a `torch.nn.Linear`, quantised, for `Session.write_variables_data`."""
        parts = group_quantize_compress_numpy(to_numpy(nn_layer.weight.T), group_size, dim)
        targets = [getattr(variables, name) for name in _PARTS]
        weights = WeightsDict({t: to_numpy(part, t.dtype) for t, part in zip(targets, parts, strict=True)})
        if "bias" in variables:
            weights[variables.bias] = to_numpy(nn_layer.bias, dtype)
        return weights
