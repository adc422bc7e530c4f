"""Builds small ONNX models, and compares what ipusim and ONNX Runtime make of them."""

from dataclasses import dataclass

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from ipusim import onnx_backend

OPSET = 21
IR_VERSION = 10


@dataclass
class Constant:
    """An operand that is an initializer, not an input."""

    array: np.ndarray


def ints(*values):
    return Constant(np.array(values, np.int64))


def reals(*values):
    return Constant(np.array(values, np.float32))


def scalar(value, dtype=np.float32):
    return Constant(np.array(value, dtype))


def noise(*shape, dtype=np.float32, seed=0):
    rng = np.random.default_rng([seed, *shape])
    if np.issubdtype(dtype, np.floating):
        return rng.standard_normal(shape).astype(dtype)
    if dtype is np.bool_:
        return np.asarray(rng.random(shape) < 0.5)
    return rng.integers(max(np.iinfo(dtype).min, -9), 10, shape).astype(dtype)


def info(name, array, shape=None):
    dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, dtype, array.shape if shape is None else shape)


def model_of(nodes, inputs, outputs=("y",), constants=None, opset=OPSET, functions=()):
    """`inputs` is a dict of arrays, or a list of value infos. The outputs' types are left undeclared."""
    graph = helper.make_graph(
        nodes,
        "test",
        [info(name, array) for name, array in inputs.items()] if isinstance(inputs, dict) else inputs,
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, functions=functions)


def one_op(op, *operands, opset=OPSET, outputs=1, **attributes):
    """A model of one node, and its inputs. An operand is an array, a Constant or None."""
    names = ["" if operand is None else f"x{i}" for i, operand in enumerate(operands)]
    named = dict(zip(names, operands, strict=True))
    inputs = {name: x for name, x in named.items() if isinstance(x, np.ndarray)}
    constants = {name: x.array for name, x in named.items() if isinstance(x, Constant)}
    results = [f"y{i}" for i in range(outputs)]
    node = helper.make_node(op, names, results, name="subject", **attributes)
    return model_of([node], inputs, results, constants, opset), inputs


def run(model, inputs, **options):
    return onnx_backend.prepare(model, **options).run(inputs)


def run_op(*args, **kwargs):
    return run(*one_op(*args, **kwargs))[0]


def reference(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def assert_same(actual, expected, tolerance=None):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if np.issubdtype(expected.dtype, np.floating):
        tolerance = tolerance or (4e-3 if expected.dtype == np.float16 else 2e-5)
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(actual, expected)


def check_model(model, inputs, **options):
    for actual, expected in zip(run(model, inputs, **options), reference(model, inputs), strict=True):
        assert_same(actual, expected)


def check(*args, **kwargs):
    check_model(*one_op(*args, **kwargs))
