"""How a model is compiled and run. docs/poptorch-options.md says what each option does here."""

import copy
import os
from collections.abc import Mapping
from typing import Any

import torch
from typing_extensions import Self

from . import _option_files
from ._option_files import ConfigFileError as ConfigFileError
from ._option_group import OptionGroup, require
from ._option_parts import TensorLocationSettings as TensorLocationSettings
from ._option_parts import _DistributedOptions as _DistributedOptions
from ._option_parts import _JitOptions as _JitOptions
from ._option_parts import _PopartOptions as _PopartOptions
from ._option_parts import _PrecisionOptions as _PrecisionOptions
from ._option_parts import _TensorLocationOptions as _TensorLocationOptions
from ._option_parts import _TrainingOptions as _TrainingOptions
from ._strategies import ParallelPhasedExecution as ParallelPhasedExecution
from ._strategies import Phase as Phase
from ._strategies import PipelinedExecution as PipelinedExecution
from ._strategies import SerialPhasedExecution as SerialPhasedExecution
from ._strategies import ShardedExecution as ShardedExecution
from ._strategies import Stage as Stage
from ._strategies import Strategy as _Strategy
from .enums import CommGroupType, ConnectionType, OutputMode, SyncPattern

_PARTS = ("Distributed", "Jit", "Precision", "TensorLocations", "Training", "_Popart")


def _member(value: object, kind: type) -> object:
    require(isinstance(value, kind), f"expected a poptorch.{kind.__name__}, but got {value!r}")
    return value


