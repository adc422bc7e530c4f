"""Indexing with tensors of indices and with masks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._capture.rules import Unsupported, aten, lowers, rewrites
from .._capture.tensors import tensor_of, value_of
from .._capture.values import Value, apply, constant, full
from .factories import positions
from .scatters import Mode, scatter_rows

MASKS = (torch.bool, torch.uint8)


class _Rows:
    """Sees a tensor with its indexed axes as one, which lies where PyTorch puts them in the result."""

    def __init__(self, x: Value, indices: Sequence[Value | None]) -> None:
        given = {axis: index.to(torch.int32) for axis, index in enumerate(indices) if index is not None}
        axes, rest = list(given), [axis for axis in range(x.ndim) if axis not in given]
        self.axis = axes[0] if axes[-1] - axes[0] < len(axes) else 0
        self._order = rest[: self.axis] + axes + rest[self.axis :]
        extents = [x.shape[axis] for axis in axes]
        self.numbers = apply("flat_index", *given.values(), dims=extents) if axes[1:] else given[axes[0]]
        moved = x.permute(self._order)
        self._moved_shape = moved.shape
        self.table = moved.reshape(
            [*moved.shape[: self.axis], math.prod(extents), *moved.shape[self.axis + len(axes) :]]
        )

    def restore(self, table: Value) -> Value:
        return table.reshape(self._moved_shape).permute(np.argsort(self._order).tolist())


def _without_leading_ones(x: Value) -> Value:
    return x.reshape(x.shape[next((axis for axis, extent in enumerate(x.shape) if extent != 1), x.ndim) :])


def _check_mask(mask: Sequence[int], shape: Sequence[int], axis: int) -> None:
    if tuple(mask) != tuple(shape[axis : axis + len(mask)]):
        raise IndexError(
            f"The shape of the mask {list(mask)} does not match the shape of the indexed tensor "
            f"{list(shape)} at index {axis}"
        )


def _coordinates(mask: Tensor) -> list[Tensor] | None:
    """Of the elements that are set, if the mask follows from constants."""
    known = value_of(mask).known()
    if known is None or not mask.ndim:
        return None
    return [tensor_of(constant(line, torch.int64), torch.int64) for line in np.nonzero(known)]


def _masks_as_indices(x: Tensor, indices: Sequence[Tensor | None]) -> list[Tensor | None] | None:
    """None unless there are masks, and all are known."""
    result: list[Tensor | None] = []
    has_masks = False
    for index in indices:
        if index is None or index.dtype not in MASKS:
            result.append(index)
            continue
        _check_mask(index.shape, x.shape, len(result))
        if (coordinates := _coordinates(index)) is None:
            return None
        result += coordinates
        has_masks = True
    return result if has_masks else None


@rewrites(aten.index.Tensor)
def index_by_known_masks(x: Tensor, indices: Sequence[Tensor | None]) -> Any:
    plain = _masks_as_indices(x, indices)
    return NotImplemented if plain is None else aten.index.Tensor(x, plain)


@lowers(aten.index.Tensor, aten._unsafe_index.Tensor)
def index(_out: Tensor, x: Value, indices: Sequence[Value | None]) -> Value:
    rows = _Rows(x, indices)
    return apply("gather", rows.table, rows.numbers, axis=rows.axis)


@rewrites(aten.index_put.default)
def put_by_known_masks(x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool) -> Any:
    plain = _masks_as_indices(x, indices) if sum(index is not None for index in indices) > 1 else None
    return NotImplemented if plain is None else aten.index_put.default(x, plain, values, accumulate)


def _ranks(mask: Value) -> Value:
    """How many are set before each element of a flat mask. Those not set get 0."""
    return apply("where", mask, apply("cumsum", mask.to(torch.int32), exclusive=True), 0)


def _put_by_mask(x: Value, axis: int, mask: Value, values: Value, accumulate: bool) -> Value:
    _check_mask(mask.shape, x.shape, axis)
    tail = x.shape[axis + mask.ndim :]
    table, flat = x.reshape([*x.shape[:axis], mask.size, *tail]), mask.to(torch.bool).reshape([-1])
    along = values.ndim - len(tail) - 1
    if along >= 0 and values.shape[along] != 1:  # a value for each element that is set
        if not values.size:
            return x
        values = apply("gather", values, _ranks(flat), axis=along)
    if accumulate:
        values = table | values if x.dtype is torch.bool else table + values
    return apply("where", flat.reshape([mask.size, *[1] * len(tail)]), values.broadcast(table.shape), table)


@lowers(aten.index_put.default, aten._unsafe_index_put.default)
def index_put(
    _out: Tensor, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool
) -> Value:
    values = _without_leading_ones(values.to(x.dtype))
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if any(index.dtype in MASKS for _, index in given):
        if len(given) > 1:
            raise Unsupported("with a mask and another tensor among the indices")
        return _put_by_mask(x, *given[0], values, accumulate)
    rows = _Rows(x, indices)
    mode = Mode.ADD if accumulate else Mode.REPLACE
    return rows.restore(scatter_rows(rows.table, rows.numbers, values, rows.axis, mode))


@rewrites(aten._index_put_impl_.default)
def put_in_place(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool, _: bool
) -> Any:
    return aten.index_put_.default(x, indices, values, accumulate)


@lowers(aten.masked_scatter.default)
def masked_scatter(out: Tensor, x: Value, mask: Value, source: Value) -> Value:
    x, mask = x.broadcast(out.shape), mask.broadcast(out.shape)
    if not source.size:
        return x
    # A mask of whole rows, as of tokens, moves whole rows.
    rank = mask.ndim
    while rank and mask.repeats_along(rank - 1):
        rank -= 1
    width = max(1, math.prod(x.shape[rank:]))
    if source.size < width:
        width = 1
    flat = mask.reshape([-1, width]).slice(1, 0, 1)
    rows = source.reshape([-1]).slice(0, 0, source.size // width * width).reshape([-1, width])
    taken = apply("gather", rows, _ranks(flat.reshape([-1])))
    return apply("where", flat, taken, x.reshape([-1, width]))


@rewrites(aten.nonzero.default)
def nonzero(x: Tensor) -> Any:
    coordinates = _coordinates(x)
    return NotImplemented if coordinates is None else torch.stack(coordinates, 1)


@rewrites(aten.masked_select.default)
def masked_select(x: Tensor, mask: Tensor) -> Any:
    if mask.dtype is not torch.bool or value_of(mask).known() is None:
        return NotImplemented
    x, mask = (tensor.reshape(-1) for tensor in aten.broadcast_tensors([x, mask]))
    return aten.index.Tensor(x, [mask])


@lowers(aten.nonzero_static.default)
def nonzero_static(out: Tensor, x: Value, *, size: int, fill_value: int) -> Value:
    if not out.numel() or not x.size:
        return full(out.shape, fill_value, out.dtype)
    counts = apply("cumsum", x.to(torch.bool).to(torch.int32).reshape([-1]))
    found = apply("bucketize", positions(size), counts, right=True).reshape([-1, 1])
    strides = constant(np.array([math.prod(x.shape[axis + 1 :]) for axis in range(x.ndim)]), torch.int32)
    coordinates = apply("fmod", found / strides, constant(np.array(x.shape), torch.int32))
    return apply("where", found < x.size, coordinates, fill_value)


@rewrites(aten.repeat_interleave.Tensor)
def repeat_known_counts(repeats: Tensor, *, output_size: int | None) -> Any:
    known = value_of(repeats).known() if output_size is None else None
    return NotImplemented if known is None else torch.repeat_interleave(repeats, output_size=int(known.sum()))


@lowers(aten.repeat_interleave.Tensor)
def repeat_interleave(out: Tensor, repeats: Value) -> Value:
    return apply("bucketize", positions(out.numel()), apply("cumsum", repeats), right=True)
