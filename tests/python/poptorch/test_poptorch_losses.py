"""Losses, against PyTorch."""

import pytest
import torch
from poptorch_oracle import check
from torch.nn import functional as F

REDUCTIONS = ("none", "mean", "sum")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_losses_of_classes():
    labels, weight = torch.randint(4, [3, 5]), torch.rand(4)
    labels[0, 0] = 1

    def losses(x, soft):
        return [
            (
                F.cross_entropy(x, labels, ignore_index=1, reduction=reduction),
                F.cross_entropy(x, labels, weight, ignore_index=1, reduction=reduction, label_smoothing=0.2),
                F.cross_entropy(x, soft, weight, reduction=reduction, label_smoothing=0.1),
                F.cross_entropy(x[0, :, 0], labels[0, 0], reduction=reduction),
                F.nll_loss(x[..., 0], labels[:, 0], weight, reduction=reduction),
            )
            for reduction in REDUCTIONS
        ]

    check(losses, torch.randn(3, 4, 5), torch.rand(3, 4, 5))


def test_losses_of_pairs():
    weight = torch.rand(4)

    def losses(x, target):
        return [
            (
                F.mse_loss(x, target, reduction=reduction),
                F.binary_cross_entropy(x.sigmoid(), target, weight, reduction=reduction),
                F.binary_cross_entropy_with_logits(x, target, weight, pos_weight=weight, reduction=reduction),
                F.soft_margin_loss(x, target.detach(), reduction=reduction),
            )
            for reduction in REDUCTIONS
        ]

    check(losses, torch.randn(3, 4), torch.rand(3, 4))


def test_a_saturated_probability_has_a_finite_loss_and_gradient():
    target = torch.tensor([0.0, 1, 0, 1])
    check(lambda p: F.binary_cross_entropy(p, target, reduction="none"), torch.tensor([0.0, 0, 1, 1]))
