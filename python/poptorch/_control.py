"""Loops and branches that run on the IPU."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ipusim._library import Pointer, encode, ffi, lib

from ._capture import Builder, current
from ._capture.builder import Body, add_parameter
from ._capture.tensors import tensor_of, value_of
from ._capture.values import Value, apply, local
from ._errors import Error

Tensors = list[torch.Tensor]


def _listed(result: Any) -> Tensors:
    return list(result) if isinstance(result, list | tuple) else [result]


def _types(values: Sequence[Value]) -> str:
    return ", ".join(f"{value.dtype} {list(value.shape)}" for value in values)


def _open(builder: Builder, kind: str, sides: int) -> Body:
    if builder.is_training:
        raise Error(f"{builder.user_line()}: poptorch.{kind}() is only supported in inference.")
    return Body([lib.ipu_module_add_graph(builder.module, encode(kind)) for _ in range(sides)], sides == 1)


def _close(builder: Builder, kind: str, results: Tensors) -> list[Value]:
    with builder.op(kind):
        values = [apply("identity", value_of(tensor)) for tensor in results]
    for value in values:
        lib.ipu_graph_add_result(builder.graph, value.pointer)
    return values


def _outside(pointers: Pointer, like: Tensors) -> Tensors:
    return [tensor_of(Value(pointers[index]), tensor.dtype) for index, tensor in enumerate(like)]


def for_loop(count: int, body: Callable[..., Any], inputs: Tensors) -> Tensors:
    """Each pass's results are the next one's arguments. The body is compiled once."""
    expectation = "poptorch.for_loop expects input tensors (inputs) to be a list of tensors."
    if not isinstance(inputs, list):
        raise ValueError(f"{expectation} (Object is not list)")
    for index, tensor in enumerate(inputs):
        if not isinstance(tensor, torch.Tensor):
            raise ValueError(f"{expectation} (Object contained in list at index {index} is not torch.tensor)")
    carried = [tensor.clone() for tensor in inputs]
    builder = current()
    if builder is None:
        for _ in range(count):
            carried = _listed(body(*carried))
        return carried
    loop = _open(builder, "for_loop", 1)
    loop.arguments = [local(value_of(tensor)) for tensor in carried]
    with builder.inside([*builder.bodies, loop]):
        given = [Value(add_parameter(builder.graph, argument)) for argument in loop.arguments]
        results = _listed(
            body(*(tensor_of(x, tensor.dtype) for x, tensor in zip(given, inputs, strict=True)))
        )
        made = _close(builder, "for_loop", results)
    if _types(made) != _types(given):
        raise Error(
            f"{builder.user_line()}: the body of a for_loop must return what it takes, but it takes "
            f"{_types(given)} and returns {_types(made)}"
        )
    pointers = ffi.new("ipu_value *[]", len(results) + 1)
    with builder.op("for_loop"):
        lib.ipu_repeat(builder.graph, loop.graphs[0], count, loop.arguments, pointers)
        builder.check()
    return _outside(pointers, results)


def cond(
    condition: torch.Tensor,
    then_body: Callable[..., Any],
    then_inps: Tensors,
    else_body: Callable[..., Any],
    else_inps: Tensors,
) -> Tensors:
    """Both bodies are compiled, and one runs."""
    if not isinstance(then_inps, list) or not isinstance(else_inps, list):
        raise ValueError(
            "poptorch.cond expects then_inps and else_inps tensors to be a list of tensors. "
            "(Object is not list)"
        )
    builder = current()
    if builder is None:
        return _listed(then_body(*then_inps) if condition else else_body(*else_inps))
    branch = _open(builder, "cond", 2)
    if condition.numel() != 1:
        raise Error(f"{builder.user_line()}: a cond's condition has one element, not {condition.numel()}")
    predicate = value_of(condition.reshape(()).bool())
    made = []
    with builder.inside([*builder.bodies, branch]):
        for branch.side, (body, arguments) in enumerate([(then_body, then_inps), (else_body, else_inps)]):
            results = _listed(body(*arguments))
            made.append(_types(_close(builder, "cond", results)))
    if made[0] != made[1]:
        raise Error(f"{builder.user_line()}: one side of a cond returns {made[0]}, but the other {made[1]}")
    pointers = ffi.new("ipu_value *[]", len(results) + 1)
    with builder.op("cond"):
        lib.ipu_branch(builder.graph, local(predicate), *branch.graphs, branch.arguments, pointers)
        builder.check()
    return _outside(pointers, results)
