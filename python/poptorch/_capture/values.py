"""The engine's values, with just enough of an array's manners for rules to read as formulas."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import torch

from ipusim._arrays import DTYPES, Array
from ipusim._attributes import attribute_fields
from ipusim._errors import check
from ipusim._library import Pointer, encode, ffi, lib

from .._errors import Error
from . import dtypes
from .builder import active

Operand: TypeAlias = "Value | float"
Attribute: TypeAlias = float | Iterable[int] | torch.dtype | None

_VIEWS = frozenset({"identity", "detach", "reshape", "transpose", "slice", "broadcast", "concat"})


@dataclass
class Storage:
    """What a value shares with its views."""

    is_written: bool = False
    after_write: Callable[[], None] | None = None  # for a copy that stands in for a view


class Value:
    """A tensor of the graph. Its dtype is the IPU's. Operators need one dtype, which a number takes on."""

    def __init__(self, pointer: Pointer, storage: Storage | None = None) -> None:
        if not pointer:
            active().check()
        self.pointer = pointer
        self.dtype = dtypes.BY_CODE[lib.ipu_value_dtype(pointer)]
        self.ndim: int = lib.ipu_value_rank(pointer)
        self.shape: tuple[int, ...] = tuple(lib.ipu_value_dims(pointer)[0 : self.ndim])
        self.storage = storage or Storage()
        self._stretched: list[int] = []

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def to(self, dtype: torch.dtype) -> "Value":
        return self if self.dtype is dtypes.narrow(dtype) else apply("cast", self, to=dtype)

    def reshape(self, shape: Sequence[int]) -> "Value":
        """One extent may be -1."""
        rest = self.size // max(1, math.prod(extent for extent in shape if extent >= 0))
        dims = tuple(rest if extent < 0 else extent for extent in shape)
        return self if dims == self.shape else apply("reshape", self, shape=dims)

    def broadcast(self, shape: Sequence[int]) -> "Value":
        if tuple(shape) == self.shape:
            return self
        result, added = apply("broadcast", self, shape=shape), len(shape) - self.ndim
        result._stretched = [a for a in range(len(shape)) if a < added or self.shape[a - added] == 1]
        return result

    def repeats_along(self, axis: int) -> bool:
        """Whether it is known to be the same at every index of the axis."""
        return self.shape[axis] == 1 or (axis in self._stretched and not self.storage.is_written)

    def permute(self, order: Sequence[int]) -> "Value":
        axes = [axis % self.ndim for axis in order]
        return self if axes == sorted(axes) else apply("transpose", self, perm=axes)

    def swap(self, first: int, second: int) -> "Value":
        order = list(range(self.ndim))
        if order:
            order[first], order[second] = order[second], order[first]
        return self.permute(order)

    def slice(self, axis: int, start: int, count: int, step: int = 1) -> "Value":
        if (start, count, step) == (0, self.shape[axis], 1):
            return self
        return apply("slice", self, axis=axis, start=start, count=count, step=step)

    def write(self, source: "Value") -> None:
        """In place, casting and broadcasting `source`. Views of the same storage see it."""
        with active().making_views(False):
            contents = source.to(self.dtype).broadcast(self.shape)
        if not lib.ipu_write(active().graph, local(self), local(contents)):
            active().check()
        self.storage.is_written = True
        if self.storage.after_write:
            self.storage.after_write()

    def known(self) -> Array | None:
        """Its elements, if they follow from constants alone."""
        array, is_known = np.empty(self.shape, DTYPES[dtypes.code_of(self.dtype)]), ffi.new("bool *")
        if not array.size:
            return array
        check(lib.ipu_value_evaluate(self.pointer, ffi.from_buffer(array), array.nbytes, is_known), Error)
        return array if is_known[0] else None

    def __add__(self, other: Operand) -> "Value":
        return apply("add", self, other)

    def __radd__(self, other: float) -> "Value":
        return apply("add", other, self)

    def __sub__(self, other: Operand) -> "Value":
        return apply("sub", self, other)

    def __rsub__(self, other: float) -> "Value":
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> "Value":
        return apply("mul", self, other)

    def __rmul__(self, other: float) -> "Value":
        return apply("mul", other, self)

    def __truediv__(self, other: Operand) -> "Value":
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> "Value":
        return apply("div", other, self)

    def __neg__(self) -> "Value":
        return apply("neg", self)

    def __lt__(self, other: Operand) -> "Value":
        return apply("less", self, other)

    def __le__(self, other: Operand) -> "Value":
        return apply("less_equal", self, other)

    def __gt__(self, other: Operand) -> "Value":
        return apply("less", other, self)

    def __ge__(self, other: Operand) -> "Value":
        return apply("less_equal", other, self)

    def __and__(self, other: Operand) -> "Value":
        return apply("and", self, other)

    def __or__(self, other: Operand) -> "Value":
        return apply("or", self, other)

    def __invert__(self) -> "Value":
        return apply("not", self)


