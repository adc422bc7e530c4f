"""Reductions, and running totals."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from .._capture.rules import aten, lowers, prims
from .._capture.values import Value, apply, apply_all
from .operands import as_number

Dims: TypeAlias = Sequence[int] | int | None


def _axes(x: Value, dims: Dims) -> Sequence[int] | None:
    """None stands for all of them, as does PyTorch's empty list."""
    return ([dims] if isinstance(dims, int) else dims or None) if x.ndim else None


def _with_axis(x: Value) -> Value:
    """PyTorch lets a scalar have an axis 0."""
    return x.reshape(x.shape or [1])


def _reduced(name: str, x: Value, dims: Dims) -> Value:
    if x.dtype is torch.bool:
        name = {"reduce_sum": "reduce_max", "reduce_prod": "reduce_min"}.get(name, name)
    return apply(name, x, axes=_axes(x, dims))


def _same_as_engine(name: str, *ops: Any, primitive: Any = None) -> None:
    @lowers(*ops)
    def reduced(out: Tensor, x: Value, dims: Dims = None, _keepdim: bool = False) -> Value:
        return _reduced(name, x.to(out.dtype), dims)

    if primitive:
        lowers(primitive)(lambda out, x, dims: x if dims == [] else reduced(out, x, dims))


_same_as_engine("reduce_sum", aten.sum.default, aten.sum.dim_IntList, primitive=prims.sum)
_same_as_engine("reduce_prod", aten.prod.default, aten.prod.dim_int, primitive=prims.prod)
_same_as_engine("reduce_max", aten.max.default, aten.amax.default, primitive=prims.amax)
_same_as_engine("reduce_min", aten.min.default, aten.amin.default, primitive=prims.amin)
_same_as_engine("reduce_mean", aten.mean.default, aten.mean.dim)
_same_as_engine("reduce_log_sum_exp", aten.logsumexp.default)


def _of_truths(name: str, op: Any) -> None:
    @lowers(op.default, op.dim, op.dims)
    def reduced(_out: Tensor, x: Value, dims: Dims = None, _keepdim: bool = False) -> Value:
        return x.to(torch.bool) if dims == [] else _reduced(name, x.to(torch.bool), dims)


_of_truths("reduce_max", aten.any)
_of_truths("reduce_min", aten.all)


@lowers(aten.count_nonzero.default, aten.count_nonzero.dim_IntList)
def count_nonzero(out: Tensor, x: Value, dims: Dims) -> Value:
    return _reduced("reduce_sum", x.to(torch.bool).to(out.dtype), dims)


def _extremes(name: str) -> None:
    @lowers(getattr(aten, f"arg{name}").default)
    def position(_out: Tensor, x: Value, dim: int | None, _keepdim: bool) -> Value:
        return apply(f"arg{name}", x.reshape([-1]) if dim is None else _with_axis(x), axis=dim)

    @lowers(getattr(aten, name).dim)
    def value_and_position(_out: Tensor, x: Value, dim: int, _keepdim: bool) -> list[Value]:
        return apply_all(f"find_{name}", _with_axis(x), axis=dim)

    @lowers(getattr(aten, f"cum{name}").default)
    def running(_out: Tensor, x: Value, dim: int) -> list[Value]:
        return apply_all(f"cum{name}", _with_axis(as_number(x)), axis=dim)


_extremes("max")
_extremes("min")


def _spread(name: str, x: Value, dims: Dims, correction: float | None) -> Value:
    return apply(name, x, axes=_axes(x, dims), correction=float(1 if correction is None else correction))


def _spreads(op: str, name: str) -> None:
    @lowers(getattr(aten, op).correction)
    def alone(_out: Tensor, x: Value, dims: Dims, *, correction: float | None) -> Value:
        return _spread(name, x, dims, correction)

    @lowers(getattr(aten, f"{op}_mean").correction)
    def with_mean(_out: object, x: Value, dims: Dims, *, correction: float | None) -> list[Value]:
        return [_spread(name, x, dims, correction), apply("reduce_mean", x, axes=_axes(x, dims))]


_spreads("var", "reduce_variance")
_spreads("std", "reduce_deviation")


@lowers(prims.var)
def variance(_out: Tensor, x: Value, dims: Dims, correction: float | None) -> Value:
    return _spread("reduce_variance", x, dims, correction)


@lowers(aten.linalg_vector_norm.default, aten.norm.Scalar, aten.norm.ScalarOpt_dim)
@lowers(aten.norm.ScalarOpt_dtype, aten.norm.ScalarOpt_dim_dtype)
def norm(out: Tensor, x: Value, order: float | None, dims: Dims = None, _keepdim: bool = False) -> Value:
    return apply("reduce_norm", x.to(out.dtype), axes=_axes(x, dims), p=float(2 if order is None else order))


def _running(name: str, op: Any) -> None:
    @lowers(op.default)
    def running(out: Tensor, x: Value, dim: int) -> Value:
        return apply(name, _with_axis(x.to(out.dtype)), axis=dim)


_running("cumsum", aten.cumsum)
_running("cumprod", aten.cumprod)
_running("cum_log_sum_exp", aten.logcumsumexp)
