"""Reading and writing models, and the arrays in them."""

import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import TensorProto, numpy_helper

from ipusim._arrays import Array
from ipusim._errors import Error, create
from ipusim._files import replacing
from ipusim._library import lib

from . import _data_types, _external_data

ModelSource = bytes | str | os.PathLike[str]

_DATA_FIELDS = ("raw_data", "float_data", "double_data", "int32_data", "int64_data", "uint64_data")
_NARROW_BYTES: dict[int, int] = {
    **dict.fromkeys((TensorProto.BOOL, TensorProto.INT8, TensorProto.UINT8), 1),
    **dict.fromkeys((TensorProto.FLOAT16, TensorProto.INT16, TensorProto.UINT16), 2),
}
_PACKED_FLOATS_TAG = bytes([TensorProto.FLOAT_DATA_FIELD_NUMBER << 3 | 2])


def tensors_of(model: onnx.ModelProto) -> Iterator[TensorProto]:
    for graph in graphs_of(model.graph):
        yield from graph.initializer
        yield from (a.t for node in graph.node for a in node.attribute if a.HasField("t"))


def _unpack(model: onnx.ModelProto) -> None:
    """The vendor's PopART fills int32_data with the bytes of narrow elements, where ONNX has one in each."""
    for tensor in tensors_of(model):
        elements, words = math.prod(tensor.dims), len(tensor.int32_data)
        size_bytes = elements * _NARROW_BYTES.get(tensor.data_type, 0)
        if 0 < words < elements and words == (size_bytes + 3) // 4:
            tensor.raw_data = np.array(tensor.int32_data, "<i4").tobytes()[:size_bytes]
            tensor.ClearField("int32_data")


def _fault_of(path: ModelSource) -> str:
    """In the importer's words, which name an empty file or a Git LFS pointer."""
    try:
        create("ipu_onnx", lib.ipu_onnx_open, os.fsencode(path))
    except Error as error:
        return f": {str(error).removeprefix(f'{os.fsdecode(path)}: ')}"
    return ""


def load_model(source: ModelSource) -> onnx.ModelProto:
    """From a serialised model or a file. External data stays where it is."""
    if isinstance(source, onnx.ModelProto):
        raise TypeError("A model is given as a path or as bytes: pass this one's SerializeToString()")
    is_file = os.path.isfile(source)  # noqa: PTH113 - it takes bytes, and ones that cannot be a path
    try:
        data = Path(os.fsdecode(source)).read_bytes() if is_file else source
        model: onnx.ModelProto | None = onnx.ModelProto.FromString(data) if isinstance(data, bytes) else None
    except OSError as error:
        raise Error(f"Failed to open file {os.fsdecode(source)}: {error.strerror}") from None
    except DecodeError:
        model = None
    if model is not None and model.HasField("graph"):
        _unpack(model)
        return model
    if is_file:
        raise Error(f"Failed to parse ModelProto from {os.fsdecode(source)}{_fault_of(source)}")
    shown = source[:100].decode("ascii", "replace") if isinstance(source, bytes) else os.fspath(source)
    raise Error(
        f"Failed to load a ModelProto from the string '{shown}'.\nCheck that it is either a valid path to an "
        "existing onnx model file, or is a valid onnx ModelProto string."
    )


def _external_files(model: onnx.ModelProto) -> Iterator[tuple[str, Path]]:
    for tensor in tensors_of(model):
        if tensor.data_location == TensorProto.EXTERNAL:
            yield from (
                (tensor.name, Path(item.value)) for item in tensor.external_data if item.key == "location"
            )


def load_to_edit(source: ModelSource) -> onnx.ModelProto:
    """The edited model has no folder, so its external data must be found from the working directory."""
    model = load_model(source)
    for name, path in _external_files(model):
        if not path.is_file():
            raise Error(f"Tensor '{name}' has its data in {path}, but it doesn't exist or is not accessible")
        _external_data.admit(_external_data.check(name, path, _external_data.path_of(source)))
    return model


def graphs_of(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph, and all those inside it."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            for inner in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield from graphs_of(inner)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _clear_data(tensor: TensorProto) -> None:
    for field in (*_DATA_FIELDS, "external_data", "data_location"):
        tensor.ClearField(field)


def store_array(tensor: TensorProto, value: Any) -> None:
    """Uses the typed fields that programs written for PopART read, such as `float_data`."""
    array = np.asarray(value)
    number = _data_types.to_onnx(_data_types.data_type(array.dtype))
    if number == TensorProto.UNDEFINED:
        raise Error(f"Unsupported data type for initialized data ({array.dtype})")
    _clear_data(tensor)
    tensor.data_type = number
    tensor.dims[:] = array.shape
    data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    if number == TensorProto.FLOAT:  # far quicker than extending the field
        tensor.MergeFromString(b"".join((_PACKED_FLOATS_TAG, _varint(len(data)), data)))
    elif number in (TensorProto.INT32, TensorProto.INT64):
        (tensor.int32_data if number == TensorProto.INT32 else tensor.int64_data).extend(
            array.ravel().tolist()
        )
    else:
        tensor.raw_data = data


def _external_bytes(tensor: TensorProto) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    try:
        with _external_data.check(tensor.name, Path(entries.get("location", "")), None).open("rb") as file:
            file.seek(int(entries.get("offset", 0)))
            return file.read(int(entries.get("length", -1)))
    except (OSError, ValueError) as error:
        raise Error(f"cannot read the external data of tensor '{tensor.name}': {error}") from None


def read_array(tensor: TensorProto) -> Array:
    """As in PopART, the location of external data is relative to the working directory."""
    if tensor.data_location == TensorProto.EXTERNAL:
        data = _external_bytes(tensor)
        tensor = TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type, raw_data=data)
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError) as error:
        raise Error(f"cannot read tensor '{tensor.name}': {error}") from None


def save_externally(model: onnx.ModelProto, ids: Iterable[str], filename: str | os.PathLike[str]) -> None:
    location = os.fspath(filename)
    if not Path(location).parent.exists():
        raise Error(f"Saving tensor data to file {location}, but its parent directory does not exist")
    initializers = {tensor.name: tensor for tensor in model.graph.initializer}
    extents: dict[str, tuple[int, int]] = {}
    with replacing(location) as file:
        for name in ids:
            if name not in initializers:
                raise Error(f"Tensor '{name}' is not an initializer")
            if name in extents or initializers[name].data_location == TensorProto.EXTERNAL:
                raise Error(f"Tensor '{name}' already has an external data_location")
            data = read_array(initializers[name]).tobytes()
            if not data:
                raise Error(f"Tensor '{name}' has no data to save externally")
            extents[name] = (len(data), file.tell())
            file.write(data)
        for name, path in _external_files(model):
            if path.resolve() == Path(location).resolve():
                raise Error(f"{location} holds the data of tensor '{name}', which would be lost")
    _external_data.admit(Path(location))
    for name, (length, offset) in extents.items():
        tensor = initializers[name]
        _clear_data(tensor)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in (("location", location), ("length", length), ("offset", offset)):
            tensor.external_data.add(key=key, value=str(value))
