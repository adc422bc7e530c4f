"""Subscripts that are scalar tensors, which PyTorch would read on the host."""

from typing import Any

import torch
from torch import Tensor

from .._capture.builder import active
from .._capture.rules import aten, intercepts, rewrites
from .._capture.tensors import value_of
from .indexing import MASKS
from .scatters import Mode, scatter_rows


def _is_unknown_integer(item: object) -> bool:
    if not isinstance(item, Tensor) or item.ndim or item.is_floating_point() or item.dtype in MASKS:
        return False
    return value_of(item).known() is None


def _axes_used(item: object) -> int:
    if item is None or item is Ellipsis or isinstance(item, bool):
        return 0
    return item.ndim if isinstance(item, Tensor) and item.dtype in MASKS else 1


def _rows(x: Tensor, axis: int, numbers: Tensor) -> Tensor:
    """A copy of those rows. As PyTorch would give a view, what is written to it goes back into x."""
    rows = x.index_select(axis, numbers)
    table, part, places = value_of(x), value_of(rows), value_of(numbers.clone().view(-1))

    def write_back() -> None:
        with active().making_views(False):
            table.write(scatter_rows(table, places, part, axis, Mode.REPLACE))

    part.storage.after_write = write_back
    return rows


@rewrites(aten.narrow.Tensor)
def narrow(x: Tensor, dim: int, start: Tensor, length: int) -> Any:
    if not _is_unknown_integer(start):
        return NotImplemented
    return _rows(x, range(x.ndim)[dim], start.long() + torch.arange(length))


def _without_scalars(x: Tensor, subscript: Any) -> tuple[Tensor, tuple[Any, ...]] | None:
    items = subscript if isinstance(subscript, tuple) else (subscript,)
    at = next((at for at, item in enumerate(items) if _is_unknown_integer(item)), None)
    if at is None:
        return None
    if sum(map(_axes_used, items)) > x.ndim:
        raise IndexError(f"too many indices for tensor of dimension {x.ndim}")
    follows_ellipsis = any(item is Ellipsis for item in items[:at])
    axis = x.ndim - sum(map(_axes_used, items[at:])) if follows_ellipsis else sum(map(_axes_used, items[:at]))
    with active().op("select"):
        rest = _rows(x, axis, items[at].long()).squeeze(axis), items[:at] + items[at + 1 :]
    return _without_scalars(*rest) or rest


@intercepts(Tensor.__getitem__)
def get_item(x: Tensor, subscript: Any) -> Any:
    rest = _without_scalars(x, subscript)
    return NotImplemented if rest is None else rest[0][rest[1]]


@intercepts(Tensor.__setitem__)
def set_item(x: Tensor, subscript: Any, value: Any) -> Any:
    rest = _without_scalars(x, subscript)
    return NotImplemented if rest is None else rest[0].__setitem__(rest[1], value)
