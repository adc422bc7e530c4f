"""The executor: its arguments, batches, weights, devices and timing."""

import copy
import pickle
import runpy
from pathlib import Path

import pytest
import torch
from poptorch_oracle import Calls

import ipusim
import poptorch
from ipusim._schedule import Role
from ipusim._session import Session
from poptorch import _torch_version


class Regression(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 2)

    def forward(self, x, target=None):
        y = self.layer(x)
        return y if target is None else torch.nn.functional.mse_loss(y, target)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def trained_on_cpu(model, batches):
    model = copy.deepcopy(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for batch in batches:
        optimizer.zero_grad()
        model(*batch).backward()
        optimizer.step()
    return model


def test_nested_and_named_arguments_keep_their_structure():
    def program(pair, table, *, scale, offset=torch.ones(2)):  # noqa: B008
        return {"sum": pair[0] + pair[1][0], "rest": (None, [table["x"] * scale + offset])}

    executor = poptorch.inferenceModel(Calls(program))
    for _ in range(2):
        args = (torch.randn(2), [torch.randn(2)]), {"x": torch.randn(2)}
        torch.testing.assert_close(executor(*args, scale=3), program(*args, scale=3))


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"x": torch.ones(3)}, r"Shape mismatch for x: expected torch.Size\(\[2\]\) but got torch.Size\(\[3"),
        ({"x": torch.ones(2).long()}, "expected torch.float32 but got torch.int64"),
        ({"x": [torch.ones(2)]}, "Type mismatch for x"),
        ({"scale": 3}, "Value mismatch for scale: expected 2 but got 3"),
        ({"other": 1}, "Unexpected arguments: other"),
    ],
)
def test_a_changed_input_is_refused_and_the_model_still_runs(changed, message):
    executor = poptorch.inferenceModel(Calls(lambda x, scale: x * scale))
    first = {"x": torch.ones(2), "scale": 2}
    executor(**first)
    with pytest.raises(poptorch.Error, match=message):
        executor(**first | changed)
    assert executor(**first).tolist() == [2, 2]


def test_destroying_allows_another_shape():
    executor = poptorch.inferenceModel(Calls(torch.neg))
    executor(torch.ones(2))
    executor.destroy()
    assert executor(torch.ones(3)).tolist() == [-1] * 3


def test_a_batch_that_does_not_divide_shows_the_arithmetic():
    options = poptorch.Options().deviceIterations(3).replicationFactor(2)
    with pytest.raises(
        AssertionError, match=r"\(8\).*deviceIterations\(3\).* = 6 .*6 or 12 samples would do"
    ):
        poptorch.inferenceModel(Calls(torch.neg), options)(torch.ones(8))


@pytest.mark.parametrize(
    ("mode", "expected"),
    [(("All",), [0, 1, 2, 3]), (("Final",), [3]), (("Sum",), [6]), (("EveryN", 2), [1, 3])],
)
def test_output_modes(mode, expected):
    options = poptorch.Options().deviceIterations(4).outputMode(poptorch.OutputMode[mode[0]], *mode[1:])
    assert poptorch.inferenceModel(Calls(torch.abs), options)(torch.arange(4.0)).tolist() == expected


def test_a_write_to_an_input_reaches_the_caller():
    x = torch.arange(8.0)
    options = poptorch.Options().deviceIterations(2).replicationFactor(2)
    poptorch.inferenceModel(Calls(lambda x: x.mul_(2).sum()), options)(x)
    torch.testing.assert_close(x, 2 * torch.arange(8.0))


@pytest.mark.parametrize(
    "read",
    [
        lambda model: model.layer.weight.detach(),
        lambda model: model.state_dict()["layer.weight"],
        lambda model: copy.deepcopy(model).layer.weight.detach(),
        lambda model: pickle.loads(pickle.dumps(model)).layer.weight.detach(),
    ],
)
def test_trained_weights_come_back_when_they_are_used(read):
    model, batches = Regression(), [(torch.randn(4, 3), torch.randn(4, 2)) for _ in range(2)]
    expected = trained_on_cpu(model, batches)
    trainer = poptorch.trainingModel(model)
    for batch in batches:
        trainer(*batch)
    torch.testing.assert_close(read(model), expected.layer.weight.detach())


def test_trained_weights_outlive_their_executor():
    model, batch = Regression(), (torch.randn(4, 3), torch.randn(4, 2))
    expected = trained_on_cpu(model, [batch])
    poptorch.trainingModel(model)(*batch)
    torch.testing.assert_close(model.state_dict(), expected.state_dict())
    assert type(model) is Regression


def test_inference_follows_training_but_not_edits_on_the_host():
    model, x = Regression(), torch.randn(4, 3)
    trainer, inference = poptorch.trainingModel(model), poptorch.inferenceModel(model)
    inference(x)
    trainer(x, torch.randn(4, 2))
    trained = inference(x)
    torch.testing.assert_close(trained, model(x).detach())
    model.layer.bias.data += 1
    torch.testing.assert_close(inference(x), trained)
    inference.copyWeightsToDevice()
    torch.testing.assert_close(inference(x), trained + 1)


def test_compiling_can_be_tried_again_once_the_ipu_is_free():
    first, second = (poptorch.inferenceModel(Calls(torch.neg), poptorch.Options().useIpuId(1)) for _ in "ab")
    first.compile(torch.ones(1))
    with pytest.raises(poptorch.Error, match="Failed to acquire"):
        second.compile(torch.ones(1))
    first.detachFromDevice()
    second.compile(torch.ones(1))
    assert second.isAttachedToDevice()
    second.destroy()


