"""Matrix products and normalisations."""

from popxl import dtypes
from popxl._build import apply, user_op
from popxl.context import gir
from popxl.tensor import Tensor

from ._operands import checked, proportion
from .conv import _is_half
from .utils import cast_if_needed, handle_negative_axis


@user_op
def matmul(
    lhs: Tensor,
    rhs: Tensor,
    available_memory_proportion: float | None = None,
    output_type: dtypes.dtype | None = None,
    partials_type: dtypes.dtype | None = None,
) -> Tensor:
    """As NumPy's matmul. Sums are kept as `partials_type`, by default the session's `partialsTypeMatMuls`."""
    if partials_type not in (None, dtypes.float16, dtypes.float32):
        raise ValueError(f"dtype {partials_type} is not valid, must be float16 or float32")
    is_half = (
        partials_type is dtypes.float16 if partials_type else _is_half(gir()._options.partialsTypeMatMuls)
    )
    if (
        output_type is dtypes.float32
        and checked(lhs).dtype is checked(rhs).dtype is dtypes.float16
        and not is_half
    ):
        # A float16 product would be rounded before it was widened.
        lhs, rhs = cast_if_needed(lhs, output_type), cast_if_needed(rhs, output_type)
    limit = proportion(available_memory_proportion)
    product = apply("matmul", lhs, rhs, half_partials=is_half, memory_proportion=limit)
    return cast_if_needed(product, output_type or product.dtype)


@user_op
def softmax(t: Tensor, axis: int) -> Tensor:
    """Exponentials that add up to 1 over `axis` and all the axes after it together, as in ONNX's opset 11."""
    first = handle_negative_axis(checked(t), axis)
    return apply("softmax", t, axes=range(first, t.rank) if 0 <= first < t.rank else [axis])


@user_op
def group_norm(t: Tensor, weight: Tensor, bias: Tensor, num_groups: int, eps: float = 1e-5) -> Tensor:
    """Standardises each group of channels of `t` [batch, channels, ...], then scales and shifts."""
    return apply("group_norm", t, weight, bias, groups=num_groups, epsilon=eps)


@user_op
def layer_norm(t: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    """`group_norm` with one group."""
    return group_norm(t, weight, bias, 1, eps)


@user_op
def batch_norm_inference(
    t: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    var: Tensor,
    epsilon: float = 1e-5,
    momentum: float = 0.9,  # noqa: ARG001 - inference does not update the statistics
) -> Tensor:
    """Standardises each channel of `t` [batch, channels, ...] as given, then scales and shifts it."""
    return apply("batch_norm", t, scale, bias, mean, var, epsilon=epsilon)
