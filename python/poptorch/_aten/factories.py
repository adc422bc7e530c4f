"""Tensors that follow from their arguments alone."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ipusim._arrays import Array

from .._capture.rules import aten, lowers, prims
from .._capture.values import Operand, Value, apply, as_value, constant, full


def positions(count: int) -> Value:
    return constant(np.arange(count), torch.int32)


@lowers(aten.zeros, aten.zeros_like, aten.new_zeros, aten.zero.default, aten._efficientzerotensor)
@lowers(aten.empty, aten.empty_like, aten.empty_strided, aten.empty_permuted)
@lowers(aten.new_empty, aten.new_empty_strided, prims.empty_strided, prims.empty_permuted)
def zeros(out: Tensor, *_args: object) -> Value:
    return full(out.shape, 0, out.dtype)


@lowers(aten.ones, aten.ones_like, aten.new_ones)
def ones(out: Tensor, *_args: object) -> Value:
    return full(out.shape, 1, out.dtype)


@lowers(aten.full, aten.full_like, aten.new_full, aten.fill, aten.scalar_tensor)
@lowers(prims.fill, prims.scalar_tensor)
def filled(out: Tensor, *args: Operand) -> Value:
    return as_value(args[-1], out.dtype).broadcast(out.shape)


@lowers(aten.arange)
def arange(out: Tensor, *bounds: float) -> Value:
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    if out.dtype is torch.int64:
        start, step = int(start), int(step)
    return constant(start + step * np.arange(out.numel()), out.dtype)


@lowers(prims.iota)
def iota(out: Tensor, length: int, *, start: int, step: int) -> Value:
    return constant(start + step * np.arange(length), out.dtype)


@lowers(aten.linspace)
def linspace(out: Tensor, start: Operand, end: Operand, steps: int) -> Value:
    if isinstance(start, Value) or isinstance(end, Value):
        shares = constant(np.linspace(0, 1, steps), torch.float32)
        return as_value(start, torch.float32) * (1 - shares) + as_value(end, torch.float32) * shares
    if not out.is_floating_point():
        return constant(np.linspace(int(start), int(end), steps), out.dtype)
    # As PyTorch rounds them: float32 steps from the nearer end.
    first, last = np.float32(start), np.float32(end)
    step, places = float((last - first) / np.float32(max(steps - 1, 1))), np.arange(steps)
    is_early = places < max(steps // 2, 1)
    return constant(np.where(is_early, first + step * places, last - step * places[::-1]), out.dtype)


@lowers(aten.logspace.default)
def logspace(out: Tensor, start: float, end: float, steps: int, base: float) -> Value:
    return constant(np.logspace(start, end, steps, base=base), out.dtype)


@lowers(aten.eye.default, aten.eye.m)
def eye(out: Tensor, *_extents: int) -> Value:
    return apply("equal", positions(out.shape[0]).reshape([-1, 1]), positions(out.shape[1]))


@lowers(aten.tril_indices.default)
def tril_indices(out: Tensor, rows: int, columns: int, offset: int) -> Value:
    return constant(np.stack(np.tril_indices(rows, offset, columns)), out.dtype)


@lowers(aten.triu_indices.default)
def triu_indices(out: Tensor, rows: int, columns: int, offset: int) -> Value:
    return constant(np.stack(np.triu_indices(rows, offset, columns)), out.dtype)


def _window(op: Any, symmetric: Callable[..., Array]) -> None:
    def shape(length: int, *_args: object, dtype: torch.dtype | None, **_options: object) -> Tensor:
        return torch.empty(length, dtype=dtype)

    @lowers(op, infer=shape)
    def window(out: Tensor, length: int, periodic: bool = True, *coefficients: float) -> Value:
        samples = symmetric(length + periodic, *coefficients)[:length] if length > 1 else np.ones(length)
        return constant(samples, out.dtype)


_window(aten.hann_window, np.hanning)
_window(aten.hamming_window, lambda count, alpha=0.54, beta=0.46: alpha + beta * (2 * np.hanning(count) - 1))
_window(aten.bartlett_window, np.bartlett)
_window(aten.blackman_window, np.blackman)
_window(aten.kaiser_window, lambda count, beta=12.0: np.kaiser(count, beta))
