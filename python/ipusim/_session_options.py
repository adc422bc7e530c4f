"""The vendor's SessionOptions. Each field is in one of three classes, by what ipusim does with it."""

import os
from dataclasses import dataclass, field

from . import _enums, _option_types, _unmodelled
from ._log import get_logger
from ._option_types import TensorLocation, TensorLocationSettings
from ._settings import Settings

_RENAMED = {
    "defaultPrefetchBufferingDepth": "defaultBufferingDepth",
    "prefetchBufferingDepthMap": "bufferingDepthMap",
}


def _cache_folder() -> str:
    return os.environ.get("POPXL_CACHE_DIR") or os.environ.get("POPART_CACHE_DIR", "")


@dataclass
class Modelled(Settings):
    """These become the library's options, or a front end acts on them."""

    convolutionOptions: dict[str, str] = field(default_factory=dict)
    enableDistributedReplicatedGraphs: bool = False
    enableFloatingPointChecks: bool = False
    enableInplaceAmbiguityChecking: bool = False
    enableReplicatedGraphs: bool = False
    enableStochasticRounding: bool = False
    engineOptions: dict[str, str] = field(default_factory=dict)
    globalReplicaOffset: int = 0
    globalReplicationFactor: int = 1
    matmulOptions: dict[str, str] = field(default_factory=dict)
    numIOTiles: int = 0
    partialsTypeMatMuls: str = ""
    replicatedGraphCount: int = 1
    throwIfLog2ScaleTensorNotInRange: bool = True


@dataclass
class Harmless(Settings):
    """On hardware, these change no result, memory or cycle of a program that is written out op by op."""

    # Caches, diagnostics and self-checks of the vendor's compiler.
    cachePath: str = field(default_factory=lambda: _cache_folder() or "session_cache")
    enableEngineCaching: bool = field(default_factory=lambda: bool(_cache_folder()))
    enableVariablesCaching: bool = True
    dotChecks: set[str] = field(default_factory=set)
    dotOpNames: bool = False
    finalDotOp: int = 10000
    firstDotOp: int = 0
    logDir: str = ""
    separateCallOpPdfs: bool = True
    hardwareInstrumentations: set[_enums.Instrumentation] = field(
        default_factory=lambda: {_enums.Instrumentation.Outer}
    )
    instrumentWithHardwareCycleCounter: bool = False
    opxAliasChecking: bool = False
    opxModifyChecking: bool = False
    reportOptions: dict[str, str] = field(default_factory=dict)
    # How an ONNX model is read, and turned into such a program.
    constantWeights: bool = True
    enableExplicitMainLoops: bool = False
    enableSupportedDataTypeCasting: bool = True
    explicitRecomputation: bool = False
    strictOpVersions: bool = True
    useHostCopyOps: bool = False
    virtualGraphMode: _enums.VirtualGraphMode = _enums.VirtualGraphMode.Off


