"""Gradient graphs that a module writes by hand, in `build_grad`."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import popxl
from popxl import Tensor
from popxl.transforms import GradGraphInfo
from popxl_addons.graph import GraphWithNamedArgs

if TYPE_CHECKING:
    from popxl_addons.module import Module

# Programs match the name that the vendor's message has.
_ONLY_IN_BUILD_GRAD = "within the `build_graph` method, that is, while `autodiff` runs `build_grad`"


class Aux:
    """`Module.aux`: `build` saves values here, and `build_grad` reads them."""

    def __init__(self, saved: dict[str, Any] | None = None) -> None:
        self._is_readable = saved is not None
        self._saved = dict(saved or {})
        self._inputs: dict[str, Tensor] = {}

    def __setitem__(self, key: str, value: Any) -> None:
        self._saved[key] = value

    def __getitem__(self, key: str) -> Any:
        if not self._is_readable:
            raise RuntimeError(f"`aux` can only get items {_ONLY_IN_BUILD_GRAD}")
        value = self._saved[key]
        if isinstance(value, Tensor) and key not in self._inputs:
            self._inputs[key] = popxl.graph_input(value.shape, value.dtype, key, meta_shape=value.meta_shape)
        return self._inputs.get(key, value)

    def __contains__(self, key: str) -> bool:
        return key in self._saved

    def __repr__(self) -> str:
        return repr(self._saved)


class VariableGradients:
    """`Module.var_grad`: `build_grad` puts the gradients of the variables here, by name."""

    def __init__(self, variables: dict[str, Tensor] | None = None) -> None:
        self._variables = variables
        self._gradients: dict[str, Tensor] = {}

    def __setitem__(self, key: str, tensor: Tensor) -> None:
        variables = self._checked_variables()
        if not isinstance(tensor, Tensor):
            raise TypeError(f"Not a tensor: {tensor!r}")
        if key not in variables:
            raise KeyError(f"Not a variable: {key}. The module has {list(variables)}")
        _check_shape(tensor, variables[key], f"Tensor does not match variable. For '{key}'")
        self._gradients[key] = tensor

    def __getitem__(self, key: str) -> Tensor:
        self._checked_variables()
        return self._gradients[key]

    def __contains__(self, key: str) -> bool:
        return key in self._gradients

    def __repr__(self) -> str:
        return repr(self._gradients)

    def _checked_variables(self) -> dict[str, Tensor]:
        if self._variables is None:
            raise RuntimeError(f"`var_grad` can only be used {_ONLY_IN_BUILD_GRAD}")
        return self._variables


def _check_shape(gradient: Tensor, tensor: Tensor, what: str) -> None:
    found, wanted = ((t.shape, tuple(t.meta_shape or ())) for t in (gradient, tensor))
    if found != wanted:
        raise ValueError(f"Shape or meta-shape of {what}, they are {found} and should be {wanted}")


def _check_signature(module: Module) -> None:
    for parameter in inspect.signature(module.build_grad).parameters.values():
        if parameter.kind > inspect.Parameter.POSITIONAL_OR_KEYWORD:
            raise TypeError(
                f"`build_grad` takes `{parameter}`, but the method signature must only have "
                "a fixed number of positional parameters as inputs."
            )


def _choose(
    chosen: Iterable[Tensor] | None, among: Sequence[Tensor], argument: str, side: str
) -> list[Tensor]:
    if chosen is None:
        return list(among)
    tensors: list[Tensor] = []
    for tensor in chosen:
        if not isinstance(tensor, Tensor) or tensor not in among:
            raise ValueError(f"A Tensor specified in `{argument}` is not a {side} of `fwd_graph`: {tensor}")
        if tensor in tensors:
            raise ValueError(f"A Tensor has been specified more than once in `{argument}`: {tensor}")
        tensors.append(tensor)
    return tensors


def _check_results(returned: Sequence[Tensor], inputs: Sequence[Tensor]) -> None:
    counts = f"`build_grad` returns {len(returned)}, and `grads_required` has {len(inputs)} besides variables"
    if len(returned) > len(inputs):
        raise RuntimeError(f"Too many outputs in the grad graph: {counts}")
    if len(returned) < len(inputs):
        raise RuntimeError(f"Not all forward graph inputs have been specified as outputs: {counts}")
    for position, (gradient, tensor) in enumerate(zip(returned, inputs, strict=True)):
        _check_shape(gradient, tensor, f"output Tensor at position {position} is wrong. For '{tensor.name}'")


def build_backward(
    module: Module,
    forward: GraphWithNamedArgs,
    grads_provided: Iterable[Tensor] | None,
    grads_required: Iterable[Tensor] | None,
) -> GraphWithNamedArgs:
    _check_signature(module)
    provided = _choose(grads_provided, forward.graph.outputs, "grads_provided", "output")
    required = _choose(grads_required, forward.graph.inputs, "grads_required", "input")
    names = {t: name for name, t in forward.args.to_dict().items()}
    activations = [t for t in required if t not in names]
    variables = [t for t in required if t in names]

    aux = module.aux = Aux(forward._saved)
    gradients = module.var_grad = VariableGradients(forward.args.named_tensors)
    backward = forward.graph.ir.create_graph(module.build_grad, *provided)

    if missing := [names[t] for t in variables if names[t] not in gradients]:
        raise RuntimeError(
            f"Not all variable gradients have been specified in `var_grad`. It lacks {missing}"
        )
    _check_results(backward.outputs, activations)
    with backward:
        for variable in variables:
            popxl.graph_output(gradients[names[variable]])
    with forward.graph:
        for value in forward._saved.values():
            if isinstance(value, Tensor) and value not in forward.graph.outputs:
                popxl.graph_output(value)

    inputs = [(t, True) for t in provided] + [(aux._saved[key], False) for key in aux._inputs]
    info = GradGraphInfo._describe(forward.graph, backward, inputs, activations + variables)
    return GraphWithNamedArgs.from_grad_graph(info)
