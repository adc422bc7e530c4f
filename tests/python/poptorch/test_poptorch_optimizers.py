"""Training follows PyTorch's optimizers, step by step."""

import copy
import io
import pickle
from functools import partial

import pytest
import torch

import poptorch
from poptorch import optim


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first = torch.nn.Linear(3, 4)
        self.last = torch.nn.Linear(4, 2)

    def forward(self, x):
        y = self.last(torch.tanh(self.first(x)))
        return poptorch.identity_loss(y * y, "mean")


def batch(step):
    return torch.randn(4, 3, generator=torch.Generator().manual_seed(step))


def options(accumulation=1, replicas=1):
    result = poptorch.Options().replicationFactor(replicas)
    result.Training.gradientAccumulation(accumulation)
    return result


def in_groups(model):
    return [{"params": model.first.parameters(), "lr": 0.02}, {"params": model.last.parameters()}]


class Twins:
    """One model on the IPU and one on the CPU."""

    def __init__(self, make, make_reference=None, given=None, parameters=in_groups, max_norm=None):
        self.model, self.expected = Model(), Model()
        self.optimizer = make(parameters(self.model))
        self.reference = (make_reference or make)(parameters(self.expected))
        self.training = poptorch.trainingModel(self.model, given, self.optimizer)
        self.max_norm = max_norm
        self.steps = 0

    def train(self, steps=3, tolerance=1e-5):
        for _ in range(steps):
            x = batch(self.steps)
            self.steps += 1
            self.training(x)
            self.expected.zero_grad()
            self.expected(x).backward()
            if self.max_norm:
                torch.nn.utils.clip_grad_norm_(self.expected.parameters(), self.max_norm)
            self.reference.step()
            for actual, expected in zip(self.model.parameters(), self.expected.parameters(), strict=True):
                torch.testing.assert_close(actual.detach(), expected.detach(), rtol=0, atol=tolerance)


CASES = [
    ("SGD", {"weight_decay": 0.1}),
    ("SGD", {"dampening": 0.5}),
    ("SGD", {"momentum": 0.0, "dampening": 0.5}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9, "dampening": 1.0}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1, "maximize": True}),
    ("Adam", {"weight_decay": 0.1, "betas": (0.8, 0.9), "eps": 1e-3}),
    ("Adam", {"weight_decay": 0.1, "maximize": True}),
    ("AdamW", {}),
    ("AdamW", {"weight_decay": 0.3, "maximize": True}),
    ("RMSprop", {"weight_decay": 0.1, "maximize": True}),
    ("RMSprop", {"centered": True, "momentum": 0.5, "alpha": 0.9, "eps": 1e-3}),
]


@pytest.mark.parametrize(("name", "values"), CASES)
def test_torch_classes(name, values):
    Twins(partial(getattr(torch.optim, name), lr=0.05, **values)).train()


@pytest.mark.parametrize(("name", "values"), CASES)
def test_own_classes_with_scaling_accumulation_and_replicas(name, values):
    own = partial(getattr(optim, name), lr=0.05, loss_scaling=64.0, **values)
    Twins(own, partial(getattr(torch.optim, name), lr=0.05, **values), options(2, 2)).train()


@pytest.mark.parametrize("layout", [(1, 1), (2, 2)])
@pytest.mark.parametrize("extra", [{}, {"dampening": 0.3}, {"nesterov": True}])
def test_combined_accumulator(layout, extra):
    values = {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.1, **extra}
    own = partial(optim.SGD, use_combined_accum=True, velocity_scaling=8.0, loss_scaling=4.0, **values)
    Twins(own, partial(torch.optim.SGD, **values), options(*layout)).train()


def test_adam_with_decoupled_decay_and_a_tensor_rate():
    Twins(
        partial(torch.optim.Adam, lr=torch.tensor(0.05), weight_decay=0.3, decoupled_weight_decay=True)
    ).train()


@pytest.mark.parametrize(
    "make",
    [
        optim.LAMB,
        partial(optim.LAMB, bias_correction=False, max_weight_norm=0.5),
        optim.AdamW,
        partial(optim.AdamW, bias_correction=False),
    ],
)
def test_cpu_steps_agree_with_the_ipu(make):
    Twins(partial(make, lr=0.05)).train()


@pytest.mark.parametrize("name", ["SGD", "AdamW"])
def test_clipping(name):
    own = partial(getattr(optim, name), lr=0.05, max_grad_norm=0.01, loss_scaling=8.0)
    Twins(own, partial(getattr(torch.optim, name), lr=0.05), options(2), max_norm=0.01).train()


