"""Random tensors. The same seed tensor, uint32 of shape (2,), always gives the same numbers."""

from collections.abc import Iterable

from .. import dtypes
from .._build import apply, user_op
from ..tensor import Tensor


@user_op
def random_uniform(
    seed_tensor: Tensor,
    shape: Iterable[int],
    low: float = 0.0,
    high: float = 1.0,
    dtype: dtypes.dtype = dtypes.float32,
) -> Tensor:
    """Numbers spread evenly from `low` to `high`."""
    return apply("random_uniform", seed_tensor, dims=shape, low=float(low), high=float(high), to=dtype)


@user_op
def random_normal(
    seed_tensor: Tensor,
    shape: Iterable[int],
    mean: float = 0.0,
    std: float = 1.0,
    dtype: dtypes.dtype = dtypes.float32,
) -> Tensor:
    """Nearly normal numbers, as an IPU makes them."""
    return apply("random_normal", seed_tensor, dims=shape, mean=float(mean), std=float(std), to=dtype)
