"""Elementwise ops and activations, against PyTorch."""

import math

import pytest
import torch
import torch.nn.functional as F
from poptorch_oracle import Calls, check, check_values

import poptorch

KINKS = torch.tensor([0.0, 1, -1, 0.5, -0.5, 2, -3, 3, 6, 2.5, 1e-4, 30, -30])
SPECIALS = torch.cat([KINKS, torch.tensor([math.inf, -math.inf, math.nan])])


def each(names, space=torch):
    return lambda *args: [getattr(space, name)(*args) for name in names.split()]


def pairs(values):
    return values[:, None], values


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def test_functions_of_special_values():
    names = """abs neg sqrt rsqrt reciprocal exp exp2 expm1 log log2 log10 log1p erf erfc erfinv sigmoid
        sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh floor ceil round trunc frac sign sinc
        angle lgamma digamma isnan isinf isposinf isneginf isfinite signbit nan_to_num"""
    check_values(each(names), SPECIALS)


def test_special_functions_and_their_gradients():
    def function(x):
        return (
            each("erfc erfcx log_ndtr ndtr sinc", torch.special)(x),
            each("lgamma digamma")(x - 0.3),
            [torch.polygamma(order, x - 0.3) for order in (1, 2, 3)],
            torch.special.log_ndtr(10 * x),
            torch.erfinv(x / 4.01),
        )

    check(function, torch.arange(-3.0, 4.5, 0.5), tolerance=1e-4)


def test_tails_keep_their_relative_precision():
    x = torch.linspace(1, 9, 33)
    actual = poptorch.inferenceModel(Calls(lambda x: (x.erfc(), (1 - (-x).exp()).erfinv())))(x)
    torch.testing.assert_close(actual[0], x.erfc(), rtol=1e-5, atol=0)
    torch.testing.assert_close(actual[1], (1 - (-x).exp()).erfinv(), rtol=1e-4, atol=0)


def test_activations_at_their_kinks():
    def function(x):
        names = """relu relu6 leaky_relu elu celu selu gelu silu mish hardswish hardsigmoid hardtanh
            hardshrink softshrink softplus softsign logsigmoid tanhshrink rrelu"""
        return (
            each(names, F)(x),
            F.gelu(x, approximate="tanh"),
            F.softplus(x, 2, 4),
            F.threshold(x, 0.5, 7),
            F.prelu(x, x[3:4]),
            F.glu(x[1:]),
            F.elu(x * 1, 0.3, inplace=True),
            x.clamp(-1, 2),
            x.clamp(min=0),
        )

    check(function, KINKS)
    check_values(each("relu hardtanh hardshrink softshrink hardsigmoid", F), SPECIALS[-1:])


def test_pairs_of_special_values():
    names = """add sub rsub mul div floor_divide fmod remainder pow atan2 maximum minimum fmax fmin copysign
        logaddexp logaddexp2 xlogy eq ne lt le gt ge logical_and logical_xor"""
    check_values(each(names), *pairs(SPECIALS))


def test_gradients_of_several_operands():
    def function(a, b):
        return (
            each("mul div remainder atan2 maximum fmin hypot logaddexp copysign")(a, b),
            torch.add(a, b, alpha=3),
            [a.abs() ** power for power in (0.5, 1, 3, -0.5, -2, 1.7)],
            2**a,
            torch.xlogy(a.relu(), b.abs()),
            torch.lerp(a, b, a.sigmoid()),
            torch.addcmul(a, a, b, value=2),
            torch.addcdiv(a, a, b, value=0.3),
            a.clamp(b, b + 1),
            torch.where(a > b, a, 2.0).masked_fill(b < 0, b[0]),
        )

    check(function, normal(3, 4), normal(4) + 0.1)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int8, torch.uint8])
def test_integers(dtype):
    def function(a, b):
        return (
            each("add mul div floor_divide fmod remainder bitwise_and bitwise_xor maximum lt")(a, b),
            torch.div(a, b, rounding_mode="trunc"),
            (
                ~a,
                a << 2,
                a >> 1,
                a**2,
                a * -1,
                a == -1,
                a + 0.5,
                a.clamp(1, 4),
                a.floor(),
                a.sin(),
                a.isnan(),
            ),
        )

    check_values(function, *pairs(torch.tensor([-7, -2, -1, 1, 3, 6]).to(dtype)))


def test_bools():
    check_values(each("add mul maximum bitwise_or lt div"), *pairs(torch.tensor([False, True])))


def test_scalars_beyond_the_range_of_half():
    def function(x, scale):
        return x / 1e5, x * 1e-8 * 1e4, x / scale, x + scale / 1e5

    check_values(function, torch.tensor([0, 100, 6e4]).half(), torch.tensor(2e5), tolerance=1e-3)


def test_a_divisor_beyond_32_bits_is_refused():
    with pytest.raises(poptorch.Error, match="remainder with a number that needs more than"):
        check_values(lambda x: x % 2**32, torch.arange(3))


def test_constants_can_be_compared_in_python():
    check_values(lambda x: x + torch.equal(torch.ones(2), torch.ones(2)), KINKS)
    with pytest.raises(poptorch.Error, match="turns a tensor into a Python value"):
        check_values(lambda x: x + torch.allclose(x, x), KINKS)


@pytest.mark.parametrize("steps", [1, 2, 7])
def test_linspace_has_pytorchs_bits(steps):
    check_values(lambda x: x * torch.linspace(0.1, 1, steps), torch.ones(steps), tolerance=0)
