"""Partitions of the replicas, for variables and collectives."""

from __future__ import annotations

import itertools
import operator
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .ir import Ir


def _strided(replicas: int, stride: int, group_size: int) -> list[int]:
    return [replica // (stride * group_size) * stride + replica % stride for replica in range(replicas)]


def _members(assignment: Sequence[int]) -> list[list[int]]:
    return [[r for r, g in enumerate(assignment) if g == group] for group in range(max(assignment) + 1)]


class ReplicaGrouping:
    """Groups of equal size. Make one with `Ir.replica_grouping` or `Ir.replica_grouping_from_assignments`.

    `const_rg` splits these groups until their least stride is the only one. If that makes it another
    grouping, `to_device_map` gives our group for each of its own, and `to_host_map` the reverse.
    """

    _ir: Ir
    _assignment: list[int]
    _stride: int | None
    const_rg: ReplicaGrouping
    to_device_map: list[int] | None = None
    to_host_map: list[int] | None = None

    def __init__(self) -> None:
        raise RuntimeError(
            "popxl.ReplicaGrouping cannot be constructed directly (use `ir.replica_grouping`)."
        )

    @classmethod
    def _new(cls, ir: Ir, assignment: list[int], stride: int | None) -> ReplicaGrouping:
        new = object.__new__(cls)
        new._ir, new._assignment, new._stride, new.const_rg = ir, assignment, stride, new
        return new

    @classmethod
    def _from_params(cls, ir: Ir, stride: int = 1, group_size: int | None = None) -> ReplicaGrouping:
        replicas, stride = ir.replication_factor, operator.index(stride)
        if stride < 1 or replicas % stride:
            raise ValueError(
                f"Stride must be a factor of the number of replicas. Stride: {stride}. Replicas: {replicas}"
            )
        size = replicas // stride if group_size is None else operator.index(group_size)
        if size < 1 or replicas % (stride * size):
            raise ValueError(
                "Group size times stride must be a factor of the number of replicas. "
                f"Group size: {size}. Stride: {stride}. Replicas: {replicas}"
            )
        return cls._new(ir, _strided(replicas, stride, size), stride if size > 1 else 1)

    @classmethod
    def _from_assignment(cls, ir: Ir, assignment: Sequence[int]) -> ReplicaGrouping:
        groups = list(map(operator.index, assignment))
        _check_assignment(groups, ir.replication_factor)
        finer = cls._largest_strided_within(ir, groups)
        if finer.assignment == groups:
            return finer
        new = cls._new(ir, groups, None)
        new.const_rg = finer
        new.to_device_map = [groups[members[0]] for members in _members(finer.assignment)]
        new.to_host_map = [finer.assignment[members[0]] for members in _members(groups)]
        return new

    @classmethod
    def _largest_strided_within(cls, ir: Ir, groups: list[int]) -> ReplicaGrouping:
        replicas = len(groups)
        gaps = (b - a for members in _members(groups) for a, b in itertools.pairwise(members))
        stride = min(gaps, default=1)
        for size in range(groups.count(0), 1, -1):
            pairs = set(zip(_strided(replicas, stride, size), groups, strict=True))
            if replicas % (stride * size) == 0 and len(pairs) == replicas // size:
                return cls._from_params(ir, stride, size)
        return cls._from_params(ir, 1, 1)

    @property
    def assignment(self) -> list[int]:
        """The group of each replica."""
        return list(self._assignment)

    @property
    def is_const(self) -> bool:
        """Whether a stride describes it."""
        return self._stride is not None

    @property
    def stride(self) -> int:
        """The distance between neighbouring members of a group."""
        if self._stride is None:
            raise NotImplementedError("This ReplicaGrouping has a non-constant stride: collectives need one.")
        return self._stride

    @property
    def group_size(self) -> int:
        return self._assignment.count(0)

    @property
    def num_groups(self) -> int:
        return len(self._assignment) // self.group_size

    @property
    def _positions(self) -> list[int]:
        """Each replica's index within its group."""
        return [self._assignment[:replica].count(group) for replica, group in enumerate(self._assignment)]

    def transpose(self) -> ReplicaGrouping:
        """The grouping whose nth group has the nth member of each of these."""
        return self._from_assignment(self._ir, self._positions)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ReplicaGrouping):
            raise TypeError(
                f"Value must be of type popxl.ReplicaGrouping. Type: {type(other)}. Value: {other}."
            )
        return self._ir is other._ir and self._assignment == other._assignment

    def __hash__(self) -> int:
        return hash((self._ir, *self._assignment))

    def __deepcopy__(self, memo: object) -> ReplicaGrouping:
        return self

    def __repr__(self) -> str:
        if not self.is_const:
            return f"ReplicaGrouping(assignment={self._assignment})"
        return (
            f"ReplicaGrouping(num_replicas={len(self._assignment)}, stride={self.stride}, "
            f"group_size={self.group_size}, num_groups={self.num_groups})"
        )


def _check_assignment(groups: list[int], replicas: int) -> None:
    sizes = Counter(groups)
    if len(set(sizes.values())) > 1:
        raise ValueError(f"All groups should have the same size, but their sizes are {dict(sizes)}.")
    if sorted(sizes) != list(range(len(sizes))):
        raise ValueError(f"The group numbers are not numbered consecutively from 0: {sorted(sizes)}.")
    if list(sizes) != sorted(sizes):
        raise ValueError(f"When ordered by first appearance, the group numbers must rise: {list(sizes)}.")
    if len(groups) != replicas:
        raise ValueError(
            f"The length of `assignment` ({len(groups)}) does not equal the number of replicas ({replicas})."
        )
