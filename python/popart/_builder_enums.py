"""The enumerations that only Builder takes, with the vendor's numbers."""

from ipusim._enums import _Choice


class CollectiveOperator(_Choice):
    Add = 0
    Mean = 1
    Mul = 2
    Min = 3
    Max = 4
    LogicalAnd = 5
    LogicalOr = 6
    SquareAdd = 7
    Local = 8


class InitType(_Choice):
    NoInit = 0
    Zero = 1


class RecomputeType(_Choice):
    Undefined = 0
    Checkpoint = 1
    Recompute = 2
    Recomputed = 3


class TensorRemapType(_Choice):
    FwdBwdReverse = 0
    FwdBwd = 1
    Fwd = 2
