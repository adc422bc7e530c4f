"""Comparisons, logical and bitwise ops, and choices by a mask."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._capture.rules import aten, lowers, prims, rewrites
from .._capture.values import Operand, Value, apply, as_value, common_dtype, full
from .operands import promoted


def _comparison(name: str, compare: Callable[[Value, Value], Value]) -> None:
    @lowers(getattr(aten, name).Tensor, getattr(aten, name).Scalar, getattr(prims, name))
    def compared(_out: Tensor, a: Operand, b: Operand) -> Value:
        dtype = common_dtype(a, b)
        if dtype is torch.int32:  # it may stand for int64, so a large number must not wrap
            return compare(as_value(a, dtype), as_value(b, dtype))
        return compare(*promoted(dtype, *(x.to(dtype) if isinstance(x, Value) else x for x in (a, b))))


_comparison("eq", lambda a, b: apply("equal", a, b))
_comparison("ne", lambda a, b: ~apply("equal", a, b))
_comparison("lt", Value.__lt__)
_comparison("le", Value.__le__)
_comparison("gt", Value.__gt__)
_comparison("ge", Value.__ge__)


def _on_bits(name: str, *ops: Any) -> None:
    @lowers(*ops)
    def bitwise(out: Tensor, *operands: Operand) -> Value:
        return apply(name, *promoted(out.dtype, *operands))


def _on_truths(name: str) -> None:
    @lowers(getattr(aten, f"logical_{name}").default)
    def logical(_out: Tensor, *operands: Value) -> Value:
        return apply(name, *(operand.to(torch.bool) for operand in operands))


for _name in ("not", "and", "or", "xor"):
    _on_bits(_name, getattr(aten, f"bitwise_{_name}"), getattr(prims, f"bitwise_{_name}"))
    _on_truths(_name)
_on_bits(
    "shift_left", aten.bitwise_left_shift, aten.__lshift__.Tensor, aten.__lshift__.Scalar, prims.shift_left
)
_on_bits("shift_right", aten.bitwise_right_shift, aten.__rshift__.Tensor, aten.__rshift__.Scalar)
_on_bits("shift_right", prims.shift_right_arithmetic)


@lowers(aten.where.self, prims.where)
def where(out: Tensor, condition: Value, a: Operand, b: Operand) -> Value:
    return apply("where", condition.to(torch.bool), as_value(a, out.dtype), as_value(b, out.dtype))


@lowers(aten.masked_fill.Scalar, aten.masked_fill.Tensor)
def masked_fill(out: Tensor, x: Value, mask: Value, filling: Operand) -> Value:
    return where(out, mask, filling, x)


def _test_of_floats(test: Callable[[Value], Value], for_integers: bool, *ops: Any) -> None:
    @lowers(*ops)
    def tested(out: Tensor, x: Value) -> Value:
        return test(x) if x.dtype.is_floating_point else full(out.shape, for_integers, torch.bool)


_test_of_floats(lambda x: apply("is_nan", x), False, aten.isnan.default)
_test_of_floats(lambda x: apply("is_inf", x), False, aten.isinf.default)
_test_of_floats(lambda x: apply("equal", x, torch.inf), False, aten.isposinf.default)
_test_of_floats(lambda x: apply("equal", x, -torch.inf), False, aten.isneginf.default)
_test_of_floats(
    lambda x: ~(apply("is_nan", x) | apply("is_inf", x)), True, aten.isfinite.default, prims.isfinite
)


@lowers(aten.signbit.default, prims.signbit)
def signbit(_out: Tensor, x: Value) -> Value:
    return (apply("copy_sign", 1, x) if x.dtype.is_floating_point else x) < 0


@rewrites(aten.equal.default)
def equal(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and bool((a == b).all())


@rewrites(aten.allclose.default)
def allclose(a: Tensor, b: Tensor, rtol: float, atol: float, equal_nan: bool) -> bool:
    return bool(torch.isclose(a, b, rtol, atol, equal_nan).all())
