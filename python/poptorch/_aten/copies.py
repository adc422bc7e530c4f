"""Copies and casts."""

from collections.abc import Sequence

from torch import Tensor

from .._capture.rules import aten, lowers, prims
from .._capture.values import Operand, Value, apply, as_value, full


@lowers(aten.copy_.default)
def copy_in_place(_out: Tensor, target: Value, source: Operand, _non_blocking: bool) -> None:
    target.write(as_value(source, target.dtype))


@lowers(aten.clone.default, aten._to_copy.default, aten.copy.default, prims.convert_element_type)
def copy(_out: Tensor, x: Value, *rest: object) -> Value:
    return rest[0] if rest and isinstance(rest[0], Value) else x


@lowers(aten.cat.default)
def cat(out: Tensor, parts: Sequence[Value], dim: int) -> Value:
    kept = [part.to(out.dtype) for part in parts if part.size]
    return apply("concat", *kept, axis=dim) if kept else full(out.shape, 0, out.dtype)
