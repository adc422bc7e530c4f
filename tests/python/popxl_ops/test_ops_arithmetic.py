"""Elementwise ops, reductions, views, products and norms."""

import numpy as np
import pytest
import torch
from ops_oracle import assert_close, check, floats, integers, run
from torch.nn import functional

import popart
import popxl
from popxl import ops

UNARY = {
    **{
        name: getattr(torch, name)
        for name in ("abs", "ceil", "cos", "exp", "floor", "relu", "sign", "sin", "tanh")
    },
    "negate": torch.neg,
    "gelu": lambda x: functional.gelu(x, approximate="tanh"),
    "geluerf": functional.gelu,
    "swish": functional.silu,
}


def test_functions_of_one_tensor():
    check(
        lambda x: [getattr(ops, name)(x) for name in UNARY],
        lambda x: [f(x) for f in UNARY.values()],
        floats(3, 5),
    )
    check(
        lambda x: (
            ops.log(x),
            ops.log2(x),
            ops.sqrt(x),
            ops.pow(x, 3),
            ops.clip(x, 0.5, 1),
            ops.clamp(x, max=1),
        ),
        lambda x: (x.log(), x.log2(), x.sqrt(), x**3, x.clip(0.5, 1), x.clip(max=1)),
        floats(3, 5, low=0.1),
    )


@pytest.mark.parametrize("name", ["exp", "gelu", "geluerf", "relu", "swish"])
def test_an_op_in_place_changes_its_input(name):
    check(lambda x: (getattr(ops, name + "_")(x), x), lambda x: [UNARY[name](x)] * 2, floats(4))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_special_values(dtype):
    x = np.array([1, np.nan, np.inf, -np.inf, 65504], dtype)
    results = run(lambda t: (ops.isnan(t), ops.isinf(t), ops.isfinite(t), ops.clip(t)), x)
    assert_close(results, (np.isnan(x), np.isinf(x), np.isfinite(x), x))


def test_functions_of_two_tensors():
    check(
        lambda a, b: (
            *(f(a, b) for f in (ops.add, ops.sub, ops.mul, ops.div, ops.fmod, ops.greater, ops.equal)),
            ops.maximum(a, b, -a),
            ops.where(ops.relu(a), a, b),
            ops.logical_or(ops.logical_not(ops.relu(a)), ops.logical_and(a, ops.relu(b))),
        ),
        lambda a, b: (
            *(a + b, a - b, a * b, a / b, a.fmod(b), a > b, a == b),
            a.abs().maximum(b),
            a.where(a > 0, b),
            (a <= 0) | (b > 0),
        ),
        floats(3, 1, 4),
        floats(2, 4),
    )


def test_one_float32_multiplies_float16_without_being_rounded():
    (y,) = run(ops.mul, np.array([1e-3], np.float16), np.float32(1e6))
    assert y.dtype == np.float16
    assert_close([y], [[1000]], 1e-3)


def test_integers_stay_exact():
    big = np.array([2**30 + 1, 7], np.uint32)
    results = run(lambda t: (ops.scaled_add(t, t, b=2), ops.clip(t, 8), ops.increment_mod_(t, 3, 10), t), big)
    for actual, expected in zip(results, (3 * big, big.clip(8), (big + 3) % 10, (big + 3) % 10), strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), (-1, True), ([0, 2], False)])
def test_reductions(axis, keepdims):
    x = floats(2, 3, 4, low=0.5)
    how = {"axis": tuple(axis) if isinstance(axis, list) else axis, "keepdims": keepdims}
    expected = {
        **{name: getattr(x, name)(**how) for name in ("sum", "mean", "prod", "max", "min")},
        "median": np.quantile(x, 0.5, method="lower", **how),
        "l1": x.sum(**how),
        "l2": np.sqrt((x * x).sum(**how)),
        "sumsquare": (x * x).sum(**how),
        "logsum": np.log(x.sum(**how)),
        "logsumexp": np.log(np.exp(x).sum(**how)),
    }
    assert_close(
        run(lambda t: [getattr(ops, name)(t, axis, keepdims) for name in expected], x), expected.values()
    )


def test_positions_and_running_totals():
    check(
        lambda x: (ops.argmax(x), ops.argmin(x, -1, True), ops.cumsum(x, 1)),
        lambda x: (x.argmax(0), x.argmin(-1, True), x.cumsum(1)),
        floats(4, 5),
    )


@pytest.mark.parametrize(
    ("shape", "k", "axis"),
    [((7, 3, 2), 2, 0), ((3, 9), 9, 1), ((3, 20_000), 5, -1), ((2, 9000), 900, 1), ((2, 17_000), 17_000, 1)],
)
@pytest.mark.parametrize("largest", [False, True])
def test_topk_is_stable_and_puts_nan_above_everything(shape, k, axis, largest):
    x = integers(*shape, below=1000).astype(np.float32)
    x.flat[[1, 5, 6]] = np.nan, np.inf, -np.inf
    expected = torch.tensor(x).sort(dim=axis, descending=largest, stable=True)
    assert_close(
        run(lambda t: ops.topk(t, k, axis, largest, True), x), [e.narrow(axis, 0, k) for e in expected], 0
    )


def test_gradients_reach_the_chosen_elements():
    check(lambda x: ops.topk(x, 2, 0, True, True), lambda x: tuple(x.topk(2, 0)), floats(6, 3), wrt=[0])
    check(lambda x: ops.median(x, 1), lambda x: x.median(1).values, floats(3, 6), wrt=[0])


