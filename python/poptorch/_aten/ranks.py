"""Reductions that choose an element by its place in order."""

import torch
from torch import Tensor

from .._capture.rules import aten, lowers, rewrites
from .._capture.values import Value, apply, apply_all, full


@lowers(aten.median.dim)
def median_along(_out: object, x: Value, dim: int, _keepdim: bool = False) -> list[Value]:
    x = x.reshape(x.shape or [1])
    middle, position = apply_all("reduce_median", x, axes=[dim])
    if not x.dtype.is_floating_point:
        return [middle, position]
    largest, first = apply_all("find_max", x, axis=dim)
    has_nan = apply("is_nan", largest)
    return [apply("where", has_nan, largest, middle), apply("where", has_nan, first, position)]


@lowers(aten.median.default)
def median(out: Tensor, x: Value) -> Value:
    """Elements that tie for it share the gradient."""
    if not x.size:
        return full([], torch.nan, out.dtype)
    middle = median_along(None, x.reshape([-1]), 0)[0]
    if not x.dtype.is_floating_point:
        return middle
    return apply("reduce_max", apply("where", x > middle, -torch.inf, x))


def _chosen(
    x: Tensor, dim: int, keepdim: bool, ordered: tuple[Tensor, Tensor], rank: Tensor
) -> tuple[Tensor, ...]:
    results = (part.gather(dim, rank) for part in ordered)
    return tuple(result if keepdim and x.ndim else result.squeeze(dim) for result in results)


def _ordered(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    return torch.sort(x.reshape(x.shape or [1]), dim=dim, stable=True)


@rewrites(aten.kthvalue.default)
def kthvalue(x: Tensor, k: int, dim: int, keepdim: bool) -> tuple[Tensor, ...]:
    rows = x.reshape(x.shape or [1])
    if not 1 <= k <= rows.size(dim):
        raise RuntimeError(f"kthvalue(): selected number k out of range for dimension {dim}")
    results = (part.narrow(dim, k - 1, 1) for part in rows.topk(k, dim, largest=False))
    return tuple(result if keepdim and x.ndim else result.squeeze(dim) for result in results)


@rewrites(aten.nanmedian.dim)
def nanmedian_along(x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, ...]:
    values, positions = _ordered(x, dim)
    count = (~values.isnan()).sum(dim, keepdim=True)
    return _chosen(x, dim, keepdim, (values, positions), (count - 1).clamp(min=0) // 2)


@rewrites(aten.nanmedian.default)
def nanmedian(x: Tensor) -> Tensor:
    return nanmedian_along(x.flatten(), 0, False)[0]


@rewrites(aten.mode.default)
def mode(x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, ...]:
    """The end of the first of the longest runs."""
    values, positions = _ordered(x, dim)
    places = torch.ones_like(positions).cumsum(dim)
    starts = torch.where(values != values.roll(1, dim), places, 1).cummax(dim).values
    return _chosen(x, dim, keepdim, (values, positions), (places - starts).argmax(dim, keepdim=True))
