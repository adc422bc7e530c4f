"""The object that stands for a model on IPUs, through compiling, attaching, running and destroying."""

import os
import sys
import time
import weakref
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch

from . import _export, _ownership, _replica_groups
from ._arguments import Call
from ._errors import Error, as_poptorch_errors
from ._logging import WarnOnce, logger
from ._optimizer_link import OptimizerLink
from ._plan import Plan
from ._printing import module_repr
from ._program import Program
from ._timing import Latency, Timing
from .enums import ConnectionType
from .options import Options

_NOT_COMPILED = "Model has not been compiled or has been destroyed."


def _own_copy(options: Options | None) -> Options:
    if options is None:
        return Options()
    if not isinstance(options, Options):
        raise Error(f"Invalid type: 'options' is of type {type(options)} (Expected poptorch.Options)")
    options._freeze()
    return options.clone()


def _shallow_copy(model: torch.nn.Module) -> torch.nn.Module:
    """It shares the tensors and layers, but keeps today's plain attributes.

    copy.copy would go through the hooks for pickling, which a parametrized module refuses.
    """
    other: torch.nn.Module = object.__new__(_ownership.own_class(model))
    vars(other).update(vars(model), _compiled_call_impl=None)  # which would call the original
    return other


class PoplarExecutor:
    """Call it as the model. Attributes that it lacks are the model's."""

    def __init__(
        self,
        model: torch.nn.Module,
        options: Options | None,
        training: bool,
        optimizer: torch.optim.Optimizer | None = None,
    ) -> None:
        self._program: Program | None = None
        self._user_model = model
        self._model = _shallow_copy(model)
        self._options = _own_copy(options)
        self._plan = Plan(self._options, training)
        self._options._freeze()
        self._link = OptimizerLink(optimizer, model, self._options) if training else None
        self._groups: dict[str, list[int]] = {}
        self._modes: dict[str, bool] = {}  # whether each layer was in training mode when it was compiled
        self._anchored: dict[str, torch.Tensor] = {}
        self._warn_once = WarnOnce()
        self._is_attached = False
        self._seed = self._plan.seed
        self._compilation_time = timedelta()
        self._process = os.getpid()
        if training:
            _ownership.claim(model, self)

    def __getattr__(self, name: str) -> Any:
        if name == "_user_model":  # as in an object that is being unpickled
            raise AttributeError(name)
        found = getattr(self._user_model, name)
        if isinstance(found, torch.nn.Parameter):
            return _replica_groups.groupable(found, name, self._plan.total_replicas, self._groups)
        return found

    def __repr__(self) -> str:
        return module_repr(self._user_model)

    def __getstate__(self) -> dict[str, Any]:
        if self._program:
            raise Error(
                "A compiled model cannot be pickled or copied. Save its state_dict(), use its save(), or "
                "call destroy() first."
            )
        return vars(self)

    def __del__(self) -> None:
        # The trained weights must not go with the executor. A forked child has no device to ask.
        if vars(self).get("_process") == os.getpid() and not sys.is_finalizing():
            self.destroy()

    @property
    def model(self) -> torch.nn.Module:
        return self._user_model

    @property
    def options(self) -> Options:
        return self._options

    @property
    def _optimizer(self) -> torch.optim.Optimizer | None:
        return self._link.optimizer if self._link else None

    def _compiled(self) -> Program:
        if self._program is None:
            raise Error(_NOT_COMPILED)
        return self._program

    def isCompiled(self) -> bool:
        return self._program is not None

    def compile(self, /, *args: Any, **kwargs: Any) -> None:
        """Only the shapes and dtypes of the tensors matter."""
        if self._link is None:  # an eval() since wrapping has reached the layers, which are shared
            self._model.training &= self._user_model.training
        self._compile(Call(args, kwargs))

    def _compile(self, call: Call) -> None:
        if self._program:
            logger.warning("Call to compile() ignored: the executable is already compiled")
            return
        start = time.monotonic()
        with as_poptorch_errors():
            self._program = Program(self._model, call, self._options, self._plan, self._link, self._groups)
        self._compilation_time = timedelta(seconds=time.monotonic() - start)
        self._modes = {name: layer.training for name, layer in self._model.named_modules()}
        if self._options.connection_type == ConnectionType.Always:
            try:
                self.attachToDevice()
            except Error:
                self._program = None  # so that compile() can be tried again once the IPUs are free
                raise

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._options.connection_type == ConnectionType.Never:
            raise AssertionError(
                "Trying to run a model on an offline device (ConnectionType.Never): use "
                "model.compile(inputs) instead of model(inputs)"
            )
        if not self._program:
            self.compile(*args, **kwargs)
        program = self._compiled()
        tensors = program.arguments.tensors_of(Call(args, kwargs))
        if not self._is_attached:
            self.attachToDevice()
        if self._modes[""] and not self._user_model.training:
            self._warn_once(
                "eval() has no effect on a model that was compiled in training mode. To evaluate it, call "
                "eval() and then wrap it with poptorch.inferenceModel."
            )
        with as_poptorch_errors():
            if self._link:
                if name := program.weights.held_elsewhere():
                    self._warn_once(
                        f"Another trainingModel has its own copy of {name}, and neither sees the other's "
                        "updates. Between them, call copyWeightsToHost() on one and copyWeightsToDevice() "
                        "on the other."
                    )
                self._link.before_run()
                program.weights.mark_host_stale(self._fetcher())
            elif program.weights.were_trained_elsewhere():
                logger.debug("Implicit copyWeightsToDevice()")
                self.copyWeightsToDevice()
            if name := program.weights.edited_on_host():
                self._warn_once(
                    f"{name} has changed on the host, but the IPU runs with its own copy until "
                    "copyWeightsToDevice() is called."
                )
            result, self._anchored = program.run(tensors)
        return result

    def _fetcher(self) -> Any:
        """It does not keep the executor, and so its IPUs, alive."""
        executor = weakref.ref(self)
        return lambda: (alive := executor()) and alive.copyWeightsToHostIfNeeded()

    def isAttachedToDevice(self) -> bool:
        return self._is_attached

    def attachToDevice(self) -> None:
        program = self._compiled()
        if self._options.connection_type == ConnectionType.Never:
            raise AssertionError("Trying to attach to an offline device (ConnectionType.Never)")
        if self._is_attached:
            raise Error("Device is already attached")
        with as_poptorch_errors():
            program.weights.ready()
            if not program.device.attach():
                raise Error(f"Failed to acquire {program.device}: it is in use by another model")
            program.attach()
            self._is_attached = True
            program.seed = int(program.options.get("seed")) if self._seed is None else self._seed
            if self._link:
                executor = weakref.ref(self)
                self._link.connect(
                    program.schedule, program.session, lambda: getattr(executor(), "_is_attached", False)
                )

    def detachFromDevice(self) -> None:
        program = self._compiled()
        if not self._is_attached:
            raise Error("Device is not attached")
        self.copyWeightsToHostIfNeeded()
        self._seed = self.rng_state[0]
        if self._link:
            self._link.disconnect()
        program.device.detach()
        self._is_attached = False

    def destroy(self) -> None:
        """Frees the IPUs, after fetching what training changed. Another call would compile again."""
        if self._is_attached:
            self.detachFromDevice()
        self._program, self._seed = None, self._plan.seed
        _ownership.release(self._user_model, self)

    def copyWeightsToHostIfNeeded(self) -> bool:
        if not (self._program and self._program.weights.is_host_stale):
            return False
        logger.debug("Implicit copyWeightsToHost()")
        self.copyWeightsToHost()
        return True

    def copyWeightsToHost(self) -> None:
        program = self._compiled()
        if self._is_attached:
            with as_poptorch_errors():
                program.weights.to_host(program.session)

    def copyWeightsToDevice(self) -> None:
        program = self._compiled()
        if self._is_attached:  # or else attaching will
            with as_poptorch_errors():
                program.weights.to_device(program.session)

    def copyNamedBuffersToDevice(self) -> None:
        program = self._compiled()
        names = self._options._Popart.options.get("updatableNamedBuffers")
        if names is None:
            raise Error("No named buffers marked as updatable via updatableNamedBuffers option")
        if self._is_attached:
            with as_poptorch_errors():
                program.weights.to_device(program.session, names)

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> Any:
        """The model's, followed by a copy to the device."""
        result = self._user_model.load_state_dict(state_dict, strict)
        if self._is_attached:
            logger.debug("load_state_dict: implicit copyWeightsToDevice()")
            self.copyWeightsToDevice()
        return result

    def setOptimizer(self, optimizer: torch.optim.Optimizer) -> None:
        if self._link is None:
            raise Error("setOptimizer is for a trainingModel, but this is an inferenceModel")
        with as_poptorch_errors():
            self._link.replace(optimizer)

    @property
    def rng_state(self) -> list[int]:
        """Setting it to an earlier value repeats the random numbers from there."""
        program = self._compiled()
        seed = program.seed if self._is_attached else None
        return [seed if seed is not None else self._seed or 0]

    @rng_state.setter
    def rng_state(self, state: list[int]) -> None:
        program = self._compiled()
        self._seed = state[0]
        if self._is_attached:
            program.seed = state[0]

    def getTensorNames(self) -> list[str]:
        """What anchorTensor can name."""
        if not self._program:
            raise AssertionError("Model must be compiled before calling getTensorNames")
        return self._program.schedule.tensor_names()

    def getAnchoredTensor(self, short_name: str) -> torch.Tensor:
        if short_name not in self._anchored:
            raise AssertionError(f"No tensor with name {short_name} found.")
        return self._anchored[short_name]

    def compilationTime(self) -> timedelta:
        """ipusim's, which says nothing about the vendor's compiler."""
        if not self._program:
            raise Error("Please compile the model before obtaining compilation time.")
        return self._compilation_time

    def cycleCount(self) -> int:
        """Modelled, for the last call."""
        if not self._options._Popart.options.get("instrumentWithHardwareCycleCounter"):
            raise Error("Cycle count logging is disabled. Please set option logCycleCount to True to enable.")
        cycles = self._program.session.profile()["cycles"] if self._program else 0
        if not cycles:
            raise Error("Please run the model at least once before obtaining cycle count.")
        return int(cycles)

    @property
    def _timing(self) -> Timing:
        return self._program.timing if self._program else Timing([], [])

    def getPerfCounters(self) -> dict[str, list[list[float]]]:
        """When each transfer of the last call started and ended. These seconds are modelled."""
        return self._timing.counters()

    def getHostIpuLatency(self) -> Latency:
        return self._timing.latency("first asked", "last in")

    def getComputeLatency(self) -> Latency:
        return self._timing.latency("last in", "last ready")

    def getIpuHostLatency(self) -> Latency:
        return self._timing.latency("first ready", "last out")

    def getLatency(self) -> Latency:
        return self._timing.latency("first asked", "last out")

    def compileAndExport(self, filename: str, *args: Any, export_model: bool = True, **kwargs: Any) -> None:
        self.compile(*args, **kwargs)
        self.save(filename, export_model)

    def save(self, filename: str, export_model: bool = True, save_rng_state: bool = True) -> None:
        """For `poptorch.load`. Without the model, only `loadExecutable` can use the file."""
        example = self._compiled().arguments.example
        contents = {"args": example.args, "kwargs": example.keywords, "training": self._link is not None}
        contents["modes"] = self._modes
        if export_model:
            state = self._optimizer.state_dict() if self._optimizer else None
            contents |= {"model": self._user_model, "optimizer": self._optimizer, "optimizer_state": state}
            contents |= {"options": self._options, "groups": self._groups}
        if save_rng_state:
            contents["rng_state"] = self.rng_state
        _export.write(Path(filename), contents)

    def loadExecutable(self, filename: str) -> None:
        """Compiles for the inputs, and the layers' modes, that the file records."""
        contents = _export.read(Path(filename))
        if contents["training"] != (self._link is not None):
            raise Error(
                f"{filename} was exported from a {'training' if contents['training'] else 'inference'}Model"
            )
        self._compile_as_exported(contents)

    def _compile_as_exported(self, contents: Mapping[str, Any]) -> None:
        layers = dict(self._model.named_modules())
        before = {name: layer.training for name, layer in layers.items()}
        try:
            for name, layer in layers.items():
                layer.training = contents["modes"].get(name, layer.training)
            self._compile(Call(contents["args"], contents["kwargs"]))
        finally:
            for name, layer in layers.items():
                layer.training = before[name]
