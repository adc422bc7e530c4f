"""Joins and cuts batches of any structure along their first dimension."""

import enum
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch

from .._errors import Error
from .._structure import _with_parts, parts_of

_PLAIN = (type(None), int, float, enum.Enum, np.generic, torch.dtype, torch.device)


def _is_column(value: Any) -> bool:
    """Whether `value` has one entry for each row. Collated strings are a plain sequence."""
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(entry, str | bytes) for entry in value)
    return isinstance(value, torch.Tensor | np.ndarray)


def _map_columns(function: Callable[[Sequence[Any]], Any], batches: Sequence[Any]) -> Any:
    """A batch like the first, but with `function` of each set of matching columns."""
    first = batches[0]
    if _is_column(first):
        return function(batches)
    if isinstance(first, _PLAIN):
        return first
    parts = [parts_of(batch) for batch in batches]
    if any(set(part) != set(parts[0]) for part in parts):
        raise Error(f"Cannot combine batches with different parts: {[list(part) for part in parts]}")
    if parts[0]:
        return _with_parts(first, {key: _map_columns(function, [p[key] for p in parts]) for key in parts[0]})
    if isinstance(first, Sized) or hasattr(first, "__dict__"):
        return first
    raise Error(
        f"Cannot combine batches that hold a {type(first).__name__}. "
        "Tell PopTorch where its tensors are with poptorch.registerCustomArgParser"
    )


def _concatenate(columns: Sequence[Any]) -> Any:
    first = columns[0]
    if isinstance(first, list | tuple):
        return type(first)(itertools.chain(*columns))
    if len({column.shape[1:] for column in columns}) > 1:
        shapes = ", ".join(dict.fromkeys(str(list(column.shape)) for column in columns))
        raise Error(f"Cannot combine batches of shapes {shapes}: only the first dimension may differ")
    if isinstance(first, np.ndarray):
        return np.concatenate([np.atleast_1d(column) for column in columns])
    return torch.cat([column if column.ndim else column[None] for column in columns])


def _join(batches: Sequence[Any]) -> Any:
    return batches[0] if len(batches) == 1 else _map_columns(_concatenate, batches)


def _cut(batch: Any, rows: slice) -> Any:
    return _map_columns(lambda columns: columns[0][rows], [batch])


def _count_rows(batch: Any) -> int:
    counts: set[int] = set()

    def note(columns: Sequence[Any]) -> Any:
        if getattr(columns[0], "ndim", 1) == 0:
            raise Error("Cannot rebatch a scalar: each tensor needs a batch dimension")
        counts.add(len(columns[0]))
        return columns[0]

    _map_columns(note, [batch])
    if len(counts) != 1:
        raise Error(f"To be rebatched, a batch's tensors need one batch size, but they have {sorted(counts)}")
    return counts.pop()


def count_groups(total: int, size: int, drop_last: bool) -> int:
    return total // size if drop_last else -(-total // size)


@dataclass
class Combined:
    """Each `count` batches of `source` as one."""

    source: Iterable[Any]
    count: int
    drop_last: bool

    def __len__(self) -> int:
        return count_groups(len(cast(Sized, self.source)), self.count, self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        pending = []
        for batch in self.source:
            pending.append(batch)
            if len(pending) == self.count:
                yield _join(pending)
                pending = []
        if pending and not self.drop_last:
            yield _join(pending)


@dataclass
class Rebatched:
    """The rows of `source`'s batches, `size` at a time."""

    source: Iterable[Any]
    size: int
    drop_last: bool

    def __iter__(self) -> Iterator[Any]:
        pending, rows = [], 0
        for batch in self.source:
            pending.append(batch)
            rows += _count_rows(batch)
            while rows >= self.size:
                joined = _join(pending)
                yield _cut(joined, slice(self.size))
                rows -= self.size
                pending = [_cut(joined, slice(self.size, None))] if rows else []
        if rows and not self.drop_last:
            yield _join(pending)
