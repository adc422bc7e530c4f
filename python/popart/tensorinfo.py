"""The element type and shape of a tensor."""

import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from ipusim._enums import DataType

from . import _data_types


def _extents(shape: Any) -> list[int]:
    if isinstance(shape, str):  # "(2,3)"
        return [int(word) for word in shape.strip("()").replace(",", " ").split()]
    return [operator.index(extent) for extent in shape]


class TensorInfo:
    """Made from an array, or from an element type and a shape: `TensorInfo("FLOAT", [2, 3])`."""

    def __init__(self, *args: Any) -> None:
        if len(args) == 1 and isinstance(args[0], np.ndarray | np.generic):
            args = (args[0].dtype, args[0].shape)
        if len(args) != 2:
            raise TypeError(f"Can not create TensorInfo with args {args}")
        self._shape: list[int] = []
        self.set(*args)

    def set(self, dataType: Any, shape: Iterable[int] | None = None, metaShape: Iterable[int] = ()) -> None:
        self._type = _data_types.data_type(dataType)
        self._meta_shape = _extents(metaShape)
        if shape is not None:
            self._shape = _extents(shape)

    def shape(self) -> list[int]:
        return list(self._shape)

    def metaShape(self) -> list[int]:
        return list(self._meta_shape)

    def rank(self) -> int:
        return len(self._shape)

    def dim(self, i: int) -> int:
        return self._shape[i]

    def nelms(self) -> int:
        return math.prod(self._shape)

    def nbytes(self) -> int:
        return self.nelms() * _data_types.element_bytes(self._type)

    def dataType(self) -> DataType:
        return self._type

    def data_type(self) -> str:
        return self._type.name

    def data_type_lcase(self) -> str:
        return _data_types.lower_name(self._type)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorInfo) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"TensorInfo({self._type.name!r}, {self._shape})"


def getTensorInfo(array: Any) -> TensorInfo:
    return TensorInfo(np.asarray(array))
