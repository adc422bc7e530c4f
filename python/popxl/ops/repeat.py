"""Running a graph many times."""

import operator
from collections.abc import Mapping
from typing import Any

from ipusim._library import lib
from popxl._build import user_op
from popxl.graph import Graph
from popxl.tensor import Tensor

from ._arguments import match
from .call import CallSiteInfo, _add_node


def repeat(
    graph: Graph, repeat_count: int, *inputs: Any, inputs_dict: Mapping[Tensor, Any] | None = None
) -> tuple[Tensor, ...]:
    """Calls `graph` `repeat_count` times. The N outputs of each pass are the first N inputs of the next."""
    return repeat_with_info(graph, repeat_count, *inputs, inputs_dict=inputs_dict).outputs


@user_op("repeat")
def repeat_with_info(
    graph: Graph,
    repeat_count: int,
    *inputs: Any,
    inputs_dict: Mapping[Tensor, Any] | None = None,
    check_inputs: bool = True,
) -> CallSiteInfo:
    """As `repeat`, but describes the call site. A missing input is an error whatever `check_inputs` is."""
    del check_inputs
    count = operator.index(repeat_count)
    if count < 0:
        raise ValueError(f"Repeat count must be >= 0. Repeat count: {count}. Graph: {graph}")
    arguments, carried = match(graph, "called", inputs, inputs_dict), len(graph.outputs)
    if len(arguments) < carried:
        raise ValueError(
            f"To repeat the subgraph ({graph.id}) it needs an input for each of its outputs, "
            f"but it has {len(arguments)} inputs and {carried} outputs."
        )
    return CallSiteInfo(
        graph.ir, _add_node(lib.ipu_repeat, graph._handle, count, inputs=arguments, results=carried)
    )
