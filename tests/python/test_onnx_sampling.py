"""Ops that read or write at computed positions, and transforms of signals, against other implementations."""

import numpy as np
import pytest
import torch

from ipusim import Error
from onnx_oracle import assert_same, check, ints, noise, run_op, scalar


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("edges", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("mode", "space"), [("linear", (3, 1, 4)), ("nearest", (4, 5)), ("cubic", (4, 5))])
def test_grid_sample(mode, space, edges, aligned):
    x, grid = noise(2, 3, *space), 1.5 * noise(2, *[3] * len(space), len(space))
    named = mode if mode == "nearest" else f"bi{mode}"
    expected = torch.nn.functional.grid_sample(torch.tensor(x), torch.tensor(grid), named, edges, aligned)
    actual = run_op("GridSample", x, grid, mode=mode, padding_mode=edges, align_corners=int(aligned))
    assert_same(actual, expected.numpy())


@pytest.mark.parametrize("seed", range(8))
def test_random_windows(seed):
    rng = np.random.default_rng(seed)
    rank = 1 + seed % 3
    taps, strides = (rng.integers(low, 4, rank).tolist() for low in (2, 1))
    pads = rng.integers(0, 2, 2 * rank).tolist()
    x = noise(2, 2, *rng.integers(4, 7, rank))
    window = {"kernel_shape": taps, "strides": strides, "pads": pads}
    check("MaxPool", x, outputs=2, storage_order=seed // 4, ceil_mode=seed % 2, **window)
    check("LpPool", x, p=3, **window)
    places = run_op("MaxPool", x, **window)[0, 0].size
    columns = noise(2, 2 * int(np.prod(taps)), places)
    check("Col2Im", columns, ints(*x.shape[2:]), ints(*taps), strides=strides, pads=pads)


def test_a_deformed_convolution_with_whole_offsets_is_a_shifted_one():
    x, w = noise(2, 4, 6, 5), noise(4, 2, 2, 3)
    offsets = np.tile(np.array([1, 0], np.float32), 12).reshape(1, 24, 1, 1) + np.zeros((2, 1, 5, 3), "f")
    shifted = np.pad(x[:, :, 1:], [(0, 0), (0, 0), (0, 1), (0, 0)])
    expected = torch.nn.functional.conv2d(torch.tensor(shifted), torch.tensor(w), groups=2).numpy()
    assert_same(run_op("DeformConv", x, w, offsets, group=2, offset_group=2), expected)


@pytest.mark.parametrize("reduction", ["add", "mul", "max"])
def test_scatter_nd_with_repeated_and_negative_indices(reduction):
    indices = np.array([[[0, -1], [2, 1]], [[0, 3], [-3, 3]]])
    check("ScatterND", noise(3, 4, 2), indices, noise(2, 2, 2), reduction=reduction)


def test_scatter_nd_stops_at_an_index_out_of_range():
    with pytest.raises(Error, match="out of range"):
        run_op("ScatterND", noise(3, 4), np.array([[0, 4]]), noise(1))


@pytest.mark.parametrize("length", [1, 6, 7, 12])
def test_fourier_transforms(length):
    def parts(z):
        return np.stack([z.real, z.imag], -1).astype(np.float32)

    z = noise(2, 8) + 1j * noise(2, 8, seed=1)
    size = scalar(length, np.int64)
    assert_same(run_op("DFT", parts(z), size), parts(np.fft.fft(z, length)))
    assert_same(run_op("DFT", parts(z), size, inverse=1), parts(np.fft.ifft(z, length)))
    assert_same(run_op("DFT", parts(z)[..., :1], size, onesided=1), parts(np.fft.rfft(z.real, length)))
    real = run_op("DFT", parts(z), size, inverse=1, onesided=1)
    assert_same(real, parts(np.fft.irfft(z, length))[..., :1])


@pytest.mark.parametrize("size", [0, 1, 3, 8])
def test_determinants(size):
    x = noise(4, size, size)
    x[0], x[1] = np.eye(size)[::-1], 1  # it needs pivots; it is singular
    assert_same(run_op("Det", x), np.linalg.det(x), 1e-4)


def test_draws_follow_their_probabilities():
    shares = np.array([[0.1, 0, 0.6, 0.3]], np.float32)
    with np.errstate(divide="ignore"):
        classes = run_op("Multinomial", np.log(shares) + 2, sample_size=4000)
    assert_same(np.bincount(classes[0]).astype("f") / 4000, shares[0], 0.03)
    assert_same(run_op("Bernoulli", np.tile(shares, (4000, 1))).mean(0), shares[0], 0.03)


@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize("coordinates", ["half_pixel", "output_half_pixel"])
def test_regions_inside_and_beyond_the_image(coordinates, samples):
    x, owners = noise(2, 3, 6, 7), np.array([0, 1, 1, 0])
    corners = np.array(
        [[1, 1, 9.3, 7.1], [-41, -17, 30.3, 50.7], [3.1, 2.2, 3.5, 2.4], [30, 30, 35, 35]], "f"
    )
    attributes = {"coordinate_transformation_mode": coordinates, "sampling_ratio": samples}
    check("RoiAlign", x, corners, owners, output_height=2, output_width=3, spatial_scale=0.5, **attributes)
    regions = np.column_stack([owners, corners]).astype("f")
    check("MaxRoiPool", x, regions, pooled_shape=[2, 3], spatial_scale=0.5)
