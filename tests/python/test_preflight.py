"""--preflight: what runs here, but would not on real IPUs."""

import numpy as np
import onnx
import pytest
import torch
from onnx import helper

import ipusim
import popart
import poptorch
from command_support import profile, refusal, save_network, tensor

SHAPE = ("--shape", "x=4x48")


@pytest.fixture
def preflight(monkeypatch):
    monkeypatch.setenv("IPUSIM_PREFLIGHT", "1")


@pytest.fixture
def folder(tmp_path):
    save_network(tmp_path / "net.onnx")
    return tmp_path


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--ipus 3", "3 IPUs, but they are attached in powers of two"),
        ("--ipus 2 --replicas 64 --tiles 4", "128 IPUs, but one process can attach at most 64"),
        ("--device cpu", "needs the device sim"),
    ],
)
def test_devices_that_cannot_be_had(folder, flags, message):
    profile(folder, "estimate", "net.onnx", *SHAPE, *flags.split())
    assert message in refusal(folder, "estimate", "net.onnx", *SHAPE, "--preflight", *flags.split())


@pytest.mark.parametrize(("spare", "passes"), [(1.02, False), (1.3, True)])
def test_memory_needs_a_margin(folder, spare, passes):
    words = ["estimate", "net.onnx", *SHAPE, "--tiles", 4]
    used = profile(folder, *words)["memory"][0]["max_tile_bytes"]
    (folder / "tight.json").write_text(
        f'{{"format_version": 1, "base": "mk2", "tile_bytes": {int(used * spare) // 8 * 8}}}'
    )
    words += ["--target", "tight.json"]
    assert profile(folder, *words)["fits"]
    if passes:
        assert profile(folder, *words, "--preflight")["fits"]
    else:
        assert "under 5% to spare" in refusal(folder, *words, "--preflight")


def popart_session(nodes, opset, dtype=np.float32):
    graph = helper.make_graph(nodes, "test", [tensor("x", [2], dtype)], [tensor("y", [2], dtype)])
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", opset), helper.make_opsetid("ours", 1)]
    )
    device = popart.DeviceManager().acquireAvailableDevice()
    session = popart.InferenceSession(
        onnx.ModelProto.SerializeToString(model), popart.DataFlow(1, ["y"]), device
    )
    session.prepareDevice()
    return session


def test_popart_lists_every_objection(preflight):
    add = [helper.make_node("Add", ["x", "x"], ["y"], "twice")]
    popart_session(add, 11)
    with pytest.raises(ipusim.Error, match=r"Add 'twice'.*8-bit integers"):
        popart_session(add, 11, np.int8)
    with pytest.raises(ipusim.Error, match=r"opsets up to 11.*\n.*PopART has no HardSwish"):
        popart_session([helper.make_node("HardSwish", ["x"], ["y"])], 14)


class Triangle(torch.nn.Module):
    def __init__(self, of_input):
        super().__init__()
        self.of_input = of_input

    def forward(self, x):
        return (x if self.of_input else torch.ones(2, 2)).tril() + x.triu().relu_()


def test_poptorch_names_the_op_and_its_line(preflight):
    x = torch.ones(2, 2)
    assert poptorch.inferenceModel(Triangle(False))(x).tolist() == [[2, 1], [1, 2]]
    with pytest.raises(poptorch.Error, match=r"test_preflight.py:\d+\): PopTorch has no tril$"):
        poptorch.inferenceModel(Triangle(True))(x)
