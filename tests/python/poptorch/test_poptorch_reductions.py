"""Reductions and running totals, against PyTorch."""

import math

import pytest
import torch
from poptorch_oracle import check, check_values

TIES = torch.tensor([[1.0, 3, 3, -2, 1], [0, 0, 0, 0, 0], [2, -2, 0, 2, 5]])


def along(names, dim):
    return lambda x: [getattr(torch, name)(x, dim=dim) for name in names.split()]


@pytest.mark.parametrize("shape", [(), (3, 4, 5)])
def test_values_and_gradients(shape):
    def function(x):
        names = """sum mean prod max min amax amin argmax argmin logsumexp median nanmedian any all
            count_nonzero nansum aminmax cumsum cumprod cummax cummin logcumsumexp softmax log_softmax"""
        return (
            along(names, -1)(x),
            (x.sum(), x.max(), x.argmin(), x.median(), x.kthvalue(1, 0, keepdim=True)),
            torch.var_mean(x, correction=0),
            torch.std_mean(x, 0, correction=0, keepdim=True),
        )

    check(function, torch.randn(shape, generator=torch.Generator().manual_seed(0)))


def test_gradients_at_ties_and_zeros():
    def function(x):
        norms = [
            torch.linalg.vector_norm(x, order, dim=1) for order in (0, 1, 2, 3, 0.5, math.inf, -math.inf)
        ]
        return along("max min amax prod std cummax cumprod", 1)(x), x.median(), norms

    check(function, TIES)


def test_nan_and_infinity():
    x = TIES.clone()
    x[0, 2], x[1], x[2, 1] = math.nan, -math.inf, math.inf
    check_values(along("max argmin median nansum logsumexp cummax cummin logcumsumexp var", 1), x)
    check_values(lambda x: (x.nanmedian(1).values, x.nanmedian(), x.median()), x)


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64])
def test_whole_numbers_are_widened_as_in_pytorch(dtype):
    check_values(along("sum prod max amin any all cumsum cummax", 1), (TIES.abs() * 10).to(dtype))


def test_mode_and_covariance():
    check_values(lambda x: (x.mode(1), x.mode(0, keepdim=True).values, torch.cov(x)), TIES)


def test_half_is_summed_in_float32():
    x = torch.linspace(200, 400, 1000).half()
    check_values(lambda x: (x.mean(), x.std(), x.norm(), x.sum(dtype=torch.float32)), x, tolerance=1e-3)
