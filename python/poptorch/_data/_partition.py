"""Each process's share of a data set, in a distributed run."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import Dataset, Sampler, Subset


def share_of(size: int, process: int, processes: int, multiple: int | None) -> range:
    """Equal shares that are a `multiple`, or without one, shares that leave nothing out."""
    if multiple:
        length = size // (processes * multiple) * multiple
        return range(process * length, (process + 1) * length)
    length, extra = divmod(size, processes)
    start = process * length + min(process, extra)
    return range(start, start + length + (process < extra))


class _WholeIndex(int):
    """An index into the whole data set. Sending it tells persistent workers of each epoch's order."""


class Share(Subset[Any]):
    def __init__(self, dataset: Dataset[Any], positions: range) -> None:
        super().__init__(dataset, positions)

    def _resolve(self, index: int) -> int:
        return int(index) if isinstance(index, _WholeIndex) else self.indices[index]

    def __getitem__(self, index: int) -> Any:
        return self.dataset[self._resolve(index)]

    def __getitems__(self, indices: list[int]) -> Any:
        resolved = [self._resolve(index) for index in indices]
        fetch = getattr(self.dataset, "__getitems__", None)
        return fetch(resolved) if fetch else [self.dataset[index] for index in resolved]


class ShuffledShare(Sampler[int]):
    """Draws `positions` from an order of the whole data set that every process computes alike.

    The processes together use `used` elements an epoch. Those left out are sure to be in the next.
    """

    def __init__(self, size: int, used: int, positions: range, seed: int) -> None:
        self._size = size
        self._used = used
        self._positions = positions
        self._generator = torch.Generator().manual_seed(seed)
        self._left_out = torch.empty(0, dtype=torch.long)

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[int]:
        order = torch.randperm(self._size, generator=self._generator)
        self._left_out = order[~torch.isin(order, self._left_out)][: self._size - self._used]
        order = order[~torch.isin(order, self._left_out)]
        yield from map(_WholeIndex, order[self._positions.start : self._positions.stop].tolist())
