"""Trading the memory of products and lookups against their speed. None of it changes what the CPU does."""

import itertools
import threading
from collections.abc import Sequence
from typing import Any

import torch

from ipusim import _unmodelled
from ipusim._attributes import attribute_fields
from ipusim._library import Pointer, decode, ffi, lib

from ._capture import active, current
from ._capture.tensors import value_of
from ._errors import Error
from .enums import MatMulSerializationMode, MultiConvPlanType

_CONVOLUTIONS = ("conv", "conv_transpose")
_PLANNED = ("matmul", "gather", "gather_elements", "scatter", *_CONVOLUTIONS)
_FINISHING = ("add", "broadcast", "cast", "detach", "identity", "reshape", "slice", "transpose", "where")
_SERIAL_AXES = {
    MatMulSerializationMode.InputChannels: lib.IPU_SERIAL_ROWS,
    MatMulSerializationMode.ReducingDim: lib.IPU_SERIAL_DEPTH,
    MatMulSerializationMode.OutputChannels: lib.IPU_SERIAL_COLUMNS,
}
_thread = threading.local()


def _planned_source(tensor: torch.Tensor) -> Pointer | None:
    """The product or lookup that gave the tensor, before any views, casts and bias."""
    node = lib.ipu_value_producer(value_of(tensor).pointer)
    while node and decode(lib.ipu_node_op(node)) in _FINISHING:
        node = lib.ipu_value_producer(lib.ipu_node_input(node, decode(lib.ipu_node_op(node)) == "where"))
    return node if node and decode(lib.ipu_node_op(node)) in _PLANNED else None


def _set(node: Pointer, name: str, value: float) -> None:
    keep = list[Pointer]()
    lib.ipu_node_set_attr(node, ffi.new("ipu_attr *", attribute_fields(name, value, keep)))
    active().check()


def set_available_memory(tensor: torch.Tensor, available_memory_proportion: float) -> torch.Tensor:
    """The share of each tile that the op behind `tensor` may plan with, if it is one that plans."""
    if not isinstance(tensor, torch.Tensor):
        raise Error(
            f"You may only set available memory for torch.tensor values. {type(tensor)} is not supported."
        )
    if current() and (node := _planned_source(tensor)):
        _set(node, "memory_proportion", float(available_memory_proportion))
    return tensor


def serializedMatMul(
    lhs: torch.Tensor,
    rhs: torch.Tensor,
    mode: MatMulSerializationMode,
    factor: int = 0,
    keep_precision: bool = False,
) -> torch.Tensor:
    """A product in `factor` slices, which needs less memory at once."""
    product = torch.matmul(lhs, rhs)
    axis = _SERIAL_AXES.get(MatMulSerializationMode(mode))
    if axis and factor and current() and (node := _planned_source(product)):
        lib.ipu_value_serialize(lib.ipu_node_output(node, 0), axis, factor, keep_precision)
        active().check()
    return product


def _each(value: Any, kind: type, error: Exception) -> Sequence[Any]:
    """One for all of the convolutions, or one for each."""
    values = value if isinstance(value, list | tuple) else [value]
    if not values or not all(isinstance(item, kind) for item in values):
        raise error
    return values


class MultiConv:
    """Settings for the convolutions inside a `with`. Those about running them side by side have no effect."""

    def __init__(self) -> None:
        self._settings: dict[str, Sequence[float]] = {}

    def availableMemoryProportions(self, value: float | list[float]) -> "MultiConv":
        error = AssertionError("Invalid available memory proportion!")
        self._settings["memory_proportion"] = _each(value, float, error)
        return self

    def partialsTypes(self, value: torch.dtype | list[torch.dtype]) -> "MultiConv":
        error = ValueError("Invalid partials types. Expecting torch.float or torch.half")
        types = _each(value, torch.dtype, error)
        if not {torch.float16, torch.float32}.issuperset(types):
            raise error
        self._settings["half_partials"] = [dtype is torch.float16 for dtype in types]
        return self

    def enableConvDithering(self, value: bool | list[bool]) -> "MultiConv":
        _each(value, bool, ValueError("value must be bool or list of bools"))
        return self

    def planType(self, value: MultiConvPlanType | None) -> "MultiConv":
        if not isinstance(value, MultiConvPlanType | None):
            raise AssertionError("Invalid plan type!")
        return self

    def perConvReservedTiles(self, value: int) -> "MultiConv":
        _each(value, int, AssertionError("perConvReservedTiles takes an int"))
        return self

    def cycleBackOff(self, value: float) -> "MultiConv":
        _each(value, float, AssertionError("cycleBackOff takes a float"))
        return self

    def __enter__(self) -> None:
        if builder := current():
            if getattr(_thread, "first_node", None) is not None:
                raise Error(f"{builder.user_line()}: Nested poptorch.MultiConv is not supported")
            _thread.first_node = lib.ipu_graph_node_count(builder.graph)

    def __exit__(self, kind: object, *_exception: object) -> None:
        builder, first, _thread.first_node = current(), getattr(_thread, "first_node", None), None
        if builder is None or kind is not None:
            return
        nodes = itertools.takewhile(
            bool, (lib.ipu_graph_node(builder.graph, n) for n in itertools.count(first or 0))
        )
        convolutions = [node for node in nodes if decode(lib.ipu_node_op(node)) in _CONVOLUTIONS]
        if not convolutions:
            raise Error(f"{builder.user_line()}: Unexpected end_multi_conv: the MultiConv has no convolution")
        _unmodelled.warn("MultiConv")
        for name, values in self._settings.items():
            if len(values) not in (1, len(convolutions)):
                raise Error(
                    f"{builder.user_line()}: the MultiConv has {len(convolutions)} convolutions, "
                    f"but a setting with {len(values)} values"
                )
            for node, value in zip(convolutions, itertools.cycle(values)):
                _set(node, name, value)
