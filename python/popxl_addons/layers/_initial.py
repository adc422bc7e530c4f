"""Initial weights."""

from __future__ import annotations

import functools
import math
import statistics

import numpy as np

from ipusim import _stop
from ipusim._arrays import Array

_DEVIATION = 0.02
_CUT_DEVIATIONS = 2.0
_INTERVALS = 1 << 14  # enough that interpolation errs by about float32's rounding
_BLOCK_ELEMS = 1 << 16


@functools.cache
def _quantiles() -> tuple[Array, Array]:
    normal = statistics.NormalDist(0, _DEVIATION)
    tail = normal.cdf(-_CUT_DEVIATIONS * _DEVIATION)
    table = np.array([normal.inv_cdf(p) for p in np.linspace(tail, 1 - tail, _INTERVALS + 1)])
    return table, np.diff(table)


def truncated_normal(*shape: int) -> Array:
    """The numbers that SciPy's `truncnorm` would draw from NumPy's global generator, in little memory."""
    if _stop.is_next():
        return np.zeros(shape, np.float32)
    table, slopes = _quantiles()
    weights = np.empty(math.prod(shape), np.float32)
    for start in range(0, weights.size, _BLOCK_ELEMS):
        block = weights[start : start + _BLOCK_ELEMS]
        position = np.random.random_sample(block.size) * _INTERVALS  # noqa: NPY002
        interval = position.astype(np.intp)
        block[:] = table[interval] + slopes[interval] * (position - interval)
    return weights.reshape(shape)
