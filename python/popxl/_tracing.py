"""Building a graph by calling a Python function on stand-ins for its tensors."""

import inspect
import typing
from collections.abc import Iterable
from typing import Any

from .context import get_current_context
from .graph import Graph
from .module import Module
from .tensor import Tensor, TensorByRef, TensorSpec, graph_input, graph_output

if typing.TYPE_CHECKING:
    from .ir import Ir


def trace(ir: "Ir", fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Graph:
    if not isinstance(fn, Module) and not (callable(fn) and hasattr(fn, "__qualname__")):
        raise TypeError("Callable `fn` must be either a function or a class that extends popxl.Module")
    signature = inspect.signature(fn.build if isinstance(fn, Module) else fn)
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise ValueError(
            f"The arguments, `args` and `kwargs`, do not match the signature of the function `fn`: {error}"
        ) from error
    bound.apply_defaults()
    graph = ir.create_empty_graph((type(fn) if isinstance(fn, Module) else fn).__qualname__)
    with graph, get_current_context()._inside(None):
        for name, argument in bound.arguments.items():
            bound.arguments[name] = _stand_in(signature.parameters[name], argument)
        for output in _as_outputs(fn(*bound.args, **bound.kwargs)):
            graph_output(output)
    return graph


def _is_by_reference(annotation: object) -> bool:
    if isinstance(annotation, str):  # under `from __future__ import annotations`
        return "TensorByRef" in annotation
    return annotation == TensorByRef or any(map(_is_by_reference, typing.get_args(annotation)))


def _stand_in(parameter: inspect.Parameter, argument: Any) -> Any:
    """`argument` with new graph inputs in place of its tensors."""

    def new_input(name: str, like: Tensor | TensorSpec) -> Tensor:
        by_ref = _is_by_reference(parameter.annotation)
        return graph_input(like.shape, like.dtype, name, by_ref, like.meta_shape)

    if isinstance(argument, Tensor | TensorSpec):
        return new_input(parameter.name, argument)
    if parameter.kind is parameter.VAR_KEYWORD:
        items = argument
    elif isinstance(argument, tuple | list):
        items = {f"{parameter.name}_{index}": item for index, item in enumerate(argument)}
    else:
        return argument
    are_tensors = [isinstance(item, Tensor | TensorSpec) for item in items.values()]
    if not any(are_tensors):
        return argument
    if not all(are_tensors):
        raise TypeError(
            f"A {type(argument)} argument can't contain a mixture of Tensors and other types. "
            f"Arg name: {parameter.name}. Value: {argument}"
        )
    inputs = {name: new_input(name, item) for name, item in items.items()}
    return inputs if isinstance(argument, dict) else list(inputs.values())


def _as_outputs(returned: object) -> list[Any]:
    outputs = [] if returned is None else list(returned) if isinstance(returned, Iterable) else [returned]
    if not all(isinstance(output, Tensor) for output in outputs):
        raise ValueError(
            f"Output of subgraph: its function returned the {type(returned).__name__} {returned}, "
            "but may return only tensors, singly or together, or nothing"
        )
    return outputs
