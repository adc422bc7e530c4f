"""Small ONNX models, and the `ipusim` on PATH to run them with."""

import json
import subprocess
from itertools import pairwise

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


def ipusim(folder, *words, status=0, text=True, **options):
    command = ["ipusim", *map(str, words)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=text, timeout=120, **options)
    assert done.returncode in np.atleast_1d(status), done.stderr
    return done


def profile(folder, *words, **options):
    return json.loads(ipusim(folder, *words, "--json", **options).stdout)


def refusal(folder, *words, status=1, **options):
    done = ipusim(folder, *words, status=status, **options)
    assert done.stdout == ""
    return done.stderr


def tensor(name, dims, dtype=np.float32):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), dims)


def save_model(path, nodes, inputs, outputs, weights=None):
    initializers = [numpy_helper.from_array(value, name) for name, value in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


def save_identity(path, dims, dtype=np.float32):
    node = helper.make_node("Identity", ["x"], ["y"])
    save_model(path, [node], [tensor("x", dims, dtype)], [tensor("y", dims, dtype)])


def save_network(path, widths=(48, 96, 96, 96, 96, 96, 96, 96, 10)):
    """Dense layers from x [batch, 48] to y, with skip connections where the widths allow."""
    random = np.random.default_rng(0)
    nodes, weights, value = [], {}, "x"
    for i, (rows, columns) in enumerate(pairwise(widths)):
        weights[f"w{i}"] = (random.standard_normal((rows, columns)) / np.sqrt(rows)).astype(np.float32)
        weights[f"b{i}"] = random.standard_normal(columns).astype(np.float32) / 10
        nodes.append(helper.make_node("Gemm", [value, f"w{i}", f"b{i}"], [f"dense{i}"]))
        nodes.append(helper.make_node("Tanh", [f"dense{i}"], [f"tanh{i}"]))
        if rows == columns:
            nodes.append(helper.make_node("Add", [value, f"tanh{i}"], [f"sum{i}"]))
        value = nodes[-1].output[0]
    nodes[-1].output[0] = "y"
    save_model(
        path, nodes, [tensor("x", ["batch", widths[0]])], [tensor("y", ["batch", widths[-1]])], weights
    )


def reference(path, **inputs):
    return onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"]).run(None, inputs)
