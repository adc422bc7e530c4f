"""Sorting, searching in what is sorted, and counting."""

from typing import Any

import torch
from torch import Tensor

from .._capture.builder import active
from .._capture.rules import aten, lowers, rewrites
from .._capture.tensors import value_of
from .._capture.values import Operand, Value, apply, apply_all, as_value, common_dtype, full
from .._errors import Error
from .factories import positions
from .scatters import Mode, scatter_rows


def _first(x: Value, count: int | None, dim: int, descending: bool) -> list[Value]:
    return apply_all("top_k", x if x.ndim else x.reshape([1]), k=count, axis=dim, smallest=not descending)


@lowers(aten.sort.default)
def sort(_out: object, x: Value, dim: int, descending: bool) -> list[Value]:
    return _first(x, None, dim, descending)


@lowers(aten.sort.stable)
def stable_sort(_out: object, x: Value, *, dim: int, descending: bool) -> list[Value]:
    return _first(x, None, dim, descending)


@lowers(aten.topk.default)
def topk(_out: object, x: Value, k: int, dim: int, largest: bool, _sorted: bool) -> list[Value]:
    return _first(x, k if x.ndim else 1, dim, largest)


@lowers(aten.kthvalue.default)
def kthvalue(_out: object, x: Value, k: int, dim: int, _keepdim: bool) -> list[Value]:
    return [part.slice(dim, k - 1, 1) for part in _first(x, k, dim, False)]


@lowers(aten.mode.default)
def mode(_out: object, x: Value, dim: int, _keepdim: bool) -> list[Value]:
    """The least of the commonest values, and the last place that has it."""
    ordered, origins = _first(x, None, dim, False)
    keys = ordered.swap(dim, -1).to(torch.int32 if x.dtype is torch.bool else x.dtype)
    earlier_equals = positions(keys.shape[-1]) - apply("bucketize", keys, keys)
    best = apply("argmax", earlier_equals, keepdims=True).swap(dim, -1)
    return [apply("gather_elements", part, best, axis=dim) for part in (ordered, origins)]


@lowers(aten.bucketize.Tensor, aten.bucketize.Scalar)
def bucketize(_out: Tensor, x: Operand, levels: Value, *, right: bool) -> Value:
    dtype = common_dtype(x, levels)
    return apply("bucketize", as_value(x, dtype), levels.to(dtype), right=right)


@lowers(aten.searchsorted.Tensor, aten.searchsorted.Scalar)
def searchsorted(
    out: Tensor, levels: Value, x: Operand, *, right: bool, side: str | None, sorter: Value | None
) -> Value:
    if sorter is not None and sorter.size:
        levels = apply("gather", levels, sorter, axis=-1, batch_dims=levels.ndim - 1)
    return bucketize(out, x, levels, right=right or side == "right")


@rewrites(aten.bincount.default)
def count_bins(x: Tensor, weights: Tensor | None, length: int) -> Any:
    known = value_of(x).known()
    if known is not None and known.size and known.max() >= length:
        return aten.bincount.default(x, weights, int(known.max()) + 1)
    if known is None and not length:
        raise Error(
            f"{active().user_line()}: Bincount `minlength` must be specified and must be a constant. On the "
            "IPU MK2 platform the minimum length is also the maximum length, so give one above every value."
        )
    return NotImplemented


def _bins_shape(x: Tensor, weights: Tensor | None, length: int) -> Tensor:
    if x.ndim != 1 or x.is_floating_point() or (weights is not None and weights.shape != x.shape):
        raise RuntimeError("bincount takes a vector of integers, and weights of the same length")
    return x.new_empty(length, dtype=torch.int64 if weights is None else torch.float32)


@lowers(aten.bincount.default, infer=_bins_shape)
def bincount(out: Tensor, x: Value, weights: Value | None, _length: int) -> Value:
    return scatter_rows(full(out.shape, 0, out.dtype), x.to(torch.int32), weights or 1, 0, Mode.ADD)


@lowers(aten.histc.default, infer=lambda x, bins, *_range: x.new_empty(bins))
def histc(out: Tensor, x: Value, bins: int, lowest: float, highest: float) -> Value:
    x = apply("detach", x).to(torch.float32).reshape([-1])
    low, high = as_value(lowest, x.dtype), as_value(highest, x.dtype)
    if lowest == highest and x.size:
        low, high = apply("reduce_min", x), apply("reduce_max", x)
    margin = apply("equal", low, high).to(x.dtype)
    low, high = low - margin, high + margin
    chosen = apply("minimum", ((x - low) * bins / (high - low)).to(torch.int32), bins - 1)
    chosen = apply("where", (low <= x) & (x <= high), chosen, -1)
    counts, ones = full(out.shape, 0, torch.int32), full(x.shape, 1, torch.int32)
    return apply("scatter", counts, chosen, ones, mode=Mode.ADD, ignore_outside=True)
