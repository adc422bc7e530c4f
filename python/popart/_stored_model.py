"""A session's ONNX model: reading it, handing it to the importer, and saving it with new weights."""

import contextlib
import copy
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper

from ipusim._arrays import Array
from ipusim._errors import Error, create, popart_runtime_error
from ipusim._files import is_stream, replacing, sync
from ipusim._library import Pointer, encode, ffi, lib

from . import _external_data
from ._model_io import ModelSource, graphs_of, load_model, read_array, store_array, tensors_of

_LAST_IR_WITH_INITIALIZERS_AS_INPUTS = 3
_STATE_NAME = re.compile("___|^PreviousLossScaling_|^lossScaleUpdateFactor$|^Histogram_counter$")


def _external(tensor: TensorProto) -> dict[str, str]:
    is_external = tensor.data_location == TensorProto.EXTERNAL
    return {entry.key: entry.value for entry in tensor.external_data} if is_external else {}


def _set_external(tensor: TensorProto, **entries: object) -> None:
    merged = _external(tensor) | entries
    tensor.data_location = TensorProto.EXTERNAL
    del tensor.external_data[:]
    for key, value in merged.items():
        tensor.external_data.add(key=key, value=str(value))


def _dtype_of(tensor: TensorProto) -> np.dtype[np.generic]:
    return np.dtype(helper.tensor_dtype_to_np_dtype(tensor.data_type))


def _as_bytes(tensor: TensorProto, value: Array) -> bytes:
    return (value if value.dtype.names else value.astype(_dtype_of(tensor), copy=False)).tobytes()


