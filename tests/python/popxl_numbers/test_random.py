import math

import numpy as np
import pytest
from numbers_support import run, seed
from numpy.testing import assert_allclose, assert_array_equal

import popxl
from popxl import ops

COUNT = 200_000
LIMIT = 2 / math.sqrt(COUNT)  # which the Kolmogorov-Smirnov distance passes once in 1,500 times


def correlation(a, b):
    return abs(np.corrcoef(a, b)[0, 1])


def test_uniform_numbers_are_even_and_independent():
    def build(s):
        children = ops.split_random_seed(s)
        return [ops.random_uniform(t, (COUNT,), -2, 6) for t in (s, s + 1, *children)]

    samples = run(build, seed(0))
    for index, x in enumerate(samples):
        assert -2 <= x.min() < x.max() <= 6
        assert np.abs((np.sort(x) + 2) / 8 - np.linspace(0, 1, COUNT)).max() < LIMIT
        assert correlation(x[1:], x[:-1]) < 2 * LIMIT
        assert all(correlation(x, other) < 2 * LIMIT for other in samples[:index])


@pytest.mark.parametrize("dtype", [popxl.float32, popxl.float16])
def test_normal_numbers_are_sums_of_twelve_small_ones(dtype):
    (x,) = run(lambda s: ops.random_normal(s, (COUNT // 8, 8), 1, 2, dtype), seed(1))
    assert x.dtype == dtype.as_numpy()
    chances = np.polynomial.polynomial.polypow(np.full(32, 1 / 32), 12)
    sums = (x.ravel().astype(float) - 1) / 2 * 32 + 186
    assert np.abs(np.cumsum(np.bincount(sums.astype(int), minlength=373) / COUNT - chances)).max() < LIMIT
    assert np.std(x, dtype=float) == pytest.approx(2, abs=0.02)


def test_every_device_draws_the_same_numbers():
    def build(s):
        return ops.random_uniform(s, (70, 300)), ops.random_normal(s, ()), ops.split_random_seed(s, 3)[2]

    for device in ("cpu", "ipu_model"):
        for a, b in zip(run(build, seed(2)), run(build, seed(2), device=device), strict=True):
            assert_array_equal(a, b)


@pytest.mark.parametrize("p", [0, 0.3, 1])
def test_dropout_drops_its_share_and_scales_the_rest(p):
    (y,) = run(lambda x, s: ops.dropout(x, s, p), np.full(COUNT, 2, np.float32), seed(3))
    assert np.mean(y == 0) == pytest.approx(p, abs=LIMIT)
    assert_allclose(y[y != 0] * (1 - p), 2, rtol=1e-6)


@pytest.mark.parametrize("mask_shape", [None, (30, 1), (20,)])
def test_the_gradient_of_dropout_has_the_same_mask_without_keeping_it(mask_shape):
    def layer(x, s):
        return ops.shaped_dropout(x, s, mask_shape, 0.5) if mask_shape else ops.dropout(x, s, 0.5)

    def build(x, s):
        forward = popxl.gir().create_graph(layer, x, s)
        backward = popxl.transforms.autodiff(forward, grads_required=forward.inputs[:1])
        assert len(forward.outputs) == 1
        call = ops.call_with_info(forward, x, s)
        return *call.outputs, *ops.call(backward.graph, x * 3, inputs_dict=backward.inputs_dict(call))

    y, dx = run(build, np.ones((4, 30, 20), np.float16), seed(4))
    assert_array_equal(dx, 3 * y)
    assert set(np.unique(y)) == {0, 2}
    if mask_shape:
        assert_array_equal(y, np.broadcast_to(y[0, :, :1] if len(mask_shape) == 2 else y[0, 0], y.shape))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x, s: ops.dropout(x, x, 0.5), r"seed must be u32\[2\]"),
        (lambda x, s: ops.dropout(x, s, 1.5), "from 0 to 1"),
        (lambda x, s: ops.shaped_dropout(x, s, (2,), 0.5), "does not broadcast"),
        (lambda x, s: ops.random_uniform(s, (2,), 1, 0), "no range"),
        (lambda x, s: ops.random_normal(s, (2,), dtype=popxl.int32), "only float32 and float16"),
        (lambda x, s: ops.split_random_seed(x), r"shape=\(2,\)"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises(Exception, match=message):
        run(build, np.ones(3, np.float32), seed(5))


def test_create_seeds_gives_each_replica_and_step_its_own():
    seeds = popxl.create_seeds(1, batches_per_step=3, replicas=4)
    assert (seeds.shape, seeds.dtype) == ((3, 4, 2), np.uint32)
    joined = [popxl.random_seed.two_uint32_to_uint64(*pair) for pair in seeds.reshape(-1, 2)]
    assert joined == np.random.default_rng(1).bit_generator.random_raw(12).tolist()
    assert popxl.random_seed.uint64_to_two_uint32(joined[0]) == tuple(seeds[0, 0])
    assert popxl.create_seeds(1).shape == (2,)


@pytest.mark.parametrize("is_remote", [False, True])
def test_stochastic_updates_move_the_weights_and_keep_replicas_equal(is_remote):
    def step(w: popxl.TensorByRef, gradient):
        ops.var_updates.accumulate_(w, gradient * 0.3)

    def build(w, gradient):
        if is_remote:
            buffer = popxl.remote_buffer(w.shape, w.dtype)
            w = w * 1
        gradient = ops.collectives.replicated_all_reduce(gradient) * 1.1
        ops.repeat(popxl.gir().create_graph(step, w, gradient), 100, w, gradient)
        if is_remote:
            ops.remote_store(buffer, 0, w)
        return w

    arrays = np.ones(2000, np.float16), np.full(2000, 2**-12, np.float16)
    assert_array_equal(run(build, *arrays, replicas=2)[0], 1)
    (w,) = run(build, *arrays, replicas=2, enableStochasticRounding=True)
    assert_array_equal(w[0], w[1])
    assert w.mean(dtype=float) - 1 == pytest.approx(100 * 0.3 * 2.2 * 2**-12, rel=0.03)
