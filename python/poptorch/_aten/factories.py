"""Tensors that follow from their arguments alone."""


import numpy as np
from torch import Tensor

from .._capture.rules import aten, lowers
from .._capture.values import Operand, Value, as_value, constant, full


@lowers(aten.zeros, aten.zeros_like, aten.new_zeros, aten.zero.default)
@lowers(aten.empty, aten.empty_like, aten.empty_strided, aten.empty_permuted, aten.new_empty)
def zeros(out: Tensor, *_args: object) -> Value:
    return full(out.shape, 0, out.dtype)


@lowers(aten.ones, aten.ones_like, aten.new_ones)
def ones(out: Tensor, *_args: object) -> Value:
    return full(out.shape, 1, out.dtype)


@lowers(aten.full, aten.full_like, aten.new_full, aten.fill, aten.scalar_tensor)
def filled(out: Tensor, *args: Operand) -> Value:
    return as_value(args[-1], out.dtype).broadcast(out.shape)


@lowers(aten.arange)
def arange(out: Tensor, *bounds: float) -> Value:
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    return constant(start + step * np.arange(out.numel()), out.dtype)
