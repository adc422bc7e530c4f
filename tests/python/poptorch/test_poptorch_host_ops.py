"""poptorch.CPU and poptorch.custom_op"""

import copy
import gc
import weakref

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import ipusim
import poptorch

X = torch.randn(4, 3, generator=torch.Generator().manual_seed(0))


class Model(nn.Module):
    def __init__(self, forward):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 3)
        self.compute = forward

    def forward(self, x):
        return self.compute(self, x)


def infer(forward, options=None):
    return poptorch.inferenceModel(Model(forward), options)


def test_a_cpu_op_takes_and_gives_structures_of_ordinary_tensors():
    def choose(pair, *, scale):
        x, positions = pair
        assert positions.dtype == torch.int64 and not poptorch.isRunningOnIpu()
        return {
            "picked": torch.from_numpy(x.detach().numpy()[:, positions.numpy()] * scale),
            "order": x.argsort(0),
        }

    def forward(model, x):
        found = poptorch.CPU(choose, "choose")([model.first(x).t(), x.argmax(0)], scale=2.0)
        return found["picked"].t() + 1, x.t().gather(0, found["order"])

    executor = infer(forward)
    executor.compile(X)
    gc.collect()  # the wrapper was a temporary
    for x in (X, -X):
        picked, ordered = executor(x)
        assert_close((picked, ordered), Model(forward)(x))


def test_a_cpu_op_can_use_the_models_weights_but_no_other_tensor():
    def forward(model, x):
        return model.second(poptorch.CPU(model.first, "first")(x + 1))

    assert_close(infer(forward)(X), Model(forward)(X))
    with pytest.raises(poptorch.Error, match="CPU op 'add' uses a tensor from the IPU"):
        infer(lambda model, x: poptorch.CPU(lambda y: y + x, "add")(x))(X)


def test_a_cpu_op_without_results_runs_in_order_in_a_replicated_pipeline():
    seen = []

    def forward(model, x):
        with poptorch.Block(ipu_id=0):
            x = poptorch.CPU(torch.neg, "negate")(x)
        with poptorch.Block(ipu_id=1):
            poptorch.CPU(seen.append, "log")(x)
            return x * 2

    executor = infer(forward, poptorch.Options().deviceIterations(2).replicationFactor(2))
    assert_close(executor(X), -2 * X)
    assert sorted(torch.cat(seen[1:]).tolist()) == sorted((-X).tolist())


def test_a_failing_cpu_op_names_itself_and_its_line():
    executor = infer(lambda model, x: poptorch.CPU(lambda x: x[x < 1], "small")(x))
    with pytest.raises(
        poptorch.Error, match=r"CPU op 'small' .*host_ops.py:\d+.* declared as float32 \[12\]"
    ):
        executor(X + 1)
    assert_close(executor(-X.abs()), -X.abs().flatten())
    executor = infer(lambda model, x: poptorch.CPU(lambda x: x * (1 / (1 - x.max().item())), "divide")(x))
    with pytest.raises(poptorch.Error, match="ZeroDivisionError") as caught:
        executor(torch.ones(2))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_cpu_op_goes_with_its_executor():
    layer = nn.ReLU()
    executor = infer(lambda model, x, layer=layer: poptorch.CPU(layer, "relu")(x))
    assert_close(executor(X), X.relu())
    alive = weakref.ref(layer)
    del layer, executor
    gc.collect()
    assert alive() is None


def assert_trains_alike(on_ipu, on_cpu):
    def with_loss(op):
        return Model(
            lambda model, x: poptorch.identity_loss(model.second(op(model.first(x))).square(), "mean")
        )

    model, reference = with_loss(on_ipu), with_loss(on_cpu)
    before = copy.deepcopy(model.second.weight)
    optimizer = torch.optim.SGD(reference.parameters(), 0.1)
    executor = poptorch.trainingModel(model, optimizer=torch.optim.SGD(model.parameters(), 0.1))
    for _ in range(2):
        executor(X)
        optimizer.zero_grad()
        reference(X).backward()
        optimizer.step()
    assert_close(model.state_dict(), reference.state_dict())
    assert not torch.equal(model.second.weight, before)


def test_training_passes_a_cpu_op_only_if_no_gradient_must():
    cpu = poptorch.CPU(torch.sin, "sine")
    assert_trains_alike(torch.no_grad()(cpu), lambda x: x.detach().sin())
    with pytest.raises(poptorch.Error, match=r"CPU op 'sine' gradient.*detach its inputs"):
        assert_trains_alike(cpu, torch.sin)


@ipusim.stand_in("test.torch", "Engine")
def engine(ops, x, power):
    return x**power, ops.argmax(x)


@ipusim.stand_in("test.torch", "Host")
def host(ops, x, power):
    return ops.call(
        lambda x: (x**power, np.argmax(x, -1)),
        x,
        results=[x, (x.shape[:-1], np.int64)],
        cycles=100,
        gradient=lambda x, dy, _: power * x ** (power - 1) * dy,
    )


@pytest.mark.parametrize("name", ["Engine", "Host"])
def test_a_custom_op_trains(name):
    def op(x):
        y, best = poptorch.custom_op([x], name, "test.torch", 1, [x, x[:, 0].long()], {"power": 3.0})
        assert best.dtype == torch.int64
        return y.add_(best[:, None])

    assert_trains_alike(op, lambda x: x**3 + x.argmax(-1, keepdim=True))


def custom(name, attributes=None):
    return infer(lambda model, x: poptorch.custom_op([x], name, "test.torch", 1, [x], attributes)[0])(X)


def test_attributes_reach_the_stand_in():
    seen = {}
    ipusim.stand_in("test.torch", "Spy")(lambda ops, x, **given: seen.update(given) or x)
    attributes = {
        "i": -3,
        "f": 0.5,
        "s": "a",
        "none": [],
        "ints": [1],
        "reals": [0.5, 2.0],
        "words": ["a", "b"],
    }
    assert_close(custom("Spy", attributes), X)
    assert seen == attributes


@pytest.mark.parametrize(
    ("attributes", "kind", "message"),
    [
        (None, poptorch.Error, r'(?s)host_ops.py:\d+.*@ipusim.stand_in\("test.torch", "Absent", 1\)'),
        ({"a": [1, 2.0]}, ValueError, "list of one of those"),
        ({"a": ["é"]}, ValueError, "é contains non-ASCII"),
        ({"a": -1e39}, poptorch.Error, "too low"),
    ],
)
def test_refusals(attributes, kind, message):
    with pytest.raises(kind, match=message):
        custom("Absent", attributes)


def test_poptorchs_own_custom_op():
    def forward(model, x):
        return poptorch.custom_op([x, x.argmax(1, True)], "FastGatherLastDim", "poptorch.custom_ops", 1, [x])[
            0
        ]

    assert_close(infer(forward)(X), X.amax(1, True))
