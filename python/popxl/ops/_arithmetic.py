"""Ops on the corresponding elements of several tensors, which broadcast as in NumPy."""

import functools

from popxl import dtypes
from popxl._build import apply, as_tensor, user_op, write
from popxl.tensor import Tensor, TensorLike

from ._operands import checked, factor
from .utils import cast_if_needed


def _as_bool(t: Tensor) -> Tensor:
    return cast_if_needed(checked(t), dtypes.bool)


@user_op
def add(lhs: Tensor, rhs: Tensor) -> Tensor:
    """lhs + rhs."""
    return apply("add", lhs, rhs)


@user_op
def add_(lhs: Tensor, rhs: Tensor) -> Tensor:
    """Adds `rhs` to `lhs` in place."""
    return write(lhs, add(lhs, rhs))


@user_op
def sub(lhs: Tensor, rhs: Tensor) -> Tensor:
    """lhs - rhs."""
    return apply("sub", lhs, rhs)


@user_op
def mul(lhs: Tensor, rhs: Tensor) -> Tensor:
    """lhs * rhs. One float32 element may multiply a float16 tensor, and the result is float16."""
    single = [t for t in (lhs, rhs) if checked(t).dtype is dtypes.float32 and t.nelms == 1]
    if single and dtypes.float16 in (lhs.dtype, rhs.dtype):
        wide = (cast_if_needed(t, dtypes.float32) for t in (lhs, rhs))
        return cast_if_needed(apply("mul", *wide), dtypes.float16)
    return apply("mul", lhs, rhs)


@user_op
def div(lhs: Tensor, rhs: Tensor) -> Tensor:
    """lhs / rhs. A quotient of integers is rounded towards zero."""
    return apply("div", lhs, rhs)


@user_op
def fmod(lhs: Tensor, rhs: Tensor) -> Tensor:
    """The remainder of lhs / rhs, with the sign of `lhs`."""
    return apply("fmod", lhs, rhs)


@user_op
def pow(t: Tensor, e: TensorLike) -> Tensor:
    """`t` to the power `e`."""
    return apply("pow", t, as_tensor(e, checked(t)))


@user_op
def maximum(*ts: Tensor) -> Tensor:
    """The largest of the tensors, element by element."""
    if not ts:
        raise ValueError("maximum needs at least one tensor.")
    return functools.reduce(functools.partial(apply, "maximum"), ts) if ts[1:] else apply("identity", *ts)


@user_op
def equal(lhs: Tensor, rhs: Tensor) -> Tensor:
    """True where lhs == rhs."""
    return apply("equal", lhs, rhs)


@user_op
def greater(input: Tensor, other: Tensor) -> Tensor:
    """True where input > other."""
    return apply("less", other, input)


@user_op
def logical_and(lhs: Tensor, rhs: Tensor) -> Tensor:
    """True where both are nonzero."""
    return apply("and", _as_bool(lhs), _as_bool(rhs))


@user_op
def logical_or(lhs: Tensor, rhs: Tensor) -> Tensor:
    """True where either is nonzero."""
    return apply("or", _as_bool(lhs), _as_bool(rhs))


@user_op
def logical_not(t: Tensor) -> Tensor:
    """True where `t` is zero."""
    return apply("not", _as_bool(t))


@user_op
def where(condition: Tensor, lhs: Tensor, rhs: Tensor) -> Tensor:
    """`lhs` where the condition is nonzero, and `rhs` elsewhere."""
    return apply("where", _as_bool(condition), lhs, rhs)


@user_op
def scaled_add(X: Tensor, Y: Tensor, a: float | Tensor = 1.0, b: float | Tensor = 1.0) -> Tensor:
    """a * X + b * Y, with the type of `X`. The others may have other dtypes."""
    return apply("scaled_add", X, Y, factor(a), factor(b))


@user_op
def scaled_add_(X: Tensor, Y: Tensor, a: float | Tensor = 1.0, b: float | Tensor = 1.0) -> Tensor:
    """`scaled_add`, written to `X`."""
    return write(X, scaled_add(X, Y, a, b))
