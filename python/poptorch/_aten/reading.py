"""Ops that turn a tensor into a Python value, which works only if it follows from constants."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor

from ipusim._arrays import Array

from .._capture.rules import aten, intercepts, rewrites
from .._capture.shapes import unknown_value
from .._capture.tensors import value_of


def _known(tensor: Tensor, reader: str) -> Array:
    array = value_of(tensor).known()
    if array is None:
        raise unknown_value(reader)
    return array


@rewrites(aten._local_scalar_dense.default)
def item(tensor: Tensor) -> Any:
    return _known(tensor, "item(), int(), float(), bool() or an `if`").item()


@rewrites(aten.tensor_split.tensor_indices_or_sections)
def tensor_split(x: Tensor, cuts: Tensor, dim: int) -> Any:
    return torch.tensor_split(x, _known(cuts, "tensor_split()").tolist(), dim)


@intercepts(torch.Tensor.numpy, torch.Tensor.__array__)
def numpy(tensor: Tensor, dtype: Any = None, **_options: object) -> Array:
    array = _known(tensor, "numpy()")
    return array.astype(dtype or str(tensor.dtype).removeprefix("torch."))


def _with_numbers(data: Any) -> Any:
    if isinstance(data, list | tuple):
        return [*map(_with_numbers, data)]
    return (
        _known(data, "torch.tensor() of a list (torch.stack joins tensors)").item()
        if isinstance(data, FakeTensor)
        else data
    )


def _reads_lists(function: Callable[..., Tensor], position: int) -> None:
    @intercepts(function)
    def from_list(*args: Any, **keywords: Any) -> Any:
        if len(args) <= position or not isinstance(args[position], list | tuple):
            return NotImplemented
        return function(*args[:position], _with_numbers(args[position]), *args[position + 1 :], **keywords)


_reads_lists(torch.tensor, 0)
_reads_lists(torch.as_tensor, 0)
_reads_lists(Tensor.new_tensor, 1)
