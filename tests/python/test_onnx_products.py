import numpy as np
import pytest

from ipusim import Error
from onnx_oracle import Constant, assert_same, check, check_model, ints, noise, one_op, reals, run_op


@pytest.mark.parametrize(
    ("a", "b"),
    [((7,), (7,)), ((3, 5, 7), (7,)), ((7,), (2, 7, 3)), ((2, 1, 5, 67), (3, 67, 11)), ((3, 0), (0, 2))],
)
def test_matmul(a, b):
    check("MatMul", noise(*a), noise(*b, seed=1))
    check("MatMul", noise(*a, dtype=np.int32), noise(*b, dtype=np.int32, seed=1))


def test_gemm():
    check("Gemm", noise(7, 5), Constant(noise(3, 7)), noise(5, 1), transA=1, transB=1, alpha=0.5, beta=-2.0)
    check("Gemm", noise(5, 7), noise(7, 3))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk", [(3, 4), (4, 5)]),
        ("bhqd,bhkd->bhqk", [(2, 3, 5, 7), (2, 3, 4, 7)]),
        ("abc,cba->", [(2, 3, 4), (4, 3, 2)]),
        ("aB", [(2, 3)]),
        ("i,j->ji", [(3,), (4,)]),
        ("iji->j", [(3, 4, 3)]),
        ("iii->i", [(3, 3, 3)]),
        ("...ij, ...jk -> ...ki", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...j,j", [(2, 3, 5, 4), (4,)]),
        ("ij,jk,kl,l->i", [(2, 3), (3, 4), (4, 5), (5,)]),
        ("ij,ij,ij->j", [(1, 3), (4, 3), (4, 1)]),
        (",ab->b", [(), (2, 3)]),
    ],
)
def test_einsum(equation, shapes):
    operands = [noise(*shape, seed=i) for i, shape in enumerate(shapes)]
    assert_same(run_op("Einsum", *operands, equation=equation), np.asarray(np.einsum(equation, *operands)))


@pytest.mark.parametrize(
    "equation", ["ij", "ij,jk,k", "ij,ik", "ij,jk->z", "ij,jk->ii", "i.j,jk", "ijk,jk", "ij,jk-"]
)
def test_bad_equations(equation):
    with pytest.raises(Error, match="equation"):
        run_op("Einsum", noise(2, 3), noise(3, 4), equation=equation)


def random_window(rng):
    rank = rng.integers(1, 4)
    taps = rng.integers(1, 5 if rank < 3 else 3, rank)
    attributes = {"kernel_shape": taps.tolist(), "strides": rng.integers(1, 4, rank).tolist()}
    if rng.random() < 0.3:
        attributes["auto_pad"] = str(rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))
        attributes["strides"] = np.minimum(attributes["strides"], taps).tolist()
    else:
        attributes["pads"] = rng.integers(0, np.tile(taps, 2)).tolist()
        attributes["dilations"] = rng.integers(1, 3, rank).tolist()
    return rng.integers(7, 12, rank), attributes


@pytest.mark.parametrize("seed", range(20))
def test_random_convolutions(seed):
    rng = np.random.default_rng(seed)
    space, attributes = random_window(rng)
    groups, inputs, outputs = rng.integers(1, 4, 3).tolist()
    x, bias = noise(2, groups * inputs, *space), Constant(noise(groups * outputs))
    taps = attributes["kernel_shape"]
    check("Conv", x, Constant(noise(groups * outputs, inputs, *taps)), bias, group=groups, **attributes)
    extra = rng.integers(0, attributes["strides"]).tolist()
    weights = noise(groups * inputs, outputs, *taps)
    weights = Constant(weights) if seed % 2 else weights
    check("ConvTranspose", x, weights, bias, group=groups, output_padding=extra, **attributes)


