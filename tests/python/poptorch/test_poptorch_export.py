"""Exported executables."""

import pytest
import torch

import poptorch


class Classifier(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(), torch.nn.Linear(8, 3))

    def forward(self, x, labels=None):
        return torch.nn.functional.cross_entropy(self.layers(x), labels) if self.training else self.layers(x)


@pytest.fixture
def path(tmp_path):
    torch.manual_seed(0)
    return tmp_path / "model.poptorch"


def test_training_goes_on_with_its_optimizer_state_and_random_numbers(path):
    model, batch = Classifier(), (torch.randn(4, 4), torch.randint(3, [4]))
    trainer = poptorch.trainingModel(model, optimizer=poptorch.optim.Adam(model.parameters(), 0.1))
    trainer(*batch)
    trainer.save(path)
    loaded = poptorch.load(path)
    assert [loaded(*batch).item() for _ in range(3)] == [trainer(*batch).item() for _ in range(3)]


def test_an_executable_keeps_the_mode_that_it_was_compiled_in(path):
    model, x = Classifier().eval(), torch.randn(2, 4)
    poptorch.inferenceModel(model).compileAndExport(path, x, export_model=False)
    expected = model(x).detach()
    executor = poptorch.inferenceModel(model.train())
    executor.loadExecutable(path)
    torch.testing.assert_close(executor(x), expected)
    assert all(layer.training for layer in model.modules())
    with pytest.raises(AssertionError, match="export_model=False"):
        poptorch.load(path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda _: b"", "is empty"),
        (lambda _: b"text", "not an executable"),
        (lambda data: data[: len(data) // 2], "damaged or cut short"),
        (lambda data: data.replace(b"executable 1", b"executable 2", 1), "version 2 .* later ipusim"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(path, damage, message):
    poptorch.inferenceModel(Classifier().eval()).compileAndExport(path, torch.randn(2, 4))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(poptorch.Error, match=message):
        poptorch.load(path)


def test_eval_after_wrapping_reaches_an_inference_model():
    executor, x = poptorch.inferenceModel(Classifier()), torch.randn(2, 4)
    expected = executor.model.eval()(x).detach()
    torch.testing.assert_close(executor(x), expected)
