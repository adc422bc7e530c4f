"""The part of a session that moves and saves its weights. The host has its own copy of each."""

import functools
import os
from pathlib import Path

import numpy as np

from ipusim._arrays import Array, check_fits
from ipusim._enums import DeviceType
from ipusim._errors import Error, popart_runtime_error, suggestion
from ipusim._log import get_logger
from ipusim._schedule import Kept, Role

from . import _executable
from ._model_io import ModelSource
from ._program import as_saved
from ._session_runs import RunningSession
from ._step_io import PyWeightsIO
from ._stored_model import StoredModel
from ._variable_settings import VariableRetrievalMode

_COMPILED_IN = "its value is compiled into the program, as that of a shape or another setting is"


class SessionWithWeights(RunningSession):
    @property
    def _compiled_in(self) -> set[str]:
        model = self._program.model
        return model.tensors.keys() - model.state.keys() - self._schedule.kept.keys()

    @functools.cached_property
    def _replicas_values(self) -> dict[str, Array]:
        """What weightsToHost found on each replica, for the weights that ask for all of them."""
        return {}

    def _streamed(self) -> list[Kept]:
        roles = [Role.WEIGHT]
        if not self._options.disableOptimizerStateTensorStreams:
            roles.append(Role.OPTIMIZER_STATE)
        if not self._options.disableGradAccumulationTensorStreams:
            roles.append(Role.ACCUMULATOR)
        return self._schedule.with_roles(*roles)

    def weightsFromHost(self) -> None:
        compiled = self._loaded("weightsFromHost")
        for kept in self._streamed():
            kept.upload(compiled)
        self._awaits_weights = False

    def weightsToHost(self) -> None:
        compiled = self._loaded("weightsToHost")
        for kept in () if self._awaits_weights else self._streamed():
            kept.download(compiled)
            if self._is_retrieved_from_all(kept.name) and not kept.is_sharded:
                values = np.empty((self._program.total_replicas, *kept.type.shape), kept.type.dtype)
                for replica in range(self._program.total_replicas):
                    compiled.read(kept.name, replica, values[replica : replica + 1])
                self._replicas_values[kept.name] = values

    def _is_retrieved_from_all(self, name: str) -> bool:
        settings = self._program.variables.get(name)
        return settings is not None and settings.getRetrievalMode() is VariableRetrievalMode.AllReplicas

    def _on_host(self, name: str) -> Array:
        if name not in self._schedule.kept and name in self._program.model.tensors:
            value = self._program.model.value_of(name)[np.newaxis]
        else:
            value = self._kept(name).host
        if not self._is_retrieved_from_all(name):
            return value
        groups = self._program.groups.get(name, [0] * self._program.total_replicas)
        return self._replicas_values.get(name, value[groups])

    def _kept(self, name: str) -> Kept:
        if name not in self._schedule.kept:
            if name in self._compiled_in:
                raise popart_runtime_error(f"'{name}' is not one of the session's weights: {_COMPILED_IN}")
            hint = suggestion(name, self._schedule.kept)
            raise popart_runtime_error(f"'{name}' is not one of the session's weights{hint}")
        return self._schedule.kept[name]

    def readWeights(self, weightsIo: PyWeightsIO) -> None:
        """Copies the host's weights, which weightsToHost brings up to date."""
        for name, array in weightsIo._arrays.items():
            value = self._on_host(name)
            _check_size(name, array, value)
            _check_copy(f"weight '{name}'", value, array.dtype)
            if not array.flags.writeable:
                raise popart_runtime_error(f"the array for weight '{name}' is read-only")
            array[...] = value.reshape(array.shape)

    def writeWeights(self, weightsIo: PyWeightsIO) -> None:
        """Sets the host's weights, which weightsFromHost sends to the device."""
        if self._is_frozen:
            raise popart_runtime_error(
                "Cannot call writeWeights when constantWeights is set. Set `constantWeights` to False in the "
                "`SessionOption`s when initialising the session to enable this behaviour."
            )
        for name, array in weightsIo._arrays.items():
            _check_size(name, array, self._kept(name).host)
            _check_copy(f"the array for weight '{name}'", array, self._kept(name).type.dtype)
        for name, array in weightsIo._arrays.items():
            host = self._kept(name).host
            host[...] = array.reshape(host.shape)
            self._replicas_values.pop(name, None)

    def resetHostWeights(
        self,
        modelProtoOrFilename: ModelSource,
        ignoreWeightsInModelWithoutCorrespondingHostWeight: bool = False,
    ) -> None:
        if self._is_frozen:
            raise popart_runtime_error("Cannot call resetHostWeights when constantWeights is set")
        saved, kept = StoredModel(modelProtoOrFilename), self._schedule.kept
        for name in saved.tensors:
            is_known = name in kept or name in self._program.model.tensors
            if not is_known and not ignoreWeightsInModelWithoutCorrespondingHostWeight:
                hint = suggestion(name, kept)
                raise popart_runtime_error(f"resetWeights, no tensor '{name}' in tensors{hint}")
        for name in sorted(saved.tensors.keys() & self._compiled_in):
            if not np.array_equal(saved.value_of(name), self._program.model.value_of(name)):
                get_logger().warn(f"resetHostWeights cannot change '{name}': {_COMPILED_IN}")
        self._reset({name: saved.value_of(name) for name in saved.tensors if name in kept})
        self._awaits_weights = self._program.loss is not None and bool(self._program.model.tensors)

    def _reset(self, values: dict[str, Array]) -> None:
        for name, value in values.items():
            self._program.check_saved(self._kept(name), value)
        for name, value in values.items():
            self._program.reset(name, value)
            self._replicas_values.pop(name, None)

    def _saved_values(self) -> dict[str, Array]:
        return {kept.name: as_saved(kept) for kept in self._streamed()}

    def modelToHost(self, fn: str | os.PathLike[str]) -> None:
        """Saves the model with the device's weights and optimizer state."""
        self.weightsToHost()
        self._program.model.save(Path(fn), self._saved_values())

    def updateExternallySavedTensorLocations(self, fromLocation: str, toLocation: str) -> None:
        """Copies a file of external data. modelToHost then writes to the copy."""
        self._program.model.move_external(os.fspath(fromLocation), os.fspath(toLocation))

    def compileAndExport(self, filename: str | os.PathLike[str]) -> None:
        """Checks that the program fits, and saves the model and the host's weights for loadExecutable."""
        if not self._device._is_hardware:
            kind = "ipu-model" if self._device.type is DeviceType.IpuModel else self._device.type.name.lower()
            raise Error(f"Executables for device type {kind} cannot be saved")
        self.prepareDevice(loadEngine=False)
        _executable.save(Path(filename).expanduser(), self._program, self._saved_values())

    def loadExecutable(self, filename: str | os.PathLike[str]) -> None:
        """Takes the weights of a file that the same program exported. prepareDevice compiles it again."""
        self._reset(_executable.load(Path(filename).expanduser(), self._program))


def _check_copy(what: str, source: Array, dtype: np.dtype[np.generic]) -> None:
    if source.dtype.kind == "f" and dtype.kind in "biu":
        raise popart_runtime_error(f"{what} is {source.dtype}, which cannot be copied to {dtype}")
    check_fits(what, source, dtype)


def _check_size(name: str, array: Array, value: Array) -> None:
    if array.size != value.size:
        raise popart_runtime_error(
            f"weight '{name}' has {value.size} elements, but its array has {array.size}"
        )
