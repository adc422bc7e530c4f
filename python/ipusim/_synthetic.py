"""The inputs of a program that takes none from the host."""

import numpy as np

from ._arrays import Array
from ._enums import SyntheticDataMode
from ._errors import Error
from ._schedule import Kept, Role, Schedule


def _synthetic(kept: Kept, mode: SyntheticDataMode) -> Array:
    dtype, shape = kept.type
    generator = np.random.default_rng(0)
    if mode is SyntheticDataMode.Zeros:
        return np.zeros(shape, dtype)
    if dtype.names:
        raise Error(f"Can't generate synthetic data for DataType {dtype.names[0]}")
    if mode is SyntheticDataMode.RandomNormal:
        return generator.standard_normal(shape).astype(np.int64 if dtype.kind == "u" else dtype)
    if dtype.kind == "f":
        return generator.uniform(-1, 1, shape) * float(np.finfo(dtype).max)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return generator.integers(low, high, shape, endpoint=True)


def fill_inputs(schedule: Schedule, mode: SyntheticDataMode) -> None:
    """Once the schedule is built."""
    for kept in schedule.with_roles(Role.INPUT):
        kept.host[...] = _synthetic(kept, mode)
