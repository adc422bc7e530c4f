"""Elementwise functions of one operand."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from .._capture.rules import aten, lowers, prims
from .._capture.values import Value, apply
from .operands import as_number, widened

Formula = Callable[[Value], Value]


def _function(name: str, formula: Formula, keeps_integers: bool = False) -> None:
    """For the op of that name, and the primitive if there is one."""

    @lowers(*(getattr(space, name).default for space in (aten, prims) if hasattr(space, name)))
    def unary(out: Tensor, x: Value) -> Value:
        return x if keeps_integers and not out.is_floating_point() else formula(as_number(x.to(out.dtype)))


def _sign(x: Value) -> Value:
    """NaN has none."""
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype) if x.dtype.is_floating_point else apply("sign", x)


def _sinc(x: Value) -> Value:
    is_zero = apply("equal", x, 0)
    angle = apply("where", is_zero, 1, widened(x)) * math.pi  # which keeps NaN out of the gradient
    return apply("where", is_zero, 1, apply("sin", angle) / angle)


def _log_of_normal_tail(x: Value) -> Value:
    """Each form is given only its own side, which keeps NaN out of the gradient."""
    t, is_low = widened(x) * math.sqrt(0.5), x < -1
    low = apply("where", is_low, -t, 1)
    below = apply("log", apply("erfcx", low) / 2) - low * low
    return apply("where", is_low, below, apply("log1p", apply("erfc", apply("where", is_low, 0, t)) / -2))


for _name in (
    *("abs", "neg", "sqrt", "reciprocal", "exp", "expm1", "log", "log1p", "sigmoid"),
    *("erf", "erfc", "erfinv", "lgamma"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
):
    _function(_name, partial(apply, _name))
for _name in ("floor", "ceil", "round", "trunc"):
    _function(_name, partial(apply, _name), keeps_integers=True)
_function("sign", _sign)
_function("sgn", _sign)
_function("frac", lambda x: x - apply("trunc", x))
_function("rsqrt", lambda x: 1 / apply("sqrt", widened(x)))
_function("exp2", lambda x: apply("pow", 2, x))
_function("log2", lambda x: apply("log", widened(x)) / math.log(2))
_function("log10", lambda x: apply("log", widened(x)) / math.log(10))
_function("angle", lambda x: apply("where", apply("is_nan", x), x, (x < 0).to(x.dtype) * math.pi))
_function("sinc", _sinc)
_function("special_log_ndtr", _log_of_normal_tail)
_function("special_ndtr", lambda x: apply("erfc", widened(x) * -math.sqrt(0.5)) / 2)
_function("special_erfcx", partial(apply, "erfcx"))
_function("digamma", partial(apply, "polygamma"))


@lowers(aten.polygamma.default)
def polygamma(out: Tensor, order: int, x: Value) -> Value:
    return apply("polygamma", x.to(out.dtype), order=order)


@lowers(aten.round.decimals)
def round_to_decimals(_out: Tensor, x: Value, *, decimals: int) -> Value:
    x, power = x.to(torch.float32), 10.0 ** abs(decimals)
    return apply("round", x * power) / power if decimals >= 0 else apply("round", x / power) * power
