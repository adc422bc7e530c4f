"""Element types."""

import builtins
import itertools
import sys
from typing import Any

import numpy as np

from ipusim import Error
from ipusim._library import decode, lib

# NumPy has no float8, so these are bytes under a field name.
np_dtype_float8_143 = np.dtype([("float8_143", "u1")])
np_dtype_float8_152 = np.dtype([("float8_152", "u1")])

_ENGINE_NAMES = [
    decode(name) for name in itertools.takewhile(builtins.bool, map(lib.ipu_dtype_name, itertools.count()))
]
_NARROWED = {"int64": "int32", "uint64": "uint32", "float64": "float32"}
_NOT_IN_TORCH = ("uint16", "uint32", "uint64", "float8_143", "float8_152")

_STR_TO_POPXL: "dict[str, dtype]" = {}
_NP_TO_POPXL: "dict[np.dtype[Any], dtype]" = {}


class dtype:
    """The type of a tensor's elements. The instances are the module's `float32`, `int8` and so on."""

    _name: str
    _numpy: np.dtype[Any]
    _kind: str  # NumPy's letter

    def __init__(self) -> None:
        raise TypeError(f"Cannot create {self.__module__}.dtype instances.")

    @property
    def name(self) -> str:
        return self._name

    @property
    def is_complex(self) -> builtins.bool:
        return self._kind == "c"

    @property
    def is_int(self) -> builtins.bool:
        return self._kind in "iu"

    @property
    def is_floating_point(self) -> builtins.bool:
        return self._kind == "f"

    @property
    def is_signed(self) -> builtins.bool:
        return self._kind in "ifc"

    @classmethod
    def from_name(cls, name: str) -> "dtype":
        if isinstance(name, str) and name in _STR_TO_POPXL:
            return _STR_TO_POPXL[name]
        raise ValueError(f"There is not a `popxl.dtype` that has a name: {name}.")

    @classmethod
    def as_dtype(cls, type_value: Any) -> "dtype":
        """The dtype for a name, a Python, NumPy or PyTorch type, or an array or tensor."""
        found = _find(type_value) or (hasattr(type_value, "dtype") and _find(type_value.dtype))
        if not found:
            raise ValueError(
                "There is not a `popxl.dtype` that is compatible with value: "
                f"{type_value}, type: {type(type_value)}."
            )
        return found

    def as_numpy(self) -> np.dtype[Any]:
        return self._numpy

    def as_torch(self) -> Any:
        if self._name in _NOT_IN_TORCH:
            raise TypeError(f"`popxl.{self._name}` does not have a corresponding PyTorch dtype.")
        return getattr(__import__("torch"), self._name)

    def __repr__(self) -> str:
        return f"{self.__module__}.{self._name}"

    def __reduce__(self) -> str:
        return self._name  # so that copies and pickles are this very object

    @property
    def _on_device(self) -> "dtype":
        """An IPU holds 64-bit tensors in 32 bits."""
        return _STR_TO_POPXL[_NARROWED.get(self._name, self._name)]

    @property
    def _code(self) -> int:
        """The ipu_dtype of such a tensor on the device."""
        name = self._on_device._name
        if name not in _ENGINE_NAMES:
            raise Error(f"an IPU has no {name}")
        return _ENGINE_NAMES.index(name)


def _checked(given: object) -> dtype:
    if not isinstance(given, dtype):
        raise TypeError(f"Expected a popxl.dtype, such as popxl.float32, not {given!r}.")
    return given


def _from_code(code: int) -> dtype:
    return _STR_TO_POPXL[_ENGINE_NAMES[code]]


def _find(value: Any) -> dtype | None:
    if isinstance(value, dtype):
        return value
    if isinstance(value, str) and value in _STR_TO_POPXL:
        return _STR_TO_POPXL[value]
    if value is builtins.float:
        return float32
    torch = sys.modules.get("torch")  # importing it is slow, and its types cannot exist before that
    if torch and isinstance(value, torch.dtype):
        return _STR_TO_POPXL.get(str(value).removeprefix("torch."))
    try:
        return _NP_TO_POPXL.get(np.dtype(value))
    except (TypeError, ValueError):
        return None


def _define(name: str, stored_as: np.dtype[Any] | None = None) -> dtype:
    new = object.__new__(dtype)
    new._name = name
    new._numpy = np.dtype(name) if stored_as is None else stored_as
    new._kind = new._numpy.kind if stored_as is None else "f"
    _STR_TO_POPXL[name] = _NP_TO_POPXL[new._numpy] = new
    return new


bool = _define("bool")
int8 = _define("int8")
int16 = _define("int16")
int32 = _define("int32")
int64 = _define("int64")
uint8 = _define("uint8")
uint16 = _define("uint16")
uint32 = _define("uint32")
uint64 = _define("uint64")
float8_143 = _define("float8_143", np_dtype_float8_143)
float8_152 = _define("float8_152", np_dtype_float8_152)
float16 = half = _define("float16")
float32 = float = _define("float32")
float64 = double = _define("float64")
complex64 = _define("complex64")
complex128 = _define("complex128")


def __getattr__(name: str) -> Any:
    if name == "_PT_TO_POPXL":
        return {each.as_torch(): each for each in _STR_TO_POPXL.values() if each.name not in _NOT_IN_TORCH}
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
