"""A small tensor's sums do not depend on whether it crossed a link before it was reshaped."""

import numpy as np

import popart


def input_gradient(ipus):
    builder = popart.Builder()
    x = builder.addInputTensor(popart.TensorInfo("FLOAT", [2, 2, 4, 4]))
    labels = builder.addInputTensor(popart.TensorInfo("INT32", [2]))
    weight = builder.addInitializedInputTensor(np.ones((2, 2, 3, 3), np.float32))
    with builder.virtualGraph(0):
        y = builder.aiOnnx.conv([builder.aiOnnx.exp([x]), weight], pads=[1] * 4)
    with builder.virtualGraph(ipus - 1):
        shares = builder.aiOnnx.softmax([builder.reshape_const(builder.aiOnnx, [y], [2, 32])], axis=1)
        loss = builder.aiGraphcore.nllloss([shares, labels])
    options = popart.SessionOptions()
    options.virtualGraphMode = popart.VirtualGraphMode.Manual
    device = popart.DeviceManager().createIpuModelDevice({"numIPUs": ipus, "tilesPerIPU": 20})
    flow = popart.DataFlow(1, [popart.reservedGradientPrefix() + x])
    proto = builder.getModelProto()
    session = popart.TrainingSession(proto, flow, loss, popart.ConstSGD(0.01), device, userOptions=options)
    session.prepareDevice()
    session.weightsFromHost()
    anchors = session.initAnchorArrays()
    data = np.random.default_rng(0).uniform(-1, 1, (2, 2, 4, 4)).astype(np.float32)
    session.run(popart.PyStepIO({x: data, labels: np.array([3, 17], np.int32)}, anchors))
    return anchors.popitem()[1]


def test_one_ipu_and_two_give_the_same_bits():
    np.testing.assert_array_equal(input_gradient(1), input_gradient(2))
