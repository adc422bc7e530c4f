"""Reductions. They cover every axis unless `axis` names one or several."""

from collections.abc import Iterable
from itertools import pairwise
from typing import TypeAlias

from popxl._build import apply, apply_all, user_op
from popxl.dtypes import float32
from popxl.tensor import Tensor, constant

from ._operands import checked, listed, proportion
from .utils import cast_if_needed

_Axes: TypeAlias = int | Iterable[int] | None


def _reduce(op: str, t: Tensor, axis: _Axes, keepdims: bool) -> Tensor:
    return apply(op, t, axes=None if axis is None else listed(axis), keepdims=keepdims)


@user_op
def sum(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    """Adds the elements."""
    return _reduce("reduce_sum", t, axis, keepdims)


@user_op
def mean(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    """The average of the elements."""
    return _reduce("reduce_mean", t, axis, keepdims)


@user_op
def prod(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    """Multiplies the elements."""
    return _reduce("reduce_prod", t, axis, keepdims)


@user_op
def max(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    """The largest element."""
    return _reduce("reduce_max", t, axis, keepdims)


@user_op
def min(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    """The smallest element."""
    return _reduce("reduce_min", t, axis, keepdims)


@user_op
def median(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    """The middle element, or the lower of the middle two."""
    return _reduce("reduce_median", t, axis, keepdims)


@user_op
def l1(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    """The sum of the magnitudes."""
    return _reduce("reduce_l1", t, axis, keepdims)


@user_op
def l2(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    """The square root of the sum of the squares."""
    return _reduce("reduce_l2", t, axis, keepdims)


@user_op
def sumsquare(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    """The sum of the squares."""
    return _reduce("reduce_sum_square", t, axis, keepdims)


@user_op
def logsum(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    """The logarithm of the sum."""
    return _reduce("reduce_log_sum", t, axis, keepdims)


@user_op
def logsumexp(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    """The logarithm of the sum of the exponentials."""
    return _reduce("reduce_log_sum_exp", t, axis, keepdims)


@user_op
def argmax(t: Tensor, dim: int = 0, keepdim: bool = False) -> Tensor:
    """The int32 position of the first largest element along `dim`."""
    return apply("argmax", t, axis=dim, keepdims=keepdim)


@user_op
def argmin(t: Tensor, dim: int = 0, keepdim: bool = False) -> Tensor:
    """The int32 position of the first smallest element along `dim`."""
    return apply("argmin", t, axis=dim, keepdims=keepdim)


@user_op
def cumsum(t: Tensor, dim: int = 0) -> Tensor:
    """The running total along `dim`."""
    return apply("cumsum", t, axis=dim)


@user_op
def lamb_square(t: Tensor) -> Tensor:
    """The float32 sum of the squares of this replica's elements."""
    return sumsquare(cast_if_needed(checked(t), float32))


@user_op
def topk(
    t: Tensor,
    k: int,
    axis: int,
    largest: bool,
    sorted: bool,  # noqa: ARG001 - where any order will do, so will this one
    available_memory_proportion: float | None = None,
) -> tuple[Tensor, Tensor]:
    """The `k` largest or smallest elements along `axis`, best first, and their int32 positions."""
    values, positions = apply_all(
        "top_k",
        t,
        k=k,
        axis=axis,
        smallest=not largest,
        memory_proportion=proportion(available_memory_proportion),
    )
    return values, positions


@user_op
def histogram(t: Tensor, levels: list[float], absolute_of_input: bool) -> Tensor:
    """uint32 counts: below the first level, from each level to the next, and from the last on."""
    if not all(low < high for low, high in pairwise(levels)):
        raise ValueError(f"The input levels `{levels}` is not a monotonically increasing list.")
    edges = constant(list(levels), checked(t).dtype)
    return apply("histogram", apply("abs", t) if absolute_of_input else t, edges)
