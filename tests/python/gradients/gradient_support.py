"""Running a function and its gradient through popxl, and through PyTorch."""

import numpy as np
import torch

import popxl
from popxl import ops


def with_popxl(function, arguments, dy, replicas=1, ipus=None):
    """The result, then the gradient of each float argument. Several replicas are a leading axis."""
    ir = popxl.Ir(replication=replicas)
    feeds = {}

    def load(array, ipu=0):
        shape = array.shape[replicas > 1 :]
        stream = popxl.h2d_stream(shape, popxl.dtype.as_dtype(array.dtype))
        feeds[stream] = array
        with popxl.ipu(ipu):
            return ops.host_load(stream)

    def store(t):
        stream = popxl.d2h_stream(t.shape, t.dtype)
        with popxl.ipu(t.ipu):
            ops.host_store(stream, t)
        return stream

    with ir.main_graph:
        tensors = list(map(load, arguments, ipus or [0] * len(arguments)))
        graph = ir.create_graph(function, *tensors)
        floats = [t for t, array in zip(graph.inputs, arguments, strict=True) if array.dtype.kind == "f"]
        info = popxl.transforms.autodiff(graph, grads_required=floats or graph.inputs)
        call = ops.call_with_info(graph, *tensors)
        gradients = ops.call(info.graph, load(dy), inputs_dict=info.inputs_dict(call))
        streams = [store(t) for t in (call.outputs[0], *gradients)]
    with popxl.Session(ir, "ipu_hw") as session:
        results = session.run(feeds)
    return [results[stream] for stream in streams]


def with_torch(function, arguments, dy):
    """The same, in float64."""
    tensors = [
        torch.tensor(a, dtype=torch.float64, requires_grad=True)
        if a.dtype.kind == "f"
        else torch.tensor(a).long()
        for a in arguments
    ]
    y = function(*tensors)
    y.backward(torch.tensor(dy, dtype=torch.float64))
    return [y.detach().numpy(), *(t.grad.numpy() for t in tensors if t.requires_grad)]


def assert_all_close(actual, expected, tolerance=1e-5):
    for a, e in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a, e, rtol=tolerance, atol=tolerance)
