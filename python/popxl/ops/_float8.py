"""Ops on float8. Each multiplies its result by 2**log2_scale, an int32 scalar tensor from -32 to 31."""

from collections.abc import Sequence

from popxl._build import apply, user_op
from popxl.dtypes import dtype, float8_143, float8_152, float16, float32, int32
from popxl.tensor import Tensor

from ._operands import checked, proportion
from .conv import PadType, _Extents, _transposed_window, _tuning, _window

_FLOAT8 = (float8_143, float8_152)


def _check_scale(log2_scale: Tensor) -> None:
    if checked(log2_scale).rank > 0:
        raise ValueError("Log2 scale argument must be a scalar tensor")
    if log2_scale.dtype != int32:
        raise TypeError("Log2 scale tensor must be of type popxl.int32")


def _cast(t: Tensor, log2_scale: Tensor, data_type: dtype, choices: tuple[dtype, dtype]) -> Tensor:
    if data_type not in choices:
        raise TypeError(
            f"Data type {data_type} not supported for this cast: use {choices[0]} or {choices[1]}."
        )
    _check_scale(log2_scale)
    return apply("scaled_cast", t, log2_scale, to=data_type)._named(f"{t.name}_{data_type.name}")


def _check_operands(kind: str, left: Tensor, right: Tensor, log2_scale: Tensor) -> None:
    if any(checked(t).dtype not in _FLOAT8 for t in (left, right)):
        raise TypeError(f"Scaled {kind} operands must be of dtype popxl.float8_143 or popxl.float8_152")
    _check_scale(log2_scale)


@user_op
def pow2scale_cast_to_fp8(t: Tensor, log2_scale: Tensor, data_type: dtype) -> Tensor:
    """Scales a float16 or float32 tensor, then rounds it to float8."""
    return _cast(t, log2_scale, data_type, _FLOAT8)


@user_op
def pow2scale_cast_from_fp8(t: Tensor, log2_scale: Tensor, data_type: dtype) -> Tensor:
    """Widens a float8 tensor to float16 or float32, and scales it."""
    return _cast(t, log2_scale, data_type, (float16, float32))


@user_op
def matmul_pow2scaled(
    lhs: Tensor, rhs: Tensor, log2_scale: Tensor, available_memory_proportion: float | None = None
) -> Tensor:
    """`matmul` on float8 of either format. The partials and the result are float16."""
    _check_operands("matmul", lhs, rhs, log2_scale)
    return apply("matmul", lhs, rhs, log2_scale, memory_proportion=proportion(available_memory_proportion))


@user_op
def conv_pow2scaled(
    t: Tensor,
    weight: Tensor,
    log2_scale: Tensor,
    stride: _Extents = (1, 1),
    padding: _Extents = (0, 0, 0, 0),
    dilation: _Extents = (1, 1),
    groups: int | None = 1,
    pad_type: PadType | None = "not_set",
    available_memory_proportions: Sequence[float] | None = None,
    enable_conv_dithering: Sequence[int] | None = None,
) -> Tensor:
    """`conv` on float8 of either format. The partials and the result are float16."""
    _check_operands("conv", t, weight, log2_scale)
    window = _window(t, stride, padding, dilation, pad_type)
    tuning = _tuning(available_memory_proportions, ["half"], enable_conv_dithering)
    return apply("conv", t, weight, log2_scale, groups=groups, **window, **tuning)


@user_op
def conv_transpose_pow2scaled(
    t: Tensor,
    weight: Tensor,
    log2_scale: Tensor,
    stride: _Extents = (1, 1),
    padding: _Extents = (0, 0, 0, 0),
    dilation: _Extents = (1, 1),
    groups: int | None = 1,
    pad_type: PadType | None = "not_set",
    output_padding: _Extents = (),
    output_shape: _Extents = (),
    available_memory_proportions: Sequence[float] | None = None,
    enable_conv_dithering: Sequence[int] | None = None,
) -> Tensor:
    """`conv_transpose` on float8 of either format. The partials and the result are float16."""
    _check_operands("conv", t, weight, log2_scale)
    window = _transposed_window(t, stride, padding, dilation, pad_type, output_padding, output_shape)
    tuning = _tuning(available_memory_proportions, ["half"], enable_conv_dithering)
    return apply("conv_transpose", t, weight, log2_scale, groups=groups, **window, **tuning)
