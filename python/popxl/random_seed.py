"""Seed tensors for the random ops: 64 bits, as two uint32 with the high half first."""

import numpy as np
from numpy.typing import NDArray

MAX_UINT64 = 2**64 - 1
_WORD = 2**32


def create_seeds(
    seed: int,
    offset: int = 0,
    batches_per_step: int = 1,
    gradient_accumulation_factor: int = 1,
    replicas: int = 1,
) -> NDArray[np.uint32]:
    """Independent seeds, shaped [batches, accumulation steps, replicas, 2] without the axes of extent 1."""
    counts = [count for count in (batches_per_step, gradient_accumulation_factor, replicas) if count != 1]
    drawn = np.random.default_rng(seed + offset).integers(2**64, size=counts, dtype=np.uint64)
    return np.stack(np.divmod(drawn, np.uint64(_WORD)), axis=-1).astype(np.uint32)


def uint64_to_two_uint32(num: int) -> tuple[int, int]:
    """The high half and the low half."""
    if not 0 <= num <= MAX_UINT64:
        raise ValueError(f"Number is negative or cannot be represented as a uint64: {num}")
    return divmod(int(num), _WORD)


def two_uint32_to_uint64(a: int, b: int) -> int:
    """Joins the high half `a` and the low half `b`."""
    if not (0 <= a < _WORD and 0 <= b < _WORD):
        raise ValueError(f"Each half must fit a uint32, but they are {a} and {b}")
    return int(a) * _WORD + int(b)
