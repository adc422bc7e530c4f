"""Choosing where a tensor lies."""

import popxl
from popxl._build import apply, user_op

__all__ = ["linear_layout"]


@user_op
def linear_layout(t: popxl.Tensor, bs: int = 1) -> popxl.Tensor:
    """A copy of `t` that is dealt out to the tiles in order, each taking a multiple of `bs` elements."""
    return apply("spread", t, grain=bs)
