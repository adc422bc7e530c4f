"""What an installation is for, checked with only ipusim's own dependencies. scripts/check-install runs it.

Usage: main_job.py [COMMAND]. The command is that of `make install`, which has no Python packages.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((8, 4, 64), np.float32)
WEIGHTS = RANDOM.standard_normal((4, 64, 64), np.float32) / 8

TRAINING = """
import numpy as np, popart

builder = popart.Builder()
x = builder.addInputTensor("FLOAT", [8, 4])
w = builder.addInitializedInputTensor(np.ones((4, 2), np.float32))
loss = builder.aiGraphcore.l1loss([builder.aiOnnx.matmul([x, w])], 1.0)
device = popart.DeviceManager().acquireAvailableDevice()
flow = popart.DataFlow(3, [loss])
session = popart.TrainingSession(builder.getModelProto(), flow, loss, popart.ConstSGD(0.5), device)
session.prepareDevice()
session.weightsFromHost()
anchors = session.initAnchorArrays()
session.run(popart.PyStepIO({x: np.ones((3, 8, 4), np.float32)}, anchors))
print(anchors[loss].tolist())
"""


def output(*words):
    return subprocess.check_output(words, text=True, timeout=300)


def save_model():
    nodes = []
    for i in range(len(WEIGHTS)):
        nodes.append(helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"product{i}"]))
        nodes.append(helper.make_node("Tanh", [f"product{i}"], [f"x{i + 1}"]))
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, X.shape[1:]) for name in ("x0", "x4"))
    weights = [numpy_helper.from_array(weight, f"w{i}") for i, weight in enumerate(WEIGHTS)]
    graph = helper.make_graph(nodes, "layers", [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), "model.onnx")


def check_model(command):
    save_model()
    np.save("x.npy", X)
    job = ["model.onnx", "--input", "x.npy", "--ipus", "2", "--iterations", "8", "--json"]
    ran = json.loads(output(command, "run", *job, "--output", "y.npy", "--profile", "out"))
    expected = X
    for weight in WEIGHTS:
        expected = np.tanh(expected @ weight)
    np.testing.assert_allclose(np.load("y.npy"), expected, atol=1e-5)
    assert json.loads(output(command, "estimate", *job))["cycles"] == ran["cycles"] > 0
    output(command, "report", "out")
    assert Path("out/report.html").stat().st_size > 0


def check_packages(command):
    for name in ("gcipuinfo", "ipusim.onnx_backend", "libpvti", "popdist", "popxl", "popxl_addons", "pva"):
        assert Path(importlib.import_module(name).__file__).is_relative_to(sys.prefix)
    Path("train.py").write_text(TRAINING)
    assert json.loads(output(command, "run", "--profile", "trained", "train.py")) == [4, 3, 2]
    output(command, "report", "trained")
    assert "--num-replicas" in output(command.with_name("poprun"), "--help")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        command = Path(sys.argv[1]) if sys.argv[1:] else Path(sys.executable).with_name("ipusim")
        check_model(command)
        if not sys.argv[1:]:
            check_packages(command)
    print(f"The main job runs with {command}, on Python {sys.version.split()[0]} and NumPy {np.__version__}")
