"""Graphcore's PopART API, on ipusim."""

import ipusim as _ipusim
from ipusim import _hand_over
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
from ipusim._patterns import Patterns, PatternsLevel
from ipusim._session_options import SessionOptions

from . import _internal as _internal
from . import _names
from ._builder_enums import CollectiveOperator, InitType, RecomputeType, TensorRemapType
from ._data_flow import AnchorReturnType, AnchorReturnTypeId, DataFlow, InputShapeInfo
from ._graph_transformer import GraphTransformer
from ._input_settings import ExchangeStrategy, InputSettings, ReplicatedStreamMode
from ._names import *  # noqa: F403
from ._numerics import NumericsReport
from ._optimizers import (
    SGD,
    Adam,
    AdamMode,
    Adaptive,
    AdaptiveMode,
    ClipNormSettings,
    ConstSGD,
    Optimizer,
    OptimizerValue,
    OptimizerValueMap,
    SGDAccumulatorAndMomentum,
    WeightDecayMode,
)
from ._step_io import IStepIO, PyStepIO, PyStepIOCallback, PyWeightsIO
from ._supported_ops import OperatorIdentifier, getSupportedOperations, getUnsupportedOperations
from ._variable_settings import VariableRetrievalMode, VariableSettings
from .builder import Builder, defaultAiGraphcoreOpset, defaultAiOnnxMlOpset, defaultAiOnnxOpset
from .session import InferenceSession, TrainingSession
from .tensorinfo import TensorInfo, getTensorInfo

__all__ = [
    "SGD",
    "AccumulateOuterFragmentSchedule",
    "AccumulateOuterFragmentSettings",
    "Adam",
    "AdamMode",
    "Adaptive",
    "AdaptiveMode",
    "AnchorReturnType",
    "AnchorReturnTypeId",
    "AutomaticLossScalingSettings",
    "BatchSerializationBatchSchedule",
    "BatchSerializationMethod",
    "BatchSerializationSettings",
    "BatchSerializationTransformContext",
    "Builder",
    "ClipNormSettings",
    "CollectiveOperator",
    "CommGroup",
    "CommGroupType",
    "ConstSGD",
    "DataFlow",
    "DataType",
    "DeviceConnectionType",
    "DeviceInfo",
    "DeviceManager",
    "DeviceSelectionCriterion",
    "DeviceType",
    "ExchangeStrategy",
    "ExecutionPhaseIOSchedule",
    "ExecutionPhaseSchedule",
    "ExecutionPhaseSettings",
    "ExperimentalSettings",
    "GradientTensorTrackingMethod",
    "GraphTransformer",
    "IStepIO",
    "InferenceSession",
    "InitType",
    "InputSettings",
    "InputShapeInfo",
    "Instrumentation",
    "Logger",
    "MeanReductionStrategy",
    "MergeVarUpdateType",
    "NumericsReport",
    "OperatorIdentifier",
    "Optimizer",
    "OptimizerValue",
    "OptimizerValueMap",
    "OutOfMemoryException",
    "Patterns",
    "PatternsLevel",
    "PyStepIO",
    "PyStepIOCallback",
    "PyWeightsIO",
    "RecomputationType",
    "RecomputeType",
    "ReductionType",
    "ReplicatedCollectivesSettings",
    "ReplicatedStreamMode",
    "ReplicatedTensorSharding",
    "SGDAccumulatorAndMomentum",
    "ScatterReduction",
    "SessionOptions",
    "SubgraphCopyingStrategy",
    "SyncPattern",
    "SyntheticDataMode",
    "TensorInfo",
    "TensorLocation",
    "TensorLocationSettings",
    "TensorRemapType",
    "TensorStorage",
    "TileSet",
    "TrainingSession",
    "VariableRetrievalMode",
    "VariableSettings",
    "VirtualGraphMode",
    "WeightDecayMode",
    "defaultAiGraphcoreOpset",
    "defaultAiOnnxMlOpset",
    "defaultAiOnnxOpset",
    "getLogger",
    "getSupportedOperations",
    "getTensorInfo",
    "getUnsupportedOperations",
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
    "versionNumber",
    "versionString",
]
__all__ += _names.__all__

__version__ = f"3.4.0+ipusim.{_ipusim.__version__}"  # the vendor's release whose API this follows


def versionString() -> str:
    return __version__


def versionNumber() -> tuple[int, int, int]:
    major, minor, point = map(int, __version__.partition("+")[0].split("."))
    return major, minor, point


def packageHash() -> str:
    return f"ipusim-{_ipusim.__version__}"


_hand_over.refuse_to_stand_in(__name__)
