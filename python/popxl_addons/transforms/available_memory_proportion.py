"""Setting, IPU by IPU, how much of a tile the temporaries of a product may take."""

from __future__ import annotations

from collections.abc import Iterable

import popxl
from popxl_addons._nodes import nodes, reachable

_PRODUCTS = ("matmul", "conv", "conv_transpose")


def _set(graphs: Iterable[popxl.Graph], proportions: Iterable[float]) -> None:
    by_ipu = [float(proportion) for proportion in proportions]
    if not by_ipu or not all(0 < proportion <= 1 for proportion in by_ipu):
        raise ValueError(f"`proportions` needs one or more numbers above 0 and at most 1, not {by_ipu}")
    for graph in graphs:
        for node in nodes(graph):
            if node.op in _PRODUCTS:
                node.set_attr("memory_proportion", by_ipu[node.ipu if node.ipu < len(by_ipu) else 0])


def set_available_memory_proportion_by_ipu(ir: popxl.Ir, proportions: Iterable[float]) -> None:
    """Gives the products so far on IPU n `proportions[n]`, or the first if the list is shorter."""
    _set(ir._all_graphs(), proportions)


def set_graph_available_memory_proportion_by_ipu(graph: popxl.Graph, proportions: Iterable[float]) -> None:
    """The same, for `graph` and the graphs that it runs."""
    _set(reachable(graph), proportions)
