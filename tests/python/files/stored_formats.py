"""What made the files in stored/. Run it on a new folder there when a format gets a new version.

The old folders never change. Their pickles name the class `Regression` of this module.
"""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
import torch

import popart
import poptorch
from command_support import ipusim
from small_jobs import PopARTJob, PopXLJob, W, X, linear, onnx_model

TARGET = '{"format_version": 1, "base": "bow", "name": "tiny", "tiles": 4, "clock_hz": 1.5e9}\n'
JOB = ("net.onnx", "--target", "target.json")


def write_reports():
    """The JSON that other programs read, in the current folder."""
    onnx.save(onnx_model(), "net.onnx")
    ipusim(".", "estimate", *JOB, "--profile", "profile")
    ipusim(".", "report", "profile")
    ipusim(".", "export", *JOB, "export.onnx")
    Path("fit.json").write_text(ipusim(".", "fit", *JOB, "--ipus", 1, "--json").stdout)
    Path("devices.json").write_text(ipusim(".", "devices", "--json").stdout)
    for unwanted in ("net.onnx", "export.onnx", "profile/report.html"):
        Path(unwanted).unlink()


class Regression(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = linear(W), linear(W.T)

    def forward(self, x, *, scale):
        return poptorch.identity_loss((self.second(self.first(x)) * scale) ** 2, "mean")


def poptorch_trainer():
    """Its pickle holds every kind of option."""
    model, options = Regression(), poptorch.Options()
    poptorch.BeginBlock(model.first, "first", ipu_id=0)
    poptorch.BeginBlock(model.second, "second", ipu_id=1)
    options.setExecutionStrategy(
        poptorch.ShardedExecution(poptorch.Stage("first").ipu(0), poptorch.Stage("second").ipu(1))
    )
    options.TensorLocations.setOptimizerLocation(poptorch.TensorLocationSettings().useOnChipStorage(False))
    options.Precision.setPartialsType(torch.float32)
    options.Training.gradientAccumulation(2)
    options.outputMode(poptorch.OutputMode.Sum)
    optimizer = poptorch.optim.Adam(model.parameters(), 0.1)
    return poptorch.trainingModel(model, options, optimizer), optimizer


def poptorch_step(trainer):
    return trainer(torch.tensor(X), scale=torch.ones(2, 1)).item()


def popart_trainer(source):
    optimizer = popart.Adam({"defaultLearningRate": (0.1, True)})
    device = popart.DeviceManager().acquireAvailableDevice(1)
    session = popart.TrainingSession(source, popart.DataFlow(1, ["loss"]), "loss", optimizer, device)
    session.prepareDevice()
    session.weightsFromHost()
    return session


def popart_step(session):
    anchors = session.initAnchorArrays()
    session.run(popart.PyStepIO({"x": X}, anchors))
    return anchors["loss"].item()


def model_with_loss():
    model = onnx_model()
    model.graph.node.append(onnx.helper.make_node("ReduceSumSquare", ["y"], ["loss"], keepdims=0))
    return model.SerializeToString()


def write_all():
    Path("target.json").write_text(TARGET)
    write_reports()
    PopARTJob().session.compileAndExport("model.popef")
    session = popart_trainer(model_with_loss())
    popart_step(session)
    session.modelToHost("trained.onnx")
    trainer, optimizer = poptorch_trainer()
    poptorch_step(trainer)
    trainer.save("model.poptorch")
    torch.save({"model": trainer.state_dict(), "optimizer": optimizer.state_dict()}, "state.pt")
    for folder, init in {"checkpoint": {}, "mapped-checkpoint": {"memmap_dir": "weights"}}.items():
        job = PopXLJob(**init)
        np.testing.assert_array_equal(job(X), X @ W)
        job.session.save_checkpoint(folder)


if __name__ == "__main__":
    import stored_formats  # so that pickles name this module

    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    stored_formats.write_all()
