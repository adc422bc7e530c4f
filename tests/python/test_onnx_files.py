"""Where a model keeps its weights."""

import numpy as np
import onnx
import pytest
from onnx import helper

import popart
from ipusim import Error
from onnx_oracle import assert_same, model_of, noise, run

X = {"x": noise(2, 5)}
WEIGHTS = {"b": noise(3), "w": noise(5, 3)}
EXPECTED = X["x"] @ WEIGHTS["w"] + WEIGHTS["b"]


def save(folder, **entries):
    """Saves model.onnx and weights.bin, then overrides how the model refers to `w`."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "model.onnx"
    model = model_of([helper.make_node("Gemm", ["x", "w", "b"], ["y"])], X, constants=WEIGHTS)
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    for entry in model.graph.initializer[1].external_data:
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data(tmp_path):
    assert_same(run(save(tmp_path), X)[0], EXPECTED)


def test_external_data_at_an_odd_offset_in_a_subfolder(tmp_path):
    path = save(tmp_path, location="more/w..bin", offset="3")
    (tmp_path / "more").mkdir()
    (tmp_path / "more/w..bin").write_bytes(b"abc" + WEIGHTS["w"].tobytes())
    assert_same(run(path, X)[0], EXPECTED)


def test_links_as_in_a_download_cache(tmp_path):
    save(tmp_path / "blobs")
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    for name, blob in (("model.onnx", "1a"), ("weights.bin", "2b")):
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    assert_same(run(snapshot / "model.onnx", X)[0], EXPECTED)


def save_in_cache(cache, blobs):
    """As huggingface_hub does: each file links to its repository's blob, which may link to a shared one."""
    repository = cache / "models--team--net"
    path = save(repository / "snapshots/1f/onnx")
    for file, blob in zip((path, path.with_name("weights.bin")), blobs, strict=True):
        own = repository / "blobs" / file.suffix[1:]
        real = cache / blob if blob else own
        for folder in (own.parent, real.parent):
            folder.mkdir(parents=True, exist_ok=True)
        file.rename(real)
        file.symlink_to(f"../../../blobs/{own.name}")
        if blob:
            own.symlink_to(f"../../{blob}")
    return path


def run_in_popart(source):
    device = popart.DeviceManager().createCpuDevice()
    session = popart.InferenceSession(source, popart.DataFlow(1, ["y"]), device)
    session.prepareDevice()
    anchors = session.initAnchorArrays()
    session.run(popart.PyStepIO(X, anchors))
    return anchors["y"]


@pytest.mark.parametrize("blobs", [(None, None), (None, "blobs/2b/2b0"), ("blobs/1a/1a0", "blobs/2b/2b0")])
def test_a_hugging_face_cache(tmp_path, blobs):
    path = save_in_cache(tmp_path, blobs)
    assert_same(run(path, X)[0], EXPECTED)
    assert_same(run_in_popart(path), EXPECTED)


def test_a_hugging_face_cache_opens_only_its_blobs(tmp_path):
    with pytest.raises(Error, match="inside the model's folder"):
        run(save_in_cache(tmp_path, (None, "blobs.old/token")), X)


@pytest.mark.parametrize("location", ["../model2/weights.bin", "link.bin", "{outside}"])
def test_external_data_stays_in_the_folder(tmp_path, monkeypatch, location):
    outside = save(tmp_path / "model2").with_name("weights.bin")
    path = save(tmp_path / "model", location=location.format(outside=outside))
    path.with_name("link.bin").symlink_to(outside)
    with pytest.raises(Error, match="inside the model's folder"):
        run(path, X)
    monkeypatch.chdir(path.parent)
    for source in (path, path.read_bytes()):
        for use in (run_in_popart, popart.Builder, popart.GraphTransformer):
            with pytest.raises(Error, match=r"tensor 'w'.*inside the model's folder"):
                use(source)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "absent.bin"}, "initializer 'w': external data 'absent.bin'.*No such file"),
        ({"offset": "16"}, "truncated"),
        ({"offset": str(2**64 - 1)}, "truncated"),
        ({"offset": "-4"}, "not a number of bytes"),
        ({"length": "8"}, "the tensor takes 60"),
    ],
)
def test_bad_external_data(tmp_path, entries, message):
    with pytest.raises(Error, match=message):
        run(save(tmp_path, **entries), X)


def test_external_data_needs_a_path(tmp_path):
    with pytest.raises(Error, match="no folder"):
        run(save(tmp_path).read_bytes(), X)


@pytest.mark.parametrize("code", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_typed_fields(code):
    array = noise(2, 3, dtype=np.dtype(code).type)
    model = model_of([helper.make_node("Transpose", ["c"], ["y"])], {})
    data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    model.graph.initializer.append(helper.make_tensor("c", data_type, array.shape, array.flatten()))
    assert_same(run(model, {})[0], array.T)
