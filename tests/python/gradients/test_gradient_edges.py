"""What finite differences cannot check: kinks, ties, extreme inputs, float16 and integers."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from gradient_support import assert_all_close, with_popxl, with_torch

from popxl import ops
from popxl._build import apply


def check(ours, theirs, *arguments, dtype=np.float32, tolerance=1e-5):
    arrays = [np.array(a, dtype) for a in arguments]
    shape = theirs(*(torch.tensor(a).double() for a in arrays)).shape
    dy = np.random.default_rng(0).uniform(0.5, 1, shape).astype(dtype)
    assert_all_close(with_popxl(ours, arrays, dy), with_torch(theirs, arrays, dy), tolerance)


def op(name, **attrs):
    return lambda *tensors: apply(name, *tensors, **attrs)


ACTIVATIONS = {
    "abs": torch.abs,
    "asinh": torch.asinh,
    "celu": F.celu,
    "elu": F.elu,
    "gelu": F.gelu,
    "hard_swish": F.hardswish,
    "leaky_relu": F.leaky_relu,
    "mish": F.mish,
    "relu": F.relu,
    "selu": F.selu,
    "sigmoid": torch.sigmoid,
    "softplus": F.softplus,
    "softsign": F.softsign,
    "swish": F.silu,
    "tanh": torch.tanh,
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_at_zero_and_far_out(name):
    check(op(name), ACTIVATIONS[name], [-1e4, -200, -1, 0, 1, 200, 1e4])


TIES = [[1, 1, 0, 1], [0, 0, 0, 0], [2, 0, 3, 3], [2, 1, 3, 4]]
CASES = {
    "sinh at zero": (op("sinh"), torch.sinh, [0, 1]),
    "maximum": (op("maximum"), torch.maximum, [0, 1, 2], [1, 1, 1]),
    "clip at its bounds": (op("clip"), torch.clamp, [-1, 0, 1, 2, 3], [0], [2]),
    "reduce_max": (op("reduce_max", axes=[1]), lambda x: x.amax(1), TIES),
    "reduce_prod of zeros": (op("reduce_prod", axes=[1]), lambda x: x.prod(1), TIES),
    "cumprod of zeros": (op("cumprod"), lambda x: x.cumprod(1), TIES),
    "reduce_l2 of zeros": (op("reduce_l2", axes=[1]), lambda x: x.norm(dim=1), TIES),
    "pow of zero": (op("pow"), torch.pow, [0, 0, 0, 2], [0, 1, 2, 0]),
    "abutting max_pool": (op("max_pool", taps=[2, 2], strides=[2, 2]), lambda x: F.max_pool2d(x, 2), [TIES]),
    "overlapping max_pool": (
        op("max_pool", taps=[3, 3], before=[1, 1], after=[1, 1]),
        lambda x: F.max_pool2d(x, 3, 1, 1),
        [TIES],
    ),
    "large log_sum_exp": (op("reduce_log_sum_exp"), lambda x: x.logsumexp(0), [1000, 999, -np.inf]),
    "masked softmax": (op("softmax"), lambda x: x.softmax(0), [1000, 999, -np.inf]),
}


@pytest.mark.parametrize("name", CASES)
def test_ties_and_zeros(name):
    check(*CASES[name])


HALVES = {
    "gelu": (op("gelu", approximate=1), lambda x: F.gelu(x, approximate="tanh"), 200, [(64,)]),
    "layer_norm": (
        op("layer_norm"),
        lambda x, w, b: F.layer_norm(x, (64,), w, b),
        1,
        [(8, 64), (64,), (64,)],
    ),
    "wide layer_norm": (op("layer_norm"), lambda x: F.layer_norm(x, (64,)), 1000, [(8, 64)]),
    "softmax": (op("softmax"), lambda x: x.softmax(-1), 5, [(4, 300)]),
    "long bias": (op("add"), torch.add, 1, [(5000, 2), (2,)]),
    "div": (op("div"), torch.div, 1000, [(16,), (16,)]),
}


@pytest.mark.parametrize("name", HALVES)
def test_float16_neither_overflows_nor_drifts(name):
    ours, theirs, scale, shapes = HALVES[name]
    random = np.random.default_rng(1)
    check(ours, theirs, *(scale * random.normal(size=s) for s in shapes), dtype=np.float16, tolerance=2e-3)


def test_integer_arithmetic():
    x, w, dy = np.random.default_rng(2).integers(-9, 9, (3, 3, 3), np.int32)
    _, dx, dw = with_popxl(lambda x, w: ops.relu(x * x - w) @ w, [x, w], dy)
    passed = (dy @ w.T) * (x * x > w)
    np.testing.assert_array_equal(dx, 2 * x * passed)
    np.testing.assert_array_equal(dw, np.maximum(x * x - w, 0).T @ dy - passed)


def test_every_replica_gets_the_whole_gradient_of_a_sliced_tensor():
    x, dy = np.random.default_rng(3).normal(size=(2, 2, 3)).astype(np.float32)
    y, dx = with_popxl(ops.collectives.replicated_slice, [np.stack([x, x])], dy, replicas=2)
    assert_all_close([y, dx], [x, np.stack([dy, dy])])
