"""What the normalisation layers share."""

from __future__ import annotations

from typing import Any

import numpy as np

import popxl
from popxl_addons.layers._torch import weight_and_bias
from popxl_addons.module import Module
from popxl_addons.named_tensors import NamedTensors
from popxl_addons.utils import WeightsDict


class Norm(Module):
    @staticmethod
    def torch_mapping(
        variables: NamedTensors, nn_layer: Any, dtype: popxl.dtype = popxl.float32
    ) -> WeightsDict:
        """The weights of the like PyTorch layer, for `Session.write_variables_data`."""
        return weight_and_bias(variables, nn_layer.weight.reshape(-1), nn_layer.bias, dtype)

    def _add_weight_and_bias(
        self, length: int, dtype: popxl.dtype, grouping: popxl.ReplicaGrouping | None = None
    ) -> tuple[popxl.Tensor, popxl.Tensor]:
        return (
            self.add_variable_input("weight", lambda: np.ones(length), dtype, replica_grouping=grouping),
            self.add_variable_input("bias", lambda: np.zeros(length), dtype, replica_grouping=grouping),
        )
