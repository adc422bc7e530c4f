"""Functions of each element of one tensor."""

import math

from popxl._build import apply, as_tensor, user_op, write
from popxl.dtypes import float16, float32
from popxl.tensor import Tensor

from ._operands import checked
from .utils import cast_if_needed


@user_op
def abs(t: Tensor) -> Tensor:
    """The magnitude of each element."""
    return apply("abs", t)


@user_op
def negate(t: Tensor) -> Tensor:
    """Each element with its sign changed."""
    return apply("neg", t)


@user_op
def sign(t: Tensor) -> Tensor:
    """-1, 0 or 1 for each element."""
    return apply("sign", t)


@user_op
def ceil(t: Tensor) -> Tensor:
    """Rounds up to whole numbers."""
    return apply("ceil", t)


@user_op
def floor(t: Tensor) -> Tensor:
    """Rounds down to whole numbers."""
    return apply("floor", t)


@user_op
def sqrt(t: Tensor) -> Tensor:
    """The square root of each element."""
    return apply("sqrt", t)


@user_op
def exp(t: Tensor) -> Tensor:
    """e to the power of each element."""
    return apply("exp", t)


@user_op
def exp_(t: Tensor) -> Tensor:
    """`exp` in place."""
    return write(t, exp(t))


@user_op
def log(t: Tensor) -> Tensor:
    """The natural logarithm of each element."""
    return apply("log", t)


@user_op
def sin(t: Tensor) -> Tensor:
    """The sine of each element, which is in radians."""
    return apply("sin", t)


@user_op
def cos(t: Tensor) -> Tensor:
    """The cosine of each element, which is in radians."""
    return apply("cos", t)


@user_op
def tanh(t: Tensor) -> Tensor:
    """The hyperbolic tangent of each element."""
    return apply("tanh", t)


@user_op
def relu(t: Tensor) -> Tensor:
    """Negative elements become 0."""
    return apply("relu", t)


@user_op
def relu_(t: Tensor) -> Tensor:
    """`relu` in place."""
    return write(t, relu(t))


@user_op
def gelu(t: Tensor) -> Tensor:
    """GELU, approximated with tanh."""
    return apply("gelu", t, approximate=True)


@user_op
def gelu_(t: Tensor) -> Tensor:
    """`gelu` in place."""
    return write(t, gelu(t))


@user_op
def geluerf(t: Tensor) -> Tensor:
    """GELU, from the error function."""
    return apply("gelu", t)


@user_op
def geluerf_(t: Tensor) -> Tensor:
    """`geluerf` in place."""
    return write(t, geluerf(t))


@user_op
def swish(t: Tensor) -> Tensor:
    """t * sigmoid(t)."""
    return apply("swish", t)


@user_op
def swish_(t: Tensor) -> Tensor:
    """`swish` in place."""
    return write(t, swish(t))


@user_op
def isnan(t: Tensor) -> Tensor:
    """True where an element is NaN."""
    return apply("is_nan", t)


@user_op
def isinf(t: Tensor) -> Tensor:
    """True where an element is infinite."""
    return apply("is_inf", t)


@user_op
def isfinite(t: Tensor) -> Tensor:
    """True where an element is neither infinite nor NaN."""
    return apply("not", apply("or", isnan(t), isinf(t)))


@user_op
def log2(t: Tensor) -> Tensor:
    """The logarithm of each element to base 2."""
    wide = cast_if_needed(checked(t), float32) if t.dtype is float16 else t
    return cast_if_needed(apply("div", log(wide), as_tensor(math.log(2), wide)), t.dtype)


@user_op
def clip(t: Tensor, min: float = float("-inf"), max: float = float("inf")) -> Tensor:
    """Keeps each element from `min` to `max`."""
    lowest, highest = (
        cast_if_needed(as_tensor(float(bound), float32), checked(t).dtype) for bound in (min, max)
    )
    return apply("clip", t, lowest, highest)


clamp = clip


@user_op
def increment_mod(t: Tensor, increment: float, modulus: float) -> Tensor:
    """The remainder of `t + increment` after division by `modulus`."""
    return apply("increment_mod", t, increment=increment, modulus=modulus)


@user_op
def increment_mod_(t: Tensor, increment: float, modulus: float) -> Tensor:
    """`increment_mod` in place."""
    return write(t, increment_mod(t, increment, modulus))
