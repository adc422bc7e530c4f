"""Tensor's operators, indexing and methods, each of which stands for an op."""

from __future__ import annotations

import importlib
import numbers
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from . import dtypes
from .context import op_debug_context
from .utils import to_numpy

if TYPE_CHECKING:
    from .tensor import Tensor


def _op(name: str) -> Callable[..., Tensor]:
    # Looked up on use, because the ops are built on Tensor.
    op: Callable[..., Tensor] = getattr(importlib.import_module("popxl.ops"), name)
    return op


def _binary(name: str) -> tuple[Callable[[Any, Any], Tensor], Callable[[Any, Any], Tensor]]:
    """An operator and its reflection."""
    return (
        lambda self, other: _op(name)(self, self._ensure_tensor(other)),
        lambda self, other: _op(name)(self._ensure_tensor(other), self),
    )


class Operators:
    __add__, __radd__ = _binary("add")
    __sub__, __rsub__ = _binary("sub")
    __mul__, __rmul__ = _binary("mul")
    __truediv__, __rtruediv__ = _binary("div")
    __mod__, __rmod__ = _binary("fmod")
    __matmul__, __rmatmul__ = _binary("matmul")
    __and__, __rand__ = _binary("logical_and")
    __or__, __ror__ = _binary("logical_or")
    __rpow__ = _binary("pow")[1]

    # Otherwise Python would iterate by indexing, and NumPy would not defer to the reflected operators.
    __iter__ = None
    __contains__ = None
    __array_ufunc__ = None

    def __pow__(self, other: Any) -> Tensor:
        return _op("pow")(self, other)

    def __iadd__(self: Any, other: Any) -> Any:
        """Adds in place. The other augmented assignments make a new tensor."""
        _op("add_")(self, self._ensure_tensor(other))
        return self

    def __neg__(self) -> Tensor:
        return _op("negate")(self)

    def __invert__(self) -> Tensor:
        return _op("logical_not")(self)

    @property
    def T(self) -> Tensor:
        return self.transpose()

    @property
    def T_(self) -> Tensor:
        return self.transpose_()

    def transpose(self, permutation: Iterable[int] | None = None) -> Tensor:
        return _op("transpose")(self, permutation)

    def transpose_(self, permutation: Iterable[int] | None = None) -> Tensor:
        return _op("transpose_")(self, permutation)

    def reshape(self, shape: Iterable[int]) -> Tensor:
        return _op("reshape")(self, shape)

    def reshape_(self, shape: Iterable[int]) -> Tensor:
        return _op("reshape_")(self, shape)

    def flatten(self) -> Tensor:
        return _op("flatten")(self)

    def flatten_(self) -> Tensor:
        return _op("flatten_")(self)

    def detach(self) -> Tensor:
        return _op("detach")(self)

    def detach_(self) -> Tensor:
        return _op("detach_")(self)

    def copy_to_ipu(self, destination: int, source: int | None = None) -> Tensor:
        return _op("ipu_copy")(self, destination, source)

    def diag(self: Any) -> Tensor:
        """The main diagonal of a matrix."""
        if self.rank != 2:
            raise ValueError("Diag expected a 2d tensor.")
        rows, columns = self.shape
        diagonal: Tensor = self.flatten()[: min(rows, columns) * (columns + 1) : columns + 1]
        return diagonal

    def __getitem__(self: Any, key: Any) -> Tensor:
        """Integers and slices work as in NumPy. An integer tensor gathers along the first axis.

        A bool tensor is a mask, which zeroes elements where NumPy would drop them.
        """
        parts = key if isinstance(key, tuple) else (key,)
        if all(map(_is_basic_index, parts)):
            return _slice(self, parts)
        if isinstance(key, Operators | Iterable) and not isinstance(key, str) and not _has_slice(parts):
            index: Any = key if isinstance(key, Operators) else _host_index(self, key)
            if index.dtype.is_int:
                return _op("gather")(self, index)
            if index.dtype is dtypes.bool:
                return _op("where")(index, self, self._ensure_tensor(0))
        raise TypeError(
            "Only integers, slices (`:`), integer tensors and boolean tensors are valid indices. "
            f"Not a valid Type: {type(key)}. Value: {key}."
        )


def _host_index(t: Tensor, key: Iterable[Any]) -> Any:
    """As a constant. `gather` would give zeros for a negative index, or one out of range."""
    index = to_numpy(key)
    if index.dtype.kind in "iu" and t.rank:
        for outside in index[(index < -t.shape[0]) | (index >= t.shape[0])].flat:
            raise IndexError(f"Index {outside} is out of range for axis 0 of {t}.")
        index = (index.astype(int) % t.shape[0]).astype("int32") if (index < 0).any() else index
    return importlib.import_module("popxl").constant(index)


def _is_basic_index(part: object) -> bool:
    return isinstance(part, slice | numbers.Integral) and not isinstance(part, bool)


def _has_slice(parts: tuple[Any, ...]) -> bool:
    return any(isinstance(part, slice) or part is None or part is Ellipsis for part in parts)


@op_debug_context("slice")
def _slice(t: Tensor, parts: tuple[Any, ...]) -> Tensor:
    from ._build import apply

    if len(parts) > t.rank:
        raise ValueError(f"{t} has {t.rank} axes, so it cannot take {len(parts)} indices.")
    result, shape = t, []
    for axis, (part, extent) in enumerate(zip(parts, t.shape, strict=False)):
        if isinstance(part, slice):
            taken = range(extent)[part]
            shape.append(len(taken))
        elif -extent <= part < extent:
            taken = range(extent)[part:][:1]
        else:
            raise IndexError(f"Index {part} is out of range for axis {axis} of {t}.")
        if taken != range(extent):
            start = taken.start if taken else 0
            result = apply("slice", result, axis=axis, start=start, step=taken.step, count=len(taken))
    return apply("reshape", result, shape=(*shape, *t.shape[len(parts) :]))
