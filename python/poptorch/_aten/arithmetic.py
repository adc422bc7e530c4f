"""Elementwise arithmetic on two or three operands."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._capture.rules import aten, lowers, prims
from .._capture.values import Operand, Value, apply, as_value
from .operands import as_number, promoted, require_int32, widened


def _terms(out: Tensor, a: Operand, b: Operand, factor: float) -> list[Value]:
    if factor == 1:
        return promoted(out.dtype, a, b)
    x, y, scale = map(widened, promoted(out.dtype, a, b, factor))
    return [x, y & scale if out.dtype is torch.bool else y * scale]


@lowers(aten.add.Tensor, aten.add.Scalar, prims.add)
def add(out: Tensor, a: Operand, b: Operand, factor: float = 1, *, alpha: float = 1) -> Value:
    return apply("or" if out.dtype is torch.bool else "add", *_terms(out, a, b, factor * alpha))


@lowers(aten.sub.Tensor, aten.sub.Scalar, prims.sub)
def sub(out: Tensor, a: Operand, b: Operand, factor: float = 1, *, alpha: float = 1) -> Value:
    return apply("sub", *_terms(out, a, b, factor * alpha))


@lowers(aten.rsub.Tensor, aten.rsub.Scalar)
def rsub(out: Tensor, a: Operand, b: Operand, factor: float = 1, *, alpha: float = 1) -> Value:
    return sub(out, b, a, factor * alpha)


@lowers(aten.mul.Tensor, aten.mul.Scalar, prims.mul)
def mul(out: Tensor, a: Operand, b: Operand) -> Value:
    return apply("and" if out.dtype is torch.bool else "mul", *promoted(out.dtype, a, b))


@lowers(aten.div.Tensor, aten.div.Scalar, aten.div.Tensor_mode, aten.div.Scalar_mode, prims.div)
def div(out: Tensor, a: Operand, b: Operand, *, rounding_mode: str | None = None) -> Value:
    require_int32(out.dtype, a, b)
    quotient = apply("floor_div" if rounding_mode == "floor" else "div", *promoted(out.dtype, a, b))
    return apply("trunc", quotient) if rounding_mode == "trunc" and out.is_floating_point() else quotient


def _same_as_engine(name: str, *ops: Any) -> None:
    @lowers(*ops)
    def binary(out: Tensor, a: Operand, b: Operand) -> Value:
        require_int32(out.dtype, a, b)
        return apply(name, *map(as_number, promoted(out.dtype, a, b)))


_same_as_engine("floor_div", aten.floor_divide.default, aten.floor_divide.Scalar)
_same_as_engine("fmod", aten.fmod.Tensor, aten.fmod.Scalar, prims.fmod)
_same_as_engine(
    "mod", aten.remainder.Tensor, aten.remainder.Scalar, aten.remainder.Scalar_Tensor, prims.remainder
)
_same_as_engine("atan2", aten.atan2.default, prims.atan2)
_same_as_engine("maximum", aten.maximum.default, prims.maximum)
_same_as_engine("minimum", aten.minimum.default, prims.minimum)
_same_as_engine("hypot", aten.hypot.default, prims.hypot)
_same_as_engine("log_add_exp", aten.logaddexp.default)
_same_as_engine("copy_sign", aten.copysign.Tensor, aten.copysign.Scalar)


@lowers(aten.logaddexp2.default)
def logaddexp2(_out: Tensor, a: Value, b: Value) -> Value:
    x, y = (operand.to(torch.float32) * math.log(2) for operand in (a, b))
    return apply("log_add_exp", x, y) / math.log(2)


def _skipping_nan(keeps_first: Callable[[Value, Value], Value], *ops: Any) -> None:
    @lowers(*ops)
    def extreme(out: Tensor, a: Value, b: Value) -> Value:
        x, y = map(as_number, promoted(out.dtype, a, b))
        return apply("where", keeps_first(x, y) | ~apply("equal", y, y), x, y)


_skipping_nan(Value.__ge__, aten.fmax.default, prims.fmax)
_skipping_nan(Value.__le__, aten.fmin.default, prims.fmin)


def _simple_power(x: Value, exponent: float) -> Value:
    if exponent < 0:
        return 1 / _simple_power(x, -exponent)
    if exponent == 0.5:
        return apply("sqrt", x)
    return x if exponent == 1 else x * _simple_power(x, exponent - 1)


@lowers(aten.pow.Tensor_Tensor, aten.pow.Tensor_Scalar, aten.pow.Scalar, prims.pow)
def power(out: Tensor, base: Operand, exponent: Operand) -> Value:
    if not isinstance(exponent, Value) and exponent in (0.5, 1, 2, 3, -0.5, -1, -2):
        if exponent < 0 and not out.is_floating_point():
            raise RuntimeError("Integers to negative integer powers are not allowed.")
        x = as_number(as_value(base, out.dtype))
        return _simple_power(x if exponent in (0.5, 1, 2) else widened(x), exponent)
    return apply("pow", *map(as_number, promoted(out.dtype, base, exponent)))


def _times_logarithm(op: Any, logarithm: str, root: float) -> None:
    @lowers(op)
    def product(out: Tensor, a: Operand, b: Operand) -> Value:
        """0 times any logarithm is 0."""
        x, y = map(widened, promoted(out.dtype, a, b))
        is_moot = apply("equal", x, 0) & ((y <= root - 1) | apply("is_inf", y))
        return x * apply(logarithm, apply("where", is_moot, root, y))


_times_logarithm(aten.xlogy, "log", 1)
_times_logarithm(aten.special_xlog1py.default, "log1p", 0)


def _clamped(out: Tensor, x: Value, low: "Operand | None", high: "Operand | None") -> Value:
    x = as_number(x.to(out.dtype))
    bounds = [None if bound is None else as_value(bound, x.dtype) for bound in (low, high)]
    if not x.dtype.is_floating_point:
        for op, bound in zip(("maximum", "minimum"), bounds, strict=True):
            x = x if bound is None else apply(op, x, bound)
        return x
    return apply("clip", x, bounds[0] or -math.inf, bounds[1] or math.inf)


@lowers(aten.clamp.default, aten.clamp.Tensor, aten.clamp_min.default, aten.clamp_min.Tensor)
def clamp(out: Tensor, x: Value, low: "Operand | None", high: "Operand | None" = None) -> Value:
    return _clamped(out, x, low, high)


@lowers(aten.clamp_max.default, aten.clamp_max.Tensor)
def clamp_max(out: Tensor, x: Value, high: Operand) -> Value:
    return _clamped(out, x, None, high)


@lowers(aten.addcmul.default)
def addcmul(out: Tensor, base: Value, a: Value, b: Value, *, value: float) -> Value:
    x, y, z = map(widened, promoted(out.dtype, base, a, b))
    return x + (y if value == 1 else y * value) * z


@lowers(aten.addcdiv.default)
def addcdiv(out: Tensor, base: Value, a: Value, b: Value, *, value: float) -> Value:
    x, y, z = map(widened, promoted(out.dtype, base, a, b))
    return x + (y if value == 1 else y * value) / z


@lowers(aten.lerp.Scalar, aten.lerp.Tensor)
def lerp(_out: Tensor, start: Value, end: Value, weight: Operand) -> Value:
    """It works from the nearer end, so that both are met exactly."""
    a, b, w = promoted(torch.float32, start, end, weight)
    return apply("where", apply("abs", w) < 0.5, a + w * (b - a), b - (1 - w) * (b - a))
