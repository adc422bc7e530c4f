"""From an executor's options, and the blocks of its model, to a schedule's settings and a device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ipusim import _compile, _gradient_options, _option_rules, _synthetic, _translate
from ipusim._devices import DeviceInfo
from ipusim._enums import CommGroupType as GroupKind
from ipusim._enums import RecomputationType, VirtualGraphMode
from ipusim._library import lib
from ipusim._option_types import CommGroup
from ipusim._options import Options as CompilerOptions
from ipusim._schedule import Schedule
from ipusim._session_options import SessionOptions

from . import _placement, _popart_options
from ._capture import current
from ._errors import Error, as_poptorch_errors
from ._hardware import choose_device
from ._strategies import PhasedExecution, PipelinedExecution, ShardedExecution
from .enums import OutputMode
from .options import Options

ANCHOR_KINDS: dict[int, int] = {
    OutputMode.All: lib.IPU_ANCHOR_ALL,
    OutputMode.EveryN: lib.IPU_ANCHOR_EVERY_N,
    OutputMode.Final: lib.IPU_ANCHOR_FINAL,
    OutputMode.Sum: lib.IPU_ANCHOR_SUM,
}
# Norms are always stable, and PopTorch's default for the anchors is not PopART's.
_HANDLED = (
    "enableStableNorm",
    "groupNormStridedChannelGrouping",
    "rearrangeAnchorsOnHost",
    "updatableNamedBuffers",
)


def _count(name: str, value: int) -> int:
    if value < 1:
        raise Error(f"poptorch.Options().{name} must be at least 1, not {value}")
    return value


def _input_groups(options: Options) -> list[int]:
    size, replicas = options.input_group_size, options.replication_factor
    if replicas % size:
        raise Error(f"inputReplicaGrouping's size, {size}, does not divide the replicationFactor, {replicas}")
    return _translate.group_numbers(CommGroup(GroupKind(options.input_cgt), size), replicas)


class Plan:
    """`options` are the executor's own copy, not yet frozen, whose default output mode this resolves."""

    def __init__(self, options: Options, training: bool) -> None:
        self._options, self._training = options, training
        self.replicas = _count("replicationFactor", options.replication_factor)
        processes = _count("Distributed.numProcesses", options.Distributed.numProcesses)
        self.total_replicas = self.replicas * processes
        self.batches = _count("deviceIterations", options.device_iterations)
        self.accumulation = _count("Training.gradientAccumulation", options.Training.gradient_accumulation)
        self.input_groups = _input_groups(options)  # the slice of the batch that each replica reads
        if options.defaultOutputMode():
            options.outputMode(OutputMode.Final if training else OutputMode.All)
        self.output_kind = ANCHOR_KINDS[options.output_mode]
        self.output_period = options.output_return_period if options.output_mode == OutputMode.EveryN else 1
        self.seed: int | None = getattr(options, "random_seed", None)
        self._placement = _placement.Placement(options._execution_strategy)
        self._given = SessionOptions()
        if not training and self.accumulation != 1:
            advice = (
                " Use poptorch.Options().deviceIterations to process a sufficient number of batches each "
                "run for pipelined execution instead."
            )
            raise Error(
                "You must set poptorch.Options().Training.gradientAccumulation to 1 or leave it as its "
                f"default value (1) when running a poptorch.inferenceModel().{advice * self._may_pipeline}"
            )

    @property
    def _may_pipeline(self) -> bool:
        strategy = self._options._execution_strategy
        return isinstance(strategy, PipelinedExecution) and not isinstance(strategy, ShardedExecution)

    @contextmanager
    def capturing(self) -> Iterator[None]:
        """Makes blocks live. For use inside the capture, around the model's forward."""
        recorder = current()
        if recorder is None:
            raise Error("blocks can be placed only while a model is captured")
        recorder.has_strided_groups = bool(
            self._options._Popart.options.get("groupNormStridedChannelGrouping")
        )
        placement = self._placement = _placement.Placement(self._options._execution_strategy)
        placement.start(recorder)
        token = _placement.active.set(placement)
        try:
            yield
        finally:
            _placement.active.reset(token)
            placement.finish()

    def prepare(self, schedule: Schedule) -> tuple[CompilerOptions, DeviceInfo]:
        """After the capture, and before the schedule is built. The device is not attached yet."""
        with as_poptorch_errors():
            ipus = max(self._placement.used_ipus) + 1
            reason = self._placement.explain_ipus(self.replicas)
            device = choose_device(self._options, ipus * self.replicas, reason)
            values = self._defaults() | self._options.toDict()
            given = self._given = _popart_options.session_options(values)
            if given.enablePipelining:
                self._placement.warn_of_returns()
                self._check_depth()
            for objection in _option_rules.objections(given, self._training):
                raise Error(objection)
            schedule.set("batches", self.batches, source="deviceIterations")
            _translate.set_up(schedule, given, ipus, {})
            _gradient_options.set_up(schedule, given)
            options = _translate.options_for(given, device, ipus, _popart_options.patterns(values), _HANDLED)
            self._tune(options)
            return options, device

    def finish(self, schedule: Schedule) -> None:
        """Once the schedule is built."""
        with as_poptorch_errors():
            _gradient_options.check_tracked(schedule, self._given)
            _synthetic.fill_inputs(schedule, self._given.syntheticDataMode)

    def _defaults(self) -> dict[str, Any]:
        """What the strategy and the blocks imply, unless the user has set it."""
        is_split = len(self._placement.used_ipus) > 1
        values: dict[str, Any] = {
            "enableDistributedReplicatedGraphs": self.total_replicas > self.replicas,
            "enableGradientAccumulation": self.accumulation > 1,
            "enableReplicatedGraphs": self.replicas > 1,
            "enablePipelining": is_split and self._may_pipeline,
            "globalReplicaOffset": self._options.Distributed.processId * self.replicas,
            "globalReplicationFactor": self.total_replicas,
            "virtualGraphMode": VirtualGraphMode.Manual if is_split else VirtualGraphMode.Off,
        }
        if values["enablePipelining"]:
            values["autoRecomputation"] = RecomputationType.Pipeline
        strategy = self._options._execution_strategy
        if isinstance(strategy, PhasedExecution):
            values["virtualGraphMode"] = VirtualGraphMode.ExecutionPhases
            values["executionPhaseSettings.phases"] = self._placement.phase_count()
            values["executionPhaseSettings.stages"] = 1 if strategy._is_serial else 2
            values |= {kind: {"onChip": 0} for kind in _popart_options.LOCATIONS}
        return values

    def _check_depth(self) -> None:
        stages = self._placement.stages()
        count = len(stages)
        needed, depth = (2 * count - 1, self.accumulation) if self._training else (count, self.batches)
        if depth >= needed:
            return
        option = "Training.gradientAccumulation" if self._training else "deviceIterations"
        backward = (
            f" Please note that a model with {count} pipeline stages in PopTorch will have an additional "
            f"{count - 1} stages when training."
        )
        raise Error(
            f"poptorch.Options().{option} must be greater than or equal to the number of pipeline stages "
            f"({needed}) when using poptorch.PipelinedExecution.{backward * self._training} It is {depth}: "
            "raise it, or use poptorch.ShardedExecution. The stages start at:"
            + "".join(f"\n  IPU {stage.ipu}: {stage.label}" for stage in stages)
        )

    def _tune(self, options: CompilerOptions) -> None:
        if self.seed is not None:
            options.set("seed", self.seed % 2**64)
        if stated := self._options.available_memory_proportion:
            usual = options.get("memory-proportion")
            shares = (stated.get(ipu, usual) for ipu in range(max(self._placement.used_ipus) + 1))
            options.set("memory-proportion", ":".join(map(str, shares)), "setAvailableMemoryProportion")
        name = getattr(self._options, "model_name", "training" if self._training else "inference")
        _compile.request_report(options, self._given, name)
