"""PopTorch's API on ipusim. docs/poptorch.md describes it."""

from . import _torch_version as _torch_version  # first, to explain a missing PyTorch
from . import optim as optim
from ._errors import Error as Error
from ._errors import RecoverableError as RecoverableError
from ._errors import UnrecoverableError as UnrecoverableError
from ._hardware import ipuHardwareIsAvailable as ipuHardwareIsAvailable
from ._hardware import ipuHardwareVersion as ipuHardwareVersion
from ._logging import logger as logger
from ._logging import setLogLevel as setLogLevel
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
