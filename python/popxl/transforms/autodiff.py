"""Reverse-mode differentiation of a graph."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

from ipusim import Error
from ipusim._library import Pointer, decode, ffi, lib
from popxl.graph import Graph, _each
from popxl.ir import Ir
from popxl.ops.call import CallSiteInfo
from popxl.tensor import Tensor


class ExpectedConnectionType(Enum):
    """A tensor of the forward graph itself, or its gradient."""

    Fwd = "Fwd"
    FwdGrad = "FwdGrad"


@dataclass(frozen=True)
class ExpectedConnection:
    """What one input or output of a gradient graph stands for."""

    fwd_tensor: Tensor
    connection_type: ExpectedConnectionType

    @property
    def _is_gradient(self) -> bool:
        return self.connection_type is ExpectedConnectionType.FwdGrad

    def __repr__(self) -> str:
        return f"({self.connection_type}, {self.fwd_tensor})"


class GradGraphInfo:
    """A gradient graph, and how to connect it to its forward graph."""

    _ir: Ir
    _handle: Pointer

    def __init__(self) -> None:
        raise TypeError("GradGraphInfo should not be constructed directly: `autodiff` returns it.")

    @classmethod
    def _wrap(cls, ir: Ir, handle: Pointer) -> GradGraphInfo:
        info = object.__new__(cls)
        info._ir, info._handle = ir, handle
        inner = (*info.graph.inputs, *info.graph.outputs)
        for t, meaning in zip(inner, (*info.expected_inputs, *info.expected_outputs), strict=False):
            if t._name is None:
                name = ("Gradient___" if meaning._is_gradient else "") + meaning.fwd_tensor.name
                t._set_name(info.graph._claim_name(name, scoped=False))
                t._meta_shape = meaning.fwd_tensor.meta_shape
        return info

    @classmethod
    def _describe(
        cls, forward: Graph, backward: Graph, inputs: Iterable[tuple[Tensor, bool]], outputs: Iterable[Tensor]
    ) -> GradGraphInfo:
        """For a graph made by hand. Each input is a forward tensor, and whether it is its gradient."""
        pairs = [(forward._value_of(t), is_gradient) for t, is_gradient in inputs]
        values, flags = [value for value, _ in pairs], [flag for _, flag in pairs]
        results = _counted([forward._value_of(t) for t in outputs])
        handle = forward._emit(
            lib.ipu_gradient_describe, backward._handle, *_counted(values), flags, *results
        )
        return cls._wrap(forward.ir, handle)

    @property
    def graph(self) -> Graph:
        return self._ir._graph(lib.ipu_gradient_backward(self._handle))

    @property
    def forward_graph(self) -> Graph:
        return self._ir._graph(lib.ipu_gradient_forward(self._handle))

    @property
    def expected_inputs(self) -> tuple[ExpectedConnection, ...]:
        """The provided gradients, in order, and then the forward tensors that the graph reads."""
        return tuple(self._each_input())

    def _each_input(self) -> Iterator[ExpectedConnection]:
        is_gradient = ffi.new("bool *")
        for index in itertools.count():
            if not (value := lib.ipu_gradient_input(self._handle, index, is_gradient)):
                return
            kind = ExpectedConnectionType.FwdGrad if is_gradient[0] else ExpectedConnectionType.Fwd
            yield ExpectedConnection(self._ir._tensor(value), kind)

    @property
    def expected_outputs(self) -> tuple[ExpectedConnection, ...]:
        """The required gradients, in order."""
        return tuple(ExpectedConnection(t, ExpectedConnectionType.FwdGrad) for t in self.outputs)

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """The forward graph's tensor for each input of the gradient graph."""
        return tuple(meaning.fwd_tensor for meaning in self.expected_inputs)

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """The forward graph's tensor for each output of the gradient graph."""
        return tuple(map(self._ir._tensor, _each(lib.ipu_gradient_output, self._handle)))

    def inputs_dict(self, fwd_call_info: CallSiteInfo) -> dict[Tensor, Tensor]:
        """For calling the gradient graph: all of its arguments but the provided gradients."""
        if fwd_call_info.called_graph is not self.forward_graph:
            raise TypeError("The called graph does not match the graph that was differentiated.")
        if decode(lib.ipu_node_op(fwd_call_info._node)) == "repeat":
            raise TypeError(
                "The called graph does not match the graph that was differentiated: a repeat keeps no "
                "activations of its passes. Differentiate a graph that contains the repeat."
            )
        return {
            t: fwd_call_info.graph_to_parent(meaning.fwd_tensor)
            for t, meaning in zip(self.graph.inputs, self.expected_inputs, strict=False)
            if not meaning._is_gradient
        }

    def fwd_graph_ins_to_grad_parent_outs(self, grad_call_info: CallSiteInfo) -> dict[Tensor, Tensor]:
        """From the forward graph's inputs to their gradients at a call of the gradient graph."""
        if grad_call_info.called_graph is not self.graph:
            raise ValueError(f"The call site is of {grad_call_info.called_graph}, not of {self.graph}.")
        return dict(zip(self.outputs, grad_call_info.outputs, strict=False))

    def fwd_parent_ins_to_grad_parent_outs(
        self, fwd_call_info: CallSiteInfo, grad_call_info: CallSiteInfo
    ) -> dict[Tensor, Tensor]:
        """From the arguments of a forward call to their gradients at a call of the gradient graph."""
        gradients = self.fwd_graph_ins_to_grad_parent_outs(grad_call_info)
        return {fwd_call_info.graph_to_parent(t): gradient for t, gradient in gradients.items()}

    def __repr__(self) -> str:
        lines = ["GradGraphInfo[", f"  graph={self.graph.id}"]
        for name in ("expected_inputs", "expected_outputs"):
            lines += [f"  {name}=[", *(f"    {meaning}" for meaning in getattr(self, name)), "  ]"]
        return "\n".join([*lines, "]"])