def test_half_state():
    types = {"accum_type": torch.half, "velocity_accum_type": torch.half}
    own = partial(optim.SGD, lr=0.05, momentum=0.9, loss_scaling=16.0, **types)
    twins = Twins(own, partial(torch.optim.SGD, lr=0.05, momentum=0.9), options(2))
    twins.train(tolerance=2e-4)
    assert twins.optimizer.state_dict()["ipu_state"]["Accl1___last.bias"].dtype is torch.half


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "values"), [("SGD", {"momentum": 0.9}), ("Adam", {"betas": (0.9, 0.99)})])
def test_scheduler_of_rate_and_momentum(name, values):
    own = partial(getattr(optim, name), lr=0.05, loss_scaling=2.0, **values)
    twins = Twins(own, partial(getattr(torch.optim, name), lr=0.05, **values))
    schedulers = [torch.optim.lr_scheduler.OneCycleLR(x, 0.1, 8) for x in (twins.optimizer, twins.reference)]
    twins.training.setOptimizer(twins.optimizer)
    for _ in range(5):
        twins.train(1)
        for scheduler in schedulers:
            scheduler.step()
        twins.optimizer.loss_scaling *= 2
        twins.training.setOptimizer(twins.optimizer)


def test_only_the_optimizers_unfrozen_parameters_are_trained():
    def some(model):
        model.last.bias.requires_grad_(False)
        return [model.first.weight, *model.last.parameters()]

    Twins(partial(torch.optim.AdamW, lr=0.05), parameters=some).train()


def test_a_new_optimizer_goes_on_from_the_state_and_the_old_one_keeps_its_own():
    twins = Twins(partial(optim.Adam, lr=0.05))
    twins.train(2)
    new = optim.Adam(in_groups(twins.model), lr=0.01)
    twins.training.setOptimizer(new)
    twins.reference.param_groups[1]["lr"] = 0.01
    twins.train(2)
    assert [x.state_dict()["ipu_state"]["Step___last.bias"] for x in (twins.optimizer, new)] == [2, 4]


@pytest.mark.parametrize("module", [optim, torch.optim])
def test_state_outlasts_detaching(module):
    twins = Twins(partial(module.Adam, lr=0.05))
    twins.train(2)
    twins.training.detachFromDevice()
    for optimizer in twins.optimizer, twins.reference:
        optimizer.param_groups[0]["lr"] = 0.1
    twins.training.setOptimizer(twins.optimizer)
    twins.training.attachToDevice()
    twins.train(2)


def test_constants_change_only_after_destroy():
    twins = Twins(partial(optim.Adam, lr=0.05))
    twins.train(1)
    twins.optimizer.param_groups[0]["eps"] = 0.1
    with pytest.raises(poptorch.Error, match=r"'epsilon' is the constant 1e-08.*markAsVariable"):
        twins.training.setOptimizer(twins.optimizer)
    with pytest.raises(poptorch.Error, match=r"differs in first\.bias"):
        twins.training.setOptimizer(optim.Adam(twins.model.last.parameters(), lr=0.05))
    twins.train(1)
    twins.training.destroy()
    twins.training.setOptimizer(twins.optimizer)
    twins.reference.param_groups[0]["eps"] = 0.1
    twins.train(1)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_checkpoint_resumes_with_other_scaling_and_accumulation(is_compiled):
    twins = Twins(partial(optim.SGD, lr=0.05, momentum=0.9, dampening=0.2))
    twins.train(2)
    file = io.BytesIO()
    torch.save([twins.model.state_dict(), twins.optimizer.state_dict()], file)
    weights, state = torch.load(io.BytesIO(file.getvalue()))
    twins.model = Model()
    twins.model.load_state_dict(weights)
    optimizer = optim.SGD(in_groups(twins.model), lr=1.0, momentum=0.1, dampening=0.0, loss_scaling=32.0)
    twins.training = poptorch.trainingModel(twins.model, options(2), optimizer)
    if is_compiled:
        twins.training.compile(batch(0))
    optimizer.load_state_dict(state)
    twins.train(2)


