"""Reductions, and running totals."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from .._capture.rules import aten, lowers, prims
from .._capture.values import Value, apply, apply_all, full
from .operands import as_number

Dims: TypeAlias = Sequence[int] | int | None


def _axes(x: Value, dims: Dims) -> Sequence[int] | None:
    """None stands for all of them, as does PyTorch's empty list."""
    return ([dims] if isinstance(dims, int) else dims or None) if x.ndim else None


def _with_axis(x: Value) -> Value:
    """PyTorch lets a scalar have an axis 0."""
    return x.reshape(x.shape or [1])


def _same_as_engine(name: str, *ops: Any, takes_empty_list: bool = False) -> None:
    @lowers(*ops)
    def reduced(out: Tensor, x: Value, dims: Dims = None, *_args: object) -> Value:
        x = x.to(torch.bool) if name in ("any", "all") else as_number(x.to(out.dtype))
        if takes_empty_list and dims == []:
            return x
        return apply({"any": "reduce_max", "all": "reduce_min"}.get(name, name), x, axes=_axes(x, dims))


_same_as_engine("reduce_mean", aten.mean.default, aten.mean.dim)
_same_as_engine("reduce_prod", aten.prod.default, aten.prod.dim_int)
_same_as_engine("reduce_max", aten.max.default, aten.amax.default)
_same_as_engine("reduce_min", aten.min.default, aten.amin.default)
_same_as_engine("reduce_log_sum_exp", aten.logsumexp.default)
_same_as_engine("any", aten.any.default, aten.any.dim, aten.any.dims, takes_empty_list=True)
_same_as_engine("all", aten.all.default, aten.all.dim, aten.all.dims, takes_empty_list=True)
_same_as_engine("reduce_sum", prims.sum, takes_empty_list=True)
_same_as_engine("reduce_prod", prims.prod, takes_empty_list=True)
_same_as_engine("reduce_max", prims.amax, takes_empty_list=True)
_same_as_engine("reduce_min", prims.amin, takes_empty_list=True)


@lowers(aten.sum.default, aten.sum.dim_IntList)
def total(out: Tensor, x: Value, dims: Dims = None, _keepdim: bool = False) -> Value:
    return apply("reduce_max" if out.dtype is torch.bool else "reduce_sum", x.to(out.dtype), axes=_axes(x, dims))


@lowers(aten.count_nonzero.default, aten.count_nonzero.dim_IntList)
def count_nonzero(out: Tensor, x: Value, dims: Dims) -> Value:
    return total(out, x.to(torch.bool), dims)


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


@lowers(aten.median.dim)
def median_along(_out: Tensor, x: Value, dim: int, _keepdim: bool) -> list[Value]:
    return apply_all("reduce_median", _with_axis(x), axes=[dim])


@lowers(aten.median.default)
def median(out: Tensor, x: Value) -> Value:
    return apply("reduce_median", _with_axis(x)) if x.size else full([], torch.nan, out.dtype)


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
