"""Compiling an Ir and running it."""

import numbers
import os
from collections.abc import Iterable, Mapping
from types import TracebackType
from typing import Literal, TypeVar

import numpy as np

from ipusim import Error, _session
from ipusim._arrays import Array, check_fits, narrowed
from ipusim._compile import compile_for
from ipusim._devices import DeviceInfo, DeviceManager
from ipusim._enums import DeviceType
from ipusim._session_options import explicit_options
from ipusim._streaming import run_on_arrays

from . import _stream_checks, dtypes
from ._weights import Weights, check_file_is_whole
from .ir import Ir
from .streams import DeviceToHostStream, HostToDeviceStream
from .tensor import Constant, HostScalarTensor, Variable
from .utils import _to_device_info, downcast_np_dtypes, to_numpy

d2hStreamBufferMaps = Mapping[DeviceToHostStream, Array]
h2dStreamBufferMaps = Mapping[HostToDeviceStream, HostScalarTensor]
StreamBufferMaps = h2dStreamBufferMaps | d2hStreamBufferMaps

_Self = TypeVar("_Self", bound="Session")
_Stored = TypeVar("_Stored", bound=Variable | Constant)


class _Internals:
    """`Session._pb_session`: private in name, but real programs call these."""

    def __init__(self, program: _session.Session, weights: Weights) -> None:
        self._program = program
        self._weights = weights

    def setEngineIsLoaded(self, is_loaded: bool) -> None:
        self._weights.are_on_device &= is_loaded

    def weightsFromHost(self) -> None:
        self._weights.upload_all()

    def getCycleCount(self) -> int:
        return int(self._program.profile()["cycles"])


