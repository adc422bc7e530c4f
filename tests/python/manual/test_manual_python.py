"""The manual's Python runs. A fragment gets its surroundings from here."""

import numpy as np
import pytest
import torch
from manual_support import blocks_in
from onnx import helper

import poptorch
import popxl
from command_support import ipusim, save_model, save_network, tensor

BLOCKS = {block.name: block.text for block in blocks_in("python")}
# test_stand_ins.py and test_manual_commands.py run these.
ELSEWHERE = {"custom-ops", "README", "getting-started"}
WHOLE = {"addons", "popart", "poptorch", "popxl"}
FRAGMENTS = {"bridge", "numbers", "poptorch-optimizers", "profiles", "profiles-2", "python", "python-2"}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(code, **names):
    exec(code, names)
    return names


def test_every_block_has_a_test():
    assert set(BLOCKS) == ELSEWHERE | WHOLE | FRAGMENTS


def test_addons(tmp_path):
    run(BLOCKS["addons"])
    assert any((tmp_path / "checkpoint").iterdir())


def test_popart(tmp_path):
    run(BLOCKS["popart"])
    assert (tmp_path / "trained.onnx").exists()


def test_poptorch_and_a_scheduler():
    names = run(BLOCKS["poptorch"])
    names["trainer"].destroy()
    model = names["Net"]()
    poptorch.removeBlocks(model)
    before = model.first.weight.detach().clone()
    loader = [(torch.randn(2, 4), torch.randn(2, 1))] * 2
    names = run(BLOCKS["poptorch-optimizers"], poptorch=poptorch, torch=torch, model=model, loader=loader)
    assert not torch.equal(model.first.weight, before)


def test_popxl_and_its_session():
    names = run(BLOCKS["popxl"])
    names = run(BLOCKS["python"], **names | {"x": names["batches"], "batch": np.ones((8, 4))})
    assert names["weights"].shape == (4, 1) and (names["weights"] < 1).all()


def test_seeds():

    with popxl.Ir().main_graph:
        seed = popxl.variable(popxl.create_seeds(1), popxl.uint32)
        assert run(BLOCKS["numbers"], ops=popxl.ops, seed=seed, x=popxl.constant(np.ones(3)))["y"].shape == (
            3,
        )


def test_the_onnx_backend():
    nodes = [helper.make_node("Exp", ["x"], ["ones"]), helper.make_node("GlobalMaxPool", ["ones"], ["y"])]
    save_model("model.onnx", nodes, [tensor("x", [1, 3, 224, 224])], [tensor("y", [1, 3, 1, 1])])
    assert run(BLOCKS["python-2"])["outputs"][0].ravel().tolist() == [1, 1, 1]


def test_an_exported_model(tmp_path):
    save_network("model.onnx")
    ipusim(
        tmp_path, "export", "model.onnx", "deployed.onnx", "--shape", "1x48", "--ipus", 2, "--iterations", 4
    )
    session = run("import json, popart\n" + BLOCKS["bridge"])["session"]
    assert session.initAnchorArrays()["y"].shape == (4, 1, 10)


def test_a_budget(ipu_budget):
    model = poptorch.inferenceModel(torch.nn.Linear(4, 4))
    run(BLOCKS["profiles"], model=model, batch=torch.ones(4))["test_step_stays_fast"](ipu_budget)
    assert model.isCompiled()


def test_pva(tmp_path, capsys):
    save_network("model.onnx")
    np.save("x.npy", np.zeros((1, 48), np.float32))
    ipusim(tmp_path, "run", "model.onnx", "--input", "x.npy", "--profile", "out")
    run(BLOCKS["profiles-2"])
    assert "OnTileExecute" in capsys.readouterr().out