class Options(OptionGroup):
    """The setters return the options, so calls can be chained. A model or a DataLoader freezes them."""

    replication_factor: int = 1
    input_group_size: int = 1
    input_cgt: CommGroupType = CommGroupType.Consecutive
    broadcast_buffers: bool = True
    device_iterations: int = 1
    log_dir: str = "."
    max_repeat_logs: int = 4
    auto_round_num_ipus: bool = False
    anchored_tensors: dict[str, list[Any]]  # [tensor, follows the outputs' mode, mode, period]
    output_mode: int = OutputMode.Default
    output_return_period: int = 1
    connection_type: int = ConnectionType.Always
    sync_pattern: int = SyncPattern.Full
    available_memory_proportion: dict[int, float]
    ipu_id: int
    ipu_version: int
    model_name: str
    random_seed: int
    use_model: bool

    _module_namescope_enabled = True
    _relax_optimizer_checks = False
    _show_compilation_progress_bar = True

    def __init__(self) -> None:
        self.anchored_tensors, self.available_memory_proportion = {}, {}
        self._popart = _PopartOptions()
        self._distributed = _DistributedOptions()
        self._jit = _JitOptions()
        self._precision = _PrecisionOptions(self._popart)
        self._tensor_locations = _TensorLocationOptions()
        self._training = _TrainingOptions(self._popart)
        self._execution_strategy: _Strategy = PipelinedExecution()
        self._source_location_excludes = ["install/poptorch", "site-packages/torch", "site-packages/poptorch"]
        if folder := os.environ.get("POPTORCH_CACHE_DIR"):
            self.enableExecutableCaching(folder)
        if defaults := os.environ.get("POPTORCH_DEFAULT_OPTIONS"):
            _option_files.apply_json(self, defaults, "POPTORCH_DEFAULT_OPTIONS")

    @property
    def Distributed(self) -> _DistributedOptions:
        return self._distributed

    @property
    def Jit(self) -> _JitOptions:
        return self._jit

    @property
    def Precision(self) -> _PrecisionOptions:
        return self._precision

    @property
    def TensorLocations(self) -> _TensorLocationOptions:
        return self._tensor_locations

    @property
    def Training(self) -> _TrainingOptions:
        return self._training

    @property
    def _Popart(self) -> _PopartOptions:
        return self._popart

    def _with_popart(self, name: str, value: object) -> Self:
        self._popart.set(name, value)
        return self

    def deviceIterations(self, device_iterations: int) -> Self:
        """How many batches one call runs."""
        return self._with(device_iterations=device_iterations)

    def replicationFactor(self, replication_factor: int) -> Self:
        """How many copies of the model run side by side, each on IPUs of its own."""
        return self._with(replication_factor=replication_factor)

    def inputReplicaGrouping(self, input_group_size: int, input_group_type: CommGroupType) -> Self:
        """The replicas of a group all read the same part of the batch. Set replicationFactor first."""
        if input_group_type == CommGroupType.All:
            raise ValueError("input_group_type cannot be All")
        if input_group_type == CommGroupType.NoGrouping:
            return self._with(input_group_size=1, input_cgt=CommGroupType.Consecutive)
        if input_group_size > self.replication_factor:
            raise ValueError("input_group_size cannot be larger than replication_factor")
        if input_group_size < 1 or self.replication_factor % input_group_size:
            raise ValueError("input_group_size must be a factor of replication_factor")
        return self._with(input_group_size=input_group_size, input_cgt=input_group_type)

    def broadcastBuffers(self, broadcast_buffers: bool = True) -> Self:
        """False lets each replica change its own copy of a buffer, which is otherwise an error."""
        return self._with(broadcast_buffers=broadcast_buffers)

    def updatableNamedBuffers(self, buffers: list[str]) -> Self:
        """The buffers that copyNamedBuffersToDevice sends."""
        return self._with_popart("updatableNamedBuffers", buffers)

    def outputMode(self, output_mode: OutputMode, output_return_period: int | None = None) -> Self:
        """The period is for EveryN."""
        require(
            _member(output_mode, OutputMode) is not OutputMode.EveryN or (output_return_period or 0) > 0,
            "EveryN anchor must have output_return_period set to valid positive integer",
        )
        return self._with(output_mode=output_mode, output_return_period=output_return_period or 1)

    def defaultOutputMode(self) -> bool:
        return self.output_mode == OutputMode.Default

    def anchorTensor(
        self,
        short_name: str,
        long_name: str,
        output_mode: OutputMode | None = None,
        output_return_period: int | None = 1,
    ) -> Self:
        """getAnchoredTensor(short_name) then gives the tensor that getTensorNames calls long_name."""
        period = output_return_period if output_mode == OutputMode.EveryN else 1
        anchor = [long_name, output_mode is None, output_mode, period]
        return self._with(anchored_tensors={**self.anchored_tensors, short_name: anchor})

    def randomSeed(self, random_seed: int) -> Self:
        """Seeds PyTorch on the host too, at once."""
        self.random_seed = random_seed
        torch.manual_seed(random_seed)
        return self

    def setExecutionStrategy(self, strategy: _Strategy) -> Self:
        require(isinstance(strategy, _Strategy), f"{strategy!r} is not an execution strategy")
        return self._with(_execution_strategy=strategy)

    def setAvailableMemoryProportion(self, available_memory_proportion: Mapping[str, float]) -> Self:
        """The share of a tile that a matmul or a convolution may use as it runs, as in {"IPU0": 0.3}."""
        for key in available_memory_proportion:
            is_valid = isinstance(key, str) and key.startswith("IPU") and key[3:].isdecimal()
            require(is_valid, f'Available memory proportions look like {{"IPU0": 0.5}}. Invalid key: {key}')
        shares = {int(key[3:]): share for key, share in available_memory_proportion.items()}
        return self._with(available_memory_proportion=shares)

    def enableStableNorm(self, enabled: bool) -> Self:
        return self._with_popart("enableStableNorm", enabled)

    def enableSyntheticData(self, enabled: bool) -> Self:
        """Nothing moves to or from the host, and the inputs are random."""
        return self._with_popart("syntheticDataMode", 2 if enabled else 0)

    def autoRoundNumIPUs(self, auto_round_num_ipus: bool = True) -> Self:
        """Takes the next power of two of IPUs, where any other number would be an error."""
        return self._with(auto_round_num_ipus=auto_round_num_ipus)

    def useIpuModel(self, use_model: bool) -> Self:
        """Overrides POPTORCH_IPU_MODEL."""
        return self._with(use_model=use_model)

    def useIpuId(self, ipu_id: int) -> Self:
        """Runs on the device with this id, which may be a group of IPUs."""
        return self._with(ipu_id=ipu_id)

    def useOfflineIpuTarget(self, ipu_version: int = 2) -> Self:
        """The model can then be compiled, but not run. The versions are 1, 2 and 21."""
        return self._with(ipu_version=ipu_version, connection_type=ConnectionType.Never)

    def connectionType(self, connection_type: ConnectionType) -> Self:
        return self._with(connection_type=_member(connection_type, ConnectionType))

    def syncPattern(self, sync_pattern: SyncPattern) -> Self:
        """Which IPUs wait for each other at a transfer."""
        return self._with(sync_pattern=_member(sync_pattern, SyncPattern))

    def enableProfiling(self, profile_dir: str | os.PathLike[str] | None = None) -> Self:
        """Writes the profile into a subfolder that has the model's name."""
        keys = {"autoReport.all": "true", "autoReport.directory": os.fspath(profile_dir or ".")}
        self._popart._add("engineOptions", {"debug.allowOutOfMemory": "true", **keys})
        return self

    def modelName(self, name: str) -> Self:
        """Names the profile's subfolder, which is otherwise "inference" or "training"."""
        return self._with(model_name=name)

    def logCycleCount(self, log_cycle_count: bool) -> Self:
        """Allows the executor's cycleCount()."""
        return self._with_popart("instrumentWithHardwareCycleCounter", log_cycle_count)

    def disableModuleNamescope(self) -> Self:
        """The names of ops no longer start with the path of their module."""
        return self._with(_module_namescope_enabled=False)

    def sourceLocationExcludes(self, excludes: list[str]) -> Self:
        """An op's source line is never in a file whose path contains one of these."""
        return self._with(_source_location_excludes=list(excludes))

    def appendToLocationExcludes(self, *excludes: str) -> Self:
        return self.sourceLocationExcludes([*self._source_location_excludes, *excludes])

    def relaxOptimizerAttributesChecks(self, relax: bool = True) -> Self:
        """Silences the warnings about an optimizer's unexpected attributes."""
        return self._with(_relax_optimizer_checks=relax)

    def enableExecutableCaching(self, path: str | os.PathLike[str] | None) -> Self:
        if path is not None:
            self._popart.set("cachePath", os.fspath(path))
        return self._with_popart("enableEngineCaching", path is not None)

    def showCompilationProgressBar(self, show: bool = True) -> Self:
        return self._with(_show_compilation_progress_bar=show)

    def logDir(self, log_dir: str | os.PathLike[str]) -> Self:
        return self._with(log_dir=os.fspath(log_dir))

    def maxRepeatLogs(self, max_lines: int | None) -> Self:
        return self._with(max_repeat_logs=2**64 - 1 if max_lines is None else max_lines)

    def loadFromFile(self, filepath: str | os.PathLike[str]) -> Self:
        """Runs each line, such as `Training.gradientAccumulation(8)`, as a call on these options."""
        _option_files.apply_file(self, filepath)
        return self

    def from_json(self, string: str) -> Self:
        """Each key is a method, and its value the argument or a list of them: {"deviceIterations": 4}."""
        _option_files.apply_json(self, string, "the argument of from_json")
        return self

    def clone(self) -> Self:
        """A copy that shares nothing, and is not frozen."""
        return copy.deepcopy(self)

    def toDict(self) -> dict[str, Any]:
        """Every option that has a value, those of the parts included."""
        parts = self._training._values | self._distributed._values | self._tensor_locations._values
        return self._execution_strategy.backendOptions() | self._popart.options | self._values | parts

    def _shown(self) -> dict[str, Any]:
        return self._values | {name: getattr(self, name) for name in _PARTS}
