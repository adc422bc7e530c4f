"""Python functions on NumPy arrays, which a program calls as it runs."""

import itertools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _arrays
from ._attributes import attribute_list
from ._callbacks import fallible
from ._errors import Error
from ._library import Pointer, ffi, lib

TensorType: TypeAlias = tuple[tuple[int, ...], np.dtype[Any]]

_serials = itertools.count()
_alive: "weakref.WeakValueDictionary[int, HostFunction]" = weakref.WeakValueDictionary()


class HostFunction:
    """Programs can call it only while something keeps this object."""

    def __init__(self, run: Callable[..., Any], gradient: Callable[..., Any] | None = None) -> None:
        self.run = run
        self.gradient = gradient
        self._serial = next(_serials)
        _alive[self._serial] = self

    def add_call(
        self,
        graph: Pointer,
        inputs: Sequence[Pointer],
        results: Sequence[TensorType],
        attributes: Mapping[str, int | None],
    ) -> list[Pointer]:
        """As ipu_call_host, which leaves any error in the module."""
        serial = ffi.new("int64_t *", self._serial)
        gradient = _GRADIENT if self.gradient else ffi.NULL
        function = lib.ipu_module_add_host_function(
            lib.ipu_graph_module(graph), _RUN, gradient, serial, ffi.sizeof("int64_t")
        )
        keep = [ffi.new("int64_t[]", shape) for shape, _ in results]
        types = [
            (_arrays.code_of(dtype), len(shape), dims)
            for (shape, dtype), dims in zip(results, keep, strict=True)
        ]
        attrs = attribute_list(attributes, keep)
        made = ffi.new("ipu_value *[]", len(types))
        lib.ipu_call_host(
            graph, function, len(inputs), list(inputs), len(attrs), attrs, len(types), types, made
        )
        return list(made)


def _find(params: Pointer) -> HostFunction:
    function = _alive.get(ffi.cast("const int64_t *", params)[0])
    if function is None:
        raise Error("it no longer exists")
    return function


def _store(index: int, value: Any, result: Pointer) -> None:
    array, dtype = np.asarray(value), _arrays.DTYPES[result.dtype]
    shape = tuple(result.dims[axis] for axis in range(result.rank))
    are_integers = array.dtype.kind in "iu" and dtype.kind in "iu"
    if array.shape != shape or not (are_integers or np.can_cast(array.dtype, dtype, "same_kind")):
        given = f"{array.dtype} {list(array.shape)}" if array.dtype.kind != "O" else repr(value)
        raise Error(f"result {index} is {given}, but was declared as {dtype} {list(shape)}")
    data = np.ascontiguousarray(array, dtype)
    ffi.memmove(result.data, data, data.nbytes)


def _evaluate(function: Callable[..., Any], inputs: Pointer, result_count: int) -> Sequence[Any]:
    returned = function(*(_arrays.from_c(x.dtype, x.rank, x.dims, x.data) for x in inputs))
    values = returned if isinstance(returned, tuple | list) else [returned]
    if len(values) != result_count and (result_count or returned is not None):
        raise Error(f"it returned {len(values)} array{'s' * (len(values) != 1)}, not {result_count}")
    return values[:result_count]


def _run(params: Pointer, _replica: int, count: int, inputs: Pointer, wanted: int, results: Pointer) -> None:
    for index, value in enumerate(_evaluate(_find(params).run, inputs[0:count], wanted)):
        _store(index, value, results[index])


def _run_gradient(
    params: Pointer, _replica: int, count: int, inputs: Pointer, wanted: int, results: Pointer
) -> None:
    gradient = _find(params).gradient
    assert gradient
    for index, value in enumerate(_evaluate(gradient, inputs[0:count], wanted)):
        if value is not None:
            _store(index, value, results[index])


_RUN = fallible("ipu_host_fn", _run)
_GRADIENT = fallible("ipu_host_fn", _run_gradient)
