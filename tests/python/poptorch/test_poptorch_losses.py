"""Losses, against PyTorch."""

import copy
import functools

import pytest
import torch
from poptorch_oracle import Calls, check
from torch.nn import functional as F

import poptorch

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


def test_ctc():
    def losses(x, labels, steps, counts):
        logs = x.log_softmax(-1)
        return (
            F.ctc_loss(logs, labels, steps, counts),
            F.ctc_loss(logs, labels.flatten()[:4], steps, counts, reduction="none"),
            F.ctc_loss(logs, labels, [6, 2], [2, 3], reduction="sum", zero_infinity=True),
        )

    check(losses, torch.randn(6, 2, 4), *map(torch.tensor, ([[1, 1, 3], [2, 3, 1]], [6, 4], [3, 1])))


@pytest.mark.parametrize(
    "loss",
    [
        functools.partial(F.kl_div, reduction="batchmean"),
        functools.partial(F.gaussian_nll_loss, var=torch.full([3], 0.1), eps=0.5, full=True),
        F.multilabel_soft_margin_loss,
    ],
)
def test_a_loss_that_pytorch_writes_in_python_is_trained_on(loss):
    class Model(Calls):
        def forward(self, x, target):
            return loss(self.function(x), target)

    model, inputs = Model(torch.nn.Linear(2, 4)), (torch.randn(3, 2), torch.rand(3, 4))
    reference = copy.deepcopy(model)
    expected = reference(*inputs)
    expected.backward()
    torch.optim.SGD(reference.parameters(), lr=0.01).step()
    torch.testing.assert_close(poptorch.trainingModel(model)(*inputs), expected)
    torch.testing.assert_close(model.state_dict(), reference.state_dict())


@pytest.mark.parametrize(
    "function",
    [F.cross_entropy, F.nll_loss, lambda x, i: F.embedding(i, x), lambda x, i: x.gather(1, i[:, None])],
)
def test_a_negative_label_is_not_the_last_class(function):
    with pytest.raises(poptorch.Error, match="index -1 is out of range: it must be from 0 to 1"):
        poptorch.inferenceModel(Calls(function))(torch.randn(2, 2), torch.tensor([1, -1]))
