"""The parts of Options: Training, Precision, Distributed, TensorLocations, Jit and _Popart."""

import os
from collections.abc import Mapping
from typing import Any

import torch
from typing_extensions import Self

from ._logging import logger
from ._option_group import OptionGroup, require
from .enums import HalfFloatCastingBehavior, MeanReductionStrategy, ReductionType


def _deprecated(name: str) -> None:
    logger.warning("[Deprecated] options.%s() has no effect, so the call can be removed", name)


class _PopartOptions(OptionGroup):
    """PopART's SessionOptions by name, with integers for its enums. They are checked at compilation."""

    options: dict[str, Any]

    def __init__(self) -> None:
        self.options = {"instrumentWithHardwareCycleCounter": False, "rearrangeAnchorsOnHost": False}

    def set(self, key: str, value: object) -> Self:  # type: ignore[override]
        """A dot reaches into a group, as in "batchSerializationSettings.factor"."""
        self._check_unfrozen()
        self.options[key] = value
        return self

    def _add(self, key: str, entries: Mapping[str, object]) -> None:
        self.set(key, {**self.options.get(key, {}), **entries})

    def setEngineOptions(self, engine_options: dict[str, str]) -> Self:
        return self.set("engineOptions", engine_options)

    def setPatterns(self, patterns: dict[str, bool], level: int = 2) -> Self:
        """Switches patterns on or off, starting from those of a popart.PatternsLevel."""
        require(isinstance(patterns, dict), f"patterns must be a dict of names, not {patterns!r}")
        require(isinstance(level, int), f"level must be an int, not {level!r}")
        return self.set("patterns_level", level).set("patterns", patterns)

    def _shown(self) -> dict[str, Any]:
        return self.options


class _JitOptions(OptionGroup):
    def traceModel(self, trace_model: bool) -> Self:
        _deprecated("Jit.traceModel")
        if trace_model:
            raise ValueError("options.Jit.traceModel(True) is no longer supported")
        return self


class _PrecisionOptions(OptionGroup):
    def __init__(self, popart_options: _PopartOptions) -> None:
        self._popart = popart_options

    def enableFloatingPointExceptions(self, enabled: bool) -> Self:
        require(isinstance(enabled, bool), "enableFloatingPointExceptions needs to be set to a bool")
        self._popart.set("enableFloatingPointChecks", enabled)
        return self

    def enableStochasticRounding(self, enabled: bool) -> Self:
        """Rounds to float16 up or down at random, so that small updates survive on average."""
        self._popart.set("enableStochasticRounding", enabled)
        return self

    def setPartialsType(self, dtype: torch.dtype) -> Self:
        """The type in which float16 matmuls and convolutions add up their products."""
        name = {torch.float32: "float", torch.float16: "half"}.get(dtype)
        if name is None:
            raise ValueError(f"setPartialsType takes torch.float or torch.half, not {dtype!r}")
        self._popart.set("partialsTypeMatMuls", name)._add("convolutionOptions", {"partialsType": name})
        return self

    def halfFloatCasting(self, half_float_casting: HalfFloatCastingBehavior) -> Self:  # noqa: ARG002
        _deprecated("Precision.halfFloatCasting")
        return self

    def runningStatisticsAlwaysFloat(self, value: bool) -> Self:
        if not isinstance(value, bool):
            raise ValueError("runningStatisticsAlwaysFloat needs to be set to a bool")
        _deprecated("Precision.runningStatisticsAlwaysFloat")
        return self


class _TrainingOptions(OptionGroup):
    gradient_accumulation: int = 1
    accumulation_and_replication_reduction_type: ReductionType = ReductionType.Mean
    meanAccumulationAndReplicationReductionStrategy: MeanReductionStrategy = MeanReductionStrategy.Post

    def __init__(self, popart_options: _PopartOptions) -> None:
        self._popart = popart_options

    def gradientAccumulation(self, gradient_accumulation: int) -> Self:
        """How many micro-batches each replica runs for one update of the weights."""
        return self._with(gradient_accumulation=gradient_accumulation)

    def accumulationAndReplicationReductionType(self, reduction_type: ReductionType) -> Self:
        """How the gradients of the micro-batches and replicas are combined."""
        if reduction_type is not ReductionType.Mean and reduction_type is not ReductionType.Sum:
            raise ValueError(
                "accumulationAndReplicationReductionType must be set to "
                "poptorch.ReductionType.Mean or poptorch.ReductionType.Sum"
            )
        return self._with(accumulation_and_replication_reduction_type=reduction_type)

    def setMeanAccumulationAndReplicationReductionStrategy(
        self, mean_reduction_strategy: MeanReductionStrategy
    ) -> Self:
        return self._with(meanAccumulationAndReplicationReductionStrategy=mean_reduction_strategy)

    def setAutomaticLossScaling(self, enabled: bool) -> Self:
        self._popart.set("automaticLossScalingSettings.enabled", enabled)
        return self

    def setConvolutionDithering(self, enabled: bool) -> Self:
        self._popart._add("convolutionOptions", {"enableConvDithering": enabled})
        return self


