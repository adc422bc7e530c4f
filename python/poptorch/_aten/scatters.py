"""Gathers and scatters along one axis."""

import math
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from .._capture.rules import aten, lowers
from .._capture.values import Operand, Value, apply, as_value, full


class Mode(IntEnum):
    """Of the engine's scatters."""

    REPLACE = 0
    ADD = 1
    MULTIPLY = 2
    MAX = 3
    MIN = 4


# Gives a table with updates, which may be one number, combined into fixed places.
Put: TypeAlias = Callable[[Value, Operand, Mode], Value]

_REDUCTIONS = {
    **dict.fromkeys(["sum", "add", "mean"], (Mode.ADD, 0.0)),
    **dict.fromkeys(["prod", "multiply"], (Mode.MULTIPLY, 1.0)),
    **dict.fromkeys(["amax", "max"], (Mode.MAX, -math.inf)),
    **dict.fromkeys(["amin", "min"], (Mode.MIN, math.inf)),
}


def scatter_rows(
    table: Value, rows: Value, updates: Operand, axis: int, mode: Mode, batch_dims: int = 0
) -> Value:
    """The engine's scatter, for updates that broadcast, and for arithmetic on bools."""
    dtype = torch.int32 if table.dtype is torch.bool and mode is not Mode.REPLACE else table.dtype
    shape = table.shape[:axis] + rows.shape[batch_dims:] + table.shape[axis + 1 :]
    spread = as_value(updates, table.dtype).to(dtype).broadcast(shape)
    result = apply("scatter", table.to(dtype), rows, spread, axis=axis, batch_dims=batch_dims, mode=mode)
    return result.to(table.dtype)


def _with_an_axis(x: Value) -> Value:
    return x if x.ndim else x.reshape([1])


def _corner(x: Value, shape: Sequence[int], skipped: int | None = None) -> Value:
    for axis, extent in enumerate(shape):
        x = x if axis == skipped else x.slice(axis, 0, extent)
    return x


class _Elements:
    """An index for each element. Along the axes that it was broadcast over, whole rows move as one."""

    def __init__(self, index: Value, dim: int) -> None:
        index = _with_an_axis(index)
        self._shape, self._axis = index.shape, dim % index.ndim
        others = [axis for axis in range(index.ndim) if axis != self._axis]
        shared = [axis for axis in others if index.repeats_along(axis)]
        self._order = [axis for axis in others if axis not in shared] + [self._axis] + shared
        self._inverse = np.argsort(self._order).tolist()
        self._batch_dims = len(others) - len(shared)
        rows = _corner(index, [1 if axis in shared else extent for axis, extent in enumerate(index.shape)])
        rows = rows.permute(self._order)
        self._rows = rows.reshape(rows.shape[: self._batch_dims + 1]).to(torch.int32)

    def take(self, table: Value) -> Value:
        reached = _corner(_with_an_axis(table), self._shape, self._axis).permute(self._order)
        axis = self._batch_dims
        taken = apply("gather", reached, self._rows, axis=axis, batch_dims=axis, refuse_negative=True)
        return taken.permute(self._inverse)

    def put(self, table: Value, updates: Operand, mode: Mode) -> Value:
        table = _with_an_axis(table)
        for axis, reached in enumerate(self._shape):
            if axis != self._axis and reached < table.shape[axis]:
                rest = table.slice(axis, reached, table.shape[axis] - reached)
                return apply(
                    "concat", self.put(table.slice(axis, 0, reached), updates, mode), rest, axis=axis
                )
        if isinstance(updates, Value):
            updates = _corner(_with_an_axis(updates), self._shape).permute(self._order)
        axis = self._batch_dims
        return scatter_rows(table.permute(self._order), self._rows, updates, axis, mode, axis).permute(
            self._inverse
        )


