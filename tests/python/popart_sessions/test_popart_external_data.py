"""Where modelToHost puts the weights of a model with external data, and which files it leaves alone."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from sessions_support import WEIGHTS, Model, assert_close, batches, read, run

import popart

REPOSITORY = Path("hub/models--team--net")
SNAPSHOT = REPOSITORY / "snapshots/1f"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()


def export(model, folder, **layout):
    """The weights, and a Constant's value too, are external."""
    proto = onnx.load_from_string(model.builder.getModelProto())
    for tensor in proto.graph.initializer:
        tensor.CopyFrom(onnx.numpy_helper.from_array(WEIGHTS[tensor.name], tensor.name))
    constant = onnx.numpy_helper.from_array(np.arange(3, dtype=np.float32), "c")
    proto.graph.node.append(onnx.helper.make_node("Constant", [], ["c"], value=constant))
    folder.mkdir(parents=True)
    path = folder / "model.onnx"
    onnx.save(proto, path, save_as_external_data=True, size_threshold=0, convert_attribute=True, **layout)
    return path


def link_into(store, folder, mode=0o644):
    store.mkdir(parents=True)
    for file in list(folder.iterdir()):
        blob = file.rename(store / hashlib.sha256(file.read_bytes()).hexdigest())
        blob.chmod(mode)
        file.symlink_to(blob.absolute())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def train(model, source):
    return model.ready(optimizer=popart.Adam({"defaultLearningRate": (0.1, True)}), source=source)


def check_saves(model, source, saved):
    """Twice, as training goes on."""
    session, saved = train(model, source), Path(saved)
    for x in batches(2):
        run(session, x)
        session.modelToHost(saved)
        resumed = train(model, saved)
        assert not np.allclose(read(session, "a"), WEIGHTS["a"])
        assert np.array_equal(run(resumed, x)[model.y], run(session, x)[model.y])
        assert np.array_equal(read(resumed, "a"), read(session, "a"))


@pytest.mark.parametrize("saved", ["out/trained.onnx", SNAPSHOT / "trained.onnx", SNAPSHOT / "model.onnx"])
@pytest.mark.parametrize("layout", [{"location": "model.onnx.data"}, {"all_tensors_to_one_file": False}])
def test_the_blobs_of_a_hugging_face_cache_stay_whole(saved, layout):
    model = Model()
    path = export(model, SNAPSHOT, **layout)
    link_into(REPOSITORY / "blobs", SNAPSHOT)
    before = contents(REPOSITORY / "blobs")
    check_saves(model, path, saved)
    assert contents(REPOSITORY / "blobs") == before


def test_a_builder_in_the_cache_changes_no_blob(tmp_path, monkeypatch):
    model = Model()
    export(model, SNAPSHOT, location="weights")
    link_into(REPOSITORY / "blobs", SNAPSHOT)
    blobs = tmp_path / REPOSITORY / "blobs"
    before = contents(blobs)
    monkeypatch.chdir(SNAPSHOT)
    builder = popart.Builder("model.onnx")
    check_saves(model, builder.getModelProto(), tmp_path / "out/trained.onnx")
    model.builder.saveInitializersExternally(["a"], "weights")
    model.builder.saveModelProto("model.onnx")
    assert contents(blobs) == before
    assert_close(read(train(model, "model.onnx"), "a"), WEIGHTS["a"])


def test_a_store_of_read_only_files_stays_whole():
    model = Model()
    path = export(model, Path("work"), location="weights")
    link_into(Path("annex"), Path("work"), 0o444)
    before = contents(Path("annex"))
    check_saves(model, path, path)
    assert contents(Path("annex")) == before


def test_a_model_saved_in_another_folder_has_its_own_data():
    model, x = Model(), batches()
    session = train(model, export(model, Path("original"), location="weights"))
    before = contents(Path("original"))
    run(session, x)
    session.modelToHost("out/trained.onnx")
    assert contents(Path("original")) == before
    assert sorted(path.name for path in Path("out").iterdir()) == ["trained.onnx", "trained.onnx.data"]
    shutil.rmtree("original")
    saved = onnx.load(Path("out").rename("moved") / "trained.onnx")
    assert onnx.numpy_helper.to_array(saved.graph.node[-1].attribute[0].t).tolist() == [0, 1, 2]
    a, b = (onnx.numpy_helper.to_array(tensor) for tensor in saved.graph.initializer[:2])
    assert_close(run(session, x)[model.y], x @ a @ b)


def test_a_model_saved_in_its_own_folder_updates_its_data_as_the_vendors_does():
    model = Model()
    path = export(model, Path("original"), location="weights")
    check_saves(model, path, "original/trained.onnx")
    assert sorted(file.name for file in path.parent.iterdir()) == ["model.onnx", "trained.onnx", "weights"]


def test_a_failed_save_leaves_the_last_one_whole():
    model = Model()
    path = export(model, SNAPSHOT, all_tensors_to_one_file=False)
    link_into(REPOSITORY / "blobs", SNAPSHOT)
    session = train(model, path)
    session.modelToHost("out/trained.onnx")
    run(session, batches())
    (SNAPSHOT / "c").resolve().write_bytes(b"")
    before = contents(Path())
    with pytest.raises(popart.popart_exception, match="ends before the data of tensor 'c'"):
        session.modelToHost("out/trained.onnx")
    assert contents(Path()) == before
