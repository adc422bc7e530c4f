"""Choosing a float8 scale from a histogram."""

import popxl
from popxl._build import apply, user_op

__all__ = ["fp8_mse_scale"]


@user_op
def fp8_mse_scale(src: popxl.Tensor, dtype: popxl.dtype = popxl.float8_143) -> popxl.Tensor:
    """The log2 scale, from -31 to 31, that leaves least energy of `src` outside the range of `dtype`."""
    return apply("float8_mse_scale", src, to=dtype)
