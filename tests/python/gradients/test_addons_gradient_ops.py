"""The differentiable ops of popxl_addons, against PyTorch on whole tensors."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from gradient_support import assert_all_close, with_popxl, with_torch

import ipusim
import popxl
import popxl_addons
from popxl_addons.ops.cross_entropy_sharded_loss import cross_entropy_sharded_loss
from popxl_addons.ops.cross_entropy_sharded_wr_loss import cross_entropy_sharded_wr_loss
from popxl_addons.ops.grad_reduce_square_add import grad_reduce_square_add
from popxl_addons.ops.layer_norm_distributed import layer_norm_distributed
from popxl_addons.ops.rotary_pos_embed import rotary_pos_embed, trig_tables

LABELS = np.array([0, 7, 3, 4, 3, 1], np.int32)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def halves(array):
    """Two groups' arrays as four replicas' columns, where replicas 0 and 2 make the first group."""
    return np.concatenate(np.split(array, 2, axis=-1))


def strided_pairs():
    return popxl.gir().replica_grouping(stride=2, group_size=2)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_loss_over_replicas(reduction):
    logits = 1000 + 3 * normal(2, 6, 8)
    dy = normal(2, 6) if reduction == "none" else normal(2)
    offsets = np.array([0, 0, 4, 4], np.int32)
    loss, gradient = with_popxl(
        lambda x, labels, ignored: cross_entropy_sharded_loss(x, labels, ignored, strided_pairs(), reduction),
        [halves(logits), LABELS - offsets[:, None], 3 - offsets],
        np.concatenate([dy, dy]),
        replicas=4,
    )
    expected, expected_gradient = with_torch(
        lambda x, labels: torch.stack(
            [F.cross_entropy(g, labels, ignore_index=3, reduction=reduction) for g in x]
        ),
        [logits, LABELS],
        dy,
    )
    assert_all_close(
        [loss, gradient], [np.concatenate([expected, expected]), halves(expected_gradient)], 1e-4
    )


def test_loss_over_uneven_ipus():
    logits, dy, ipus = normal(6, 8), normal(6), [0, 2, 1]
    loss, *gradients = with_popxl(
        lambda *ts: cross_entropy_sharded_wr_loss(list(ts[:3]), list(ts[3:]), ipus),
        [*np.split(logits, [1, 5], axis=1), *[LABELS.astype(np.uint32)] * 3],
        dy,
        ipus=ipus * 2,
    )
    expected = with_torch(
        lambda x, labels: F.cross_entropy(x, labels, reduction="none"), [logits, LABELS], dy
    )
    assert_all_close([loss, np.concatenate(gradients, axis=1)], expected)


def test_cross_entropy_and_its_fused_gradient():
    arguments, dy = [normal(6, 8), LABELS], np.array(4, np.float32)
    expected = with_torch(lambda x, labels: F.cross_entropy(x, labels, ignore_index=3), arguments, dy)
    assert_all_close(with_popxl(lambda *ts: popxl_addons.cross_entropy(*ts, 3), arguments, dy), expected)
    fused, _ = with_popxl(
        lambda *ts: popxl_addons.cross_entropy_with_grad(*ts, 4, 3)[1], arguments, normal(6, 8)
    )
    assert_all_close([fused], expected[1:])


def test_layer_norm_over_replicas():
    arguments = [normal(2, 3, 8) + np.arange(8, dtype=np.float32), normal(2, 8, seed=1), normal(2, 8, seed=2)]
    dy = normal(2, 3, 8, seed=3)
    actual = with_popxl(
        lambda *ts: layer_norm_distributed(*ts, 0.1, strided_pairs()),
        list(map(halves, arguments)),
        halves(dy),
        4,
    )
    expected = with_torch(
        lambda x, w, b: F.layer_norm(x, (8,), eps=0.1) * w[:, None] + b[:, None], arguments, dy
    )
    assert_all_close(actual, map(halves, expected))


@pytest.mark.parametrize("rotary_dim", [4, None])
def test_rotary_embedding(rotary_dim):
    turned = rotary_dim or 6
    sin, cos = trig_tables(5, turned, base=100)
    np.testing.assert_allclose(cos[3, 1] + 1j * sin[3, 1], np.exp(3j / 100 ** (2 / turned)), 1e-6)

    def as_complex_product(x, sin, cos):
        pairs = torch.complex(x[..., :turned:2], x[..., 1:turned:2]) * torch.complex(cos, sin)[:, None]
        return torch.cat([torch.view_as_real(pairs).flatten(-2), x[..., turned:]], -1)

    arguments, dy = [normal(2, 5, 3, 6), sin, cos], normal(2, 5, 3, 6, seed=1)
    actual = with_popxl(lambda *ts: rotary_pos_embed(*ts, rotary_dim), arguments, dy)
    assert_all_close(actual, with_torch(as_complex_product, arguments, dy))


def test_squares_of_a_scaled_float16_gradient_do_not_overflow():
    x, dy = (1000 * normal(40)).astype(np.float16), np.array(1, np.float32)
    expected = np.sum((x.astype(np.float64) / 512) ** 2)
    for scale in (lambda: 512, lambda: popxl.constant(512, popxl.float16)):
        total, _ = with_popxl(lambda x, scale=scale: grad_reduce_square_add(x, scale()), [x], dy)
        np.testing.assert_allclose(total, expected, 1e-6)


def test_bad_arguments():
    with popxl.Ir().main_graph:
        logits, labels = popxl.constant(normal(6, 8)), popxl.constant(LABELS)
        x, table = popxl.constant(normal(1, 5, 2, 4)), popxl.constant(normal(4, 2))
        with pytest.raises(ValueError, match="`reduction` should be one of"):
            cross_entropy_sharded_loss(logits, labels, reduction="max")
        with pytest.raises(ipusim.Error, match=r"labels \[samples\]"):
            cross_entropy_sharded_loss(logits, labels[:5])
        with pytest.raises(ValueError, match="2 IPUs"):
            cross_entropy_sharded_wr_loss([logits], [labels], [0, 1])
        with pytest.raises(ValueError, match="twice the pairs"):
            rotary_pos_embed(x, table, table, 3)
        with pytest.raises(ipusim.Error, match="do not broadcast"):
            rotary_pos_embed(x, table, table)
