"""The one table of what ipusim accepts from the vendor's APIs, but does not model."""

import sys
import warnings

from ._errors import NotModelledWarning


def _rows(names: str, instead: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), instead)


# The name of a setting, and what happens in its place. A key of a dictionary of options falls under that.
TABLE: dict[str, str] = {
    **_rows(
        """accumulateOuterFragmentSettings accumulationAndReplicationReductionType accumulationFactor
        accumulatorTensorLocationSettings activationTensorLocationSettings autoRecomputation
        automaticLossScalingSettings batchSerializationSettings createImplicitPipeliningFwdOnlyProgram
        decomposeGradSum delayVarUpdates disableGradAccumulationTensorStreams
        disableOptimizerStateTensorStreams enableGradientAccumulation enableOutlining
        enableOutliningCopyCostPruning enablePipelining ensureFp32LossScaleTensor executionPhaseSettings
        experimentalSettings meanAccumulationAndReplicationReductionStrategy mergeVarUpdate
        mergeVarUpdateMemThreshold optimizerStateTensorLocationSettings outlineSequenceBreakCost
        outlineThreshold replicatedCollectivesSettings stashAllTensorsInferencePipeline
        tensorLocationSettingsOverride virtualGraphSplitRatios weightTensorLocationSettings""",
        "the program runs as it is written",
    ),
    **_rows(
        """enableEfficientOverlapIOTopoCons kahnTieBreaker scheduleNonWeightUpdateGradientConsumersEarly
        swapLimitScheduler timeLimitScheduler transitiveClosureOptimizationThreshold""",
        "ipusim chooses the order of the ops",
    ),
    **_rows(
        """aliasZeroCopy convolutionOptions enableConstantFoldingOfMultipleConsumers enableFullyConnectedPass
        engineOptions gclOptions lstmOptions matmulOptions subgraphCopyingStrategy useLoopCandidateCreator""",
        "cycles and memory are those of ipusim's own compiler",
    ),
    **_rows(
        """bufferingDepthMap defaultBufferingDepth enableMergeExchange
        enablePrefetchDatastreams groupHostSync rearrangeAnchorsOnHost
        rearrangeStreamsOnHost""",
        "transfers cost the same either way",
    ),
    **_rows(
        """exportPoplarComputationGraph exportPoplarVertexGraph serializedPoprithmsAnnealGraphsDir
        serializedPoprithmsShiftGraphsDir autoReport""",
        "no such file is written, but IPUSIM_PROFILE names a folder for ipusim's own profile",
    ),
    **_rows("customCodeletCompileFlags customCodelets", "no codelet is compiled"),
    **_rows("enableNonStableSoftmax enableStableNorm", "the stable formula is always used"),
    **_rows("enableLoadAndOffloadRNGState _enableRngStateManagement", "random ops keep no state"),
    "MultiConv": "its convolutions run one after another",
    "compileEngine": "the program is compiled all the same",
    "cross_entropy_sharded_loss's available_memory_proportion": "the logits are never copied",
    "enable_conv_dithering": "every buffer starts on the next tiles in rotation",
    "groupNormStridedChannelGrouping": "a group's channels are adjacent",
    "remote_code_load": "code stays in tile memory, and loading it takes no cycles",
    "schedule": "ipusim's schedule decides when and where that happens",
    "set_overlap": "transfers do not overlap with computing",
    "syncPattern": "every transfer synchronises all of the IPUs",
    "syntheticDataMode": "streams carry the host's data",
    "updatableNamedBuffers": "all of the variables are written together",
}

_OUR_PACKAGES = {"ipusim", "popart", "popdist", "popxl", "popxl_addons", "poptorch"}
_warned: set[str] = set()


def _depth_of_users_code() -> int:
    """As a stack level for the caller."""
    depth, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _OUR_PACKAGES:
        depth, frame = depth + 1, frame.f_back
    return depth


def warn(row: str, name: str | None = None) -> None:
    """Once in a process for each `name`, which is the row's own unless it is given."""
    name = name or row
    message = f"ipusim does not model {name}: {TABLE[row]}"
    if name not in _warned:
        warnings.warn(message, NotModelledWarning, stacklevel=_depth_of_users_code())
        _warned.add(name)
