"""Gathers, scatters, dynamic slices and the losses that look labels up."""

import numpy as np
import pytest
import torch
from ops_oracle import assert_close, check, floats, integers, run
from torch.nn import functional

import popart
import popxl
from popxl import ops


@pytest.mark.parametrize("gather", [ops.gather, ops.tied_gather])
def test_gather(gather):
    check(
        lambda t, i: gather(t, i, 1, 0.2),
        lambda t, i: t[:, i],
        floats(2, 5, 3),
        integers(4, 2, below=5),
        wrt=[0],
    )


def test_an_index_out_of_range_gives_zeros_and_takes_no_gradient():
    check(
        lambda t, i: ops.gather(t, i, zero_OOR=True),
        lambda t, i: t[i % 4] * ((i >= 0) & (i < 4))[:, None],
        floats(4, 3),
        np.array([-1, 0, 4, 3, 2**31 - 1], np.int32),
        wrt=[0],
    )


def test_each_group_has_its_own_indices():
    check(
        lambda t, i: ops.groupedgather(t, i, 2, 3),
        lambda t, i: torch.stack([t[g][:, i[g]] for g in range(3)]),
        floats(3, 2, 5, 4),
        integers(3, 6, below=5),
        wrt=[0],
    )


@pytest.mark.parametrize("axis", [0, -1])
def test_scatter_leaves_the_rest_and_its_input_alone(axis):
    indices = np.array([[1, 0, 2], [0, 3, 1]], np.int32)
    arrays = floats(4, 5), indices, floats(2, 3)
    check(
        lambda t, i, v: (ops.scatter(t, i, v, axis), t + 0),
        lambda t, i, v: (t.scatter(axis, i, v), t),
        *arrays,
        wrt=[0, 2],
    )


@pytest.mark.parametrize(
    ("reduction", "name"), [("sum", "sum"), ("max", "amax"), ("min", "amin"), ("mul", "prod")]
)
@pytest.mark.parametrize("index_shape", [(7,), (2, 7, 3), (2, 7, 1)])
def test_scatter_reduce(reduction, name, index_shape):
    data, indices, initial = floats(2, 7, 3), integers(*index_shape, below=4), floats(2, 5, 3)
    data[0, 1] = 0

    def theirs(data, indices, start=None):
        table = torch.full(initial.shape, float(name == "prod")) if start is None else start
        indices = indices.view(-1, 7, 1) if indices.dim() == 1 else indices
        return table.scatter_reduce(1, indices.expand(data.shape), data, name, include_self=start is not None)

    check(
        lambda d, i, t: ops.scatter_reduce(d, i, reduction, t, 1), theirs, data, indices, initial, wrt=[0, 2]
    )
    check(lambda d, i: ops.scatter_reduce(d, i, reduction, None, 1, 5), theirs, data + 3, indices, wrt=[0])


def test_scatter_reduce_can_leave_out_data_beyond_the_indices():
    check(
        lambda d, i: ops.scatter_reduce(d, i, "sum", axis_size=4, enable_index_broadcast=False),
        lambda d, i: torch.zeros(4, 2).scatter_add(0, i, d),
        floats(6, 3),
        integers(5, 2, below=4),
    )


def test_dynamic_slices():
    x, index, update = floats(4, 3, 7), np.array([1, 4], np.int32), floats(2, 3, 3)

    def updated(t, i, u):
        t = t.clone()
        t[1:3, :, 4:] = u
        return t

    check(
        lambda t, i: ops.dynamic_slice(t, i, [0, 2], [2, 3], True),
        lambda t, i: t[1:3, :, 4:],
        x,
        index,
        wrt=[0],
    )
    check(lambda *a: ops.dynamic_update(*a, [0, 2], [2, 3], True), updated, x, index, update, wrt=[0, 2])
    assert_close(
        run(lambda t, i: ops.dynamic_slice(t, i, [2], [3], True), x, np.uint32(5)), [x[..., [5, 6, 0]]]
    )


def test_a_stash_is_filled_in_place_by_a_loop():
    def push(x: popxl.Tensor, stash: popxl.TensorByRef, counter: popxl.TensorByRef):
        ops.dynamic_update_(stash, counter, x, [0], [1], True)
        ops.increment_mod_(counter, 1, 3)
        return x + 1

    def build(*tensors):
        ops.repeat(popxl.gir().create_graph(push, *tensors), 5, *tensors)
        return tensors[1:]

    x = floats(2, 4)
    assert_close(run(build, x, np.zeros((3, 2, 4), np.float32), np.uint32(0)), ([x + 3, x + 4, x + 2], 2))


@pytest.mark.parametrize("size", [1, 2])
def test_a_start_out_of_range_fails_the_run(size):
    with pytest.raises(Exception, match="index 4 is out of range") as caught:
        run(lambda t, i: ops.dynamic_slice(t, i, [0], [size], True), floats(4), np.int32(4))
    assert isinstance(caught.value, popart.poplar_application_runtime_error)


def test_onehot():
    (y,) = run(
        lambda i, v: ops.onehot(i, popxl.constant(3), v, 0),
        np.array([2, 0], np.uint32),
        np.array([5, 7], np.int32),
    )
    assert y.tolist() == [[5, 7], [5, 5], [7, 5]]


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("ignored", [None, -100])
def test_losses(reduction, ignored):
    logits, labels = floats(6, 5), integers(6, below=5)
    labels[2] = ignored or 0
    check(
        lambda x, y: ops.nll_loss(ops.softmax(x, -1), y, ignored, reduction),
        lambda x, y: functional.cross_entropy(x, y, reduction=reduction),
        *(logits, labels),
        wrt=[0],
    )
    check(
        lambda x, y: ops.nll_loss(x, y, ignored, reduction, log_prob=True),
        lambda x, y: functional.nll_loss(x, y, reduction=reduction),
        *(logits, labels),
        wrt=[0],
    )

    def with_gradient(x, y):
        loss = functional.cross_entropy(x.requires_grad_(), y, reduction=reduction)
        return loss, *torch.autograd.grad(8 * loss.sum(), x)

    check(
        lambda x, y: ops.nll_loss_with_softmax_grad(ops.softmax(x, -1), y, 8, ignored, reduction),
        with_gradient,
        logits,
        labels,
    )


def test_a_loss_with_every_label_ignored_is_zero():
    results = run(
        lambda p, y: ops.nll_loss_with_softmax_grad(p, y, 1, 1), floats(2, 3, low=0), np.ones(2, np.uint32)
    )
    assert_close(results, (0, np.zeros((2, 3))))
