"""Finding and replacing the tensors in a model's inputs and results."""

import abc
import copy
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from ._errors import Error


class ICustomArgParser(abc.ABC):
    """Says which tensors an object of the user's own type holds."""

    @abc.abstractmethod
    def yieldTensors(self, struct: Any) -> Iterator[torch.Tensor]:
        """Always in the same order."""

    @abc.abstractmethod
    def reconstruct(self, original_structure: Any, tensor_iterator: Iterator[torch.Tensor]) -> Any:
        """A like object that holds these tensors instead, in that order."""


_parsers: dict[type, ICustomArgParser] = {}
_OPAQUE = (type, torch.nn.Module, types.FunctionType, types.MethodType, types.ModuleType)


def registerCustomArgParser(arg_data_type: type, arg_parser: ICustomArgParser | None) -> None:
    """None removes the type's parser."""
    if arg_parser is None:
        _parsers.pop(arg_data_type, None)
    elif isinstance(arg_parser, ICustomArgParser):
        _parsers[arg_data_type] = arg_parser
    else:
        raise Error("arg_parser must inherit from ICustomArgParser")


def parts_of(item: Any) -> Mapping[Any, Any]:
    """What the item holds, by index, key or attribute."""
    if type(item) in _parsers:
        return dict(enumerate(_parsers[type(item)].yieldTensors(item)))
    if isinstance(item, list | tuple):
        return dict(enumerate(item))
    if isinstance(item, Mapping):
        return item
    return {} if isinstance(item, (torch.Tensor, *_OPAQUE)) else getattr(item, "__dict__", {})


def _with_parts(item: Any, parts: dict[Any, Any]) -> Any:
    if type(item) in _parsers:
        return _parsers[type(item)].reconstruct(item, iter(parts.values()))
    if isinstance(item, list | tuple):
        return getattr(item, "_make", type(item))(list(parts.values()))
    changed = copy.copy(item)
    for key, part in parts.items():
        (changed if isinstance(item, Mapping) else vars(changed))[key] = part
    return changed


def map_tensors(function: Callable[[torch.Tensor], Any], item: Any, _outer: tuple[int, ...] = ()) -> Any:
    """Copies only the containers whose tensors change."""
    if isinstance(item, torch.Tensor):
        return function(item)
    if id(item) in _outer:
        return item
    before = parts_of(item)
    after = {key: map_tensors(function, part, (*_outer, id(item))) for key, part in before.items()}
    return item if all(after[key] is part for key, part in before.items()) else _with_parts(item, after)


def tensors_in(item: Any) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []

    def note(tensor: torch.Tensor) -> torch.Tensor:
        found.append(tensor)
        return tensor

    map_tensors(note, item)
    return found


def emptied(item: Any) -> Any:
    """The same, with a new tensor on the meta device for each of its tensors."""
    return map_tensors(lambda tensor: torch.empty(tensor.shape, dtype=tensor.dtype, device="meta"), item)
