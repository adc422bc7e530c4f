"""Random ops, against the moments of their distributions."""

import math

import pytest
import torch
import torch.nn.functional as F
from poptorch_oracle import Calls, check

import poptorch

COUNT = 20_000
WEIGHTS = torch.tensor([1.0, 0, 3])
D = torch.distributions

# A sampler that is given ones, then its mean and variance.
SAMPLERS = {
    "rand": (torch.rand_like, 1 / 2, 1 / 12),
    "uniform_": (lambda x: x.uniform_(-1, 5), 2, 3),
    "randn": (lambda x: torch.randn(x.shape), 0, 1),
    "normal_": (lambda x: x.normal_(1, 2), 1, 4),
    "normal": (lambda x: torch.normal(x, 3 * x), 1, 9),
    "exponential_": (lambda x: x.exponential_(2), 1 / 2, 1 / 4),
    "geometric_": (lambda x: x.geometric_(0.5), 2, 2),
    "bernoulli": (lambda x: torch.bernoulli(x / 4), 1 / 4, 3 / 16),
    "bernoulli_": (lambda x: x.bernoulli_(0.25), 1 / 4, 3 / 16),
    "randint": (lambda x: torch.randint(-3, 2, x.shape), -1, 2),
    "randint_like": (lambda x: torch.randint_like(x, 5), 2, 2),
    "random_": (lambda x: x.bool().random_(), 1 / 2, 1 / 4),
    "multinomial": (lambda x: torch.multinomial(WEIGHTS, COUNT, replacement=True), 3 / 2, 3 / 4),
    "without replacement": (lambda x: torch.multinomial(x[:, None] * WEIGHTS, 2)[:, 1], 1 / 2, 3 / 4),
    "Categorical": (lambda x: D.Categorical(x[:, None] * WEIGHTS).sample(), 3 / 2, 3 / 4),
    "Laplace": (lambda x: D.Laplace(x, 1).rsample(), 1, 2),
    "gumbel_softmax": (
        lambda x: F.gumbel_softmax(x[:, None] * WEIGHTS.log(), hard=True)[:, 0],
        1 / 4,
        3 / 16,
    ),
    "erfinv_": (lambda x: x.uniform_(-0.999999, 0.999999).erfinv_(), 0, 1 / 2),
    "dropout": (lambda x: F.dropout(x, 0.75, inplace=True), 1, 3),
    "alpha_dropout": (lambda x: F.alpha_dropout(torch.randn_like(x), 0.2, training=True), 0, 1),
    "rrelu": (lambda x: F.rrelu(-x, 0, 1, training=True, inplace=True), -1 / 2, 1 / 12),
}


def seeded(function, seed=1):
    return poptorch.inferenceModel(Calls(function), poptorch.Options().randomSeed(seed))


def test_moments():
    model = seeded(lambda x: [sampler(x.clone()).float() for sampler, _, _ in SAMPLERS.values()])
    for (name, (_, mean, variance)), drawn in zip(SAMPLERS.items(), model(torch.ones(COUNT)), strict=True):
        assert drawn.mean() == pytest.approx(mean, abs=5 * math.sqrt(variance / COUNT)), name
        assert drawn.var() == pytest.approx(variance, rel=0.1), name


def test_numbers_differ_by_op_call_and_seed_and_by_nothing_else():
    def function():
        return torch.stack([torch.randperm(50), torch.randperm(50)])

    model = seeded(function)
    first = model()
    assert torch.equal(first.sort().values, torch.arange(50, dtype=torch.int32).expand(2, 50))
    assert not torch.equal(first[0], first[1])
    assert not torch.equal(first, model())
    assert not torch.equal(first, seeded(function, 2)())
    assert torch.equal(first, seeded(function)())


def test_half_never_rounds_up_to_the_end_of_its_range():
    assert seeded(lambda: torch.rand(COUNT, dtype=torch.half))().max() < 1


def test_dropout_drops_whole_channels_and_their_gradients():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.x = torch.nn.Parameter(torch.ones(4, 8, 2, 3))

        def forward(self):
            y = F.dropout2d(self.x)
            return y, poptorch.identity_loss(y, "sum")

    model = Model()
    y, _ = poptorch.trainingModel(model, optimizer=torch.optim.SGD(model.parameters(), lr=1))()
    assert y.unique().tolist() == [0, 2]
    assert torch.equal(y.amin((2, 3)), y.amax((2, 3)))
    assert torch.equal(model.x.detach(), 1 - y)


def test_idle_dropout_changes_nothing():
    check(lambda x: (F.dropout(x, 0.0), F.dropout(x * 2, training=False, inplace=True)), WEIGHTS)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: torch.randint(2**40, x.shape), "no range of int32"),
        (lambda x: torch.multinomial(x, 4), "without replacement"),
        (lambda x: x.bernoulli_(2), r"\[0, 1\]"),
    ],
)
def test_bad_arguments(function, message):
    with pytest.raises((poptorch.Error, RuntimeError), match=message):
        seeded(function)(WEIGHTS.clone())
