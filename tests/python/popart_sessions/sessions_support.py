"""A two-layer model, sessions of it, and the same training in NumPy."""

import numpy as np

import popart

ROWS, WIDTH = 2, 4
WEIGHTS = dict(
    zip("ab", np.random.default_rng(1).normal(size=(2, WIDTH, WIDTH)).astype(np.float32), strict=True)
)


def batches(*counts):
    return np.random.default_rng(2).normal(size=(*counts, ROWS, WIDTH)).astype(np.float32)


class Model:
    """loss = sum(|x a b|), with a layer on each of two IPUs if the options ask for that."""

    def __init__(self, input_settings=(), a=None, dropout=False, half=False):
        self.builder = b = popart.Builder()
        x = b.addInputTensor(popart.TensorInfo("FLOAT", [ROWS, WIDTH]), *input_settings, "x")
        with b.virtualGraph(0):
            self.hidden = b.aiOnnx.matmul([x, b.addInitializedInputTensor(*(a or [WEIGHTS["a"]]), "a")])
        with b.virtualGraph(1):
            self.y = b.aiOnnx.matmul([self.hidden, b.addInitializedInputTensor(WEIGHTS["b"], "b")])
            if half:
                self.y = b.aiOnnx.cast([self.y], "FLOAT16")
            if dropout:
                self.y = b.aiOnnx.dropout([self.y], 1, 0.5)[0]
            self.loss = b.aiGraphcore.l1loss([self.y], 1.0, popart.ReductionType.Sum)

    def session(self, flow=None, optimizer=None, source=None, ipus=None, device=None, **fields):
        """It trains if it has an optimizer."""
        options = popart.SessionOptions(**fields)
        options.enableReplicatedGraphs |= options.replicatedGraphCount > 1
        options.enableGradientAccumulation |= options.accumulationFactor > 1
        device = device or popart.DeviceManager().acquireAvailableDevice(
            ipus or options.replicatedGraphCount, 4
        )
        start = (source or self.builder.getModelProto(), flow or popart.DataFlow(1, [self.y]))
        if optimizer:
            return popart.TrainingSession(*start, self.loss, optimizer, device, userOptions=options)
        return popart.InferenceSession(*start, device, userOptions=options)

    def ready(self, *arguments, **named):
        session = self.session(*arguments, **named)
        session.prepareDevice()
        session.weightsFromHost()
        return session


def run(session, x):
    anchors = session.initAnchorArrays()
    session.run(popart.PyStepIO({"x": x}, anchors))
    return anchors


def read(session, name, *counts):
    value = np.empty((*counts, WIDTH, WIDTH), np.float32)
    session.weightsToHost()
    session.readWeights(popart.PyWeightsIO({name: value}))
    return value


def descend(x, rate):
    """Returns `a` after one update for each item of the first axis of `x`."""
    a, b = WEIGHTS.values()
    for batch in x.reshape(len(x), -1, WIDTH):
        slope = np.sign(batch @ a @ b)
        a, b = a - rate * batch.T @ slope @ b.T, b - rate * (batch @ a).T @ slope
    return a


def assert_close(actual, expected):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
