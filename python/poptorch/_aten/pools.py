"""Pooling. The engine's pools have evenly spaced windows and give no indices, so the rest gather theirs."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ipusim._arrays import Array

from .._capture.rules import aten, lowers
from .._capture.values import Value, apply, constant, full
from .layers import per_axis, wide

Figures = Sequence[int]


def _window(rank: int, taps: Figures, stride: Figures, padding: Figures) -> dict[str, list[int]]:
    figures = {"taps": taps, "strides": stride or taps, "before": padding, "after": padding}
    return {name: per_axis(given, rank) for name, given in figures.items()}


def _maxima(x: Value, windows: Sequence[Array]) -> tuple[Value, Value]:
    """Each of the last axes has a table [windows, taps] of positions. Indices count through them all."""
    rank = len(windows)
    flat = np.zeros([1, 1], np.int64)
    for extent, table in zip(x.shape[-rank:], windows, strict=True):
        flat = (flat[:, None, :, None] * extent + table[None, :, None, :]).reshape(len(flat) * len(table), -1)
    positions = constant(flat, torch.int32)
    taps = apply("gather", x.reshape([*x.shape[:-rank], math.prod(x.shape[-rank:])]), positions, axis=-1)
    best = apply("argmax", taps, keepdims=True)
    starts = constant(np.arange(len(flat))[:, None] * flat.shape[1], torch.int32)
    return apply("gather_elements", taps, best, axis=-1), apply(
        "gather", positions.reshape([-1]), starts + best
    )


def _even_windows(extent: int, count: int, taps: int, stride: int, padding: int, dilation: int) -> Array:
    """A tap in the padding repeats the nearest one that is not."""
    table = np.arange(count)[:, None] * stride - padding + np.arange(taps) * dilation
    first = table[:, :1] % dilation
    inside: Array = np.clip(table, first, extent - 1 - (extent - 1 - first) % dilation)
    return inside.clip(0)


def _adaptive_windows(extent: int, count: int) -> tuple[Array, Array]:
    """Also their lengths. A short window repeats its last tap."""
    starts = np.arange(count)[:, None] * extent // count
    ends = -(-np.arange(1, count + 1)[:, None] * extent // count)
    return np.minimum(starts + np.arange((ends - starts).max()), ends - 1), ends - starts


def max_pool(
    rank: int,
    out: Tensor | Sequence[Tensor],
    x: Value,
    taps: Figures,
    stride: Figures,
    padding: Figures,
    dilation: Figures,
    ceil_mode: bool,
) -> Value | tuple[Value, Value]:
    window, dilations = _window(rank, taps, stride, padding), per_axis(dilation, rank)
    if isinstance(out, Tensor) and x.dtype is not torch.int32:
        return apply("max_pool", x, **window, dilations=dilations, ceil_mode=ceil_mode)
    counts = (out if isinstance(out, Tensor) else out[0]).shape[-rank:]
    figures = (window[name] for name in ("taps", "strides", "before"))
    values, indices = _maxima(x, [*map(_even_windows, x.shape[-rank:], counts, *figures, dilations)])
    return values if isinstance(out, Tensor) else (values, indices)


def average_pool(
    rank: int,
    out: Tensor,
    x: Value,
    taps: Figures,
    stride: Figures,
    padding: Figures,
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None = None,
) -> Value:
    window = _window(rank, taps, stride, padding)
    x = x if x.dtype.is_floating_point else wide(x)
    if divisor is None:
        return apply("average_pool", x, **window, ceil_mode=ceil_mode, count_include_pad=counts_padding)
    # With any overhang as padding too, every window is divided by all of its taps.
    window["after"] = [
        max(
            0,
            (out.shape[a] - 1) * window["strides"][a] + window["taps"][a] - x.shape[a] - window["before"][a],
        )
        for a in range(-rank, 0)
    ]
    return apply("average_pool", x, **window, count_include_pad=True) * (math.prod(window["taps"]) / divisor)


def _abutting_taps(rank: int, x: Value, out: Tensor) -> list[int] | None:
    extents = [*zip(x.shape[-rank:], out.shape[-rank:], strict=True)]
    return None if any(old % new for old, new in extents) else [old // new for old, new in extents]


def adaptive_average_pool(rank: int, out: Tensor, x: Value, _size: Figures) -> Value:
    if not out.numel():
        return full(out.shape, 0, out.dtype)
    if taps := _abutting_taps(rank, x, out):
        return apply("average_pool", x, taps=taps, strides=taps)
    for axis in range(x.ndim - rank, x.ndim):
        table, lengths = _adaptive_windows(x.shape[axis], out.shape[axis])
        shape = [len(table), -1, *[1] * (x.ndim - 1 - axis)]
        counts = constant((np.arange(table.shape[1]) < lengths).reshape(shape), torch.bool)
        terms = apply("where", counts, wide(apply("gather", x, constant(table, torch.int32), axis=axis)), 0)
        x = apply("reduce_sum", terms / constant(lengths.reshape(shape), torch.float32), axes=[axis + 1])
    return x


def adaptive_max_pool(rank: int, out: Sequence[Tensor], x: Value, _size: Figures) -> tuple[Value, Value]:
    if not out[0].numel():
        return full(out[0].shape, 0, x.dtype), full(out[0].shape, 0, torch.int32)
    values, indices = _maxima(x, [_adaptive_windows(x.shape[a], out[0].shape[a])[0] for a in range(-rank, 0)])
    taps = _abutting_taps(rank, x, out[0])
    return apply("max_pool", x, taps=taps, strides=taps) if taps else values, indices


def _unpooled(x: Tensor, indices: Tensor, size: Figures, *_window: Figures) -> Tensor:
    if indices.shape != x.shape:
        raise RuntimeError(f"The indices are {list(indices.shape)}, but the input is {list(x.shape)}")
    return x.new_empty([*x.shape[: -len(size)], *size])


@lowers(aten.max_unpool2d.default, aten.max_unpool3d.default, infer=_unpooled)
def max_unpool(out: Tensor, x: Value, indices: Value, size: Figures, *_window: Figures) -> Value:
    planes = math.prod(x.shape[: -len(size)])
    zeros = full([planes, math.prod(size)], 0, out.dtype)
    return apply("scatter_elements", zeros, indices.reshape([planes, -1]), x.reshape([planes, -1]), axis=1)


for _rank in (1, 2, 3):
    for _name, _rule in (
        ("max_pool{}d", max_pool),
        ("max_pool{}d_with_indices", max_pool),
        ("avg_pool{}d", average_pool),
        ("adaptive_avg_pool{}d", adaptive_average_pool),
        ("adaptive_max_pool{}d", adaptive_max_pool),
    ):
        lowers(getattr(aten, _name.format(_rank)).default)(functools.partial(_rule, _rank))
