"""Where a variable's data lives on the host, and which part of it each replica has."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ipusim._arrays import Array

from .replica_grouping import ReplicaGrouping
from .utils import downcast_np_dtypes

if TYPE_CHECKING:
    from .ir import Ir


@dataclass(eq=False)
class Storage:
    """A session gives `name`, `entry`, `attached` and `pieces` to ipu_session_attach.

    It calls `before_upload` and `after_download` around transfers, and `read` and `write` for the user.
    """

    ir: Ir
    array: Array  # the whole variable for each group: the user's own np.memmap, if they gave one
    shape: tuple[int, ...]  # of the whole variable
    given_grouping: ReplicaGrouping | None
    retrieval_mode: str
    name: str = ""  # of the engine's variable or remote buffer
    entry: int = -1
    shard_count: int = 1

    @property
    def grouping(self) -> ReplicaGrouping:
        return self.given_grouping or self.ir.replica_grouping()

    @property
    def reads_every_replica(self) -> bool:
        return self.retrieval_mode == "all_replicas" and self.grouping.group_size > 1

    @property
    def pieces(self) -> list[int]:
        if self.reads_every_replica:
            return list(range(len(self.grouping.assignment)))
        return self._pieces_of_array

    @functools.cached_property
    def attached(self) -> Array:
        """`array` itself, unless shards need padding, elements narrowing, or each replica its own piece."""
        device_dtype = downcast_np_dtypes.get(self.array.dtype, self.array.dtype)
        is_exact = self._elems % self.shard_count == 0 and device_dtype == self.array.dtype
        if is_exact and not self.reads_every_replica:
            return self.array
        return self._staged().astype(device_dtype, copy=False)

    def before_upload(self) -> None:
        # Staged data for every replica holds more than `array` does, so only `write` replaces it.
        if self.attached is not self.array and not self.reads_every_replica:
            self.attached[...] = self._staged()

    def after_download(self) -> None:
        if self.attached is not self.array:
            firsts = [self.grouping.assignment.index(group) for group in range(self.grouping.num_groups)]
            self.array[...] = self._wholes(firsts).reshape(self.array.shape)
        if isinstance(self.array, np.memmap):
            self.array.flush()

    def read(self) -> Array:
        if not self.reads_every_replica:
            return self.array
        return self._wholes(list(range(len(self.pieces)))).astype(self.array.dtype, copy=False)

    def write(self, data: Array) -> None:
        self.array[...] = data
        if self.attached is not self.array:
            self.attached[...] = self._staged()

    @property
    def _elems(self) -> int:
        return math.prod(self.shape)

    @property
    def _pieces_of_array(self) -> list[int]:
        places = zip(self.grouping.assignment, self.grouping._positions, strict=True)
        return [group * self.shard_count + position % self.shard_count for group, position in places]

    def _staged(self) -> Array:
        """One row for each piece."""
        groups, shard_elems = self.grouping.num_groups, -(-self._elems // self.shard_count)
        padded = np.zeros((groups, self.shard_count * shard_elems), self.array.dtype)
        padded[:, : self._elems] = self.array.reshape(groups, self._elems)
        rows = padded.reshape(groups * self.shard_count, shard_elems)
        return rows[self._pieces_of_array] if self.reads_every_replica else rows

    def _wholes(self, replicas: list[int]) -> Array:
        """For each of `replicas`, the variable joined from its shard and those of its partners."""
        pieces = self.pieces
        places = zip(self.grouping.assignment, self.grouping._positions, strict=True)
        teams = [(group, position // self.shard_count) for group, position in places]
        rows = [[p for p, team in zip(pieces, teams, strict=True) if team == teams[r]] for r in replicas]
        joined = self.attached[rows].reshape(len(replicas), self.shard_count * self.attached.shape[1])
        return joined[:, : self._elems].reshape(len(replicas), *self.shape)
