"""The part of a session that builds, compiles and runs its program."""

import copy
import operator
from collections.abc import Sequence

import numpy as np

from ipusim import _compile
from ipusim._arrays import Array
from ipusim._devices import DeviceInfo
from ipusim._enums import DeviceType, Instrumentation, SyntheticDataMode
from ipusim._errors import Error, check, popart_runtime_error, poplar_exception
from ipusim._library import ffi, lib
from ipusim._log import get_logger
from ipusim._patterns import Patterns
from ipusim._report import Report, summary_text
from ipusim._schedule import Role
from ipusim._session import Session
from ipusim._session_options import SessionOptions

from ._data_flow import DataFlow, InputShapeInfo
from ._model_io import ModelSource
from ._optimizers import Optimizer
from ._program import Program
from ._step_io import IStepIO, Ports
from ._stored_model import StoredModel
from .tensorinfo import TensorInfo

_WORD, _STATES = 1 << 32, 1 << 64
_STATE_STEP = 0x9E3779B97F4A7C15  # odd, so that every state is visited


class RunningSession:
    """The constructor builds the program, and prepareDevice compiles it."""

    def __init__(
        self,
        source: ModelSource,
        flow: DataFlow,
        device: DeviceInfo,
        shapes: InputShapeInfo | None,
        patterns: Patterns | None,
        given: SessionOptions | None,
        name: str,
        loss: str | None = None,
        optimizer: Optimizer | None = None,
    ) -> None:
        if not isinstance(device, DeviceInfo):
            raise Error(f"Must pass a valid deviceInfo to {type(self).__name__}::createFromOnnxModel")
        if not isinstance(flow, DataFlow):
            raise TypeError(f"dataFlow must be a DataFlow, but got {flow!r}")
        self._device, self._name = device, name
        self._options = copy.deepcopy(given or SessionOptions())
        self._program = Program(
            StoredModel(source),
            copy.copy(flow),
            device,
            shapes or InputShapeInfo(),
            patterns or Patterns(),
            self._options,
            loss,
            optimizer,
        )
        _compile.request_report(self._program.options, self._options, name)
        self._schedule = self._program.schedule
        self._compiled: Session | None = None
        self._is_frozen = loss is None and self._options.constantWeights
        self._awaits_weights = False
        self._is_loaded = self._has_run = False
        self._seed = int(self._program.options.get("seed"))

    @property
    def dataFlow(self) -> DataFlow:
        return self._program.flow

    @property
    def replicationFactor(self) -> int:
        return self._program.replicas

    @property
    def accumulationFactor(self) -> int:
        return self._options.accumulationFactor

    def getInfo(self, tensorId: str) -> TensorInfo:
        return TensorInfo(*self._program.type_of(tensorId))

    def getAllTensorIds(self) -> set[str]:
        """The model's tensors, their gradients, and what the session keeps from run to run."""
        made = (name for node in self._program.model.proto.graph.node for name in node.output)
        names = {*made, *self._program.input_shapes, *self._program.model.tensors, *self._schedule.kept}
        names |= {f"Gradient___{name}" for name in names}
        return {name for name in names if self._schedule.type_of(name)}

    getTensorIds = getAllTensorIds

    def initAnchorArrays(self) -> dict[str, Array]:
        """Each has axes for the batches, the micro-batches and the replicas, where there are several."""
        arrays = {}
        for name in self.dataFlow.anchors():
            dtype, shape = self._program.type_of(name)
            counts = (*self._program.anchor_steps(name), self.replicationFactor)
            arrays[name] = np.zeros([*(count for count in counts if count > 1), *shape], dtype)
        return arrays

    def prepareDevice(self, loadEngine: bool = True) -> None:
        if not self._compiled:
            compiled = self._program.load()
            self._schedule.attach(compiled)
            self._compiled, self._ports = compiled, self._program.ports(compiled)
            get_logger("devicex").info("Graph compiled")
        if loadEngine and self._device.type is not DeviceType.OfflineIpu:
            self.loadEngineAndConnectStreams()

    def loadEngineAndConnectStreams(self) -> None:
        if not self._compiled:
            raise popart_runtime_error(
                "Trying to load an engine but no compiled engine. Did you forget to call prepareDevice()?"
            )
        if self._device.type is DeviceType.OfflineIpu:
            raise popart_runtime_error("Trying to load an engine on an offline device")
        self._device.attach()
        if not self._is_loaded:
            get_logger("devicex").info("Engine loaded")
        self._is_loaded = True

    def _loaded(self, action: str) -> Session:
        if self._device.type is DeviceType.OfflineIpu:
            raise popart_runtime_error("Offline IPU device is not configured for execution")
        if not self._compiled:
            raise popart_runtime_error(
                f"Devicex::prepare() must be called before Devicex::{action} is called."
            )
        self.loadEngineAndConnectStreams()
        return self._compiled

    def run(self, stepio: IStepIO, debugName: str = "") -> None:
        compiled = self._loaded("run(const IStepIO &)")
        if debugName:
            compiled.name_run(debugName)
        self._run(stepio, self._ports)

    def _run(self, stepio: IStepIO, ports: Ports) -> None:
        if not isinstance(stepio, IStepIO):
            raise TypeError(f"run takes a PyStepIO or a PyStepIOCallback, but got {stepio!r}")
        if self._awaits_weights:
            raise popart_runtime_error(
                "Must call weightsFromHost before run as the model has initializers "
                "and the session has been created in training mode"
            )
        with ports.session.turn():
            if self._options.enableStochasticRounding:
                ports.session.seed_rounding(self._device._rounding_state)
                self._device._rounding_state = (self._device._rounding_state + _STATE_STEP) % _STATES
            stepio._run(ports)
        self._has_run = True

    def getReport(self) -> Report:
        if not self._compiled or not self._options.compileEngine:
            raise popart_runtime_error("Session must have been prepared before a report can be fetched")
        if self._device.type is DeviceType.Cpu:
            raise poplar_exception("Profiling is disabled for current device type.")
        return self._compiled.report()

    def getSummaryReport(self, resetProfile: bool = True) -> str:  # noqa: ARG002
        """Its cycles are those of the last run alone, so there is nothing to reset."""
        return summary_text(self.getReport())

    def getSerializedGraph(self) -> bytes:
        """The program as ipusim's own text, since there is no Poplar graph."""
        text = ffi.new("const char **")
        check(lib.ipu_module_dump(self._schedule.program, text))
        return bytes(ffi.string(text[0]))

    def getCycleCount(self, id: str = "") -> int:
        """Of the last run, or for "inner_ipu_<n>", the mean for one of its micro-batches."""
        if not self._has_run:
            raise popart_runtime_error("Must call run before getCycleCount.")
        if not self._options.instrumentWithHardwareCycleCounter:
            raise popart_runtime_error(
                "SessionOption 'instrumentWithHardwareCycleCounter' must be set to true in order to measure "
                "cycle count"
            )
        inner = [f"inner_ipu_{ipu}" for ipu in range(self._device.numIpus // self.replicationFactor)]
        ids = {Instrumentation.Outer: [""], Instrumentation.Inner: inner}
        if not any(id in ids[kind] for kind in self._options.hardwareInstrumentations):
            raise popart_runtime_error(
                f"Invalid id for cycle counter, '{id}'. "
                "Make sure you have set SessionOption::hardwareInstrumentations correctly."
            )
        cycles = int(self._loaded("cycleCountTensorToHost").profile()["cycles"])
        return cycles // (self.dataFlow.batchesPerStep() * self.accumulationFactor) if id else cycles

    def setRandomSeed(self, seedValue: int) -> None:
        """Seeds the random ops and stochastic rounding."""
        if self._schedule.with_roles(Role.SEED) or self._options.enableStochasticRounding:
            self._loaded("setRandomSeedFromHost(uint64_t)")
        if not 0 <= operator.index(seedValue) < _STATES:
            raise TypeError(f"a seed is from 0 to 2^64 - 1, but got {seedValue}")
        self._seed = self._device._rounding_state = int(seedValue)
        if self._compiled:
            self._schedule.upload_seed(self._compiled, self._seed)

    def getRandomSeed(self) -> int:
        """The seed that would make the random ops go on from where they are."""
        seed = self._schedule.fetch_seed(self._loaded("getRandomSeedToHost()"))
        return self._seed if seed is None else seed

    def _has_rng_state(self, verb: str) -> bool:
        if not self._options.enableLoadAndOffloadRNGState:
            raise popart_runtime_error(
                f"Trying to {verb} the RNG state, but the session option enableLoadAndOffloadRNGState must "
                "be set to True."
            )
        self._loaded("getRngStateToHost" if verb == "get" else "setRngStateFromHost")
        return self._options.syntheticDataMode is SyntheticDataMode.Off

    def getRNGState(self) -> list[int]:
        """The state of stochastic rounding."""
        return list(divmod(self._device._rounding_state, _WORD)) if self._has_rng_state("get") else []

    def setRNGState(self, rngValue: Sequence[int]) -> None:
        if not self._has_rng_state("set"):
            return
        if len(rngValue) != 2:
            raise popart_runtime_error(
                f"Devicex::setRngStateValue received rngState of size {len(rngValue)}; was expecting size 2"
            )
        self._device._rounding_state = (int(rngValue[0]) * _WORD + int(rngValue[1])) % _STATES
