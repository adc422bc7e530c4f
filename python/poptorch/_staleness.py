"""A model's tensors that training has left out of date, which fetch their values when they are next used.

While a tensor is stale, its class is a subclass that notices any use. Fetching gives it its own class back.
"""

import copy
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ._structure import tensors_in

_Tensor: Any = torch.Tensor
_PROPERTIES = ("device", "dtype", "grad", "is_leaf", "is_meta", "layout", "ndim", "requires_grad", "shape")
_NEED_NO_VALUES = {
    *(getattr(_Tensor, name).__get__ for name in _PROPERTIES),
    *(getattr(_Tensor, name) for name in ("__len__", "dim", "is_floating_point", "numel", "size")),
    _Tensor.grad.__set__,
}

_fetchers: Any = WeakIdKeyDictionary()
_generations: Any = WeakIdKeyDictionary()


@functools.cache
def _stale_class(base: type) -> type:
    def call(_kind: type, function: Any, _types: object, args: Sequence[Any] = (), named: Any = None) -> Any:
        if function not in _NEED_NO_VALUES:
            refresh(tensors_in([args, named]))
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **(named or {}))

    def deep_copy(tensor: torch.Tensor, memo: dict[int, Any]) -> torch.Tensor:
        refresh([tensor])
        return copy.deepcopy(tensor, memo)

    members: Mapping[str, Any] = {"__torch_function__": classmethod(call), "__deepcopy__": deep_copy}
    return type(base.__name__, (base,), dict(members))


def mark(tensors: Iterable[torch.Tensor], fetch: Callable[[], object]) -> None:
    for tensor in tensors:
        if tensor not in _fetchers:
            tensor.__class__ = _stale_class(type(tensor))
        _fetchers[tensor] = fetch


def unmark(tensors: Iterable[torch.Tensor]) -> None:
    for tensor in tensors:
        if _fetchers.pop(tensor, None):
            tensor.__class__ = type(tensor).__bases__[0]


def is_stale(tensor: torch.Tensor) -> bool:
    return tensor in _fetchers


def refresh(tensors: Iterable[torch.Tensor]) -> None:
    for tensor in tensors:
        if fetch := _fetchers.get(tensor):
            fetch()
            unmark([tensor])


def note_trained(tensor: torch.Tensor) -> None:
    _generations[tensor] = generation(tensor) + 1


def generation(tensor: torch.Tensor) -> int:
    """How often training has given it a new value."""
    return int(_generations.get(tensor, 0))
