"""Elementwise arithmetic."""


import torch
from torch import Tensor

from .._capture.rules import aten, lowers
from .._capture.values import Operand, Value, apply, as_value


@lowers(aten.add.Tensor, aten.add.Scalar)
def add(out: Tensor, a: Operand, b: Operand, factor: float = 1, *, alpha: float = 1) -> Value:
    x, y = as_value(a, out.dtype), as_value(b, out.dtype)
    if out.dtype is torch.bool:
        return x | y
    return x + (y if factor * alpha == 1 else y * (factor * alpha))


@lowers(aten.sub.Tensor, aten.sub.Scalar)
def sub(out: Tensor, a: Operand, b: Operand, factor: float = 1, *, alpha: float = 1) -> Value:
    x, y = as_value(a, out.dtype), as_value(b, out.dtype)
    return x - (y if factor * alpha == 1 else y * (factor * alpha))


@lowers(aten.mul.Tensor, aten.mul.Scalar)
def mul(out: Tensor, a: Operand, b: Operand) -> Value:
    return apply("and" if out.dtype is torch.bool else "mul", as_value(a, out.dtype), as_value(b, out.dtype))


@lowers(aten.div.Tensor, aten.div.Scalar)
def div(out: Tensor, a: Operand, b: Operand) -> Value:
    return as_value(a, out.dtype) / as_value(b, out.dtype)


@lowers(aten.pow.Tensor_Tensor, aten.pow.Tensor_Scalar, aten.pow.Scalar)
def power(out: Tensor, base: Operand, exponent: Operand) -> Value:
    x = as_value(base, out.dtype)
    return x * x if exponent == 2 else apply("pow", x, as_value(exponent, out.dtype))


def _same_as_engine(name: str) -> None:
    @lowers(getattr(aten, name).default)
    def unary(out: Tensor, x: Value) -> Value:
        return apply(name, x.to(out.dtype))


for _name in ("abs", "neg", "relu", "tanh", "sigmoid", "exp", "log", "sqrt"):
    _same_as_engine(_name)