@pytest.mark.parametrize("seed", range(12))
def test_windows_that_are_shared_among_tiles(seed):
    rng = np.random.default_rng(seed)
    rank, groups, inputs, outputs = rng.integers(1, [3, 3, 20, 12]).tolist()
    taps, extents = rng.integers(5, 40, rank), rng.integers(1, 5, rank)
    strides, dilations = rng.integers(1, 4, (2, rank))
    before = rng.integers(0, 3, rank) * (seed % 2)
    space = (extents - 1) * strides + (taps - 1) * dilations + 1 - before
    x, weights = noise(3, groups * inputs, *space), noise(groups * outputs, inputs, *taps, seed=1) / 64
    window = {
        "strides": strides.tolist(),
        "dilations": dilations.tolist(),
        "pads": before.tolist() + [0] * rank,
    }
    model = one_op("Conv", x, weights, group=groups, **window)
    check_model(*model, memory_proportion=0.6 if seed % 3 else 0.001)


@pytest.mark.parametrize("size", [8, 9, 11, 12])
def test_conv_transpose_to_a_given_shape(size):
    check("ConvTranspose", noise(1, 2, 5), noise(2, 3, 3), strides=[2], output_shape=[size])


@pytest.mark.parametrize("seed", range(25))
def test_random_pools(seed):
    space, attributes = random_window(np.random.default_rng(seed))
    x = noise(2, 3, *space)
    check("MaxPool", x, ceil_mode=seed % 2, **attributes)
    check("AveragePool", x, ceil_mode=seed % 2, count_include_pad=seed // 2 % 2, **attributes)


def test_same_padding_is_never_negative():
    x, weights = noise(1, 1, 8), Constant(np.ones((1, 1, 1), np.float32))
    y = run_op("Conv", x, weights, strides=[4], auto_pad="SAME_UPPER")
    assert_same(y, x[..., ::4])
    spread = run_op("ConvTranspose", y, weights, strides=[4], auto_pad="SAME_UPPER")
    assert_same(spread, np.where(np.arange(8) % 4, 0, x))


def test_max_pool_of_bytes():
    check("MaxPool", noise(1, 2, 5, 5, dtype=np.int8), kernel_shape=[2, 2], pads=[1, 1, 1, 1])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "coordinates", ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
def test_resize(mode, coordinates):
    x = noise(1, 2, 5, 10)
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    check("Resize", x, None, reals(1, 1, 2, 0.75), **attributes)
    check("Resize", x, None, None, ints(1, 2, 1, 23), **attributes)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
@pytest.mark.parametrize("scale", [0.3, 0.5, 0.6, 0.7, 1.2, 2, 3])
def test_resize_breaks_ties_as_asked(rounding, scale):
    attributes = {"nearest_mode": rounding, "coordinate_transformation_mode": "asymmetric"}
    check("Resize", noise(3, 40, dtype=np.int32), None, reals(1, scale), **attributes)


def test_resize_extras():
    x = noise(1, 2, 9, 14)
    check("Resize", x, None, None, ints(1, 2, 4, 5), mode="linear", antialias=1)
    check("Resize", x, None, reals(1, 1, 1.5, 2), mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5)
    check("Resize", x, None, None, ints(7, 6), axes=[3, 2], keep_aspect_ratio_policy="not_smaller")
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    check("Resize", x, reals(0, 0, -0.3, 0.9, 1, 1, 1.2, 0.2), None, ints(1, 2, 7, 5), mode="linear", **crop)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_resizes(mode):
    x = noise(1, 2, 5, 10)
    check("Upsample", x, scales=[1.0, 1.0, 2.0, 1.5], mode=mode, opset=7)
    check("Upsample", x, reals(1, 1, 3, 2), mode=mode, opset=9)
    check("Resize", x, reals(1, 1, 2.5, 0.75), mode=mode, opset=10)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_ceil_mode_lets_a_window_overhang_by_less_than_a_stride(op):
    check(op, noise(1, 1, 4), kernel_shape=[5], strides=[2], ceil_mode=1)
    with pytest.raises(Error, match="the window spans 6 positions, but the padded input has only 4"):
        run_op(op, noise(1, 1, 4), kernel_shape=[6], strides=[2], ceil_mode=1)
