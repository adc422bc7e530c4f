"""Ops that need a session, and those in which PopART departs from ONNX."""

import numpy as np
import pytest
import torch

import popart

X = np.random.default_rng(0).normal(size=(2, 6)).astype(np.float32)
GRADIENT = popart.reservedGradientPrefix() + "x"


def run(make, x=X, trains=False, runs=1, **fields):
    """The result of `make`, or with `trains` the gradient of its sum with respect to x."""
    b = popart.Builder(opsets={"ai.onnx": 11, "ai.graphcore": 1})
    y = make(b, b.addInputTensor(popart.TensorInfo(x), "x"))
    options = popart.SessionOptions(**fields)
    device = popart.DeviceManager().acquireAvailableDevice(options.replicatedGraphCount, 4)
    flow = popart.DataFlow(1, [GRADIENT if trains else y])
    if trains:
        loss = b.aiGraphcore.identityloss([y], popart.ReductionType.Sum)
        session = popart.TrainingSession(
            b.getModelProto(), flow, loss, popart.ConstSGD(0.1), device, userOptions=options
        )
    else:
        session = popart.InferenceSession(b.getModelProto(), flow, device, userOptions=options)
    session.prepareDevice()
    session.weightsFromHost()
    anchors = session.initAnchorArrays()
    for _ in range(runs):
        session.run(
            popart.PyStepIO(
                {"x": np.stack([x * (r + 1) for r in range(options.replicatedGraphCount)])}, anchors
            )
        )
    return anchors[GRADIENT if trains else y]


def constant(b, values, dtype=np.float32):
    return b.aiOnnx.constant(np.array(values, dtype))


def test_a_gradient_that_is_always_zero_can_be_anchored_but_a_detached_one_cannot():
    assert not run(lambda b, x: b.aiOnnx.floor([b.aiOnnx.exp([x])]), trains=True).any()
    with pytest.raises(popart.popart_exception, match="not in Ir Tensors"):
        run(lambda b, x: b.aiGraphcore.detach([x]), trains=True)


@pytest.mark.parametrize("no_overlap", [0, 1])
def test_the_gradient_of_what_an_update_replaces(no_overlap):
    def update(b, x):
        return b.aiGraphcore.dynamicupdate(
            [x, constant(b, [1], np.uint32), constant(b, X[:1])], [0], [1], no_overlap
        )

    assert run(update, trains=True).tolist() == [[1] * 6, [no_overlap] * 6]


def test_the_gradient_of_a_power_of_zero():
    powers = np.float32([-2, 0, 2])
    found = run(lambda b, x: b.aiOnnx.pow([constant(b, 0), x]), powers, trains=True)
    assert found.tolist() == [-np.inf, 0, 0]


def test_empty_axes_reduce_nothing():
    np.testing.assert_array_equal(run(lambda b, x: b.aiOnnx.reducel1([x], axes=[])), abs(X))


def test_float16_meets_float32_scalars():
    halves = X.astype(np.float16)
    y = run(lambda b, x: b.aiOnnx.clip([b.aiOnnx.mul([constant(b, 2), x]), constant(b, 0)]), halves)
    np.testing.assert_array_equal(y, np.maximum(halves * 2, 0), strict=True)


def test_a_transposed_convolution_is_cropped_at_its_end():
    y = run(lambda b, x: b.aiOnnx.convtranspose([x, constant(b, [[[1, 2]]])], output_shape=[6]), X[None, :1])
    np.testing.assert_allclose(y[0, 0], np.convolve(X[0], [1, 2])[:6], 1e-6)


def test_resizing_as_pytorch_does():
    y = run(lambda b, x: b.aiOnnx.resize([x, "", constant(b, [1, 0.75])], nearest_mode="pytorch"))
    np.testing.assert_array_equal(y, X[:, [0, 1, 2, 4]])


def test_a_pool_takes_auto_pad():
    y = run(lambda b, x: b.aiOnnx.maxpool([x], 1, [2], auto_pad="SAME_UPPER")[0], X[None])
    np.testing.assert_array_equal(y[0], np.maximum(X, X[:, [1, 2, 3, 4, 5, 5]]))


def test_strided_groups():
    scale, order = np.arange(6, dtype=np.float32), [0, 2, 4, 1, 3, 5]

    def normalise(b, x):
        return b.aiGraphcore.groupnormalization([x, constant(b, scale), constant(b, -scale)], 2)[0]

    expected = torch.group_norm(torch.tensor(X[:, order]), 2).numpy() * scale[order] - scale[order]
    np.testing.assert_allclose(
        run(normalise, groupNormStridedChannelGrouping=True)[:, order], expected, atol=1e-5
    )


def test_collectives_in_groups():
    replicated = {"enableReplicatedGraphs": True, "replicatedGraphCount": 4}
    add, pairs = popart.CollectiveOperator.Add, popart.CommGroup(popart.CommGroupType.Orthogonal, 2)
    y = run(lambda b, x: b.aiGraphcore.replicatedallreduce([x], add, pairs), **replicated)
    np.testing.assert_allclose(y, [4 * X, 6 * X] * 2, 1e-6)
    y = run(lambda b, x: b.aiGraphcore.replicatedreducescatter([x]), **replicated)
    np.testing.assert_allclose(y, 10 * X.reshape(4, 3), 1e-6)


def test_a_model_updates_a_variable():
    def total(b, x):
        kept = b.addInitializedInputTensor(np.zeros_like(X))
        return b.aiGraphcore.copyvarupdate([kept, b.aiOnnx.add([kept, x])])

    np.testing.assert_allclose(run(total, runs=3, constantWeights=False), 3 * X, 1e-6)


def test_printing_a_tensor_and_its_gradient(capsys):
    run(lambda b, x: b.aiGraphcore.printtensor([x], title="it", digits=2), np.float32([1, 2]), trains=True)
    assert capsys.readouterr().err == "it: [1.0 2.0]\nit_gradient: [1.0 1.0]\n"


def test_abort():
    def abort(b, x):
        b.aiGraphcore.abort([x])
        return b.aiOnnx.neg([x])

    assert run(abort, np.float32([0])) == 0
    with pytest.raises(popart.poplar_runtime_error, match="aborted"):
        run(abort, np.float32([1]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda b, x: b.aiOnnx.add([x, constant(b, X.T)]), r"frames \[2, 6\] and \[6, 2\] are not aligned"),
        (lambda b, x: b.aiOnnx.sub([x, constant(b, 1, np.int32)]), "incompatible types FLOAT and INT32"),
        (lambda b, x: b.aiOnnx.matmul([x, x]), r"^Op\(ai.onnx.MatMul:9.* contracting dimensions unequal"),
        (lambda b, x: b.aiOnnx.reducesum([x], axes=[2]), r"^Axis 2 is out of acceptable range \[-2, 1\]$"),
        (lambda b, x: b.aiOnnx.transpose([x], [0]), r"^Rank of permutation tensor \[0\]"),
        (lambda b, x: b.aiOnnx.tile([x, x]), "must be of type Constant$"),
        (lambda b, x: b.aiOnnx.clip([x, b.aiOnnx.reducemin([x])]), "only supports constant min/max"),
        (lambda b, x: b.aiGraphcore.reshape(x, [-1, -1]), "one unknown dimension"),
        (lambda b, x: b.aiGraphcore.nllloss([x, constant(b, [0] * 3, np.int32)]), r"must have shape \[2\]"),
    ],
)
def test_refusals_in_the_vendors_words(make, message):
    with pytest.raises(popart.popart_exception, match=message):
        run(make)
