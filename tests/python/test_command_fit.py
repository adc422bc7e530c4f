"""ipusim fit, and the advice in an out-of-memory error. What they print is pasted, and estimated again."""

import json
import re
import shlex
import textwrap

import numpy as np
import pytest

import ipusim as package
from command_support import ipusim, profile, refusal, save_identity, save_network
from ipusim import onnx_backend

PASTE = "import pathlib; exec(pathlib.Path('lines.txt').read_text())"

TRANSFORMER = f"""
import torch, poptorch
from torch import nn

class Model(nn.Module):
    def __init__(self, words=50000, width=64):
        super().__init__()
        self.embedding = nn.Embedding(words, width)
        layers = [nn.TransformerEncoderLayer(width, 2, 4 * width, batch_first=True) for _ in range(12)]
        self.layers = nn.ModuleList(layers)
        self.head = nn.Linear(width, words, bias=False)

    def forward(self, tokens):
        x = self.embedding(tokens)
        for layer in self.layers:
            x = layer(x)
        return nn.functional.cross_entropy(self.head(x).flatten(0, 1), tokens.flatten())

with torch.device("meta"):
    model = Model().half()
model.head.weight = model.embedding.weight
for ipu in (1, 2, 3):
    poptorch.BeginBlock(model.layers[3 * ipu], ipu_id=ipu)
opts = poptorch.Options()
opts.Training.gradientAccumulation(8)
{PASTE}
train = poptorch.trainingModel(model, opts, poptorch.optim.AdamW(model.parameters()))
train(torch.zeros(opts.Training.gradient_accumulation, 32, dtype=torch.long))
"""

POPART = f"""
import sys, numpy as np, onnx, popart
builder = popart.Builder()
x = builder.addInputTensor(popart.TensorInfo("FLOAT", [64, 384]))
for _ in range(int(sys.argv[1])):
    weight = builder.addInitializedInputTensor(np.ones((384, 384), np.float32))
    x = builder.aiOnnx.tanh([builder.aiOnnx.matmul([x, weight])])
loss = builder.aiGraphcore.l1loss([x], 1.0)
opts, batches_per_step = popart.SessionOptions(), 2
device = popart.DeviceManager().acquireAvailableDevice(1)
{PASTE}
flow = popart.DataFlow(batches_per_step, [loss])
optimizer = popart.Adam({{"defaultLearningRate": (0.1, True)}})
proto = builder.getModelProto()
popart.TrainingSession(proto, flow, loss, optimizer, device, userOptions=opts).prepareDevice()
"""

POPXL = f"""
import numpy as np, popxl
from popxl import ops
ir = popxl.Ir()
with ir.main_graph:
    x = ops.host_load(popxl.h2d_stream([512, 1024], popxl.float32))
    y = x @ popxl.variable(np.ones((1024, 1024), np.float32))
    ops.host_store(popxl.d2h_stream(y.shape, y.dtype), y)
ir._pb_ir.getSessionOptions().matmulOptions = {{"availableMemoryProportion": "1"}}
{PASTE}
popxl.Session(ir, "ipu_hw")
"""


@pytest.fixture
def folder(tmp_path):
    """With a target of 16 tiles, on which small models run out of memory."""
    (tmp_path / "small.json").write_text(
        json.dumps({"format_version": 1, "base": "mk2", "name": "small", "tiles": 16})
    )
    (tmp_path / "lines.txt").write_text("")
    save_network(tmp_path / "net.onnx", (48, *[768] * 7, 10))
    return tmp_path


def on_small(folder, command, *words, **options):
    return ipusim(folder, command, "--target", "small.json", *words, **options)


def estimate_pasted(folder, lines, *script):
    (folder / "lines.txt").write_text(lines)
    return json.loads(on_small(folder, "estimate", "--json", *script).stdout)


def check_reproduced(found, estimate):
    assert (estimate["fits"], estimate["ipus"], estimate["cycles"]) == (True, found["ipus"], found["cycles"])
    assert max(memory["max_tile_bytes"] for memory in estimate["memory"]) == found["max_tile_bytes"]


