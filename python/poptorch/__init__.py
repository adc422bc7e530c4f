"""PopTorch's API on ipusim. docs/poptorch.md describes it."""

from ipusim import _hand_over

from . import _impl as _impl
from . import _torch_version as _torch_version  # first, to explain a missing PyTorch
from . import optim as optim
from . import poptorch_core as poptorch_core
from . import profiling as profiling
from ._blocks import BeginBlock as BeginBlock
from ._blocks import Block as Block
from ._blocks import BlockFunction as BlockFunction
from ._blocks import removeBlocks as removeBlocks
from ._control import cond as cond
from ._control import for_loop as for_loop
from ._data import AsynchronousDataAccessor as AsynchronousDataAccessor
from ._data import DataLoader as DataLoader
from ._dynamic_slices import dynamic_slice as dynamic_slice
from ._dynamic_slices import dynamic_update as dynamic_update
from ._errors import Error as Error
from ._errors import RecoverableError as RecoverableError
from ._errors import UnrecoverableError as UnrecoverableError
from ._executor import PoplarExecutor as PoplarExecutor
from ._hardware import ipuHardwareIsAvailable as ipuHardwareIsAvailable
from ._hardware import ipuHardwareVersion as ipuHardwareVersion
from ._hooks import registerPostCompileHook as registerPostCompileHook
from ._hooks import registerPreCompileHook as registerPreCompileHook
from ._host_ops import CPU as CPU
from ._host_ops import custom_op as custom_op
from ._logging import logger as logger
from ._logging import setLogLevel as setLogLevel
from ._markers import NameScope as NameScope
from ._markers import identity_loss as identity_loss
from ._markers import ipu_print_tensor as ipu_print_tensor
from ._markers import isRunningOnIpu as isRunningOnIpu
from ._markers import nop as nop
from ._markers import recomputationCheckpoint as recomputationCheckpoint
from ._models import inferenceModel as inferenceModel
from ._models import load as load
from ._models import trainingModel as trainingModel
from ._overlap import set_overlap_for_input as set_overlap_for_input
from ._overlap import set_overlap_for_output as set_overlap_for_output
from ._printing import module_repr as module_repr
from ._searches import ctc_beam_search_decoder as ctc_beam_search_decoder
from ._searches import fps as fps
from ._searches import nearest as nearest
from ._structure import ICustomArgParser as ICustomArgParser
from ._structure import registerCustomArgParser as registerCustomArgParser
from ._tuning import MultiConv as MultiConv
from ._tuning import serializedMatMul as serializedMatMul
from ._tuning import set_available_memory as set_available_memory
from .enums import AutoStage as AutoStage
from .enums import CommGroupType as CommGroupType
from .enums import ConnectionType as ConnectionType
from .enums import DataLoaderMode as DataLoaderMode
from .enums import HalfFloatCastingBehavior as HalfFloatCastingBehavior
from .enums import Liveness as Liveness
from .enums import MatMulSerializationMode as MatMulSerializationMode
from .enums import MeanReductionStrategy as MeanReductionStrategy
from .enums import MultiConvPlanType as MultiConvPlanType
from .enums import OutputMode as OutputMode
from .enums import OverlapMode as OverlapMode
from .enums import ReductionType as ReductionType
from .enums import SharingStrategy as SharingStrategy
from .enums import SyncPattern as SyncPattern
from .enums import VariableRetrievalMode as VariableRetrievalMode
from .options import ConfigFileError as ConfigFileError
from .options import Options as Options
from .options import ParallelPhasedExecution as ParallelPhasedExecution
from .options import Phase as Phase
from .options import PipelinedExecution as PipelinedExecution
from .options import SerialPhasedExecution as SerialPhasedExecution
from .options import ShardedExecution as ShardedExecution
from .options import Stage as Stage
from .options import TensorLocationSettings as TensorLocationSettings

_hand_over.refuse_to_stand_in(__name__)
