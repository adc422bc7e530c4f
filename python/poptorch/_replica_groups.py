"""Parameters with a value for each group of replicas."""

from typing import Any

import torch

from ._errors import Error
from .enums import CommGroupType, VariableRetrievalMode


def _numbers(kind: CommGroupType, size: int, replicas: int) -> list[int]:
    size = {CommGroupType.All: replicas, CommGroupType.NoGrouping: 1}.get(kind, size)
    if size < 1 or replicas % size:
        raise Error(f"replicaGrouping: groups of {size} do not divide the {replicas} replicas")
    return [
        r % (replicas // size) if kind == CommGroupType.Orthogonal else r // size for r in range(replicas)
    ]


def groupable(parameter: torch.nn.Parameter, name: str, replicas: int, groups: dict[str, list[int]]) -> Any:
    """The parameter's data, with the method `replicaGrouping`, which adds to `groups`."""

    def replicaGrouping(
        comm_group_type: CommGroupType, shards: int, variable_retrieval_mode: VariableRetrievalMode
    ) -> None:
        del variable_retrieval_mode  # the parameter has room for one value a group either way
        numbers = _numbers(comm_group_type, shards, replicas)
        if not parameter.ndim:
            raise Error("Scalars cannot be passed as per-replica weight tensor values")
        if len(parameter) != max(numbers) + 1:
            raise Error(
                f"{name} has {len(parameter)} values along its first axis, for {max(numbers) + 1} groups"
            )
        groups[name] = numbers

    alias = torch.nn.Parameter(parameter.data, parameter.requires_grad)
    alias.replicaGrouping = replicaGrouping  # type: ignore[attr-defined]
    return alias
