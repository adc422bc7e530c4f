"""Convolutions."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from popxl._build import apply, user_op
from popxl.context import gir
from popxl.tensor import Tensor

from ._operands import checked, choose, listed, proportion

PadType: TypeAlias = Literal["not_set", "same_upper", "same_lower", "valid"]
_Extents: TypeAlias = Sequence[int] | None

_SAME_UPPER, _SAME_LOWER = 1, 2
_SAME_PADDING = {"not_set": None, "same_upper": _SAME_UPPER, "same_lower": _SAME_LOWER, "valid": None}


def _fitted(values: _Extents, count: int, otherwise: int) -> list[int]:
    """The defaults are for two axes, so a list is cut or filled to the length that the input needs."""
    return (listed(values) + [otherwise] * count)[:count]


def _window(
    t: Tensor, stride: _Extents, padding: _Extents, dilation: _Extents, pad_type: PadType | None
) -> dict[str, Any]:
    """The attributes of a window over the axes after the batch and the channels."""
    rank = max(checked(t).rank - 2, 0)
    pad_type = pad_type or "not_set"
    pads = _fitted(padding if pad_type == "not_set" else None, 2 * rank, 0)
    return {
        "strides": _fitted(stride, rank, 1),
        "dilations": _fitted(dilation, rank, 1),
        "before": pads[:rank],
        "after": pads[rank:],
        "same_padding": choose(_SAME_PADDING, pad_type, "pad type"),
    }


def _transposed_window(
    t: Tensor,
    stride: _Extents,
    padding: _Extents,
    dilation: _Extents,
    pad_type: PadType | None,
    output_padding: _Extents,
    output_shape: _Extents,
) -> dict[str, Any]:
    attrs = _window(t, stride, padding, dilation, pad_type)
    attrs["output_padding"] = _fitted(output_padding, len(attrs["strides"]), 0)
    if extents := listed(output_shape):
        attrs["output_shape"] = extents[2:] if len(extents) == t.rank else extents
        # PopXL names the end that keeps the odd element, and the engine the end that loses it.
        attrs["same_padding"] = _SAME_LOWER if pad_type == "same_upper" else _SAME_UPPER
    return attrs


def _tuning(
    proportions: Sequence[float] | None, partials_types: Sequence[str] | None, dithering: _Extents
) -> dict[str, Any]:
    """Each list has one entry, for the one convolution. The session's options fill in for a missing one."""
    options = gir()._options
    defaults = options.convolutionOptions
    if dithering and any(dithering):
        options._use_unmodelled("enable_conv_dithering")
    partials = partials_types[0] if partials_types else defaults.get("partialsType")
    share = proportions[0] if proportions else defaults.get("availableMemoryProportion")
    return {
        "half_partials": bool(_is_half(partials)),  # never the matmuls' setting
        "memory_proportion": None if share is None else proportion(float(share)),
    }


def _is_half(partials: str | None) -> bool | None:
    return choose({"float": False, "half": True}, partials.lower(), "partials type") if partials else None


@user_op
def conv(
    t: Tensor,
    weight: Tensor,
    stride: _Extents = (1, 1),
    padding: _Extents = (0, 0, 0, 0),
    dilation: _Extents = (1, 1),
    groups: int | None = 1,
    pad_type: PadType | None = "not_set",
    available_memory_proportions: Sequence[float] | None = None,
    partials_types: Sequence[str] | None = None,
    enable_conv_dithering: Sequence[int] | None = None,
) -> Tensor:
    """Convolves `t` [batch, channels, space...] with `weight` [outputs, channels / groups, taps...].

    `padding` lists the amount before each spatial axis, then the amount after each.
    """
    window = _window(t, stride, padding, dilation, pad_type)
    tuning = _tuning(available_memory_proportions, partials_types, enable_conv_dithering)
    return apply("conv", t, weight, groups=groups, **window, **tuning)


@user_op
def conv_transpose(
    t: Tensor,
    weight: Tensor,
    stride: _Extents = (1, 1),
    padding: _Extents = (0, 0, 0, 0),
    dilation: _Extents = (1, 1),
    groups: int | None = 1,
    pad_type: PadType | None = "not_set",
    output_padding: _Extents = (),
    output_shape: _Extents = (),
    available_memory_proportions: Sequence[float] | None = None,
    partials_types: Sequence[str] | None = None,
    enable_conv_dithering: Sequence[int] | None = None,
) -> Tensor:
    """The transpose of `conv`, with `weight` [channels, outputs / groups, taps...].

    `padding` crops the result and `output_padding` extends it, unless `output_shape` gives its extents.
    """
    window = _transposed_window(t, stride, padding, dilation, pad_type, output_padding, output_shape)
    tuning = _tuning(available_memory_proportions, partials_types, enable_conv_dithering)
    return apply("conv_transpose", t, weight, groups=groups, **window, **tuning)
