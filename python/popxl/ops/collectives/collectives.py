"""The operators that collectives reduce with."""

from typing import Literal, get_args

from ipusim._enums import CommGroupType
from ipusim._option_types import CommGroup

__all__ = ["CollectiveOps", "CommGroup", "CommGroupType", "to_collective_op"]

# In the order of the engine's numbers for them.
CollectiveOps = Literal["add", "mean", "mul", "min", "max", "and", "or", "square_add", "local"]


def to_collective_op(op: CollectiveOps) -> int:
    """The operator's number."""
    names = get_args(CollectiveOps)
    if op not in names:
        raise ValueError(f"Not a valid op: {op}. Must choose from: {', '.join(names)}")
    return names.index(op)
