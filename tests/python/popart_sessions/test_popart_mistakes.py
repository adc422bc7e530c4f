"""Misspelt names, values that do not fit, and runs that stop early."""

import numpy as np
import pytest
from sessions_support import ROWS, WIDTH, Model, assert_close, batches, descend, read, run

import popart

SGD = popart.ConstSGD(0.1)


def cpu():
    return popart.DeviceManager().createCpuDevice()


def with_loss(name):
    model = Model()
    model.loss = name
    return model.session(optimizer=SGD)


@pytest.mark.parametrize(
    ("mistake", "meant"),
    [
        (lambda: Model().session(popart.DataFlow(1, ["MatMul:O"])), "MatMul:0"),
        (lambda: Model().session(popart.DataFlow(1, ["Gradient__a"]), SGD), "Gradient___a"),
        (lambda: with_loss("l1:0"), "L1:0"),
        (lambda: Model().session().getInfo("Matmul:0"), "MatMul:0"),
        (lambda: Model().builder.aiOnnx.relu(["Matmul:0"]), "MatMul:0"),
        (lambda: popart.SGD({"learningRate": (0.1, True)}), "defaultLearningRate"),
        (lambda: popart.AnchorReturnType("Finall"), "Final"),
        (lambda: popart.TensorInfo("FLOAT32", [1]), "FLOAT"),
        (lambda: popart.DeviceManager().createIpuModelDevice({"numIpus": 1}), "numIPUs"),
    ],
)
def test_the_nearest_name_is_suggested(mistake, meant):
    with pytest.raises(popart.popart_exception, match=f"did you mean '{meant}'"):
        mistake()


def test_a_gradient_in_inference_is_not_taken_for_a_misspelling():
    with pytest.raises(popart.popart_exception, match=r"Only training has gradients$"):
        Model().session(popart.DataFlow(1, ["Gradient___a"]))


def test_values_for_an_unknown_weight_are_warned_of(capsys):
    optimizer = popart.ConstSGD(0.1)
    for name in ("a", "c"):
        optimizer.insertSpecific(name, {"learningRate": (0.5, True)})
    Model().session(optimizer=optimizer)
    (line,) = capsys.readouterr().err.splitlines()
    assert "insertSpecific has no effect on 'c'" in line


def shifted(offsets, shape):
    builder = popart.Builder()
    x = builder.addInputTensor("INT64", [2], "x")
    y = builder.aiOnnx.add([x, builder.addInitializedInputTensor(np.array(offsets), "offsets")])
    y = builder.aiOnnx.reshape([y, builder.addInitializedInputTensor(np.array(shape), "shape")])
    return builder.getModelProto(), popart.DataFlow(1, [y])


def test_weights_are_never_changed_to_fit(capsys):
    options = popart.SessionOptions(constantWeights=False)
    session = popart.InferenceSession(*shifted([1, 2], [1, 2]), cpu(), userOptions=options)
    for name, value, reason in [
        ("offsets", [2**32, 0], "holds 4294967296, which does not fit int32"),
        ("offsets", [0.5, 0], "float64, which cannot be copied to int32"),
        ("shape", [2, 1], "compiled into the program"),
    ]:
        with pytest.raises(popart.popart_exception, match=reason):
            session.writeWeights(popart.PyWeightsIO({name: np.array(value)}))
    with pytest.raises(popart.popart_exception, match="'offsets' holds 4294967296"):
        session.resetHostWeights(shifted([2**32, 0], [1, 2])[0])
    session.resetHostWeights(shifted([1, 2], [2, 1])[0])
    assert "cannot change 'shape'" in capsys.readouterr().err


def test_the_bounds_of_a_clip_and_the_value_of_a_pad_are_not_trained():
    builder = popart.Builder(opsets={"ai.onnx": 11, "ai.graphcore": 1})
    start = {"w": 1, "low": 0.25, "high": 1, "fill": 2}
    for name, value in start.items():
        builder.addInitializedInputTensor(np.array(value, np.float32), name)
    y = builder.aiOnnx.mul([builder.addInputTensor("FLOAT", [3], "x"), "w"])
    y = builder.aiOnnx.clip([y, "low", "high"])
    y = builder.aiOnnx.pad([y, builder.aiOnnx.constant(np.array([1, 1])), "fill"])
    loss = builder.aiGraphcore.l1loss([y], 1, popart.ReductionType.Sum)
    session = popart.TrainingSession(
        builder.getModelProto(), popart.DataFlow(1, list(start)), loss, SGD, cpu()
    )
    session.prepareDevice()
    session.weightsFromHost()
    assert run(session, np.float32([-1, 0.5, 3])) == pytest.approx(start | {"w": 0.95})


def stop_after(count, session, x):
    items, sink = list(x.reshape(-1, ROWS, WIDTH)[:count]), np.empty(ROWS * WIDTH, np.float32)
    with pytest.raises(IndexError):
        session.run(popart.PyStepIOCallback(lambda *_: items.pop(), str, lambda _: sink, str))


def test_anchors_start_afresh_after_a_run_that_stopped():
    model, kind = Model(), popart.AnchorReturnType
    session = model.ready(popart.DataFlow(4, {model.loss: kind("Sum"), model.y: kind("EveryN", 2)}))
    expected = run(session, batches(4))
    stop_after(3, session, batches(4))
    for name, actual in run(session, batches(4)).items():
        assert_close(actual, expected[name])


@pytest.mark.parametrize("storage", [popart.TensorStorage.OnChip, popart.TensorStorage.OffChip])
def test_the_gradients_of_an_unfinished_batch_are_dropped(storage):
    session = Model().ready(
        optimizer=SGD,
        accumulationFactor=4,
        accumulationAndReplicationReductionType=popart.ReductionType.Mean,
        meanAccumulationAndReplicationReductionStrategy=popart.MeanReductionStrategy.Running,
        accumulatorTensorLocationSettings=popart.TensorLocationSettings(popart.TensorLocation(storage), 0),
    )
    stop_after(3, session, batches(4))
    run(session, batches(4))
    assert_close(read(session, "a"), descend(batches(1, 4), 0.1 / 4))


def test_a_loss_that_trains_nothing_is_warned_of(capsys):
    model = Model()
    model.session(optimizer=SGD)
    assert not capsys.readouterr().err
    model.loss = model.builder.aiGraphcore.detach([model.loss])
    model.session(optimizer=SGD)
    assert "nothing is trained" in capsys.readouterr().err
