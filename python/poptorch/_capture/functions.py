"""Sees the user's calls of PyTorch's Python functions, before they become ops."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .builder import current
from .rules import INTERCEPTS


def _off_the_ipu(item: object) -> object:
    """PyTorch itself has no "ipu" device, which older programs name."""
    names_ipu = isinstance(item, str | torch.device) and str(item).partition(":")[0] == "ipu"
    return torch.device("cpu") if names_ipu else item


class Interceptor(TorchFunctionMode):
    def __torch_function__(
        self,
        function: Callable[..., Any],
        _types: object,
        args: Sequence[Any] = (),
        keywords: Mapping[str, Any] | None = None,
    ) -> Any:
        if current() is None:  # inside a CPU op
            return function(*args, **(keywords or {}))
        args = [*map(_off_the_ipu, args)]
        keywords = {name: _off_the_ipu(item) for name, item in (keywords or {}).items()}
        result = INTERCEPTS[function](*args, **keywords) if function in INTERCEPTS else NotImplemented
        return function(*args, **keywords) if result is NotImplemented else result
