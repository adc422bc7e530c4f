"""Moving, saving and restoring the weights of PopART's sessions."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from sessions_support import WEIGHTS, Model, assert_close, batches, descend, read, run

import popart


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def adam():
    return popart.Adam({"defaultLearningRate": (0.1, True)})


@pytest.mark.parametrize("is_external", [False, True])
def test_training_goes_on_from_a_saved_model_as_if_it_had_not_stopped(is_external):
    model, x = Model(), batches(2)
    if is_external:
        model.builder.saveInitializersExternally(["a"], "a.bin")
    session, other = model.ready(optimizer=adam()), model.ready(optimizer=adam())
    run(session, x[0])
    session.modelToHost("saved.onnx")
    sizes = {path: path.stat().st_size for path in Path().iterdir()}
    session.modelToHost("saved.onnx")
    assert sizes == {path: path.stat().st_size for path in Path().iterdir()}
    onnx.checker.check_model("saved.onnx")
    other.resetHostWeights("saved.onnx")
    other.weightsFromHost()
    sessions = [session, other, model.ready(optimizer=adam(), source="saved.onnx")]
    for each in sessions:
        run(each, x[1])
        assert np.array_equal(read(each, "a"), read(session, "a"))
    assert_close(
        run(model.ready(source="saved.onnx"), x[0])[model.y],
        run(model.ready(source="saved.onnx", constantWeights=False), x[0])[model.y],
    )


def test_a_failed_save_leaves_every_file_as_it_was():
    model = Model()
    for name in WEIGHTS:
        model.builder.saveInitializersExternally([name], f"{name}.bin")
    session = model.ready(optimizer=popart.ConstSGD(1))
    session.modelToHost("saved.onnx")
    run(session, batches())
    Path("b.bin").unlink()
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(popart.popart_exception, match=r"b\.bin"):
        session.modelToHost("saved.onnx")
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_written_weights_reach_the_device_when_they_are_sent():
    model, x = Model(), batches()
    session = model.ready(constantWeights=False)
    session.writeWeights(popart.PyWeightsIO({"a": np.eye(4, dtype=np.float32)}))
    assert_close(run(session, x)[model.y], x @ WEIGHTS["a"] @ WEIGHTS["b"])
    session.weightsFromHost()
    assert_close(run(session, x)[model.y], x @ WEIGHTS["b"])
    with pytest.raises(popart.popart_exception, match="has 16 elements, but its array has 3"):
        session.writeWeights(popart.PyWeightsIO({"a": np.ones(3)}))


def test_an_optimizer_from_the_host_changes_the_rate():
    session = Model().ready(optimizer=popart.SGD({"defaultLearningRate": (5.0, False)}))
    session.updateOptimizerFromHost(popart.SGD({"defaultLearningRate": (0.01, False)}))
    run(session, batches())
    assert_close(read(session, "a"), descend(batches(1), 0.01))


@pytest.mark.parametrize(
    ("kind", "groups"),
    [(popart.CommGroupType.Consecutive, [0, 0, 1, 1]), (popart.CommGroupType.Orthogonal, [0, 1, 0, 1])],
)
def test_each_group_of_replicas_has_its_own_weight(kind, groups):
    values = np.stack(list(WEIGHTS.values()))
    settings = popart.VariableSettings(popart.CommGroup(kind, 2), popart.VariableRetrievalMode.AllReplicas)
    model, x = Model(a=[values, settings]), batches(4)
    session = model.ready(popart.DataFlow(1, [model.hidden]), replicatedGraphCount=4)
    assert_close(run(session, x)[model.hidden], x @ values[groups])
    assert_close(read(session, "a", 4), values[groups])


def test_an_exported_file_gives_its_weights_to_the_same_program_only():
    model = Model()
    offline = model.session(device=popart.DeviceManager().createOfflineIPUDevice({}), constantWeights=False)
    offline.writeWeights(popart.PyWeightsIO({"a": np.eye(4, dtype=np.float32)}))
    offline.compileAndExport("out/model.popef")
    with pytest.raises(popart.popart_exception, match="Offline IPU device"):
        run(offline, batches())
    session = Model().session(constantWeights=False)
    session.loadExecutable("out/model.popef")
    session.prepareDevice()
    assert_close(run(session, batches())[model.y], batches() @ WEIGHTS["b"])
    with pytest.raises(popart.popart_exception, match="differs in its batchesPerStep"):
        model.session(popart.DataFlow(2, [model.y])).loadExecutable("out/model.popef")
    Path("other").write_text("text")
    with pytest.raises(popart.popart_exception, match="not an executable"):
        session.loadExecutable("other")
    np.savez("damaged.npz", manifest="[]")
    with pytest.raises(popart.popart_exception, match="it is damaged"):
        session.loadExecutable("damaged.npz")


def test_float16_that_the_vendor_packed_two_to_a_word_is_read():
    builder, value = popart.Builder(), np.array([1, 2, 3], np.float16)
    y = builder.aiOnnx.neg([builder.addInitializedInputTensor(value)])
    proto = onnx.load_from_string(builder.getModelProto())
    proto.graph.initializer[0].ClearField("raw_data")
    proto.graph.initializer[0].int32_data[:] = np.frombuffer(value.tobytes() + bytes(2), np.int32)
    device = popart.DeviceManager().createCpuDevice()
    session = popart.InferenceSession(proto.SerializeToString(), popart.DataFlow(1, [y]), device)
    session.prepareDevice()
    anchors = session.initAnchorArrays()
    session.run(popart.PyStepIO({}, anchors))
    assert anchors[y].tolist() == [-1, -2, -3]


def test_saved_state_is_converted_to_the_new_optimizers_type(tmp_path):
    model, path = Model(), tmp_path / "saved.onnx"
    first = model.ready(optimizer=popart.Adam({}, accl1_type=popart.DataType.FLOAT16))
    run(first, batches())
    first.modelToHost(path)
    second = model.ready(optimizer=popart.Adam({}), source=str(path))
    assert_close(read(second, "Accl1___a"), read(first, "Accl1___a"))
    run(second, batches())
    second.modelToHost(path)
    third = model.ready(optimizer=popart.Adam({}), source=str(path))
    assert (read(third, "Accl1___a") == read(second, "Accl1___a")).all()
