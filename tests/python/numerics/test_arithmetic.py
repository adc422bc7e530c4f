"""What users meet on hardware. tests/engine/test_rounding.c has half partials and stalled updates."""

import numpy as np
import pytest
import torch
from numerics_support import run, train, transformer

import poptorch
import popxl
from ipusim import Error
from popxl import ops

HALF = np.float16


def test_every_float16_and_every_tie_convert_as_in_numpy():
    halves = np.arange(1 << 16).astype(np.uint16).view(HALF)
    finite = np.sort(halves[np.isfinite(halves)]).astype(np.float32)
    ties = (finite[1:] + finite[:-1]) / 2
    floats = np.concatenate([finite, ties, np.nextafter(ties, 1e6), np.nextafter(ties, -1e6), [65520, -1e30]])
    floats = floats.astype(np.float32)
    wide, narrow = run(lambda h, f: (ops.cast(h, popxl.float32), ops.cast(f, popxl.float16)), halves, floats)
    np.testing.assert_array_equal(wide, halves.astype(np.float32))
    np.testing.assert_array_equal(
        narrow.view(np.uint16), floats.clip(-65504, 65504).astype(HALF).view(np.uint16)
    )


def test_float32_subnormals_are_signed_zeros_on_the_device_only():
    least = np.finfo(np.float32).tiny
    x = np.array([[least, -least, least / 2, 2 * least]], np.float32)
    halved, doubled, product = run(lambda t, u: (t * 0.5, t * 2, u @ t), x, np.full((1, 1), 0.5, np.float32))
    np.testing.assert_array_equal(halved, [[0, 0, 0, least]])
    assert np.signbit(halved).tolist() == [[False, True, False, False]]
    np.testing.assert_array_equal(doubled, [[2 * least, -2 * least, 0, 4 * least]])
    np.testing.assert_array_equal(product, halved)
    assert (x * np.float32(0.5)).all()


def test_floating_point_checks_trap_except_on_the_ipu_model():
    x = np.array([1, 300], HALF)
    with pytest.raises(Error, match=r"floating-point exception: a float16 overflow"):
        run(lambda t: t * t, x, enableFloatingPointChecks=True)
    assert run(lambda t: t * t, x, device="ipu_model", enableFloatingPointChecks=True)[0][0] == 1


class Faint(torch.nn.Module):
    """Its output has a gradient of 2^-27, which float16 cannot hold, and its weight one of 2^-17."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(4))

    def forward(self, x):
        return poptorch.identity_loss((x * self.weight).float() * 2.0**-27, "sum")


@pytest.mark.parametrize(("loss_scaling", "moved"), [(1, 0), (1024, -(2.0**-17))])
def test_small_gradients_vanish_without_loss_scaling(loss_scaling, moved):
    model = Faint().half()
    optimizer = poptorch.optim.SGD(model.parameters(), lr=1, loss_scaling=loss_scaling)
    poptorch.trainingModel(model, optimizer=optimizer)(torch.full((4,), 1024.0).half())
    assert model.weight.tolist() == [moved] * 4


def test_a_seed_gives_the_same_bits_at_any_thread_count(monkeypatch):
    def trained(seed, threads):
        monkeypatch.setenv("IPUSIM_THREADS", str(threads))
        model, options = transformer(2), poptorch.Options().randomSeed(seed)
        torch.manual_seed(0)
        model.layers[0].activation = torch.nn.Dropout()
        options.Precision.enableStochasticRounding(True)
        train(model, ipus=2, steps=2, options=options)
        return torch.cat([weight.flatten() for weight in model.parameters()]).view(torch.int16)

    first = trained(1, threads=1)
    assert first.equal(trained(1, threads=5))
    assert not first.equal(trained(2, threads=1))
