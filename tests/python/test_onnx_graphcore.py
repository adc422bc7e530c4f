"""The ops of the domain ai.graphcore, against NumPy and PyTorch."""

import itertools

import numpy as np
import pytest
import torch

from ipusim import Error
from onnx_oracle import assert_same, check, ints, noise, one_op, run

X = noise(4, 6)
Y = noise(4, 6, seed=1)
WHOLE = noise(4, 6, dtype=np.int32)
ROUNDED = np.array(
    [-2.5, -1.5, -0.5, -0.49999997, 0.49999997, 0.5, 1.5, 2.5, 3.2, 2**23 + 1, np.inf], np.float32
)


def run_all(op, *operands, **attributes):
    return run(*one_op(op, *operands, domain="ai.graphcore", **attributes))


def run_one(*args, **kwargs):
    return run_all(*args, **kwargs)[0]


def floats(x):
    return np.asarray(x, np.float32)


def gelu(form):
    return torch.nn.functional.gelu(torch.tensor(X), approximate=form).numpy()


CASES = [
    ("IdentityLoss", [X], {"reduction": "Sum"}, X.sum()),
    ("IdentityLoss", [X], {"reduction": "None"}, X),
    ("L1", [X], {"lambda": 0.25, "reduction": "Mean"}, abs(X).mean() / 4),
    ("L1", [X], {"lambda": 0.25, "reduction": "None"}, abs(X) / 4),
    ("Scale", [X], {"scale": 1.5}, X * 1.5),
    ("ScaledAdd", [X, Y], {"scale0": 2.0, "scale1": -0.5}, 2 * X - Y / 2),
    ("ScaledAdd", [X, Y, floats(3), floats([4])], {}, 3 * X + 4 * Y),
    ("Gelu", [X], {}, gelu("tanh")),
    ("GeluErf", [X], {}, gelu("none")),
    ("Swish", [X], {}, X / (1 + np.exp(-X))),
    ("Detach", [X], {}, X),
    ("Nop", [X], {}, X),
    ("TensorRemap", [X], {"remap_type": 0}, X),
    ("Expm1", [X], {}, np.expm1(X)),
    ("Log1p", [abs(X)], {}, np.log1p(abs(X))),
    ("Fmod", [X, Y], {}, np.fmod(X, Y)),
    ("Remainder", [X, Y], {}, np.remainder(X, Y)),
    ("NearbyInt", [ROUNDED], {}, np.rint(ROUNDED)),
    ("Round", [ROUNDED], {}, floats([-3, -2, -1, 0, 0, 1, 2, 3, 3, 2**23 + 1, np.inf])),
    ("IncrementMod", [abs(WHOLE)], {"increment": 2.0, "modulus": 5.0}, (abs(WHOLE) + 2) % 5),
    ("BitwiseNot", [WHOLE], {}, ~WHOLE),
    ("BitwiseXnor", [WHOLE, WHOLE[0]], {}, ~(WHOLE ^ WHOLE[0])),
    ("Subsample", [X], {"strides": [3, 4]}, X[::3, ::4]),
    ("Reverse", [X], {"dimensions": [1]}, X[:, ::-1]),
    ("Reshape", [X], {"shape": [-1, 3]}, X.reshape(-1, 3)),
    ("Slice", [X], {"starts": [1], "ends": [-1], "axes": [1]}, X[:, 1:-1]),
    ("Init", [], {"shape": [2, 3], "data_type": 12, "init_type": 1}, np.zeros((2, 3), np.float16)),
    ("ReplicatedAllReduce", [X], {}, X),
    (
        "Histogram",
        [X],
        {"levels": [0.5, 1.0], "absoluteOfInput": 1},
        np.histogram(abs(X), [0, 0.5, 1, 99])[0].astype(np.uint32),
    ),
]


@pytest.mark.parametrize(("op", "operands", "attributes", "expected"), CASES, ids=[case[0] for case in CASES])
def test_formula(op, operands, attributes, expected):
    assert_same(run_one(op, *operands, **attributes), np.asarray(expected))


@pytest.mark.parametrize("reduction", ["None", "Sum", "Mean"])
def test_nll(reduction):
    logs = torch.tensor(X).log_softmax(1)
    labels = np.array([5, 2, 0, 2], np.int32)
    expected = torch.nn.functional.nll_loss(
        logs, torch.tensor(labels).long(), ignore_index=2, reduction=reduction.lower()
    )
    for x, is_log in (logs, 1), (logs.exp(), 0):
        loss = run_one(
            "Nll", x.numpy(), labels, reduction=reduction, ignoreIndex=2, inputIsLogProbability=is_log
        )
        assert_same(loss, expected.numpy())


