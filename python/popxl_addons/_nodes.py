"""The engine's nodes, for the transforms that read or edit them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ipusim._library import Pointer, decode, encode, ffi, lib
from popxl import Graph, Tensor
from popxl._build import _to_c
from popxl.graph import _each


@dataclass(frozen=True)
class Node:
    graph: Graph
    handle: Pointer

    @property
    def op(self) -> str:
        return decode(lib.ipu_node_op(self.handle))

    @property
    def ipu(self) -> int:
        return int(lib.ipu_node_ipu(self.handle))

    @property
    def inputs(self) -> list[Tensor]:
        return [self.graph.ir._tensor(value) for value in _each(lib.ipu_node_input, self.handle)]

    @property
    def outputs(self) -> list[Tensor]:
        return [self.graph.ir._tensor(value) for value in _each(lib.ipu_node_output, self.handle)]

    @property
    def callees(self) -> list[Graph]:
        return [self.graph.ir._graph(callee) for callee in _each(lib.ipu_node_callee, self.handle)]

    def integer(self, name: str, default: int) -> int:
        attr = lib.ipu_node_attr(self.handle, encode(name))
        return int(attr.ints[0]) if attr != ffi.NULL and attr.count else default

    def set_attr(self, name: str, value: float) -> None:
        keep: list[Pointer] = []
        lib.ipu_node_set_attr(self.handle, [_to_c(name, value, keep)])
        self.graph.ir._check()


def nodes(graph: Graph, first: int = 0) -> Iterator[Node]:
    for index in range(first, graph._node_count):
        yield Node(graph, lib.ipu_graph_node(graph._handle, index))


def reachable(graph: Graph) -> list[Graph]:
    """`graph`, and those that it runs at any depth."""
    found = [graph]
    for caller in found:
        found += [callee for callee in caller.called_graphs if callee not in found]
    return found


def describe_graph(graph: Graph, input_names: Mapping[Tensor, str]) -> str:
    numbers: dict[Tensor, str] = {}

    def label(t: Tensor) -> str:
        return numbers.setdefault(t, f"%{len(numbers) + 1}")

    def typed(tensors: list[Tensor]) -> str:
        return ", ".join(f"{label(t)} [{t.shape} {t.dtype.name}]" for t in tensors)

    inputs = ", ".join(f"{input_names[t]}={label(t)}" if t in input_names else label(t) for t in graph.inputs)
    body = [
        f"    {node.op}.{index}{''.join(f'({callee.name})' for callee in node.callees)}"
        f" ({typed(node.inputs)}) -> ({typed(node.outputs)})"
        for index, node in enumerate(nodes(graph))
    ]
    header = f"Graph : {graph.name}", f"  ({inputs}) -> ({', '.join(map(label, graph.outputs))}) {{"
    return "\n".join(itertools.chain(header, body, ["  }"]))