def local(value: Value) -> Pointer:
    """The value as the graph that is being built sees it."""
    builder, pointer = active(), value.pointer
    graphs = [builder.main, *(body.graphs[body.side] for body in builder.bodies)]
    if lib.ipu_value_graph(pointer) not in graphs:
        raise Error(
            f"{builder.user_line()}: a tensor from inside a for_loop or cond can leave only as a result"
        )
    for body in builder.bodies[graphs.index(lib.ipu_value_graph(pointer)) :]:
        pointer = body.parameter_for(pointer)
    return pointer


def apply(op: str, *inputs: Operand, **attributes: Attribute) -> Value:
    """An op of docs/ops.md. A number takes the last Value's dtype. An attribute of None is left out."""
    builder, keep = active(), list[Pointer]()
    given = [x for x in inputs if isinstance(x, Value)]
    values = [x if isinstance(x, Value) else scalar(x, given[-1].dtype) for x in inputs]
    attrs = [
        attribute_fields(name, dtypes.code_of(item) if isinstance(item, torch.dtype) else item, keep)
        for name, item in attributes.items()
        if item is not None
    ]
    pointer = lib.ipu_apply(builder.graph, encode(op), len(values), [*map(local, values)], len(attrs), attrs)
    if builder.makes_views and op in _VIEWS:
        return Value(lib.ipu_share_storage(pointer), values[0].storage)
    return Value(pointer)


def apply_all(op: str, *inputs: Operand, **attributes: Attribute) -> list[Value]:
    """Every result of the op."""
    node = lib.ipu_value_producer(apply(op, *inputs, **attributes).pointer)
    pointers = (lib.ipu_node_output(node, index) for index in itertools.count())
    return [Value(pointer) for pointer in itertools.takewhile(bool, pointers)]


def warn_of_wide_constant(number: int) -> None:
    active().warn_once(f"{active().user_line()}: the constant {number} does not fit an IPU's int32")


def scalar(number: float, dtype: torch.dtype) -> Value:
    return Value(lib.ipu_scalar_constant(active().graph, dtypes.code_of(dtype), float(number)))


def as_value(operand: Operand, dtype: torch.dtype) -> Value:
    return operand.to(dtype) if isinstance(operand, Value) else scalar(operand, dtype)


def full(shape: Sequence[int], number: float, dtype: torch.dtype) -> Value:
    return scalar(number, dtype).broadcast(shape)


def constant(data: Array, dtype: torch.dtype) -> Value:
    """For the user's own constants, and for indices that follow from shapes."""
    code = dtypes.code_of(dtype)
    array = np.asarray(data, DTYPES[code], order="C")
    return Value(lib.ipu_constant(active().graph, code, array.ndim, array.shape, ffi.from_buffer(array)))


def seed() -> Value:
    """A new one, for a random op."""
    builder = active()
    builder.seed_count += 1
    is_in_loop = any(body.is_loop for body in builder.bodies)
    with builder.inside([]):
        first = apply("step_seed", number=builder.seed_count)
        if not is_in_loop:
            return first
        passes = apply("zeros", shape=[], dtype=torch.int32)
    passes.write(passes + 1)
    return apply("random_seed", first, passes)


def common_dtype(first: Operand, second: Operand) -> torch.dtype:
    """What PyTorch promotes the two to."""
    a, b = (
        torch.empty([1] * x.ndim, dtype=x.dtype, device="meta") if isinstance(x, Value) else x
        for x in (first, second)
    )
    return dtypes.narrow(torch.result_type(a, b))
