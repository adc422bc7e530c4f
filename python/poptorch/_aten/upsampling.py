"""F.interpolate, as the engine's resizing of one axis after another."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from .._capture.rules import Unsupported, aten, lowers
from .._capture.values import Value, apply
from .layers import wide

_DOWN, _HALVES_UP = 0, 3


def _axes(out: Tensor, x: Value, scales: Sequence[float | None]) -> Iterator[tuple[int, int, float]]:
    """Each with its new extent, and the distance between its samples, which PyTorch keeps in float32."""
    for axis, scale in reversed([*enumerate(scales, 2)]):
        size = out.shape[axis]
        yield axis, size, float(np.float32(1 / scale if scale else x.shape[axis] / size))


@lowers(aten.upsample_nearest1d.default, aten.upsample_nearest2d.default, aten.upsample_nearest3d.default)
def nearest(out: Tensor, x: Value, _size: object, *scales: float | None) -> Value:
    for axis, size, step in _axes(out, x, scales):
        x = apply("resize_nearest", x, axis=axis, size=size, start=0, step=step, rounding=_DOWN)
    return x


@lowers(
    aten._upsample_nearest_exact1d.default,
    aten._upsample_nearest_exact2d.default,
    aten._upsample_nearest_exact3d.default,
)
def nearest_to_centres(out: Tensor, x: Value, _size: object, *scales: float | None) -> Value:
    for axis, size, step in _axes(out, x, scales):
        x = apply("resize_nearest", x, axis=axis, size=size, step=step, rounding=_HALVES_UP)
    return x


def filtered(
    op: str, antialias: bool, out: Tensor, x: Value, _size: object, align_corners: bool, *scales: float | None
) -> Value:
    y = x if x.dtype.is_floating_point else wide(x)
    for axis, size, step in _axes(out, x, scales):
        if size == x.shape[axis] and (op == "resize_linear" or antialias or step == 1):
            continue
        if align_corners:
            step = float(np.float32((x.shape[axis] - 1) / (size - 1))) if size > 1 else 0.0
        y = apply(
            op,
            y,
            axis=axis,
            size=size,
            start=0 if align_corners and not antialias else None,
            step=step,
            width=max(step, 1) if antialias else None,
            exclude_outside=antialias,
            float32_positions=True,
            coefficient=-0.5 if antialias and op == "resize_cubic" else None,
        )
    return apply("round_away", y) if out.dtype is torch.uint8 else y


lowers(aten.upsample_bilinear2d.default)(functools.partial(filtered, "resize_linear", False))
lowers(aten.upsample_bicubic2d.default)(functools.partial(filtered, "resize_cubic", False))
lowers(aten._upsample_bilinear2d_aa.default)(functools.partial(filtered, "resize_linear", True))
lowers(aten._upsample_bicubic2d_aa.default)(functools.partial(filtered, "resize_cubic", True))


@lowers(aten.upsample_linear1d.default, aten.upsample_trilinear3d.default)
def refused(_out: Tensor, x: Value, *_args: object) -> Value:
    """Graphcore's PopTorch does not compile these, so a program that used them would run only here."""
    raise Unsupported(
        f"(on an IPU, only 'nearest' is supported for a {x.ndim}D input; reshape it to 4D for 'bilinear')"
    )