def test_state_dict_has_pytorchs_moments_and_can_be_edited():
    twins = Twins(partial(optim.Adam, lr=0.05), partial(torch.optim.Adam, lr=0.05))
    assert twins.optimizer.state_dict()["ipu_state"] is None
    twins.train(2)
    state = twins.optimizer.state_dict()
    moments = twins.reference.state[twins.expected.last.weight]
    torch.testing.assert_close(state["ipu_state"]["Accl1___last.weight"], moments["exp_avg"])
    state["ipu_state"]["Accl1___last.weight"] = moments["exp_avg"].zero_()
    for name in "weight", "bias":
        state["ipu_param"][f"learningRate___specific___last.{name}"] = torch.tensor(0.25)
    twins.reference.param_groups[1]["lr"] = 0.25
    twins.optimizer.load_state_dict(state)
    twins.train(1)
    state["ipu_state"]["Accl1___last.weight"] = torch.zeros(3)
    twins.optimizer.load_state_dict(state)
    with pytest.raises(poptorch.Error, match=r"Accl1___last.weight has shape \[3\].*\[2, 4\]"):
        twins.train(1)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_have_the_state_and_the_attributes(duplicate):
    twins = Twins(partial(optim.LAMB, lr=0.05, loss_scaling=4.0))
    torch.optim.lr_scheduler.StepLR(twins.optimizer, 1)
    twins.train(2)
    other = duplicate(twins.optimizer)
    assert other.state_dict()["ipu_state"]["Step___last.bias"] == 2
    assert other.loss_scaling == 4
    assert [other.variable_attrs.isConstant(name) for name in ("lr", "eps")] == [False, True]
    twins.training.setOptimizer(other)
    twins.train(1)


@pytest.mark.parametrize(
    ("make", "kind", "words"),
    [
        (partial(torch.optim.Adam, amsgrad=True), ValueError, "non-amsgrad"),
        (partial(torch.optim.SGD, differentiable=True), ValueError, "differentiable"),
        (torch.optim.Adagrad, AssertionError, "Unsupported optimizer type Adagrad"),
        (partial(optim.Adam, accum_type=torch.int32), AssertionError, "accum_type is torch.int32"),
        (partial(optim.SGD, lr=0.1, max_grad_norm=-1.0), poptorch.Error, "clipped to a norm of -1"),
        (lambda _: optim.Adam(Model().parameters()), poptorch.Error, "are not the model's"),
    ],
)
def test_refusals(make, kind, words):
    model = Model()
    with pytest.raises(kind, match=words):
        poptorch.trainingModel(model, optimizer=make(model.parameters()))(batch(0))


def test_a_cpu_state_is_refused_before_anything_changes():
    optimizer = optim.Adam(Model().parameters(), lr=0.5)
    with pytest.raises(RuntimeError, match="Only IPU optimizer states"):
        optimizer.load_state_dict(torch.optim.Adam(Model().parameters()).state_dict())
    assert optimizer.param_groups[0]["lr"] == 0.5


def test_warnings_come_once(capfd):
    class Custom(torch.optim.SGD):
        pass

    twins = Twins(Custom)
    twins.optimizer.lr = 0.5
    for _ in range(2):
        twins.training.setOptimizer(twins.optimizer)
    log = capfd.readouterr().err
    assert log.count("does not run Python optimizer code") == 1
    assert log.count("unexpected optimizer attribute in Custom optimizer: ['lr']") == 1


def test_state_off_the_chip_and_sharded_is_saved_whole_and_loaded():
    given = options(2, 2)
    location = poptorch.TensorLocationSettings().useOnChipStorage(False).useReplicatedTensorSharding(True)
    given.TensorLocations.setOptimizerLocation(location.minElementsForReplicatedTensorSharding(2))
    twins = Twins(partial(optim.Adam, lr=0.05), given=given)
    twins.train(2)
    state, reference = twins.optimizer.state_dict(), copy.deepcopy(twins.reference.state_dict())
    moments = twins.reference.state[twins.expected.first.weight]
    torch.testing.assert_close(state["ipu_state"]["Accl1___first.weight"], moments["exp_avg"])
    twins.train(1)
    twins.optimizer.load_state_dict(state)
    twins.reference.load_state_dict(reference)
    twins.train(2)


def test_state_outlasts_the_model_that_trained_it():
    model = Model()
    optimizer = optim.Adam(model.parameters())
    for count in 1, 2:
        training = poptorch.trainingModel(model, options(count), optimizer)
        training(batch(0))
        training.destroy()
    assert optimizer.state_dict()["ipu_state"]["Step___last.bias"] == 2


def test_another_kind_before_compiling_is_no_cause_for_warning(capfd):
    twins = Twins(torch.optim.SGD, partial(optim.LAMB, lr=0.05))
    twins.training.setOptimizer(optim.LAMB(in_groups(twins.model), lr=0.05))
    assert not capfd.readouterr().err
    twins.train()
