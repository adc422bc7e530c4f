from types import SimpleNamespace

import numpy as np
import pytest
from numbers_support import run
from numpy.testing import assert_allclose, assert_array_equal

import popxl
from popxl_addons.layers.linear_fp8 import LinearFP8
from popxl_addons.layers.linear_gq import LinearGQ
from popxl_addons.ops.group_quantize_decompress import (
    group_quantize_compress_numpy,
    group_quantize_decompress,
    group_quantize_decompress_numpy,
)
from popxl_addons.ops.linear_layout import linear_layout
from popxl_addons.ops.static_sparse_ops import dense_const_sparse_matmul, random_sparse


def normal(*shape, dtype=np.float16):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def test_codes_are_packed_highest_first():
    parts = np.uint16([[[0x01EF]]]), np.float16([[2]]), np.float16([[[-1]]])
    assert_array_equal(run(group_quantize_decompress, *parts)[0], [[-1, 1, 27, 29]])


@pytest.mark.parametrize("dim", [0, -1])
def test_quantised_weights_come_back_within_half_a_step(dim):
    weight = normal(32, 48)
    weight[:16, :16] = 0.25
    parts = group_quantize_compress_numpy(weight, 16, dim)
    (on_device,) = run(lambda *tensors: group_quantize_decompress(*tensors, dim), *parts)
    assert_allclose(on_device, weight, atol=0.51 * parts[1].max())
    assert_allclose(on_device, group_quantize_decompress_numpy(*parts, dim), atol=5e-3)


@pytest.mark.parametrize("dim", [0, -1])
def test_linear_gq(dim):
    x, weight, bias = normal(3, 32), normal(32, 16), normal(16)

    def build(x, *variables):
        _, graph = LinearGQ(16, group_size=8, dim=dim).create_graph(x)
        return popxl.ops.call(graph.graph, x, *variables)

    (y,) = run(build, x, *group_quantize_compress_numpy(weight, 8, dim), bias)
    assert relative_error(y, x.astype(float) @ weight + bias) < 0.1


@pytest.mark.parametrize(
    ("metric", "dtype", "batch"),
    [("amax", np.float16, (8,)), ("mse", np.float32, (2, 4)), ("manual_scale", np.float16, (8,))],
)
def test_linear_fp8_and_its_gradients(metric, dtype, batch):
    x, dy = normal(*batch, 24, dtype=dtype), normal(*batch, 16, dtype=dtype)
    weight, bias = normal(24, 16, dtype=dtype), normal(16, dtype=dtype)

    def build(x, weight, bias, dy):
        _, forward = LinearFP8(16, scale_metric=metric, scale=2).create_graph(x)
        backward = forward.autodiff()
        call = popxl.ops.call_with_info(forward.graph, x, weight, bias)
        return call.outputs[0], *backward.call(dy, args=backward.grad_graph_info.inputs_dict(call))

    results = run(build, x, weight, bias, dy)
    x, rows = x.astype(float), dy.astype(float).reshape(-1, 16)
    expected = x @ weight + bias, dy.astype(float) @ weight.T, x.reshape(-1, 24).T @ rows, rows.sum(0)
    for actual, wanted in zip(results, expected, strict=True):
        assert actual.dtype == dtype
        assert relative_error(actual, wanted) < 0.12


@pytest.mark.parametrize("density", [0, 0.2])
def test_a_sparse_product(density):
    x, dense = normal(2, 30, 40), random_sparse(normal(40, 50), density)
    assert 0 < np.count_nonzero(dense) < 0.3 * dense.size
    rows, columns = np.nonzero(dense)
    csr = SimpleNamespace(data=dense[rows, columns], indices=columns, indptr=np.searchsorted(rows, range(41)))
    (y,) = run(lambda x: dense_const_sparse_matmul(linear_layout(x, 8), csr, 50), x)
    assert_allclose(y, x.astype(float) @ dense, rtol=1e-3, atol=1e-4)
