"""Deriving seed tensors from others."""

from .. import dtypes
from .._build import apply, user_op
from ..tensor import Tensor, constant


@user_op
def create_random_seed(seed: Tensor, modifier: Tensor) -> Tensor:
    """A seed that is independent of `seed`, and of those that other values of the integer `modifier` give."""
    if seed.shape != (2,) or seed.dtype != dtypes.uint32:
        raise ValueError(f"seed Tensor must be shape=(2,) dtype=uint32. Provided {seed}")
    return apply("random_seed", seed, modifier)


def split_random_seed(seed: Tensor, n: int = 2) -> tuple[Tensor, ...]:
    """`n` independent seeds. Keep one to split again, and give each of the others to one op."""
    return tuple(create_random_seed(seed, constant(index, dtypes.uint32)) for index in range(n))
