"""Execution strategies, which say in what stage or phase, and on what IPU, each block runs."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from typing_extensions import Self

from ._option_group import require
from .enums import AutoStage, Liveness


class Stage:
    """Blocks that run together on one IPU."""

    def __init__(self, *block_ids: str) -> None:
        is_valid = all(isinstance(block, str) for block in block_ids)
        require(is_valid, f"Block IDs are supposed to be strings but got {block_ids}")
        self.blocks = block_ids
        self._ipu: int | None = None

    def ipu(self, ipu: int) -> Self:
        """Overrides the ipu_id of the blocks."""
        require(isinstance(ipu, int), f"an IPU is an int, not {ipu!r}")
        self._ipu = ipu
        return self


class Phase:
    """Stages that run at the same time. Block ids in their place make one stage."""

    def __init__(self, *arg: str | Stage) -> None:
        stages, ids = [a for a in arg if isinstance(a, Stage)], [a for a in arg if isinstance(a, str)]
        require(
            len(arg) in (len(stages), len(ids)),
            f"All arguments must either be block IDs (strings) or Stages: {[type(a) for a in arg]}",
        )
        self.stages = [Stage(*ids)] if ids else stages

    def stage(self, idx: int) -> Stage:
        return self.stages[idx]

    def ipus(self, *ipus: int) -> Self:
        """One for each stage."""
        count = len(self.stages)
        require(len(ipus) == count, f"Phase contains {count} stages but you provided {len(ipus)} ipus")
        for stage, ipu in zip(self.stages, ipus, strict=True):
            stage.ipu(ipu)
        return self


class Slot(NamedTuple):
    """A block's stage, and the number of that stage or of its phase."""

    stage: Stage
    number: int


class Strategy:
    """Holds only what the user stated, so that models can share one."""

    def __init__(self, slots: Iterable[Slot]) -> None:
        self._slots: dict[Hashable, Slot] = {}
        for slot in slots:
            for block in slot.stage.blocks:
                require(block not in self._slots, f"{block} associated with more than one stage")
                self._slots[block] = slot

    def _slot_of(self, block: Hashable, label: str) -> Slot:
        require(
            block in self._slots,
            f"Unknown Block '{block}' list of expected Blocks: {list(self._slots)}. "
            f"The execution strategy must list {label}",
        )
        return self._slots[block]

    def stage(self, block_id: str) -> Stage:
        require(block_id in self._slots, f"Unknown block {block_id}")
        return self._slots[block_id].stage

    def backendOptions(self) -> dict[str, int]:
        """The strategy's share of Options.toDict()."""
        raise NotImplementedError


def _as_stage(given: Stage | str | Iterable[str] | AutoStage) -> Stage:
    if isinstance(given, Stage):
        return given
    if isinstance(given, str):
        return Stage(given)
    if not isinstance(given, Iterable):
        raise AssertionError(f"expected stages or block IDs, or else one AutoStage, but got {given!r}")
    return Stage(*given)


class PipelinedExecution(Strategy):
    """The stages work at the same time, each on another micro-batch.

    Each argument is a stage: a Stage, a block's id or a list of ids. One AutoStage can stand in for them.
    """

    def __init__(self, *args: Stage | str | Iterable[str] | AutoStage) -> None:
        self._auto_stage = AutoStage.SameAsIpu
        if len(args) == 1 and isinstance(args[0], AutoStage):
            self._auto_stage, args = args[0], ()
        super().__init__(Slot(_as_stage(given), number) for number, given in enumerate(args))

    def backendOptions(self) -> dict[str, int]:
        return {"execution_mode": 0}


class ShardedExecution(PipelinedExecution):
    """The stages take turns on one micro-batch, so only one IPU works at a time."""

    def backendOptions(self) -> dict[str, int]:
        return {"execution_mode": 1}


def _as_phase(given: Phase | Stage | str | Sequence[Stage | str]) -> Phase:
    if isinstance(given, Phase):
        return given
    return Phase(*given) if isinstance(given, list | tuple) else Phase(given)  # type: ignore[arg-type]


class PhasedExecution(Strategy):
    """Each phase loads its weights from streaming memory, so a model can be larger than its IPUs."""

    _is_serial: bool

    def __init__(self, *phases: Phase | Stage | str | Sequence[Stage | str]) -> None:
        if len(phases) == 1 and isinstance(phases[0], list) and Phase in map(type, phases[0]):
            phases = tuple(phases[0])
        require(phases, "There is currently no AutoStage for PhasedExecution: list the phases")
        self._phases = [_as_phase(given) for given in phases]
        self._tensors_liveness = Liveness.AlwaysLive
        self._separate_backward_phase = False
        super().__init__(Slot(s, number) for number, phase in enumerate(self._phases) for s in phase.stages)

    def phase(self, phase: int) -> Phase:
        require(isinstance(phase, int) and phase >= 0, "Phases are identified by positive integers")
        return self._phases[phase]

    def useSeparateBackwardPhase(self, use: bool = True) -> Self:
        """Otherwise the backward pass starts in the last forward phase."""
        require(isinstance(use, bool), f"useSeparateBackwardPhase takes a bool, not {use!r}")
        self._separate_backward_phase = use
        return self

    def backendOptions(self) -> dict[str, int]:
        return {
            "execution_mode": 2,
            "separate_backward_phase": self._separate_backward_phase,
            "serial_phases_execution": self._is_serial,
            "tensors_liveness": int(self._tensors_liveness),
        }


class ParallelPhasedExecution(PhasedExecution):
    """Even phases run on even IPUs and odd phases on odd ones."""

    _is_serial = False

    def sendTensorsOffChipAfterFwd(self, off_chip: bool = True) -> Self:
        require(isinstance(off_chip, bool), f"sendTensorsOffChipAfterFwd takes a bool, not {off_chip!r}")
        self._tensors_liveness = Liveness.OffChipAfterFwd if off_chip else Liveness.AlwaysLive
        return self


class SerialPhasedExecution(PhasedExecution):
    """The phases run one after another on the same IPUs."""

    _is_serial = True

    def setTensorsLiveness(self, liveness: Liveness) -> Self:
        require(isinstance(liveness, Liveness), f"{liveness!r} is not a poptorch.Liveness")
        self._tensors_liveness = liveness
        return self
