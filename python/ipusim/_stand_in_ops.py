"""What a stand-in written in Python builds with."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from . import _arrays
from ._attributes import attribute_list
from ._errors import Error, check
from ._host_functions import HostFunction, TensorType
from ._library import Pointer, encode, ffi, lib

# Nothing says when the last program that calls one has gone.
_host_functions: list[HostFunction] = []


def _operator(op: str, *, is_swapped: bool = False) -> Callable[[Tensor, Any], Any]:
    def apply(self: Tensor, other: Any) -> Any:
        return self._ops._apply(op, *((other, self) if is_swapped else (self, other)))

    return apply


class Tensor:
    """A value of the program. It has a shape and a dtype, but no data yet."""

    __array_ufunc__ = None  # so that an array on the left of an operator defers to this

    def __init__(self, ops: Ops, value: Pointer) -> None:
        self._ops = ops
        self._value = value
        dims = lib.ipu_value_dims(value)
        self.shape: tuple[int, ...] = tuple(dims[axis] for axis in range(lib.ipu_value_rank(value)))
        self.dtype: np.dtype[Any] = _arrays.DTYPES[lib.ipu_value_dtype(value)]

    __add__, __radd__ = _operator("add"), _operator("add", is_swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", is_swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", is_swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", is_swapped=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", is_swapped=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", is_swapped=True)
    __lt__, __gt__ = _operator("less"), _operator("less", is_swapped=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", is_swapped=True)
    __eq__ = _operator("equal")

    def __ne__(self, other: object) -> Any:
        return self._ops._apply("not", self == other)

    def __neg__(self) -> Any:
        return self._ops._apply("neg", self)

    def _refuse_data(self, *_arguments: object, **_keywords: object) -> Any:
        raise TypeError("a tensor has no data while the program is built: pass it to ops.call")

    __array__ = __bool__ = __float__ = __int__ = _refuse_data

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}, {list(self.shape)})"


def _type_of(result: Any) -> TensorType:
    if isinstance(result, Tensor):
        return result.shape, result.dtype
    try:
        shape, dtype = result
        return tuple(map(operator.index, shape)), _arrays.narrowed(np.dtype(dtype))
    except (TypeError, ValueError):
        raise TypeError(f"each of `results` is a tensor or a pair (shape, dtype), not {result!r}") from None


class Ops:
    """Has a method for each op of docs/ops.md, which takes its inputs and then its attributes by name."""

    def __init__(self, graph: Pointer) -> None:
        self._graph: Pointer | None = graph  # None once the stand-in has returned

    def __getattr__(self, op: str) -> Callable[..., Any]:
        if op.startswith("_"):
            raise AttributeError(op)
        return functools.partial(self._apply, op.removesuffix("_"))

    def constant(self, value: Any, dtype: Any = None) -> Tensor:
        array = np.asarray(value, dtype)
        _arrays.check_fits("a constant", array, _arrays.narrowed(array.dtype))
        tensor = _arrays.as_tensor("constant", array.astype(_arrays.narrowed(array.dtype)))
        made: Tensor = self._results([lib.ipu_constant(self._open_graph(), *_arrays.to_c(tensor))])
        return made

    def call(
        self,
        function: Callable[..., Any],
        /,
        *inputs: Any,
        cycles: int,
        results: Iterable[Any] | None = None,
        gradient: Callable[..., Any] | None = None,
        gradient_cycles: int | None = None,
    ) -> Any:
        """Runs `function` on NumPy arrays at this point of the program, which counts as `cycles` on the IPU.

        `results` has a tensor or a (shape, dtype) for each result. The default is the first input.
        `gradient` takes the inputs and then the results' gradients, and returns one for each input, or None.
        """
        if not callable(function) or not (gradient is None or callable(gradient)):
            raise TypeError("ops.call takes a function and then its inputs; `gradient` is a function too")
        tensors = self._tensors(inputs)
        types = [_type_of(result) for result in (tensors[:1] if results is None else results)]
        _host_functions.append(HostFunction(function, gradient))
        costs = {"cycles": cycles, "gradient_cycles": gradient_cycles}
        values = [t._value for t in tensors]
        return self._results(_host_functions[-1].add_call(self._open_graph(), values, types, costs))

    def _open_graph(self) -> Pointer:
        if self._graph is None:
            raise Error("`ops` and its tensors can be used only until their stand-in returns")
        return self._graph

    def _tensor(self, item: Any, like: Tensor | None = None) -> Tensor:
        if isinstance(item, Tensor):
            if item._ops is not self:
                raise Error(f"{item} is from another call of a stand-in")
            return item
        if like is None or not np.isscalar(item):
            return self.constant(item)
        constant = np.asarray(item, like.dtype)
        if like.dtype.kind != "f" and constant != item:
            raise TypeError(f"{item!r} is not a value of {like.dtype}: cast the tensor first")
        return self.constant(constant)

    def _tensors(self, items: tuple[Any, ...]) -> list[Tensor]:
        """A number takes the dtype of the last tensor that is not a condition."""
        tensors = [item for item in items if isinstance(item, Tensor) and item.dtype != np.bool_]
        return [self._tensor(item, tensors[-1] if tensors else None) for item in items]

    def _results(self, values: Iterable[Pointer]) -> Any:
        check(lib.ipu_module_check(lib.ipu_graph_module(self._graph)))
        tensors = tuple(Tensor(self, value) for value in values)
        return tensors[0] if len(tensors) == 1 else tensors

    def _apply(self, op: str, /, *inputs: Any, **attributes: Any) -> Any:
        for name, value in attributes.items():
            if isinstance(value, np.dtype | type | str):
                attributes[name] = _arrays.code_of(_arrays.narrowed(np.dtype(value)))
        values = [t._value for t in self._tensors(inputs)]
        keep: list[Pointer] = []
        attrs = attribute_list(attributes, keep)
        first = lib.ipu_apply(self._open_graph(), encode(op), len(values), values, len(attrs), attrs)
        node = lib.ipu_value_producer(first) if first else ffi.NULL
        outputs = (lib.ipu_node_output(node, index) for index in itertools.count())
        return self._results(itertools.takewhile(bool, outputs))
