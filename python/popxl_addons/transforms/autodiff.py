"""Gradient graphs with named inputs."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import popxl
from ipusim._library import lib
from popxl import Tensor
from popxl.transforms import ExpectedConnectionType, GradGraphInfo
from popxl_addons.dot_tree import sanitise
from popxl_addons.graph import GraphWithNamedArgs
from popxl_addons.named_replica_grouping import NamedReplicaGrouping
from popxl_addons.named_tensors import NamedTensors
from popxl_addons.variable_factory import NamedVariableFactories, VariableFactory

_COUNTER = "mean_accum_counter"


def autodiff(
    graph: GraphWithNamedArgs | popxl.Graph,
    grads_provided: Iterable[Tensor] | None = None,
    grads_required: Iterable[Tensor] | None = None,
    called_graphs_grad_info: Mapping[Any, Any] | None = None,
) -> GraphWithNamedArgs:
    """`popxl.transforms.autodiff`, using the hand-written gradients of the modules that `graph` calls."""
    forward = GraphWithNamedArgs(graph) if isinstance(graph, popxl.Graph) else graph
    return forward._differentiate(grads_provided, grads_required, called_graphs_grad_info)


def autodiff_with_accumulation(
    graph: GraphWithNamedArgs,
    tensors_to_accumulate_grads: Iterable[Tensor],
    grads_provided: Iterable[Tensor] | None = None,
    grads_required: Iterable[Tensor] | None = None,
    called_graphs_grad_info: Mapping[Any, Any] | None = None,
    replica_groupings: NamedReplicaGrouping | None = None,
) -> tuple[NamedVariableFactories, GraphWithNamedArgs]:
    """A gradient graph that keeps running means of some gradients, and returns only `grads_required`.

    The means are its named inputs `accum.NAME`. `mean_accum_counter` counts the calls.
    Zeroing it starts new means.
    """
    averaged = list(dict.fromkeys(tensors_to_accumulate_grads))
    returned = list(grads_required or ())
    required = returned + [t for t in averaged if t not in returned]
    backward = autodiff(graph, grads_provided, required, called_graphs_grad_info)
    gradients = dict(zip(backward.grad_graph_info.outputs, backward.graph.outputs, strict=True))

    names = {t: name for name, t in graph.args.to_dict().items()}
    groupings = replica_groupings.to_dict() if replica_groupings else None
    with backward.graph:
        factories = [VariableFactory(lambda: 0.0, popxl.float32, _COUNTER, by_ref=True)]
        for tensor in averaged:
            name = names.get(tensor) or sanitise(tensor.name)
            zeros = functools.partial(np.zeros, tensor.shape, tensor.dtype.as_numpy())
            grouping = groupings.get(name) if groupings else None
            factories.append(VariableFactory(zeros, tensor.dtype, f"accum.{name}", True, grouping))
        counter, *means = inputs = [factory.create_input() for factory in factories]
        _update_means(means, [gradients[t] for t in averaged], counter)
    for index in reversed(range(len(returned), len(required))):
        backward.graph._emit(lib.ipu_graph_remove_result, index)

    keys = [str(factory.name) for factory in factories]
    backward.args = NamedTensors.pack(keys, inputs)
    return NamedVariableFactories.pack(keys, factories), backward


def _update_means(means: list[Tensor], samples: list[Tensor], counter: Tensor) -> None:
    with popxl.in_sequence():
        with popxl.in_sequence(False):
            for mean, sample in zip(means, samples, strict=True):
                popxl.ops.var_updates.accumulate_mean_(mean, sample, counter)
        popxl.ops.var_updates.accumulate_(counter, popxl.constant(1.0, counter.dtype))


def remap_grad_info(
    grad_info: GradGraphInfo, forward_graph: popxl.Graph, backward_graph: popxl.Graph
) -> GradGraphInfo:
    """`grad_info` for two other graphs, whose inputs and outputs are in the same positions."""
    old = grad_info.forward_graph
    twins = dict(zip(old.outputs, forward_graph.outputs, strict=False))
    twins.update(zip(old.inputs, forward_graph.inputs, strict=False))
    inputs = [
        (twins[link.fwd_tensor], link.connection_type is ExpectedConnectionType.FwdGrad)
        for link in grad_info.expected_inputs
    ]
    return GradGraphInfo._describe(
        forward_graph, backward_graph, inputs, [twins[t] for t in grad_info.outputs]
    )