@dataclass
class NotModelled(Settings):
    """Each has a row in the table in _unmodelled."""

    accumulateOuterFragmentSettings: _option_types.AccumulateOuterFragmentSettings = field(
        default_factory=_option_types.AccumulateOuterFragmentSettings
    )
    accumulationAndReplicationReductionType: _enums.ReductionType = _enums.ReductionType.Sum
    accumulationFactor: int = 1
    accumulatorTensorLocationSettings: TensorLocationSettings = field(default_factory=TensorLocationSettings)
    activationTensorLocationSettings: TensorLocationSettings = field(default_factory=TensorLocationSettings)
    aliasZeroCopy: bool = False
    autoRecomputation: _enums.RecomputationType = _enums.RecomputationType.NoRecompute
    automaticLossScalingSettings: _option_types.AutomaticLossScalingSettings = field(
        default_factory=_option_types.AutomaticLossScalingSettings
    )
    batchSerializationSettings: _option_types.BatchSerializationSettings = field(
        default_factory=_option_types.BatchSerializationSettings
    )
    bufferingDepthMap: dict[str, int] = field(default_factory=dict)
    compileEngine: bool = True
    createImplicitPipeliningFwdOnlyProgram: bool = False
    customCodeletCompileFlags: str = ""
    customCodelets: list[str] = field(default_factory=list)
    decomposeGradSum: bool = False
    defaultBufferingDepth: int = 1
    delayVarUpdates: bool = True
    disableGradAccumulationTensorStreams: bool = False
    disableOptimizerStateTensorStreams: bool = False
    enableConstantFoldingOfMultipleConsumers: bool = True
    enableEfficientOverlapIOTopoCons: bool = False
    enableFullyConnectedPass: bool = True
    enableGradientAccumulation: bool = False
    enableLoadAndOffloadRNGState: bool = False
    enableMergeExchange: bool = True
    enableNonStableSoftmax: bool = False
    enableOutlining: bool = True
    enableOutliningCopyCostPruning: bool = True
    enablePipelining: bool = False
    enablePrefetchDatastreams: bool = True
    _enableRngStateManagement: bool = False
    enableStableNorm: bool = False
    ensureFp32LossScaleTensor: bool = False
    executionPhaseSettings: _option_types.ExecutionPhaseSettings = field(
        default_factory=_option_types.ExecutionPhaseSettings
    )
    experimentalSettings: _option_types.ExperimentalSettings = field(
        default_factory=_option_types.ExperimentalSettings
    )
    exportPoplarComputationGraph: bool = False
    exportPoplarVertexGraph: bool = False
    gclOptions: dict[str, str] = field(default_factory=dict)
    groupHostSync: bool = False
    groupNormStridedChannelGrouping: bool = False
    kahnTieBreaker: str = "greedy"
    lstmOptions: dict[str, str] = field(default_factory=dict)
    meanAccumulationAndReplicationReductionStrategy: _enums.MeanReductionStrategy = (
        _enums.MeanReductionStrategy.Post
    )
    mergeVarUpdate: _enums.MergeVarUpdateType = _enums.MergeVarUpdateType.Off
    mergeVarUpdateMemThreshold: int = 1000000
    optimizerStateTensorLocationSettings: TensorLocationSettings = field(
        default_factory=TensorLocationSettings
    )
    outlineSequenceBreakCost: float = 10000.0
    outlineThreshold: float = 1.0
    rearrangeAnchorsOnHost: bool = True
    rearrangeStreamsOnHost: bool = False
    replicatedCollectivesSettings: _option_types.ReplicatedCollectivesSettings = field(
        default_factory=_option_types.ReplicatedCollectivesSettings
    )
    scheduleNonWeightUpdateGradientConsumersEarly: bool = False
    serializedPoprithmsAnnealGraphsDir: str = ""
    serializedPoprithmsShiftGraphsDir: str = ""
    stashAllTensorsInferencePipeline: bool = False
    subgraphCopyingStrategy: _enums.SubgraphCopyingStrategy = _enums.SubgraphCopyingStrategy.OnEnterAndExit
    swapLimitScheduler: int = 1000000000
    syntheticDataMode: _enums.SyntheticDataMode = _enums.SyntheticDataMode.Off
    tensorLocationSettingsOverride: dict[str, TensorLocation] = field(default_factory=dict)
    timeLimitScheduler: float = 1e9
    transitiveClosureOptimizationThreshold: int = 100000
    updatableNamedBuffers: list[str] = field(default_factory=list)
    useLoopCandidateCreator: bool = False
    virtualGraphSplitRatios: list[float] = field(default_factory=list)
    weightTensorLocationSettings: TensorLocationSettings = field(default_factory=TensorLocationSettings)


@dataclass
class SessionOptions(Modelled, Harmless, NotModelled):
    """A session reads these once, when it is made."""

    _unmodelled_uses: set[str] = field(default_factory=set, repr=False, compare=False)

    defaultPrefetchBufferingDepth = property(lambda self: self.defaultBufferingDepth)
    prefetchBufferingDepthMap = property(lambda self: self.bufferingDepthMap)

    def __setattr__(self, name: str, value: object) -> None:
        if name in _RENAMED:
            get_logger().warn(f"{name} has been deprecated: its new name is {_RENAMED[name]}")
        super().__setattr__(_RENAMED.get(name, name), value)

    def enableExplicitIR(self, enable: bool) -> None:
        self.useHostCopyOps = self.enableExplicitMainLoops = self.explicitRecomputation = enable

    def getGlobalReplicationFactor(self) -> int:
        if self.enableDistributedReplicatedGraphs:
            return self.globalReplicationFactor
        return self.replicatedGraphCount if self.enableReplicatedGraphs else 1

    def _use_unmodelled(self, name: str) -> None:
        """For an op or an argument that has a row in the table in _unmodelled."""
        _unmodelled.warn(name)
        self._unmodelled_uses.add(name)


def explicit_options() -> SessionOptions:
    """The defaults of a program that is written out op by op, as in PopXL."""
    options = SessionOptions(
        aliasZeroCopy=True,
        decomposeGradSum=True,
        enableInplaceAmbiguityChecking=True,
        enableVariablesCaching=False,
        virtualGraphMode=_enums.VirtualGraphMode.Manual,
    )
    options.enableExplicitIR(True)
    return options
