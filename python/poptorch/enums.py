"""PopTorch's enumerations, with the vendor's values."""

import enum


class AutoStage(enum.IntEnum):
    """How blocks get their stages when a strategy lists none: by their IPU, or a new one for each block."""

    SameAsIpu = 0
    AutoIncrement = 1


class CommGroupType(enum.IntEnum):
    """Of 4 replicas in pairs, Consecutive gives {0, 1} and {2, 3}, and Orthogonal {0, 2} and {1, 3}."""

    All = 0
    Consecutive = 1
    Orthogonal = 2
    NoGrouping = 3


class ConnectionType(enum.IntEnum):
    """When an executor takes its IPUs: as it compiles, at its first run, or not at all."""

    Always = 0
    OnDemand = 1
    Never = 2


class DataLoaderMode(enum.IntEnum):
    Sync = 0
    Async = 1
    AsyncRebatched = 2


class HalfFloatCastingBehavior(enum.IntEnum):
    """Deprecated, and without effect."""

    FloatDowncastToHalf = 0
    HalfUpcastToFloat = 1
    Default = 2


class Liveness(enum.IntEnum):
    """When phased execution moves activations off the chip."""

    AlwaysLive = 0
    OffChipAfterFwd = 1
    OffChipAfterFwdNoOverlap = 2
    OffChipAfterEachPhase = 3


class MatMulSerializationMode(enum.Enum):
    InputChannels = "input_channels"
    ReducingDim = "reducing_dim"
    OutputChannels = "output_channels"
    Disabled = "none"


class MeanReductionStrategy(enum.IntEnum):
    """Whether gradients are averaged as they arrive, which cannot overflow, or divided at the end."""

    Running = 0
    Post = 1
    PostAndLoss = 2


class MultiConvPlanType(enum.IntEnum):
    Parallel = 0
    Serial = 1


class OutputMode(enum.IntEnum):
    """Which micro-batches' outputs a call returns. Default is Final in training, and otherwise All."""

    Final = 0
    EveryN = 1
    All = 2
    Sum = 3
    Default = 4


class OverlapMode(enum.Enum):
    NoOverlap = "no_overlap"
    OverlapAccumulationLoop = "overlap_accumulation_loop"
    OverlapDeviceIterationLoop = "overlap_device_iteration_loop"


class ReductionType(enum.IntEnum):
    Sum = 0
    Mean = 1
    NoReduction = 2


class SharingStrategy(enum.IntEnum):
    """How an asynchronous loader starts its process and passes data to it."""

    SharedMemory = 0
    FileSystem = 1
    Fork = 2
    ForkServer = 3


class SyncPattern(enum.IntEnum):
    Full = 0
    SinglePipeline = 1
    ReplicaAndLadder = 2


class VariableRetrievalMode(enum.IntEnum):
    OnePerGroup = 0
    AllReplicas = 2
