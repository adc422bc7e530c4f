"""Files, names and arrays as people have them. test_command_files.py has the command's arrays."""

import json

import numpy as np
import onnx
import pytest
import torch

import ipusim
import popart
import poptorch
import pva
from command_support import ipusim as command
from command_support import profile, refusal
from small_jobs import JOBS, BackendJob, PopARTJob, PopTorchJob, PopXLJob, W, X, onnx_model

TARGET = {"base": "BOW", "name": "café \U0001f680", "tiles": 64, "clock_hz": 1.5e9}
ENCODINGS = ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "mes modèles (100%) #1?"
    folder.mkdir()
    monkeypatch.chdir(folder)
    onnx.save(onnx_model(), "net.onnx")
    return folder


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


LAYOUTS = {
    "Fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=1)[:, ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "read-only": read_only,
    "unaligned": lambda array: np.frombuffer(b" " + array.tobytes(), array.dtype, offset=1).reshape(
        array.shape
    ),
    "big-endian": lambda array: array.astype(">f4"),
    "float64": lambda array: array.astype(np.float64),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_arrays_in_any_layout(layout):
    x, w = LAYOUTS[layout](X), LAYOUTS[layout](W)
    np.testing.assert_array_equal(BackendJob()(x), X @ W)
    np.testing.assert_array_equal(PopXLJob(w)(x), X @ W)
    if x.flags.c_contiguous:
        np.testing.assert_array_equal(PopARTJob()(x), X @ W)
    else:
        with pytest.raises(ipusim.Error, match="ascontiguousarray"):  # as the vendor's PyStepIO does
            PopARTJob()(x)


def test_torch_tensors_in_any_layout():
    job, x = PopTorchJob(), torch.tensor(X)
    for view in (x.t().contiguous().t(), x.repeat_interleave(2, 1)[:, ::2], x[:1].expand(2, 4)):
        np.testing.assert_array_equal(job(view), view.numpy() @ W)


@pytest.mark.parametrize("encoding", ["utf-8", *ENCODINGS])
def test_a_target_file_as_editors_save_it(folder, encoding):
    (folder / "clean.json").write_text(json.dumps(TARGET))
    text = json.dumps(TARGET, ensure_ascii=False, indent="\t", separators=(" ,", "  :")).replace(
        "\n", " \r\n"
    )
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    (folder / "saved.json").write_bytes(f"{mark}\r\n{text}\r\n\r\n".encode(encoding))
    clean, saved = (
        profile(folder, "estimate", "net.onnx", "--target", f"{n}.json") for n in ("clean", "saved")
    )
    assert saved == clean and (saved["target"], saved["tiles"]) == (TARGET["name"], 64)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_file_of_poptorch_options_as_editors_save_it(folder, encoding):
    (folder / "options.conf").write_bytes("deviceIterations(3)\r\n# é\r\n".encode(encoding))
    options = poptorch.Options()
    options.loadFromFile("options.conf")
    assert options.device_iterations == 3


def test_target_names_in_any_case(folder, monkeypatch):
    assert profile(folder, "estimate", "net.onnx", "--target", "C600")["target"] == "c600"
    monkeypatch.setenv("IPUSIM_TARGET", "Bow")
    job = BackendJob()
    job(X)
    assert job.rep.profile["target"] == "bow"


@pytest.mark.parametrize("job", JOBS)
def test_profiles_in_a_folder_with_spaces_and_accents(folder, monkeypatch, job):
    monkeypatch.setenv("IPUSIM_PROFILE", "résumé de l'essai")
    job()(X)
    assert pva.openReport(folder / "résumé de l'essai/profile.pop").compilation.target.numIPUs == 1
    assert "report.html" in command(folder, "report", folder / "résumé de l'essai").stdout


def test_models_in_a_folder_with_spaces_and_accents(folder):
    path = folder / "réseau 1.onnx"
    onnx.save(onnx_model(-W), path, save_as_external_data=True, location="poids à part", size_threshold=0)
    np.testing.assert_array_equal(ipusim.onnx_backend.run_model(path, X)[0], X @ -W)
    np.testing.assert_array_equal(PopARTJob(source=str(path))(X), X @ -W)
    PopXLJob(-W).session.save_checkpoint(folder / "étape [1]")
    job = PopXLJob()
    job.session.load_checkpoint(folder / "étape [1]")
    np.testing.assert_array_equal(job(X), X @ -W)


placeholders = pytest.mark.parametrize(
    ("text", "cause"), [("", "empty"), ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer")]
)


@placeholders
def test_what_stands_in_place_of_any_other_file_is_named(folder, text, cause):
    onnx.save(onnx_model(), "split.onnx", save_as_external_data=True, location="file", size_threshold=0)
    PopXLJob().session.save_checkpoint("saved")
    for path in [folder / "file", *folder.glob("saved/**/*.npz")]:
        path.write_text(text)
    for words in (
        "report file",
        "diff file file",
        "estimate net.onnx --target file",
        "run net.onnx --input file",
        "estimate split.onnx",
    ):
        assert cause in refusal(folder, *words.split(), status=[1, 2])
    for load in (pva.openReport, poptorch.load):
        with pytest.raises((ipusim.Error, poptorch.Error), match=f"'file' is (a )?{cause}"):
            load("file")
    with pytest.raises(ValueError, match=cause):
        PopXLJob().session.load_checkpoint("saved")


@placeholders
def test_what_stands_in_place_of_a_model_is_named(folder, text, cause):
    (folder / "net.onnx").write_text(text)
    assert cause in refusal(folder, "estimate", "net.onnx")
    for load in (ipusim.onnx_backend.prepare, popart.Builder, lambda path: PopARTJob(source=path)):
        with pytest.raises(ipusim.Error, match=f"net.onnx.* {cause}"):
            load("net.onnx")


def test_the_nearest_name_is_suggested(folder):
    model = onnx_model()
    model.graph.input[0].name = model.graph.node[0].input[0] = "pixels"
    onnx.save(model, "net.onnx")
    (folder / "target.json").write_text('{"tile_byte": 100000}')
    for words, nearest in {
        "--target=target.json": "'tile_bytes'",
        "--target=bwo": "'bow'",
        "--replicaz=2": "--replicas",
        "--input=pixles=x.npy": "'pixels'",
    }.items():
        assert f"did you mean {nearest}?" in refusal(folder, "estimate", "net.onnx", words, status=(1, 2))
    with pytest.raises(ipusim.Error, match="did you mean 'iterations'"):
        ipusim.onnx_backend.prepare(model, iteration=2)
    with pytest.raises(ipusim.Error, match="did you mean 'pixels'"):
        ipusim.onnx_backend.run_model(model, {"pixles": X})
    session = PopARTJob(source="net.onnx").session
    session.prepareDevice()
    with pytest.raises(ipusim.Error, match="did you mean 'pixels'"):
        session.run(popart.PyStepIO({"pixles": X}, session.initAnchorArrays()))


def test_an_argument_of_the_wrong_kind_is_named():
    with pytest.raises(TypeError, match="SerializeToString"):
        popart.Builder(onnx_model())
    with PopXLJob().session as session, pytest.raises(TypeError, match="dict from streams to arrays, not nd"):
        session.run(X)
