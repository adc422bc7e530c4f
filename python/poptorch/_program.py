"""A model that has been captured, scheduled and compiled for one set of arguments."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from ipusim import _compile, _stop
from ipusim._arrays import Array
from ipusim._library import lib
from ipusim._schedule import Role, Schedule
from ipusim._session import Stream

from . import _aten as _aten  # the rules
from . import _batches, _hooks, _overlap, _staleness
from ._arguments import Arguments, Call
from ._capture import dtypes
from ._capture.tensors import unrecorded
from ._capture.trace import Captured, Port, capture
from ._errors import Error
from ._optimizer_link import OptimizerLink
from ._plan import ANCHOR_KINDS, Plan
from ._structure import emptied, map_tensors, tensors_in
from ._timing import Timing
from ._weights import Weights, state_of
from .options import Options

_SEEDS = 2**64


class _Anchor(NamedTuple):
    tensor: str
    kind: int
    period: int


def _refuse_backward(*_args: object, **_keywords: object) -> None:
    raise Error(
        "backward() cannot be called explicitly on outputs of a PopTorch model. If you're using a "
        "trainingModel, the backwards pass is performed automatically when invoking the model. If you're "
        "using an inferenceModel, you should use a trainingModel instead."
    )


def _check_buffers(model: torch.nn.Module, options: Options, plan: Plan, captured: Captured) -> None:
    buffers = dict(model.named_buffers(remove_duplicate=False))
    for name in options._Popart.options.get("updatableNamedBuffers", ()):
        if name not in buffers:
            raise Error(f"updatableNamedBuffers names '{name}', but the model's buffers are {list(buffers)}")
    written = [state.name for state in captured.state if state.is_written]
    if written and max(plan.input_groups) > 0 and options.broadcast_buffers:
        raise Error(
            "PopTorch does not support broadcasting buffers. If your model is able to tolerate buffers "
            "becoming out of sync between replicas, you can disable buffer broadcasting using "
            f"poptorch.Options.broadcastBuffers(False).\nforward writes to {', '.join(written[:3])}"
        )


class Program:
    """`groups` has, for each parameter whose first axis is for groups of replicas, each replica's group."""

    def __init__(
        self,
        model: torch.nn.Module,
        call: Call,
        options: Options,
        plan: Plan,
        optimizer: OptimizerLink | None,
        groups: Mapping[str, list[int]],
    ) -> None:
        self._plan = plan
        self.arguments = Arguments(model.forward, call)
        self._inputs = [_batches.micro_batch(plan, *item) for item in self.arguments.tensors.items()]
        self._result: Any = None
        _staleness.refresh(state_of(model).values())
        captured = capture(model, lambda x: self._forward(model, x), self._inputs, bool(optimizer), groups)
        _check_buffers(model, options, plan, captured)

        _overlap.check_options(captured.builder, options)
        self.schedule = Schedule()
        self.schedule.set("shapes-only", _stop.is_next())
        self.options, self.device = plan.prepare(self.schedule)
        for name, numbers in groups.items():
            self.schedule.set("groups", numbers, name)
        if optimizer:
            self.schedule.set_loss(None)
            optimizer.configure(self.schedule, {id(s.real): s.name for s in captured.state})
        self._add_anchors(captured, options)
        self.schedule.build(captured.builder.module, self.options)
        plan.finish(self.schedule)
        source = self.schedule.source(lib.IPU_FRONT_END_POPTORCH, captured.builder.layer_starts)
        self.session = _compile.load(self.schedule.program, self.options, source)
        for connect in captured.builder.connectors:
            connect(self.session)
        steps = _batches.item_count(plan, lib.IPU_ANCHOR_ALL, 1)
        self.timing = Timing(
            [self._time(port.name, False, steps) for port in self._inputs],
            [self._time(a.tensor, True, _batches.item_count(plan, a.kind, a.period)) for a in self._outputs],
        )
        self.weights = Weights(model, self.schedule, bool(optimizer))

    def _forward(self, model: Callable[..., Any], tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        args, keywords = self.arguments.filled(tensors)
        with _hooks.around_capture(), self._plan.capturing():
            result = model(*args, **keywords)
        with unrecorded():
            self._result = emptied(result)
        return tensors_in(result)

    def _add_anchors(self, captured: Captured, options: Options) -> None:
        usual = (self._plan.output_kind, self._plan.output_period)
        self._outputs = [_Anchor(port.name, *usual) for port in captured.outputs]
        self._written = {
            i: _Anchor(p.name, lib.IPU_ANCHOR_ALL, 1) for i, p in captured.written_inputs.items()
        }
        self._anchored = {
            label: _Anchor(tensor, *(usual if is_default else (ANCHOR_KINDS[mode], period)))
            for label, (tensor, is_default, mode, period) in options.anchored_tensors.items()
        }
        anchors = [*self._outputs, *self._written.values(), *self._anchored.values()]
        self._anchors = list({anchor.tensor: anchor for anchor in anchors}.values())
        for anchor in self._anchors:
            self.schedule.add_anchor(*anchor)

    def attach(self) -> None:
        self.schedule.attach(self.session, copies_all=False, skips=Role.WEIGHT)
        self.weights.to_device(self.session)

    @property
    def seed(self) -> int | None:
        return self.schedule.fetch_seed(self.session)

    @seed.setter
    def seed(self, seed: int) -> None:
        self.session.seed_rounding(seed % _SEEDS)
        self.schedule.upload_seed(self.session, seed % _SEEDS)

    def _stream(self, name: str, is_output: bool) -> Stream | None:
        stream = self.session.streams.get((name, is_output))
        return stream if stream and stream.is_used else None

    def _time(self, name: str, is_output: bool, items: int) -> Array:
        stream = self._stream(name, is_output)
        return self.session.time(stream, items) if stream else np.zeros((0, 2))

    def _bind_input(self, port: Port, tensor: torch.Tensor) -> None:
        if stream := self._stream(port.name, False):
            items = _batches.dealt(self._plan, port.name, tensor)
            self.session.bind(stream, items, items.shape[0] * items.shape[1])

    def _bind_output(self, anchor: _Anchor) -> torch.Tensor:
        found = self.schedule.type_of(anchor.tensor)
        if found is None:
            raise Error(f"anchorTensor names '{anchor.tensor}', which is not among getTensorNames()")
        count = _batches.item_count(self._plan, anchor.kind, anchor.period)
        tensor = torch.zeros(
            _batches.joined_shape(found.shape, count), dtype=getattr(torch, found.dtype.name)
        )
        if stream := self._stream(anchor.tensor, True):
            self.session.bind(stream, dtypes.to_array(tensor), count)
        return tensor

    def run(self, tensors: Sequence[torch.Tensor]) -> tuple[Any, dict[str, torch.Tensor]]:
        """Gives the model's result, and the anchored tensors."""
        with self.session.turn():
            for port, tensor in zip(self._inputs, tensors, strict=True):
                self._bind_input(port, tensor)
            found = {anchor.tensor: self._bind_output(anchor) for anchor in self._anchors}
            self.session.run()
        for index, anchor in self._written.items():
            _batches.write_back(self._plan, tensors[index], found[anchor.tensor])
        for anchor in self._outputs:
            found[anchor.tensor].backward = _refuse_backward  # type: ignore[method-assign]
        outputs = (found[anchor.tensor] for anchor in self._outputs)
        result = map_tensors(lambda _: next(outputs), self._result)
        return result, {label: found[anchor.tensor] for label, anchor in self._anchored.items()}
