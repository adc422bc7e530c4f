"""Matching a caller's arguments with the inputs of the graph that it runs."""

from collections.abc import Iterable, Mapping
from typing import Any

from ipusim import Error
from popxl.context import gcg
from popxl.graph import Graph
from popxl.tensor import Tensor
from popxl.utils import table_to_string


def match(
    graph: Graph, role: str, positional: Iterable[Any] | None, by_input: Mapping[Tensor, Any] | None
) -> list[Tensor]:
    """One tensor of the current graph for each input of `graph`, which errors call the `role` graph."""
    _check_callable(graph, role)
    inputs = graph.inputs
    listed = [item for given in positional or () for item in _spread(given)]
    if len(listed) > len(inputs):
        raise ValueError(
            f"Too many inputs have been provided to the {role} graph, {graph}: {len(listed)} > {len(inputs)}."
        )
    given = dict(zip(inputs, listed, strict=False))
    known = set(inputs)
    for key, value in (by_input or {}).items():
        if key not in known:
            raise ValueError(
                f'The graph input tensor "{key}" is not in the {role} graph ({graph}) as an input.'
            )
        if key in given:
            raise ValueError(
                f"Graph input tensor is specified twice for the {role} graph, by position and by key: {key}"
            )
        given[key] = value
    arguments = {key: _as_argument(key, value, role) for key, value in given.items()}
    if len(arguments) < len(inputs):
        raise ValueError(_explain_missing(graph, role, arguments))
    return [arguments[key] for key in inputs]


def _check_callable(graph: object, role: str) -> None:
    if not isinstance(graph, Graph):
        raise TypeError(
            f"The {role} graph must be a popxl.Graph, such as ir.create_graph makes, not {graph!r}."
        )
    if graph.ir is not gcg().ir:
        raise ValueError(f"The {role} graph, {graph}, belongs to another Ir.")


def _spread(given: Any) -> Iterable[Any]:
    is_scalar = isinstance(given, str) or getattr(given, "ndim", None) == 0
    return given if isinstance(given, Iterable) and not is_scalar else (given,)


def _as_argument(key: Tensor, value: Any, role: str) -> Tensor:
    if isinstance(value, Tensor):
        if value not in gcg():
            raise ValueError(f'The parent input tensor "{value}" is not in the parent graph ({gcg()}).')
        argument = value
    else:
        try:
            argument = key._ensure_tensor(value)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f'Input "{key}" could not be coerced into a tensor for the {role} graph: '
                f"Type {type(value)}. Value: {value}"
            ) from error
    if argument.shape != key.shape or argument.dtype._on_device is not key.dtype._on_device:
        raise Error(f"the {role} graph's input {key} does not match its argument, {argument}")
    return argument


def _explain_missing(graph: Graph, role: str, arguments: dict[Tensor, Tensor]) -> str:
    missing = [(i, t.id) for i, t in enumerate(graph.inputs) if t not in arguments]
    connected = [(i, t.id, arguments[t].id) for i, t in enumerate(graph.inputs) if t in arguments]
    return (
        f"Not enough inputs have been provided for the {role} graph ({graph}).\n\n"
        f"Missing inputs:\n{table_to_string([('Index', 'Graph Tensor'), *missing])}\n"
        f"Connected inputs:\n{table_to_string([('Index', 'Graph Tensor', 'Parent Tensor'), *connected])}"
    )
