"""Graphs. Their structure is always read from the engine, whose transforms change it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ipusim import Error
from ipusim._library import Pointer, lib

from .context import get_current_context
from .tensor import Constant, Tensor, Variable

if TYPE_CHECKING:
    from .ir import Ir
    from .streams import Stream


def _each(getter: Callable[[Pointer, int], Pointer], handle: Pointer) -> Iterator[Pointer]:
    """What one of the engine's functions gives for the indices 0, 1... until it gives NULL."""
    return itertools.takewhile(bool, (getter(handle, index) for index in itertools.count()))


@dataclass(frozen=True)
class _CreatedOp:
    """What an op-created hook is given."""

    id: int
    kind: str
    graph: Graph
    outputs: tuple[Tensor, ...]
    _nodes: range


class Graph:
    """A list of ops with inputs and outputs. Ops are added inside `with graph:`."""

    _ir: Ir
    _handle: Pointer
    _name: str
    _tensor_names: set[str]
    _by_ref_inputs: set[Tensor]
    _streams: list[Stream]  # that its own ops use
    _hooks: dict[int, Callable[[_CreatedOp], Any]]

    def __init__(self) -> None:
        raise TypeError(f"Cannot create {self.__module__}.Graph instances using the constructor.")

    @classmethod
    def _new(cls, ir: Ir, handle: Pointer, name: str) -> Graph:
        new = object.__new__(cls)
        new._ir, new._handle, new._name = ir, handle, name
        new._tensor_names, new._by_ref_inputs, new._streams, new._hooks = set(), set(), [], {}
        ir._graphs[handle] = new
        return new

    @property
    def name(self) -> str:
        """Unique within the Ir, and empty for the main graph."""
        return self._name

    @property
    def id(self) -> str:
        return self._name

    @property
    def ir(self) -> Ir:
        return self._ir

    @property
    def main_graph(self) -> Graph:
        return self._ir.main_graph

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return tuple(map(self._ir._tensor, _each(lib.ipu_graph_parameter, self._handle)))

    @property
    def inputs_by_name(self) -> dict[str, Tensor]:
        return {t.name: t for t in self.inputs}

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return tuple(map(self._ir._tensor, _each(lib.ipu_graph_result, self._handle)))

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """All but the temporaries inside ops."""
        made = [value for node in self._nodes() for value in _each(lib.ipu_node_output, node)]
        named = [self._ir._tensor(value) for value in made if lib.ipu_value_name(value)]
        off_device = self._ir._off_device if self is self.main_graph else ()
        return tuple(dict.fromkeys((*self.inputs, *off_device, *named, *self.outputs)))

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(self._ir._variables) if self is self.main_graph else ()

    @property
    def constants(self) -> tuple[Constant, ...]:
        return tuple(t for t in self.tensors if isinstance(t, Constant))

    @property
    def called_graphs(self) -> tuple[Graph, ...]:
        handles = (callee for node in self._nodes() for callee in _each(lib.ipu_node_callee, node))
        return tuple(map(self._ir._graph, dict.fromkeys(handles)))

    def get_tensor(self, tensor_id: str) -> Tensor:
        for t in self.tensors:
            if t.id == tensor_id:
                return t
        raise Error(f"No Ir::Tensor with TensorId '{tensor_id}' in {self}")

    def register_op_created_hook(self, fn: Callable[[Any], Any]) -> int:
        """Calls `fn` after each op that is added to this graph. Returns a handle for removing it."""
        handle = next(self._ir._serials) + 1
        self._hooks[handle] = fn
        return handle

    def remove_op_created_hook(self, handle: int) -> None:
        if self._hooks.pop(handle, None) is None:
            raise ValueError(f"Unknown op created hook {handle}")

    def __enter__(self) -> Graph:
        get_current_context().push_graph(self)
        return self

    def __exit__(self, *exc: object) -> None:
        get_current_context().pop_graph()

    def __contains__(self, value: Tensor) -> bool:
        if not isinstance(value, Tensor):
            raise TypeError(f"Value must be of type popxl.Tensor. Value: {value}. Type: {type(value)}")
        return value._graph is self

    def __eq__(self, value: object) -> bool:
        if not isinstance(value, Graph):
            raise TypeError(f"Value must be of type popxl.Graph. Value: {value}. Type: {type(value)}")
        return value is self

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"Graph[id={self.id} name={self.name}]"

    def _nodes(self) -> Iterator[Pointer]:
        return _each(lib.ipu_graph_node, self._handle)

    @property
    def _node_count(self) -> int:
        return int(lib.ipu_graph_node_count(self._handle))

    def _emit(self, function: Callable[..., Pointer], *arguments: object) -> Pointer:
        """Calls an engine function whose first parameter is a graph, under the current `with` blocks."""
        context = get_current_context()
        if not context._op:
            context._tell_source(self._ir, None)
        context._tell_engine(self)
        result = function(self._handle, *arguments)
        self._ir._check()
        return result

    def _require(self, t: object, name: str | None = None) -> Tensor:
        """`t`, if it is one of this graph's tensors. By default, errors name the op's argument."""
        if isinstance(t, Tensor) and t._graph is self:
            return t
        name = name or _argument_name(t)
        if not isinstance(t, Tensor):
            raise TypeError(f"The input `{name}` is not a Tensor. Type: {type(t)}. Value: {t}.")
        raise ValueError(f"The input tensor `{name}` is not in the current Graph {self.name}.")

    def _value_of(self, t: object, name: str | None = None) -> Pointer:
        value = self._require(t, name)._value
        if not value:
            advice = (
                "use ops.remote_load, or the shard that replica_sharded_variable returns"
                if isinstance(t, Variable)
                else "the main graph has no caller, so load its inputs from streams"
            )
            raise Error(f"{t} is not on the IPU: {advice}")
        return value

    def _claim_name(self, name: str, scoped: bool = True) -> str:
        unique = name = "/".join((*get_current_context()._scopes, name)) if scoped else name
        while unique in self._tensor_names:
            unique = f"{name}__t{next(self._ir._serials)}"
        self._tensor_names.add(unique)
        return unique

    def _set_by_reference(self, parameter: Tensor) -> None:
        lib.ipu_parameter_set_by_reference(parameter._value)
        self._ir._check()
        self._by_ref_inputs.add(parameter)

    def _capture(self, t: Tensor, by_ref: bool = False) -> Tensor:
        """Brings in a tensor of a graph that runs this one, as an input of every graph in between."""
        inner = self._ir._tensor(self._emit(lib.ipu_graph_capture, t._graph._value_of(t), by_ref))
        inner._meta_shape = t._meta_shape
        if by_ref and inner is not t:
            self._by_ref_inputs.add(inner)
        return inner

    def _finish_op(self, kind: str, first_node: int, result: object) -> None:
        results = result if isinstance(result, tuple | list) else (result,)
        outputs = tuple(t for t in results if isinstance(t, Tensor))
        for t in outputs:
            if t._name is None:
                t._named(f"{kind.rstrip('_')}_out")
            if get_current_context().ipu_id is None:
                t._has_no_ipu = True
        nodes = range(first_node, self._node_count)
        if nodes and self._hooks:
            created = _CreatedOp(next(self._ir._serials), kind, self, outputs, nodes)
            for hook in list(self._hooks.values()):
                hook(created)


def _argument_name(argument: object) -> str:
    op = get_current_context()._op
    return (op and op.name_of(argument)) or (argument.name if isinstance(argument, Tensor) else "t")
