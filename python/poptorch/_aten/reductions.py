"""Reductions."""

from collections.abc import Sequence

from torch import Tensor

from .._capture.rules import aten, lowers
from .._capture.values import Value, apply


@lowers(aten.sum.default, aten.sum.dim_IntList)
def total(out: Tensor, x: Value, dims: Sequence[int] | None = None, _keepdim: bool = False) -> Value:
    return apply("reduce_sum", x.to(out.dtype), axes=dims if dims and x.ndim else None)


@lowers(aten.mean.default, aten.mean.dim)
def mean(out: Tensor, x: Value, dims: Sequence[int] | None = None, _keepdim: bool = False) -> Value:
    return apply("reduce_mean", x.to(out.dtype), axes=dims if dims and x.ndim else None)
