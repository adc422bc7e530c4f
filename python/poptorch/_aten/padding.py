"""Padding, and the unfolding of padded images into patches and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._capture.rules import aten, lowers, rewrites
from .._capture.values import Value, apply, constant, full
from .scatters import Mode

Pair = Sequence[int]


def _sides(x: Value, amounts: Sequence[int]) -> tuple[list[int], list[int]]:
    """PyTorch lists pairs from the last axis backwards."""
    every = [*amounts, *[0] * (2 * x.ndim - len(amounts))]
    return every[::2][::-1], every[1::2][::-1]


def _extended(op: str, x: Value, amounts: Sequence[int], value: float | None = None) -> Value:
    before, after = _sides(x, [max(amount, 0) for amount in amounts])
    return apply(op, x, before=before, after=after, value=value) if any(before + after) else x


def _cropped(x: Value, amounts: Sequence[int]) -> Value:
    before, after = _sides(x, [max(-amount, 0) for amount in amounts])
    for axis, extent in enumerate(x.shape):
        x = x.slice(axis, before[axis], extent - before[axis] - after[axis])
    return x


@lowers(aten.constant_pad_nd.default)
def constant_pad(_out: Tensor, x: Value, amounts: Sequence[int], value: float) -> Value:
    return _cropped(_extended("pad", x, amounts, float(value)), amounts)


@lowers(aten.reflection_pad1d, aten.reflection_pad2d, aten.reflection_pad3d)
def reflection_pad(_out: Tensor, x: Value, amounts: Sequence[int]) -> Value:
    return _cropped(_extended("pad_reflect", x, amounts), amounts)


@lowers(aten.replication_pad1d, aten.replication_pad2d, aten.replication_pad3d)
def replication_pad(_out: Tensor, x: Value, amounts: Sequence[int]) -> Value:
    return _cropped(_extended("pad_edge", x, amounts), amounts)


@lowers(aten._pad_circular.default)
def circular_pad(_out: Tensor, x: Value, amounts: Sequence[int]) -> Value:
    return _extended("pad_wrap", _cropped(x, amounts), amounts)


@rewrites(aten.pad.default)
def pad(x: Tensor, amounts: Sequence[int], mode: str, value: float | None) -> Any:
    """PyTorch's own goes straight to a circular padding's many writes."""
    return aten._pad_circular(x, amounts) if mode == "circular" and not value else NotImplemented


def _patch_places(image: Pair, kernel: Pair, dilation: Pair, padding: Pair, stride: Pair) -> Value:
    """Where each tap of each patch lies in a flattened image. Those in the padding are -1."""
    lines = []
    for extent, taps, spacing, margin, step in zip(image, kernel, dilation, padding, stride, strict=True):
        starts = np.arange(-margin, extent + margin - spacing * (taps - 1), step)
        line = spacing * np.arange(taps)[:, None] + starts
        lines.append(np.where(line < extent, line, -1))
    rows, columns = lines[0][:, None, :, None], lines[1][None, :, None, :]
    return constant(np.where((rows < 0) | (columns < 0), -1, rows * image[1] + columns).ravel(), torch.int32)


@lowers(aten.im2col.default)
def im2col(_out: Tensor, x: Value, *window: Pair) -> Value:
    pixels = x.reshape([*x.shape[:-2], x.shape[-2] * x.shape[-1]])
    return apply("gather", pixels, _patch_places(x.shape[-2:], *window), axis=-1, ignore_outside=True)


@lowers(aten.col2im.default)
def col2im(out: Tensor, x: Value, image: Pair, *window: Pair) -> Value:
    places = _patch_places(image, *window)
    pixels = full([*out.shape[:-2], image[0] * image[1]], 0, x.dtype)
    patches = x.reshape([*out.shape[:-2], places.size])
    return apply("scatter", pixels, places, patches, axis=-1, mode=Mode.ADD, ignore_outside=True)
