"""Gives the operands of an elementwise op one dtype, as PyTorch promotes them."""

import math

import torch

from .._capture import dtypes
from .._capture.rules import Unsupported
from .._capture.values import Operand, Value, as_value, warn_of_wide_constant

_HALF = torch.finfo(torch.float16)


def _suits_half(operand: Operand) -> bool:
    if isinstance(operand, Value):
        return operand.dtype is not torch.float32
    return not operand or not math.isfinite(operand) or _HALF.tiny <= abs(operand) <= _HALF.max


def _wrapped(operand: Operand, dtype: torch.dtype) -> Operand:
    if not isinstance(operand, int) or dtype.is_floating_point or dtype is torch.bool:
        return operand
    limits = torch.iinfo(dtypes.narrow(dtype))
    return (operand - limits.min) % (1 << limits.bits) + limits.min


def promoted(dtype: torch.dtype, *operands: Operand) -> list[Value]:
    """For arithmetic. Integers wrap, and a scalar that float16 may not hold makes the formula float32."""
    if dtype is torch.float16 and not all(map(_suits_half, operands)):
        dtype = torch.float32
    for operand in operands:
        if dtype is torch.int64 and isinstance(operand, int) and operand not in dtypes.INT32:
            warn_of_wide_constant(operand)
    return [as_value(_wrapped(operand, dtype), dtype) for operand in operands]


def require_int32(dtype: torch.dtype, *operands: Operand) -> None:
    """For ops whose result would not be the low bits of PyTorch's."""
    if dtype is torch.int64 and any(isinstance(x, int) and x != _wrapped(x, dtype) for x in operands):
        raise Unsupported("with a number that needs more than an IPU's 32 bits")


def widened(x: Value) -> Value:
    """For a formula of several steps, which is then rounded once."""
    return x.to(torch.float32) if x.dtype is torch.float16 else x


def as_number(x: Value) -> Value:
    return x.to(torch.uint8) if x.dtype is torch.bool else x