def remedies(error):
    found = re.findall(r"^\d\. .* (\d+) cycles a run\n((?:     .*\n)+)", error, re.MULTILINE)
    assert found, error
    return [(int(cycles), textwrap.dedent(lines)) for cycles, lines in found]


def test_a_transformer_beats_equal_layers_and_its_tied_head_returns_to_the_first_ipu(folder):
    (folder / "job.py").write_text(TRANSFORMER)
    found = json.loads(ipusim(folder, "fit", "--json", "--ipus", 4, "job.py").stdout)
    (best,) = found["configurations"]
    assert best["per_second"] > found["given"]["per_second"]
    assert "ipu_id=0" in best["lines"]
    (folder / "lines.txt").write_text(best["lines"])
    check_reproduced(best, json.loads(ipusim(folder, "estimate", "--json", "job.py").stdout))


def test_popart_lines_reproduce_their_figures(folder):
    (folder / "job.py").write_text(POPART)
    found = json.loads(on_small(folder, "fit", "--json", "job.py", 8).stdout)["configurations"]
    assert [one["ipus"] for one in found] == [4, 2, 1]
    check_reproduced(found[0], estimate_pasted(folder, found[0]["lines"], "job.py", 8))


@pytest.mark.parametrize(("text", "words"), [(POPART, [8]), (POPXL, [])], ids=["popart", "popxl"])
def test_an_error_names_lines_and_remedies_that_fit(folder, text, words):
    (folder / "job.py").write_text(text)
    error = on_small(folder, "run", "job.py", *words, status=3).stderr
    assert re.search(r"\d+  .*job\.py:\d+\)", error)
    used = int(re.search(r"(\d+) bytes used", error)[1])
    assert sum(map(int, re.findall(r"^ +(\d+) bytes  ", error, re.MULTILINE))) == used
    cycles, lines = remedies(error)[-1]
    assert estimate_pasted(folder, lines, "job.py", *words)["cycles"] == cycles


def test_a_model_gets_flags_with_a_batch_size(folder):
    found = json.loads(on_small(folder, "fit", "--json", "net.onnx").stdout)
    assert (found["unit"], found["given"]["fits"]) == ("samples", False)
    assert sorted(one["ipus"] for one in found["configurations"]) == [2, 4, 8]
    for one in found["configurations"]:
        flags = shlex.split(one["lines"])
        assert "--shape" in flags
        check_reproduced(one, profile(folder, "estimate", "net.onnx", "--target", "small.json", *flags))


def test_a_model_that_does_not_fit_gets_flags_that_do(folder):
    error = on_small(folder, "estimate", "net.onnx", "--shape", "4x48", status=3).stderr
    assert sorted(lines for _, lines in remedies(error)) == ["--half\n", "--ipus 2\n"]
    with pytest.raises(package.DoesNotFitError, match="ipus=2,"):
        onnx_backend.prepare(folder / "net.onnx", tiles=16).run(np.zeros((4, 48), np.float32))


def test_a_search_can_fail(folder):
    assert "Nothing that was tried fits" in on_small(folder, "fit", "--ipus", 1, "net.onnx", status=3).stdout
    assert "the device is 'cpu'" in refusal(folder, "fit", "--device", "cpu", "net.onnx")
    assert "up to 64 IPUs" in refusal(folder, "fit", "--ipus", 128, "net.onnx")
    (folder / "job.py").write_text(POPXL)
    assert "places its own ops" in refusal(folder, "fit", "--ipus", 2, "job.py")


def test_nothing_is_said_of_pasting_when_there_is_nothing_to_paste(tmp_path):
    save_identity(tmp_path / "net.onnx", [4])
    assert ipusim(tmp_path, "fit", "net.onnx", "--ipus", 1, "--iterations", 8).stdout.endswith(
        "Keep it as it is.\n"
    )
