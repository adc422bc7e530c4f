"""What the rules for layers share."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._capture.values import Value, full


def in_dtype_of_input(op: Callable[..., Any], position: int = 0) -> Callable[..., Any]:
    """An `infer` by which the activations decide the dtype, so float32 weights can drive a float16 model."""

    def infer(*args: Any, **keywords: Any) -> Any:
        x = args[position]

        def cast(item: Any) -> Any:
            is_float = isinstance(item, Tensor) and item.is_floating_point() and x.is_floating_point()
            return item.to(x.dtype) if is_float else item

        return op(*map(cast, args), **keywords)

    return infer


def per_axis(figures: Sequence[int], count: int) -> list[int]:
    """PyTorch lets one figure stand for all the axes of a window."""
    return [*figures] * count if len(figures) == 1 else [*figures]


def or_filled(given: Value | None, shape: Sequence[int], number: float) -> Value:
    return full(shape, number, torch.float32) if given is None else given


def wide(x: Value) -> Value:
    """For a formula that is rounded once, at its end."""
    return x.to(torch.float32)
