"""Inputs, anchors and seeds of PopART's sessions."""

import numpy as np
import onnx
import pytest
from sessions_support import ROWS, WEIGHTS, WIDTH, Model, assert_close, batches, descend, read, run

import popart

PRODUCT = WEIGHTS["a"] @ WEIGHTS["b"]
OFF_CHIP = popart.TensorLocationSettings(popart.TensorStorage.OffChip)
STILL = popart.SGD({"defaultLearningRate": (0.0, False)})
PIPELINE = {"ipus": 2, "virtualGraphMode": popart.VirtualGraphMode.Manual, "enablePipelining": True}


@pytest.mark.parametrize(
    ("kind", "select"),
    [
        (("All",), lambda y: y),
        (("Final",), lambda y: y[-1, -1]),
        (("Sum",), lambda y: y.sum((0, 1))),
        (("EveryN", 2), lambda y: y.reshape(12, *y.shape[2:])[1::2].reshape(2, *y.shape[1:])),
    ],
)
def test_anchors_have_axes_for_batches_micro_batches_and_replicas(kind, select):
    model, x = Model(), batches(4, 3, 2)
    flow = popart.DataFlow(4, {model.y: popart.AnchorReturnType(*kind)})
    session = model.ready(flow, STILL, accumulationFactor=3, replicatedGraphCount=2)
    for _ in range(2):
        assert_close(run(session, x)[model.y], select(x @ PRODUCT))


@pytest.mark.parametrize(
    "fields",
    [
        {"accumulationFactor": 4},
        {"accumulationFactor": 2, "replicatedGraphCount": 2},
        {"accumulationFactor": 4, **PIPELINE},
        {
            "accumulationFactor": 4,
            "ipus": 2,
            "virtualGraphMode": popart.VirtualGraphMode.ExecutionPhases,
            "executionPhaseSettings": popart.ExecutionPhaseSettings(2),
            "weightTensorLocationSettings": OFF_CHIP,
        },
    ],
)
def test_training_matches_numpy_and_starts_again_from_the_hosts_weights(fields):
    session, x = Model().ready(popart.DataFlow(3, []), popart.ConstSGD(0.01), **fields), batches(3, 4)
    run(session, x)
    session.weightsFromHost()
    run(session, x)
    assert_close(read(session, "a"), descend(x, 0.01))


