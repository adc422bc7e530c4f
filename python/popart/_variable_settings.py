"""Which replicas share a variable's value, and whose values the host reads."""

from collections.abc import Sequence

from ipusim._enums import CommGroupType, _Choice
from ipusim._errors import Error, popart_internal_exception
from ipusim._option_types import CommGroup


class VariableRetrievalMode(_Choice):
    OnePerGroup = 0
    AllReduceReplicas = 1
    AllReplicas = 2


class VariableSettings:
    """Takes a CommGroup, or a stride and a group size, or neither; then optionally a retrieval mode."""

    def __init__(self, *values: object, **named: object) -> None:
        given = [*values, *(value for name, value in named.items() if name not in ("stride", "groupSize"))]
        given += [named[name] for name in ("stride", "groupSize") if name in named]
        modes = [value for value in given if isinstance(value, VariableRetrievalMode)]
        self._mode = modes[0] if modes else VariableRetrievalMode.OnePerGroup
        self._stride = 0  # for a CommGroup
        match [value for value in given if value is not self._mode]:
            case []:
                self._type, self._size = CommGroupType.All, 0
            case [CommGroup() as domain]:
                self._type, self._size = domain.type, domain.replicaGroupSize
            case [int(stride), int(size)]:
                if min(stride, size) < 1:
                    part = "stride" if stride < 1 else "group size"
                    raise Error(f"The {part} in a `popart::VariableSettings` must be a positive integer.")
                self._type, self._size, self._stride = CommGroupType.All, size, stride if size > 1 else 1
            case _:
                raise TypeError(f"VariableSettings cannot be made from {given}")
        self.verify()

    def verify(self) -> None:
        if self._type in (CommGroupType.Consecutive, CommGroupType.Orthogonal) and self._size < 1:
            raise popart_internal_exception(
                f"VariableSettings had 1 errors! A group of type {self._type.name} needs a size"
            )

    def isUsingCommGroup(self) -> bool:
        return not self._stride

    def getSharedVariableDomain(self) -> CommGroup:
        if self._stride:
            raise Error("these VariableSettings have a stride and a group size, not a CommGroup")
        return CommGroup(self._type, self._size)

    def getCommGroupType(self) -> CommGroupType:
        return self._type

    def getGroupSize(self) -> int:
        return self._size

    def getRetrievalMode(self) -> VariableRetrievalMode:
        return self._mode

    def getRealGroupSize(self, replicaCount: int) -> int:
        if self._type == CommGroupType.Ungrouped:
            return 1
        return replicaCount if self._type == CommGroupType.All and not self._stride else self._size

    def getGroupCount(self, replicaCount: int) -> int:
        return replicaCount // self.getRealGroupSize(replicaCount)

    def getStride(self, replicaCount: int | None = None) -> int:
        if self._stride or replicaCount is None:
            return self._stride
        return self.getGroupCount(replicaCount) if self._type == CommGroupType.Orthogonal else 1

    def getGroupRepresentative(self, group: int) -> int:
        if self._stride:
            return group // self._stride * self._stride * self._size + group % self._stride
        step = {CommGroupType.All: 0, CommGroupType.Consecutive: self._size}.get(self._type, 1)
        return group * step

    def groups(self, replicaCount: int) -> list[list[int]]:
        stride, size = self.getStride(replicaCount), self.getRealGroupSize(replicaCount)
        firsts = map(self.getGroupRepresentative, range(self.getGroupCount(replicaCount)))
        return [list(range(first, first + stride * size, stride)) for first in firsts]

    def numReplicasReturningVariable(self, replicaCount: int) -> int:
        is_all = self._mode == VariableRetrievalMode.AllReplicas
        return replicaCount if is_all else self.getGroupCount(replicaCount)

    def shapeOnHost(self, shape: Sequence[int], replicaCount: int) -> list[int]:
        count = self.getGroupCount(replicaCount)
        return list(shape) if count == 1 else [count, *shape]

    def shapeOnReplica(self, shape: Sequence[int], replicaCount: int, name: str) -> list[int]:
        count = self.getGroupCount(replicaCount)
        if count == 1:
            return list(shape)
        if list(shape[:1]) != [count]:
            raise popart_internal_exception(
                f"Return mismatch with possibly appended outer dimension ({shape[0] if shape else 'none'}) "
                f'of Tensor: "{name}". should match numGroups: {count}'
            )
        return list(shape[1:])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, VariableSettings) and vars(self) == vars(other)
