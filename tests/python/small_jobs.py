"""The same job in each front end: y = x w, with a function to run it and others to save it."""

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

import popart
import poptorch
import popxl
import popxl_addons as addons
from command_support import tensor
from ipusim import onnx_backend

X = np.arange(8, dtype=np.float32).reshape(2, 4) / 4
W = np.arange(16, dtype=np.float32).reshape(4, 4) / 8 - 1


def onnx_model(w=W):
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        "product",
        [tensor("x", X.shape)],
        [tensor("y", X.shape)],
        [numpy_helper.from_array(w, "w")],
    )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=onnx.IR_VERSION_2019_9_19
    )


class BackendJob:
    def __init__(self, w=W):
        self.rep = onnx_backend.prepare(onnx_model(w))

    def __call__(self, x):
        return self.rep.run({"x": x})[0]


class PopXLJob:
    def __init__(self, w=W, **init):
        ir = popxl.Ir()
        with ir.main_graph:
            factories = addons.NamedVariableFactories(w=addons.VariableFactory(lambda: w, popxl.float32, "w"))
            state = factories.init("net", **init)
            self.x, self.y = (
                popxl.h2d_stream(X.shape, popxl.float32),
                popxl.d2h_stream(X.shape, popxl.float32),
            )
            popxl.ops.host_store(self.y, popxl.ops.host_load(self.x) @ state.w)
        self.session = addons.TaskSession([], [], state, ir=ir, device_desc="ipu_hw")

    def __call__(self, x):
        with self.session:
            return self.session.run({self.x: x})[self.y]


class PopARTJob:
    def __init__(self, w=W, source=None, constant_weights=False):
        options = popart.SessionOptions()
        options.constantWeights = constant_weights
        self.session = popart.InferenceSession(
            source or onnx_model(w).SerializeToString(),
            popart.DataFlow(1, ["y"]),
            popart.DeviceManager().acquireAvailableDevice(1),
            userOptions=options,
        )

    def __call__(self, x):
        self.session.prepareDevice()
        self.session.weightsFromHost()
        anchors = self.session.initAnchorArrays()
        self.session.run(popart.PyStepIO({"x": x}, anchors))
        return anchors["y"]


def linear(w=W):
    layer = torch.nn.Linear(4, 4, bias=False)
    layer.weight.data = torch.tensor(w.T.copy())
    return layer


class PopTorchJob:
    def __init__(self, w=W):
        self.executor = poptorch.inferenceModel(linear(w))

    def __call__(self, x):
        return self.executor(torch.as_tensor(x)).numpy()


JOBS = [BackendJob, PopXLJob, PopARTJob, PopTorchJob]