@pytest.mark.parametrize("mode", list(popart.ReplicatedStreamMode))
def test_callbacks_and_arrays_give_the_replicas_their_items_in_turn(mode):
    model = Model([popart.InputSettings(mode)])
    session = model.ready(popart.DataFlow(3, [model.y]), replicatedGraphCount=2)
    x = batches(3, 1 if mode is popart.ReplicatedStreamMode.Broadcast else 2)
    y = session.initAnchorArrays()[model.y]
    inputs, outputs, done = iter(x.reshape(-1, ROWS, WIDTH)), iter(y.reshape(-1, ROWS, WIDTH)), []
    session.run(
        popart.PyStepIOCallback(lambda *_: next(inputs), done.append, lambda _: next(outputs), done.append)
    )
    assert_close(y, np.broadcast_to(x @ PRODUCT, y.shape))
    assert (done.count("x"), done.count(model.y)) == (x.size // (ROWS * WIDTH), 6)
    assert_close(run(session, x)[model.y], y)


def test_a_failing_callback_leaves_the_session_usable():
    model = Model()
    session = model.ready()
    with pytest.raises(ZeroDivisionError):
        session.run(popart.PyStepIOCallback(lambda *_: 1 / 0, print, print, print))
    with pytest.raises(popart.popart_exception, match="returned no array for tensor 'x'"):
        session.run(popart.PyStepIOCallback(lambda *_: None, print, print, print))
    assert_close(run(session, batches())[model.y], batches() @ PRODUCT)


@pytest.mark.parametrize(
    ("inputs", "reason"),
    [
        ({}, "No tensor x provided"),
        ({"x": batches(3)}, "Expected 8, but received 24"),
        ({"x": batches(), "z": batches()}, "'z' has been provided"),
        ({"x": batches().T}, "not c-contiguous"),
    ],
)
def test_wrong_arrays_are_refused(inputs, reason):
    session = Model().ready()
    with pytest.raises(popart.popart_exception, match=reason):
        session.run(popart.PyStepIO(inputs, session.initAnchorArrays()))


def test_calls_out_of_order_are_refused():
    session = Model().session(optimizer=popart.ConstSGD(1))
    with pytest.raises(popart.popart_exception, match=r"prepare\(\) must be called before"):
        run(session, batches())
    session.prepareDevice()
    with pytest.raises(popart.popart_exception, match="Must call weightsFromHost"):
        run(session, batches())


def test_a_session_lists_its_tensors():
    model = Model()
    assert {"x", "a", model.y, "Gradient___a"} <= model.session(optimizer=STILL).getTensorIds()
    assert "Gradient___a" not in model.session().getAllTensorIds()


def test_open_dimensions_come_from_input_shape_info():
    model = Model()
    proto = onnx.load_from_string(model.builder.getModelProto())
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    start = (
        proto.SerializeToString(),
        popart.DataFlow(1, [model.y]),
        popart.DeviceManager().createCpuDevice(),
    )
    with pytest.raises(popart.popart_exception, match="unknown value 'rows'"):
        popart.InferenceSession(*start)
    shapes = popart.InputShapeInfo()
    shapes.add("x", popart.TensorInfo("FLOAT", [7, WIDTH]))
    assert popart.InferenceSession(*start, shapes).getInfo(model.y).shape() == [7, WIDTH]


def test_a_seed_repeats_random_ops_and_can_be_read_back():
    model = Model(dropout=True)
    session = model.ready(popart.DataFlow(4, [model.y]), STILL)
    session.setRandomSeed(2**40 + 5)
    first, seed, second = run(session, batches(4)), session.getRandomSeed(), run(session, batches(4))
    assert not np.array_equal(first[model.y], second[model.y])
    for start, expected in ((2**40 + 5, first), (seed, second)):
        session.setRandomSeed(start)
        assert np.array_equal(run(session, batches(4))[model.y], expected[model.y])


def test_the_rng_state_repeats_stochastic_rounding():
    builder = popart.Builder()
    y = builder.aiOnnx.cast([builder.addInputTensor("FLOAT", [256], "x")], "FLOAT16")
    options = popart.SessionOptions(enableStochasticRounding=True, enableLoadAndOffloadRNGState=True)
    device = popart.DeviceManager().acquireAvailableDevice(1, 4)
    session = popart.InferenceSession(
        builder.getModelProto(), popart.DataFlow(1, [y]), device, userOptions=options
    )
    session.prepareDevice()
    x, state = np.full(256, 1 + 2**-11, np.float32), session.getRNGState()
    first, second = run(session, x)[y], run(session, x)[y]
    session.setRNGState(state)
    assert not np.array_equal(first, second)
    assert np.array_equal(run(session, x)[y], first)


def test_synthetic_data_costs_fewer_cycles_and_still_trains():
    cycles = []
    for mode in (popart.SyntheticDataMode.Off, popart.SyntheticDataMode.RandomNormal):
        fields = {"syntheticDataMode": mode, "instrumentWithHardwareCycleCounter": True}
        session = Model().ready(optimizer=popart.ConstSGD(0.1), **fields)
        (y,) = run(session, batches()).values()
        assert y.any() == (mode is popart.SyntheticDataMode.Off)
        assert not np.allclose(read(session, "a"), WEIGHTS["a"])
        cycles.append(session.getCycleCount())
    assert cycles[0] > cycles[1] > 0


def test_the_forward_only_program_sees_the_devices_weights_and_leaves_them():
    model, x = Model(), batches(1, 4)
    fields = {"accumulationFactor": 4, "createImplicitPipeliningFwdOnlyProgram": True, **PIPELINE}
    session = model.ready(popart.DataFlow(1, [model.hidden, "Gradient___a"]), popart.ConstSGD(0.01), **fields)
    anchors = run(session, x)
    session.run("implicitPipeliningFwdOnly", popart.PyStepIO({"x": x}, anchors))
    assert_close(anchors[model.hidden], x[0] @ descend(x, 0.01))
    assert_close(read(session, "a"), descend(x, 0.01))


def test_a_label_that_is_no_class_has_no_gradient():
    builder = popart.Builder()
    inputs = [builder.addInputTensor("FLOAT", [3, 2], "p"), builder.addInputTensor("INT32", [3], "labels")]
    loss = builder.aiGraphcore.nllloss(inputs, popart.ReductionType.Sum)
    flow, device = popart.DataFlow(1, ["Gradient___p"]), popart.DeviceManager().createCpuDevice()
    session = popart.TrainingSession(builder.getModelProto(), flow, loss, popart.ConstSGD(1), device)
    session.prepareDevice()
    anchors = session.initAnchorArrays()
    session.run(popart.PyStepIO({"p": np.full((3, 2), 0.5, np.float32), "labels": [2, 1, -1]}, anchors))
    assert anchors["Gradient___p"].tolist() == [[0, 0], [0, -2], [0, 0]]


def test_a_device_that_was_acquired_by_id_is_busy_until_it_is_detached():
    manager = popart.DeviceManager()
    with manager.acquireDeviceById(64) as pair:
        assert pair.numIpus == 2
        assert manager.tryAcquireDeviceById(1) is None
    with manager.acquireDeviceById(1) as single:
        assert single.id == 1


def test_the_forward_only_program_follows_the_random_seed():
    model = Model(dropout=True)
    session = model.ready(
        optimizer=popart.ConstSGD(0.1),
        ipus=2,
        enablePipelining=True,
        virtualGraphMode=popart.VirtualGraphMode.Manual,
        accumulationFactor=4,
        createImplicitPipeliningFwdOnlyProgram=True,
    )

    def mask():
        anchors = session.initAnchorArrays()
        session.run("implicitPipeliningFwdOnly", popart.PyStepIO({"x": batches(4)}, anchors))
        return (anchors[model.y] == 0).tolist()

    session.setRandomSeed(1)
    first = mask()
    assert mask() != first
    session.setRandomSeed(1)
    assert mask() == first
