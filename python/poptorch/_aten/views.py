"""Ops whose results share the storage of their input."""

from collections.abc import Sequence

from torch import Tensor

from .._capture.rules import aten, lowers
from .._capture.values import Value, apply


@lowers(aten.view.default, aten._unsafe_view.default, aten._reshape_alias.default, aten.reshape.default)
@lowers(aten.squeeze, aten.unsqueeze.default, aten.alias.default)
def reshape(out: Tensor, x: Value, *_args: object) -> Value:
    return x.reshape(out.shape)


@lowers(aten.detach.default)
def detach(_out: Tensor, x: Value) -> Value:
    return apply("detach", x)


@lowers(aten.expand.default)
def expand(out: Tensor, x: Value, _size: object) -> Value:
    return x.broadcast(out.shape)


@lowers(aten.permute.default)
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