class _DistributedOptions(OptionGroup):
    """Which of several processes this is. It decides its replicas, and the share that a DataLoader yields."""

    num_distributed_processes: int = 1
    distributed_process_id: int = 0

    def __init__(self) -> None:
        self.setEnvVarNames("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK")

    def configureProcessId(self, process_id: int, num_processes: int) -> Self:
        return self._with(distributed_process_id=process_id, num_distributed_processes=num_processes)

    def setEnvVarNames(self, var_num_processes: str, var_process_id: str) -> Self:
        """Reads the two numbers from these environment variables, now."""
        count, index = os.environ.get(var_num_processes) or 1, os.environ.get(var_process_id) or 0
        return self.configureProcessId(int(index), int(count))

    def disable(self) -> Self:
        return self._with(distributed_process_id=0, num_distributed_processes=1)

    @property
    def processId(self) -> int:
        return self.distributed_process_id

    @property
    def numProcesses(self) -> int:
        return self.num_distributed_processes


class TensorLocationSettings(OptionGroup):
    """Where one kind of tensor lives. Give it to a method of Options.TensorLocations."""

    def __init__(self) -> None:
        self._chosen: dict[str, int] = {}  # not attributes, since most have the names of the methods

    def _choose(self, name: str, value: int, kind: type) -> Self:
        self._check_unfrozen()
        require(isinstance(value, kind), f"{name} takes a value of type {kind.__name__}, not {value!r}")
        self._chosen[name] = int(value)
        return self

    @property
    def _values(self) -> dict[str, Any]:
        return dict(self._chosen)

    def useOnChipStorage(self, use: bool | None = True) -> Self:
        """False keeps the tensors in streaming memory, and None takes the choice back."""
        if use is None:
            self._chosen.pop("onChip", None)
            return self
        return self._choose("onChip", use, bool)

    def minElementsForOffChip(self, min_elements: int) -> Self:
        """Smaller tensors stay on the chip."""
        return self._choose("minElementsForOffChip", min_elements, int)

    def useReplicatedTensorSharding(self, use: bool = True) -> Self:
        """Each replica keeps only its part of a tensor."""
        return self._choose("useReplicatedTensorSharding", use, bool)

    def minElementsForReplicatedTensorSharding(self, min_elements: int) -> Self:
        """Smaller tensors stay whole."""
        return self._choose("minElementsForReplicatedTensorSharding", min_elements, int)

    def useIOTilesToLoad(self, use: bool = True) -> Self:
        return self._choose("useIOTilesToLoad", use, bool)

    def useIOTilesToStore(self, use: bool = True) -> Self:
        return self._choose("useIOTilesToStore", use, bool)


class _TensorLocationOptions(OptionGroup):
    location_accumulator: dict[str, int]
    location_activation: dict[str, int]
    location_optimizer: dict[str, int]
    location_weight: dict[str, int]
    _io_tiles = 0

    @property
    def _values(self) -> dict[str, Any]:
        return super()._values | ({"numIOTiles": self._io_tiles} if self._io_tiles else {})

    def numIOTiles(self, num_tiles: int) -> Self:
        """Sets tiles of each IPU aside for transfers. They then compute nothing."""
        is_valid = isinstance(num_tiles, int) and num_tiles in range(32, 193, 2)
        require(is_valid, "numIOTiles must be an even number between 32 and 192.")
        return self._with(_io_tiles=num_tiles)

    def _locate(self, kind: str, location: TensorLocationSettings) -> Self:
        require(isinstance(location, TensorLocationSettings), f"{location!r} is not a TensorLocationSettings")
        return self._with(**{f"location_{kind}": location.toDict()})

    def setAccumulatorLocation(self, location: TensorLocationSettings) -> Self:
        return self._locate("accumulator", location)

    def setActivationLocation(self, location: TensorLocationSettings) -> Self:
        return self._locate("activation", location)

    def setOptimizerLocation(self, location: TensorLocationSettings) -> Self:
        return self._locate("optimizer", location)

    def setWeightLocation(self, location: TensorLocationSettings) -> Self:
        return self._locate("weight", location)
