"""Convolutions."""

from collections.abc import Sequence

from torch import Tensor

from .._capture.rules import aten, lowers
from .._capture.values import Value, apply
from .layers import in_dtype_of_input, per_axis

Figures = Sequence[int]


def convolution(
    out: Tensor,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Figures,
    padding: Figures | str,
    dilation: Figures,
    is_transposed: bool,
    output_padding: Figures,
    groups: int,
    *_backend_flags: bool,
) -> Value:
    rank = weight.ndim - 2
    edges = None if isinstance(padding, str) else per_axis(padding, rank)
    y = apply(
        "conv_transpose" if is_transposed else "conv",
        x if x.ndim == weight.ndim else x.reshape([1, *x.shape]),
        weight.to(out.dtype),
        groups=groups,
        strides=per_axis(stride, rank),
        dilations=per_axis(dilation, rank),
        before=edges,
        after=edges,
        same_padding=1 if padding == "same" else None,
        output_padding=per_axis(output_padding, rank) if is_transposed else None,
    )
    return y if bias is None else y + bias.to(out.dtype).reshape([-1, *[1] * rank])


def forward_convolution(
    out: Tensor,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Figures,
    padding: Figures | str,
    dilation: Figures,
    groups: int,
) -> Value:
    return convolution(out, x, weight, bias, stride, padding, dilation, False, [0], groups)


for _op in (aten.convolution.default, aten._convolution.default):
    lowers(_op, infer=in_dtype_of_input(_op))(convolution)
for _packet in (aten.conv1d, aten.conv2d, aten.conv3d):
    for _op in (_packet.default, _packet.padding):
        lowers(_op, infer=in_dtype_of_input(_op))(forward_convolution)
