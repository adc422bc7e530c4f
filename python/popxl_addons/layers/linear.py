"""The fully connected layer."""

from __future__ import annotations

from typing import Any

import numpy as np

import popxl
from popxl_addons.layers._initial import truncated_normal
from popxl_addons.layers._torch import weight_and_bias
from popxl_addons.module import Module
from popxl_addons.named_tensors import NamedTensors
from popxl_addons.utils import WeightsDict


class Linear(Module):
    """`x @ weight + bias`. Each group of `replica_grouping` has its own variables."""

    def __init__(
        self, out_features: int, bias: bool = True, replica_grouping: popxl.ReplicaGrouping | None = None
    ) -> None:
        super().__init__()
        self.out_features, self.bias, self.replica_grouping = out_features, bias, replica_grouping

    def build(self, x: popxl.Tensor) -> popxl.Tensor:
        rows, columns = x.shape[-1], self.out_features
        like_x: dict[str, Any] = {"dtype": x.dtype, "replica_grouping": self.replica_grouping}
        product = x @ self.add_variable_input("weight", lambda: truncated_normal(rows, columns), **like_x)
        if not self.bias:
            return product
        return product + self.add_variable_input("bias", lambda: np.zeros(columns), **like_x)

    @staticmethod
    def torch_mapping(
        variables: NamedTensors, nn_layer: Any, dtype: popxl.dtype = popxl.float32
    ) -> WeightsDict:
        """The weights of a `torch.nn.Linear`, for `Session.write_variables_data`."""
        return weight_and_bias(variables, nn_layer.weight.T, nn_layer.bias, dtype)
