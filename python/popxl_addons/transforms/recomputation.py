"""Trading memory for time: computing activations again instead of keeping them."""

from __future__ import annotations

import popxl
from popxl import Tensor
from popxl.transforms import ExpectedConnectionType, GradGraphInfo
from popxl_addons.graph import BoundGraph, GraphWithNamedArgs, _input_like
from popxl_addons.utils import suffix_graph_name


def recompute_graph(grad_graph: GraphWithNamedArgs) -> GraphWithNamedArgs:
    """A gradient graph that runs the forward graph again, and so needs only that one's inputs."""
    info = grad_graph.grad_graph_info
    forward, backward = info.forward_graph, grad_graph.graph
    links = [
        (c.fwd_tensor, c.connection_type is ExpectedConnectionType.FwdGrad) for c in info.expected_inputs
    ]
    # Inputs that the gradient graph had already keep their order, for callers who pass them by position.
    needed = [link for link in links if link[1] or link[0] in forward.inputs]
    needed += [(t, False) for t in sorted(forward.inputs, key=lambda t: t.name) if (t, False) not in links]

    graph = backward.ir.create_empty_graph(suffix_graph_name(backward.name, "recomp"))
    with graph:
        given = {link: _input_like(link[0]) for link in needed}
        again = BoundGraph(forward, {t: given[t, False] for t in forward.inputs}).call_with_info()
        arguments: dict[Tensor, Tensor] = {
            parameter: given[link] if link[1] else again.graph_to_parent(link[0])
            for parameter, link in zip(backward.inputs, links, strict=False)
        }
        for extra in sorted(backward.inputs[len(links) :], key=lambda t: t.name):  # such as accumulators
            arguments[extra] = _input_like(extra, extra in backward._by_ref_inputs)
        for gradient in BoundGraph(backward, arguments).call():
            popxl.graph_output(gradient)
    described = GradGraphInfo._describe(forward, graph, needed, info.outputs[: len(graph.outputs)])
    return GraphWithNamedArgs.from_grad_graph(described, grad_graph.args.remap(arguments))
