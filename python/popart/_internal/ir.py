"""Names that programs import from the vendor's own IR, mostly for annotations. ipusim has another IR."""

import enum

from ipusim._enums import CommGroupType, ReductionType, ScatterReduction, TileSet
from ipusim._errors import Error
from ipusim._option_types import CommGroup

__all__ = [
    "CommGroup",
    "CommGroupType",
    "Graph",
    "Ir",
    "Op",
    "ReductionType",
    "ScatterReduction",
    "Tensor",
    "TensorType",
    "TileSet",
]


class TensorType(enum.Enum):
    ActGrad = 0
    Const = 1
    Stream = 2
    Unknown = 3
    Variable = 4


class _NameOnly:
    def __init__(self, *_arguments: object, **_keywords: object) -> None:
        raise Error(f"ipusim cannot make a popart._internal.ir.{type(self).__name__}: build with popxl")


class Ir(_NameOnly):
    pass


class Graph(_NameOnly):
    pass


class Op(_NameOnly):
    pass


class Tensor(_NameOnly):
    pass
