"""Dropout. Its gradient makes the mask again from the seed."""

from collections.abc import Iterable

from .._build import apply, user_op
from ..tensor import Tensor


@user_op
def dropout(t: Tensor, seed_tensor: Tensor, p: float) -> Tensor:
    """Zeroes each element with chance `p`, and divides the others by 1 - p."""
    return apply("dropout", t, seed_tensor, ratio=float(p))


@user_op
def shaped_dropout(t: Tensor, seed_tensor: Tensor, shape: Iterable[int], ratio: float) -> Tensor:
    """Dropout with a mask of `shape`, which is broadcast over `t`."""
    return apply("dropout", t, seed_tensor, ratio=float(ratio), dims=shape)
