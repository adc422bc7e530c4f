"""Several steps of training with models whose forward touches state or autograd, against PyTorch's."""

import collections
import copy
import dataclasses
import functools
import types

import numpy as np
import pytest
import torch
from poptorch_oracle import Calls, check_values
from torch import nn
from torch.utils.checkpoint import checkpoint

import poptorch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Model(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.table = nn.Embedding(5, 4, max_norm=1.0)

    def forward(self, x):
        return poptorch.identity_loss(self.function(self, x).sin(), "mean")


def plain(model, x):
    return model.second(model.first(x))


def check_training(model, accumulation=1):
    x, twin = torch.randn(6, 4), copy.deepcopy(model)
    options = poptorch.Options()
    options.Training.gradientAccumulation(accumulation)
    own, twins = (
        torch.optim.SGD(m.parameters(), lr=0.1, momentum=0.9, weight_decay=0.1) for m in (model, twin)
    )
    trainer = poptorch.trainingModel(model, options, own)
    for _ in range(3):
        trainer(x)
        twins.zero_grad()
        for part in x.chunk(accumulation):
            (twin(part) / accumulation).backward()
        twins.step()
    trainer.destroy()
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def clips_a_weight(model, x):
    model.first.weight.data.clamp_(-0.2, 0.2)
    return plain(model, x)


def limits_an_embedding(model, x):
    return plain(model, model.table((x > 0).sum(1)))


def shrinks_a_bias_after_using_it(model, x):
    y = plain(model, x)
    with torch.no_grad():
        model.second.bias.mul_(0.5)
    return y


@pytest.mark.parametrize("function", [clips_a_weight, limits_an_embedding, shrinks_a_bias_after_using_it])
@pytest.mark.parametrize(("accumulation", "ipu"), [(1, 0), (3, 0), (3, 1)])
def test_a_parameter_that_forward_writes_is_still_trained(function, accumulation, ipu):
    model = Model(function)
    poptorch.BeginBlock(model.second, ipu_id=ipu)
    check_training(model, accumulation)


def freezes_a_layer_for_a_while(model, x):
    model.second.requires_grad_(False)
    y = plain(model, x)
    model.second.requires_grad_(True)
    return model.second(y)


def sets_the_data_of_a_result(model, x):
    y = model.first(x)
    y.retain_grad()
    y.data = y.data.sign()
    return model.second(y)


class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(context, gradient):
        return 2 * gradient * context.saved_tensors[0]


def calls_functions_without_gradients(model, x):
    y = model.first(x)
    with torch.no_grad():
        z = Square.apply(y) + checkpoint(model.second, y, use_reentrant=True)
    return Square.apply(y) * z


def stops_gradients_in_a_checkpoint(model, x):
    return checkpoint(lambda y: y * torch.no_grad()(model.second)(y), model.first(x), use_reentrant=True)


@pytest.mark.parametrize(
    "function",
    [
        freezes_a_layer_for_a_while,
        sets_the_data_of_a_result,
        calls_functions_without_gradients,
        stops_gradients_in_a_checkpoint,
    ],
)
def test_gradients_flow_as_in_pytorch(function):
    check_training(Model(function))


def test_buffers_that_are_expanded_or_wide_come_back_whole():
    model = Model(lambda model, x: plain(model, x) * model.rows * model.third.float())
    model.register_buffer("rows", torch.arange(4.0).expand(6, 4))
    model.register_buffer("third", torch.tensor(1 / 3, dtype=torch.float64))
    check_training(model)
    assert model.third.item() == 1 / 3


def test_forward_cannot_run_a_backward_pass():
    model = Model(lambda model, x: torch.autograd.grad(plain(model, x).sum(), model.first.weight)[0])
    with pytest.raises(poptorch.Error, match=r"test_poptorch_state.py:\d+: forward cannot call backward"):
        poptorch.trainingModel(model)(torch.ones(4))


def hooks_a_result(model, x):
    y = model.first(x)
    y.register_hook(torch.neg)
    return y


def keeps_a_total(model, x):
    model.first.total = model.first.total + x
    return model.first(model.first.total)


def with_wide_buffer(model):
    model.register_buffer("wide", torch.tensor(2**40))


@pytest.mark.parametrize(
    ("function", "prepare", "warning"),
    [
        (lambda m, x: Square.apply(m.first(x)), id, "Square.backward is never called"),
        (hooks_a_result, id, "gradient hook at"),
        (plain, lambda m: m.second.register_full_backward_hook(print), "gradient hook of second "),
        (plain, lambda m: m.first.bias.register_hook(print), "gradient hook of first.bias "),
        (keeps_a_total, lambda m: setattr(m.first, "total", torch.ones(4)), "then replaces first.total"),
        (lambda m, x: m.first(x * m.wide), with_wide_buffer, f"wide holds {2**40}"),
        (lambda m, x: m.first(x * torch.tensor([2**40])), id, f"constant {2**40} does not fit"),
        (lambda m, x: m.first(x + x.long() * 2**40), id, f"constant {2**40} does not fit"),
    ],
)
def test_what_an_ipu_does_otherwise_is_said_once(function, prepare, warning, capfd):
    model = Model(function)
    prepare(model)
    trainer = poptorch.trainingModel(model)
    trainer(torch.ones(4))
    trainer(torch.ones(4))
    assert capfd.readouterr().err.count(warning) == 1


@pytest.mark.parametrize(
    ("ending", "warns"),
    [
        (lambda loss, penalty: loss + penalty, True),
        (lambda loss, penalty: loss.add_(penalty), True),
        (lambda loss, _: (loss, loss * 100), False),
        (lambda loss, penalty: poptorch.identity_loss(loss + penalty, "none"), False),
    ],
)
def test_arithmetic_after_the_loss_warns(ending, warns, capfd):
    class Penalised(nn.Linear):
        def forward(self, x):
            return ending(nn.functional.mse_loss(super().forward(x), x), self.weight.square().sum())

    poptorch.trainingModel(Penalised(4, 4))(torch.ones(4))
    assert ("arithmetic after the loss" in capfd.readouterr().err) == warns


def test_eval_after_compiling_warns(capfd):
    trainer = poptorch.trainingModel(Model(plain))
    trainer(torch.ones(4))
    assert not capfd.readouterr().err
    trainer.eval()
    trainer(torch.ones(4))
    assert "eval() has no effect" in capfd.readouterr().err


def test_trainers_that_share_a_layer_warn_unless_it_is_copied(capfd):
    x, one, other = torch.ones(4), Model(plain), Model(plain)
    other.first = one.first
    one, other = poptorch.trainingModel(one), poptorch.trainingModel(other)
    other.compile(x)
    one(x)
    one.copyWeightsToHost()
    other.copyWeightsToDevice()
    other(x)
    assert not capfd.readouterr().err
    one(x)
    assert "its own copy of first.weight" in capfd.readouterr().err


class Caches(nn.Module):
    def __init__(self, place):
        super().__init__()
        self.place, self.size, self.ramp, self.ramps = place, 0, None, {}

    def forward(self, x):
        if self.size != len(x):
            self.size, ramp = len(x), torch.arange(len(x))
            if self.place == "dictionary":
                self.ramps["ramp"] = ramp
            elif self.place == "buffer":
                self.register_buffer("kept", ramp, persistent=False)
            else:
                self.ramp = ramp
        return x * self.ramps.get("ramp", getattr(self, "kept", self.ramp))


@pytest.mark.parametrize("place", ["attribute", "buffer", "dictionary"])
def test_a_cache_that_forward_fills_is_emptied_again(place):
    model, x = nn.Sequential(Caches(place)), torch.ones(3)
    for run in (poptorch.inferenceModel(model), poptorch.inferenceModel(model), model):
        assert run(x).tolist() == [0, 1, 2]


def test_a_tensor_cached_outside_the_model_is_named_as_left_over():
    ramp = functools.cache(torch.arange)
    model = Calls(lambda x: x * ramp(3))
    poptorch.inferenceModel(model)(torch.ones(3))
    with pytest.raises(poptorch.Error, match="left over from an earlier compilation"):
        poptorch.inferenceModel(model)(torch.ones(3))


def test_forward_copies_tensors_and_lists_constant_ones():
    check_values(lambda x: copy.deepcopy(x) * torch.tensor([torch.ones(2).sum(), 3]), torch.randn(2))
    with pytest.raises(poptorch.Error, match="stack joins tensors"):
        poptorch.inferenceModel(Calls(lambda x: torch.tensor([x.sum()])))(torch.ones(2))


@dataclasses.dataclass(slots=True, frozen=True)
class Slotted:
    x: torch.Tensor


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (Slotted, lambda item: item.x),
        (lambda x: collections.deque([x]), lambda item: item[0]),
        (lambda x: types.MappingProxyType({"x": x}), lambda item: item["x"]),
    ],
)
def test_rarer_containers_go_in_and_out(pack, unpack):
    model = poptorch.inferenceModel(Calls(lambda item: pack(unpack(item) * 2)))
    assert [unpack(model(pack(torch.tensor(n)))).item() for n in (1, 2)] == [2, 4]


