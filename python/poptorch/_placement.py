"""Where the blocks of one capture put its ops, and what that asks of the device."""

import itertools
from collections.abc import Hashable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ipusim._devices import SYSTEM_IPUS

from ._errors import Error
from ._logging import logger
from ._option_group import require
from ._strategies import PhasedExecution, PipelinedExecution, Strategy
from .enums import AutoStage, Liveness

UNPLACED = -1
# Activations leave the chip only if their reader is some phases away, so these put idle phases in between.
_PHASE_STRIDES = {Liveness.OffChipAfterFwdNoOverlap: 2, Liveness.OffChipAfterEachPhase: 4}
_IDLE_PHASES_BEFORE_BACKWARD = 3


class Recorder(Protocol):
    """The part of a capture that blocks steer."""

    @property
    def op_count(self) -> int: ...

    def place(self, ipu: int, stage: int = UNPLACED, phase: int = UNPLACED) -> None: ...

    def refuse_ops(self, reason: str | None) -> None: ...


class Request(NamedTuple):
    """A block as the user wrote it, at `line`."""

    user_id: Hashable
    ipu: int | None
    line: str


@dataclass
class Span:
    """Consecutive ops with one placement. `step` is their stage or their phase."""

    label: str
    ipu: int
    step: int
    first_op: int


class Placement:
    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy
        self._spans: list[Span] = []  # of those that have ended, only the ones with ops
        self._auto_ids = itertools.count()
        self._owned_ids: dict[object, str] = {}
        self._auto_stages: dict[Hashable, int] = {}

    def start(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._enter("the ops before any Block", 0, 0)

    def finish(self) -> None:
        self._drop_if_empty()
        self._recorder.refuse_ops(None)
        self._recorder.place(UNPLACED)
        del self._recorder

    def restart_auto_ids(self) -> None:
        self._auto_ids = itertools.count()

    def begin(self, request: Request, owner: object = None) -> None:
        """An `owner` that has no id keeps the first that it is given, however often it is called."""
        block = request.user_id
        if block is None or block == "":
            block = self._owned_ids.get(owner) or str(next(self._auto_ids))
            if owner is not None:
                self._owned_ids[owner] = block
        label = f"Block '{block}' ({request.line})"
        ipu, step = self._resolve(block, request.ipu, label)
        if not isinstance(ipu, int) or ipu < 0:
            raise Error(f"{label} is on IPU {ipu!r}, which is not there: IPUs are numbered from 0")
        if ipu >= SYSTEM_IPUS:
            raise Error(
                f"Too many IPUs requested ({ipu + 1}). {label} is on IPU {ipu}, which is not there: "
                f"a system has IPUs 0 to {SYSTEM_IPUS - 1}"
            )
        self._check_parity(ipu, step, label)
        logger.debug("Starting %s: ipu=%d %s=%d", label, ipu, "phase" if self.is_phased else "stage", step)
        self._enter(label, ipu, step)

    def end(self, request: Request) -> None:
        self._recorder.refuse_ops(
            f"No active Block, all the ops must belong to a Block: the one at {request.line} has ended. "
            "Put this op in a Block, or use BeginBlock, which lasts until the next one"
        )

    def _resolve(self, block: Hashable, ipu: int | None, label: str) -> tuple[int, int]:
        strategy = self._strategy
        if isinstance(strategy, PipelinedExecution) and not strategy._slots:
            stage = self._auto_stage(strategy._auto_stage, block, ipu, label)
            return stage if ipu is None else ipu, stage
        slot = strategy._slot_of(block, label)
        ipu = ipu if slot.stage._ipu is None else slot.stage._ipu
        if not isinstance(strategy, PhasedExecution):
            return slot.number if ipu is None else ipu, slot.number
        if ipu is None:
            raise Error(f"{label} has no IPU: give it an ipu_id, or use Stage.ipu or Phase.ipus")
        return ipu, slot.number * _PHASE_STRIDES.get(strategy._tensors_liveness, 1)

    def _auto_stage(self, rule: AutoStage, block: Hashable, ipu: int | None, label: str) -> int:
        if rule is AutoStage.AutoIncrement:  # stage 0 is for the ops before any block
            return self._auto_stages.setdefault(block, len(self._auto_stages) + 1)
        if ipu is not None:
            self._auto_stages[block] = ipu
        require(
            block in self._auto_stages,
            f"poptorch.AutoStage.SameAsIpu was selected but no IPU was specified for block {block}: "
            f"{label} needs an ipu_id, or a strategy that lists it",
        )
        return self._auto_stages[block]

    def _check_parity(self, ipu: int, phase: int, label: str) -> None:
        strategy = self._strategy
        if isinstance(strategy, PhasedExecution) and not strategy._is_serial and (ipu - phase) % 2:
            raise Error(
                "When phases are executed in parallel: even phases must run on even IPUs and odd phases on "
                f"odd IPUs, but {label} is in phase {phase} on IPU {ipu}"
            )

    def _drop_if_empty(self) -> None:
        if self._spans and self._spans[-1].first_op == self._recorder.op_count:
            self._spans.pop()

    def _enter(self, label: str, ipu: int, step: int) -> None:
        self._drop_if_empty()
        self._spans.append(Span(label, ipu, step, self._recorder.op_count))
        if self.is_phased:
            self._recorder.place(ipu, UNPLACED, step)
        else:
            self._recorder.place(ipu, step)

    @property
    def is_phased(self) -> bool:
        return isinstance(self._strategy, PhasedExecution)

    @property
    def used_ipus(self) -> set[int]:
        return {span.ipu for span in self._spans} or {0}

    def explain_ipus(self, replicas: int) -> str:
        last = max(self._spans, key=lambda span: span.ipu, default=None)
        start = f"{last.label} is on IPU {last.ipu}, so a" if last and last.ipu else "A"
        return f"{start} replica takes {max(self.used_ipus) + 1}, and the replicationFactor is {replicas}."

    def stages(self) -> list[Span]:
        """The start of each forward stage. As on hardware, every move to another IPU counts as one."""
        by_ipu = [next(run) for _, run in itertools.groupby(self._spans, lambda span: span.ipu)]
        by_step = {span.step: span for span in reversed(self._spans)}
        return max(by_ipu, [by_step[step] for step in sorted(by_step)], key=len)

    def warn_of_returns(self) -> None:
        """The schedule refuses a return that data follows, but it knows nothing of strategies."""
        for before, after in itertools.pairwise(self._spans):
            if after.step < before.step:
                logger.warning(
                    "%s goes back from stage %d to stage %d, so it cannot use the results in between. To "
                    "return to an IPU in a new stage, use PipelinedExecution(AutoStage.AutoIncrement)",
                    *(after.label, before.step, after.step),
                )
                return

    def phase_count(self) -> int:
        count = max((span.step for span in self._spans), default=0) + 1
        strategy = self._strategy
        if not isinstance(strategy, PhasedExecution):
            return 0
        if strategy._tensors_liveness is not Liveness.AlwaysLive:
            return count + _IDLE_PHASES_BEFORE_BACKWARD
        return count + strategy._separate_backward_phase


active: ContextVar[Placement | None] = ContextVar("placement", default=None)
