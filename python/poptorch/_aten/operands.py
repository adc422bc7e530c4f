"""Gives the operands of an elementwise op one dtype, as PyTorch promotes them."""

import math

import torch

from .._capture import dtypes
from .._capture.values import Operand, Value, as_value

_HALF = torch.finfo(torch.float16)


def _suits_half(operand: Operand) -> bool:
    if isinstance(operand, Value):
        return True
    return not operand or not math.isfinite(operand) or _HALF.tiny <= abs(operand) <= _HALF.max


def _wrapped(operand: Operand, dtype: torch.dtype) -> Operand:
    if not isinstance(operand, int) or dtype.is_floating_point or dtype is torch.bool:
        return operand
    limits = torch.iinfo(dtypes.narrow(dtype))
    return (operand - limits.min) % 2**limits.bits + limits.min


def promoted(dtype: torch.dtype, *operands: Operand) -> list[Value]:
    """For arithmetic. Whole numbers wrap, and a number beyond float16's range makes the formula float32."""
    if dtype is torch.float16 and not all(map(_suits_half, operands)):
        dtype = torch.float32
    return [as_value(_wrapped(operand, dtype), dtype) for operand in operands]


def widened(x: Value) -> Value:
    """For a formula of several steps, which is then rounded once."""
    return x.to(torch.float32) if x.dtype is torch.float16 else x


def as_number(x: Value) -> Value:
    return x.to(torch.uint8) if x.dtype is torch.bool else x