@pytest.mark.parametrize("make", [lambda: [1.0], lambda: {0: float("nan")}, lambda: np.ones(2)])
def test_an_argument_that_was_compiled_in_is_compared_by_value(make):
    def scale(x, factors):
        factor, factors[0] = factors[0], 5.0
        return x * factor

    model, x, factors = poptorch.inferenceModel(Calls(scale)), torch.ones(1), make()
    model(x, factors)
    model(x, make())
    factors[0] = 2.0
    with pytest.raises(poptorch.Error, match="Value mismatch"):
        model(x, factors)


@pytest.mark.parametrize("wrap", [poptorch.inferenceModel, poptorch.trainingModel])
def test_weights_that_change_only_on_the_host_warn(wrap, capfd):
    model, x = Model(plain), torch.ones(4)
    executor = wrap(model)
    executor(x)
    executor.load_state_dict(Model(plain).state_dict())
    executor(x)
    assert not capfd.readouterr().err
    model.load_state_dict(Model(plain).state_dict())
    executor(x)
    assert "first.weight has changed on the host" in capfd.readouterr().err


def test_a_float64_copy_has_storage_of_its_own():
    check_values(lambda x: x.double().mul_(2) + x.to("cpu", torch.float64).add_(1) + x, torch.randn(3))


def test_writing_to_the_contiguous_copy_of_an_expanded_input():
    class Raise(torch.nn.Module):
        def forward(self, x):
            return x.contiguous().add_(1)

    x = torch.arange(3.0).expand(2, 3)
    torch.testing.assert_close(poptorch.inferenceModel(Raise())(x), Raise()(x))
    assert x[0].tolist() == [0, 1, 2]
