"""Weights of 4 bits, each group of which has its own scale and bias.

Four codes share a uint16, with the first in the highest bits. The quantised axis is stored last, as
[groups, words].
"""

import numpy as np

import popxl
from ipusim._arrays import Array
from popxl._build import apply, user_op

__all__ = ["group_quantize_compress_numpy", "group_quantize_decompress", "group_quantize_decompress_numpy"]

_SHIFTS = np.array([12, 8, 4, 0], np.uint16)
_HIGHEST_CODE = 15


def _per_group(name: str, figures: popxl.Tensor, packed: popxl.Tensor) -> popxl.Tensor:
    groups = packed.shape[:-1]
    if figures.shape not in (groups, (*groups, 1)):
        raise ValueError(f"{name} has shape {figures.shape}, but must have one value for each of {groups}.")
    return figures if figures.rank == packed.rank else figures.reshape((*groups, 1))


@user_op
def group_quantize_decompress(
    t: popxl.Tensor, group_scale: popxl.Tensor, group_bias: popxl.Tensor, dim: int = -1
) -> popxl.Tensor:
    """Each code times its group's scale, plus its bias. The quantised axis becomes axis `dim`."""
    y = apply(
        "unpack_4bit", t, _per_group("group_scale", group_scale, t), _per_group("group_bias", group_bias, t)
    )
    if not -y.rank <= dim < y.rank:
        raise ValueError(f"dim is {dim}, but the result has {y.rank} axes.")
    last, place = y.rank - 1, dim % y.rank
    return y if place == last else y.transpose((*range(place), last, *range(place, last)))


def group_quantize_decompress_numpy(t: Array, group_scale: Array, group_bias: Array, dim: int = -1) -> Array:
    """The same for host arrays, with NumPy's rounding."""
    codes = (t[..., None] >> _SHIFTS & _HIGHEST_CODE).reshape(*t.shape[:-1], -1)
    groups = codes.astype(np.float16) * group_scale + group_bias
    return np.moveaxis(groups.reshape(*t.shape[:-2], -1), -1, dim)


def group_quantize_compress_numpy(t: Array, group_size: int, dim: int = -1) -> tuple[Array, Array, Array]:
    """The packed codes, scales and biases of a host array, for groups of `group_size` along `dim`."""
    rows = np.moveaxis(t, dim, -1)
    if group_size < 1 or group_size % _SHIFTS.size or rows.shape[-1] % group_size:
        raise ValueError(
            f"group_size is {group_size}, but must be a multiple of 4 that divides {rows.shape[-1]}."
        )
    if not np.isfinite(rows).all():
        raise ValueError("Cannot compress t which contains non-finite values")
    groups = rows.reshape(*rows.shape[:-1], -1, group_size)
    bias = groups.min(-1, keepdims=True).astype(np.float16)
    scale = (groups.max(-1, keepdims=True).astype(np.float16) - bias) / _HIGHEST_CODE
    # A flat group has no scale, and in a nearly flat one the rounded bias can put a code out of range.
    steps = (groups - bias) / np.where(scale == 0, np.float16(1), scale)
    codes = np.clip(np.rint(steps), 0, _HIGHEST_CODE).astype(np.uint16)
    packed = np.bitwise_or.reduce(codes.reshape(*groups.shape[:-1], -1, _SHIFTS.size) << _SHIFTS, axis=-1)
    return packed, scale, bias
