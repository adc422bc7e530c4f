"""Files that earlier releases wrote still open, and those of a later one are refused by name."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import stored_formats as formats
import torch

import poptorch
import pva
from command_support import ipusim, profile, refusal
from ipusim import Error
from popxl_addons.task_session import initialise_memmap_dir_from_checkpoint
from small_jobs import PopARTJob, PopXLJob, W, X, onnx_model

RELEASES = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.fixture(autouse=True, params=RELEASES, ids=lambda folder: folder.name)
def in_a_copy(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "copy", copy_function=shutil.copyfile))
    for folder in (Path(), *filter(Path.is_dir, Path().rglob("*"))):
        folder.chmod(0o755)  # the sources may be read-only


def read_json(path):
    return json.loads(Path(path).read_text("utf-8"))


def test_a_target():
    Path("net.onnx").write_bytes(onnx_model().SerializeToString())
    found = profile(".", "estimate", *formats.JOB)
    assert (found["target"], found["tiles"]) == ("tiny", 4)
    assert found["simulated_seconds"] == pytest.approx(found["cycles"] / 1.5e9)
    Path("target.json").write_text(json.dumps(read_json("target.json") | {"format_version": 99}))
    assert "'target.json': \"format_version\" is 99" in refusal(".", "estimate", *formats.JOB)


def test_a_profile():
    summary = read_json("profile/summary.json")
    assert f"{summary['cycles']:,}" in ipusim(".", "report", "profile").stdout
    ipusim(".", "diff", "profile", "profile", "--max-cycles", summary["cycles"])
    ipusim(".", "diff", "profile", "profile", "--max-cycles", summary["cycles"] - 1, status=3)
    tiles = pva.openReport("profile/profile.pop").compilation.tiles
    assert max(tile.memory.total.includingGaps for tile in tiles) == summary["memory"][0]["max_tile_bytes"]
    with closing(sqlite3.connect("profile/profile.pop")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "profile.pop' has format version 99" in refusal(".", "report", "profile")
    with pytest.raises(Error, match=r"profile\.pop' has format version 99"):
        pva.openReport("profile/profile.pop")


def keys_and_types(value, place=""):
    if isinstance(value, dict):
        return set().union(*(keys_and_types(item, f"{place}.{key}") for key, item in value.items()))
    if isinstance(value, list):
        return set().union(*(keys_and_types(item, f"{place}[]") for item in value))
    return set() if value is None else {f"{place}: {type(value).__name__}"}


def test_json_for_other_programs_keeps_its_keys():
    names = ("profile/summary.json", "profile/trace.json", "export.json", "fit.json", "devices.json")
    stored = {name: keys_and_types(read_json(name)) for name in names}
    formats.write_reports()
    for name, keys in stored.items():
        assert any(key.endswith(".format_version: int") for key in keys), name
        assert keys <= keys_and_types(read_json(name)), name


def test_a_popart_executable():
    job = PopARTJob(-W)
    job.session.loadExecutable("model.popef")
    np.testing.assert_array_equal(job(X), X @ W)
    with np.load("model.popef") as archive:
        manifest = json.loads(str(archive["manifest"])) | {"version": 99}
    np.savez("later.npz", manifest=json.dumps(manifest))
    with pytest.raises(Error, match=r"later\.npz is version 99"):
        PopARTJob().session.loadExecutable("later.npz")


def assert_training_goes_on(step, resumed, unbroken):
    step(unbroken)
    assert [step(resumed) for _ in range(3)] == pytest.approx([step(unbroken) for _ in range(3)], rel=1e-4)


def test_a_model_with_poparts_optimizer_state():
    resumed, unbroken = map(formats.popart_trainer, ("trained.onnx", formats.model_with_loss()))
    assert_training_goes_on(formats.popart_step, resumed, unbroken)


def test_a_poptorch_executable():
    assert_training_goes_on(
        formats.poptorch_step, poptorch.load("model.poptorch"), formats.poptorch_trainer()[0]
    )
    pickled = Path("model.poptorch").read_bytes().partition(b"\n")[2]
    Path("model.poptorch").write_bytes(b"ipusim poptorch executable 99\n" + pickled)
    with pytest.raises(poptorch.Error, match=r"model\.poptorch is version 99"):
        poptorch.load("model.poptorch")


def test_a_poptorch_optimizers_state():
    state = torch.load("state.pt")
    trainer, optimizer = formats.poptorch_trainer()
    trainer.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    assert_training_goes_on(formats.poptorch_step, trainer, formats.poptorch_trainer()[0])
    with pytest.raises(RuntimeError, match="optimizer's state is version 99"):
        optimizer.load_state_dict(state["optimizer"] | {"ipu_format": (99, None)})


@pytest.mark.parametrize("folder", ["checkpoint", "mapped-checkpoint"])
def test_a_checkpoint(folder):
    job = PopXLJob(-W)
    job.session.load_checkpoint(folder, "error")
    np.testing.assert_array_equal(job(X), X @ W)
    assert job.session.session_state == {"steps": 2}
    Path(folder, ".ipusim-checkpoint-v99").touch()
    for use in (
        job.session.load_checkpoint,
        job.session.save_checkpoint,
        lambda source: initialise_memmap_dir_from_checkpoint(source, "new"),
    ):
        with pytest.raises(ValueError, match="checkpoint' is version 99"):
            use(folder)


def test_mapped_weights():
    np.testing.assert_array_equal(PopXLJob(-W, memmap_dir="weights")(X), X @ W)
