"""Finding and replacing the tensors in a model's inputs and results."""

import abc
import copy
import dataclasses
import types
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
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
    if isinstance(item, list | tuple | deque):
        return dict(enumerate(item))
    if isinstance(item, Mapping):
        return item
    if isinstance(item, (torch.Tensor, *_OPAQUE)):
        return {}
    if dataclasses.is_dataclass(item) and not hasattr(item, "__dict__"):
        return {field.name: getattr(item, field.name, None) for field in dataclasses.fields(item)}
    return getattr(item, "__dict__", {})


def _with_parts(item: Any, parts: dict[Any, Any]) -> Any:
    if type(item) in _parsers:
        return _parsers[type(item)].reconstruct(item, iter(parts.values()))
    if isinstance(item, list | tuple):
        return getattr(item, "_make", type(item))(list(parts.values()))
    if isinstance(item, types.MappingProxyType):
        return types.MappingProxyType(parts)
    changed = copy.copy(item)
    for key, part in parts.items():
        if isinstance(item, Mapping | deque):
            changed[key] = part
        elif hasattr(changed, "__dict__"):
            vars(changed)[key] = part
        else:
            object.__setattr__(changed, key, part)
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


def snapshot(item: Any, _outer: tuple[int, ...] = ()) -> Any:
    """With its own lists, dictionaries, sets and arrays, which later changes to the item's do not reach."""
    if isinstance(item, np.ndarray | set):
        return item.copy()
    if id(item) in _outer or type(item) in _parsers or not isinstance(item, list | tuple | dict):
        return item
    before = parts_of(item)
    after = {key: snapshot(part, (*_outer, id(item))) for key, part in before.items()}
    is_same = type(item) not in (list, dict) and all(after[key] is part for key, part in before.items())
    return item if is_same else _with_parts(item, after)


def emptied(item: Any) -> Any:
    """The same, with a new tensor on the meta device for each of its tensors."""
    return map_tensors(lambda tensor: torch.empty(tensor.shape, dtype=tensor.dtype, device="meta"), item)
