"""Calling a graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from ipusim._library import Pointer, ffi, lib
from popxl._build import user_op
from popxl.context import gcg
from popxl.graph import Graph, _each
from popxl.ir import Ir
from popxl.tensor import Tensor

from ._arguments import match

_Item = TypeVar("_Item")


def _at(items: Sequence[_Item], index: int, what: str) -> _Item:
    if not 0 <= index < len(items):
        raise IndexError(f"Invalid {what} index {index}: there are {len(items)}.")
    return items[index]


def _add_node(
    function: Callable[..., None], *arguments: object, inputs: list[Tensor], results: int
) -> Pointer:
    """Calls one of the engine's functions that run a graph, and returns the new node."""
    parent = gcg()
    values = [parent._value_of(t) for t in inputs]
    parent._emit(function, *arguments, [*values, ffi.NULL], ffi.new("ipu_value *[]", results + 1))
    return lib.ipu_graph_node(parent._handle, parent._node_count - 1)


class CallSiteInfo:
    """Relates the tensors of a graph that is run to those of its parent, the graph that runs it.

    It is live: it shows the outputs that `autodiff` adds to the graph later.
    """

    def __init__(self, ir: Ir, node: Pointer) -> None:
        self._ir, self._node = ir, node
        self.outputs  # noqa: B018 (names them while the caller's name scopes are open)

    @property
    def _graphs(self) -> tuple[Graph, ...]:
        return (self._ir._graph(lib.ipu_node_callee(self._node, 0)),)

    @property
    def called_graph(self) -> Any:
        return self._graphs[0]

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """The parent's tensors."""
        return tuple(map(self._ir._tensor, _each(lib.ipu_node_input, self._node)))

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """The parent's tensors."""
        outputs = tuple(map(self._ir._tensor, _each(lib.ipu_node_output, self._node)))
        if any(t._name is None for t in outputs):
            for t, *inner in zip(outputs, *(graph.outputs for graph in self._graphs), strict=False):
                if t._name is None:
                    t._named("_or_".join(each.name for each in inner))._meta_shape = inner[0].meta_shape
        return outputs

    def parent_input(self, idx: int) -> Tensor:
        return _at(self.inputs, idx, "parent graph input")

    def parent_output(self, idx: int) -> Tensor:
        return _at(self.outputs, idx, "parent graph output")

    def graph_to_parent_input_index(self, idx: int) -> int:
        return _at(range(len(self.inputs)), idx, "graph input")

    def parent_to_graph_input_index(self, idx: int) -> int:
        return _at(range(len(self.inputs)), idx, "parent graph input")

    def graph_to_parent_output_index(self, idx: int) -> int:
        return _at(range(len(self.outputs)), idx, "graph output")

    def parent_to_graph_output_index(self, idx: int) -> int:
        return _at(range(len(self.outputs)), idx, "parent graph output")

    def _inner_inputs(self) -> tuple[Tensor | None, ...]:
        """What each of `inputs` is passed as."""
        return self._graphs[0].inputs

    def graph_to_parent(self, graph_tensor: Tensor) -> Tensor:
        """The parent's tensor for an input or an output of the graph. If it is both, the input counts."""
        inner_inputs = self._inner_inputs()
        if graph_tensor in inner_inputs:
            return self.inputs[inner_inputs.index(graph_tensor)]
        for inner_outputs in (graph.outputs for graph in self._graphs):
            if graph_tensor in inner_outputs:
                return self.outputs[inner_outputs.index(graph_tensor)]
        raise ValueError(f"Tensor {graph_tensor.name} is not an input or output of the called graph(s).")

    def parent_to_graph(self, parent_tensor: Tensor) -> Tensor:
        """The first input of the graph that `parent_tensor` is passed as."""
        return self._uses(parent_tensor)[0][1]

    def set_parent_input_modified(self, parent_tensor: Tensor, infer_modified_regions: bool = False) -> None:
        """Passes this input by reference, here only. Just what the graph writes changes, in either case."""
        del infer_modified_regions
        lib.ipu_node_set_by_reference(self._node, self._uses(parent_tensor)[0][0])
        self._ir._check()

    def _uses(self, parent_tensor: Tensor) -> list[tuple[int, Tensor]]:
        pairs = enumerate(zip(self.inputs, self._inner_inputs(), strict=True))
        uses = [(index, inner) for index, (t, inner) in pairs if t is parent_tensor and inner is not None]
        if not uses:
            raise ValueError(f"Tensor {parent_tensor.name} is not a parent graph input of the call site.")
        return uses


def call(graph: Graph, *inputs: Any, inputs_dict: Mapping[Tensor, Any] | None = None) -> tuple[Tensor, ...]:
    """Runs `graph` on copies of the arguments, except those that it takes by reference.

    Arguments go by position, where lists are spread out, or in `inputs_dict`, keyed by the graph's inputs.
    Numbers become constants.
    """
    return call_with_info(graph, *inputs, inputs_dict=inputs_dict).outputs


@user_op("call")
def call_with_info(
    graph: Graph, *inputs: Any, inputs_dict: Mapping[Tensor, Any] | None = None, check_inputs: bool = True
) -> CallSiteInfo:
    """As `call`, but describes the call site. A missing input is an error whatever `check_inputs` is."""
    del check_inputs
    arguments = match(graph, "called", inputs, inputs_dict)
    node = _add_node(lib.ipu_call, graph._handle, inputs=arguments, results=len(graph.outputs))
    return CallSiteInfo(graph.ir, node)