class Session:
    """Compiles `ir` as it is now, for "ipu_hw", "ipu_model", "cpu" or a popart.DeviceInfo.

    Entering `with session:` attaches to the device and sends it the variables. Leaving fetches them, unless
    `weights_to_host_on_exit` is off or an exception is passing. Of nested blocks, the outermost counts.
    """

    def __init__(
        self,
        ir: Ir,
        device_desc: Literal["ipu_hw", "ipu_model", "cpu"] | DeviceInfo = "cpu",
        weights_to_host_on_exit: bool = True,
    ) -> None:
        if not isinstance(ir, Ir):
            raise TypeError(f"A Session needs a popxl.Ir, not {ir!r}.")
        self.ir_ = ir
        self._has_read_only_memmap = ir._has_read_only_memmap
        self.weights_to_host_on_exit = weights_to_host_on_exit and not self._has_read_only_memmap
        self._transfers, self._replicas = ir.num_host_transfers, ir.instance_replication_factor
        least_device = _device_for(device_desc, self._replicas)
        self._program = compile_for(least_device, ir._module, ir._options, explicit_options())
        self._ipus: int = self._program.profile()["ipus"] * self._replicas // ir.replication_factor
        self._device = self._compiled_for = _device_for(device_desc, self._ipus)
        self._check_device()
        self._weights = Weights(self._program, ir, spares_host=not weights_to_host_on_exit)
        self._pb_session = _Internals(self._program, self._weights)
        self._was_attached_stack: list[bool | DeviceInfo] = []
        ir._is_prepared = True
        self._inputs, self._outputs = ir.get_all_h2d_streams(), ir.get_all_d2h_streams()
        self._connect_printers()
        ir._draw_if_chosen("Final")
        if self.is_attached:
            self.weights_from_host()

    @property
    def ir(self) -> Ir:
        return self.ir_

    @property
    def is_attached(self) -> bool:
        return self._device.isAttached

    def __enter__(self: _Self) -> _Self:
        self._check_device()
        was_attached = self.is_attached
        if self._device.type is DeviceType.OfflineIpu:
            self._was_attached_stack.append(self._device)
            self._device = self._device._online()
        else:
            self._was_attached_stack.append(was_attached)
        if not was_attached:
            self._device.attach()
            try:
                self.weights_from_host()
            except BaseException:
                self._leave(fetches_weights=False)
                raise
        return self

    def __exit__(self, exc_type: object, exc_value: object, exc_tb: TracebackType | None) -> None:
        self._leave(fetches_weights=exc_type is None and self.weights_to_host_on_exit)

    def run(
        self, inputs: h2dStreamBufferMaps | None = None, downcast_inputs: bool = True
    ) -> dict[DeviceToHostStream, Array]:
        """Runs the main graph once. Arrays have the shapes that `create_host_outputs` describes."""
        self._require_attached()
        outputs = self.create_host_outputs()
        self.run_with_outputs(inputs, outputs, downcast_inputs)
        return outputs

    def run_with_outputs(
        self,
        inputs: h2dStreamBufferMaps | None = None,
        outputs: d2hStreamBufferMaps | None = None,
        downcast_inputs: bool = True,
    ) -> None:
        """As `run`, into the caller's arrays. `downcast_inputs` lets 64-bit data feed other streams."""
        self._require_attached()
        inputs = _stream_checks.by_stream("inputs", inputs)
        arrays = {stream: _as_array(data) for stream, data in inputs.items()}
        outputs = _stream_checks.by_stream("outputs", outputs)
        self._validate_run_inputs(arrays)
        self._validate_run_outputs(outputs)
        for stream, array in arrays.items():
            if (
                not downcast_inputs
                and array.dtype in downcast_np_dtypes
                and array.dtype != stream.dtype.as_numpy()
            ):
                raise Error(f"input stream '{stream.tensor_id}' carries {stream.dtype}, not {array.dtype}")
        keyed = {(stream.tensor_id, False): array for stream, array in arrays.items()}
        keyed |= {(stream.tensor_id, True): array for stream, array in outputs.items()}
        with self._program.turn():
            if not self._weights.are_on_device:
                self._weights.upload_all()
            self._weights.mark(host_is_current=False)
            run_on_arrays(
                self._program, {self._program.streams[key]: keyed[key] for key in keyed}, self._replicas
            )

    def expected_inputs(self) -> list[HostToDeviceStream]:
        return sorted(self._inputs, key=lambda stream: stream.tensor_id)

    def create_host_outputs(self) -> dict[DeviceToHostStream, Array]:
        """Zeros for each output, shaped (num_host_transfers, replicas, *shape) less any count of 1."""
        return {
            stream: np.zeros(self._full_input_shape(stream.shape), stream.dtype.as_numpy())
            for stream in self._expected_outputs()
        }

    def weights_from_host(self) -> None:
        self._require_attached()
        self._weights.upload_all()

    def weights_to_host(self) -> None:
        """Also flushes the files of memory-mapped variables."""
        if self._has_read_only_memmap:
            raise Error("The variables cannot be copied to the host: one of them is a read-only memmap.")
        self._require_attached()
        self._weights.download_all()
        self._weights.flush()

    def get_tensor_data(self, tensor: Variable | Constant) -> Array:
        """While attached, the value on the device. Copy it to keep it: a later fetch may overwrite it."""
        return self.get_tensors_data([tensor])[tensor]

    def get_tensors_data(self, tensors: Iterable[_Stored]) -> dict[_Stored, Array]:
        wanted = list(tensors)
        for tensor in wanted:
            if not isinstance(tensor, Variable | Constant):
                raise TypeError(f"{tensor} is not of type Constant or Variable, so it has no data to get.")
        variables = [self._own(tensor) for tensor in wanted if isinstance(tensor, Variable)]
        if variables and self.is_attached and not self._weights.host_is_current:
            self.weights_to_host()
        return {t: self._weights.read(t) if isinstance(t, Variable) else t._data for t in wanted}

    def write_variable_data(self, tensor: Variable, data: Array | float) -> None:
        """Sets the variable on the host and, while attached, on the device. Dtype and shape must match."""
        self.write_variables_data({tensor: data})

    def write_variables_data(self, tensors: Mapping[Variable, Array | float]) -> None:
        arrays = {variable: _checked_data(variable, data) for variable, data in tensors.items()}
        variables = [self._own(variable) for variable in arrays]
        with self._program.turn():
            for variable in variables:
                check_file_is_whole(variable)
            for variable in variables:
                variable._storage.write(arrays[variable])
            if self.is_attached:
                self._weights.upload(variables)

    def _own(self, variable: Variable) -> Variable:
        if variable not in self._weights:
            raise ValueError(f"Variable {variable.id} was not in {self.ir} when this session was made.")
        return variable

    def _connect_printers(self) -> None:
        for name, printer in self.ir._printers.items():
            if stream := self._program.streams.get((name, True)):
                self._program.listen(stream, lambda _replica, item, p=printer: p(np.resize(item, p.shape)))  # type: ignore[misc]

    def _set_device(self, device: DeviceInfo) -> None:
        self._device = device

    def _check_device(self) -> None:
        if not self._device._is_like(self._compiled_for):
            raise Error(f"this session was compiled for {self._compiled_for}, and cannot use {self._device}")
        if self._device.numIpus < self._ipus:
            raise Error(f"the program needs {self._ipus} IPUs, but its device has {self._device.numIpus}")

    def _leave(self, fetches_weights: bool) -> None:
        before = self._was_attached_stack.pop()
        if before is True:
            return
        try:
            if fetches_weights:
                self.weights_to_host()
            self._program.flush_profile()
        finally:
            self._device.detach()
            self._weights.are_on_device = False
            self._weights.mark(host_is_current=True)
            if isinstance(before, DeviceInfo):
                self._device = before

    def _require_attached(self) -> None:
        if not self.is_attached:
            raise ValueError(
                "Must be attached to device before calling a runtime function: use `with session:`."
            )

    def _expected_outputs(self) -> list[DeviceToHostStream]:
        return sorted(self._outputs, key=lambda stream: stream.tensor_id)

    def _full_input_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*_stream_checks.leading_dims(self._transfers, self._replicas), *shape)

    def _validate_run_inputs(self, inputs: Mapping[HostToDeviceStream, Array]) -> None:
        _stream_checks.check_streams("input", inputs, self._inputs)
        for stream, array in inputs.items():
            _stream_checks.check_shape(stream, array, self._transfers, self._replicas)

    def _validate_run_outputs(self, outputs: d2hStreamBufferMaps) -> None:
        _stream_checks.check_streams("output", outputs, self._outputs)
        for stream, array in outputs.items():
            if not isinstance(array, np.ndarray):
                raise TypeError(f"Output stream {stream.tensor_id} needs a NumPy array, not a {type(array)}.")
            _stream_checks.check_shape(stream, array, self._transfers, self._replicas)