def test_atan2_in_every_quadrant_and_on_every_axis():
    values = floats([-np.inf, -3, -1, -0.0, 0, 1e-30, 1, 2, np.inf, np.nan])
    assert_same(run_one("Atan2", values[:, None], values), np.arctan2(values[:, None], values))


@pytest.mark.parametrize("right", [0, 1])
def test_bucketize(right):
    x, levels = floats([[-9, 1, 2], [3, np.inf, np.nan]]), floats([1, 3, 3, 5])
    expected = np.searchsorted(levels, x, ["left", "right"][right]).astype(np.int32)
    assert_same(run_one("Bucketize", x, levels, right=right), expected)


def test_sort_and_median():
    values, order = run_all("Sort", WHOLE, axis=0, descending=1, stable=1, outputs=2)
    assert_same(order, np.argsort(-WHOLE, 0, kind="stable").astype(np.int32))
    assert_same(values, -np.sort(-WHOLE, 0))
    values, positions = run_all("ReduceMedian", X, axes=[1], keepdims=0, outputs=2)
    assert_same(values, np.sort(X)[:, 2])
    assert_same(positions, np.argsort(X)[:, 2].astype(np.int32))


def test_group_normalization_gives_its_statistics():
    x, scale, bias = noise(2, 6, 5), noise(6), noise(6, seed=1)
    y, mean, inverse = run_all("GroupNormalization", x, scale, bias, num_groups=3, outputs=3)
    assert_same(
        y, torch.nn.functional.group_norm(torch.tensor(x), 3, *map(torch.tensor, (scale, bias))).numpy()
    )
    assert_same(mean, x.reshape(6, -1).mean(1))
    assert_same(inverse, (x.reshape(6, -1).var(1) + 1e-5) ** -0.5)


def test_multiconv_shares_out_its_lists():
    x0, w0, x1, w1, b1 = noise(1, 2, 7), noise(3, 2, 2), noise(2, 4, 5, 5), noise(2, 2, 2, 2), noise(2)
    lists = {"strides": [2, 1, 2], "dilations": [1, 2, 1], "pads": [1, 1, 0, 2, 0, 2]}
    y0, y1 = run_all("MultiConv", x0, w0, None, x1, w1, b1, numConvs=2, outputs=2, **lists)
    assert_same(y0, torch.conv1d(*map(torch.tensor, (x0, w0)), None, 2, 1).numpy())
    assert_same(y1, torch.conv2d(*map(torch.tensor, (x1, w1, b1)), (1, 2), (0, 2), (2, 1), 2).numpy())


def test_dynamic_family():
    start, where, part = np.array([3, 1], np.uint32), np.s_[1:3, 3:6], noise(2, 3)
    cut = {"axes": [1, 0], "sizes": [3, 2]}
    assert_same(run_one("DynamicSlice", X, start, **cut), X[where])
    for op, operands, new in ("Update", [part], part), ("Add", [part], X[where] + part), ("Zero", [], 0):
        expected = X.copy()
        expected[where] = new
        assert_same(run_one(f"Dynamic{op}", X, start, *operands, **cut), expected)


@pytest.mark.parametrize("zero_unused", [0, 1])
def test_sequence_slice(zero_unused):
    source, runs = noise(7, 6), np.array([[2, 0, 1], [5, 3, 0], [2, 1, 0]], np.uint32)
    expected = X * (1 - zero_unused)
    expected[2:4], expected[0] = source[5:7], source[0]
    assert_same(run_one("SequenceSlice", source, X, *runs, zeroUnused=zero_unused), expected)


def test_grouped_gather():
    table, indices = noise(2, 3, 5), np.array([[4, 0], [1, 1]], np.int32)
    expected = np.stack([table[i][:, indices[i]] for i in range(2)])
    assert_same(run_one("GroupedGather", table, indices, axis=2, group_size=2), expected)