@pytest.mark.parametrize("absolute", [False, True])
def test_histogram_has_a_bin_beyond_each_end(absolute):
    x, levels = np.round(floats(20, 30), 1), [-1, 0, 0.5]
    (counts,) = run(lambda t: ops.histogram(t, levels, absolute), x)
    assert counts.dtype == np.uint32
    assert counts.tolist() == np.histogram(abs(x) if absolute else x, [-9, *levels, 9])[0].tolist()


def test_views():
    x = floats(4, 1, 6)
    results = run(
        lambda t: (
            *(
                ops.reshape(t, (-1, 8)),
                ops.flatten(t),
                ops.squeeze(t),
                ops.transpose(t),
                ops.subsample(t, [3, 1, 4]),
            ),
            ops.slice(t, [None, 1], [0, 99], [-1, 2], [0, -1]),
            ops.concat(ops.split(t, [1, 5], -1)[::-1], 2),
        ),
        x,
    )
    assert_close(
        results,
        (x.reshape(3, 8), x.ravel(), x[:, 0], x.T, x[::3, :, ::4], x[:0:-1, :, 1::2], np.roll(x, -1, 2)),
    )


def test_only_views_in_place_write_through():
    def build(a, b):
        one = popxl.constant(1.0)
        ops.add_(ops.slice_(ops.transpose_(ops.concat_([a, b])), [0, 1], [1, 3]), one)
        for copy in (
            ops.reshape(a, (4,)),
            ops.identity(a),
            ops.detach(a),
            ops.cast(a, a.dtype),
            ops.maximum(a),
        ):
            ops.add_(copy, one)
        return a, b

    zeros = np.zeros((2, 2), np.float32)
    assert_close(run(build, zeros, zeros), ([[0, 0], [1, 0]], [[1, 0], [0, 0]]))


def test_init_starts_from_zero_at_each_call():
    def build(x):
        graph = popxl.gir().create_graph(lambda t: ops.add_(ops.init(t.shape, t.dtype), t), x)
        return ops.call(graph, x) + ops.call(graph, x)

    assert_close(run(build, floats(3)), [floats(3)] * 2)


def test_a_float32_product_of_float16_is_not_rounded_on_the_way():
    a, b = floats(3, 8, dtype=np.float16), floats(8, 2, dtype=np.float16)
    result = run(lambda x, y: ops.matmul(x, y, 0.1, popxl.float32), a, b)
    assert_close(result, [a.astype(np.float32) @ b.astype(np.float32)])


def test_softmax_covers_the_axes_after_its_own():
    check(
        lambda x: ops.softmax(x, 1), lambda x: x.flatten(1).softmax(1).view(x.shape), floats(2, 3, 4), wrt=[0]
    )


def test_norms():
    x, scale, bias = floats(3, 6, 2), floats(6), floats(6, seed=1)
    check(
        lambda *a: ops.group_norm(*a, 3),
        lambda x, *a: functional.group_norm(x, 3, *a),
        x,
        scale,
        bias,
        wrt=[0, 1, 2],
    )
    check(
        ops.layer_norm, lambda x, *a: functional.layer_norm(x, [6], *a), x[..., 0], scale, bias, wrt=[0, 1, 2]
    )
    statistics = floats(6, seed=2), floats(6, low=0.5, seed=3)
    check(
        ops.batch_norm_inference,
        lambda x, s, b, m, v: functional.batch_norm(x, m, v, s, b),
        x,
        scale,
        bias,
        *statistics,
    )


@pytest.mark.parametrize(
    ("build", "error", "text"),
    [
        (lambda t: ops.reshape(t, (5, -1)), popart.popart_exception, "cannot reshape"),
        (lambda t: ops.split(t, [1, 1], 1), popart.popart_exception, "into [1, 1]"),
        (lambda t: ops.slice(t, 0, axis=2), popart.popart_exception, "axis 2"),
        (lambda t: ops.topk(t, 4, 1, True, True), popart.popart_exception, "first 4"),
        (lambda t: ops.softmax(t, 2), popart.popart_exception, "axis 2"),
        (lambda t: ops.gather(t, t), popart.popart_exception, "must be integers"),
        (lambda t: ops.increment_mod(t, 1, 0), popart.popart_exception, "modulus"),
        (lambda t: ops.scaled_add(t, t.T), popart.popart_exception, "broadcast"),
        (lambda t: ops.nll_loss(t, t), popart.popart_exception, "labels"),
        (lambda t: ops.isfinite(ops.cast(t, popxl.int32)), popart.popart_exception, "floating point"),
        (lambda t: ops.histogram(t, [1, 1], False), ValueError, "increasing"),
        (lambda t: ops.cast(t, popxl.float8_143), TypeError, "pow2scale_cast_to_fp8"),
        (lambda t: ops.squeeze(t, [0]), ValueError, "axis '0'"),
        (lambda t: ops.transpose(np.zeros(2)), TypeError, "not a Tensor"),
    ],
)
def test_a_mistake_is_named_and_building_goes_on(build, error, text):
    def attempt(t):
        with pytest.raises(error) as caught:
            build(t)
        assert text in str(caught.value)
        return -t

    assert_close(run(attempt, floats(2, 3)), [-floats(2, 3)])
