"""Changing a tensor's dtype."""

from popxl._build import apply, user_op
from popxl.dtypes import dtype, float8_143, float8_152
from popxl.tensor import Tensor


@user_op
def cast(t: Tensor, data_type: dtype) -> Tensor:
    """A copy of `t` with this dtype. Floats become integers by rounding towards zero."""
    if not isinstance(data_type, dtype):
        raise TypeError(f"`data_type` must be a popxl dtype, such as popxl.float32, not {data_type!r}.")
    if data_type in (float8_143, float8_152):
        raise TypeError(f"Data type {data_type} not supported for {__name__}: use pow2scale_cast_to_fp8.")
    return apply("cast", t, to=data_type)