def _device_for(description: str | DeviceInfo, ipus: int) -> DeviceInfo:
    """Devices come in powers of two."""
    if isinstance(description, DeviceInfo):
        return description
    count = 1 << (ipus - 1).bit_length()
    if system := os.environ.get("POPXL_OFFLINE_DEVICE"):
        return DeviceManager().createOfflineIpuFromSystemString(system, count)
    return _to_device_info(description, count)


def _as_array(data: HostScalarTensor) -> Array:
    return np.asarray(data) if isinstance(data, np.ndarray) else to_numpy(data, downcast=False, copy=False)


def _checked_data(variable: Variable, data: Array | float) -> Array:
    if not isinstance(variable, Variable):
        name = getattr(variable, "id", variable)
        raise TypeError(f"Tensor {name} is not of type Variable, so its data cannot be written.")
    dtype = variable.dtype.as_numpy()
    if isinstance(data, numbers.Number) and variable.dtype in (dtypes.float8_143, dtypes.float8_152):
        raise TypeError(
            f"Data for variable {variable.id} must be passed in as an np.array with dtype {dtype}."
        )
    array = to_numpy(data, variable.dtype) if isinstance(data, numbers.Number) else _as_array(data)
    if array.dtype != dtype:
        raise TypeError(
            f"The dtype of the input array {array.dtype} must match that of {variable.id}: {dtype}"
        )
    if array.shape != variable.shape_on_host:
        raise ValueError(
            f"The shape of the input array {array.shape} must match that of {variable.id}: "
            f"{variable.shape_on_host}"
        )
    check_fits(f"the data for variable '{variable.id}'", array, narrowed(dtype))
    if variable._storage.reads_every_replica:
        raise NotImplementedError(
            f'Variable {variable.id} has the retrieval mode "all_replicas", so it cannot be written.'
        )
    if not variable._storage.array.flags.writeable:
        raise ValueError(f"Variable {variable.id} is a read-only memmap, so it cannot be written.")
    return array
