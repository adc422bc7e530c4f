"""The arguments that a model was compiled for, and checking a call against them."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from ._errors import Error
from ._logging import logger
from ._structure import emptied, map_tensors, parts_of, snapshot, tensors_in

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


def _is_same(expected: Any, given: Any) -> bool:
    if isinstance(expected, np.ndarray | np.floating | float):
        return np.array_equal(expected, given, equal_nan=np.asarray(expected).dtype.kind == "f")
    return expected is given or bool(expected == given)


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
        if not _is_same(expected, given):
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
        self._signature = inspect.signature(forward)
        self.example: Call = snapshot(emptied(self._with_tensor_defaults(call)))
        self._named = _by_name(self._signature, self.example)
        self.tensors = {name: tensor for name, tensor, _ in self._match(self.example)}

    def _with_tensor_defaults(self, call: Call) -> Call:
        """Those are inputs too, since a later call may give others."""
        parameters = self._signature.parameters
        defaults = {
            name: item
            for name, item in _by_name(self._signature, call).items()
            if item is parameters[name].default and name not in list(parameters)[: len(call.args)]
        }
        return Call(call.args, {**{k: v for k, v in defaults.items() if tensors_in(v)}, **call.keywords})

    def _match(self, call: Call) -> Iterator[tuple[str, torch.Tensor, torch.Tensor]]:
        for index, (name, given) in enumerate(_by_name(self._signature, call).items()):
            expected, kind = self._named[name], self._signature.parameters[name].kind
            if kind is inspect.Parameter.VAR_POSITIONAL and len(given) != len(expected):
                raise Error(
                    f"Number of positional arguments mismatch: expected {index + len(expected)} arguments "
                    f"but got {index + len(given)}.\n{_ADVICE}"
                )
            if kind is inspect.Parameter.VAR_KEYWORD:
                _check_keys("named arguments", expected, given)
                for key, part in expected.items():
                    yield from _pairs(key, part, given[key])
            else:
                yield from _pairs(name, expected, given)

    def tensors_of(self, call: Call) -> list[torch.Tensor]:
        """In the order of `tensors`."""
        return [given for _, _, given in self._match(call)]

    def filled(self, tensors: Sequence[torch.Tensor]) -> Call:
        """The example, holding these."""
        places = dict(zip(map(id, self.tensors.values()), tensors, strict=True))
        call: Call = map_tensors(lambda tensor: places[id(tensor)], snapshot(self.example))
        return call