def _into_rows(x: Value, dim: int, index: Value) -> Put:
    rows, axis = index.reshape([-1]).to(torch.int32), dim % max(x.ndim, 1)
    return lambda table, updates, mode: scatter_rows(_with_an_axis(table), rows, updates, axis, mode)


def _reduced(put: Put, x: Value, updates: Operand, reduction: str, includes_self: bool) -> Value:
    mode, identity = _REDUCTIONS[reduction]
    if x.dtype is torch.bool:
        identity = identity > 0
    result = put(x if includes_self else put(x, identity, Mode.REPLACE), updates, mode)
    if reduction != "mean":
        return result
    counts = apply("maximum", put(full(x.shape, includes_self, torch.int32), 1, Mode.ADD), 1)
    if x.dtype.is_floating_point:
        return result.to(torch.float32) / counts.to(torch.float32)
    result = result.to(torch.int32)
    return (result - apply("mod", result, counts)) / counts


@lowers(aten.gather.default)
def gather(out: Tensor, x: Value, dim: int, index: Value) -> Value:
    return _Elements(index, dim).take(x) if index.size else full(out.shape, 0, out.dtype)


@lowers(aten.scatter.src, aten.scatter.value, aten.scatter.reduce, aten.scatter.value_reduce)
def scatter(_out: Tensor, x: Value, dim: int, index: Value, source: Operand, *, reduce: str = "") -> Value:
    mode = _REDUCTIONS[reduce][0] if reduce else Mode.REPLACE
    return _Elements(index, dim).put(x, source, mode) if index.size else x


@lowers(aten.scatter_add.default, aten.scatter_reduce.two)
def scatter_reduce(
    _out: Tensor,
    x: Value,
    dim: int,
    index: Value,
    source: Value,
    reduce: str = "sum",
    *,
    include_self: bool = True,
) -> Value:
    return _reduced(_Elements(index, dim).put, x, source, reduce, include_self) if index.size else x


@lowers(aten.index_select.default)
def index_select(_out: Tensor, x: Value, dim: int, index: Value) -> Value:
    return apply("gather", _with_an_axis(x), index.reshape([-1]).to(torch.int32), axis=dim)


@lowers(aten.index_copy.default, aten.index_fill.int_Scalar)
def index_copy(_out: Tensor, x: Value, dim: int, index: Value, source: Operand) -> Value:
    return _into_rows(x, dim, index)(x, source, Mode.REPLACE)


@lowers(aten.index_fill.int_Tensor)
def index_fill(out: Tensor, x: Value, dim: int, index: Value, filler: Value) -> Value:
    """With a mask, so that an index which is given twice counts once in the filler's gradient."""
    x = _with_an_axis(x)
    marks = full([x.shape[dim], *[1] * (x.ndim - 1 - dim % x.ndim)], False, torch.bool)
    return apply("where", _into_rows(marks, 0, index)(marks, True, Mode.REPLACE), filler.to(out.dtype), x)


@lowers(aten.index_add.default)
def index_add(_out: Tensor, x: Value, dim: int, index: Value, source: Value, *, alpha: float) -> Value:
    if alpha != 1:
        source = apply("and" if source.dtype is torch.bool else "mul", source, alpha)
    return _into_rows(x, dim, index)(x, source, Mode.ADD)


@lowers(aten.index_reduce.default)
def index_reduce(
    _out: Tensor, x: Value, dim: int, index: Value, source: Value, reduce: str, *, include_self: bool
) -> Value:
    return _reduced(_into_rows(x, dim, index), x, source, reduce, include_self)


@lowers(aten.take.default)
def take(_out: Tensor, x: Value, index: Value) -> Value:
    return apply("gather", x.reshape([-1]), index.to(torch.int32))


@lowers(aten.put.default)
def put(_out: Tensor, x: Value, index: Value, source: Value, accumulate: bool) -> Value:
    flat = x.reshape([-1])
    return _into_rows(flat, 0, index)(flat, source.reshape([-1]), Mode.ADD if accumulate else Mode.REPLACE)
