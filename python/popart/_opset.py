"""What aiOnnx and aiGraphcore share: methods that are made from descriptions of ops."""

import inspect
import operator
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ipusim._enums import _Choice
from ipusim._errors import Error, suggestion

from ._graph import Graph

REQUIRED = inspect.Parameter.empty
ANY_COUNT = sys.maxsize
# The vendor's wrappers call the last argument by all of these names.
_DEBUG_ALIASES = ("debugName", "debugPrefix", "debug_context", "name")


def integer(value: Any) -> int:
    return int(value) if isinstance(value, _Choice | np.bool_ | np.floating) else operator.index(value)


def real(value: Any) -> float:
    if isinstance(value, str | bytes):
        raise TypeError
    return float(value.item() if isinstance(value, np.ndarray) and value.size == 1 else value)


def text(value: Any) -> str:
    if not isinstance(value, str | bytes):
        raise TypeError
    return value if isinstance(value, str) else value.decode()


def subgraph(builder: Any) -> Graph:
    graph = getattr(builder, "_graph", None)
    if not isinstance(graph, Graph):
        raise TypeError
    return graph


def list_of(convert: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    def convert_all(values: Iterable[Any]) -> list[Any]:
        if isinstance(values, str | bytes):
            raise TypeError
        return [convert(value) for value in values]

    return convert_all


integers, reals, texts = list_of(integer), list_of(real), list_of(text)


@dataclass(frozen=True)
class Param:
    """An argument, which becomes an attribute unless it is None."""

    name: str
    convert: Callable[[Any], Any]
    default: Any = REQUIRED
    attribute: str = ""  # if it is not `name`
    omits_default: bool = False


ARGS = Param("args", texts)
NUM_OUTPUTS = Param("num_outputs", integer)
DEBUG_CONTEXT = Param("debugContext", text, "")


@dataclass
class Call:
    """One use of an op, on its way to becoming a node."""

    graph: Graph
    inputs: list[str]
    output_count: int
    attributes: dict[str, Any]
    debug_name: str


@dataclass
class Op:
    op_type: str
    params: list[Param] = field(default_factory=list)  # `args` and `debugContext` too
    inputs: tuple[int, int] = (1, 1)  # the fewest and the most
    outputs: tuple[int, int] = (1, 1)
    prepare: Callable[[Call], None] | None = None  # checks it, and may change it
    returns_first: bool = False
    blank_inputs: frozenset[int] = frozenset()  # those among the fewest that may be ""

    def bind(self, method: str, values: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        """Converts the arguments, and refuses wrong ones in the words of the vendor's bindings."""
        names = [param.name for param in self.params]
        given = dict(zip(names, values, strict=False))
        given.update({"debugContext" if key in _DEBUG_ALIASES else key: item for key, item in named.items()})
        try:
            if len(given) != len(values) + len(named) or not given.keys() <= set(names):
                raise TypeError
            return {
                param.name: _convert(param, given.get(param.name, param.default)) for param in self.params
            }
        except TypeError:
            wanted = (p.name if p.default is REQUIRED else f"{p.name}={p.default!r}" for p in self.params)
            got = [*map(repr, values), *(f"{key}={item!r}" for key, item in named.items())]
            raise TypeError(
                f"{method}(): incompatible function arguments. The following argument types are supported:\n"
                f"    ({', '.join(wanted)})\nInvoked with: {', '.join(got)}"
            ) from None

    def check_counts(self, call: Call) -> None:
        for count, (fewest, most), fault in (
            (len(call.inputs), self.inputs, "invalid number of inputs"),
            (call.output_count, self.outputs, "an invalid number of outputs"),
        ):
            if not fewest <= count <= most:
                limit = "inf" if most == ANY_COUNT else most
                raise Error(f"{self.op_type} has {fault} {count}. Must be between {fewest}..{limit}")
        for index, name in enumerate(call.inputs):
            if name or (index < self.inputs[0] and index not in self.blank_inputs):
                call.graph.expect(name)


def _convert(param: Param, value: Any) -> Any:
    if value is REQUIRED:
        raise TypeError
    return None if value is None and param.default is None else param.convert(value)


class Opset:
    """The ops of one domain, as methods that add a node and return the names of its outputs."""

    def __init__(self, graph: Graph, label: str, domain: str, version: int, ops: Mapping[str, Op]) -> None:
        self._graph, self._label, self._domain, self._ops = graph, label, domain, ops
        self.version = version

    def __str__(self) -> str:
        return f"{self._label}{self.version}"

    def __dir__(self) -> list[str]:
        return ["version", *self._ops]

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_") or method not in self._ops:
            hint = "" if method.startswith("_") else suggestion(method, self._ops)
            raise AttributeError(f"this opset has no op '{method}'{hint}")
        op = self._ops[method]
        return lambda *values, **named: self._add(op, op.bind(method, values, named))

    def _add(self, op: Op, values: dict[str, Any]) -> str | list[str] | None:
        attributes = {
            param.attribute or param.name: values[param.name]
            for param in op.params
            if (param.attribute or param.name not in ("args", "num_outputs", "debugContext"))
            and values[param.name] is not None
            and not (param.omits_default and values[param.name] == param.default)
        }
        output_count = values.get("num_outputs", op.outputs[1])
        inputs = values.get("args", []) if "args" not in attributes else []
        call = Call(self._graph, inputs, output_count, attributes, values["debugContext"])
        op.check_counts(call)
        if op.prepare:
            op.prepare(call)
        outputs = self._graph.add_node(
            (self._domain, self.version, op.op_type),
            call.inputs,
            call.output_count,
            attributes,
            call.debug_name,
        )
        if op.outputs == (1, 1) or op.returns_first:
            return outputs[0]
        return outputs if op.outputs[1] else None
