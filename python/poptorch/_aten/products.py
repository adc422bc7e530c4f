"""Matrix products."""


from torch import Tensor

from .._capture.rules import aten, lowers, rewrites
from .._capture.values import Value, apply


@lowers(aten.matmul.default, aten.mm.default, aten.bmm.default)
def matmul(out: Tensor, a: Value, b: Value) -> Value:
    return apply("matmul", a.to(out.dtype), b.to(out.dtype))


@rewrites(aten.linear.default)
def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The activations decide the dtype, so float32 weights can drive a float16 model."""
    product = x @ weight.to(x.dtype).t()
    return product if bias is None else product + bias.to(x.dtype)
