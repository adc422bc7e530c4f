"""Runs a function of PopXL tensors, and compares it and its gradients with the same function in PyTorch."""

import numpy as np
import torch

import popxl
from popxl import ops


def floats(*shape, low=-2.0, high=2.0, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape).astype(dtype)


def integers(*shape, below, seed=0):
    return np.random.default_rng([seed, *shape]).integers(0, below, shape).astype(np.int32)


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def run(function, *arrays):
    """What `function` gives for variables that hold the arrays."""
    ir = popxl.Ir()
    with ir.main_graph, popxl.in_sequence():
        results = as_tuple(function(*map(popxl.variable, arrays)))
        streams = [popxl.d2h_stream(t.shape, t.dtype) for t in results]
        for stream, t in zip(streams, results, strict=True):
            ops.host_store(stream, t)
    with popxl.Session(ir, "ipu_hw") as session:
        outputs = session.run()
    return [outputs[stream] for stream in streams]


def assert_close(actual, expected, tolerance=2e-5):
    for a, e in zip(actual, expected, strict=True):
        e = e.detach().numpy() if isinstance(e, torch.Tensor) else np.asarray(e)
        assert a.shape == e.shape
        np.testing.assert_allclose(a, e, rtol=tolerance, atol=tolerance)


def check(ours, theirs, *arrays, wrt=(), tolerance=2e-5):
    """Compares all results, and the first one's gradient with respect to the inputs numbered in `wrt`."""
    inputs = [torch.tensor(a, requires_grad=i in wrt) for i, a in enumerate(arrays)]
    expected = as_tuple(theirs(*(t.long() if t.dtype is torch.int32 else t for t in inputs)))
    if not wrt:
        assert_close(run(ours, *arrays), expected, tolerance)
        return
    seed = floats(*expected[0].shape, seed=7)
    gradients = torch.autograd.grad(expected[0], [inputs[i] for i in wrt], torch.tensor(seed))

    def with_gradients(dy, *tensors):
        graph = popxl.gir().create_graph(lambda *xs: ours(*xs), *tensors)
        backward = popxl.transforms.autodiff(graph, graph.outputs[:1], [graph.inputs[i] for i in wrt])
        call = ops.call_with_info(graph, *tensors)
        dxs = ops.call(backward.graph, dy, inputs_dict=backward.inputs_dict(call))
        return (*call.outputs[: len(expected)], *dxs)

    assert_close(run(with_gradients, seed, *arrays), (*expected, *gradients), tolerance)
