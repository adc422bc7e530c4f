"""Convolutions, pools and resampling."""

import numpy as np
import pytest
import torch
from ops_oracle import check, floats, integers
from torch.nn import functional

from popxl import ops


@pytest.mark.parametrize(
    ("arguments", "pads"),
    [
        ({"padding": (1, 0, 2, 3)}, (0, 3, 1, 2)),
        ({"pad_type": "same_upper"}, (0, 1, 0, 1)),
        ({"pad_type": "same_lower"}, (1, 0, 1, 0)),
        ({"pad_type": "valid"}, (0, 0, 0, 0)),
    ],
)
def test_conv(arguments, pads):
    check(
        lambda x, w: ops.conv(x, w, (2, 1), groups=2, partials_types=["float"], **arguments),
        lambda x, w: functional.conv2d(functional.pad(x, pads), w, stride=(2, 1), groups=2),
        floats(2, 4, 6, 5),
        floats(6, 2, 3, 2),
        wrt=[0, 1],
    )


def test_the_defaults_suit_any_number_of_axes():
    check(ops.conv, functional.conv1d, floats(1, 2, 5), floats(3, 2, 2))
    check(ops.conv, functional.conv3d, floats(1, 2, 3, 4, 3), floats(3, 2, 2, 2, 2))


@pytest.mark.parametrize(
    ("arguments", "kept"),
    [
        ({"padding": (1, 2), "output_padding": (1,)}, slice(1, 8)),
        ({"output_shape": (6,)}, slice(1, 7)),
        ({"output_shape": (2, 2, 6), "pad_type": "same_upper"}, slice(2, 8)),
    ],
)
def test_conv_transpose(arguments, kept):
    check(
        lambda x, w: ops.conv_transpose(x, w, (2,), **arguments),
        lambda x, w: functional.conv_transpose1d(x, w, stride=2)[..., kept],
        floats(2, 3, 4),
        floats(3, 2, 3),
        wrt=[0, 1],
    )


def test_pools():
    x = floats(2, 3, 8, 7)
    check(
        lambda t: ops.average_pool(t, (3, 3), (2, 2), (1, 1, 1, 1), ceil_mode=True),
        lambda t: functional.avg_pool2d(t, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        x,
        wrt=[0],
    )
    check(
        lambda t: ops.max_pool(t, (2, 2), auto_pad="same_lower"),
        lambda t: functional.max_pool2d(functional.pad(t, (1, 0, 1, 0), value=-9), 2, 1),
        x,
        wrt=[0],
    )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (("nearest", "floor", "asymmetric"), {"mode": "nearest"}),
        (("linear",), {"mode": "bilinear"}),
        (("cubic", "floor", "align_corners"), {"mode": "bicubic", "align_corners": True}),
    ],
)
def test_interpolate(ours, theirs):
    check(
        lambda t: ops.interpolate(t, (1, 1, 2.5, 0.7), *ours),
        lambda t: functional.interpolate(t, scale_factor=(2.5, 0.7), **theirs),
        floats(1, 2, 5, 9),
        wrt=[0],
    )


def test_positions_are_rounded_as_in_pytorch():
    check(
        lambda t: ops.interpolate(t, (1, 1, 0.3), "linear"),
        lambda t: functional.interpolate(t, scale_factor=0.3, mode="linear"),
        floats(4, 9, 10, low=0, high=1),
        tolerance=1e-7,
    )


def aligned_region(image, box, bins, samples):
    """Samples on a grid, with PyTorch's own bilinear lookup."""
    axes = []
    for start, end, count, extent in zip(box[:2], box[2:], bins[::-1], image.shape[:0:-1], strict=True):
        at = start + (torch.arange(count * samples) + 0.5) * max(end - start, 1) / (count * samples)
        axes.append((2 * at / (extent - 1) - 1, (at >= -1) & (at <= extent)))
    (xs, x_counts), (ys, y_counts) = axes
    grid = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1)[None]
    sampled = functional.grid_sample(image[None], grid, padding_mode="border", align_corners=True)
    return functional.avg_pool2d(sampled * (y_counts[:, None] & x_counts), samples)


def test_roi_align():
    boxes = np.concatenate([floats(6, 4, low=-6, high=24), [[2, 1, 12, 9]]], dtype=np.float32)
    check(
        lambda x, r, i: ops.roi_align(x, r, i, (2, 3), 0.5, 2),
        lambda x, r, i: torch.cat(
            [aligned_region(x[n], box / 2, (2, 3), 2) for box, n in zip(r, i, strict=True)]
        ),
        *(floats(3, 2, 7, 9), boxes, integers(7, below=3)),
        wrt=[0],
    )
