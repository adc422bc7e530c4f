"""Turning a finished graph into a loop."""

from __future__ import annotations

import popxl
from ipusim._library import lib


def repeat_graph(graph: popxl.Graph, repeat_count: int) -> popxl.Graph:
    """Makes `graph` run all its ops `repeat_count` times. Variables stay, and keep what each pass writes.

    Returns the graph that now has the ops, which is `graph` itself for a count of 1 or less.
    """
    if repeat_count <= 1:
        return graph
    return graph.ir._graph(graph._emit(lib.ipu_graph_repeat_tail, 0, repeat_count))
