"""Serialisation and recomputation, from the builder and SessionOptions down to the cycles."""

import contextlib

import numpy as np
import pytest

import popart

BATCH, SEQUENCE, HEADS, HIDDEN, WORDS = 4, 6, 2, 8, 10


def attention(builder, x, weight):
    ops = builder.aiOnnx

    def heads(perm):
        split = builder.reshape_const(
            ops, [ops.matmul([x, weight(HIDDEN, HIDDEN)])], [BATCH, SEQUENCE, HEADS, -1]
        )
        return ops.transpose([split], perm)

    scores = ops.softmax([ops.matmul([heads([0, 2, 1, 3]), heads([0, 2, 3, 1])])], axis=-1)
    mixed = ops.transpose([ops.matmul([ops.dropout([scores], 1, 0.2)[0], heads([0, 2, 1, 3])])], [0, 2, 1, 3])
    y = ops.add([x, builder.reshape_const(ops, [mixed], [BATCH * SEQUENCE, HIDDEN])])
    return builder.aiGraphcore.groupnormalization([y, weight(HIDDEN), weight(HIDDEN)], 1)[0]


def train(factor=0, mode=popart.RecomputationType.NoRecompute, by_hand=False, serial_mode="none"):
    """Returns the weights of a small transformer after one step, and that step's cycles."""
    random = np.random.default_rng(0)
    builder = popart.Builder()
    weights = {}

    def weight(*shape):
        array = random.normal(0, 0.5, shape).astype(np.float32)
        name = builder.addInitializedInputTensor(array)
        weights[name] = np.empty_like(array)
        return name

    words, labels = (builder.addInputTensor("INT32", [BATCH * SEQUENCE]) for _ in range(2))
    x = builder.aiOnnx.gather([weight(WORDS, HIDDEN), words])
    for _ in range(3):
        with builder.recomputeOutput(popart.RecomputeType.Recompute) if by_hand else contextlib.nullcontext():
            x = attention(builder, x, weight)
        if by_hand or mode == popart.RecomputationType.RecomputeAll:
            x = builder.checkpointOutput([x])[0]
    logits = builder.aiOnnx.matmul([x, weight(HIDDEN, WORDS)])
    builder.setSerializeMatMul({logits}, serial_mode, 2)
    loss = builder.aiGraphcore.nllloss([builder.aiOnnx.softmax([logits]), labels], ignoreIndex=0)

    options = popart.SessionOptions()
    options.batchSerializationSettings.factor = factor
    options.autoRecomputation = mode
    options.instrumentWithHardwareCycleCounter = True
    session = popart.TrainingSession(
        builder.getModelProto(),
        popart.DataFlow(1, [loss]),
        loss,
        popart.ConstSGD(0.1),
        popart.DeviceManager().acquireAvailableDevice(1),
        userOptions=options,
    )
    session.prepareDevice()
    session.weightsFromHost()
    inputs = {name: random.integers(0, WORDS, BATCH * SEQUENCE, np.int32) for name in (words, labels)}
    session.run(popart.PyStepIO(inputs, session.initAnchorArrays()))
    session.weightsToHost()
    session.readWeights(popart.PyWeightsIO(weights))
    return weights, session.getCycleCount()


@pytest.fixture(scope="module")
def plain():
    return train()


@pytest.mark.parametrize(
    "request_",
    [
        {"factor": 4},
        {"by_hand": True},
        {"mode": popart.RecomputationType.Standard},
        {"mode": popart.RecomputationType.NormOnly},
        {"mode": popart.RecomputationType.RecomputeAll, "factor": 2},
        {"serial_mode": "input_channels"},
        {"serial_mode": "reducing_dim"},
        {"serial_mode": "output_channels"},
    ],
    ids=str,
)
def test_each_costs_cycles_and_leaves_the_weights_alone(plain, request_):
    weights, cycles = train(**request_)
    assert cycles > plain[1]
    for name, expected in plain[0].items():
        np.testing.assert_allclose(weights[name], expected, atol=1e-5)


def test_a_factor_that_does_not_divide_the_batch_is_refused():
    with pytest.raises(popart.popart_exception, match="Batch size 24 is not divisible"):
        train(factor=5)