def test_latencies_are_ordered_and_grow_with_the_work():
    def latencies(size):
        executor = poptorch.inferenceModel(Calls(lambda x: x @ x.T), poptorch.Options().deviceIterations(2))
        executor(torch.ones(2 * size, size))
        assert len(executor.getPerfCounters()["input"][0]) == 2
        return executor.getComputeLatency()[2], executor.getLatency()[2]

    small, large = latencies(4), latencies(256)
    assert 0 < small[0] < small[1]
    assert small[0] < large[0] < large[1]


def test_overlap_has_hardwares_rules_and_warns():
    def program(x):
        return poptorch.set_overlap_for_input(x, poptorch.OverlapMode.OverlapAccumulationLoop) + 1

    options = poptorch.Options().setExecutionStrategy(poptorch.ShardedExecution())
    with pytest.raises(poptorch.Error, match="No IO tiles allocated"):
        poptorch.inferenceModel(Calls(program), options.clone())(torch.ones(2))
    options.TensorLocations.numIOTiles(32)
    with pytest.warns(ipusim.NotModelledWarning):
        assert poptorch.inferenceModel(Calls(program), options)(torch.ones(2)).tolist() == [2, 2]


def test_other_versions_of_pytorch_are_named():
    with pytest.raises(ImportError, match=r"PyTorch 2\.0\.1, which is too old"):
        _torch_version.check("2.0.1")
    with pytest.warns(UserWarning, match=r"not been tested on PyTorch 3\.0"):
        _torch_version.check("3.0.0+cpu")


def test_the_cnn_example_learns():
    assert runpy.run_path(str(Path(__file__).parents[3] / "examples/poptorch/cnn.py"))["main"]() > 0.9


class WithBuffers(Regression):
    def __init__(self):
        super().__init__()
        self.register_buffer("positions", torch.randn(3))
        self.register_buffer("mask", torch.tensor([1.0, 0.0, 1.0]), persistent=False)
        self.norm = torch.nn.BatchNorm1d(3).eval()

    def forward(self, x, target):
        return super().forward(self.norm(x + self.positions) * self.mask, target)


@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.AdamW])
def test_buffers_that_forward_only_reads_are_not_trained(kind):
    model, batch = WithBuffers(), (torch.randn(4, 3), torch.randn(4, 2))
    reference = copy.deepcopy(model)
    optimizer = kind(reference.parameters(), lr=0.1)
    trainer = poptorch.trainingModel(model, optimizer=kind(model.parameters(), lr=0.1))
    for _ in range(3):
        optimizer.zero_grad()
        reference(*batch).backward()
        optimizer.step()
        trainer(*batch)
    torch.testing.assert_close(dict(model.named_buffers()), dict(reference.named_buffers()), rtol=0, atol=0)
    torch.testing.assert_close(model.state_dict(), reference.state_dict())


@pytest.mark.parametrize("is_on_chip", [True, False])
def test_attaching_uploads_each_weight_once(monkeypatch, is_on_chip):
    model, batches = Regression(), [(torch.randn(4, 3), torch.randn(4, 2)) for _ in range(2)]
    expected = trained_on_cpu(model, batches)
    options = poptorch.Options()
    location = poptorch.TensorLocationSettings().useOnChipStorage(is_on_chip).minElementsForOffChip(0)
    options.TensorLocations.setWeightLocation(location)
    executor = poptorch.trainingModel(model, options, torch.optim.SGD(model.parameters(), lr=0.01))
    uploads, upload = [], Session.upload
    monkeypatch.setattr(Session, "upload", lambda *given: (uploads.append(given[1:]), upload(*given)))
    for batch in batches:
        uploads.clear()
        executor(*batch)
        executor.detachFromDevice()
        for kept in executor._program.schedule.with_roles(Role.WEIGHT):
            assert uploads.count((kept.name, kept._entry)) == 1
    torch.testing.assert_close(model.state_dict(), expected.state_dict())


def test_a_parametrized_module_can_be_the_model():
    model, batch = Regression(), (torch.randn(4, 3), torch.randn(4, 2))
    torch.nn.utils.parametrizations.weight_norm(model.layer)
    torch.testing.assert_close(poptorch.inferenceModel(model.layer)(batch[0]), model.layer(batch[0]))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_is_refused_by_name():
    with pytest.raises(poptorch.Error, match="function is a TorchScript module"):
        poptorch.inferenceModel(Calls(torch.jit.trace(torch.nn.ReLU(), torch.ones(1))))


def test_an_executor_is_copied_only_while_it_is_not_compiled():
    executor, x = poptorch.inferenceModel(Regression()), torch.ones(1, 3)
    y = executor(x)
    with pytest.raises(poptorch.Error, match=r"cannot be pickled.*state_dict"):
        pickle.dumps(executor)
    executor.destroy()
    torch.testing.assert_close(copy.deepcopy(executor)(x), y)


def test_an_integer_input_must_fit_32_bits():
    executor = poptorch.inferenceModel(Calls(lambda ids: ids + 0))
    assert executor(torch.tensor([-(2**31), 2**31 - 1])).tolist() == [-(2**31), 2**31 - 1]
    for value in (2**31, -(2**31) - 1):
        with pytest.raises(poptorch.Error, match=f"holds {value}, which does not fit"):
            executor(torch.tensor([0, value]))
