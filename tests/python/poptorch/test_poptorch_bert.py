"""The BERT example trains as PyTorch does. scripts/bench checks that the large one fits."""

import copy
import importlib.util
from pathlib import Path

import pytest
import torch

import poptorch

FOLDER = Path(__file__).parents[3] / "examples/bert"
ACCUMULATION = 9


def small_bert():
    spec = importlib.util.spec_from_file_location("bert_model", FOLDER / "model.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    torch.manual_seed(0)
    return module.Bert(module.Config(layers=4, hidden=32, heads=2, vocabulary=64, positions=16, dropout=0))


@pytest.mark.parametrize(("recomputation", "mean"), [(0, "Post"), (3, "Running")])
def test_a_pipeline_with_stashes_and_a_tied_table_follows_the_cpu(recomputation, mean, monkeypatch):
    monkeypatch.setenv("IPUSIM_DEVICE", "cpu")
    model = small_bert()
    reference = copy.deepcopy(model)
    for part, ipu in ((model.layers[1], 1), (model.layers[3], 3), (model.heads, 0)):
        poptorch.BeginBlock(part, ipu_id=ipu)
    options = poptorch.Options().deviceIterations(2)
    options.setExecutionStrategy(poptorch.PipelinedExecution(poptorch.AutoStage.AutoIncrement))
    options.Training.gradientAccumulation(ACCUMULATION)
    options.Training.setMeanAccumulationAndReplicationReductionStrategy(poptorch.MeanReductionStrategy[mean])
    options.TensorLocations.setOptimizerLocation(poptorch.TensorLocationSettings().useOnChipStorage(False))
    options._Popart.set("autoRecomputation", recomputation)
    settings = {"lr": 0.1, "momentum": 0.5}
    ours = poptorch.optim.SGD(model.parameters(), use_combined_accum=False, **settings)
    theirs = torch.optim.SGD(reference.parameters(), **settings)
    trainer = poptorch.trainingModel(model, options, ours)
    for _ in range(2):
        samples = 2 * ACCUMULATION * 2  # of 4 KiB in each micro-batch, which is enough for a ring
        ranges = [(0, 64, 16), (0, 2, 16), (1, 2, 16), (0, 16, 3), (1, 64, 3)]
        batch = [torch.randint(low, high, (samples, length)) for low, high, length in ranges]
        batch.append(torch.randint(2, (samples,)))
        trainer(*batch)
        for half in zip(*(x.chunk(2) for x in batch), strict=True):
            theirs.zero_grad()
            reference(*half).backward()
            theirs.step()
    trainer.destroy()
    torch.testing.assert_close(model.state_dict(), reference.state_dict(), rtol=1e-3, atol=1e-4)
