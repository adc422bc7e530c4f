"""Pooling and resampling."""

from collections.abc import Sequence
from typing import Literal

from ipusim import Error
from popxl._build import apply, user_op
from popxl.tensor import Tensor

from ._operands import checked, choose, listed
from .conv import PadType, _Extents, _window

_FILTERS = {"nearest": 0, "linear": 1, "cubic": 2}
_ROUNDINGS = {"floor": 0, "ceil": 1, "round_prefer_floor": 2, "round_prefer_ceil": 3}
# With no region to crop to, a crop is the whole axis from corner to corner.
_COORDINATES = {
    "half_pixel": 0,
    "pytorch_half_pixel": 2,
    "align_corners": 3,
    "asymmetric": 4,
    "tf_crop_and_resize": 3,
}


def _check_pool(t: Tensor, kernel_size: Sequence[int], out_pads: _Extents, in_dilations: _Extents) -> None:
    if len(listed(kernel_size)) != checked(t).rank - 2:
        raise Error(f"kernel_size {kernel_size} needs an extent for each spatial axis of the shape {t.shape}")
    if any(listed(out_pads)) or any(step != 1 for step in listed(in_dilations)):
        raise Error("a pool cannot pad its output or dilate its input")


@user_op
def average_pool(
    t: Tensor,
    kernel_size: Sequence[int],
    stride: _Extents = None,
    padding: _Extents = None,
    out_pads: _Extents = None,
    dilation: _Extents = None,
    in_dilations: _Extents = None,
    auto_pad: PadType | None = "not_set",
    ceil_mode: bool = False,
) -> Tensor:
    """The mean of each window of `t` [batch, channels, space...], leaving out the padding."""
    _check_pool(t, kernel_size, out_pads, in_dilations)
    window = _window(t, stride, padding, dilation, auto_pad)
    return apply("average_pool", t, taps=kernel_size, ceil_mode=ceil_mode and auto_pad != "valid", **window)


@user_op
def max_pool(
    t: Tensor,
    kernel_size: Sequence[int],
    stride: _Extents = None,
    padding: _Extents = None,
    out_pads: _Extents = None,
    dilation: _Extents = None,
    in_dilations: _Extents = None,
    auto_pad: PadType | None = "not_set",
    ceil_mode: bool = False,
    storage_order: Literal["row", "column"] = "row",  # noqa: ARG001 - it orders indices, which are not returned
) -> Tensor:
    """The largest element in each window of `t` [batch, channels, space...]."""
    _check_pool(t, kernel_size, out_pads, in_dilations)
    window = _window(t, stride, padding, dilation, auto_pad)
    return apply("max_pool", t, taps=kernel_size, ceil_mode=ceil_mode and auto_pad != "valid", **window)


@user_op
def interpolate(
    t: Tensor,
    scale_factor: Sequence[float] = (1.0, 1.0, 1.0, 1.0),
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    coordinate_transformation_mode: str = "half_pixel",
) -> Tensor:
    """Resamples each axis to its extent times its factor, rounded down. The modes are ONNX's."""
    attrs = {
        "filter": choose(_FILTERS, mode, "interpolate type"),
        "rounding": choose(_ROUNDINGS, nearest_mode, "interpolate type"),
        "coordinates": choose(_COORDINATES, coordinate_transformation_mode, "interpolate type"),
    }
    if len(scale_factor) != checked(t).rank:
        raise Error(f"scale_factor {scale_factor} needs a factor for each axis of the shape {t.shape}")
    result = apply("identity", t)
    for axis, scale in enumerate(scale_factor):
        if scale != 1:
            result = apply("interpolate", result, axis=axis, scale=scale, **attrs)
    return result


@user_op
def roi_align(
    t: Tensor,
    rois: Tensor,
    batch_index: Tensor,
    output_size: Sequence[int],
    spatial_scale: float,
    sampling_ratio: int,
) -> Tensor:
    """Averages bilinear samples of each region (x1, y1, x2, y2) of its image, in `output_size` bins."""
    return apply(
        "roi_align", t, rois, batch_index, size=output_size, scale=spatial_scale, samples=sampling_ratio
    )
