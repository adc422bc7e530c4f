"""The gradients of pools over many tiles, against PyTorch."""

import numpy as np
import pytest
import torch.nn.functional as F
from gradient_support import assert_all_close, with_popxl, with_torch

from popxl._build import apply


def check(op, x, taps, strides, dilations, padding):
    def ours(x):
        window = {
            "taps": taps,
            "strides": strides,
            "dilations": dilations,
            "before": padding,
            "after": padding,
        }
        return apply(op, x, **window, **({} if op == "max_pool" else {"count_include_pad": 1}))

    def theirs(x):
        if op == "max_pool":
            return F.max_pool2d(x, taps, strides, padding, dilations)
        return F.avg_pool2d(x, taps, strides, padding)

    space = (
        np.add(x.shape[2:], np.multiply(2, padding)) - np.subtract(taps, 1) * dilations - 1
    ) // strides + 1
    dy = np.random.default_rng(0).normal(size=(*x.shape[:2], *space)).astype(x.dtype)
    tolerance = 2e-3 if x.dtype == np.float16 else 1e-5
    assert_all_close(with_popxl(ours, [x], dy), with_torch(theirs, [x], dy), tolerance)


@pytest.mark.parametrize("op", ["max_pool", "average_pool"])
@pytest.mark.parametrize("seed", range(12))
def test_random_windows_with_ties(op, seed):
    rng = np.random.default_rng(seed)
    taps, strides = rng.integers(1, 5, (2, 2))
    dilations = rng.integers(1, 3 if op == "max_pool" else 2, 2)
    shape = (*rng.integers(1, 4, 2), *rng.integers(8, 70, 2))
    x = rng.integers(-3, 3, shape).astype(np.float16 if seed % 3 == 0 else np.float32)
    check(op, x, taps.tolist(), strides.tolist(), dilations.tolist(), rng.integers(0, taps // 2 + 1).tolist())


@pytest.mark.parametrize("op", ["max_pool", "average_pool"])
@pytest.mark.parametrize("strides", [[17, 18], [5, 9]])
def test_large_windows(op, strides):
    x = np.random.default_rng(1).integers(-99, 99, (1, 2, 40, 37)).astype(np.float32)
    check(op, x, [17, 18], strides, [1, 1], [1, 0])
