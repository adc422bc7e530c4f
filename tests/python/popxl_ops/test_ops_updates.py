"""The parts of optimizers."""

import numpy as np
import pytest
import torch
from ops_oracle import assert_close, floats, run

import popxl
from popxl import ops
from popxl.ops import var_updates

FORMULAS = {
    "accumulate_": lambda t, x, f: t + f * x,
    "accumulate_square_": lambda t, x, f: t + f * x * x,
    "accumulate_mean_": lambda t, x, f: (f * t + x) / (f + 1),
    "accumulate_moving_average_": lambda t, x, f: f * t + (1 - f) * x,
    "accumulate_moving_average_square_": lambda t, x, f: f * t + (1 - f) * x * x,
}


@pytest.mark.parametrize("name", FORMULAS)
def test_float16_is_accumulated_in_float32(name):
    t, x = floats(3, 4), 1000 * floats(3, 4, seed=1, dtype=np.float16)

    def build(a, b, x, f):
        getattr(var_updates, name)(a, x, 0.75)
        getattr(var_updates, name)(b, x, f)
        return a, b

    assert_close(run(build, t, t, x, np.float16(0.75)), [FORMULAS[name](t, x.astype(np.float32), 0.75)] * 2)


def test_scaling_copying_and_clearing():
    def build(a, b, c, counter):
        var_updates.copy_var_update_(b, var_updates.accumulator_scale_(a, 3))
        var_updates.accumulator_zero_(c)
        var_updates.accumulate_(counter, popxl.constant(1.0))
        return a, b, c, counter - (1 << 30)

    x = floats(4)
    assert_close(run(build, x, x, x * np.inf, np.int32(1 << 30)), (3 * x, 3 * x, np.zeros(4), 1))


def test_sparse_accumulation_adds_repeated_rows():
    t, x, indices = floats(3, 5), floats(3, 2, 2, dtype=np.float16), np.array([[4, 1], [4, 0]], np.uint32)
    expected = t.copy()
    np.add.at(expected, (slice(None), indices), 0.5 * x.astype(np.float32))
    assert_close(
        run(lambda a, *b: (var_updates.sparse_accumulate_(a, *b, 1, 0.5), a), t, x, indices), [expected] * 2
    )


def test_three_steps_follow_pytorchs_adamw():
    weight, gradients = floats(4, 3), [floats(4, 3, seed=seed) for seed in (1, 2, 3)]
    theirs = torch.tensor(weight, requires_grad=True)
    optimizer = torch.optim.AdamW([theirs], 0.1, (0.9, 0.99), 1e-3, 0.2)
    for gradient in gradients:
        theirs.grad = torch.tensor(gradient)
        optimizer.step()

    def build(w, m, v, step, beta1, *gradients):
        for g in gradients:
            var_updates.accumulate_moving_average_(m, g, beta1)
            var_updates.accumulate_moving_average_square_(v, g, 0.99)
            ops.scaled_add_(w, var_updates.adam_updater(m, v, w, step, 0.2, beta1, 0.99, 1e-3), b=-0.1)
        return w, step

    assert_close(
        run(build, weight, 0 * weight, 0 * weight, np.uint32(0), np.float32(0.9), *gradients), (theirs, 3)
    )


def test_the_other_updaters():
    m, v, w = floats(5), floats(5, low=0.1, seed=1), floats(5, seed=2, dtype=np.float16)
    plain, adamax = run(
        lambda m, v, w, step: (
            var_updates.lamb_updater(m, v),
            var_updates.adamax_updater(m, v, w, step, 0.5),
        ),
        *(m, v, w, np.float32(1)),
    )
    assert (plain.dtype, adamax.dtype) == (np.float32, np.float16)
    assert_close([plain], [m / np.sqrt(v)])
    assert_close([adamax], [m / (1 - 0.9**2) / v + 0.5 * w], 1e-3)


@pytest.mark.parametrize(
    ("size", "limit", "ratio"), [(5, None, 2.5), (5, 1.0, 0.5), (5, 0.0, 1), (0, 10.0, 1)]
)
def test_lambs_trust_ratio(size, limit, ratio):
    w, x = size * np.array([0.6, 0.8], np.float32), np.array([0, 2], np.float16)

    def build(w, x):
        var_updates.adam_var_update(w, x, ops.lamb_square(w), ops.lamb_square(x), 0.25, limit)
        return w

    assert_close(run(build, w, x), [w - 0.25 * ratio * x])