@pytest.mark.parametrize(
    ("ours", "theirs"), [("sum", "sum"), ("max", "amax"), ("min", "amin"), ("mul", "prod")]
)
@pytest.mark.parametrize("is_list", [False, True])
def test_grouped_scatter_reduce(ours, theirs, is_list):
    x, lists = noise(2, 3, 4), np.array([[0, 2, 2, 0], [1, 1, 1, 4]], np.uint32)
    whole = np.repeat(lists[:, None], 3, 1)
    expected = torch.full((2, 3, 5), float(ours == "mul")).scatter_reduce(
        2, torch.tensor(whole.astype(int)), torch.tensor(x), theirs, include_self=False
    )
    y = run_one(
        "ScatterReduce", x, lists if is_list else whole, axis=2, axis_size=5, group_size=2, reduction=ours
    )
    assert_same(y, expected.numpy())


def test_normalize_image():
    image, offsets, factors = (
        abs(noise(2, 2, 3, dtype=np.uint8)),
        noise(3, dtype=np.float16),
        np.float16([1, 2, 3]),
    )
    expected = np.pad((image * 0.5 - offsets) * factors, [(0, 0), (0, 0), (0, 1)])
    assert_same(run_one("NormalizeImage", image, offsets, factors, scale=0.5), expected.astype(np.float16))


def b_spline(degree, t):
    """By the recursion of Cox and de Boor, with knots at 0, 1, 2..."""
    if degree == 0:
        return float(0 <= t < 1)
    return (t * b_spline(degree - 1, t) + (degree + 1 - t) * b_spline(degree - 1, t - 1)) / degree


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_splines(degree):
    points, sizes, is_open = abs(noise(5, 2)) % 1, np.int32([5, 4]), np.uint8([1, 0])
    basis, kernels = run_all("SplineBasis", points, sizes, is_open, degree=degree, outputs=2)
    for edge, at in enumerate(points * (sizes - degree * is_open)):
        for column, (second, first) in enumerate(itertools.product(range(degree + 1), repeat=2)):
            pieces = np.array([first, second])
            knots = (at.astype(int) + pieces) % sizes
            assert kernels[edge, column] == knots[0] + sizes[0] * knots[1]
            weight = np.prod([b_spline(degree, t) for t in at % 1 + degree - pieces])
            assert basis[edge, column] == pytest.approx(weight, abs=1e-6)
    x, weights = noise(5, 3), noise(20, 3, 2)
    expected = np.einsum("es,ei,esio->eo", basis, x, weights[kernels])
    assert_same(run_one("SplineWeighting", x, weights, basis, kernels), expected)


def test_abort_fails_only_the_runs_that_meet_its_condition():
    model, _ = one_op("Abort", floats([0]), domain="ai.graphcore", outputs=0)
    assert len(run(model, {"x0": floats([0])})) == 0
    with pytest.raises(Error, match="aborted"):
        run(model, {"x0": floats([2])})


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "message"),
    [
        ("Subsample", [X], {"strides": [1, 0]}, "0 stride at index 1"),
        ("Reverse", [X], {"dimensions": [1, 1]}, "Dimension 1 appears multiple times"),
        ("Nll", [X, X[:, 0]], {}, "must be integers"),
        ("Init", [], {"shape": [2], "data_type": 13}, "data type 13"),
        ("GroupedGather", [X, WHOLE], {"axis": 1, "group_size": 3}, "an axis for the 3 groups"),
        ("ScatterReduce", [X, WHOLE[:1]], {"axis": 0, "axis_size": 9}, "Partial broadcasting"),
        ("MultiConv", [X, X], {}, "spatial axes"),
        ("DynamicAdd", [X, WHOLE[0, :1], X], {"axes": [0], "sizes": [2]}, "broadcast"),
        ("SequenceSlice", [X, X.T, *WHOLE[:3]], {}, "rows of one type"),
        ("SplineBasis", [X, WHOLE[0], WHOLE[0]], {"degree": 4}, "from 1 to 3"),
        ("CopyVarUpdate", [X, Y], {}, "is not a variable"),
        ("ReplicatedAllReduce", [X], {"__collectiveCommGroup": [1, 2]}, "do not make groups of 2"),
    ],
)
def test_refusal(op, operands, attributes, message):
    with pytest.raises(Error, match=message):
        run_all(op, *operands, **attributes)


def test_standard_ops_that_came_with_these():
    check("TopK", X, ints(2), axis=0, largest=0, outputs=2)
    check("TopK", X, k=3, opset=9, outputs=2)
    check("Scatter", X, np.array([[1, 0], [2, 3]]), noise(2, 2), opset=9)
    regions = floats([[0, 1, 5, 4], [2, 2, 3, 7]])
    check(
        "RoiAlign", noise(2, 3, 6, 6), regions, np.array([1, 0]), output_height=2, sampling_ratio=2, opset=10
    )
