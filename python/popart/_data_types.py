"""One element type under its four names: PopART's, its strings', NumPy's and ONNX's."""

from typing import Any

import numpy as np
from onnx import TensorProto

from ipusim._enums import DataType
from ipusim._errors import Error, suggestion

_ODD_NAMES = {DataType.FLOAT: "float32", DataType.DOUBLE: "float64"}
_BY_LOWER_NAME = {_ODD_NAMES.get(kind, kind.name.lower()): kind for kind in DataType}
_LOWER_NAMES = {kind: name for name, kind in _BY_LOWER_NAME.items()}
_NOT_IN_NUMPY = {DataType.FLOAT8_143: 1, DataType.FLOAT8_152: 1, DataType.BFLOAT16: 2}  # with their bytes


def lower_name(kind: DataType) -> str:
    return _LOWER_NAMES[kind]


def element_bytes(kind: DataType) -> int:
    if kind in (DataType.STRING, DataType.UNDEFINED):
        raise Error(f"elements of type {kind.name} have no size")
    return _NOT_IN_NUMPY.get(kind) or np.dtype(lower_name(kind)).itemsize


def data_type(given: Any) -> DataType:
    """From a DataType, a name such as "FLOAT", or a NumPy type."""
    if isinstance(given, DataType):
        return given
    if isinstance(given, str):
        if given not in DataType.__members__:
            hint = suggestion("FLOAT" if given.upper() == "FLOAT32" else given, DataType.__members__)
            raise Error(f"no ONNX type {given}, they're [{', '.join(DataType.__members__)}].{hint}")
        return DataType[given]
    if not isinstance(given, np.dtype | type):
        raise TypeError(f"{given!r} is not an element type")
    dtype = np.dtype(given)
    name = dtype.names[0] if dtype.names else dtype.name  # float8 arrays have one named field
    if name not in _BY_LOWER_NAME:
        raise Error(f"PopART has no element type for NumPy's {dtype}")
    return _BY_LOWER_NAME[name]


def to_onnx(kind: DataType) -> int:
    return int(getattr(TensorProto, kind.name, TensorProto.UNDEFINED))


def from_onnx(number: int) -> DataType:
    return DataType.__members__.get(TensorProto.DataType.Name(number), DataType.UNDEFINED)
