import numpy as np
import pytest
from onnx import numpy_helper

from ipusim import Error
from onnx_oracle import Constant, assert_same, check, ints, noise, reals, run_op, scalar

LARGEST, SMALLEST = 2**63 - 1, -(2**63)


def test_views():
    x = noise(6, 1, 5, 7)
    check("Reshape", x, ints(0, -1, 7))
    check("Reshape", noise(0, 3), ints(3, 0), allowzero=1)
    check("Transpose", x)
    check("Transpose", x, perm=[2, 0, 3, 1])
    check("Squeeze", x)
    check("Squeeze", x, axes=[-3], opset=11)
    check("Unsqueeze", x, ints(-1, 0, 3))
    check("Expand", x, ints(2, 1, 3, 1, 1))
    check("Tile", x, ints(2, 3, 1, 2))
    for axis in (0, -1, 4):
        check("Flatten", x, axis=axis)


def test_concat_and_split():
    check("Concat", noise(3, 2, 5), noise(3, 0, 5), Constant(noise(3, 7, 5)), axis=-2)
    check("Split", noise(3, 11), ints(4, 0, 7), axis=1, outputs=3)
    check("Split", noise(11, 3), num_outputs=3, outputs=3)
    check("Split", noise(6, 3), split=[1, 5], outputs=2, opset=7)


@pytest.mark.parametrize("seed", range(30))
def test_random_slices(seed):
    rng = np.random.default_rng(seed)
    x = noise(5, 1, 13, 8)
    axes = rng.permutation(4)[:2]
    starts, ends = rng.choice([SMALLEST, -20, -5, -1, 0, 1, 3, 7, 20, 2**40], (2, 2))
    steps = rng.choice([1, 1, 2, 5, -1, -3], 2)
    check("Slice", x, ints(*starts), ints(*ends), ints(*(axes - 4)), ints(*steps))


def test_slices_to_the_ends():
    x = noise(5, 9)
    check("Slice", x, ints(1), ints(LARGEST))
    check("Slice", x, ints(-1), ints(SMALLEST), ints(1), ints(-1))
    check("Slice", x, starts=[1, -4], ends=[LARGEST, -1], opset=9)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad(mode):
    x = noise(2, 5, 7)
    check("Pad", x, ints(0, 2, 3, 1, 0, 4), mode=mode)
    far = ((3, 0), (0, 11), (16, 1))
    assert_same(run_op("Pad", x, ints(*np.transpose(far).flat), mode=mode), np.pad(x, far, mode))
    cropped = np.pad(x[:, :, 2:], ((0, 0), (0, 0), (0, 3)), mode)
    assert_same(run_op("Pad", x, ints(-2, 3), None, ints(-1), mode=mode), cropped)


def test_pad_may_crop_into_the_other_side():
    assert_same(run_op("Pad", noise(3), ints(-4, 3), scalar(7)), np.float32([7, 7]))


def test_pad_values():
    check("Pad", noise(3, 4), pads=[1, 0, 2, 1], value=1.5, opset=7)
    check("Pad", noise(3, 4, dtype=np.int64), ints(1, 0, 2, 1), scalar(-7, np.int64))
    check("Pad", noise(3, 4), ints(1, 0, 2, 1), np.array(2.5, np.float32))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gathers(axis):
    x = noise(5, 6, 7)
    check("Gather", x, noise(3, 4, dtype=np.int64) // 2, axis=axis)
    check("Gather", x, scalar(-2, np.int64), axis=axis)
    check("GatherElements", x, noise(4, 3, 7, dtype=np.int32) // 2, axis=axis)


@pytest.mark.parametrize(("batch_dims", "depth"), [(0, 1), (0, 3), (1, 2), (2, 1)])
def test_gather_nd(batch_dims, depth):
    check("GatherND", noise(5, 6, 7, 5), noise(5, 6, depth, dtype=np.int64) // 2, batch_dims=batch_dims)


@pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"])
@pytest.mark.parametrize("index", [4, -5, 2**30, 2**31 - 1, -(2**31), 2**32 + 1, SMALLEST])
@pytest.mark.parametrize(
    "kind", [np.int64, lambda indices: Constant(np.int64(indices))], ids=["fed", "fixed"]
)
def test_an_index_out_of_range_does_not_reach_another_row(op, index, kind):
    updates = {"ScatterElements": [noise(1, 2)], "ScatterND": [noise(1)]}.get(op, [])
    for indices in ([[1, index]], [[index, 1]]):
        with pytest.raises(Error, match=r"'subject'.*ind|32 bits|int32"):
            run_op(op, noise(4, 4), kind(indices), *updates, **({} if op.endswith("ND") else {"axis": 1}))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_one_hot(axis):
    check("OneHot", noise(3, 5, dtype=np.int64), scalar(6, np.int64), reals(-1, 3), axis=axis)


@pytest.mark.parametrize("upper", [0, 1])
def test_trilu(upper):
    check("Trilu", noise(2, 5, 7), upper=upper)
    check("Trilu", noise(7, 3, dtype=np.int64), np.array(-2), upper=upper)


def test_depth_and_space():
    for mode in ("DCR", "CRD"):
        check("DepthToSpace", noise(2, 18, 3, 5), blocksize=3, mode=mode)
    check("SpaceToDepth", noise(2, 3, 6, 10), blocksize=2)


def test_values_known_at_import():
    x = noise(2, 3, 4)
    check("Shape", x, start=-2, end=9)
    check("Size", x)
    check("EyeLike", noise(3, 5), k=1)
    check("Range", *[scalar(value, np.int64) for value in (10, -3, -4)])
    check("Range", scalar(0.5), scalar(3), scalar(0.3))
    check("ConstantOfShape", ints(2, 3))
    check("ConstantOfShape", ints(5), value=numpy_helper.from_array(np.int64([-7])))
    for attribute in (
        {"value_float": 1.5},
        {"value_floats": [1.0, 2.0]},
        {"value_int": 3},
        {"value_ints": [4]},
    ):
        check("Constant", **attribute)