class StoredModel:
    """Optimizer state that was saved in the model is set apart from its graph."""

    def __init__(self, source: ModelSource) -> None:
        self.proto = load_model(source)
        self._path = _external_data.path_of(source)
        self._folder = self._path.parent if self._path else Path()
        self._checked: set[Path] = set()  # once only, as a save may replace the link that allowed them
        graph = self.proto.graph
        read = {name for inner in graphs_of(graph) for node in inner.node for name in node.input}
        state = {t.name for t in graph.initializer if _STATE_NAME.search(t.name) and t.name not in read}
        self.state = {t.name: TensorProto.FromString(t.SerializeToString()) for t in self._find(state)}
        for entries in (graph.initializer, graph.input):
            for index in reversed(range(len(entries))):
                if entries[index].name in state:
                    del entries[index]
        self.tensors = {tensor.name: tensor for tensor in graph.initializer} | self.state

    def _find(self, names: set[str]) -> list[TensorProto]:
        return [tensor for tensor in self.proto.graph.initializer if tensor.name in names]

    def _file_of(self, tensor: TensorProto) -> Path:
        """ONNX looks beside the model, and PopART in the working directory."""
        location = _external(tensor).get("location", "")
        for path in (self._folder / location, Path(location)):
            if path.is_file():
                if path.resolve() not in self._checked:
                    self._checked.add(_external_data.check(tensor.name, path, self._path))
                return path
        raise Error(f"Unrecognised file name '{location}' for the external data of tensor '{tensor.name}'")

    def value_of(self, name: str) -> Array:
        tensor = self.tensors[name]
        return self._read_external(tensor) if _external(tensor) else read_array(tensor)

    def _read_external(self, tensor: TensorProto) -> Array:
        value = np.empty(tuple(tensor.dims), _dtype_of(tensor))
        with self._file_of(tensor).open("rb") as file:
            file.seek(int(_external(tensor).get("offset", 0)))
            if file.readinto(value.reshape(-1).view(np.uint8).data) != value.nbytes:
                raise Error(f"{file.name} ends before the data of tensor '{tensor.name}' does")
        return value

    def parse(self) -> Pointer:
        """An ipu_onnx, which finds external data by paths below one folder."""
        external = [tensor for tensor in tensors_of(self.proto) if _external(tensor)]
        locations = [_external(tensor).get("location") for tensor in external]
        files = [self._file_of(tensor).resolve() for tensor in external]
        folder = os.path.commonpath([file.parent for file in files]) if files else None
        for tensor, file in zip(external, files, strict=True):
            _set_external(tensor, location=os.path.relpath(file, folder))
        data = self.proto.SerializeToString()
        for tensor, location in zip(external, locations, strict=True):
            _set_external(tensor, location=location)
        return create("ipu_onnx", lib.ipu_onnx_parse, data, len(data), encode(folder) if folder else ffi.NULL)

    def _add_state(self, name: str, value: Array) -> TensorProto:
        """It is stored wherever its weight is."""
        tensor = TensorProto(name=name, dims=value.shape)
        tensor.data_type = helper.np_dtype_to_tensor_dtype(value.dtype)
        weight = self.tensors.get(name.partition("___")[2])
        if weight and _external(weight):
            _set_external(tensor, location=_external(weight)["location"])
        return tensor

    def save(self, path: Path, values: Mapping[str, Array]) -> None:
        """As in PopART, external data is updated where it is. If it may not be, it goes beside `path`."""
        retyped = {n for n, t in self.state.items() if n in values and values[n].dtype != _dtype_of(t)}
        for name in retyped:  # it is saved anew, so as not to lose precision
            del self.state[name], self.tensors[name]
        added = {
            name: self._add_state(name, x) for name, x in sorted(values.items()) if name not in self.tensors
        }
        saved = onnx.ModelProto()
        saved.CopyFrom(self.proto)
        for tensor in (self.state | added).values():
            saved.graph.initializer.append(tensor)
            if saved.ir_version <= _LAST_IR_WITH_INITIALIZERS_AS_INPUTS:
                saved.graph.input.append(
                    helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
                )
        with contextlib.ExitStack() as stack:
            model_file = stack.enter_context(replacing(path))
            files: dict[Path, BinaryIO] = {}

            def draft_of(file: Path, keeps_contents: bool) -> BinaryIO:
                if file not in files:
                    files[file] = stack.enter_context(replacing(file, file if keeps_contents else None))
                return files[file]

            placed = self._write_tensors(saved, path, values, draft_of)
            model_file.write(_serialised(saved))
            for file in (model_file, *files.values()):  # none is replaced unless there is room for all
                sync(file)
        self.state |= placed  # the next save uses the same bytes of the file
        self.tensors |= placed

    def _write_tensors(
        self,
        saved: onnx.ModelProto,
        path: Path,
        values: Mapping[str, Array],
        draft_of: Callable[[Path, bool], BinaryIO],
    ) -> dict[str, TensorProto]:
        """Returns the state that it has added to the ends of the model's own files."""
        tensors = list(tensors_of(saved))
        sources = [self._file_of(tensor) if _external(tensor) else None for tensor in tensors]
        beside = _external_data.file_beside(path, filter(None, sources))
        placed = {}
        for index, (tensor, source) in enumerate(zip(tensors, sources, strict=True)):
            value = values.get(tensor.name) if index < len(saved.graph.initializer) else None
            if source and not _external_data.may_update(source, _external(tensor)["location"], path):
                if is_stream(path):
                    raise Error(f"{path} is not a file, so the data of '{tensor.name}' cannot go beside it")
                value = self._read_external(tensor) if value is None else value
                del tensor.external_data[:]
                _set_external(tensor, location=beside.name)
                _write_external(draft_of(beside, False), tensor, value, is_new=True)
            elif source and value is not None:
                is_new = tensor.name not in self.tensors
                _write_external(draft_of(source.resolve(), True), tensor, value, is_new)
                if is_new:
                    placed[tensor.name] = copy.deepcopy(tensor)
            elif value is not None:
                _write_inline(tensor, value)
        return placed

    def move_external(self, old: str, new: str) -> None:
        start = f"Updating externally saved tensor location from file '{old}' to file '{new}', but file"
        if Path(new).exists():
            raise popart_runtime_error(f"{start} '{new}' already exists")
        moved = [tensor for tensor in self.tensors.values() if _external(tensor).get("location") == old]
        if not moved and not Path(old).exists():
            raise popart_runtime_error(f"{start} '{old}' does not exist")
        if not moved:
            raise popart_runtime_error(f"No ONNX model initializers have external location set to '{old}'")
        with contextlib.suppress(OSError):
            Path(new).parent.mkdir(parents=True, exist_ok=True)
        with replacing(Path(new), start_from=self._file_of(moved[0])):
            _external_data.admit(Path(new))
        for tensor in moved:
            _set_external(tensor, location=new)


def _write_external(file: BinaryIO, tensor: TensorProto, value: Array, is_new: bool) -> None:
    data = _as_bytes(tensor, value)
    if is_new:
        _set_external(tensor, offset=file.seek(0, os.SEEK_END), length=len(data))
    file.seek(int(_external(tensor).get("offset", 0)))
    file.write(data)


def _write_inline(tensor: TensorProto, value: Array) -> None:
    if tensor.HasField("raw_data") or value.dtype.names:
        tensor.raw_data = _as_bytes(tensor, value)
    else:
        store_array(tensor, value.astype(_dtype_of(tensor), copy=False))


def _serialised(model: onnx.ModelProto) -> bytes:
    try:
        data: bytes = model.SerializeToString()
    except Exception as error:  # each implementation of protobuf has its own
        raise Error(f"the model cannot be saved ({error}): use Builder.saveInitializersExternally") from None
    return data
