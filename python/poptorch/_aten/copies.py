"""Copies and casts, and copies with the elements joined, repeated or put in another order."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._capture.rules import aten, intercepts, lowers, prims, rewrites
from .._capture.values import Operand, Value, apply, as_value, full
from .factories import positions


@lowers(aten.copy_.default, prims.copy_to)
def copy_in_place(_out: Tensor, target: Value, source: Operand, *_non_blocking: bool) -> None:
    target.write(as_value(source, target.dtype))


@lowers(aten.copy.default)
def copy_of_source(out: Tensor, _target: Value, source: Operand, _non_blocking: bool) -> Value:
    return as_value(source, out.dtype)


@lowers(aten.clone.default, aten._to_copy.default)
@lowers(prims.clone, prims.convert_element_type, prims.copy_strided, prims.device_put)
def copy(_out: Tensor, x: Value, *_args: object) -> Value:
    return x


@intercepts(Tensor.__deepcopy__)
def deep_copy(x: Tensor, _memo: object) -> Tensor:
    return x.detach().clone()


@lowers(aten.resize.default, aten.resize_as.default)
def resize(out: Tensor, x: Value, _size: object) -> Value:
    kept = x.reshape([-1]).slice(0, 0, min(x.size, out.numel()))
    return apply("pad", kept, after=[out.numel() - kept.size])


@lowers(aten.cat.default, prims.cat)
def cat(out: Tensor, parts: Sequence[Value], dim: int) -> Value:
    kept = [part.to(out.dtype) for part in parts if part.size]
    return apply("concat", *kept, axis=dim) if kept else full(out.shape, 0, out.dtype)


@lowers(aten.stack.default)
def stack(out: Tensor, parts: Sequence[Value], dim: int) -> Value:
    shape = list(out.shape)
    shape[dim] = 1
    return cat(out, [part.reshape(shape) for part in parts], dim)


@lowers(aten.repeat.default)
def repeat(out: Tensor, x: Value, repeats: Sequence[int]) -> Value:
    x = x.reshape([1] * (out.ndim - x.ndim) + list(x.shape))
    tiles = [1 if extent == 1 else count for extent, count in zip(x.shape, repeats, strict=True)]
    return (apply("tile", x, repeats=tiles) if set(tiles) - {1} else x).broadcast(out.shape)


@lowers(aten.flip.default, prims.rev)
def flip(_out: Tensor, x: Value, dims: Sequence[int]) -> Value:
    for dim in dims if x.size > 1 else ():
        x = x.slice(dim, x.shape[dim] - 1, x.shape[dim], -1)
    return x


@lowers(aten.roll.default)
def roll(_out: Tensor, x: Value, shifts: Sequence[int], dims: Sequence[int]) -> Value:
    if x.size < 2:
        return x
    if not dims:
        x, dims = x.reshape([-1]), [0]
    for shift, dim in zip(shifts, dims, strict=True):
        if moved := shift % x.shape[dim]:
            rest = x.shape[dim] - moved
            x = apply("concat", x.slice(dim, rest, moved), x.slice(dim, 0, rest), axis=dim)
    return x


def _diagonal_numbers(x: Value) -> Value:
    return positions(x.shape[-1]) - positions(x.shape[-2]).reshape([-1, 1])


@lowers(aten.tril.default)
def tril(_out: Tensor, x: Value, diagonal: int) -> Value:
    return apply("where", _diagonal_numbers(x) <= diagonal, x, 0)


@lowers(aten.triu.default)
def triu(_out: Tensor, x: Value, diagonal: int) -> Value:
    return apply("where", _diagonal_numbers(x) >= diagonal, x, 0)


def _writes_through(view: Callable[..., Tensor], *ops: Any) -> None:
    @rewrites(*ops)
    def with_part_replaced(x: Tensor, source: Tensor, *where: object) -> Tensor:
        result = x.clone(memory_format=torch.preserve_format)
        part = view(result, *where)
        if part.shape != source.shape:
            raise RuntimeError(f"expected src to have the size {part.shape} of the slice, not {source.shape}")
        part.copy_(source)
        return result


_writes_through(aten.slice.Tensor, aten.slice_scatter.default)
_writes_through(aten.select.int, aten.select_scatter.default)
_writes_through(aten.diagonal.default, aten.diagonal_scatter.default)
_writes_through(aten.as_strided.default, aten.as_strided_scatter.default, prims.as_strided_scatter)
