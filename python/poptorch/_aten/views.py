"""Ops whose results share the storage of their input."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from .._capture.dtypes import narrow
from .._capture.rules import Unsupported, aten, lowers, prims, rewrites
from .._capture.tensors import tensors
from .._capture.values import Value, apply


@lowers(aten.view.default, aten._unsafe_view.default, aten._reshape_alias.default, aten.reshape.default)
@lowers(aten.squeeze, aten.unsqueeze.default, aten.alias.default)
@lowers(prims.reshape, prims.collapse, prims.collapse_view, prims.split_dim, prims.squeeze, prims.view_of)
def reshape(out: Tensor, x: Value, *_args: object) -> Value:
    return x.reshape(out.shape)


@lowers(aten.view.dtype, prims.view_of_dtype)
def reinterpret(_out: Tensor, x: Value, dtype: torch.dtype) -> Value:
    if narrow(dtype) is not x.dtype:
        raise Unsupported("to another dtype")
    return x


@lowers(aten.detach.default)
def detach(_out: Tensor, x: Value) -> Value:
    return apply("detach", x)


@lowers(aten.expand.default)
def expand(out: Tensor, x: Value, _size: object) -> Value:
    return x.broadcast(out.shape)


@lowers(prims.broadcast_in_dim)
def broadcast_in_dim(_out: Tensor, x: Value, shape: Sequence[int], axes: Sequence[int]) -> Value:
    extents = dict(zip(axes, x.shape, strict=True))
    return x.reshape([extents.get(axis, 1) for axis in range(len(shape))]).broadcast(shape)


@lowers(aten.permute.default, prims.transpose)
def permute(_out: Tensor, x: Value, order: Sequence[int]) -> Value:
    return x.permute(order)


@lowers(aten.transpose.int, aten.t.default)
def transpose(_out: Tensor, x: Value, first: int = 0, second: int = -1) -> Value:
    return x.swap(first, second)


@lowers(aten.slice.Tensor)
def sliced(out: Tensor, x: Value, dim: int, start: int | None, end: int | None, step: int) -> Value:
    first = range(x.shape[dim])[start:end].start
    return x.slice(dim, first if out.shape[dim] else 0, out.shape[dim], step)


@lowers(aten.select.int)
def select(_out: Tensor, x: Value, dim: int, index: int) -> Value:
    return x.slice(dim, index % x.shape[dim], 1)


@lowers(aten.split.Tensor, aten.split_with_sizes.default)
@lowers(aten.unsafe_split.Tensor, aten.unsafe_split_with_sizes.default)
def split(out: Sequence[Tensor], x: Value, _sizes: object, dim: int) -> list[Value]:
    ends = itertools.accumulate((part.shape[dim] for part in out), initial=0)
    return [x.slice(dim, start, end - start) for start, end in itertools.pairwise(ends)]


@lowers(aten.unbind.int)
def unbind(_out: Sequence[Tensor], x: Value, dim: int) -> list[Value]:
    return [x.slice(dim, index, 1) for index in range(x.shape[dim])]


@lowers(aten.diagonal.default)
def diagonal(out: Tensor, x: Value, offset: int, first: int, second: int) -> Value:
    axes = [first % x.ndim, second % x.ndim]
    columns = x.shape[second]
    flat = x.permute([axis for axis in range(x.ndim) if axis not in axes] + axes)
    flat = flat.reshape([*out.shape[:-1], x.shape[first] * columns])
    return flat.slice(-1, offset if offset >= 0 else -offset * columns, out.shape[-1], columns + 1)


def _windows(x: Value, start: int, count: int, size: int, step: int) -> Value:
    """[..., count, size] from the last axis, in few slices however many windows there are."""
    lead = x.shape[:-1]
    if count == 1:
        return x.slice(-1, start, size).reshape([*lead, 1, size])
    if size == 1:
        return x.slice(-1, start, count, step).reshape([*lead, count, 1])
    if size <= step and start + count * step <= x.shape[-1]:
        return x.slice(-1, start, count * step).reshape([*lead, count, step]).slice(-1, 0, size)
    if size > step * count:
        rows = [_windows(x, start + row * step, 1, size, step) for row in range(count)]
    elif size <= step:  # the gap after the last window runs off the end
        rows = [
            _windows(x, start, count - 1, size, step),
            _windows(x, start + (count - 1) * step, 1, size, step),
        ]
    else:
        columns = [_windows(x, start + at, count, min(step, size - at), step) for at in range(0, size, step)]
        return apply("concat", *columns, axis=-1)
    return apply("concat", *rows, axis=-2)


@lowers(aten.unfold.default)
def unfold(out: Tensor, x: Value, dim: int, size: int, step: int) -> Value:
    if not x.ndim or not out.numel():
        return x.reshape([-1]).slice(0, 0, out.numel())
    return _windows(x.swap(dim, -1), 0, out.shape[dim % x.ndim], size, step).swap(dim % x.ndim, -2)


def _storage_run(x: Tensor, start: int, count: int) -> Tensor:
    """Those elements of x's storage, from a tensor that holds them all without gaps."""
    for holder in [x, *tensors().sharing_storage(x)]:
        skipped = start - int(holder.storage_offset())
        if 0 <= skipped <= holder.numel() - count:
            ordered = holder.permute(sorted(range(holder.ndim), key=holder.stride, reverse=True))
            if ordered.is_contiguous():
                return ordered.view(-1).narrow(0, skipped, count)
    raise Unsupported("beyond the elements of its input")


@rewrites(aten.as_strided.default, prims.as_strided)
def as_strided(x: Tensor, shape: Sequence[int], strides: Sequence[int], offset: int | None) -> Tensor:
    if len(shape) != len(strides) or min([*shape, *strides, 0]) < 0:
        raise RuntimeError(f"as_strided cannot make the shape {shape} with the strides {strides}")
    if 0 in shape:
        return x.new_empty(shape)
    moving = [axis for axis, stride in enumerate(strides) if stride and shape[axis] > 1]
    moving.sort(key=lambda axis: -strides[axis])
    span = 1 + sum((shape[axis] - 1) * strides[axis] for axis in moving)
    view = _storage_run(x, int(x.storage_offset()) if offset is None else offset, span)
    for axis in moving:
        span -= (shape[axis] - 1) * strides[axis]
        view = view.unfold(-1, span, strides[axis])
    view = view.squeeze(-1).permute([moving.index(axis) for axis in sorted(moving)])
    return view.view([extent if axis in moving else 1 for axis, extent in enumerate(shape)]).expand(shape)
