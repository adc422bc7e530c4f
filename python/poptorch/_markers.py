"""Ops that say something about a tensor to the compiler. On the CPU they only compute."""

import torch

from ._capture import current
from ._capture.tensors import tensor_of, value_of
from ._capture.values import apply


def isRunningOnIpu() -> bool:
    """True inside a forward that is being captured."""
    return current() is not None


def identity_loss(x: torch.Tensor, reduction: str) -> torch.Tensor:
    """Makes `x` a loss, after the reduction "sum", "mean" or "none"."""
    if reduction not in ("sum", "mean", "none"):
        raise AssertionError(f"Unsupported reduction type! It is {reduction!r}, not 'sum', 'mean' or 'none'")
    loss: torch.Tensor = x if reduction == "none" else getattr(x, reduction)()
    builder = current()
    if builder is None:
        return loss
    with builder.op("identity_loss"):
        return tensor_of(apply("identity", value_of(loss), loss=True), loss.dtype)
