"""Choosing a float8 scale from the greatest magnitude."""

import popxl
from popxl._build import apply, user_op

__all__ = ["fp8_amax_scale"]


@user_op
def fp8_amax_scale(src: popxl.Tensor, dtype: popxl.dtype = popxl.float8_143) -> popxl.Tensor:
    """The greatest log2 scale, from -31 to 31, at which all of `src` is within the range of `dtype`."""
    return apply("float8_amax_scale", src, to=dtype)
