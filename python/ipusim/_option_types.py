"""The groups of settings inside the vendor's SessionOptions."""

from dataclasses import dataclass, field

from ._enums import (
    AccumulateOuterFragmentSchedule,
    BatchSerializationBatchSchedule,
    BatchSerializationMethod,
    BatchSerializationTransformContext,
    CommGroupType,
    ExecutionPhaseIOSchedule,
    ExecutionPhaseSchedule,
    GradientTensorTrackingMethod,
    ReplicatedTensorSharding,
    TensorStorage,
    TileSet,
)
from ._settings import Settings


@dataclass
class CommGroup(Settings):
    type: CommGroupType = CommGroupType.All
    replicaGroupSize: int = 0


@dataclass(init=False)
class TensorLocation(Settings):
    storage: TensorStorage = TensorStorage.OnChip
    loadTileSet: TileSet = TileSet.Compute
    storageTileSet: TileSet = TileSet.Compute
    replicatedTensorSharding: ReplicatedTensorSharding = ReplicatedTensorSharding.Off
    shardingDomain: CommGroup = field(default_factory=CommGroup)

    def __init__(self, *values: object, **named: object) -> None:
        """Takes the fields in order, with or without the two tile sets."""
        names = list(self.__dataclass_fields__)
        if not any(isinstance(value, TileSet) for value in values):
            names = [name for name in names if not name.endswith("TileSet")]
        if len(values) > len(names):
            raise TypeError(f"TensorLocation takes at most {len(names)} such arguments")
        self.shardingDomain = CommGroup()
        for name, value in (*zip(names, values, strict=False), *named.items()):
            setattr(self, name, value)


@dataclass
class TensorLocationSettings(Settings):
    location: TensorLocation = field(default_factory=TensorLocation)
    minElementsForOffChip: int = 2
    minElementsForReplicatedTensorSharding: int = 8192

    def __setattr__(self, name: str, value: object) -> None:
        is_shorthand = name == "location" and isinstance(value, TensorStorage)
        super().__setattr__(name, TensorLocation(value) if is_shorthand else value)


@dataclass
class AccumulateOuterFragmentSettings(Settings):
    schedule: AccumulateOuterFragmentSchedule = AccumulateOuterFragmentSchedule.Serial
    excludedVirtualGraphs: list[int] = field(default_factory=list)


@dataclass
class AutomaticLossScalingSettings(Settings):
    enabled: bool = False
    toTrackTensors: list[str] | None = None
    binEdgeLocation: float = 0.125
    thresholdUpperCountProportion: float = 1e-7
    updatePeriod: int = 1
    gradientTensorTrackingMethod: GradientTensorTrackingMethod = (
        GradientTensorTrackingMethod.AllNonViewChangingGradientTensors
    )


@dataclass
class BatchSerializationSettings(Settings):
    factor: int = 0
    concatOnVirtualGraphChange: bool = True
    concatOnExecutionPhaseChange: bool = True
    concatOnPipelineStageChange: bool = True
    transformContext: BatchSerializationTransformContext = BatchSerializationTransformContext.Forward
    method: BatchSerializationMethod = BatchSerializationMethod.UnrollDynamic
    batchSchedule: BatchSerializationBatchSchedule = BatchSerializationBatchSchedule.Isomorphic


@dataclass
class ExecutionPhaseSettings(Settings):
    phases: int = 0
    stages: int = 2
    weightIOSchedule: ExecutionPhaseIOSchedule = ExecutionPhaseIOSchedule.Preload
    activationIOSchedule: ExecutionPhaseIOSchedule = ExecutionPhaseIOSchedule.Preload
    optimizerStateIOSchedule: ExecutionPhaseIOSchedule = ExecutionPhaseIOSchedule.OnDemand
    accumulatorIOSchedule: ExecutionPhaseIOSchedule = ExecutionPhaseIOSchedule.Preload
    schedule: ExecutionPhaseSchedule = ExecutionPhaseSchedule.Interleaving


@dataclass
class ExperimentalSettings(Settings):
    customTransformApplierSettings: dict[str, list[str]] = field(default_factory=dict)
    createHostTransferableTensorWithOffset: bool = False


@dataclass
class ReplicatedCollectivesSettings(Settings):
    prepareScheduleForMergingCollectives: bool = False
    mergeAllReduceCollectives: bool = False
    mergeReduceScatterCollectives: bool = False
    mergeAllGatherCollectives: bool = False