def _counted(handles: list[Pointer]) -> tuple[int, list[Pointer]]:
    return len(handles), handles


def autodiff(
    graph: Graph,
    grads_provided: Iterable[Tensor] | None = None,
    grads_required: Iterable[Tensor] | None = None,
    called_graphs_grad_info: Mapping[Graph, GradGraphInfo] | None = None,
    return_all_grad_graphs: bool = False,
) -> Any:
    """Makes the graph that turns gradients of outputs into gradients of inputs, by default of them all.

    `graph` gains an output for each intermediate that this reads. The graphs that it calls are differentiated
    too, unless `called_graphs_grad_info` has them. Returns a GradGraphInfo or, with `return_all_grad_graphs`,
    a dictionary of one for each of those graphs.
    """
    known = dict(called_graphs_grad_info or {})
    for t in graph.inputs:
        if lib.ipu_parameter_is_written(t._value):
            raise Error(
                f"The graph {graph.name} contains a modifying op, which writes to its input '{t.name}', "
                "so it cannot be differentiated. Use the op's form without a trailing underscore."
            )
    provided = graph.outputs if grads_provided is None else grads_provided
    required = graph.inputs if grads_required is None else grads_required
    handle = graph._emit(
        lib.ipu_differentiate,
        *_counted([graph._value_of(t, "grads_provided") for t in provided]),
        *_counted([graph._value_of(t, "grads_required") for t in required]),
        *_counted([info._handle for info in known.values()]),
    )
    made = [GradGraphInfo._wrap(graph.ir, each) for each in (*_each(lib.ipu_gradient_inner, handle), handle)]
    if not return_all_grad_graphs:
        return made[-1]
    return {**{info.forward_graph: info for info in made}, **known, graph: made[-1]}


def decompose_sum(graph: Graph) -> Graph:
    """Returns `graph`, which has no sums of many terms to split: `autodiff` adds each as it is made."""
    return graph
