"""The vendor's enumerations, with the vendor's numbers."""

import enum


class _Choice(enum.Enum):
    def __int__(self) -> int:
        return int(self.value)


class AccumulateOuterFragmentSchedule(_Choice):
    Scheduler = 0
    Serial = 1
    OverlapCycleOptimized = 2
    OverlapMemoryOptimized = 3


class BatchSerializationBatchSchedule(_Choice):
    Scheduler = 0
    Isomorphic = 1
    OverlapOnIo = 2
    OverlapOnCompute = 3


class BatchSerializationMethod(_Choice):
    UnrollDynamic = 0
    UnrollStatic = 1
    Loop = 2


class BatchSerializationTransformContext(_Choice):
    Forward = 0
    Backward = 1
    Fwd = 0
    Bwd = 1


class CommGroupType(_Choice):
    All = 0
    Consecutive = 1
    Orthogonal = 2
    Ungrouped = 3


class DataType(_Choice):
    UINT8 = 0
    INT8 = 1
    FLOAT8_143 = 2
    FLOAT8_152 = 3
    UINT16 = 4
    INT16 = 5
    INT32 = 6
    INT64 = 7
    UINT32 = 8
    UINT64 = 9
    BOOL = 10
    FLOAT = 11
    FLOAT16 = 12
    BFLOAT16 = 13
    DOUBLE = 14
    COMPLEX64 = 15
    COMPLEX128 = 16
    STRING = 17
    UNDEFINED = 18


class DeviceConnectionType(_Choice):
    Always = 0
    OnDemand = 1
    Never = 2


class DeviceSelectionCriterion(_Choice):
    First = 0
    Random = 1


class DeviceType(_Choice):
    IpuModel = 0
    Cpu = 1
    Ipu = 2
    OfflineIpu = 3
    Sim = 4


class ExecutionPhaseIOSchedule(_Choice):
    Preload = 0
    OnDemand = 1


class ExecutionPhaseSchedule(_Choice):
    Interleaving = 0
    Batch = 1
    BatchClusteredIO = 2


class GradientTensorTrackingMethod(_Choice):
    AllNonViewChangingGradientTensors = 0
    ConvAndMatmulGradients = 1
    GradientsOfUserSpecifiedTensors = 2


class Instrumentation(_Choice):
    Outer = 0
    Inner = 1


class MeanReductionStrategy(_Choice):
    Running = 0
    Post = 1


class MergeVarUpdateType(_Choice):
    Off = 0
    All = 1
    AutoLoose = 2
    AutoTight = 3


class RecomputationType(_Choice):
    NoRecompute = 0
    Standard = 1
    NormOnly = 2
    Pipeline = 3
    RecomputeAll = 4


class ReductionType(_Choice):
    Sum = 0
    Mean = 1
    NoReduction = 2


class ReplicatedTensorSharding(_Choice):
    Off = 0
    On = 1


class ScatterReduction(_Choice):
    Sum = 0
    Max = 1
    Min = 2
    Mul = 3
    NoReduction = 4


class SubgraphCopyingStrategy(_Choice):
    OnEnterAndExit = 0
    JustInTime = 1


class SyncPattern(_Choice):
    Full = 0
    SinglePipeline = 1
    ReplicaAndLadder = 2


class SyntheticDataMode(_Choice):
    Off = 0
    Zeros = 1
    RandomNormal = 2
    RandomUniform = 3


class TensorStorage(_Choice):
    OnChip = 0
    OffChip = 1


class TileSet(_Choice):
    Compute = 0
    IO = 1


class VirtualGraphMode(_Choice):
    Off = 0
    Manual = 1
    Auto = 2
    ExecutionPhases = 3
