"""The part of PopART's API that PopXL programs use: options, devices, exceptions and the log."""

import ipusim as _ipusim
from ipusim._devices import DeviceInfo, DeviceManager
from ipusim._enums import (
    AccumulateOuterFragmentSchedule,
    BatchSerializationBatchSchedule,
    BatchSerializationMethod,
    BatchSerializationTransformContext,
    CommGroupType,
    DataType,
    DeviceConnectionType,
    DeviceSelectionCriterion,
    DeviceType,
    ExecutionPhaseIOSchedule,
    ExecutionPhaseSchedule,
    GradientTensorTrackingMethod,
    Instrumentation,
    MeanReductionStrategy,
    MergeVarUpdateType,
    RecomputationType,
    ReductionType,
    ReplicatedTensorSharding,
    ScatterReduction,
    SubgraphCopyingStrategy,
    SyncPattern,
    SyntheticDataMode,
    TensorStorage,
    TileSet,
    VirtualGraphMode,
)
from ipusim._errors import Error as popart_exception
from ipusim._errors import (
    OutOfMemoryException,
    popart_internal_exception,
    popart_runtime_error,
    poplar_application_runtime_error,
    poplar_exception,
    poplar_recoverable_runtime_error,
    poplar_runtime_error,
    poplar_system_runtime_error,
    poplar_unknown_runtime_error,
    poplar_unrecoverable_runtime_error,
    poplibs_exception,
)
from ipusim._log import Logger
from ipusim._log import get_logger as getLogger
from ipusim._option_types import (
    AccumulateOuterFragmentSettings,
    AutomaticLossScalingSettings,
    BatchSerializationSettings,
    CommGroup,
    ExecutionPhaseSettings,
    ExperimentalSettings,
    ReplicatedCollectivesSettings,
    TensorLocation,
    TensorLocationSettings,
)
from ipusim._session_options import SessionOptions

from . import _internal as _internal
from .session import InferenceSession, TrainingSession

__all__ = [
    "AccumulateOuterFragmentSchedule",
    "AccumulateOuterFragmentSettings",
    "AutomaticLossScalingSettings",
    "BatchSerializationBatchSchedule",
    "BatchSerializationMethod",
    "BatchSerializationSettings",
    "BatchSerializationTransformContext",
    "CommGroup",
    "CommGroupType",
    "DataType",
    "DeviceConnectionType",
    "DeviceInfo",
    "DeviceManager",
    "DeviceSelectionCriterion",
    "DeviceType",
    "ExecutionPhaseIOSchedule",
    "ExecutionPhaseSchedule",
    "ExecutionPhaseSettings",
    "ExperimentalSettings",
    "GradientTensorTrackingMethod",
    "InferenceSession",
    "Instrumentation",
    "Logger",
    "MeanReductionStrategy",
    "MergeVarUpdateType",
    "OutOfMemoryException",
    "RecomputationType",
    "ReductionType",
    "ReplicatedCollectivesSettings",
    "ReplicatedTensorSharding",
    "ScatterReduction",
    "SessionOptions",
    "SubgraphCopyingStrategy",
    "SyncPattern",
    "SyntheticDataMode",
    "TensorLocation",
    "TensorLocationSettings",
    "TensorStorage",
    "TileSet",
    "TrainingSession",
    "VirtualGraphMode",
    "getLogger",
    "packageHash",
    "popart_exception",
    "popart_internal_exception",
    "popart_runtime_error",
    "poplar_application_runtime_error",
    "poplar_exception",
    "poplar_recoverable_runtime_error",
    "poplar_runtime_error",
    "poplar_system_runtime_error",
    "poplar_unknown_runtime_error",
    "poplar_unrecoverable_runtime_error",
    "poplibs_exception",
    "versionString",
]

__version__ = f"3.4.0+ipusim.{_ipusim.__version__}"  # the vendor's release whose API this follows


def versionString() -> str:
    return __version__


def packageHash() -> str:
    return f"ipusim-{_ipusim.__version__}"
