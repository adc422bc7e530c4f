"""Taking weights from PyTorch layers."""

from __future__ import annotations

from typing import Any

import popxl
from popxl.utils import to_numpy
from popxl_addons.named_tensors import NamedTensors
from popxl_addons.utils import WeightsDict


def weight_and_bias(variables: NamedTensors, weight: Any, bias: Any, dtype: popxl.dtype) -> WeightsDict:
    weights = WeightsDict({variables.weight: to_numpy(weight, dtype)})
    if "bias" in variables:
        weights[variables.bias] = to_numpy(bias, dtype).reshape(variables.bias.shape)
    return weights
