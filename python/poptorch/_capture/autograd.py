"""The user's additions to PyTorch's backward pass, which an IPU does not run: it derives its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import CheckpointFunction

from .builder import active, current
from .recorder import stops_gradients

_FUNCTIONS: Any = torch.autograd.function._SingleLevelFunction  # the base between Function and C++


def warn_of_hook(place: str) -> None:
    if active().is_training:
        active().warn_once(f"The gradient hook {place} is never called: an IPU runs its own backward pass.")


def warn_of_hooks(model: torch.nn.Module) -> None:
    hooked = [
        name or "the model"
        for name, layer in model.named_modules()
        if layer._backward_hooks or layer._backward_pre_hooks
    ]
    with torch._C.DisableTorchFunctionSubclass():
        hooked += [
            name
            for name, parameter in model.named_parameters()
            if parameter._backward_hooks or parameter._post_accumulate_grad_hooks
        ]
    if hooked:
        warn_of_hook(f"of {hooked[0]}" + f", like {len(hooked) - 1} more," * (len(hooked) > 1))


def _apply(function: Any, *args: Any, **keywords: Any) -> Any:
    usual = super(_FUNCTIONS, function).apply
    builder = current()
    if builder is None:
        return usual(*args, **keywords)
    if function is CheckpointFunction:  # its own no_grad would hide any that the user has inside
        forward, _keeps_seed, *inputs = args
        return forward(*inputs)
    if stops_gradients():
        return tree_map_only(torch.Tensor, torch.Tensor.detach, usual(*args, **keywords))
    if builder.is_training and not function.__module__.startswith("torch."):
        builder.warn_once(
            f"{builder.user_line()}: {function.__name__}.backward is never called: an IPU differentiates the "
            "ops of its forward. For the value of y with the gradient of x, write x + (y - x).detach()."
        )
    return usual(*args, **keywords)


@contextmanager
def running_custom_functions() -> Iterator[None]:
    """No mode of PyTorch's sees the call of an autograd.Function."""
    _FUNCTIONS.apply = classmethod(_apply)
    try:
        yield
    finally:
        del _FUNCTIONS.apply
