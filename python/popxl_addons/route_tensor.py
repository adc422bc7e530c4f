"""Reaching a tensor from inside the graphs that its own graph runs."""

from __future__ import annotations

import popxl
from popxl import Graph, Tensor
from popxl_addons._nodes import reachable


def is_subgraph(parent: Graph, subgraph: Graph) -> bool:
    """Whether `parent` is `subgraph`, or runs it at any depth."""
    return subgraph in reachable(parent)


def route_tensor_into_graph(tensor: Tensor, graph: Graph | None = None, modified: bool = False) -> Tensor:
    """`tensor` inside `graph`, by default the current one, through a new input of each graph on the way.

    If `modified`, what is written to the result reaches `tensor`.
    """
    graph = popxl.gcg() if graph is None else graph
    if tensor in graph:
        return tensor
    if not is_subgraph(tensor._graph, graph):
        raise ValueError(
            f"{tensor} is not in the graph '{graph.name}', and is not in a known parent graph of it"
        )
    return graph._capture(tensor, bool(modified))
