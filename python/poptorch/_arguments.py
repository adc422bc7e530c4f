"""The arguments that a model was compiled for, and checking a call against them."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from ._errors import Error
from ._logging import logger
from ._structure import emptied, map_tensors, parts_of, tensors_in

_ADVICE = (
    "An IPU runs the one graph that was compiled for the first call. For other inputs, call destroy() first, "
    "or wrap the model again. A last batch that is short can be padded or dropped."
)


class Call(NamedTuple):
    args: Sequence[Any]
    keywords: Mapping[str, Any]


def _by_name(signature: inspect.Signature, call: Call) -> dict[str, Any]:
    try:
        bound = signature.bind_partial(*call.args, **call.keywords)
    except TypeError as error:
        raise AssertionError(
            f"Too many arguments provided, or wrong ones, for forward{signature}: {error}"
        ) from None
    bound.apply_defaults()
    for name in signature.parameters:
        if name not in bound.arguments:
            raise Error(f"Mandatory parameter {name} missing")
    return bound.arguments


def _mismatch(what: str, name: str, expected: object, given: object) -> Error:
    return Error(f"{what} mismatch for {name}: expected {expected} but got {given}.\n{_ADVICE}")


def _check_keys(name: str, expected: Mapping[Any, Any], given: Mapping[Any, Any]) -> None:
    differences = {"Unexpected": given.keys() - expected.keys(), "Missing": expected.keys() - given.keys()}
    found = [
        f"{how} arguments: {', '.join(sorted(map(str, keys)))}" for how, keys in differences.items() if keys
    ]
    if found:
        raise Error(f"Keys mismatch for {name}: {'. '.join(found)}.\n{_ADVICE}")


def _pairs(name: str, expected: Any, given: Any) -> Iterator[tuple[str, torch.Tensor, torch.Tensor]]:
    """Each tensor of the example, with its name and the one that is given in its place."""
    if isinstance(expected, torch.Tensor) and isinstance(given, torch.Tensor):
        if expected.dtype != given.dtype:
            raise _mismatch("Data type", name, expected.dtype, given.dtype)
        if expected.shape != given.shape:
            raise _mismatch("Shape", name, expected.shape, given.shape)
        yield name, expected, given
        return
    if type(expected) is not type(given):
        raise _mismatch("Type", name, type(expected), type(given))
    if not isinstance(expected, list | tuple | Mapping) and not tensors_in(expected):
        if expected is not given and expected != given:
            raise _mismatch("Value", name, expected, given)
        return
    old, new = parts_of(expected), parts_of(given)
    if isinstance(expected, list | tuple) and len(old) != len(new):
        raise _mismatch("Length", name, f"{len(old)} elements", len(new))
    _check_keys(name, old, new)
    for key, part in old.items():
        yield from _pairs(f"{name}[{key}]", part, new[key])


def _warn_of_oddities(call: Call) -> None:
    tensors = tensors_in(call)
    if any(tensor.requires_grad for tensor in tensors):
        logger.warning(
            "Input tensor has requires_grad=True set. This tensor will be detached because backward pass via "
            "inputs is not supported."
        )
    if not all(tensor.is_contiguous() for tensor in tensors):
        logger.warning(
            "At least one input tensor is not contiguous: non-contiguous tensors will be converted."
        )


class Arguments:
    def __init__(self, forward: Callable[..., Any], call: Call) -> None:
        _warn_of_oddities(call)
        self.example: Call = emptied(call)
        self._signature = inspect.signature(forward)
        self._named = _by_name(self._signature, self.example)
        passed = set(map(id, tensors_in(self.example)))  # a default is a constant
        self.tensors = {name: tensor for name, tensor, _ in self._match(self.example) if id(tensor) in passed}

    def _match(self, call: Call) -> Iterator[tuple[str, torch.Tensor, torch.Tensor]]:
        for name, given in _by_name(self._signature, call).items():
            if self._signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                _check_keys("named arguments", self._named[name], given)
                for key, expected in self._named[name].items():
                    yield from _pairs(key, expected, given[key])
            else:
                yield from _pairs(name, self._named[name], given)

    def tensors_of(self, call: Call) -> list[torch.Tensor]:
        """In the order of `tensors`."""
        found = {}
        for name, expected, given in self._match(call):
            if name not in self.tensors and given is not expected:
                raise _mismatch("Value", name, "its default", "another tensor")
            found[name] = given
        return [found[name] for name in self.tensors]

    def filled(self, tensors: Sequence[torch.Tensor]) -> Call:
        """The example, holding these."""
        places = dict(zip(map(id, self.tensors.values()), tensors, strict=True))
        call: Call = map_tensors(lambda tensor: places[id(tensor)], self.example)
        return call
