"""Sessions, which run an ONNX model or train it."""

import functools
from typing import Any

from ipusim import _instances
from ipusim._devices import DeviceInfo
from ipusim._errors import Error, OutOfMemoryException
from ipusim._patterns import Patterns
from ipusim._schedule import Role
from ipusim._session_options import SessionOptions

from ._data_flow import DataFlow, InputShapeInfo
from ._model_io import ModelSource
from ._optimizers import Optimizer
from ._program import Program
from ._session_weights import SessionWithWeights
from ._step_io import IStepIO, Ports

__all__ = ["InferenceSession", "OutOfMemoryException", "TrainingSession"]


class InferenceSession(SessionWithWeights):
    def __init__(
        self,
        fnModel: ModelSource,
        dataFlow: DataFlow,
        deviceInfo: DeviceInfo,
        inputShapeInfo: InputShapeInfo | None = None,
        patterns: Patterns | None = None,
        userOptions: SessionOptions | None = None,
        name: str = "inference",
    ) -> None:
        super().__init__(fnModel, dataFlow, deviceInfo, inputShapeInfo, patterns, userOptions, name)


class TrainingSession(SessionWithWeights):
    def __init__(
        self,
        fnModel: ModelSource,
        dataFlow: DataFlow,
        loss: str,
        optimizer: Optimizer,
        deviceInfo: DeviceInfo,
        inputShapeInfo: InputShapeInfo | None = None,
        patterns: Patterns | None = None,
        userOptions: SessionOptions | None = None,
        name: str = "training",
    ) -> None:
        if not isinstance(loss, str) or not isinstance(optimizer, Optimizer):
            raise TypeError(
                f"training takes a tensor's name and an optimizer, but got {loss!r} and {optimizer!r}"
            )
        super().__init__(
            fnModel, dataFlow, deviceInfo, inputShapeInfo, patterns, userOptions, name, loss, optimizer
        )
        self._awaits_weights = bool(self._program.model.tensors)

    def updateOptimizerFromHost(self, optimizer: Optimizer) -> None:
        """Changes the values that are not constant, without compiling again."""
        optimizer._update(self._schedule.handle)
        for kept in self._schedule.with_roles(Role.HYPERPARAMETER) if self._compiled else ():
            kept.upload(self._loaded("optimizerFromHost"))

    def broadcastWeights(self, rootRank: int = 0) -> None:
        """Gives every instance the host weights of that one. weightsFromHost sends them to the device."""
        for kept in self._schedule.with_roles(Role.WEIGHT):
            _instances.broadcast(rootRank, kept.host)
            self._replicas_values.pop(kept.name, None)

    def run(self, *arguments: Any, **named: Any) -> None:
        """Takes a program's name first, or else trains."""
        if "programHandle" in named or (arguments and isinstance(arguments[0], str)):
            self._run_forward_pass(*arguments, **named)
        else:
            super().run(*arguments, **named)

    @functools.cached_property
    def _forward_pass(self) -> tuple[Program, Ports]:
        program = self._program.forward_pass()
        compiled = program.load()
        program.schedule.attach(compiled)
        return program, program.ports(compiled)

    def _run_forward_pass(self, programHandle: str, stepio: IStepIO, debugName: str = "") -> None:  # noqa: ARG002
        compiled = self._loaded("run(const IStepIO &)")
        if (
            programHandle != "implicitPipeliningFwdOnly"
            or not self._options.createImplicitPipeliningFwdOnlyProgram
        ):
            raise Error(f"[Devicex::run] Program {programHandle} not found.")
        program, ports = self._forward_pass
        for weight in program.schedule.with_roles(Role.WEIGHT):
            weight.host[...] = self._kept(weight.name).fetch(compiled)
            weight.upload(ports.session)
        seed = self._schedule.fetch_seed(compiled)
        if seed is not None:  # the two programs draw from one sequence
            program.schedule.upload_seed(ports.session, seed)
        self._run(stepio, ports)
        seed = program.schedule.fetch_seed(ports.session)
        if seed is not None:
            self._schedule.upload_seed(compiled, seed)
